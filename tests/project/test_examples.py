"""Every example runs, and reproduces its figures."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import least_squares, minimize

import chaingrad as cg
from chaingrad import nn
from tests.show.graphs import hidden_layer

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


def test_every_example_has_a_test():
    assert [
        path.stem for path in EXAMPLES.glob("*.py") if f"test_{path.stem}" not in globals()
    ] == []


def test_perceptron(capsys):
    run("perceptron")
    assert capsys.readouterr().out == "OR  [0 1 1 1]\nAND [0 0 0 1]\nXOR [0 1 1 0]\n"
    assert nn.Perceptron([0.5, 0.5], 0.5)([1, 0]).data == 0


def test_activations():
    ends = [panel.lines[0].get_ydata()[[0, 250, -1]] for panel in run("activations")["panels"]]
    assert_allclose(ends, [[0, 0, 1], [0.00669285, 0.5, 0.99330715], [0, 0, 5]], atol=1e-8)


def test_three_layers():
    made = run("three_layers")
    values = {
        "a1": [0.5, 1.2, 1.9], "z1": [0.62245933, 0.76852478, 0.86989153],
        "a2": [0.57691835, 1.35518104], "z2": [0.64035801, 0.79497537],
        "a3": [0.32303088, 0.71009755], "y": [0.40442364, 0.59557636], "loss": 0.51822567,
    }  # fmt: skip
    b1 = [-0.00167701, -0.00183538, -0.00152775]
    gradients = {
        "b3": [0.40442364, -0.40442364],
        "b2": [-0.01862772, -0.01318336],
        "b1": b1,
        "W1": np.outer([2, 1], b1),
    }
    for name, value in values.items():
        assert_allclose(made[name].data, value, rtol=0, atol=5e-9)
    for name, gradient in gradients.items():
        assert_allclose(made[name].grad, gradient, rtol=0, atol=1e-8)


def test_derived_gradients(capsys):
    made = run("derived_gradients")
    right, sign, slope, total = capsys.readouterr().out.split("\nWith ")
    assert right.count(" pass ") == 4 and "theta1  fail   has the opposite sign" in sign
    assert "leaves out the derivative of sigmoid at a1" in slope and "summed over axis 0" in total
    assert made["error"](**made["parameters"], **made["data"]) < 0.02

    loss, scalars = hidden_layer(12)
    loss.backward()
    arrays = [
        np.array([scalars[f"{name}_{i}"].data for i in range(12)]) for name in ("w1", "θ1", "w2")
    ]
    point = (*arrays, scalars["θ2"].data, np.array([0.7]), np.array([0.3]))
    formulas = np.concatenate(list(made["derived"](*point).values()), None)
    assert_allclose([value.grad for value in scalars.values()], formulas, rtol=1e-14)
    assert_allclose(
        cg.flatten(cg.grad(made["error"], (0, 1, 2, 3))(*point))[0], formulas, rtol=1e-14
    )


def test_the_four_gradients_with_relu(rng):
    w1, theta1, w2, x, y = *rng.normal(size=(3, 6)), 0.7, 0.3
    a1 = w1 * x - theta1
    delta2 = 2 * (w2 @ np.maximum(a1, 0) + 9 - y)
    delta1 = delta2 * w2 * (a1 > 0)
    error = cg.grad(lambda p: (cg.relu(p[2] @ cg.relu(p[0] * x - p[1]) - p[3]) - y) ** 2)
    expected = np.hstack([delta1 * x, -delta1, delta2 * np.maximum(a1, 0), -delta2])
    assert_allclose(np.hstack(error([w1, theta1, w2, -9.0])), expected, rtol=1e-14)


def test_show_the_work(capsys):
    run("show_the_work")
    explanation = capsys.readouterr().out.partition("Wrote")[0]
    assert explanation in (EXAMPLES.parent / "README.md").read_text("utf-8")


def test_cosine():
    made, errors = run("cosine"), []
    for seed in range(20):
        model = nn.MLP([1, 12, 1], "sigmoid", "sigmoid", seed=seed)
        model.fit(made["x"], made["y"], loss="mse", epochs=100, verbose=False)
        errors.append(model.evaluate(made["x_test"], made["y_test"])["loss"])
    # The reference, on other seeds: from 0.003 to 0.04, with a median of 0.008.
    assert 0.0025 < min(errors) < max(errors) < 0.04 and 0.005 < np.median(errors) < 0.012


def test_demo(capsys):
    run("demo")
    out, bar = capsys.readouterr()
    assert "[0.40442364 0.59557636]" in out and "100/100" in bar
    assert {"cosine.png", "graph.svg", "graph.html"} <= {
        path.name for path in Path("out").iterdir()
    }


def test_compiled(capsys):
    made = run("compiled")
    assert "compiled: 100%" in capsys.readouterr().err and made["history"]["loss"][-1] < 1e-4
    eager, _, compiled = (gradient(made["point"]) for gradient in made["gradients"].values())
    np.testing.assert_allclose(compiled, eager)


def test_doing_better():
    first, *changes, last = run("doing_better")["errors"].values()
    assert max(changes) < first and last < min(1e-6, *changes)


def test_depth():
    made = run("depth")
    vanishing, exploding, *cured = (norms[0] for norms in made["norms"].values())
    assert vanishing < 1e-10 and exploding > 1e8 and all(0.01 < norm < 100 for norm in cured)
    assert made["moved"] == pytest.approx(0.1)


def test_digits():
    made = run("digits")
    assert np.mean(made["ours"]) >= max(np.mean(made["theirs"]) - 1e-9, 0.965)


def test_two_moons():
    assert run("two_moons")["accuracy"] >= 0.95


def test_rosenbrock():
    assert_allclose(run("rosenbrock")["result"].x, 1, atol=1e-6)


def test_physics_informed():
    made = run("physics_informed")
    x = np.linspace(0, 1, 1001)
    assert np.abs(made["net"].predict(x)[:, 0] - np.sin(np.pi * x)).max() < 1e-2


def test_pendulum():
    made = run("pendulum")
    best = least_squares(lambda d: made["swing"](d[0]) - made["measured"], [0.6], xtol=1e-12).x
    assert abs(made["damping"] - best[0]) < 1e-6 and abs(best[0] - 0.3) < 0.01


def test_gaussian_process():
    made = run("gaussian_process")
    best = minimize(made["negative_log_likelihood"], np.zeros(3), method="Nelder-Mead")
    assert_allclose(made["result"].x, best.x, atol=1e-3)
    assert made["noise"] == pytest.approx(0.1, rel=0.2)


def test_attention():
    assert run("attention")["error"] < 0.01


def test_micrograd_style():
    assert run("micrograd_style")["accuracy"] >= 0.9


def test_convolutions():
    assert run("convolutions")["accuracy"] >= 0.98 and Path("out/filters.png").exists()


def test_gan():
    shares = run("gan")["shares"]
    assert shares.min() > 0.1 and shares.sum() > 0.8


def test_characters():
    made = run("characters")
    assert made["written"] == made["TEXT"]


def test_per_sample():
    made = run("per_sample")
    assert made["suspects"].tolist() == made["spoiled"]
