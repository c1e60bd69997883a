"""The expression tree. Each node knows how it is written as text, as LaTeX and as NumPy."""

from __future__ import annotations

import ast
import functools
import itertools
import string
import weakref
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from chaingrad.formulas.lettering import in_latex, printable

Language: TypeAlias = Literal["text", "latex", "source"]
Names: TypeAlias = Mapping["Form", "Form"]  # forms, and the leaves that are written in their place

# How tightly a form binds. A template asks for so much of a part with a digit, as in "{0:4}".
RELATION, SUM, PRODUCT, SCALARS, MATRICES, PHRASE, POSTFIX, ATOM = 0, 1, 2, 3, 4, 5, 6, 9

_FORMS: weakref.WeakValueDictionary[object, Form] = weakref.WeakValueDictionary()


@dataclass(frozen=True, eq=False)
class Form:
    """Three templates over the same `parts`. Equal forms are one object, except for leaves."""

    text: str
    latex: str
    source: str
    parts: tuple[Form, ...] = ()
    binding: int = ATOM
    kind: str = ""  # for the few that are treated specially
    value: Any = None  # a leaf's array or function, if it is not an argument
    order: int = field(default_factory=itertools.count().__next__)

    def shown(self, language: Language) -> list[Form]:
        return [self.parts[i] for i in _fields(getattr(self, language))]

    def __repr__(self) -> str:
        return written(self, "text")


def form(
    text: str, latex: str, source: str, *parts: Form, binding: int = ATOM, kind: str = ""
) -> Form:
    key = (text, latex, source, parts, binding, kind)
    return _FORMS.get(key) or _FORMS.setdefault(key, Form(*key))


def leaf(name: str, latex: str | None = None, *, kind: str = "name", value: Any = None) -> Form:
    name = printable(name)
    latex = in_latex(name) if latex is None else f"{{{latex}}}"
    return Form(escaped(name), escaped(latex), "", kind=kind, value=value)


def words(text: str, latex: str | None = None, binding: int = ATOM) -> Form:
    latex = rf"\text{{{text}}}" if latex is None else latex
    return form(escaped(text), escaped(latex), "", binding=binding)


def escaped(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


@functools.lru_cache(maxsize=1024)
def _fields(template: str) -> list[int]:
    return [int(name) for _, name, _, _ in string.Formatter().parse(template) if name]


def inside(roots: Iterable[Form], language: Language, closed: Container[Form] = ()) -> list[Form]:
    """The forms that writing `roots` takes, parts first. It does not look into `closed` ones."""
    found = dict.fromkeys(roots)
    unvisited = list(found)
    for each in unvisited:
        for part in each.shown(language):
            if part not in found:
                found[part] = None
                unvisited += [part] * (part not in closed)
    return sorted(found, key=lambda each: each.order)


@dataclass
class _Written:
    text: str
    binding: int
    brackets: str

    def __format__(self, needed: str) -> str:
        is_loose = self.binding < int(needed or 0)
        return self.brackets.format(self.text) if is_loose else self.text


def written(root: Form, language: Language, names: Names | None = None) -> str:
    """`root` in full, with `names` in place of its parts."""
    names = names or {}
    spell: Callable[[Form], str] = lambda each: getattr(each, language)  # noqa: E731
    done: dict[Form, _Written] = {}
    for each in inside([root], language, names):
        shown = names[each] if each in names and (each is not root or not each.parts) else each
        text = spell(shown).format(*map(done.get, shown.parts))
        if language == "source":
            done[each] = _Written(f"({text})", ATOM, "")
        elif language == "latex":
            binding = PHRASE if shown.kind == "fraction" else shown.binding
            done[each] = _Written(text, binding, r"\left({}\right)")
        else:
            done[each] = _Written(text, shown.binding, "({})")
    text = done[root].text
    return ast.unparse(ast.parse(text)) if language == "source" else text


def substituted(root: Form, names: Names) -> Form:
    """`root` as a tree in which `names`, which may be any forms, have taken their places."""
    done: dict[Form, Form] = {}
    for each in sorted(
        {*inside([root], "text", names), *inside([root], "source", names)}, key=_age
    ):
        parts = [done.get(part, part) for part in each.parts]
        templates = (each.text, each.latex, each.source)
        again = form(*templates, *parts, binding=each.binding, kind=each.kind) if parts else each
        done[each] = names.get(each, again)
    return done[root]


def _age(each: Form) -> int:
    return each.order


def size_of(root: Form, names: Container[Form] = ()) -> int:
    """How many operations its text shows."""
    sizes: dict[Form, int] = {}
    for each in inside([root], "text", names):
        sizes[each] = 0 if each in names and each is not root else own_size(each, sizes)
    return sizes[root]


def own_size(each: Form, sizes: Mapping[Form, int]) -> int:
    parts = each.shown("text")
    is_free = not parts or each.text == "{0}" or each.kind == "transpose"
    return (
        0
        if each.kind == "key"
        else sum(sizes[part] for part in parts) + (0 if is_free else max(1, len(parts) - 1))
    )
