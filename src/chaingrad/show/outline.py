"""What a drawing shows of a graph: its boxes, folded until they fit."""

import re
from dataclasses import dataclass, field
from typing import Any

from chaingrad.core.arithmetic import add
from chaingrad.core.node import Node
from chaingrad.core.scopes import Scope
from chaingrad.show.notation import Notation
from chaingrad.show.steps import Ancestry, Region

_MOST_COLUMNS = 12  # of a graph that had to be folded; more would not fit a slide

_LONGEST_RUN = 4  # enough for a sigmoid that is written out


@dataclass(eq=False)
class Box:
    """One step, or several that are alike. With no members, it stands for steps left out."""

    members: list[Node]
    inputs: dict["Box", None] = field(default_factory=dict)
    modules: list[Scope] = field(default_factory=list)
    kind: str = "step"  # or "parameter", "input", "constant", "omitted"
    formula: str = ""
    id: str = ""


class Outline:
    """`boxes` in the order of the forward pass, and `notes` on what was folded away."""

    def __init__(self, y: Node, depth: int | None, most: int) -> None:
        self.ancestry = ancestry = Ancestry(y)
        self.notation = Notation(ancestry)
        self.notes: list[str] = []
        self._fold_scopes(depth)
        if depth is None and len(self.regions) > most:
            self._fold_deepest_modules(most)
        crowded = len(self.regions) > most
        if crowded:
            self._merge_runs()
        self._box_up(self._alike() if crowded else {node: node for node in self.regions})
        if crowded:
            self._leave_out_middle(most)
        self._describe()

    def box_around(self, node: Node) -> Box:
        """The box that shows a node, has it folded in, or says that it was left out."""
        while node not in self.box_of:
            node = self.ancestry.users[node][0]
        box = self.box_of[node]
        return box if box in self.boxes else next(box for box in self.boxes if not box.members)

    def _fold_scopes(self, depth: int | None) -> None:
        ancestry = self.ancestry
        self.folds = folds = ancestry.folds(depth)
        self.hidden = ancestry.hidden_by(folds)
        # A folded Module takes its parameters with it.
        self.absorbed = {
            node
            for node in ancestry.nodes
            if node.is_state and (node.requires_grad or node.name) and ancestry.users[node]
            and all(
                user in folds and id(node) not in (folds[user].arguments or (id(node),))
                for user in ancestry.users[node]
            )
        }  # fmt: skip
        self._find_regions()

    def _find_regions(self) -> None:
        shown = [n for n in self.ancestry.nodes if n not in self.hidden and n not in self.absorbed]
        self.regions = {node: Region(node, self.hidden) for node in shown}

    def _fold_deepest_modules(self, most: int) -> None:
        scopes = {node.scope for node in self.regions if node.scope}
        levels = max((sum(s.is_module for s in scope.chain()) for scope in scopes), default=0)
        for depth in range(min(levels, 4) - 1, 0, -1):
            self._fold_scopes(depth)
            self.notes = [f"Modules are folded to depth {depth}."]
            if len(self.regions) <= most:
                break

    def _merge_runs(self) -> None:
        """Make one step of a sum of many terms, and of a few operations on a single value."""
        lengths: dict[Node, int] = {}
        for node in self.regions:
            users = self.ancestry.users[node]
            if (
                len(users) != 1
                or node.name is not None
                or node in self.folds
                or users[0] in self.folds
            ):
                continue
            sources = [parent for parent in node.parents if parent is not None]
            if node.op is add and users[0].op is add:
                self.hidden.add(node)
            elif len(sources) == 1 and {*users[0].parents} <= {node, None}:
                length = lengths.get(sources[0], 0) + 1
                if length < _LONGEST_RUN:
                    lengths[node] = length
                    self.hidden.add(node)
        self._find_regions()

    def _inputs(self, node: Node) -> list[Node]:
        return [source for source in self.regions[node].inputs if source not in self.absorbed]

    def _alike(self) -> dict[Node, Any]:
        """Steps are alike if they are computed alike and then used alike."""
        kinds: dict[Any, int] = {}
        made: dict[Node, int] = {}
        uses: dict[Node, set[Any]] = {node: set() for node in self.regions}
        for node in self.regions:
            stem = node.name and re.sub(r"[\d_\[\], ₀-₉]+$", "", node.name)
            operation = self.folds[node].label if node in self.folds else node.op and node.op.name
            sources = tuple(dict.fromkeys([made[source] for source in self._inputs(node)]))
            inner = frozenset([x.op and x.op.name for x in self.regions[node].inner])
            key = (operation, inner, stem, node.shape, node.requires_grad, sources)
            made[node] = kinds.setdefault(key, len(kinds))
        alike: dict[Node, Any] = {}
        for node in reversed(self.regions):
            alike[node] = kind = kinds.setdefault((made[node], frozenset(uses[node])), len(kinds))
            inputs = self._inputs(node)
            for position, source in enumerate(inputs):
                uses[source].add((kind, position if len(inputs) <= 2 else 0))
        return alike

    def _box_up(self, alike: dict[Node, Any]) -> None:
        boxes: dict[Any, Box] = {}
        self.box_of: dict[Node, Box] = {}
        for node in self.regions:
            box = self.box_of[node] = boxes.get(alike[node]) or boxes.setdefault(
                alike[node], Box([])
            )
            box.members.append(node)
            box.inputs.update({self.box_of[source]: None for source in self._inputs(node)})
        self.boxes = list(boxes.values())
        if len(boxes) < len(self.regions):
            self.notes.append(
                f"{len(self.ancestry.nodes):,} nodes are folded: ×n marks n alike steps."
            )

    def _leave_out_middle(self, most: int) -> None:
        """Keep the first and the last columns, as many as fit."""
        column: dict[Box, int] = {}
        for box in sorted(self.boxes, key=lambda box: box.members[0].order):
            column[box] = max((column.get(source, 0) + 1 for source in box.inputs), default=0)
        for box in sorted(self.boxes, key=column.__getitem__, reverse=True):
            for source in box.inputs:  # a leaf stands just before its first user
                if not source.inputs:
                    column[source] = column[box] - 1
        ordered = sorted(self.boxes, key=column.__getitem__)
        last = column[ordered[-1]]
        columns = max(_MOST_COLUMNS, most // 4)
        if len(ordered) <= most and last < columns + 2:
            return
        head = [box for box in ordered[: most // 2] if column[box] < min(columns // 2, last)]
        tail = [
            box
            for box in ordered[len(head) :][-(most // 2) :]
            if column[box] > last - columns // 2 + 1
        ]
        kept = {*head, *tail}
        middle = [box for box in ordered if box not in kept]
        if not middle:
            return
        count = sum(len(self.regions[node].inner) for box in middle for node in box.members)
        gap = Box([], kind="omitted", formula=f"{count:,} nodes left out")
        gap.inputs = {source: None for box in middle for source in box.inputs if source in kept}
        for box in kept:
            box.inputs = {source if source in kept else gap: None for source in box.inputs}
        self.boxes = [*head, gap, *tail]
        self.notes.append(f"{count:,} nodes in the middle are left out; max_nodes= shows more.")

    def _describe(self) -> None:
        for box in self.boxes:
            if box.members:
                for source in self._inputs(box.members[0])[:2]:  # so that numbers run forward
                    self.notation.symbol(source)
                symbol = self.notation.symbol(box.members[0])
                for other in box.members[1:]:
                    if other.name is None:
                        self.notation.rename(other, symbol)
        for box in [box for box in self.boxes if box.members]:
            node = box.members[0]
            fold = self.folds.get(node)
            if not node.parents:
                box.kind = (
                    "parameter" if node.requires_grad else "input" if node.name else "constant"
                )
                continue
            box.formula = str(self.notation.definition(self.regions[node], fold))
            chain = node.scope.chain() if node.scope and len(box.members) == 1 else []
            box.modules = chain[: chain.index(fold)] if fold in chain else chain
            self._add_arrays(box)
        for box in reversed(self.boxes):
            if not box.inputs and box.members and not box.members[0].parents:
                box.modules = self._owner(box)
        for i, box in enumerate(self.boxes):
            box.id = f"n{i}"

    def _add_arrays(self, box: Box) -> None:
        """Give the plain arrays that a step reads boxes of their own."""
        inputs = self.notation.inputs(self.regions[box.members[0]])
        for array in [x for x in inputs if x not in self.ancestry.users][:4]:
            if array not in self.box_of:
                self.box_of[array] = Box([array], kind="constant")
                self.boxes.insert(self.boxes.index(box), self.box_of[array])
            box.inputs[self.box_of[array]] = None
        order = [self.box_of.get(x) for x in inputs[:50]]
        box.inputs = {source: None for source in [*order, *box.inputs] if source in box.inputs}

    def _owner(self, leaf: Box) -> list[Scope]:
        """A Module's box holds the leaves that are used only there and were not passed in."""
        chains = [box.modules for box in self.boxes if leaf in box.inputs]
        shared = [scopes[0] for scopes in zip(*chains) if len(set(scopes)) == 1]
        passed = [
            i for i, scope in enumerate(shared) if id(leaf.members[0]) in (scope.arguments or ())
        ]
        return [] if leaf.kind == "constant" else shared[: min(passed, default=len(shared))]
