"""What is particular to programs. The harness compares them with the engine on every operation."""

import array
import ctypes
import itertools
import math
import operator
import os
import random
import threading
import types
import weakref
from contextvars import ContextVar
from types import MappingProxyType

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose
from numpy.testing import assert_array_equal as equal

import chaingrad as cg
from chaingrad import nn
from tests.core.test_backward import peak_memory
from tests.harness import random_graphs

ONES, COUNTER = np.ones(3), itertools.count()


def test_source_reads_like_a_backward_pass():
    def loss(p, x):
        a = cg.named(x @ p["W"] + p["b"], "a")
        _unused = np.cos(a)
        return np.sum(np.exp(a) * (np.sqrt(4.0) / 2) + np.exp(a))

    program = cg.trace(cg.grad(loss), {"W": np.ones((3, 2)), "b": np.ones(2)}, np.ones((4, 3)))
    assert "    a = x.dot(W) + b\n" in program.source
    assert "    d_W = x.T.dot(d_a)\n" in program.source
    assert (program.source.count("np.exp"), program.source.count("cos")) == (1, 0)


def test_arguments_and_values_are_live():
    w = cg.Value(ONES)
    program = cg.trace(lambda x, scale, n: w * x * scale + n, ONES, 1.0, 1)
    recording = program._recording
    w.data[0] = 5
    equal(program([1, 2, 3], 2, 10), [20, 14, 16])
    assert program._recording is recording


def test_labels_and_masks_are_live():
    def f(z, labels):
        right = (z.argmax(1) == labels).mean()
        return (
            np.sum(z[np.arange(2), labels] * (z > 0).any(1))
            + right
            + nn.softmax_cross_entropy(z, labels)
        )

    both = cg.value_and_grad(f)
    program = cg.trace(both, np.ones((2, 3)), np.array([0, 0]))
    z, labels = np.array([[1.0, 2, 3], [-1, -2, -3]]), np.array([2, 1])
    for traced, eager in zip(program(z, labels), both(z, labels)):
        equal(traced, eager)
    with pytest.raises(ValueError, match="label -1"):
        program(z, [0, -1])


def test_python_numbers_stay_weak():
    x = np.float32([1, 2])
    assert cg.trace(lambda x, lr: x * (1 - lr), x, 0.5)(x, 0.25).dtype == np.float32


def test_python_numbers_and_integers_suit_every_function():
    def f(a, n):
        return cg.step(a) + np.mean(a) + np.reshape(a, 1) + cg.leaky_relu(n) + cg.softmax(n)

    equal(cg.trace(f, 1.0, np.arange(2))(3.0, np.array([-1, 4])), f(3.0, np.array([-1, 4])))


def test_results_share_no_memory():
    x = np.ones(3)
    program = cg.trace(lambda x: (x, x[::-1], ONES, cg.grad(np.sum)(x), *[x + 1] * 2), x)
    arrays = [x, ONES, *program(x), *program(x)]
    assert not any(np.shares_memory(a, b) for a, b in itertools.combinations(arrays, 2))


@pytest.mark.parametrize(
    ("f", "words"),
    [
        (lambda x: x if x.sum() > 0 else -x, "branch"),
        (lambda x: int(x[0]), "int"),
        (lambda x: {0: x}.get(x.argmax(), -x), "branch"), (lambda x: x * ((x[0] > 0) in {True}), "branch"),
        (lambda x: x[x > 0], "shape depends on the data"), (np.unwrap, "unwrap"),
        (lambda x: np.where(x > 0), "where"), (lambda x: range(x.argmax()), "count"),
        (lambda x: setattr(x, "data", 0), "arguments"),
        (lambda x: x * np.random.default_rng().random(3), "two different recordings"),
        (lambda x: x + next(COUNTER), "two different recordings"),
        (lambda x: (x, next(COUNTER)), "two different recordings"),
        (lambda x: x * (next(COUNTER) < 10**6), "two different recordings"),
        (lambda x: x * (np.random.random() < 0.999999), "two different recordings"),
        (lambda x: x * (random.random() < 0.999999), "two different recordings"),
    ],
)  # fmt: skip
def test_what_would_be_frozen_is_refused(f, words):
    with pytest.raises((TypeError, ValueError), match=words):
        cg.trace(f, ONES)


@pytest.mark.parametrize(
    "args",
    [({"w": np.ones(4)}, "a"), ({"w": ONES.astype(np.float32)}, "a"), ({"v": ONES}, "a"),
     (ONES, "a"), ({"w": ONES}, "b"), ({"w": ONES},)],
)  # fmt: skip
def test_other_arguments_raise(args):
    program = cg.trace(lambda p, kind: p["w"] * len(kind), {"w": ONES}, "a")
    equal(program({"w": 2 * ONES}, "a"), 2 * ONES)
    with pytest.raises(ValueError, match="recorded"):
        program(*args)


def test_a_program_cannot_cut_a_graph():
    program = cg.trace(lambda x: np.sum(x**2), ONES)
    equal(cg.grad(program)(3 * ONES), 6 * ONES)
    equal(cg.trace(cg.grad(program), ONES)(3 * ONES), 6 * ONES)


@pytest.mark.parametrize("finish", [lambda program: program, cg.Program.compile])
def test_a_program_inside_another_follows_what_it_reads(finish):
    w, settings = cg.Value(2.0), {"scale": 1.0}
    inner = finish(cg.trace(lambda x: settings["scale"] * w * np.sum(x), ONES))
    outer = cg.trace(lambda x: inner(x) + 10 * inner(ONES), ONES)
    equal(outer(2 * ONES), 12 + 60)
    w.data = 3.0
    equal(outer(2 * ONES), 18 + 90)
    settings["scale"] = 2.0
    equal(outer(2 * ONES), 36 + 180)


def test_holders_that_keep_their_contents_in_no_attribute(monkeypatch):
    class Settings:
        k = 1.0

    table, settings, local = {"k": 1.0}, Settings(), threading.local()
    proxy, values, reference = MappingProxyType(table), table.values(), weakref.ref(settings)
    numbers, variable = array.array("d", [1]), ContextVar("k", default=1.0)
    cell, boxed, row = ctypes.c_double(1), np.array([table]), np.ones(1, [("k", float)])[0]
    weak, line = weakref.WeakValueDictionary(a=settings), np.poly1d([1.0])
    get_k, items = operator.attrgetter("k"), [0]
    count, local.k = items.__len__, 1.0
    monkeypatch.setenv("SCALE", "1")
    programs = [
        cg.trace(f, 1.0)
        for f in (
            lambda x: x * proxy["k"], lambda x: x * sum(values), lambda x: x * reference().k,
            lambda x: x * numbers[0], lambda x: x * variable.get(), lambda x: x * local.k,
            lambda x: x * float(os.environ["SCALE"]), lambda x: x * cell.value, lambda x: x * row["k"],
            lambda x: x * boxed[0]["k"], lambda x: x * weak["a"].k, lambda x: x * line(0.0),
            lambda x: x * get_k(settings), lambda x: x * count(),
        )
    ]  # fmt: skip
    table["k"] = settings.k = numbers[0] = local.k = cell.value = row["k"] = line[0] = 3.0
    items *= 3
    variable.set(3.0)
    monkeypatch.setenv("SCALE", "3")
    assert [program(1.0) for program in programs] == [3] * 14


def test_an_object_that_answers_to_every_name():
    class Settings:
        __slots__ = ()

        def __getattr__(self, name):
            return 2.0

    settings = Settings()
    equal(cg.trace(lambda x: settings.scale * x, ONES)(ONES), 2 * ONES)


def test_module_argument():
    gradient = cg.grad(lambda model, x: model(x).sum())
    program = cg.trace(gradient, nn.MLP([3, 2, 1], seed=0), ONES)
    other = nn.MLP([3, 2, 1], seed=1)
    equal(cg.flatten(program(other, ONES))[0], cg.flatten(gradient(other, ONES))[0])
    with pytest.raises(ValueError, match="other layers"):
        program(nn.MLP([3, 2, 1], "tanh"), ONES)


def test_dropout_draws_a_new_mask_on_every_call():
    layer, x = nn.Dropout(0.5), np.ones(200)
    program = cg.trace(lambda x: cg.value_and_grad(lambda x: layer(x).sum())(x), x)
    (total, first), (_, second) = program(x), program(x)
    assert (first != second).any() and total == first.sum()
    layer.eval()
    equal(program(x)[1], x)


def test_updates_happen_on_each_call_and_not_when_recording():
    w = cg.Value(1.0)

    def step(target):
        with cg.no_grad():
            w.data = w - 0.25 * cg.grad(lambda v: (v - target) ** 2)(w)
        return w

    program = cg.trace(step, 0.0)
    assert [w.data, program(3.0), program(3.0), w.data] == [1, 2, 2.5, 2.5]


def test_a_gradient_through_an_updated_value_is_refused():
    w = cg.Value(2.0)

    def f(x):
        y = w * x
        w.data = 5.0
        return y

    with pytest.raises(TypeError, match="updated"):
        cg.trace(cg.grad(f), 1.0)
    assert w.data == 2


@settings(max_examples=40)
@given(random_graphs())
def test_python_floats_match_numpy_at_extremes(graph):
    both = cg.value_and_grad(lambda a, b: graph(a, b) / b + cg.relu(a) ** 3 + b**0.5, (0, 1))
    program = cg.trace(both, 1.0, 2.0)
    for point in [(0.5, 1.5), (1.0, 0.0), (1e200, 1.0), (-1.0, -2.0), (np.inf, 1.0), (np.nan, 1.0)]:
        with np.errstate(all="ignore"):
            assert_allclose(cg.flatten(program(*point))[0], cg.flatten(both(*point))[0], rtol=1e-12)
    assert "float(" in program.source and type(program(1.0, 2.0)[0]) is np.float64


def test_a_long_scalar_program(rng):
    def f(w):
        h = w[0]
        for i in range(300):
            h = cg.relu(h * w[i % 5] + 0.1) / (1 + h * h)
        return h

    w = rng.uniform(0.5, 1.5, 5)
    assert_allclose(cg.trace(cg.grad(f), np.ones(5))(w), cg.grad(f)(w), rtol=1e-12)


def test_names_stay_text():
    names = [
        "x",
        "np",
        "lambda",
        "1",
        "",
        "a b",
        "θ₁",
        "θ1",
        "t1",
        "float",
        "重み",
        "x)\nraise E #",
    ]

    def f(x):
        for name in names:
            x = cg.named(np.sin(x) + x, name)
        return x

    assert cg.trace(cg.grad(f), 1.0)(0.5) == cg.grad(f)(0.5)


def test_large_temporaries_are_freed():
    def f(x):
        for _ in range(20):
            x = np.sin(x) + x
        return x

    x = np.ones(100_000)
    program = cg.trace(f, x)
    assert peak_memory(lambda: program(x)) < 4 * x.nbytes


@pytest.mark.parametrize(
    ("counting", "count"),
    [("global n; n += 1", "n"), ("box.n += 1", "box.n"), ("items[0] += 1", "items[0]"), ("table['n'] += 1", "table['n']"), ("box.n = box.n + 0.5", "box.n"), ("items.append(1)", "(len(items) - 1)")],
)  # fmt: skip
def test_a_count_is_refused_only_if_the_function_goes_by_it(counting, count):
    def defined(result):
        scope = {"n": 0, "box": types.SimpleNamespace(n=0), "items": [0], "table": {"n": 0}}
        exec(f"def f(x):\n {counting}\n return {result}", scope := scope | {"__name__": "__main__"})
        return scope

    assert cg.trace(defined("2 * x")["f"], 1.0)(3.0) == 6
    if count.endswith("n"):
        assert cg.trace(defined(f"print(f'{{{count}}}') or 2 * x")["f"], 1.0)(3.0) == 6
    scope = defined(f"x if {count} % 5 else 2 * x")
    with pytest.raises(ValueError, match="keeps a counter"):
        cg.trace(scope["f"], 1.0)
    assert eval(count, scope) == 0


def test_a_function_that_seeds_its_draws_repeats():
    def f(x):
        random.seed(0)
        return x * random.random() + np.random.default_rng(0).random()

    assert cg.trace(f, 1.0)(2.0) == f(2.0)


def with_jitter(x):
    try:
        return np.linalg.cholesky(np.diag(x)).sum()
    except np.linalg.LinAlgError:
        return np.linalg.cholesky(np.diag(x + 2)).sum()


def with_a_floor(x):
    try:
        return math.log(x[0])
    except ValueError:
        return x[1]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("f", [with_jitter, with_a_floor])
def test_catching_an_error_is_a_branch(f):
    with pytest.raises(TypeError, match=r"Catching \w+Error.* is a branch on a value"):
        cg.trace(f, np.array([-1.0, 2.0]))
    for rows in ([[-1.0, 2.0], [4.0, 9.0]], [[4.0, 9.0], [-1.0, 2.0]]):
        np.testing.assert_allclose(cg.vmap(f)(rows), list(map(f, np.array(rows))))
