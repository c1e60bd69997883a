"""Neurons of scalar Values, a hinge loss and manual updates. Only the import is chaingrad's."""

import random
from typing import Any

import numpy as np

from chaingrad import Value


class Neuron:
    def __init__(self, inputs: int, rectified: bool) -> None:
        self.weights = [Value(random.uniform(-1, 1)) for _ in range(inputs)]
        self.bias, self.rectified = Value(0), rectified

    def __call__(self, x: list[Any]) -> Value:
        total = sum((w * item for w, item in zip(self.weights, x)), self.bias)
        return total.relu() if self.rectified else total


class Layer:
    def __init__(self, inputs: int, units: int, rectified: bool) -> None:
        self.neurons = [Neuron(inputs, rectified) for _ in range(units)]

    def __call__(self, x: list[Any]) -> list[Value]:
        return [neuron(x) for neuron in self.neurons]


class MLP:
    def __init__(self, hidden: int) -> None:
        self.layers = [Layer(2, hidden, True), Layer(hidden, 1, False)]

    def __call__(self, x: list[Any]) -> Value:
        return self.layers[1](self.layers[0](x))[0]

    def parameters(self) -> list[Value]:
        return [p for layer in self.layers for n in layer.neurons for p in (*n.weights, n.bias)]


random.seed(0)
points = np.random.default_rng(0).uniform(-1, 1, (40, 2))
signs = np.where(points[:, 0] * points[:, 1] > 0, 1, -1)
model = MLP(hidden=10)

for _ in range(80):
    scores = [model([Value(item) for item in point]) for point in points]
    loss = sum((1 - sign * score).relu() for sign, score in zip(signs, scores)) / len(signs)
    for p in model.parameters():
        p.grad = 0
    loss.backward()
    for p in model.parameters():
        p.data -= 0.5 * p.grad

accuracy = np.mean([(score.data > 0) == (sign > 0) for sign, score in zip(signs, scores)])
print(f"loss {loss.data:.4f}, accuracy {accuracy:.0%}")
