"""Module: anything with a `forward`, whose parameters are found in its attributes."""

import copy
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Self

import numpy as np

from chaingrad.core.modes import switched
from chaingrad.core.scopes import call_in_scope
from chaingrad.core.value import Value
from chaingrad.lifting.copying import Substitution

_CONTAINERS = (list, tuple, dict)
# A dotted name, what is there, whether it is a held parameter, and its Module's id and its place.
_Place = tuple[str, Any, bool, tuple[int, str]]
_EVALUATING: ContextVar[frozenset[int]] = ContextVar("evaluating", default=frozenset())


class Module:
    """Subclass it, keep Values and other Modules in attributes, lists or dicts, write `forward`.

    A Value that needs a gradient is a parameter. One with `requires_grad=False` is saved, but
    not trained.

    Examples:
        >>> class Scale(nn.Module):
        ...     def __init__(self):
        ...         self.factor = cg.Value(2.0)
        ...     def forward(self, x):
        ...         return self.factor * x
        >>> Scale().named_parameters()
        [('factor', Value(data=2.))]
    """

    _training = True
    # In a copy made by `with_parameters`: the places that are parameters, whatever they hold.
    _held: frozenset[str]

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """The computation. Call the Module itself, so that drawings can group its steps."""
        raise NotImplementedError(f"{type(self).__name__} needs a forward method.")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return call_in_scope(self._title(), True, self.forward, args, kwargs)

    def _title(self) -> str:
        return type(self).__name__

    def __repr__(self) -> str:
        return self._title()

    def named_parameters(self) -> list[tuple[str, Value]]:
        """Each trainable Value once, under a name such as `layers.0.weight`."""
        return list(distinct(self, _is_parameter).items())

    def parameters(self) -> list[Value]:
        """Each trainable Value once."""
        return [parameter for _, parameter in self.named_parameters()]

    def named_state(self) -> dict[str, Any]:
        """What is saved: the parameters, frozen or not, and buffers such as running means."""
        return distinct(self, lambda x, held: held or _is_state(x))

    def named_modules(self) -> list[tuple[str, "Module"]]:
        """This Module, named "", and each one inside it once."""
        inside = distinct(self, lambda x, held: isinstance(x, Module) and x is not self)
        return [("", self), *inside.items()]

    def zero_grad(self) -> None:
        """Forget every parameter's gradient."""
        for parameter in self.parameters():
            if isinstance(parameter, Value):
                parameter.zero_grad()

    @property
    def training(self) -> bool:
        """Whether dropout and batch statistics are on."""
        return self._training and id(self) not in _EVALUATING.get()

    @training.setter
    def training(self, training: bool) -> None:
        self._training = training

    def train(self, mode: bool = True) -> Self:
        """Switch this Module and those inside it to training mode."""
        for _, module in self.named_modules():
            module.training = mode
        return self

    def eval(self) -> Self:
        """Switch off dropout, and normalise with the running statistics."""
        return self.train(False)

    def with_parameters(self, parameters: Iterable[Any]) -> Self:
        """A copy that holds `parameters` in place of this Module's, and shares all the rest."""
        places = _places(self)
        old = dict.fromkeys([id(x) for _, x, held, _ in places if _is_parameter(x, held)])
        new = dict(zip(old, parameters, strict=True))
        modules = {id(self): self} | {
            id(x): x for _, x, _, _ in places if issubclass(type(x), Module)
        }
        twins = {key: object.__new__(type(module)) for key, module in modules.items()}
        _fill(list(twins.values()), list(modules.values()), new)
        for twin in twins.values():
            vars(twin)["_held"] = frozenset()
        for _, x, _, (owner, place) in places:
            if id(x) in new:
                vars(twins[owner])["_held"] |= {place}
        return twins[id(self)]

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = object.__new__(type(self))
        state: Any = copy.deepcopy(self.__getstate__(), memo)
        getattr(twin, "__setstate__", vars(twin).update)(state or {})
        # A function is its own copy, so one that refers to this Module must be made to follow.
        held = [self, *(x for _, x, _ in contents(self) if isinstance(x, Module | Value))]
        replace_state(twin, {id(x): memo[id(x)] for x in held if id(x) in memo})
        return twin

    def configuration(self) -> Hashable:
        """Everything but the parameters' values: equal for Modules that compute alike."""
        parameters = {id(parameter): name for name, parameter in self.named_parameters()}

        def describe(item: Any) -> Any:
            if isinstance(item, Module):
                return type(item), vars(item).get("_training", True)
            if id(item) in parameters:
                return parameters[id(item)]
            return item if isinstance(item, int | float | str) else id(item)

        walk = [("", self, False), *contents(self)]
        return tuple(
            (name, describe(item)) for name, item, _ in walk if not _is_scratch(name, item)
        )

    def _seed(self, rng: "np.random.Generator") -> None:
        """Take random draws from `rng`. Layers that make any override this."""


_HOLDERS = (Module, *_CONTAINERS)


@contextmanager
def evaluating(model: Module) -> Iterator[None]:
    """Eval mode with no graph, for a block and in this thread alone."""
    token = _EVALUATING.set(_EVALUATING.get() | {id(inner) for _, inner in model.named_modules()})
    try:
        with switched(recording=False, updates_in=False):
            yield
    finally:
        _EVALUATING.reset(token)


def _is_scratch(name: str, item: Any) -> bool:
    """Bookkeeping and cached results, which do not decide what a Module computes."""
    own = name.rpartition(".")[2] in ("_held", "_training", "_rng", "_drawn", "_fitted")
    return own or (isinstance(item, Value) and not item.is_state)


def _is_state(x: Any) -> bool:
    return isinstance(x, Value) and x.is_state


def _is_parameter(x: Any, held: bool) -> bool:
    return held or (isinstance(x, Value) and x.requires_grad and x.is_state)


def contents(module: Module) -> list[tuple[str, Any, bool]]:
    """Everything inside, with its dotted name and whether it is a held parameter."""
    return [(name, item, held) for name, item, held, _ in _places(module)]


def distinct(module: Module, wanted: Callable[[Any, bool], bool]) -> dict[str, Any]:
    """The `wanted` contents, each once and under a name of its own."""
    found, seen = dict[str, Any](), set()
    for name, item, held, _ in _places(module):
        if wanted(item, held) and id(item) not in seen:
            seen.add(id(item))
            while name in found:  # as "a.b" is, beside {"a": {"b": ...}}
                name += "'"
            found[name] = item
    return found


def _places(module: Module) -> list[_Place]:
    found: list[_Place] = []
    _visit(vars(module), module, "", "", {id(module)}, found)
    return found


def _visit(
    container: Any, owner: Module, prefix: str, inner: str, seen: set[int], found: list[_Place]
) -> None:
    held = vars(owner).get("_held", ())
    for key, item in container.items() if isinstance(container, dict) else enumerate(container):
        place = f"{inner}{key}"
        kind = type(item)  # a failed `isinstance` is slow on a Value
        if not issubclass(kind, _CONTAINERS):
            found.append((prefix + place, item, place in held, (id(owner), place)))
        if issubclass(kind, _HOLDERS) and id(item) not in seen:
            seen.add(id(item))
            if isinstance(item, Module):
                _visit(vars(item), item, f"{prefix}{place}.", "", seen, found)
            else:
                _visit(item, owner, prefix, f"{place}.", seen, found)


def _fill(twins: Sequence[Module], modules: Sequence[Module], new: dict[int, Any]) -> None:
    """Give each twin its Module's attributes, with the `new` objects in place, even in closures."""
    attributes = [dict(vars(module)) for module in modules]
    new = new | {id(module): twin for module, twin in zip(modules, twins) if module is not twin}
    substituted = Substitution(attributes, new, kept=modules)(attributes)
    for twin, own in zip(twins, substituted):
        vars(twin).update(own)


def replace_state(module: Module, new: dict[int, Any]) -> None:
    """Put other objects, by id, in the places where `module` keeps its state."""
    modules = [inner for _, inner in module.named_modules()]
    _fill(modules, modules, new)


def make_trainable(module: Module) -> None:
    """Turn the plain arrays of a rebuilt Module into Values."""
    plain = [(name, x) for name, x in module.named_state().items() if not isinstance(x, Value)]
    if plain:
        replace_state(module, {id(x): Value(x, name=name.rpartition(".")[2]) for name, x in plain})
        for _, inner in module.named_modules():
            vars(inner).pop("_held", None)
