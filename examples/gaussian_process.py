"""A Gaussian process, written with scipy.linalg, fits its length scale, signal and noise."""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize

import chaingrad as cg

rng = np.random.default_rng(0)
x = np.sort(rng.uniform(0, 10, 80))
y = np.sin(x) + rng.normal(0, 0.1, len(x))


def negative_log_likelihood(logs: NDArray[np.float64]) -> float:
    length, signal, noise = np.exp(logs)
    K = signal**2 * np.exp(-0.5 * np.subtract.outer(x, x) ** 2 / length**2)
    K[np.diag_indices_from(K)] += noise**2
    L, lower = cho_factor(K, lower=True)
    fit = 0.5 * y.dot(cho_solve((L, lower), y))
    return float(fit + np.log(np.diag(L)).sum() + len(y) / 2 * np.log(2 * np.pi))


result = minimize(cg.value_and_grad(negative_log_likelihood), np.zeros(3), jac=True)
length, signal, noise = np.exp(result.x)
print(f"length {length:.2f}, signal {signal:.2f}, noise {noise:.3f}; the data's noise is 0.1")
