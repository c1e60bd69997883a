"""Models that are a list of layers."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike

from chaingrad.core.arrays import Tensor
from chaingrad.core.ownership import data_of, replace_data
from chaingrad.files import PathLike
from chaingrad.nn.architecture import MODELS
from chaingrad.nn.layers import Activation, Dense, Weighted, as_activation, name_of
from chaingrad.nn.model import Model
from chaingrad.nn.module import Module
from chaingrad.nn.normalization import Normalization
from chaingrad.nn.saving import rebuild


class Sequential(Model):
    """Applies `layers` in order. A layer is a Module, a function or an activation's name.

    `seed` fixes shuffling and dropout, and the weights of each layer that has no seed of its
    own and has not been changed or trained. Norms take the other layers' dtype.

    Examples:
        >>> model = nn.Sequential([nn.Dense(4, 8, "relu"), nn.Dropout(0.1), nn.Dense(8, 2)], seed=0)
        >>> model.predict(np.ones((5, 4))).shape
        (5, 2)
    """

    def __init__(
        self, layers: Iterable[Callable[[Any], Any] | str], *, seed: int | None = None
    ) -> None:
        if callable(layers):
            raise TypeError("Sequential takes a list of layers: nn.Sequential([first, second]).")
        self.layers: list[Any] = [as_activation(layer) for layer in layers]
        modules = [module for _, module in self.named_modules()]
        weighted = [module for module in modules if isinstance(module, Weighted)]
        if weighted and all(layer.weight.dtype == np.float32 for layer in weighted):
            for norm in modules:
                for value in norm.named_state().values() if isinstance(norm, Normalization) else ():
                    replace_data(value, data_of(value).astype(np.float32))
        if seed is not None:
            rng = np.random.default_rng(seed)
            for layer in weighted:
                layer._initialize(rng)
            self._seed_all(rng)

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = layer(x)
        return x

    def __repr__(self) -> str:
        parts = [repr(x) if isinstance(x, Module) else name_of(x) for x in self.layers]
        return f"{type(self).__name__}([{', '.join(parts)}])"


class MLP(Sequential):
    """Dense layers of the given sizes, with `activation` between them and `output` at the end.

    Examples:
        >>> nn.MLP([1, 12, 1], "sigmoid", "sigmoid")
        MLP([Dense(1 -> 12), Dense(12 -> 1)])
    """

    layers: list[Dense]

    def __init__(
        self,
        sizes: Iterable[int],
        activation: Activation = "relu",
        output: Activation = None,
        *,
        seed: int | None = None,
        dtype: DTypeLike = np.float64,
    ) -> None:
        sizes = list(sizes)
        if len(sizes) < 2:
            raise ValueError(f"MLP needs at least an input and an output size, but got {sizes}.")
        activations = [activation] * (len(sizes) - 2) + [output]
        rng = np.random.default_rng(seed)
        pairs = zip(itertools.pairwise(sizes), activations)
        super().__init__([Dense(*pair, f, seed=rng, dtype=dtype) for pair, f in pairs])
        self._seed_all(rng)


MODELS.update(Sequential=Sequential, MLP=MLP)


def load(path: PathLike) -> Sequential:
    """The model that `save` wrote, in eval mode.

    Examples:
        >>> nn.MLP([2, 3]).save("model.safetensors")
        >>> nn.load("model.safetensors")
        MLP([Dense(2 -> 3)])
    """
    model, fitted = rebuild(path)
    model._fitted = fitted
    return cast("Sequential", model.eval())
