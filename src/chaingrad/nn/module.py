"""Module: anything with a `forward`, whose parameters are found in its attributes."""

import copy
from collections.abc import Hashable, Iterable, Iterator
from typing import Any, Self

import numpy as np

from chaingrad.core.modes import MODE, call_in_scope
from chaingrad.core.value import Value

_CONTAINERS = (list, tuple, dict)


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
    _held: frozenset[str] = frozenset()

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
        return list(self._distinct(buffers=False).items())

    def parameters(self) -> list[Value]:
        """Each trainable Value once."""
        return [parameter for _, parameter in self.named_parameters()]

    def named_state(self) -> dict[str, Any]:
        """What is saved: the parameters, frozen or not, and buffers such as running means."""
        return self._distinct(buffers=True)

    def named_modules(self) -> list[tuple[str, "Module"]]:
        """This Module, named "", and each one inside it once."""
        inside = [(name, item) for name, item, _ in self._walk() if isinstance(item, Module)]
        return [("", self), *inside]

    def zero_grad(self) -> None:
        """Forget every parameter's gradient."""
        for parameter in self.parameters():
            if isinstance(parameter, Value):
                parameter.zero_grad()

    @property
    def training(self) -> bool:
        """Whether dropout and batch statistics are on."""
        now = self._training
        if (recorder := MODE.get().recorder) is not None:
            recorder.assume(
                lambda: self._training == now,
                f"{self._title()} was recorded in {'train' if now else 'eval'} mode. Trace again.",
            )
        return now

    @training.setter
    def training(self, training: bool) -> None:
        self._training = training

    def train(self, mode: bool = True) -> Self:
        """Switch this Module and those inside it to training mode."""
        for _, module in self.named_modules():
            module._training = mode
        return self

    def eval(self) -> Self:
        """Switch off dropout, and normalise with the running statistics."""
        return self.train(False)

    def with_parameters(self, parameters: Iterable[Any]) -> Self:
        """A copy that holds `parameters` in place of this Module's, and shares all the rest."""
        new = dict(zip(map(id, self.parameters()), parameters, strict=True))
        twin: Self = _substituted(self, new, {})
        return twin

    def configuration(self) -> Hashable:
        """Everything but the parameters' values: equal for Modules that compute alike."""
        parameters = {id(parameter): name for name, parameter in self.named_parameters()}

        def describe(item: Any) -> Any:
            if isinstance(item, Module):
                return type(item), item._training
            if id(item) in parameters:
                return parameters[id(item)]
            return item if isinstance(item, int | float | str) else id(item)

        walk = [("", self, False), *self._walk()]
        return tuple(
            (name, describe(item)) for name, item, _ in walk if not _is_scratch(name, item)
        )

    def _distinct(self, buffers: bool) -> dict[str, Any]:
        first: dict[int, tuple[str, Any]] = {}
        for name, item, held in self._walk():
            is_state = isinstance(item, Value) and item._is_state
            if held or (is_state and (buffers or item.requires_grad)):
                first.setdefault(id(item), (name, item))
        return dict(first.values())

    def _walk(
        self, prefix: str = "", seen: set[int] | None = None
    ) -> Iterator[tuple[str, Any, bool]]:
        """Everything inside, with its dotted name and whether it is a held parameter."""
        seen = {id(self)} if seen is None else seen
        for place, item in _contents(vars(self), "", seen):
            if not isinstance(item, Module):
                yield prefix + place, item, place in self._held
            elif id(item) not in seen:
                seen.add(id(item))
                yield prefix + place, item, False
                yield from item._walk(f"{prefix}{place}.", seen)

    def _seed(self, rng: "np.random.Generator") -> None:
        """Take random draws from `rng`. Layers that make any override this."""


def _is_scratch(name: str, item: Any) -> bool:
    """Bookkeeping and cached results, which do not decide what a Module computes."""
    own = name.rpartition(".")[2] in ("_held", "_training", "_rng", "_drawn", "_fitted_with")
    return own or (isinstance(item, Value) and not item._is_state)


def _contents(container: Any, prefix: str, seen: set[int]) -> Iterator[tuple[str, Any]]:
    for key, item in container.items() if isinstance(container, dict) else enumerate(container):
        if not isinstance(item, _CONTAINERS):
            yield f"{prefix}{key}", item
        elif id(item) not in seen:
            seen.add(id(item))
            yield from _contents(item, f"{prefix}{key}.", seen)


def _substituted(item: Any, new: dict[int, Any], twins: dict[int, Any]) -> Any:
    """`item` with the objects in `new`, by id, replaced. Copies only Modules and containers."""
    if id(item) in new or id(item) in twins:
        return new[id(item)] if id(item) in new else twins[id(item)]
    if isinstance(item, Module):
        twin = twins[id(item)] = object.__new__(type(item))
        vars(twin).update(_substituted(vars(item), new, twins))
        twin._held = frozenset(at for at, x in _contents(vars(item), "", set()) if id(x) in new)
        return twin
    if isinstance(item, tuple):
        parts = [_substituted(part, new, twins) for part in item]
        return type(item)(*parts) if hasattr(item, "_fields") else tuple(parts)
    if isinstance(item, list | dict):
        container: Any = copy.copy(item)
        twins[id(item)] = container
        for key, part in item.items() if isinstance(item, dict) else enumerate(item):
            container[key] = _substituted(part, new, twins)
        return container
    if isinstance(getattr(item, "__self__", None), Module):  # a bound method
        return item.__func__.__get__(_substituted(item.__self__, new, twins))
    return item


def replace_state(module: Module, new: dict[int, Any]) -> None:
    """Put other objects, by id, in the places where `module` keeps its state."""
    modules = [inner for _, inner in module.named_modules()]
    twins = {id(inner): inner for inner in modules}
    for inner in modules:
        vars(inner).update(_substituted(dict(vars(inner)), new, dict(twins)), _held=frozenset())


def make_trainable(module: Module) -> None:
    """Turn the plain arrays of a rebuilt Module into Values."""
    plain = [(name, x) for name, x in module.named_state().items() if not isinstance(x, Value)]
    if plain:
        replace_state(module, {id(x): Value(x, name=name.rpartition(".")[2]) for name, x in plain})
