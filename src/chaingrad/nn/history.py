"""What `fit` returns."""

from typing import TYPE_CHECKING

from chaingrad.plotting import line_panels

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class History(dict[str, list[float]]):
    """A list per quantity, with an entry per epoch: "loss", "val_loss", "accuracy" and so on."""

    def plot(self) -> "Figure":
        """Draw the learning curves, a panel per quantity. Needs the `plot` extra."""
        panels = {
            name: {"training": values}
            | ({"validation": self[f"val_{name}"]} if f"val_{name}" in self else {})
            for name, values in self.items()
            if not name.startswith("val_")
        }
        return line_panels(range(1, len(self["loss"]) + 1), "epoch", panels)
