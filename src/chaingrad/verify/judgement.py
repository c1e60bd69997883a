"""From the evidence at several points to a verdict on each gradient."""

from collections.abc import Sequence

import numpy as np

from chaingrad.core.arrays import Array
from chaingrad.verify.diagnosis import diagnose
from chaingrad.verify.evidence import Estimate, Point, Problem
from chaingrad.verify.nearby import points_near, range_around
from chaingrad.verify.report import Fault, Finding, Report, Verdict

_RESOLUTION = 1e-3  # finite differences blurrier than this cannot pass a gradient


def judge(problem: Problem, why_differences: str) -> Report:
    rng = np.random.default_rng(problem.options.seed)
    given = Point(problem, problem.arguments.leaves, rng)
    points = [given, *points_near(given, rng)]
    outcomes = {name: _outcome(points, name, rng) for name in problem.names}
    faults = diagnose(points, [name for name, outcome in outcomes.items() if outcome is None])
    findings = []
    for name, outcome in outcomes.items():
        fault = faults.get(name)
        verdict, summary, detail = outcome or ("fail", faults[name].summary, faults[name].detail)
        expected = None if name in given.directions else given.expected[name][()]
        cause = fault.cause if fault else None
        findings.append(
            Finding(name, verdict, cause, summary, detail, expected, given.claimed[name][()])
        )
    reference = "the exact gradient" if problem.traced else "finite differences"
    nearby = f" and {len(points) - 1} nearby" * (len(points) > 1)
    method = f"Compared with {reference} at the given point{nearby}.{why_differences}"
    return Report(findings, method, _first_wrong(given, faults))


def _outcome(
    points: Sequence[Point], name: str, rng: "np.random.Generator"
) -> tuple[Verdict, str, str] | None:
    """A verdict with its summary and detail, or None for a failure."""
    given, *nearby = points
    if any(point.claimed[name].shape != point.shape(name) for point in points):
        return None
    if not given.expected[name].size:
        return "inconclusive", "is empty, so nothing was checked", ""
    if any(point.wrong_elements(name).any() for point in nearby):
        return None
    if (wrong := given.wrong_elements(name)).any():
        if not _differs_only_on_kink(given, name, wrong, bool(nearby), rng):
            return None
        return (
            "pass",
            "differs only on a kink",
            "The given point lies on a kink, where f has no single slope.",
        )
    if not np.all(np.logical_or.reduce([_decided(point, name) for point in points])):
        if given.graph is not None:
            return (
                "inconclusive",
                "the true gradient is NaN",
                "f overflows or has no derivative here.",
            )
        return (
            "inconclusive",
            "finite differences cannot measure it",
            "f is too noisy or too rough here, or at the edge of its domain.",
        )
    if np.isnan(given.expected[name]).any():
        return (
            "pass",
            "is right nearby",
            "The given point is a kink or an edge, with no slope to compare.",
        )
    errors = [_relative_errors(point, name) for point in points]
    return "pass", f"largest relative error {max(errors):.0e}".replace("0e+00", "0"), ""


def _decided(point: Point, name: str) -> Array:
    expected = point.expected[name]
    if point.graph is not None:
        return np.asarray(~np.isnan(expected))
    error = point.truth(name).error
    unused = (
        not np.any(expected)
        and not np.any(point.claimed[name])
        and np.all(error <= 1e-9 * abs(point.value))
    )
    return np.asarray(unused | (error <= _RESOLUTION * np.max(np.abs(np.nan_to_num(expected)))))


def _relative_errors(point: Point, name: str) -> float:
    """Relative to the gradient's largest element, since a true zero has no relative error."""
    claimed = point.as_measured(name, Estimate(point.claimed[name])).value
    expected = point.expected[name]
    finite = np.isfinite(expected) & np.isfinite(claimed)
    scale = np.max(np.maximum(np.abs(expected), np.abs(claimed)), initial=0, where=finite)
    return float(np.max(np.abs(claimed - expected), initial=0, where=finite) / (scale or 1))


def _differs_only_on_kink(
    given: Point, name: str, wrong: Array, right_nearby: bool, rng: "np.random.Generator"
) -> bool:
    claim = given.as_measured(name, given.claim(name))
    if not np.isfinite(claim.value[wrong]).all():
        return False
    low, high = range_around(given, name, rng)
    jump = high - low
    jumps = (jump > 0.01 * np.abs(claim.value - given.expected[name])) & (
        jump > 0.01 * np.maximum(np.abs(low), np.abs(high))
    )
    # With no other point to go by, the claim must at least be a subgradient.
    margin = 1e-6 * jump + claim.error
    between = (low - margin <= claim.value) & (claim.value <= high + margin)
    return bool(np.all((jumps & (right_nearby | between))[wrong]))


def _first_wrong(given: Point, faults: dict[str, Fault]) -> str | None:
    """The latest wrong named step, or else the one that the diagnoses agree on."""
    if given.graph is not None and (steps := faults.keys() - given.leaves.keys()):
        nodes = given.graph.nodes_of
        return max(steps, key=lambda name: nodes[name][-1].order)
    blamed = {fault.step for fault in faults.values()}
    return blamed.pop() if len(blamed) == 1 else None
