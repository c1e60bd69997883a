"""Building a model from a saved architecture. Nothing in the file is ever run."""

import json
from typing import Any

import numpy as np

from chaingrad.core.arrays import FLOATS
from chaingrad.files import PathLike
from chaingrad.nn import weights
from chaingrad.nn.layers import ACTIVATIONS, Dense, Dropout
from chaingrad.nn.normalization import BatchNorm, LayerNorm
from chaingrad.nn.sequential import MLP, Sequential

_LAYERS: dict[str, Any] = {kind.__name__: kind for kind in (Dense, Dropout, LayerNorm, BatchNorm)}
_MODELS = {kind.__name__: kind for kind in (Sequential, MLP)}


def load(path: PathLike) -> Sequential:
    """The model that `save` wrote, in eval mode.

    Examples:
        >>> nn.MLP([2, 3]).save("model.safetensors")
        >>> nn.load("model.safetensors")
        MLP([Dense(2 -> 3)])
    """
    saved = weights.read(path)
    if saved.metadata.get("architecture") == "null":
        raise ValueError(
            f"{path} holds a model with a user-written layer or activation, which a file cannot "
            "rebuild. Make the model in code, then call model.load_weights(path)."
        )
    try:
        architecture, shared, frozen = (
            json.loads(saved.metadata[key]) for key in ("architecture", "shared", "frozen")
        )
        model = _build(architecture, max([t.size for t in saved.tensors.values()], default=0))
        if not isinstance(model, Sequential):
            raise ValueError("it describes a layer, not a model")
        for place, first in shared.items():
            container, key = _locate(model, place)
            first_container, first_key = _locate(model, first)
            container[key] = first_container[first_key]
        for name, value in model.named_state().items():
            value.requires_grad = name not in frozen
            if name in saved.tensors and saved.tensors[name].dtype in FLOATS:
                value._replace(np.empty(value.shape, saved.tensors[name].dtype))
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise ValueError(f"The architecture in {path} is damaged: {error!r}") from error
    weights.restore(model, saved, path)
    return model.eval()


def _build(description: dict[str, Any], largest: int) -> Any:
    settings = dict(description)
    kind = settings.pop("type")
    if kind == "activation":
        return ACTIVATIONS[settings["name"]]
    if kind in _MODELS:
        model = object.__new__(_MODELS[kind])
        Sequential.__init__(model, [_build(layer, largest) for layer in settings["layers"]])
        return model
    if (
        int(settings.get("n_in", 0)) * int(settings.get("n_out", 0)) + int(settings.get("n", 0))
        > largest
    ):
        raise ValueError(f"its {kind} is larger than any tensor in the file")
    return _LAYERS[kind](**settings, **({"init": "zeros", "seed": 0} if kind == "Dense" else {}))


def _locate(model: Sequential, name: str) -> tuple[Any, Any]:
    """The list or attribute table that holds `name`, and the key in it."""
    container, key = [model], 0
    for part in name.split("."):
        item: Any = container[key]
        container, key = (item, int(part)) if isinstance(item, list) else (vars(item), part)  # type: ignore[assignment]
    return container, key
