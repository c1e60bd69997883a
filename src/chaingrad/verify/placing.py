"""From the edits that mend a derivation, or from its values that are right, to a cause and lines."""

import ast
import contextlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from chaingrad.verify.edits import Edit, Edits, Family
from chaingrad.verify.evidence import Point
from chaingrad.verify.observing import Statement, TooLong
from chaingrad.verify.quantities import Match, Quantities, name_of
from chaingrad.verify.repairs import Bench, Repair
from chaingrad.verify.rewriting import code

Line = tuple[str, int]

_MOST_LINES = 3
# Where several edits mend it, the cause is that of the most particular.
_CAUSES = [
    "overwritten",
    "transposed_step",
    "reordered",
    "extra_term",
    "term_factor",
    "wrong_argument",
]
_CAUSES += ["missing_factor", "missing_path"]
_USUAL: list[Family] = [
    Edits.accumulations, Edits.copies, Edits.scalings, Edits.transpositions, Edits.reorderings,
    Edits.factors, Edits.replacements,
]  # fmt: skip
_RARE: list[Family] = [Edits.indices, Edits.operators]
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


def place(
    points: Sequence[Point], causes: dict[str, str | None]
) -> tuple[dict[str, Placement], bool]:
    """For each wrong gradient whose mistake is found. Also whether the search ran to its end."""
    if not causes or not callable(points[0].problem.hand):
        return {}, True
    bench = None
    with contextlib.suppress(Exception, TooLong):  # its source may be missing, or not what runs
        bench = Bench(points, list(causes))
    if bench is None or not bench.observation.statements or not bench.is_faithful():
        return {}, True
    known = [_BY_CAUSE.get(cause or "") for cause in causes.values()]
    families = [family for each in known for family in each or ()]
    repairs = bench.repairs([_USUAL, _RARE] if None in known else [list(dict.fromkeys(families))])
    is_complete = bench.steps_left > 0
    placer = _Placer(bench)
    placed = {name: placer.by_edits(repairs, name, is_complete) for name in causes}
    if not any(placement and placement.names == bench.failed for placement in placed.values()):
        for placement in placer.by_true_values():
            for name in placement.names:
                if (old := placed[name]) is None or old.names < placement.names:
                    placed[name] = placement
    return {name: placement for name, placement in placed.items() if placement}, is_complete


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

    def _is_exact(self, statement: Statement) -> bool:
        return any(match.scale == 1 for match in self._matches.get(statement, ()))

    def _feeds(self, earlier: Statement, later: Statement) -> bool:
        return earlier is not later and later in (self._bench.influence(earlier) or ((), ()))[1]

    def by_edits(self, repairs: Sequence[Repair], name: str, is_complete: bool) -> Placement | None:
        """One mistake is likelier than two, so the edits that mend the most gradients count."""
        repairs = [repair for repair in repairs if name in repair.names]
        if not repairs:
            return None
        names = max([repair.names for repair in repairs], key=len)
        repairs = [repair for repair in repairs if repair.names == names]
        for is_likely in (
            lambda repair: not _only_passes_on(repair.statement),
            lambda repair: not self._is_exact(repair.statement),
        ):
            if len({repair.line for repair in repairs}) > _MOST_LINES:
                repairs = list(filter(is_likely, repairs)) or repairs
        best = min(repairs, key=_unlikelihood)
        lines = tuple(dict.fromkeys([repair.line for repair in (best, *repairs)]))
        if len(lines) > _MOST_LINES:
            lines = self._first_that_goes_wrong(repairs)
        # With the search cut short, another line that mends it may be the true one.
        is_sure = is_complete or not best.edit.is_scaling()
        return Placement(names, lines * is_sure, best.edit, self._right_so_far(best.statement))

    def _first_that_goes_wrong(self, repairs: Sequence[Repair]) -> tuple[Line, ...]:
        """Of a chain in which any link could take the missing constant, the first.

        That holds only if all the links are true gradients but for it, and so is what feeds them.
        """
        first = min([repair.statement for repair in repairs], key=lambda x: x.first_run)
        is_fed = any(self._is_gradient(x) and self._feeds(x, first) for x in self._statements)
        is_chain = all(
            repair.statement is first or self._feeds(first, repair.statement) for repair in repairs
        )
        lines = tuple(
            dict.fromkeys([repair.line for repair in repairs if repair.statement is first])
        )
        return lines if is_fed and is_chain and len(lines) <= _MOST_LINES else ()

    def _is_gradient(self, statement: Statement) -> bool:
        return any(x.is_gradient and x.scale == 1 for x in self._matches.get(statement, ()))

    def by_true_values(self) -> Iterator[Placement]:
        """Where a true gradient, put in place of a statement's value, first makes the rest right."""
        mended = {x: self._mended_by_truth(x) for tier in self._bench.suspects[:2] for x in tier}
        for names in sorted(set(filter(None, mended.values())), key=sorted):
            chain = [x for x in self._statements if mended.get(x) == names]
            wrong = [x for x in chain if x not in self._matches]
            first = next(
                (
                    x
                    for x in wrong
                    if not any(self._feeds(y, x) for y in wrong if y.first_run < x.first_run)
                ),
                None,
            )
            right = [
                x for x in chain if x in self._matches and (not first or self._feeds(x, first))
            ]
            # The mistake may also be in a factor that is neither a value of f's nor a gradient.
            cleared = [x for x in self._matches if first and self._feeds(x, first)]
            unproven = [
                x
                for x in self._statements
                if first
                and self._feeds(x, first)
                and x not in self._matches
                and not _only_passes_on(x)
                and not any(self._feeds(x, y) and x.first_run < y.first_run for y in cleared)
                and (self._bench.influence(x) or ((),))[0] <= self._bench.failed  # type: ignore[operator]
            ]
            statements = [*[first] * bool(first), *right[::-1], *unproven]
            lines = tuple(
                dict.fromkeys(
                    [(x.owner.co_filename, line) for x in statements if x for line in _lines_of(x)]
                )
            )
            if self._bench.steps_left > 0 and len(lines) <= _MOST_LINES:
                yield Placement(names, lines, None, self._right_so_far(statements[0]))  # type: ignore[arg-type]

    def _mended_by_truth(self, statement: Statement) -> frozenset[str]:
        bench, best = self._bench, frozenset[str]()
        if self._truth is None or len(statement.shapes) != statement.count:
            return best
        if statement.subject:
            text = (
                f"{code(statement.node)}\n{code(statement.whole)} = _cg_np.array(next(_cg_value))"
            )
            edit = Edit(None, (statement.node,), text)
        else:
            edit = Edit(None, (statement.expressions[0],), "_cg_np.array(next(_cg_value))")
        if (compiled := bench.compiled(statement, edit)) is None:
            return best
        # A derivation may carry its gradients without a constant, such as 1/n, until the end.
        scales = {1.0} | {x[0].scale for x in self._matches.values() if x[0].is_gradient}
        series = list(self._truth.series(statement.shapes))
        series += [
            [bench.point.expected[name]] * statement.count
            for name in sorted(bench.failed)
            if bench.point.given[name].shape == statement.shapes[-1] != bench.point.shape(name)
        ]
        for each in series:
            for scale in sorted(scales, key=lambda scale: scale != 1)[:4]:
                if bench.steps_left > 0 and best != bench.failed:
                    values = (g * scale for g in each)
                    best = max(
                        best, bench.mended(statement, compiled, values, [bench.point]), key=len
                    )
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
    cause, is_scaling = repair.edit.cause, repair.edit.is_scaling()
    rank = _CAUSES.index(cause) if cause in _CAUSES else len(_CAUSES)
    is_change = "changes" in repair.edit.summary
    return (
        not is_change,
        rank,
        is_scaling and _only_passes_on(repair.statement),
        repair.statement.first_run,
        len(repair.edit.text),
    )


def _only_passes_on(statement: Statement) -> bool:
    """It computes nothing, as `return dx, dw` does not."""
    computing = (ast.BinOp, ast.UnaryOp, ast.Call, ast.Compare, ast.AugAssign)
    return not any(isinstance(node, computing) for node in ast.walk(statement.node))


def _lines_of(statement: Statement) -> range:
    root = statement.expressions[0]
    return range(root.lineno, (root.end_lineno or root.lineno) + 1)
