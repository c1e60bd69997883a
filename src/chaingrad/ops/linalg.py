"""Solves, inverses, determinants and Cholesky factors, of one matrix or of a stack."""

import functools
from typing import Any, NamedTuple

import numpy as np

from chaingrad.core.arithmetic import matmul
from chaingrad.core.arrays import Array, Tensor
from chaingrad.core.dispatch import TABLE, implements
from chaingrad.core.record import Record
from chaingrad.core.structure import reshape
from chaingrad.core.structure import swap_last_axes as T
from chaingrad.ops.composing import composite, kernel, tensor
from chaingrad.ops.scans import others


class SlogdetResult(NamedTuple):
    sign: Any
    logabsdet: Any


def _per_matrix(x: Tensor) -> Tensor:
    return reshape(x, shape=(*x.shape, 1, 1)) if x.ndim else x


def _inverse_rule(g: Tensor, out: Tensor, a: Tensor) -> Tensor:
    return -matmul(matmul(T(out), g), T(out))


def _inverse_or_nan(a: Array) -> Array:
    try:
        return np.linalg.inv(a)
    except np.linalg.LinAlgError:
        singular = _per_matrix(np.linalg.slogdet(a).sign == 0)
        regular = np.where(singular, np.eye(a.shape[-1], dtype=a.dtype), a)
        return np.where(singular, np.nan, np.linalg.inv(regular))


def _products_without(s: Array) -> Tensor:
    return others.forward(s, np.zeros(()))


def _cofactors(a: Array, *directions: Array) -> Tensor:
    """The gradient of det at `a`, differentiated along each direction. `a` may be singular."""
    n = a.shape[-1]
    if len(directions) >= n or not np.isfinite(a).all():
        return np.full(a.shape, 0 if len(directions) >= n else np.nan, a.dtype)
    if len(directions) > 1:
        # Along a line the result is a polynomial of degree under n, so n points give its slope.
        *rest, last = directions
        scale = (np.abs(a).max() or 1) / (np.abs(last).max() or 1)
        points = np.polynomial.chebyshev.chebpts1(n)
        weights = np.linalg.inv(np.vander(points, increasing=True))[1] / scale
        slope = sum(w * _cofactors(a + t * scale * last, *rest) for t, w in zip(points, weights))
        return np.asarray(slope, a.dtype)
    u, s, vt = np.linalg.svd(a)
    sign, eye = _per_matrix(np.sign(np.linalg.det(u @ vt))), np.eye(n, dtype=a.dtype)
    if not directions:
        return sign * (u * _products_without(s)[..., None, :]) @ vt
    without_two = _products_without(np.where(eye, 1, s[..., None, :])) * (1 - eye)
    h = T(u) @ directions[0] @ T(vt)
    core = eye * (without_two @ np.diagonal(h, 0, -2, -1)[..., None]) - without_two * T(h)
    return sign * u @ core @ vt


def _cofactors_rule(position: int, g: Tensor, out: Tensor, inputs: Any) -> Tensor:
    # Higher derivatives are symmetric in their directions, and g is one more.
    others = [x for i, x in enumerate(inputs) if i == 0 or i != position]
    return cofactors(*others, g)


def _det_slope(a: Array, det: Tensor) -> Tensor:
    size = np.abs(det)
    if np.all((size >= np.finfo(a.dtype).tiny) & (size < np.inf)):
        return _per_matrix(det) * T(np.linalg.inv(a))
    return _cofactors(a)


def _cholesky_rule(g: Tensor, out: Tensor, a: Tensor) -> Tensor:
    n = a.shape[-1]
    inner = np.tril(matmul(T(out), g)) * (1 - np.eye(n, dtype=a.dtype) / 2)
    inverse = inv(out)
    return as_read(matmul(matmul(T(inverse), inner), inverse), a)


def as_read(flow: Tensor, a: Tensor) -> Tensor:
    """A gradient for a function that reads only the lower triangle of `a`, and mirrors it.

    A symmetric matrix is taken to stay so, and its two triangles share the gradient.
    """
    scale = np.sqrt(np.finfo(a.dtype).eps) * np.max(np.abs(a), (-2, -1), keepdims=True)
    symmetric = np.all(np.abs(a - T(a)) <= scale, (-2, -1), keepdims=True)
    n = a.shape[-1]
    in_lower = np.tri(n, dtype=a.dtype) - np.eye(n, dtype=a.dtype) / 2
    return (flow + T(flow)) * np.where(symmetric, 0.5, in_lower)


def _substitute(a: Array, b: Array, lower: bool) -> Array:
    from scipy.linalg import solve_triangular  # only SciPy's own functions lead here

    solve = functools.partial(solve_triangular, lower=lower, check_finite=False)
    if a.ndim > 2 or b.ndim > 2:
        solve = np.vectorize(solve, signature="(n,n),(n,k)->(n,k)")  # type: ignore[assignment]
    return np.asarray(solve(a, b))


cofactors: Record = kernel("cofactors", 2, _cofactors, _cofactors_rule, variadic=True)
# In these two, the second operand is a result that is already known, and only saves time.
det_slope = composite(
    "det_slope",
    _det_slope,
    lambda g, out, a, det: cofactors(a, g),
    None,
    definition=lambda a, det: cofactors(a),
    trailing=2,
)
log_det = composite(
    "logdet",
    lambda a, signed: signed[..., 1],
    lambda g, out, a, signed: _per_matrix(g) * T(inverse_or_nan(a)),
    None,
    definition=lambda a, signed: np.log(np.abs(det(a))),
    trailing=2,
    text="log(|det({0})|)",
    latex=r"\ln\lvert\det({0})\rvert ",
)
signed_log_det = kernel("slogdet", 2, lambda a: np.stack(np.linalg.slogdet(a), -1), None)
inv = TABLE[np.linalg.inv] = kernel("inv", 2, np.linalg.inv, _inverse_rule, latex="{{{0}}}^{{-1}}")
inverse_or_nan: Record = composite(
    "inv", _inverse_or_nan, _inverse_rule, definition=inv, latex=inv.latex, trailing=2
)
det: Record = kernel("det", 2, np.linalg.det, lambda g, out, a: _per_matrix(g) * det_slope(a, out))
solve_columns: Record = kernel(
    "solve",
    2,
    np.linalg.solve,
    lambda g, out, a, b: -matmul(solve_columns(T(a), g), T(out)),
    lambda g, out, a, b: solve_columns(T(a), g),
)
lower_factor = kernel("cholesky", 2, np.linalg.cholesky, _cholesky_rule)
substitute: Record = kernel(
    "solve_triangular",
    2,
    _substitute,
    lambda g, out, a, b, lower: (
        -(np.tril if lower else np.triu)(substitute(T(a), g, lower=not lower) @ T(out))
    ),
    lambda g, out, a, b, lower: substitute(T(a), g, lower=not lower),
)
TABLE[np.linalg.det] = det
NEED_SYMMETRY = {lower_factor}


@implements(np.linalg.solve)
def solve(a: Tensor, b: Tensor) -> Tensor:
    b = tensor(b)
    if b.ndim != 1:
        return solve_columns(a, b)
    columns = solve_columns(a, reshape(b, shape=(*b.shape, 1)))
    return reshape(columns, shape=columns.shape[:-1])


@implements(np.linalg.slogdet)
def slogdet(a: Tensor) -> SlogdetResult:
    signed = signed_log_det(a)
    return SlogdetResult(signed[..., 0], log_det(a, signed))


@implements(np.linalg.cholesky)
def cholesky(a: Tensor, *, upper: bool = False) -> Tensor:
    return T(lower_factor(T(a))) if upper else lower_factor(a)
