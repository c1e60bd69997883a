"""Courses' derivations, right and with a planted mistake."""

import pickle
import random
from pathlib import Path

import numpy as np
import pytest

import chaingrad as cg
from tests.requiring import sampled
from tests.verify import coursework, planting
from tests.verify.coursework import Network, net_gradients, net_loss


@pytest.mark.parametrize("problem", coursework.PROBLEMS, ids=lambda problem: problem.__name__)
def test_right_derivations_pass_as_they_are_written(problem):
    report = planting.check(coursework, problem.__name__)
    assert report and "cannot be traced" not in report.method


def test_planted_mistakes(tmp_path):
    """A sample; `make bench` marks them all."""
    chosen = sampled(random.Random(0).sample(list(planting.mistakes()), 45))
    marks = list(filter(None, [planting.mark(mistake, tmp_path) for mistake in chosen]))
    assert len(marks) > len(chosen) / 2 and all(mark.verdicts_are_right for mark in marks)
    assert [mark.report for mark in marks if "wrong" in (mark.cause, mark.line)] == []
    assert sum(mark.cause == "right" for mark in marks) >= 0.9 * len(marks)
    assert sum(mark.line == "right" for mark in marks) >= 0.9 * len(marks)


def with_mistake(problem, old, new, folder):
    """The report, and the line that was edited."""
    (line,) = [
        n
        for n, name, _ in planting.derivation_lines()
        if name == problem and old in planting.LINES[n - 1]
    ]
    mistake = planting.Mistake(problem, "", line, planting.LINES[line - 1].replace(old, new))
    return planting.check(planting.planted(mistake, folder), problem), line


@pytest.mark.parametrize(
    ("problem", "old", "new", "name", "cause", "summary"),
    [
        ("two_layers", "prime(z1)", "prime(h)", "W1", "wrong_argument", "takes sigmoid_prime at h, not at z1"),
        ("two_layers", "dh * sigmoid_prime(z1)", "dh", "b1", "missing_factor", "leaves out the derivative of sigmoid at z1"),
        ("two_layers", "@ W2.T", "@ W2", "W1", "transposed_step", "does not transpose W2"),
        ("two_layers", "dz1.sum(axis=0)", "dz1.sum(axis=0) + b1", "b1", "extra_term", "has a term that f lacks, b1"),
        ("two_layers", "dz1.sum(axis=0)", "dz1", "b1", "missing_sum", "is right once summed over axis 0"),
        ("hinge_with_loops", "2 * reg * W", "reg * W", "W", "term_factor", "the penalty's term is half what it should be"),
        ("hinge_with_loops", "dW += 2", "dW -= 2", "W", "term_factor", "the penalty's term has the wrong sign"),
        ("hinge_with_loops", "dW[:, j] +=", "dW[:, j] =", "W", "overwritten", "overwrites `dW[:, j]`, where contributions should add up"),
        ("softmax_classifier", " + 2 * reg * W", "", "W", "missing_path", "leaves out the penalty's term"),
        ("softmax_classifier", "(dscores) / N", "(dscores)", "W", "term_factor", "the data's term is 5 times what it should be"),
        ("pooling", "mask * ", "", "x", "missing_factor", "leaves out the derivative of max"),
        ("embeddings", "np.add.at(dW, x, dout)", "dW[x] += dout", "W", "overwritten", "counts a repeated index in `dW[x]` only once"),
        ("character_rnn", " + dhnext", "", "Whh", "missing_path", "leaves out the path through hs[t]"),
        ("collaborative_filtering", "X_grad.ravel()", "X_grad.T.ravel()", "params", "reordered", "has the right numbers in another order"),
        ("attention", "P * (dP - np.sum(dP * P, axis=1, keepdims=True))", "dP * P * (1 - P)", "Q", "missing_path", "uses only the diagonal of the softmax's Jacobian"),
    ],
)  # fmt: skip
def test_causes_in_the_students_terms(problem, old, new, name, cause, summary, tmp_path):
    report, line = with_mistake(problem, old, new, tmp_path)
    assert (report[name].cause, report[name].summary[: len(summary)]) == (cause, summary)
    assert line in [number for _, number in report[name].lines]


def test_one_mistake_is_reported_once(tmp_path):
    report, line = with_mistake("two_layers", "prime(z1)", "prime(h)", tmp_path)
    (file, _), (_, helper) = report["dW1"].lines
    assert str(report).splitlines()[:2] == [
        "W1  fail   takes sigmoid_prime at h, not at z1",
        "b1  fail   has the same mistake as W1",
    ]
    assert str(report).splitlines()[5:-1] == [
        "W1, b1:",
        f"    {Path(file).name}:{line}   dz1 = dh * sigmoid_prime(h)",
        f"    or {Path(file).name}:{helper}   return sigmoid(z) * (1 - sigmoid(z))",
        "    Right up to here: dh is ∂net_loss/∂h. With z1 in place of h, W1 and b1 both pass.",
        "    ∂net_loss/∂W1 = Xᵀ δz1",
        "    where",
        "    δz2 = (1/n) (p − Y)",
        "    δz1 = σ′(z1) ⊙ (δz2 W2ᵀ)",
        "    n   = rows of X",
    ]
    assert "sigmoid_prime(h)" in report._repr_html_()
    assert pickle.loads(pickle.dumps(report))["W1"].lines == report["W1"].lines


class Dense:
    def __init__(self, rng):
        self.W, self.b = rng.normal(size=(3, 3)), 0.0
        self.parameters = [self.W]

    def forward(self, x):
        self.x = x
        return np.tanh(x @ self.parameters[0] + self.b)


def test_objects_are_copied_and_keep_their_aliases(rng):
    def hand(layer, x):
        delta = 1 - layer.forward(x) ** 2
        return {"dW": layer.x.T @ delta, "db": delta.sum()}

    layer, x = Dense(rng), rng.normal(size=(4, 3))
    report = cg.check_gradient(lambda layer, x: layer.forward(x).sum(), hand, layer, x)
    assert report and list(report) == ["W", "b"] and not hasattr(layer, "x")
    np.testing.assert_allclose(report["W"].formula(layer, x[:2]), hand(layer, x[:2])["dW"])


def test_a_key_with_a_d(rng):
    _, _, _, params, X, Y = coursework.two_layers(rng)
    report = cg.check_gradient(
        net_loss, lambda *args: net_gradients(*args) | {"dA1": 0}, params, X, Y
    )
    assert report and report.method.endswith("named step: dA1.")
    with pytest.raises(ValueError, match="Did you mean 'W1'"):
        cg.check_gradient(net_loss, lambda *args: {"dw1": 0}, params, X, Y)
    assert list(cg.check_gradient(lambda x, dx: x * dx, {"dx": 2.0}, 2.0, 3.0)) == ["dx"]
    assert list(cg.check_gradient(lambda x: cg.named(x * x, "z") * 3, {"dz": 3.0}, 2.0)) == ["z"]


def test_a_call_in_the_wrong_form_names_the_right_one(rng):
    _, cost, _, *data = coursework.logistic_regression(rng)
    _, forward, backward, *arrays = coursework.attention(rng)
    net, x, y = Network([2, 3], rng), np.ones((2, 1)), np.ones((3, 1))
    for call, words in [
        (lambda: cg.check_gradient(cost, lambda *a: cost(*a)[1], *data), r"cg.check_gradient\(f, f, "),
        (lambda: cg.check_gradient(lambda *a: cost(*a)[0], cost, *data), r"cg.check_gradient\(hand, hand, "),
        (lambda: cg.check_gradient(forward, backward, *arrays), "cg.check_layer"),
        (lambda: cg.check_backward(forward, backward, *arrays), "cg.check_layer"),
        (lambda: cg.check_layer(np.tanh, backward, x), "cg.check_backward"),
        (lambda: cg.check_gradient(np.tanh, np.tanh, x), "must return a scalar"),
        (lambda: cg.check_gradient(np.tanh, np.cos, x), "cg.check_jacobian"),
        (lambda: cg.check_gradient(net.cost, net.backprop, x, y), r"Network.cost, Network.backprop, model"),
        (lambda: cg.check_gradient(Network.cost, lambda n, x, y: (n.biases, n.weights), net, x, y), "Return {'biases'"),
    ]:  # fmt: skip
        with pytest.raises(ValueError, match=words):
            call()


def test_wrong_entries_are_given_by_row_and_column():
    def f(x):
        return np.array([x[0] * x[1], np.sin(x[2])])

    report = cg.check_jacobian(f, lambda x: [[x[1], x[0], 0], [0, 0, np.cos(x[1])]], [1, 2, 3])
    assert "entry [1, 2] (row 1, column 2) is" in str(report) and report["x"].expected.shape == (
        2,
        3,
    )
    assert cg.check_jacobian(f, lambda x: cg.jacobian(f)(x).T, [1, 2, 3])["x"].cause == "transposed"
    assert cg.check_jacobian(lambda t: [t * t, t], lambda t: [2 * t, 1], 3)
    assert cg.check_jacobian(
        lambda A: A.T, lambda A: cg.jacobian(lambda A: A.T)(A), np.ones((2, 3))
    )


def test_a_hessian_and_its_formula(tmp_path):
    report, _ = with_mistake("newton", "2 * lam", "lam", tmp_path)
    assert "(row 0, column 0)" in str(report)
    assert "Xᵀ diag(σ(X w) ⊙ (1 − σ(X w))) X" in str(report["w"].formula)


def as_compiled(f):
    return lambda x: f(np.frombuffer(np.ascontiguousarray(x).tobytes()))


def test_matrices_of_what_cannot_be_traced():
    assert cg.check_jacobian(as_compiled(np.sin), lambda x: np.diag(np.cos(x)), [1.0, 2.0])
    cubes = as_compiled(lambda x: np.sum(x**3))
    assert cg.check_hessian(cubes, lambda x: np.diag(6 * x), [1.0, 2.0])
    assert cg.check_hessian(cubes, lambda x: np.diag(3 * x), [1.0, 2.0])["x"].cause == "factor"


def test_bisection_finds_the_wrong_elements(rng):
    x = rng.uniform(1, 2, 2000)
    report = cg.check_gradient(
        as_compiled(lambda x: x @ x), 2 * x + np.isin(np.arange(2000), [17, 1500]), x
    )
    assert report["x"].summary == "is wrong in 2 of 2000 elements"
    assert (
        "x[17] is" in str(report) and "x[1500] is" in str(report) and "direction" not in str(report)
    )


def test_a_layers_formula_takes_the_upstream_gradient(rng):
    report = cg.check_layer(
        lambda x, W: (x @ W, (x, W)),
        lambda g, cache: (g @ cache[1], None),
        *rng.normal(size=(2, 3, 3)),
    )
    assert str(report["x"].formula) == "∂L/∂x = dout Wᵀ"
    assert planting.check(coursework, "convolution")["w"].formula is None
