"""Forms laid out as lines: results, conditions, and a "where" line for each part with a name."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from chaingrad.formulas.forms import (
    PRODUCT,
    Form,
    Language,
    Names,
    form,
    inside,
    leaf,
    own_size,
    size_of,
    words,
    written,
)
from chaingrad.formulas.lettering import SUBSCRIPTS
from chaingrad.formulas.notation import any_number

_SHORT = 12  # operations that can be read in one go
_ALWAYS_NAMED = ("constant", "size", "entries")
_NEVER_NAMED = ("transpose", "negative", "repeated", "row", "row of a list", "key")
_MOST_NUMBERS = 12

Row = tuple[Form | None, Form]  # with no left side, a remark


def choose_names(
    roots: Sequence[Form], wishes: Names, taken: Iterable[Form], use_all: bool
) -> dict[Form, Form]:
    """The parts that get a line, oldest first. `wishes` are the user's names for some."""
    forms = inside(roots, "text")
    uses = Counter([part for each in forms for part in each.shown("text")])
    is_short = not use_all and sum(map(size_of, roots)) <= _SHORT * len(roots)
    in_named = {part for each in forms if each in wishes for part in each.parts}
    bodies = {body for root in roots for body in _bodies(root)}
    sizes: dict[Form, int] = {}
    chosen = []
    indexed: set[Form] = set()  # they hold letters that mean nothing on another line
    for each in forms:
        size, is_repeated = own_size(each, sizes), uses[each] > 1
        if each.kind == "element" or (
            each.kind != "entries" and not indexed.isdisjoint(each.parts)
        ):
            indexed.add(each)
            sizes[each] = size
            continue
        if each in wishes and each.parts:
            is_worth_it = use_all or is_repeated or size >= (_SHORT if each in in_named else 4)
        else:
            is_worth_it = (size > _SHORT and each not in bodies) or (is_repeated and size >= 3)
            is_worth_it &= each.kind not in _NEVER_NAMED and each.binding > 0
        is_needed = each.kind in _ALWAYS_NAMED and (uses[each] > 0 or each.kind != "entries")
        if is_needed or (is_worth_it and not is_short and uses[each]):
            chosen.append(each)
            size = 0
        sizes[each] = size
    return _named(chosen, wishes, list(taken))


def _bodies(x: Form) -> Iterator[Form]:
    """What is left of it without a sign or a coefficient: a name for that would say nothing."""
    while len(parts := [part for part in x.shown("text") if size_of(part) > 1]) == 1:
        if x.binding > PRODUCT and x.text != "{0}":
            break
        yield (x := parts[0])


def _named(chosen: Sequence[Form], wishes: Names, taken: Sequence[Form]) -> dict[Form, Form]:
    labelled = {x: leaf(str(x), written(x, "latex")) for x in chosen if x.text and not x.parts}
    names = told_apart(labelled | {x: wishes[x] for x in chosen if x in wishes}, taken)
    used = {str(name) for name in (*taken, *names.values())}
    spare = {
        "size": itertools.chain("nmdq", (f"n{i}" for i in itertools.count(1))),
        "constant": (f"c{i}" for i in itertools.count(1)),
        "": (f"t{i}" for i in itertools.count(1)),
    }

    def invented(x: Form) -> Form:
        name = next(name for name in spare.get(x.kind, spare[""]) if name not in used)
        return leaf(name, kind="invented")

    return {x: names.get(x) or invented(x) for x in chosen}


def told_apart(names: Names, taken: Sequence[Form]) -> dict[Form, Form]:
    """A name that is used more than once gets a number each time."""
    counts, seen = Counter(map(str, [*names.values(), *taken])), Counter[str]()
    distinct = {}
    for each, name in sorted(names.items(), key=lambda item: item[0].order):
        seen[str(name)] += 1
        distinct[each] = numbered(name, seen[str(name)]) if counts[str(name)] > 1 else name
    return distinct


def numbered(name: Form, count: int) -> Form:
    latex = f"{{{written(name, 'latex')}}}_{{{count}}}"
    return leaf(f"{name}{str(count).translate(SUBSCRIPTS)}", latex, kind="numbered")


def equation(left: Form, right: Form) -> tuple[Form, Form]:
    """An array that is given by its entries has their indices on the left as well."""
    if right.kind != "entries":
        return left, right
    body, indices = right.parts
    if not indices.text:
        return left, body
    return form("{0:9}{1}", "{{{0:9}}}{1}", "", left, indices), body


def definitions(names: Names) -> list[Row]:
    rows: list[Row] = []
    for each, name in sorted(names.items(), key=lambda item: item[0].kind in _ALWAYS_NAMED[:2]):
        if each.kind != "constant":
            rows.append(equation(name, each))
        elif name.kind != "invented":
            continue
        elif np.size(each.value) <= _MOST_NUMBERS and np.ndim(each.value) < 3:
            rows.append((name, _numbers(each.value)))
        else:
            rows.append((name, words(f"a fixed array of shape {each.value.shape}")))
    return rows


def _numbers(array: Any) -> Form:
    if not np.ndim(array):
        return any_number(array)
    rows = [list(map(any_number, np.atleast_1d(row))) for row in array]
    text = "; ".join(", ".join(map(str, row)) for row in rows)
    latex = r" \\ ".join(" & ".join(written(x, "latex") for x in row) for row in rows)
    return words(f"[{text}]", rf"\begin{{bmatrix}}{latex}\end{{bmatrix}}")


def laid_out(rows: Sequence[Row], language: Language, names: Names) -> str:
    """A form that has a name is written out on its own line, and by its name on the others."""

    def side(x: Form, left: Form | None = None) -> str:
        is_defined_here = left is not None and names.get(x) is left
        return written(x if is_defined_here else names.get(x, x), language, names)

    sides = [(None if left is None else side(left), side(right, left)) for left, right in rows]
    if language == "latex":
        lines = [f"&{right}" if left is None else f"{left} &= {right}" for left, right in sides]
        return "\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}"
    lines = []
    for is_remark, run in itertools.groupby(sides, key=lambda row: row[0] is None):
        block = list(run)
        width = max(len(left or "") for left, _ in block)
        lines += [right if is_remark else f"{left:{width}} = {right}" for left, right in block]
    return "\n".join(lines)
