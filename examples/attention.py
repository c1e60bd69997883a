"""An attention block as a Module. It learns to fetch the number at a sequence's marked place."""

from pathlib import Path
from typing import Any

import numpy as np

import chaingrad as cg
from chaingrad import nn


class Attention(nn.Module):
    def __init__(self, width: int) -> None:
        self.query, self.key, self.value = (nn.Dense(2, width, seed=seed) for seed in range(3))

    def forward(self, x: Any) -> Any:
        scores = self.query(x) @ self.key(x).mT / np.sqrt(self.key.n_out)
        weights = cg.softmax(scores)
        return weights @ self.value(x)


class Fetcher(nn.Model):
    def __init__(self) -> None:
        self.attention, self.head = Attention(8), nn.Dense(8, 1, seed=3)

    def forward(self, x: Any) -> Any:
        return self.head(self.attention(x).mean(axis=1))


rng = np.random.default_rng(0)
numbers, marks = rng.normal(size=(600, 6)), np.eye(6)[rng.integers(6, size=600)]
x, y = np.stack([numbers, marks], -1), np.sum(numbers * marks, 1)

model = Fetcher()
optimizer = nn.Adam(model.parameters(), lr=0.02)
model.fit(x[:500], y[:500], loss="mse", epochs=20, optimizer=optimizer, seed=0)

Path("out").mkdir(exist_ok=True)
model.save("out/attention.safetensors")
restored = Fetcher()
restored.load_weights("out/attention.safetensors")
error = restored.evaluate(x[500:], y[500:], loss="mse")["loss"]
print(f"held-out MSE {error:.1e}; guessing the mean gives {y[500:].var():.2f}")

cg.draw(model.attention, x[0], depth=1).save("out/attention.png")
print("Wrote out/attention.safetensors and out/attention.png")
