"""An array as a small heat map, inside one of Graphviz's labels."""

import numpy as np

from chaingrad.core.arrays import Array
from chaingrad.show.style import HEAT, NOT_FINITE

_MOST_ROWS, _MOST_COLUMNS = 6, 12
_WIDTH, _HEIGHT, _LARGEST_CELL = 60, 30, 10  # points


def as_matrix(x: Array) -> Array:
    """Its last axis across, and all the others down."""
    return np.asarray(x, np.float64).reshape(-1, x.shape[-1] if x.ndim else 1)


def heat_map(x: Array) -> str:
    """A cell that stands for several elements shows the one of largest size."""
    x = as_matrix(x)
    x = x.T if x.shape[1] == 1 else x
    low = high = np.where(np.isinf(x), np.nan, x)
    for axis, most in enumerate((_MOST_ROWS, _MOST_COLUMNS)):
        starts = np.unique(np.arange(most) * x.shape[axis] // most)
        low, high = np.minimum.reduceat(low, starts, axis), np.maximum.reduceat(high, starts, axis)
    cells = np.where(-low > high, low, high)
    scale = np.max(np.abs(cells), initial=0, where=~np.isnan(cells)) or 1
    middle = len(HEAT) // 2
    shades = np.sign(cells) * np.ceil(np.abs(cells) / scale * middle) + middle
    height, width = np.minimum(np.array([_HEIGHT, _WIDTH]) // cells.shape, _LARGEST_CELL)

    def cell(shade: float) -> str:
        colour = NOT_FINITE if np.isnan(shade) else HEAT[int(shade)]
        return f'<td bgcolor="{colour}" width="{width}" height="{height}" fixedsize="true"></td>'

    rows = "".join(f"<tr>{''.join(map(cell, row))}</tr>" for row in shades)
    size = f'width="{width * cells.shape[1]}" height="{height * len(cells)}" fixedsize="true"'
    return f'<table border="0" cellspacing="0" cellpadding="0" {size}>{rows}</table>'
