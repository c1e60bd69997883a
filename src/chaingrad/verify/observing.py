"""One run of a derivation, watched: which statements ran, and what their expressions held."""

import ast
import copy
import sys
import traceback
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from types import CodeType
from typing import Any, NamedTuple

import numpy as np

from chaingrad.core.arrays import Array, Shape
from chaingrad.lifting.copying import attributes, is_plain_object
from chaingrad.verify.problem import Problem
from chaingrad.verify.rewriting import Changes, Rewritten, changed, code, parsed
from chaingrad.verify.sources import Definition, compiled, definition_of

ELEMENTS_PER_STEP = 2000  # in the budget of a search, a large array counts for several steps
_STEPS_PER_RUN = 150
_MOST_FIELDS = 32
_WATCHED = (ast.Name, ast.Attribute, ast.Subscript, ast.BinOp, ast.UnaryOp, ast.Call, ast.Compare)


class Seen(NamedTuple):
    """What an expression or a variable held."""

    kind: str  # NumPy's letter, or "[" for a list, a tuple or a dict
    shape: Shape
    is_argument: bool = False  # it is, or is a view of, an array that the derivation was given

    def is_like(self, other: "Seen") -> bool:
        return self.shape == other.shape and {self.kind, other.kind} <= {"f", "b"}


@dataclass(eq=False)
class Statement:
    """A simple statement, the header of a loop or a branch, or the body of a lambda."""

    node: Any
    owner: CodeType
    expressions: list[ast.expr]
    subject: str = ""  # code for what it has just set; empty if it returns that
    count: int = 0
    first_run: int = 0
    depth: int = 0  # of the stack, so that a helper's statement has more than its caller's
    sets_argument: bool = False
    scope: dict[str, Seen] = field(default_factory=dict)
    values: list[Array] = field(default_factory=list)  # of its subject, the first and last time
    shapes: list[Shape] = field(default_factory=list)  # and each time

    @property
    def is_header(self) -> bool:
        return isinstance(self.node, ast.For | ast.If | ast.While)

    @property
    def target(self) -> Any:
        return getattr(self.node, "targets", [getattr(self.node, "target", None)])[0]

    @property
    def whole(self) -> Any:
        """Its target, or the array that this is a part of."""
        is_part = (
            isinstance(self.target, ast.Subscript)
            and self.scope.get(code(self.target.value), "[")[0] != "["
        )
        return self.target.value if is_part else self.target


class TooLong(BaseException):
    """An edit has made a loop run on. No `except Exception` of the user's may hide that."""


class Observation:
    """`statements` are in the order in which they first ran. Those on `lines_of_f` are left out."""

    def __init__(
        self, problem: Problem, leaves: dict[str, Any], lines_of_f: Container[Any]
    ) -> None:
        self._problem, self._leaves = problem, leaves
        self._definitions: dict[CodeType, Definition] = {}
        self._watching: dict[CodeType, CodeType] = {}
        self._nodes: list[ast.expr] = []
        self._all: list[Statement] = []
        self.parents: dict[ast.AST, ast.AST] = {}
        self.seen: dict[ast.AST, Seen] = {}
        self.work, self._turns = float(_STEPS_PER_RUN), 0
        self._run = Rewritten(problem, self._watched, self._hooks(self._see, self._did))
        self.claims = self._run.claims(leaves)
        ran = sorted([x for x in self._all if x.count], key=lambda x: x.first_run)
        self.statements = [  # a line of f's may hold a gradient too, as in `return J, X.T @ error`
            x
            for x in ran
            if (x.owner.co_filename, x.node.lineno) not in lines_of_f
            or (problem.users_f is problem.users_hand and isinstance(x.expressions[0], ast.Tuple))
        ]

    # Watching

    def _hooks(self, see: Callable[..., Any], did: Callable[..., Any]) -> dict[str, Any]:
        turns = iter(range(10 * self._turns + 100 if self._all else sys.maxsize))

        def turn() -> bool:
            self._turns += not self._is_done
            if next(turns, None) is None:
                raise TooLong
            return True

        return {"_cg_see": see, "_cg_did": did, "_cg_turn": turn, "_cg_np": np}

    @property
    def _is_done(self) -> bool:
        return hasattr(self, "claims")

    def _watched(self, original: CodeType) -> CodeType:
        if original not in self._watching:
            self._watching[original] = original
            if (definition := definition_of(original)) is not None:
                self._definitions[original] = definition
                for loop in [x for x in ast.walk(definition) if isinstance(x, ast.While)]:
                    loop.test = ast.copy_location(
                        ast.BoolOp(ast.And(), [parsed("_cg_turn()", loop.test), loop.test]),
                        loop.test,
                    )
                self.parents |= {
                    c: p for p in ast.walk(definition) for c in ast.iter_child_nodes(p)
                }
                self._watching[original] = compiled(
                    self._with_hooks(definition, original), original
                )
        return self._watching[original]

    def _with_hooks(self, definition: Definition, owner: CodeType) -> Definition:
        copies: dict[int, Any] = {}
        twin = copy.deepcopy(definition, copies)
        wrapped: dict[ast.AST, tuple[str, int]] = {}
        for statement in _statements(definition, owner):
            for node in [x for root in statement.expressions for x in _operands(root)]:
                wrapped[copies[id(node)]] = "_cg_see", len(self._nodes)
                self._nodes.append(node)
            self._all.append(statement)
        marks = {copies[id(x.node)]: (i, x) for i, x in enumerate(self._all) if x.owner is owner}

        class Hooking(ast.NodeTransformer):
            def visit(self, node: Any) -> Any:
                new = self.generic_visit(node)
                if node in wrapped:
                    new = _call(*wrapped[node], new)
                if node not in marks:
                    return new
                number, statement = marks[node]
                if statement.subject:
                    return [
                        new,
                        ast.Expr(_call("_cg_did", number, parsed(statement.subject, ast.Name("")))),
                    ]
                if isinstance(new, ast.expr):
                    return _call("_cg_did", number, new)
                part = (
                    "iter"
                    if isinstance(new, ast.For)
                    else "test"
                    if statement.is_header
                    else "value"
                )
                setattr(new, part, _call("_cg_did", number, getattr(new, part)))
                return new

        return ast.fix_missing_locations(Hooking().visit(twin))  # type: ignore[no-any-return]

    def _see(self, number: int, value: Any) -> Any:
        if (node := self._nodes[number]) not in self.seen and (seen := self._described(value)):
            self.seen[node] = seen
        self.work += (
            0.2 + getattr(value, "size", 0) / ELEMENTS_PER_STEP
            if type(value) is np.ndarray
            else 0.1
        )
        return value

    def _described(self, value: Any) -> Seen | None:
        if isinstance(value, list | tuple | dict):
            return Seen("[", (len(value),))
        if not isinstance(value, np.ndarray | np.generic | float | int):
            return None
        is_given = isinstance(value, np.ndarray) and any(
            np.may_share_memory(value, argument) for argument in self._run.arguments
        )
        return Seen(np.result_type(value).kind, np.shape(value), is_given)

    def _did(self, number: int, value: Any) -> Any:
        statement = self._all[number]
        statement.count += 1
        if statement.count <= 2:  # the second time, what the loop sets later is there too
            statement.first_run = statement.first_run or sum(x.count for x in self._all)
            found = {name: self._described(x) for name, x in _within(sys._getframe(1).f_locals)}
            statement.depth = sum(1 for _ in traceback.walk_stack(None))
            statement.sets_argument = any(
                x.is_argument for x in filter(None, [self._described(value)])
            )
            statement.scope = {name: seen for name, seen in found.items() if seen} | statement.scope
        if not statement.is_header and (array := numbers(value)) is not None:
            statement.values[1:] = [array]
            statement.shapes.append(array.shape)
        return value

    @cached_property
    def activations(self) -> list[str]:
        """Elementwise functions, one of which a value may be missing."""
        calls = [x for x in self.seen if isinstance(x, ast.Call) and len(x.args) == 1]
        names = [
            x.func.id
            for x in calls
            if isinstance(x.func, ast.Name) and self.seen[x][:2] == self.seen.get(x.args[0], ())[:2]
        ]
        return ["_cg_np.tanh", "_cg_np.exp", *list(dict.fromkeys(names))[:4]]

    def parts_read(self, statement: Statement) -> list[ast.expr]:
        """Such as `dout[i, j]` or `zs[-1]`, anywhere in the statement's function."""
        nodes = [
            x
            for each in self.statements
            if each.owner is statement.owner
            for x in ast.walk(each.expressions[0])
        ]
        return [x for x in nodes if isinstance(x, ast.Subscript)]

    def unused(self, statement: Statement) -> list[str]:
        names = [x for x in ast.walk(self._definitions[statement.owner]) if isinstance(x, ast.Name)]
        read = {x.id for x in names if isinstance(x.ctx, ast.Load)}
        unread = dict.fromkeys([x.id for x in names if x.id not in read])
        return [name for name in unread if statement.scope.get(name, ("",))[0] in ("f", "b")]

    # Running it again

    def edited(self, owner: CodeType, changes: Changes) -> CodeType:
        with changed(self.parents, changes):
            return compiled(ast.fix_missing_locations(self._definitions[owner]), owner)

    def rerun(
        self, owner: CodeType, edited: CodeType, leaves: dict[str, Any], value: Any
    ) -> dict[str, Any]:
        """The claims with `edited` in place of `owner`. In it, `_cg_value` is `value`."""
        names = self._hooks(self._see, self._did) | {"_cg_value": value}
        return Rewritten(self._problem, lambda x: edited if x is owner else x, names).claims(leaves)

    def after_disturbing(self, disturbed: Statement) -> tuple[dict[str, Any], set[Statement]]:
        """The claims if one statement gave something else, and the statements that then differ."""
        last: dict[Statement, Any] = {}
        root = disturbed.expressions[0]

        def see(number: int, value: Any) -> Any:
            return _other_than(value) if self._nodes[number] is root else value

        def did(number: int, value: Any) -> Any:
            last[self._all[number]] = numbers(value)
            return value

        watched = self._watching
        run = Rewritten(self._problem, lambda x: watched.get(x, x), self._hooks(see, did))
        claims = run.claims(self._leaves)
        moved = {x for x in self._all if x.values and not np.array_equal(last.get(x), x.values[-1])}  # type: ignore[arg-type]
        return claims, moved


def numbers(value: Any) -> Array | None:
    is_numbers = isinstance(value, float) or getattr(value, "dtype", np.dtype("O")).kind in "fb"
    return np.array(value, float) if is_numbers else None


def _other_than(value: Any) -> Any:
    kind = "f" if isinstance(value, float) else getattr(value, "dtype", np.dtype("O")).kind
    return ~value if kind == "b" else value * 0.7 + (value == 0) if kind == "f" else value


def _call(hook: str, number: int, value: Any) -> ast.Call:
    return ast.Call(ast.Name(hook, ast.Load()), [ast.Constant(number), value], [])


def _statements(definition: Definition, owner: CodeType) -> Iterator[Statement]:
    for node in ast.walk(definition):
        if isinstance(node, ast.Lambda):
            yield Statement(node.body, owner, [node.body])
        elif isinstance(node, ast.For | ast.If):
            yield Statement(node, owner, [node.iter if isinstance(node, ast.For) else node.test])
        elif isinstance(node, ast.Return | ast.Expr) and node.value is not None:
            yield Statement(node, owner, [node.value])
        elif isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign) and node.value:
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            keys = [target.slice] if isinstance(target, ast.Subscript) else []
            yield Statement(node, owner, [node.value, *keys], _subject(target))


def _subject(target: ast.expr) -> str:
    """`dx[i, j] += ...` sets dx, and `grads["W"] = ...` sets that entry."""
    if not isinstance(target, ast.Subscript):
        return code(target).replace("*", "") if not isinstance(target, ast.Tuple) else "None"
    whole = code(target.value)
    return f"{whole} if isinstance({whole}, _cg_np.ndarray) else {code(target)}"


def _operands(node: ast.AST) -> Iterator[ast.expr]:
    """The expressions inside that hold values, but not a function's name or another scope."""
    if isinstance(node, ast.Lambda | ast.JoinedStr) or isinstance(
        getattr(node, "ctx", None), ast.Store
    ):
        return
    if isinstance(node, _WATCHED):
        yield node
    for child in ast.iter_child_nodes(node):
        if isinstance(node, ast.Call) and child is node.func:
            child = getattr(child, "value", None)  # type: ignore[assignment]
        yield from _operands(child) if child is not None else ()


def _within(variables: Any) -> Iterator[tuple[str, Any]]:
    """Each variable, and each attribute or named entry of one, as code and value."""
    for name, value in list(variables.items()):
        yield name, value
        if type(value) is dict and len(value) <= _MOST_FIELDS:
            yield from ((f"{name}[{key!r}]", x) for key, x in value.items() if type(key) is str)
        elif is_plain_object(value) and len(fields := attributes(value)) <= _MOST_FIELDS:
            yield from ((f"{name}.{key}", x) for key, x in fields.items())
