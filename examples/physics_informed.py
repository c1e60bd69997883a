"""A network learns u from u″ = −π² sin πx and u(0) = u(1) = 0, and never sees u = sin πx."""

from typing import Any

import numpy as np

import chaingrad as cg
from chaingrad import nn

net = nn.MLP([1, 16, 16, 1], "tanh", seed=0)
points, ends = np.linspace(0, 1, 32), np.array([0.0, 1.0])


def derivative(f: Any) -> Any:
    """Each output depends on its own point alone, so the sum's gradient holds every slope."""
    return cg.grad(lambda x: np.sum(f(x)))


def loss() -> Any:
    # `net` reads Values that need gradients, so its derivatives are Values too.
    residual = derivative(derivative(net))(points) + np.pi**2 * np.sin(np.pi * points)
    return np.mean(residual**2) + 10 * np.sum(net(ends) ** 2)


optimizer = nn.Adam(net.parameters(), lr=lambda step: 0.02 * 0.997**step)
for _ in range(1200):
    optimizer.zero_grad()
    loss().backward()
    optimizer.step()

x = np.linspace(0, 1, 201)
print(f"largest distance from sin πx: {np.abs(net.predict(x)[:, 0] - np.sin(np.pi * x)).max():.1e}")
