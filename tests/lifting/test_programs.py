import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose

import chaingrad as cg
from tests.lifting import programs

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
POINT, DIRECTION = np.random.default_rng(1).uniform(0.7, 1.3, (2, 6))


@pytest.mark.parametrize("name", programs.PROGRAMS)
def test_program_as_written(name, monkeypatch):
    (f, traces), x = programs.PROGRAMS[name], POINT.copy()
    monkeypatch.setattr(programs, "NETWORK", copy.deepcopy(programs.NETWORK))
    data = programs.X.copy()
    value, gradient = cg.value_and_grad(f)(x)
    assert (x == POINT).all() and (data == programs.X).all() and (programs.NETWORK[0].W == 1).all()

    assert_allclose(value, f(x.copy()), rtol=1e-11)
    slopes = cg.numerical_grad(f)(x)
    assert_allclose(gradient, slopes, atol=1e-6 * np.abs(slopes).max())
    assert_allclose(cg.jvp(f, (x,), (DIRECTION,))[1], gradient @ DIRECTION, rtol=1e-9)
    ahead, behind = (cg.grad(f)(x + step * DIRECTION) for step in (1e-6, -1e-6))
    assert_allclose(
        cg.hessian(f)(x) @ DIRECTION, (ahead - behind) / 2e-6, atol=1e-5 * np.abs(slopes).max()
    )
    report = cg.check_gradient(f, lambda p: cg.grad(f)(p), x)
    assert report and "exact gradient" in report.method, report
    if traces:
        assert_allclose(cg.trace(cg.grad(f), DIRECTION)(x), gradient, rtol=1e-9, atol=1e-12)
        assert_allclose(cg.trace(f, DIRECTION)(x), value, rtol=1e-11)
    else:
        with pytest.raises(TypeError, match=r"(?s)cannot (be traced|record).*programs\.py"):
            cg.trace(f, x)


def test_there_are_enough():
    assert len(programs.PROGRAMS) >= 30
