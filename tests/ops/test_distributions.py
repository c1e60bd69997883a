"""Each family of scipy.stats, against SciPy's own values."""

import numpy as np
import pytest
from scipy import stats

import chaingrad as cg
from chaingrad.ops.scipy_stats import FAMILIES

PARAMETERS = {"p": 0.3, "n": 5, "a": 2.5, "b": 1.7}


def parameters_of(name):
    return [
        PARAMETERS.get(x, 1.4) for x in (getattr(stats, name).shapes or "").replace(",", "").split()
    ]


def methods_of(name):
    if isinstance(getattr(stats, name), stats.rv_discrete):
        return ["logpmf", "pmf"]
    return ["logpdf", "pdf", *["logsf", "sf", "logcdf", "cdf"] * bool(FAMILIES[name].log_survival)]


@pytest.mark.parametrize("name", FAMILIES)
def test_values_inside_and_outside_the_support(name):
    family, x = getattr(stats, name), np.array([-3, 0, 1e-9, 0.4, 1, 2, 2.5, 5, 6, 60, np.nan])
    place = {"loc": 1} if "pmf" in methods_of(name) else {"loc": -0.1, "scale": 2.0}
    for method in methods_of(name):
        for sign in (1, -1):
            own = [sign * p for p in parameters_of(name)]
            for options in ({}, place):
                ours = cg.jvp(
                    lambda x, own=own, m=method, o=options: getattr(family(*own, **o), m)(x),
                    (x,),
                    (x * 0,),
                )[0]
                with np.errstate(all="ignore"):
                    theirs = getattr(family, method)(x, *own, **options)
                known = np.isfinite(theirs) | (x < 50)  # SciPy's own may underflow
                np.testing.assert_allclose(
                    ours[known], theirs[known], 1e-9, 1e-300, err_msg=f"{method} {own} {options}"
                )


@pytest.mark.parametrize("name", FAMILIES)
def test_a_likelihood_has_a_gradient_a_hessian_and_their_formulas(name):
    family, own = getattr(stats, name), parameters_of(name)
    counts = "pmf" in methods_of(name)
    data = family.rvs(*own, size=7, random_state=0)
    fixed = own[:1] * (name == "binom")
    point = np.array(own[len(fixed) :] + [-0.6, 1.1 + (name in ("beta", "uniform"))] * (not counts))

    def likelihood(theta, data):
        return (family.logpmf if counts else family.logpdf)(data, *fixed, *theta).sum()

    np.testing.assert_allclose(
        cg.grad(likelihood)(point, data), cg.numerical_grad(likelihood)(point, data), 1e-6, 1e-8
    )
    for order, derivative in enumerate((cg.grad, cg.hessian), 1):
        formula = cg.derive(likelihood, point, data, order=order)
        np.testing.assert_allclose(
            formula(point * 1.01, data[:5]),
            derivative(likelihood)(point * 1.01, data[:5]),
            1e-8,
            1e-10,
        )


def test_formulas_of_regressions():
    def poisson(beta, X, y):
        return -np.sum(stats.poisson.logpmf(y, np.exp(X @ beta)))

    def probit(beta, X, s):
        return -np.sum(stats.norm.logcdf(s * (X @ beta)))

    point = np.zeros(2), np.arange(6.0).reshape(3, 2), np.ones(3)
    assert str(cg.derive(poisson, *point)) == "∂poisson/∂beta = Xᵀ (exp(X beta) − y)"
    assert str(cg.derive(poisson, *point, order=2)) == "∂²poisson/∂beta² = Xᵀ diag(exp(X beta)) X"
    formula = cg.derive(probit, *point, order=2)
    assert "Φ(" in str(formula)
    np.testing.assert_allclose(
        formula([1, -3], *point[1:]), cg.hessian(probit)([1, -3], *point[1:])
    )


def test_what_is_not_covered_says_so():
    for f in (
        lambda a: stats.gamma.cdf(1, a),
        lambda a: stats.gamma(a).ppf(0.5),
        lambda a: stats.rice.pdf(1, a),
    ):
        with pytest.raises(TypeError, match="derivatives"):
            cg.grad(f)(2.0)
