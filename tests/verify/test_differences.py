"""Checks by finite differences."""

import math

import numpy as np
from numpy.testing import assert_allclose

import chaingrad as cg
from tests.verify.derivations import opaque
from tests.verify.test_check import W, X


def test_finite_differences_stay_inside_the_domain():
    assert cg.check_gradient(
        opaque(lambda x: math.sqrt(1 - x)), lambda x: -0.5 / math.sqrt(1 - x), 0.9999
    )
    assert np.isnan(cg.numerical_grad(math.sqrt)(0.0))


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
