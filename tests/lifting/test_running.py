"""When a twin is used, what it leaves alone, and what is refused."""

import cmath
import functools
import math
import pickle
import random
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.integrate
import scipy.optimize
import scipy.signal
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose
from numpy.testing import assert_array_equal as equal

import chaingrad as cg
from chaingrad import nn
from tests.core.test_backward import peak_memory
from tests.lifting.programs import unit

X = np.array([3.0, 4.0])


def scaled_in_place(x):
    y = 2 * x
    unit(y)
    return y[0]


def test_a_helper_that_changes_its_argument():
    for x in (X, cg.Value(X)):
        assert_allclose(cg.stop_gradient(cg.grad(scaled_in_place)(x)), [0.128, -0.096])
    assert_allclose(cg.jacobian(scaled_in_place)(X), cg.vjp(scaled_in_place, X)[1](1.0)[0])
    assert cg.gradcheck(scaled_in_place, X, order=2)
    assert cg.check_backward(
        scaled_in_place, lambda g, x: g * np.array([x[1] ** 2, -x[0] * x[1]]) / np.hypot(*x) ** 3, X
    )


def test_any_order():
    def f(t):
        a = np.zeros(2)
        a[0] = math.sin(t)
        a[1:] += a[0] * t
        return a.sum()

    assert cg.grad(cg.grad(cg.grad(f)))(0.0) == pytest.approx(-1)


def test_a_derivative_inside_a_twin():
    def energy(q, stiffness):
        stretch = np.zeros(2)
        stretch[1:] = q[1:] - q[:-1]
        return stiffness * np.sum(stretch**2) / 2

    force = cg.grad(energy)

    def f(k):
        q = np.array([0.0, 1.0])
        pull = force(q, k)
        pull[0] = 0
        q -= 0.1 * pull + 0.1 * cg.grad(lambda z: float(k * z[1]))(q)
        return q[1]

    assert cg.grad(f)(2.0) == pytest.approx(-0.2)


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


def test_an_except_does_not_hide_the_need():
    def careful(x):
        try:
            return math.exp(x[0])
        except Exception:
            return 0.0

    def hopeless(x):
        try:
            return np.fft.fft(x).real[0]
        except Exception:
            return 0.0

    equal(cg.grad(careful)(X), [np.exp(3), 0])
    with pytest.raises(TypeError, match="fft"):
        cg.grad(hopeless)(X)


def test_the_users_own_errors_are_theirs():
    def f(x):
        if float(x[0]) > 0:
            raise KeyError("mine")
        try:
            return math.log(x[0])
        except ValueError:
            return x[1]

    with pytest.raises(KeyError, match="mine"):
        cg.grad(f)(X)
    equal(cg.grad(f)(-X), [0, 1])


def test_whole_numbers_and_text(capsys):
    def f(x):
        print("%.1f" % x[0], f"{x[1]:.2f}", np.array([x[0]]), sep="|")  # noqa: UP031
        steps = np.zeros(3, int)
        steps[0] = x[0] + 0.9
        flags = math.isnan(x[0]) + math.isinf(x[0]) + math.isfinite(x[0]) + math.isclose(x[0], 3)
        return x[1] * (
            int(x[0])
            + round(x[1])
            + math.floor(x[0])
            + math.ceil(x[0])
            + math.trunc(x[0])
            + steps[0]
            + flags
        )

    equal(cg.grad(f)(X), [0, 21])
    assert capsys.readouterr().out.splitlines()[-1] == "3.0|4.00|[3.]"


def test_float32_stays():
    def f(x):
        y = np.zeros_like(x)
        y[0] = math.sin(x[0])
        y[1:] += x[1:] * 0.5
        return y.sum()

    value, gradient = cg.value_and_grad(f)(X.astype(np.float32))
    assert value == f(X.astype(np.float32)) and value.dtype == gradient.dtype == np.float32


def test_what_is_read_under_no_grad_keeps_its_graph():
    def f(x):
        a = np.zeros(2)
        a[0], a[1] = x[1], x[0] ** 2
        with cg.no_grad():
            scale = float(a.sum())
        return scale * a.sum()

    equal(cg.grad(f)(X), [78, 13])


def test_values_that_the_user_holds_are_followed_and_still_rebind():
    w = cg.Value([1.0, 2.0])

    class Residual(nn.Module):
        def forward(self, x):
            out = skip = w * x
            out += 1
            return out * skip

    def filled(x):
        out = w * x
        out[0] = 0
        out += np.array([x[0], x[1]])
        return Residual()(out).sum()

    def unclear(x):
        out = skip = w * x
        out += 1
        return np.sum(out * skip)

    cg.grad(filled)(X)[1].backward()
    assert_allclose(w.grad, [0, cg.grad(lambda w: w * (w + 1) * (8 * w * (w + 1) + 1))(2.0)])
    with pytest.raises(TypeError, match=r"a\[\.\.\.\] = a \+ b.*a = a \+ b"):
        cg.grad(unclear)(X)


def test_a_module_written_with_numpy():
    class Looped(nn.Module):
        def __init__(self):
            self.w = cg.Value([1.0, 2.0])

        def forward(self, x):
            out = np.zeros(len(x))
            for i, row in enumerate(x):
                out[i] = row.dot(self.w)
            return out

    equal(cg.grad(lambda m: m(np.eye(2) + 1).sum())(Looped()).w, [3, 3])


def test_choosing_by_type_goes_as_for_an_array():
    def matched(x):
        match x:
            case np.ndarray():
                return x @ x
        return x[0]

    @functools.singledispatch
    def size(x):
        return x[0]

    size.register(np.ndarray, lambda x: x @ x)
    equal(cg.grad(matched)(X), 2 * X)
    equal(cg.grad(lambda x: size(x))(X), 2 * X)


def test_names_looked_up_by_text():
    assert cg.grad(lambda x: eval("math.sin(x)") + globals()["math"].exp(x))(0.0) == 2


def test_printing_and_asserting_cut_nothing(capsys):
    def f(x):
        u = np.array(x)
        print("%d %.1f" % (u[0], u[1]))  # noqa: UP031
        np.testing.assert_allclose(u, x)
        return u @ u

    equal(cg.grad(f)(X), 2 * X)
    assert capsys.readouterr().out == "3 4.0\n"


def test_unique():
    x = np.array([2.0, 1, 2, np.nan, np.nan])
    equal(np.unique(cg.Value(x)).data, np.unique(x))
    equal(cg.grad(lambda x: np.unique(x)[:2] @ [3, 5])(x), [5, 3, 0, 0, 0])


def test_methods_that_differ_from_their_functions():
    def f(x):
        y = x[::-1].copy()
        y.partition(0)
        return y.compress([True, False]).sum()

    equal(cg.grad(f)(X), [1, 0])
    with pytest.raises(TypeError, match="size in place"):
        cg.grad(lambda x: x.copy().resize(3))(X)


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


def test_divmod():
    assert cg.grad(lambda x: math.prod(divmod(x, 3)))(7.5) == 2


def test_threads():
    def pooled(x):
        with ThreadPoolExecutor(2) as pool:
            return sum(pool.map(lambda k: scaled_in_place(k * x) + (k * x[0]).item(), [1, 2]))

    assert_allclose(cg.grad(pooled)(X), [3.256, -0.192])
    with ThreadPoolExecutor(4) as pool:
        assert_allclose(list(pool.map(cg.grad(scaled_in_place), [X] * 50)), [[0.128, -0.096]] * 50)


@pytest.mark.parametrize(
    ("source", "advice"),
    [("scipy.integrate.solve_ivp(lambda t, y: -x[0] * y, (0, 1), [1.0]).y[0, -1]", "solve_ivp.*RK4"),
     ("scipy.integrate.quad(lambda t: x[0] * t, 0, 1)[0]", "quad.*trapezoid"), ("scipy.optimize.brentq(lambda t: t - x[0], 0, 9)", "Newton"),
     ("abs(np.exp(1j * x[0]) + 1)", "complex.*imaginary"), ("np.fft.rfft(x)[0].real", "Complex"), ("cmath.exp(x[0]).real", "Complex"),
     ("scipy.special.j0(x).sum()", "j0.*cg.Op"), ("scipy.signal.lfilter([1], [1, 0.5], x)[0]", "lfilter.*cg.Op"),
     ("scipy.stats.rice.logpdf(x, 2).sum()", "density out"), ("np.random.default_rng(0).normal(x[0])", "shift and scale"),
     ("abs(complex(x[0], x[1]))", "complex.*cg.Op"), ("__import__('statistics').fmean(x)", "cg.Op"),
     ("__import__('sklearn.metrics').metrics.mean_squared_error(x, x * x)", "cg.Op"),
     ("pickle.loads(pickle.dumps(2 * x)) @ x", "Pickling"), ("pickle.loads(pickle.dumps(x[0])) * x[1]", "Pickling"),
     ("np.linalg.eig(np.diag(x))[0][0]", "eig.*cg.Op"), ("(np.matrix(x) * np.matrix(x).T).sum()", "np.matrix.*with @"),],
)  # fmt: skip
def test_what_cannot_be_followed_quotes_the_line(source, advice, tmp_path):
    path = tmp_path / "job.py"
    path.write_text(f"def f(x):\n    return {source}\n")
    exec(
        compile(path.read_text(), str(path), "exec"),
        scope := {"np": np, "scipy": scipy, "cmath": cmath, "pickle": pickle},
    )
    with pytest.raises(TypeError, match=advice) as error:
        cg.grad(scope["f"])(X)
    assert f"job.py:2 `return {source}`" in str(error.value)


def test_the_users_other_modules_and_the_prompt(tmp_path):
    (tmp_path / "physics.py").write_text(
        "from math import sin\nimport numpy as np\nG = 9.8\n"
        "def rates(y):\n    out = np.zeros(2)\n    out[0], out[1] = y[1], -G * sin(y[0])\n    return out\n"
    )
    typed = """
        import sys, physics, chaingrad as cg, numpy as np
        def f(y):
            physics.G = 2.0
            return physics.rates(y).sum()

        print(cg.grad(f)(np.zeros(2)), physics.G, "scipy" in sys.modules)
    """
    run = subprocess.run(
        [sys.executable, "-i"],
        input=textwrap.dedent(typed),
        capture_output=True,
        text=True,
        cwd=tmp_path,
    )
    assert run.stdout == "[-2.  1.] 9.8 False\n", run.stderr


@pytest.mark.parametrize("row", [(), (3,)])
def test_filling_takes_memory_in_proportion(row):
    def f(k, n):
        x = np.ones((n, *row))
        for t in range(1, n):
            x[t] = x[t - 1] - k * x[max(t - 2, 0) : t].sum(0) / n
        return x.sum()

    cg.grad(f)(0.5, 9)
    assert peak_memory(lambda: cg.grad(f)(0.5, 1200)) < 5 * peak_memory(
        lambda: cg.grad(f)(0.5, 300)
    )
