"""`scipy.spatial.distance`. This file is read only once the user has imported that."""

import numpy as np
from scipy.spatial import distance

from chaingrad.core.arrays import Tensor
from chaingrad.core.dispatch import TABLE, implements
from chaingrad.ops.composing import tensor
from chaingrad.ops.rearranging import moving


def _lengths(offsets: Tensor, metric: str) -> Tensor:
    if metric == "sqeuclidean":
        return np.sum(offsets**2, -1)
    if metric not in ("euclidean", "cityblock"):
        raise TypeError(f"The metric {metric!r} has no derivative here. Write it out with NumPy.")
    return np.linalg.norm(offsets, 1 if metric == "cityblock" else 2, -1)


@implements(distance.cdist)
def cdist(XA: Tensor, XB: Tensor, metric: str = "euclidean") -> Tensor:
    return _lengths(tensor(XA)[:, None] - tensor(XB), metric)


@implements(distance.pdist)
def pdist(X: Tensor, metric: str = "euclidean") -> Tensor:
    first, second = np.triu_indices(len(X), 1)
    return _lengths(tensor(X)[first] - tensor(X)[second], metric)


TABLE[distance.squareform] = moving(lambda X: distance.squareform(X, checks=False))
