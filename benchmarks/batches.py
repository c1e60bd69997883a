"""vmap, Jacobians, convolutions and recorded steps of a user's own, beside PyTorch."""

import itertools
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn import functional as F

import chaingrad as cg
from benchmarks.measuring import (
    HEADINGS,
    Job,
    comparisons,
    duration,
    megabytes,
    peak_bytes,
    print_table,
)
from chaingrad import nn

RNG = np.random.default_rng(0)
Work = tuple[str, Job, str, Job, float]


def weights(*sizes: int) -> list[Any]:
    return [RNG.normal(size=shape) / shape[0] ** 0.5 for shape in itertools.pairwise(sizes)]


def network(library: Any, ws: Any, x: Any) -> Any:
    for w in ws[:-1]:
        x = library.tanh(x @ w)
    return x @ ws[-1]


def per_sample() -> Iterator[Work]:
    def loss(library: Any, ws: Any, x: Any, y: Any) -> Any:
        return ((network(library, ws, x) - y) ** 2).sum()

    ws, x, y = weights(10, 32, 1), RNG.normal(size=(200, 10)), RNG.normal(size=200)
    ours = cg.vmap(cg.grad(partial(loss, np)), (None, 0, 0))
    mapped = torch.func.vmap(torch.func.grad(partial(loss, torch)), (None, 0, 0))
    theirs = partial(mapped, list(map(torch.tensor, ws)), torch.tensor(x), torch.tensor(y))
    for how, f in (("", ours), (", traced", cg.trace(ours, ws, x, y))):
        np.testing.assert_allclose(f(ws, x, y)[0], theirs()[0], atol=1e-12)
        work = f"200 per-sample gradients of 10-32-1{how}"
        yield work, partial(f, ws, x, y), "PyTorch, `func`", theirs, 1


def matrices() -> Iterator[Work]:
    def rosenbrock(x: Any) -> Any:
        return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()

    for n in (10, 100, 500):
        x, ws = RNG.normal(size=n), weights(n, 32, n)
        layers = partial(network, np, ws), partial(network, torch, list(map(torch.tensor, ws)))
        for work, ours, theirs in (
            ("`jacobian` of a network", cg.jacobian(layers[0]), torch.func.jacrev(layers[1])),
            ("`hessian` of Rosenbrock", cg.hessian(rosenbrock), torch.func.hessian(rosenbrock)),
        ):
            jobs = partial(ours, x), partial(theirs, torch.tensor(x))
            np.testing.assert_allclose(jobs[0](), jobs[1](), atol=1e-9)
            yield f"{work}, {n} inputs", jobs[0], "PyTorch, `func`", jobs[1], 1


# Each of these trains with either library, given its parameters and optimisers.


def gru(library: Any, groups: Any, optimizers: Any, x: Any) -> Any:
    sigmoid = library.sigmoid
    (into, among, out), h = groups[0], 0 * x[0] @ groups[0][0][:, :32]
    for row in x:
        a, b = row @ into, h @ among
        update, reset = sigmoid(a[:, :32] + b[:, :32]), sigmoid(a[:, 32:64] + b[:, 32:64])
        h = update * h + (1 - update) * library.tanh(a[:, 64:] + reset * b[:, 64:])
    return descend(optimizers[0], ((h @ out - x[0]) ** 2).mean())


def gan(library: Any, groups: Any, optimizers: Any, x: Any) -> Any:
    softplus = library.softplus
    critic, fake = partial(network, library, groups[1]), network(library, groups[0], x[0])
    descend(optimizers[1], (softplus(-critic(x[1])) + softplus(critic(fake.detach()))).mean())
    return descend(optimizers[0], softplus(-critic(fake)).mean())


def physics(library: Any, groups: Any, optimizers: Any, x: Any) -> Any:
    curvature = library.second_derivative(partial(network, library, groups[0]), x)
    return descend(optimizers[0], ((curvature + library.sin(x)) ** 2).mean())


def by_chaingrad(u: Any, x: Any) -> Any:
    return cg.grad(lambda s: cg.grad(lambda t: u(t).sum())(s).sum())(x)


def by_pytorch(u: Any, x: Any) -> Any:
    t = x.clone().requires_grad_()
    (slope,) = torch.autograd.grad(u(t).sum(), t, create_graph=True)
    return torch.autograd.grad(slope.sum(), t, create_graph=True)[0]


class Library(NamedTuple):
    sin: Any
    tanh: Any
    sigmoid: Any
    softplus: Any
    second_derivative: Any


CHAINGRAD = Library(np.sin, np.tanh, cg.sigmoid, cg.softplus, by_chaingrad)
PYTORCH = Library(torch.sin, torch.tanh, torch.sigmoid, F.softplus, by_pytorch)


def descend(optimizer: Any, loss: Any) -> Any:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss


def steps() -> Iterator[Work]:
    recurrent = [*weights(8, 96), *weights(32, 96), *weights(32, 8)]
    for work, step, groups, shape in (
        ("a GRU of 32, 20 × 16 inputs", gru, [recurrent], (20, 16, 8)),
        ("a GAN, batch 64", gan, [weights(2, 32, 32, 2), weights(2, 32, 32, 1)], (2, 64, 2)),
        ("a physics-informed 1-20-20-1, 64 points", physics, [weights(1, 20, 20, 1)], (64, 1)),
    ):
        x = RNG.normal(size=shape)
        values = [list(map(cg.Value, group)) for group in groups]
        tensors = [[torch.tensor(w, requires_grad=True) for w in group] for group in groups]
        program = cg.trace(partial(step, CHAINGRAD, values, list(map(nn.Adam, values))), x)
        ours = partial(program, x)
        optimizers = [torch.optim.Adam(group, fused=True) for group in tensors]
        theirs = partial(step, PYTORCH, tensors, optimizers, torch.tensor(x))
        for _ in range(3):
            np.testing.assert_allclose(ours(), theirs().item())
        yield f"a recorded step of {work}", ours, "PyTorch, eager", theirs, 2


def convolutions() -> Iterator[Work]:
    x, y = RNG.random((1344, 8, 8, 1), np.float32), RNG.integers(10, size=1344)
    single = {"dtype": np.float32}
    model = nn.Sequential([
        nn.Conv2D(1, 8, 3, "relu", padding="same", **single), nn.Conv2D(8, 16, 3, "relu", **single),
        nn.MaxPool2D(), nn.Flatten(), nn.Dense(144, 10, **single),
    ])  # fmt: skip
    t = torch.nn
    peer = t.Sequential(
        t.Conv2d(1, 8, 3, padding=1), t.ReLU(), t.Conv2d(8, 16, 3), t.ReLU(),
        t.MaxPool2d(2), t.Flatten(), t.Linear(144, 10),
    )  # fmt: skip
    images, labels = torch.tensor(x).permute(0, 3, 1, 2), torch.tensor(y)

    def theirs() -> None:
        optimizer = torch.optim.Adam(peer.parameters(), fused=True)
        for _ in range(3):
            for batch in torch.randperm(len(x)).split(32):
                descend(optimizer, F.cross_entropy(peer(images[batch]), labels[batch]))

    ours = partial(model.fit, x, y, loss="softmax_cross_entropy", epochs=3, verbose=False)
    yield "`fit`, two convolutions, 3 epochs of 1,344 images", ours, "PyTorch, eager", theirs, 1


def recording() -> list[str]:
    def loop(k: Any) -> Any:
        x = 1.0
        for _ in range(10_000):
            x = x - 1e-4 * k * np.sin(x)
        return x

    def cost(job: Callable[[], Any]) -> tuple[float, int]:
        times = []
        for _ in range(3):
            start = time.perf_counter()
            job()
            times.append(time.perf_counter() - start)
        return min(times), peak_bytes(job)

    eager, traced = cost(lambda: cg.grad(loop)(0.7)), cost(lambda: cg.trace(cg.grad(loop), 0.7))
    return [
        *[f"{duration(seconds)}, {megabytes(size)}" for seconds, size in (eager, traced)],
        f"{traced[0] / eager[0]:.0f}×, {traced[1] / eager[1]:.1f}×",
        "at most 15×, 5×",
    ]


def main() -> None:
    table = []
    for works in (per_sample, matrices, steps, convolutions):
        for work, ours, peer, theirs, goal in works():
            table += comparisons(work, {"chaingrad": ours, peer: theirs}, {peer: goal}, rounds=5)
    print_table("Batches and steps", HEADINGS, table)
    headings = ["one eager gradient", "`trace` of it", "ratios", "goal"]
    print_table("Recording a loop of 10,000 turns", headings, [recording()])
