"""Points near the given one, since zero or symmetric weights hide mistakes."""

from typing import Any

import numpy as np

from chaingrad.core.arrays import Array
from chaingrad.verify.differences import DOMAIN_ERRORS, sizes, symmetrized
from chaingrad.verify.evidence import Point

# Tried in turn until one stays inside the domain: how far to move, and whether zeros only rise.
_MOVES = ((0.05, False), (0.05, True), (0.01, True), (1e-3, True), (1e-5, True), (1e-7, True))


def points_near(given: Point, rng: "np.random.Generator") -> list[Point]:
    problem, points = given.problem, []
    for _ in range(int(problem.options.points) if callable(problem.hand) else 0):
        attempts = (_shifted(given, _offsets(given, rng, *move), 1, rng) for move in _MOVES)
        if point := next(filter(None, attempts), None):
            points.append(point)
    return points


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
