"""Seeing how a model ends: in logits, or in a softmax or sigmoid of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from chaingrad.core.arithmetic import add, identity, matmul
from chaingrad.core.arrays import Tensor
from chaingrad.core.dispatch import TABLE
from chaingrad.core.indexing import index
from chaingrad.core.modes import watching
from chaingrad.core.node import data_of
from chaingrad.core.op import Op
from chaingrad.core.structure import astype, reshape, transpose
from chaingrad.core.value import Value
from chaingrad.nn.module import Module
from chaingrad.ops.activations import rectifier
from chaingrad.ops.elementwise import logistic
from chaingrad.ops.probabilities import normalized
from chaingrad.ops.products import affine

_REARRANGING = (identity, reshape, transpose, index, astype)
_NOT_SQUASHING = (add, matmul, affine, rectifier, TABLE[np.tanh])


def run_watched(model: Module, x: Tensor, plain: bool) -> tuple[Tensor, Any, Tensor]:
    """The output, the last operation that did more than rearrange, and that one's input.

    A `plain` model holds arrays, so its steps are seen only if its input is a Value.
    """
    made_by: dict[int, tuple[Op, Sequence[Any], Any]] = {}

    def remember(op: Op, inputs: Sequence[Any], result: Any) -> Any:
        made_by[id(result)] = (op, inputs, result)
        return result

    def before_last_step(value: Any) -> tuple[Any, Tensor]:
        if id(value) not in made_by:
            return None, value
        op, (source, *settings), _ = made_by[id(value)]
        if op not in _REARRANGING:
            return op, source
        last_op, logits = before_last_step(source)
        if last_op is logistic or (last_op is normalized and op in (identity, astype)):
            return last_op, op(logits, *settings)
        return None if last_op is normalized else last_op, value

    with watching(remember):
        output = model(Value(x, requires_grad=False) if plain else x)
    return output, *before_last_step(output)


def like_probabilities(output: Tensor, last_op: Op | None, squash: Op) -> bool:
    """Whether a model ends in a softmax or sigmoid that its author wrote out."""
    p = data_of(output)
    in_range = last_op not in _NOT_SQUASHING and bool(np.all((p >= 0) & (p <= 1)))
    if squash is normalized:
        return in_range and bool(np.allclose(p.sum(-1), 1, atol=1e-4))
    return in_range
