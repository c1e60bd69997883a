"""Points near the given one, since zero or symmetric weights hide mistakes."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from chaingrad.core.arrays import Array
from chaingrad.core.record import Kind
from chaingrad.verify.differences import DOMAIN_ERRORS, sizes, symmetrized
from chaingrad.verify.evidence import Point

# Tried in turn until one stays inside the domain: how far to move, and whether zeros only rise.
_MOVES = ((0.05, False), (0.05, True), (0.01, True), (1e-3, True), (1e-5, True), (1e-7, True))
_TINY, _MOST_LARGER = 1e-3, 12
_CURVED = (Kind.ELEMENTWISE, Kind.COMPOSITE)


def points_near(given: Point, rng: "np.random.Generator") -> list[Point]:
    problem, points = given.problem, []
    for _ in range(int(problem.options.points) if callable(problem.hand) else 0):
        attempts = (_shifted(given, _offsets(given, rng, *move), 1, rng) for move in _MOVES)
        if point := next(filter(None, attempts), None):
            points.append(point)
    return points


def points_larger(given: Point, rng: "np.random.Generator") -> Iterator[Point]:
    """If anything is tiny at the given point: that point, ten times larger at each turn."""
    problem = given.problem
    checked = {name: given.leaves[name] for name in problem.names if name in given.leaves}
    arrays = list(checked.values())
    if given.graph is not None:  # what matters is what goes into the functions of one operand
        nodes = given.graph.steps.nodes
        arrays = [n.operands[0] for n in nodes if len(n.operands) == 1 and n.op.kind in _CURVED]  # type: ignore[union-attr]
    size = min(filter(None, [np.max(np.abs(x), initial=0) for x in arrays]), default=1)
    if not size < _TINY or not callable(problem.hand) or not problem.options.points:
        return
    last = math.ceil(-math.log10(max(size, 1e-100)))
    for power in range(1, last + 1)[-_MOST_LARGER:]:
        offsets = {name: x * (10.0**power - 1) for name, x in checked.items()}
        if (point := _shifted(given, offsets, 1, rng)) is None:
            return
        yield point


def range_around(given: Point, name: str, rng: "np.random.Generator") -> tuple[Array, Array]:
    """The least and the greatest true gradient a hair's breadth away. They differ on a kink."""
    seen = [given.expected[name]]
    for _ in range(4):
        offsets = _offsets(given, rng, 1e-9 if given.graph else 1e-5, False)
        for sign in (1, -1):
            # The same directions as at the given point, if finite differences use any.
            if point := _shifted(
                given, offsets, sign, np.random.default_rng(given.problem.options.seed)
            ):
                seen.append(point.expected[name])
    return np.fmin.reduce(seen), np.fmax.reduce(seen)


def _offsets(
    given: Point, rng: "np.random.Generator", fraction: float, zeros_rise: bool
) -> dict[str, Any]:
    offsets = {}
    for name in given.problem.names:
        if (x := given.leaves.get(name)) is not None:
            signs = np.where((x == 0) & zeros_rise, 1, rng.choice([-1, 1], x.shape))
            offset = fraction * rng.uniform(0.2, 1, x.shape) * signs * sizes(x)
            offsets[name] = (
                symmetrized(offset) if name in given.problem.options.symmetric else offset
            )
    return offsets


def _shifted(
    given: Point, offsets: dict[str, Any], sign: int, rng: "np.random.Generator"
) -> Point | None:
    moved = {name: (given.leaves[name] + sign * offset)[()] for name, offset in offsets.items()}
    try:
        return Point(given.problem, given.leaves | moved, rng) if moved else None
    except DOMAIN_ERRORS:
        return None
