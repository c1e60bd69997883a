"""The settings of a check."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class CheckOptions:
    """Settings for `check_gradient`, kept apart so that they cannot clash with an argument's name.

    Attributes:
        rtol: The relative error allowed per element, on top of estimated rounding. By default
            1e-8, and for numbers worked out on paper, half of the last digit written.
        points: How many points near the given one to check as well.
        seed: Fixes those points.
        symmetric: Names of matrices that must stay symmetric. The symmetric part of their
            gradients is compared.

    Examples:
        >>> cg.check_gradient(np.sin, 0.54, 1.0, options=cg.CheckOptions(rtol=1e-3)).verdict
        'pass'
    """

    rtol: float | None = None
    points: int = 3
    seed: int = 0
    symmetric: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.rtol is not None and not 0 <= self.rtol < 1:
            raise ValueError(f"rtol must be at least 0 and below 1, but got {self.rtol!r}.")
        if not 0 <= self.points <= 1000 or self.points != int(self.points):
            raise ValueError(f"points must be a whole number up to 1000, but got {self.points!r}.")
        if isinstance(self.symmetric, str):
            object.__setattr__(self, "symmetric", [self.symmetric])
