"""Which Values belong to a function that is being differentiated right now, in any thread."""

from collections.abc import Iterable

from chaingrad.core.backward import behind
from chaingrad.core.modes import MODE
from chaingrad.core.node import Node

VARIABLES: set[Node] = set()  # of the calls of `grad` and its relatives that have not returned


def is_followed(nodes: Iterable[Node]) -> bool:
    """A worker thread does not share its caller's mode, but the graph still tells."""
    if MODE.get().following:
        return True
    variables = VARIABLES.copy()
    oldest = min([variable.order for variable in variables], default=None)
    return oldest is not None and not variables.isdisjoint(behind(nodes, oldest))
