"""chaingrad's own functions, inside a derivative or a recording: the right number or an error."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import chaingrad as cg
from chaingrad import nn

X = np.random.default_rng(0).normal(size=(4, 3))


def new_model():
    return nn.Sequential([nn.Dense(3, 2, "tanh"), nn.Dropout(0.5), nn.Dense(2, 1)], seed=0)


MODEL = new_model()


def by_setting_data(a):
    MODEL.layers[2].bias.data = a
    return MODEL(X).sum()


def by_backward(a, seed=None):
    w = cg.Value(3.0)
    (w * w * (a if seed is None else 1)).backward(seed)
    return a * w.grad


@pytest.mark.parametrize("transform", [cg.grad, lambda f: lambda a: cg.trace(cg.grad(f), a)])
@pytest.mark.parametrize(
    ("f", "words"),
    [
        (by_setting_data, "Setting .data"),
        (by_backward, r"backward\(\) gives plain"),
        (lambda a: MODEL.predict(a * X).sum(), "Call the model itself"),
        (lambda a: MODEL.evaluate(a * X, X[:, 0], loss="mse")["loss"], "Call the model itself"),
        (lambda a: MODEL.evaluate(X, a * X[:, 0], loss="mse")["loss"], "plain numbers"),
        (cg.numerical_grad(np.sin), "numerical_grad"),
        (lambda a: cg.numerical_grad(lambda b: a * b)(1.0), "numerical_grad"),
        (lambda a: cg.derive(lambda b: a * b, 1.0)(1.0), "derive"),
        (lambda a: np.linalg.norm(a * X[0], a), "float"),
    ],
)  # fmt: skip
def test_what_gives_plain_numbers_refuses_to_drop_a_gradient(f, words, transform):
    with pytest.raises((TypeError, ValueError), match=words):
        transform(f)(2.0)


def test_a_seed_is_not_dropped():
    with pytest.raises(TypeError, match=r"backward\(\) gives plain"):
        cg.grad(lambda a: by_backward(a, seed=a))(2.0)


def test_predict_is_a_constant_only_under_no_grad():
    def loss(model):
        with cg.no_grad():
            target = model.predict(X) + 1
        return nn.mse(model(X), target)

    model = new_model().eval()
    assert_allclose(cg.grad(loss)(model).layers[2].bias, [-2])
    with pytest.raises(TypeError, match=r"under cg\.no_grad"):
        cg.grad(lambda m: m.predict(X).sum())(model)


def test_predict_is_traced_and_mapped():
    model = new_model()
    program, scaled = cg.trace(model.predict, X), cg.trace(lambda a: a * model.predict(X), 1.0)
    model.layers[2].bias.data += 1
    assert_allclose(program(2 * X), model.predict(2 * X))
    assert_allclose(scaled(3.0), 3 * model.predict(X))
    assert_allclose(cg.vmap(model.predict)(X), model.predict(X))
    with pytest.raises(TypeError, match="evaluate gives plain numbers"):
        cg.trace(lambda: model.evaluate(X, X[:, 0], loss="mse"))


def test_flatten_keeps_the_graph():
    def vector(a):
        return cg.flatten({"a": a, "b": 1.0})[0]

    assert_allclose(cg.grad(lambda a: np.sum(vector(a) ** 2))(X), 2 * X)
    assert_allclose(cg.trace(vector, X)(2 * X), vector(2 * X))
    assert_allclose(cg.vmap(vector)(X), list(map(vector, X)))
    in_a_thread = cg.trace(lambda a: ThreadPoolExecutor(1).submit(vector, a).result(), X)
    assert_allclose(in_a_thread(2 * X), vector(2 * X))
    assert type(vector(cg.Value(X))) is np.ndarray


def test_a_formula_is_a_function_like_any_other():
    def f(w):
        return np.sum(np.sin(w) * w[[0, 0, 1]])

    formula = cg.derive(f, X[0])
    assert_allclose(cg.jacobian(formula)(X[1]), cg.hessian(f)(X[1]))
    assert_allclose(cg.trace(formula, X[0])(X[1]), cg.grad(f)(X[1]))
    assert_allclose(cg.vmap(formula)(X), list(map(cg.grad(f), X)))


def test_vmap_loops_over_what_gives_plain_numbers():
    def passes(x):
        return float(bool(cg.check_gradient(np.abs, np.ones_like, x)))

    assert_allclose(cg.vmap(cg.numerical_grad(np.sin))(X[0]), np.cos(X[0]))
    assert cg.vmap(passes)(np.array([1.0, -1.0])).tolist() == [1, 0]
