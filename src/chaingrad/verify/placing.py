"""From the edits that mend a derivation, and its values that are right, to a cause and lines."""

import ast
import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from chaingrad.core.arrays import Array
from chaingrad.verify.edits import Edit, Edits, Family
from chaingrad.verify.evidence import Point
from chaingrad.verify.observing import Statement, TooLong
from chaingrad.verify.quantities import Match, Quantities, name_of
from chaingrad.verify.repairs import CAUSES, Bench, Repair
from chaingrad.verify.rewriting import code

Line = tuple[str, int]

_MOST_LINES = 3
_USUAL: list[Family] = [
    Edits.accumulations, Edits.copies, Edits.scalings, Edits.transpositions, Edits.reorderings,
    Edits.unused, Edits.replacements,
]  # fmt: skip
_RARE: list[Family] = [Edits.indices, Edits.operators, Edits.missing]
# Where the numbers alone have shown the cause, few edits can undo it.
_BY_CAUSE: dict[str, list[Family]] = {
    "sign": [Edits.scalings],
    "factor": [Edits.scalings],
    "transposed": [Edits.transpositions],
    "swapped": [Edits.reorderings, Edits.replacements],
    "shape": [Edits.indices],
    "missing_sum": [],
}


class Placement(NamedTuple):
    names: frozenset[str]  # all the gradients that this mistake spoils
    lines: tuple[Line, ...]
    edit: Edit | None
    right_so_far: str


class Region(NamedTuple):
    """Statements among which the mistake is. The `doubtful` ones hold values that are wrong."""

    names: frozenset[str]
    suspects: list[Statement]
    doubtful: list[Statement]


def place(
    points: Sequence[Point], causes: dict[str, str | None], is_explained: Callable[[], bool]
) -> tuple[dict[str, Placement], bool]:
    """For each wrong gradient whose mistake is found. Also whether the search ran to its end."""
    if not causes or not callable(points[0].problem.hand):
        return {}, True
    bench = None
    with contextlib.suppress(Exception, TooLong):  # its source may be missing, or not what runs
        bench = Bench(points, list(causes))
    if bench is None or not bench.observation.statements or not bench.is_faithful():
        return {}, True
    placer, known = _Placer(bench), [_BY_CAUSE.get(cause or "") for cause in causes.values()]
    families = list(dict.fromkeys([family for each in known for family in each or ()]))
    repairs = bench.repairs(_USUAL if None in known else families, bench.suspects)
    is_complete, by_values = bench.steps_left > 0, []
    if not any(map(bench.is_conclusive, repairs)):
        by_values = list(placer.by_true_values())
        for region in [x for x in by_values if x.doubtful]:
            if not any(
                x.names == region.names and placer.leads_to(x.statement, region.doubtful[0])
                for x in repairs
            ):
                repairs = [x for x in repairs if x.names != region.names]
        is_placed = any(x.names == bench.failed for x in by_values)
        is_mended = any(x.names == bench.failed for x in repairs)
        if None in known and not is_mended and not (is_placed and is_explained()):
            narrowed = [x.suspects for x in by_values if x.names == bench.failed]
            repairs += bench.repairs(_RARE, narrowed or bench.suspects)
            is_complete = bench.steps_left > 0
    placed = {name: placer.by_edits(repairs, name, is_complete) for name in causes}
    for region in by_values:
        for name in region.names:
            placed[name] = placer.joined(placed[name], region)
    found = {
        k: x._replace(lines=x.lines * (len(x.lines) <= _MOST_LINES)) for k, x in placed.items() if x
    }
    return found, is_complete


class _Placer:
    def __init__(self, bench: Bench) -> None:
        self._bench, self._statements = bench, bench.observation.statements

    @cached_property
    def _truth(self) -> Quantities | None:
        point = self._bench.point
        return Quantities(point.graph) if point.graph and not point.problem.is_matrix else None

    @cached_property
    def _matches(self) -> dict[Statement, list[Match]]:
        """For the statements that were right the first and the last time, what they hold."""
        found = {}
        for statement in self._statements if self._truth else ():
            each = [self._truth.matches(value) for value in statement.values]  # type: ignore[union-attr]
            if each and all(each):
                found[statement] = each[-1]
        return found

    def _scales(self, statement: Statement) -> set[float]:
        """What multiples of a gradient it held the first time that it ran."""
        matches = (
            self._truth.matches(statement.values[0]) if self._truth and statement.values else ()
        )
        return {match.scale for match in matches if match.is_gradient}

    def _starts_right(self, statement: Statement) -> bool:
        """On the scale that the derivation begins with, which may leave 1/n for later."""
        first = next(filter(None, map(self._scales, self._statements)), set[float]())
        return not first.isdisjoint(self._scales(statement))

    def _feeds(self, earlier: Statement, later: Statement) -> bool:
        return earlier is not later and later in (self._bench.influence(earlier) or ((), ()))[1]

    def leads_to(self, statement: Statement, wrong: Statement) -> bool:
        """Whether the mistake in `wrong`'s value can have been made there."""
        is_right = (
            statement.subject and self._is_gradient(statement) and not _only_passes_on(statement)
        )
        return statement is wrong or (self._feeds(statement, wrong) and not is_right)

    def by_edits(self, repairs: Sequence[Repair], name: str, is_complete: bool) -> Placement | None:
        """One mistake is likelier than two, so the edits that mend the most gradients count."""
        repairs = [repair for repair in repairs if name in repair.names]
        if not repairs:
            return None
        names = max([repair.names for repair in repairs], key=len)
        repairs = [repair for repair in repairs if repair.names == names]
        for is_likely in (
            lambda repair: not _only_passes_on(repair.statement),
            lambda repair: not self._starts_right(repair.statement),
        ):
            if len({repair.line for repair in repairs}) > _MOST_LINES:
                repairs = list(filter(is_likely, repairs)) or repairs
        # A gradient in the place of another is the one with a factor missing.
        gradients = {x.subject for x in self._matches if self._is_gradient(x)}
        repairs = [
            x._replace(edit=x.edit._replace(cause="missing_factor"))
            if x.edit.cause == "wrong_argument" and x.edit.text in gradients
            else x
            for x in repairs
        ]
        best = min(repairs, key=_unlikelihood)
        lines = tuple(dict.fromkeys([repair.line for repair in (best, *repairs)]))
        if len(lines) > _MOST_LINES:
            lines = self._first_that_goes_wrong(repairs)
        # With the search cut short, another line that mends it may be the true one.
        is_sure = is_complete or not best.edit.is_scaling
        return Placement(names, lines * is_sure, best.edit, self._right_so_far(best.statement))

    def _first_that_goes_wrong(self, repairs: Sequence[Repair]) -> tuple[Line, ...]:
        """Of a chain in which any link could take a constant, the first that leaves the scale."""
        first = min([repair.statement for repair in repairs], key=lambda x: x.first_run)
        is_fed = any(self._starts_right(x) and self._feeds(x, first) for x in self._statements)
        lines = tuple(dict.fromkeys([x.line for x in repairs if x.statement is first]))
        return lines if is_fed and not self._starts_right(first) else ()

    def _is_gradient(self, statement: Statement) -> bool:
        return any(x.is_gradient and x.scale == 1 for x in self._matches.get(statement, ()))

    def joined(self, by_edits: Placement | None, region: Region) -> Placement:
        if by_edits is None or by_edits.names < region.names:
            right_so_far = self._right_so_far(region.suspects[0])
            return Placement(region.names, _lines_of(region.suspects), None, right_so_far)
        if by_edits.names != region.names:
            return by_edits
        others = [x for x in region.doubtful if not set(_lines_of([x])) & set(by_edits.lines)]
        return by_edits._replace(lines=by_edits.lines + _lines_of(others))

    def by_true_values(self) -> Iterator[Region]:
        """Where a true gradient, in place of a statement's value, first makes the rest right."""
        mended = {x: self._mended_by_truth(x) for tier in self._bench.suspects[:2] for x in tier}
        for names in sorted(set(filter(None, mended.values())), key=sorted):
            chain = [x for x in self._statements if mended.get(x) == names]
            first = [x for x in chain if x not in self._matches][:1]
            # A right value can still be the wrong one for its place: `dz = dh` lacks a factor.
            right = [
                x for x in chain if x in self._matches and all(self._feeds(x, y) for y in first)
            ]
            scales = [{match.scale for match in self._matches[x]} for x in right]
            rescaled = [x for x, its in zip(right, scales) if its.isdisjoint(scales[0])]
            suspects = [*first, *right[::-1], *(self._around(*first) if first else ())]
            is_there = first and any(self._feeds(first[0], x) for x in chain)
            if self._bench.steps_left > 0:
                yield Region(names, suspects, rescaled + first * bool(is_there))

    def _around(self, first: Statement) -> Iterator[Statement]:
        """What feeds it and is not known to be right, and any mere renaming next to it."""
        cleared = [x for x in self._matches if self._feeds(x, first)]
        for x in self._statements:
            spoiled = (self._bench.influence(x) or (frozenset[str](),))[0]
            if not spoiled or not spoiled <= self._bench.failed or not any(map(np.any, x.values)):
                continue
            is_behind = any(self._feeds(x, y) and x.first_run < y.first_run for y in cleared)
            if self._feeds(first, x) and np.array_equal(x.values[0], first.values[0]):
                yield from [x] * bool(x.subject)
            elif isinstance(x.expressions[0], ast.Name) and isinstance(x.target, ast.Name):
                yield from [x] * (self._feeds(x, first) and not is_behind)
            elif self._feeds(x, first) and x not in self._matches and not _only_passes_on(x):
                yield from [x] * (not is_behind)

    def _mended_by_truth(self, statement: Statement) -> frozenset[str]:
        bench, best = self._bench, frozenset[str]()
        if self._truth is None or len(statement.shapes) != statement.count:
            return best
        edit = Edit(None, (statement.expressions[0],), "next(_cg_value)")
        if statement.subject:
            text = f"{code(statement.node)}\n{code(statement.whole)} = next(_cg_value)"
            edit = Edit(None, (statement.node,), text)
        if (compiled := bench.compiled(statement, edit)) is None:
            return best
        point, series = bench.point, list(self._truth.series(statement.shapes))
        for name in sorted(bench.failed):  # one that has the wrong shape
            if point.given[name].shape == statement.shapes[-1] != point.shape(name):
                series.append([point.expected[name]] * statement.count)
        for each in series:

            def run(scale: float, each: list[Array] = each) -> Any:
                return bench.run(statement, compiled, point, (np.array(g * scale) for g in each))

            # A derivation may carry its gradients without a constant, such as 1/n, until the end.
            for scale in itertools.chain([1.0], bench.roots(run, 2)):
                if bench.steps_left > 0 and best != bench.failed:
                    best = max(best, bench.made_right(point, run(scale)), key=len)
            if bench.steps_left <= 0 or best == bench.failed:
                break
        return best

    def _right_so_far(self, culprit: Statement) -> str:
        truth = self._truth
        for statement in reversed(self._statements) if truth else ():
            if not statement.subject.isidentifier() or not self._feeds(statement, culprit):
                continue
            for match in self._matches.get(statement, ()):
                name = match.is_gradient and match.is_whole and name_of(match.node, truth.graph)  # type: ignore[union-attr]
                if name and match.node is not truth.graph.output:  # type: ignore[union-attr]
                    times = f"{match.scale:.6g} " * (match.scale != 1)
                    gradient = f"{times}∂{self._bench.point.problem.title}/∂{name}"
                    return f"Right up to here: {statement.subject} is {gradient}."
        return ""


def _unlikelihood(repair: Repair) -> tuple[object, ...]:
    cause, is_scaling = repair.edit.cause, repair.edit.is_scaling
    rank = CAUSES.index(cause) if cause in CAUSES else len(CAUSES)
    is_idle = is_scaling and _only_passes_on(repair.statement)
    return (
        not repair.edit.keeps_array,
        rank,
        is_idle,
        repair.statement.depth,
        repair.statement.first_run,
        len(repair.edit.text),
    )


def _only_passes_on(statement: Statement) -> bool:
    """It computes nothing, as `return dx, dw` does not."""
    computing = (ast.BinOp, ast.UnaryOp, ast.Call, ast.Compare, ast.AugAssign)
    return not any(isinstance(node, computing) for node in ast.walk(statement.node))


def _lines_of(statements: Sequence[Statement]) -> tuple[Line, ...]:
    roots = [(x.owner.co_filename, x.expressions[0]) for x in statements]
    spans = [(file, range(x.lineno, (x.end_lineno or x.lineno) + 1)) for file, x in roots]
    return tuple(dict.fromkeys([(file, line) for file, lines in spans for line in lines]))
