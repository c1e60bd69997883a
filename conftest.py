"""Set-up shared by the tests and the docstrings' examples."""

import os
from pathlib import Path
from typing import Any

# Parallel test workers would fight over BLAS threads, and there may be no screen.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import chaingrad as cg

settings.register_profile(
    "quick",
    max_examples=int(os.environ.get("CHAINGRAD_EXAMPLES", "12")),
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def scratch_folder(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, doctest_namespace: dict[str, Any]
) -> None:
    monkeypatch.chdir(tmp_path)
    doctest_namespace.update(cg=cg, nn=cg.nn, np=np)


@pytest.fixture
def rng() -> np.random.Generator:
    return np.random.default_rng(0)
