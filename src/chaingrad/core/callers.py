"""What the code that has called a Value's special method is doing, which its frame tells."""

import functools
import opcode
from collections.abc import Iterable
from types import FrameType

import numpy as np

from chaingrad.core.sites import is_users_frame

_PERCENT = bytes([opcode.opmap["BINARY_OP"], 6])
_MATCH_CLASS = opcode.opmap["MATCH_CLASS"]
_SINGLE_DISPATCH = functools.singledispatch(repr).__code__  # type: ignore[attr-defined]
_TYPE_TESTS = {"isinstance", "isscalar", "__class__"}
_ASKING_FOR_OTHERS = (np.isscalar.__code__, type(Iterable).__instancecheck__.__code__)


def is_type_test_by_user(frame: FrameType) -> bool:
    """NumPy's compiled code asks too, from a frame of the user's that need not mention it."""
    if frame.f_code in _ASKING_FOR_OTHERS and frame.f_back:
        frame = frame.f_back
    return not _TYPE_TESTS.isdisjoint(frame.f_code.co_names) and is_users_frame(frame)


def is_choosing_by_type(frame: FrameType) -> bool:
    """Whether the frame is at a `case Kind():`, or is `functools.singledispatch`."""
    code = frame.f_code
    return code.co_code[frame.f_lasti] == _MATCH_CLASS or code is _SINGLE_DISPATCH


def is_formatting(frame: FrameType) -> bool:
    """Whether the frame is at `text % numbers`, which takes numbers through `float` or `int`."""
    return frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2] == _PERCENT
