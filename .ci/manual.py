"""Copies docs/ to out/manual for the site: formulas become MathML, and the examples get a page."""

import re
import shutil
from pathlib import Path

from latex2mathml.converter import convert

ROOT = Path(__file__).resolve().parents[1]
MANUAL = ROOT / "out/manual"


def typeset(block: re.Match[str]) -> str:
    latex = block[1].replace("{aligned}", "{align*}")  # the converter knows only this name
    markup = convert(latex, display="block")
    # Chromium ignores columnalign.
    markup = re.sub(r'(<mtd columnalign="(\w+)")', r'\1 style="text-align: -webkit-\2"', markup)
    return f'<div style="overflow-x: auto">{markup}</div>'


def examples() -> str:
    table = (ROOT / "examples/README.md").read_text("utf-8")
    page = re.sub(r"\]\((\w+)\.py\)", r"](#\1)", table)
    for name in re.findall(r"\]\((\w+)\.py\)", table):
        source = (ROOT / f"examples/{name}.py").read_text("utf-8")
        page += f"\n## {name}.py {{#{name}}}\n\n```python\n{source}```\n"
    return page


shutil.rmtree(MANUAL, ignore_errors=True)
shutil.copytree(ROOT / "docs", MANUAL)
for page in MANUAL.glob("*.md"):
    text = re.sub(r"(?s)```math\n(.*?)\n```", typeset, page.read_text("utf-8"))
    text = re.sub(r"\]\(\.\./examples/(\w+)\.py\)", r"](examples.md#\1)", text)
    page.write_text(text.replace("](../examples/README.md)", "](examples.md)"), "utf-8")
(MANUAL / "examples.md").write_text(examples(), "utf-8")
