import os

import pytest


def require(found, what):
    """Skip a test that needs what is not installed, except in CI."""
    if not found:
        give_up = pytest.fail if os.environ.get("CHAINGRAD_NO_SKIPS") else pytest.skip
        give_up(f"{what} is not installed")
    return found


def sampled(rows):
    """A slow sweep takes every third row, except in CI."""
    return rows if os.environ.get("CHAINGRAD_NO_SKIPS") else rows[::3]
