"""`gradient_flow`: how large the gradient is, layer by layer."""

import html
import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from chaingrad.core.node import Node
from chaingrad.core.ownership import data_of, grad_of
from chaingrad.nn.module import Module
from chaingrad.nn.summary import parameters_by_module
from chaingrad.plotting import line_panels
from chaingrad.show.text import size_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_HEADINGS = ("name", "layer", "gradient norm", "gradient rms", "weight rms")


class LayerFlow(NamedTuple):
    """The sizes of one layer's gradient and parameters."""

    name: str
    layer: str
    norm: float
    rms: float
    weight_rms: float


class GradientFlow(list[LayerFlow]):
    """A row per layer that has parameters, from the input to the output."""

    def _cells(self) -> list[tuple[str, ...]]:
        return [_HEADINGS, *[(*row[:2], *[f"{x:.2e}" for x in row[2:]]) for row in self]]

    def __repr__(self) -> str:
        cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)

    def _repr_html_(self) -> str:
        rows = ["".join(f"<td>{html.escape(cell)}</td>" for cell in row) for row in self._cells()]
        return f"<table><tr>{'</tr><tr>'.join(rows)}</tr></table>"

    def plot(self) -> "Figure":
        """Draw the gradient's norm against depth. Needs the `plot` extra."""
        norms = {"gradient norm": {"all of a layer's parameters": [row.norm for row in self]}}
        return line_panels(range(1, len(self) + 1), "layer, from the input", norms)


def gradient_flow(model: Module) -> GradientFlow:
    """Tabulate the gradient's size per layer, after `backward()`.

    Examples:
        >>> model = nn.MLP([2, 4, 1], seed=0)
        >>> model(np.ones((3, 2))).sum().backward()
        >>> [row.name for row in cg.gradient_flow(model)]
        ['layers.0', 'layers.1']
    """
    if not isinstance(model, Module):
        raise TypeError(f"gradient_flow needs an nn.Module, but got {type(model).__name__}.")
    if all(
        not isinstance(parameter, Node) or grad_of(parameter) is None
        for parameter in model.parameters()
    ):
        raise ValueError("This model has no gradients yet. Call loss.backward() first.")
    modules, flow = dict(model.named_modules()), GradientFlow()
    for name, parameters in parameters_by_module(model).items():
        values = parameters.values()
        gradient = np.concatenate(
            [np.zeros(p.size) if grad_of(p) is None else grad_of(p) for p in values], None
        )
        weights = np.concatenate([data_of(p) for p in values], None)
        rms = size_of(gradient)
        flow.append(
            LayerFlow(
                name or "(model)",
                modules[name]._title(),
                rms * math.sqrt(gradient.size),
                rms,
                size_of(weights),
            )
        )
    return flow
