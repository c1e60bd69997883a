"""Optimisers. Each is one `update` on all the parameters as a single vector."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ParamSpec, TypeAlias

import numpy as np

from chaingrad.core.arrays import Tensor
from chaingrad.core.node import data_of, grad_of, replace_data
from chaingrad.core.structure import cast
from chaingrad.core.value import Value
from chaingrad.nests import join, split_like
from chaingrad.nn import checks
from chaingrad.ops.norms import euclidean
from chaingrad.tracing.tape import tape_of

P = ParamSpec("P")
Rate: TypeAlias = float | Callable[[int], float]


def all_at_once(change: Callable[P, None]) -> Callable[P, None]:
    """A change that can be repeated is finished even if Ctrl-C comes in the middle of it."""

    def finished(*args: P.args, **kwargs: P.kwargs) -> None:
        try:
            change(*args, **kwargs)
        except KeyboardInterrupt:
            change(*args, **kwargs)
            raise

    return finished


class Optimizer:
    """What SGD, Adam and AdamW share.

    Args:
        parameters: The Values to train, such as `model.parameters()`.
        lr: The learning rate, or a function from the number of steps taken to it.
        weight_decay: Pulls the parameters towards zero.
        clip_norm: Scales the whole gradient down where its norm is larger than this.
    """

    _moment_count = 0

    def __init__(
        self, parameters: Iterable[Value], lr: Rate, weight_decay: float, clip_norm: float | None
    ) -> None:
        given = [parameters] if isinstance(parameters, Value) else list(parameters)
        if not given or not all(isinstance(p, Value) and p.is_state for p in given):
            raise ValueError(
                f"{type(self).__name__} needs one or more leaf Values, such as model.parameters()."
            )
        self.parameters = list({id(p): p for p in given}.values())
        self.lr = lr if callable(lr) else checks.number(lr, "lr")
        self.weight_decay = checks.number(weight_decay, "weight_decay")
        self.clip_norm = None if clip_norm is None else checks.number(clip_norm, "clip_norm")
        self.steps = 0
        self.moments: Sequence[Tensor] = [np.zeros_like(self.vector())] * self._moment_count

    def zero_grad(self) -> None:
        """Forget the parameters' gradients."""
        for parameter in self.parameters:
            parameter.zero_grad()

    def step(self) -> None:
        """Move the parameters against their `.grad`."""
        if tape_of(()):
            raise TypeError("step() reads .grad and cannot be traced. Model.fit records it itself.")
        gradient = join([p.grad if grad_of(p) is None else grad_of(p) for p in self.parameters])
        self.arrive(
            self.update(self.vector(), gradient, self.moments, self.rates()), self.steps + 1
        )

    def add(self, parameters: Iterable[Value]) -> None:
        """Train these too, from now on."""
        self.parameters = list(dict.fromkeys([*self.parameters, *parameters]))
        size = self.vector().size
        self.moments = [np.pad(moment, (0, size - moment.size)) for moment in self.moments]

    def vector(self) -> Tensor:
        return join([data_of(parameter) for parameter in self.parameters])

    @all_at_once
    def arrive(self, state: Sequence[Tensor], steps: int) -> None:
        """Take on the vector and the moments that `update` gave."""
        vector, *self.moments = state
        self.steps = steps
        for parameter, part in zip(self.parameters, split_like(vector, self.parameters)):
            if parameter.requires_grad:
                replace_data(parameter, cast(part, parameter.dtype))

    def rates(self) -> tuple[float, ...]:
        """The numbers that change from step to step."""
        return (
            checks.number(self.lr(self.steps), "lr(step)") if callable(self.lr) else float(self.lr),
        )

    def update(
        self, vector: Tensor, gradient: Tensor, moments: Sequence[Tensor], rates: Sequence[Any]
    ) -> tuple[Tensor, ...]:
        """The next vector and moments. It changes nothing, so that `fit` can record it."""
        if self.clip_norm is not None:
            norm = euclidean(gradient, axes=(0,), keepdims=False)
            gradient = gradient * np.minimum(self.clip_norm / (norm + 1e-6), 1)
        if self.weight_decay:
            vector, gradient = self._decay(vector, gradient, rates[0])
        return self._move(vector, gradient, *moments, *rates)

    def _decay(self, vector: Tensor, gradient: Tensor, lr: Any) -> tuple[Tensor, Tensor]:
        return vector, gradient + self.weight_decay * vector

    def _move(self, vector: Tensor, gradient: Tensor, *state: Any) -> tuple[Tensor, ...]:
        raise NotImplementedError


class SGD(Optimizer):
    """Gradient descent, with optional momentum.

    Examples:
        >>> w = cg.Value(1.0)
        >>> (w * w).backward()
        >>> nn.SGD([w], lr=0.1).step()
        >>> print(w.data)
        0.8
    """

    _moment_count = 1

    def __init__(
        self,
        parameters: Iterable[Value],
        lr: Rate = 1e-3,
        momentum: float = 0.0,
        *,
        weight_decay: float = 0.0,
        clip_norm: float | None = None,
    ) -> None:
        super().__init__(parameters, lr, weight_decay, clip_norm)
        self.momentum = checks.number(momentum, "momentum", below=1)

    def _move(self, vector: Tensor, gradient: Tensor, *state: Any) -> tuple[Tensor, ...]:
        velocity, lr = state
        velocity = self.momentum * velocity + gradient if self.momentum else gradient
        return vector - lr * velocity, velocity


class Adam(Optimizer):
    """Steps scaled by running moments of the gradient. `weight_decay` is added to the gradient.

    Examples:
        >>> w = cg.Value(1.0)
        >>> (w * w).backward()
        >>> nn.Adam([w], lr=0.1).step()
        >>> print(w.data.round(6))
        0.9
    """

    _moment_count = 2
    _default_decay = 0.0

    def __init__(
        self,
        parameters: Iterable[Value],
        lr: Rate = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float | None = None,
        *,
        clip_norm: float | None = None,
    ) -> None:
        decay = self._default_decay if weight_decay is None else weight_decay
        super().__init__(parameters, lr, decay, clip_norm)
        beta1, beta2 = (checks.number(beta, "Each of betas", below=1) for beta in betas)
        self.betas, self.eps = (beta1, beta2), checks.number(eps, "eps")

    def rates(self) -> tuple[float, ...]:
        # The moments are kept as plain decaying sums. Their weights go into these two numbers,
        # together with the bias correction, which saves four passes over the vector.
        (lr,), (beta1, beta2), t = super().rates(), self.betas, self.steps + 1
        root = math.sqrt((1 - beta2**t) / (1 - beta2))
        return lr, lr * root * (1 - beta1) / (1 - beta1**t), self.eps * root

    def _move(self, vector: Tensor, gradient: Tensor, *state: Any) -> tuple[Tensor, ...]:
        first, second, _, size, eps = state
        first = self.betas[0] * first + gradient
        second = self.betas[1] * second + gradient * gradient
        return vector - first / (np.sqrt(second) + eps) * size, first, second


class AdamW(Adam):
    """Adam whose `weight_decay` (0.01 by default) shrinks the parameters directly."""

    _default_decay = 0.01

    def _decay(self, vector: Tensor, gradient: Tensor, lr: Any) -> tuple[Tensor, Tensor]:
        return vector * (1 - lr * self.weight_decay), gradient


OPTIMIZERS: dict[str, Callable[[Iterable[Value]], Optimizer]] = {
    "sgd": SGD,
    "adam": Adam,
    "adamw": AdamW,
}
