import importlib
import subprocess
import sys

ALL = (
    "training",
    "fits",
    "steps",
    "gradients",
    "scalars",
    "loops",
    "batches",
    "operations",
    "checking",
    "coursework",
    "features",
)

chosen = [name for name in sys.argv[1:] if name in ALL]
if len(chosen) == 1:
    module = importlib.import_module(f"benchmarks.{chosen[0]}")
    module.main()
else:
    for name in chosen or ALL:  # a process each, so that no thread pool outlives its table
        subprocess.run([sys.executable, "-m", "benchmarks", name], check=True)
