"""The user's own small functions of one value, such as a sigmoid, which are drawn as one step."""

from collections import Counter
from collections.abc import Sequence
from types import CodeType
from typing import NamedTuple

from chaingrad.core.node import Node
from chaingrad.core.scopes import Scope
from chaingrad.show.steps import Ancestry, Helper

_MOST_STEPS = 40


class Call(NamedTuple):
    code: CodeType
    given: set[Node]  # what its variables held at its first step
    steps: list[Node]


def helpers_among(calls: Sequence[Call], ancestry: Ancestry) -> dict[Node, Scope]:
    """`calls` are in the order in which they began, so an outer one comes first."""
    found, counts = dict[Node, Scope](), Counter(call.code for call in calls)
    for code, given, made in calls:
        steps = {node for node in made if node in ancestry.users}
        inputs = {x for node in steps for x in node.parents if x is not None} - steps
        outputs = [
            x for x in steps if x in ancestry.results or not steps.issuperset(ancestry.users[x])
        ]
        is_minor = counts[code] > 1 or 2 * len(steps) < len(ancestry.nodes)
        is_small = 1 < len(steps) <= _MOST_STEPS and is_minor and code.co_name.isidentifier()
        is_free = not any(x in found or (x.name and x not in outputs) for x in steps)
        if is_small and is_free and len(inputs) == 1 == len(outputs):
            # A view that was passed to it may be read only inside, and only in part.
            suffix = "[…]" * given.isdisjoint(inputs) + ", …" * (code.co_argcount > 1)
            found |= dict.fromkeys(steps, Helper(code.co_name, suffix))
    return found
