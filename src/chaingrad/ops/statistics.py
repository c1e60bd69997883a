"""Covariances, quantiles, and the reductions that pass over NaN."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from chaingrad.core.arrays import Axis, Tensor
from chaingrad.core.dispatch import TABLE, implements
from chaingrad.core.structure import kept
from chaingrad.ops.composing import as_rows, axes_of, floats, kernel, on_axis, tensor
from chaingrad.ops.norms import euclidean


@implements(np.cov)
def cov(
    m: Tensor,
    y: Tensor = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Tensor = None,
    aweights: Tensor = None,
) -> Tensor:
    parts = [tensor(x).astype(np.float64) for x in (m, y) if x is not None]
    x = np.concatenate(
        [part[None] if part.ndim == 1 else part if rowvar else part.T for part in parts]
    )
    counts, reliabilities = (
        np.ones(x.shape[1]) if w is None else tensor(w) for w in (fweights, aweights)
    )
    weights = counts * reliabilities
    lost = (not bias if ddof is None else ddof) * np.sum(weights * reliabilities) / np.sum(weights)
    centered = x - np.average(x, 1, weights, keepdims=True)
    return np.squeeze((centered * weights) @ centered.T / np.maximum(np.sum(weights) - lost, 0))


@implements(np.corrcoef)
def corrcoef(x: Tensor, y: Tensor = None, rowvar: bool = True) -> Tensor:
    covariance = cov(x, y, rowvar)
    if not covariance.ndim:
        return covariance / covariance
    spread = np.sqrt(np.diagonal(covariance))
    return covariance / spread[:, None] / spread


@implements(np.ptp)
def ptp(a: Tensor, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


def _quantile(
    skip_nan: bool, a: Tensor, q: Tensor, axis: Axis = None, *, keepdims: bool = False
) -> Tensor:
    a, q = floats(a, "quantile"), tensor(q)
    if not isinstance(q, np.ndarray) or np.any((q < 0) | (q > 1)):
        raise ValueError("A quantile's level must be a plain number from 0 to 1.")
    axes = axes_of(a, axis)
    rows = np.sort(as_rows(a, axes))  # which puts NaN last
    known = np.count_nonzero(~np.isnan(rows), -1, keepdims=True)
    position = np.maximum(known - 1, 0) * q.ravel()
    below, above = (
        np.take_along_axis(rows, f(position).astype(np.intp), -1) for f in (np.floor, np.ceil)
    )
    share = (position - np.floor(position)).astype(a.dtype)
    result = np.where(share == 0, below, (1 - share) * below + share * above)
    if not skip_nan:
        result = np.where(known < rows.shape[-1], rows[..., -1:], result)
    shape = kept(a.shape, axes) if keepdims else rows.shape[:-1]
    return np.moveaxis(result, -1, 0).reshape(q.shape + shape)


def _register_quantiles(prefix: str) -> None:
    quantile = functools.partial(_quantile, prefix == "nan")

    def percentile(a: Tensor, q: Tensor, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
        return quantile(a, tensor(q) / 100, axis, keepdims=keepdims)

    def median(a: Tensor, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
        return quantile(a, 0.5, axis, keepdims=keepdims)

    for name, function in (("quantile", quantile), ("percentile", percentile), ("median", median)):
        TABLE[getattr(np, prefix + name)] = function


_register_quantiles("")
_register_quantiles("nan")


def _filled(a: Tensor, fill: float) -> Tensor:
    return np.where(np.isnan(a), fill, a)


_partition_ranks = kernel(
    "partition", 1, lambda x, kth: np.argsort(np.argsort(np.partition(x, kth))), None, selects=True
)


@implements(np.partition)
def partition(a: Tensor, kth: Any, axis: int | None = -1) -> Tensor:
    """The sorted elements, in the order that NumPy leaves them in."""
    kth = tuple(np.ravel(kth).tolist())
    return on_axis(
        lambda x: np.take_along_axis(np.sort(x), _partition_ranks(x, kth=kth), -1), a, axis
    )


@implements(np.unique)
def unique(ar: Tensor) -> Tensor:
    x = np.sort(ar, None)
    repeats = np.flatnonzero((x[1:] == x[:-1]) | np.isnan(x[:-1]))
    return np.delete(x, repeats + 1)


@implements(np.compress)
def compress(condition: Tensor, a: Tensor, axis: int | None = None) -> Tensor:
    return np.take(a, np.flatnonzero(condition), axis)


def _known(a: Tensor, axis: Axis, keepdims: bool) -> Tensor:
    return np.sum(~np.isnan(a), axis, keepdims=keepdims).astype(a.dtype)


def _passing_over_nan(function: Callable[..., Tensor], fill: float) -> Callable[..., Tensor]:
    def reduction(a: Tensor, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
        result = function(_filled(a, fill), axis, keepdims=keepdims)
        return (
            np.where(_known(a, axis, keepdims) == 0, np.nan, result) if np.isinf(fill) else result
        )

    return reduction


TABLE[np.nansum], TABLE[np.nanprod] = _passing_over_nan(np.sum, 0), _passing_over_nan(np.prod, 1)
TABLE[np.nanmax] = _passing_over_nan(np.max, -np.inf)
TABLE[np.nanmin] = _passing_over_nan(np.min, np.inf)
TABLE[np.nancumsum] = lambda a, axis=None: np.cumsum(_filled(a, 0), axis)
TABLE[np.nancumprod] = lambda a, axis=None: np.cumprod(_filled(a, 1), axis)


@implements(np.nanmean)
def nanmean(a: Tensor, axis: Axis = None, *, keepdims: bool = False) -> Tensor:
    return np.nansum(a, axis, keepdims=keepdims) / _known(a, axis, keepdims)


def _spread(a: Tensor, axis: Axis, ddof: float, keepdims: bool) -> tuple[Tensor, Tensor]:
    """The offsets from the mean, and their degrees of freedom."""
    freedom = _known(a, axis, keepdims) - ddof
    offsets = np.where(np.isnan(a), 0, a - nanmean(a, axis, keepdims=True))
    return offsets, np.where(freedom > 0, freedom, np.nan)


@implements(np.nanvar)
def nanvar(a: Tensor, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
    offsets, freedom = _spread(a, axis, ddof, keepdims)
    return np.sum(offsets * offsets, axis, keepdims=keepdims) / freedom


@implements(np.nanstd)
def nanstd(a: Tensor, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
    offsets, freedom = _spread(a, axis, ddof, keepdims)
    return euclidean(offsets, axes=axes_of(a, axis), keepdims=keepdims) / np.sqrt(freedom)


@implements(np.nan_to_num)
def nan_to_num(x: Tensor, *, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Tensor:
    largest = np.finfo(x.dtype).max
    high, low = largest if posinf is None else posinf, -largest if neginf is None else neginf
    return np.where(x == np.inf, high, np.where(x == -np.inf, low, _filled(x, nan)))
