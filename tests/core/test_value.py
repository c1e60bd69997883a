import copy
import decimal
import fractions
import math
import operator
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.special
from numpy.testing import assert_array_equal as equal

import chaingrad as cg
from chaingrad import Value

READ_ONLY = np.array([1.0, 3.0])
READ_ONLY.setflags(write=False)
FORMS = [
    [1, 3], (1.0, 3.0), range(1, 4, 2), np.array([1, 3], np.uint8), np.array([1.0, 0, 3])[::2],
    READ_ONLY, np.array([1, 3], ">f8"), pd.Series([1, 3], index=[7, 5]), pd.array([1, 3], "Int64"),
    [fractions.Fraction(1), decimal.Decimal(3)],
]  # fmt: skip


@pytest.mark.parametrize("data", FORMS, ids=lambda data: type(data).__name__)
def test_input_as_users_have_it(data):
    x = Value(data)
    np.sum(x**2 / 4 + x * data + data * x).backward()
    equal(x.grad, np.array([2.5, 7.5]), strict=True)


@pytest.mark.parametrize(
    ("data", "words"),
    [("3", "text"), (["a"], "text"), (1j, "complex"), (None, "None"), ([1, None], "None"),
     ([[1], [2, 3]], "ragged"), (np.ma.array([1, 2], mask=[0, 1]), "masked"), ({1: 2}, "dict")],
)  # fmt: skip
def test_bad_data_is_named(data, words):
    for use in (Value, lambda x: Value([1.0, 2.0]) * x, cg.sigmoid):
        with pytest.raises((TypeError, ValueError), match=words):
            use(data)


def test_types():
    assert Value(True).dtype == np.float64
    assert (Value(np.float32(1)) * 2.0 + 1).dtype == np.float32
    x = Value(2)
    assert (type(x.data), type(x.grad), x.shape, x.ndim, x.size) == (
        np.float64,
        np.float64,
        (),
        0,
        1,
    )
    single, double = Value(np.ones(2, np.float32)), Value([1.0, 2.0])
    (single * double).sum().backward()
    assert (single.grad.dtype, double.grad.dtype) == (np.float32, np.float64)


@pytest.mark.parametrize(
    "left", [2, 2.0, np.float64(2), np.int64(2), np.float32(2), np.full(2, 2.0)]
)
@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "pow", "mod", "floordiv"])
def test_numpy_on_the_left(left, name):
    result = getattr(operator, name)(left, Value(3.0))
    assert isinstance(result, Value)
    equal(result.data, getattr(operator, name)(left, np.float64(3)))


def test_methods_are_numpys_functions():
    data = np.array([[[1.0, 3.0], [2.0, 0.5]]])
    for name in ("exp", "log", "tanh", "sqrt", "squeeze"):
        equal(getattr(Value(data), name)().data, getattr(np, name)(data))
    assert (Value(data).argmin(), Value(data).all(), Value(-1).relu().data) == (3, True, 0)
    m = Value(np.eye(2) * 2)
    m @= m
    equal(m.data, np.eye(2) * 4)


def test_scalars_follow_ieee():
    with np.errstate(all="ignore"):
        assert (1 / Value(0.0)).data == np.inf
        assert np.isnan((Value(-8.0) ** 0.5).data)


def test_comparison_and_identity():
    a, b = Value(1.0), Value(1.0)
    assert type(a == b) is np.bool_ and a == b
    assert len({a, b}) == 2
    assert a not in (None, "a")
    assert a and not Value(0.0)


def test_text_forms():
    v = Value(1 / 3, name="v")
    assert f"{v:.3f}" == "0.333"
    assert f"{Value([1, 2]):.1f}" == "[1.0 2.0]"
    (2 * v).backward()
    assert f"{v}" == "Value(data=0.33333333, grad=2., name='v')"
    assert (v.item(), Value([1, 2]).tolist(), round(v, 1).data) == (1 / 3, [1, 2], 0.3)


@pytest.mark.parametrize(
    ("cut", "advice"),
    [
        (float, "item"), (int, "item"), (math.exp, "np.exp"), (np.asarray, "np.stack"),
        (lambda v: np.array([v, v]), "np.stack"), (lambda v: np.mean([v, v]), "np.stack"),
        (lambda v: np.ones(2).dot(v), "@"), (lambda v: operator.iadd(np.ones(2), v), "array = array"),
        (np.unwrap, "np.unwrap.*cg.Op"), (scipy.special.j0, "j0.*cg.Op"), (np.subtract.reduce, "reduce"),
        (lambda v: np.sum(v, initial=1), "initial"), (lambda v: np.exp(v, where=False), "where"),
        (lambda v: v.astype(complex), "complex"), (lambda v: operator.setitem(v, 0, 1), r"at\[i\].set"),
        (Value, "cut"), (np.ma.exp, "cut"), (np.ma.array([1.0]).__mul__, "cut"), (len, "scalar"), (list, "scalar"), (range, "integer"),
        (lambda v: np.pad(v[None], 1, "mean"), "mean"),
    ],
)  # fmt: skip
def test_cutting_the_graph_raises(cut, advice):
    with pytest.raises(TypeError, match=advice):
        cut(Value(2.0))


def test_assigning_into_an_array_raises():
    with pytest.raises((TypeError, ValueError)):
        np.zeros(2)[0] = Value(1.0)


def test_a_constant_converts_freely():
    c = Value([1.0, 5.0, 2.0], requires_grad=False)
    assert (float(c[0]), np.trim_zeros(c)[2], np.sum(c, initial=1)) == (1, 2, 9)
    np.asarray(c)[0] = 9
    assert c.data[0] == 1
    equal(np.where(Value([0.0, 2.0]))[0], [1])


def test_updates():
    for start in (1.0, np.ones(2)):
        p = same = Value(start)
        np.sum(p * p).backward()
        p.data -= 0.1 * p.grad
        with cg.no_grad():
            p -= 0.1 * p.grad
            p *= 2
            p /= 2
        assert p is same
        np.testing.assert_allclose(p.data, 0.6 * start)
        with pytest.raises(RuntimeError, match=r"p.data -= .*no_grad"):
            p -= 0.1 * p.grad


def test_augmented_assignment_otherwise_rebinds():
    total = start = Value(0.0)
    total += Value(2.0)
    total **= 2
    assert (start.data, total.data) == (0, 4)
    with cg.no_grad():
        result = kept = start + 1
        result += 1
        grown = Value(0.0)
        grown += np.ones(2)
    assert (kept.data, result.data, grown.shape) == (1, 2, (2,))


def test_writing_to_data_takes_effect_or_raises():
    p = Value([1.0, 2.0])
    flat = p.data.ravel()
    p.data[0] = 5
    assert p.sum().data == 7
    flat[1] = 0
    assert p.sum().data == 5
    with pytest.raises(ValueError, match="read-only"):
        (p * 2).data[0] = 1
    with pytest.raises(ValueError, match="leaf"):
        (p * 2).data = 1
    with pytest.raises(ValueError, match=r"shape \(3,\)"):
        p.data = np.ones(3)


def test_grad_can_be_assigned():
    p = Value(np.ones(2, np.float32))
    p.grad = 3
    p.grad[0] = 1
    p.sum().backward()
    equal(p.grad, np.float32([2, 4]), strict=True)
    p.zero_grad()
    equal(p.grad, [0, 0])


def test_copies():
    p = Value([1.0, 2.0], name="p")
    y = p.sum()
    y.backward()
    for twin in (copy.copy(p), copy.deepcopy(p), pickle.loads(pickle.dumps(p))):
        twin.data[0] = twin.grad[0] = 7
        assert (twin.name, twin.requires_grad, p.data[0], p.grad[0]) == ("p", True, 1, 1)
    with pytest.raises(RuntimeError, match="unpickled"):
        pickle.loads(pickle.dumps(y)).backward()
    assert cg.grad(lambda x: copy.deepcopy(x) ** 2)(3.0) == 6


def test_named():
    array = np.ones(2)
    assert cg.named(array, "a") is array
    w = Value(2.0, name="w")
    again = cg.named(w, "other")
    (again * 3).backward()
    assert (w.name, again.name, w.grad, again.grad) == ("w", "other", 3, 3)
