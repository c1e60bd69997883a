"""`Op`: a user's operation, as an opaque record that cannot disturb the graph around it."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from chaingrad.core.arrays import Data, Tensor, as_array, float_type
from chaingrad.core.indexing import Slot, filled
from chaingrad.core.modes import MODE
from chaingrad.core.ownership import snapshot
from chaingrad.core.record import Kind, Record, Rule, StandIn


@dataclass
class Call:
    """The settings of one call. A Slot stands for an input beyond the rules that is an operand."""

    ruled: int
    rest: tuple[Any, ...]
    keywords: dict[str, Any]

    def inputs(self, operands: Sequence[Tensor]) -> list[Any]:
        return [*operands[: self.ruled], *filled(self.rest, operands)]


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Op:
    """A differentiable operation of your own.

    Args:
        name: What drawings, explanations and errors call it.
        forward: Computes the result from NumPy arrays.
        *rules: One per input. `rule(g, out, *inputs)` turns the result's gradient `g` into
            that input's. Write it in plain NumPy and do not branch on values: it is also run
            on Values, for higher orders. `None` marks an input with no derivative. Inputs
            beyond the rules, and keywords, are settings that reach `forward` and each rule.
        latex: How it is written in a formula, with `{0}`, `{1}` for the inputs.
        variadic: The one rule serves any number of inputs: `rule(i, g, out, inputs)`.

    Examples:
        >>> cube = cg.Op("cube", lambda x: x**3, lambda g, out, x: g * 3 * x**2)
        >>> print(cg.grad(cube)(2.0), cg.grad(cg.grad(cube))(1.0))
        12.0 6.0
    """

    name: str
    forward: Callable[..., Any]
    rules: tuple[Any, ...]
    latex: str | None
    variadic: bool
    _records: dict[int, Record] = field(default_factory=dict)  # by the number of operands

    def __init__(
        self,
        name: str,
        forward: Callable[..., Any],
        *rules: Rule | None,
        latex: str | None = None,
        variadic: bool = False,
    ) -> None:
        functions = [forward, *(rule for rule in rules if rule is not None)]
        if not isinstance(name, str) or not all(map(callable, functions)):
            raise TypeError("Op takes a name, a forward function and one rule or None per input.")
        vars(self).update(
            name=name, forward=forward, rules=rules, latex=latex, variadic=variadic, _records={}
        )

    def __call__(self, *inputs: Any, **keywords: Any) -> Any:
        """Apply the operation: a Value if any input is one, and otherwise plain NumPy."""
        for key, setting in keywords.items():
            if isinstance(setting, StandIn):
                raise TypeError(f"{self.name} got a Value as {key}=. Pass Values by position.")
        if not any(isinstance(x, StandIn) for x in inputs):
            return self.forward(*inputs, **keywords)
        ruled = len(inputs) if self.variadic else min(len(inputs), len(self.rules))
        operands, rest = list(inputs[:ruled]), list(inputs[ruled:])
        for i, x in enumerate(rest):
            if getattr(x, "requires_grad", False) and MODE.get().recording:
                raise TypeError(
                    f"{self.name} has no rule for input {ruled + i}, which needs a gradient. "
                    "Give its Op one rule per input, or None where there is no derivative."
                )
            if isinstance(x, StandIn):
                rest[i] = Slot(len(operands))
                operands.append(x)
        call = Call(ruled, tuple(rest), keywords)
        result = self._record(len(operands))(*operands, call=call)
        # Only now, because `forward` may leave notes for the rules in a setting.
        call.rest, call.keywords = _frozen(call.rest), _frozen(keywords)
        return result

    def _record(self, count: int) -> Record:
        if count not in self._records:
            rules = [
                partial(self._rule, i) if self.variadic or any(self.rules[i : i + 1]) else None
                for i in range(count)
            ]
            self._records[count] = Record(
                self.name, Kind.OPAQUE, self._forward, *rules, latex=self.latex
            )
        return self._records[count]

    def _forward(self, *operands: Data, call: Call) -> Data:
        result = self.forward(*call.inputs([*map(_own, operands)]), **call.keywords)
        out = as_array(result, f"the result of {self.name}")
        floats = out.dtype.kind == "f" or any(self.rules)  # as in a straight-through rounding
        return out.astype(float_type(out.dtype) if floats else out.dtype)[()]

    def _rule(self, position: int, g: Tensor, out: Tensor, *operands: Tensor, call: Call) -> Tensor:
        g, out, inputs = _own(g), _own(out), call.inputs([*map(_own, operands)])
        if self.variadic:
            flow = self.rules[0](position, g, out, inputs, **call.keywords)
        else:
            flow = self.rules[position](g, out, *inputs, **call.keywords)
        if flow is None:
            raise TypeError(f"A rule of {self.name} returned None in place of a gradient.")
        if not isinstance(flow, StandIn):
            flow = np.array(as_array(flow, f"A rule of {self.name}"))[()]
        given, shape = flow.shape, operands[position].shape
        fits = len(given) >= len(shape) and all(
            n in (1, m) for n, m in zip(shape[::-1], given[::-1])
        )
        if given and not fits:
            raise ValueError(
                f"A rule of {self.name} returned shape {given} for an input of shape {shape}."
            )
        return flow

    def __deepcopy__(self, memo: object) -> "Op":
        return self  # so that a Module can hold one

    def __repr__(self) -> str:
        return f"Op({self.name!r})"


def _own(x: Tensor) -> Tensor:
    return x.copy() if isinstance(x, np.ndarray) else x


def _frozen(setting: Any, in_object: bool = False) -> Any:
    """A copy that later changes to the caller's arrays, containers and attributes cannot reach."""
    if type(setting) is np.ndarray:
        return snapshot(setting)
    if type(setting) in (tuple, list, set):
        return type(setting)([_frozen(item, in_object) for item in setting])
    if type(setting) is dict:
        return {key: _frozen(item, in_object) for key, item in setting.items()}
    if hasattr(setting, "__array__") and not isinstance(setting, StandIn):
        return copy.deepcopy(setting)
    if in_object or callable(setting) or isinstance(setting, ModuleType):
        return setting
    if not hasattr(setting, "__dict__") or (twin := copy.copy(setting)) is setting:
        return setting
    vars(twin).update(_frozen(vars(setting), in_object=True))
    return twin
