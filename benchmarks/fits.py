"""Warm fits of new models, compiled, beside JAX's jitted scan and PyTorch's convolutions."""

from functools import partial
from typing import Any

import jax
import numpy as np
import torch

from benchmarks.in_jax import mlp_fit
from benchmarks.measuring import HEADINGS, Job, comparisons, print_table
from chaingrad import nn

RNG = np.random.default_rng(0)
NETWORKS = [
    ([1, 12, 1], "sigmoid"),
    ([4, 16, 3], "relu"),
    ([8, 32, 32, 1], "tanh"),
    ([64, 64, 10], "relu"),
]


def perceptrons(sizes: list[int], activation: str, dtype: Any) -> dict[str, Job]:
    """10,016 steps on 1,024 samples, so that no batch is short."""
    x = RNG.normal(size=(1024, sizes[0])).astype(dtype)
    y = (np.cos(x[:, :1]) + 1) / 2 if sizes[-1] == 1 else x[:, : sizes[-1]].argmax(1)
    loss, squashed = "mse" if sizes[-1] == 1 else "cross_entropy", activation == "sigmoid"

    def ours() -> Any:
        model = nn.MLP(sizes, activation, activation if squashed else None, seed=0, dtype=dtype)
        return model.fit(x, y, loss=loss, epochs=313, verbose=False)

    return {"chaingrad": ours, "JAX": partial(mlp_fit(sizes, activation, squashed), x, y, 313)}


def convolutions(side: int, epochs: int) -> dict[str, Job]:
    x, y = RNG.random((1344, side, side, 1), np.float32), RNG.integers(10, size=1344)
    images, labels = torch.tensor(x).permute(0, 3, 1, 2), torch.tensor(y)
    single, flat = {"dtype": np.float32}, 16 * (side // 2 - 1) ** 2

    def ours() -> Any:
        model = nn.Sequential([
            nn.Conv2D(1, 8, 3, "relu", padding="same", **single),
            nn.Conv2D(8, 16, 3, "relu", **single), nn.MaxPool2D(),
            nn.Flatten(), nn.Dense(flat, 10, **single),
        ])  # fmt: skip
        return model.fit(x, y, loss="cross_entropy", epochs=epochs, verbose=False)

    def theirs() -> None:
        t = torch.nn
        model = t.Sequential(
            t.Conv2d(1, 8, 3, padding=1), t.ReLU(), t.Conv2d(8, 16, 3), t.ReLU(),
            t.MaxPool2d(2), t.Flatten(), t.Linear(flat, 10),
        ).to(memory_format=torch.channels_last)  # fmt: skip
        optimizer = torch.optim.Adam(model.parameters(), fused=True)
        for _ in range(epochs):
            for batch in torch.randperm(len(x)).split(32):
                optimizer.zero_grad()
                inputs = images[batch].contiguous(memory_format=torch.channels_last)
                t.functional.cross_entropy(model(inputs), labels[batch]).backward()
                optimizer.step()

    return {"chaingrad": ours, "PyTorch": theirs}


def main() -> None:
    rows = []
    for dtype in (np.float32, np.float64):
        jax.config.update("jax_enable_x64", dtype is np.float64)
        for sizes, activation in NETWORKS:
            work = f"{'-'.join(map(str, sizes))}, {activation}, {dtype.__name__}, 10,000 steps"
            rows += comparisons(work, perceptrons(sizes, activation, dtype), {"JAX": 2})
    for side, epochs, goal in ((8, 30, 3), (28, 5, 1)):
        work = f"two convolutions, {side} × {side}, float32, {42 * epochs:,} steps"
        rows += comparisons(work, convolutions(side, epochs), {"PyTorch": goal}, rounds=5)
    print_table("A second `fit`", HEADINGS, rows)
