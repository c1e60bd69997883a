"""Which elements of a claim are wrong."""

from collections.abc import Iterator, Sequence

import numpy as np

from chaingrad.verify.evidence import Point
from chaingrad.verify.report import Fault

_MOST_LISTED = 8


def wrong_elements(points: Sequence[Point], name: str, is_finished: bool) -> Fault:
    masks = [point.wrong_elements(name) for point in points]
    point, its_mask = next((p, mask) for p, mask in zip(points, masks) if mask.any())
    claimed, expected = point.claimed[name], point.expected[name]
    if name in point.directions:
        found = dict(_by_bisection(point, name))
        count, is_few = len(found), 0 < len(found) <= _MOST_LISTED
        is_close = False
    else:
        errors = np.where(its_mask, np.abs(claimed - expected), -1)
        worst = np.argsort(-errors, axis=None, kind="stable")[: min(its_mask.sum(), _MOST_LISTED)]
        found = {int(flat): float(expected.flat[flat]) for flat in worst}
        wrong = np.logical_or.reduce(masks)
        measured = [np.abs(p.expected[name]) > 1e3 * p.truth(name).error for p in points]
        right = ~wrong & (np.logical_or.reduce(measured) | point.problem.is_matrix)
        count = int(wrong.sum())
        is_few = count < right.sum() or (right.any() and 4 * count <= wrong.size)
        is_close = np.allclose(claimed, expected, rtol=1e-4, atol=0)
    listed = [
        f"{_label(point, name, flat)} is {claimed.flat[flat]:.9g}, not {true:.9g}"
        for flat, true in list(found.items())[:_MOST_LISTED]
    ]
    nearby = "" if point is points[0] else "Right at the given point, but nearby "
    more = f"; and {count - len(listed)} more" * (count > len(listed))
    if is_few:
        summary = f"is wrong in {count} of {claimed.size} elements"
        return Fault("some_elements", summary, f"{nearby}{'; '.join(listed)}{more}.")
    shown = listed if point.problem.is_matrix else listed[:3]
    opening = nearby or ("For example, " if name in point.directions else "At worst, ")
    detail = f"{opening}{'; '.join(shown)}." if shown else "No one element is measurably wrong."
    if is_close:
        detail += " That is so close that a small constant in one of the two may be the cause."
    if not is_finished:
        detail += " The computation is large, and the search for the cause stopped early."
    return Fault("unknown", "is wrong, for no known cause", detail)


def _label(point: Point, name: str, flat: int) -> str:
    place = tuple(map(int, np.unravel_index(flat, point.shape(name))))
    if point.problem.is_matrix:
        return f"entry {list(place)} (row {place[0]}, column {place[1]})"
    return f"{name}{list(place)}" if place else name


def _by_bisection(point: Point, name: str) -> Iterator[tuple[int, float]]:
    """Wrong elements and their true slopes, one more than are listed at most.

    A set of elements is right if the slope along a random direction within it is.
    """
    differences = point.differences(name, np.random.default_rng(point.problem.options.seed))
    claim, direction = point.claim(name), point.directions[name][0]
    errors = np.broadcast_to(claim.error, direction.shape)
    waiting, found = [(0, direction.size)], 0
    while waiting and found <= _MOST_LISTED:
        start, stop = waiting.pop()
        within = np.zeros_like(direction)
        within.flat[start:stop] = direction.flat[start:stop]
        slope, error = differences.along(within)
        allowed = error + np.sum(np.abs(within) * errors) + 1e-8 * abs(slope)
        if not abs(np.sum(within * claim.value) - slope) > allowed:
            continue
        if stop - start == 1:
            found += 1
            yield start, slope / direction.flat[start]
        else:
            middle = (start + stop) // 2
            waiting += [(middle, stop), (start, middle)]
