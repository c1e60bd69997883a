"""Checking a formula against the engine, before anyone sees it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from chaingrad.core.arrays import Data, Shape
from chaingrad.core.modes import no_grad
from chaingrad.formulas.formula import Formula
from chaingrad.formulas.sheet import NoFormula
from chaingrad.formulas.signature import Signature
from chaingrad.functional.derivatives import grad, jvp, value_and_grad
from chaingrad.lifting.running import run_on

_TOLERANCE = 1e-5  # a slip in the algebra is far larger, and an ill-conditioned solve smaller


def agrees_with_engine(
    formula: Formula,
    f: Callable[..., Any],
    signature: Signature,
    order: int,
    shrunk: Sequence[Shape],
) -> bool:
    """The first point at which both are defined decides."""

    def on_leaves(*inputs: Any) -> Any:
        return run_on(f, inputs, *signature.arguments(inputs))

    failure: Exception = NoFormula("it is not finite at or near these arguments.")
    for inputs, is_example in _points(signature, shrunk):
        try:
            with no_grad(), np.errstate(all="ignore"):
                value, true = value_and_grad(on_leaves, signature.wanted)(*inputs)
                claimed = formula.of_leaves(signature.read(signature.arguments(inputs))[0])
                if order == 2:
                    v = np.random.default_rng(1).normal(size=np.shape(true[0]))
                    true = _hessian_times(v, on_leaves, inputs, *signature.wanted)
                    claimed = [np.dot(claimed[0], v)]
        except (ValueError, IndexError, ArithmeticError, AssertionError) as error:
            failure = error if is_example else failure
            continue
        if list(map(np.shape, true)) != list(map(np.shape, claimed)):
            return False
        expected, found = np.concatenate(true, None), np.concatenate(claimed, None)
        if np.isfinite(value) and np.isfinite(expected).all() and np.isfinite(found).all():
            scale = np.max(np.abs(expected), initial=0) + 1e-6 * abs(value) + 1e-9
            return bool(np.all(np.abs(expected - found) <= _TOLERANCE * scale))
    raise failure


def _hessian_times(v: Data, f: Callable[..., Any], inputs: list[Data], k: int) -> list[Data]:
    def gradient(x: Any) -> Any:
        return grad(f, k)(*inputs[:k], x, *inputs[k + 1 :])

    return [jvp(gradient, (inputs[k],), (v,))[1]]


def _points(signature: Signature, shrunk: Sequence[Shape]) -> Iterator[tuple[list[Data], bool]]:
    """Near the example, which may be all zeros or at a kink; then there; then anywhere."""
    rng = np.random.default_rng(0)

    def point(shapes: Sequence[Shape], moved: Callable[[int, Data, Data], Data]) -> list[Data]:
        inputs = []
        for k, (x, shape) in enumerate(zip(signature.examples, shapes)):
            x = x[tuple(map(slice, shape))] if shape else x
            if k in signature.wanted or np.result_type(x).kind == "f":
                noise = rng.uniform(0.1, 0.9, shape)
                is_square = len(shape) == 2 and shape[0] == shape[1]
                noise = (
                    (noise + noise.T) / (2 * len(noise)) + np.eye(len(noise)) / 2
                    if is_square
                    else noise
                )
                x = moved(k, np.asarray(x, float), noise)[()]
            inputs.append(x)
        return inputs

    def nudged(k: int, x: Data, noise: Data) -> Data:
        return (
            x + 0.01 * noise * (np.max(np.abs(x), initial=0) or 1) if k in signature.wanted else x
        )

    shapes = [np.shape(x) for x in signature.examples]
    for each in dict.fromkeys([tuple(shrunk), tuple(shapes)]):
        yield point(each, nudged), False
    yield point(shapes, lambda k, x, noise: x), True
    yield point(shapes, lambda k, x, noise: np.asarray(noise)), False
