"""Forms as the body of a Python function."""

import ast
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from chaingrad.formulas.forms import Form, Names, inside, written
from chaingrad.tracing.names import Names as Identifiers

_DEEPEST = 16  # operations inside one another, on one line


class Code:
    """`inputs` are the leaves that it is given. Others hold their own value, and are `fixed`."""

    def __init__(
        self,
        inputs: Sequence[Form],
        results: Sequence[Form],
        names: Names,
        conditions: Mapping[Form, str],
        reserved: Sequence[str] = (),
    ) -> None:
        self._identifiers = Identifiers()
        for word in ("cg", "special", "formula", *reserved):
            self._identifiers.fresh(word)
        self.variables: dict[Form, Form] = {}
        self.inputs = [self._declare(each, each) for each in inputs]
        forms = inside([*conditions, *results], "source")
        self.fixed = {
            self._declare(each, names.get(each, each)): each
            for each in forms
            if each.value is not None
        }
        self._names = names
        self._uses = Counter([part for each in forms for part in each.shown("source")] + [*results])
        self._depths: dict[Form, int] = {}
        self.lines: list[str] = []
        for condition, message in conditions.items():
            test = self._expression(condition)
            self.lines += [f"if not ({test}):", f"    raise ValueError({message!r})"]
        self.results = list(map(self._expression, results))

    def _declare(self, each: Form, name: Form | None) -> str:
        wish = str(name).replace("δ", "delta_") if name and name.text else ""
        identifier = self._identifiers.fresh(wish or "s", numbered=not wish)
        self.variables[each] = Form("", "", identifier)
        return identifier

    def _expression(self, root: Form) -> str:
        """Write the lines that `root` needs first."""
        for each in inside([root], "source", self.variables) if root not in self.variables else ():
            parts = each.shown("source")
            depth = 1 + max([self._depths.get(part, 0) for part in parts], default=-1)
            is_shared = self._uses[each] > 1 and each.source not in ("{0}", "{0}.T")
            if each in self.variables or not parts or each.kind == "key":
                continue
            if each in self._names or is_shared or depth > _DEEPEST:
                text, depth = self._spelled(each), 0
                self.lines.append(f"{self._declare(each, self._names.get(each))} = {text}")
            self._depths[each] = depth
        return self.variables[root].source if root in self.variables else self._spelled(root)

    def _spelled(self, each: Form) -> str:
        tree = _Slices().visit(ast.parse(written(each, "source", self.variables)))
        return ast.unparse(tree)

    def compiled(self, libraries: Mapping[str, Any]) -> Callable[..., tuple[list[Any], Any]]:
        """A function of the inputs and then the fixed values, giving the results and its locals."""
        header = f"def formula({', '.join([*self.inputs, *self.fixed])}):"
        last = f"return [{', '.join(self.results)}], locals()"
        namespace = dict(libraries)
        exec(compile("\n    ".join([header, *self.lines, last]), __file__, "exec"), namespace)
        return namespace["formula"]  # type: ignore[no-any-return]


class _Slices(ast.NodeTransformer):
    """`x[slice(1, None)]` as `x[1:]`."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if getattr(node.func, "id", None) != "slice":
            return node
        return ast.Slice(*[None if getattr(end, "value", 0) is None else end for end in node.args])
