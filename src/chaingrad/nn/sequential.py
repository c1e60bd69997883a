"""Models that are a list of layers."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from chaingrad.core.arrays import Tensor
from chaingrad.nn.layers import ACTIVATIONS, Activation, Dense, Dropout, as_activation, name_of
from chaingrad.nn.model import Model
from chaingrad.nn.module import Module
from chaingrad.nn.normalization import BatchNorm, LayerNorm, Normalization


class Sequential(Model):
    """Applies `layers` in order. A layer is a Module, a function or an activation's name.

    `seed` fixes shuffling and dropout, and the weights of each Dense layer that has no seed of
    its own and has not been changed or trained. Norms take the Dense layers' dtype.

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
        dense = [module for module in modules if isinstance(module, Dense)]
        if dense and all(layer.weight.dtype == np.float32 for layer in dense):
            for norm in modules:
                for value in norm.named_state().values() if isinstance(norm, Normalization) else ():
                    value._replace(value._array.astype(np.float32))
        if seed is not None:
            rng = np.random.default_rng(seed)
            for layer in dense:
                layer._initialize(rng)
            self._seed_all(rng)

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = layer(x)
        return x

    def __repr__(self) -> str:
        parts = [repr(x) if isinstance(x, Module) else name_of(x) for x in self.layers]
        return f"{type(self).__name__}([{', '.join(parts)}])"

    def _architecture(self) -> Any:
        layers = list(map(_describe, self.layers))
        if type(self) not in (Sequential, MLP) or "forward" in vars(self) or None in layers:
            return None
        return {"type": type(self).__name__, "layers": layers}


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


def _describe(layer: Any) -> dict[str, Any] | None:
    """A layer's type and settings as JSON, or None if it is a user's."""
    kind = type(layer)
    if isinstance(layer, Model):
        description: dict[str, Any] | None = layer._architecture()
        return description
    if name := next((name for name, f in ACTIVATIONS.items() if f is layer), None):
        return {"type": "activation", "name": name}
    if kind not in _SETTINGS or "forward" in vars(layer):
        return None
    settings = {setting: getattr(layer, setting) for setting in _SETTINGS[kind]}
    if kind is Dense:
        activation = layer.activation and _describe(layer.activation)
        if layer.activation is not None and (activation or {}).get("type") != "activation":
            return None
        settings |= {
            "activation": activation and activation["name"],
            "bias": layer.bias is not None,
        }
    return {"type": kind.__name__, **settings}


_SETTINGS = {
    Dense: ("n_in", "n_out"),
    Dropout: ("rate",),
    LayerNorm: ("n", "eps"),
    BatchNorm: ("n", "momentum", "eps"),
}
