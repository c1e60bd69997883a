"""A built-in model's recorded step and its validation, as machine code."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from chaingrad.core.arrays import Array, Tensor
from chaingrad.native.function import Function, compiled
from chaingrad.native.primitives import in_primitives, replayed
from chaingrad.nests import join, split_like
from chaingrad.nn.vector_steps import VectorSteps
from chaingrad.tracing.simplify import Graph, simplify
from chaingrad.tracing.tape import Step, Tape

Samples = Sequence[Array]  # x and y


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
    for source, generator in tape.origins.items():
        draws.setdefault(generator, []).append(source)
    return draws


def compile_steps(
    steps: VectorSteps, samples: Samples, sizes: Sequence[int], held_out: Samples
) -> CompiledSteps:
    """A model is often fitted again, so the code is kept for the last few kinds of step."""

    def recorded(size: int) -> Tape:
        return steps.tape(*[data[:size] for data in samples])

    def build() -> CompiledSteps:
        tapes = list(map(recorded, sizes))
        graphs = [_training(tape, samples, steps) for tape in tapes]
        threshold = None
        if held_out:
            tape, threshold = steps.validation_tape(*held_out)
            graphs.append(_validation(tape))
        functions = compiled(graphs)
        noise = [[sum(x.example.size for x in xs) for xs in draws_of(t).values()] for t in tapes]
        numbers = [sum(step.example.size for step in graph.steps) for graph in graphs]
        training, validation = functions[: len(sizes)], functions[len(sizes) :]
        return CompiledSteps(training, validation, list(np.transpose(noise)), numbers, threshold)

    tape = recorded(sizes[0])
    kind = (
        _graph(tape).structure(),
        tuple([tuple(map(tape.inputs.index, sources)) for sources in draws_of(tape).values()]),
        tuple([(data.shape, data.dtype) for data in (*samples, *held_out)]),
        tuple(sizes),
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


def _replayed(tape: Tape, *inputs: Tensor) -> list[Tensor]:
    return [x for x in replayed(simplify(_graph(tape)), inputs) if x is not None]


def _training(tape: Tape, samples: Samples, steps: VectorSteps) -> Graph:
    """It has no guard: a NaN in a gradient shows in the state, and NumPy then does the epoch."""
    draws = list(draws_of(tape).values())
    examples = [[source.example for source in sources] for sources in draws]

    def step(x: Tensor, y: Tensor, rows: Tensor, rates: Tensor, *rest: Tensor) -> list[Tensor]:
        drawn: dict[Step, Tensor] = {}
        for sources, parts, noise in zip(draws, examples, rest):
            drawn |= zip(sources, split_like(noise, parts))
        vectors = rest[len(draws) :]
        return _replayed(tape, x[rows], y[rows], *rates, *vectors, *map(drawn.get, tape.origins))

    rows, rates = np.arange(tape.inputs[0].shape[0]), np.ones(len(steps.optimizer.rates_ahead(0)))
    return in_primitives(step, [*samples, rows, rates, *map(join, examples), *steps.vectors()])


def _validation(tape: Tape) -> Graph:
    return in_primitives(functools.partial(_replayed, tape), [x.example for x in tape.inputs])
