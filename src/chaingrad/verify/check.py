"""`check_gradient`: from the user's call to a problem that can be judged."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Container
from functools import partial
from typing import Any

import numpy as np

from chaingrad.core.arrays import is_float
from chaingrad.core.modes import DEFAULT, in_mode
from chaingrad.lifting.refusals import OutsideDomain
from chaingrad.lifting.running import run_twin
from chaingrad.verify import forms
from chaingrad.verify.advice import right_form
from chaingrad.verify.arguments import Arguments, unknown_name
from chaingrad.verify.exact import Graph
from chaingrad.verify.judgement import judge
from chaingrad.verify.options import CheckOptions
from chaingrad.verify.problem import Problem
from chaingrad.verify.readings import is_symmetric
from chaingrad.verify.report import Finding, Report


def check_gradient(
    f: Callable[..., Any],
    hand: Any,
    /,
    *args: Any,
    options: CheckOptions | None = None,
    **kwargs: Any,
) -> Report:
    """Check a hand-derived gradient of the scalar function `f`, and say what is wrong with it.

    Args:
        f: Plain NumPy. If it cannot be traced, finite differences stand in.
        hand: Takes the same arguments, and returns a dict by name (arguments, keys of a dict
            argument or `named` steps), a tuple in argument order, or the first argument's
            gradient. A key `dW` means `W`. It may also be those numbers themselves, or `f`
            again if that returns `(value, gradient)`.
        *args: The point to check at, by position.
        options: Tolerance, nearby points, seed and symmetric matrices.
        **kwargs: The point to check at, by name.

    Examples:
        >>> report = cg.check_gradient(lambda x: np.sum(np.cos(x)), np.sin, [1.0, 2.0])
        >>> report.verdict, report["x"].cause
        ('fail', 'sign')
    """
    problem = problem_of(f, hand, Arguments(f, args, kwargs), options)
    if callable(hand) and hand == f:
        problem.function, problem.hand = partial(forms.value_of, f), partial(forms.gradient_of, f)
    return run_check(problem)


def assert_gradient(
    f: Callable[..., Any],
    hand: Any,
    /,
    *args: Any,
    options: CheckOptions | None = None,
    **kwargs: Any,
) -> None:
    """`check_gradient` for tests: raises AssertionError with the report unless it passes.

    Examples:
        >>> cg.assert_gradient(np.sin, np.cos, 0.3)
    """
    __tracebackhide__ = True  # pytest then shows the caller's line
    report = check_gradient(f, hand, *args, options=options, **kwargs)
    if not report:
        raise AssertionError(f"The gradient check did not pass.\n{report}")


def problem_of(
    f: Callable[..., Any], hand: Any, arguments: Arguments, options: CheckOptions | None
) -> Problem:
    if not isinstance(options := options or CheckOptions(), CheckOptions):
        raise TypeError("options must be a cg.CheckOptions.")
    name = getattr(f, "__name__", "")
    return Problem(f, hand, arguments, options, f, hand, name if name.isidentifier() else "f")


@np.errstate(all="ignore")
def run_check(problem: Problem, may_trace: bool = True) -> Report:
    problem.arguments.step_names = functools.cache(partial(_step_names, problem))
    with in_mode(DEFAULT):
        try:
            report = _report(problem, may_trace)
        except (TypeError, ValueError) as error:
            if advice := right_form(problem):
                raise ValueError(advice) from error
            raise
        causes = {finding.cause for finding in report.findings.values()}
        if "shape" in causes and (advice := right_form(problem)):
            raise ValueError(advice)
        return report


def _report(problem: Problem, may_trace: bool) -> Report:
    arguments = problem.arguments
    try:
        if problem.is_matrix:  # the shape of its result says how a claim is read
            arguments.make_float([arguments.first_leaf()])
            problem.f(arguments.leaves)
        problem.names = _claimed_names(problem)
        arguments.make_float(name for name in problem.names if name in arguments.leaves)
        value, again = (problem.value(arguments.leaves) for _ in range(2))
    except ValueError:
        if not _is_outside_domain(problem):
            raise
        value = again = math.nan
    _check_symmetric(problem)
    if not math.isfinite(value):
        return _undecided(problem, f"f is {value} at the given point, outside its domain")
    if value != again:
        return _undecided(problem, "f is random: two calls gave different values; fix its seed")
    untraced = _why_untraced(problem, value) if may_trace else ""
    problem.traced = may_trace and not untraced
    return judge(problem, f" f cannot be traced ({untraced})." * bool(untraced))


def _step_names(problem: Problem) -> Container[str]:
    with contextlib.suppress(Exception):
        return Graph(dataclasses.replace(problem, names=[""]), problem.arguments.leaves).step_names
    return ()


def _is_outside_domain(problem: Problem) -> bool:
    """`math` says so with a plain ValueError. In a twin, it is known who raised that."""
    try:
        problem.arguments.call(
            lambda *a, **k: run_twin(problem.users_f, a, k), problem.arguments.leaves
        )
    except Exception as error:
        return isinstance(error, OutsideDomain)
    return False


def _claimed_names(problem: Problem) -> list[str]:
    """Which arguments are checked decides which integers become floats, and only hand knows."""
    arguments = problem.arguments
    leaves = arguments.leaves
    try:
        return list(problem.claims(leaves))
    except (TypeError, ValueError, LookupError, AttributeError) as error:
        whole = [
            k for k, x in leaves.items() if isinstance(x, np.ndarray | tuple) and not is_float(x)
        ]
        for chosen in (whole[:1], whole):
            with contextlib.suppress(Exception):
                floats = {name: np.array(leaves[name], float) for name in chosen}
                return list(problem.claims(leaves | floats))
        with contextlib.suppress(Exception):  # it reads pandas objects as such
            names = list(problem.claims(leaves | arguments.tables))
            leaves.update(arguments.tables)
            return names
        raise error


def _check_symmetric(problem: Problem) -> None:
    leaves = problem.arguments.leaves
    for name in problem.options.symmetric:
        if name not in leaves:
            raise unknown_name(name, leaves)
        if not is_symmetric(leaves[name]):
            raise ValueError(f"{name} is declared symmetric, but is not a symmetric matrix.")


def _why_untraced(problem: Problem, value: float) -> str:
    """Empty if `f` runs on Values and gives the same there. It has already run on arrays."""
    leaves, known = problem.arguments.leaves, list(problem.arguments.leaves)
    try:
        graph = Graph(problem, leaves)
    except Exception as error:
        reason = (
            str(error).partition("\n")[0].partition(". ")[0].rstrip(".") or type(error).__name__
        )
    else:
        known += graph.step_names
        same = math.isclose(problem.size_of(graph.output), value, rel_tol=1e-6, abs_tol=1e-300)
        reason = "" if same else "it computes something else on Values"
    for name in problem.names:
        if name not in known:
            raise unknown_name(name, known)
    if reason and not leaves.keys() >= set(problem.names):
        raise ValueError(f"Named steps can be checked only if f can be traced, but {reason}.")
    return reason


def _undecided(problem: Problem, reason: str) -> Report:
    names = problem.names or [k for k, x in problem.arguments.leaves.items() if is_float(x)]
    return Report([Finding(name, "inconclusive", None, reason) for name in names], "")
