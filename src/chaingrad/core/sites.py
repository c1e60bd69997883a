"""Where in the user's source a step was made."""

import itertools
import linecache
import os
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from types import CodeType, FrameType
from typing import NamedTuple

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


def users_frames(until: Callable[[FrameType], bool] | None = None) -> Iterator[FrameType]:
    """Those of the running code that are the user's, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and not (until and until(frame)):
        if is_users_frame(frame):
            yield frame
        frame = frame.f_back


def user_sites() -> tuple[Site, ...]:
    frames = itertools.islice(users_frames(), _CALLERS_KEPT)
    return tuple([Site(frame.f_code, frame.f_lineno, frame.f_lasti) for frame in frames])


class SiteWatcher(Watcher):
    def stepped(
        self, op: Record, inputs: Sequence[Tensor], settings: Settings, result: Tensor
    ) -> Tensor:
        if hasattr(result, "parents"):  # and not a mask
            result.sites = user_sites()
        return result


def sites_of(node: Node) -> tuple[Site, ...]:
    return getattr(node, "sites", ())
