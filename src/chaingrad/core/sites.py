"""Where in the user's source a step was made, and `detect_nan`, which reports it."""

import itertools
import linecache
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any, NamedTuple

import numpy as np

from chaingrad.core.arrays import has_nan
from chaingrad.core.indexing import Patch
from chaingrad.core.modes import MODE, watching
from chaingrad.core.node import Node, data_of
from chaingrad.core.op import Op

_LIBRARIES = tuple(
    folder + os.sep
    for folder in (os.path.dirname(os.path.dirname(__file__)), os.path.dirname(np.__file__))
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


def note_site(op: Op, inputs: Sequence[Any], node: Node) -> Node:
    """A watcher that stores the user's innermost frames on each node."""
    sites: list[Site] = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and len(sites) < _CALLERS_KEPT:
        if not frame.f_code.co_filename.startswith(_LIBRARIES):
            sites.append(Site(frame.f_code, frame.f_lineno, frame.f_lasti))
        frame = frame.f_back
    node._site = tuple(sites)
    return node


def sites_of(node: Node) -> tuple[Site, ...]:
    return getattr(node, "_site", ())


@contextmanager
def detect_nan() -> Iterator[None]:
    """Raise FloatingPointError at the first operation, forward or backward, that makes a NaN.

    Examples:
        >>> with cg.detect_nan():  # doctest: +ELLIPSIS
        ...     np.log(cg.Value(-1.0))
        Traceback (most recent call last):
        FloatingPointError: log made a NaN at ...
    """
    with np.errstate(invalid="ignore"), watching(_refuse_forward_nan, detect_nan=True):
        yield


def _refuse_forward_nan(op: Op, inputs: Sequence[Any], node: Node) -> Node:
    note_site(op, inputs, node)
    if MODE.get().detect_nan and _makes_nan(op, list(map(data_of, inputs)), node._array):
        raise FloatingPointError(f"{op.name} made a NaN{_at(node)}.")
    return node


def _makes_nan(op: Op, operands: list[Any], out: Any) -> bool:
    if not has_nan(out):
        return False
    numbers = [x for x in operands if isinstance(x, float | list) or hasattr(x, "__array__")]
    holes = [np.isnan(np.asarray(x, float)) for x in numbers]
    if isinstance(op.forward, np.ufunc) or op.reach == "scales":
        return bool(np.any(np.isnan(out) & (sum(holes) == 0)))
    return not any(hole.any() for hole in holes)


def refusing_nan(pull: Callable[[Any, int, Any], Any]) -> Callable[[Any, int, Any], Any]:
    """Wrap `pull` so that the first rule to give a NaN raises."""

    def checked(node: Any, position: int, g: Any) -> Any:
        flow = pull(node, position, g)
        if has_nan(data_of(flow.values if type(flow) is Patch else flow)):
            raise FloatingPointError(
                f"The derivative of {node._op.name} made a NaN in the backward pass{_at(node)}."
            )
        return flow

    return checked


def _at(node: Node) -> str:
    sites = sites_of(node)
    return f" at {sites[0]}" if sites else ""
