"""Kinks, ties, zeros, infinities and tails. Each holds eagerly, nested and in a program."""

import numpy as np
import pytest
import scipy.special
import sympy
from numpy import inf, nan
from numpy import linalg as la
from numpy.testing import assert_allclose

import chaingrad as cg
from chaingrad import nn

TARGET = np.array([3, nan])
HOLED = np.array([[1.0, 2.0], [nan, inf]])
SINGULAR = np.array([[1.0, 2.0], [2.0, 4.0]])
TINY = np.exp(-40)

GRADIENTS = {
    "x**0 at 0": (lambda x: x**0, 0, 0),
    "x**zeros at 0": (lambda x: x ** np.zeros(2, np.uint8), [0, 2], [0, 0]),
    "0**p": (lambda p: 0.0**p, 2, 0),
    "a**b": (lambda v: v[0] ** v[1], [2, 3], [12, 8 * np.log(2)]),
    "negative base": (lambda x: x**3, -2, 12),
    "untaken sqrt": (lambda x: np.where(x > 0, np.sqrt(x), 0 * x), [-1, 4], [0, 0.25]),
    "missing target": (lambda w: np.where(np.isnan(TARGET), 0, (w - TARGET) ** 2), 1, -4),
    "missing row": (lambda w: np.where([True, False], np.tanh(HOLED @ w), 0), [0, 0], [1, 2]),
    "missing row, einsum": (lambda w: np.einsum("ij,j", HOLED, w)[0], [0, 0], [1, 2]),
    "missing row, softmax": (lambda w: cg.softmax(HOLED * w)[0, 0], [0, 0], [0.25, -0.5]),
    "missing row, prod": (lambda w: np.prod(HOLED * w, 1)[0], [1, 1], [2, 2]),
    "missing row, std": (lambda w: np.std(HOLED * w, 1)[0], [1, 1], [-0.5, 1]),
    "unused solution": (lambda x: la.solve(1 + np.sqrt(x)[:, None, None], np.ones(1))[0], [1, 0], [-0.125, 0]),
    "unused NaN system": (lambda a: la.solve(a, np.ones(1))[0], [[[2]], [[nan]]], [[[-0.25]], [[0]]]),
    "not indexed": (lambda x: np.log(x)[1], [0, 2], [0, 0.5]),
    "not indexed, joined": (lambda x: np.concatenate([np.sqrt(x), x])[1:], [0, 4], [1, 1.25]),
    "not summed yet": (lambda x: np.cumsum(1 / x)[0], [2, 0], [-0.25, 0]),
    "not multiplied yet": (lambda x: np.cumprod(np.sqrt(x))[0], [4, 0], [0.25, 0]),
    "overwritten": (lambda x: np.sqrt(x).at[0].set(1), [0, 4], [0, 0.25]),
    "lost to maximum": (lambda x: np.maximum(np.sqrt(x), 1), [0, 4], [0, 0.25]),
    "lost to max": (lambda x: np.max(np.sqrt(x)), [0, 4], [0, 0.25]),
    "clipped after": (lambda x: np.clip(np.log(x), -1, 9), [0, 2], [0, 0.5]),
    "clipped before": (lambda x: np.sqrt(np.maximum(x, 0)), [-1, 4], [0, 0.25]),
    "relu before": (lambda x: np.sqrt(cg.relu(x)), [-1, 4], [0, 0.25]),
    "floor": (lambda x: np.floor(np.sqrt(x)), 0, 0),
    "sqrt squared": (lambda x: np.sqrt(x) ** 2, 0, nan),
    "cbrt cubed": (lambda x: np.cbrt(x) ** 3, 0, nan),
    "times zero": (lambda x: np.sqrt(x) * x, 0, nan),
    "norm at 0": (la.norm, [0, 0], [0, 0]),
    "3-norm at 0": (lambda x: la.norm(x, 3), [0, 0], [0, 0]),
    "hypot at 0": (lambda x: np.hypot(x[0], x[1]), [0, 0], [0, 0]),
    "abs and relu at 0": (lambda x: abs(x) + cg.relu(x), 0, 0),
    "std of equals": (np.std, [0.1, 0.1, 0.1], [0, 0, 0]),
    "tied max": (np.max, [2, 2, 1], [0.5, 0.5, 0]),
    "tied min": (lambda x: x.min(1), [[1, 1], [0, 2]], [[0.5, 0.5], [1, 0]]),
    "tied sort": (lambda x: np.sort(x) * [1, 2, 3], [5, 5, 1], [2, 3, 1]),
    "maximum(x, x)": (lambda x: np.maximum(x, x), 1, 1),
    "clip's edges": (lambda x: np.clip(x, 0, 1), [0, 0.5, 1, 2], [0.5, 1, 0.5, 0]),
    "written-out softplus": (lambda x: np.maximum(x, 0) + np.log1p(np.exp(-abs(x))), 0, 0.5),
    "prod, one zero": (np.prod, [2, 0, 5], [0, 10, 0]),
    "prod, two zeros": (np.prod, [0, 0, 5], [0, 0, 0]),
    "prod underflows": (np.prod, [1e-200, 1e-200], [1e-200, 1e-200]),
    "cumprod, zero": (np.cumprod, [2, 0, 5], [1, 12, 0]),
    "repeated index": (lambda x: x[[0, 0, 2]], [1, 2, 3], [2, 0, 1]),
    "scalar branch": (lambda s: np.where([True, True, False], s, np.ones(3)), 1, 2),
    "singular det": (la.det, SINGULAR, [[4, -2], [-2, 1]]),
    "singular in a batch": (la.det, [SINGULAR, np.eye(2)], [[[4, -2], [-2, 1]], np.eye(2)]),
    "unused singular": (lambda a: la.slogdet(a)[1][1], [SINGULAR, np.eye(2)], [np.zeros((2, 2)), np.eye(2)]),
    "logsumexp -inf": (cg.logsumexp, [0, -inf], [1, 0]),
    "logsumexp +inf": (cg.logsumexp, [0, inf], [0, 1]),
    "impossible row": (lambda x: cg.logsumexp(cg.logsumexp(x, 1)), [[-inf, -inf], [0, 0]], [[0, 0], [0.5, 0.5]]),
    "logaddexp -inf": (lambda x: np.logaddexp(np.logaddexp(x[0], x[1]), x[2]), [-inf, -inf, 0], [0, 0, 1]),
    "tanh tail": (np.tanh, [20, 1000], [1.6993417021166355e-17, 0]),
    "sigmoid tails": (cg.sigmoid, [-1000, -40, 40, 1000], [0, TINY, TINY, 0]),
    "softplus tails": (cg.softplus, [-1000, -40, 1000], [0, TINY, 1]),
    "gelu tails": (cg.gelu, [-1e200, 1e200], [0, 1]),
    "expm1 tail": (np.expm1, -40, TINY),
    "softmax tail": (lambda x: cg.softmax(x)[1], [0, 40], [-TINY, TINY]),
    "log_softmax tail": (lambda x: cg.log_softmax(x)[1], [0, 40], [-TINY, TINY]),
    "cross-entropy tail": (lambda x: nn.softmax_cross_entropy(x, 1), [0, 40], [TINY, -TINY]),
    "sigmoid entropy": (lambda z: nn.sigmoid_cross_entropy(z, [1, 1]), [-1000, 40], [-0.5, -TINY / 2]),
    "masked class": (lambda z: nn.softmax_cross_entropy(z, [1, 0, 0]), [0, 0, -inf], [-0.5, 0.5, 0]),
    "huge divisor": (lambda y: 1e200 / y, 1e200, -1e-200),
    "huge arcsinh": (np.arcsinh, 1e200, 1e-200),
    "huge arccosh": (np.arccosh, 1e200, 1e-200),
    "huge arctan": (np.arctan, 1e155, 1e-310),
    "huge log10": (np.log10, 1e308, 1e-308 / np.log(10)),
    "huge arctan2": (lambda v: np.arctan2(v[0], v[1]), [1e200, 1e200], [5e-201, -5e-201]),
    "extreme norms": (lambda x: la.norm(x, axis=1), [[3e200, 4e200], [3e-200, 4e-200]], [[0.6, 0.8]] * 2),
    "huge std": (np.std, [1e200, -1e200], [0.5, -0.5]),
    "log_ndtr tail": (scipy.special.log_ndtr, [-1e8, 30], [1e8, np.exp(-450) / np.sqrt(2 * np.pi)]),
    "xlogy at 0": (lambda p: scipy.special.xlogy([0.0, 2.0], p), [0, 4], [0, 0.5]),
    "sinc at 0": (np.sinc, [0, 1e-9], [0, -(np.pi**2) / 3e9]),
    "nanmean": (np.nanmean, [1, nan, 3], [0.5, 0, 0.5]),
    "nanstd": (lambda w: np.nanstd(w * [1, 0, 1] + [0, nan, 0]), [1, 5, 3], [-0.5, 0, 0.5]),
    "nanmedian": (np.nanmedian, [4, nan, 3, 1], [0, 0, 1, 0]),
    "arcsin near 1": (np.arcsin, 1 - 2.0**-40, (2.0**-39 - 2.0**-80) ** -0.5),
}  # fmt: skip


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", GRADIENTS)
def test_gradient(name):
    f, x, expected = GRADIENTS[name]
    x, gradient = np.array(x, float), cg.grad(lambda x: np.sum(f(x)))
    v = cg.Value(x)
    np.sum(f(v)).backward()
    units = np.eye(x.size).reshape(x.size, *x.shape)
    ways = {
        "backward": v.grad,
        "on Values": gradient(v).data,
        "traced": cg.trace(gradient, np.random.default_rng(0).uniform(1, 2, x.shape))(x),
    }
    if not np.isnan(expected).any():
        ways["forward mode"] = np.reshape(
            [cg.jvp(lambda x: np.sum(f(x)), (x,), (u,))[1] for u in units], x.shape
        )
    for way, result in ways.items():
        assert_allclose(result, expected, rtol=1e-12, err_msg=way)


HESSIANS = {
    "mixed partial of x**y": (lambda v: v[0] ** v[1], [2, 0], [[0, 0.5], [0.5, np.log(2) ** 2]]),
    "x**2 at 0": (lambda x: x**2 + x**1 + x**0, 0, 2),
    "untaken branch": (lambda x: np.where(x > 0, x**1.5, 0).sum(), [0, 4], [[0, 0], [0, 0.375]]),
    "untaken NaN": (lambda x: np.where(x > 0, np.log(x) ** 2, x**2).sum(), [-1, 1], [[2, 0], [0, 2]]),
    "not indexed": (lambda x: np.sqrt(x)[[1, 1]].sum(), [0, 1], [[0, 0], [0, -0.5]]),
    "zero residual": (lambda x: np.sum(np.sin(x) ** 2), [0], [[2]]),
    "prod with zeros": (np.prod, [0, 0, 5], [[0, 5, 0], [5, 0, 0], [0, 0, 0]]),
    "singular det": (lambda x: la.det(x.reshape(2, 2)), [0, 0, 0, 0], np.fliplr(np.diag([1, -1, -1, 1]))),
    "tails": (lambda x: np.tanh(x) + cg.sigmoid(x) + cg.softplus(x), 1000, 0),
    "norm squared at 0": (lambda x: la.norm(x) ** 2, [0, 0], np.full((2, 2), nan)),
    "3-norm squared at 0": (lambda x: la.norm(x, 3) ** 2, [0], [[nan]]),
    "std squared of equals": (lambda x: np.std(x) ** 2, [1, 1], np.full((2, 2), nan)),
    "hypot squared at 0": (lambda x: np.hypot(x, 0) ** 2, 0, nan),
    "abs squared at 0": (lambda x: np.sum(abs(x) ** 2), [0, 1], [[nan, 0], [0, 2]]),
    "var of equals": (np.var, [1, 1], [[0.5, -0.5], [-0.5, 0.5]]),
    "tiny arcsin": (np.arcsin, 1e-20, 1e-20),
    "tiny sigmoid": (cg.sigmoid, 1e-20, -1.25e-21),
}  # fmt: skip


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", HESSIANS)
def test_hessian(name):
    f, x, expected = HESSIANS[name]
    x = np.array(x, float)
    assert_allclose(cg.hessian(f)(x), expected, rtol=1e-12)
    assert_allclose(cg.trace(cg.hessian(f), x + 1)(x), expected, rtol=1e-12)


def test_third_derivative_of_a_singular_determinant():
    assert cg.grad(cg.grad(cg.grad(lambda t: la.det(t * np.eye(3)))))(0.0) == pytest.approx(6)


@pytest.mark.parametrize("copies", [1, 5], ids=["reverse", "forward"])
def test_jacobian_beside_infinity(copies):
    jacobian = cg.jacobian(lambda x: np.tile(np.sqrt(x), copies))([0, 4])
    assert_allclose(jacobian, [[inf, 0], [0, 0.25]] * copies)


@pytest.mark.parametrize("f", [np.tanh, cg.sigmoid, cg.softplus, cg.gelu, cg.softmax, cg.logsumexp])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_tails_raise_no_warning(f, dtype):
    x = cg.Value(np.array([-1000, 1000], dtype))
    y = f(x).sum()
    y.backward()
    assert np.isfinite([y.data, *x.grad]).all()


def test_extreme_values():
    assert nn.sigmoid_cross_entropy([-1000], [1]) == 1000
    for logits, target in [
        (np.float32([1e8, 1e8]), 0),
        ([0, 0, -inf], [1, 0, 0]),
        ([0, 0, -inf], 0),
    ]:
        assert_allclose(nn.softmax_cross_entropy(logits, target), 0.693147, atol=1e-6)
    assert_allclose(cg.log_softmax([0, 40])[1], -TINY, rtol=1e-12)
    assert (cg.logsumexp([-inf, -inf]), cg.logsumexp([inf, inf]), cg.logsumexp([])) == (
        -inf,
        inf,
        -inf,
    )
    assert la.norm(cg.Value([inf, 1]), 3).data == inf
    assert np.full_like(cg.Value([0.0]), cg.Value(1.5), dtype=int).tolist() == [1]
    assert np.isnan([cg.relu(nan), cg.step(nan), cg.logsumexp([0, nan])]).all()


TIED = np.diag([2.0, 2.0, 5.0])
TURN = la.qr(np.random.default_rng(0).normal(size=(3, 3))).Q
WEIGHTS = np.arange(9.0).reshape(3, 3)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("a", [TIED, TURN @ TIED @ TURN.T], ids=["exact", "to rounding"])
@pytest.mark.parametrize(
    "values",
    [
        la.eigvalsh,
        lambda a: la.eigh(a)[0],
        lambda a: la.svdvals(a)[::-1],
        lambda a: la.svd(a)[1][::-1],
    ],
)
def test_repeated_values_give_the_true_derivative_or_nan(a, values):
    top = la.eigh(a)[1][:, 2]
    assert_allclose(cg.grad(lambda a: np.log(values(a)).sum())(a), la.inv(a), atol=1e-14)
    assert_allclose(cg.grad(lambda a: values(a)[2])(a), np.outer(top, top), atol=1e-14)
    assert np.isnan(cg.grad(lambda a: values(a)[0])(a)).any()
    tangent = cg.jvp(values, (a,), (WEIGHTS + WEIGHTS.T,))[1]
    assert np.isnan(tangent[:2]).all() and tangent[2] == pytest.approx(2 * top @ WEIGHTS @ top)
    assert np.isnan(cg.hessian(lambda a: np.sum(values(a) ** 2))(a)).any()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("vectors", [lambda a: la.eigh(a)[1], lambda a: la.svd(a)[0][:, ::-1]])
def test_only_the_vectors_of_repeated_values_have_no_derivative(vectors):
    def projection(a, i):
        return vectors(a + a.T)[:, i] @ WEIGHTS @ vectors(a + a.T)[:, i]

    a = TURN @ TIED @ TURN.T / 2
    assert_allclose(cg.grad(projection)(a, 2), cg.numerical_grad(projection)(a, 2), atol=1e-7)
    assert np.isnan(cg.grad(projection)(a, 0)).all()


@pytest.mark.parametrize("rcond", [1e-13, 1e-5])
def test_pseudo_inverse_of_a_matrix_of_low_rank(rcond):
    def f(x):
        return np.sum(la.pinv(np.outer(x, [1.0, 2, 3]), rcond) * WEIGHTS)

    assert_allclose(cg.grad(f)(TURN[0]), cg.numerical_grad(f)(TURN[0]), rtol=1e-7)


@pytest.mark.parametrize("factor", [la.cholesky, lambda a: la.eigh(a)[1]])
def test_a_matrix_of_which_only_one_triangle_is_filled(factor):
    def f(a):
        return np.sum(WEIGHTS * factor(a) ** 2)

    lower = np.tril(TURN @ np.diag([1.0, 2, 5]) @ TURN.T)
    assert_allclose(cg.grad(f)(lower), cg.numerical_grad(f)(lower), atol=1e-7)


@pytest.mark.parametrize(
    "source",
    ["np.split(x, 2, 1)", "np.array_split(x, 0)", "np.stack([x, x.T])", "np.concatenate([x, x[0]])",
     "np.diag(x[None])", "np.pad(x, -1)", "np.diff(x, -1)", "np.broadcast_to(x[None], (2, 3))",
     "np.einsum('ii', x)", "np.einsum('ijk', x)", "np.tensordot(x, x, 1)", "la.norm(x, 3)",
     "np.convolve(x[0], x[1], 'other')", "np.average(x, weights=[1, 2])", "x.sum(2)", "x @ x",
     "np.take_along_axis(x, np.array([0]), 1)", "x[x[0, 0]]", "x[[0.5]]", "la.inv(x[:, :2])",
     "x.reshape(2.9, 3.9)", "np.repeat(x, np.array([1.5]))", "np.pad(x, 1.5)", "np.average(x, 0, [1, -1])", "np.sort(x[0, 0])",
     "np.take(x, 1.5 * np.ones(1))", "np.take_along_axis(x, x > 0, 1)", "np.tile(x, 1.5)"],
)  # fmt: skip
def test_what_numpy_refuses_is_refused(source):
    for x in (np.ones((2, 3)), cg.Value(np.ones((2, 3)))):
        with pytest.raises((ValueError, IndexError, TypeError, ZeroDivisionError)):
            eval(source, {"np": np, "la": la, "x": x})


X = sympy.Symbol("x", positive=True)
SYMBOLIC = [
    *[(getattr(np, name), getattr(sympy, name.replace("arc", "a"))(X)) for name in (
        "sqrt", "cbrt", "exp", "log", "sin", "cos", "tan", "sinh", "cosh", "tanh", "arcsin",
        "arccos", "arctan", "arcsinh", "arctanh",
    )],
    (lambda x: np.arccosh(x + 1), sympy.acosh(X + 1)),
    (np.square, X**2), (np.reciprocal, 1 / X), (np.exp2, 2**X), (np.expm1, sympy.exp(X) - 1),
    (np.log2, sympy.log(X, 2)), (np.log10, sympy.log(X, 10)), (np.log1p, sympy.log(1 + X)),
    (lambda x: x**x, X**X), (lambda x: x / (1 + x), X / (1 + X)),
    (lambda x: np.hypot(x, x * x), sympy.sqrt(X**2 + X**4)),
    (lambda x: np.arctan2(x, 1 - x), sympy.atan2(X, 1 - X)),
    (lambda x: np.logaddexp(x, -x), sympy.log(2 * sympy.cosh(X))),
    (cg.sigmoid, 1 / (1 + sympy.exp(-X))), (cg.softplus, sympy.log(1 + sympy.exp(X))),
    (cg.gelu, X / 2 * (1 + sympy.tanh(sympy.sqrt(2 / sympy.pi) * (X + 0.044715 * X**3)))),
]  # fmt: skip


@pytest.mark.parametrize(("f", "formula"), SYMBOLIC, ids=[str(pair[1]) for pair in SYMBOLIC])
def test_three_orders_against_sympy(f, formula):
    for _ in range(3):
        f, formula = cg.grad(f), formula.diff(X)
        for x in (0.125, 0.875):
            assert_allclose(f(x), float(formula.evalf(30, subs={X: x})), rtol=1e-12, atol=1e-14)
