import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import chaingrad as cg
from tests.formulas.reading import given as as_column
from tests.formulas.reading import read
from tests.harness import close, random_graphs
from tests.show.graphs import hidden_layer, huge


@pytest.mark.parametrize("units", [1, 12])
@pytest.mark.parametrize(
    ("name", "rest"),
    [
        ("w2_0", ["u_0"]),
        ("θ2", ["−1"]),
        ("w1_0", ["w2_0", "σ′(a1_0)", "x"]),
        ("θ1_0", ["w2_0", "σ′(a1_0)", "−1"]),
    ],
)
def test_the_four_formulas_factor_for_factor(units, name, rest):
    loss, values = hidden_layer(units)
    explanation = cg.explain(loss, wrt=values[name])
    assert [step.formula for step in explanation.steps] == ["2 (v − y)", "σ′(a2)", *rest]
    assert values[name].grad == 0
    loss.backward()
    assert np.prod([step.value for step in explanation.steps]) == pytest.approx(values[name].grad)


def test_a_sum_over_paths():
    x = cg.Value(2.0, name="x")
    assert str(cg.explain(x * np.log(x), "x")).splitlines() == [
        "∂y/∂x = ∂y/∂x + ∂y/∂v1 · ∂v1/∂x",
        "      = v1 + x · (1 / x)",
        "      = 0.6931 + 2 · 0.5",
        "      = 1.693",
        "where",
        "v1 = log(x)",
        "y  = x · v1",
    ]


def test_arrays_get_a_line_per_step():
    x, W = (
        cg.Value(np.ones((32, 4)), name="x", requires_grad=False),
        cg.Value(np.ones((4, 8)), name="W"),
    )
    z = cg.named(cg.relu(cg.named(x @ W, "a")), "z")
    assert str(cg.explain(cg.named(np.sum(z**2), "E"), W)).splitlines() == [
        "∂E/∂z = 2 z    shape (32, 8)",
        "∂E/∂a = ∂E/∂z ⊙ [a > 0]    shape (32, 8)",
        "∂E/∂W = xᵀ ∂E/∂a    shape (4, 8)",
    ]


def test_an_op_that_is_typeset_as_its_input_keeps_its_rule():
    reverse = cg.Op("reverse", lambda x: x, lambda g, out, x: -g, latex="{0}")
    w = cg.Value([2.0, 1.0], name="w")
    E = cg.named(np.sum(cg.named(reverse(w), "a") ** 2), "E")
    assert cg.explain(E, w).steps[-1].formula == "−∂E/∂a"
    formula = cg.derive(lambda w: np.sum(reverse(w) ** 2), np.ones(2))
    assert formula([2, 1]).tolist() == [-4, -2]


@settings(max_examples=60)
@given(random_graphs(), st.sampled_from([(), (2,)]), st.booleans())
def test_value_equals_grad(f, shape, named):
    a, b = cg.Value(np.full(shape, 0.3)), cg.Value(-0.8)
    y = np.sum(f(cg.named(a * b, "p") if named else a, b))
    y.backward()
    for x in (a, b):
        np.testing.assert_allclose(cg.explain(y, x).value, x.grad, atol=1e-14, strict=True)


def test_a_uniform_gradient_is_written_as_its_number():
    w = cg.Value([1.0, 2.0], name="w")
    assert cg.explain(w.mean(), w).steps[0].formula == "½ 𝟏"


def test_value_at_a_branch_not_taken():
    x = cg.Value(0.0)
    assert cg.explain(np.where(False, np.sqrt(x), x), x).value == 1


@pytest.mark.parametrize("kind", ["chain", "diamonds", "wide", "tangled"])
def test_paths_are_never_enumerated(kind):
    y, x = huge(kind, 100_000 if kind == "chain" else 4000)
    explanation = cg.explain(y, x)
    y.backward()
    assert len(str(explanation)) < 10_000 and "left out" in str(explanation)
    assert explanation.value == pytest.approx(x.grad)


def test_edges():
    x, other = cg.Value(2.0), cg.Value([1.0, 1.0])
    assert cg.explain(x, x).value == 1
    assert cg.explain(x * 2, other).value.tolist() == [0, 0]
    for args, words in [
        ((other, x), "scalar"),
        ((2.0, x), "float"),
        ((x, "q"), "named 'q'"),
        ((x, x.detach()), "needs a gradient"),
        ((x.detach(), x), "no graph"),
    ]:
        with pytest.raises((TypeError, ValueError), match=words):
            cg.explain(*args)


def test_a_product_inside_a_matrix_product_is_bracketed(rng):
    A, x, b = (cg.Value(rng.random(s), name=n) for n, s in zip("Axb", [(3, 3), 3, 3]))
    loss = cg.named(np.sum(cg.named((A @ cg.named(x**2, "u")) * b, "h") ** 2), "E")
    formulas = {step.wrt: step.formula for step in cg.explain(loss, x).steps}
    assert formulas["u"] == "Aᵀ (∂E/∂h ⊙ b)"


def test_a_matrix_product_inside_a_product_is_bracketed(rng):
    A, x, b = (cg.Value(rng.random(s), name=n) for n, s in zip("Axb", [(3, 3), 3, 3]))
    loss = cg.named(np.sum(cg.named(A @ (cg.named(x**2, "u") * b), "h") ** 2), "E")
    formulas = {step.wrt: step.formula for step in cg.explain(loss, x).steps}
    assert formulas["u"] == "b ⊙ (Aᵀ ∂E/∂h)"


@pytest.mark.parametrize(
    ("f", "line"),
    [
        (lambda A, x: np.linalg.slogdet(A * x)[1], "log(|det(v1)|)"),
        (lambda A, x: np.einsum("ij,j,i", A, x, x), "einsum('ij,j,i->', A, x, x)"),
        (lambda A, x: np.linalg.norm(x) * np.exp(2 * A).sum(), "∂y/∂v1 · x / v1"),
        (lambda A, x: np.linalg.norm(x, 1) * cg.Value(2.0), "sum(|x|)"),
        (lambda A, x: np.maximum(x, [0.5, 0.0, 1.0]).sum(), "[0.5  0  1]"),
        (lambda A, x: np.roll(x, 2) @ A[0], "roll(x, shift=(2,))"),
    ],
)
def test_every_symbol_is_defined(f, line, rng):
    A, x = cg.Value(rng.random((3, 3)), name="A"), cg.Value(rng.random(3), name="x")
    text = str(cg.explain(f(A, x), x))
    assert line in text
    assert set(re.findall(r"\b[vc]\d+", text)) == set(re.findall(r"(?m)^([vc]\d+) +=", text))


LAYERS = [
    "(A @ x) * b", "A @ (x * b)", "np.tanh(A @ x + b)", "x / np.linalg.norm(x)", "A.T @ A @ x - b",
    "cg.softmax(A @ x)", "np.linalg.solve(A, x * x)", "np.exp(-x) / (1 + b * b)",
    "(A * x) @ (A - x).T", "np.outer(x, b) - A", "x * np.sum(x * b)", "cg.relu(A * x[:, None])",
    "np.log(cg.sigmoid(x)) - np.mean(x)", "x[1:] * x[:-1]", "np.sqrt(b + x**2) ** 3",
]  # fmt: skip


@pytest.mark.parametrize("layer", LAYERS)
def test_each_printed_line_evaluates_to_its_gradient(layer, rng):
    values = {name: cg.Value(rng.random(s), name=name) for name, s in zip("Axb", [(3, 3), 3, 3])}
    values["h"] = cg.named(eval(layer, {"np": np, "cg": cg}, values), "h")
    explanation = cg.explain(cg.named(np.sum(np.sin(values["h"])), "E"), values["x"])
    names = {name: as_column(value.data) for name, value in values.items()}
    for line in str(explanation).partition("where\n")[2].splitlines():
        name, _, definition = line.partition(" = ")
        if name[0] == "v":  # a definition is NumPy as it ran, but for these signs
            code = (
                definition.replace("⊙", "*").replace("·", "*").replace("−", "-").replace("ᵀ", ".T")
            )
            data = {key: value.data for key, value in values.items()}
            values[name.strip()] = cg.Value(eval(code, {**vars(np), **vars(np.linalg), **data}))
            names[name.strip()] = as_column(values[name.strip()].data)
    for step in explanation.steps:
        printed = read(step.formula, names)
        close(np.reshape(printed, np.shape(step.value)), step.value, 1e-5)
        names[f"∂E/∂{step.wrt}"] = as_column(step.value)


def test_lines_that_say_nothing_are_left_out(rng):
    A, U, V = (cg.Value(rng.random((3, 3)), name=name) for name in "AUV")
    explanation = cg.explain(np.sum((A - U @ V.T) ** 2) + 0.1 * np.sum(U**2), U)
    assert [step.formula for step in explanation.steps] == ["2 v2", "−∂y/∂v2", "0.2 U + ∂y/∂v1 V"]
