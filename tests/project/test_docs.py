"""The manual's code runs, prints what the manual says, and links to what exists."""

import linecache
import re
import shlex
import subprocess
import sys
import tomllib
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pytest

import chaingrad as cg
from chaingrad.core.dispatch import LATER, TABLE, implementation_of
from tests.requiring import require

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.md")])
BLOCK = re.compile(r"```(\w+)\n(.*?)```\n(?:```(?:text|math)\n(.*?)```\n)?", re.DOTALL)


def run_block(code, namespace):
    name = f"block{len(linecache.cache)}/homework.py"  # reports quote the source
    linecache.cache[name] = (len(code), None, code.splitlines(True), name)
    exec(compile(code, name, "exec"), namespace)


def rehearse(command):
    """A dry run, since these commands set up environments. `.ci/run` runs them for real."""
    if command[0] == "make":
        subprocess.run([*command, "--dry-run"], cwd=ROOT, check=True, capture_output=True)
        return
    assert command[:2] == ["pip", "install"]
    extras = re.fullmatch(r"\.\[(.+)\]", command[2])[1].split(",")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    assert set(extras) <= project["optional-dependencies"].keys()


def without_rounding(text):
    return re.sub(r"relative error \S+", "relative error", text)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```" in page.read_text("utf-8")], ids=lambda page: page.name
)
def test_code_blocks(page, capsys):
    namespace = {}
    for language, code, output in BLOCK.findall(page.read_text("utf-8")):
        if language == "sh":
            for line in code.splitlines():
                rehearse(shlex.split(line, comments=True))
            continue
        assert language == "python"
        if "import torch" in code:
            require(find_spec("torch"), "PyTorch")
        run_block(code, namespace)
        assert without_rounding(capsys.readouterr().out) == without_rounding(output)


def test_links():
    links = [
        (page, target)
        for page in PAGES
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    ]
    assert (
        links
        and [(page.name, target) for page, target in links if not (page.parent / target).exists()]
        == []
    )


def test_the_lists_are_complete():
    for library, _ in LATER:
        import_module(library)
    implementation_of(None)
    listed = set(re.findall(r"`(\w+)`", (ROOT / "docs/numpy.md").read_text("utf-8")))
    listed |= {
        getattr(np, name).__name__ for name in listed if hasattr(getattr(np, name, 0), "nin")
    }
    operators = {"__call__", "__getitem__", "mul"}
    assert {f.__name__ for f in TABLE if not isinstance(f, str)} - listed == operators
    reference = set(re.findall(r"::: chaingrad\.(\S+)", (ROOT / "docs/api.md").read_text("utf-8")))
    assert reference | {"nn"} == {*dir(cg), *[f"nn.{name}" for name in cg.nn.__all__]}
    assert all(getattr(cg, name).__doc__ for name in cg.__all__)


def test_the_walk_through_quotes_real_code():
    page = (ROOT / "docs/internals.md").read_text("utf-8")
    quoted = re.findall(r"(?m)^\| \d+ \| `(\w+\.py)` \| `(.+?)` \|", page)
    assert len(quoted) == 10
    for file, line in quoted:
        assert line in (ROOT / "src/chaingrad/core" / file).read_text("utf-8")


def test_the_notebook_shows_everything(monkeypatch):
    monkeypatch.delenv("MPLBACKEND")
    notebook = nbclient.NotebookClient(nbformat.read(ROOT / "docs/tutorial.ipynb", 4)).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    shown = [kind for output in outputs for kind in output.get("data", ()) if kind != "text/plain"]
    assert shown == [
        "image/svg+xml",
        "text/html",
        "image/svg+xml",
        "text/latex",
        "text/html",
        "image/png",
        "text/html",
    ]


def test_code_as_written_in_a_notebook():
    cells = [
        "import math, numpy as np, chaingrad as cg\nclass Spring:\n    def pull(self, u): u *= 3",
        "def f(x):\n    u = np.zeros(2)\n    u[0] = math.exp(x)\n    Spring().pull(u)\n    return u.sum()",
        "print(cg.grad(f)(0.0), cg.hessian(f)(0.0), cg.trace(cg.grad(f), 1.0)(0.0))",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    assert nbclient.NotebookClient(notebook).execute().cells[-1].outputs[0].text == "3.0 3.0 3.0\n"


def test_import_loads_only_numpy():
    code = "import sys; from chaingrad import *; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert {"graphviz", "pygraphviz", "tqdm", "safetensors", "matplotlib"}.isdisjoint(
        loaded.stdout.split()
    )
