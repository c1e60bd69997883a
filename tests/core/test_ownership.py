"""Nothing that a user does later can change a gradient, and nothing that we do changes their data."""

import itertools
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal as equal

import chaingrad as cg
from chaingrad import Value
from tests.core.test_backward import peak_memory


@pytest.mark.parametrize("wrap", [lambda a: a, lambda a: [a], lambda a: SimpleNamespace(a=a)])
@pytest.mark.parametrize("by_keyword", [True, False])
def test_an_ops_setting_is_that_of_the_pass_that_ran(wrap, by_keyword):
    def read(by):
        return by[0] if isinstance(by, list) else getattr(by, "a", by)

    scale = cg.Op("index", lambda x, by: x * read(by), lambda g, out, x, by: g * read(by))
    x, by = Value([1.0, 2.0]), np.array([3.0, 4.0])
    y = scale(x, by=wrap(by)) if by_keyword else scale(x, wrap(by))
    by[:] = 0
    y.sum().backward()
    equal(x.grad, [3, 4])


def test_an_op_that_writes_or_reuses_memory_disturbs_nothing():
    buffer = np.zeros(2)

    def square(x):
        x *= x
        buffer[:] = x
        return buffer

    op, x = (
        cg.Op("square", square, lambda g, out, x: np.multiply(2 * g, x, out=buffer)),
        Value([2.0, 3.0]),
    )
    y = op(x) * op(x + 1)
    y.sum().backward()
    equal([x.data, y.data, x.grad], [[2, 3], [36, 144], [60, 168]])


def test_an_ops_forward_may_leave_notes_for_its_rule():
    def forward(x, notes):
        notes["slope"] = np.cos(x)
        return np.sin(x)

    sine = cg.Op("sine", forward, lambda g, out, x, notes: g * notes["slope"])
    assert cg.grad(lambda x: sine(x, notes={}))(0.0) == 1


@pytest.mark.parametrize(
    "write",
    [
        lambda p: np.add.at(p, 0, 5),
        lambda p: np.copyto(p, 5),
        lambda p: np.add(p, 5, out=p),
        lambda p: np.put(p, 0, 5),
    ],
)
def test_numpy_cannot_write_into_a_graph(write):
    p = Value([1.0, 2.0])
    y = np.sum(p * p)
    with cg.no_grad(), pytest.raises((TypeError, ValueError)):
        write(p)
    y.backward()
    equal(p.grad, [2, 4])


@pytest.mark.parametrize("start", [1.0, [1.0, 1.0]])
def test_threads_add_into_one_leaf(start):
    w, interval = Value(start), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: (np.sum(w) * 1).backward() or w.grad, range(4000)))
    finally:
        sys.setswitchinterval(interval)
    equal(w.grad, 4000)


@pytest.mark.parametrize("holds_on", [False, True])
def test_an_updated_leaf_is_not_copied_at_each_use(holds_on):
    v = Value(np.eye(200))
    v.data -= 0.5
    handle = v.data if holds_on else None

    def run():
        h = Value(np.ones(200))
        for i in range(40):
            h = np.tanh(v.T @ h + v[i] + v[1:].sum())

    assert peak_memory(run) < 3 * 200 * 200 * 8
    del handle


def test_a_view_of_the_data_outlives_the_array_that_was_lent():
    p = Value(np.ones((2, 2)))
    column = p.data[:, 0]
    first = p.sum()
    column[:] = 3
    assert (first.data, p[0, 0].data, p.sum().data) == (4, 3, 8)


def test_the_short_cut_for_scalars_changes_only_speed():
    def gradients(backward):
        a, b = Value(0.7), Value(-1.3)
        middle = np.tanh(a * b - 2) / (np.float64(1) + b**2)
        y = middle * middle + 3**a - a**0 + np.sqrt(cg.relu(b)) * 2
        for _ in range(2):
            backward(y)
        return a.grad, b.grad, middle.grad

    assert gradients(lambda y: y.backward()) == gradients(Value.backward)


@pytest.mark.parametrize("needs_guard", [False, True])
def test_no_two_gradients_share_memory(needs_guard):
    def loss(a, b, c):
        middle = a + b + c.T[0]
        return np.sum(np.where(middle > 0, np.log(middle), 0)), middle

    args = [np.array([1.0 - needs_guard, 2]), np.zeros(2), np.zeros((2, 1))]
    values = list(map(Value, args))
    with np.errstate(all="ignore"):
        (result, middle), found = loss(*values), cg.grad(lambda *xs: loss(*xs)[0], (0, 1, 2))(*args)
    result.backward()
    for gradients in (found, [value.grad for value in (*values, middle)]):
        assert all(g.flags.writeable and g.ravel()[1] == 0.5 for g in gradients)
        assert not any(np.shares_memory(g, h) for g, h in itertools.combinations(gradients, 2))


@pytest.mark.parametrize("f", [lambda x: x, lambda x: x + 1])
def test_a_gradient_is_not_its_seeds_own_array(f):
    seed, (_, pullback) = Value([3.0, 4.0]), cg.vjp(f, np.ones(2))
    with cg.no_grad():
        pullback(seed)[0][:] = 0
    equal(seed.data, [3, 4])


def test_a_slices_ends_are_those_of_the_pass_that_ran():
    v, start = Value([1.0, 2.0, 3.0]), np.array(0)
    y = v[start::3].sum() + v[None, start::3].sum()
    start += 1
    y.backward()
    equal(v.grad, [2, 0, 0])
