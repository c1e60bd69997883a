from collections import namedtuple

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose
from numpy.testing import assert_array_equal as equal

import chaingrad as cg
from chaingrad import nn

Pair = namedtuple("Pair", "a b")


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def test_against_scipys_rosenbrock(rng):
    x, p = rng.normal(size=(2, 5))
    assert_allclose(cg.grad(rosenbrock)(x), scipy.optimize.rosen_der(x))
    assert_allclose(cg.hessian(rosenbrock)(x), scipy.optimize.rosen_hess(x))
    assert_allclose(
        cg.jvp(cg.grad(rosenbrock), (x,), (p,))[1], scipy.optimize.rosen_hess_prod(x, p)
    )
    both, hessian = cg.value_and_grad(rosenbrock), cg.hessian(rosenbrock)
    result = scipy.optimize.minimize(both, [0, 0], jac=True, hess=hessian, method="trust-exact")
    assert_allclose(result.x, 1, atol=1e-4)


def test_levels_are_not_confused():
    assert cg.grad(lambda x: x * cg.grad(lambda y: x + y)(1.0))(1.0) == 1
    assert cg.grad(lambda x: cg.grad(lambda y: x * y * y)(x))(3.0) == 12
    assert cg.jvp(lambda x: x * cg.jvp(lambda y: x + y, (1.0,), (1.0,))[1], (1.0,), (1.0,))[1] == 1


def test_a_pullback_is_differentiable_at_a_zero_cotangent():
    _, pullback = cg.vjp(lambda x: 3 * x, np.ones(2))
    equal(cg.jacobian(lambda u: pullback(u)[0])(np.zeros(2)), 3 * np.eye(2))


def test_numpy_comes_back_and_grads_are_left_alone():
    w = cg.Value([1.0, 2.0])
    with cg.no_grad():
        value, gradient = cg.value_and_grad(lambda x: np.sum(w * x))(np.ones(2))
    assert (type(value), type(gradient)) == (np.float64, np.ndarray)
    equal([gradient, w.grad], [[1, 2], [0, 0]])


def test_a_value_argument_keeps_its_graph():
    x = cg.Value(2.0)
    (cg.grad(lambda x: x**3)(x) * x).backward()
    assert x.grad == 36


def test_results_own_their_memory():
    x = np.ones(2)
    a, b = cg.grad(lambda a, b: np.sum(a + b), (0, 1))(x, x)
    out, pullback = cg.vjp(np.exp, x)
    a += 1
    out[:] = x[:] = 0
    equal([b, pullback([1, 1])[0]], [[1, 1], [np.e, np.e]])


def test_nests():
    nest = {
        "pair": Pair(2.0, np.float32([1, 2])),
        "list": [3, 4],
        "none": None,
        "unused": [np.ones(2), 1.0],
    }
    g = cg.grad(lambda p: p["pair"].a * p["pair"].b.sum() + p["list"][0] * p["list"][1])(nest)
    assert (g["pair"].a, g["list"], g["none"], g["unused"][1]) == (3, [4, 3], None, 0)
    equal(g["pair"].b, np.float32([2, 2]), strict=True)
    direction = {"b": 1.0, "a": 0.0}
    assert cg.jvp(lambda p: {"y": p["a"] * p["b"]}, ({"a": 2.0, "b": 3.0},), (direction,))[1] == {
        "y": 2
    }
    assert cg.vjp(lambda x: (x, 2 * x), 1.0)[1]((1.0, 1.0)) == (3,)


def test_a_list_of_numbers_is_an_array():
    assert cg.grad(lambda x: np.sum(x**2))([[1, 2], [3, 4]]) == [[2, 4], [6, 8]]


@pytest.mark.parametrize("rows", [1, 9], ids=["reverse", "forward"])
def test_jacobian_blocks(rows, rng):
    x, w = rng.normal(size=(rows, 2)), rng.normal(size=2)
    by_w, by_b = cg.jacobian(lambda w, b: x @ w + b, (0, 1))(w, 1.0)
    equal(by_w, x)
    equal(by_b, np.ones(rows))
    assert cg.jacobian(lambda w: np.zeros((rows, 2)))(np.ones((0, 3))).shape == (rows, 2, 0, 3)
    equal(cg.jacobian(lambda w: np.ones(rows))(w), np.zeros((rows, 2)))


def test_jacobian_takes_the_cheaper_mode():
    calls = []
    counted = cg.Op("counted", np.positive, lambda g, out, x: calls.append(1) or g)
    cg.jacobian(lambda x: counted(x * np.ones(100)))(1.0)
    cg.jacobian(lambda x: counted(x).sum())(np.ones(100))
    assert len(calls) == 2


def test_modules(rng):
    model, x = nn.MLP([2, 3, 1], "tanh", seed=0), rng.normal(size=(4, 2))
    gradient = cg.grad(lambda m: m(x).sum())(model)
    assert not model.layers[0].weight.grad.any()
    model(x).sum().backward()
    for g, p in zip(gradient.parameters(), model.parameters(), strict=True):
        equal(g, p.grad, strict=True)
    vector, rebuild = cg.flatten(model)
    equal(cg.grad(lambda v: rebuild(v)(x).sum())(vector), cg.flatten(gradient)[0])


def test_a_rebuilt_model_is_independent_and_works(rng):
    model = nn.Sequential(
        [nn.Dense(2, 3), nn.BatchNorm(3), nn.Dense(3, 1, "sigmoid")], seed=0
    ).eval()
    x, y = rng.normal(size=(8, 2)), np.arange(8) % 2
    vector, rebuild = cg.flatten(model)
    twin, before = rebuild(vector), model.predict(x)
    vector[:] = 0
    assert type(twin.layers[0].weight) is type(twin(x)) is np.ndarray
    twin.save("twin.safetensors")
    equal(nn.load("twin.safetensors").predict(x), before)
    assert twin.evaluate(x, y, loss="binary_cross_entropy") == model.evaluate(
        x, y, loss="binary_cross_entropy"
    )
    twin.fit(x, y, loss="mse", epochs=2, verbose=False)
    assert (twin.predict(x) != before).all()
    equal(model.predict(x), before)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: cg.grad(np.sin)(np.ones(2)), "cg.jacobian"),
        (lambda: cg.grad(lambda x: None)(1.0), "0 results"),
        (lambda: cg.grad(np.sin, 1)(1.0), "argnums"),
        (lambda: cg.grad(np.add, (0, 0))(1.0, 1.0), "argnums"),
        (lambda: cg.grad(np.sin)("a"), "text"),
        (lambda: cg.jvp(np.sin, np.ones(2), np.ones(2)), "tuples"),
        (lambda: cg.jvp(np.sin, (np.ones(2),), (np.ones(3),)), r"shape \(3,\)"),
        (lambda: cg.vjp(np.sin, 1.0)[1]({"a": 1}), "parts"),
        (lambda: cg.flatten([np.ones(2)])[1](np.ones(3)), r"shape \(2,\)"),
        (lambda: cg.jacobian(np.sin)(np.ones(100_000)), "cg.jvp"),
        (lambda: cg.hessian(np.sum)(np.ones(100_000)), "cg.jvp"),
    ],
)
def test_errors(call, words):
    with pytest.raises((TypeError, ValueError, MemoryError), match=words):
        call()
