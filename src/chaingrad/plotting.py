"""The one place that imports matplotlib."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def line_panels(
    x: Sequence[Any], xlabel: str, panels: Mapping[str, Mapping[str, Sequence[float]]]
) -> "Figure":
    """A panel per quantity and a line per series, on a log scale where they span decades."""
    try:
        from matplotlib import pyplot, ticker
    except ImportError:
        raise ImportError("Plots need the `plot` extra: pip install matplotlib") from None

    figure, grid = pyplot.subplots(
        1, len(panels), figsize=(5.5 * len(panels), 3.8), squeeze=False, layout="constrained"
    )
    for axes, (quantity, series) in zip(grid[0], panels.items()):
        for label, values in series.items():
            axes.plot(x, values, label=label, marker="o" if len(x) <= 30 else None, markersize=3)
        positive = [value for values in series.values() for value in values if value > 0]
        if positive and max(positive) > 10 * min(positive):
            axes.set_yscale("log")
        axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
        axes.set_xlabel(xlabel)
        axes.set_ylabel(quantity, parse_math=False)
        axes.grid(alpha=0.3)
        axes.legend()
    return figure
