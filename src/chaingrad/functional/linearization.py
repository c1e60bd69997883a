"""One recorded run of a function, which can then be pulled back or pushed forward many times."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from chaingrad.core.arithmetic import stop
from chaingrad.core.arrays import Tensor, as_floats, as_operand
from chaingrad.core.backward import Gradients, Steps, behind, propagate, steps_between, steps_fed_by
from chaingrad.core.following import RUNS, CannotFollow, is_differentiated
from chaingrad.core.guard import gradients, guarded
from chaingrad.core.modes import MODE, switched
from chaingrad.core.nans import undetected
from chaingrad.core.node import Node
from chaingrad.core.ownership import data_of, is_shared
from chaingrad.core.record import Kind
from chaingrad.core.structure import cast
from chaingrad.core.value import Value, constant, variable
from chaingrad.lifting.running import run_on_values
from chaingrad.nests import LEAF, Nest, take_apart, take_apart_each
from chaingrad.ops.composing import floats
from chaingrad.tracing.batching import Batched
from chaingrad.tracing.tape import pull_values, tape_of

Argnums: TypeAlias = int | Sequence[int]

_PLAIN = {np.ndarray, np.float64, np.float32, float}


class Linearization:
    """Runs `f` on fresh variables in place of the arguments at `argnums`.

    Each call has its own variables and differentiates with respect to those alone. That is why
    nested calls cannot confuse their levels, and why no `.grad` is touched.
    """

    def __init__(
        self, f: Callable[..., Any], args: Sequence[Nest], kwargs: dict[str, Any], argnums: Argnums
    ) -> None:
        positions = argument_positions(argnums, len(args))
        single = type(argnums) is int or not hasattr(argnums, "__len__")
        leaves, self.input_tree = (
            take_apart(args[positions[0]])
            if single
            else take_apart_each([args[i] for i in positions])
        )
        self.variables = variables = list(map(_variable, leaves))
        args, built = list(args), self.input_tree.build(variables)
        for position, argument in zip(positions, (built,) if single else built):
            args[position] = argument

        result = run_on_values(f, args, kwargs, variables)
        self.outputs, self.output_tree = [result], LEAF
        if not isinstance(result, Value):
            outputs, self.output_tree = take_apart(stack_scalars(result))
            self.outputs = [x if isinstance(x, Value) else _constant(x) for x in outputs]

        self._born = variables[-1].order if variables else -1
        nodes = behind(self.outputs, self._born)
        self._steps = steps_fed_by(variables, nodes)
        self._transposed: tuple[list[Node | None], Steps] | None = None
        # Results stay in a graph when something may still differentiate them.
        self._plain, self._was_passed, self._reads = [False], False, False
        reads = len(nodes) > len(self._steps.nodes)
        if MODE.get().recording and (reads or _has_nodes(leaves)):
            read = self._from_elsewhere(self.outputs) if reads else []
            if not is_differentiated([*read, *[x for x in leaves if isinstance(x, Node)]]):
                self._plain = self.input_tree.in_modules()
            self._was_passed = any(
                isinstance(x, Node) and x.requires_grad and not in_module
                for x, in_module in zip(leaves, itertools.cycle(self._plain))
            )
            self._reads = bool(read)

    def _from_elsewhere(self, results: Sequence[Tensor]) -> list[Node]:
        """The Values behind `results` that need a gradient and were not made by this run."""
        nodes, own = (
            behind([x for x in results if isinstance(x, Node)], self._born),
            {*self.variables},
        )
        return [
            node
            for node in nodes
            if node.requires_grad
            and node not in own
            and (node.order < self._born or node.is_state or node in RUNS)
        ]

    def handed_out(self, results: Sequence[Tensor], by_variable: bool = False) -> list[Tensor]:
        """Values if they depend on one that needs a gradient, and otherwise NumPy."""
        if not self._was_passed and not _has_nodes(results):
            return list(results)
        recording = MODE.get().recording
        plain = itertools.cycle(self._plain if by_variable else [False])
        if tape_of(results):
            cuts = (not recording or in_module for in_module in plain)
            return [stop(x) if cut and isinstance(x, Node) else x for x, cut in zip(results, cuts)]
        is_open = self._reads or results is not self.outputs
        in_graph = recording and (self._was_passed or (is_open and self._from_elsewhere(results)))
        return [
            (x if isinstance(x, Node) else constant(x))
            if in_graph and not in_module
            else data_of(x).copy()
            for x, in_module in zip(results, plain)
        ]

    @property
    def elements(self) -> int:
        """Of all its steps, which is about what a pass goes through."""
        return sum([node.size for node in self._steps.nodes])

    def result(self) -> Nest:
        """What `f` returned."""
        return self.output_tree.build(self.handed_out(self.outputs))

    def gradients(self, cotangents: Sequence[Tensor]) -> Nest:
        """`pull`, shaped like the arguments."""
        found = self.handed_out(self.pull(cotangents), by_variable=True)
        return self.input_tree.build(found, lists=True)

    def pull(self, cotangents: Sequence[Tensor]) -> list[Tensor]:
        """Reverse mode: from a gradient per output (None for zero), one per variable."""
        in_graph = self._was_passed or (self._reads and not all(self._plain))
        return self._sweep(self._steps, _seeds(self.outputs, cotangents), in_graph)

    def push(self, tangents: Sequence[Tensor]) -> list[Tensor]:
        """Forward mode: from a tangent per variable (None for zero), one per output.

        The backward pass is linear in its seed, so running it backward in turn transposes it.
        """
        in_graph = self._was_passed or self._reads
        if self._transposed is None:
            probes = [variable(np.ones(y.shape, y.dtype)[()]) for y in self.outputs]
            seeds = _seeds(self.outputs, probes)
            with switched(recording=True), undetected(), np.errstate(all="ignore"):
                if in_graph or tape_of(self.outputs):
                    found = self._on_values(self._steps, seeds)
                else:
                    found = propagate(self._steps, seeds)
            linear = [g if isinstance(g, Node) else None for g in found.values()]
            self._transposed = linear, steps_between([g for g in linear if g is not None], probes)
        linear, steps = self._transposed
        return self._sweep(steps, _seeds(linear, tangents), in_graph)

    def _sweep(self, steps: Steps, seeds: Gradients, in_graph: bool) -> list[Tensor]:
        is_plain = _PLAIN.issuperset(map(type, seeds.values()))
        if not is_plain and Batched in map(type, seeds.values()):
            if in_graph or tape_of(seeds):
                raise CannotFollow("A pass that is itself recorded takes one seed.")
            if any(node.op and node.op.kind is Kind.OPAQUE for node in steps.nodes):
                raise CannotFollow("A user's rule may count on getting arrays.")
            with np.errstate(all="ignore"):
                return list(propagate(steps, seeds).values())
        in_graph = in_graph or (not is_plain and _has_nodes(list(seeds.values())))
        if (in_graph and MODE.get().recording) or tape_of((*seeds, *seeds.values())):
            return _owned(self._on_values(steps, seeds))
        return _owned(
            gradients(
                steps, seeds if is_plain else {y: data_of(g).copy() for y, g in seeds.items()}
            )
        )

    def _on_values(self, steps: Steps, seeds: Gradients) -> Gradients:
        """A pass that can itself be differentiated or traced."""
        if tape := tape_of([*seeds, *seeds.values()]):
            with np.errstate(all="ignore"):
                return tape.backward_pass(steps, seeds)
        return guarded(steps, seeds, pull_values)


def _has_nodes(items: Sequence[Tensor]) -> bool:
    return not _PLAIN.issuperset(map(type, items)) and any(isinstance(x, Node) for x in items)


def _variable(leaf: Value | ArrayLike) -> Value:
    what = "An argument to differentiate by"
    if type(leaf) is np.ndarray:
        return variable(as_floats(leaf, what))
    if isinstance(leaf, Value):
        return variable(floats(leaf, what))
    return variable(as_floats(as_operand(leaf, what), what))


def _constant(output: ArrayLike) -> Value:
    return constant(as_floats(output, "The result of f"))


def _seeds(roots: Sequence[Node | None], gradients: Sequence[Tensor]) -> Gradients:
    seeds: Gradients = {}
    for root, g in zip(roots, gradients):
        if g is not None and root is not None and root.requires_grad:
            g = cast(g, root.dtype)
            seeds[root] = seeds[root] + g if root in seeds else g
    return seeds


def _owned(found: Gradients) -> list[Tensor]:
    """For the caller to keep and to write to. Two variables may have been handed one array."""
    owned, seen = [], set()
    for node, g in found.items():
        if g is None:
            g = np.zeros(node.shape, node.dtype)[()]
        elif type(g) is np.ndarray and (is_shared(g) or id(g) in seen):
            g = g.copy()
        seen.add(id(g))
        owned.append(g)
    return owned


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


def stack_scalars(result: Nest) -> Nest:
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
