"""Optimisers. Each is one update on all the parameters as a single vector."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, ParamSpec, Protocol, TypeAlias

import numpy as np

from chaingrad.core.arrays import Array, Data, Tensor
from chaingrad.core.modes import MODE
from chaingrad.core.ownership import data_of, grad_of, replace_data
from chaingrad.core.value import Value
from chaingrad.nests import join, split_like
from chaingrad.nn import checks
from chaingrad.ops.norms import euclidean
from chaingrad.tracing.tape import Tape, tape_of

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


class Stepper(Protocol):
    """All that `fit` asks of an optimiser of the user's."""

    def zero_grad(self) -> None: ...
    def step(self) -> None: ...


class _Live:
    """An attribute that a program reads on each call, and that a traced function cannot set.

    The optimiser itself goes straight to its `__dict__`.
    """

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, optimizer: "Optimizer | None", owner: type) -> Any:
        if optimizer is None:
            return self
        fields, name = vars(optimizer), self._name
        if not MODE.get().watchers or (tape := tape_of(())) is None:
            return fields[name]
        if not isinstance(fields[name], int | float):
            raise TypeError(f"trace cannot record a use of the optimiser's {name}.")
        taken = tape.state.remembered.get(optimizer, (None, 0))[1] * (name == "steps")
        return tape.draw(lambda: fields[name] + taken, fields[name] + taken)

    def __set__(self, optimizer: "Optimizer", value: Any) -> None:
        if MODE.get().watchers and self._name in vars(optimizer) and tape_of(()):
            raise TypeError(
                f"trace cannot record a change to the optimiser's {self._name}. Make it between "
                "calls, or give lr as a function of the number of steps."
            )
        vars(optimizer)[self._name] = value


class Optimizer:
    """What SGD, Adam and AdamW share.

    Args:
        parameters: The Values to train, such as `model.parameters()`.
        lr: The learning rate, or a function from the number of steps taken to it.
        weight_decay: Pulls the parameters towards zero.
        clip_norm: Scales the whole gradient down where its norm is larger than this.
    """

    read_anew = ("lr", "steps", "moments")  # by a program, which so need not record again for them
    lr, steps, moments = _Live(), _Live(), _Live()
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
        self.moments = [np.zeros_like(self._vector())] * self._moment_count

    def zero_grad(self) -> None:
        """Forget the parameters' gradients."""
        for parameter in self.parameters:
            parameter.zero_grad()

    def step(self) -> None:
        """Move the parameters against their `.grad`."""
        if tape := tape_of(()):
            return self._record_step(tape)
        gradient = join([p.grad if grad_of(p) is None else grad_of(p) for p in self.parameters])
        moments, rates = self.__dict__["moments"], self.rates(self.__dict__["steps"])
        self._arrive(*self.update(self._vector(), gradient, moments, rates))

    def _record_step(self, tape: Tape) -> None:
        """The moments and the rates are inputs of the program, and each run leaves new moments."""
        remembered, taken, own = tape.state.remembered, 0, vars(self)
        if self in remembered:
            moments, taken = remembered[self]
        else:
            reads = [partial(lambda i: own["moments"][i], i) for i in range(self._moment_count)]
            moments = [tape.draw(read, read()) for read in reads]
        now = list(self.rates(own["steps"] + taken))

        def first_rate() -> float:
            now[:] = self.rates(own["steps"] + taken)
            return now[0]

        rates = [
            tape.draw(partial(now.__getitem__, i) if i else first_rate, rate)
            for i, rate in enumerate(now)
        ]
        vector, gradient = (
            join([getattr(p, x) for p in self.parameters]) for x in ("data", "grad")
        )
        vector, *moments = self.update(vector, gradient, moments, rates)
        remembered[self] = moments, taken + 1
        for parameter, part in zip(self.parameters, split_like(vector, self.parameters)):
            if parameter.requires_grad:
                parameter.data = part
                del tape.writes[id(parameter), "data"]  # one write of the vector does for them all
        state: list[Any] = [None] * len(moments)
        for i, moment in enumerate(moments):
            tape.write((id(self), taken, i), partial(state.__setitem__, i), moment)
        tape.write((id(self), taken), lambda vector: self._arrive(vector, *state), vector)

    def add(self, parameters: Iterable[Value]) -> None:
        """Train these too, from now on."""
        self.parameters = list(dict.fromkeys([*self.parameters, *parameters]))
        size = self._vector().size
        self.moments = [np.pad(moment, (0, size - moment.size)) for moment in self.moments]

    def _vector(self) -> Tensor:
        return join([data_of(parameter) for parameter in self.parameters])

    def _arrive(self, vector: Tensor, *moments: Tensor) -> None:
        """Take on the vector and the moments that `update` gave."""
        self._take(vector, moments, self.__dict__["steps"] + 1)

    @all_at_once
    def _take(self, vector: Tensor, moments: Sequence[Tensor], steps: int) -> None:
        self.__dict__["moments"], self.__dict__["steps"], start = moments, steps, 0
        for parameter in self.parameters:
            old = data_of(parameter)
            part = vector[start : (start := start + old.size)]
            if parameter.requires_grad:
                part = part if old.ndim == 1 else part.reshape(old.shape)[()]
                replace_data(parameter, part if part.dtype is old.dtype else part.astype(old.dtype))

    def rates(self, steps: int) -> tuple[float, ...]:
        # The numbers that change from step to step.
        lr = self.__dict__["lr"]
        return self._from_lr(
            checks.number(lr(steps), "lr(step)") if callable(lr) else float(lr), steps
        )

    def rates_ahead(self, count: int) -> tuple[Array, ...]:
        steps, lr = np.arange(self.steps, self.steps + count), self.lr
        lrs = [self.rates(t)[0] for t in steps.tolist()] if callable(lr) else lr
        return self._from_lr(np.full(count, lrs, float), steps)

    def _from_lr(self, lr: Data, steps: Data) -> tuple[Data, ...]:
        return (lr,)

    def update(
        self, vector: Tensor, gradient: Tensor, moments: Sequence[Tensor], rates: Sequence[Tensor]
    ) -> tuple[Tensor, ...]:
        # Gives the next vector and moments, and changes nothing.
        if self.clip_norm is not None:
            norm = euclidean(gradient, axes=(0,), keepdims=False)
            gradient = gradient * np.minimum(self.clip_norm / (norm + 1e-6), 1)
        if self.weight_decay:
            vector, gradient = self._decay(vector, gradient, rates[0])
        return self._move(vector, gradient, *moments, *rates)

    def _decay(self, vector: Tensor, gradient: Tensor, lr: Tensor) -> tuple[Tensor, Tensor]:
        return vector, gradient + self.weight_decay * vector

    def _move(self, vector: Tensor, gradient: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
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

    def _move(self, vector: Tensor, gradient: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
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

    def _from_lr(self, lr: Data, steps: Data) -> tuple[Data, ...]:
        # The moments are kept as plain decaying sums. Their weights go into these two numbers,
        # together with the bias correction, which saves four passes over the vector.
        (beta1, beta2), t = self.betas, steps + 1
        root = ((1 - beta2**t) / (1 - beta2)) ** 0.5
        return lr, lr * root * (1 - beta1) / (1 - beta1**t), self.eps * root

    def _move(self, vector: Tensor, gradient: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        first, second, _, size, eps = state
        first = self.betas[0] * first + gradient
        second = self.betas[1] * second + gradient * gradient
        return vector - first / (np.sqrt(second) + eps) * size, first, second


class AdamW(Adam):
    """Adam whose `weight_decay` (0.01 by default) shrinks the parameters directly."""

    _default_decay = 0.01

    def _decay(self, vector: Tensor, gradient: Tensor, lr: Tensor) -> tuple[Tensor, Tensor]:
        return vector * (1 - lr * self.weight_decay), gradient


OPTIMIZERS: dict[str, Callable[[Iterable[Value]], Optimizer]] = {
    "sgd": SGD,
    "adam": Adam,
    "adamw": AdamW,
}
