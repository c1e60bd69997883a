"""What the reference and the derivation say at one point, and whether they agree."""

import contextlib
import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from chaingrad.core.arrays import Array, is_float
from chaingrad.verify.differences import (
    EPS,
    MOST_ELEMENTS,
    Differences,
    as_scalar,
    sizes,
    symmetrized,
)
from chaingrad.verify.exact import Graph
from chaingrad.verify.problem import Problem
from chaingrad.verify.rounding import SALTS, Jittery, jittered_input, spread

RTOL = 1e-8
RESOLUTION = 1e-3  # a comparison blurrier than this cannot pass a gradient


class Estimate(NamedTuple):
    value: Array
    error: Any = 0.0


class Point:
    """Rounding is estimated only when it is asked for, which a right derivation seldom needs."""

    def __init__(
        self, problem: Problem, leaves: dict[str, Any], rng: "np.random.Generator"
    ) -> None:
        self.problem, self.leaves = problem, leaves
        self.value = problem.value(leaves)
        if not math.isfinite(self.value):
            raise FloatingPointError(f"f is {self.value}")
        self.given = problem.claims(leaves)
        self.claimed = {name: self.constrained(name, self.given[name]) for name in problem.names}
        self.graph = Graph(problem, leaves) if problem.traced else None
        # With `directions`, `expected` holds the derivatives along them.
        self.expected: dict[str, Array] = {}
        self.directions: dict[str, Array] = {}
        self._difference_errors: dict[str, Array] = {}
        if self.graph is not None:
            self.expected = {k: self.constrained(k, g) for k, g in self.graph.gradients().items()}
            return
        for name in problem.names:
            differences = self.differences(name, rng)
            if problem.is_matrix:
                rows = [self.differences(name, rng, i) for i in range(self.shape(name)[0])]
                both = np.array([row.per_element() for row in rows]).swapaxes(0, 1)
                slopes, errors = both.reshape(2, *self.shape(name))
            elif leaves[name].size <= MOST_ELEMENTS:
                slopes, errors = differences.per_element()
            else:
                slopes, errors, self.directions[name] = differences.along_random_directions()
            self.expected[name], self._difference_errors[name] = slopes, errors

    def differences(self, name: str, rng: "np.random.Generator", row: int = 0) -> Differences:
        problem = self.problem

        def f(x: Array) -> float:
            result = problem.f(self.leaves | {name: x})
            return as_scalar(result[row] if problem.is_matrix else result)

        return Differences(f, self.leaves[name], rng, name in problem.options.symmetric)

    def constrained(self, name: str, gradient: Any) -> Array:
        array = np.array(gradient, np.float64)
        symmetric = name in self.problem.options.symmetric and array.shape == self.shape(name)
        return symmetrized(array) if symmetric else array

    def shape(self, name: str) -> tuple[int, ...]:
        return self.problem.shape(self.leaves[name] if name in self.leaves else self.expected[name])

    def claim(self, name: str) -> Estimate:
        return Estimate(self.claimed[name], self._claim_errors[name] + self._assumed_error(name))

    def claims_that(self, name: str, gradient: Array) -> bool:
        """Whether the claim is this other gradient, up to rounding."""
        candidate = Estimate(self.constrained(name, gradient), self.truth(name).error)
        comparable = gradient.shape == self.claimed[name].shape and not np.isnan(gradient).any()
        return comparable and not self.differ(name, self.claim(name), candidate).any()

    def doubtful_elements(self, name: str) -> Array:
        """Where the claim is far off, and only rounding that was not measured could excuse that."""
        claimed, expected = self.claimed[name], self.expected[name]
        far = np.abs(claimed - expected) > RESOLUTION * np.abs(expected)
        if not (far := far & self.differ(name, Estimate(claimed), Estimate(expected))).any():
            return np.asarray(far)
        truth, measured = self.truth(name), Estimate(claimed, self._claim_errors[name])
        return np.asarray(
            far & (np.abs(expected) > truth.error) & self.differ(name, measured, truth)
        )

    def truth(self, name: str) -> Estimate:
        return Estimate(self.expected[name], self._truth_errors[name])

    def wrong_elements(self, name: str) -> Array:
        """Where the claim, which has the right shape, differs from the truth."""
        wrong = self.differ(name, Estimate(self.claimed[name]), Estimate(self.expected[name]))
        return self.differ(name, self.claim(name), self.truth(name)) if wrong.any() else wrong

    def differ(self, name: str, claim: Estimate, truth: Estimate) -> Array:
        """Per element, or per direction. A NaN in the truth decides nothing."""
        claim = self.as_measured(name, claim)
        rtol = RTOL if self.problem.options.rtol is None else self.problem.options.rtol
        allowed = rtol * np.abs(truth.value) + claim.error + truth.error + np.finfo(float).tiny
        close = (np.abs(claim.value - truth.value) <= allowed) & np.isfinite(truth.value)
        return np.asarray(~(close | (claim.value == truth.value) | np.isnan(truth.value)))

    def as_measured(self, name: str, claim: Estimate) -> Estimate:
        """A claim in the form that `expected` has."""
        if name not in self.directions:
            return claim
        directions = self.directions[name].reshape(len(self.directions[name]), -1)
        error = np.broadcast_to(claim.error, claim.value.shape).ravel()
        return Estimate(directions @ claim.value.ravel(), np.abs(directions) @ error)

    def _disturbed(self, salt: int) -> dict[str, Any]:
        coarse = self.problem.arguments.singles.difference(self.problem.names)
        return {
            name: jittered_input(x, salt, name in coarse) if is_float(x) else x
            for name, x in self.leaves.items()
        }

    @cached_property
    def _truth_errors(self) -> dict[str, Array]:
        if self.graph is None:
            return self._difference_errors
        problem = self.problem
        runs = _surviving(lambda salt: Graph(problem, self._disturbed(salt), salt).gradients())
        return {
            name: spread([self.constrained(name, run[name]) for run in runs], expected)
            for name, expected in self.expected.items()
        }

    @cached_property
    def _claim_errors(self) -> dict[str, Any]:
        if not callable(self.problem.hand):
            inferred = self.problem.options.rtol is None
            return {k: _last_digit(self.given[k]) if inferred else 0.0 for k in self.claimed}

        return {
            name: spread([self.constrained(name, run[name]) for run in self._claim_runs], claimed)
            for name, claimed in self.claimed.items()
        }

    @cached_property
    def _claim_runs(self) -> list[dict[str, Any]]:
        def run(salt: int) -> dict[str, Any]:
            leaves = self._disturbed(salt)
            return self.problem.claims(
                {k: Jittery.of(x, salt) if is_float(x) else x for k, x in leaves.items()}
            )

        return _surviving(run)

    def _assumed_error(self, name: str) -> Any:
        """For rounding that the disturbed runs cannot see."""
        claimed, error = self.claimed[name], np.zeros(())
        if not callable(self.problem.hand):
            return error
        if self.given[name].dtype == np.float32:
            largest = np.max(np.abs(claimed), initial=0, where=np.isfinite(claimed))
            error = error + 16 * np.finfo(np.float32).eps * largest
        runs = self._claim_runs
        followed = runs and all(isinstance(run[name], Jittery) for run in runs)
        if not followed and name in self.leaves and claimed.shape == self.shape(name):
            # Arithmetic outside NumPy was not jittered, so allow what would not show in f.
            scales = np.maximum(sizes(self.leaves[name]), 1).reshape(
                claimed.shape[self.problem.is_matrix :]
            )
            error = error + 16 * EPS * abs(self.value) / scales
        return error


def _surviving(run: Callable[[int], dict[str, Any]]) -> list[dict[str, Any]]:
    runs = []
    for salt in SALTS:
        with contextlib.suppress(Exception):  # a user's own checks may refuse disturbed numbers
            runs.append(run(salt))
    return runs


def _last_digit(numbers: Array) -> Array:
    """Half of the last digit written, but no more than three significant digits would leave."""
    values = np.abs(np.nan_to_num(numbers.astype(np.float64), posinf=0, neginf=0))
    if numbers.dtype == np.float32 or numbers.size > 10_000:
        return np.asarray(
            4 * np.finfo(numbers.dtype if numbers.dtype.kind == "f" else float).eps * values
        )
    decimals = [len(np.format_float_positional(x).partition(".")[2]) for x in values.flat]
    half_units = 0.501 * 10.0 ** -np.reshape(decimals, values.shape)
    return np.asarray(np.minimum(half_units, 0.005 * values))
