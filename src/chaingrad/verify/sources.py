"""The user's functions as syntax trees, and those trees as code again."""

import ast
import copy
import functools
import itertools
import linecache
import os
from collections.abc import Iterator
from types import CodeType
from typing import TypeAlias

from chaingrad.core.sites import Site

Definition: TypeAlias = ast.FunctionDef | ast.Lambda
Span: TypeAlias = tuple[int | None, ...]  # first line, last line, first column, last column


def text_of(code: CodeType) -> str:
    """Empty if its file cannot be read, as in the plain interpreter."""
    linecache.checkcache(code.co_filename)
    return "".join(linecache.getlines(code.co_filename))


@functools.lru_cache(maxsize=16)
def _parsed(text: str) -> ast.Module:
    try:
        return ast.parse(text)
    except SyntaxError:  # the file has changed since
        return ast.Module([], [])


def quoted(line: tuple[str, int]) -> str:
    return f"{os.path.basename(line[0])}:{line[1]}   {linecache.getline(*line).strip()}"


def span_of(node: ast.expr | ast.stmt) -> Span:
    return node.lineno, node.end_lineno, node.col_offset, node.end_col_offset


def definition_of(code: CodeType) -> Definition | None:
    """A tree of its own, which the caller may change."""
    found = _find(code, text_of(code))
    return None if found is None else copy.deepcopy(found)


@functools.lru_cache(maxsize=256)
def _find(code: CodeType, text: str) -> Definition | None:
    spans = set(code.co_positions())
    candidates = [
        node
        for node in ast.walk(_parsed(text))
        if isinstance(node, Definition)
        and getattr(node, "name", "<lambda>") == code.co_name
        and min(x.lineno for x in [node, *getattr(node, "decorator_list", ())])
        == code.co_firstlineno
    ]
    if len(candidates) > 1:  # lambdas that share a line
        candidates = [
            x for x in candidates if isinstance(x, ast.Lambda) and span_of(x.body) in spans
        ]
    return candidates[0] if len(candidates) == 1 else None


def compiled(definition: Definition, original: CodeType) -> CodeType:
    """Code that can take the place of `original`: it has the same free variables."""
    free = ", ".join(original.co_freevars)
    is_lambda = isinstance(definition, ast.Lambda)
    # The mention that never runs keeps them free, whatever an edit has removed.
    inner = f"lambda: 0 if True else [{free}]" if is_lambda else f"def _():\n        0 and [{free}]"
    module = ast.parse(f"def outer({free}):\n    {inner}")
    shell = module.body[0].body[0]  # type: ignore[attr-defined]
    if isinstance(definition, ast.Lambda):
        shell.value.args, shell.value.body.body = definition.args, definition.body
    else:
        shell.name, shell.args, shell.body = (
            definition.name,
            definition.args,
            definition.body + shell.body,
        )
    outer = next(_inner(compile(module, original.co_filename, "exec", dont_inherit=True)))
    return [code for code in _inner(outer) if code.co_name == original.co_name][-1]


def _inner(code: CodeType) -> Iterator[CodeType]:
    return (constant for constant in code.co_consts if isinstance(constant, CodeType))


def variable_at(sites: tuple[Site, ...]) -> str | None:
    """The name that the result of the call or operator at these sites was given, if any."""
    name = None
    for code, _, instruction in sites:
        span = next(itertools.islice(code.co_positions(), instruction // 2, None))
        statement = _assignments(text_of(code)).get(span[1::2])
        if statement is None or (
            isinstance(statement, ast.Return) and not _ends_here(statement, span)
        ):
            break
        if isinstance(statement, ast.Assign):
            if not _ends_here(statement, span):
                break
            name = ast.unparse(statement.targets[0])
            if not _is_returned(code, name):
                break
    return name


def _ends_here(statement: ast.Assign | ast.Return, span: Span) -> bool:
    """A method call's position starts at its name if it is on a later line, so the end decides."""
    value = statement.value
    return value is not None and (span_of(value) == span or span[0] != value.lineno)


def _is_returned(code: CodeType, name: str) -> bool:
    """Then the caller's name for it is the better one."""
    definition = _find(code, text_of(code))
    last = definition.body[-1] if isinstance(definition, ast.FunctionDef) else None
    return isinstance(last, ast.Return) and getattr(last.value, "id", None) == name


@functools.lru_cache(maxsize=16)
def _assignments(text: str) -> dict[Span, ast.Assign | ast.Return]:
    """By where their values end."""
    statements = [x for x in ast.walk(_parsed(text)) if isinstance(x, ast.Assign | ast.Return)]
    return {span_of(x.value)[1::2]: x for x in statements if x.value is not None}
