"""Checks on settings, each with an error that names the setting."""

import math
import numbers
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from chaingrad.core.arrays import FLOATS, DType

T = TypeVar("T")


def count(value: Any, name: str, least: int = 1) -> int:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, but got {value!r}.")
    return int(value)


def number(value: Any, name: str, below: float = math.inf) -> float:
    if not isinstance(value, float | numbers.Real) or not 0 <= float(value) < below:
        limit = "finite" if below == math.inf else f"below {below:g}"
        raise ValueError(f"{name} must be a number, at least 0 and {limit}, but got {value!r}.")
    return float(value)


def float_dtype(dtype: DTypeLike) -> DType:
    if np.dtype(dtype) not in FLOATS:
        raise ValueError(f"dtype must be float64 or float32, but got {np.dtype(dtype)}.")
    return FLOATS[FLOATS.index(np.dtype(dtype))]


def choice(name: Any, options: Mapping[str, T], what: str) -> T:
    if not isinstance(name, str) or name.lower() not in options:
        raise ValueError(f"Unknown {what} {name!r}. The names are {', '.join(options)}.")
    return options[name.lower()]
