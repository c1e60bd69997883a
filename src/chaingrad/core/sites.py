"""Where in the user's source a step was made."""

import itertools
import linecache
import os
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from types import CodeType, FrameType
from typing import Any, NamedTuple, TypeVar

import numpy as np

from chaingrad.core.arrays import Settings, Tensor
from chaingrad.core.modes import Watcher
from chaingrad.core.node import Node
from chaingrad.core.record import Record

_LIBRARIES = tuple(
    folder + os.sep
    for folder in (os.path.dirname(os.path.dirname(__file__)), os.path.dirname(np.__file__))
)
_OTHER_LIBRARIES = (
    "numpy",
    "scipy",
    "pandas",
    "abc",
    "copy",
    "functools",
    "inspect",
    "dataclasses",
)
_CALLERS_KEPT = 4
_MOST_FIELDS = 64

T = TypeVar("T")


class Site(NamedTuple):
    code: CodeType
    line: int
    instruction: int  # tells two steps of one line apart

    def __str__(self) -> str:
        place = f"{os.path.basename(self.code.co_filename)}:{self.line}"
        source = linecache.getline(self.code.co_filename, self.line).strip()
        return f"{place} `{source}`" if source else place

    def expression(self) -> str:
        """The part of the line that made the step, if it can be read."""
        positions = itertools.islice(self.code.co_positions(), self.instruction // 2, None)
        first, last, start, end = next(positions)
        if first is None or first != last or start is None:
            return ""
        return (
            linecache.getline(self.code.co_filename, first)
            .encode()[start:end]
            .decode(errors="replace")
        )


def is_users_frame(frame: FrameType) -> bool:
    return not frame.f_code.co_filename.startswith(_LIBRARIES) and (
        frame.f_globals.get("__name__", "").partition(".")[0] not in _OTHER_LIBRARIES
    )


def raised_by_library(error: BaseException) -> bool:
    return not is_users_frame([frame for frame, _ in traceback.walk_tb(error.__traceback__)][-1])


def user_sites() -> tuple[Site, ...]:
    """The user's innermost frames."""
    sites: list[Site] = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and len(sites) < _CALLERS_KEPT:
        if is_users_frame(frame):
            sites.append(Site(frame.f_code, frame.f_lineno, frame.f_lasti))
        frame = frame.f_back
    return tuple(sites)


def variables_in_reach(kind: type[T]) -> Iterator[tuple[int, str, T]]:
    """What the running code of the user's calls things of a `kind`, with a rank for each name.

    An outer function's name ranks before a helper's, and a variable before an attribute or a key.
    """
    frames = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code is not call_apart.__code__:
        frames += [frame] * is_users_frame(frame)
        frame = frame.f_back
    for depth, frame in enumerate(reversed(frames)):
        read: dict[str, Any] = {name: frame.f_globals.get(name) for name in frame.f_code.co_names}
        for name, item in (read | dict(frame.f_locals)).items():
            if issubclass(type(item), kind):
                yield 2 * depth, name, item
                continue
            fields = vars(item) if name == "self" and hasattr(item, "__dict__") else item
            if type(fields) is dict and len(fields) <= _MOST_FIELDS:
                for key, field in list(fields.items()):
                    if issubclass(type(field), kind) and type(key) is str:
                        yield 2 * depth + 1, key, field


def call_apart(f: Callable[..., T], *args: Any) -> T:
    """`f(*args)`, with the callers' variables out of reach."""
    return f(*args)


class SiteWatcher(Watcher):
    def stepped(
        self, op: Record, inputs: Sequence[Tensor], settings: Settings, result: Tensor
    ) -> Tensor:
        if isinstance(result, Node):
            result.sites = user_sites()
        return result


def sites_of(node: Node) -> tuple[Site, ...]:
    return getattr(node, "sites", ())
