"""A function and a derivation to compare."""

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from chaingrad.core.arrays import Array, Shape, as_array, is_float
from chaingrad.core.ownership import data_of
from chaingrad.lifting.running import run_on
from chaingrad.ops.composing import tensor
from chaingrad.verify import forms
from chaingrad.verify.arguments import Arguments
from chaingrad.verify.differences import as_scalar
from chaingrad.verify.options import CheckOptions

if TYPE_CHECKING:
    from chaingrad.formulas.formula import Formula

_MOST_STEPS, _MOST_LINES, _WIDEST = 400, 16, 160  # of a formula that counts as short


@dataclass
class Problem:
    function: Callable[..., Any]  # a scalar, or the vector whose Jacobian is claimed
    hand: Any  # a function, or numbers worked out on paper
    arguments: Arguments
    options: CheckOptions
    users_f: Callable[..., Any]
    users_hand: Any
    title: str
    names: Sequence[str] = ()
    traced: bool = True
    order: Literal["gradient", "jacobian", "hessian"] = "gradient"
    layer: Callable[..., Any] | None = None  # if `function` is a weighted sum of its results
    outputs: Shape = ()

    @property
    def is_matrix(self) -> bool:
        return self.order != "gradient"

    def as_layer(self, layer: Callable[..., Any]) -> "Problem":
        function = partial(forms.weighted, layer, self.options.seed)
        return dataclasses.replace(self, function=function, layer=layer, title="L")

    def f(self, leaves: dict[str, Any]) -> Any:
        result = self.arguments.call(partial(run_on, self.function, leaves.values()), leaves)
        if not self.is_matrix:
            return result
        result = tensor(result)
        self.outputs = result.shape
        return result.reshape(result.size)

    def value(self, leaves: dict[str, Any]) -> float:
        return self.size_of(self.f(leaves))

    def size_of(self, result: Any) -> float:
        return float(np.abs(data_of(result)).sum()) if self.is_matrix else as_scalar(result)

    def shape(self, leaf: Any) -> Shape:
        """Of the derivative by it."""
        return (int(np.prod(self.outputs)), np.size(leaf)) if self.is_matrix else np.shape(leaf)

    def claims(self, leaves: dict[str, Any]) -> dict[str, Any]:
        is_function = callable(self.hand)
        return self.claims_in(self.arguments.call(self.hand, leaves) if is_function else self.hand)

    def claims_in(self, result: Any) -> dict[str, Any]:
        if not self.is_matrix:
            return self.arguments.claims(result)
        name, result = self.arguments.first_leaf(), data_of(result)
        matrix = result.toarray() if hasattr(result, "toarray") else result
        if isinstance(matrix, np.matrix | np.generic) or not is_float(matrix):
            matrix = as_array(matrix, f"The claimed {self.order.title()}")
        leaf = self.arguments.leaves[name]
        is_by_axes = matrix.shape == (*self.outputs, *np.shape(leaf))
        return {name: matrix.reshape(self.shape(leaf)) if is_by_axes else matrix}

    def formula(self, name: str, expected: Array | None) -> "Formula | None":
        """It must give what was `expected` in the check, since `f` may have changed since."""
        from chaingrad.formulas.derivation import formula_of
        from chaingrad.formulas.signature import Signature

        arguments = self.arguments
        if name not in arguments.leaves or self.order == "jacobian" or expected is None:
            return None
        with contextlib.suppress(Exception):  # a report does without
            f, parameters = self.users_f if self.is_matrix else self.function, arguments.parameters
            keywords = arguments.keywords
            args = list(arguments.values(arguments.leaves))
            if self.layer is not None:
                results = arguments.call(self.layer, arguments.leaves)
                upstream = forms.weights_for(results, self.options.seed)[1]
                f = partial(
                    forms.weighted_by, partial(forms.by_position, self.layer, keywords), len(args)
                )
                numbers = range(1, len(upstream) + 1) if upstream[1:] else [""]
                args, parameters = args + upstream, [*parameters, *[f"dout{i}" for i in numbers]]
            else:
                f = partial(forms.by_position, f, keywords)
            signature = Signature(
                self.users_f, args, 0, parameters, list(arguments.leaves).index(name)
            )
            formula = formula_of(f, signature, self.title, 1 + self.is_matrix, _MOST_STEPS)
            lines = formula.in_brief()
            error = np.abs(np.reshape(formula(*args), np.shape(expected)) - expected)
            is_short = len(lines) <= _MOST_LINES and max(map(len, lines)) <= _WIDEST
            if is_short and not np.any(error > 1e-5 * np.max(np.abs(expected)) + 1e-9):
                return formula
        return None
