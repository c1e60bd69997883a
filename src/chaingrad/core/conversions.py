"""The ways out of the graph. Each works where no gradient is lost, and otherwise raises."""

from typing import Any

import numpy as np

from chaingrad.core.methods import ArrayMethods
from chaingrad.core.modes import MODE


class Conversions(ArrayMethods):
    """A Value as a Python number, a list, an array or text."""

    __slots__ = ()

    def item(self) -> float:
        """The one element, as a Python float outside the graph."""
        self._check_readable(".item()")
        return float(self._array.item())

    def tolist(self) -> Any:
        """The elements, as nested lists outside the graph."""
        self._check_readable(".tolist()")
        return self._array.tolist()

    def _check_readable(self, how: str) -> None:
        mode = MODE.get()
        if mode.recorder is not None:
            refuse_in_trace(how, "Keep to NumPy's functions, or return the value.")
        if mode.sealed and self.requires_grad:
            raise TypeError(f"{how} would cut this Value from its graph.")

    def _converted(self, how: str, advice: str) -> Any:
        refuse_in_trace(how, advice)
        if self.requires_grad and MODE.get().recording:
            raise TypeError(f"{how} would cut this Value from its graph. {advice}")
        return self._array

    def __float__(self) -> float:
        advice = "Use np.exp(v) in place of math.exp(v), or v.item() to read it."
        return float(self._converted("float()", advice))

    def __int__(self) -> int:
        return int(self._converted("int()", "Use np.floor(v), or v.item() to read it."))

    def __index__(self) -> int:
        refuse_in_trace("A count or a size", "Fix it outside the arguments, as in a closure.")
        raise TypeError("A Value holds floats and cannot be used as an integer.")

    def __bool__(self) -> bool:
        refuse_in_trace("A branch on a value", "Use np.where(condition, a, b).")
        return bool(self._array)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        advice = (
            "Use np.stack([v, w]) to join Values, array @ v in place of array.dot(v), "
            "np.take(array, i) in place of array[i], or v.data to read it."
        )
        return np.array(self._converted("Conversion to an array", advice), dtype)

    def __format__(self, spec: str) -> str:
        if not spec or not self.shape:
            return format(self._array, spec) if spec else repr(self)
        return np.array2string(self._array, formatter={"all": lambda x: format(x, spec)})


def refuse_in_trace(what: str, advice: str) -> None:
    if MODE.get().recorder is not None:
        raise TypeError(
            f"{what} cannot be traced: the program would keep this one run's value. {advice}"
        )
