"""What a function could reach before it ran: to see what it has changed, and to put that back."""

import functools
import io
import itertools
import pickle
import random
import sys
from collections import deque
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from chaingrad.core.following import CannotFollow
from chaingrad.lifting.bytecode import codes, uses
from chaingrad.lifting.opening import may_open
from chaingrad.lifting.reads import CONTAINERS, Reads, is_as

_MOST_COPIED = 1 << 18
_PLAIN_LIBRARIES = {
    "builtins", "chaingrad", "numpy", "math", "operator", "functools", "itertools",
    "collections", "dataclasses", "typing", "types", "abc", "copy",
}  # fmt: skip
_NUMBERS = (int, float, bool)
_GENERATORS = {"default_rng", "RandomState", "Random", "SystemRandom", "Generator", "urandom"}


class Before(Reads):
    """Without `of_data`, arrays count only if the code plainly writes to something."""

    _watches_libraries = False

    def __init__(self, roots: Iterable[object], of_data: bool = True) -> None:
        seen, holders = self._walk(roots)
        self.has_iterator = any(map(_is_used_up_by_reading, seen))
        # What these do is not looked into. Many draw from the generators that everyone shares.
        self.calls_libraries = not self._libraries <= _PLAIN_LIBRARIES
        if self.calls_libraries or "random" in self._names:
            seen += [sys.modules.get("numpy.random"), random if self.calls_libraries else None]
        self._generators = [(x, rewind) for x in seen if (rewind := _rewinder(x))]
        self._totals = []
        if not self._writes:  # a large data set is then not worth a copy
            self._totals = [(x, _total(x)) for x in holders if of_data and _is_large(x)]
            holders = [
                x for x in holders if isinstance(x, CONTAINERS) or (of_data and not _is_large(x))
            ]
        self._remember(holders)

    @property
    def may_open_files(self) -> bool:
        return may_open(self._own_names)

    @property
    def may_make_generators(self) -> bool:
        return not _GENERATORS.isdisjoint(self._own_names)

    @property
    def may_catch(self) -> bool:
        return any(inner.co_exceptiontable for code in self._own_code for inner in codes(code))

    def has_written(self) -> bool:
        """Whether anything has changed, but for a list that it may only be adding to."""
        kept = [(x, old) for x, old in self._contents if self._writes or type(x) is not list]
        return any(read(key) is not seen for read, key, seen in self._entries) or not all(
            itertools.starmap(is_as, kept)
        )

    def progress(self) -> set[tuple[str | None, Hashable]]:
        """Where its generators are, and the numbers that it may have changed, each by its name."""
        rewinds = [_rewinder(x) for x, _ in self._generators]
        positions = tuple([pickle.dumps(rewind.args[-1]) for rewind in rewinds if rewind])
        found: set[tuple[str | None, Hashable]] = {(None, positions)}
        for read, key, seen in self._entries:
            name = key if type(key) is str else self._cell_names.get(id(key))
            if name and type(now := read(key)) in _NUMBERS:
                found.add((name, now))
            elif name and isinstance(seen, dict):
                found |= {(k, x) for k, x in seen.items() if type(k) is str and type(x) in _NUMBERS}
            elif name and isinstance(seen, list | deque):
                found.add((name, tuple([x if type(x) in _NUMBERS else None for x in seen])))
        return found

    def has_moved_on(self, since: set[tuple[str | None, Hashable]]) -> bool:
        """Whether it draws numbers, or keeps a count that it goes by. Its next run may differ."""
        return (self.has_iterator and "next" in self._own_names) or any(
            name is None or any(uses(code, name) for code in self._own_code)
            for name in {name for name, _ in self.progress() - since}
        )

    def undo(self) -> None:
        """Put back what has changed."""
        if any(_total(x) != total for x, total in self._totals):
            raise CannotFollow(
                "This function changed a large array that is not its own, in a run that has to be "
                "repeated. Have it work on a copy."
            )
        for i, write in self._writers.items():
            read, key, seen = self._entries[i]
            if read(key) is not seen:
                write(seen)
        for x, before in self._contents:
            if not is_as(x, before):
                _put_back(x, before)
        for _, rewind in self._generators:
            rewind()


def _is_used_up_by_reading(x: Any) -> bool:
    if not hasattr(type(x), "__next__"):
        return False
    return not isinstance(x, io.IOBase) or getattr(x, "mode", None) in ("r", "rb")


def _is_large(x: Any) -> bool:
    return not isinstance(x, CONTAINERS) and getattr(x, "size", 0) > _MOST_COPIED


def _total(x: Any) -> int:
    """A sum of an array's bits, to notice a change by."""
    if not isinstance(x, np.ndarray) or x.dtype.kind not in "fiub" or x.itemsize > 8:
        return 0
    return int(x.view(f"u{x.itemsize}", np.ndarray).sum()) if x.flags.writeable else 0


def _put_back(x: Any, before: Any) -> None:
    if isinstance(x, np.ndarray):
        x.shape = before.shape
        x[...] = before
    elif isinstance(x, CONTAINERS):
        x.clear()
        half = len(before) // 2
        refill: Any = x.update if isinstance(x, dict | set) else x.extend
        refill(dict(zip(before[:half], before[half:])) if isinstance(x, dict) else before)


def _rewinder(x: Any) -> functools.partial[None] | None:
    """What takes a random generator, or a module of its functions, back to where it is now."""
    if type(x) is random.Random or x is random:
        return functools.partial(x.setstate, x.getstate())
    if "numpy.random" not in sys.modules:  # NumPy loads it on first use, and slowly
        return None
    if isinstance(x, np.random.Generator):
        return functools.partial(setattr, x.bit_generator, "state", x.bit_generator.state)
    if x is np.random or isinstance(x, np.random.RandomState):
        return functools.partial(x.set_state, x.get_state(legacy=False))
    return None
