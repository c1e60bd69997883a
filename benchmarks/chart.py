"""Draws docs/images/speed.svg from the tables in docs/performance.md."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[1] / "docs"
ROW = re.compile(r"^\| (.+?) \| (.+?) \| [\d.]+ \S+ \| [\d.]+ \S+ \| ([\d.]+)× \|", re.MULTILINE)

rows = ROW.findall((DOCS / "performance.md").read_text("utf-8"))
labels = [f"{work}, beside {peer}".replace("`", "") for work, peer, _ in rows]
ratios = [float(ratio) for *_, ratio in rows]

plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "chaingrad"})
figure, panel = plt.subplots(figsize=(9, 0.27 * len(rows) + 1), layout="constrained")
colours = ["#0072b2" if ratio >= 1 else "#d55e00" for ratio in ratios]
widths = [ratio - 1 for ratio in ratios]
bars = panel.barh(range(len(rows)), widths, left=1, color=colours, tick_label=labels)
panel.bar_label(bars, [f"{ratio:.3g}×" for ratio in ratios], padding=3)
panel.axvline(1, color="black", linewidth=0.8)
panel.set(xscale="log", xlim=(min(ratios) / 8, max(ratios) * 8), ylim=(len(rows) - 0.4, -0.6))
panel.set_xlabel("the peer's time divided by chaingrad's")
figure.savefig(DOCS / "images" / "speed.svg", metadata={"Date": None, "Creator": None})
