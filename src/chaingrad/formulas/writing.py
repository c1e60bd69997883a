"""From the normal form to the expression tree: in matrix notation, or else with indices."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from chaingrad.core import arithmetic, structure
from chaingrad.core.record import Kind
from chaingrad.formulas import notation as sign
from chaingrad.formulas.cholesky import IS_SYMMETRIC
from chaingrad.formulas.forms import RELATION, Form, form, inside
from chaingrad.formulas.identities import compared
from chaingrad.formulas.indices import by_entries
from chaingrad.formulas.keys import Keys
from chaingrad.formulas.layout import (
    Layout,
    Placed,
    arranged,
    as_row,
    broadcast_layout,
    common_layout,
    labels_of,
    spread,
    with_ones,
)
from chaingrad.formulas.matrices import Product
from chaingrad.formulas.meanings import TRUNCATE
from chaingrad.formulas.products import as_product, content, contract, opened, sealed
from chaingrad.formulas.sheet import SHEET
from chaingrad.formulas.symbols import Symbol, assume, axes
from chaingrad.formulas.terms import (
    ONE,
    ZERO,
    Atom,
    Axes,
    Factor,
    Number,
    Role,
    Sum,
    Term,
    applied,
    atoms_in,
    constant,
)
from chaingrad.formulas.tidying import factored
from chaingrad.ops import linalg, probabilities
from chaingrad.ops.elementwise import logistic, sigmoid_slope
from chaingrad.ops.joining import joined

_MOST_LISTED = 12
_ALONG_AXES = {probabilities.normalized: "cg.softmax", probabilities.log_total: "cg.logsumexp"}


class Writer:
    """Sums older than `since` are the user's, and keep their order and their sign."""

    def __init__(self, since: float = np.inf, with_primes: bool = False) -> None:
        self._since, self._with_primes = since, with_primes
        self._placed: dict[Atom, Placed] = {}
        self._sums: dict[Term, dict[Sum, None]] = {}  # by their first terms
        self._atoms: set[Form] = set()
        self._keys = Keys(self._filled)
        self.whole: set[Form] = set()  # named, and so not to be taken apart

    def array(self, x: Symbol) -> Form:
        """With exactly the shape of `x`."""
        self._prepare(x.expression)
        return self._filled(x.expression, axes(x.shape), is_top=True)

    def part(self, s: Sum) -> Form:
        """As it would be written inside something else."""
        self._prepare(s)
        placed = self._sum(s)
        in_order = len(placed.labels) != 2 or placed.labels[0] < placed.labels[1]
        return placed.form if in_order else arranged(placed, placed.axes[::-1], self.whole).form

    def _prepare(self, s: Sum) -> None:
        for atom in atoms_in([s]):  # oldest first, so that nothing recurses deeply
            self._atom(atom)

    def _number(self, s: Sum) -> Form:
        return arranged(self._sum(s), (), ()).form

    def _filled(self, s: Sum, lengths: Axes, is_top: bool = False) -> Form:
        layout = tuple([None if length == ONE else i for i, length in lengths.items()])
        placed, labels = self._sum(s, layout, is_top=is_top), labels_of(layout)
        if len(placed.labels) == len(labels):
            return arranged(placed, layout, self.whole, exactly=True).form
        shown = placed.form
        if placed.labels and len(labels) == 2 and shown.kind != "repeated":
            shown = with_ones(placed, labels, self.whole)
        elif not placed.labels and s.terms and len(labels) < 3:
            ones = (
                sign.matrix_product(sign.ONES, sign.transposed(sign.ONES))
                if labels[1:]
                else sign.ONES
            )
            is_number = s.number is not None
            shown = sign.scaled(s.number if is_number else 1, [(shown, 1)] * (not is_number), ones)  # type: ignore[arg-type]
        shape = self._keys.tuple_of(list(lengths.values()))
        return sign.restyled(shown, "np.full({1}, {2}, float)", shape, placed.form)

    # Sums and terms

    def _sum(
        self, s: Sum, layout: Layout | None = None, is_top: bool = False, is_new: bool = False
    ) -> Placed:
        if listed := self._listed(s):
            return listed if layout is None else arranged(listed, layout, self.whole)
        is_users = not (is_top or is_new) and all(
            factor.atom.order < self._since for factor in s.factors()
        )
        s = self._with_known_parts(s, is_users)
        s = s if is_users or self._since == np.inf else factored(s)
        if (
            is_top
            and len(s.terms) > 1
            and {abs(c) for c in s.terms.values()} == {content(s)} != {1}
        ):
            s = Sum([as_product(s)[::-1]])
        items = list(s.terms.items())
        if not is_users:
            items.reverse()  # the backward pass met them last to first
            items.sort(key=lambda item: -sum(1 + len(f.indices) for f in item[0]))
        if len(items) > 1 and items[0][1] < 0 and not (is_top and items[0][1] != -1):
            items.sort(key=lambda item: item[1] < 0)
        terms = [self._term(*item) for item in items]
        if len(terms) == 1 and terms[0] and layout is None:
            return terms[0]
        if all(terms):
            placed: list[Any] = terms
            wanted = common_layout(placed) if layout is None else layout
            if total := self._added(placed, wanted):
                turned = (
                    len(total.axes) == 2 and layout is None and self._added(placed, wanted[::-1])
                )
                # The user's own sum is transposed as a whole, unless that is no shorter.
                if turned and self._turns(turned) + is_users <= self._turns(total) + 1:
                    return total._replace(other=turned)
                return total
        return self._with_indices(items, tuple(sorted(s.axes)) if layout is None else layout)

    def _with_known_parts(self, s: Sum, is_users: bool) -> Sum:
        """With a sum that the user wrote earlier in one piece, as z is in z − logsumexp(z)."""
        whole = s
        known = [part for term in s.terms for part in self._sums.get(term, ())]
        for part in sorted(known, key=lambda part: -len(part.terms)):
            ratios = {Fraction(s.terms.get(term, 0)) / c for term, c in part.terms.items()}
            if len(part.terms) < len(s.terms) and len(ratios) == 1 and (ratio := ratios.pop()):
                s = sealed(part).times(ratio) + (s - part.times(ratio))
        if is_users and len(whole.terms) > 1:
            self._sums.setdefault(next(iter(whole.terms)), {})[whole] = None
        return s

    def _added(self, terms: Sequence[Placed], layout: Layout) -> Placed | None:
        present = {i for term in terms for i in term.labels}
        if len(labels_of(layout)) < 3:  # what all of them are constant along is not written
            layout = tuple([i if i in present else None for i in layout])
        has_whole = any(len(term.labels) == len(present) for term in terms)
        placed = list(filter(None, [self._signed(term, layout, has_whole) for term in terms]))
        if len(placed) < len(terms):
            return None
        total = sign.sum_of([term.form for term in placed])
        return Placed(total, broadcast_layout(placed, layout) if placed else ())

    def _turns(self, x: Placed) -> int:
        return sum(each.kind == "transpose" for each in inside([x.form], "text", self._atoms))

    def _signed(self, term: Placed, layout: Layout, has_whole: bool = True) -> Placed | None:
        """A term's minus sign stays outside whatever turns it."""
        if term.form.kind != "negative":
            return spread(term, layout, self.whole, has_whole)
        other = term.other and Placed(sign.negative(term.other.form), term.other.axes)
        turned = spread(
            Placed(sign.negative(term.form), term.axes, other), layout, self.whole, has_whole
        )
        return turned and Placed(sign.negative(turned.form), turned.axes)

    def _term(self, term: Term, coefficient: Number) -> Placed | None:
        product = Product(self.whole)
        for factor in self._primed(term) if self._with_primes else term:
            atom, labels = factor.atom, factor.indices
            placed = self._atom(atom)
            if len(set(labels)) < len(labels) and placed.axes not in ((0, 1), (1, 0)):
                return None
            if coefficient < 0 and self._may_change_sign(factor):
                placed, coefficient = self._sum(atom.args[0].times(-1), is_new=True), -coefficient
            if factor.power == 1 and (shortcuts := self._keys.shortcuts(factor)):
                product.add_selection(placed.renamed(labels), shortcuts)
            else:
                product.add(placed.renamed(labels), factor.power)
        return product.written(coefficient)

    def _may_change_sign(self, factor: Factor) -> bool:
        atom = factor.atom
        is_ours = atom.op is Role.GROUP and atom.order > self._since and factor.power == 1
        return is_ours and min(atom.args[0].terms.values()) < 0 and () not in atom.args[0].terms

    def _primed(self, term: Term) -> Sequence[Factor]:
        """σ (1 − σ) as σ′."""
        for factor in [f for f in term if f.atom.op is logistic and f.power == 1]:
            for other in [f for f in term if f.atom.op is Role.GROUP and f.power == 1]:
                inner = (ONE - other.atom.args[0]).lone
                if inner and inner.renamed(dict(enumerate(other.indices))) == factor:
                    rest = [f for f in term if f is not factor and f is not other]
                    return self._primed((*rest, self._slope(factor)))
        return term

    def _slope(self, factor: Factor) -> Factor:
        own = next(applied(sigmoid_slope, factor.atom.args).factors())
        return own.renamed(dict(enumerate(factor.indices)))

    def _with_indices(self, items: Sequence[tuple[Term, Number]], layout: Layout) -> Placed:
        free = labels_of(layout)
        if len(free) < 3:  # as in matrix notation, what it is constant along is left to the caller
            free = tuple([i for i in free if i in Sum(items).axes])
        return arranged(by_entries(items, free, self._atom), layout, self.whole)

    def _listed(self, s: Sum) -> Placed | None:
        """A small array that was put together element by element, as the list of them."""
        labels = tuple(sorted(s.axes))
        if not 0 < len(labels) < 3:
            return None
        label, length = labels[0], s.axes[labels[0]]
        entries: dict[Any, Sum] = {}
        for term, coefficient in s.terms.items():
            picks = [f for f in term if f.atom.op is Role.PICK and f.indices == (label,)]
            if not picks or (place := picks[0].atom.args[0].number) is None or place < 0:
                return None
            factors, summed = opened(term)
            entry = contract(factors, summed | {label: length}).times(coefficient)
            entries[place] = entries.get(place, ZERO) + entry
        count = SHEET.get().example(length)
        if len(entries) < count and (length.number is None or count > _MOST_LISTED):
            return None
        assume(compared(arithmetic.equal, length, constant(count)), False)
        rest = {i: s.axes[i] for i in labels[1:]}
        parts = [self._filled(entries.get(i, ZERO), rest, is_top=True) for i in range(count)]
        if rest:
            parts = [_as_row(x) if x.kind == "list" else as_row(x, self.whole) for x in parts]
        fields = [f"{{{i}}}" for i in range(count)]
        latex = r"\begin{{bmatrix}}" + r" \\ ".join(fields) + r"\end{{bmatrix}}"
        source = f"np.stack([{', '.join(fields)}])"
        return Placed(form(f"[{'; '.join(fields)}]", latex, source, *parts, kind="list"), labels)

    # Atoms

    def _atom(self, atom: Atom) -> Placed:
        """In the labels 0, 1, ... of its own axes."""
        if atom not in self._placed:
            placed = self._new_atom(atom)
            if atom.is_symmetric and len(placed.axes) == 2:
                placed = placed._replace(other=Placed(placed.form, placed.axes[::-1]))
            self._placed[atom] = placed
            self._atoms.add(placed.form)
        return self._placed[atom]

    def _new_atom(self, atom: Atom) -> Placed:
        op, count = atom.op, len(atom.batch)
        labels = iter(range(count, len(atom.lengths)))
        own = (*range(count), *[None if length == ONE else next(labels) for length in atom.gives])
        if op is Role.VARIABLE:
            name = atom.settings
            as_mask = form("{0}", "{0}", "{0}", name, kind="indicator")
            return Placed(as_mask if atom.is_mask else name, own)
        if op is Role.SIZE:
            return Placed(self._size(atom), ())
        if op is Role.INFINITY:
            return Placed(sign.any_number(float(atom.settings)), ())
        if op in (Role.GROUP, Role.SEALED):
            is_known = atom.args[0] in self._sums.get(next(iter(atom.args[0].terms)), ())
            return self._sum(atom.args[0], is_new=atom.order > self._since and not is_known)
        if isinstance(op, Role):
            return Placed(self._keys.dense(atom), own)
        if not any(atom.reads) and not atom.gives and op.kind is not Kind.OPAQUE:
            return self._elementwise(atom)
        if op.kind is Kind.REDUCTION or op in _ALONG_AXES:
            return self._along_axes(atom)
        return Placed(self._whole_arrays(atom, op, atom.settings), own)

    def _size(self, atom: Atom) -> Form:
        itself = Sum([((Factor(atom, ()),), 1)])
        if (older := SHEET.get().tied(itself)) != itself:
            return self._number(older)
        if isinstance(atom.settings, Form):
            return atom.settings
        op, options, axis = atom.settings
        latex = rf"\text{{{{axis {axis} of }}}}{{0}}"
        array = self._whole_arrays(atom, op, options)
        return form(f"axis {axis} of {{0}}", latex, f"{{0}}.shape[{axis}]", array, kind="size")

    def _elementwise(self, atom: Atom) -> Placed:
        op: Any = atom.op
        parts: list[Any] = [self._sum(arg) for arg in atom.args]
        layout = common_layout(parts)
        if len(parts) > 1:
            parts = [
                self._signed(part, layout) or self._with_indices([*arg.terms.items()], layout)
                for part, arg in zip(parts, atom.args)
            ]
        forms, layout = [part.form for part in parts], broadcast_layout(parts, layout)
        result = sign.function(op, forms, atom.settings.settings if atom.settings else {})
        if op is sigmoid_slope:
            result = sign.restyled(result, "{1} * (1 - {1})", sign.function(logistic, forms, {}))
        elif op is TRUNCATE:
            result = sign.restyled(result, "np.astype(np.asarray({1}), int)", *forms)
        elif atom.is_mask and result.kind != "indicator":
            result = form("{0}", "{0}", "{0}", result, binding=result.binding, kind="indicator")
        return Placed(result, layout)

    def _along_axes(self, atom: Atom) -> Placed:
        op: Any = atom.op
        (arg,), count = atom.args, len(atom.batch)
        lengths = dict(enumerate([*atom.batch, *atom.reads[0]]))
        placed = self._sum(arg)
        if len(placed.labels) < len(lengths):
            placed = Placed(self._filled(arg, lengths), tuple(lengths))
        over = tuple([axis for axis, i in enumerate(placed.axes) if i is not None and i >= count])
        axis = f"axis={over[0] if len(over) == 1 else over}"
        is_all, is_softmax = not count, op is probabilities.normalized
        function = _ALONG_AXES.get(op, f"np.{op.name}")
        by_default = over == (len(placed.axes) - 1,) if is_softmax else is_all
        source = f"{function}({{0}}{'' if by_default else f', {axis}'}"
        said = "" if by_default or (is_all and len(over) == 1) else axis
        if is_softmax:
            return Placed(sign.call(op.name, [placed.form], f"{source})", said), placed.axes)
        kept = tuple([None if axis in over else i for axis, i in enumerate(placed.axes)])
        rest = (
            () if is_all else tuple([i for axis, i in enumerate(placed.axes) if axis not in over])
        )
        flat = Placed(sign.call(op.name, [placed.form], f"{source})", said), rest)
        if is_all or len(kept) != 2 or kept[0] is None:
            return flat
        column = sign.restyled(
            flat.form, f"{source}, keepdims=True)".replace("{0}", "{1}"), placed.form
        )
        return flat._replace(other=Placed(column, kept))

    def _whole_arrays(self, atom: Atom, op: Any, settings: Any) -> Form:
        parts = [
            self._filled(arg, dict(enumerate([*atom.batch, *reads])))
            for arg, reads in zip(atom.args, atom.reads)
        ]
        if op is linalg.inv:
            return (
                sign.inverse(parts[0], "symmetric" if atom.is_symmetric else "inverse")
                if not atom.batch
                else sign.call("inv", parts, "np.linalg.inv({0})")
            )
        if op is IS_SYMMETRIC:
            return form(
                str(op.text), str(op.latex), "np.allclose({0}, {0}.mT)", *parts, binding=RELATION
            )
        if op is structure.reshape:
            return sign.call(
                "reshape", [*parts, self._keys.tuple_of(atom.gives)], "np.reshape({0}, {1})"
            )
        if op is joined:
            fields = ", ".join(f"{{{i}}}" for i in range(len(parts)))
            source = f"np.concatenate([{fields}], {settings})"
            return sign.call(
                "concatenate", parts, source, f"axis={settings}" * (len(atom.gives) > 1)
            )
        return sign.function(op, parts, settings.settings if settings else {})


def _as_row(column: Form) -> Form:
    fields = [f"{{{i}}}" for i in range(len(column.parts))]
    return form(
        ", ".join(fields), " & ".join(fields), column.source, *column.parts, kind="row of a list"
    )
