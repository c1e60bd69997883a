"""Estimating rounding error: run again with every inexact result moved by a few last bits.

How far the answer then moves is what rounding can do to that formula, at that point.
"""

import struct
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from chaingrad.core.arrays import Array, is_float
from chaingrad.core.dispatch import TABLE, Function
from chaingrad.core.expansion import is_exact
from chaingrad.core.record import Record

SALTS = (1, 2, 3)  # one disturbed run each
_WORD = 2**64 - 1
_ULPS, _SAFETY = 16, 8
_NUDGES = np.concatenate([np.linspace(-1, -0.5, 128), np.linspace(0.5, 1, 128)])


def jittered(x: Any, salt: int) -> Any:
    """`x` moved by a few units in the last place. Equal numbers move alike, so ties remain."""
    if type(x) is np.float64:  # Python's integers hash one number far sooner than NumPy's
        bits: Any = struct.unpack("Q", struct.pack("d", x))[0]
    else:
        bits = np.array(x, np.float64, ndmin=1).view(np.uint64)
    bits = (bits ^ bits >> 29) + (salt * 0x2545F4914F6CDD1D & _WORD)
    bits = bits * 0x9E3779B97F4A7C15 & _WORD
    bits = (bits ^ bits >> 32) * 0xD6E8FEB86659FD93 & _WORD
    nudges = _NUDGES[bits >> 56].reshape(x.shape)
    return x * (1 + _ULPS * np.finfo(x.dtype).eps * nudges).astype(x.dtype)


def rounded(inputs: Iterable[Any], result: Any, salt: int) -> Any:
    """The result of an inexact step, jittered. Arithmetic on whole numbers is exact after all."""
    if not is_float(result) or all(map(_is_whole, (result, *inputs))):
        return result
    return jittered(result, salt)


def jittered_input(x: Any, salt: int, was_float32: bool) -> Any:
    """Data that came as float32 keeps an identity, such as summing to 1, only to that precision."""
    scale = np.finfo(np.float32).eps / np.finfo(float).eps / _ULPS if was_float32 else 1
    return np.where(x == np.round(x), x, x + float(scale) * (jittered(x, salt) - x))[()]


def spread(runs: Sequence[Any], center: Array) -> Array:
    """A bound on the rounding error of `center`, from its disturbed runs."""
    furthest = np.zeros(center.shape)
    for run in runs:
        if np.shape(run) == center.shape:
            furthest = np.maximum(furthest, np.nan_to_num(np.abs(run - center), posinf=0))
    return _SAFETY * furthest


class Jittery(np.ndarray[Any, Any]):
    """An array whose arithmetic is jittered, for running a user's plain NumPy."""

    salt = 0

    @classmethod
    def of(cls, x: Any, salt: int) -> "Jittery":
        array = np.asarray(x).view(cls)
        array.salt = salt
        return array

    def __array_finalize__(self, source: Any) -> None:
        self.salt = getattr(source, "salt", 0)

    def __array_ufunc__(self, ufunc: np.ufunc, method: Any, *inputs: Any, **kwargs: Any) -> Any:
        record = TABLE.get(ufunc)
        exact = isinstance(record, Record) and is_exact(record, (), {})
        return self._run(lambda *_: exact, getattr(ufunc, method), inputs, kwargs)

    def __array_function__(self, function: Function, types: object, args: Any, kwargs: Any) -> Any:
        return self._run(_only_selects, function, args, kwargs)

    def _run(
        self, exact: Callable[..., bool], function: Callable[..., Any], args: Any, kwargs: Any
    ) -> Any:
        args, kwargs = _plain(args), {key: _plain(item) for key, item in kwargs.items()}
        result = function(*args, **kwargs)
        if not is_float(result):
            return result
        disturbed = result if exact(function, args, kwargs) else rounded(args, result, self.salt)
        if kwargs.get("out") is not None:
            result[...] = disturbed
            disturbed = result
        return Jittery.of(disturbed, self.salt)


def _only_selects(function: Callable[..., Any], args: Any, kwargs: Any) -> bool:
    """Whether a NumPy function rounds nothing. Code compares such results for equality."""
    try:
        return function in TABLE and is_exact(function, args, kwargs)
    except TypeError:  # it has a keyword that chaingrad lacks
        return False


def _plain(item: Any) -> Any:
    if type(item) in (list, tuple):
        return type(item)(map(_plain, item))
    return item.view(np.ndarray) if isinstance(item, Jittery) else item


def _is_whole(x: Any) -> bool:
    if isinstance(x, float):
        return x.is_integer()
    return not is_float(x) or bool(np.all(x == np.round(x)))
