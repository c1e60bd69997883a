"""The methods that a Value shares with NumPy's arrays and with micrograd's Value."""

from __future__ import annotations

from typing import Any, Generic, Self, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike

from chaingrad.core.arrays import Shape, Tensor
from chaingrad.core.dispatch import TABLE
from chaingrad.core.node import apply
from chaingrad.core.operators import Operators
from chaingrad.core.structure import transpose

Axis: TypeAlias = int | Shape | None
V = TypeVar("V")


class At(Generic[V]):
    """`v.at[key]`: updates that return a new Value and leave `v` as it is."""

    def __init__(self, value: V, key: Any = ...) -> None:
        self._value, self._key = value, key

    def __getitem__(self, key: Any) -> At[V]:
        return At(self._value, key)

    def set(self, values: Tensor) -> V:
        """Replace the elements at the key. Where it repeats, the last one counts."""
        return cast("V", TABLE["at.set"](self._value, self._key, values))

    def add(self, values: Tensor) -> V:
        """Add to the elements at the key, once for each time that it names them."""
        return cast("V", TABLE["at.add"](self._value, self._key, values))


class ArrayMethods(Operators):
    """Each method is the NumPy function of the same name."""

    __slots__ = ()

    @property
    def at(self) -> At[Self]:
        """`v.at[i].set(x)` and `v.at[i].add(x)`, in place of assignment."""
        return At(self)

    @property
    def T(self) -> Self:
        """The axes reversed."""
        return apply(transpose, (self, tuple(range(self.ndim - 1, -1, -1))), type(self))

    @property
    def mT(self) -> Self:
        """The last two axes swapped."""
        return self.swapaxes(-1, -2)

    def reshape(self, *shape: Any, **options: Any) -> Self:
        return self._call(np.reshape, shape[0] if len(shape) == 1 else shape, **options)

    def transpose(self, *axes: Any) -> Self:
        return self._call(np.transpose, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self, order: str = "C") -> Self:
        return self._call(np.ravel, order)

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> Self:
        return self._call(np.astype, dtype)

    def ravel(self, order: str = "C") -> Self:
        return self._call(np.ravel, order)

    def copy(self) -> Self:
        return self._call(np.copy)

    def squeeze(self, axis: Axis = None) -> Self:
        return self._call(np.squeeze, axis)

    def swapaxes(self, axis1: int, axis2: int) -> Self:
        return self._call(np.swapaxes, axis1, axis2)

    def repeat(self, repeats: Any, axis: int | None = None) -> Self:
        return self._call(np.repeat, repeats, axis)

    def take(self, indices: Any, axis: int | None = None, **options: Any) -> Self:
        return self._call(np.take, indices, axis, **options)

    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Self:
        return self._call(np.diagonal, offset, axis1, axis2)

    def trace(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Self:
        return self._call(np.trace, offset, axis1, axis2)

    def dot(self, other: Tensor) -> Self:
        return self._call(np.dot, other)

    def clip(self, min: Tensor = None, max: Tensor = None) -> Self:
        return self._call(np.clip, min, max)

    def round(self, decimals: int = 0) -> Self:
        return self._call(np.round, decimals)

    def sum(self, axis: Axis = None, **options: Any) -> Self:
        return self._call(np.sum, axis, **options)

    def mean(self, axis: Axis = None, **options: Any) -> Self:
        return self._call(np.mean, axis, **options)

    def prod(self, axis: Axis = None, **options: Any) -> Self:
        return self._call(np.prod, axis, **options)

    def max(self, axis: Axis = None, **options: Any) -> Self:
        return self._call(np.max, axis, **options)

    def min(self, axis: Axis = None, **options: Any) -> Self:
        return self._call(np.min, axis, **options)

    def var(self, axis: Axis = None, **options: Any) -> Self:
        return self._call(np.var, axis, **options)

    def std(self, axis: Axis = None, **options: Any) -> Self:
        return self._call(np.std, axis, **options)

    def cumsum(self, axis: int | None = None, **options: Any) -> Self:
        return self._call(np.cumsum, axis, **options)

    def cumprod(self, axis: int | None = None, **options: Any) -> Self:
        return self._call(np.cumprod, axis, **options)

    def argmax(self, axis: Axis = None, **options: Any) -> Any:
        return self._call(np.argmax, axis, **options)

    def argmin(self, axis: Axis = None, **options: Any) -> Any:
        return self._call(np.argmin, axis, **options)

    def any(self, axis: Axis = None, **options: Any) -> Any:
        return self._call(np.any, axis, **options)

    def all(self, axis: Axis = None, **options: Any) -> Any:
        return self._call(np.all, axis, **options)

    def argsort(self, axis: int | None = -1, **options: Any) -> Any:
        return self._call(np.argsort, axis, **options)

    def exp(self) -> Self:
        return self._call(np.exp)

    def log(self) -> Self:
        return self._call(np.log)

    def tanh(self) -> Self:
        return self._call(np.tanh)

    def sqrt(self) -> Self:
        return self._call(np.sqrt)

    def relu(self) -> Self:
        return cast("Self", TABLE["relu"](self))

    def sigmoid(self) -> Self:
        return cast("Self", TABLE["sigmoid"](self))
