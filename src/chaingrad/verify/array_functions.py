"""Checks of functions that return arrays: layers, Jacobians, Hessians and the engine's rules."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from chaingrad.core.following import CannotFollow
from chaingrad.core.ownership import data_of
from chaingrad.functional.derivatives import grad
from chaingrad.nests import take_apart
from chaingrad.verify import forms
from chaingrad.verify.arguments import Arguments
from chaingrad.verify.check import problem_of, run_check
from chaingrad.verify.differences import numerical_grad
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
    problem = problem_of(forward, backward, Arguments(forward, args, kwargs), options)
    problem.hand = partial(forms.from_arguments, forward, backward, problem.options.seed)
    return run_check(problem.as_layer(forward))


def check_layer(
    forward: Callable[..., Any],
    backward: Callable[..., Any],
    /,
    *args: Any,
    options: CheckOptions | None = None,
    **kwargs: Any,
) -> Report:
    """Check a layer: `forward` gives `(*outputs, cache)`; `backward` takes `(*upstream, cache)`.

    Examples:
        >>> def forward(x, W):
        ...     return x @ W, (x, W)
        >>> def backward(dout, cache):
        ...     x, W = cache
        ...     return dout @ W.T, x.T @ dout
        >>> cg.check_layer(forward, backward, np.ones((4, 3)), np.ones((3, 2))).verdict
        'pass'
    """
    problem = problem_of(forward, backward, Arguments(forward, args, kwargs), options)
    problem.hand = partial(forms.from_cache, forward, backward, problem.options.seed)
    return run_check(problem.as_layer(partial(forms.outputs_of, forward)))


def check_jacobian(
    f: Callable[..., Any],
    hand: Any,
    /,
    *args: Any,
    options: CheckOptions | None = None,
    **kwargs: Any,
) -> Report:
    """Check the Jacobian of `f` by its first argument: a row per output, a column per input.

    Examples:
        >>> def polar(p):
        ...     return [p[0] * np.cos(p[1]), p[0] * np.sin(p[1])]
        >>> cg.check_jacobian(polar, [[1, 0], [0, 2]], [2.0, 0.0]).verdict
        'pass'
    """
    problem = problem_of(f, hand, Arguments(f, args, kwargs), options)
    return run_check(dataclasses.replace(problem, order="jacobian"))


def check_hessian(
    f: Callable[..., Any],
    hand: Any,
    /,
    *args: Any,
    options: CheckOptions | None = None,
    **kwargs: Any,
) -> Report:
    """Check the Hessian of the scalar function `f` by its first argument.

    Examples:
        >>> cg.check_hessian(lambda x: np.sum(x**3), lambda x: np.diag(6 * x), [1.0, 2.0]).verdict
        'pass'
    """
    arguments = Arguments(f, args, kwargs)
    problem = dataclasses.replace(problem_of(f, hand, arguments, options), order="hessian")
    arguments.make_float([arguments.first_leaf()])

    def slopes(derivative: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        by_position = partial(forms.by_position, f, list(kwargs))
        return derivative(by_position)(*args, *kwargs.values())

    try:
        arguments.call(partial(slopes, grad), arguments.leaves)
    except CannotFollow:
        problem.function = partial(slopes, numerical_grad)
        return run_check(problem, may_trace=False)
    problem.function = partial(slopes, grad)
    return run_check(problem)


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
        problem = problem_of(f, None, Arguments(f, args, {}), options).as_layer(function)
        function = grad(problem.function, floats)

        def engine(*point: Any, gradient: Any = function) -> Any:
            by_position = dict(zip(floats, gradient(*point)))
            return tuple(by_position.get(i) for i in range(len(point)))

        problem.hand, problem.layer = engine, None
        report = run_check(problem, may_trace=False)
        findings += [dataclasses.replace(x, name=x.name + suffix) for x in report.findings.values()]
    return Report(findings, report.method)


def _holds_floats(argument: Any) -> bool:
    leaves = [data_of(leaf) for leaf in take_apart(argument)[0]]
    return bool(leaves) and all(np.asarray(leaf).dtype.kind == "f" for leaf in leaves)
