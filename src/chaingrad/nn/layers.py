"""Perceptron, Dense, Embedding and Dropout."""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from chaingrad.core.arithmetic import gate
from chaingrad.core.arrays import Array, DType, Shape, Tensor, as_array, float_type
from chaingrad.core.ownership import data_of
from chaingrad.core.record import StandIn
from chaingrad.core.structure import cast
from chaingrad.core.value import Value
from chaingrad.nn import checks
from chaingrad.nn.labels import are_indices
from chaingrad.nn.module import Module
from chaingrad.nn.registry import layer
from chaingrad.ops.activations import gelu, identity, leaky_relu, relu, sigmoid, softplus, step
from chaingrad.ops.composing import Check
from chaingrad.ops.probabilities import log_softmax, softmax
from chaingrad.ops.products import affine, linear
from chaingrad.tracing.tape import tape_of

Activation: TypeAlias = str | Callable[[Any], Any] | None
Init: TypeAlias = "str | Callable[[np.random.Generator, Any], ArrayLike] | None"

_FUNCTIONS: list[Any] = [
    identity, step, sigmoid, np.tanh, relu, leaky_relu, gelu, softplus, softmax, log_softmax
]  # fmt: skip
ACTIVATIONS: dict[str, Callable[[Any], Any]] = {f.__name__: f for f in _FUNCTIONS}
ACTIVATIONS["linear"] = identity
_RECTIFIERS = (relu, leaky_relu, gelu, softplus)


def _glorot(rng: np.random.Generator, shape: Shape) -> Array:
    limit = math.sqrt(6 / (math.prod(shape[:-2]) * sum(shape[-2:])))
    return rng.uniform(-limit, limit, shape)


def _he(rng: np.random.Generator, shape: Shape) -> Array:
    return rng.normal(0, math.sqrt(2 / math.prod(shape[:-1])), shape)


def _standard_normal(rng: np.random.Generator, shape: Shape) -> Array:
    return rng.standard_normal(shape)


INITS = {"glorot": _glorot, "he": _he, "zeros": lambda rng, shape: np.zeros(shape)}


def as_activation(activation: str | Callable[[Any], Any]) -> Callable[[Any], Any]:
    return (
        activation if callable(activation) else checks.choice(activation, ACTIVATIONS, "activation")
    )


def name_of(function: Any) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def layer_input(x: Any, name: str) -> Tensor:
    return x if isinstance(x, StandIn) else as_array(x, name)


def features(owner: Module, x: Any, count: int, dtype: DType | None = None) -> Tensor:
    """A layer's input, checked to have `count` features on its last axis."""
    data = data_of(x)
    if type(data) is np.ndarray and data.dtype is dtype and data.ndim and data.shape[-1] == count:
        return x
    if not isinstance(x, StandIn):
        if type(x) is list and any(isinstance(item, StandIn) for item in x):
            x = np.stack(x)
        else:
            x = as_array(x, type(owner).__name__)
    if x.shape[-1:] != (count,):
        if count != 1 or x.ndim > 1:
            raise ValueError(
                f"{owner._title()} expects {count} features per sample, but x has shape {x.shape}."
            )
        x = x.reshape(*x.shape, 1)
    return cast(x, float_type(x.dtype) if dtype is None else dtype)


class Perceptron(Module):
    """Gives 1 where `x @ weights > threshold`, and otherwise 0.

    Examples:
        >>> nn.Perceptron([0.5, 0.5], 0.7)([[0, 1], [1, 1]]).data
        array([0., 1.])
    """

    def __init__(self, weights: ArrayLike, threshold: float) -> None:
        self.weights = Value(weights, name="w")
        self.threshold = Value(threshold, name="θ", latex=r"\theta")
        if self.weights.ndim != 1 or self.threshold.ndim:
            raise ValueError(
                "Perceptron needs a vector of weights and one threshold, but got shapes "
                f"{self.weights.shape} and {self.threshold.shape}."
            )

    def forward(self, x: Tensor) -> Tensor:
        x = features(self, x, len(self.weights), self.weights.dtype)
        return step(x @ self.weights - self.threshold)


class Weighted(Module):
    """A layer whose `weight` is drawn at random."""

    def __init__(self, shape: Shape, draw: Callable[..., Any], seed: Any, dtype: DTypeLike) -> None:
        self.weight = Value(np.zeros(shape, checks.float_dtype(dtype)), name="weight")
        self.weight.data = draw(np.random.default_rng(seed), shape)
        # Lets a seeded model draw again, unless these weights were seeded or have been changed.
        self._drawn = _Draw(draw, self.weight) if seed is None else None

    def _initialize(self, rng: np.random.Generator) -> None:
        if self._drawn is not None and self._drawn.checksum == _checksum(self.weight):
            self.weight.data = self._drawn.draw(rng, self.weight.shape)
        self._drawn = None

    def __getstate__(self) -> dict[str, Any]:
        # A user's init is often a lambda, which cannot be pickled and has done its work.
        custom = self._drawn and self._drawn.draw not in (_glorot, _he, _standard_normal)
        return {**vars(self), "_drawn": None} if custom else vars(self)


class Affine(Weighted):
    """A weight whose last axes are `(n_in, n_out)`, a bias and an activation."""

    def __init__(
        self,
        window: Shape,
        n_in: int,
        n_out: int,
        activation: Activation,
        bias: bool,
        init: Init,
        seed: int | np.random.Generator | None,
        dtype: DTypeLike,
    ) -> None:
        self.n_in, self.n_out = checks.count(n_in, "n_in"), checks.count(n_out, "n_out")
        self.activation = None if activation is None else as_activation(activation)
        if init is None:
            init = "he" if self.activation in _RECTIFIERS else "glorot"
        draw = init if callable(init) else checks.choice(init, INITS, "init")
        super().__init__((*window, self.n_in, self.n_out), draw, seed, dtype)
        self.bias = Value(np.zeros(self.n_out, self.weight.dtype), name="bias") if bias else None

    def _weighted(self, x: Tensor, matrix: Tensor) -> Tensor:
        return linear(x, matrix) if self.bias is None else affine(x, matrix, self.bias)

    def _activated(self, a: Tensor) -> Tensor:
        return a if self.activation is None else self.activation(a)


@layer("n_in", "n_out", weight=("n_in", "n_out"), bias=("n_out",))
class Dense(Affine):
    """`activation(x @ weight + bias)`, with `weight` of shape `(n_in, n_out)`.

    Args:
        n_in: Features per sample.
        n_out: Units.
        activation: A function, or the name of one of chaingrad's, or "tanh".
        bias: Whether to add one. It starts at zero.
        init: "glorot" (uniform), "he" (normal), "zeros" or `init(rng, shape)`. By default He
            for ReLU and its relatives, and otherwise Glorot.
        seed: Fixes the first weights.
        dtype: float64 or float32. Inputs are cast to it.

    Examples:
        >>> nn.Dense(4, 8, "relu")(np.ones((32, 4))).shape
        (32, 8)
    """

    def __init__(
        self,
        n_in: int,
        n_out: int,
        activation: Activation = None,
        *,
        bias: bool = True,
        init: Init = None,
        seed: int | np.random.Generator | None = None,
        dtype: DTypeLike = np.float64,
    ) -> None:
        super().__init__((), n_in, n_out, activation, bias, init, seed, dtype)

    def forward(self, x: Tensor) -> Tensor:
        x = features(self, x, self.n_in, self.weight.dtype)
        return self._activated(self._weighted(x, self.weight))

    def _title(self) -> str:
        return f"{type(self).__name__}({self.n_in} -> {self.n_out})"


_row_numbers = Check(
    "indices",
    are_indices,
    lambda x, n: IndexError(
        f"The index {x[~are_indices(x, n)][0]} is out of range: an Embedding of {n} rows takes the "
        f"whole numbers from 0 to {n - 1}."
    ),
)


@layer("n", "dim", weight=("n", "dim"))
class Embedding(Weighted):
    """A learned row of `dim` numbers for each index below `n`. They start standard normal.

    Examples:
        >>> nn.Embedding(100, 8)([[3, 1, 4], [1, 5, 9]]).shape
        (2, 3, 8)
    """

    def __init__(
        self,
        n: int,
        dim: int,
        *,
        seed: int | np.random.Generator | None = None,
        dtype: DTypeLike = np.float64,
    ) -> None:
        self.n, self.dim = checks.count(n, "n"), checks.count(dim, "dim")
        super().__init__((self.n, self.dim), _standard_normal, seed, dtype)

    def forward(self, x: Tensor) -> Tensor:
        x = layer_input(x, "Embedding")
        return np.take(self.weight, _row_numbers(x, n=self.n).astype(np.intp), 0)

    def _title(self) -> str:
        return f"{type(self).__name__}({self.n} -> {self.dim})"


class _Draw:
    def __init__(self, draw: Callable[..., Any], weight: Value) -> None:
        self.draw, self.checksum = draw, _checksum(weight)


def _checksum(weight: Value) -> int:
    return zlib.crc32(np.ascontiguousarray(data_of(weight)).data)


@layer("rate")
class Dropout(Module):
    """In training, zeroes each element with probability `rate` and scales up the rest.

    Examples:
        >>> nn.Dropout(0.5).eval()(np.ones(3))
        array([1., 1., 1.])
    """

    def __init__(self, rate: float) -> None:
        self.rate = checks.number(rate, "Dropout's rate", below=1)
        self._rng = np.random.default_rng()

    def forward(self, x: Tensor) -> Tensor:
        x = layer_input(x, "Dropout")
        if not self.training or not self.rate:
            return x
        shape, tape = x.shape, tape_of([x])
        if tape is None:
            noise = self._rng.random(shape)
        else:
            noise = tape.draw(lambda: self._rng.random(shape)[()], np.ones(shape)[()], self._rng)
        return gate(x, noise >= self.rate) / (1 - self.rate)

    def _title(self) -> str:
        return f"{type(self).__name__}({self.rate:g})"

    def _seed(self, rng: np.random.Generator) -> None:
        self._rng = rng
