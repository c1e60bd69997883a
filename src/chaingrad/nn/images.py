"""Conv2D, pooling and Flatten. Images are (batch, height, width, channels)."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from chaingrad.core.arithmetic import add
from chaingrad.core.arrays import Shape, Tensor, float_type
from chaingrad.core.indexing import Patch, scatter_patches
from chaingrad.core.structure import cast, reshape
from chaingrad.nn import checks
from chaingrad.nn.layers import Activation, Affine, Init, layer_input
from chaingrad.nn.module import Module
from chaingrad.nn.registry import layer
from chaingrad.ops.composing import along
from chaingrad.ops.windows import first_maximum, nth_of_each, windows

Pair: TypeAlias = int | tuple[int, int]


def _pair(value: Any, name: str, least: int = 1) -> tuple[int, int]:
    first, second = value if isinstance(value, tuple | list) and len(value) == 2 else (value, value)
    return checks.count(first, name, least), checks.count(second, name, least)


def _images(owner: Module, x: Any, channels: int | None = None) -> Tensor:
    x = layer_input(x, type(owner).__name__)
    if x.ndim != 4 or channels not in (None, x.shape[-1]):
        advice = ""
        if x.ndim == 4 and x.shape[1] == channels:
            advice = " Its channels come first: pass x.transpose(0, 2, 3, 1)."
        elif x.ndim == 3:
            advice = " Add the channels' axis with x[..., None], or the batch's with x[None]."
        raise ValueError(
            f"{owner._title()} expects images of shape (batch, height, width, "
            f"{channels or 'channels'}), but x has shape {x.shape}.{advice}"
        )
    return x


def _check_fit(owner: Module, shape: Shape, size: Shape) -> None:
    if shape[1] < size[0] or shape[2] < size[1]:
        raise ValueError(
            f"{owner._title()} has a window of {size[0]} × {size[1]}, but its images are only "
            f"{shape[1]} × {shape[2]}."
        )


@layer(
    "n_in", "n_out", "kernel_size", "stride", "padding",
    weight=("kernel_size", "n_in", "n_out"), bias=("n_out",),
)  # fmt: skip
class Conv2D(Affine):
    """A filter per output channel, slid over the image. `weight` is (height, width, n_in, n_out).

    Args:
        n_in: Channels in.
        n_out: Channels out.
        kernel_size: A number, or (height, width).
        activation: As for Dense, and so are `bias`, `init`, `seed` and `dtype`.
        stride: A number, or (down, across).
        padding: "valid" for none, "same" for an output of the size divided by the stride, or a
            number of zeros on each side.

    Examples:
        >>> nn.Conv2D(1, 8, 3, "relu", padding="same")(np.ones((32, 28, 28, 1))).shape
        (32, 28, 28, 8)
    """

    def __init__(
        self,
        n_in: int,
        n_out: int,
        kernel_size: Pair,
        activation: Activation = None,
        *,
        stride: Pair = 1,
        padding: str | Pair = "valid",
        bias: bool = True,
        init: Init = None,
        seed: int | np.random.Generator | None = None,
        dtype: DTypeLike = np.float64,
    ) -> None:
        self.kernel_size, self.stride = _pair(kernel_size, "kernel_size"), _pair(stride, "stride")
        words = {word: word for word in ("valid", "same")}
        is_word = isinstance(padding, str)
        self.padding = (
            checks.choice(padding, words, "padding") if is_word else _pair(padding, "padding", 0)
        )
        super().__init__(self.kernel_size, n_in, n_out, activation, bias, init, seed, dtype)

    def forward(self, x: Tensor) -> Tensor:
        x = self._padded(cast(_images(self, x, self.n_in), self.weight.dtype))
        _check_fit(self, x.shape, self.kernel_size)
        patches = windows(x, size=self.kernel_size, stride=self.stride)
        *places, length = patches.shape
        rows = reshape(patches, shape=(math.prod(places), length))
        a = self._weighted(rows, reshape(self.weight, shape=(length, self.n_out)))
        return self._activated(reshape(a, shape=(*places, self.n_out)))

    def _padded(self, x: Tensor) -> Tensor:
        if self.padding == "valid":
            return x
        lengths = x.shape[1:3]
        if self.padding == "same":  # an odd one goes at the end, as in Keras and PyTorch
            steps = zip(lengths, self.kernel_size, self.stride)
            added = [max((-(-n // stride) - 1) * stride + size - n, 0) for n, size, stride in steps]
        else:
            added = [2 * int(side) for side in self.padding]
        inside = [slice(more // 2, more // 2 + n) for n, more in zip(lengths, added)]
        shape = (len(x), lengths[0] + added[0], lengths[1] + added[1], self.n_in)
        return scatter_patches(shape, [Patch(x, (slice(None), *inside))])

    def _title(self) -> str:
        height, width = self.kernel_size
        return f"{type(self).__name__}({self.n_in} -> {self.n_out}, {height} × {width})"


class Pool2D(Module):
    def __init__(self, size: Pair = 2, stride: Pair | None = None) -> None:
        self.size = _pair(size, "size")
        self.stride = self.size if stride is None else _pair(stride, "stride")

    def _pooled(self, x: Any, combine: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        """Across and then down, which takes far fewer passes than whole windows would."""
        x = _images(self, x)
        x = cast(x, float_type(x.dtype))
        _check_fit(self, x.shape, self.size)
        for axis in (2, 1):
            window = x.shape[axis], self.size[axis - 1], self.stride[axis - 1]
            parts = [x[along(axis, nth_of_each(i, *window))] for i in range(window[1])]
            x = functools.reduce(combine, parts)
        return x

    def _title(self) -> str:
        return f"{type(self).__name__}({self.size[0]} × {self.size[1]})"


@layer("size", "stride")
class MaxPool2D(Pool2D):
    """The largest of each window, per channel. `stride` is by default the window's `size`.

    Examples:
        >>> nn.MaxPool2D()(np.arange(4).reshape(1, 2, 2, 1))
        array([[[[3.]]]])
    """

    def forward(self, x: Tensor) -> Tensor:
        return self._pooled(x, first_maximum)


@layer("size", "stride")
class AvgPool2D(Pool2D):
    """The mean of each window, per channel. `stride` is by default the window's `size`.

    Examples:
        >>> nn.AvgPool2D()(np.arange(4).reshape(1, 2, 2, 1))
        array([[[[1.5]]]])
    """

    def forward(self, x: Tensor) -> Tensor:
        return self._pooled(x, add) / math.prod(self.size)


@layer()
class Flatten(Module):
    """Each sample as one row.

    Examples:
        >>> nn.Flatten()(np.ones((32, 4, 4, 8))).shape
        (32, 128)
    """

    def forward(self, x: Tensor) -> Tensor:
        x = layer_input(x, "Flatten")
        if not x.ndim:
            raise ValueError("Flatten expects a batch of samples, but x is one number.")
        return x.reshape(x.shape[0], math.prod(x.shape[1:]))
