"""What the user's running code calls things."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from chaingrad.core.sites import users_frames

T = TypeVar("T")
_MOST_FIELDS = 64


def variables_in_reach(kind: type[T]) -> Iterator[tuple[int, str, T]]:
    """The things of a `kind`, each with a name and that name's rank.

    An outer function's name ranks before a helper's, and a variable before an attribute or a key.
    """
    frames = list(users_frames(lambda frame: frame.f_code is call_apart.__code__))
    for depth, frame in enumerate(reversed(frames)):
        read: dict[str, Any] = {name: frame.f_globals.get(name) for name in frame.f_code.co_names}
        for name, item in (read | dict(frame.f_locals)).items():
            if issubclass(type(item), kind):
                yield 2 * depth, name, item
                continue
            fields = vars(item) if name == "self" and hasattr(item, "__dict__") else item
            if type(fields) is dict and len(fields) <= _MOST_FIELDS:
                for key, field in list(fields.items()):
                    if issubclass(type(field), kind) and type(key) is str:
                        yield 2 * depth + 1, key, field


def call_apart(f: Callable[..., T], *args: Any) -> T:
    """`f(*args)`, with the callers' variables out of reach."""
    return f(*args)
