"""A model's layers as a table."""

from chaingrad.core.value import Value
from chaingrad.nn.layers import name_of
from chaingrad.nn.module import Module


class Summary(str):
    """The table's text. Shared parameters are counted once."""

    __slots__ = ()

    def __new__(cls, model: Module) -> "Summary":
        rows = [("name", "layer", "activation", "parameters")]
        owned = parameters_by_module(model)
        for name, module in model.named_modules():
            if name or owned.get(name):
                activation = getattr(module, "activation", None)
                count = sum(parameter.size for parameter in owned.get(name, {}).values())
                rows.append(
                    (
                        name or "(model)",
                        module._title(),
                        name_of(activation) if activation else "",
                        f"{count:,}",
                    )
                )
        rows.append(("total", "", "", f"{sum(p.size for p in model.parameters()):,}"))
        a, b, c, d = (max(map(len, column)) for column in zip(*rows))
        lines = [f"{w:{a}}  {x:{b}}  {y:{c}}  {z:>{d}}" for w, x, y, z in rows]
        return super().__new__(cls, "\n".join(lines))

    def __repr__(self) -> str:
        return ""  # it has just been printed, so a prompt need not echo it


def parameters_by_module(model: Module) -> dict[str, dict[str, Value]]:
    """The parameters, by the name of the innermost Module that holds them, and then their own."""
    modules = dict(model.named_modules())
    groups: dict[str, dict[str, Value]] = {}
    for name, parameter in model.named_parameters():
        owner = name.rpartition(".")[0]
        while owner not in modules:
            owner = owner.rpartition(".")[0]
        groups.setdefault(owner, {})[name.removeprefix(f"{owner}.")] = parameter
    return groups
