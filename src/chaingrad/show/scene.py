"""What there is to draw: a graph, its names and its gradients, from whatever `draw` was given."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from chaingrad.core.arrays import Data
from chaingrad.core.expansion import unwrapped
from chaingrad.core.modes import Mode, in_mode
from chaingrad.core.node import Node
from chaingrad.core.ownership import grad_of
from chaingrad.core.sites import users_frames
from chaingrad.core.value import Value
from chaingrad.lifting.running import run_on_values
from chaingrad.nests import leaf_names, positional_names, take_apart, take_apart_each
from chaingrad.nn.module import Module
from chaingrad.show.helpers import helpers_among
from chaingrad.show.names import Namer, held_in, names_in_modules
from chaingrad.show.notation import Notation
from chaingrad.show.steps import Ancestry, gradients_of
from chaingrad.verify.edges import Mistake, mistakes_in
from chaingrad.verify.report import NamedStep, Report


@dataclass
class Scene:
    ancestry: Ancestry
    runs_backward: bool  # a picture has a pass of its own, and not what `backward()` left
    mistakes: Sequence[Mistake] = ()
    marks: dict[Node, str] = field(default_factory=dict)
    verdict: str = ""

    def __post_init__(self) -> None:
        results = [y for y in self.ancestry.results if y.requires_grad]
        self.seeds = {y: np.ones(y.shape, y.dtype)[()] for y in results}
        self.is_weighted = False
        if len(results) == 1 and not self.runs_backward:
            # A leaf's `.grad` is no seed, since passes add up there.
            given = grad_of(y := results[0])
            if given is not None and y.parents and y.size > 1 and np.any(given != 1):
                self.seeds[y], self.is_weighted = given.copy(), True
        self.ancestry.kept |= {*self.marks, *[x for each in self.mistakes for x in each.edge[1:]]}

    @cached_property
    def arrived(self) -> dict[Node, Any]:
        return gradients_of(self.seeds)

    def own_gradient(self, node: Node) -> Data:
        return unwrapped(self.arrived.get(node))

    def total_in_words(self, notation: Notation) -> list[str]:
        """What the gradients are of, unless that is the one number that the result is."""
        if notation.total is None:
            return []
        if self.is_weighted:
            return [f"Each is the gradient of {notation.total}, the sum weighted by the seed."]
        terms = ["Σ " * (y.size != 1) + str(notation.symbol(y)) for y in self.ancestry.results]
        listed = " + ".join([*terms[:3], "…", terms[-1]] if len(terms) > 5 else terms)
        return [f"Each is the gradient of the sum, {notation.total} = {listed}."]


def of_values(subject: Any) -> Scene:
    results, names = _results(subject)
    scene = Scene(Ancestry(results), runs_backward=False)
    _name(scene.ancestry, names)
    return scene


def of_function(f: Callable[..., Any], args: Sequence[Any]) -> Scene:
    """Floats become Values. If there is none, the first argument does, as in `grad`."""
    leaves, tree = take_apart_each(args)
    paths, given = tree.paths(), []
    is_float = [
        isinstance(x, float | Node) or (hasattr(x, "__array__") and np.asarray(x).dtype.kind == "f")
        for x in leaves
    ]
    if not any(is_float) and not isinstance(f, Module):
        is_float = [path[0] == 0 for path in paths]
    called = leaf_names(
        positional_names(f.forward if isinstance(f, Module) else f, len(args)), tree
    )
    names = {
        x: name
        for x, name, held in zip(leaves, called, tree.in_modules())
        if isinstance(x, Node) and not held
    }
    for i in np.flatnonzero(is_float):
        if not isinstance(leaves[i], Node):
            leaves[i] = Value(leaves[i], name=called[i])
            given.append(leaves[i])
    namer = Namer()
    with in_mode(Mode(watchers=(namer,))):
        result = run_on_values(f, tree.build(leaves), {}, given)
    results, keys = _results(result)
    scene = Scene(Ancestry(results), runs_backward=True)
    scene.ancestry.arrays = {name: x for name, x in zip(called, leaves) if type(x) is np.ndarray}
    _name(scene.ancestry, namer.names() | names | keys)
    scene.ancestry.helpers = helpers_among(namer.calls[1:], scene.ancestry)
    return scene


def of_report(report: Report) -> Scene:
    namer = Namer()
    graph, mistakes = mistakes_in(report, namer)
    marks = {node: "wrong gradient" for each in mistakes for node in each.spoiled}
    scene = Scene(Ancestry([graph.output]), True, mistakes, marks, report.verdict)
    leaves = report.problem.arguments.leaves if report.problem else {}
    scene.ancestry.arrays = {name: x for name, x in leaves.items() if type(x) is np.ndarray}
    _name(scene.ancestry, {graph.output: graph.title} | namer.names())
    scene.ancestry.helpers = helpers_among(namer.calls[1:], scene.ancestry)
    return scene


def _results(subject: Any) -> tuple[list[Node], dict[Node, str]]:
    """The Values in a nest, and the keys that name some."""
    leaves, tree = take_apart(subject)
    if not any(isinstance(x, Value) for x in leaves):
        raise TypeError(
            "draw needs a Value, a model, a function or a report, but got "
            f"{type(subject).__name__}. A result is a Value only if one of its inputs is."
        )
    results = {x: path for x, path in zip(leaves, tree.paths()) if isinstance(x, Value)}
    return list(results), {
        x: path[-1] for x, path in results.items() if path and type(path[-1]) is str
    }


def _name(ancestry: Ancestry, names: Mapping[Node, str]) -> None:
    """A label comes first, then a parameter's place, `names`, and what the caller calls it."""
    frame = next(users_frames(), None)
    modules, callers = dict[int, tuple[str, Module]](), dict[Node, tuple[str, bool]]()
    for variables in (frame.f_locals, frame.f_globals) if frame else ():
        for name, item, is_direct in held_in(dict(variables)):
            if isinstance(item, Module):
                modules.setdefault(id(item), (name, item))
            elif isinstance(item, np.ndarray):
                if is_direct:
                    ancestry.arrays.setdefault(name, item)
            elif item in ancestry.users:
                callers.setdefault(item, (name, is_direct))
    places = names_in_modules(ancestry.nodes, modules)
    for node in ancestry.nodes:
        if node.is_state and node in places:
            ancestry.names[node] = places[node]
        elif node.name is None and (node in names or node in callers or node in places):
            called, is_variable = callers.get(node, ("", False))
            ancestry.names[node] = names.get(node) or called or places[node]
            if is_variable and node not in names and node not in places:
                ancestry.left_over.add(node)


def marked_by_name(scene: Scene, report: Report) -> Scene:
    """For a graph that is not the checker's own."""
    if not isinstance(report, Report):
        raise TypeError(
            f"report must come from cg.check_gradient, but got {type(report).__name__}."
        )
    wrong = {NamedStep(name, 0): f"{report[name].summary}" for name in report if report[name].cause}
    for (name, later), mark in (
        {report.wrong_step: "first wrong step"} if report.wrong_step else wrong
    ).items():
        called = [
            node for node in scene.ancestry.nodes if name in (node.name, scene.ancestry.name(node))
        ]
        if len(called) <= later:
            raise ValueError(
                f"The report is about {name!r}, which this graph lacks. Use cg.draw(report), or "
                f"name the Value: cg.Value(..., name={name!r}), or cg.named(..., {name!r})."
            )
        scene.marks[called[-1 - later]] = mark
    scene.ancestry.kept |= scene.marks.keys()
    return scene
