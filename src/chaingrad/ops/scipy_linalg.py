"""`scipy.linalg`. This file is read only once the user has imported that."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import linalg

from chaingrad.core.arrays import Array, Tensor
from chaingrad.core.dispatch import TABLE
from chaingrad.core.record import Record
from chaingrad.core.structure import swap_last_axes as T
from chaingrad.ops.composing import composite, floats, in_one_type, kernel, tensor
from chaingrad.ops.linalg import NEED_SYMMETRY, as_read, substitute
from chaingrad.ops.rearranging import moving
from chaingrad.ops.spectral import eigh_by

_ABOUT_SPEED = ("check_finite", "overwrite_a", "overwrite_b", "overwrite_ab", "lapack_driver")


def implements(function: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """SciPy's options that only change its speed are accepted, and ignored."""

    def register(implementation: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(implementation)
        def call(*args: Any, **kwargs: Any) -> Any:
            return implementation(
                *args, **{k: x for k, x in kwargs.items() if k not in _ABOUT_SPEED}
            )

        TABLE[function] = call
        return implementation

    return register


# The symmetric matrix that a lower triangle stands for.
mirrored = composite(
    "mirrored",
    lambda a: np.tril(a) + T(np.tril(a, -1)),
    lambda g, out, a: as_read(g, a),
    trailing=2,
)
NEED_SYMMETRY.add(mirrored)


@implements(linalg.solve_triangular)
def solve_triangular(
    a: Tensor, b: Tensor, trans: Any = 0, lower: bool = False, unit_diagonal: bool = False
) -> Tensor:
    a, b = in_one_type(a, b)
    a = np.where(np.eye(a.shape[-1], dtype=bool), 1, a) if unit_diagonal else a
    if trans not in (0, "N"):
        a, lower = T(a), not lower
    x = substitute(a, b[:, None] if b.ndim == 1 else b, lower=bool(lower))
    return x[..., 0] if b.ndim == 1 else x


@implements(linalg.cholesky)
def cholesky(a: Tensor, lower: bool = False) -> Tensor:
    return np.linalg.cholesky(floats(a, "cholesky"), upper=not lower)


@implements(linalg.cho_factor)
def cho_factor(a: Tensor, lower: bool = False) -> tuple[Tensor, bool]:
    return cholesky(a, lower), lower


@implements(linalg.lu_factor)
def lu_factor(a: Tensor) -> tuple[Tensor, Tensor]:
    a = floats(a, "lu_factor")
    if a.ndim != 2 or len(a) != len(a.T):
        raise TypeError(f"lu_factor has a derivative for a square matrix, not shape {a.shape}.")
    pivots = _pivots(a)
    return _eliminated(a[_row_order(pivots)]), pivots


@implements(linalg.lu_solve)
def lu_solve(lu_and_piv: tuple[Tensor, Tensor], b: Tensor, trans: int = 0) -> Tensor:
    lu, order, b = lu_and_piv[0], _row_order(lu_and_piv[1]), tensor(b)
    if trans:
        x = solve_triangular(lu, solve_triangular(lu, b, 1), 1, lower=True, unit_diagonal=True)
        return np.take(x, np.argsort(order), 0)
    y = solve_triangular(lu, np.take(b, order, 0), lower=True, unit_diagonal=True)
    return solve_triangular(lu, y)


def _swapped(pivots: Array) -> Array:
    order = np.arange(len(pivots))
    for i, j in enumerate(pivots):
        order[[i, j]] = order[[j, i]]
    return order


def _eliminated(a: Tensor) -> Tensor:
    """L below the diagonal and U from it on, by halves, for rows that are already in order."""
    if (k := len(a) // 2) == 0:
        return a
    corner = _eliminated(a[:k, :k])
    right = solve_triangular(corner, a[:k, k:], lower=True, unit_diagonal=True)
    below = T(solve_triangular(corner, T(a[k:, :k]), 1))
    return np.block([[corner, right], [below, _eliminated(a[k:, k:] - below @ right)]])


_pivots = kernel("pivots", 0, lambda a: linalg.lu_factor(a, check_finite=False)[1], None)
_row_order = kernel("row_order", 0, _swapped, None)


@implements(linalg.cho_solve)
def cho_solve(c_and_lower: tuple[Tensor, bool], b: Tensor) -> Tensor:
    c, lower = c_and_lower
    return solve_triangular(c, solve_triangular(c, b, int(not lower), lower), int(lower), lower)


@implements(linalg.solve)
def solve(
    a: Tensor,
    b: Tensor,
    lower: bool = False,
    *,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Tensor:
    a, b = in_one_type(a, b)
    if assume_a in ("sym", "symmetric", "her", "hermitian", "pos", "positive definite"):
        a = mirrored(a if lower else T(a))
    elif assume_a in ("lower triangular", "upper triangular"):
        return solve_triangular(a, b, int(transposed), assume_a.startswith("lower"))
    elif assume_a not in (None, "gen", "general"):
        raise TypeError(f"solve has no derivative with {assume_a=}. Leave that out.")
    return np.linalg.solve(T(a) if transposed else a, tensor(b))


_lower_eigh = np.vectorize(linalg.eigh, signature="(n,n)->(n),(n,n)")
_upper_eigh = np.vectorize(lambda a: linalg.eigh(a.T, lower=False), signature="(n,n)->(n),(n,n)")


# 1 or -1 for each eigenvector, to make it point as SciPy's own does.
_signs = kernel(
    "signs",
    0,
    lambda a, b, V: np.where(np.sum(V * (b @ linalg.eigh(a, b)[1]), 0) < 0, -1, 1).astype(V.dtype),
    None,
    None,
    None,
)


@implements(linalg.eigh)
def eigh(
    a: Tensor,
    b: Tensor = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    subset_by_index: Any = None,
) -> Any:
    if b is None:
        w, V = eigh_by(_lower_eigh if lower else _upper_eigh, floats(a, "eigh"), lower)
    else:
        a, b = (mirrored(x if lower else T(x)) for x in in_one_type(a, b))
        L = np.linalg.cholesky(b)
        reduced = substitute(L, T(substitute(L, a, lower=True)), lower=True)
        w, V = np.linalg.eigh((reduced + T(reduced)) / 2)
        V = substitute(T(L), V, lower=False)
        V = V if eigvals_only else V * _signs(a, b, V)
    if subset_by_index is not None:
        if not eigvals_only:
            raise TypeError(
                "eigh has no derivative for a subset of eigenvectors. Slice all of them."
            )
        w = w[subset_by_index[0] : subset_by_index[1] + 1]
    return w if eigvals_only else (w, V)


def _joined(a: Tensor, e: Tensor) -> Tensor:
    """exp of [[a, e], [0, a]] holds, at the top right, exp's derivative at `a` along `e`."""
    return np.concatenate(
        [np.concatenate([a, e], -1), np.concatenate([np.zeros_like(a), a], -1)], -2
    )


def _expm_along(a: Array, e: Array) -> Array:
    size = np.max(np.abs(e), (-2, -1), keepdims=True)  # its size must not cost `a` any precision
    unit = np.nan_to_num(e / np.where(size > 0, size, 1))
    return np.asarray(linalg.expm(_joined(a, unit))[..., : a.shape[-1], a.shape[-1] :] * size)


def _expm_along_rule(g: Tensor, out: Tensor, a: Tensor, e: Tensor) -> Tensor:
    n, zeros = a.shape[-1], np.zeros_like(a)
    corner = np.concatenate(
        [np.concatenate([zeros, g], -1), np.concatenate([zeros, zeros], -1)], -2
    )
    flow = expm_along(T(_joined(a, e)), corner)
    return flow[..., :n, :n] + flow[..., n:, n:]


expm_along: Record = kernel(
    "expm_along", 2, _expm_along, _expm_along_rule, lambda g, out, a, e: expm_along(T(a), g)
)
_expm = kernel("expm", 2, linalg.expm, lambda g, out, a: expm_along(T(a), g), latex="e^{{{0}}}")

implements(linalg.expm)(lambda A: _expm(floats(A, "expm")))
implements(linalg.inv)(lambda a: np.linalg.inv(tensor(a)))
implements(linalg.det)(lambda a: np.linalg.det(tensor(a)))
implements(linalg.eigvalsh)(
    lambda a, b=None, *, lower=True: eigh(a, b, lower=lower, eigvals_only=True)
)
implements(linalg.svdvals)(lambda a: np.linalg.svdvals(tensor(a)))
implements(linalg.svd)(
    lambda a, full_matrices=True, compute_uv=True: np.linalg.svd(
        tensor(a), full_matrices, compute_uv
    )
)
implements(linalg.pinv)(lambda a: np.linalg.pinv(a, max(a.shape) * float(np.finfo(a.dtype).eps)))
implements(linalg.norm)(
    lambda a, ord=None, axis=None, keepdims=False: np.linalg.norm(tensor(a), ord, axis, keepdims)
)
for _function in (linalg.block_diag, linalg.toeplitz, linalg.circulant, linalg.hankel):
    TABLE[_function] = moving(_function)
