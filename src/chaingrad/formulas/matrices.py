"""One product of indexed factors in matrix notation, by summing away a label at a time."""

from collections.abc import Callable, Container, Sequence
from typing import NamedTuple, TypeAlias

from chaingrad.formulas import notation as sign
from chaingrad.formulas.forms import MATRICES, PHRASE, Form, form
from chaingrad.formulas.layout import Placed, arranged, as_row, common_layout
from chaingrad.formulas.notation import ONES, matrix_product, restyled, transposed
from chaingrad.formulas.terms import Number, unsigned

Pile: TypeAlias = list[tuple[Placed, Number]]  # factors with the same labels, and their powers


class Shortcut(NamedTuple):
    """A factor of 0s and 1s which, summed over `label`, only moves the others' elements."""

    label: int
    into: tuple[int, ...]
    move: Callable[[Placed], Placed]


class Product:
    def __init__(self, whole: Container[Form]) -> None:
        self._whole = whole  # forms with names, which are not to be taken apart
        self._piles: dict[frozenset[int], Pile] = {}
        self._selections: list[tuple[Placed, Sequence[Shortcut]]] = []

    def add(self, part: Placed, power: Number = 1) -> None:
        if len(part.labels) == 2 and part.labels[0] == part.labels[1]:
            matrix = arranged(Placed(part.form, (0, 1)), (0, 1), ()).form
            part = Placed(_diag(matrix, "diagonal"), part.labels[:1])
        pile = self._piles.setdefault(frozenset(part.labels), [])
        for i, (other, its_power) in enumerate(pile):
            if other[:2] == part[:2]:
                pile[i] = other, its_power + power
                return
        pile.append((part, power))

    def add_selection(self, dense: Placed, shortcuts: Sequence[Shortcut]) -> None:
        self._selections.append((dense, shortcuts))

    def written(self, coefficient: Number) -> Placed | None:
        """None if it takes indices."""
        while self._selections or any(min(labels, default=0) < 0 for labels in self._piles):
            waiting = {i for dense, _ in self._selections for i in dense.labels}
            summed = {i for labels in self._piles for i in labels if i < 0} - waiting
            is_flat = max(map(len, self._piles), default=0) <= 2
            if not (summed and is_flat and self._sum_over_one_of(summed, waiting)):
                if not self._selections:
                    return None
                self._select(*self._selections.pop())
        scalars = self._piles.pop(frozenset(), [])
        if len(self._piles) > 1 and len(frozenset().union(*self._piles)) > 2:
            return None
        array = self._remaining()
        powers = [(sign.as_number(arranged(x, (), ()).form), power) for x, power in scalars]
        if array is None:
            return Placed(sign.scaled(coefficient, powers, None), ())
        other = array.other
        if len(array.axes) == 2:
            other = other or arranged(array, array.axes[::-1], self._whole, exactly=True)
        other = other and Placed(sign.scaled(coefficient, powers, other.form), other.axes)
        return Placed(sign.scaled(coefficient, powers, array.form), array.axes, other)

    def _select(self, dense: Placed, shortcuts: Sequence[Shortcut]) -> None:
        waiting = {i for other, _ in self._selections for i in other.labels}
        for label, into, move in shortcuts:
            holders = [labels for labels in self._piles if label in labels]
            is_alone = label not in waiting and all(labels.isdisjoint(into) for labels in holders)
            if label < 0 and holders and is_alone:
                for moved in [move(self._take(labels)) for labels in holders]:
                    self.add(moved)
                return
        self.add(dense)

    # Factors with the same labels

    def _take(self, labels: frozenset[int]) -> Placed:
        return self._elementwise(self._piles.pop(labels))

    def _elementwise(self, pile: Pile) -> Placed:
        if len(pile) == 1 and pile[0][1] == 1 and pile[0][0].form.kind != "indicator":
            return pile[0][0]
        layout = common_layout([part for part, _ in pile])
        masks, top, bottom = list[Form](), list[Form](), list[Form]()
        for part, power in pile:
            base = arranged(part, layout, self._whole, exactly=True).form
            if part.form.kind == "indicator" and power > 0:
                masks.append(base)
            else:
                (top if power > 0 else bottom).append(sign.raised(base, unsigned(power)))

        def fraction(top: list[Form]) -> Form:
            above = sign.elementwise_product(top or [sign.number(1)])
            if not bottom:
                return above
            needed = PHRASE if len(top) == 1 else above.binding
            return sign.quotient(above, sign.elementwise_product(bottom), needed)

        result = fraction(top + masks)
        if masks:  # outside them the rest may be NaN
            rest = fraction(top)
            for mask in masks:
                rest = form("", "", "np.where({0}, {1}, 0.0)", mask, rest)
            result = restyled(result, "{1}", rest)
        return Placed(result, layout)

    # Summing

    def _sum_over_one_of(self, summed: set[int], waiting: set[int]) -> bool:
        """Whichever leaves the fewest labels, so that a vector meets each matrix in turn."""
        options = []
        for label in summed:
            holders = sorted([labels for labels in self._piles if label in labels], key=len)
            options.append((len(frozenset().union(*holders)) - 1, -label, holders))
        left, label, holders = min(options, key=lambda option: option[:2])
        if left > 2:
            return False
        label = -label
        if len(holders) == 1:
            others = {i for labels in self._piles if labels != holders[0] for i in labels}
            over = {i for i in holders[0] if i < 0 and i not in others | waiting}
            self.add(self._total(self._piles.pop(holders[0]), over))
        elif left == 1:
            self.add(self._times_vector(self._take(holders[1]), self._take(holders[0])))
        else:
            self.add(self._times_matrix(label, holders))
        return True

    def _total(self, pile: Pile, over: set[int]) -> Placed:
        if len(over) == len(pile[0][0].labels):
            return Placed(self._grand_total(pile), ())
        matrix = self._plain(self._elementwise(pile))
        axis = 0 if matrix.axes[0] in over else 1
        kept = matrix.axes[1 - axis]
        column = matrix_product(
            transposed(matrix.form, self._whole) if axis == 0 else matrix.form, ONES, kind=""
        )
        row = matrix_product(transposed(ONES), matrix.form, kind="")
        flat = restyled(column, f"np.sum({{1}}, axis={axis})", matrix.form)
        wide = restyled(
            column if axis else row, f"np.sum({{1}}, axis={axis}, keepdims=True)", matrix.form
        )
        return Placed(flat, (kept,), Placed(wide, (kept, None) if axis else (None, kept)))

    def _grand_total(self, pile: Pile) -> Form:
        (first, power), last = pile[0], pile[-1]
        is_plain = all(part.form.kind != "indicator" for part, _ in pile)
        if len(pile) == 1 and power == 2:
            base = first.form.parts[0] if first.form.text == "{0:9}ᵀ" else first.form
            latex = r"\lVert {0}\rVert^2"
            return form(
                "‖{0}‖²", latex, "np.sum({0} ** 2)", base, binding=PHRASE, kind="squared norm"
            )
        if len(pile) == 1 and power == 1 and first.form.kind == "diagonal":
            return sign.call("tr", first.form.parts, "np.trace({0})")
        if len(pile) == 2 and power == last[1] == 1 and is_plain:
            if len(first.labels) == 1 and len(first.axes) == 1 == len(last[0].axes):
                return matrix_product(as_row(first.form, self._whole), last[0].form, kind="")
            a = self._plain(first)
            b = arranged(last[0], a.axes, self._whole, exactly=True).form
            pair = (
                (a.form, transposed(b, self._whole))
                if a.is_row
                else (transposed(a.form, self._whole), b)
            )
            if len(a.axes) == 2:
                shown = matrix_product(*pair)
                shown = sign.call("tr", [shown]) if len(a.labels) == 2 else shown
                return restyled(shown, "np.sum({1} * {2})", a.form, b)
        return form("Σ({0})", r"\sum\left({0}\right)", "np.sum({0})", self._elementwise(pile).form)

    def _plain(self, part: Placed) -> Placed:
        """With no axes of length 1, unless it is a row or a column."""
        return part if len(part.axes) < 3 else arranged(part, part.labels, (), exactly=True)

    def _as(self, part: Placed, *layout: int | None) -> Form:
        return arranged(part, layout, self._whole, exactly=True).form

    def _times_vector(self, matrix: Placed, vector: Placed) -> Placed:
        vector, (j,) = self._plain(vector), vector.labels
        (i,) = set(matrix.labels) - {j}
        if vector.is_row:
            return Placed(matrix_product(vector.form, self._as(matrix, j, i)), (None, i))
        if len(vector.axes) == 2:
            return Placed(matrix_product(self._as(matrix, i, j), vector.form), (i, None))
        return Placed(
            matrix_product(self._as(matrix, i, j), vector.form, kind="matrix times vector"), (i,)
        )

    def _times_matrix(self, j: int, holders: list[frozenset[int]]) -> Placed:
        a, b = self._take(holders[-2]), self._take(holders[-1])
        (i,), (k,) = set(a.labels) - {j}, set(b.labels) - {j}
        turns = (a.labels != (i, j)) + (b.labels != (j, k))
        if turns == 2 or (turns == 1 and (k < 0, abs(k)) < (i < 0, abs(i))):
            a, b, i, k = b, a, k, i
        left = Placed(self._as(a, i, j), (i, j))
        if len(holders) == 3:
            left = self._scaled(left, self._piles.pop(holders[0]))
        return Placed(matrix_product(left.form, self._as(b, j, k)), (i, k))

    def _scaled(self, matrix: Placed, pile: Pile) -> Placed:
        """A matrix times a vector along one of its axes."""
        divides = all(power < 0 for _, power in pile)
        vector = self._elementwise([(part, -power if divides else power) for part, power in pile])
        diagonal = _diag(vector.form)
        diagonal = sign.inverse(diagonal) if divides else diagonal
        pair = [matrix.form, diagonal][:: -1 if vector.labels[0] == matrix.labels[0] else 1]
        source = f"{{2}} {'/' if divides else '*'} {{3}}"
        factor = arranged(vector, matrix.axes, self._whole).form
        templates = ("{0:4} {1:4}", r"{0:4}\, {1:4}", source)
        return Placed(form(*templates, *pair, matrix.form, factor, binding=MATRICES), matrix.axes)

    # What is left when nothing is summed

    def _remaining(self) -> Placed | None:
        if len(self._piles) < 2:
            return self._take(*self._piles) if self._piles else None
        *vectors, widest = sorted(self._piles, key=lambda labels: (len(labels), *labels))
        if len(widest) == 1:
            return self._outer(self._take(vectors[0]), self._take(widest))
        is_mask = (
            len(self._piles[widest]) == 1 and len(vectors) == 2 and self._piles[widest][0][1] == 1
        )
        matrix = self._piles.pop(widest)[0][0] if is_mask else self._plain(self._take(widest))
        if matrix.form.source.startswith("np.eye(") and matrix.form.kind == "symmetric":
            vector = self._take(vectors.pop())
            return Placed(_diag(self._as(vector, *vector.labels), "symmetric"), matrix.axes)
        if len(vectors) == 2:
            return self._elementwise([(self._outer(*map(self._take, vectors)), 1), (matrix, 1)])
        for labels in vectors:
            matrix = self._scaled(matrix, self._piles.pop(labels))
        return matrix

    def _outer(self, u: Placed, v: Placed) -> Placed:
        (i,), (j,) = u.labels, v.labels
        if len(u.axes) > 1 or len(v.axes) > 1:
            if u.is_row and not v.is_row:
                u, v, i, j = v, u, j, i
            return Placed(matrix_product(self._as(u, i, None), self._as(v, None, j)), (i, j))

        def product(u: Form, v: Form) -> Form:
            row = as_row(v, [v] if u is v else self._whole)
            return matrix_product(u, row, "np.outer({0}, {1})", "symmetric" if u is v else "")

        return Placed(product(u.form, v.form), (i, j), Placed(product(v.form, u.form), (j, i)))


def _diag(x: Form, kind: str = "") -> Form:
    return form("diag({0})", r"\operatorname{{diag}}\left({0}\right)", "np.diag({0})", x, kind=kind)
