"""The files and folders that a function reads as it runs, which Python's audit events tell."""

import functools
import hashlib
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from chaingrad.files import PathLike

_EVENTS = {"open", "os.listdir", "os.scandir", "sqlite3.connect"}
_WORDS = re.compile(r"open|load|(?<![a-z])read|imread|file|fromtxt|memmap|glob|dir|walk|connect")
_listeners: dict[object, set[PathLike]] = {}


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
def paths_opened(is_needed: bool) -> Iterator[set[PathLike]]:
    if is_needed:
        _start_listening()
    paths = _listeners[key := object()] = set()
    try:
        yield paths
    finally:
        del _listeners[key]


def contents(path: PathLike | int) -> object:
    """Equal for as long as a file or a folder holds the same. Its date may not change with it."""
    if isinstance(path, int):  # a descriptor, which must not be moved or closed
        return None
    try:
        if not os.path.isfile(path):
            return sorted(os.listdir(path))
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha1").digest()
    except OSError:
        return None
