"""`explain`: the chain rule, written out from the rules that compute the gradient."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np

from chaingrad.core.arithmetic import add, subtract
from chaingrad.core.arrays import Tensor
from chaingrad.core.backward import as_seed, by_order
from chaingrad.core.expansion import unwrapped
from chaingrad.core.node import Node
from chaingrad.core.structure import reshape, transpose
from chaingrad.core.value import Value
from chaingrad.formulas.forms import RELATION, Form, inside, words, written
from chaingrad.formulas.lines import Row, laid_out
from chaingrad.formulas.notation import derivative, dotted, joined, literal, sum_of
from chaingrad.show.notation import Notation
from chaingrad.show.steps import Ancestry, Region, gradients_of
from chaingrad.show.text import fits, inline

_MOST_PATHS, _MOST_FACTORS = 4, 8
_FIRST_LINES, _LAST_LINES, _MOST_TERMS = 28, 12, 4
_MOST_UNNAMED = 8  # operations written inside one step
_NOTHING = words("")


class ChainStep(NamedTuple):
    """One derivative of an explanation: ∂`of`/∂`wrt` is `formula`, which comes to `value`."""

    of: str
    wrt: str
    formula: str
    value: Any


@dataclass(frozen=True, repr=False, eq=False)
class Explanation:
    """The chain rule for one gradient. Print it, or let a notebook typeset it.

    Attributes:
        latex: An `aligned` block.
        steps: The derivatives shown: local ones for a sum over paths, else a gradient per step.
        value: The gradient that they come to.
    """

    latex: str
    steps: list[ChainStep]
    value: Any
    _text: str

    def __repr__(self) -> str:
        return self._text

    def _repr_latex_(self) -> str:
        return f"$${self.latex}$$"


def explain(y: Value, wrt: Value | str) -> Explanation:
    """Write out the chain rule from the scalar `y` back to `wrt`, a Value or its name.

    It goes from one `named` step to the next; if there are none, every operation is a step.

    Examples:
        >>> w = cg.Value(3.0, name="w")
        >>> cg.explain(cg.named(cg.named(2 * w, "a") ** 2, "E"), wrt=w)
        ∂E/∂w = ∂E/∂a · ∂a/∂w
              = (2 a) · 2
              = 12 · 2
              = 24
    """
    if not isinstance(y, Value):
        raise TypeError(f"explain needs a Value computed from others, but got {type(y).__name__}.")
    if y.size != 1:
        raise ValueError(f"explain needs a scalar, but y has shape {y.shape}. Sum or index it.")
    ancestry = Ancestry([y])
    if isinstance(wrt, str):
        matches = [node for node in ancestry.nodes if node.name == wrt]
        if len(matches) != 1:
            raise ValueError(f"{len(matches)} Values behind y are named {wrt!r}. Pass the Value.")
        wrt = cast("Value", matches[0])
    if not isinstance(wrt, Value) or not wrt.requires_grad:
        raise TypeError("wrt must be a Value that needs a gradient, or the name of one.")
    if not y.requires_grad:
        raise ValueError("y has no graph: it is a constant, or was made under no_grad.")
    return _Writer(ancestry, wrt).explanation()


class _Writer:
    def __init__(self, ancestry: Ancestry, wrt: Node) -> None:
        self.ancestry, self.y, self.wrt = ancestry, next(iter(ancestry.results)), wrt
        found = gradients_of({self.y: as_seed(None, self.y)}, wrt)
        self.gradients = {node: unwrapped(g) for node, g in found.items()}
        self.folds = ancestry.folds(None)
        self.notation = Notation(ancestry)
        self.hidden = self._hidden_nodes(ancestry)
        # The steps between wrt and y, newest first, and for each the steps that use it.
        self.nodes = [node for node in self.gradients if node not in self.hidden]
        self.regions = {node: Region(node, self.hidden) for node in self.nodes}
        self.users: dict[Node, list[Node]] = {node: [] for node in self.nodes}
        for node, region in self.regions.items():
            for source in region.inputs:
                if source in self.users:
                    self.users[source].append(node)
        self.rows: list[Row] = []
        self.steps: list[ChainStep] = []

    def _hidden_nodes(self, ancestry: Ancestry) -> set[Node]:
        hidden = {node for node in ancestry.hidden_by(self.folds) if node.name is None}
        ends = {self.y, self.wrt}
        if any(node.name is not None for node in self.gradients if node not in ends):
            sizes: dict[Node, int] = {}
            for node in ancestry.nodes:
                if node.name is None and node.parents and node not in ends:
                    size = 1 + sum(
                        sizes.get(parent, 0) for parent in node.parents if parent is not None
                    )
                    users = ancestry.users[node]
                    adds_up = users[0].op in (add, subtract)  # its value is in no derivative
                    if node in hidden or (len(users) == 1 and (size <= _MOST_UNNAMED or adds_up)):
                        sizes[node] = size
            hidden |= sizes.keys()
        moved = [
            node for node in ancestry.nodes if node.op in (transpose, reshape) and node.parents
        ]
        hidden |= {node for node in moved if node.name is None and len(ancestry.users[node]) == 1}
        return hidden - ends

    def explanation(self) -> Explanation:
        value = self.gradients.get(self.wrt)
        shown = self.nodes[1:]
        if len(shown) > _FIRST_LINES + _LAST_LINES:
            shown = shown[:_FIRST_LINES] + shown[-_LAST_LINES:]
        self._assign_symbols(shown)
        if value is None or self.wrt is self.y:
            value = np.full(self.wrt.shape, self.wrt is self.y, self.wrt.dtype)[()]
            self.rows.append((self.notation.gradient(self.wrt), literal(self.wrt is self.y)))
            if self.wrt is not self.y:
                self._remark("No gradient flows along any path between them.")
        elif paths := self._paths():
            total = self._write_paths(paths)
            value = value if math.isnan(total) else self.wrt.dtype.type(total)
            self.rows.append((_NOTHING, literal(value)))
        else:
            self._write_nodes(shown)
        self._write_definitions()
        text, latex = laid_out(self.rows, "text", {}), laid_out(self.rows, "latex", {})
        return Explanation(latex, self.steps, value.copy(), text)

    def _assign_symbols(self, shown: Sequence[Node]) -> None:
        """In forward order, and telling apart steps that share a name."""
        steps = [self.y, *shown] if self.nodes else []
        near = {x for node in steps for x in (node, *list(self.regions[node].inputs)[:20])}
        self.notation.tell_apart(ordered := sorted(near, key=by_order))
        for node in ordered:
            if node in self.regions or len(near) < 50:
                self.notation.symbol(node)

    def _remark(self, text: str) -> None:
        self.rows.append((None, words(text)))

    def _paths(self) -> list[list[Node]]:
        """Each path from y to wrt, if the steps are scalars and the paths few and short."""
        if any(node.shape for node in self.nodes):
            return []
        to: dict[Node, list[list[Node]]] = {self.y: [[self.y]]}
        for node in self.nodes[1:]:
            to[node] = [[*path, node] for user in self.users[node] for path in to[user]]
            if len(to[node]) > _MOST_PATHS or any(
                len(path) > _MOST_FACTORS + 1 for path in to[node]
            ):
                return []
        return to[self.wrt]

    def _write_paths(self, paths: list[list[Node]]) -> float:
        factors: dict[tuple[Node, Node], tuple[Form, Form, Form]] = {}
        numbers: dict[tuple[Node, Node], float] = {}
        edges = [list(itertools.pairwise(path)) for path in paths]
        for node, source in dict.fromkeys(edge for path in edges for edge in path):
            of, by = self.notation.symbol(node), self.notation.symbol(source)
            formula = self.notation.local(self.regions[node], source, 1)
            numbers[node, source] = local = float(
                sum(flow for to, flow in self.regions[node].local_derivatives() if to is source)
            )
            factors[node, source] = (derivative(of, by), formula, literal(local))
            self.steps.append(ChainStep(str(of), str(by), str(formula), local))
        for stage in range(3):
            line = sum_of([dotted([factors[edge][stage] for edge in path]) for path in edges])
            if stage < 2 or len(factors) > 1:
                self.rows.append((_NOTHING if stage else self.notation.gradient(self.wrt), line))
        if len(paths[0]) == 2 and len(paths) == 1:
            self.rows[:2] = [(self.rows[0][0], self.rows[1][1])]
        return sum(math.prod(numbers[edge] for edge in path) for path in edges)

    def _write_nodes(self, shown: Sequence[Node]) -> None:
        above: dict[Node, Form | float] = {self.y: 1}  # for the steps that get no line
        for i, node in enumerate(shown):
            if i == _FIRST_LINES and len(shown) < len(self.nodes) - 1:
                self._remark(f"({len(self.nodes) - 1 - len(shown):,} steps left out)")
            users, g = self.users[node], self.gradients[node]
            given = [above.get(user, self.notation.gradient(user)) for user in users[:_MOST_TERMS]]
            terms = [self.notation.local(self.regions[u], node, x) for u, x in zip(users, given)]
            terms += [words(f"{len(users) - _MOST_TERMS:,} more terms")] * (
                len(users) > _MOST_TERMS
            )
            formula = sum_of(terms)
            if node.name is None and node is not self.wrt and np.size(g):
                is_number = all(each.kind != "name" for each in inside([formula], "text"))
                if formula in given or (is_number and np.ptp(g) == 0):
                    above[node] = formula if formula in given else float(np.ravel(g)[0])
                    continue
            of, by = self.notation.symbol(self.y), self.notation.symbol(node)
            self.steps.append(ChainStep(str(of), str(by), str(formula), g.copy()))
            self.rows.append((self.notation.gradient(node), _with_result(formula, g)))

    def _write_definitions(self) -> None:
        """Say what the symbols stand for that the user did not choose."""
        definitions: dict[Node, Form] = {}
        unread = [side for row in self.rows for side in row if side is not None]
        while unread and len(definitions) < _FIRST_LINES + _LAST_LINES:
            invented = self.notation.invented()
            for name in inside([unread.pop(0)], "text"):
                node = invented.get(name)
                if node is not None and node not in definitions:
                    definitions[node] = self._definition(node)
                    unread.append(definitions[node])
        if definitions:
            self._remark("where")
        for node in sorted(definitions, key=by_order)[-(_FIRST_LINES + _LAST_LINES) :]:
            self.rows.append((self.notation.symbol(node), definitions[node]))
        if unread:
            self._remark("(and so on)")

    def _definition(self, node: Node) -> Form:
        if not node.parents:
            data = self.ancestry.data(node)
            if node.shape and not fits(data):
                return words(f"an array of shape {node.shape}")
            return _numbers(data)
        return self.notation.definition(Region(node, self.hidden), self.folds)


def _beside(a: Form, b: Form) -> Form:
    return joined([a, b], ("    ", r" \quad ", ""), RELATION, RELATION)


def _with_result(formula: Form, g: Tensor) -> Form:
    result = _numbers(g)
    if np.ndim(g) and not fits(g):
        return _beside(formula, result)
    is_new = str(result) != str(formula)
    return joined([formula, result], (" = ", " = ", ""), RELATION, RELATION) if is_new else formula


def _numbers(x: Any) -> Form:
    if not np.ndim(x):
        return literal(x)
    shape = words(f"shape {x.shape}")
    if not fits(x):
        return shape
    rows = [" & ".join(written(literal(n), "latex") for n in row) for row in np.atleast_2d(x)]
    latex = r"\begin{bmatrix}" + r" \\ ".join(rows) + r"\end{bmatrix}"
    return _beside(words(inline(x), latex), shape)
