"""A built-in model's recorded step, compiled as a function from one state to the next."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from chaingrad.core.arrays import Array, Tensor
from chaingrad.core.ownership import data_of, replace_data
from chaingrad.native.function import Function, compiled
from chaingrad.native.primitives import in_primitives, replayed
from chaingrad.nests import join, split_like
from chaingrad.nn.optimizers import Optimizer, all_at_once
from chaingrad.nn.steps import Steps
from chaingrad.tracing.simplify import Graph, simplify
from chaingrad.tracing.tape import Step, Tape

Samples = Sequence[Array]  # x and y


class State:
    """A few vectors: the optimiser's parameters, each of its moments, and any other Values."""

    def __init__(self, steps: Steps) -> None:
        self.optimizer: Optimizer = steps.optimizer
        self.trained = self.optimizer.parameters
        self.values = list(dict.fromkeys([*self.trained, *steps.state]))
        self.others = self.values[len(self.trained) :]

    def vectors(self) -> list[Array]:
        joined = [join(list(map(data_of, each))) for each in (self.trained, self.others) if each]
        return [joined[0], *self.optimizer.moments, *joined[1:]]

    def parts(self, vectors: Sequence[Tensor]) -> dict[Any, Tensor]:
        """By their origins on a tape."""
        parts = [*split_like(vectors[0], self.trained), *split_like(vectors[-1], self.others)]
        moments = {("moment", i): vectors[1 + i] for i in range(len(self.optimizer.moments))}
        return dict(zip(self.values, parts)) | moments

    def after(self, now: dict[Any, Tensor], written: dict[Any, Tensor]) -> list[Tensor]:
        moved = zip(self.trained, split_like(written[id(self.optimizer), 0], self.trained))
        others = [written.get((id(value), "data"), now[value]) for value in self.others]
        return [
            join([new if value.requires_grad else now[value] for value, new in moved]),
            *[written[id(self.optimizer), 0, i] for i in range(len(self.optimizer.moments))],
            *([join(others)] if others else []),
        ]

    @all_at_once
    def take(self, vectors: Sequence[Array], steps: int) -> None:
        self.optimizer.take(vectors[0], vectors[1 : 1 + len(self.optimizer.moments)], steps)
        for value, part in zip(self.others, split_like(vectors[-1], self.others)):
            replace_data(value, part)


class CompiledSteps(NamedTuple):
    """A step takes (x, y, rows, rates, *noise, *state), and gives (loss, outputs?, *state).

    Validation takes (x, y, *state), and gives (loss, outputs?). Only metrics need the outputs.
    """

    training: list[Function]  # for a full batch, and for a short one
    validation: list[Function]  # one or none
    noise: list[Array]  # for each generator, how many numbers those batches take from it
    numbers: list[int]  # that each of those functions computes
    threshold: float | None  # of the validation's outputs


def draws_of(tape: Tape) -> dict[np.random.Generator, list[Step]]:
    """The inputs that each generator fills."""
    draws: dict[np.random.Generator, list[Step]] = {}
    for source, origin in tape.origins.items():
        if isinstance(origin, np.random.Generator):
            draws.setdefault(origin, []).append(source)
    return draws


def compile_steps(
    steps: Steps, state: State, samples: Samples, sizes: Sequence[int], held_out: Samples
) -> CompiledSteps:
    """A model is often fitted again, so the code is kept for the last few kinds of step."""

    def recorded(size: int) -> Tape:
        return steps.tape(*[data[:size] for data in samples])

    def build() -> CompiledSteps:
        tapes = list(map(recorded, sizes))
        graphs = [_training(tape, state, samples) for tape in tapes]
        threshold = None
        if held_out:
            tape, threshold = steps.validation_tape(*held_out)
            graphs.append(_validation(tape, state, held_out))
        functions = compiled(graphs)
        noise = [[sum(x.example.size for x in xs) for xs in draws_of(t).values()] for t in tapes]
        numbers = [sum(step.example.size for step in graph.steps) for graph in graphs]
        training, validation = functions[: len(sizes)], functions[len(sizes) :]
        return CompiledSteps(training, validation, list(np.transpose(noise)), numbers, threshold)

    tape = recorded(sizes[0])
    number: dict[Hashable, int] = {
        id(x): i for i, x in enumerate([state.optimizer, *state.values, *draws_of(tape)])
    }
    kind = (
        _graph(tape).structure(),
        tuple([number.get(id(origin), origin) for origin in tape.origins.values()]),
        tuple([(number.get(owner), *place) for owner, *place in tape.writes]),
        tuple([(value.shape, value.requires_grad) for value in state.values]),
        tuple([(data.shape, data.dtype) for data in (*samples, *held_out)]),
        (len(state.trained), *sizes),
    )
    return _remembered(_Request(kind, [build]))


@dataclass(frozen=True)
class _Request:
    kind: Hashable
    build: list[Callable[[], CompiledSteps]] = field(compare=False)


@functools.lru_cache(maxsize=8)
def _remembered(request: _Request) -> CompiledSteps:
    return request.build.pop()()  # so that the cache keeps neither the model nor the data


def _graph(tape: Tape) -> Graph:
    return Graph(tape.inputs, tape.steps, tape.results)


def _training(tape: Tape, state: State, samples: Samples) -> Graph:
    """It has no guard: a NaN in a gradient shows in the state, and NumPy then does the epoch."""
    draws = [[draw.example for draw in each] for each in draws_of(tape).values()]

    def step(x: Tensor, y: Tensor, rows: Tensor, rates: Tensor, *rest: Tensor) -> list[Tensor]:
        now = state.parts(rest[len(draws) :]) | {("rate", i): rates[i] for i in range(rates.size)}
        given = {source: now.get(origin) for source, origin in tape.origins.items()}
        for sources, examples, noise in zip(draws_of(tape).values(), draws, rest):
            given |= zip(sources, split_like(noise, examples))
        inputs = [x[rows], y[rows], *[given[source] for source in tape.inputs[2:]]]
        loss, outputs, *written = replayed(simplify(_graph(tape)), inputs)
        following = state.after(now, dict(zip(tape.writes, written)))
        return [loss, *([] if outputs is None else [outputs]), *following]

    rows, rates = np.arange(tape.inputs[0].shape[0]), np.ones(len(state.optimizer.rates_ahead(0)))
    return in_primitives(step, [*samples, rows, rates, *map(join, draws), *state.vectors()])


def _validation(tape: Tape, state: State, held_out: Samples) -> Graph:
    def validate(x: Tensor, y: Tensor, *vectors: Tensor) -> list[Tensor]:
        now = state.parts(vectors)
        inputs = [x, y, *[now[value] for value in tape.live.values()]]
        return [x for x in replayed(simplify(_graph(tape)), inputs) if x is not None]

    return in_primitives(validate, [*held_out, *state.vectors()])
