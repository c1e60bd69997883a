"""The main job, end to end."""

import runpy
from pathlib import Path

PARTS = {
    "three_layers": "A three-layer network",
    "derived_gradients": "Four gradients derived by hand, checked",
    "cosine": "Training a 1-12-1 network",
    "compiled": "The same, ten times as long, in machine code",
    "show_the_work": "The chain rule and the graph",
}

for part, title in PARTS.items():
    print(f"\n== {title} ==\n", flush=True)
    runpy.run_path(str(Path(__file__).with_name(f"{part}.py")))
print(f"\nThe pictures are in {Path('out').resolve()}. Open graph.html to step through the graph.")
