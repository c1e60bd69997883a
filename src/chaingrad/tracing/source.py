"""Simplified steps as the source of a Python function."""

import textwrap
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from chaingrad.core.arrays import LARGE, Data
from chaingrad.core.expansion import may_alias
from chaingrad.ops.activations import rectifier
from chaingrad.tracing.names import Names
from chaingrad.tracing.spelling import ATOM, Expression, Speller
from chaingrad.tracing.tape import Operand, Step

_LINE_WIDTH = 72
# In a longer program temporaries share names, which keeps Python's frame small.
_SHORT_PROGRAM = 200


class Source:
    """Writes `def program(*inputs): ... return results`, and compiles it."""

    def __init__(
        self, inputs: Sequence[Step], steps: Sequence[Step], results: Sequence[Operand], fast: bool
    ) -> None:
        scalars = sum(type(step.example) is np.float64 for step in steps)
        self._names = Names()
        self._name_of = {step: self._names.fresh(step.name or "value") for step in inputs}
        self._speller = Speller(self._names, self._read, fast and 2 * scalars > len(steps))
        header = _wrapped(f"def program({', '.join(self._name_of.values())}):")
        body = [
            *self._conversions(inputs),
            *self._assignments(steps, results),
            self._return(results),
        ]
        self.text = "\n".join([*self._legend(), "\n    ".join([header, *body]), ""])
        exec(compile(self.text, "<chaingrad program>", "exec"), self._names.namespace)
        self.function: Callable[..., tuple[Data, ...]] = self._names.namespace["program"]

    def _read(self, step: Step) -> Expression:
        if step in self._name_of or step.op is None:
            return self._name_of[step], ATOM
        return self._speller.step(step, step.op)

    def _conversions(self, inputs: Sequence[Step]) -> list[str]:
        lines = []
        for step in inputs:
            name = self._name_of[step]
            converted = self._speller.from_numpy((name, ATOM), step)[0]
            if converted == name and step.weak:
                converted = f"np.{step.example.dtype}({name})"
            if converted != name:
                lines.append(f"{name} = {converted}")
        return lines

    def _assignments(self, steps: Sequence[Step], results: Sequence[Operand]) -> list[str]:
        reads = _lines(steps, results)
        last_reader = {read: step for step in reads for read in reads[step]}
        for result in results:
            if type(result) is Step:
                last_reader.pop(result, None)
        lines, spare = [], list[str]()
        for step in reads:
            text = self._read(step)[0]
            dead = [x for x in dict.fromkeys(reads[step]) if x.op and last_reader.get(x) is step]
            large = [self._name_of[x] for x in dead if x.example.size >= LARGE]
            if len(reads) > _SHORT_PROGRAM:
                spare += [self._name_of[x] for x in dead if x.name is None and not x.shape]
            if step.name is not None:
                name = self._names.fresh(step.name)
            else:
                name = spare.pop() if spare else self._names.fresh("t", numbered=True)
            self._name_of[step] = name
            lines.append(f"{name} = {text}")
            if large:
                lines.append(f"del {', '.join(large)}")
        return lines

    def _return(self, results: Sequence[Operand]) -> str:
        parts, returned = [], set()
        for result in results:
            text = self._speller.as_numpy(result)[0]
            if type(result) is Step and result.shape:
                if (
                    result in returned
                    or result.op is None
                    or may_alias(result.op, result.examples(), result.settings)
                ):
                    text += ".copy()"
                returned.add(result)
            parts.append(f"{text}.copy()" if isinstance(result, np.ndarray) else text)
        return _wrapped(f"return ({', '.join(parts)}{',' * (len(parts) == 1)})")

    def _legend(self) -> list[str]:
        return [
            f"# {name}: a constant of shape {thing.shape}" if thing.shape else f"# {name} = {thing}"
            for name, thing in self._names.namespace.items()
            if isinstance(thing, np.ndarray | np.number | np.bool_)
        ]


def _lines(steps: Sequence[Step], results: Sequence[Operand]) -> dict[Step, list[Step]]:
    """The steps that get a line, each with the variables that its line reads.

    An unnamed step that is used once is written inside its user. There NumPy reuses a large
    temporary's memory by itself.
    """
    uses = Counter([x for step in steps for x in step.inputs if type(x) is Step])
    # On a Python float, relu is spelled with its input twice.
    uses.update([step.inputs[0] for step in steps if step.op is rectifier and not step.shape])
    uses.update([x for x in results if type(x) is Step] * 2)
    reads: dict[Step, list[Step]] = {}
    inlined: dict[Step, tuple[int, list[Step]]] = {}  # with its rough width
    for step in steps:
        assert step.op is not None
        width = 3 if step.op.symbol else len(step.op.name) + 4
        variables: list[Step] = []
        for item in step.inputs:
            if type(item) is not Step:
                width += 5
            elif item in inlined and width + inlined[item][0] <= _LINE_WIDTH:
                width += inlined[item][0]
                variables += inlined[item][1]
            else:
                if item in inlined:
                    reads[item] = inlined[item][1]
                width += 4
                variables.append(item)
        if uses[step] == 1 and step.name is None:
            inlined[step] = (width, variables)
        else:
            reads[step] = variables
    return {step: reads[step] for step in steps if step in reads}


def _wrapped(line: str) -> str:
    if "'" in line or '"' in line:  # a break must not fall inside a string
        return line
    return "\n        ".join(
        textwrap.wrap(line, 92, break_long_words=False, break_on_hyphens=False)
    )
