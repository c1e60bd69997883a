"""Timing contenders side by side, and printing tables."""

import gc
import statistics
import time
import tracemalloc
from collections.abc import Callable, Mapping, Sequence
from typing import Any

Job = Callable[[], Any]


def race(
    jobs: Mapping[str, Job], rounds: int = 9, seconds: float = 0.03, collect: bool = False
) -> dict[str, float]:
    """Each job's median time per call. They take turns, so that drift hits all alike.

    The garbage collector stays on. With `collect`, no turn pays for the last one's garbage.
    """
    calls = {}
    for name, job in jobs.items():
        job()
        calls[name] = max(1, round(seconds / _time(job, 1)))
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            if collect:
                gc.collect()
            times[name].append(_time(job, calls[name]))
    return {name: statistics.median(each) for name, each in times.items()}


def _time(job: Job, calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        job()
    return (time.perf_counter() - start) / calls


def peak(job: Job) -> str:
    return megabytes(peak_bytes(job))


def peak_bytes(job: Job) -> int:
    """The most memory that Python and NumPy held during one call."""
    gc.collect()
    tracemalloc.start()
    job()
    size = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return size


def megabytes(size: float) -> str:
    return f"{size / 1e6:.1f} MB" if size >= 1e6 else f"{size / 1e3:.0f} kB"


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return (
        f"{seconds * scale:.3g} {unit}"
        if seconds * scale < 999
        else f"{seconds * scale:.0f} {unit}"
    )


def print_table(title: str, headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    print(f"\n### {title}\n")
    for row in (headings, ["---"] * len(headings), *rows):
        print(f"| {' | '.join(map(str, row))} |", flush=True)


HEADINGS = ("work", "beside", "chaingrad", "peer", "speed-up", "goal", "peak memory")


def comparisons(
    work: str, jobs: Mapping[str, Job], goals: Mapping[str, float], **settings: Any
) -> list[list[str]]:
    """A row for each peer of the first job. Memory that torch and JAX hold cannot be traced."""
    times = race(jobs, **settings)
    ours, *peers = jobs
    rows = []
    for peer in peers:
        theirs = "" if peer.startswith(("PyTorch", "JAX")) else f" / {peak(jobs[peer])}"
        compared = figures(times[ours], times[peer], goals.get(peer))
        rows.append([work, peer, *compared, peak(jobs[ours]) + theirs])
    return rows


def figures(ours: float, theirs: float, least: float | None) -> list[str]:
    """Both times, the speed-up, and the goal for it."""
    ratio = theirs / ours
    goal = "" if least is None else f"{round(least, 2):g}×{', missed' * (ratio < least)}"
    return [duration(ours), duration(theirs), f"{ratio:.2f}×", goal]
