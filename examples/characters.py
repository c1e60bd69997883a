"""A recurrent network learns a text one character at a time, and writes it out again."""

from typing import Any

import numpy as np

import chaingrad as cg
from chaingrad import nn

TEXT = "the gradient of a sum is the sum of the gradients, and a chain multiplies its slopes. "
LETTERS = sorted(set(TEXT))
codes = np.array([LETTERS.index(letter) for letter in TEXT])


class Recurrent(nn.Module):
    def __init__(self, width: int) -> None:
        self.embed = nn.Embedding(len(LETTERS), width, seed=0)
        self.recur = nn.Dense(width, width, seed=1)
        self.read = nn.Dense(width, len(LETTERS), seed=2)

    def forward(self, letter: Any, state: Any) -> tuple[cg.Value, cg.Value]:
        state = np.tanh(self.embed(letter) + self.recur(state))
        return self.read(state), state


model = Recurrent(48)
optimizer = nn.Adam(model.parameters(), 0.01, clip_norm=1.0)


def step(windows: Any) -> cg.Value:
    state, loss = np.zeros((len(windows), 48)), 0
    for t in range(windows.shape[1] - 1):
        scores, state = model(windows[:, t], state)
        loss += nn.softmax_cross_entropy(scores, windows[:, t + 1])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss / (windows.shape[1] - 1)


def batch(rng: np.random.Generator) -> np.ndarray:
    return codes[(rng.integers(len(codes), size=(16, 1)) + np.arange(25)) % len(codes)]


rng = np.random.default_rng(0)
recorded = cg.trace(step, batch(rng))
losses = [recorded(batch(rng)) for _ in range(400)]
print(f"loss per character: {losses[0]:.2f} at first, {losses[-1]:.2f} at last")

written, state = TEXT[:14], np.zeros(48)
for t in range(len(TEXT) - 1):
    scores, state = model(LETTERS.index(written[t]), state)
    if t == len(written) - 1:
        written += LETTERS[scores.argmax()]
print(written)
