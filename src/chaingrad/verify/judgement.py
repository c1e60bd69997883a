"""From the evidence at several points to a verdict on each gradient."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from chaingrad.core.arrays import Array
from chaingrad.core.backward import by_order
from chaingrad.verify.diagnosis import diagnose
from chaingrad.verify.evidence import RESOLUTION, Estimate, Point
from chaingrad.verify.nearby import points_larger, points_near, range_around
from chaingrad.verify.problem import Problem
from chaingrad.verify.readings import (
    is_meant_for_symmetry,
    is_symmetric,
    missing_epsilons,
    needs_symmetry,
)
from chaingrad.verify.report import Fault, Finding, NamedStep, Report, Verdict
from chaingrad.verify.sources import quoted

Outcome: TypeAlias = tuple[Verdict, str, str]  # with its summary and its detail


def judge(problem: Problem, why_differences: str) -> Report:
    points, outcomes = _examine(problem)
    outcomes |= _if_symmetric(points, [name for name in outcomes if outcomes[name] is None])
    failed = [name for name, outcome in outcomes.items() if outcome is None]
    faults = missing_epsilons(points, failed)
    faults |= diagnose(points, [name for name in failed if name not in faults])
    for name, fault in list(faults.items()):
        slight = fault.cause == "epsilon" and _largest_error(points, name) < RESOLUTION
        if slight and problem.options.rtol is None:
            outcomes[name] = "pass", fault.summary, faults.pop(name).detail
    findings, given = [], points[0]
    for name, outcome in outcomes.items():
        verdict, summary, detail = outcome or ("fail", faults[name].summary, faults[name].detail)
        expected = None if name in given.directions else given.expected[name][()]
        found = faults.get(name)
        cause, lines, edge = (found.cause, found.lines, found.edge) if found else (None, (), ())
        findings.append(
            Finding(
                name, verdict, cause, summary, detail, expected, given.claimed[name][()],
                lines, tuple(map(quoted, lines)), partial(problem.formula, name, expected), edge,
            )
        )  # fmt: skip
    reference = (
        f"the exact {problem.order.title() if problem.is_matrix else problem.order}"
        if problem.traced
        else "finite differences"
    )
    nearby = f" and {len(points) - 1} nearby" * (len(points) > 1)
    method = f"Compared with {reference} at the given point{nearby}.{why_differences}"
    if unchecked := problem.arguments.unchecked:
        method += (
            f" Not checked, since f has no such argument or named step: {', '.join(unchecked)}."
        )
    report = Report(findings, method, _first_wrong(points, faults))
    report.problem = problem
    return report


def _examine(problem: Problem) -> tuple[list[Point], dict[str, Outcome | None]]:
    rng = np.random.default_rng(problem.options.seed)
    given = Point(problem, problem.arguments.leaves, rng)
    points = [given, *points_near(given, rng)]
    outcomes = {name: _outcome(points, name, rng) for name in problem.names}
    if larger := _where_errors_grow(given, [name for name in outcomes if outcomes[name]], rng):
        points += larger
        outcomes = {name: _outcome(points, name, rng) for name in problem.names}
    return points, outcomes


def _where_errors_grow(given: Point, names: list[str], rng: "np.random.Generator") -> list[Point]:
    """Tiny inputs make any smooth function look linear. A mistake that they hide grows smoothly
    with them, unlike the error of a formula that was meant for one branch only."""
    slight: list[Point] = []
    for point in points_larger(given, rng) if names else ():
        if any(point.claimed[name].shape != point.shape(name) for name in names):
            break
        wrong = [name for name in names if point.wrong_elements(name).any()]
        error = max([_largest_error([point], name) for name in wrong], default=0)
        if not all(np.isfinite(point.claimed[name]).all() for name in names):
            break
        if slight:
            return [*slight, point] if wrong else []
        if error > 10 * RESOLUTION:
            break
        slight = [point] if wrong else []
    return []


def _if_symmetric(points: Sequence[Point], failed: Sequence[str]) -> dict[str, Outcome]:
    """New outcomes for claims that fail only because a symmetric argument was moved freely."""
    problem, leaves = points[0].problem, points[0].leaves
    declared = problem.options.symmetric
    matrices = [
        name
        for name in (problem.names if failed else ())
        if name in leaves and name not in declared and np.shape(leaves[name])[-1:] > (1,)
        and is_symmetric(leaves[name])
    ]  # fmt: skip
    if not matrices:
        return {}
    options = dataclasses.replace(problem.options, symmetric=[*declared, *matrices])
    kept, outcomes = _examine(dataclasses.replace(problem, options=options))
    needed, which = needs_symmetry(points), " and ".join(matrices)
    changed: dict[str, Outcome] = {}
    for name in failed:
        if (outcome := outcomes[name]) is None or outcome[0] != "pass":
            continue
        if needed:
            changed[name] = "pass", outcome[1], f"{which} was kept symmetric, as f needs."
        elif name not in matrices or all(is_meant_for_symmetry(point, name) for point in kept):
            changed[name] = (
                "inconclusive",
                f"is right only while {which} stays symmetric",
                f"If it always does, pass options=cg.CheckOptions(symmetric={matrices!r}). "
                "If its elements vary freely, the derivation is wrong: look for a transpose.",
            )
    return changed


def _outcome(points: Sequence[Point], name: str, rng: "np.random.Generator") -> Outcome | None:
    """None for a failure."""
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
        if given.graph is not None and not np.isnan(given.expected[name]).any():
            return (
                "inconclusive",
                "differs by as much as its own rounding might",
                "Compute it with NumPy in float64, where rounding can be measured.",
            )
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
    return (
        "pass",
        f"largest relative error {_largest_error(points, name):.0e}".replace("0e+00", "0"),
        "",
    )


def _decided(point: Point, name: str) -> Array:
    expected = point.expected[name]
    if point.graph is not None:
        return np.asarray(~np.isnan(expected) & ~point.doubtful_elements(name))
    error = point.truth(name).error
    unused = (
        not np.any(expected)
        and not np.any(point.claimed[name])
        and np.all(error <= 1e-9 * min(abs(point.value), 1))
    )
    sharp = unused | (error <= RESOLUTION * np.max(np.abs(np.nan_to_num(expected))))
    return np.asarray(sharp if name in point.directions else sharp & ~point.doubtful_elements(name))


def _largest_error(points: Sequence[Point], name: str) -> float:
    return max(_relative_errors(point, name) for point in points)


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


def _first_wrong(points: Sequence[Point], faults: dict[str, Fault]) -> NamedStep | None:
    """The latest wrong named step, or else the one that the diagnoses agree on."""
    graph, wrong = points[0].graph, []
    for name in faults.keys() - points[0].leaves.keys() if graph else ():
        nodes = graph.nodes_of[name]  # type: ignore[union-attr]
        alike = [
            p for p in points if p.claimed[name].shape == p.shape(name) == points[0].shape(name)
        ]
        turns = sum(p.wrong_elements(name).reshape(len(nodes), -1).any(1) for p in alike)
        wrong.append(nodes[max(np.flatnonzero(turns), default=-1)])
    if graph and wrong:
        return graph.step(max(wrong, key=by_order))
    blamed = {fault.step for fault in faults.values()}
    return blamed.pop() if len(blamed) == 1 else None
