"""The names in a generated program. Users' text becomes an identifier or nothing at all."""

import builtins
import keyword
import unicodedata
from collections import Counter
from typing import Any

import numpy as np

_RESERVED = {"np", "program", *keyword.kwlist, *vars(builtins)}


class Names:
    """Hands out distinct identifiers, and holds the objects that the program refers to."""

    def __init__(self) -> None:
        self.namespace: dict[str, Any] = {"np": np}
        self._taken = set(_RESERVED)
        self._counts: Counter[str] = Counter()
        self._bound: dict[int, str] = {}

    def fresh(self, wish: str, *, numbered: bool = False) -> str:
        # Python reads θ₁ and θ1 as one name, so they must be told apart in its normal form.
        letters = unicodedata.normalize("NFKC", wish)[:40]
        stem = "".join(c if f"_{c}".isidentifier() else "_" for c in letters).strip("_")
        stem = name = stem if stem.isidentifier() else f"v{stem}"
        while name in self._taken or (numbered and name == stem):
            self._counts[stem] += 1
            name = f"{stem}{'' if numbered else '_'}{self._counts[stem]}"
        self._taken.add(name)
        return name

    def bind(self, thing: Any, wish: str, *, numbered: bool = False) -> str:
        if id(thing) not in self._bound:
            name = self._bound[id(thing)] = self.fresh(wish, numbered=numbered)
            self.namespace[name] = thing
        return self._bound[id(thing)]
