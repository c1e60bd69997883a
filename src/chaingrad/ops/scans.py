"""Running sums and products, `prod` and `diff`. No rule divides, so zeros are ordinary."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from chaingrad.core.arrays import Array, Axis, Tensor
from chaingrad.core.dispatch import implements
from chaingrad.core.record import Record
from chaingrad.core.structure import broadcast, kept, reshape
from chaingrad.ops.composing import along, as_rows, axes_of, composite, kernel, on_axis, tensor

# The records here work along the last axis.


def _reversed(x: Tensor) -> Tensor:
    return x[..., ::-1]


def _shifted(x: Tensor, fill: float) -> Tensor:
    """Each element's predecessor, with `fill` before the first."""
    return np.concatenate([np.full((*x.shape[:-1], 1), fill, x.dtype), x], -1)[..., :-1]


def _recur(factors: Array, terms: Array) -> Array:
    """Solve y[i] = factors[i] * y[i - 1] + terms[i], doubling the span at each pass."""
    factors, y = factors.copy(), terms.astype(np.result_type(factors, terms))
    span = 1
    while span < y.shape[-1]:
        earlier = y[..., :-span]
        # A span's product may overflow where the step-by-step one stays at zero.
        y[..., span:] += np.where(earlier == 0, 0, factors[..., span:] * earlier)
        factors[..., span:] = factors[..., span:] * factors[..., :-span]
        span *= 2
    return y


def _recur_backward(factors: Tensor, g: Tensor) -> Tensor:
    """Solve s[i] = factors[i + 1] * s[i + 1] + g[i]."""
    return _reversed(recur(_shifted(_reversed(factors), 0), _reversed(g)))


def _before(x: Tensor) -> Tensor:
    return running_product(_shifted(x, 1))


def _others(x: Array, product: Array) -> Tensor:
    size = np.abs(product)
    if np.all((size >= np.finfo(x.dtype).tiny) & (size < np.inf)):
        return product[..., None] / x
    return _before_times_after(x)


def _before_times_after(x: Tensor, product: Tensor = None) -> Tensor:
    return _before(x) * _reversed(_before(_reversed(x)))


def _others_rule(g: Tensor, out: Tensor, x: Tensor, product: Tensor) -> Tensor:
    def one_side(x: Tensor, g: Tensor) -> Tensor:
        change_before = recur(_shifted(x, 0), _shifted(g * _before(x), 0))
        return change_before * _reversed(_before(_reversed(x)))

    return one_side(x, g) + _reversed(one_side(_reversed(x), _reversed(g)))


running_sum: Record = kernel(
    "cumsum",
    1,
    lambda x: np.add.accumulate(x, -1),
    lambda g, out, x: _reversed(running_sum(_reversed(g))),
)
running_product: Record = kernel(
    "cumprod",
    1,
    lambda x: np.multiply.accumulate(x, -1),
    lambda g, out, x: _recur_backward(x, g) * _shifted(out, 1),
)
recur: Record = kernel(
    "recur",
    1,
    _recur,
    lambda g, out, factors, terms: _recur_backward(factors, g) * _shifted(out, 0),
    lambda g, out, factors, terms: _recur_backward(factors, g),
)
product = kernel(
    "prod",
    1,
    lambda x: np.multiply.reduce(x, -1),
    lambda g, out, x: reshape(g, shape=(*g.shape, 1)) * others(x, out),
)
# For each element, the product of all the others. `product` only saves time.
others: Record = composite(
    "others", _others, _others_rule, None, definition=_before_times_after, trailing=1
)


@implements(np.cumsum)
def cumsum(a: Tensor, axis: int | None = None) -> Tensor:
    return on_axis(running_sum, a, axis)


@implements(np.cumprod)
def cumprod(a: Tensor, axis: int | None = None) -> Tensor:
    return on_axis(running_product, a, axis)


@implements(np.prod)
def prod(a: Tensor, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    axes = axes_of(a, axis)
    result = product(as_rows(a, axes))
    return reshape(result, shape=kept(a.shape, axes)) if keepdims else result


def _difference_rule(g: Tensor, out: Tensor, x: Tensor, axis: int) -> Tensor:
    edge = np.zeros(kept(g.shape, (axis,)), g.dtype)
    padded = np.concatenate([edge, g, edge], axis)
    return padded[along(axis, slice(-1))] - padded[along(axis, slice(1, None))]


difference: Record = composite(
    "diff",
    lambda x, axis: x[along(axis, slice(1, None))] - x[along(axis, slice(-1))],
    _difference_rule,
)


@implements(np.diff)
def diff(a: Tensor, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Tensor:
    if n < 0:
        raise ValueError(f"diff needs an order of 0 or more, but got {n}.")
    a = tensor(a)
    axis = normalize_axis_index(axis, a.ndim)
    if n and (prepend is not None or append is not None):
        parts = [tensor(part) for part in (prepend, a, append) if part is not None]
        edge = kept(a.shape, (axis,))
        a = np.concatenate(
            [part if part.ndim else broadcast(part, shape=edge) for part in parts], axis
        )
    for _ in range(min(n, a.shape[axis])):
        a = difference(a, axis=axis)
    return a
