"""A program answers as its function would now, whatever changed and whichever thread works."""

import collections
import dataclasses
import functools
import io
import os
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from numpy.testing import assert_array_equal as equal

import chaingrad as cg
from chaingrad import nn

PRELUDE = """
@dataclasses.dataclass(slots=True)
class Slotted:
    k: float = 2.0

class Base:
    k = 2.0
    def times(self, x): return self.k * x
    @property
    def twice(self): return 2 * self.k

class Child(Base):
    def __call__(self, x): return self.times(x)

def closed():
    k = 2.0
    def change():
        nonlocal k
        k = 3.0
    return (lambda x: k * x), change

def imports(x):
    import user_settings
    return user_settings.k * x

k, a, d, items = 2.0, np.full(3, 2.0), {"k": [2.0]}, [2.0]
big, table, w = np.ones(5000), pd.DataFrame({"k": [2.0], "s": ["a"]}), cg.Value(2.0)
slotted, child, space, layer = Slotted(), Child(), types.SimpleNamespace(k=2.0), nn.Dense(3, 3, seed=0)
inner, change = closed()
text, event = io.StringIO("a"), threading.Event()
def helper(x): return k * x
"""
CHANGES = [
    ("lambda x: k * x", "k = 3.0"), ("lambda x: helper(x)", "k = 3.0"), ("lambda x: helper(x)", "helper = np.sin"),
    ("lambda x: sum(k * v for v in x)", "k = 3.0"), ("inner", "change()"), ("lambda x, a=a: a * x", "a[1] = 3"),
    ("lambda x: a.sum() * x", "a[1] = 3"), ("lambda x: a * x", "a = 2 * a"), ("lambda x: big.sum() * x", "big[-1] = 9"),
    ("lambda x: d['k'][0] * x", "d['k'][0] = 3.0"), ("lambda x: len(items) * x", "items.append(1)"),
    ("lambda x: table['k'].sum() * x", "table.loc[0, 'k'] = 3"), ("lambda x: w * x", "w = cg.Value(3.0)"),
    ("lambda x: slotted.k * x", "slotted.k = 3.0"), ("child", "child.k = 3.0"), ("child.times", "Base.k = 3.0"),
    ("lambda x: child.twice * x", "child.k = 3.0"), ("lambda x: Child().times(x)", "Base.k = 3.0"),
    ("lambda x: getattr(space, chr(107)) * x", "space.k = 3.0"), ("functools.partial(np.multiply, a)", "a[0] = 3"),
    ("imports", "sys.modules['user_settings'].k = 3.0"), ("lambda x: layer(x)", "layer.activation = np.tanh"),
    ("layer", "layer.bias = cg.Value(np.ones(3))"), ("cg.grad(lambda x: np.sum(k * x))", "k = 3.0"),
    ("lambda x: eval('space.k') * x", "space.k = 3.0"), ("lambda x: globals()['k'] * x", "k = 3.0"),
    ("lambda x: len(text.getvalue()) * x", "text.write('abc')"), ("lambda x: (1 + event.is_set()) * x", "event.set()"),
    ("lambda x: x * len(layer.parameters())", "layer.bias.requires_grad = False"),
]  # fmt: skip


@pytest.mark.parametrize(("source", "change"), CHANGES)
def test_what_f_reads_is_never_stale(source, change, monkeypatch):
    monkeypatch.setitem(sys.modules, "user_settings", types.ModuleType("user_settings"))
    sys.modules["user_settings"].k = 2.0
    scope = {
        module.__name__: module for module in (dataclasses, functools, io, sys, threading, types)
    }
    exec(PRELUDE, scope := scope | {"np": np, "pd": pd, "cg": cg, "nn": nn, "__name__": "__main__"})
    f, x = eval(source, scope), np.array([1.0, 2.0, 4.0])
    program = cg.trace(f, x)
    before, recording = program(x), program._recording
    assert program._recording is recording
    exec(change, scope)
    assert_allclose(program(x), cg.stop_gradient(f(x)))
    assert not np.array_equal(program(x), before)


FILES = [
    "lambda x: np.loadtxt(folder / 'k.txt') * x", "lambda x: text_of(f'{folder}/k.txt') * x",
    "lambda x: float((folder / 'k.txt').read_text()) * x", "lambda x: float(held.seek(0) or held.read()) * x",
    "lambda x: pd.read_csv(folder / 'k.txt', header=None).iloc[0, 0] * x",
    "lambda x: len(list(folder.glob('*.txt'))) * x", "cg.grad(lambda x: np.loadtxt(folder / 'k.txt') * x)",
]  # fmt: skip


@pytest.mark.parametrize("source", FILES)
def test_a_file_that_f_reads_is_never_stale(source, tmp_path):
    (path := tmp_path / "k.txt").write_text("2")
    with path.open() as held:
        scope = {"np": np, "pd": pd, "cg": cg, "text_of": np.loadtxt, "__name__": "__main__"}
        f = eval(source, scope | {"folder": tmp_path, "held": held})
        program = cg.trace(f, 1.0)
        before, recording = program(5.0), program._recording
        assert program(5.0) == before and program._recording is recording
        written = path.stat()
        path.write_text("3")
        os.utime(path, ns=(written.st_atime_ns, written.st_mtime_ns))
        (tmp_path / "another.txt").touch()
        assert program(5.0) == f(5.0) != before


def test_a_file_that_f_only_writes_costs_no_new_recording(tmp_path):
    def f(x):
        with open(tmp_path / "log", "a") as log:
            log.write("recording")
        return 2 * x

    program = cg.trace(f, 1.0)
    (tmp_path / "log").write_text("")
    assert program(2.0) == 4 and not (tmp_path / "log").read_text()


def test_what_f_does_not_read_costs_no_new_recording():
    class Trainer:
        def __init__(self):
            self.rate, self.count, self.seen = 2.0, 0, []

        def loss(self, x):
            return self.rate * x

    trainer = Trainer()
    program = cg.trace(trainer.loss, 1.0)
    recording = program._recording
    trainer.count += 1
    trainer.seen.append(1)
    assert program(3.0) == 6 and program._recording is recording


def test_an_argument_that_is_part_of_the_program_is_watched_too():
    settings, layer = types.SimpleNamespace(k=2.0), nn.Dense(1, 1, init="zeros")
    layer.shift = np.zeros(1)
    program = cg.trace(lambda m, s: m.bias + m.shift + s.k, layer, settings)
    settings.k, layer.shift[0] = 3.0, 10
    equal(program(layer, settings), [13])


def test_threads_may_take_their_turns_in_any_order():
    order = collections.deque("012")

    def f(x):
        order.rotate()
        with ThreadPoolExecutor(1) as pool:
            parts = {
                i: pool.submit(lambda i: x[i] * np.sin(i * x).sum(), i) for i in map(int, order)
            }
        return sum(parts[i].result() for i in range(3))

    x = np.array([0.5, 2.5, 7.0])
    np.testing.assert_allclose(cg.trace(cg.grad(f), np.ones(3))(x), cg.grad(f)(x))


def test_work_in_a_thread_pool_is_recorded():
    w = cg.Value([1.0, 2.0])

    def f(x):
        with ThreadPoolExecutor(2) as pool:
            parts = pool.map(
                lambda i: np.where(x > i, np.sin(x), x).sum() + (w * 2)[0] + (w > 1).sum(), range(6)
            )
            slope = pool.submit(cg.grad(lambda y: np.sum(x * y**2)), x)
        return sum(parts) + slope.result().sum()

    program, x = cg.trace(cg.value_and_grad(f), np.ones(3)), np.array([0.5, 2.5, 7.0])
    for _ in range(2):
        with cg.no_grad():
            expected = cg.flatten(cg.value_and_grad(f)(x))[0]
        assert_allclose(cg.flatten(program(x))[0], expected)
        w.data += 1


def test_a_branch_in_another_thread_is_refused():
    with ThreadPoolExecutor(1) as pool, pytest.raises(TypeError, match="branch"):
        cg.trace(lambda x: pool.submit(lambda: x if x > 0 else -x).result(), 1.0)


def test_python_numbers_follow_numpy_at_the_edges():
    program = cg.trace(lambda x: 1 / x + x**0.5, 1.0)
    assert program(0.0) == np.inf and np.isnan(program(-1.0))
    assert cg.trace(lambda a, b: (a > 0) + (b > 0), 1.0, 1.0)(2.0, 3.0) == 2
    assert cg.trace(lambda n: 10**-n + 10**n, 1)(20) == 1e20
    assert cg.trace(lambda n: 1 / n, 1)(0) == np.inf
    with pytest.raises(OverflowError):
        cg.trace(lambda n: n * n * n, 2)(10**7)
    with pytest.raises(OverflowError):
        cg.trace(lambda x, n: x + n, np.uint8([1]), 2)(np.uint8([1]), 300)
