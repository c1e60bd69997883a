"""Why a claimed gradient is wrong. A cause is named only if it holds at every point."""

import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from chaingrad.core.arrays import Array
from chaingrad.verify.evidence import Estimate, Point
from chaingrad.verify.omissions import find_omissions
from chaingrad.verify.report import Fault


def diagnose(points: Sequence[Point], names: Sequence[str]) -> dict[str, Fault]:
    simple = {name: next(_simple_faults(points, name), None) for name in names}
    omissions, finished = find_omissions(points, [name for name in names if simple[name] is None])
    return {
        name: simple[name] or omissions.get(name) or _by_elements(points, name, finished)
        for name in names
    }


def _holds(
    points: Sequence[Point],
    name: str,
    change: Callable[[Array], Array],
    truth_of: str | None = None,
) -> bool:
    """Whether the claim, once changed, is the truth at every point."""
    other = truth_of or name
    for point in points:
        value, error = point.claim(name)
        changed = Estimate(change(value), np.abs(change(np.broadcast_to(error, value.shape))))
        if changed.value.shape != point.shape(other):
            return False
        if point.differ(other, changed, point.truth(other)).any():
            return False
    return any(np.any(np.abs(p.expected[other]) > p.truth(other).error) for p in points)


def _simple_faults(points: Sequence[Point], name: str) -> Iterator[Fault]:
    given = points[0]
    shape, claimed_shape = given.shape(name), given.claimed[name].shape
    for point in points:
        broken = ~np.isfinite(point.claimed[name])
        if broken.any() and (
            broken.shape != point.expected[name].shape
            or (broken & point.wrong_elements(name)).any()
        ):
            place = "" if point is given else " at a point nearby"
            detail = f"{broken.sum()} of {broken.size} elements are not finite{place}."
            detail += " Look for an overflow, 0/0 or log(0)."
            yield Fault("nonfinite", "is NaN or infinite", detail)
    if _holds(points, name, np.negative):
        yield Fault("sign", "has the opposite sign")
    if len(claimed_shape) >= 2 and (
        _holds(points, name, np.transpose) or _holds(points, name, np.matrix_transpose)
    ):
        yield Fault("transposed", "is transposed")
    for other in given.problem.names:
        if other != name and other in given.leaves and _holds(points, name, np.asarray, other):
            yield Fault("swapped", f"is the gradient of {other}")
    if claimed_shape != shape:
        yield _shape_fault(points, name, claimed_shape, shape)
    elif factor := _constant_factor(points, name):
        yield _factor_fault(given, name, factor)


def _shape_fault(
    points: Sequence[Point], name: str, claimed: tuple[int, ...], shape: tuple[int, ...]
) -> Fault:
    shapes = f"has shape {claimed}, not {shape}"
    long_axes = [axis for axis, size in enumerate(claimed) if size > 1][:8]
    for count in range(len(long_axes) + 1):
        for axes in itertools.combinations(long_axes, count):
            rest = [size for axis, size in enumerate(claimed) if size > 1 and axis not in axes]
            if rest == [size for size in shape if size != 1] and _holds(
                points,
                name,
                lambda x, axes=axes: np.sum(x, axes).reshape(shape),  # type: ignore[misc]
            ):
                if not axes:
                    return Fault("shape", shapes, "Its numbers are right.")
                which = f"axis {axes[0]}" if count == 1 else f"axes {axes}"
                return Fault("missing_sum", f"is right once summed over {which}", f"It {shapes}.")
    return Fault("shape", shapes)


def _constant_factor(points: Sequence[Point], name: str) -> float | None:
    """The ratio of claim to truth, read where it is most precise, if it is the same everywhere."""
    ratios, blurs = [], []
    for point in points:
        claim, truth = point.as_measured(name, point.claim(name)), point.truth(name)
        ratios.append(np.ravel(claim.value / truth.value))
        blurs.append(
            np.ravel(claim.error / np.abs(claim.value) + truth.error / np.abs(truth.value))
        )
    ratio, blur = np.concatenate(ratios), np.concatenate(blurs)
    usable = np.isfinite(ratio) & (ratio != 0) & (blur < 0.02)
    if not usable.any():
        return None
    measured = float(ratio[usable][np.argmin(blur[usable])])
    for factor in (round(measured), 1 / (round(1 / measured) or np.inf), measured):
        # Any one number is some multiple of any other, which shows nothing.
        telling = factor not in (0, 1) and (usable.sum() > 1 or factor is not measured)
        if telling and _holds(points, name, lambda x, factor=factor: x / factor):  # type: ignore[misc]
            return float(factor)
    return None


def _factor_fault(given: Point, name: str, factor: float) -> Fault:
    count = abs(factor) if abs(factor) > 1 else 1 / abs(factor)
    written = f"{factor:.{6 if abs(factor - 1) > 1e-5 else 12}g}"
    if abs(factor) < 1 and np.isclose(count, round(count), rtol=1e-9):
        written += f" ({'-' * (factor < 0)}1/{count:.0f})"
    summary = f"is {written} times the true gradient"
    for data, leaf in given.leaves.items():
        batched = data not in given.problem.names and isinstance(leaf, np.ndarray)
        if batched and np.isclose(len(leaf), count, rtol=1e-9):
            slip = (
                "sums where f takes a mean" if abs(factor) > 1 else "divides by it once too often"
            )
            detail = f"{len(leaf)} is the length of {data}: perhaps the derivation {slip}."
            return Fault("factor", f"{summary}; {len(leaf)} is the batch size", detail)
    return Fault("factor", summary)


def _by_elements(points: Sequence[Point], name: str, search_finished: bool) -> Fault:
    masks = [point.wrong_elements(name) for point in points]
    point, its_mask = next((p, mask) for p, mask in zip(points, masks) if mask.any())
    claimed, expected = point.as_measured(name, point.claim(name)).value, point.expected[name]
    worst = np.argsort(
        -np.where(its_mask, np.abs(claimed - expected), -1), axis=None, kind="stable"
    )
    listed = []
    for flat in worst[: min(its_mask.sum(), 8)]:
        place = np.unravel_index(flat, expected.shape)
        label = f"{name}[{', '.join(map(str, place))}]" if place else name
        label = "along a random direction it" if name in point.directions else label
        listed.append(f"{label} is {claimed[place]:.9g}, not {expected[place]:.9g}")
    nearby = "" if point is points[0] else "Right at the given point, but nearby "
    wrong = np.logical_or.reduce(masks)
    right = ~wrong & np.logical_or.reduce(
        [np.abs(p.expected[name]) > 1e3 * p.truth(name).error for p in points]
    )
    few = wrong.sum() < right.sum() or (right.any() and 4 * wrong.sum() <= wrong.size)
    if few and name not in point.directions:
        summary = f"is wrong in {wrong.sum()} of {wrong.size} elements"
        more = f"; and {wrong.sum() - len(listed)} more" * bool(wrong.sum() > len(listed))
        return Fault("some_elements", summary, f"{nearby}{'; '.join(listed)}{more}.")
    detail = f"{nearby or 'At worst, '}{'; '.join(listed[:3])}."
    if np.allclose(claimed, expected, rtol=1e-4, atol=0):
        detail += " That is so close that a small constant in one of the two may be the cause."
    if not search_finished:
        detail += " The graph is large, and the search for a missing step stopped early."
    return Fault("unknown", "is wrong, for no known cause", detail)
