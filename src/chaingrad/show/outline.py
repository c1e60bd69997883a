"""What a drawing shows of a graph: its boxes, folded until they fit."""

import math
import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from chaingrad.core.arithmetic import add
from chaingrad.core.backward import by_order
from chaingrad.core.indexing import part
from chaingrad.core.node import Node
from chaingrad.core.scopes import Scope
from chaingrad.show.notation import Notation
from chaingrad.show.steps import Ancestry, Helper, Region, is_leaf, is_own

_MOST_COLUMNS = 12  # of a graph that had to be folded; more would not fit a slide
MOST_LISTED = 24  # of the members of one box
_FEW_TURNS = 3
_LONGEST_RUN = 4  # enough for a sigmoid that is written out


@dataclass(eq=False)
class Box:
    """One step, or several that are alike. With no members, it stands for steps left out."""

    members: list[Node]
    inputs: dict["Box", None] = field(default_factory=dict)
    modules: list[Scope] = field(default_factory=list)
    kind: str = "step"  # or "parameter", "input", "constant", "omitted"
    title: str = ""
    formula: str = ""
    id: str = ""


class Folding(NamedTuple):
    depth: int | None  # how many levels of Modules are open; None for as many as `boxes` allows
    boxes: int  # with more, steps that are alike share a box, and then the middle is left out
    unnamed: float = 0  # how many steps with no name a box may take in
    helpers: bool = False  # a call of the user's own function of one value is one step
    parameters: bool = False  # a box takes in those that it alone uses, if there are several
    alike: bool = False  # even if there are few boxes


class Outline:
    """`boxes` in the order of the forward pass, and `notes` on what was folded away."""

    def __init__(
        self, ancestry: Ancestry, folding: Folding, notation: Notation | None = None
    ) -> None:
        self.ancestry, self.folding, most = ancestry, folding, folding.boxes
        self.notes: list[str] = []
        scopes = {node.scope for node in ancestry.nodes if node.scope and node.parents}
        self.levels = max((sum(s.is_module for s in x.chain()) for x in scopes), default=0)
        self._fold(folding.depth)
        if folding.depth is None and len(self.regions) > most:
            self._fold_deepest_modules(most)
        if folding.parameters:
            self._fold_parameters()
        crowded = len(self.regions) > most
        if crowded and ancestry.left_over:  # one turn's name would set it apart from the others
            ancestry.forget_left_over()
            self._fold(self._depth)
        if crowded or folding.alike:
            self._merge_runs()
        self._box_up(self._alike() if crowded or folding.alike else {x: x for x in self.regions})
        if crowded:
            self._leave_out_middle(most)
        self.notation = notation or Notation(ancestry)
        if not notation:
            self.notation.tell_apart([*self.regions, *sorted(self.absorbed, key=by_order)])
        self._describe()

    def box_around(self, node: Node) -> Box:
        """The box that shows a node, has it folded in, or says that it was left out."""
        while node not in self.box_of:
            node = self.ancestry.users[node][0]
        box = self.box_of[node]
        return box if box in self.boxes else next(box for box in self.boxes if not box.members)

    def operands_of(self, node: Node) -> list[Node]:
        """Plain arrays included."""
        region, fold = self.regions[node], self.folds.get(node)
        if fold is not None and fold.is_module:
            return self.notation.arguments(region, fold)
        if isinstance(fold, Helper):
            return list(region.inputs)
        return self.notation.inputs(region)

    def parameters_in(self, node: Node) -> list[Node]:
        """Those that a folded Module has taken with it."""
        return [x for x in self.regions[node].inputs if x in self.absorbed]

    def between(self, *ends: Node) -> list[tuple[Box, Box]]:
        """The edges on the way back from one node to another, each as a box and its input."""
        if not ends:
            return []
        upper, lower = map(self.box_around, ends)
        ordered = sorted(self.boxes, key=self._columns().__getitem__)
        fed, reached, edges = {lower}, {upper}, []
        for box in ordered:
            if not fed.isdisjoint(box.inputs):
                fed.add(box)
        for box in reversed(ordered):
            if box in reached and box is not lower:
                edges += [(box, source) for source in box.inputs if source in fed]
                reached.update(box.inputs)
        return edges

    def wrapped(self, rows: int) -> dict[Box, int]:
        """The row of each box, with about as many columns in each. A leaf is in its user's."""
        column = self._columns()
        count = max(column.values()) + 1
        return {box: (i + (not box.inputs)) * rows // count for box, i in column.items()}

    def _columns(self) -> dict[Box, int]:
        column = dict.fromkeys(self.boxes, 0)
        boxes = self.boxes
        if all(box.members for box in boxes):
            boxes = sorted(boxes, key=lambda box: box.members[0].order)
        for box in boxes:
            column[box] = max((column[source] + 1 for source in box.inputs), default=0)
        latest: dict[Box, int] = {}  # each stands just before its first user
        for box in sorted(self.boxes, key=column.__getitem__, reverse=True):
            column[box] = max(column[box], latest.get(box, 0))
            for source in box.inputs:
                latest[source] = min(latest.get(source, column[box]), column[box] - 1)
        return column

    def _fold(self, depth: int | None) -> None:
        ancestry, self._depth = self.ancestry, depth
        self.folds = folds = ancestry.folds(depth, self.folding.helpers)
        self.hidden = ancestry.hidden_by(folds)  # from here on it only grows
        self.regions: dict[Node, Region] = {}
        # A folded Module takes its parameters with it.
        self.absorbed = {
            node
            for node in ancestry.nodes
            if node.is_state and node not in ancestry.results
            and all(user in folds and is_own(node, folds[user]) for user in ancestry.users[node])
        }  # fmt: skip
        self._find_regions()
        if self.folding.unnamed:
            self._fold_unnamed(self.folding.unnamed)

    def _fold_unnamed(self, most: float) -> None:
        """A step takes in all its unnamed inputs or none, so that alike steps stay alike."""
        uses = Counter([source for region in self.regions.values() for source in region.inputs])
        modules = {node for node, fold in self.folds.items() if fold.is_module}
        unnamed = {
            node
            for node in self.regions.keys() - self.ancestry.kept
            if not (is_leaf(node) or self.ancestry.name(node))
        }
        # What a loop takes from an array, turn by turn, is as well said by its index.
        taken = [
            x
            for x in self.regions
            if x.op is part and x.name is None and x not in self.ancestry.kept
        ]
        turns = Counter(map(self.ancestry.name, taken))
        unnamed.update(
            [x for x in taken if turns[self.ancestry.name(x)] > _FEW_TURNS and uses[x] == 1]
        )
        foldable = {node for node in unnamed - modules if uses[node] == 1}
        terms = {x for x in foldable if x.op is add is self.ancestry.users[x][0].op}
        self.hidden |= unnamed if most == math.inf else terms  # a long sum is one step
        self._find_regions()
        sizes: dict[Node, int] = {}
        for node, region in self.regions.items():
            inputs = [x for x in region.inputs if x in foldable and node not in modules]
            own = 1 if node in self.folds else len(region.inner)
            size = own + sum(sizes[x] for x in inputs)
            sizes[node] = size if size <= most else own
            self.hidden.update(inputs if size <= most else ())
        self._find_regions()

    def _fold_parameters(self) -> None:
        users = Counter([source for region in self.regions.values() for source in region.inputs])
        before, kept = len(self.absorbed), self.ancestry.kept
        for region in self.regions.values():
            own = [x for x in region.inputs if is_leaf(x) and x.requires_grad and users[x] == 1]
            self.absorbed.update(own if own[1:] and kept.isdisjoint(own) else ())
        count = len(self.absorbed) - before
        self.notes += [f"{count} parameters are folded into the steps that use them."] * bool(count)
        self._find_regions()

    def _find_regions(self) -> None:
        shown = [n for n in self.ancestry.nodes if n not in self.hidden and n not in self.absorbed]
        kept = {x: old for x, old in self.regions.items() if self.hidden.isdisjoint(old.inputs)}
        self.regions = {node: kept.get(node) or Region(node, self.hidden) for node in shown}

    def _fold_deepest_modules(self, most: int) -> None:
        for depth in range(min(self.levels, 4) - 1, 0, -1):
            self._fold(depth)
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
                or self.ancestry.name(node) is not None
                or node in self.ancestry.kept
                or is_leaf(node)
                or node in self.folds
                or users[0] in self.folds
            ):
                continue
            sources = [parent for parent in node.parents if parent is not None]
            if node.op is add and users[0].op is add:
                self.hidden.add(node)
            elif (
                len(sources) == 1
                and {*users[0].parents} <= {node, None}
                and users[0] not in self.hidden
            ):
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
            name = self.ancestry.name(node)
            stem = name and re.sub(r"[\d_\[\], ₀-₉]+$", "", name)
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
        column = self._columns()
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
                first, *others = map(self.notation.symbol, box.members[:MOST_LISTED])
                is_numbered = len(box.members) <= MOST_LISTED or self.ancestry.name(box.members[-1])
                last = self.notation.symbol(box.members[-1]) if is_numbered else ""
                box.title = f"{first} … {last}".strip() if others else str(first)
        for box in [box for box in self.boxes if box.members]:
            node = box.members[0]
            fold = self.folds.get(node)
            if is_leaf(node):
                kind = "input" if self.ancestry.name(node) else "constant"
                box.kind = "parameter" if node.requires_grad else kind
                continue
            box.formula = str(self.notation.definition(self.regions[node], self.folds))
            chain = node.scope.chain() if node.scope and len(box.members) == 1 else []
            chain = chain[: chain.index(fold)] if fold in chain else chain
            box.modules = [scope for scope in chain if scope.is_module]
            self._add_arrays(box)
        for box in reversed(self.boxes):
            if not box.inputs and box.members and is_leaf(box.members[0]):
                box.modules = self._owner(box)
        for i, box in enumerate(self.boxes):
            box.id = f"n{i}"

    def _add_arrays(self, box: Box) -> None:
        """Give the plain arrays that a step reads boxes of their own."""
        inputs = self.operands_of(box.members[0])
        for array in [x for x in inputs if x not in self.ancestry.users][:4]:
            if array not in self.box_of:
                self.box_of[array] = Box(
                    [array], kind="constant", title=str(self.notation.symbol(array))
                )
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
