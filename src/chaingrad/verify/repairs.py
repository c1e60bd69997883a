"""Finding the line: an edit that makes the derivation right at every point shows the mistake."""

import ast
import contextlib
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from functools import cached_property
from types import CodeType
from typing import Any, NamedTuple

import numpy as np

from chaingrad.core.arrays import Array
from chaingrad.core.sites import sites_of
from chaingrad.verify.edits import Edit, Edits, Family, shown
from chaingrad.verify.evidence import Estimate, Point
from chaingrad.verify.observing import Observation, Statement, TooLong
from chaingrad.verify.phrases import how_far_off
from chaingrad.verify.rewriting import parsed

SEARCH_STEPS = 1_200_000  # operations of the derivation that are run, in all
_TOLERANCE = 1e-6  # of a gradient's largest element


class Repair(NamedTuple):
    statement: Statement
    edit: Edit
    names: frozenset[str]  # the wrong gradients that it makes right
    value: Any = None

    @property
    def line(self) -> tuple[str, int]:
        return self.statement.owner.co_filename, self.edit.nodes[0].lineno


class Bench:
    """Runs edited copies of a derivation until its budget is spent."""

    def __init__(self, points: Sequence[Point], failed: Sequence[str]) -> None:
        self.points = points[:0:-1] or points  # the given one may be at a kink, or all zeros
        self.point, self.failed = self.points[0], frozenset(failed)
        self.steps_left: float = SEARCH_STEPS
        graph = self.point.graph
        nodes = graph.steps.nodes if graph else ()
        lines = {(site.code.co_filename, site.line) for node in nodes for site in sites_of(node)}
        self.observation = Observation(self.point.problem, self.point.leaves, lines)
        self._influences: dict[Statement, tuple[frozenset[str], set[Statement]] | None] = {}

    def is_faithful(self) -> bool:
        """Whether the source that was read is what runs, and the mistake is plain to see."""
        point, claims = self.point, self.observation.claims
        return (
            sum(p.expected[name].size for p in self.points for name in self.failed) > 1
            and all(np.array_equal(claims[k], point.given[k], equal_nan=True) for k in claims)
            and not any(self._is_right(point, name, claims) for name in self.failed)
        )

    def _is_right(self, point: Point, name: str, claims: dict[str, Any]) -> bool:
        claim = point.constrained(name, claims.get(name, ()))
        if claim.shape != point.shape(name):
            return False
        truth = point.truth(name)
        slack = _TOLERANCE * np.max(np.abs(truth.value), initial=0, where=np.isfinite(truth.value))
        return not point.differ(
            name, Estimate(claim), Estimate(truth.value, truth.error + slack)
        ).any()

    def _claims(self, run: Callable[[], Any]) -> Any:
        self.steps_left -= self.observation.work
        with contextlib.suppress(Exception, TooLong):  # most edits make no sense
            return run()
        return None

    def influence(self, statement: Statement) -> tuple[frozenset[str], set[Statement]] | None:
        """The gradients and the statements that depend on it. None if it holds no numbers."""
        if statement not in self._influences:
            found, before = None, self.observation.claims
            seen = self.observation.seen.get(statement.expressions[0])
            if seen and seen.kind in "fb" and not statement.is_header and self.steps_left > 0:
                self.steps_left -= 2 * self.observation.work
                if result := self._claims(lambda: self.observation.after_disturbing(statement)):
                    names = [
                        k
                        for k in before
                        if not np.array_equal(result[0].get(k), before[k], equal_nan=True)
                    ]
                    found = frozenset(names), result[1]
            self._influences[statement] = found
        return self._influences[statement]

    @cached_property
    def suspects(self) -> list[list[Statement]]:
        """In tiers: first those that all the wrong gradients depend on, and no right one."""
        tiers: list[list[Statement]] = [[], [], [], []]
        for statement in self.observation.statements:
            names = (self.influence(statement) or (None,))[0]
            if names is None or names >= self.failed:
                tiers[0 if names == self.failed else 1 if names is None else 3].append(statement)
            elif names & self.failed:
                tiers[2 if names < self.failed else 3].append(statement)
        return [tiers[0] + tiers[1], *tiers[2:]]

    def compiled(self, statement: Statement, edit: Edit) -> CodeType | None:
        with contextlib.suppress(SyntaxError, ValueError):
            changes = {node: parsed(edit.text, node) for node in edit.nodes}
            return self.observation.edited(statement.owner, changes)
        return None

    def run(self, statement: Statement, code: CodeType, point: Point, value: Any) -> Any:
        return self._claims(
            lambda: self.observation.rerun(statement.owner, code, point.leaves, value)
        )

    def mended(
        self, statement: Statement, code: CodeType, value: Any, points: Sequence[Point]
    ) -> frozenset[str]:
        """The wrong gradients that are right with this code, provided that the right ones stay so."""
        names, others = self.failed, set(self.point.problem.names) - self.failed
        for point in points:
            claims = self.run(statement, code, point, value) or {}
            names = frozenset([name for name in names if self._is_right(point, name, claims)])
            if not names:
                break
            was_right = [name for name in others if self._is_right(point, name, point.given)]
            if not all(self._is_right(point, name, claims) for name in was_right):
                return frozenset()
        return names

    def repairs(self, stages: Sequence[Sequence[Family]]) -> list[Repair]:
        """All those of the first stage that has one for every wrong gradient."""
        found: list[Repair] = []
        for statements in self.suspects:
            for families in stages:
                for family in families:
                    for statement in statements:
                        for edit in family(Edits(self.observation, statement)):
                            if self.steps_left <= 0:
                                return found
                            found += self._tried(statement, edit)
                if any(repair.names == self.failed for repair in found):
                    return found
            if self.failed <= frozenset().union(*[repair.names for repair in found]):
                break
        return found

    def _tried(self, statement: Statement, edit: Edit) -> Iterator[Repair]:
        if (code := self.compiled(statement, edit)) is not None:
            for value in self._constants(statement, code) if edit.is_scaling() else [None]:
                if names := self.mended(statement, code, value, self.points):
                    yield Repair(
                        statement,
                        edit if value is None else _scaled(edit, value, self.observation),
                        names,
                        value,
                    )
                    return

    def _constants(self, statement: Statement, code: CodeType) -> Iterator[float]:
        """Those at which a secant through the error is zero. It is exact unless the term recurs."""
        point = self.point

        def error(claims: Any, name: str) -> Array:
            claim = point.as_measured(name, Estimate(point.constrained(name, claims[name]))).value
            return np.nan_to_num(np.ravel(claim - point.expected[name]))

        halved = self.run(statement, code, point, 0.5)
        alike = [
            k
            for k in sorted(self.failed)
            if halved and np.shape(halved.get(k)) == point.shape(k) == point.given[k].shape
        ]
        name = next((k for k in alike if not np.array_equal(halved[k], point.given[k])), None)
        if name is None:
            return
        (a, at_a), (b, at_b) = (0.5, error(halved, name)), (1.0, error(point.given, name))
        size, is_linear = (
            np.linalg.norm(at_b),
            statement.count == 1
            and not any(
                isinstance(x, ast.Call | ast.Div | ast.Pow) for x in ast.walk(statement.node)
            ),
        )
        for _ in range(8):
            slope = (at_b - at_a) / (b - a)
            c = float(b - slope @ at_b / (slope @ slope))
            left = np.linalg.norm(at_b + (c - b) * slope)
            if not left < 0.5 * np.linalg.norm(at_b):
                break
            if left < _TOLERANCE * size:
                yield _simplest(c)
                if at_b.size > 1:
                    return
            claims = self.run(statement, code, point, c)
            if not claims or c == b:
                break
            (a, at_a), (b, at_b) = (b, at_b), (c, error(claims, name))
        yield from (-1.0, 0.0) if not is_linear else ()


def _simplest(c: float) -> float:
    fractions = [Fraction(c).limit_denominator(1000), 1 / Fraction(round(1 / c) or 1) if c else 0]
    return next((float(x) for x in fractions if abs(x - c) < 1e-5 * abs(c) + 1e-7 * (x == 0)), c)


def _scaled(edit: Edit, value: float, observation: Observation) -> Edit:
    term = shown(edit.nodes[0])
    if value == 0:
        parent = observation.parents[edit.nodes[0]]
        is_added = isinstance(getattr(parent, "op", None), ast.Add | ast.Sub)
        summary = f"has a term that f lacks, {term}"
        return edit._replace(
            cause="extra_term" if is_added else None, summary=summary, remedy=f"Without {term}"
        )
    remedy = (
        f"With the opposite sign on {term}" if value == -1 else f"With {term} times {value:.6g}"
    )
    return edit._replace(summary=f"the term {term} {how_far_off(1 / value)}", remedy=remedy)
