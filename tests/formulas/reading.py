"""Evaluates a formula's text as a reader would, knowing nothing of how it was made.

A vector is a column. One that was given with a single axis is added to each row of a matrix.
"""

import re
import unicodedata

import numpy as np
from scipy import special

TOKEN = re.compile(
    r"∂[\w.]+/∂[A-Za-z0-9_.θ]+|(?:rows|columns|length|axis \d) of |axis=\d|\d+\.?\d*(?:e[−+]\d+)?"
    r"|Σ[ᵢⱼₖₗₚᵣₛₜᵤᵥₓ]+|[ᵢⱼₖₗₚᵣₛₜᵤᵥₓ]+|⁻ᵀ|[⁻⁰¹²³⁴⁵⁶⁷⁸⁹]+|[A-Za-zδθσ][A-Za-z0-9_θ₀-₉]*′?\(?|\S"
)
RELATIONS = {">": np.greater, "≥": np.greater_equal, "<": np.less, "≤": np.less_equal, "=": np.equal, "≠": np.not_equal}  # fmt: skip
ENDS = {*"+−⊙·/),];:", *RELATIONS, None}


class Ones:
    """𝟏 or I, whose size is whatever fits."""

    def __init__(self, kind, scale=1.0):
        self.kind, self.scale = kind, scale


class Flat(np.ndarray):
    """A given vector."""

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        return getattr(ufunc, method)(*[np.asarray(x) for x in inputs], **options)


class Indexed:
    def __init__(self, array, letters):
        self.array, self.letters = np.asarray(array), letters

    def along(self, letters):
        present = "".join(c for c in letters if c in self.letters)
        array = np.einsum(f"{self.letters}->{present}", self.array)
        return array[tuple(slice(None) if c in present else None for c in letters)]


def given(x):
    x = np.asarray(x)
    return x[:, None].view(Flat) if x.ndim == 1 else x[()]


def pointwise(function, a, b):
    if isinstance(a, Indexed) or isinstance(b, Indexed):
        a, b = (x if isinstance(x, Indexed) else Indexed(np.squeeze(x), "") for x in (a, b))
        letters = "".join(sorted({*a.letters, *b.letters}))
        return Indexed(function(a.along(letters), b.along(letters)), letters)
    if isinstance(a, Ones) and np.size(b) == 1 and function is np.divide:
        return Ones(a.kind, a.scale / np.squeeze(b))

    def beside(x, other):
        if isinstance(x, Ones):
            return x.scale * (np.eye(max(other.shape)) if x.kind == "I" else 1)
        is_bias = isinstance(x, Flat) and np.ndim(other) > 1 and np.shape(other)[-1] > 1
        return x.T if is_bias else x

    return function(np.asarray(beside(a, b), float), beside(b, a))


def times(a, b):
    if isinstance(a, Indexed) or isinstance(b, Indexed):
        return pointwise(np.multiply, a, b)
    if isinstance(a, Ones) and isinstance(b, Ones):
        return Ones("all", a.scale * b.scale)
    if isinstance(b, Ones):
        if np.size(a) == 1:
            return Ones(b.kind, np.squeeze(a) * b.scale)
        return b.scale * np.asarray(a.sum(1, keepdims=True) if b.kind == "𝟏" else a)
    if isinstance(a, Ones):
        return a.scale * np.asarray(b.sum(0, keepdims=True) if a.kind == "𝟏ᵀ" else b)
    if np.size(a) == 1 or np.size(b) == 1:
        return np.multiply(a, b)
    return np.matmul(a, b)


def along_axis(function):
    def reduce(x, axis=None):
        if axis is None:
            return function(np.asarray(x))
        return function(np.asarray(x), axis=axis)[:, None]

    return reduce


def softmax(x, axis=None):
    return special.softmax(
        np.asarray(x), axis=(0 if x.shape[-1] == 1 else -1) if axis is None else axis
    )


FUNCTIONS = {
    "σ": special.expit, "σ′": lambda x: special.expit(x) * special.expit(-x), "softmax": softmax,
    "logsumexp": along_axis(special.logsumexp), "softplus": lambda x: np.logaddexp(0, x),
    "relu": lambda x: np.maximum(x, 0), "max": lambda a, b: pointwise(np.maximum, a, b),
    "min": lambda a, b: pointwise(np.minimum, a, b), "tr": np.trace, "det": np.linalg.det,
    "diag": lambda x: np.diagflat(x) if 1 in x.shape else np.diag(x)[:, None],
    "pad": lambda x, widths: np.pad(np.asarray(x), (tuple(map(int, widths)), (0, 0))),
}  # fmt: skip


class Reader:
    def __init__(self, text, names, lengths):
        self.lengths = lengths
        self.tokens, self.names, self.bars = TOKEN.findall(text), names, []

    def peek(self):
        return self.tokens[0] if self.tokens else None

    def take(self, *expected):
        if self.peek() in expected or not expected:
            return self.tokens.pop(0)
        return None

    def relation(self):
        x = self.sum()
        if sign := self.take(*RELATIONS):
            return 1.0 * pointwise(RELATIONS[sign], x, self.sum())
        return x

    def sum(self):
        x = times(-1.0, self.product()) if self.take("−") else self.product()
        while sign := self.take("+", "−"):
            x = pointwise(np.add if sign == "+" else np.subtract, x, self.product())
        return x

    def product(self):
        x = self.chain()
        while sign := self.take("⊙", "·", "/"):
            x = pointwise(np.divide if sign == "/" else np.multiply, x, self.chain())
        return x

    def chain(self):
        if self.peek().startswith("Σ") and len(self.peek()) > 1:
            over = unicodedata.normalize("NFKC", self.take()[1:])
            x = self.product()
            kept = "".join(c for c in dict.fromkeys(x.letters) if c not in over)
            return Indexed(np.einsum(f"{x.letters}->{kept}", x.array), kept)
        x = self.suffixed()
        while self.peek() not in ENDS and [self.peek()] != self.bars[-1:]:
            x = times(x, self.chain() if re.match("Σ.", self.peek()) else self.suffixed())
        return x

    def suffixed(self):
        if self.take("√"):
            return pointwise(np.power, self.suffixed(), 0.5)
        x = self.atom()
        while (token := self.peek()) and re.match("[ᵀ⁻⁰¹²³⁴⁵⁶⁷⁸⁹^ᵢⱼₖₗₚᵣₛₜᵤᵥₓ⟦]", token):
            plain = unicodedata.normalize("NFKC", self.take()).replace("−", "-")
            if token == "ᵀ":
                x = Ones(x.kind + "ᵀ") if isinstance(x, Ones) else np.asarray(x).T
            elif token == "⟦":
                x = self.part_of(np.asarray(x))
            elif token == "^":
                x = pointwise(np.power, x, self.atom())
            elif plain in ("-1", "-T") and not isinstance(x, Indexed):
                x = np.linalg.inv(x.T if plain == "-T" else x)
            elif plain.isalpha():
                x = (
                    np.eye(self.lengths.get(plain[0], self.lengths.get(plain[1], 1)))
                    if isinstance(x, Ones)
                    else x
                )
                x = Indexed(x if np.ndim(x) == len(plain) else np.squeeze(x), plain)
                self.lengths |= {c: n for c, n in zip(plain, x.array.shape) if n > 1}
            else:
                x = pointwise(np.power, x, float(plain))
        return x

    def part_of(self, x):
        ends = [None if self.peek() == ":" else int(self.sum())]
        if self.take(":"):
            ends.append(None if self.peek() == "]" else int(self.sum()))
        assert self.take("]")
        part = x[slice(*ends) if len(ends) == 2 else ends[0]]
        return part[:, None] if part.ndim == 1 else part

    def items(self, closing, separator=","):
        found = [self.relation()]
        while self.take(separator):
            found.append(
                int(self.take()[5:]) if self.peek().startswith("axis=") else self.relation()
            )
        assert self.take(closing), self.tokens
        return found

    def atom(self):
        token = self.take()
        if token in "([":
            found = self.items(")") if token == "(" else self.items("]", ";")
            return found[0] if len(found) == 1 else found if token == "(" else np.vstack(found)
        if token in "‖|":
            self.bars.append(token)
            x = self.sum()
            assert self.take(self.bars.pop())
            return np.abs(x) if token == "|" else np.linalg.norm(x)
        if token == "Σ":
            return np.sum(np.asarray(self.atom()))
        if token.endswith(" of "):
            axis = int(token[5]) if token.startswith("axis") else int(token.startswith("col"))
            return float(np.shape(self.atom())[axis])
        if token == "onehot(":
            return np.eye(self.names["classes"])[np.ravel(self.items(")")[0]).astype(int)]
        if token.endswith("("):
            return (FUNCTIONS.get(token[:-1]) or getattr(np, token[:-1]))(*self.items(")"))
        if token in self.names:
            return self.names[token]
        if token in ("𝟏", "I"):
            return Ones(token)
        if token == "π":
            return np.pi
        return (
            float(token.replace("−", "-"))
            if token[0] in "0123456789"
            else unicodedata.numeric(token)
        )


def read(text, names):
    lengths = {}
    for _ in range(1 + ("Iᵢ" in text)):  # the first time, to learn the size of I
        reader = Reader(re.sub(r"(?<=[\w)])\[", "⟦", text), names, lengths)
        value = reader.relation()
    assert not reader.tokens, reader.tokens
    return value


def evaluate(formula, arguments, shape, **more):
    """The first line of a printed formula, with the help of its "where" lines."""
    names = {name: given(x) for name, x in arguments.items()} | more
    first, *lines = [line.split(" = ", 1) for line in str(formula).splitlines() if " = " in line]
    lines.sort(key=lambda line: " of " not in line[1])
    for left, right in [*lines, first]:
        value = read(right, names)
        name, letters = re.fullmatch(r"(.*?)([ᵢⱼₖₗ]*) *", left).groups()
        if letters:
            value = value.along(unicodedata.normalize("NFKC", letters))
            value = value[:, None] if value.ndim == 1 else value
        names[name] = value = (
            value if isinstance(value, Ones) else np.asarray(getattr(value, "array", value))
        )
    value = pointwise(np.add, value, np.zeros(shape)) if isinstance(value, Ones) else value
    return np.broadcast_to(
        np.reshape(value, shape) if value.size == np.prod(shape) else value, shape
    )
