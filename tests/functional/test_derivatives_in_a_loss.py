"""A derivative is a Value whenever it depends on one, and NumPy otherwise."""

import copy
import functools
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import chaingrad as cg
from chaingrad import Value, nn


def in_a_thread(f, *args):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(f, *args).result()


# Each is the slope of w x² at 3, which is 6 w.
SLOPES = {
    "closure": lambda w: cg.grad(lambda x: w * x**2)(3.0),
    "dict argument": lambda w: cg.grad(lambda x, p: p["w"] * x**2)(3.0, {"w": w}),
    "same dict": lambda w: cg.grad(lambda p: p["w"] * p["x"] ** 2)({"w": w, "x": 3.0})["x"],
    "keyword": lambda w: cg.grad(lambda x, w: w * x**2)(3.0, w=w),
    "value_and_grad": lambda w: cg.value_and_grad(lambda x: w * x**2)(3.0)[1],
    "its value": lambda w: cg.value_and_grad(lambda x: 2 * w * x)(3.0)[0],
    "jacobian": lambda w: cg.jacobian(lambda x: w * x**2)(3.0),
    "forward jacobian": lambda w: cg.jacobian(lambda x: w * x**2 * np.ones(9))(3.0)[4],
    "hessian": lambda w: cg.hessian(lambda x: w * x**3 / 3)(3.0),
    "jvp": lambda w: cg.jvp(lambda x: w * x**2, (3.0,), (1.0,))[1],
    "tangent": lambda w: cg.jvp(lambda x: x**2, (3.0,), (w,))[1],
    "vjp": lambda w: cg.vjp(lambda x: w * x**2, 3.0)[1](1.0)[0],
    "cotangent": lambda w: cg.vjp(lambda x: x**2, 3.0)[1](w)[0],
    "thread inside": lambda w: cg.grad(lambda x: in_a_thread(lambda: w * x**2))(3.0),
    "thread outside": lambda w: in_a_thread(cg.grad(lambda x: w * x**2), 3.0),
}


@pytest.mark.parametrize("name", SLOPES)
def test_a_slope_inside_a_loss(name):
    def loss(w):
        return SLOPES[name](w) ** 2 + w

    w = Value(2.0)
    loss(w).backward()
    assert w.grad == cg.grad(loss)(2.0) == cg.trace(cg.grad(loss), 1.0)(2.0) == 145
    assert type(SLOPES[name](2.0)) is np.float64
    if "thread" not in name:
        with cg.no_grad():
            assert type(SLOPES[name](w)) is np.float64


def test_what_depends_on_no_value_is_numpy():
    w, frozen = Value(2.0), Value(2.0, requires_grad=False)
    value, slope = cg.value_and_grad(lambda x: x**2 + w)(3.0)
    assert isinstance(value, Value) and type(slope) is np.float64
    assert type(cg.grad(lambda x: frozen * x**2)(3.0)) is np.float64
    assert type(cg.grad(lambda x: x * cg.grad(lambda y: x * y * y)(1.0))(1.0)) is np.float64


def test_a_gradient_by_a_module_is_plain_unless_an_outer_grad_runs():
    layer, w = nn.Dense(1, 1, init="zeros"), Value(2.0)

    def slope(w):
        return cg.grad(lambda m: np.sum(w**2 * m(np.ones(1))))(layer).bias

    assert type(slope(w)) is np.ndarray
    assert type(cg.value_and_grad(lambda m: m(np.ones(1)).sum())(layer)[0]) is np.float64
    assert cg.grad(lambda w: slope(w)[0])(3.0) == 6
    assert cg.grad(lambda w: in_a_thread(slope, w)[0])(3.0) == 6


class Gained(nn.Module):
    def __init__(self, make):
        self.gain = Value(2.0)
        self.scale = make(self)

    def times(self, x):
        return self.gain * x

    def forward(self, x):
        return self.scale(x)


def through_a_namespace(module):
    module.parts = SimpleNamespace(gain=module.gain)
    return lambda x: module.parts.gain * x


@pytest.mark.parametrize(
    "make",
    [lambda m: lambda x: m.gain * x, lambda m: lambda x, gain=m.gain: gain * x, through_a_namespace,
     lambda m: functools.partial(np.multiply, m.gain), lambda m: functools.partial(Gained.times, m),
     lambda m: cg.grad(lambda x: m.times(x) * x / 2), lambda m: eval("lambda x: m.gain * x", {"m": m})],
)  # fmt: skip
def test_a_function_in_a_module_follows_its_copy(make):
    model = Gained(make)
    assert cg.grad(lambda m: m(3.0))(model).gain == 3
    assert cg.flatten(model)[1](np.array([5.0]))(3.0) == 15
    twin = copy.deepcopy(model)
    twin.gain.data = 7
    assert (twin(3.0).data, model(3.0).data) == (21, 6)


def test_a_copy_made_inside_grad_is_independent():
    model = nn.Dense(1, 1, init="zeros")

    def f(x):
        twin = copy.deepcopy(model)
        twin.weight.data += 4
        return twin(x).sum()

    assert cg.grad(f)(np.ones(1)).data == 4 and model.weight.data == 0


def test_a_variable_cannot_be_changed_behind_the_graph():
    with pytest.raises(ValueError, match="leaf"):
        cg.grad(lambda x: setattr(copy.copy(x), "data", 0))(1.0)


def test_a_matrix_is_not_taken_for_an_array():
    matrix, v = np.array([[1.0, 2], [3, 4]]).view(np.matrix), Value(np.ones((2, 2)))
    for use in (lambda: matrix * v, lambda: v * matrix, lambda: np.dot(matrix, v),
                lambda: cg.grad(np.sum)(matrix), lambda: cg.trace(np.sum, matrix)):  # fmt: skip
        with pytest.raises(TypeError, match=r"np\.matrix"):
            use()

    def f(m):
        return np.sum(m * m)

    assert_allclose(cg.numerical_grad(f)(matrix), [[7, 11], [9, 13]])
    assert cg.check_gradient(f, lambda m: m.sum(0).T + m.sum(1).T, matrix)
    assert not cg.check_gradient(f, lambda m: 2 * m, matrix)
