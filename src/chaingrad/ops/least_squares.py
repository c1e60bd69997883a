"""QR, pseudo-inverses, least squares, and the rest of `np.linalg`."""

import itertools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from chaingrad.core.arrays import Axis, Tensor
from chaingrad.core.dispatch import TABLE, implements
from chaingrad.core.record import Record, StandIn
from chaingrad.core.structure import kept
from chaingrad.core.structure import swap_last_axes as T
from chaingrad.ops.composing import as_rows, axes_of, floats, in_one_type, kernel, tensor
from chaingrad.ops.linalg import inverse_or_nan


class QRResult(NamedTuple):
    Q: Any
    R: Any


def _qr_rule(g: Tensor, out: Tensor, a: Tensor) -> Tensor:
    m = a.shape[-2]
    Q, R, gQ, gR = out[..., :m, :], out[..., m:, :], g[..., :m, :], np.triu(g[..., m:, :])
    M = R @ T(gR) - T(gQ) @ Q
    return (gQ + Q @ (np.tril(M) + T(np.tril(M, -1)))) @ T(inverse_or_nan(R))


# Q above R, for a matrix that is square or tall.
_qr = kernel("qr", 2, lambda a: np.concatenate(np.linalg.qr(a), -2), _qr_rule)


@implements(np.linalg.qr)
def qr(a: Tensor, mode: str = "reduced") -> Any:
    m, n = a.shape[-2:]
    if mode not in ("reduced", "r") and not (mode == "complete" and m <= n):
        raise TypeError(f"qr has a derivative in the modes 'reduced' and 'r', but not {mode!r}.")
    packed = _qr(floats(a[..., :m] if n > m else a, "qr"))
    Q, R = packed[..., :m, :], packed[..., m:, :]
    R = np.concatenate([R, T(Q) @ a[..., m:]], -1) if n > m else R
    return R if mode == "r" else QRResult(Q, R)


def _pseudo_inverse_rule(g: Tensor, P: Tensor, a: Tensor, rcond: float) -> Tensor:
    """For changes that keep the rank. What others add falls under the cut-off."""
    if a.shape[-2] < a.shape[-1]:  # so that no product is larger than `a`
        return T(_pseudo_inverse_rule(T(g), T(P), T(a), rcond))
    outside_range = T(g) - a @ (P @ T(g))
    outside_rows = np.eye(a.shape[-1], dtype=a.dtype) - P @ a
    return outside_range @ (P @ T(P)) + T(P) @ ((P @ T(g)) @ outside_rows - g @ T(P))


_pseudo_inverse: Record = kernel("pinv", 2, np.linalg.pinv, _pseudo_inverse_rule)


@implements(np.linalg.pinv)
def pinv(a: Tensor, rcond: float | None = None, *, rtol: float | None = None) -> Tensor:
    a, cut = floats(a, "pinv"), rcond if rcond is not None else rtol if rtol is not None else 1e-15
    plain, rounding = (
        _pseudo_inverse(a, rcond=cut),
        1000 * max(a.shape[-2:]) * np.finfo(a.dtype).eps,
    )
    if cut <= rounding:
        return plain
    U, s, Vh = np.linalg.svd(a, False)
    large = s > cut * s[..., :1]
    cut_off_matters = np.any(~large & (s > rounding * s[..., :1]), -1)[..., None, None]
    truncated = T(Vh) @ np.where(large[..., None], T(U) / np.where(large, s, 1)[..., None], 0)
    return np.where(cut_off_matters, truncated, plain)


@implements(np.linalg.lstsq)
def lstsq(a: Tensor, b: Tensor, rcond: float | None = None) -> tuple[Any, ...]:
    a, b = in_one_type(a, b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise np.linalg.LinAlgError(f"lstsq cannot solve shape {a.shape} for shape {b.shape}.")
    eps = np.finfo(a.dtype).eps
    cut = float(eps * max(a.shape) if rcond is None else eps if rcond < 0 else rcond)
    x, s = pinv(a, cut) @ b, np.linalg.svd(a, compute_uv=False)
    rank = np.count_nonzero(s > cut * s[0])
    residuals = np.sum((b - a @ x).reshape(len(b), -1) ** 2, 0)
    # A program's shapes are fixed, so there it has residuals whatever the rank turns out to be.
    unique = len(a) > len(x) and (isinstance(rank, StandIn) or rank == len(x))
    return x, residuals if unique else np.zeros(0, x.dtype), rank, s


@implements(np.linalg.matrix_power)
def matrix_power(a: Tensor, n: int) -> Tensor:
    if a.ndim < 2 or a.shape[-2] != a.shape[-1]:
        raise np.linalg.LinAlgError(f"matrix_power needs square matrices, but got shape {a.shape}.")
    if operator.index(n) == 0:
        return np.triu(a, a.shape[-1]) + np.eye(a.shape[-1], dtype=a.dtype)
    if n < 0:
        return matrix_power(np.linalg.inv(a), -n)
    if n == 1:
        return a
    half = matrix_power(a @ a, n // 2)
    return half @ a if n % 2 else half


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Sequence[Tensor]) -> Tensor:
    """The neighbours with the smallest product go first."""
    factors = list(map(tensor, arrays))
    if len(factors) < 2:
        raise ValueError("multi_dot needs at least two arrays.")
    while len(factors) > 1:
        sizes = [x.size // x.shape[-1] * (y.size // len(y)) for x, y in itertools.pairwise(factors)]
        i = sizes.index(min(sizes))
        factors[i : i + 2] = [factors[i] @ factors[i + 1]]
    return factors[0]


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Tensor, x2: Tensor, *, axis: int = -1) -> Tensor:
    x1, x2 = (np.moveaxis(tensor(x), axis, -1) for x in (x1, x2))
    return (x1[..., None, :] @ x2[..., None])[..., 0, 0]


@implements(np.linalg.vector_norm)
def vector_norm(x: Tensor, *, axis: Axis = None, keepdims: bool = False, ord: float = 2) -> Tensor:
    axes = axes_of(x, axis)
    result = np.linalg.norm(as_rows(x, axes), ord, -1)
    return result.reshape(kept(x.shape, axes)) if keepdims else result


TABLE[np.linalg.matrix_norm] = lambda x, *, keepdims=False, ord="fro": np.linalg.norm(
    x, ord, (-2, -1), keepdims
)
TABLE[np.linalg.cond] = lambda x: np.linalg.norm(x, 2, (-2, -1)) / np.linalg.norm(x, -2, (-2, -1))
TABLE[np.linalg.matmul], TABLE[np.linalg.outer] = TABLE[np.matmul], TABLE[np.outer]
TABLE[np.linalg.tensordot] = TABLE[np.tensordot]
TABLE[np.linalg.diagonal] = lambda x, *, offset=0: np.diagonal(x, offset, -2, -1)
TABLE[np.linalg.trace] = lambda x, *, offset=0: np.trace(x, offset, -2, -1)
