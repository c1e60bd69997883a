import copy

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose

import chaingrad as cg

erf = cg.Op(
    "erf", scipy.special.erf, lambda g, out, x: g * 2 / np.sqrt(np.pi) * np.exp(-(x**2)),
    latex=r"\operatorname{erf}({0})",
)  # fmt: skip
# Its rule is not traceable: NumPy cannot hand a Value to y1.
y0 = cg.Op("y0", scipy.special.y0, lambda g, out, x: -g * scipy.special.y1(x))


def test_a_users_op_gets_every_feature():
    x = np.array([0.3, 1.0])
    assert cg.gradcheck(erf, x, order=2)
    assert cg.check_gradient(lambda x: erf(x).sum(), np.ones_like, x)["x"].cause == "missing_factor"
    assert_allclose(
        cg.trace(cg.jacobian(erf), 2 * x)(x), np.diag(2 / np.sqrt(np.pi) * np.exp(-(x**2)))
    )
    v = cg.Value(0.3, name="v")
    assert "erf(v)" in cg.draw(erf(v)).dot
    assert r"\operatorname{erf}" in cg.explain(erf(v), v).latex
    assert copy.deepcopy(erf) is erf
    with pytest.raises(AttributeError):
        erf.name = "other"


def test_an_untraceable_rule_still_serves_first_derivatives():
    def f(x):
        return np.where(x > 0, y0(x), 0)

    slope = -scipy.special.y1(3.0)
    assert_allclose(cg.grad(lambda x: f(x).sum())(np.array([0.0, 3.0])), [0, slope])
    assert_allclose(cg.jvp(f, (3.0,), (2.0,))[1], 2 * slope)
    v = cg.Value(3.0, name="v")
    assert cg.explain(y0(v), v).value == slope
    with pytest.raises(TypeError, match="y1"):
        cg.hessian(y0)(3.0)


def test_settings():
    scale = cg.Op("scale", lambda x, by=1: x * by, lambda g, out, x, by=1: g * by)
    assert cg.grad(lambda x: scale(x, by=3) + scale(x, 4))(1.0) == 7
    with pytest.raises(TypeError, match="no rule for input 1"):
        scale(1.0, cg.Value(2.0))
    with pytest.raises(TypeError, match="by position"):
        scale(1.0, by=cg.Value(2.0))


def test_straight_through_rule_on_integers():
    rounded = cg.Op("rounded", lambda x: np.round(x).astype(int), lambda g, out, x: g)
    assert cg.value_and_grad(lambda x: rounded(x) ** 2)(2.6) == (9, 6)


@pytest.mark.parametrize(
    ("rule", "words"),
    [(lambda g, out, x: None, "None"), (lambda g, out, x: g[:1], r"shape \(1,\)")],
)
def test_a_bad_rule_is_named(rule, words):
    with pytest.raises((TypeError, ValueError), match=f"bad returned {words}"):
        cg.Op("bad", np.sin, rule)(cg.Value([1.0, 2.0])).sum().backward()
    with pytest.raises(TypeError, match="a name"):
        cg.Op(np.sin, rule)
