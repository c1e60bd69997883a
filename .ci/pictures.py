"""Redraws the manual's pictures, by running its own code."""

import contextlib
import linecache
import re
import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

ROOT = Path(__file__).resolve().parents[1]
IMAGES = ROOT / "docs/images"

with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
    for page in ("docs/drawing.md", "README.md"):
        namespace = {"__name__": "homework"}
        blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
        for i, code in enumerate(blocks):
            name = f"{page}{i}/homework.py"  # a report quotes its source
            linecache.cache[name] = (len(code), None, code.splitlines(True), name)
            exec(compile(code, name, "exec"), namespace)
    for made in Path().iterdir():
        shutil.copy(made, IMAGES)

with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    tab = browser.new_page(viewport={"width": 1100, "height": 540}, reduced_motion="reduce")
    tab.goto((IMAGES / "mistake.html").as_uri())
    tab.screenshot(path=IMAGES / "mistake.png")
