"""Training steps of a user's own, with Adam and in float64, beside PyTorch and JAX."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import torch
from torch.nn import functional as F

import chaingrad as cg
from benchmarks.batches import RNG, network, weights
from benchmarks.in_jax import adam, adam_start
from benchmarks.measuring import HEADINGS, Job, comparisons, figures, print_table
from chaingrad import nn

jax.config.update("jax_enable_x64", True)


class Library(NamedTuple):
    sin: Any
    tanh: Any
    sigmoid: Any
    softplus: Any
    detach: Any
    second_derivative: Any


def by_grad(grad: Any, u: Any, x: Any) -> Any:
    return grad(lambda s: grad(lambda t: u(t).sum())(s).sum())(x)


def by_pytorch(u: Any, x: Any) -> Any:
    t = x.clone().requires_grad_()
    (slope,) = torch.autograd.grad(u(t).sum(), t, create_graph=True)
    return torch.autograd.grad(slope.sum(), t, create_graph=True)[0]


CHAINGRAD = Library(
    np.sin, np.tanh, cg.sigmoid, cg.softplus, cg.stop_gradient, partial(by_grad, cg.grad)
)
PYTORCH = Library(torch.sin, torch.tanh, torch.sigmoid, F.softplus, torch.detach, by_pytorch)
JAX = Library(
    jnp.sin,
    jnp.tanh,
    jax.nn.sigmoid,
    jax.nn.softplus,
    jax.lax.stop_gradient,
    partial(by_grad, jax.grad),
)

# A step is a loss for each group of parameters, which descend in turn.
Loss = Callable[[Library, Any, Any], Any]


def gru(library: Library, groups: Any, x: Any) -> Any:
    sigmoid = library.sigmoid
    (into, among, out), h = groups[0], 0 * x[0] @ groups[0][0][:, :32]
    for row in x:
        a, b = row @ into, h @ among
        update, reset = sigmoid(a[:, :32] + b[:, :32]), sigmoid(a[:, 32:64] + b[:, 32:64])
        h = update * h + (1 - update) * library.tanh(a[:, 64:] + reset * b[:, 64:])
    return ((h @ out - x[0]) ** 2).mean()


def critic(library: Library, groups: Any, x: Any) -> Any:
    judge, fake = partial(network, library, groups[0]), network(library, groups[1], x[0])
    return (library.softplus(-judge(x[1])) + library.softplus(judge(library.detach(fake)))).mean()


def generator(library: Library, groups: Any, x: Any) -> Any:
    return library.softplus(-network(library, groups[0], network(library, groups[1], x[0]))).mean()


def physics(library: Library, groups: Any, x: Any) -> Any:
    curvature = library.second_derivative(partial(network, library, groups[0]), x)
    return ((curvature + library.sin(x)) ** 2).mean()


def step(library: Library, losses: list[Loss], groups: Any, optimizers: Any, x: Any) -> Any:
    for loss, optimizer in zip(losses, optimizers):
        optimizer.zero_grad()
        (value := loss(library, groups, x)).backward()
        optimizer.step()
    return value


def in_chaingrad(losses: list[Loss], groups: Any, x: Any, compiled: bool = True) -> Job:
    values = [list(map(cg.Value, group)) for group in groups]
    program = cg.trace(partial(step, CHAINGRAD, losses, values, list(map(nn.Adam, values))), x)
    return partial(program.compile() if compiled else program, x)


def in_pytorch(losses: list[Loss], groups: Any, x: Any) -> Job:
    tensors = [[torch.tensor(w, requires_grad=True) for w in group] for group in groups]
    optimizers, inputs = [torch.optim.Adam(each, fused=True) for each in tensors], torch.tensor(x)
    return lambda: step(PYTORCH, losses, tensors, optimizers, inputs).item()


def in_jax(losses: list[Loss], groups: Any, x: Any) -> Job:
    @partial(jax.jit, donate_argnums=0)
    def jitted(states: Any, x: Any) -> Any:
        for i, loss in enumerate(losses):
            value, g = jax.value_and_grad(loss, 1)(JAX, [state[0] for state in states], x)
            states[i] = adam(states[i], g[i])
        return states, value

    states, inputs = jax.device_put((list(map(adam_start, groups)), x))

    def run() -> Any:
        nonlocal states
        states, value = jitted(states, inputs)
        return value.block_until_ready()

    return run


def cold(make: Callable[..., Job], *args: Any) -> tuple[Job, float, float]:
    """The step, its first loss, and the time until that."""
    start = time.perf_counter()
    job = make(*args)
    return job, float(job()), time.perf_counter() - start


WORKS: list[tuple[str, list[Loss], Any, tuple[int, ...]]] = [
    (
        "a GRU of 32, 20 × 16 inputs",
        [gru],
        [[*weights(8, 96), *weights(32, 96), *weights(32, 8)]],
        (20, 16, 8),
    ),
    (
        "a GAN, batch 64",
        [critic, generator],
        [weights(2, 32, 32, 1), weights(2, 32, 32, 2)],
        (2, 64, 2),
    ),
    ("a physics-informed 1-20-20-1, 64 points", [physics], [weights(1, 20, 20, 1)], (64, 1)),
]


def main() -> None:
    rows = []
    for work, *args, shape in WORKS:
        args.append(RNG.normal(size=shape))
        jobs, firsts, times = zip(
            *[cold(make, *args) for make in (in_chaingrad, in_pytorch, in_jax)]
        )
        np.testing.assert_allclose(firsts, firsts[0])
        for _ in range(3):
            np.testing.assert_allclose(losses := [float(job()) for job in jobs], losses[0])
        goals = {"PyTorch, eager": 10, "JAX, jitted": 2}
        rows += comparisons(f"compiled, {work}", dict(zip(["chaingrad", *goals], jobs)), goals)
        rows.append(
            ["its first step, with compiling", "JAX, jitted", *figures(times[0], times[2], 2), ""]
        )
        recorded = {"chaingrad": in_chaingrad(*args, compiled=False), "PyTorch, eager": jobs[1]}
        rows += comparisons("recorded, not compiled", recorded, {"PyTorch, eager": 2})
    print_table("Steps of your own", HEADINGS, rows)
