"""A model of built-in layers as JSON, and back. Nothing in a file is ever run."""

import json
from typing import Any

import numpy as np

from chaingrad.core.arrays import FLOATS
from chaingrad.core.value import Value, constant
from chaingrad.nn import checks
from chaingrad.nn.layers import ACTIVATIONS, Affine, Weighted
from chaingrad.nn.module import Module, contents
from chaingrad.nn.registry import LAYERS

MODELS: dict[str, type[Any]] = {}  # those that are a list of layers, by name


def describe(layer: Any) -> dict[str, Any] | None:
    """A layer's or a model's type and settings, or None if any part of it is a user's."""
    if name := next((name for name, f in ACTIVATIONS.items() if f is layer), None):
        return {"type": "activation", "name": name}
    kind = type(layer)
    if (kind not in LAYERS and kind not in MODELS.values()) or "forward" in vars(layer):
        return None
    if kind in MODELS.values():
        layers = list(map(describe, layer.layers))
        return None if None in layers else {"type": kind.__name__, "layers": layers}
    settings = {setting: getattr(layer, setting) for setting in LAYERS[kind].settings}
    if isinstance(layer, Affine):
        activation = layer.activation and describe(layer.activation)
        if layer.activation is not None and (activation or {}).get("type") != "activation":
            return None
        settings |= {
            "activation": activation and activation["name"],
            "bias": layer.bias is not None,
        }
    return {"type": kind.__name__, **settings}


def second_places(model: Module) -> dict[str, str]:
    """Each further place of a shared layer or Value, with its first."""
    first: dict[int, str] = {}
    places = [(name, x) for name, x, _ in contents(model) if isinstance(x, Module | Value)]
    return {
        name: first[id(x)]
        for name, x in [("", model), *places]
        if first.setdefault(id(x), name) != name
    }


def _counts(setting: Any, name: str) -> tuple[int, ...]:
    return tuple([checks.count(n, name) for n in (setting if type(setting) is list else [setting])])


class Builder:
    """Makes the model that metadata describes out of the tensors given, and allocates no other."""

    def __init__(self, tensors: dict[str, Any], metadata: dict[str, str]) -> None:
        description, shared, self._frozen = (
            json.loads(metadata[key]) for key in ("architecture", "shared", "frozen")
        )
        self._tensors, self._shared = tensors, dict(shared)
        self._made: dict[str, Module | Value] = {}
        self.model = self._layer(description, "")
        if type(self.model) not in MODELS.values():
            raise ValueError("it describes a layer, not a model")
        for place, first in self._shared.items():  # such as `model.head = model.layers[-1]`
            owner, _, name = place.rpartition(".")
            module = self._made.get(owner)
            if not isinstance(module, Module) or hasattr(module, name) or name[:1] in "_":
                raise ValueError(f"{place} is no place for a shared layer or tensor")
            setattr(module, name, self._made[first])
        if extra := tensors.keys() - self._made.keys():
            raise ValueError(f"the model has no {min(extra)}")

    def _layer(self, description: dict[str, Any], place: str) -> Any:
        settings, prefix = dict(description), place and f"{place}."
        name = settings.pop("type")
        if name == "activation":
            return ACTIVATIONS[settings["name"]]
        if place in self._shared:
            layer = self._made[self._shared.pop(place)]
            if type(layer).__name__ != name:
                raise ValueError(f"{place} is a {name}, but is shared with something else")
        elif name in MODELS:
            layer = object.__new__(MODELS[name])
            parts = enumerate(settings["layers"])
            layer.layers = [self._layer(part, f"{prefix}layers.{i}") for i, part in parts]
        else:
            kind = {kind.__name__: kind for kind in LAYERS}[name]
            tensors = LAYERS[kind].tensors
            sizes = {
                key: _counts(settings[key], key) for shape in tensors.values() for key in shape
            }
            seed = {"seed": 0} if issubclass(kind, Weighted) else {}
            layer = kind(**settings | dict.fromkeys(sizes, 1), **seed)
            for key, counts in sizes.items():
                if len(counts) != np.size(getattr(layer, key)):
                    raise ValueError(f"{key} cannot be {settings[key]}")
                setattr(layer, key, counts if len(counts) > 1 else counts[0])
            for slot, shape in tensors.items():
                if getattr(layer, slot) is not None:
                    lengths = [n for key in shape for n in sizes[key]]
                    setattr(layer, slot, self._value(prefix + slot, lengths))
        return self._made.setdefault(place, layer)

    def _value(self, place: str, shape: list[int]) -> Any:
        if place in self._shared:
            value: Any = self._made[self._shared.pop(place)]
        elif place in self._tensors:
            value = self._made[place] = constant(self._tensors[place])
            value.name, value.requires_grad = place.rpartition(".")[2], place not in self._frozen
        else:
            raise ValueError(f"{place} is missing")
        if value.shape != tuple(shape) or value.dtype not in FLOATS:
            raise ValueError(
                f"{place} is {value.dtype} {value.shape}, not floats of shape {tuple(shape)}"
            )
        return value
