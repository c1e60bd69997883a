"""A run that is dropped leaves no effect, and none is repeated."""

import math
import random
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from numpy.testing import assert_array_equal as equal

import chaingrad as cg
from chaingrad import nn
from tests.lifting.test_running import X


def test_a_function_that_needs_no_twin_runs_once_and_keeps_its_effects():
    calls = []

    def f(x):
        total = 0
        for term in np.where(x > 0, x, 0) * np.dot(np.eye(2), x):
            total += term
        calls.append(True)
        return total

    equal(cg.grad(f)(X), 2 * X)
    assert calls == [True]


def test_a_run_that_is_dropped_leaves_no_trace(capsys):
    state, count = SimpleNamespace(t=0.0, u=np.ones(2), log=[]), 0

    def f(x, other):
        nonlocal count
        print(end=".")
        count += 1
        state.t += 1
        state.u *= 2
        state.log.append(1)
        other[0] += 1
        other += x * state.u * state.t * count * len(state.log)
        return other @ other

    other = np.zeros(2)
    for _ in range(2):
        equal(cg.grad(f)(X, other), [28, 32])
    assert (count, state.t, state.log, list(state.u), list(other)) == (0, 0, [], [1, 1], [0, 0])
    assert capsys.readouterr().out == "..."  # the need is remembered


def test_a_layers_statistics_move_once():
    def f(x):
        y = norm(x)
        y[0] = 0
        return y.sum()

    for run in (lambda x: cg.grad(f)(x), lambda x: cg.trace(cg.grad(lambda x: f(x)), x)(x)):
        norm = nn.BatchNorm(1)
        run(X[:, None])
        assert_allclose(norm.running_mean.data, 0.35)


def test_a_dropped_run_is_undone_in_classes_slots_and_generators():
    class Counter:
        shared = hidden = 0

    class Slotted:
        __slots__ = ("n",)

    counter, slotted, rng, own = Counter(), Slotted(), np.random.default_rng(0), random.Random(0)
    slotted.n = 0

    def f(x):
        Counter.shared += 1
        counter.hidden += 1
        slotted.n += 1
        noise = rng.random() + np.random.rand() + own.random()
        return noise * Counter.shared * counter.hidden * slotted.n * math.exp(x)

    np.random.seed(0)
    draws = (
        np.random.default_rng(0).random(),
        np.random.RandomState(0).rand(),
        random.Random(0).random(),
    )
    assert_allclose(cg.grad(f)(0.0), sum(draws))
    assert (Counter.shared, vars(counter), slotted.n) == (0, {}, 0)


def test_a_dropped_run_is_undone_whatever_made_the_change():
    small, large, items = np.ones(2), np.ones(300_000), [1.0, 3.0]

    def f(x):
        np.multiply(small, 2, small)
        items.reverse()
        return small[0] * items[0] * math.exp(x)

    assert cg.grad(f)(0.0) == 6 and small[0] == items[0] == 1
    with pytest.raises(TypeError, match="changed a large array"):
        cg.grad(lambda x: np.multiply(large, 2, large)[0] * math.exp(x))(0.0)


def test_a_later_call_that_needs_a_twin_never_repeats_a_write():
    state, locks = np.ones(1), np.array([threading.Lock()])

    def stateful(x):
        state[0] += len(locks)
        return state[0] * (math.exp(x) if x >= 0 else x)

    assert cg.grad(stateful)(-1.0) == 2
    with pytest.raises(TypeError, match="already changed"):
        cg.grad(stateful)(0.0)
    pure = cg.grad(lambda x: math.exp(x) if x >= 0 else 2 * x)
    assert (pure(-1.0), pure(0.0), state[0]) == (2, 1, 3)


def test_an_iterator_is_never_read_twice():
    def scaled(x, batches):
        return sum(b * math.exp(x) for b in batches)

    with pytest.raises(TypeError, match="cannot be rewound"):
        cg.grad(scaled)(0.0, iter([1.0, 2.0]))
    assert cg.grad(scaled)(0.0, [1.0, 2.0]) == cg.grad(scaled)(0.0, iter([1.0, 2.0])) == 3
    assert cg.grad(lambda x, batches: x * next(batches))(0.0, iter([5.0, 2.0])) == 5
    with pytest.raises(ZeroDivisionError):
        cg.grad(lambda x, batches: x * (1 / next(batches)))(0.0, iter([0, 1]))
