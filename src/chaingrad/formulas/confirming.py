"""Checking a formula against the engine, before anyone sees it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from chaingrad.core.arrays import Data, Shape
from chaingrad.core.modes import no_grad
from chaingrad.core.node import data_of
from chaingrad.formulas.formula import Formula
from chaingrad.formulas.sheet import NoFormula
from chaingrad.formulas.signature import Signature
from chaingrad.functional.derivatives import grad, jvp, value_and_grad
from chaingrad.functional.linearization import Argnums
from chaingrad.nests import take_apart

_TOLERANCE = 1e-5  # a slip in the algebra is far larger, and an ill-conditioned solve smaller


def agrees_with_engine(
    formula: Formula,
    f: Callable[..., Any],
    signature: Signature,
    argnums: Argnums,
    order: int,
    shrunk: Sequence[Shape],
) -> bool:
    """The first point at which both are defined decides."""
    failure: Exception = NoFormula("it is not finite at or near these arguments.")
    for inputs, is_example in _points(signature, shrunk):
        args = signature.arguments(inputs)
        try:
            with no_grad(), np.errstate(all="ignore"):
                value, true = value_and_grad(f, argnums)(*args)
                claimed = formula(*args)
                if order == 2:
                    true, claimed = _products(f, signature, argnums, inputs, claimed)
        except (ValueError, IndexError, ArithmeticError, AssertionError) as error:
            failure = error if is_example else failure
            continue
        true, claimed = (
            np.concatenate([np.ravel(data_of(x)) for x in take_apart(nest)[0]])
            for nest in (true, claimed)
        )
        if np.isfinite(value) and np.isfinite(true).all() and np.isfinite(claimed).all():
            scale = np.max(np.abs(true), initial=0) + 1e-6 * abs(value) + 1e-9
            return true.shape == claimed.shape and bool(
                np.all(np.abs(true - claimed) <= _TOLERANCE * scale)
            )
    raise failure


def _products(
    f: Callable[..., Any], signature: Signature, argnums: Argnums, inputs: list[Data], hessian: Any
) -> tuple[Any, Any]:
    (k,) = signature.wanted

    def gradient(x: Any) -> Any:
        return take_apart(
            grad(f, argnums)(*signature.arguments([*inputs[:k], x, *inputs[k + 1 :]]))
        )[0][0]

    v = np.random.default_rng(1).normal(size=np.shape(inputs[k]))
    return jvp(gradient, (inputs[k],), (v,))[1], np.dot(take_apart(hessian)[0][0], v)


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
