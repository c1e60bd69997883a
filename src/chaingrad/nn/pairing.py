"""A target for a user's loss or metric that pairs `(n,)` with `(n, 1)`, and makes no n² pairs."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from chaingrad.core.arrays import Settings, Tensor
from chaingrad.core.expansion import Expanding, unwrapped
from chaingrad.core.record import Kind, Record


class Target(Expanding):
    """Its `note` is the shape to pair with. It is None once the user has chosen another shape."""

    __slots__ = ()

    def _apply(self, op: Record, inputs: Sequence[Tensor], settings: Settings) -> Tensor:
        broadcasts = op.kind in (Kind.ELEMENTWISE, Kind.COMPOSITE, Kind.OPAQUE)
        return self._run(lambda *xs: op(*xs, **settings), inputs, broadcasts)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if "out" in kwargs:
            kwargs["out"] = tuple(map(unwrapped, kwargs["out"]))
        broadcasts = method == "__call__" and ufunc.signature is None
        return self._run(lambda *xs: getattr(ufunc, method)(*xs, **kwargs), inputs, broadcasts)

    def __index__(self) -> int:
        return self.inner.__index__()  # type: ignore[no-any-return]

    def _run(self, function: Callable[..., Any], inputs: Sequence[Any], broadcasts: bool) -> Any:
        others = {np.shape(x) for x in inputs if type(x) is not Target} - {()}
        pairs = [broadcasts and type(x) is Target and x.note in others for x in inputs]
        result = function(
            *[x.inner.reshape(x.note) if pair else unwrapped(x) for x, pair in zip(inputs, pairs)]
        )
        if (
            type(result) is not np.ndarray
            or not result.ndim
            or (others and result.shape != self.shape)
        ):
            return result
        return Target(result, self.note if result.shape == self.shape else None)


def pairing(measure: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def paired(prediction: Tensor, target: Tensor) -> Any:
        shape = np.shape(prediction)
        if (*shape, 1) == target.shape or shape == (*target.shape, 1):
            target = Target(target, shape)
        return unwrapped(measure(prediction, target))

    return paired
