import math
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import chaingrad as cg
from chaingrad import nn
from tests.verify.derivations import opaque

W, X = np.array([1.0, 2.0]), np.array([3.0, -1.0])


def f(w, x):
    return np.sum(w * x**2)


@pytest.mark.parametrize(
    ("hand", "names"),
    [
        (lambda w, x: x**2, ["w"]), (lambda w, x: list(x**2), ["w"]), (lambda w, x: tuple(x**2), ["w"]),
        (lambda w, x: (x**2, 2 * w * x), ["w", "x"]), (lambda w, x: [x**2, 2 * w * x], ["w", "x"]),
        (lambda w, x: (None, 2 * w * x), ["x"]), (lambda w, x: {"x": 2 * w * x}, ["x"]),
        (lambda w, x: cg.grad(f, (0, 1))(w, x), ["w", "x"]), ([9, 1], ["w"]), ({"x": [6, -4]}, ["x"]),
    ],
)  # fmt: skip
def test_forms_of_a_derivation(hand, names):
    report = cg.check_gradient(f, hand, W, x=X)
    assert report and list(report) == names
    assert_allclose(report[names[-1]].expected, report[names[-1]].claimed)


@pytest.mark.parametrize(
    "convert",
    [list, tuple, pd.Series, cg.Value, lambda a: a.astype(int), lambda a: tuple(map(int, a))],
)
def test_forms_of_an_argument(convert):
    assert cg.check_gradient(lambda w: np.sum(1 / w), lambda w: -(w**-2), convert(W))


def test_keywords_in_any_order_and_with_any_name():
    assert cg.check_gradient(
        lambda f, hand: f * hand**2, lambda f, hand: (hand**2, 2 * f * hand), hand=2, f=3
    )


def test_a_dict_of_parameters():
    def loss(p, q):
        return f(p["w"], p["x"]) * q["w"]

    point = {"w": W, "x": X}, {"w": 1.0}
    assert list(cg.check_gradient(loss, lambda p, q: {"x": 2 * p["w"] * p["x"]}, *point)) == ["x"]
    assert list(cg.check_gradient(loss, lambda p, q: {"p": {"w": p["x"] ** 2}}, *point)) == ["p.w"]
    with pytest.raises(ValueError, match="several"):
        cg.check_gradient(loss, {"w": 1}, *point)


def test_a_module():
    def loss(layer, x):
        return layer(x).sum()

    report = cg.check_gradient(
        loss, lambda layer, x: {"weight": x[:, None], "bias": [-1]}, nn.Dense(2, 1), X
    )
    assert cg.check_gradient(loss, cg.grad(loss), nn.Dense(2, 1), X)
    assert report["weight"] and report["bias"].cause == "sign"


def test_data_passes_through_and_nothing_is_changed():
    def loss(w, labels, axes, kind):
        assert (labels.dtype.kind, axes, kind) == ("i", (0,), "sum")
        w *= 2
        return w[labels].sum(axes)

    def hand(w, labels, axes, kind):
        w[:] = 0
        return 2 * np.bincount(labels)

    w = W.copy()
    assert cg.check_gradient(loss, hand, w, [0, 1, 1], (0,), "sum")
    assert (w == W).all()


def test_float32_targets_sum_to_one_only_to_float32(rng):
    z, t = (
        rng.normal(size=(8, 5)).astype(np.float32),
        cg.softmax(rng.normal(size=(8, 5))).astype(np.float32),
    )

    def verdict(penalty):
        def loss(z, t):
            return penalty * np.sum(z**2) - np.sum(t * cg.log_softmax(z))

        return cg.check_gradient(loss, lambda z, t: cg.softmax(z) - t, z, t)["z"].cause

    assert [verdict(0), verdict(1e-6)] == [None, "missing_path"]


def test_a_table_read_by_column():
    table = pd.DataFrame({"x": X})
    assert cg.check_gradient(lambda w, t: np.sum(w * t["x"]), lambda w, t: t["x"], W, table)


def test_numbers_from_paper():
    def verdict(number, **options):
        return cg.check_gradient(np.sin, number, 1.0, options=cg.CheckOptions(**options)).verdict

    assert [verdict(0.5403), verdict(0.5404), verdict(0.5)] == ["pass", "fail", "fail"]
    assert [verdict(0.5, rtol=0.1), verdict(0.5403, rtol=1e-9)] == ["pass", "fail"]
    assert [cg.check_gradient(np.abs, slope, 0.0).verdict for slope in (0.5, 2)] == ["pass", "fail"]
    causes = [
        cg.check_gradient(lambda x: np.sin(x), n, 1.0)["x"].cause for n in (-0.5403, 1.081, 0.77)
    ]
    assert causes == ["sign", "factor", "unknown"]


@pytest.mark.parametrize("wrap", [lambda f: f, opaque], ids=["traced", "untraced"])
def test_symmetric(wrap):
    def log_det(S):
        return wrap(lambda S: 2 * np.log(np.diag(np.linalg.cholesky(S))).sum())(S)

    S, options = np.array([[2.0, 0.5], [0.5, 1.0]]), cg.CheckOptions(symmetric=["S"])
    assert cg.check_gradient(log_det, lambda S: np.linalg.inv(S), S=S, options=options)
    assert not cg.check_gradient(
        log_det, lambda S: np.linalg.inv(S) * np.eye(2), S=S, options=options
    )
    with pytest.raises(ValueError, match="not a symmetric"):
        cg.check_gradient(log_det, np.linalg.inv, np.tril(S), options=options)


def test_deltas_show_the_first_wrong_step():
    def net(w, x):
        a1 = cg.named(w * x, "a1")
        z = cg.named(cg.sigmoid(a1), "z")
        return np.sum(z**2)

    def hand(w, x):
        z = cg.sigmoid(w * x)
        return {"w": 2 * z * x, "a1": 2 * z, "z": 2 * z}

    report = cg.check_gradient(net, hand, W, X)
    assert report["z"] and report.first_wrong == "a1"
    assert str(report).startswith("w   fail   leaves out the derivative of sigmoid at a1")
    assert "first goes wrong at a1" in str(report)
    assert cg.check_gradient(net, lambda w, x: {"z": 2 * cg.sigmoid(w * x)}, W, X)


def test_a_step_named_in_a_loop_is_stacked():
    def power(x):
        for _ in range(3):
            x = cg.named(2 * x, "h")
        return x

    assert cg.check_gradient(power, {"h": [4, 2, 1]}, 1.0)


@pytest.mark.parametrize(
    ("function", "x", "words"),
    [
        (lambda x: x + np.random.default_rng().normal(), 1.0, "random"),
        (lambda x: np.log(x), -1.0, "domain"), (lambda x: math.log(x), -1.0, "domain"),
        (opaque(lambda x: round(x, 3)), 1.0, "noisy"),
        (opaque(lambda x: x + 0.1 * math.sin(1e13 * x)), 1.0, "noisy"),
        (opaque(lambda x: 1e20 + x), 1.0, "noisy"),
        (lambda x: x.sum(), np.zeros(0), "empty"),
        (lambda x: 1 / (1 + np.exp(x)), 1000.0, "NaN"),
    ],
)  # fmt: skip
def test_inconclusive(function, x, words):
    report = cg.check_gradient(function, lambda x: np.ones_like(x), x)
    assert (report.verdict, bool(report), report["x"].cause) == ("inconclusive", False, None)
    assert words in str(report)


@pytest.mark.parametrize(
    ("function", "hand", "error", "words"),
    [
        (f, lambda w, x: {"ww": x}, ValueError, "'ww' is not.*Did you mean 'w'"),
        (lambda w, x: float(w @ x), lambda w, x: {"ww": x}, ValueError, "'ww' is not"),
        (lambda w, x: w * x, lambda w, x: x, ValueError, r"scalar.*\(2,\)"),
        (lambda w, x: None, lambda w, x: x, ValueError, "f returned None"),
        (f, lambda w, x: None, ValueError, "nothing to check"),
        (f, lambda w, x: {}, ValueError, "nothing to check"),
        (f, lambda w, x: (x, x, x), ValueError, "3 gradients for 2"),
        (f, lambda w, x: "x", TypeError, "text"),
        (lambda w, x: w[5], lambda w, x: x, IndexError, "index 5"),
        (lambda w, x: len(w[0]), lambda w, x: x, TypeError, "len"),
        (f, lambda w, x: np.ones(3) + x, ValueError, "broadcast"),
    ],
)
def test_errors(function, hand, error, words):
    with pytest.raises(error, match=words):
        cg.check_gradient(function, hand, W, X)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: cg.CheckOptions(rtol=-1), "rtol"), (lambda: cg.CheckOptions(points=0.5), "points"),
        (lambda: cg.check_gradient(f, X, W, X, options={"rtol": 1}), "CheckOptions"),
        (lambda: cg.check_gradient(f, X, W, X, options=cg.CheckOptions(symmetric="S")), "'S' is not"),
        (lambda: cg.check_gradient(f, X), "needs the arguments"),
        (lambda: cg.check_gradient(lambda p: p["w"], {"p": {"v": 1}}, {"w": 1.0}), "'p.v' is not"),
        (lambda: cg.check_gradient(lambda p: p["w"], 1.0, {"w": 1.0}), "container"),
        (lambda: cg.check_gradient(f, X, W, X)["x"], "not checked"),
        (lambda: cg.check_backward(lambda x: None, lambda g, x: g, X), "None"),
        (lambda: cg.gradcheck(np.sin, X, order=3), "order"),
    ],
)  # fmt: skip
def test_bad_calls(call, words):
    with pytest.raises((TypeError, ValueError, KeyError), match=words):
        call()


def test_finite_differences_stay_inside_the_domain():
    assert cg.check_gradient(
        opaque(lambda x: math.sqrt(1 - x)), lambda x: -0.5 / math.sqrt(1 - x), 0.9999
    )
    assert np.isnan(cg.numerical_grad(math.sqrt)(0.0))


def test_report_in_pytest_and_in_a_notebook():
    with pytest.raises(AssertionError, match="w  fail   has the opposite sign"):
        cg.assert_gradient(f, lambda w, x: -(x**2), W, X)
    page = cg.check_gradient(lambda p: p["<b>"], {"<b>": 2}, {"<b>": 1.0})._repr_html_()
    assert "&lt;b&gt;" in page and "<b>" not in page


def test_check_backward_sees_what_ones_would_miss():
    def backward(g, x):
        s = cg.softmax(x)
        return s * (g - np.sum(g * s))

    assert cg.check_backward(cg.softmax, backward, X)
    assert not cg.check_backward(cg.softmax, lambda g, x: np.zeros(2), X)
    assert cg.check_backward(
        lambda w, x: (w * x, w), lambda g, w, x: (g[0] * x + g[1], g[0] * w), W, X
    )


def test_gradcheck():
    wrong_slope = cg.Op("cos", np.cos, lambda g, out, x: g * np.sin(x))
    sine = cg.Op("sin", np.sin, lambda g, out, x: g * wrong_slope(x))
    assert cg.gradcheck(sine, X) and not cg.gradcheck(sine, X, order=2)
    assert not cg.gradcheck(wrong_slope, 1)
    assert cg.gradcheck(lambda p, i: p["w"][i] ** 3, {"w": W}, np.array([0, 0]), order=2)
    assert cg.gradcheck(cg.relu, np.array([0.0, 1.0]), order=2)


def test_large_parameters_take_few_evaluations(rng):
    calls = []
    assert cg.gradcheck(lambda x: calls.append(1) or np.tanh(x), rng.normal(size=5000))
    assert len(calls) < 500


def test_numerical_grad():
    def g(p, k):
        return math.exp(p["a"] * k) + 1e-9 * math.sin(p["b"][0])

    by_p, by_k = cg.numerical_grad(g, (0, 1))({"a": 1e-6, "b": [2]}, 1e6)
    assert_allclose([by_p["a"], by_k], [1e6 * math.e, 1e-6 * math.e], rtol=1e-9)
    assert_allclose(by_p["b"], [1e-9 * math.cos(2)], rtol=1e-3)


SYMMETRIC = np.array([[2.0, 0.5], [0.5, 1.0]])


def test_a_formula_for_symmetric_matrices_gets_both_readings():
    def log_det(S):
        return np.linalg.slogdet(S)[1]

    report = cg.check_gradient(log_det, np.linalg.inv, SYMMETRIC)
    assert (
        report.verdict == "inconclusive"
        and "symmetric=['S']" in str(report)
        and "transpose" in str(report)
    )
    assert (
        cg.check_gradient(log_det, np.linalg.inv, SYMMETRIC + np.tri(2))["S"].cause == "transposed"
    )
    assert cg.check_gradient(log_det, lambda S: 2 * np.linalg.inv(S), SYMMETRIC).verdict == "fail"
    assert cg.check_gradient(
        lambda S: 2 * np.log(np.diag(np.linalg.cholesky(S))).sum(), np.linalg.inv, SYMMETRIC
    )


def test_a_transposed_gradient_at_zero_weights_still_fails():
    report = cg.check_gradient(
        lambda M: np.tanh(W @ M @ X),
        lambda M: np.outer(X, W) / np.cosh(W @ M @ X) ** 2,
        np.zeros((2, 2)),
    )
    assert report["M"].cause == "transposed"


@pytest.mark.parametrize(("weights", "data"), [(1e-6, 1), (1e-12, 1), (1, 1e-7)])
def test_tiny_inputs_do_not_hide_a_missing_slope(weights, data):
    def loss(w, x):
        return np.sum(np.tanh(w * x) * [1, 2])

    def clipped(w, x):
        return np.sum(np.clip(np.sin(w * x), -0.01, 0.01))

    point = weights * W, data * X
    assert cg.check_gradient(loss, lambda w, x: x * [1, 2], *point)["w"].cause == "missing_factor"
    assert cg.check_gradient(loss, lambda w, x: x * [1, 2] * (1 - np.tanh(w * x) ** 2), *point)
    assert cg.check_gradient(
        clipped, lambda w, x: x * np.cos(w * x), *point
    )  # right on this branch


@pytest.mark.parametrize(
    ("function", "hand"),
    [(lambda x: 1e6 * x[0] + x[1], lambda x: np.float32([1e6, -0.5])), (lambda x: 1e6 * x[0] + x[1], np.float32([1e6, -0.5])),
     (lambda x: 1e6 + 1e-9 * np.sum(x**2), lambda x: np.zeros(2)), (opaque(lambda x: 1e6 + 1e-12 * math.fsum(x**2)), lambda x: np.zeros(2))],
)  # fmt: skip
def test_a_large_number_nearby_excuses_nothing(function, hand):
    assert not cg.check_gradient(function, hand, W)


def test_a_written_out_sigmoid_is_blamed_as_a_whole():
    def sig(z):
        return 1 / (1 + np.exp(-z))

    def inline(z, t):
        return np.sum((t - 1 / (1 + np.exp(-z))) ** 2) / 2

    for loss, words in [
        (lambda z, t: np.sum((t - sig(z)) ** 2) / 2, "of sig"),
        (inline, "of `1 / (1 + np.exp(-z))`"),
    ]:
        assert words in cg.check_gradient(loss, lambda z, t: sig(z) - t, W, X)["z"].summary


def test_an_epsilon_is_named():
    def check(epsilon, **options):
        def loss(z):
            return -np.log(cg.softmax(z)[0] + epsilon)

        return cg.check_gradient(
            loss,
            lambda z: cg.softmax(z) - [1, 0],
            options.pop("z", W),
            options=cg.CheckOptions(**options),
        )["z"]

    assert (check(1e-7).verdict, check(1e-7).summary) == ("pass", "is right but for the 1e-7")
    assert check(1e-7, rtol=1e-9).cause == check(1e-7, z=[0.0, 15.0]).cause == "epsilon"
    near = cg.check_gradient(lambda x: x @ x, lambda x: 2.000001 * x, W)["x"]
    assert near.summary.startswith("is 1.0000005 times")


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are evaluated at once")
def test_annotations_that_cannot_be_evaluated():
    def square(x: Unimported):  # noqa: F821
        return x * x

    assert cg.check_gradient(square, lambda x: 2 * x, 1.0)["x"] and cg.trace(square, 1.0)(3.0) == 9


def test_a_function_may_be_claimed_as_its_own_derivative():
    assert cg.check_gradient(np.exp, np.exp, 1.0).verdict == "pass"
    assert cg.check_gradient(np.sin, np.sin, 1.0).verdict == "fail"
