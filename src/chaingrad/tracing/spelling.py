"""One step as a Python expression."""

import inspect
import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from chaingrad.core.arithmetic import negative, power, suits_dot
from chaingrad.core.indexing import Key, Slot, gather, part
from chaingrad.core.record import Record
from chaingrad.core.structure import reshape, transpose
from chaingrad.ops.activations import rectifier
from chaingrad.ops.joining import joined
from chaingrad.ops.products import affine
from chaingrad.tracing.names import Names
from chaingrad.tracing.tape import Operand, Step

Expression: TypeAlias = tuple[str, int]  # the text, and how tightly it binds
RELATION, SUM, PRODUCT, SIGN, POWER, ATOM = range(1, 7)
_BINDINGS = {"+": SUM, "-": SUM, "*": PRODUCT, "/": PRODUCT, "**": POWER}
_PYTHON_TYPES = {np.float64: "float", np.bool_: "bool"}


class Speller:
    """With `python_scalars`, float64 and boolean scalars are held as Python's own, which are
    three times quicker, and become NumPy's only for a step that needs NumPy."""

    def __init__(
        self, names: Names, read: Callable[[Step], Expression], python_scalars: bool
    ) -> None:
        self._names, self._read, self._python_scalars = names, read, python_scalars

    def step(self, step: Step, op: Record) -> Expression:
        if not self._python_scalars or not _runs_on_python_scalars(step):
            return self.from_numpy(self._call(step, op, self.as_numpy), step)
        if op is rectifier:
            x = _within(self._plain(step.inputs[0]), SUM)
            return f"0.0 if {x} < 0.0 else {x}", 0
        return self._call(step, op, self._plain)

    def from_numpy(self, expression: Expression, step: Step) -> Expression:
        held_as = self._python_scalars and _PYTHON_TYPES.get(type(step.example))
        return (f"{held_as}({expression[0]})", ATOM) if held_as else expression

    def as_numpy(self, item: Operand) -> Expression:
        if type(item) is not Step:
            return self._constant(item)
        if self._python_scalars and type(item.example) in _PYTHON_TYPES:
            return f"np.{item.example.dtype}({self._read(item)[0]})", ATOM
        return self._read(item)

    def _plain(self, item: Operand) -> Expression:
        if type(item) is Step:
            return self._read(item)
        return self._constant(item.item() if isinstance(item, np.generic) else item)

    def _call(self, step: Step, op: Record, spell: Callable[[Operand], Expression]) -> Expression:
        if op.symbol not in (None, "@") and _beside_float64_array(step):
            spell = self._plain
        parts = list(map(spell, step.inputs))
        first = _within(parts[0], ATOM)
        if op is part or op is gather:
            return f"{first}[{spell_key(step.settings['key'], lambda i: parts[i][0])}]", ATOM
        if op.symbol == "@" or op is affine:
            if suits_dot(*step.examples()[:2]):
                product = f"{first}.dot({parts[1][0]})", ATOM
            else:
                product = f"{_within(parts[0], PRODUCT)} @ {_within(parts[1], SIGN)}", PRODUCT
            return product if op.symbol else (f"{product[0]} + {_within(parts[2], PRODUCT)}", SUM)
        if op is negative:
            return f"-{_within(parts[0], POWER)}", SIGN
        if op.symbol:
            binding = _BINDINGS.get(op.symbol, RELATION)
            left = _within(parts[0], binding + (binding in (POWER, RELATION)))
            return f"{left} {op.symbol} {_within(parts[1], binding + 1)}", binding
        settings = {key: self._constant(item)[0] for key, item in step.settings.items()}
        if op is joined:
            operands = ", ".join([text for text, _ in parts])
            return f"np.concatenate([{operands}], {settings['axis']})", ATOM
        if op is transpose and step.settings["axes"] == (1, 0):
            return f"{first}.T", ATOM
        if op is reshape and len(step.shape) == 1:
            return f"{first}.ravel()", ATOM
        if op is reshape or op is transpose:
            return f"{first}.{op.name}({', '.join(settings.values())})", ATOM
        arguments = [*[text for text, _ in parts], *[f"{k}={text}" for k, text in settings.items()]]
        return f"{self._function(op)}({', '.join(arguments)})", ATOM

    def _function(self, op: Record) -> str:
        name = getattr(op.forward, "__name__", "")
        if vars(np).get(name) is op.forward:
            return f"np.{name}"
        # A program ignores floating-point errors as a whole, so its steps need not.
        return self._names.bind(inspect.unwrap(op.forward), op.name)

    def _constant(self, item: Any) -> Expression:
        if item is None or item is ... or type(item) in (bool, str):
            return "..." if item is ... else repr(item), ATOM
        if type(item) is int or (type(item) is float and math.isfinite(item)):
            text = repr(item)
            return text, SIGN if text.startswith("-") else ATOM
        if type(item) is tuple:
            parts = [self._constant(part)[0] for part in item]
            return f"({', '.join(parts)}{',' * (len(parts) == 1)})", ATOM
        if isinstance(item, np.dtype):
            return f"np.{item.name}", ATOM
        return self._names.bind(item, "c", numbered=True), ATOM


def spell_key(key: Key, operand: Callable[[int], str]) -> str:
    """An index as it is written between brackets."""
    if type(key) is tuple:
        return ", ".join([spell_key(item, operand) for item in key]) or "()"
    if type(key) is slice:
        ends = ["" if end is None else str(int(end)) for end in (key.start, key.stop, key.step)]
        return ":".join(ends).removesuffix(":")
    return operand(key.operand) if type(key) is Slot else "..." if key is ... else str(key)


def _within(expression: Expression, binding: int) -> str:
    text, its_binding = expression
    return text if its_binding >= binding else f"({text})"


def _runs_on_python_scalars(step: Step) -> bool:
    """Whether Python's arithmetic gives NumPy's result here, or else raises ArithmeticError."""
    kinds = {type(item.example if type(item) is Step else item) for item in step.inputs}
    return (
        step.op is not None
        and (bool(step.op.symbol) or step.op is rectifier)
        and type(step.example) in _PYTHON_TYPES
        and kinds <= {np.float64, np.bool_, float, int, bool}
        and not kinds.isdisjoint((np.float64, float))
        and (step.op is not power or type(step.inputs[1]) is int)  # Python's could be complex
    )


def _beside_float64_array(step: Step) -> bool:
    """A scalar beside one can be a plain number without changing the result's type."""
    return any(
        type(item) is Step and item.shape and item.example.dtype == np.float64
        for item in step.inputs
    )
