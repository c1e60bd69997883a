"""Code as courses have it, such as `(J, grad)` or `(out, cache)`, as a loss and a derivation.

These are bound with `partial`, so that a twin can find the user's functions in them.
"""

import copy
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from chaingrad.lifting.objects import as_parts
from chaingrad.lifting.origins import package_of
from chaingrad.lifting.running import run_on
from chaingrad.nests import Tree, take_apart, take_apart_each, with_keywords

Function: TypeAlias = Callable[..., Any]


def result_of(f: Function, /, *args: Any, **kwargs: Any) -> Any:
    leaves, _ = take_apart_each([as_parts(x, package_of(f)) for x in (*args, *kwargs.values())])
    if (result := run_on(f, leaves, *args, **kwargs)) is None:
        raise ValueError("The function to check returned None.")
    return result


def by_position(f: Function, keywords: list[str], /, *values: Any) -> Any:
    """`f`, with the last values as these keywords."""
    args, kwargs = with_keywords(values, keywords)
    return result_of(f, *args, **kwargs)


# One function that gives both


def _apart(both: Any) -> tuple[Any, Any]:
    if not isinstance(both, tuple | list) or len(both) < 2:
        return both, both  # claimed to be its own derivative, as exp is
    value, *rest = (
        both[::-1] if is_number(both[-1]) and not is_number(both[0]) and len(both) == 2 else both
    )
    return value, rest[0] if len(rest) == 1 else tuple(rest)


def is_number(x: Any) -> bool:
    return isinstance(x, float | int) or getattr(x, "size", 0) == 1


def value_of(cost: Function, /, *args: Any, **kwargs: Any) -> Any:
    return _apart(result_of(cost, *args, **kwargs))[0]


def gradient_of(cost: Function, /, *args: Any, **kwargs: Any) -> Any:
    return _apart(cost(*args, **kwargs))[1]


# A layer, whose results random weights turn into a scalar. Ones would miss a wrong softmax.


def outputs_of(forward: Function, /, *args: Any, **kwargs: Any) -> Any:
    return _before_cache(result_of(forward, *args, **kwargs))


def _before_cache(result: Any) -> tuple[Any, ...]:
    if not isinstance(result, tuple) or len(result) < 2:
        raise ValueError(
            "check_layer needs forward to return (out, cache). If it returns only out, use "
            "cg.check_backward(forward, backward, ...), with backward(g, *args)."
        )
    return result[:-1]


def _parts_of(result: Any) -> tuple[list[Any], Tree]:
    return (take_apart_each if isinstance(result, tuple | list) else take_apart)(result)


def weights_for(result: Any, seed: int) -> tuple[list[Any], list[Any], Tree]:
    parts, tree = _parts_of(result)
    rng = np.random.default_rng([seed, 1])
    return parts, [rng.standard_normal(np.shape(part))[()] for part in parts], tree


def weighted(f: Function, seed: int, /, *args: Any, **kwargs: Any) -> Any:
    parts, weights, _ = weights_for(result_of(f, *args, **kwargs), seed)
    return sum(np.sum(part * weight) for part, weight in zip(parts, weights))


def weighted_by(f: Function, count: int, /, *args: Any) -> Any:
    """The same, with the weights as further arguments after the first `count`."""
    parts, _ = _parts_of(result_of(f, *args[:count]))
    return sum(np.sum(part * weight) for part, weight in zip(parts, args[count:]))


def from_arguments(
    forward: Function, backward: Function, seed: int, /, *args: Any, **kwargs: Any
) -> Any:
    result = forward(*copy.deepcopy(args), **kwargs)
    _, weights, tree = weights_for(result, seed)
    return backward(tree.build(weights), *args, **kwargs)


def from_cache(
    forward: Function, backward: Function, seed: int, /, *args: Any, **kwargs: Any
) -> Any:
    result = forward(*args, **kwargs)
    _, weights, tree = weights_for(_before_cache(result), seed)
    return backward(*tree.build(weights), result[-1])
