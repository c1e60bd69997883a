"""The result of a check, as an object, as text and as HTML."""

import html
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from chaingrad.core.arrays import Array

Verdict: TypeAlias = Literal["pass", "fail", "inconclusive"]

_COLOURS = {"pass": "#0072b2", "fail": "#d55e00", "inconclusive": "#8a6d00"}


class NamedStep(NamedTuple):
    name: str
    later_turns: int  # how many steps of the same name come after it, as in a loop


class Fault(NamedTuple):
    cause: str
    summary: str  # for the table
    detail: str = ""
    step: NamedStep | None = None  # at which it goes wrong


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
    """

    name: str
    verdict: Verdict
    cause: str | None
    summary: str
    detail: str = ""
    expected: Array | None = field(default=None, repr=False)
    claimed: Array | None = field(default=None, repr=False)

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
        self.first_wrong = wrong_step and wrong_step.name
        verdicts = {finding.verdict for finding in findings}
        self.verdict: Verdict = (
            "fail" if "fail" in verdicts else "pass" if verdicts == {"pass"} else "inconclusive"
        )

    def __bool__(self) -> bool:
        return self.verdict == "pass"

    def __getitem__(self, name: str) -> Finding:
        if name not in self.findings:
            raise KeyError(f"{name!r} was not checked. These were: {', '.join(self.findings)}.")
        return self.findings[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.findings)

    def _sentences(self) -> list[str]:
        by_detail: dict[str, list[str]] = {}
        for name, finding in self.findings.items():
            if finding.detail:
                by_detail.setdefault(finding.detail, []).append(name)
        sentences = [f"{', '.join(names)}: {detail}" for detail, names in by_detail.items()]
        if self.first_wrong is not None:
            sentences.append(
                f"Going backward, the derivation first goes wrong at {self.first_wrong}."
            )
        return [*sentences, f"Verdict: {self.verdict}. {self.method}".strip()]

    def __repr__(self) -> str:
        findings = self.findings.values()
        names, verdicts = max(map(len, self.findings)), max(len(f.verdict) for f in findings)
        rows = [f"{f.name:{names}}  {f.verdict:{verdicts}}   {f.summary}" for f in findings]
        return "\n".join([*rows, "", *self._sentences()])

    def _repr_html_(self) -> str:
        cell = '<td style="text-align:left;{}">{}</td>'.format
        rows = "".join(
            f"<tr>{cell('font-family:monospace', html.escape(f.name))}"
            f"{cell(f'font-weight:bold;color:{_COLOURS[f.verdict]}', f.verdict)}"
            f"{cell('', html.escape(f.summary))}</tr>"
            for f in self.findings.values()
        )
        paragraphs = "".join(f"<p>{html.escape(sentence)}</p>" for sentence in self._sentences())
        return f'<div class="tex2jax_ignore mathjax_ignore"><table>{rows}</table>{paragraphs}</div>'
