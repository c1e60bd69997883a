"""Eigenvalues and singular values. Where they repeat, a derivative is the true one or NaN.

A record has one result, so each here packs its factors into one array, and slices take it apart.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from chaingrad.core.arithmetic import where
from chaingrad.core.arrays import Array, Shape, Tensor
from chaingrad.core.dispatch import implements
from chaingrad.core.record import Record
from chaingrad.core.structure import swap_last_axes as T
from chaingrad.ops.composing import floats, kernel
from chaingrad.ops.elementwise import direction
from chaingrad.ops.linalg import NEED_SYMMETRY, as_read


class EighResult(NamedTuple):
    eigenvalues: Any
    eigenvectors: Any


class SVDResult(NamedTuple):
    U: Any
    S: Any
    Vh: Any


def _ties(values: Tensor) -> Tensor:
    """Which pairs are equal as far as rounding can tell."""
    n, size = values.shape[-1], np.max(np.abs(values), -1, keepdims=True)
    close = np.abs(_gaps(values)) <= 4 * n * np.finfo(values.dtype).eps * size[..., None]
    return close & ~np.eye(n, dtype=bool)


def _gaps(values: Tensor) -> Tensor:
    return values[..., None, :] - values[..., None]


def _over(gaps: Tensor, values: Tensor) -> Tensor:
    """1 / gaps off the diagonal. At a tie the vectors can turn freely, and it is NaN."""
    diagonal = np.eye(values.shape[-1], dtype=bool)
    return where(_ties(values), np.nan, where(diagonal, 0, 1 / where(diagonal, 1, gaps)))


def _unequal(x: Array, y: Array, scale: Array) -> Array:
    return np.asarray(np.abs(x - y) > np.sqrt(np.finfo(x.dtype).eps) * scale)


def _to_diagonal(g: Array, tied: Array) -> Array:
    """diag(g). Equal eigenvalues have no order, so a function that tells them apart has a kink."""
    scale = np.maximum(np.abs(g[..., None]), np.abs(g[..., None, :]))
    kink = np.any(tied & _unequal(g[..., None], g[..., None, :], scale), -1)
    return np.where(np.eye(g.shape[-1], dtype=bool), np.where(kink, np.nan, g)[..., None], 0)


def _from_diagonal(h: Array, tied: Array) -> Array:
    """The same in forward mode: tied eigenvalues have slopes only if they move together."""
    slopes = np.diagonal(h, 0, -2, -1)
    scale = np.abs(h).max((-2, -1), keepdims=True)
    apart = _unequal(slopes[..., None], slopes[..., None, :], scale) | _unequal(h, -T(h), scale)
    return np.where(np.any(tied & apart, -1), np.nan, slopes)


to_diagonal: Record = kernel(
    "diag_if_tied", 1, _to_diagonal, lambda h, out, g, tied: from_diagonal(h, tied), None
)
from_diagonal: Record = kernel(
    "diagonal_if_tied", 2, _from_diagonal, lambda g, out, h, tied: to_diagonal(g, tied), None
)


def _eigh_rule(g: Tensor, out: Tensor, a: Tensor, solver: Any) -> Tensor:
    w, V = out[..., 0, :], out[..., 1:, :]
    inner = to_diagonal(g[..., 0, :], _ties(w)) + _over(_gaps(w), w) * (T(V) @ g[..., 1:, :])
    return as_read(V @ inner @ T(V), a)


def _eigh(a: Array, solver: Callable[[Array], Any]) -> Array:
    w, V = solver(a)
    return np.concatenate([w[..., None, :], V], -2)


_eigen = kernel("eigh", 2, _eigh, _eigh_rule)
NEED_SYMMETRY.add(_eigen)


def eigh_by(solver: Callable[[Array], Any], a: Tensor, lower: bool) -> EighResult:
    """`solver` reads the lower triangle. It decides the eigenvectors' signs."""
    packed = _eigen(floats(a if lower else T(a), "eigh"), solver=solver)
    return EighResult(packed[..., 0, :], packed[..., 1:, :])


@implements(np.linalg.eigh)
def eigh(a: Tensor, UPLO: str = "L") -> EighResult:
    if UPLO.upper() not in ("L", "U"):
        raise ValueError(f"UPLO is 'L' or 'U', but got {UPLO!r}.")
    if UPLO.upper() == "L":
        return eigh_by(np.linalg.eigh, a, True)
    return eigh_by(_upper_eigh, a, False)


def _upper_eigh(transposed: Array) -> Any:
    return np.linalg.eigh(T(transposed), "U")


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Tensor, UPLO: str = "L") -> Tensor:
    return eigh(a, UPLO).eigenvalues


def _svd(a: Array, full: bool) -> Array:
    factors = np.linalg.svd(a, full)
    return np.concatenate([x.reshape(*a.shape[:-2], -1) for x in factors], -1)


def _unpacked(packed: Tensor, shape: Shape, full: bool) -> SVDResult:
    *batch, m, n = shape
    k = min(m, n)
    left, right = (m, n) if full else (k, k)
    U, s, Vh = np.split(packed, [m * left, m * left + k], -1)
    return SVDResult(U.reshape(*batch, m, left), s, Vh.reshape(*batch, right, n))


def _svd_rule(g: Tensor, out: Tensor, a: Tensor, full: bool) -> Tensor:
    (U, s, Vh), (gU, gs, gVh) = _unpacked(out, a.shape, full), _unpacked(g, a.shape, full)
    k = s.shape[-1]
    U1, V1, gU1, gV1 = U[..., :k], T(Vh)[..., :k], gU[..., :k], T(gVh)[..., :k]
    turn_U, turn_V = T(U1) @ gU1, T(V1) @ gV1
    over = _over(_gaps(s * s), s)
    inner = over * ((turn_U - T(turn_U)) * s[..., None, :] + s[..., None] * (turn_V - T(turn_V)))
    flow = U1 @ (inner + _on_singular_values(gs, s)) @ T(V1)
    if a.shape[-2] > k:
        flow = flow + _out_of_span(U, gU, turn_U, s) @ T(V1)
    if a.shape[-1] > k:
        flow = flow + U1 @ T(_out_of_span(T(Vh), T(gVh), turn_V, s))
    return flow


def _on_singular_values(g: Tensor, s: Tensor) -> Tensor:
    # A singular value of 0 is a kink like that of abs.
    return to_diagonal(g * direction(s), _ties(s) & (s[..., None] > 0))


def _out_of_span(U: Tensor, gU: Tensor, turn: Tensor, s: Tensor) -> Tensor:
    """What comes of the first k vectors leaving their span, and the others making way."""
    k = s.shape[-1]
    flow = gU[..., :k] - U[..., :k] @ turn
    if (others := U.shape[-1] - k) > 0:  # two or more of them can turn freely
        flow = flow - U[..., k:] @ (T(gU[..., k:]) @ U[..., :k] * (1 if others == 1 else np.nan))
    return flow / where(s > np.finfo(s.dtype).eps * s[..., :1], s, np.nan)[..., None, :]


def _values_rule(g: Tensor, out: Tensor, a: Tensor) -> Tensor:
    U, _, Vh = svd(a, False)
    return U @ _on_singular_values(g, out) @ Vh


_factors = kernel("svd", 2, _svd, _svd_rule)
singular_values = kernel("svdvals", 2, lambda a: np.linalg.svd(a, compute_uv=False), _values_rule)


@implements(np.linalg.svd)
def svd(a: Tensor, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    if not compute_uv:
        return singular_values(floats(a, "svd"))
    return _unpacked(_factors(floats(a, "svd"), full=full_matrices), a.shape, full_matrices)


@implements(np.linalg.svdvals)
def svdvals(x: Tensor) -> Tensor:
    return svd(x, compute_uv=False)
