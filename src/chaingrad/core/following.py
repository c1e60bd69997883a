"""A run of a user's function on Values, which is told when it does what a Value cannot follow."""

import sys
from collections.abc import Callable, Iterable
from typing import Any

from chaingrad.core.arrays import Data, Tensor
from chaingrad.core.backward import behind
from chaingrad.core.modes import MODE
from chaingrad.core.node import Node
from chaingrad.core.ownership import data_of
from chaingrad.core.record import current


class CannotFollow(TypeError):
    """What NumPy can do, and a Value cannot."""


class Run:
    __slots__ = ("assigned", "rebound", "refusal", "translation")

    def __init__(self, translation: Callable[[Any], Any] | None = None) -> None:
        self.translation = translation  # set if it is the function's twin that runs
        self.refusal: CannotFollow | None = None  # kept, since the function may catch it
        self.assigned: dict[Node, Data] = {}  # the leaves that it updated, with what they held
        self.rebound: list[tuple[Node, Node]] = []  # by `v += x`: v before and after

    def assigning(self, leaf: Node, data: Tensor) -> None:
        if leaf.requires_grad and is_of_an_argument(data):
            raise cannot_follow(
                data,
                "Setting .data would cut this Value from its graph. Use the Value itself, as in "
                "`layer.weight = w`, or a model from cg.flatten's `rebuild`.",
            )
        self.assigned.setdefault(leaf, data_of(leaf))

    def storing(self, found: Iterable[Node]) -> None:
        if reached := [node for node in found if node.parents and node in RUNS]:
            raise cannot_follow(
                reached[0],
                "backward() gives plain numbers, so it cannot be differentiated. Use cg.grad in "
                "its place or, if no gradient is meant, cg.stop_gradient on what it starts from.",
            )


RUNS: dict[Node, Run] = {}  # by the arguments of the runs in progress, in any thread


def run_of(nodes: Iterable[Node]) -> Run | None:
    """A worker thread does not share its caller's mode, but the graph still tells."""
    if (run := MODE.get().run) is not None or not RUNS:
        return run
    runs = RUNS.copy()
    oldest = min([node.order for node in runs], default=sys.maxsize)
    return next((runs[node] for node in behind(nodes, oldest) if node in runs), None)


def is_differentiated(nodes: Iterable[Node]) -> bool:
    """Whether they are in a run, and the runs in progress do not all merely record."""
    return run_of(nodes) is not None and any(node.requires_grad for node in RUNS.copy())


def cannot_follow(node: Node, message: str) -> CannotFollow:
    error = CannotFollow(message)
    if (run := run_of([node])) is not None and run.refusal is None:
        run.refusal = error
    return error


def is_of_an_argument(x: Tensor) -> bool:
    """Whether it depends on what a function in progress is being differentiated by."""
    x = current(x)
    if not (isinstance(x, Node) and x.requires_grad and MODE.get().recording):
        return False
    return any(node.requires_grad and node in RUNS for node in behind([x]))


def _keeper_of(x: Tensor) -> object:
    return getattr(x, "_mode", MODE.get)().keeper


def is_followed(x: Tensor) -> bool:
    """Whether a derivative or a recording in progress would miss what is made of its numbers."""
    return isinstance(x, Node) and (
        bool(_keeper_of(x)) or (x.requires_grad and MODE.get().recording and is_differentiated([x]))
    )


def numbers_for(who: str, x: Tensor, advice: str = "") -> Data:
    """`data_of` for a part of the library that gives plain NumPy."""
    x = current(x)
    if is_followed(x):
        cutting = "" if _keeper_of(x) else "If no gradient is meant, use cg.stop_gradient."
        message = f"{who} gives plain numbers, so it cannot be differentiated or traced."
        raise cannot_follow(x, " ".join(filter(None, [message, advice, cutting])))
    return data_of(x)
