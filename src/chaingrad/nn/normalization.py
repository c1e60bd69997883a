"""LayerNorm and BatchNorm. Features are on the last axis."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from chaingrad.core.arrays import Shape, Tensor
from chaingrad.core.modes import no_grad
from chaingrad.core.ownership import data_of
from chaingrad.core.structure import cast
from chaingrad.core.value import Value
from chaingrad.nn import checks
from chaingrad.nn.layers import features
from chaingrad.nn.module import Module
from chaingrad.nn.registry import layer
from chaingrad.tracing.tape import tape_of


class Normalization(Module):
    """Standardises its input, then applies a learned `weight` and `bias` per feature."""

    def __init__(self, n: int, eps: float = 1e-5, *, dtype: DTypeLike = np.float64) -> None:
        self.n, self.eps = checks.count(n, "n"), checks.number(eps, "eps")
        self.weight = Value(np.ones(self.n, checks.float_dtype(dtype)), name="weight")
        self.bias = Value(np.zeros(self.n, self.weight.dtype), name="bias")

    def _scaled(self, centered: Tensor, variance: Tensor) -> Tensor:
        weight, bias = (cast(p, centered.dtype) for p in (self.weight, self.bias))
        return centered / np.sqrt(variance + self.eps) * weight + bias

    def _title(self) -> str:
        return f"{type(self).__name__}({self.n})"


def _moments(x: Tensor, axes: Shape) -> tuple[Tensor, Tensor, Tensor]:
    mean = x.mean(axes, keepdims=True)
    centered = x - mean
    return mean, centered, np.square(centered).mean(axes, keepdims=True)


@layer("n", "eps", weight=("n",), bias=("n",))
class LayerNorm(Normalization):
    """Standardises each sample over its `n` features.

    Examples:
        >>> nn.LayerNorm(2)([[1.0, 5.0]]).data.round(3)
        array([[-1.,  1.]])
    """

    def forward(self, x: Tensor) -> Tensor:
        x = features(self, x, self.n)
        return self._scaled(*_moments(x, (x.ndim - 1,))[1:])


@layer("n", "momentum", "eps", weight=("n",), bias=("n",), running_mean=("n",), running_var=("n",))
class BatchNorm(Normalization):
    """Standardises each of `n` features over the batch, and keeps running statistics.

    Those stand in for the batch's in eval mode, and for a batch of one, which has no variance.

    Examples:
        >>> nn.BatchNorm(1)([[1.0], [5.0]]).data.round(3)
        array([[-1.],
               [ 1.]])
    """

    def __init__(
        self, n: int, *, momentum: float = 0.1, eps: float = 1e-5, dtype: DTypeLike = np.float64
    ) -> None:
        super().__init__(n, eps, dtype=dtype)
        self.momentum = checks.number(momentum, "momentum", below=np.nextafter(1, 2))
        self.running_mean = Value(
            np.zeros_like(self.bias), name="running_mean", requires_grad=False
        )
        self.running_var = Value(np.ones_like(self.bias), name="running_var", requires_grad=False)

    def forward(self, x: Tensor) -> Tensor:
        x = features(self, x, self.n)
        samples = x.size // self.n
        if not self.training or samples < 2:
            mean, variance = (self._read(s, x) for s in (self.running_mean, self.running_var))
            return self._scaled(x - mean, variance)
        mean, centered, variance = _moments(x, tuple(range(x.ndim - 1)))
        with no_grad():
            unbiased = variance * (samples / (samples - 1))
            for running, seen in ((self.running_mean, mean), (self.running_var, unbiased)):
                running.data = (1 - self.momentum) * running + self.momentum * seen.ravel()
        return self._scaled(centered, variance)

    def _read(self, statistic: Value, x: Any) -> Tensor:
        plain = not isinstance(self.weight, Value) and tape_of([x]) is None
        return cast(data_of(statistic) if plain else statistic, x.dtype)
