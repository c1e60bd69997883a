"""What cannot be followed is refused, and no error is hidden."""

import cmath
import math
import pickle

import numpy as np
import pytest
import scipy.integrate
import scipy.optimize
import scipy.signal
import scipy.special
import scipy.stats
from numpy.testing import assert_array_equal as equal

import chaingrad as cg
from tests.lifting.test_running import X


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
