"""An operation: a forward function and one derivative rule per input."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypeAlias

from chaingrad.core.node import Node, apply

Rule: TypeAlias = Callable[..., Any]
# How a linear operation treats elements that never reached the result; see reach.py.
Reach: TypeAlias = Literal["moves", "picks", "scales", "contracts", "solves"]


@dataclass(frozen=True, slots=True, init=False, eq=False, repr=False)
class Op:
    """A differentiable operation. The built-in ones are made in the same way.

    Args:
        name: What drawings, explanations and errors call it.
        forward: Computes the result from NumPy arrays, and leaves them unchanged.
        *rules: One per input. `rule(g, out, *inputs)` turns the result's gradient `g` into
            that input's. Write it in plain NumPy and do not branch on values: it is also run
            on Values, for higher orders. `None` marks an input with no derivative. Inputs
            beyond the rules, and keywords, are settings that reach `forward` and each rule.
        latex: How it is written in a formula, with `{0}`, `{1}` for the inputs.
        variadic: The one rule serves any number of inputs: `rule(i, g, out, inputs)`.
        reach: Set on the engine's own linear operations; leave it out.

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
    reach: Reach | None

    def __init__(
        self,
        name: str,
        forward: Callable[..., Any],
        *rules: Rule | None,
        latex: str | None = None,
        variadic: bool = False,
        reach: Reach | None = None,
    ) -> None:
        functions = [forward, *(rule for rule in rules if rule is not None)]
        if not isinstance(name, str) or not all(map(callable, functions)):
            raise TypeError("Op takes a name, a forward function and one rule or None per input.")
        for field, value in zip(self.__slots__, (name, forward, rules, latex, variadic, reach)):
            object.__setattr__(self, field, value)

    def __call__(self, *inputs: Any, **settings: Any) -> Any:
        """Apply the operation: a Value if any input is one, and otherwise plain NumPy."""
        if settings:
            return self._with(settings)(*inputs)
        for item in inputs:
            if isinstance(item, Node):
                return apply(self, inputs, type(item))
        return self.forward(*inputs)

    def differentiates(self, position: int) -> bool:
        """Whether a gradient flows back to the input at `position`."""
        return self.variadic or (position < len(self.rules) and self.rules[position] is not None)

    def _with(self, settings: dict[str, Any]) -> "Op":
        for key, setting in settings.items():
            if isinstance(setting, Node):
                raise TypeError(f"{self.name} got a Value as {key}=. Pass Values by position.")
        forward, *rules = (f and partial(f, **settings) for f in (self.forward, *self.rules))
        return Op(self.name, forward, *rules, latex=self.latex, variadic=self.variadic)

    def __deepcopy__(self, memo: object) -> "Op":
        return self  # so that a Module can hold one

    def __repr__(self) -> str:
        return f"Op({self.name!r})"
