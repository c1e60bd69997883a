"""Adaptive finite differences, with an error estimate."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from chaingrad.core.arrays import Array, as_array, as_floats
from chaingrad.core.following import numbers_for
from chaingrad.core.ownership import data_of
from chaingrad.functional.linearization import Argnums, argument_positions
from chaingrad.nests import take_apart_each

EPS = float(np.finfo(np.float64).eps)
_FIRST_STEP, _GROWTH = 2.0**-30, 8  # as a fraction of the element's size
MOST_ELEMENTS = 100  # finite differences on a larger parameter go along random directions
_DIRECTIONS = 3
# What a function raises at a point outside its domain.
DOMAIN_ERRORS = (ArithmeticError, ValueError, AssertionError)


def as_scalar(result: Any) -> float:
    if result is None:
        raise ValueError("f returned None, but must return one number.")
    array = as_array(data_of(result), "The result of f")
    if array.size != 1:
        raise ValueError(
            f"f must return a scalar, but returned shape {array.shape}. Sum the result, or use "
            "cg.check_jacobian for a Jacobian, or cg.check_backward or cg.check_layer for a layer."
        )
    return float(array.item())


def sizes(x: Array) -> Array:
    """How large each element is. A zero counts as typical of its array, or as 1."""
    magnitude = np.where(np.isfinite(x), np.abs(x), 0)
    typical = np.median(magnitude[magnitude > 0]) if magnitude.any() else 1.0
    return np.where(magnitude > 0, magnitude, typical)


def symmetrized(x: Array) -> Array:
    return np.asarray((x + np.swapaxes(x, -1, -2)) / 2)


class Differences:
    """Derivatives of `f` at `x`, each with a bound on its error. NaN where there is none."""

    def __init__(
        self,
        f: Callable[[Array], float],
        x: Array,
        rng: "np.random.Generator",
        symmetric: bool = False,
    ) -> None:
        self._f, self._x, self._rng = f, np.asarray(x), rng
        self._constrain = symmetrized if symmetric else np.asarray
        self._sizes = sizes(self._x)
        self._noise = self._measure_noise(self._direction())

    def per_element(self) -> tuple[Array, Array]:
        slopes, errors = np.zeros(self._x.shape), np.zeros(self._x.shape)
        for place in np.ndindex(self._x.shape):
            unit = np.zeros(self._x.shape)
            unit[place] = size = 2.0 ** round(math.log2(self._sizes[place]))  # so steps are exact
            slope, error = self._slope(self._constrain(unit), max(1 / size, 1))
            slopes[place], errors[place] = slope / size, error / size
        return slopes, errors

    def along_random_directions(self) -> tuple[Array, Array, Array]:
        directions = np.array([self._direction() for _ in range(_DIRECTIONS)])
        slopes, errors = np.transpose(list(map(self.along, directions)))
        return slopes, errors, directions

    def along(self, direction: Array) -> tuple[float, float]:
        return self._slope(direction, 1)

    def _direction(self) -> Array:
        shape = self._x.shape
        signed = self._rng.uniform(0.5, 1, shape) * self._rng.choice([-1, 1], shape)
        floor = 0.1 * np.median(self._sizes) if self._x.size > MOST_ELEMENTS else 0
        return self._constrain(signed * np.maximum(self._sizes, floor))

    def _at(self, step: float, direction: Array) -> float:
        try:
            return self._f((self._x + step * direction)[()])
        except DOMAIN_ERRORS:
            return math.nan

    def _measure_noise(self, direction: Array) -> float:
        """High differences over a short stretch hold no signal, only noise.

        The stretch lies to one side, clear of a kink at x. It grows while f does not yet change,
        as when f rounds or works in float32.
        """
        noise = 0.0
        # Past the first two they come in pairs: one spacing may happen to match a staircase's.
        for spacings in ((1e-10, 1.3e-7), (1e-5, 1.62e-5), (1e-3, 1.62e-3), (6.2e-3, 1e-2)):
            for spacing in spacings:
                values = np.array([self._at(k * spacing, direction) for k in range(1, 15)])
                if not np.isfinite(values).all():
                    return noise
                eighth = np.diff(values, 8)
                deviation = math.hypot(*eighth) / math.sqrt(len(eighth) * math.comb(16, 8))
                noise = max(noise, 6 * deviation)
            if len(set(values)) > 7:
                break
        return noise

    def _slope(self, direction: Array, longest_step: float) -> tuple[float, float]:
        """Extrapolated central differences, from tiny steps up to the one that is most precise.

        Going upward, a kink, an edge or an oscillation is met only after the steps inside it.
        """
        best, least_error = math.nan, math.inf
        quotients: list[float] = []
        noises: list[float] = []
        step = _FIRST_STEP
        while step <= longest_step:
            ahead, behind = self._at(step, direction), self._at(-step, direction)
            quotients.append((ahead - behind) / (2 * step))
            noises.append((self._noise + 2 * EPS * (abs(ahead) + abs(quotients[-1]))) / step)
            step *= _GROWTH
            if not math.isfinite(quotients[-1]):
                break
            if len(quotients) >= 3:
                fine, middle, coarse = quotients[-3:]
                slope = fine + (fine - middle) / (_GROWTH**2 - 1)
                next_slope = middle + (middle - coarse) / (_GROWTH**2 - 1)
                error = 4 * (abs(slope - next_slope) + noises[-3])
                if error >= least_error or abs(slope - best) > error + least_error:
                    break
                best, least_error = slope, error
                if error < 1e-10 * abs(slope):
                    break
        return best, least_error


def numerical_grad(f: Callable[..., Any], argnums: Argnums = 0) -> Callable[..., Any]:
    """Like `grad`, by adaptive finite differences in float64, for any scalar function.

    It calls `f` about twenty times per element, and gives NaN where `f` has no derivative to
    measure.

    Examples:
        >>> import math
        >>> print(cg.numerical_grad(math.exp)(0.0).round(9))
        1.0
    """

    @np.errstate(all="ignore")
    def gradient(*args: Any, **kwargs: Any) -> Any:
        positions = argument_positions(argnums, len(args))
        leaves, tree = take_apart_each([args[i] for i in positions])
        kinds = [np.asmatrix if isinstance(leaf, np.matrix) else lambda x: x for leaf in leaves]
        leaves = [
            as_floats(numbers_for("numerical_grad", leaf)).astype(np.float64) for leaf in leaves
        ]

        def with_leaf(i: int, x: Array) -> float:
            nests = tree.build(
                [kinds[j]((x if i == j else leaf).copy()) for j, leaf in enumerate(leaves)]
            )
            moved = dict(zip(positions, nests))
            result = f(*[moved.get(k, arg) for k, arg in enumerate(args)], **kwargs)
            return as_scalar(numbers_for("numerical_grad", result))

        slopes = []
        for i, leaf in enumerate(leaves):
            with_leaf(i, leaf)  # an error at the point itself is the user's to see
            differences = Differences(partial(with_leaf, i), leaf, np.random.default_rng(0))
            slopes.append(differences.per_element()[0][()])
        nests = tree.build(slopes, lists=True)
        return nests[0] if isinstance(argnums, int | np.integer) else nests

    return gradient
