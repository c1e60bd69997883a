"""A model as the textbook draws it: neurons, and weights on the edges."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from chaingrad.core.arrays import Array
from chaingrad.core.ownership import data_of
from chaingrad.formulas.lettering import number, printable
from chaingrad.nn.images import Conv2D
from chaingrad.nn.layers import Dense, Embedding, Perceptron, name_of
from chaingrad.nn.module import Module
from chaingrad.nn.sequential import Sequential
from chaingrad.show import style
from chaingrad.show.style import BLUE, GREY, VERMILION, coloured, table
from chaingrad.show.text import in_dot

_MOST_NEURONS, _MOST_COLUMNS, _MOST_LABELLED_EDGES = 12, 10, 12
_COLUMN_GAP = 230  # points


@dataclass
class Column:
    size: int
    captions: list[str]
    weights: Array | None = None  # from the column before
    biases: Array | None = None
    is_joined: bool = False  # to the column before, by what is more than one number per edge


def network_dot(model: Module) -> str:
    columns = _columns(model)
    left_out = max(len(columns) - _MOST_COLUMNS, 0)
    if left_out:
        before, resumed, after = columns[:5], columns[-5], columns[-4:]
        note = f"after {left_out} layers left out"
        columns = [*before, Column(resumed.size, [*resumed.captions, note]), *after]
    drawn = [column.weights for column in columns if column.weights is not None]
    largest = max([np.max(np.abs(w), initial=0, where=np.isfinite(w)) for w in drawn], default=0)
    labelled = all(w.size <= _MOST_LABELLED_EDGES and max(w.shape) <= 4 for w in drawn)
    spacing, diameter = (95, "0.62") if labelled else (44, "0.36")
    key = (
        f"{coloured('positive', BLUE)} and {coloured('negative (dashed)', VERMILION)} weights; "
        f"the thickest is {number(largest, 3)}"
        + ". A neuron shows its bias."
        * (labelled and not isinstance(model, Perceptron))
    )
    graph = style.new_graph(
        layout="neato", inputscale="72", outputorder="edgesfirst", label=f"<{key}>" if drawn else ""
    )
    graph.attr(
        "node", shape="circle", fixedsize="true", width=diameter, style="filled", fontsize="11"
    )
    top = spacing * (max(len(_rows(column.size)) for column in columns) - 1) / 2
    for c, column in enumerate(columns):
        x, rows = c * _COLUMN_GAP, _rows(column.size)
        caption = table([f"<td>{in_dot(printable(line))}</td>" for line in column.captions])
        plain = {"shape": "plain", "fixedsize": "false", "style": "", "fontsize": "14"}
        graph.node(
            f"caption{c}", caption, pos=f"{x},{-top - 48 - 9 * len(column.captions)}!", **plain
        )
        for r, unit in enumerate(rows):
            position = f"{x},{spacing * ((len(rows) - 1) / 2 - r)}!"
            if unit is None:
                graph.node(f"gap{c}", "⋮", pos=position, **plain)
                continue
            label = f"x{unit + 1}" if c == 0 else ""
            if labelled and column.biases is not None:
                label = "θ " * isinstance(model, Perceptron) + number(column.biases[unit], 3)
            graph.node(f"u{c}_{unit}", label, pos=position, fillcolor="#e5e7eb" if c else "white")
            for source in _rows(len(column.weights)) if column.weights is not None else ():
                if source is not None and column.weights is not None:
                    edge = _edge(float(column.weights[source, unit]), float(largest), labelled)
                    graph.edge(f"u{c - 1}_{source}", f"u{c}_{unit}", **edge)
            for source in _rows(columns[c - 1].size) if column.is_joined and c else ():
                if source is not None:
                    faint = {"color": f"{GREY}60", "arrowhead": "none"}
                    graph.edge(f"u{c - 1}_{source}", f"u{c}_{unit}", **faint)
    return str(graph.source)


def _edge(weight: float, largest: float, labelled: bool) -> dict[str, str]:
    share = min(abs(weight) / (largest or 1), 1) if weight == weight else 1
    colour = BLUE if weight > 0 else VERMILION if weight < 0 else GREY
    edge = {
        "color": f"{colour}{round(70 + 185 * share):02x}",
        "penwidth": f"{0.4 + 3.2 * share:.2f}",
        "style": "dashed" if weight < 0 else "solid",
        "arrowhead": "none",
    }
    if labelled or weight != weight:
        cell = f'<td bgcolor="white">{coloured(number(weight, 3), colour, 11)}</td>'
        edge |= {"taillabel": table([cell]), "labeldistance": "3.4", "labelangle": "0"}
    return edge


def _rows(size: int) -> list[int | None]:
    return list(range(size)) if size <= _MOST_NEURONS else [*range(5), None, *range(size - 5, size)]


def _columns(model: Module) -> list[Column]:
    if isinstance(model, Perceptron):
        weights, threshold = data_of(model.weights), data_of(model.threshold)
        output = Column(1, ["step"], weights[:, None], np.array([threshold]))
        return [Column(len(weights), ["input"]), output]
    columns: list[Column] = []
    before: list[str] = []
    for layer in _layers(model):
        if isinstance(layer, Conv2D | Embedding):
            sides = (layer.n_in, layer.n_out) if isinstance(layer, Conv2D) else (1, layer.dim)
            if not columns:
                columns.append(Column(sides[0], ["input", *before]))
            activation = getattr(layer, "activation", None)
            captions = [layer._title(), *[name_of(activation)] * bool(activation)]
            columns.append(Column(sides[1], captions, is_joined=True))
            continue
        if not isinstance(layer, Dense):
            name = layer._title() if isinstance(layer, Module) else name_of(layer)
            (columns[-1].captions if columns else before).append(name)
            continue
        weights = data_of(layer.weight)
        if not columns:
            columns.append(Column(len(weights), [_count(len(weights), "input"), *before]))
        elif columns[-1].size != len(weights):  # a layer in between changed the width
            columns.append(Column(len(weights), [_count(len(weights), "feature")]))
        captions = [
            _count(layer.n_out, "unit"),
            *[name_of(layer.activation)] * bool(layer.activation),
        ]
        columns.append(Column(layer.n_out, captions, weights, data_of(layer.bias)))
    if not columns:
        raise TypeError(
            "Only a Perceptron, a layer with weights or a Sequential that has one is drawn as "
            "neurons. For any Module, cg.draw(model, x) draws what it computes."
        )
    return columns


def _layers(model: Module) -> list[Any]:
    return (
        [x for layer in model.layers for x in _layers(layer)]
        if isinstance(model, Sequential)
        else [model]
    )


def _count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"
