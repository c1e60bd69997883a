"""Errors for what cannot be followed: the user's line, and advice that fits it."""

import re
import traceback

from chaingrad.core.dispatch import Function, name_of
from chaingrad.core.following import CannotFollow
from chaingrad.core.sites import Site
from chaingrad.lifting.origins import module_of, origin_of

_OWN_RULE = "give it a derivative of your own with cg.Op"
_ADVICE = {
    "scipy.integrate.quad": "Use np.trapezoid on a grid, or",
    "scipy.integrate": "Write the steps out as a loop, such as RK4, or",
    "scipy.optimize": "Write the iteration out as a loop, such as Newton's method, or",
    "scipy.interpolate": "Use np.interp, or",
    "scipy.sparse": "Only products with a constant sparse matrix are covered. Use a dense one, or",
    "scipy.stats": "Only the usual distributions' densities are covered. Write it out, or",
    "scipy.fft": "Complex numbers are not covered. Use a real matrix of sines and cosines, or",
    "np.matrix": "Use an array, with @ for its products, or",
    "numpy.fft": "Complex numbers are not covered. Use a real matrix of sines and cosines, or",
    "cmath": "Complex numbers are not covered. Keep the real and imaginary parts apart, or",
    "numpy.random": "Draw standard numbers, and then shift and scale them, or",
    "statistics": "Use NumPy's mean, median, var or std, or",
    "pandas": "A table cannot hold gradients. Compute with arrays, or",
}


class OutsideDomain(ValueError):
    """One of `math`'s functions refused its argument."""


def blame(function: Function, error: Exception, refusal: CannotFollow | None) -> None:
    """A library's `function` raised `error`. If that came of a Value, name the function."""
    module = module_of(function)
    if module == "math" and type(error) is ValueError:
        raise OutsideDomain(*error.args) from error
    name = name_of(function) if hasattr(function, "__name__") else type(function).__name__
    is_ours = module.startswith("chaingrad") or name.startswith("chaingrad")
    if refusal is None or is_ours or getattr(refusal, "is_placed", False):
        return
    name = re.sub(r"\._.*\.", ".", name)  # as the user wrote it, without private modules
    fitting = (text for key, text in _ADVICE.items() if key == name or module.startswith(key))
    advice = next(fitting, "Write it with the NumPy that is covered, or")
    refusal.args = (f"chaingrad cannot follow a gradient through {name}. {advice} {_OWN_RULE}.",)


def at_users_line(error: BaseException, raised: BaseException) -> CannotFollow:
    """`error` with the innermost line of the user's that it, or else `raised`, came through."""
    if getattr(error, "is_placed", False):
        return error  # type: ignore[return-value]
    frames = [*traceback.walk_tb(raised.__traceback__), *traceback.walk_tb(error.__traceback__)]
    frames = [(frame, line) for frame, line in frames if not origin_of(frame)[0]]
    own = [(frame, line) for frame, line in frames if not origin_of(frame)[1]]
    sites = [Site(frame.f_code, line, 0) for frame, line in own or frames]
    placed = CannotFollow(f"{error}" + "".join(f"\n    at {site}" for site in sites[-1:]))
    placed.is_placed = True  # type: ignore[attr-defined]
    return placed
