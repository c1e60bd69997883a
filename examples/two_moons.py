"""A classifier for two interleaved moons, and its decision boundary."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_moons

from chaingrad import nn

x, y = make_moons(400, noise=0.15, random_state=0)
model = nn.MLP([2, 16, 16, 1], output="sigmoid", seed=0)
model.fit(x[:300], y[:300], loss="binary_cross_entropy", epochs=200, metrics=["accuracy"])
accuracy = model.evaluate(x[300:], y[300:])["accuracy"]
print(f"held-out accuracy: {accuracy:.0%}")

grid = np.meshgrid(np.linspace(-1.6, 2.6, 200), np.linspace(-1.1, 1.6, 200))
probability = model.predict(np.stack(grid, -1))[..., 0]
figure, panel = plt.subplots(layout="constrained")
shading = panel.contourf(*grid, probability, np.linspace(0, 1, 11), cmap="RdBu", alpha=0.5)
figure.colorbar(shading, label="probability of the second moon")
panel.contour(*grid, probability, [0.5], colors="black")
panel.scatter(*x[y == 0].T, color="#b2182b", s=14)
panel.scatter(*x[y == 1].T, color="#2166ac", s=14, marker="^")

Path("out").mkdir(exist_ok=True)
figure.savefig("out/two_moons.png")
print("Wrote out/two_moons.png")
