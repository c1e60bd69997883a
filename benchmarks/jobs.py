"""Training jobs, each as its library's own docs advise. `python -m benchmarks.jobs NAME` runs one.

A job imports its library and returns the function that builds a model, fits it and scores it.
"""

import os
import resource
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

Fit = Callable[[], float]


def cosine_data() -> list[Any]:
    x = np.random.default_rng(0).uniform(-np.pi, np.pi, (1100, 1))
    y = (np.cos(x) + 1) / 2
    return [x[:1000], y[:1000], x[1000:], y[1000:]]


def digits_data() -> list[Any]:
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    x, y = load_digits(return_X_y=True)
    x, held_x, y, held_y = train_test_split(x / 16, y, test_size=0.25, random_state=0)
    return [x, y, held_x, held_y]


def cosine_chaingrad() -> Fit:
    from chaingrad import nn

    def fit() -> float:
        x, y, *held_out = cosine_data()
        model = nn.MLP([1, 12, 1], "sigmoid", "sigmoid", seed=0)
        history = model.fit(x, y, loss="mse", epochs=100, validation_data=held_out, verbose=False)
        return history["val_loss"][-1]

    return fit


def cosine_keras() -> Fit:
    os.environ["KERAS_BACKEND"] = "jax"
    import keras

    def fit() -> float:
        x, y, *held_out = cosine_data()
        layers = [keras.layers.Dense(units, "sigmoid") for units in (12, 1)]
        model = keras.Sequential([keras.Input((1,)), *layers])
        model.compile("adam", "mse", steps_per_execution=32)
        history = model.fit(x, y, epochs=100, validation_data=tuple(held_out), verbose=0)
        return history.history["val_loss"][-1]

    return fit


def _torch_fit(model: Any, loss: Any, data: list[Any], epochs: int, score: Any) -> float:
    import torch

    x, y, held_x, held_y = (
        torch.tensor(a, dtype=torch.float32 if a.dtype == float else None) for a in data
    )
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    for _ in range(epochs):
        for rows in torch.randperm(len(x)).split(32):
            optimizer.zero_grad()
            loss(model(x[rows]), y[rows]).backward()
            optimizer.step()
        with torch.no_grad():
            result = score(model(held_x), held_y).item()
    return result


def cosine_pytorch() -> Fit:
    from torch import nn

    def fit() -> float:
        model = nn.Sequential(nn.Linear(1, 12), nn.Sigmoid(), nn.Linear(12, 1), nn.Sigmoid())
        return _torch_fit(model, nn.MSELoss(), cosine_data(), 100, nn.MSELoss())

    return fit


def _sklearn_fit(kind: Any, units: int, activation: str, data: list[Any], epochs: int) -> Any:
    model = kind(
        hidden_layer_sizes=(units,),
        activation=activation,
        alpha=0,
        batch_size=32,
        max_iter=epochs,
        n_iter_no_change=epochs,
        random_state=0,
    )
    with warnings.catch_warnings(action="ignore"):
        return model.fit(data[0], data[1].ravel()).predict(data[2])


def cosine_sklearn() -> Fit:
    """It has no sigmoid output, and is spared the validation after each epoch."""
    from sklearn.neural_network import MLPRegressor

    data = cosine_data()
    return lambda: np.mean(
        (_sklearn_fit(MLPRegressor, 12, "logistic", data, 100) - data[3][:, 0]) ** 2
    )


def cosine_jax() -> Fit:
    """All epochs in one jitted scan. It is spared each epoch's last, short batch."""
    import jax
    import jax.numpy as jnp

    x, y, held_x, held_y = cosine_data()

    def loss(p: Any, x: Any, y: Any) -> Any:
        return jnp.mean((jax.nn.sigmoid(jax.nn.sigmoid(x @ p[0] + p[1]) @ p[2] + p[3]) - y) ** 2)

    def step(state: Any, rows: Any) -> Any:
        p, m, v, t = state
        g = jax.grad(loss)(p, jnp.asarray(x)[rows], jnp.asarray(y)[rows])
        m = [0.9 * a + 0.1 * b for a, b in zip(m, g)]
        v = [0.999 * a + 0.001 * b * b for a, b in zip(v, g)]
        rate = 1e-3 * jnp.sqrt(1 - 0.999**t) / (1 - 0.9**t)
        return (
            [w - rate * a / (jnp.sqrt(b) + 1e-8) for w, a, b in zip(p, m, v)],
            m,
            v,
            t + 1,
        ), None

    def epoch(state: Any, batches: Any) -> Any:
        state, _ = jax.lax.scan(step, state, batches)
        return state, loss(state[0], held_x, held_y)

    train = jax.jit(lambda state, epochs: jax.lax.scan(epoch, state, epochs)[1])

    def fit() -> float:
        rng = np.random.default_rng(0)
        p = [
            rng.uniform(-0.68, 0.68, (1, 12)),
            np.zeros(12),
            rng.uniform(-0.68, 0.68, (12, 1)),
            np.zeros(1),
        ]
        order = np.array([rng.permutation(1000)[:992].reshape(31, 32) for _ in range(100)])
        zeros = [np.zeros_like(w) for w in p]
        return float(np.asarray(train((p, zeros, zeros, 1.0), order))[-1])

    return fit


def digits_chaingrad() -> Fit:
    from chaingrad import nn

    x, y, held_x, held_y = digits_data()

    def fit() -> float:
        model = nn.MLP([64, 64, 10], seed=0)
        model.fit(x, y, loss="cross_entropy", epochs=50, verbose=False)
        return np.mean(model.predict(held_x).argmax(1) == held_y)

    return fit


def digits_sklearn() -> Fit:
    from sklearn.neural_network import MLPClassifier

    data = digits_data()
    return lambda: np.mean(_sklearn_fit(MLPClassifier, 64, "relu", data, 50) == data[3])


def digits_pytorch() -> Fit:
    from torch import nn

    data = digits_data()

    def fit() -> float:
        model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))
        return _torch_fit(
            model, nn.CrossEntropyLoss(), data, 50, lambda z, y: (z.argmax(1) == y).float().mean()
        )

    return fit


if __name__ == "__main__":
    np.random.default_rng()  # NumPy loads this on first use, for every library alike
    run = globals()[sys.argv[1]]()
    for _ in range(1 + ("--twice" in sys.argv)):
        start = time.perf_counter()
        score = run()
        seconds = time.perf_counter() - start
    print(
        seconds,
        score,
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        * (1 if sys.platform == "darwin" else 1024),
    )
