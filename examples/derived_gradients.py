"""The four gradients of a hidden layer, derived by hand: checked, miswritten, and then used.

u_i = f(w1_i·x − θ1_i)      v = f(Σ_j w2_j·u_j − θ2)      E = Σ_k (v − y)²
"""

from functools import partial
from typing import Any

import numpy as np

import chaingrad as cg


def error(w1: Any, theta1: Any, w2: Any, theta2: Any, x: Any, y: Any) -> Any:
    u = cg.sigmoid(cg.named(np.outer(x, w1) - theta1, "a1"))
    v = cg.sigmoid(cg.named(u @ w2 - theta2, "a2"))
    return np.sum((v - y) ** 2)


def derived(w1: Any, theta1: Any, w2: Any, theta2: Any, x: Any, y: Any, slip: str = "") -> Any:
    u = cg.sigmoid(np.outer(x, w1) - theta1)
    v = cg.sigmoid(u @ w2 - theta2)
    delta2 = 2 * (v - y) * v * (1 - v)
    delta1 = np.outer(delta2, w2) * (1 if slip == "a dropped f′" else u * (1 - u))
    return {
        "w1": x @ delta1,
        "theta1": delta1.sum(0) if slip == "θ's sign" else -delta1.sum(0),
        "w2": delta2 @ u,
        "theta2": -delta2 if slip == "no sum over the batch" else -delta2.sum(),
    }


rng = np.random.default_rng(0)
samples = rng.uniform(-np.pi, np.pi, 20)
data = {"x": samples, "y": (np.cos(samples) + 1) / 2}
parameters = dict(zip(["w1", "theta1", "w2"], rng.normal(size=(3, 12))), theta2=0.1)

print("As derived:", cg.check_gradient(error, derived, **parameters, **data), sep="\n")
for slip in ("θ's sign", "a dropped f′", "no sum over the batch"):
    report = cg.check_gradient(error, partial(derived, slip=slip), **parameters, **data)
    print(f"\nWith {slip}:", report, sep="\n")

print("\nGradient descent on E:")
for step in range(2001):
    if step % 500 == 0:
        print(f"step {step:4}  E = {error(**parameters, **data):.5f}")
    gradients = derived(**parameters, **data)
    parameters = {name: value - 0.2 * gradients[name] for name, value in parameters.items()}
