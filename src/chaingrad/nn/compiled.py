"""Whole epochs of a built-in model in machine code.

The recorded step becomes a function from one state to the next. A state is a few vectors: the
optimiser's parameters, each of its moments, and the model's other Values. Shuffles, rates and
dropout's noise are drawn ahead, in the order in which NumPy's steps would draw them.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from chaingrad.core.arrays import Array, Tensor
from chaingrad.core.node import data_of, replace_data
from chaingrad.core.value import Value
from chaingrad.native.function import results_of
from chaingrad.native.memory import CACHE_LINE, aligned_empty
from chaingrad.native.primitives import in_primitives
from chaingrad.native.repeating import Repeater
from chaingrad.nests import join, split_like
from chaingrad.nn.optimizers import Optimizer, all_at_once
from chaingrad.nn.steps import Checkpoint, Steps
from chaingrad.tracing.runner import Runner
from chaingrad.tracing.simplify import Graph

_MOST_BYTES = 1 << 21  # that a run of several epochs keeps, and of noise at a time
_MOST_NUMBERS = 1 << 25  # computed in one call into machine code, which Ctrl-C cannot stop


class Epoch(NamedTuple):
    order: Array
    losses: Array  # of each batch
    outputs: Array | None
    held_out: Sequence[Any]  # the validation's loss, and its outputs if a metric needs them
    arrive: Callable[[], None]  # gives the model and the optimiser this epoch's last state


class CompiledEpochs:
    def __init__(
        self,
        steps: Steps,
        samples: tuple[Array, Array],
        batch_size: int,
        validation: tuple[Runner, Array, Array] | None,
    ) -> None:
        self._optimizer: Optimizer = steps.optimizer
        self._values = self._optimizer.parameters
        self._others = [value for value in steps.state if value not in set(self._values)]
        self._samples = [np.require(data, requirements="CA") for data in samples]
        self._held_out = [np.require(data, requirements="CA") for data in (validation or ())[1:]]
        count = len(samples[0])
        self._sizes = np.minimum(count - np.arange(0, count, batch_size), batch_size)
        self._is_short = (self._sizes < self._sizes[0]).astype(int)
        sizes = dict.fromkeys(self._sizes[[0, -1]].tolist())
        runners = [steps.runner(*[data[:size] for data in samples]) for size in sizes]
        # For each generator, how many numbers a full batch and a short one take from it.
        self._noise = {
            rng: np.array([sum(x.example.size for x in _noise(r)[rng]) for r in runners])
            for rng in _noise(runners[0])
        }
        graphs = [self._training_graph(runner, size) for runner, size in zip(runners, sizes)]
        if validation:
            examples = [*self._held_out, *self._state()]
            graphs.append(in_primitives(partial(self._validate, validation[0]), examples))
        self._repeater, self._validation = Repeater(graphs), len(runners)
        outputs = len(graphs[0].results) - len(self._state())
        self._outputs = [step.example for step in graphs[0].results[:outputs]]
        self._held_outputs = [step.example for step in graphs[-1].results] if validation else []
        numbers = sum(step.example.size for step in graphs[0].steps)
        noise = 8 * sum(int(each[0]) for each in self._noise.values())
        self._most_steps = max(min(_MOST_NUMBERS // numbers, _MOST_BYTES // max(noise, 256)), 1)
        kept = sum(x.nbytes for x in (*self._state(), *self._held_outputs))
        kept += 8 * count + len(self._sizes) * sum(x.nbytes for x in self._outputs)
        self._most_epochs = max(_MOST_BYTES // kept, 1)
        # For each vector, two slots that the steps take turns to fill, then one for each epoch.
        self._slots = [_slots(self._most_epochs + 3, vector) for vector in self._state()]
        self.is_whole = self._repeater.is_whole

    # The functions that are compiled

    def _state(self) -> list[Array]:
        vectors = [join(list(map(data_of, each))) for each in (self._values, self._others) if each]
        return [vectors[0], *self._optimizer.moments, *vectors[1:]]

    def _parts(self, state: Sequence[Tensor]) -> dict[Value, Tensor]:
        others = split_like(state[-1], self._others)
        return dict(
            zip([*self._values, *self._others], [*split_like(state[0], self._values), *others])
        )

    def _training_graph(self, runner: Runner, size: int) -> Graph:
        tape, optimizer, noise = runner.tape, self._optimizer, _noise(runner)

        def step(x: Tensor, y: Tensor, rows: Tensor, rates: Tensor, *rest: Tensor) -> list[Tensor]:
            state, moments = rest[len(noise) :], range(len(optimizer.moments))
            now: dict[Any, Tensor] = self._parts(state)
            now |= {("moment", i): state[1 + i] for i in moments}
            now |= {("rate", i): rates[i] for i in range(len(rates))}
            given = {source: now.get(origin) for source, origin in tape.origins.items()}
            for draws, numbers in zip(noise.values(), rest):
                given |= zip(draws, split_like(numbers, [draw.example for draw in draws]))
            results = results_of(runner, [x[rows], y[rows], *map(given.get, tape.inputs[2:])])
            written = dict(zip(tape.writes, results[len(tape.outputs) :]))
            moved = split_like(written[id(optimizer), 0], self._values)
            following = [
                join([new if p.requires_grad else now[p] for p, new in zip(self._values, moved)])
            ]
            following += [written[id(optimizer), 0, i] for i in moments]
            if self._others:
                following.append(join([written.get((id(v), "data"), now[v]) for v in self._others]))
            return [x for x in results[: len(tape.outputs)] if x is not None] + following

        uniform = [np.ones(sum(draw.example.size for draw in draws)) for draws in noise.values()]
        rates = np.ones(len(optimizer.rates_ahead(0)))
        return in_primitives(
            step, [*self._samples, np.arange(size), rates, *uniform, *self._state()]
        )

    def _validate(self, runner: Runner, x: Tensor, y: Tensor, *state: Tensor) -> list[Tensor]:
        now = self._parts(state)
        results = results_of(runner, [x, y, *[now[value] for value in runner.tape.live.values()]])
        return [result for result in results if result is not None]

    # Running them

    def run(self, count: int, rng: np.random.Generator) -> list[Epoch]:
        """Up to `count` epochs. At anything unusual it undoes them all, and leaves one to NumPy."""
        before = Checkpoint([*self._values, *self._others], self._optimizer)
        positions = [(each, each.bit_generator.state) for each in (rng, *self._noise)]
        count = min(count, self._most_epochs)
        if epochs := self._epochs(count, rng):
            return epochs
        before.restore()
        for each, position in positions:
            each.bit_generator.state = position
        self._most_epochs = max(count // 2, 1)
        return []

    def _epochs(self, count: int, rng: np.random.Generator) -> list[Epoch]:
        batches, samples, first_step = (
            len(self._sizes),
            len(self._samples[0]),
            self._optimizer.steps,
        )
        orders = np.tile(np.arange(samples), (count, 1))
        rng.permuted(orders, axis=1, out=orders)
        losses = np.empty((count, batches), self._outputs[0].dtype)
        outputs = [np.empty((count, samples, *x.shape[1:]), x.dtype) for x in self._outputs[1:]]
        for slots, vector in zip(self._slots, self._state()):
            slots[2] = vector
        for begin in range(0, count * batches, self._most_steps):
            steps = np.arange(begin, min(begin + self._most_steps, count * batches) + 1)
            epoch, batch = np.divmod(steps, batches)
            slot = np.where(batch, batch % 2, 2 + epoch)
            row, which = (epoch * samples + batch * self._sizes[0])[:-1], self._is_short[batch[:-1]]
            rates = np.stack(self._optimizer.rates_ahead(len(which)), 1)
            ends = [np.cumsum(sizes[which]) for sizes in self._noise.values()]
            noise = [each.random(end[-1]) for each, end in zip(self._noise, ends)]
            addresses = [
                *[data.ctypes.data for data in self._samples],
                _addresses(orders.ravel(), row),
                _addresses(rates, steps[:-1] - begin),
                *[_addresses(x, np.append(0, end[:-1])) for x, end in zip(noise, ends)],
                *[_addresses(slots, slot[:-1]) for slots in self._slots],
                _addresses(losses.ravel(), steps[:-1]),
                *[_addresses(x.reshape(count * samples, -1), row) for x in outputs],
                *[_addresses(slots, slot[1:]) for slots in self._slots],
            ]
            if not self._repeater.run(which, addresses):
                return []
            reached = [slots[slot[-1]] for slots in self._slots]
            if not all(
                np.isfinite(x).all()
                for x in (losses.ravel()[begin : steps[-1]], reached[0], reached[-1])
            ):
                return []
            self._arrive(slot[-1], first_step + int(steps[-1]))
        held_out = [np.empty((count, *x.shape), x.dtype) for x in self._held_outputs]
        if held_out and not self._repeater.run(
            np.full(count, self._validation),
            [
                *[data.ctypes.data for data in self._held_out],
                *[_addresses(slots, np.arange(3, 3 + count)) for slots in self._slots],
                *[_addresses(x, np.arange(count)) for x in held_out],
            ],
        ):
            return []
        arrivals = [
            partial(self._arrive, 3 + i, first_step + (i + 1) * batches) for i in range(count)
        ]
        validated = zip(*held_out) if held_out else itertools.repeat(())
        given = outputs[0] if outputs else itertools.repeat(None)
        return list(map(Epoch, orders, losses, given, validated, arrivals))

    @all_at_once
    def _arrive(self, slot: int, steps: int) -> None:
        state = [slots[slot].copy() for slots in self._slots]
        self._optimizer.take(state[0], state[1 : 1 + len(self._optimizer.moments)], steps)
        for value, part in zip(self._others, split_like(state[-1], self._others)):
            replace_data(value, part)


def _noise(runner: Runner) -> dict[np.random.Generator, list[Any]]:
    """The inputs that each generator fills."""
    draws: dict[np.random.Generator, list[Any]] = {}
    for source, origin in runner.tape.origins.items():
        if isinstance(origin, np.random.Generator):
            draws.setdefault(origin, []).append(source)
    return draws


def _slots(count: int, vector: Array) -> Array:
    padded = vector.size + -vector.size % (CACHE_LINE // vector.itemsize)
    return aligned_empty((count, padded), vector.dtype)[:, : vector.size]


def _addresses(array: Array, rows: Array) -> Array:
    return array.ctypes.data + rows * array.strides[0]  # type: ignore[no-any-return]
