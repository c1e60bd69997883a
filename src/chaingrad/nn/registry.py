"""The built-in layers. To be listed here is what makes one saved, loaded and recorded."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

from chaingrad.nn.module import Module

M = TypeVar("M", bound=type[Module])


class Layout(NamedTuple):
    settings: tuple[str, ...]  # its constructor's arguments, which are also its attributes
    tensors: Mapping[str, tuple[str, ...]]  # each with the settings that give its shape


LAYERS: dict[type[Module], Layout] = {}


def layer(*settings: str, **tensors: tuple[str, ...]) -> Callable[[M], M]:
    def register(kind: M) -> M:
        LAYERS[kind] = Layout(settings, tensors)
        return kind

    return register
