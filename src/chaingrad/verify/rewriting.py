"""Running a derivation with its source changed. Only copies run, on copies of what they read."""

import ast
import builtins
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import CodeType, FunctionType
from typing import Any, TypeAlias

import numpy as np

from chaingrad.lifting.library import Foreign
from chaingrad.lifting.origins import package_of
from chaingrad.lifting.twins import Translation
from chaingrad.verify.problem import Problem

Changes: TypeAlias = Mapping[ast.AST, ast.AST]


class Rewritten(Translation):
    """`code_for` gives each of the user's functions its code. `names` are builtins for that."""

    def __init__(
        self, problem: Problem, code_for: Callable[[CodeType], CodeType], names: dict[str, Any]
    ) -> None:
        super().__init__(package_of(problem.users_hand))
        self._problem, self._code_for = problem, code_for
        self._builtins = vars(builtins) | {"print": lambda *args, **kwargs: None} | names
        self.arguments: list[Any] = []  # the copies of the arrays among the arguments

    def copied(self, x: Any) -> Any:
        if type(x) is np.ndarray:
            self.arguments.append(copy := x.copy("K"))
            return copy
        twin = super().copied(x)
        return twin.thing if isinstance(twin, Foreign) else twin

    def function(self, f: FunctionType) -> FunctionType:
        twin = super().function(f)
        twin.__code__ = self._code_for(f.__code__)
        return twin

    def claims(self, leaves: dict[str, Any]) -> dict[str, Any]:
        problem = self._problem
        values = self(problem.arguments.values(leaves))
        return problem.claims_in(problem.arguments.apply(self(problem.hand), values))


@contextmanager
def changed(parents: Mapping[ast.AST, ast.AST], changes: Changes) -> Iterator[None]:
    """For a block, each old node's place in its tree is taken by the new one."""

    def swap(parent: ast.AST, old: ast.AST, new: ast.AST) -> None:
        for field, value in ast.iter_fields(parent):
            if value is old:
                setattr(parent, field, new)
            elif isinstance(value, list):
                value[:] = [new if item is old else item for item in value]

    for old, new in changes.items():
        swap(parents[old], old, new)
    try:
        yield
    finally:
        for old, new in changes.items():
            swap(parents[old], new, old)


def parsed(text: str, like: ast.AST) -> Any:
    """An expression or a statement, whichever `like` is. Several statements come as one."""
    if isinstance(like, ast.expr):
        return ast.parse(f"({text})", mode="eval").body
    return ast.parse("if True:\n    " + text.replace("\n", "\n    ")).body[0]


def code(nodes: ast.AST | Sequence[ast.AST]) -> str:
    return ast.unparse(nodes) if isinstance(nodes, ast.AST) else ", ".join(map(ast.unparse, nodes))
