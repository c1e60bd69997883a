"""The forms that a function, its arguments and a derivation may take."""

import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import chaingrad as cg
from chaingrad import nn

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


def test_a_table_read_by_column():
    table = pd.DataFrame({"x": X})
    assert cg.check_gradient(lambda w, t: np.sum(w * t["x"]), lambda w, t: t["x"], W, table)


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


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are evaluated at once")
def test_annotations_that_cannot_be_evaluated():
    def square(x: Unimported):  # noqa: F821
        return x * x

    assert cg.check_gradient(square, lambda x: 2 * x, 1.0)["x"] and cg.trace(square, 1.0)(3.0) == 9


def test_a_function_may_be_claimed_as_its_own_derivative():
    assert cg.check_gradient(np.exp, np.exp, 1.0).verdict == "pass"
    assert cg.check_gradient(np.sin, np.sin, 1.0).verdict == "fail"
