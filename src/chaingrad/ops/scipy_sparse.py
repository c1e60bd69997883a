"""Products with a constant sparse matrix. It loads once the user has imported those."""

import operator
from typing import Any

import numpy as np
from scipy import sparse

from chaingrad.core.arrays import Tensor
from chaingrad.core.dispatch import TABLE
from chaingrad.core.record import Record
from chaingrad.ops.composing import kernel, tensor

sparse_product: Record = kernel(
    "sparse_product",
    1,
    lambda x, matrix: (matrix @ x.reshape(-1, x.shape[-1]).T).T.reshape(*x.shape[:-1], -1),
    lambda g, out, x, matrix: sparse_product(g, matrix=matrix.T),
)


def _matmul(a: Any, b: Any) -> Tensor:
    if sparse.issparse(a):
        return sparse_product(tensor(b).T, matrix=a.copy()).T
    return sparse_product(tensor(a), matrix=b.T.copy()) if sparse.issparse(b) else tensor(a) @ b


def _multiply(a: Any, b: Any) -> Tensor:
    if not sparse.issparse(a) and not sparse.issparse(b):
        return a * b
    if sparse.isspmatrix(a if sparse.issparse(a) else b) and np.ndim(a) and np.ndim(b):
        return _matmul(a, b)
    raise TypeError("A sparse matrix cannot hold gradients. Scale the product: k * (A @ x).")


TABLE[operator.matmul] = TABLE[sparse.csr_array.dot] = _matmul
TABLE[operator.mul] = _multiply
