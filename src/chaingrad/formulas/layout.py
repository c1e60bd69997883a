"""Forms as NumPy holds them: which label runs along which axis, and turning them to fit."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple, TypeAlias

from chaingrad.formulas.forms import Form, form
from chaingrad.formulas.notation import ONES, matrix_product, restyled, transposed

Layout: TypeAlias = tuple[int | None, ...]  # None for an axis of length 1


class Placed(NamedTuple):
    """A vector with one axis is read as a column."""

    form: Form
    axes: Layout
    other: Placed | None = None  # the same in another layout, at no further cost

    @property
    def labels(self) -> tuple[int, ...]:
        return labels_of(self.axes)

    @property
    def is_row(self) -> bool:
        return len(self.labels) == 1 and len(self.axes) > 1 and self.axes[-1] is not None

    def renamed(self, labels: Sequence[int]) -> Placed:
        axes = tuple([None if i is None else labels[i] for i in self.axes])
        return Placed(self.form, axes, self.other and self.other.renamed(labels))


def labels_of(layout: Layout) -> tuple[int, ...]:
    return tuple([i for i in layout if i is not None])


def common_layout(parts: Sequence[Placed]) -> Layout:
    """That of a part which has all the labels, if there is one."""
    labels = sorted({i for part in parts for i in part.labels})
    whole = [part for part in parts if len(part.labels) == len(labels)]
    layouts = [part.axes for part in whole]
    return max(layouts, key=lambda x: (layouts.count(x), list(x) == labels), default=tuple(labels))


def broadcast_layout(parts: Iterable[Placed], layout: Layout) -> Layout:
    """The axes of what NumPy makes of parts that are arranged for `layout`."""
    parts = list(parts)
    present = {i for part in parts for i in part.labels}
    ndim = max([len(part.axes) for part in parts])
    return tuple([i if i in present else None for i in layout[len(layout) - ndim :]])


def as_row(vector: Form, whole: Container[Form]) -> Form:
    """A vector with one axis, read as a row. To NumPy it is the same."""
    if vector.kind == "matrix times vector" and vector not in whole:
        matrix, inner = vector.parts
        return matrix_product(as_row(inner, whole), transposed(matrix, whole), kind="row")
    return transposed(vector, whole, "{0}")


def arranged(part: Placed, layout: Layout, whole: Container[Form], exactly: bool = False) -> Placed:
    """`part` with its axes where they broadcast against `layout`."""
    wanted = tuple([i if i in part.labels else None for i in layout])
    for option in filter(None, (part, None if part.form in whole else part.other)):
        axes = option.axes
        if axes == wanted or (not exactly and axes == wanted[max(len(wanted) - len(axes), 0) :]):
            return option
    if len(part.axes) == 2 and part.axes[::-1] == wanted[-2:] and (len(wanted) == 2 or not exactly):
        return Placed(transposed(part.form, whole), wanted[-2:])
    while not exactly and wanted and wanted[0] is None:
        wanted = wanted[1:]
    order = [part.labels.index(i) for i in labels_of(wanted)]
    if order != sorted(order):
        flat = arranged(part, part.labels, whole, exactly=True).form
        turned = transposed(flat, whole) if len(order) == 2 else _permuted(flat, order)
        return arranged(Placed(turned, labels_of(wanted)), wanted, whole, exactly=True)
    source = "{0}"
    if None in part.axes:
        source += f"[{', '.join('0' if i is None else ':' for i in part.axes)}]"
    if None in wanted:
        key = ", ".join("None" if i is None else ":" for i in wanted)
        source = (
            f"{source}[{key}]" if part.labels else f"np.reshape({source}, {(1,) * len(wanted)})"
        )
    result = Placed(restyled(part.form, source), wanted)
    if result.is_row == part.is_row:
        return result
    shown = as_row(part.form, whole) if len(part.axes) == 1 else transposed(part.form, whole)
    return Placed(restyled(shown, source.replace("{0}", "{1}"), part.form), wanted)


def _permuted(x: Form, order: Sequence[int]) -> Form:
    axes = tuple(order)
    latex = rf"\operatorname{{{{transpose}}}}\left({{0}}, {axes}\right)"
    return form(
        f"transpose({{0}}, {axes})", latex, f"np.transpose({{0}}, {axes})", x, kind="permuted"
    )


def spread(
    part: Placed, layout: Layout, whole: Container[Form], is_beside_matrix: bool
) -> Placed | None:
    """`arranged`, and written so that a reader sees what is repeated. None if that takes indices.

    An argument that NumPy broadcasts as it is, as a bias is, needs no mark beside a matrix.
    """
    result, labels = arranged(part, layout, whole), labels_of(layout)
    if len(part.labels) in (0, len(labels)):
        return None if result.form.kind == "permuted" else result
    if is_beside_matrix and not result.form.parts:
        return result
    if len(labels) > 2:
        return None
    return Placed(with_ones(result, labels, whole), result.axes)


def with_ones(vector: Placed, labels: Sequence[int], whole: Container[Form]) -> Form:
    """A vector that is repeated to fill a matrix with these labels."""
    if vector.labels[0] == labels[0]:
        return matrix_product(vector.form, transposed(ONES), "{0}", "repeated")
    row = vector.form if vector.is_row else as_row(vector.form, whole)
    return matrix_product(ONES, row, "{1}", "repeated")
