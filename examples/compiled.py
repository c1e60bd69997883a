"""A long fit compiles by itself, and a recorded gradient does when it is asked."""

import time
import timeit

import numpy as np

import chaingrad as cg
from chaingrad import nn

x = np.random.default_rng(0).uniform(-np.pi, np.pi, 1000)
y = (np.cos(x) + 1) / 2

for attempt in ("first fit, with compiling", "second fit"):
    model = nn.MLP([1, 12, 1], "sigmoid", "sigmoid", seed=0)
    start = time.perf_counter()
    history = model.fit(x, y, loss="mse", epochs=1000, verbose=attempt != "second fit")
    seconds = time.perf_counter() - start
    print(f"{attempt}: 32,000 steps in {seconds:.2f} s, MSE {history['loss'][-1]:.6f}")


def rosenbrock(p: np.ndarray) -> float:
    return np.sum(100 * (p[1:] - p[:-1] ** 2) ** 2 + (1 - p[:-1]) ** 2)


point = np.linspace(-1, 1, 10)
recorded = cg.trace(cg.grad(rosenbrock), point)
gradients = {"eager": cg.grad(rosenbrock), "recorded": recorded, "compiled": recorded.compile()}
for name, gradient in gradients.items():
    seconds = timeit.timeit(lambda gradient=gradient: gradient(point), number=1000) / 1000
    print(f"Rosenbrock's gradient, {name}: {seconds * 1e6:.1f} µs")
