"""Turning what users pass in into NumPy data that a graph can rely on."""

import math
import numbers
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]
ShapeLike: TypeAlias = int | Sequence[int]
Axis: TypeAlias = int | Shape | None
Settings: TypeAlias = Mapping[str, Any]
# NumPy's own typing cannot follow these two through arithmetic.
Data: TypeAlias = Any  # an array, or a NumPy scalar where there are no axes
Tensor: TypeAlias = Any  # data or a stand-in for it, such as a Value: rules run on both

FLOAT64 = np.dtype(np.float64)
FLOATS = (FLOAT64, np.dtype(np.float32))
# From this many elements on, a pass over memory costs more than a call into NumPy.
LARGE = 4096
NO_SETTINGS: Settings = {}
NUMBERS = frozenset({float, int, bool, np.float64, np.float32})


def as_array(data: object, what: str = "a Value") -> Array:
    """Read `data` as booleans, integers or floats, or say why it is none of these."""
    if type(data) is np.ndarray and data.dtype.kind in "fiub":
        return data
    if hasattr(data, "filled") and np.ma.is_masked(data):
        raise TypeError(f"{what} cannot hold a masked array. Use array.filled(...) and np.where.")
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(
            f"{what} needs rows of equal length, but got the ragged {reprlib.repr(data)}."
        ) from error
    if array.dtype.kind in "fiub":
        return array
    for item in array.astype(object).flat:
        if array.dtype != object or not _is_real(item):
            raise TypeError(
                f"{what} needs real numbers, but got {_describe(item)}: {reprlib.repr(item)}."
                + " Keep the real and imaginary parts apart." * isinstance(item, complex)
            )
    return array.astype(np.float64)


def as_operand(data: object, what: str) -> Data:
    """`as_array` for arithmetic. Python's numbers stay, so that float32 * 2.0 is float32."""
    if type(data) in NUMBERS or (type(data) is np.ndarray and data.dtype.kind in "fiub"):
        return data
    if isinstance(data, np.matrix):
        raise TypeError(
            f"{what} cannot take an np.matrix, whose * and ** are matrix products. "
            "Convert it with np.asarray, and write @ for those."
        )
    return as_array(data, what)


def as_floats(data: object, what: str = "a Value") -> Data:
    """A private float64 or float32 copy of `data`; a NumPy scalar if it has no axes."""
    if type(data) is float or type(data) is int:
        return np.float64(data)
    array = as_array(data, what)
    if array.dtype is FLOAT64 and array.ndim:
        return array.copy("K")
    copy = array.astype(float_type(array.dtype))
    return copy if copy.ndim else copy[()]


def filled_like(like: Data, data: object, what: str) -> Data:
    """A private copy of `data`, with the shape and type of `like`."""
    if type(like) is np.float64 and type(data) in (np.float64, float, int):
        return np.float64(data)  # type: ignore[arg-type]
    array = as_array(data, what)
    if array.ndim and array.shape != like.shape:
        raise ValueError(f"{what} has shape {like.shape} and cannot be set to shape {array.shape}.")
    return np.full(like.shape, array, like.dtype)[()]


def float_type(dtype: DType) -> DType:
    """The type that data of `dtype` is differentiated in."""
    return FLOATS[dtype.kind == "f" and dtype.itemsize <= 4]


def is_float(x: object) -> bool:
    """Whether it is NumPy's, and holds floats."""
    return isinstance(x, np.ndarray | np.generic) and x.dtype.kind == "f"


def has_nan(data: Data) -> bool:
    """Whether any element is NaN, without allocating."""
    if type(data) is np.ndarray:
        if data.size >= LARGE and 0 in data.strides:  # a broadcast: each element once will do
            data = data[tuple([slice(None) if stride else slice(1) for stride in data.strides])]
        flat = data.ravel("K")
        data = flat.dot(flat)
    return math.isnan(data or 0)


def _is_real(item: object) -> bool:
    # Decimal is a Number but not a Real.
    return isinstance(item, numbers.Real | np.bool_) or (
        isinstance(item, numbers.Number) and not isinstance(item, numbers.Complex)
    )


def _describe(item: object) -> str:
    if isinstance(item, str | bytes):
        return "text (str)"
    if isinstance(item, numbers.Complex):
        return "complex numbers"
    return "None" if item is None else f"a {type(item).__name__}"
