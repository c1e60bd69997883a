"""Each layer multiplies in a weight and a slope, so with depth gradients vanish or explode."""

from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

import chaingrad as cg
from chaingrad import nn

DEPTH, WIDTH = 20, 32
x, y = np.random.default_rng(0).normal(size=(2, 64, WIDTH))


def too_large(rng: np.random.Generator, shape: tuple[int, int]) -> Any:
    return rng.normal(0, 0.5, shape)


def after_backward(activation: str, init: Any = None, norm: bool = False) -> nn.Sequential:
    layers: list[Any] = []
    for _ in range(DEPTH):
        layers += [nn.Dense(WIDTH, WIDTH, activation, init=init), *[nn.LayerNorm(WIDTH)] * norm]
    model = nn.Sequential(layers, seed=0)
    nn.mse(model(x), y).backward()
    return model


models = {
    "sigmoid: vanishes": after_backward("sigmoid"),
    "ReLU, large weights: explodes": after_backward("relu", too_large),
    "ReLU, He initialisation": after_backward("relu"),
    "ReLU, large weights, LayerNorm": after_backward("relu", too_large, norm=True),
}
figure, panel = plt.subplots(figsize=(7, 4.5), layout="constrained")
norms = {}
for (name, model), marker in zip(models.items(), "os^x"):
    norms[name] = [row.norm for row in cg.gradient_flow(model) if row.layer.startswith("Dense")]
    print(f"{name:32}first layer {norms[name][0]:.0e}, last layer {norms[name][-1]:.0e}")
    panel.semilogy(range(1, DEPTH + 1), norms[name], marker=marker, label=name)
panel.set(xlabel="layer, from the input", ylabel="gradient norm", xticks=[1, 5, 10, 15, 20])
panel.legend()

# Clipping leaves the gradient as it is, but bounds the step that it causes.
exploding = models["ReLU, large weights: explodes"]
before = cg.flatten(exploding)[0]
nn.SGD(exploding.parameters(), lr=0.1, clip_norm=1).step()
moved = np.linalg.norm(cg.flatten(exploding)[0] - before)
print(f"With clip_norm=1 and lr=0.1, the exploding network moves by {moved:.2f}")

Path("out").mkdir(exist_ok=True)
figure.savefig("out/depth.png")
print("Wrote out/depth.png")
