"""A step with no lowering, which NumPy takes between two scripts."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from chaingrad.core.record import Kind
from chaingrad.native.memory import ARENA, View
from chaingrad.tracing.tape import Step


class NumPyStep:
    def __init__(self, step: Step, views: Sequence[View]) -> None:
        assert step.op is not None
        self.op, self._settings = step.op, step.settings
        self._constants = [None if type(x) is Step else x for x in step.inputs]
        self._places = [i for i, x in enumerate(step.inputs) if type(x) is Step]
        self._layouts = [
            (
                view.shape,
                view.dtype,
                view.address[0] - ARENA,
                view.address[1],
                [x * view.dtype.itemsize for x in view.strides],
            )
            for view in views
        ]

    @np.errstate(all="ignore")
    def take(self, memory: Sequence[Any]) -> bool:
        """`memory` is the arena, the inputs and the results. False if the result does not fit."""
        *operands, out = [
            np.ndarray(shape, dtype, memory[base], start, strides)
            for shape, dtype, base, start, strides in self._layouts
        ]
        given = self._constants.copy()
        for place, x in zip(self._places, operands):
            # A user's Op may keep or change what it is given, and give another shape this time.
            given[place] = (x.copy() if self.op.kind is Kind.OPAQUE else x)[()]
        result = np.asarray(self.op.forward(*given, **self._settings))
        if fits := result.shape == out.shape and result.dtype == out.dtype:
            out[...] = result
        return fits
