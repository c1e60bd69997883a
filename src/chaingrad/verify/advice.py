"""A call that is in the wrong form, and what the right one is."""

import contextlib
from types import MethodType
from typing import Any

import numpy as np

from chaingrad.core.dispatch import Function
from chaingrad.lifting.objects import Parts, as_parts
from chaingrad.lifting.origins import package_of
from chaingrad.verify.forms import is_number
from chaingrad.verify.problem import Problem

_LAYER = "For a layer that returns (out, cache), use cg.check_layer(forward, backward, ...)."
_TWICE = "(value, gradient), pass it twice: cg.check_gradient({0}, {0}, ...)."


def right_form(problem: Problem) -> str | None:
    """From what `f` and `hand` return, once a check has gone wrong."""
    f, hand, arguments = problem.users_f, problem.users_hand, problem.arguments
    if problem.layer is f and callable(hand):  # check_backward
        result = _result(f, problem)
        has_cache = isinstance(result, tuple) and isinstance(result[-1], tuple | list | dict)
        return _LAYER if has_cache else None
    if (problem.function is not f and hand != f) or problem.is_matrix or not arguments.parameters:
        return None
    value, claim = (_result(function, problem) for function in (problem.function, problem.hand))
    if isinstance(value, tuple) and len(value) > 1:
        if is_number(value[0]):
            return f"f must return a scalar, not a tuple. If it returns {_TWICE.format('f')}"
        return _LAYER
    if not is_number(value):
        return None
    first = next(iter(arguments.leaves.values()), 0)
    if isinstance(claim, tuple) and len(claim) > 1 and is_number(claim[0]) and np.size(first) > 1:
        is_value = np.allclose(claim[0], value, rtol=1e-6, atol=0)
        return f"Since hand returns {_TWICE.format('hand')}" if is_value else None
    if isinstance(claim, dict) and isinstance(hand, MethodType):
        parts = as_parts(hand.__self__, package_of(hand))
        places = [place for place, _ in parts.named_parameters()] if type(parts) is Parts else []
        own = {key for place in places for key in place.path if isinstance(key, str)}  # type: ignore[attr-defined]
        if any(key in own or f"{key}"[1:] in own for key in claim):
            names = ", ".join(getattr(x, "__qualname__", "f") for x in (f, hand))
            return f"Pass the object itself: cg.check_gradient({names}, model, ...)."
    return None


def _result(function: Function, problem: Problem) -> Any:
    with contextlib.suppress(Exception):
        return problem.arguments.call(function, problem.arguments.leaves)
    return None
