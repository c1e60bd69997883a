"""A pendulum's damping, fitted by differentiating an ordinary Runge-Kutta loop."""

import math

import numpy as np
from numpy.typing import NDArray

import chaingrad as cg

Array = NDArray[np.float64]
STEP, STEPS = 0.05, 120


def slope(state: Array, damping: float) -> Array:
    angle, speed = state
    return np.array([speed, -9.81 * math.sin(angle) - damping * speed])


def swing(damping: float) -> Array:
    states = np.zeros((STEPS + 1, 2))
    states[0, 0] = 1.0
    for i in range(STEPS):
        k1 = slope(states[i], damping)
        k2 = slope(states[i] + STEP / 2 * k1, damping)
        k3 = slope(states[i] + STEP / 2 * k2, damping)
        k4 = slope(states[i] + STEP * k3, damping)
        states[i + 1] = states[i] + STEP / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return states[:, 0]


measured = swing(0.3) + np.random.default_rng(0).normal(0, 0.01, STEPS + 1)

damping = 0.6
for _ in range(6):  # Gauss-Newton
    angles, sensitivity = cg.jvp(swing, (damping,), (1.0,))
    damping += sensitivity @ (measured - angles) / (sensitivity @ sensitivity)
print(f"damping: {damping:.4f}; the data were made with 0.3")
