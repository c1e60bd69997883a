"""Arrays of 0 and 1 as a reader knows them: I, onehot(y), x[1:] and pad(x, (1, 0))."""

from collections.abc import Callable, Sequence

from chaingrad.formulas import notation as sign
from chaingrad.formulas.forms import Form, form
from chaingrad.formulas.layout import Placed
from chaingrad.formulas.lettering import SUBSCRIPTS
from chaingrad.formulas.matrices import Shortcut
from chaingrad.formulas.sheet import SHEET
from chaingrad.formulas.terms import ZERO, Atom, Axes, Factor, Role, Sum

_MOST_CLASSES = 256  # beyond which an identity matrix is too large to take one-hot rows from


class Keys:
    """`written` gives the form of an expression that has these axes."""

    def __init__(self, written: Callable[[Sum, Axes], Form]) -> None:
        self._written = written

    def tuple_of(self, numbers: Sequence[Sum]) -> Form:
        return sign.tuple_of([self._written(number, {}) for number in numbers])

    def dense(self, atom: Atom) -> Form:
        n = self._written(atom.gives[-1], {})
        if atom.op is Role.RANGE:
            return sign.call("arange", [n], "np.arange({0})")
        identity = form("I", "I", "np.eye({0})", n, kind="symmetric")
        if atom.op is not Role.PICK:
            return identity if atom.op is Role.DELTA else _indexed(identity, self._key(atom), 0)
        source = "np.eye({1})[{0}]"
        if SHEET.get().example(atom.gives[0]) > _MOST_CLASSES:
            source = "1.0 * (np.expand_dims(np.arange({1})[{0}], -1) == np.arange({1}))"
        if type(place := atom.args[0].number) is int and place >= 0:
            text, latex = (
                "e" + str(place).translate(SUBSCRIPTS),
                rf"\mathbf{{{{e}}}}_{{{{{place}}}}}",
            )
            return form(text, latex, source, self._key(atom), n)
        latex = r"\operatorname{{onehot}}\left({0}\right)"
        return form("onehot({0})", latex, source, self._key(atom), n)

    def _key(self, atom: Atom) -> Form:
        if atom.op is Role.PICK:
            return self._written(atom.args[0], dict(enumerate(atom.batch)))
        if atom.op is Role.REVERSAL:
            return form("::−1", "::-1", "slice(None, None, -1)", kind="key")
        start, (taken, length) = atom.args[0], atom.gives
        stop, from_end = start + taken, start + taken - length
        ends = [start, from_end if from_end.number is not None and stop.number is None else stop]
        parts = [form("", "", "None") if end == ZERO else self._written(end, {}) for end in ends]
        return form("{0}:{1}", "{0}:{1}", "slice({0}, {1})", *parts, kind="key")

    def shortcuts(self, factor: Factor) -> list[Shortcut]:
        """How a product with this factor can be had without the factor itself."""
        atom, (*rows, place) = factor.atom, factor.indices or (0,)
        if atom.op not in (Role.PICK, Role.SLICE, Role.REVERSAL) or place in rows:
            return []

        def taking(label: int, into: Sequence[int]) -> Shortcut:
            def move(x: Placed) -> Placed:
                axis = x.axes.index(label)
                taken = _indexed(x.form, self._key(atom), axis)
                return Placed(taken, (*x.axes[:axis], *into, *x.axes[axis + 1 :]))

            return Shortcut(label, tuple(into), move)

        def pad(x: Placed) -> Placed:
            sides = [atom.args[0], atom.gives[1] - atom.gives[0] - atom.args[0]]
            pairs = [self.tuple_of(sides if i == rows[0] else [ZERO, ZERO]) for i in x.axes]
            widths = pairs[0] if len(pairs) == 1 else sign.tuple_of(pairs)
            padded = sign.call("pad", [x.form, widths], "np.pad({0}, {1})")
            return Placed(padded, tuple([place if i == rows[0] else i for i in x.axes]))

        if atom.op is Role.PICK:
            return [taking(place, rows)]
        is_slice = atom.op is Role.SLICE
        back = Shortcut(rows[0], (place,), pad) if is_slice else taking(rows[0], [place])
        return [taking(place, rows), back]


def _indexed(x: Form, key: Form, axis: int) -> Form:
    skipped = ":, " * axis
    latex = rf"{{0:9}}\left[{skipped}{{1}}\right]"
    return form(f"{{0:9}}[{skipped}{{1}}]", latex, f"{{0}}[{skipped}{{1}}]", x, key)
