"""Whole training jobs and start-up, each in a fresh process."""

import subprocess
import sys
import time

import numpy as np

from benchmarks.measuring import HEADINGS, figures, megabytes, print_table, race

NAMES = {"keras": "Keras", "pytorch": "PyTorch", "sklearn": "scikit-learn", "jax": "JAX"}


def python(*arguments: str) -> str:
    return subprocess.run(
        [sys.executable, *arguments], check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def measure(job: str, libraries: list[str], *flags: str) -> dict[str, list[float]]:
    """For each library, the medians of: the process's time, the fit's, its score, peak memory."""
    runs: dict[str, list[list[float]]] = {library: [] for library in libraries}
    for _ in range(5):
        for library in libraries:
            start = time.perf_counter()
            printed = python("-m", "benchmarks.jobs", f"{job}_{library}", *flags)
            runs[library].append([time.perf_counter() - start, *map(float, printed.split()[-3:])])
    return {library: np.median(each, 0).tolist() for library, each in runs.items()}


def rows_for(
    work: str, results: dict[str, list[float]], column: int, least: float | None
) -> list[list[str]]:
    ours, *_ = results.values()
    return [
        [
            work,
            NAMES[library],
            *figures(ours[column], theirs[column], least),
            f"{megabytes(ours[3])} / {megabytes(theirs[3])}",
            f"{ours[2]:.3g} / {theirs[2]:.3g}",
        ]
        for library, theirs in list(results.items())[1:]
    ]


def main() -> None:
    cosine = measure("cosine", ["chaingrad", "keras", "pytorch", "jax"])
    linear = measure("linear", ["chaingrad", "sklearn"])
    rows = rows_for("cosine, whole process", cosine, 0, 5)
    rows += rows_for("linear output, whole process", linear, 0, 5)
    rows += rows_for("cosine, first `fit`", cosine, 1, 4)
    rows += rows_for("linear output, first `fit`", linear, 1, 4)
    for work, least, *options in (
        ("cosine, second `fit`", None, "fits=2"),
        ("cosine, 1,000 epochs, first `fit`", 3, "epochs=1000"),
        ("cosine, 1,000 epochs, float64, first `fit`", 3, "epochs=1000", "dtype=float64"),
        ("cosine, 1,000 epochs, second `fit`", 2, "epochs=1000", "fits=2"),
    ):
        rows += rows_for(work, measure("cosine", ["chaingrad", "jax"], *options), 1, least)
    digits = measure("digits", ["chaingrad", "sklearn", "pytorch"])
    rows += rows_for("digits, first `fit`", digits, 1, 2)
    imports = {
        name: lambda name=name: python("-c", f"import {name}") for name in ("chaingrad", "numpy")
    }
    compared = figures(*race(imports, rounds=31).values(), 1 / 1.3)
    rows.append(["`import chaingrad`", "`import numpy`", *compared, "", ""])
    print_table("Training", [*HEADINGS, "test MSE or accuracy"], rows)
