"""The result of a check, as an object, as text and as HTML."""

import html
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

from chaingrad.core.arrays import Array

if TYPE_CHECKING:
    from chaingrad.formulas.formula import Formula
    from chaingrad.verify.problem import Problem

Verdict: TypeAlias = Literal["pass", "fail", "inconclusive"]

_MOST_FORMULA_LINES = 6
_COLOURS = {"pass": "#0072b2", "fail": "#d55e00", "inconclusive": "#8a6d00"}


class NamedStep(NamedTuple):
    name: str
    later_turns: int  # how many steps of the same name come after it, as in a loop


class Fault(NamedTuple):
    cause: str
    summary: str  # for the table
    detail: str = ""
    step: NamedStep | None = None  # at which it goes wrong
    lines: tuple[tuple[str, int], ...] = ()
    edge: tuple[int, ...] = ()  # from where to where in the backward pass, if that was shown


@dataclass(frozen=True, eq=False)
class Finding:
    """The verdict on one gradient.

    Attributes:
        name: The argument, key or named step.
        verdict: "pass", "fail" or "inconclusive".
        cause: For a failure, one of the documented causes; otherwise None.
        summary: The finding in a few words.
        detail: What there is to add.
        expected: The true gradient at the given point; None if it was not measured per element.
        claimed: What the derivation gave there.
        lines: One to three (file, line) pairs in the derivation, one of which holds the mistake;
            empty if that cannot be shown.
    """

    name: str
    verdict: Verdict
    cause: str | None
    summary: str
    detail: str = ""
    expected: Array | None = field(default=None, repr=False)
    claimed: Array | None = field(default=None, repr=False)
    lines: tuple[tuple[str, int], ...] = ()
    quoted: tuple[str, ...] = field(default=(), repr=False)  # as the lines read during the check
    derive: "Callable[[], Formula | None] | None" = field(default=None, repr=False)
    edge: tuple[int, ...] = field(default=(), repr=False)

    @cached_property
    def formula(self) -> "Formula | None":
        """The right one, or None where no short one exists."""
        return self.derive and self.derive()

    def short_formula(self) -> list[str]:
        """Its lines, if it failed and they are few."""
        lines = self.formula.in_brief() if self.cause and self.formula else []
        return lines if len(lines) <= _MOST_FORMULA_LINES else []

    def __getstate__(self) -> dict[str, Any]:
        return {key: item for key, item in vars(self).items() if key != "formula"} | {
            "derive": None
        }

    def __bool__(self) -> bool:
        return self.verdict == "pass"


class Report:
    """True only if every gradient passed. `report[name]` is that gradient's Finding.

    Attributes:
        verdict: "fail" if any gradient failed, else "inconclusive" if any was, else "pass".
        first_wrong: The named step at which, going backward, the derivation first goes wrong.
        method: What the derivation was compared with.
    """

    def __init__(
        self, findings: Sequence[Finding], method: str, wrong_step: NamedStep | None = None
    ) -> None:
        self.findings = {finding.name: finding for finding in findings}
        self.method, self.wrong_step = method, wrong_step
        self.problem: Problem | None = None  # for drawing it
        self.first_wrong = wrong_step and wrong_step.name
        verdicts = {finding.verdict for finding in findings}
        self.verdict: Verdict = (
            "fail" if "fail" in verdicts else "pass" if verdicts == {"pass"} else "inconclusive"
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"problem": None}

    def __bool__(self) -> bool:
        return self.verdict == "pass"

    def __getitem__(self, name: str) -> Finding:
        name = name if name in self.findings else name.removeprefix("d")
        if name not in self.findings:
            raise KeyError(f"{name!r} was not checked. These were: {', '.join(self.findings)}.")
        return self.findings[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.findings)

    def alike(self) -> list[list[Finding]]:
        """Findings that have one mistake, or one remark, in common."""
        groups: dict[object, list[Finding]] = {}
        for finding in self.findings.values():
            is_alone = not finding.detail and not finding.lines
            key = finding.name if is_alone else (finding.cause, finding.detail, finding.lines)
            groups.setdefault(key, []).append(finding)
        return list(groups.values())

    def _rows(self) -> list[tuple[str, Verdict, str]]:
        summaries = {name: finding.summary for name, finding in self.findings.items()}
        for first, *others in self.alike():
            for other in others if first.cause else ():
                if other.summary == first.summary:
                    summaries[other.name] = f"has the same mistake as {first.name}"
        return [(name, self.findings[name].verdict, summaries[name]) for name in self.findings]

    def _paragraphs(self) -> list[list[str]]:
        """A heading or a sentence, and then lines to set in under it."""
        paragraphs = []
        for group in self.alike():
            first, names = group[0], ", ".join(finding.name for finding in group)
            formula = first.short_formula()
            if first.lines or formula:
                paragraphs.append(
                    [
                        f"{names}:",
                        *first.quoted[:1],
                        *[f"or {line}" for line in first.quoted[1:]],
                        *filter(None, [first.detail]),
                        *formula,
                    ]
                )
            elif first.detail:
                paragraphs.append([f"{names}: {first.detail}"])
        if self.first_wrong is not None:
            paragraphs.append(
                [f"Going backward, the derivation first goes wrong at {self.first_wrong}."]
            )
        return [*paragraphs, [f"Verdict: {self.verdict}. {self.method}".strip()]]

    def __repr__(self) -> str:
        rows = self._rows()
        names, verdicts = (max(len(row[column]) for row in rows) for column in (0, 1))
        table = [
            f"{name:{names}}  {verdict:{verdicts}}   {summary}" for name, verdict, summary in rows
        ]
        return "\n".join([*table, "", *map("\n    ".join, self._paragraphs())])

    def _repr_html_(self) -> str:
        cell = '<td style="text-align:left;{}">{}</td>'.format
        rows = "".join(
            f"<tr>{cell('font-family:monospace', html.escape(name))}"
            f"{cell(f'font-weight:bold;color:{_COLOURS[verdict]}', verdict)}"
            f"{cell('', html.escape(summary))}</tr>"
            for name, verdict, summary in self._rows()
        )
        block = '<pre style="white-space:pre-wrap;margin-left:2em">{}</pre>'.format
        paragraphs = "".join(
            f"<p>{html.escape(first)}</p>" + block(html.escape("\n".join(rest))) * bool(rest)
            for first, *rest in self._paragraphs()
        )
        return f'<div class="tex2jax_ignore mathjax_ignore"><table>{rows}</table>{paragraphs}</div>'
