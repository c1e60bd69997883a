"""Each feature on a small and a large input, to show how time and memory grow."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import chaingrad as cg
from benchmarks.measuring import Job, duration, peak, print_table, race
from chaingrad import nn

RNG = np.random.default_rng(0)


def chain(nodes: int) -> tuple[cg.Value, cg.Value]:
    x = y = cg.Value(1.0, name="x")
    for _ in range(nodes // 2):
        y = y * 0.5 + x
    return y, x


def rosenbrock(x: Any) -> Any:
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def logistic(w: Any, X: Any, y: Any) -> Any:
    p = 1 / (1 + np.exp(-X @ w))
    return -np.mean(y * np.log(p) + (1 - y) * np.log(1 - p))


def fit(rows: int, epochs: int) -> Job:
    x = RNG.normal(size=(rows, 20))
    return lambda: nn.MLP([20, 32, 1]).fit(x, x[:, 0], loss="mse", epochs=epochs, verbose=False)


def residuals(rows: int) -> Job:
    vector, rebuild = cg.flatten(nn.MLP([1, 12, 1], "sigmoid"))
    x = RNG.normal(size=(rows, 1))
    return partial(cg.jacobian(lambda v: rebuild(v)(x)), vector)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        features: list[tuple[str, int, int, Callable[[int], Job]]] = [
            (
                "a chain of n nodes, both passes",
                10**5,
                10**6,
                lambda n: lambda: chain(n)[0].backward(),
            ),
            (
                "a loop over n rows, both passes",
                1000,
                10**4,
                lambda n: lambda: sum(row @ row for row in cg.Value(np.ones((n, 50)))).backward(),
            ),
            ("`fit`, 20-32-1, an epoch of n rows", 10**4, 10**5, lambda n: fit(n, 1)),
            ("`fit`, n epochs of 10,000 rows", 3, 30, lambda n: fit(10**4, n)),
            (
                "`predict`, 20-32-1, n rows",
                1,
                10**6,
                lambda n: partial(nn.MLP([20, 32, 1]).predict, RNG.normal(size=(n, 20))),
            ),
            ("`jacobian`, n × 37", 10, 10**4, residuals),
            (
                "`hessian`, n × n",
                2,
                500,
                lambda n: partial(cg.hessian(rosenbrock), RNG.normal(size=n)),
            ),
            (
                "`check_gradient`, n elements",
                2,
                10**6,
                lambda n: partial(
                    cg.check_gradient, rosenbrock, cg.grad(rosenbrock), RNG.normal(size=n)
                ),
            ),
            (
                "`draw` to SVG, n nodes",
                10,
                10**5,
                lambda n: partial(lambda y: cg.draw(y).save(folder / "a.svg"), chain(n)[0]),
            ),
            (
                "`derive`, logistic loss, n rows",
                10,
                10**6,
                lambda n: partial(cg.derive, logistic, *map(RNG.random, (20, (n, 20), n))),
            ),
            (
                "`derive`, n layers",
                2,
                50,
                lambda n: partial(
                    cg.derive,
                    lambda m, x: m(x).sum(),
                    nn.MLP([8] * (n + 1), "tanh"),
                    np.ones((4, 8)),
                ),
            ),
            ("`explain`, n nodes", 10, 10**5, lambda n: partial(cg.explain, *chain(n))),
            (
                "`trace` a gradient, n layers",
                2,
                200,
                lambda n: partial(
                    cg.trace,
                    cg.grad(lambda m, x: m(x).sum()),
                    nn.MLP([8] * (n + 1)),
                    np.ones((4, 8)),
                ),
            ),
            (
                "`save`, n × n weights",
                10,
                2000,
                lambda n: partial(nn.MLP([n, n]).save, folder / "m"),
            ),
        ]
        rows = []
        for title, *sizes, make in features:
            rows.append([title])
            for size in sizes:
                job = make(size)
                rows[-1] += [f"{size:,}", f"{duration(race({'': job}, 3)[''])}, {peak(job)}"]
    print_table(
        "Features, small and large",
        ["work", "n", "time, peak memory", "n", "time, peak memory"],
        rows,
    )
