"""The files and folders that a function reads as it runs, which Python's audit events tell."""

import functools
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

Opened: TypeAlias = str | bytes | int | os.PathLike[str]  # an int is a descriptor

_EVENTS = {"open", "os.listdir", "os.scandir", "sqlite3.connect"}
_WORDS = re.compile(r"open|load|(?<![a-z])read|imread|file|fromtxt|memmap|glob|dir|walk|connect")
_listeners: dict[object, set[Opened]] = {}


def may_open(names: Iterable[str]) -> bool:
    """A hook cannot be removed and slows `id` and the like, so only such code gets one."""
    return _WORDS.search(" ".join(names)) is not None


def _hear(event: str, args: tuple[Any, ...]) -> None:
    if event in _EVENTS and not (event == "open" and args[2] & os.O_WRONLY):
        for paths in list(_listeners.values()):
            paths.add(args[0] or os.curdir)


@functools.cache
def _start_listening() -> None:
    sys.addaudithook(_hear)


@contextmanager
def paths_opened(is_needed: bool) -> Iterator[set[Opened]]:
    if is_needed:
        _start_listening()
    paths = _listeners[key := object()] = set()
    try:
        yield paths
    finally:
        del _listeners[key]


def contents(path: Opened) -> object:
    """Equal for as long as a file or a folder holds the same. Its date may not change with it."""
    if isinstance(path, int):  # it must not be moved or closed
        return None
    try:
        if not os.path.isfile(path):
            return sorted(os.listdir(path))
        with open(path, "rb") as file:
            return hash(file.read())
    except OSError:
        return None
