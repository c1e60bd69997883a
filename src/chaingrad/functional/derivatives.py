"""grad, jacobian and their relatives."""

import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from chaingrad.core.arrays import Tensor, as_floats, has_nan
from chaingrad.core.backward import as_seed
from chaingrad.core.node import Node
from chaingrad.core.value import Value
from chaingrad.functional.linearization import Argnums, Linearization
from chaingrad.nests import LEAF, Nest, Tree, take_apart, take_apart_each
from chaingrad.tracing.batching import Batched, whole

_ELEMENTS_AT_ONCE = 2**19  # of all the steps, times the unit vectors in one pass
_FEWEST_AT_ONCE = 3
MAX_JACOBIAN_SIZE = 2**29  # elements: 4 GiB of float64

Sweep: TypeAlias = Callable[[list[Tensor | None]], list[Tensor]]


def named_like(f: Callable[..., Any], derivative: Callable[..., Any]) -> Callable[..., Any]:
    """Give `derivative` the name and signature of `f`."""
    return functools.update_wrapper(derivative, f, ("__name__",), ())


def value_and_grad(f: Callable[..., Any], argnums: Argnums = 0) -> Callable[..., tuple[Any, Any]]:
    """The function that returns a scalar `f` and its gradient, from one run of `f`.

    Examples:
        >>> value, gradient = cg.value_and_grad(lambda x: np.sum(x**2))(np.array([1.0, 2.0]))
        >>> print(value, gradient)
        5.0 [2. 4.]
    """

    def both(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        run = Linearization(f, args, kwargs, argnums)
        gradient = _gradient(run)
        return run.result(), gradient

    return named_like(f, both)


def _gradient(run: Linearization) -> Nest:
    if run.output_tree is not LEAF or run.outputs[0].size != 1:
        shapes = [output.shape for output in run.outputs]
        given = f"shape {shapes[0]}" if len(shapes) == 1 else f"{len(shapes)} results"
        raise ValueError(
            f"grad needs f to return one scalar, but it returned {given}. "
            "Sum the result, or use cg.jacobian."
        )
    return run.gradients([as_seed(None, run.outputs[0])])


def grad(f: Callable[..., Any], argnums: Argnums = 0) -> Callable[..., Any]:
    """The function that returns the gradient of a scalar `f`, shaped like the argument.

    `argnums` picks the argument, or with a tuple several. It may be a nest or a Module.

    Examples:
        >>> print(cg.grad(np.sin)(0.0), cg.grad(cg.grad(lambda x: x**3))(2.0))
        1.0 12.0
    """
    return named_like(f, lambda *args, **kwargs: _gradient(Linearization(f, args, kwargs, argnums)))


def vjp(f: Callable[..., Any], *args: Any) -> tuple[Any, Callable[[Any], tuple[Any, ...]]]:
    """`f(*args)`, and the function from its gradient to a tuple of the arguments' gradients.

    Examples:
        >>> out, pullback = cg.vjp(lambda x: x**2, np.array([1.0, 2.0]))
        >>> pullback(np.array([1.0, 10.0]))
        (array([ 2., 40.]),)
    """
    run = Linearization(f, args, {}, range(len(args)))

    def pullback(cotangent: Nest) -> tuple[Any, ...]:
        cotangents = _matched(cotangent, run.output_tree, run.outputs, "cotangent")
        return tuple(run.gradients(cotangents))

    return run.result(), pullback


def jvp(f: Callable[..., Any], args: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """`f(*args)`, and its derivative in the direction `tangents`. Both come as tuples.

    Examples:
        >>> out, tangent = cg.jvp(lambda x: x**2, (np.array([1.0, 2.0]),), (np.array([1.0, 10.0]),))
        >>> tangent
        array([ 2., 40.])
    """
    if not all(isinstance(x, tuple | list) for x in (args, tangents)) or len(args) != len(tangents):
        raise TypeError("jvp needs two tuples of one length: jvp(f, (x,), (tangent,)).")
    run = Linearization(f, args, {}, range(len(args)))
    directions = _matched(tuple(tangents), run.input_tree, run.variables, "tangent")
    return run.result(), run.output_tree.build(run.handed_out(run.push(directions)))


def _matched(nest: Nest, tree: Tree, likes: Sequence[Value], what: str) -> list[Tensor]:
    """The leaves of `nest`, in the order of `tree` and checked against `likes`."""
    apart = tree.kind == "sequence" and isinstance(nest, list | tuple)
    leaves, given = take_apart_each(nest) if apart else take_apart(nest)
    by_path = dict(zip(given.paths(), leaves))
    if by_path.keys() != set(tree.paths()):
        raise ValueError(f"The {what} has parts {given.paths()}, but needs {tree.paths()}.")
    leaves = [by_path[path] for path in tree.paths()]
    leaves = [x if isinstance(x, Node) else as_floats(x, f"The {what}") for x in leaves]
    for leaf, like in zip(leaves, likes):
        if leaf.shape != like.shape:
            raise ValueError(f"A {what} has shape {leaf.shape}, but needs shape {like.shape}.")
    return leaves


def jacobian(f: Callable[..., Any], argnums: Argnums = 0) -> Callable[..., Any]:
    """The function that returns every derivative of `f`, with shape `out.shape + x.shape`.

    It goes by outputs or by inputs, whichever are fewer, and takes many of them in one pass.

    Examples:
        >>> cg.jacobian(lambda x: [x[0] * x[1], x[1]])(np.array([2.0, 3.0]))
        array([[3., 2.],
               [0., 1.]])
    """

    def matrix(*args: Any, **kwargs: Any) -> Any:
        run = Linearization(f, args, kwargs, argnums)
        rows, columns = (sum(x.size for x in side) for side in (run.outputs, run.variables))
        if rows * columns > MAX_JACOBIAN_SIZE:
            raise MemoryError(
                f"A {rows} × {columns} Jacobian is over the limit of {MAX_JACOBIAN_SIZE:,} "
                "elements. Use cg.jvp or cg.vjp for its product with a vector."
            )
        at_once = max(_ELEMENTS_AT_ONCE // max(run.elements, 1), 1)
        if columns + 2 < rows:  # forward mode first spends about two passes on its graph
            by_input = _blocks(run.push, run.variables, run.outputs, -1, at_once)
            blocks = [[column[i] for column in by_input] for i in range(len(run.outputs))]
        else:
            blocks = _blocks(run.pull, run.outputs, run.variables, 0, at_once)
        flat = iter(run.handed_out([block for row in blocks for block in row], by_variable=True))
        return run.output_tree.build([run.input_tree.build(flat) for _ in blocks])

    return named_like(f, matrix)


def _blocks(
    sweep: Sweep, starts: Sequence[Value], ends: Sequence[Value], axis: int, at_once: int
) -> list[list[Tensor]]:
    """For each start and each end, the sweeps of all unit vectors, stacked along `axis`."""
    blocks = []
    for i, start in enumerate(starts):

        def from_start(seed: Tensor, i: int = i) -> list[Tensor]:
            return sweep([seed if j == i else None for j in range(len(starts))])

        parts = [
            _sweeps(from_start, start, range(first, start.size)[:at_once], ends)
            for first in range(0, start.size, at_once)
        ]
        row = []
        for j, end in enumerate(ends):
            shape = start.shape + end.shape if axis == 0 else end.shape + start.shape
            if not math.prod(shape):
                row.append(np.zeros(shape, end.dtype))
                continue
            block = np.concatenate([part[j] for part in parts])
            block = (np.moveaxis(block, 0, axis) if axis else block).reshape(shape)
            row.append(block if isinstance(block, Node) else block[()])
        blocks.append(row)
    return blocks


def _sweeps(
    sweep: Callable[[Tensor], list[Tensor]], start: Value, elements: range, ends: Sequence[Value]
) -> list[Tensor]:
    """For each end, the sweeps of these elements' unit vectors. A NaN needs a guarded pass."""
    count = len(elements)
    units = np.eye(count, start.size, elements.start, start.dtype).reshape(count, *start.shape)
    if count >= _FEWEST_AT_ONCE:
        with contextlib.suppress(TypeError):  # as from a user's rule that only runs on arrays
            found = [
                np.zeros((count, *end.shape), end.dtype) if g is None else whole(g, count)
                for g, end in zip(sweep(Batched(units)), ends)
            ]
            if not any(map(has_nan, found)):
                return found
    return [np.stack(each) for each in zip(*[sweep(unit.copy()) for unit in units])]


def hessian(f: Callable[..., Any], argnums: Argnums = 0) -> Callable[..., Any]:
    """The function that returns the second derivatives of `f`.

    Examples:
        >>> cg.hessian(lambda x: x[0] ** 2 * x[1])(np.array([1.0, 3.0]))
        array([[6., 2.],
               [2., 0.]])
    """
    return jacobian(jacobian(f, argnums), argnums)
