import ast

import numpy as np
import pytest

import chaingrad as cg
from tests.formulas.reading import evaluate
from tests.formulas.textbook import PROBLEMS, SMALL, arguments, formula_of
from tests.harness import close

OTHER = {"n": 9, "d": 2, "k": 5}


def closed_form(problem, given):
    *lines, last = problem.closed_form.split("; ")
    names = {"np": np, "cg": cg, **given}
    exec("\n".join(lines), names)
    return eval(last, names)


def operations(source):
    """Distinct ones, since whoever evaluates a formula computes a repeated part once."""
    counted = (ast.BinOp, ast.UnaryOp, ast.Call, ast.Compare, ast.Subscript)
    nodes = [
        node
        for node in ast.walk(ast.parse(source))
        if isinstance(node, counted) or getattr(node, "attr", "") == "T"
    ]
    texts = {ast.unparse(node) for node in nodes}
    return len({text for text in texts if not text.lstrip("-").replace(".", "").isdigit()})


@pytest.mark.parametrize("sizes", [SMALL, OTHER], ids=["small", "other"])
@pytest.mark.parametrize("name", PROBLEMS)
def test_the_formula_its_source_and_its_text_equal_the_closed_form(name, sizes, rng):
    problem, formula = PROBLEMS[name], formula_of(name)
    given = arguments(problem, sizes, rng)
    expected = closed_form(problem, given)
    close(formula(*given.values()), expected, 1e-10)
    exec(formula.source, names := {"np": np, "cg": cg})
    close(names["formula"](*given.values()), expected, 1e-10)
    close(evaluate(formula, given, np.shape(expected), classes=sizes["k"]), expected, 1e-10)


def test_nine_in_ten_are_about_as_short_as_the_textbook():
    long = [
        name
        for name, problem in PROBLEMS.items()
        if operations(formula_of(name).source) > 1.25 * operations(problem.closed_form)
    ]
    assert len(long) <= len(PROBLEMS) / 10, long


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("factorisation", "−2 (A − U Vᵀ) V + 0.2 U"),
        ("least squares", "(2/n) Xᵀ (X w − y)\nwhere\nn = rows of X"),
        ("logistic", "Xᵀ (σ(X w) − y)"),
        ("logistic, Hessian", "Xᵀ diag(σ(X w) ⊙ (1 − σ(X w))) X"),
        ("Gaussian process", "½ (K⁻ᵀ y yᵀ K⁻ᵀ − K⁻ᵀ)"),
        ("log-sum-exp", "softmax(x)"),
        ("norm", "x / ‖x‖"),
        ("softmax with labels", "(1/N) Xᵀ (softmax(X W) − onehot(y)) + W\nwhere\nN = rows of X"),
        ("softmax with rows", "Xᵀ (diag(Y 𝟏) softmax(X W) − Y)"),
        ("two layers", "Xᵀ δa1\nwhere\na1  = X W1 + b1\nu   = σ(a1)\na2  = u W2 + b2\nv   = σ(a2)\nδa2 = 2 (v − y) ⊙ σ′(a2)\nδa1 = σ′(a1) ⊙ (δa2 W2ᵀ)"),
        ("three axes", "−2 Σₖₗ Bₖⱼ Cₗⱼ t1ᵢₖₗ\nwhere\nt1ᵢⱼₖ = Tᵢⱼₖ − Σₗ Aᵢₗ Bⱼₗ Cₖₗ"),
    ],
)  # fmt: skip
def test_it_reads_as_in_a_paper(name, text):
    assert str(formula_of(name)).partition(" = ")[2] == text
