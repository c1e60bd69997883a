"""Why a claimed gradient is wrong. A cause is named only if it holds at every point."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from chaingrad.core.arrays import Array
from chaingrad.verify.edits import Edit
from chaingrad.verify.elements import wrong_elements
from chaingrad.verify.evidence import Estimate, Point
from chaingrad.verify.omissions import find_omissions
from chaingrad.verify.placing import Placement, place
from chaingrad.verify.report import Fault

# An edit shows these best: a contribution that was overwritten also looks like one left out.
_SETTLED = ("overwritten", "extra_term", "transposed_step", "reordered")
_WHOLE = ("sign", "transposed", "factor", "shape", "missing_sum", "nonfinite")


def diagnose(points: Sequence[Point], names: Sequence[str]) -> dict[str, Fault]:
    """Three kinds of evidence: the numbers, `f`'s backward pass changed, and `hand` changed."""
    simple = {name: next(_simple_faults(points, name), None) for name in names}
    others = [name for name in names if not simple[name]]
    search = functools.cache(lambda: find_omissions(points, others))
    causes = {k: x and x.cause for k, x in simple.items() if not x or x.cause != "nonfinite"}
    placed, is_complete = place(points, causes, lambda: len(search()[0]) == len(others))
    edits = [placed[name].edit if name in placed else None for name in others]
    is_settled = all(edit and edit.cause in _SETTLED for edit in edits)
    omissions, is_finished = ({}, True) if is_settled else search()
    faults = {}
    for name in names:
        placement = placed.get(name)
        by_edit = _fault_of(placement and placement.edit)
        fault = simple[name] or _likelier(omissions.get(name), by_edit)
        if fault is None or (fault is by_edit and fault.cause in ("unknown", "term_factor")):
            by_elements = wrong_elements(points, name, is_finished and is_complete)
            if by_edit is None or by_elements.cause == "some_elements":
                fault = by_elements
        assert fault is not None
        if points[0].problem.is_matrix and fault.cause not in ("some_elements", *_WHOLE):
            fault = fault._replace(detail=wrong_elements(points, name, True).detail)
        faults[name] = _with_place(fault, placement, names) if placement else fault
    return faults


def _fault_of(edit: Edit | None) -> Fault | None:
    return edit and Fault(edit.cause or "unknown", edit.summary)


def _likelier(omission: Fault | None, by_edit: Fault | None) -> Fault | None:
    if omission is None or by_edit is None:
        return omission or by_edit
    is_plainer = by_edit.cause in _SETTLED or by_edit.cause == omission.cause == "wrong_argument"
    return by_edit._replace(step=omission.step, edge=omission.edge) if is_plainer else omission


def _with_place(fault: Fault, placement: Placement, names: Sequence[str]) -> Fault:
    sentences = [placement.right_so_far, fault.detail]
    if placement.edit and placement.lines:
        *others, last = [name for name in names if name in placement.names]
        passing = (
            f"{', '.join(others)} and {last} {'all' if others[1:] else 'both'} pass"
            if others
            else f"{last} passes"
        )
        sentences.append(f"{placement.edit.remedy}, {passing}.")
    return fault._replace(detail=" ".join(filter(None, sentences)), lines=placement.lines)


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
    elif _is_reordered(points, name):
        yield Fault("reordered", "has the right numbers in another order")


def _is_reordered(points: Sequence[Point], name: str) -> bool:
    """One order, read off where the fewest numbers tie, must do at every point."""
    if name in points[0].directions or points[0].expected[name].size < 2:
        return False
    both = [
        np.stack([x[name].ravel() for x in each])
        for each in zip(*[(p.claimed, p.expected) for p in points])
    ]
    claimed, expected = (np.argsort(x[-1] + 0.37 * x[0]) for x in both)
    order = claimed[np.argsort(expected)]
    return _holds(points, name, lambda x: x.ravel()[order].reshape(x.shape))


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


def _noun(point: Point) -> str:
    return point.problem.order.title() if point.problem.is_matrix else "gradient"


def _factor_fault(given: Point, name: str, factor: float) -> Fault:
    count = abs(factor) if abs(factor) > 1 else 1 / abs(factor)
    written = f"{factor:.{6 if abs(factor - 1) > 1e-5 else 12}g}"
    if abs(factor) < 1 and np.isclose(count, round(count), rtol=1e-9):
        written += f" ({'-' * (factor < 0)}1/{count:.0f})"
    summary = f"is {written} times the true {_noun(given)}"
    for data, leaf in given.leaves.items():
        batched = data not in given.problem.names and isinstance(leaf, np.ndarray)
        if batched and np.isclose(len(leaf), count, rtol=1e-9):
            slip = (
                "sums where f takes a mean" if abs(factor) > 1 else "divides by it once too often"
            )
            detail = f"{len(leaf)} is the length of {data}: perhaps the derivation {slip}."
            return Fault("factor", f"{summary}; {len(leaf)} is the batch size", detail)
    return Fault("factor", summary)
