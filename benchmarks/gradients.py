"""One network's loss and gradient, beside PyTorch, JAX and NumPy written by hand."""

import itertools
from typing import Any

import jax
import numpy as np
import torch

import chaingrad as cg
from benchmarks import in_jax  # noqa: F401
from benchmarks.measuring import HEADINGS, Job, comparisons, print_table
from chaingrad import nn

jax.config.update("jax_enable_x64", True)


class Network:
    """Sigmoid with squared error if it has one output, and otherwise ReLU with cross-entropy."""

    def __init__(self, sizes: list[int], batch: int) -> None:
        rng = np.random.default_rng(0)
        self.title = f"{'-'.join(map(str, sizes))}, batch {batch}"
        self.sizes, self.regression = sizes, sizes[-1] == 1
        activations = ("sigmoid", "sigmoid") if self.regression else ("relu", None)
        self.model = nn.MLP(sizes, *activations, seed=0)
        self.weights = [p.detach().data for p in self.model.parameters()]
        self.x = rng.normal(size=(batch, sizes[0]))
        self.y = rng.random((batch, 1)) if self.regression else rng.integers(sizes[-1], size=batch)
        self.loss = nn.mse if self.regression else nn.softmax_cross_entropy

    def eager(self) -> Job:
        parameters = self.model.parameters()

        def run() -> Any:
            for parameter in parameters:
                parameter.zero_grad()
            loss = self.loss(self.model(self.x), self.y)
            loss.backward()
            return loss.item(), [parameter.grad for parameter in parameters]

        return run

    def _forward(self, weights: list[Any], x: Any, library: Any) -> Any:
        for i in range(0, len(weights), 2):
            x = x @ weights[i] + weights[i + 1]
            if self.regression or i + 2 < len(weights):
                x = library.sigmoid(x) if self.regression else library.relu(x)
        return x

    def recorded(self, compiled: bool = False) -> Job:
        both = cg.value_and_grad(lambda w, x, y: self.loss(self._forward(w, x, cg), y))
        program = cg.trace(both, self.weights, self.x, self.y)
        program = program.compile() if compiled else program
        return lambda: program(self.weights, self.x, self.y)

    def compiled(self) -> Job:
        return self.recorded(compiled=True)

    def by_hand(self) -> Job:
        def regression(weights: list[Any], x: Any, y: Any) -> Any:
            W1, b1, W2, b2 = weights
            u = 1 / (1 + np.exp(-(x @ W1 + b1)))
            v = 1 / (1 + np.exp(-(u @ W2 + b2)))
            error = v - y
            d2 = 2 / len(x) * error * v * (1 - v)
            d1 = d2 @ W2.T * u * (1 - u)
            return np.mean(error**2), [x.T @ d1, d1.sum(0), u.T @ d2, d2.sum(0)]

        def classification(weights: list[Any], x: Any, y: Any) -> Any:
            inputs, rows = [x], np.arange(len(x))
            for i in range(0, len(weights) - 2, 2):
                inputs.append(np.maximum(inputs[-1] @ weights[i] + weights[i + 1], 0))
            z = inputs[-1] @ weights[-2] + weights[-1]
            d = np.exp(z - z.max(1, keepdims=True))
            d /= d.sum(1, keepdims=True)
            loss = -np.log(d[rows, y]).mean()
            d[rows, y] -= 1
            d /= len(x)
            gradients: list[Any] = []
            for i in reversed(range(len(inputs))):
                gradients[:0] = inputs[i].T @ d, d.sum(0)
                if i:
                    d = d @ weights[2 * i].T * (inputs[i] > 0)
            return loss, gradients

        run = regression if self.regression else classification
        return lambda: run(self.weights, self.x, self.y)

    def pytorch(self) -> Job:
        layers: list[Any] = []
        for i, pair in enumerate(itertools.pairwise(self.sizes)):
            layers += [
                torch.nn.Linear(*pair),
                torch.nn.Sigmoid() if self.regression else torch.nn.ReLU(),
            ]
            layers[-2].weight.data = torch.tensor(self.weights[2 * i].T.copy())
            layers[-2].bias.data = torch.tensor(self.weights[2 * i + 1])
        model = torch.nn.Sequential(*(layers if self.regression else layers[:-1]))
        x, y, parameters = torch.tensor(self.x), torch.tensor(self.y), list(model.parameters())
        measure = (
            torch.nn.functional.mse_loss if self.regression else torch.nn.functional.cross_entropy
        )

        def run() -> Any:
            for parameter in parameters:
                parameter.grad = None
            loss = measure(model(x), y)
            loss.backward()
            return loss.item(), [parameter.grad for parameter in parameters]

        return run

    def jitted(self) -> Job:
        def loss(weights: list[Any], x: Any, y: Any) -> Any:
            z = self._forward(weights, x, jax.nn)
            if self.regression:
                return ((z - y) ** 2).mean()
            return -jax.numpy.take_along_axis(jax.nn.log_softmax(z), y[:, None], 1).mean()

        both, args = (
            jax.jit(jax.value_and_grad(loss)),
            jax.device_put((self.weights, self.x, self.y)),
        )
        return lambda: jax.block_until_ready(both(*args))


def compare(
    network: Network, how: str, peers: dict[str, Job], goals: dict[str, float]
) -> list[Any]:
    jobs = {"chaingrad": getattr(network, how)(), **peers}
    results = [job() for job in jobs.values()]
    for loss, gradients in results[1:]:
        np.testing.assert_allclose(loss, results[0][0])
        np.testing.assert_allclose(gradients[1], results[0][1][1], atol=1e-12)
    return comparisons(f"{how}, {network.title}", jobs, goals, rounds=15, seconds=0.1)


def main() -> None:
    rows = []
    for network in (Network([1, 12, 1], 32), Network([64, 64, 10], 32)):
        rows += compare(network, "eager", {"PyTorch": network.pytorch()}, {"PyTorch": 2})
        by_hand, jitted = {"NumPy by hand": network.by_hand()}, {"JAX, jitted": network.jitted()}
        rows += compare(network, "recorded", by_hand, {"NumPy by hand": 1})
        rows += compare(network, "compiled", jitted, {"JAX, jitted": 3})
    for network in (Network([784, 256, 10], 128), Network([784, 1024, 1024, 10], 256)):
        rows += compare(
            network, "eager", {"NumPy by hand": network.by_hand()}, {"NumPy by hand": 1 / 1.15}
        )
        rows += compare(
            network, "compiled", {"NumPy by hand": network.by_hand()}, {"NumPy by hand": 1}
        )
    print_table("A loss and its gradient", HEADINGS, rows)
