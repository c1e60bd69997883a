"""What makes a stand-in look like an array: operators, methods and NumPy's protocols."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Iterator
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from chaingrad.core import arithmetic as records
from chaingrad.core.arrays import Array, Shape, Tensor
from chaingrad.core.dispatch import TABLE, Function, dispatch
from chaingrad.core.indexing import Key, index, part
from chaingrad.core.record import StandIn
from chaingrad.core.structure import transpose

S = TypeVar("S", bound="Surface")


class Method(Protocol):
    """The type of a method that gives what it was called on: a Value for a Value."""

    def __get__(self, instance: S, owner: type) -> Callable[..., S]: ...


def _query(function: Function) -> Function:
    """The method that does what NumPy's `function` does."""
    return lambda self, *args, **kwargs: self._call(function, (self, *args), kwargs)


def _method(function: Function) -> Method:
    return _query(function)


def _left(function: Function) -> Method:
    return lambda self, other: function(self, other)


def _right(function: Function) -> Method:
    return lambda self, other: function(other, self)


def _divmod(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    return x // y, x % y


class At(Generic[S]):
    """`v.at[key]`: updates that return a new Value and leave `v` as it is."""

    def __init__(self, value: S, key: Key = ...) -> None:
        self._value, self._key = value, key

    def __getitem__(self, key: Key) -> At[S]:
        return At(self._value, key)

    def set(self, values: Tensor) -> S:
        """Replace the elements at the key. Where it repeats, the last one counts."""
        return TABLE["at.set"](self._value, self._key, values)  # type: ignore[no-any-return]

    def add(self, values: Tensor) -> S:
        """Add to the elements at the key, once for each time that it names them."""
        return TABLE["at.add"](self._value, self._key, values)  # type: ignore[no-any-return]


class Surface(StandIn):
    """A subclass gives `shape`, `dtype`, `_apply` and `_plain`."""

    __slots__ = ()
    __pandas_priority__ = 5000  # so that a Series on the left defers
    __hash__ = object.__hash__

    @property
    def shape(self) -> Shape:
        raise NotImplementedError

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    # NumPy's functions

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if method == "__call__":
            return dispatch(ufunc, inputs, kwargs)
        if method == "at" and isinstance(inputs[0], Surface):  # it writes even if that is read-only
            inputs[0][inputs[1]] = None  # type: ignore[index]
        return dispatch(getattr(ufunc, method), inputs, kwargs)

    def __array_function__(self, function: Function, types: object, args: Any, kwargs: Any) -> Any:
        return self._call(function, args, kwargs)

    def _call(self, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Self:
        return dispatch(function, args, kwargs)  # type: ignore[no-any-return]

    # Operators. Comparisons give plain NumPy, unless a stand-in holds masks too.

    __add__, __radd__ = _left(records.add), _right(records.add)
    __sub__, __rsub__ = _left(records.subtract), _right(records.subtract)
    __mul__, __rmul__ = _left(records.multiply), _right(records.multiply)
    __truediv__, __rtruediv__ = _left(records.divide), _right(records.divide)
    __pow__, __rpow__ = _left(records.power), _right(records.power)
    __matmul__, __rmatmul__ = _left(records.matmul), _right(records.matmul)
    __floordiv__, __rfloordiv__ = _left(np.floor_divide), _right(np.floor_divide)
    __mod__, __rmod__ = _left(np.mod), _right(np.mod)
    __divmod__, __rdivmod__ = _left(_divmod), _right(_divmod)
    __abs__, __round__, __invert__ = _method(np.abs), _method(np.round), _query(np.invert)
    __and__ = __rand__ = _query(np.bitwise_and)
    __or__ = __ror__ = _query(np.bitwise_or)
    __xor__ = __rxor__ = _query(np.bitwise_xor)

    def __neg__(self) -> Self:
        return records.negative(self)  # type: ignore[no-any-return]

    def __pos__(self) -> Self:
        return self._call(np.copy, (self,), {}) if self.shape else self

    def __eq__(self, other: object) -> Any:
        return records.equal(self, other) if _is_numeric(other) else NotImplemented

    def __ne__(self, other: object) -> Any:
        return records.not_equal(self, other) if _is_numeric(other) else NotImplemented

    def __lt__(self, other: Tensor) -> Tensor:
        return records.less(self, other)

    def __le__(self, other: Tensor) -> Tensor:
        return records.less_equal(self, other)

    def __gt__(self, other: Tensor) -> Tensor:
        return records.greater(self, other)

    def __ge__(self, other: Tensor) -> Tensor:
        return records.greater_equal(self, other)

    def __getitem__(self, key: Key) -> Self:
        if type(key) is int:  # as in a loop over rows
            return self._apply(part, (self,), {"key": key})  # type: ignore[no-any-return]
        return index(self, key)  # type: ignore[no-any-return]

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("A scalar Value has no length and cannot be iterated over.")
        return self.shape[0]

    def __iter__(self) -> Iterator[Self]:
        return map(self.__getitem__, range(len(self)))

    # Methods: NumPy's, and micrograd's

    sum, mean, prod = _method(np.sum), _method(np.mean), _method(np.prod)
    max, min, var, std = _method(np.max), _method(np.min), _method(np.var), _method(np.std)
    cumsum, cumprod, dot = _method(np.cumsum), _method(np.cumprod), _method(np.dot)
    ravel, squeeze, swapaxes = _method(np.ravel), _method(np.squeeze), _method(np.swapaxes)
    repeat, take, copy = _method(np.repeat), _method(np.take), _method(np.copy)
    diagonal, trace = _method(np.diagonal), _method(np.trace)
    clip, round = _method(np.clip), _method(np.round)
    exp, log, tanh, sqrt = _method(np.exp), _method(np.log), _method(np.tanh), _method(np.sqrt)
    argmax, argmin, argsort = _query(np.argmax), _query(np.argmin), _query(np.argsort)
    any, all, nonzero = _query(np.any), _query(np.all), _query(np.nonzero)
    flatten = ravel

    @property
    def at(self) -> At[Self]:
        """`v.at[i].set(x)` and `v.at[i].add(x)`, in place of assignment."""
        return At(self)

    @property
    def T(self) -> Self:
        """The axes reversed."""
        return transpose(self, axes=tuple(range(self.ndim - 1, -1, -1)))  # type: ignore[no-any-return]

    @property
    def real(self) -> Self:
        return self

    @property
    def mT(self) -> Self:
        """The last two axes swapped."""
        return self.swapaxes(-1, -2)

    def reshape(self, *shape: Any, **options: Any) -> Self:
        return self._call(np.reshape, (self, shape[0] if len(shape) == 1 else shape), options)

    def transpose(self, *axes: Any) -> Self:
        return self._call(np.transpose, (self, axes[0] if len(axes) == 1 else axes or None), {})

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> Self:
        return self._call(np.astype, (self, dtype), {"copy": copy})

    def relu(self) -> Self:
        return TABLE["relu"](self)  # type: ignore[no-any-return]

    def sigmoid(self) -> Self:
        return TABLE["sigmoid"](self)  # type: ignore[no-any-return]

    # Conversions. One with advice is refused where it would lose a gradient.

    def item(self) -> float:
        return float(self._plain(".item()").item())

    def tolist(self) -> Any:
        return self._plain(".tolist()").tolist()

    def __bool__(self) -> bool:
        return bool(self._plain("A branch on a value"))

    def __float__(self) -> float:
        advice = "Use np.exp(v) in place of math.exp(v), or v.item() to read it."
        return float(self._plain("float()", advice))

    def __int__(self) -> int:
        return int(self._plain("int()", "Use np.floor(v), or v.item() to read it."))

    def __index__(self) -> int:
        self._plain("A count or a size")
        raise TypeError("A Value holds floats and cannot be used as an integer.")

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        advice = (
            "Use np.stack([v, w]) to join Values, array @ v in place of array.dot(v), "
            "np.take(array, i) in place of array[i], or v.data to read it."
        )
        return np.array(self._plain("Conversion to an array", advice), dtype)


def _is_numeric(item: object) -> bool:
    return isinstance(item, numbers.Real | list | tuple) or hasattr(item, "__array__")
