"""How operations are being recorded, in this thread."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

if TYPE_CHECKING:
    from chaingrad.core.node import Node
    from chaingrad.core.op import Op

# Sees each operation with its inputs and its result, and returns the result to go on with.
Watcher: TypeAlias = Callable[["Op", Sequence[Any], Any], Any]


class Recorder(Protocol):
    """What `trace` must be told besides the operations themselves."""

    def assign(self, leaf: Node, value: Any) -> None: ...
    def draw(self, sample: Callable[[], Any], example: Any) -> Any: ...
    def assume(self, holds: Callable[[], bool], otherwise: str) -> None: ...
    def backward_pass(self) -> AbstractContextManager[None]: ...
    def note_gradients(self, by_node: dict[Node, Any], wanted: Iterable[Any]) -> None: ...


class Scope:
    """One call of a Module or of a composed function. Drawings fold by these."""

    __slots__ = ("arguments", "label", "outer")

    def __init__(self, label: str, arguments: list[int] | None, outer: Scope | None) -> None:
        self.label = label
        self.arguments = arguments  # of a Module, by id: its other leaves are its parameters
        self.outer = outer

    @property
    def is_module(self) -> bool:
        return self.arguments is not None

    def chain(self) -> list[Scope]:
        """This scope and those around it, outermost first."""
        return [*(self.outer.chain() if self.outer else ()), self]


@dataclass(frozen=True, slots=True)
class Mode:
    recording: bool = True
    nested: bool = False  # inside a function that is being differentiated
    sealed: bool = False  # .item() and .data may not cut the graph either
    detect_nan: bool = False
    watchers: tuple[Watcher, ...] = ()
    recorder: Recorder | None = None


DEFAULT, NESTED = Mode(), Mode(nested=True)
MODE: ContextVar[Mode] = ContextVar("mode", default=DEFAULT)
SCOPE: ContextVar[Scope | None] = ContextVar("scope", default=None)


@contextmanager
def switched(**changes: Any) -> Iterator[None]:
    """Change fields of the mode for the length of a block."""
    token = MODE.set(replace(MODE.get(), **changes))
    try:
        yield
    finally:
        MODE.reset(token)


def by_default() -> AbstractContextManager[None]:
    """The default mode for a block, whatever the caller's is."""
    return switched(**asdict(DEFAULT))


def watching(watcher: Watcher, **changes: Any) -> AbstractContextManager[None]:
    return switched(watchers=(*MODE.get().watchers, watcher), **changes)


@contextmanager
def no_grad() -> Iterator[None]:
    """Record nothing in this block, and let `p -= step` update a parameter.

    Examples:
        >>> w = cg.Value(3.0)
        >>> with cg.no_grad():
        ...     (w * w).requires_grad
        False
    """
    with switched(recording=False):
        yield


def call_in_scope(
    label: str, is_module: bool, function: Callable[..., Any], args: Any, kwargs: Any
) -> Any:
    """Call `function`, marking the nodes that it makes as one group."""
    token = SCOPE.set(Scope(label, [*map(id, args)] if is_module else None, SCOPE.get()))
    try:
        return function(*args, **kwargs)
    finally:
        SCOPE.reset(token)
