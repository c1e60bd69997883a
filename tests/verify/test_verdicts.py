"""Verdicts where a tolerance or a reading could mislead."""

import math

import numpy as np
import pytest

import chaingrad as cg
from tests.verify.derivations import opaque
from tests.verify.test_check import W, X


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
