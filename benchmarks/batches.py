"""vmap and Jacobians, beside PyTorch."""

import itertools
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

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
    for works in (per_sample, matrices):
        for work, ours, peer, theirs, goal in works():
            table += comparisons(work, {"chaingrad": ours, peer: theirs}, {peer: goal}, rounds=5)
    print_table("Batches", HEADINGS, table)
    headings = ["one eager gradient", "`trace` of it", "ratios", "goal"]
    print_table("Recording a loop of 10,000 turns", headings, [recording()])
