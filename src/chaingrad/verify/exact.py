"""The exact reference: the user's function run on Values, and differentiated."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from chaingrad.core.arithmetic import stop
from chaingrad.core.arrays import Array, Settings, Tensor, is_float
from chaingrad.core.backward import Pull, as_seed, behind, steps_between
from chaingrad.core.expansion import is_exact
from chaingrad.core.following import cannot_follow
from chaingrad.core.guard import gradients
from chaingrad.core.modes import Mode, Watcher, in_mode
from chaingrad.core.node import Flows, Node, Wanted
from chaingrad.core.ownership import data_of, replace_data
from chaingrad.core.record import Record
from chaingrad.core.sites import SiteWatcher
from chaingrad.core.value import Value, constant, named, variable
from chaingrad.verify.problem import Problem
from chaingrad.verify.report import NamedStep
from chaingrad.verify.rounding import rounded


class Graph:
    """One traced run. `salt` disturbs its rounding."""

    def __init__(
        self, problem: Problem, leaves: dict[str, Any], salt: int = 0, *watchers: Watcher
    ) -> None:
        self._salt, self._is_matrix, names = salt, problem.is_matrix, problem.names
        self.title = problem.title
        has_steps = any(name not in leaves for name in names)
        values = {
            name: named(
                variable(leaf.copy())
                if has_steps or name in names
                else stop(constant(leaf.copy())),
                name,
            )
            for name, leaf in leaves.items()
            # Data is given as constant Values, so that x.dot(w) traces.
            if is_float(leaf) and (leaf.ndim or has_steps or name in names)
        }
        self.arguments = set(values.values())
        with in_mode(Mode(watchers=(_Sealed(salt), *watchers))):
            output = problem.f(leaves | values)
        self.output = output if isinstance(output, Value) else Value(output)
        self.step_names: dict[str, list[Node]] = {}
        for node in reversed(behind([self.output]) if has_steps else []):
            if node.label is not None and node.parents and node not in self.arguments:
                self.step_names.setdefault(node.label[0], []).append(node)
        known = self.step_names | {name: [value] for name, value in values.items()}
        self.nodes_of = {name: known[name] for name in names if name in known}
        self.steps = steps_between([self.output], [n for ns in self.nodes_of.values() for n in ns])

    def gradients(self, pull: Pull | None = None) -> dict[str, Array]:
        """By name. A step that is named once per turn of a loop gives its gradients stacked."""
        if not self._is_matrix:
            return self._seeded(as_seed(None, self.output), pull)
        rows = [self._seeded(unit, pull) for unit in np.eye(self.output.size)]
        return {name: np.array([row[name].ravel() for row in rows]) for name in self.nodes_of}

    def _seeded(self, seed: Array, pull: Pull | None) -> dict[str, Array]:
        found = gradients(self.steps, {self.output: seed}, self._disturbed if self._salt else pull)
        result = {}
        for name, nodes in self.nodes_of.items():
            each = [np.zeros(data_of(n).shape) if found[n] is None else found[n] for n in nodes]
            if len({np.shape(g) for g in each}) > 1:
                raise ValueError(f"Several steps of different shapes are named {name!r}.")
            result[name] = np.array(each if len(each) > 1 else each[0], np.float64)
        return result

    def step(self, node: Node) -> NamedStep | None:
        if node.label is None:
            return None
        later = [x for x in self.steps.nodes if x.order > node.order and x.label]
        return NamedStep(node.label[0], sum(x.name == node.label[0] for x in later))

    def _disturbed(self, node: Node, g: Tensor, wanted: Wanted) -> Flows:
        return [
            (parent, rounded([], flow, self._salt + 7 * i))
            for i, (parent, flow) in enumerate(node.flows(g, wanted))
        ]


class _Sealed(SiteWatcher):
    """Lets no number out of the graph. With a salt it disturbs each step, in place of noting it."""

    def __init__(self, salt: int) -> None:
        self._salt = salt

    def reading(self, node: Node, how: str) -> None:
        if node.requires_grad and how == ".data":
            raise cannot_follow(node, ".data would cut this Value from its graph.")

    def stepped(
        self, op: Record, inputs: Sequence[Tensor], settings: Settings, result: Tensor
    ) -> Tensor:
        if not self._salt:
            return super().stepped(op, inputs, settings, result)
        operands = list(map(data_of, inputs))
        if isinstance(result, Node) and not is_exact(op, operands, settings):
            replace_data(result, rounded(operands, data_of(result), self._salt))
        return result
