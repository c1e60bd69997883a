"""`scipy.integrate`'s rules on a grid. It loads once the user has imported that."""

import numpy as np
from scipy import integrate

from chaingrad.core.arrays import Tensor
from chaingrad.core.dispatch import TABLE, implements
from chaingrad.ops.numerics import trapezoid, trapezoids

TABLE[integrate.trapezoid] = trapezoid


@implements(integrate.cumulative_trapezoid)
def cumulative_trapezoid(
    y: Tensor, x: Tensor = None, dx: Tensor = 1.0, axis: int = -1, initial: int | None = None
) -> Tensor:
    if initial not in (None, 0):
        raise ValueError(f"cumulative_trapezoid's initial must be None or 0, not {initial!r}.")
    areas = np.cumsum(trapezoids(y, x, dx, axis), -1)
    if initial is not None:
        areas = np.concatenate([np.zeros((*areas.shape[:-1], 1), areas.dtype), areas], -1)
    return np.moveaxis(areas, -1, axis)
