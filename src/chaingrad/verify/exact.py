"""The exact reference: the user's function run on Values, and differentiated."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from chaingrad.core.arrays import Array
from chaingrad.core.backward import Pull, gradients_as_data, pull_data, steps_behind
from chaingrad.core.indexing import Patch
from chaingrad.core.modes import MODE, Mode
from chaingrad.core.node import data_of
from chaingrad.core.op import Op
from chaingrad.core.sites import note_site
from chaingrad.core.value import Value, as_seed
from chaingrad.verify.arguments import is_float
from chaingrad.verify.rounding import rounded


class Graph:
    """One traced run. `names` are leaves or named steps; `salt` disturbs its rounding."""

    def __init__(
        self,
        f: Callable[[dict[str, Any]], Any],
        leaves: dict[str, Any],
        names: Sequence[str],
        salt: int = 0,
    ) -> None:
        self._salt = salt
        has_steps = any(name not in leaves for name in names)
        values = {
            name: Value(leaf, name=name, requires_grad=has_steps or name in names)
            for name, leaf in leaves.items()
            # Data is given as constant Values, so that x.dot(w) traces.
            if is_float(leaf) and (leaf.ndim or has_steps or name in names)
        }
        watcher = self._disturb if salt else note_site
        token = MODE.set(Mode(nested=True, sealed=True, watchers=(watcher,)))
        try:
            output = f(leaves | values)
        finally:
            MODE.reset(token)
        self.output = output if isinstance(output, Value) else Value(output)
        self.step_names: dict[str, list[Value]] = {}
        for node in reversed(steps_behind([self.output]).nodes if has_steps else []):
            if node.name is not None and not node._is_leaf:
                self.step_names.setdefault(node.name, []).append(node)
        known = self.step_names | {name: [value] for name, value in values.items()}
        self.nodes_of = {name: known[name] for name in names if name in known}
        self.steps = steps_behind([self.output], [n for ns in self.nodes_of.values() for n in ns])

    def gradients(self, pull: Pull = pull_data) -> dict[str, Array]:
        """By name. A step that is named once per turn of a loop gives its gradients stacked."""
        seed = as_seed(None, self.output)
        found = gradients_as_data(
            self.steps, {self.output: seed}, self._pull if self._salt else pull
        )
        result = {}
        for name, nodes in self.nodes_of.items():
            each = [np.zeros(n.shape) if found[n] is None else found[n] for n in nodes]
            if len({np.shape(g) for g in each}) > 1:
                raise ValueError(f"Several steps of different shapes are named {name!r}.")
            result[name] = np.array(each if len(each) > 1 else each[0], np.float64)
        return result

    def _disturb(self, op: Op, inputs: Sequence[Any], node: Value) -> Value:
        if MODE.get().sealed:
            node._array = rounded(op.name, map(data_of, inputs), node._array, self._salt)
        return node

    def _pull(self, node: Any, position: int, g: Any) -> Any:
        flow = pull_data(node, position, g)
        return flow if type(flow) is Patch else rounded("", [], flow, self._salt + 7 * position)
