"""A tape as machine code. Only `machine` needs llvmlite."""
