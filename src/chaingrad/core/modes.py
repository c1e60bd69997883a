"""How operations are being recorded in this thread, and who is watching them."""

from collections.abc import Container, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from chaingrad.core.arrays import Settings, Tensor
from chaingrad.core.backward import Gradients
from chaingrad.core.node import Node
from chaingrad.core.record import Record
from chaingrad.core.scopes import SCOPE, Scope

if TYPE_CHECKING:
    from chaingrad.core.following import Run


class Keeper(Protocol):
    """Holds `.data` and `.grad` for a while, in place of the nodes. A tape has one."""

    def lend(self, node: Node, field: str) -> Tensor: ...
    def assign(self, leaf: Node, data: Tensor) -> None: ...
    def set_gradient(self, node: Node, g: Tensor) -> None: ...
    def backward(self, result: Node, seed: Tensor) -> None: ...
    def store(self, found: Gradients, leaves: Container[Node]) -> None: ...


class Watcher:
    """How a feature follows a computation without the engine knowing of it."""

    def stepped(
        self, op: Record, inputs: Sequence[Tensor], settings: Settings, result: Tensor
    ) -> Tensor:
        """Sees each step, and returns the result to go on with."""
        return result

    def reading(self, node: Node, how: str) -> None:
        """A node's numbers are about to leave the graph."""

    def failed(self, error: Exception) -> None:
        """A step raised because of its numbers. The function may catch that, and so branch."""


class Mode(NamedTuple):
    recording: bool = True
    run: "Run | None" = None  # of the function that is being differentiated or traced
    # Where `p -= x` changes p: in the scope that entered no_grad, and in no Module that it calls.
    updates_in: Scope | Literal[False] | None = False
    watchers: tuple[Watcher, ...] = ()
    keeper: Keeper | None = None


DEFAULT = Mode()
MODE: ContextVar[Mode] = ContextVar("mode", default=DEFAULT)


@contextmanager
def in_mode(mode: Mode) -> Iterator[None]:
    token = MODE.set(mode)
    try:
        yield
    finally:
        MODE.reset(token)


def switched(**changes: Any) -> AbstractContextManager[None]:
    return in_mode(MODE.get()._replace(**changes))


def watching(watcher: Watcher) -> AbstractContextManager[None]:
    return switched(watchers=(*MODE.get().watchers, watcher))


@contextmanager
def no_grad() -> Iterator[None]:
    """Record nothing in this block, and let `p -= step` update a parameter.

    Examples:
        >>> w = cg.Value(3.0)
        >>> with cg.no_grad():
        ...     (w * w).requires_grad
        False
    """
    with switched(recording=False, updates_in=SCOPE.get()):
        yield
