"""Solves, inverses, determinants and Cholesky factors, of one matrix or of a stack."""

from typing import Any, NamedTuple

import numpy as np

from chaingrad.core.arithmetic import matmul
from chaingrad.core.arrays import Array, Tensor
from chaingrad.core.dispatch import TABLE, implements
from chaingrad.core.op import Op
from chaingrad.core.structure import reshape
from chaingrad.core.structure import swap_last_axes as T
from chaingrad.core.value import stop
from chaingrad.ops.composing import tensor
from chaingrad.ops.scans import others


class SlogdetResult(NamedTuple):
    sign: Any
    logabsdet: Any


def _per_matrix(x: Tensor) -> Tensor:
    return reshape(x, (*x.shape, 1, 1)) if x.ndim else x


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
    flow = matmul(matmul(T(inverse), inner), inverse)
    return (flow + T(flow)) / 2


cofactors: Op = Op("cofactors", _cofactors, _cofactors_rule, variadic=True)
det_slope = Op("det_slope", _det_slope, lambda g, out, a, det: cofactors(a, g), None)
inverse_or_nan = Op("inv", _inverse_or_nan, _inverse_rule, latex="{{{0}}}^{{-1}}")
inv = TABLE[np.linalg.inv] = Op("inv", np.linalg.inv, _inverse_rule, latex="{{{0}}}^{{-1}}")
TABLE[np.linalg.det] = Op(
    "det", np.linalg.det, lambda g, out, a: _per_matrix(g) * det_slope(a, out)
)
sign_and_logdet = Op(
    "slogdet",
    lambda a: np.array(np.linalg.slogdet(a)),
    lambda g, out, a: _per_matrix(g[1]) * T(inverse_or_nan(a)),
)
solve_columns: Op = Op(
    "solve",
    np.linalg.solve,
    lambda g, out, a, b: -matmul(solve_columns(T(a), g), T(out)),
    lambda g, out, a, b: solve_columns(T(a), g),
    reach="solves",
)
lower_factor = Op("cholesky", np.linalg.cholesky, _cholesky_rule)


@implements(np.linalg.solve)
def solve(a: Tensor, b: Tensor) -> Tensor:
    b = tensor(b)
    if b.ndim != 1:
        return solve_columns(a, b)
    columns = solve_columns(a, reshape(b, (len(b), 1)))
    return reshape(columns, columns.shape[:-1])


@implements(np.linalg.slogdet)
def slogdet(a: Tensor) -> SlogdetResult:
    both = sign_and_logdet(a)
    return SlogdetResult(stop(both[0]), both[1])


@implements(np.linalg.cholesky)
def cholesky(a: Tensor, *, upper: bool = False) -> Tensor:
    return T(lower_factor(T(a))) if upper else lower_factor(a)
