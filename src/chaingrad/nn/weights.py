"""Weights on disk: a safetensors file with chaingrad's metadata."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from chaingrad.core.arrays import Array
from chaingrad.core.node import data_of
from chaingrad.files import PathLike, write_atomically
from chaingrad.nn.module import Module, make_trainable

FORMAT, VERSION = "chaingrad", 1


class Saved(NamedTuple):
    tensors: dict[str, Array]
    metadata: dict[str, str]


def save(model: Module, path: PathLike, architecture: Any) -> None:
    from safetensors.numpy import save as serialize

    state = model.named_state()
    trainable = dict(model.named_parameters())
    first_name = {id(item): name for name, item in state.items()}
    modules = {id(module): name for name, module in model.named_modules()}
    metadata = {
        "format": FORMAT,
        "version": str(VERSION),
        "architecture": json.dumps(architecture),
        "frozen": json.dumps([name for name in state if name not in trainable]),
        "shared": json.dumps(
            dict(_second_names(model, "", first_name | modules)) if architecture else {}
        ),
    }
    # safetensors scrambles an array that is not in C order, and refuses a NumPy scalar.
    tensors = {name: np.array(data_of(item), order="C") for name, item in state.items()}
    write_atomically(path, serialize(tensors, metadata))


def _second_names(module: Any, prefix: str, first_name: dict[int, str]) -> Any:
    """For built-in models: each further place of a shared layer or Value, with its first."""
    places = {f"layers.{i}": layer for i, layer in enumerate(getattr(module, "layers", ()))}
    for place, item in (vars(module) | places).items():
        if first_name.get(id(item), prefix + place) != prefix + place:
            yield prefix + place, first_name[id(item)]
        elif isinstance(item, Module):
            yield from _second_names(item, f"{prefix}{place}.", first_name)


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


def restore(model: Module, saved: Saved, path: PathLike) -> None:
    state, tensors = model.named_state(), saved.tensors
    faults = [f"{name} is missing from the file" for name in state if name not in tensors]
    faults += [f"the model has no {name}" for name in tensors if name not in state]
    faults += [
        f"{name} is {tensor.dtype} of shape {tensor.shape} in the file, "
        f"but {item.dtype} of shape {item.shape} in the model"
        for name, item in state.items()
        if (tensor := tensors.get(name)) is not None
        and (tensor.shape, tensor.dtype) != (item.shape, item.dtype)
    ]
    if faults:
        more = f"; and {len(faults) - 3} more" * (len(faults) > 3)
        raise ValueError(f"{path} does not match this model: {'; '.join(faults[:3])}{more}.")
    make_trainable(model)
    for name, value in model.named_state().items():
        value._replace(tensors[name][()])
