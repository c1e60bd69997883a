"""What a function's code says that it may do."""

import dis
import functools
from collections.abc import Iterator
from types import CodeType

_STORES = ("STORE_ATTR", "STORE_GLOBAL", "STORE_DEREF")
_ITEM_STORES = ("STORE_SUBSCR", "STORE_SLICE", "DELETE_SUBSCR")
_LOADS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_GLOBAL", "LOAD_DEREF", "LOAD_CONST")
_CHANGING = {"at", "copyto", "fill", "fill_diagonal", "partition", "put", "shuffle", "sort"}


def codes(code: CodeType) -> Iterator[CodeType]:
    """`code`, and that of the functions and classes defined in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes(constant)


def names_in(code: CodeType) -> set[str]:
    return {name for inner in codes(code) for name in inner.co_names}


def texts_in(code: CodeType) -> set[str]:
    return {x for inner in codes(code) for x in inner.co_consts if type(x) is str}


@functools.lru_cache(4096)
def mentions_builtin(code: CodeType, names: frozenset[str]) -> bool:
    """An attribute of the same name, such as `model.eval`, does not count."""
    return any(
        step.opname == "LOAD_GLOBAL" and step.argval in names
        for inner in codes(code)
        if not names.isdisjoint(inner.co_names)
        for step in dis.get_instructions(inner)
    )


@functools.lru_cache(4096)
def writes(code: CodeType) -> bool:
    """Whether it plainly changes something, so that even large arrays are worth a copy."""
    return any(
        not _CHANGING.isdisjoint(inner.co_names)
        or any(type(constant) is tuple and "out" in constant for constant in inner.co_consts)
        or any(map(_is_a_write, dis.get_instructions(inner)))
        for inner in codes(code)
    )


def _is_a_write(step: dis.Instruction) -> bool:
    is_in_place = step.opname == "BINARY_OP" and step.argrepr.endswith("=")
    return is_in_place or step.opname in _STORES or step.opname in _ITEM_STORES


def uses(code: CodeType, name: str) -> bool:
    """Whether it reads a variable, attribute or key, other than to add to it or to show it."""
    steps = [step for inner in codes(code) for step in dis.get_instructions(inner)]
    reads = 0
    for i, step in enumerate(steps):
        if type(step.argval) is str and step.argval == name:
            reads += step.opname in _LOADS and not _is_bookkeeping(*steps[i + 1 : i + 3])
            reads -= step.opname in _STORES
    return reads > 0


def _is_bookkeeping(*following: dis.Instruction) -> bool:
    """After a load: `[key] += ...`, `.append(...)`, or the end of an f-string's field."""
    return any(step.opname == "COPY" and step.arg == 2 for step in following) or any(
        step.argval in ("append", "extend") or step.opname.startswith("FORMAT_")
        for step in following[:1]
    )
