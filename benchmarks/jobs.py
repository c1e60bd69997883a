"""Training jobs, each as its library's own docs advise. `python -m benchmarks.jobs NAME` runs one.

A job imports its library and returns the function that builds a model, fits it and scores it.
"""

import os
import resource
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

Fit = Callable[[], float]


def option(name: str, default: str) -> str:
    return dict(word.split("=") for word in sys.argv[2:]).get(name, default)


EPOCHS, DTYPE = int(option("epochs", "100")), np.dtype(option("dtype", "float32"))


def cosine_data() -> list[Any]:
    x = np.random.default_rng(0).uniform(-np.pi, np.pi, (1100, 1)).astype(DTYPE)
    y = (np.cos(x) + 1) / 2
    return [x[:1000], y[:1000], x[1000:], y[1000:]]


def digits_data() -> list[Any]:
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    x, y = load_digits(return_X_y=True)
    x, held_x, y, held_y = train_test_split(x.astype(DTYPE) / 16, y, test_size=0.25, random_state=0)
    return [x, y, held_x, held_y]


def cosine_chaingrad() -> Fit:
    from chaingrad import nn

    def fit() -> float:
        x, y, *held_out = cosine_data()
        model = nn.MLP([1, 12, 1], "sigmoid", "sigmoid", seed=0, dtype=DTYPE)
        history = model.fit(
            x, y, loss="mse", epochs=EPOCHS, validation_data=held_out, verbose=False
        )
        return history["val_loss"][-1]

    return fit


def linear_chaingrad() -> Fit:
    """The cosine as scikit-learn can fit it: a linear output, and no validation."""
    from chaingrad import nn

    def fit() -> float:
        x, y, *held_out = cosine_data()
        model = nn.MLP([1, 12, 1], "sigmoid", seed=0, dtype=DTYPE)
        model.fit(x, y, loss="mse", epochs=EPOCHS, verbose=False)
        return model.evaluate(*held_out)["loss"]

    return fit


def cosine_keras() -> Fit:
    os.environ["KERAS_BACKEND"] = "jax"
    import keras

    def fit() -> float:
        x, y, *held_out = cosine_data()
        layers = [keras.layers.Dense(units, "sigmoid") for units in (12, 1)]
        model = keras.Sequential([keras.Input((1,)), *layers])
        model.compile("adam", "mse", steps_per_execution=32)
        history = model.fit(x, y, epochs=EPOCHS, validation_data=tuple(held_out), verbose=0)
        return history.history["val_loss"][-1]

    return fit


def _torch_nn() -> Any:
    """The first optimiser imports hundreds of modules, which is start-up and not fitting."""
    import torch

    (weight := torch.zeros(1, requires_grad=True)).sum().backward()
    torch.optim.Adam([weight], fused=True).step()
    return torch.nn


def _torch_fit(
    model: Any, loss: Any, data: list[Any], epochs: int, score: Any, validates: bool
) -> float:
    import torch

    x, y, held_x, held_y = map(torch.tensor, data)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    for epoch in range(1, epochs + 1):
        for rows in torch.randperm(len(x)).split(32):
            optimizer.zero_grad()
            loss(model(x[rows]), y[rows]).backward()
            optimizer.step()
        if validates or epoch == epochs:
            with torch.no_grad():
                result = score(model(held_x), held_y).item()
    return result


def cosine_pytorch() -> Fit:
    nn = _torch_nn()

    def fit() -> float:
        model = nn.Sequential(nn.Linear(1, 12), nn.Sigmoid(), nn.Linear(12, 1), nn.Sigmoid())
        return _torch_fit(model, nn.MSELoss(), cosine_data(), EPOCHS, nn.MSELoss(), True)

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


def linear_sklearn() -> Fit:
    from sklearn.neural_network import MLPRegressor

    data = cosine_data()
    return lambda: np.mean(
        (_sklearn_fit(MLPRegressor, 12, "logistic", data, EPOCHS) - data[3][:, 0]) ** 2
    )


def cosine_jax() -> Fit:
    import jax

    from benchmarks.in_jax import mlp_fit

    jax.config.update("jax_enable_x64", np.float64 == DTYPE)
    jax.devices()  # to start its backend is start-up too
    x, y, *held_out = cosine_data()
    return partial(mlp_fit([1, 12, 1], "sigmoid", squashed=True), x, y, EPOCHS, held_out)


def digits_chaingrad() -> Fit:
    from chaingrad import nn

    x, y, held_x, held_y = digits_data()

    def fit() -> float:
        model = nn.MLP([64, 64, 10], seed=0, dtype=DTYPE)
        model.fit(x, y, loss="cross_entropy", epochs=50, verbose=False)
        return np.mean(model.predict(held_x).argmax(1) == held_y)

    return fit


def digits_sklearn() -> Fit:
    from sklearn.neural_network import MLPClassifier

    data = digits_data()
    return lambda: np.mean(_sklearn_fit(MLPClassifier, 64, "relu", data, 50) == data[3])


def digits_pytorch() -> Fit:
    nn, data = _torch_nn(), digits_data()

    def fit() -> float:
        model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))
        return _torch_fit(
            model,
            nn.CrossEntropyLoss(),
            data,
            50,
            lambda z, y: (z.argmax(1) == y).float().mean(),
            False,
        )

    return fit


if __name__ == "__main__":
    np.random.default_rng()  # NumPy loads this on first use, for every library alike
    run = globals()[sys.argv[1]]()
    for _ in range(int(option("fits", "1"))):
        start = time.perf_counter()
        score = run()
        seconds = time.perf_counter() - start
    print(
        seconds,
        score,
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        * (1 if sys.platform == "darwin" else 1024),
    )
