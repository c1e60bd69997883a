"""A row per operation. A new operation costs one row here."""

import math
import operator

import numpy as np
import scipy.integrate
import scipy.linalg
import scipy.sparse
import scipy.spatial.distance
import scipy.special
import scipy.stats

import chaingrad as cg
from chaingrad import nn
from chaingrad.ops.products import affine, linear
from chaingrad.ops.windows import windows
from tests.harness import (
    Case,
    above_one,
    as_written,
    invertible,
    nonzero,
    positive,
    reals,
    uniform,
    within_one,
)

SCOPE = {
    "windows": windows, "np": np, "cg": cg, "nn": nn, "la": np.linalg, "math": math, "sp": scipy.special, "sl": scipy.linalg, "si": scipy.integrate,
    "stats": scipy.stats, "sd": scipy.spatial.distance, "S": scipy.sparse.csr_matrix(np.arange(6.0).reshape(2, 3)),
    "counts": scipy.stats.poisson(2), "normal": scipy.stats.norm(1, 2), "normal3": scipy.stats.multivariate_normal(np.ones(3), np.eye(3) + 1),
}  # fmt: skip
MATRIX, CUBE = [[(3, 4)], [(1, 1)]], [[(2, 3, 4)], [(1, 2, 1)]]
ANY = [[()], [(1,)], [(4,)], [(2, 3)], [(2, 1, 3)]]
SQUARE = [[(1, 1)], [(3, 3)], [(2, 3, 3)]]
PRODUCTS = [[(3,), (3,)], [(2, 3), (3,)], [(3,), (3, 2)], [(2, 3), (3, 4)], [(2, 0), (0, 3)],
            [(2, 2, 3), (3,)], [(2, 2, 3), (3, 4)], [(3,), (2, 3, 4)], [(4, 3), (2, 3, 2)],
            [(2, 1, 2, 3), (3, 3, 2)], [(2, 1), (1, 3)]]  # fmt: skip


def row(source, shapes, *domains, twin=False, **options):
    """A row from an expression in x, y and z."""
    names = ", ".join("xyz"[: len(shapes[0])])
    f = eval(f"lambda {names}: {source}", dict(SCOPE))
    return Case(as_written(f) if twin else f, *domains, shapes=shapes, name=source, **options)


def rows(sources, shapes, *domains, **options):
    return [row(source.strip(), shapes, *domains, **options) for source in sources.split(";")]


def gelu(x):
    return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


ELEMENTWISE = [
    *[Case(f, reals) for f in (
        np.negative, np.positive, operator.neg, operator.pos, np.square, np.exp, np.exp2, np.expm1,
        np.sin, np.cos, np.arctan, np.sinh, np.cosh, np.tanh, np.arcsinh, np.floor, np.ceil,
        np.trunc, np.rint, np.round, np.around, np.copy, np.deg2rad, np.radians, np.rad2deg,
        np.degrees, cg.identity,
    )],
    *[Case(f, nonzero) for f in (np.abs, np.fabs, abs, np.sign, np.cbrt, np.reciprocal)],
    *[Case(f, positive) for f in (np.sqrt, np.log, np.log2, np.log10, np.log1p)],
    *[Case(f, within_one) for f in (np.tan, np.arcsin, np.arccos, np.arctanh)],
    Case(np.arccosh, above_one),
    *[Case(f, reals, reals) for f in (
        np.add, np.subtract, np.multiply, operator.add, operator.sub, operator.mul, np.logaddexp,
        np.maximum, np.minimum,
    )],
    *[Case(f, nonzero, nonzero) for f in (
        np.divide, operator.truediv, np.mod, operator.mod, np.floor_divide, operator.floordiv,
        np.arctan2, np.hypot,
    )],
    Case(np.power, positive, reals),
    Case(operator.pow, positive, reals),
    Case(np.clip, reals, reals, reals),
    Case(lambda c, x, y: np.where(c > 0, x, y) + 0 * c, reals, reals, reals, name="where"),
    *rows("x**2; x**3; x**-1; x**0; 2.0**x; 3 / x; 3 - x; 3 % x; 3 // x; x.clip(-1, 1);"
          "np.clip(x, None, 1); np.clip(x, -1, None); x.astype(x.dtype); x.copy(); x.round(1);"
          "np.full_like(x, x.sum())", ANY, nonzero),
    Case(cg.sigmoid, reals, reference=scipy.special.expit),
    Case(cg.relu, nonzero, reference=lambda x: x * (x > 0)),
    Case(cg.leaky_relu, nonzero, reference=lambda x: np.where(x > 0, x, 0.01 * x)),
    Case(cg.step, nonzero, reference=lambda x: 1.0 * (x > 0)),
    Case(cg.gelu, reals, reference=gelu),
    Case(cg.softplus, reals, reference=lambda x: np.log(1 + np.exp(x))),
]  # fmt: skip

REDUCTIONS = [
    *[case for f in ("sum", "mean", "prod", "max", "min", "var", "std") for case in (
        row(f"np.{f}(x)", ANY), row(f"x.{f}(-1)", CUBE),
        row(f"x.{f}(axis=(2, 0), keepdims=True)", CUBE), row(f"np.{f}(x, ())", MATRIX),
    )],
    *rows("x.sum(0); x.prod(0); np.cumsum(x, 1); np.cumprod(x, 1); np.sort(x, 0); la.norm(x, axis=0)", [[(0, 3)], [(3, 0)]]),
    *rows("np.amax(x, 1); np.amin(x, 1); x.var(0, ddof=1); np.std(x, ddof=2)", [[(2, 3, 4)]]),
    *rows("x.cumsum(); x.cumprod(); np.sort(x, None); np.average(x); la.norm(x)", ANY),
    *rows("np.cumsum(x, 0); np.cumprod(x, -2); np.sort(x); np.sort(x, 1); np.diff(x);"
          "np.diff(x, 2, axis=1); np.diff(x, prepend=x[..., :1], append=x.sum())", CUBE),
    *rows("np.average(x, 1, y); np.average(x, -1, y, True)[1]", [[(2, 3), (3,)], [(2, 3), (2, 3)]], reals, positive),
    row("np.average(x, weights=y, keepdims=True)", [[(2, 3), (2, 3)]], reals, positive),
    Case(cg.softmax, shapes=CUBE, reference=lambda x: scipy.special.softmax(x, -1)),
    Case(lambda x: cg.softmax(3 * x, 0), shapes=CUBE, reference=lambda x: scipy.special.softmax(3 * x, 0), name="softmax 0"),
    Case(cg.log_softmax, shapes=CUBE, reference=lambda x: scipy.special.log_softmax(x, -1)),
    Case(cg.logsumexp, shapes=ANY, reference=scipy.special.logsumexp),
    Case(lambda x: cg.logsumexp(x, (0, 2), keepdims=True), shapes=CUBE, name="logsumexp axes",
         reference=lambda x: scipy.special.logsumexp(x, (0, 2), keepdims=True)),
]  # fmt: skip

SHAPES = [
    *rows("x.reshape(-1); np.reshape(x, (1, -1)); x.ravel(); x.flatten(); np.ravel(x, 'F'); x.T;"
          "np.squeeze(x); np.expand_dims(x, (0, -1)); np.atleast_1d(x); np.atleast_2d(x);"
          "np.broadcast_to(x, (2, *x.shape)); np.flip(x); np.roll(x, 2); np.tile(x, 2);"
          "np.tile(x, (2, 1, 0, 2)); np.repeat(x, 3); x[None]; x[...]; np.take(x, [0, -1, 0])", ANY),
    *rows("x.transpose(1, -1, 0); x.transpose((2, 0, 1)); x.swapaxes(0, -1); x.mT;"
          "np.moveaxis(x, (0, 1), (-1, 0)); x.reshape(-1, 2, order='F'); np.flip(x, (0, 2));"
          "np.roll(x, (1, -2), (0, 2)); np.roll(x, 1, -1); x.repeat(2, 1); np.repeat(x, 0, 1);"
          "np.repeat(x, np.arange(x.shape[1]), 1); np.pad(x, 1); np.pad(x, ((0, 1), (2, 0), (1, 1)), constant_values=3);"
          "np.pad(x, 2, 'edge'); np.pad(x, 3, 'reflect'); np.pad(x, (1, 2), mode='wrap'); np.pad(x, 2, 'symmetric');"
          "x.diagonal(1, 2, 0); x.trace(0, 1, 2); np.tril(x); np.triu(x, 1); np.array_split(x, 3, 2)[0];"
          "np.split(x, [1], -1)[0] * np.split(x, x.shape[1], 1)[-1][..., :1]", CUBE),
    *rows("np.diag(x); np.diag(x, -1); np.diag(x, 5); np.tril(x, -1)", [[(3,)], [(3, 4)]]),
    *rows("np.diagonal(x, -7); np.trace(x); np.trace(x, 1)", MATRIX),
    *rows("np.concatenate([x, y, x]); np.concatenate((x, y), -1); np.concatenate([x, y], axis=None);"
          "np.append(x, y); np.append(x, y, 0); np.stack([x, y], -1); np.stack([x, y, y], 1)", [[(2,), (2,)], [(2, 3), (2, 3)], [(0,), (0,)]]),
    *rows("np.stack([x, y]); np.hstack([x, y]); np.vstack([x, y]); np.column_stack([x, y])", [[(), ()], [(2,), (2,)], [(2, 3), (2, 3)]]),
    *rows("x[1]; x[-1, 2]; x[::-1, 1:3]; x[..., None, 0]; x[[0, 0, 2]]; x[[0, 2, 0], [1, 1, 1]];"
          "x[np.array([[0], [2]]), 1:]; x[[True, False, True]]; x[np.eye(3, 4, dtype=bool)]; x[[]]; x[1:1];"
          "x.take([3, 3], 1); np.take(x, 2, axis=0); np.take_along_axis(x, np.argsort(x, 1)[:, :2], 1);"
          "np.take_along_axis(x, np.array([5, 5]), None); x[np.arange(3), x.argmax(1)]; sum(r * r for r in x)", [[(3, 4)]]),
    row("x[np.arange(400) % 7]", [[(7, 2)]]),
    # Defaults spelt out, and forms that NumPy allows.
    *rows("np.sort(x, order=None); np.copy(x, order='K'); x.copy('C'); np.take(x, [1], mode='raise'); np.sum(x, 0, None);"
          "x.sum(0, None, None, True); np.take(x, True); np.exp(x, casting='same_kind'); np.concatenate([x, x], 0, None);"
          "np.mean(x, dtype=x.dtype); np.pad(x[0, 0], 1); np.var(x, 0, None, None, 1); np.broadcast_to(x, (2, 3, 4), subok=False)", [[(3, 4)]]),
]  # fmt: skip


def updated(key, add):
    def reference(x, y):
        x = x.copy()
        np.add.at(x, key, y) if add else x.__setitem__(key, y)
        return x

    def f(x, y):
        at = (x if isinstance(x, cg.Value) else cg.Value(x, requires_grad=False)).at[key]
        return at.add(y) if add else at.set(y)

    shapes = [[(3, 2), ()], [(3, 2), (2,)]] + [[(3, 2), (1, 1, 2)]] * (not add)
    return Case(f, shapes=shapes, reference=reference, name=f"at[{key}] {add=}")


ALGEBRA = [
    *[updated(key, add) for key in (1, [0, 2, 0], slice(1, None)) for add in (False, True)],
    Case(np.matmul, shapes=PRODUCTS),
    Case(operator.matmul, shapes=PRODUCTS),
    Case(np.dot, shapes=[*PRODUCTS, [(), (3,)], [(2, 3), ()]]),
    Case(np.inner, shapes=[[(3,), (3,)], [(2, 3), (4, 3)], [(), (2,)], [(3,), (2, 2, 3)]]),
    Case(np.vdot, shapes=[[(2, 3), (6,)]]),
    *rows("np.outer(x, y); np.kron(x, y); np.tensordot(x, y, 0)", [[(2,), (3,)], [(2, 3), (2,)], [(), (2, 2)], [(1, 2), (2, 1, 3)]]),
    *rows("np.tensordot(x, y); np.tensordot(x, y, ([2, 1], [1, 0])); np.tensordot(x, y, (1, 0))", [[(2, 3, 4), (3, 4, 2)]]),
    *rows("np.convolve(x, y); np.convolve(x, y, 'same'); np.convolve(x, y, mode='valid')", [[(5,), (2,)], [(3,), (6,)], [(4,), (4,)], [(), (2,)]]),
    *rows("np.einsum('ij,jk', x, y); np.einsum('ba,ac', x, y); np.einsum('ij,jk->', x, y); np.einsum('ij,kl->il', x, y);"
          "np.einsum(x, [0, 1], y, [1, 2], [2, 0]); np.einsum('ij,jk,ij->k', x, y, x, optimize=True)", [[(2, 3), (3, 4)], [(2, 1), (3, 4)], [(2, 3), (1, 4)]]),
    *rows("np.einsum('...ij,...j->...i', x, y); np.einsum('...j,...j', x[..., 0, :], y)", [[(2, 1, 3, 4), (5, 4)], [(3, 4), (4,)]]),
    *rows("np.einsum('iji', x); np.einsum('iii->i', x); np.einsum('i...i->...i', x); np.einsum('ijk -> kj', x)", [[(2, 2, 2)]]),
    row("np.einsum('ij,jk', x, y)", [[(70, 60), (60, 2)]]),
    *rows("la.inv(x); la.det(x); la.slogdet(x)[1]; la.slogdet(-x).sign * la.slogdet(x).logabsdet; la.cholesky(x + x.mT);"
          "la.cholesky(x @ x.mT, upper=True)", SQUARE, invertible),
    row("la.solve(x, y)", [[(3, 3), (3,)], [(3, 3), (3, 2)], [(2, 3, 3), (3,)], [(3, 3), (2, 3, 1)], [(3, 3, 3), (3,)]], invertible, reals),
    *rows("la.norm(x, 1, 0); la.norm(x, 2, -1, True); la.norm(x, np.inf, 1); la.norm(x, -np.inf, 1); la.norm(x, 3, 2);"
          "la.norm(x, -1.5, 2); la.norm(x, 0, 0); la.norm(x, 'fro', (0, 2)); la.norm(x, 1, (2, 1), True);"
          "la.norm(x, -1, (0, 1)); la.norm(x, np.inf, (0, 1))", CUBE, nonzero),
]  # fmt: skip

LOSSES = [
    Case(affine, shapes=[[(3,), (3, 2), (2,)], [(4, 3), (3, 2), (2,)], [(2, 4, 3), (3, 1), (1,)]], name="affine"),
    Case(linear, shapes=PRODUCTS[:4], name="linear"),
    *rows("nn.sse(x, y); nn.mse(x, y); nn.mae(x, y); nn.huber(x, y)", [[(3, 2), (3, 2)], [(3, 1), (3,)]]),
    *rows("nn.binary_cross_entropy(x, y); nn.sigmoid_cross_entropy(4 * x - 2, y)", [[(3, 2), (3, 2)]], *[uniform(0.1, 0.9)] * 2),
    *rows("nn.softmax_cross_entropy(x, cg.softmax(y)); nn.cross_entropy(cg.softmax(x), cg.softmax(y))", [[(3, 4), (3, 4)]]),
    *rows("nn.softmax_cross_entropy(x, [1, 0, 3]); nn.cross_entropy(cg.softmax(x), [1, 0, 3]);"
          "nn.softmax_cross_entropy(x.T, [1, 0, 2, 2])", [[(3, 4)]]),
]  # fmt: skip

TALL_AND_WIDE = [[(3, 3)], [(4, 2)], [(2, 4)], [(2, 3, 2)]]
HOLES = "np.where(np.arange(x.size).reshape(x.shape) % 5 == 1, np.nan, x)"


def spread_out(rng, shape):
    """A matrix whose eigenvalues and singular values are far apart."""
    return 0.1 * reals(rng, shape) + np.eye(*shape[-2:]) * np.arange(1, shape[-1] + 1)


def rising(rng, shape):
    return np.cumsum(positive(rng, shape)) - 2


MORE_NUMPY = [
    *rows("la.eigh(x + x.mT)[1]; la.eigh(x + x.mT, 'U').eigenvalues; la.eigvalsh(np.tril(x)); la.matrix_power(x, 3);"
          "la.matrix_power(x, -2); la.matrix_power(x, 0); la.cond(x)", SQUARE, spread_out),
    *rows("la.svd(x, False)[0]; la.svd(x, full_matrices=False).Vh; la.svd(x)[1]; la.svd(x).U[..., :2]; la.svdvals(x);"
          "la.svd(x, compute_uv=False); la.qr(x)[0]; la.qr(x).R; la.qr(x, 'r'); la.pinv(x); la.pinv(x, 0.75);"
          "la.norm(x, 2, (-2, -1)); la.norm(x, -2, (-2, -1)); la.matrix_norm(x, ord='nuc')", TALL_AND_WIDE, spread_out),
    *rows("la.svd(x)[0]; la.svd(x.T)[2][-1]", [[(3, 2)]], spread_out),
    *rows("la.lstsq(x, y)[0]; la.lstsq(x, y, rcond=None)[3] * y.sum()", [[(4, 2), (4,)], [(2, 3), (2, 2)]], spread_out, reals),
    row("la.lstsq(x, y)[1]", [[(4, 2), (4,)]], spread_out, reals),
    *rows("la.multi_dot([y, x.T, x, x.T]); np.vecdot(x, y); la.vecdot(x.T, y, axis=0); la.matmul(x, y); la.outer(y, y) * x[0];"
          "la.tensordot(x, y, axes=1); np.cross(x, y); la.cross(x.T, y[:, None], axis=0); np.add.outer(x, y); np.polyval(y, x);"
          "np.trapezoid(x, y); np.block([[x, x], [y, y]]); np.insert(x, 1, y, 0); np.dstack([x, x * y]); np.meshgrid(x[0], y)[1] * x[0];"
          "np.meshgrid(x[0], y, indexing='ij', sparse=True)[0] * y; np.broadcast_arrays(x, y)[1] * x; np.linspace(x, y, 4);"
          "np.select([x > 1, x > 0], [y, x * y], x); np.fmax(x, y); np.fmin(x, y); np.copysign(x, y) * y; np.fmod(x, y);"
          "np.logaddexp2(x, y); np.heaviside(x, y) * x * y; np.logspace(x[0, 0], y[0], 3); np.correlate(x.ravel(), y);"
          "np.correlate(y[:2], x.ravel(), 'same'); np.correlate(y, x.ravel(), 'full')", [[(2, 3), (3,)]], nonzero, nonzero),
    *[row(f"np.{f.__name__}.outer(x, y) + x[:, None] * y", [[(2,), (3,)]], positive, positive) for f in (
        np.subtract, np.multiply, np.divide, np.power, np.maximum, np.minimum, np.hypot, np.arctan2, np.less,
    )],
    *rows("la.vector_norm(x); la.vector_norm(x, axis=(0, 2), ord=3, keepdims=True); np.matrix_transpose(x); la.matrix_transpose(x);"
          "la.diagonal(x); la.trace(x, offset=1); np.add.reduce(x); np.multiply.reduce(x, 1); np.maximum.reduce(x, None);"
          "np.minimum.reduce(x, -1, keepdims=True); np.logaddexp.reduce(x); np.add.accumulate(x); np.multiply.accumulate(x, 2);"
          "np.maximum.accumulate(x, 2); np.minimum.accumulate(x, 1); np.median(x); np.median(x, 1, keepdims=True); np.ptp(x, 2);"
          "np.percentile(x, 30, (0, 2)); np.delete(x, 1, 2); np.delete(x, [0, 0, 3]); np.rot90(x); np.rollaxis(x, 2); np.fliplr(x);"
          "np.flipud(x); np.resize(x, (5, 7)); np.hsplit(x, 3)[1]; np.vsplit(x, 2)[0]; np.dsplit(x, [1])[1]; np.atleast_3d(x[0]);"
          "np.diagflat(x[0, 0], 1); np.lib.stride_tricks.sliding_window_view(x, (2, 2), (1, 2)); np.trapezoid(x, dx=0.5, axis=0);"
          "np.gradient(x)[1]; np.gradient(x, 0.5, axis=2, edge_order=2); np.sinc(x); np.real(x); np.conj(x) + np.imag(x);"
          "np.polyder(x[0, 0], 2); np.partition(x, 1); np.partition(x, [2, 9], None); np.compress([1, 0, 1], x, 1);"
          "np.logaddexp.accumulate(x, 1); np.logaddexp.accumulate(x.ravel()); np.ediff1d(x, x[0, 0], 1.0)", [[(2, 3, 4)]]),
    *rows(";".join(f"np.nan{f}({HOLES}, {axis})" for f in ("sum", "prod", "max", "min", "mean", "var", "std", "median") for axis in (None, 1))
          + f"; np.nancumsum({HOLES}); np.nancumprod({HOLES}, 0); np.nan_to_num({HOLES}); np.nanpercentile({HOLES}, 20);"
          f"np.nanquantile({HOLES}, 0.4, 1); np.nanvar({HOLES}, ddof=1); np.quantile(x, [0, 0.3], 0)", [[(3, 4)]]),
    *rows("np.cov(x); np.cov(x[0], x[1], bias=True); np.cov(x, rowvar=False, aweights=x[:, 0] ** 2); np.corrcoef(x);"
          "np.float_power(x, 2)", [[(3, 4)]], keeps_float32=False),
    *rows("np.interp(x, y, y**2); np.interp(x, y, np.sin(y), left=x[0], right=2.0)", [[(5,), (4,)]], reals, rising, keeps_float32=False),
    *rows("np.gradient(x, y); np.gradient(x, y, edge_order=2); np.polyfit(y, x, 1); np.vander(x, 3) * y[0]", [[(4,), (4,)]], reals, rising),
    row("np.bincount([0, 2, 0], x, 4)", [[(3,)]]),
    *(rows("np.cumulative_sum(x, axis=1, include_initial=True); np.cumulative_prod(x[0]); np.unstack(x)[1]", [[(2, 3)]]) * hasattr(np, "unstack")),
]  # fmt: skip

SCIPY = [
    *rows("sp.expit(x); sp.log_expit(x); sp.erf(x); sp.erfc(x); sp.erfcx(x); sp.ndtr(x); sp.log_ndtr(x)", ANY),
    *rows("sp.logit(x); sp.ndtri(x); sp.erfinv(x)", [[(3,)]], uniform(0.1, 0.9)),
    *rows("sp.gamma(x); sp.gammaln(x); sp.digamma(x); sp.gamma(x / 4 - 1)", [[()], [(3,)]], positive),
    *rows("sp.betaln(x, y); sp.beta(x, y); sp.xlogy(x, y); sp.xlog1py(x, y)", [[(2, 3), (3,)]], positive, positive),
    *rows("sp.logsumexp(x); sp.logsumexp(x, 1, keepdims=True); sp.logsumexp(x, 0, x**2); sp.softmax(x); sp.softmax(x, 1);"
          "sp.log_softmax(x, 0); sp.polygamma(1, x * x + 1); sd.cdist(x, x[:2] + 1); sd.cdist(x, x, 'sqeuclidean'); sd.squareform(sd.pdist(x));"
          "sl.block_diag(x, x[0]); sl.toeplitz(x[0]); sl.circulant(x[0]); sl.hankel(x[0]); sl.norm(x); sl.svdvals(x); sl.svd(x)[2]; sl.pinv(x);"
          "sl.expm(x); sl.lu_factor(x)[0]; sp.entr(x * x); sl.inv(x); sl.det(x); sl.cholesky(x @ x.T); sl.cholesky(x @ x.T, lower=True, check_finite=False);"
          "sl.eigh(x + x.T)[1] ** 2; sl.eigh(x + x.T, lower=False)[1] ** 2; sl.eigvalsh(x + x.T); sl.eigh(x + x.T, x @ x.T + np.eye(3, dtype=x.dtype) * 9)[1];"
          "sl.eigh(x + x.T, eigvals_only=True, subset_by_index=[0, 1])", [[(3, 3)]], spread_out, twin=True),
    *rows("sl.solve(x, y); sl.solve(x @ x.T, y, assume_a='pos'); sl.solve(x, y, assume_a='sym', lower=True); sl.solve_triangular(x, y);"
          "sl.solve_triangular(x, y, 'T', lower=True); sl.solve_triangular(x, y, unit_diagonal=True);"
          "sl.lu_solve(sl.lu_factor(x + y.sum() * y.sum() + 99 * np.eye(3, dtype='f4')[[1, 2, 0]]), y);"
          "sl.lu_solve(sl.lu_factor(x + y.sum() * y.sum() + 99 * np.eye(3, dtype='f4')[[1, 2, 0]]), y, 1);"
          "si.trapezoid(y, x[0], axis=0); si.cumulative_trapezoid(y, x[0], axis=0, initial=0); si.cumulative_trapezoid(x) * y.sum();"
          "np.polynomial.polynomial.polyval(x, y); sp.rel_entr(x * x, np.sum(y * y));"
          "sl.cho_solve(sl.cho_factor(x @ x.T), y); sl.cho_solve(sl.cho_factor(x @ x.T, True), y)",
          [[(3, 3), (3,)], [(3, 3), (3, 2)]], spread_out, reals, twin=True),
    *rows("stats.norm.pdf(x, y[0], y); stats.norm.logpdf(x, loc=y, scale=2); stats.norm.cdf(x, scale=y); stats.norm(y, y).logpdf(x);"
          "stats.poisson.logpmf(2, y) + stats.geom(y / 4).pmf(3) + stats.binom.pmf(k=1, n=3, p=y / 4) + counts.logpmf(np.floor(0 * y)) + counts.pmf(0 * np.floor(y));"
          "stats.norm.logcdf(x * y); stats.norm.sf(x, y); stats.norm.logsf(x, y); stats.norm.ppf(y / 4, x);"
          "normal.pdf(x) + normal.logpdf(x) + normal.cdf(y) + normal.logcdf(y) + normal.sf(x) + normal.logsf(x) + normal.ppf(y / 4);"
          "stats.multivariate_normal.logpdf(x, y, np.diag(y) + 0.2); stats.multivariate_normal.pdf(x[0], cov=np.diag(y));"
          "stats.multivariate_normal(y, y[0]).logpdf(x); stats.multivariate_normal.logpdf(x[0], y[0], y[1])",
          [[(2, 3), (3,)]], reals, positive, twin=True),
    *rows("normal3.pdf(x) * normal3.logpdf(y); S @ x.T @ x + S.dot(y)[0]; S * y + (x.T @ S).sum()", [[(2, 3), (3,)]], twin=True, keeps_float32=False),
]  # fmt: skip

IN_A_TWIN = [
    *rows("np.array([[x[0], 1.0 * x[1]], x[1:]]); np.asarray([x, x]).T; np.asanyarray(x[0]) * x; np.ascontiguousarray([x, x]); np.asfortranarray([x, x]);"
          "np.array(x, ndmin=3); np.full((2, 3), x[0]); np.fromiter((v * v for v in x), x.dtype); np.r_[x, x[0]]; np.c_[x, x * x];"
          "np.float32(x[0]).astype(x.dtype) * 0 + x * np.isscalar(x[0]) * np.iterable(x); np.sum([v * v for v in x]); la.norm([x[0], x[1]])",
          [[(3,)]], twin=True),
    *rows(";".join(f"math.{f}(x[0])" for f in "exp exp2 expm1 log log2 log10 log1p sqrt cbrt sin cos tan sinh cosh tanh fabs degrees radians asin acos atan asinh atanh erf erfc gamma lgamma".split())  # noqa: SIM905
          + "; math.acosh(x[0] + 1); math.atan2(*x); math.pow(*x); math.log(*x); math.hypot(*x, 1); math.copysign(*x); math.fmod(*x);"
          "float(x[0]) * np.float64(x[1]); math.dist(x, [1, 2]); math.fsum(float(v) for v in x) * math.prod(x); float(x[0]) + round(x[1], 1)",
          [[(2,)]], uniform(0.3, 0.9), twin=True, keeps_float32=False),
]  # fmt: skip

IMAGES = rows(
    "nn.MaxPool2D()(x); nn.MaxPool2D((3, 2), 1)(x); nn.AvgPool2D(3, 2)(x); nn.Flatten()(x);"
    "windows(x, size=(2, 3), stride=(2, 1))",
    [[(2, 5, 4, 2)]],
)

CASES = (
    IMAGES + ELEMENTWISE + REDUCTIONS + SHAPES + ALGEBRA + LOSSES + MORE_NUMPY + SCIPY + IN_A_TWIN
)

# These have no derivative, and give what NumPy gives.
PLAIN = rows(
    "np.less(x, y); np.less_equal(x, y); np.greater(x, y); np.greater_equal(x, y); np.equal(x, y);"
    "np.not_equal(x, y); x < y; x <= y; x > y; x >= y; x == y; x != y; np.isnan(x); np.isinf(x);"
    "np.isfinite(x); np.signbit(x); np.logical_not(x); np.logical_and(x, y); np.logical_or(x, y);"
    "np.logical_xor(x, y); (x > 0) & (y > 0); (x > 0) | (y > 0); (x > 0) ^ (y > 0); ~(x > 0);"
    "x.argmax(); np.argmin(x, axis=1, keepdims=True); x.argsort(); x.any(); np.all(x, axis=0);"
    "np.count_nonzero(x); np.isclose(x, y, atol=1); np.allclose(x, y); np.array_equal(x, x);"
    "np.shape(x); np.ndim(x); np.size(x); np.zeros_like(x); np.ones_like(x); np.full_like(x, 2);"
    "np.empty_like(x).shape; x.astype(int); np.zeros(1, np.result_type(x, y)); x.argmax(keepdims=True);"
    "np.iscomplexobj(x); np.isrealobj(x); np.diag_indices_from(x[:, :2]); np.tril_indices_from(x);"
    "np.triu_indices_from(x, 1); np.argsort(x, 0, stable=True); np.count_nonzero(x > 0, axis=0)",
    [[(2, 3), (3,)]],
)
# These too, but a program cannot hold them.
UNTRACEABLE = rows(
    "np.nonzero(x); x.nonzero(); np.argwhere(x); np.flatnonzero(x); np.searchsorted(np.sort(y), x);"
    "np.digitize(x, np.sort(y)); np.argpartition(x, 1); np.lexsort(x); np.isin(x, y); np.nanargmax(x);"
    "np.nanargmin(x); np.isposinf(x); np.isneginf(x); np.isreal(x); np.iscomplex(x); np.array_equiv(x, y);"
    "la.matrix_rank(x); np.where(x); np.argsort(np.unique(x))",
    [[(2, 3), (3,)]],
)
