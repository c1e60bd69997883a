"""Adam and whole fits in JAX, as one jitted scan."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

BATCH = 32
# A small call returns several times sooner from the thread that made it.
jax.config.update("jax_cpu_enable_async_dispatch", False)


def adam_start(p: Any) -> Any:
    return p, *[jax.tree.map(np.zeros_like, p) for _ in range(2)], np.int32(1)


def adam(state: Any, g: Any) -> Any:
    p, m, v, t = state
    m = jax.tree.map(lambda a, b: 0.9 * a + 0.1 * b, m, g)
    v = jax.tree.map(lambda a, b: 0.999 * a + 0.001 * b * b, v, g)
    root = jnp.sqrt(1 - 0.999**t)
    rate = 1e-3 * root / (1 - 0.9**t)
    return (
        jax.tree.map(lambda w, a, b: w - rate * a / (jnp.sqrt(b) + 1e-8 * root), p, m, v),
        m,
        v,
        t + 1,
    )


def mlp_loss(activation: str, squashed: bool, p: Any, x: Any, y: Any) -> Any:
    """Squared error for one output, and otherwise cross-entropy."""
    for weight, bias in p[:-1]:
        x = getattr(jax.nn, activation)(x @ weight + bias)
    z = x @ p[-1][0] + p[-1][1]
    if z.shape[1] == 1:
        return jnp.mean(((jax.nn.sigmoid(z) if squashed else z) - y) ** 2)
    return -jnp.take_along_axis(jax.nn.log_softmax(z), y[:, None], 1).mean()


def mlp_fit(sizes: list[int], activation: str, squashed: bool = False) -> Callable[..., float]:
    """`fit(x, y, epochs, held_out)` gives the last loss. It is spared a short last batch.

    NumPy shuffles, since that is quicker here than `jax.random.permutation`.
    """
    loss = partial(mlp_loss, activation, squashed)

    @jax.jit
    def train(state: Any, x: Any, y: Any, orders: Any, held_out: Any) -> Any:
        def step(state: Any, rows: Any) -> Any:
            value, g = jax.value_and_grad(loss)(state[0], x[rows], y[rows])
            return adam(state, g), value

        def epoch(state: Any, batches: Any) -> Any:
            state, values = jax.lax.scan(step, state, batches)
            return state, (values.mean(), *([loss(state[0], *held_out)] if held_out else []))

        return jax.lax.scan(epoch, state, orders)

    def fit(x: Any, y: Any, epochs: int, held_out: Any = ()) -> float:
        rng, p = np.random.default_rng(0), []
        for shape in itertools.pairwise(sizes):
            weight = rng.uniform(-1, 1, shape) * (6 / sum(shape)) ** 0.5
            p.append((weight.astype(x.dtype), np.zeros(shape[1], x.dtype)))
        orders = rng.permuted(np.tile(np.arange(len(x)), (epochs, 1)), axis=1)
        orders = orders[:, : len(x) // BATCH * BATCH].reshape(epochs, -1, BATCH)
        return float(np.asarray(train(adam_start(p), x, y, orders, held_out)[1][-1])[-1])

    return fit
