"""One recorded run of a function, which can then be pulled back or pushed forward many times."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from chaingrad.core.arithmetic import identity
from chaingrad.core.arrays import FLOATS, Tensor, as_floats, float_type
from chaingrad.core.backward import (
    Gradients,
    Steps,
    gradients_as_data,
    gradients_as_values,
    propagate,
    steps_behind,
)
from chaingrad.core.modes import DEFAULT, MODE, NESTED, switched
from chaingrad.core.node import Node
from chaingrad.core.structure import astype, cast
from chaingrad.core.value import Value
from chaingrad.functional.trees import take_apart, take_apart_each

Argnums: TypeAlias = int | Sequence[int]


class Linearization:
    """Runs `f` on fresh variables in place of the arguments at `argnums`.

    Each call has its own variables and differentiates with respect to those alone. That is why
    nested calls cannot confuse their levels, and why no `.grad` is touched.
    """

    def __init__(
        self, f: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], argnums: Argnums
    ) -> None:
        positions = argument_positions(argnums, len(args))
        single = not hasattr(argnums, "__len__")
        chosen = [args[i] for i in positions]
        leaves, self.input_tree = take_apart(chosen[0]) if single else take_apart_each(chosen)
        outer = MODE.get()
        # The results stay in a graph when something may still differentiate them.
        self.stays_in_graph = outer.recorder is not None or (
            outer.recording and (outer.nested or _holds_variable(chosen, leaves))
        )
        token = MODE.set(
            NESTED if outer is DEFAULT else replace(outer, recording=True, nested=True)
        )
        try:
            self.variables = list(map(self._variable, leaves))
            args, built = list(args), self.input_tree.build(self.variables)
            for position, argument in zip(positions, [built] if single else built):
                args[position] = argument
            result = f(*args, **kwargs)
            outputs, self.output_tree = take_apart(_stack_scalars(result))
        finally:
            MODE.reset(token)
        self.outputs = list(map(_as_output, outputs))
        self._steps = steps_behind(self.outputs, self.variables)
        self._transposed: tuple[list[Any], Steps] | None = None

    def _variable(self, leaf: Any) -> Value:
        if not isinstance(leaf, Value):
            return Value._wrap(as_floats(leaf, "An argument to differentiate by"), True)
        if self.stays_in_graph:
            weak = not hasattr(leaf._array, "dtype") or leaf.dtype not in FLOATS
            variable: Value = astype(leaf, float_type(leaf.dtype)) if weak else identity(leaf)
        else:
            variable = Value._wrap(leaf._array.copy() if leaf._lent else leaf._array)
        variable.requires_grad = True
        variable._label = leaf._label
        return variable

    def result(self) -> Any:
        """What `f` returned."""
        if self.stays_in_graph:
            return self.output_tree.build(self.outputs)
        return self.output_tree.build([output._array.copy() for output in self.outputs])

    def pull(self, cotangents: Sequence[Tensor]) -> list[Tensor]:
        """Reverse mode: from a gradient per output (None for zero), one per variable."""
        return self._sweep(self._steps, _seeds(self.outputs, cotangents))

    def push(self, tangents: Sequence[Tensor]) -> list[Tensor]:
        """Forward mode: from a tangent per variable (None for zero), one per output.

        The backward pass is linear in its seed, so running it backward in turn transposes it.
        """
        if self._transposed is None:
            self._transposed = self._record_backward_pass()
        gradients, steps = self._transposed
        return self._sweep(steps, _seeds(gradients, tangents))

    def _record_backward_pass(self) -> tuple[list[Any], Steps]:
        probes = [Value._wrap(np.ones(y.shape, y.dtype)[()], True) for y in self.outputs]
        run = gradients_as_values if self.stays_in_graph else propagate
        with switched(recording=True, detect_nan=False), np.errstate(all="ignore"):
            found = run(self._steps, _seeds(self.outputs, probes))
        gradients = [g if isinstance(g, Node) else None for g in found.values()]
        return gradients, steps_behind([g for g in gradients if g is not None], probes)

    def _sweep(self, steps: Steps, seeds: Gradients) -> list[Tensor]:
        if self.stays_in_graph or Value in map(type, seeds.values()):
            with switched(recording=True):
                found = gradients_as_values(steps, seeds)
        else:
            found = gradients_as_data(steps, seeds)
        return list(map(_owned, found.values(), found))


def _seeds(roots: Sequence[Any], gradients: Sequence[Tensor]) -> Gradients:
    seeds: Gradients = {}
    for root, g in zip(roots, gradients):
        if g is not None and root is not None and root.requires_grad:
            g = cast(g, root.dtype)
            seeds[root] = seeds[root] + g if root in seeds else g
    return seeds


def _owned(g: Tensor, like: Value) -> Tensor:
    if g is None:
        return np.zeros(like.shape, like.dtype)[()]
    return g.copy() if type(g) is np.ndarray and not g.flags.writeable else g


def argument_positions(argnums: Argnums, count: int) -> list[int]:
    if type(argnums) is int and 0 <= argnums < count:
        return [argnums]
    asked = [argnums] if isinstance(argnums, int | np.integer) else argnums
    positions = [i % count for i in asked if -count <= i < count]
    if len(set(positions)) != len(asked):
        raise TypeError(
            f"argnums={argnums} must name different ones of the {count} positional arguments."
        )
    return positions


def _holds_variable(arguments: Sequence[Any], leaves: Sequence[Any]) -> bool:
    """Whether the caller passed a Value that needs a gradient, other than a parameter in a nest."""
    for leaf in leaves:
        needs_gradient = isinstance(leaf, Node) and leaf.requires_grad
        if needs_gradient and (not leaf._is_leaf or id(leaf) in map(id, arguments)):
            return True
    return False


def _stack_scalars(result: Any) -> Any:
    """A list of scalars is a vector."""
    if (
        type(result) is list
        and result
        and all(
            isinstance(item, Node | float | int | np.generic) and not getattr(item, "ndim", 0)
            for item in result
        )
    ):
        return np.stack(result)
    return result


def _as_output(output: Any) -> Value:
    return (
        output if isinstance(output, Value) else Value._wrap(as_floats(output, "The result of f"))
    )
