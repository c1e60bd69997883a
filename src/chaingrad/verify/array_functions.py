"""Checks of functions that return arrays, which random weights turn into scalars."""

import copy
import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from chaingrad.core.node import Node, data_of
from chaingrad.functional.derivatives import grad
from chaingrad.lifting.running import run_on_values
from chaingrad.nests import Tree, take_apart, take_apart_each
from chaingrad.verify.arguments import Arguments
from chaingrad.verify.check import run_check
from chaingrad.verify.options import CheckOptions
from chaingrad.verify.report import Finding, Report


def check_backward(
    forward: Callable[..., Any],
    backward: Callable[..., Any],
    /,
    *args: Any,
    options: CheckOptions | None = None,
    **kwargs: Any,
) -> Report:
    """Check a layer's `backward(g, *args)` against its `forward(*args)`, with a random `g`.

    Examples:
        >>> cg.check_backward(np.tanh, lambda g, x: g * (1 - np.tanh(x) ** 2), [0.5, 1.0]).verdict
        'pass'
    """
    weighted = _Weighted(forward, options)

    def hand(*args: Any, **kwargs: Any) -> Any:
        return backward(weighted.weights(*copy.deepcopy(args), **kwargs), *args, **kwargs)

    return run_check(weighted, hand, Arguments(forward, args, kwargs), options, may_trace=True)


def gradcheck(
    f: Callable[..., Any], *args: Any, order: int = 1, options: CheckOptions | None = None
) -> Report:
    """Check the engine's own derivatives of `f`, as of a new Op, against finite differences.

    `f` may return an array. Every float argument is checked, to `order` 1 or 2.

    Examples:
        >>> cg.gradcheck(np.tanh, np.array([0.5, 1.0]), order=2).verdict
        'pass'
    """
    if order not in (1, 2):
        raise ValueError(f"order must be 1 or 2, but got {order!r}.")
    floats = [i for i, arg in enumerate(args) if _holds_floats(arg)] or range(len(args))
    function: Callable[..., Any] = f
    findings: list[Finding] = []
    for suffix in ("", " (order 2)")[:order]:
        weighted = _Weighted(function, options)
        function = grad(weighted, floats)

        def engine(*point: Any, gradient: Any = function) -> Any:
            by_position = dict(zip(floats, gradient(*point)))
            return tuple(by_position.get(i) for i in range(len(point)))

        report = run_check(weighted, engine, Arguments(f, args, {}), options, may_trace=False)
        findings += [dataclasses.replace(x, name=x.name + suffix) for x in report.findings.values()]
    return Report(findings, report.method)


class _Weighted:
    """`f`'s results times fixed random weights, summed. Ones would miss a wrong softmax."""

    def __init__(self, f: Callable[..., Any], options: CheckOptions | None) -> None:
        self.__name__ = getattr(f, "__name__", "f")
        self._f, self._seed = f, (options or CheckOptions()).seed

    def weights(self, *args: Any, **kwargs: Any) -> Any:
        """The weights, shaped like the result."""
        _, weights, tree = self._run(args, kwargs)
        return tree.build(weights)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        parts, weights, _ = self._run(args, kwargs)
        return sum(np.sum(part * weight) for part, weight in zip(parts, weights))

    def _run(self, args: Any, kwargs: Any) -> tuple[list[Any], list[Any], Tree]:
        given = [x for x in take_apart_each([args, kwargs])[0] if isinstance(x, Node)]
        result = run_on_values(self._f, args, kwargs, given) if given else self._f(*args, **kwargs)
        if result is None:
            raise ValueError("The function to check returned None.")
        parts, tree = (take_apart_each if isinstance(result, tuple | list) else take_apart)(result)
        rng = np.random.default_rng([self._seed, 1])
        return parts, [rng.standard_normal(np.shape(part))[()] for part in parts], tree


def _holds_floats(argument: Any) -> bool:
    leaves = [data_of(leaf) for leaf in take_apart(argument)[0]]
    return bool(leaves) and all(np.asarray(leaf).dtype.kind == "f" for leaf in leaves)
