"""Interpolation, polynomials, quadrature and differences, and the rarer elementwise functions."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from chaingrad.core.arithmetic import flat, identity, passes
from chaingrad.core.arrays import Axis, Tensor
from chaingrad.core.dispatch import TABLE, implements
from chaingrad.core.record import Kind, Record
from chaingrad.ops.composing import floats, in_one_type, kernel, on_axis, tensor
from chaingrad.ops.elementwise import LN2, ufunc
from chaingrad.ops.probabilities import logsumexp

_interval = kernel(
    "searchsorted", 0, lambda xp, x: np.searchsorted(xp, x, "right"), None, None, selects=True
)


@implements(np.interp)
def interp(x: Tensor, xp: Tensor, fp: Tensor, left: Tensor = None, right: Tensor = None) -> Tensor:
    x, xp, fp = (tensor(each).astype(np.float64) for each in (x, xp, fp))
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError(
            f"interp needs xp and fp of one length, not shapes {xp.shape}, {fp.shape}."
        )
    i = np.clip(_interval(xp, x) - 1, 0, max(len(xp) - 2, 0))
    x0, x1, f0, f1 = (np.take(a, np.minimum(i + k, len(xp) - 1)) for a in (xp, fp) for k in (0, 1))
    inside = np.where(x1 == x0, f1, f0 + (x - x0) * ((f1 - f0) / np.where(x1 == x0, 1, x1 - x0)))
    outside = np.where(
        x < xp[0], fp[0] if left is None else left, fp[-1] if right is None else right
    )
    return np.where((x < xp[0]) | (x > xp[-1]), outside, inside)


@implements(np.polyval)
def polyval(p: Any, x: Tensor) -> Tensor:
    x = tensor(x)
    return functools.reduce(lambda y, coefficient: y * x + coefficient, tensor(p), np.zeros_like(x))


@implements(np.polynomial.polynomial.polyval)
def polyval_ascending(x: Tensor, c: Any) -> Tensor:
    x, c = tensor(x), tensor(c)
    return polyval(c[::-1].reshape(c.shape + (1,) * x.ndim), x)


@implements(np.polyder)
def polyder(p: Tensor, m: int = 1) -> Tensor:
    return polyder(p[:-1] * np.arange(len(p) - 1, 0, -1).astype(p.dtype), m - 1) if m > 0 else p


@implements(np.polyfit)
def polyfit(x: Tensor, y: Tensor, deg: int) -> Tensor:
    powers = np.vander(in_one_type(x, y)[0], deg + 1)
    scale = np.linalg.norm(powers, axis=0)
    return (np.linalg.lstsq(powers / scale, tensor(y))[0].T / scale).T


def trapezoids(y: Tensor, x: Tensor, dx: Tensor, axis: int) -> Tensor:
    """The area of each, along the last axis."""
    y = np.moveaxis(tensor(y), axis, -1)
    if x is not None:
        dx = np.diff(x if (x := tensor(x)).ndim == 1 else np.moveaxis(x, axis, -1))
    return dx * (y[..., 1:] + y[..., :-1]) / 2


@implements(np.trapezoid)
def trapezoid(y: Tensor, x: Tensor = None, dx: Tensor = 1.0, axis: int = -1) -> Tensor:
    return np.sum(trapezoids(y, x, dx, axis), -1)


@implements(np.ediff1d)
def ediff1d(ary: Tensor, to_end: Tensor = None, to_begin: Tensor = None) -> Tensor:
    parts = [x for x in (to_begin, np.diff(np.ravel(tensor(ary))), to_end) if x is not None]
    return np.concatenate([np.ravel(tensor(x)) for x in parts]).astype(tensor(ary).dtype)


@implements(np.gradient)
def gradient(f: Tensor, *varargs: Tensor, axis: Axis = None, edge_order: int = 1) -> Any:
    f = floats(f, "gradient")
    axes = normalize_axis_tuple(range(f.ndim) if axis is None else axis, f.ndim)
    spacings = (
        list(varargs) * len(axes) if len(varargs) == 1 and not np.ndim(varargs[0]) else varargs
    )
    if edge_order not in (1, 2) or any(f.shape[i] <= edge_order for i in axes):
        raise ValueError(f"gradient of edge_order {edge_order} does not fit shape {f.shape}.")
    slopes = [
        on_axis(functools.partial(_slopes, spacing, edge_order), f, i)
        for i, spacing in zip(axes, spacings or [1.0] * len(axes), strict=True)
    ]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def _slopes(spacing: Tensor, edge_order: int, f: Tensor) -> Tensor:
    """The slope of the parabola through each point and its neighbours."""
    steps = (
        np.diff(in_one_type(spacing, f)[0])
        if np.ndim(spacing)
        else spacing * np.ones(f.shape[-1] - 1, f.dtype)
    )
    chords = np.diff(f) / steps
    bends = np.diff(chords) / (steps[1:] + steps[:-1])
    first, last = chords[..., :1], chords[..., -1:]
    if edge_order == 2:
        first, last = first - bends[..., :1] * steps[0], last + bends[..., -1:] * steps[-1]
    return np.concatenate([first, chords[..., :-1] + bends * steps[:-1], last], -1).astype(f.dtype)


@implements(np.cross, np.linalg.cross)
def cross(a: Tensor, b: Tensor, *, axis: int = -1) -> Tensor:
    a, b = (np.moveaxis(tensor(x), axis, -1) for x in (a, b))
    if a.shape[-1] == b.shape[-1] == 2:
        return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
    if not a.shape[-1] == b.shape[-1] == 3:
        raise ValueError(f"cross needs vectors of 3 elements, but got shapes {a.shape}, {b.shape}.")
    ahead, behind = [1, 2, 0], [2, 0, 1]
    return np.moveaxis(a[..., ahead] * b[..., behind] - a[..., behind] * b[..., ahead], -1, axis)


@implements(np.correlate)
def correlate(a: Tensor, v: Tensor, mode: str = "valid") -> Tensor:
    a, v = tensor(a), tensor(v)
    if len(v) > len(a):  # NumPy swaps them, which moves the centre of "same"
        return correlate(v, a, mode)[::-1]
    return np.convolve(a, v[::-1], mode)  # type: ignore[call-overload]


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Tensor = 0) -> Tensor:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = np.where(condition, choice, default)
    return default


def _from_start(function: Callable[..., Tensor], initial: int) -> Callable[..., Tensor]:
    def cumulative(x: Tensor, *, axis: int | None = None, include_initial: bool = False) -> Tensor:
        if axis is None and x.ndim > 1:
            raise ValueError("An array of several axes needs axis= here.")
        result, axis = function(x, axis), normalize_axis_index(axis or 0, max(x.ndim, 1))
        start = np.full_like(np.sum(result, axis, keepdims=True), initial)
        return np.concatenate([start, result], axis) if include_initial else result

    return cumulative


if hasattr(np, "cumulative_sum"):  # from NumPy 2.1
    TABLE[np.cumulative_sum] = _from_start(np.cumsum, 0)
    TABLE[np.cumulative_prod] = _from_start(np.cumprod, 1)


# The nth derivative of sin(x) / x. Near 0 its closed form cancels, so a series takes over.
def _sinc_slope(x: Tensor, order: int) -> Tensor:
    terms = [k for k in range(order, order + 30) if k % 2 == 0]
    series = sum(
        (-1) ** (k // 2) * x ** (k - order) / ((k + 1) * math.factorial(k - order)) for k in terms
    )
    far = np.where(np.abs(x) < 2, 2, x)
    closed = np.sin(far) / far
    for n in range(1, order + 1):
        closed = ((np.sin, np.cos)[n % 2](far) * (-1) ** (n // 2) - n * closed) / far
    return np.where(np.abs(x) < 2, series, closed)


def _ignoring_nan(pick: np.ufunc) -> Callable[..., Tensor]:
    return lambda x, y: np.where(np.isnan(x), y, np.where(np.isnan(y), x, pick(x, y)))


_sinc: Record = Record(
    "sinc",
    Kind.ELEMENTWISE,
    np.errstate(all="ignore")(_sinc_slope),
    lambda g, out, x, order: g * _sinc(x, order=order + 1),
)
TABLE[np.sinc] = lambda x: _sinc(math.pi * x, order=0)
TABLE[np.real], TABLE[np.conjugate], TABLE[np.imag] = (
    lambda val: val,
    identity,
    lambda val: np.zeros_like(val),
)
TABLE[np.float_power] = lambda x, y: tensor(x).astype(np.float64) ** y
TABLE[np.logaddexp2] = lambda *both: np.logaddexp(*[x * LN2 for x in in_one_type(*both)]) / LN2
TABLE[np.fmax], TABLE[np.fmin] = _ignoring_nan(np.maximum), _ignoring_nan(np.minimum)
TABLE[np.copysign] = lambda x, y: (
    np.abs(x := in_one_type(x, y)[0]) * np.where(np.signbit(y), -1, 1).astype(x.dtype)
)
ufunc(np.fmod, passes, lambda g, out, x, y: g * np.rint((out - x) / y))
ufunc(np.heaviside, flat, lambda g, out, x, at_zero: np.where(x == 0, g, 0), selects=True)


# The methods of ufuncs


def _outer(function: np.ufunc) -> Callable[..., Tensor]:
    return lambda a, b: function(tensor(a)[(..., *[None] * np.ndim(b))], tensor(b))


def _reduce(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda array, axis=0, *, keepdims=False: function(array, axis, keepdims=keepdims)


def _running(extreme: np.ufunc) -> Callable[..., Tensor]:
    def leader(x: Tensor) -> Tensor:
        """For each place, where the extreme so far is."""
        leads = (x == extreme.accumulate(x, -1)) | np.isnan(x)
        return np.maximum.accumulate(np.where(leads, np.arange(x.shape[-1]), 0), -1)

    places = kernel(f"{extreme.__name__}_so_far", 1, leader, None, selects=True)
    return lambda array, axis=0: on_axis(
        lambda x: np.take_along_axis(x, places(x), -1), array, axis
    )


def _running_log_sum(x: Tensor) -> Tensor:
    """Each round doubles how far back an element has summed."""
    for step in (2**i for i in range((x.shape[-1] - 1).bit_length())):
        x = np.concatenate([x[..., :step], np.logaddexp(x[..., step:], x[..., :-step])], -1)
    return x


for _ufunc in [f for f in TABLE if isinstance(f, np.ufunc) and f.nin == 2 and not f.signature]:
    TABLE[_ufunc.outer] = _outer(_ufunc)
_REDUCTIONS: dict[np.ufunc, Any] = {
    np.add: np.sum, np.multiply: np.prod, np.maximum: np.max, np.minimum: np.min,
    np.logaddexp: logsumexp, np.logical_and: np.all, np.logical_or: np.any,
}  # fmt: skip
for _ufunc, _reduction in _REDUCTIONS.items():
    TABLE[_ufunc.reduce] = _reduce(_reduction)
TABLE[np.logaddexp.accumulate] = lambda array, axis=0: on_axis(_running_log_sum, array, axis)
TABLE[np.add.accumulate] = lambda array, axis=0: np.cumsum(array, axis)
TABLE[np.multiply.accumulate] = lambda array, axis=0: np.cumprod(array, axis)
TABLE[np.maximum.accumulate], TABLE[np.minimum.accumulate] = (
    _running(np.maximum),
    _running(np.minimum),
)
