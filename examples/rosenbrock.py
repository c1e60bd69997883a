"""Minimise the Rosenbrock function with Newton-CG, which needs only Hessian-vector products."""

from typing import Any

import numpy as np
from scipy.optimize import minimize

import chaingrad as cg


def rosenbrock(x: Any) -> Any:
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


gradient = cg.grad(rosenbrock)
result = minimize(
    rosenbrock,
    [1.3, 0.7, 0.8, 1.9, 1.2],
    method="Newton-CG",
    jac=gradient,
    hessp=lambda x, p: cg.jvp(gradient, (x,), (p,))[1],
    options={"xtol": 1e-10},
)
print(f"minimum at {result.x.round(6)} after {result.nit} iterations")
