"""Running a user's function on Values: as it is if they can follow it, and else as its twin."""

import contextlib
import functools
from collections.abc import Callable, Collection, Iterable, Sequence
from types import FunctionType, MethodType
from typing import Any, NoReturn, TypeVar

from chaingrad.core.backward import behind
from chaingrad.core.dispatch import Function
from chaingrad.core.following import RUNS, CannotFollow, Run
from chaingrad.core.modes import MODE, Mode
from chaingrad.core.node import Node
from chaingrad.core.ownership import replace_data
from chaingrad.core.sites import raised_by_library
from chaingrad.lifting.copying import contents_of
from chaingrad.lifting.origins import package_of
from chaingrad.lifting.undoing import Before
from chaingrad.nests import take_apart

_MOST_REMEMBERED = 4096
T = TypeVar("T")

_needs_twin: dict[tuple[int, ...], tuple[bool, object]] = {}  # with the code, so its ids stay its


def run_on_values(
    f: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], given: Collection[Node]
) -> Any:
    """`f(*args, **kwargs)`, in which the `given` Values stand for arrays and numbers."""
    outer = MODE.get().run
    if outer is not None and outer.translation is not None:
        return run_twin(f, args, kwargs, given, outer.translation)
    code = _code_of(f)
    key = tuple(map(id, code))
    twin, reads = _needs_twin.get(key, (None,))[0], None
    if twin is None and code:
        reads = Before([f, args, kwargs])
        twin = reads.asks_for_types
    has_moved_on = False
    if not twin:
        run = Run()
        try:
            result = _within(run, given, f, args, kwargs)
        except Exception as error:  # a failed assertion may only mean that a Value is no array
            if not code and package_of(f) == "chaingrad" and run.refusal is None:
                raise
            failure = error
        else:
            if run.refusal is None:
                if reads is not None:
                    _remember(key, False, code)
                if outer is not None:
                    outer.assigned = run.assigned | outer.assigned
                return result
            failure = run.refusal
        watched = reads or Before([f, args, kwargs])
        if watched.has_iterator:
            _refuse_iterator(run, failure)
        _undo(run, reads)
        if twin is False and reads is None:
            has_moved_on = _has_effects(f, args, kwargs, given, watched)
    result = run_twin(f, args, kwargs, given)
    if code:
        _remember(key, True, code)
    if has_moved_on:
        raise CannotFollow(
            "This call took a new branch that needs the function to run again, but it had already "
            "changed something outside itself. Keep counters, logs and other state out of it."
        )
    return result


def run_on(f: Callable[..., Any], leaves: Iterable[Any], /, *args: Any, **kwargs: Any) -> Any:
    """`f(*args, **kwargs)`, where the arguments were built from `leaves`, which may be Values."""
    given = [x for x in leaves if isinstance(x, Node)]
    return run_on_values(f, args, kwargs, given) if given else f(*args, **kwargs)


def _refuse_iterator(run: Run, failure: Exception) -> NoReturn:
    """What a dropped run took from one cannot be put back."""
    if run.refusal is None:
        raise failure
    raise CannotFollow(
        "This function must run again to be differentiated as it is written, but it reads an "
        "iterator or a file, which cannot be rewound. Pass it a list, or the one item it needs."
    ) from failure


def _undo(run: Run, reads: Before | None) -> None:
    for leaf, data in run.assigned.items():
        replace_data(leaf, data)
    if reads is not None:
        reads.undo()


def _has_effects(
    f: Function, args: Any, kwargs: Any, given: Collection[Node], reads: Before
) -> bool:
    """Only a first call is watched, so for a later one, the run that was dropped is repeated."""
    run = Run()
    with contextlib.suppress(Exception):
        _within(run, given, f, args, kwargs)
    changed = reads.changed()
    _undo(run, reads)
    return changed


def run_twin(
    f: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    given: Collection[Node] = (),
    translation: Any = None,
) -> Any:
    from chaingrad.lifting.refusals import at_users_line
    from chaingrad.lifting.twins import Translation  # a function that needs none pays nothing

    translation = translation or Translation(package_of(f))
    translation.given.update(given)
    run = Run(translation)
    try:
        result = _within(run, given, *translation((f, list(args), kwargs)))
        result = translation.original(result)
    except Exception as error:
        if run.refusal is None and not (isinstance(error, TypeError) and raised_by_library(error)):
            raise
        raise at_users_line(run.refusal or error, error) from None
    if run.refusal is not None:  # f caught it
        raise at_users_line(run.refusal, run.refusal)
    if run.rebound:
        _refuse_lost_writes(run, result)
    return result


def _within(run: Run, given: Collection[Node], f: Function, args: Any, kwargs: Any) -> Any:
    _, _, updates_in, watchers, keeper = MODE.get()
    token = MODE.set(tuple.__new__(Mode, (True, run, updates_in, watchers, keeper)))
    before = {node: RUNS[node] for node in given if node in RUNS} if RUNS else None
    for node in given:
        RUNS[node] = run
    try:
        return f(*args, **kwargs)
    finally:
        for node in given:
            RUNS.pop(node, None)
        if before:
            RUNS.update(before)
        MODE.reset(token)


def _code_of(f: Function) -> list[object]:
    """What decides whether `f` needs a twin: its code, and that of the functions it closes over."""
    while type(f) is not FunctionType:
        if isinstance(f, MethodType | functools.partial):
            f = f.__func__ if isinstance(f, MethodType) else f.func
        else:
            return (
                [] if package_of(f) == "chaingrad" else [type(f) if hasattr(f, "__dict__") else f]
            )
    if f.__globals__.get("__name__", "").startswith("chaingrad."):
        return []
    if f.__closure__ is None:
        return [f.__code__]
    inner = [x for x in map(contents_of, f.__closure__) if type(x) is FunctionType]
    return [f.__code__, *[x.__code__ for x in inner]]


def _remember(key: tuple[int, ...], twin: bool, code: object) -> None:
    if len(_needs_twin) >= _MOST_REMEMBERED:
        _needs_twin.clear()
    _needs_twin[key] = twin, code


def without_dropped_run(record: Callable[[], T]) -> T:
    """`record()`, and again if it also saw a run that was dropped for a twin's."""
    twins, recording = _twins_known(), record()
    return recording if twins == _twins_known() else record()


def _twins_known() -> int:
    return sum(twin for twin, _ in list(_needs_twin.values()))


def _refuse_lost_writes(run: Run, result: Any) -> None:
    """A Value in a twin is the user's, or was made from an array that no translation saw."""
    nodes = behind([x for x in take_apart(result)[0] if isinstance(x, Node)])
    since = {old: new.order for old, new in run.rebound if isinstance(new, Node)}
    for node in nodes:
        for old in node.parents:
            if (
                old in since
                and node.order > since[old]
                and not any(x.is_state for x in behind([old]))
            ):
                raise CannotFollow(
                    "An in-place operator was used on a Value that is also read under another "
                    "name. Write `a = a + b`, or make it an array first: a = np.array(a)."
                )
