"""Finding the line: an edit that makes the derivation right at every point shows the mistake."""

import ast
import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from functools import cached_property, partial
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

SEARCH_STEPS = 800_000  # operations of the derivation that are run, in all
# Where several edits mend it, the cause is the first of these.
CAUSES = [
    "overwritten", "transposed_step", "reordered", "extra_term", "term_factor", "wrong_argument",
    "missing_factor", "missing_path",
]  # fmt: skip
_TOLERANCE = 1e-6  # of a gradient's largest element


class Repair(NamedTuple):
    statement: Statement
    edit: Edit
    names: frozenset[str]  # the wrong gradients that it makes right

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

    def made_right(self, point: Point, claims: dict[str, Any] | None) -> frozenset[str]:
        """The wrong gradients that these claims have right, if the right ones have stayed so."""
        names = frozenset(
            [name for name in self.failed if self._is_right(point, name, claims or {})]
        )
        for name in set(point.problem.names) - self.failed if names else ():
            if not self._is_right(point, name, claims or {}) and self._is_right(
                point, name, point.given
            ):
                return frozenset()
        return names

    def is_conclusive(self, repair: Repair) -> bool:
        """Another value or another factor, elsewhere, can make up for one that was left out."""
        return repair.names == self.failed and repair.edit.cause in CAUSES[:5]

    def repairs(self, families: Sequence[Family], tiers: Sequence[list[Statement]]) -> list[Repair]:
        """Tier by tier, until each wrong gradient has one."""
        found: list[Repair] = []
        for statements in tiers:
            for family in families:
                for statement in statements:
                    for edit in family(Edits(self.observation, statement)):
                        if self.steps_left <= 0:
                            return found
                        found += self._tried(statement, edit)
                if any(map(self.is_conclusive, found)):
                    return found
            if self.failed <= frozenset().union(*[repair.names for repair in found]):
                break
        return found

    def _tried(self, statement: Statement, edit: Edit) -> Iterator[Repair]:
        if (code := self.compiled(statement, edit)) is None:
            return
        constants = self.roots(partial(self.run, statement, code, self.point), 8)
        for value in itertools.chain(constants, (-1.0, 0.0)) if edit.is_scaling else [None]:
            names = self.failed
            for point in self.points:
                if names:
                    names &= self.made_right(point, self.run(statement, code, point, value))
            if names:
                edit = edit if value is None else _scaled(edit, value, self.observation)
                yield Repair(statement, edit, names)
                return

    def roots(self, run: Callable[[float], Any], turns: int) -> Iterator[float]:
        """Constants for which `run` may be right, by secants. One is enough if it is linear."""
        point = self.point
        first, second = run(0.5), run(1.0)
        alike = [
            name
            for name in sorted(self.failed)
            if first
            and second
            and np.shape(first.get(name)) == point.shape(name) == np.shape(second.get(name))
        ]

        def error(claims: Any, name: str) -> Array:
            claim = point.as_measured(name, Estimate(point.constrained(name, claims[name]))).value
            return np.ravel(np.nan_to_num(claim - point.expected[name]))

        for name in [name for name in alike if not np.array_equal(first[name], second[name])][:4]:
            a, b = 0.5, 1.0
            at_a, at_b = error(first, name), error(second, name)
            size = np.linalg.norm(at_b)
            for turn in range(turns):
                slope = (at_b - at_a) / (b - a)
                c = float(b - slope @ at_b / (slope @ slope))
                left = np.linalg.norm(at_b + (c - b) * slope)
                if not left < 0.5 * np.linalg.norm(at_b):
                    break
                if left < _TOLERANCE * size:
                    yield _simplest(c)
                if turn == turns - 1 or c == b or not (claims := run(c)):
                    break
                (a, at_a), (b, at_b) = (b, at_b), (c, error(claims, name))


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
