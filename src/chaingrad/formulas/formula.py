"""Formula: a derivative that can be printed, typeset, evaluated and copied as code."""

import importlib
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from chaingrad.formulas.code import Code
from chaingrad.formulas.forms import Form, Names, words, written
from chaingrad.formulas.lines import Row, choose_names, definitions, equation, laid_out
from chaingrad.formulas.signature import Signature

_MOST_EMBEDDED = 10_000  # elements of a fixed array that the source spells out
_WHERE = words("where")


def libraries() -> dict[str, Any]:
    """What a formula's source refers to."""
    return {
        "np": np,
        "cg": importlib.import_module("chaingrad"),
        "special": sys.modules.get("scipy.special"),
    }


class Formula:
    """A derivative as mathematics. Print it, let a notebook typeset it, or call it like `f`.

    Attributes:
        latex: An `aligned` block.
    """

    def __init__(
        self,
        signature: Signature,
        results: Mapping[Form, Form],
        wishes: Names,
        conditions: Mapping[Form, bool],
        is_layered: bool,
    ) -> None:
        self._signature, self._results, self._conditions = signature, results, conditions
        stated = [condition for condition in conditions if conditions[condition]]
        roots = [*results.values(), *stated]
        self._names = choose_names(roots, wishes, signature.names, is_layered)
        rows: list[Row] = [equation(*result) for result in results.items()]
        rows += [(None, _if(condition)) for condition in stated]
        if where := definitions(self._names):
            rows += [(None, _WHERE), *where]
        self._rows = rows
        self._users = {x for x in self._names.values() if x.kind == "name"}
        self._text, self.latex = (
            laid_out(rows, language, self._names) for language in ("text", "latex")
        )

    def __repr__(self) -> str:
        return self._text

    def _repr_latex_(self) -> str:
        return f"$${self.latex}$$"

    def _code(self, conditions: Sequence[Form], reserved: Sequence[str] = ()) -> Code:
        messages = {
            each: f"This formula holds only if {written(each, 'text')}." for each in conditions
        }
        results = list(self._results.values())
        return Code(self._signature.names, results, self._names, messages, reserved)

    @cached_property
    def _function(self) -> Callable[..., list[Any]]:
        code = self._code(list(self._conditions))
        function, fixed = code.compiled(libraries()), [each.value for each in code.fixed.values()]
        return lambda *inputs: function(*inputs, *fixed)[0]

    def __call__(self, *args: Any) -> Any:
        """Its value at other arguments, which may have other sizes."""
        inputs, rebuild = self._signature.read(args)
        return rebuild(self.of_leaves(inputs))

    @np.errstate(all="ignore")
    def of_leaves(self, inputs: Sequence[Any]) -> list[Any]:
        return self._function(*inputs)

    def in_brief(self) -> list[str]:
        """Its lines, but for those that only repeat a variable of the user's."""
        rows = [row for row in self._rows if row[0] is None or row[0] not in self._users]
        rows = rows[:-1] if rows[-1][1].text == _WHERE.text else rows
        return laid_out(rows, "text", self._names).splitlines()

    @cached_property
    def source(self) -> str:
        """`def formula(...)`, with `f`'s parameters. It needs `np` and `cg`."""
        signature = self._signature
        stated = [condition for condition in self._conditions if self._conditions[condition]]
        code = self._code(stated, signature.containers)
        parameters, lines = signature.unpacking(code.inputs)
        keywords = []
        for name, each in code.fixed.items():
            if callable(each.value) or each.value.size > _MOST_EMBEDDED:
                keywords.append(name)
            else:
                numbers = (
                    repr(each.value.tolist()).replace("nan", "np.nan").replace("inf", "np.inf")
                )
                lines.append(f"{name} = np.array({numbers})")
        lines += [*code.lines, f"return {signature.packing(code.results)}"]
        if any("special." in line for line in [*code.lines, *code.results]):
            lines.insert(0, "from scipy import special")
        header = f"def formula({', '.join(parameters + ['*'] * bool(keywords) + keywords)}):"
        return "\n    ".join([header, *lines]) + "\n"

    def __getstate__(self) -> dict[str, Any]:
        return {key: item for key, item in vars(self).items() if key != "_function"}


def _if(condition: Form) -> Form:
    return Form("if {0}", r"\text{{if }}{0}", "", (condition,))
