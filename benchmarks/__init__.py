"""chaingrad beside its peers. `python -m benchmarks` runs them all; name some to run those."""
