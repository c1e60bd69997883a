"""Loops that assign into an array, beside the same loops on a list of Values and in PyTorch."""

from typing import Any

import numpy as np
import torch

import chaingrad as cg
from benchmarks.measuring import HEADINGS, Job, comparisons, print_table


def elements(k: Any, n: int, zeros: Any) -> Any:
    x = zeros(n)
    x[0] = 1.0
    for t in range(1, n):
        x[t] = x[t - 1] - k * x[t - 1] / n
    return x[-1]


def rows(k: Any, n: int, zeros: Any) -> Any:
    x = zeros(n, 8)
    x[0] = x[0] + 1.0
    for t in range(1, n):
        x[t] = x[t - 1] - k * x[t - 1] ** 2 / n
    return x[-1].sum()


def stencil(k: Any, n: int, zeros: Any) -> Any:
    u = zeros(200)
    for _ in range(n):
        u[1:-1] += k / 4 * (u[2:] - 2 * u[1:-1] + u[:-2])
        u[0] = k
    return u.sum()


def array(*shape: int) -> Any:
    return np.zeros(shape)


def as_list(n: int, *row: int) -> Any:
    return [np.zeros(row) if row else 0.0] * n


def jobs_for(loop: Any, n: int) -> dict[str, Job]:
    def in_pytorch() -> Any:
        k = torch.tensor(0.7, dtype=torch.float64, requires_grad=True)
        return torch.autograd.grad(loop(k, n, TorchArray), k)[0]

    jobs = {"chaingrad": lambda: cg.grad(loop)(0.7, n, array), "PyTorch, in place": in_pytorch}
    if loop is not stencil:
        # A function of its own, since one that has needed a twin goes on using it.
        on_list = type(loop)(loop.__code__.replace(), globals())
        jobs["a list of Values"] = lambda: cg.grad(on_list)(0.7, n, as_list)
    for job in jobs.values():
        np.testing.assert_allclose(job(), jobs["chaingrad"]())
    return jobs


class TorchArray:
    """PyTorch refuses to overwrite what a gradient needs, so each read is a clone."""

    def __init__(self, *shape: int) -> None:
        self.tensor = torch.zeros(shape, dtype=torch.float64)
        self.sum = self.tensor.sum

    def __getitem__(self, key: Any) -> Any:
        part = self.tensor[key]
        return part if isinstance(key, slice) else part.clone()

    def __setitem__(self, key: Any, value: Any) -> None:
        self.tensor[key] = value


def main() -> None:
    goals, table = {"a list of Values": 0.5, "PyTorch, in place": 1.0}, []
    for loop, n in [(elements, 2000), (elements, 20_000), (rows, 2000), (stencil, 200)]:
        work = f"{loop.__name__}, {n:,} turns"
        table += comparisons(work, jobs_for(loop, n), goals, rounds=5, collect=True)
    print_table("Loops with assignment, forward plus backward", HEADINGS, table)
