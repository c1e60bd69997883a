"""Index notation, for what matrices cannot say: Σₖ Tᵢⱼₖ xₖ, and `np.einsum` in the source."""

from collections.abc import Callable, Sequence

from chaingrad.formulas import notation as sign
from chaingrad.formulas.forms import POSTFIX, PRODUCT, Form, form, words
from chaingrad.formulas.layout import Placed, arranged, broadcast_layout
from chaingrad.formulas.lettering import SUBSCRIPTS
from chaingrad.formulas.sheet import NoFormula
from chaingrad.formulas.terms import Atom, Number, Term, summed_in, unsigned

_LETTERS = "ijklprstuvxaehos"  # those that have a subscript, and name no size


def by_entries(
    items: Sequence[tuple[Term, Number]], free: tuple[int, ...], placed: Callable[[Atom], Placed]
) -> Placed:
    """The array whose entry at the `free` labels is the sum of these terms."""
    terms = [_term(term, coefficient, free, placed) for term, coefficient in items]
    parts = sign.sum_of([term.form for term in terms]), _subscript(_LETTERS[: len(free)])
    templates = ("[{0}]{1}", r"\left[{0}\right]{1}", "{0}")
    entries = form(*templates, *parts, binding=POSTFIX, kind="entries")
    return Placed(entries, broadcast_layout(terms, free))


def _term(
    term: Term, coefficient: Number, free: tuple[int, ...], placed: Callable[[Atom], Placed]
) -> Placed:
    summed = sorted(summed_in(term), reverse=True)
    if len(free) + len(summed) > len(_LETTERS):
        raise NoFormula("one of its products has too many indices.")
    letter = dict(zip([*free, *summed], _LETTERS))
    scalars, subscripts, operands, top, bottom = [], [], [], list[Form](), list[Form]()
    for atom, indices, power in term:
        array = arranged(placed(atom), placed(atom).labels, (), exactly=True).renamed(indices)
        base = sign.as_number(array.form)
        if not array.labels:
            scalars.append((base, power))
            continue
        subscripts.append("".join(letter[i] for i in array.labels))
        operands.append(sign.raised(base, power))
        parts = base, _subscript(subscripts[-1])
        element = form("{0:9}{1}", "{{{0:9}}}{1}", "", *parts, kind="element")
        (top if power > 0 else bottom).append(sign.raised(element, unsigned(power)))
    if not operands:
        return Placed(sign.scaled(coefficient, scalars, None), ())

    shown = sign.side_by_side(top)
    shown = sign.quotient(shown, sign.side_by_side(bottom)) if bottom else shown
    if over := "".join(letter[i] for i in summed):
        templates = (f"Σ{over.translate(SUBSCRIPTS)} {{0:2}}", rf"\sum_{{{{{over}}}}} {{0:2}}", "")
        shown = form(*templates, shown, binding=PRODUCT)
    axes = [i if letter[i] in "".join(subscripts) else None for i in free]
    while axes and axes[0] is None:
        del axes[0]
    result = "".join(letter[i] for i in axes if i is not None)
    fields = ", ".join(f"{{{i + 1}}}" for i in range(len(operands)))
    plan = ", optimize=True" * (len(operands) > 2)
    source = f"np.einsum('{','.join(subscripts)}->{result}', {fields}{plan})"
    source = fields if subscripts == [result] else source
    if None in axes:
        source += f"[{', '.join('None' if i is None else ':' for i in axes)}]"
    product = sign.restyled(shown, source, *operands)
    return Placed(sign.scaled(coefficient, scalars, product), tuple(axes))


def _subscript(letters: str) -> Form:
    return words(letters.translate(SUBSCRIPTS), f"_{{{letters}}}" * bool(letters))
