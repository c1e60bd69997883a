"""Whole epochs in machine code.

Shuffles, rates and dropout's noise are drawn ahead, as NumPy's steps would have drawn them.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from chaingrad.core.arrays import Array
from chaingrad.native.memory import CACHE_LINE, aligned_empty
from chaingrad.native.repeating import Repeater, addresses_of
from chaingrad.nn.compiled_steps import Samples, compile_steps, draws_of
from chaingrad.nn.steps import Checkpoint
from chaingrad.nn.vector_steps import VectorSteps

_MOST_BYTES = 1 << 20  # that a run of several epochs keeps, and of noise at a time
_MOST_NUMBERS = 1 << 25  # computed in one call into machine code, which Ctrl-C cannot stop
_FIRST_EPOCH = 2  # the steps take turns to fill two slots; then each epoch starts from its own


class Epoch(NamedTuple):
    order: Array
    losses: Array  # of each batch
    outputs: Array | None
    held_out: Sequence[Any]  # the validation's loss, and its outputs if a metric needs them
    arrive: Callable[[], None]  # gives the model and the optimiser this epoch's last state


class CompiledEpochs:
    def __init__(
        self, steps: VectorSteps, samples: Samples, sizes: Array, held_out: Samples
    ) -> None:
        self._steps, self._sizes = steps, sizes
        self._samples, self._held_out = (
            [np.require(data, requirements=["C", "A"]) for data in each]
            for each in (samples, held_out)
        )
        distinct = list(dict.fromkeys(sizes[[0, -1]].tolist()))
        code = compile_steps(steps, self._samples, distinct, self._held_out)
        functions, vectors = [*code.training, *code.validation], self._steps.vectors()
        self.is_whole = not any(function.by_numpy for function in functions)
        self.threshold, self._repeater = code.threshold, Repeater(functions)
        generators = draws_of(steps.tape(*[data[: sizes[0]] for data in samples]))
        self._noise = dict(zip(generators, code.noise))
        self._outputs = code.training[0].results[: -len(vectors)]
        self._held_outputs = [x for function in code.validation for x in function.results]
        self._validation = len(code.training)
        drawn = 256 + 8 * sum(int(counts[0]) for counts in code.noise)
        self._most_steps = max(min(_MOST_NUMBERS // code.numbers[0], _MOST_BYTES // drawn), 1)
        kept = sum(x.nbytes for x in [*vectors, *self._held_outputs]) + 8 * len(samples[0])
        kept += len(sizes) * sum(x.nbytes for x in self._outputs)
        numbers = len(sizes) * code.numbers[0] + sum(code.numbers[self._validation :])
        self._most_epochs = max(min(_MOST_BYTES // kept, _MOST_NUMBERS // numbers), 1)
        self._slots = [_slots(_FIRST_EPOCH + self._most_epochs + 1, x) for x in vectors]

    def run(self, count: int, rng: np.random.Generator) -> list[Epoch]:
        """Up to `count` epochs. At anything unusual it undoes them all, and leaves one to NumPy."""
        before = Checkpoint(self._steps.values, self._steps.optimizer)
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
        batches, samples, taken = (
            len(self._sizes),
            len(self._samples[0]),
            self._steps.optimizer.steps,
        )
        orders = np.tile(np.arange(samples), (count, 1))
        rng.permuted(orders, axis=1, out=orders)
        losses = np.empty((count, batches), self._outputs[0].dtype)
        outputs = [np.empty((count, samples, *x.shape[1:]), x.dtype) for x in self._outputs[1:]]
        for slots, vector in zip(self._slots, self._steps.vectors()):
            slots[_FIRST_EPOCH] = vector
        for begin in range(0, losses.size, self._most_steps):
            end = min(begin + self._most_steps, losses.size)
            if not self._take_steps(begin, end, orders, losses.ravel(), outputs):
                return []
        held_out = [np.empty((count, *x.shape), x.dtype) for x in self._held_outputs]
        ends = np.arange(count) + _FIRST_EPOCH + 1
        addresses = [
            *[data.ctypes.data for data in self._held_out],
            *[addresses_of(slots, ends) for slots in self._slots],
            *[addresses_of(x, np.arange(count)) for x in held_out],
        ]
        if held_out and not self._repeater.run(np.full(count, self._validation), addresses):
            return []
        arrivals = [
            partial(self._arrive, x, taken + i * batches) for i, x in enumerate(ends.tolist(), 1)
        ]
        given = outputs[0] if outputs else itertools.repeat(None)
        validated = zip(*held_out) if held_out else itertools.repeat(())
        return list(map(Epoch, orders, losses, given, validated, arrivals))

    def _take_steps(
        self, begin: int, end: int, orders: Array, losses: Array, outputs: Sequence[Array]
    ) -> bool:
        steps, optimizer = np.arange(begin, end + 1), self._steps.optimizer
        epoch, batch = np.divmod(steps, len(self._sizes))
        slot = np.where(batch, batch & 1, _FIRST_EPOCH + epoch)  # that each step starts from
        row = (epoch * orders.shape[1] + batch * self._sizes[0])[:-1]
        which = (self._sizes[batch[:-1]] < self._sizes[0]).astype(int)
        rates = np.stack(optimizer.rates_ahead(end - begin), 1)
        starts = [np.cumsum(np.append(0, counts[which])) for counts in self._noise.values()]
        noise = [each.random(start[-1]) for each, start in zip(self._noise, starts)]
        addresses = [
            *[data.ctypes.data for data in self._samples],
            addresses_of(orders.ravel(), row),
            addresses_of(rates, steps[:-1] - begin),
            *[addresses_of(x, start[:-1]) for x, start in zip(noise, starts)],
            *[addresses_of(slots, slot[:-1]) for slots in self._slots],
            addresses_of(losses, steps[:-1]),
            *[addresses_of(x.reshape(orders.size, -1), row) for x in outputs],
            *[addresses_of(slots, slot[1:]) for slots in self._slots],
        ]
        reached = [losses[begin:end], *[slots[slot[-1]] for slots in self._slots]]
        fine = self._repeater.run(which, addresses) and all(np.isfinite(x).all() for x in reached)
        if fine:  # so that Ctrl-C loses little
            self._arrive(slot[-1], optimizer.steps + end - begin)
        return fine

    def _arrive(self, slot: int, steps: int) -> None:
        self._steps.take([slots[slot].copy() for slots in self._slots], steps)


def _slots(count: int, vector: Array) -> Array:
    padded = vector.size + -vector.size % (CACHE_LINE // vector.itemsize)
    return aligned_empty((count, padded), vector.dtype)[:, : vector.size]
