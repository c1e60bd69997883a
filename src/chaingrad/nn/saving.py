"""Models on disk: a safetensors file with chaingrad's metadata."""

import json
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from chaingrad.core.arrays import Array, as_floats
from chaingrad.core.ownership import data_of, replace_data
from chaingrad.core.value import Value
from chaingrad.files import PathLike, write_atomically
from chaingrad.nn.architecture import Builder, describe, second_places
from chaingrad.nn.data import Fitted
from chaingrad.nn.module import Module, distinct, make_trainable, replace_state
from chaingrad.nn.registry import LAYERS

FORMAT, VERSION = "chaingrad", 1
_DAMAGE = (ValueError, TypeError, LookupError, AttributeError, RecursionError)


class Saved(NamedTuple):
    tensors: dict[str, Array]
    metadata: dict[str, str]

    def checksum(self) -> str:
        described = [sorted((k, v) for k, v in self.metadata.items() if k != "checksum")]
        total = zlib.crc32(json.dumps([*described, sorted(self.tensors)]).encode())
        for _, tensor in sorted(self.tensors.items()):
            total = zlib.crc32(tensor.reshape(-1).view(np.uint8).data, total)
        return f"{total:08x}"

    def verified(self, path: PathLike) -> Fitted:
        """What the file knows of the data, once its checksum holds. An older one has none."""
        if "checksum" in self.metadata and self.metadata["checksum"] != self.checksum():
            raise ValueError(f"{path} is damaged or was edited: its checksum does not match.")
        try:
            return Fitted(**json.loads(self.metadata.get("data", "{}")))
        except _DAMAGE as error:
            raise ValueError(f"The description of the data in {path} is damaged.") from error


def _in_layers(model: Module) -> dict[str, Any]:
    """What the built-in layers compute with, whatever has been put there."""
    return {
        f"{name}.{slot}".lstrip("."): item
        for name, module in model.named_modules()
        for kind, layout in LAYERS.items()
        for slot in layout.tensors
        if isinstance(module, kind) and (item := getattr(module, slot)) is not None
    }


def _savable(model: Module) -> dict[str, Any]:
    """The state, and every other Value: a result may have been put in a parameter's place."""
    slots = _in_layers(model)
    found = distinct(model, lambda x, held: held or isinstance(x, Value))
    return found | {name: x for name, x in slots.items() if not isinstance(x, Value)}


def save(model: Module, path: PathLike, fitted: Fitted) -> None:
    from safetensors.numpy import save as serialize

    items, state = _savable(model), model.named_state()
    architecture = describe(model) if items.keys() <= _in_layers(model).keys() else None
    trainable = dict(model.named_parameters())
    metadata = {
        "architecture": architecture,
        "frozen": [name for name in items if name not in trainable],
        "computed": [name for name in items if name not in state],
        "shared": second_places(model) if architecture else {},
        "data": {key: x for key, x in fitted._asdict().items() if key not in ("loss", "metrics")},
    }
    saved = Saved(
        # safetensors scrambles an array that is not in C order, and refuses a NumPy scalar.
        {name: np.asarray(as_floats(data_of(x), name), order="C") for name, x in items.items()},
        {"format": FORMAT, "version": str(VERSION)}
        | {key: json.dumps(item, default=np.generic.item) for key, item in metadata.items()},
    )
    try:
        if "__metadata__" in items:
            raise ValueError("safetensors keeps the name __metadata__ for itself")
        if architecture:
            Builder(*saved)
    except _DAMAGE as error:
        raise ValueError(f"{path} was not written, as it would not load: {error}.") from error
    write_atomically(
        path, serialize(saved.tensors, saved.metadata | {"checksum": saved.checksum()})
    )


def read(path: PathLike) -> Saved:
    from safetensors import SafetensorError, safe_open

    Path(path).open("rb").close()  # a missing file or a folder gets Python's usual error
    try:
        with safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            _check_format(metadata, path)
            return Saved({name: file.get_tensor(name) for name in file.keys()}, metadata)  # noqa: SIM118
    except (SafetensorError, TypeError) as error:
        raise ValueError(
            f"{path} is truncated, damaged or not a safetensors file: {error}"
        ) from error


def _check_format(metadata: dict[str, str], path: PathLike) -> None:
    if metadata.get("format") != FORMAT:
        raise ValueError(f"{path} is a safetensors file, but not a model saved by chaingrad.")
    version = metadata.get("version", "")
    if version != str(VERSION):
        newer = version.isdecimal() and int(version) > VERSION
        raise ValueError(
            f"{path} has format version {version!r}, but this chaingrad reads version {VERSION}. "
            + ("It was saved by a newer one: upgrade chaingrad." if newer else "It is damaged.")
        )


def rebuild(path: PathLike) -> tuple[Any, Fitted]:
    saved = read(path)
    if saved.metadata.get("architecture") == "null":
        raise ValueError(
            f"{path} holds a model with a user-written layer, activation or Value, which a file "
            "cannot rebuild. Make the model in code, then call model.load_weights(path)."
        )
    try:
        return Builder(*saved).model, saved.verified(path)
    except _DAMAGE as error:
        raise ValueError(f"{path} or its architecture is damaged: {error!r}") from error


def restore(model: Module, path: PathLike) -> Fitted:
    """Put a file's tensors in a model's places. A result that only one of them keeps is skipped."""
    saved, items, state = read(path), _savable(model), model.named_state()
    tensors, computed = saved.tensors, json.loads(saved.metadata.get("computed", "[]"))
    alike = {
        name
        for name, x in items.items()
        if name in tensors and (tensors[name].shape, tensors[name].dtype) == (x.shape, x.dtype)
    }
    faults = [f"{name} is missing from the file" for name in state if name not in tensors]
    for name, tensor in tensors.items():
        if name not in alike and (name in state or name not in computed):
            faults.append(
                f"{name} is {tensor.dtype} of shape {tensor.shape} in the file, "
                f"but {items[name].dtype} of shape {items[name].shape} in the model"
                if name in items
                else f"the model has no {name}"
            )
    if faults:
        more = f"; and {len(faults) - 3} more" * (len(faults) > 3)
        raise ValueError(f"{path} does not match this model: {'; '.join(faults[:3])}{more}.")
    fitted = saved.verified(path)
    results = {id(items[k]): Value(tensors[k], requires_grad=False) for k in alike - state.keys()}
    if results:
        replace_state(model, results)
    make_trainable(model)
    for name, value in model.named_state().items():
        replace_data(value, tensors[name][()])
    return fitted
