"""NumPy's surface, a file per family. Importing them fills the dispatch table."""

from chaingrad.ops import (
    activations,
    einsum,
    elementwise,
    joining,
    linalg,
    logic,
    norms,
    probabilities,
    products,
    reductions,
    scans,
    selection,
    shapes,
)

__all__ = [
    "activations",
    "einsum",
    "elementwise",
    "joining",
    "linalg",
    "logic",
    "norms",
    "probabilities",
    "products",
    "reductions",
    "scans",
    "selection",
    "shapes",
]
