"""The LaTeX, in headless Chromium."""

import html
import os
from pathlib import Path

import numpy as np

import chaingrad as cg
from tests.formulas.textbook import PROBLEMS, formula_of
from tests.ops.cases import CASES
from tests.requiring import require, sampled
from tests.show.graphs import ODD_NAMES, hidden_layer, huge, oddly_named

KATEX = Path(os.environ.get("KATEX_JS", "/usr/share/javascript/katex/katex.js"))
MATHJAX = Path(os.environ.get("MATHJAX_JS", "/usr/share/javascript/mathjax/MathJax.js"))


def test_latex_typesets(page, rng):
    page.goto("data:text/html,<!DOCTYPE html>")
    page.add_script_tag(path=require(KATEX.exists() and KATEX, "KaTeX"))
    explanations = [
        cg.explain(*oddly_named()),
        cg.explain(*huge("tangled", 200)),
        cg.explain(hidden_layer(2, 2)[0], "w1_0"),
    ]
    for case in sampled(CASES):
        for shapes in (case.all_shapes[0], case.all_shapes[-1]):
            values = [
                cg.Value(x * 1e-7 if case.name == "exp" else x) for x in case.arguments(rng, shapes)
            ]
            explanations.append(cg.explain(np.sum(case.f(*values) ** 2), values[-1]))
    render = """all => all.map(latex => {
        const element = document.createElement("div");
        katex.render(latex, element, {displayMode: true, output: "html", strict: false});
        return element.textContent.replaceAll("\\u00a0", " ");
    })"""
    texts = page.evaluate(render, [explanation.latex for explanation in explanations])
    assert all("∂" in text for text in texts)
    assert [name for name in ODD_NAMES if name not in texts[0]] == []


def formulas():
    odd = {name: np.ones(2) for name in ODD_NAMES}
    oddly = cg.derive(lambda p: sum(np.sum(x**2) for x in p.values()), odd)
    return [oddly.latex, *(formula_of(name).latex for name in PROBLEMS)]


def test_formulas_typeset_under_katex(page):
    page.goto("data:text/html,<!DOCTYPE html>")
    page.add_script_tag(path=require(KATEX.exists() and KATEX, "KaTeX"))
    render = (
        "all => all.map(latex => katex.renderToString(latex, {displayMode: true, strict: false}))"
    )
    assert all("mfrac" in markup for markup in page.evaluate(render, formulas()))


def test_formulas_typeset_under_mathjax(page):
    blocks = "".join(f"<p>\\[{html.escape(latex)}\\]</p>" for latex in formulas())
    script = require(MATHJAX.exists() and MATHJAX, "MathJax").as_uri()
    Path("page.html").write_text(
        f"<!DOCTYPE html><meta charset=utf-8><script src='{script}?config=TeX-AMS_SVG'></script>{blocks}",
        "utf-8",
    )
    page.goto(Path("page.html").resolve().as_uri())
    page.wait_for_function(
        f"document.querySelectorAll('.MJX_Assistive_MathML').length == {len(PROBLEMS) + 1}"
    )
    assert page.locator("merror, [mathcolor=red]").count() == 0
    assert page.locator(".MJX_Assistive_MathML:has(mfrac)").count() == len(PROBLEMS) + 1


def test_names_stay_text_under_mathjax(page):
    Path("page.html").write_text(
        f"<!DOCTYPE html><meta charset=utf-8><script src='{require(MATHJAX.exists() and MATHJAX, 'MathJax').as_uri()}?config=TeX-AMS_HTML'></script>"
        f"<p>\\[{html.escape(cg.explain(*oddly_named()).latex)}\\]</p>", "utf-8",
    )  # fmt: skip
    page.goto(Path("page.html").resolve().as_uri())
    page.wait_for_selector(".MJX_Assistive_MathML", state="attached")
    text = "".join(page.text_content(".MJX_Assistive_MathML").split()).replace("∖", "\\")
    assert [name for name in ODD_NAMES if name.replace(" ", "") not in text] == []
