"""What the user calls a graph's nodes: by variable, attribute, key or place in a Module."""

import sys
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from types import FrameType
from typing import Any

import numpy as np

from chaingrad.core.arrays import Settings, Tensor
from chaingrad.core.modes import Watcher
from chaingrad.core.node import Node
from chaingrad.core.record import Record
from chaingrad.core.sites import users_frames
from chaingrad.lifting.copying import attributes, is_plain_object
from chaingrad.lifting.writable import Writable
from chaingrad.nn.module import Module
from chaingrad.show.helpers import Call

_MOST_ITEMS, _MOST_VISITED = 64, 4000  # in one container, and in all
_DEEP_STEPS = 1000  # after these, containers are searched only when their function returns


def held_in(variables: Mapping[str, Any], deep: bool = True) -> Iterator[tuple[str, Any, bool]]:
    """Each Value, Module and array, nearest first, with its name and whether it is a variable.

    A name is the last attribute or key on the way, with every index: `w[0,2]`.
    """
    waiting = deque([(name, (), x, True) for name, x in variables.items() if name[:1] != "_"])
    seen: set[int] = set()
    while waiting and len(seen) < _MOST_VISITED:
        name, indices, item, is_direct = waiting.popleft()
        item = item.last_read() if type(item) is Writable else item
        if issubclass(type(item), Node | Module | np.ndarray):
            yield name + f"[{','.join(map(str, indices))}]" * bool(indices), item, is_direct
        if deep and id(item) not in seen and 0 < len(parts := _parts(item)) <= _MOST_ITEMS:
            seen.add(id(item))
            for key, part in parts.items() if isinstance(parts, dict) else enumerate(parts):
                if type(key) is int:
                    waiting.append((name, (*indices, key), part, False))  # type: ignore[arg-type]
                elif type(key) is str and key[:1] != "_":
                    waiting.append((key, indices, part, False))


def _parts(item: Any) -> Any:
    if issubclass(type(item), dict | list | tuple):
        return item._asdict() if hasattr(item, "_asdict") else item
    return attributes(item) if is_plain_object(item) else ()


class Namer(Watcher):
    """Names steps as a function runs. An outer function's name comes before its helper's."""

    def __init__(self) -> None:
        self._found: dict[Node, tuple[tuple[int, bool], str]] = {}
        self.calls: list[Call] = []
        self._running: dict[FrameType, Call] = {}  # outermost first
        self._steps = 0
        self._caller = sys._getframe(1)

    def stepped(
        self, op: Record, inputs: Sequence[Tensor], settings: Settings, result: Tensor
    ) -> Tensor:
        if isinstance(result, Node):
            self._steps += 1
            frames = list(users_frames(lambda frame: frame is self._caller))
            self._read(frames)
            self._running = {x: self._running.get(x) or self._begun(x) for x in reversed(frames)}
            for call in self._running.values():
                call.steps.append(result)
        return result

    def _begun(self, frame: FrameType) -> Call:
        held = held_in(dict(frame.f_locals), deep=False)
        self.calls.append(Call(frame.f_code, {x for _, x, _ in held if isinstance(x, Node)}, []))
        return self.calls[-1]

    def _read(self, still_running: Sequence[FrameType]) -> None:
        """A frame that is held keeps its variables after it returns."""
        for depth, (frame, call) in enumerate(self._running.items()):
            deep = self._steps < _DEEP_STEPS or frame not in still_running
            for name, node, is_direct in held_in(dict(frame.f_locals), deep):
                # A step that is older than the call was only passed to it.
                if isinstance(node, Node) and (node.order >= call.steps[0].order or node.is_state):
                    rank = depth, not is_direct
                    if node not in self._found or rank < self._found[node][0]:
                        self._found[node] = rank, name

    def names(self) -> dict[Node, str]:
        self._read(())
        self._running = {}
        return {node: name for node, (_, name) in self._found.items()}


def names_in_modules(
    nodes: Sequence[Node], known: Mapping[int, tuple[str, Module]]
) -> dict[Node, str]:
    """Parameters as `layers.1.weight`, and an inner Module's result as `layers.1`.

    `known` has the caller's names for Modules, by id. They tell several outer Modules apart.
    """
    scopes = {
        scope for node in nodes if node.scope and node.parents for scope in node.scope.chain()
    }
    called = {
        scope: getattr(scope.function, "__self__", None) for scope in scopes if scope.is_module
    }
    modules = [x for x in called.values() if isinstance(x, Module)]
    passed = {key for scope in called for key in scope.arguments or ()}
    held = {id(x) for module in modules for x in module.named_state().values()}
    if not all(
        id(node) in held
        for node in nodes
        if node.is_state and node.requires_grad and id(node) not in passed
    ):
        modules += [
            x for _, x in known.values()
        ]  # some are used without their Module's being called
    present = {*nodes}
    paths = {id(x): (x, x.named_modules()[1:], x.named_state()) for x in modules}
    used = {
        key: x
        for key, x in paths.items()
        if any(v in present for v in x[2].values() if isinstance(v, Node))
    }
    inner = {id(module) for _, inside, _ in used.values() for _, module in inside}
    outer = [x for key, x in used.items() if key not in inner]
    names, path_of = dict[Node, str](), dict[int, str]()
    for module, inside, state in outer:
        own = known[id(module)][0] if id(module) in known else ""
        prefix = f"{own}." * bool(own and len(outer) > 1)
        path_of |= {id(x): prefix + path for path, x in inside}
        for path, value in state.items():
            # A layer calls each of its own "weight", but a name that the user gave stands.
            if isinstance(value, Node) and value.name in (None, path.rpartition(".")[2]):
                names.setdefault(value, prefix + path)
    last = {
        scope: node for node in nodes if node.scope and node.parents for scope in node.scope.chain()
    }
    for scope in sorted(called, key=lambda scope: len(scope.chain())):
        if id(called[scope]) in path_of and last[scope].name is None:
            names.setdefault(last[scope], path_of[id(called[scope])])
    return names
