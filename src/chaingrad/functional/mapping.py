"""`vmap`: record one example, and replay its steps on all of them."""

import contextlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from chaingrad.core.arrays import Tensor, as_operand, has_nan, is_float
from chaingrad.core.node import Node
from chaingrad.core.ownership import data_of
from chaingrad.core.record import StandIn
from chaingrad.core.value import Value
from chaingrad.functional.derivatives import named_like
from chaingrad.functional.linearization import stack_scalars
from chaingrad.lifting.running import run_on_values, without_dropped_run
from chaingrad.lifting.undoing import Before
from chaingrad.nests import Tree, take_apart, with_keywords
from chaingrad.ops.composing import tensor
from chaingrad.tracing.batching import Batched, whole
from chaingrad.tracing.tape import Tape, tape_of


def vmap(f: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """The function that applies `f` to each example along an axis, all at once.

    `in_axes` is an axis, None for what all examples share, or a tuple or nest of those that
    follows the arguments. Keyword arguments are mapped along their first axis. `out_axes` follows
    the result likewise. Where `f` branches on a value or draws random numbers, this is a loop.

    Examples:
        >>> per_sample = cg.vmap(cg.grad(lambda w, x: np.sum(w * x) ** 2), in_axes=(None, 0))
        >>> per_sample(np.ones(2), np.array([[1.0, 2.0], [0.0, 1.0]]))
        array([[ 6., 12.],
               [ 0.,  2.]])
    """

    def mapped(*args: Any, **kwargs: Any) -> Any:
        call = _Call(f, args, kwargs, tuple(in_axes) if type(in_axes) is list else in_axes)
        results, tree = call.all_at_once() or call.one_by_one()
        axes = _for_each_leaf(out_axes, tree, "out_axes")
        return tree.build([_placed(x, axis, call.count) for x, axis in zip(results, axes)])

    return named_like(f, mapped)


def _for_each_leaf(axes: Any, tree: Tree, what: str) -> Iterator[int | None]:
    if axes is None or isinstance(axes, int | np.integer):
        yield from [axes if axes is None else int(axes)] * len(tree.paths())
        return
    keys = tree.keys or range(len(tree.children))
    is_alike = set(keys) == axes.keys() if isinstance(axes, dict) else not tree.keys
    if (
        not isinstance(axes, dict | tuple | list)
        or not is_alike
        or len(axes) != len(keys)
        or not keys
    ):
        wanted = (
            f"the keys {list(keys)}" if tree.keys else f"{len(keys)} items" if keys else "one axis"
        )
        raise ValueError(f"{what} has {axes!r} where there must be an axis, None or {wanted}.")
    for key, child in zip(keys, tree.children):
        yield from _for_each_leaf(axes[key], child, what)


def _placed(result: Any, axis: int | None, count: int) -> Any:
    if axis is None:
        if type(result) is Batched:
            raise ValueError("out_axes is None for a result that differs between the examples.")
        return result
    x = whole(result if type(result) is Batched else tensor(result), count)
    x = np.moveaxis(x, 0, axis) if axis else x
    if type(x) is Value and not x.requires_grad:
        return data_of(x).copy()
    return x if isinstance(x, StandIn) or (x.flags.owndata and x.flags.writeable) else x.copy()


class _Call:
    def __init__(
        self, f: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], in_axes: Any
    ) -> None:
        if isinstance(in_axes, tuple) and len(in_axes) != len(args):
            raise ValueError(f"in_axes has {len(in_axes)} items, for {len(args)} arguments.")
        each = in_axes if isinstance(in_axes, tuple) else [in_axes] * len(args)
        self._f, self._args, self._keywords = f, [*args, *kwargs.values()], list(kwargs)
        self._trees: dict[int, tuple[Tree, list[Any]]] = {}
        self._mapped: dict[tuple[int, int], Tensor] = {}  # with the examples along the first axis
        for position, axes in enumerate([*each, *[0] * len(kwargs)]):
            if axes is not None:
                leaves, tree = take_apart(self._args[position])
                self._trees[position] = tree, leaves
                for i, axis in enumerate(_for_each_leaf(axes, tree, "in_axes")):
                    if axis is not None:
                        self._mapped[position, i] = _examples(leaves[i], axis, position)
        counts = sorted({len(x) for x in self._mapped.values()})
        if len(counts) != 1:
            found = f"the mapped axes have the lengths {counts}" if counts else "none is mapped"
            raise ValueError(f"vmap needs arguments with one number of examples, but {found}.")
        self.count = counts[0]

    def _run(self, examples: Sequence[Any]) -> tuple[list[Any], Tree]:
        given, args = dict(zip(self._mapped, examples)), list(self._args)
        for position, (tree, leaves) in self._trees.items():
            args[position] = tree.build([given.get((position, i), x) for i, x in enumerate(leaves)])
        values = [x for x in examples if isinstance(x, Node)]
        return take_apart(
            stack_scalars(run_on_values(self._f, *with_keywords(args, self._keywords), values))
        )

    def one_by_one(self) -> tuple[list[Any], Tree]:
        runs = [self._run([x[i].copy() for x in self._mapped.values()]) for i in range(self.count)]
        columns = list(zip(*[results for results, _ in runs], strict=True))
        for column in columns:
            if len(shapes := {np.shape(x) for x in column}) > 1:
                raise ValueError(f"vmap needs results of one shape, but f gave {sorted(shapes)}.")
        return [_stacked(column) for column in columns], runs[0][1]

    def all_at_once(self) -> tuple[list[Any], Tree] | None:
        """None if one example's steps need not be another's."""
        trees = []

        def record(*examples: Any) -> list[Any]:
            results, tree = self._run(examples)
            trees.append(tree)
            return results

        data = [np.asarray(data_of(x)) for x in self._mapped.values()]
        examples = [x[0].copy() if self.count else np.zeros(x.shape[1:], x.dtype) for x in data]
        reads = Before([self._f, *self._args], of_data=False)
        if reads.has_iterator and self.count:
            return None
        try:
            progress, recorded = reads.progress(), partial(Tape, record, examples)
            tape = without_dropped_run(recorded)
            is_alike = not (tape.writes or tape.missed_steps or reads.may_make_generators)
            is_alike = is_alike and not (reads.has_written() or reads.has_moved_on(progress))
            if is_alike and reads.calls_libraries:  # which may have generators of their own
                known: dict[Hashable, int] = {}
                is_alike = tape.summary(known) == recorded().summary(known)
            if is_alike:
                results = self._replayed(tape)
                # Where `math` would have raised, a replay has a NaN.
                if not (reads.may_catch and _has_nan(results)):
                    return self._handed_out(results), trees[-1]
        except Exception:  # it branches, or would catch this; a mistake will recur
            if not self.count:
                raise
        reads.undo()
        return None

    def _replayed(self, tape: Tape) -> list[Any]:
        outer = tape_of([*self._mapped.values(), *tape.live.values()])
        inputs: list[Any] = list(map(Batched, self._mapped.values()))
        for step, source in zip(tape.inputs[len(inputs) :], tape.sources):
            if step in tape.live:
                inputs.append(tape.live[step])
                continue

            def draw(source: Callable[[], Any] = source) -> Any:
                return np.array([source() for _ in range(self.count)])

            ones = np.ones((self.count, *step.shape), step.example.dtype)
            inputs.append(Batched(outer.draw(draw, ones) if outer else draw().reshape(ones.shape)))
        # A backward pass needs its guard if it leaves a NaN, or may do so on a later call.
        if not (outer and tape.leaves_elements_out()):
            with np.errstate(all="ignore") if tape.has_backward_pass else contextlib.nullcontext():
                results = tape.replayed(inputs)
            if not tape.has_backward_pass or not _has_nan(results):
                return results
        with np.errstate(all="ignore"):
            return tape.guarded().replayed(inputs)

    def _handed_out(self, results: list[Any]) -> list[Any]:
        """An array that is an argument's, or another result's, is copied."""
        seen = {id(x) for x in self._mapped.values()}
        for i, x in enumerate(results):
            if type(x) is Batched and type(x.whole) is np.ndarray:
                results[i] = Batched(x.whole.copy()) if id(x.whole) in seen else x
                seen.add(id(x.whole))
        return results


def _has_nan(results: Sequence[Any]) -> bool:
    arrays = [data_of(x.whole if type(x) is Batched else x) for x in results]
    return any(has_nan(x) for x in arrays if is_float(x))


def _stacked(column: Sequence[Any]) -> Any:
    is_shared = not isinstance(column[0], Node) and all(
        x is column[0] for x in column[1:] or [None]
    )
    return column[0] if is_shared else Batched(np.stack(list(map(tensor, column))))


def _examples(leaf: Any, axis: int, position: int) -> Tensor:
    x: Tensor = leaf if isinstance(leaf, StandIn) else np.asarray(as_operand(leaf, "vmap"))
    if not -x.ndim <= axis < x.ndim:
        raise ValueError(
            f"vmap cannot map argument {position}, of shape {np.shape(x)}, along axis {axis}. "
            "Give None in in_axes for what all examples share."
        )
    return np.moveaxis(x, axis, 0) if axis else x
