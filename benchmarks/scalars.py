"""A 2-16-16-1 network of scalars on 100 samples, forward and backward, beside micrograd."""

import itertools
from typing import Any

import numpy as np
from micrograd.engine import Value as MicrogradValue

import chaingrad as cg
from benchmarks.measuring import HEADINGS, Job, figures, peak, print_table, race

SIZES = (2, 16, 16, 1)
RNG = np.random.default_rng(0)
WEIGHTS, SAMPLES = RNG.uniform(-0.5, 0.5, 337), RNG.normal(size=(100, 3))


def loss(weights: Any, samples: Any) -> Any:
    weights, total = list(weights), 0
    for *x, target in samples:
        start = 0
        for layer, units in enumerate(SIZES[1:]):
            outputs = []
            for _ in range(units):
                bias, *row = weights[start : start + len(x) + 1]
                start += len(x) + 1
                a = sum((w * item for w, item in zip(row, x)), bias)
                outputs.append(a.relu() if layer < 2 else a)
            x = outputs
        total = total + (x[0] - target) ** 2
    return total


def eager(kind: Any) -> Job:
    weights, samples = [kind(w) for w in WEIGHTS.tolist()], SAMPLES.tolist()

    def run() -> list[float]:
        for w in weights:
            w.grad = 0
        loss(weights, samples).backward()
        return [w.grad for w in weights]

    return run


def recorded() -> Job:
    program = cg.trace(cg.grad(loss), WEIGHTS, SAMPLES)
    return lambda: program(WEIGHTS, SAMPLES)


def loss_of_lists(layers: Any, samples: Any) -> Any:
    return loss([w for layer in layers for neuron in layer for w in neuron], samples)


def recorded_from_lists() -> Job:
    weights, samples = iter(WEIGHTS.tolist()), SAMPLES.tolist()
    sizes = itertools.pairwise(SIZES)
    layers = [[[next(weights) for _ in range(n + 1)] for _ in range(units)] for n, units in sizes]
    program = cg.trace(cg.grad(loss_of_lists), layers, samples)
    return lambda: np.concatenate(program(layers, samples), None)


def main() -> None:
    jobs = {"eager": eager(cg.Value), "micrograd": eager(MicrogradValue)}
    times = race(jobs, rounds=9, collect=True)
    # Recorded last: its tape would make the collector slower for the other two.
    programs = {"recorded": recorded(), "recorded, from nested lists": recorded_from_lists()}
    jobs, times = jobs | programs, times | race(programs)
    rows = []
    for work, least in (dict.fromkeys(programs, 100) | {"eager": 5}).items():
        np.testing.assert_allclose(jobs[work](), jobs["micrograd"](), atol=1e-9)
        memory = f"{peak(jobs[work])} / {peak(jobs['micrograd'])}"
        compared = figures(times[work], times["micrograd"], least)
        rows.append([f"scalars, {work}", "micrograd", *compared, memory])
    first = race({"": lambda: recorded()()}, rounds=3)[""]
    work = "scalars, recorded, first gradient with the recording"
    rows.append([work, "micrograd", *figures(first, times["micrograd"], None), ""])
    print_table("A 2-16-16-1 network of scalars", HEADINGS, rows)
