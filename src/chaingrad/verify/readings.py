"""Other readings under which a failed derivation is right: no epsilon, or a symmetric matrix."""

from collections.abc import Sequence

import numpy as np

from chaingrad.core.arithmetic import add
from chaingrad.core.arrays import Settings, Tensor
from chaingrad.core.modes import Watcher
from chaingrad.core.node import Node
from chaingrad.core.ownership import data_of, replace_data
from chaingrad.core.record import Record
from chaingrad.core.sites import sites_of
from chaingrad.ops.linalg import NEED_SYMMETRY
from chaingrad.verify.evidence import Point
from chaingrad.verify.exact import Graph
from chaingrad.verify.report import Fault

_LARGEST_EPSILON, _MOST_EPSILONS = 1e-4, 4


def is_symmetric(x: Tensor) -> bool:
    x = np.asarray(x)
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        return False
    return bool(np.allclose(x, x.mT, rtol=1e-5, atol=1e-7 * np.abs(x).max(initial=0)))


def needs_symmetry(points: Sequence[Point]) -> bool:
    """Whether moving the arguments freely gave a step like `cholesky` a matrix it cannot take."""
    nodes = [node for point in points if point.graph for node in point.graph.steps.nodes]
    return any(node.op in NEED_SYMMETRY and not is_symmetric(node.operands[0]) for node in nodes)


def is_meant_for_symmetry(point: Point, name: str) -> bool:
    """A claim that is merely transposed has the right symmetric part too, and is still wrong."""
    claimed = point.given[name]
    return is_symmetric(claimed) or (
        point.graph is not None and np.allclose(claimed, point.graph.gradients()[name], atol=0)
    )


def _epsilon(op: Record | None, inputs: Sequence[Tensor]) -> tuple[int, float] | None:
    """The position and the size of a tiny constant that a step adds."""
    for position, x in enumerate(inputs if op is add else ()):
        is_constant = not getattr(x, "requires_grad", False) and not np.ndim(data_of(x))
        if is_constant and 0 < data_of(x) <= _LARGEST_EPSILON:
            return position, float(data_of(x))
    return None


class _Without(Watcher):
    def __init__(self, epsilons: Sequence[float]) -> None:
        self._epsilons = epsilons

    def stepped(
        self, op: Record, inputs: Sequence[Tensor], settings: Settings, result: Tensor
    ) -> Tensor:
        if (found := _epsilon(op, inputs)) and found[1] in self._epsilons:
            replace_data(result, data_of(inputs[1 - found[0]]) + np.zeros_like(data_of(result)))
        return result


def missing_epsilons(points: Sequence[Point], names: Sequence[str]) -> dict[str, Fault]:
    """For each claim that is the gradient of `f` with a guard such as `+ 1e-7` left out."""
    steps: dict[float, Node] = {}
    for node in points[0].graph.steps.nodes if points[0].graph and names else ():
        if found := _epsilon(
            node.op, [x if p is None else p for p, x in zip(node.parents, node.operands)]
        ):
            steps.setdefault(found[1], node)
    faults: dict[str, Fault] = {}
    singly = [[epsilon] for epsilon in list(steps)[:_MOST_EPSILONS]]
    for epsilons in singly + [list(steps)] * (len(steps) > 1):
        matching = [name for name in names if name not in faults]
        for point in points:
            if matching:
                graph = Graph(point.problem, point.leaves, 0, _Without(epsilons))
                gradients = graph.gradients()
                matching = [name for name in matching if point.claims_that(name, gradients[name])]
        written = " and ".join(f"{epsilon:g}".replace("e-0", "e-") for epsilon in epsilons)
        place = "".join(f" at {site}" for site in sites_of(steps[epsilons[0]])[:1])
        detail = f"f adds {written}{place}, and the derivation does not."
        faults |= dict.fromkeys(
            matching, Fault("epsilon", f"is right but for the {written}", detail)
        )
    return faults
