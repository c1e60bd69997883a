"""NumPy's surface, a file per family. Importing them fills the dispatch table."""

from chaingrad.core.dispatch import LATER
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

# The rest is read when a function is first not found, which keeps importing chaingrad quick.
LATER.extend(
    [
        *[
            ("numpy", f"chaingrad.ops.{name}")
            for name in (
                "constructors",
                "python_math",
                "rearranging",
                "statistics",
                "numerics",
                "spectral",
                "least_squares",
            )
        ],
        ("scipy.special", "chaingrad.ops.scipy_special"),
        ("scipy.linalg", "chaingrad.ops.scipy_linalg"),
        ("scipy.stats", "chaingrad.ops.scipy_stats"),
        ("scipy.integrate", "chaingrad.ops.scipy_integrate"),
        ("scipy.sparse", "chaingrad.ops.scipy_sparse"),
        ("scipy.spatial.distance", "chaingrad.ops.scipy_distance"),
    ]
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
