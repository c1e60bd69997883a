"""When a twin is used, and what it leaves alone."""

import collections.abc
import copy
import functools
import math
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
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


def test_divmod():
    assert cg.grad(lambda x: math.prod(divmod(x, 3)))(7.5) == 2


def test_threads():
    def pooled(x):
        with ThreadPoolExecutor(2) as pool:
            return sum(pool.map(lambda k: scaled_in_place(k * x) + (k * x[0]).item(), [1, 2]))

    assert_allclose(cg.grad(pooled)(X), [3.256, -0.192])
    with ThreadPoolExecutor(4) as pool:
        assert_allclose(list(pool.map(cg.grad(scaled_in_place), [X] * 50)), [[0.128, -0.096]] * 50)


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


@pytest.mark.parametrize(
    "test",
    [
        "getattr(x, 'flags', None) is not None", "x.__class__.__name__ == 'ndarray'", "not isinstance(x[0], abc.Iterable)",
        "not isinstance(x[0], (abc.Sized, list | abc.Iterable))", "isinstance(x[0], str | cg.Value | None) or type(x) is np.ndarray",
        "x[1:].base is not None and x.copy().base is None", "not x[::2].flags.c_contiguous", "x[::2].strides == (16,)",
    ],
)  # fmt: skip
def test_what_holds_of_an_array_holds_of_its_stand_in(test):
    scope = {"np": np, "cg": cg, "abc": collections.abc, "__name__": "__main__"}
    f = eval(f"lambda x: x[0] * (2 if {test} else 3)", scope)
    assert cg.grad(f)(np.ones(3))[0] == f(np.ones(3)) == 2


def test_a_view_with_no_axes_is_still_a_view():
    def f(state):
        position = state[..., 0]
        position += state[..., 1]
        return state @ state

    assert cg.grad(f)(np.array([1.0, 2.0])).tolist() == [6, 10]


def test_a_twin_can_copy_a_model():
    model = cg.nn.MLP([3, 2, 1], "tanh", seed=0)

    def f(x):
        (y := np.zeros(3))[:] = x
        return copy.deepcopy(model)(y).sum()

    with cg.no_grad():
        assert (cg.grad(f)(np.ones(3)) == cg.grad(lambda x: model(x).sum())(np.ones(3))).all()
