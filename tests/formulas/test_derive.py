import math
import pickle

import numpy as np
import pandas as pd
import pytest

import chaingrad as cg
from chaingrad import nn
from chaingrad.formulas import derivation
from tests.harness import close
from tests.ops.cases import CASES


def least_squares(w, X, y):
    return np.mean((X @ w - y) ** 2)


def run_source(formula, *args, **kwargs):
    exec(formula.source, names := {"np": np, "cg": cg})
    return names["formula"](*args, **kwargs)


@pytest.fixture
def data(rng):
    return rng.normal(size=3), rng.normal(size=(12, 3)), rng.normal(size=12)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_no_operation_has_a_wrong_meaning(case, rng, monkeypatch):
    """The check would catch it, and `derive` would quietly take the slow way."""
    verdicts, check = [], derivation.agrees_with_engine
    monkeypatch.setattr(
        derivation,
        "agrees_with_engine",
        lambda *args: verdicts.append(check(*args)) or verdicts[-1],
    )
    args = case.arguments(rng, max(case.all_shapes, key=lambda shapes: min(map(np.prod, shapes))))
    f = getattr(case.f, "as_it_is", case.f)
    try:
        cg.derive(lambda *xs: np.sum(np.sin(f(*xs))), *args, argnums=tuple(range(len(args))))
    except ValueError as error:
        assert any(cause in str(error) for cause in ("no notation", "may repeat", "not finite"))
    assert all(verdicts)


def test_arguments_as_users_have_them(data):
    w, X, y = data
    formula = cg.derive(least_squares, [0, 0, 0], pd.DataFrame(X), pd.Series(y))
    expected = cg.grad(least_squares)(w, X, y)
    close(formula(tuple(w), pd.DataFrame(X), cg.Value(y)), expected, 1e-12)
    close(pickle.loads(pickle.dumps(formula))(w, X, y), expected, 1e-12)
    assert formula(*[x.astype(np.float32) for x in data]).dtype == np.float32
    small = np.full((12, 3), 200, np.uint8)
    close(formula([1, 1, 1], small, small[:, 0]), [160_000] * 3, 1e-12)


def test_the_result_shares_no_memory():
    c = np.arange(3.0)
    assert not np.shares_memory(cg.derive(lambda x, c: x @ c, c, c)(c, c), c)


def test_wrong_arguments_are_named(data):
    w, X, y = data
    formula = cg.derive(least_squares, w, X, y)
    with pytest.raises(ValueError, match=r"y of shape \(any\), not \(12, 1\)"):
        formula(w, X, y[:, None])
    with pytest.raises(ValueError, match="only if rows of X = length of y"):
        formula(w, X, y[:1])
    with pytest.raises(TypeError, match="takes w, X, y"):
        formula(w)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: cg.derive(np.sin, np.ones(3)), ValueError, r"one scalar.*\(3,\)"),
        (lambda: cg.derive(np.sum, np.ones((2, 2)), order=2), ValueError, "one vector or scalar"),
        (lambda: cg.derive(np.sum, 1.0, order=3), ValueError, "order is 1"),
        (lambda: cg.derive(cg.Value(1.0), 1.0), TypeError, "use explain"),
        (lambda: cg.derive(lambda x: x, "a"), TypeError, "text"),
        (lambda: cg.derive(lambda x, y: x @ y, np.ones(2), np.ones(3)), ValueError, "not aligned|mismatch"),
        (lambda: cg.derive(lambda x: x[5], np.ones(2)), IndexError, "out of bounds"),
        (lambda: cg.derive(lambda x: x[x > 0].sum(), np.ones(3)), ValueError, "np.where"),
        (lambda: cg.derive(lambda x: x * np.random.rand(), 1.0), ValueError, "random"),
        (lambda: cg.derive(lambda x: sum(np.sin(v) for v in x), np.ones(9000)), ValueError, "3,000 steps"),
        (lambda: cg.derive(lambda A: np.linalg.eigh(A)[0][0], np.diag([1.0, 2.0])), ValueError, "eigh"),
    ],
)  # fmt: skip
def test_errors(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_arrays_from_elsewhere_keep_their_names(data):
    w, X, y = data
    formula = cg.derive(lambda w: np.sum((X.dot(w) - y) ** 2), w)
    assert str(formula) == "∂f/∂w = 2 Xᵀ (X w − y)"
    expected = 2 * X.T @ (X @ w - y)
    X[:] = 0
    close(formula(w), expected, 1e-12)
    close(run_source(formula, w), expected, 1e-12)


def test_an_array_with_no_name_is_defined():
    assert (
        str(cg.derive(lambda x: x @ np.array([1.0, 2.5]) ** 2, [1, 1]))
        == "∂f/∂x = c1\nwhere\nc1 = [1; 6.25]"
    )


def test_containers_and_modules(data, rng):
    X = data[1]

    def loss(p, model, X):
        return nn.mse(np.tanh(model(X * p["scale"]) + p["shift"][0]), np.zeros((len(X), 2)))

    args = (
        {"scale": rng.normal(size=3), "shift": [rng.normal(size=2)]},
        nn.MLP([3, 4, 2], "tanh", seed=0),
    )
    formula = cg.derive(loss, *args, X, argnums=(0, 1))
    expected = cg.flatten(cg.grad(loss, (0, 1))(*args, X[:5]))[0]
    close(cg.flatten(formula(*args, X[:5]))[0], expected, 1e-12)
    close(cg.flatten(run_source(formula, *args, X[:5]))[0], expected, 1e-12)


@pytest.mark.parametrize(
    ("f", "line", "elsewhere"),
    [
        (lambda x: np.sum(x**2) if x[0] > 0 else np.sum(x), "if x[0] > 0", -np.ones(3)),
        (lambda x: sum(x[i] ** (i + 1) for i in range(len(x))), "if n = 3", np.ones(4)),
        (lambda x: np.sum(x**2) / min(len(x), 5), "if n ≤ 5", np.ones(6)),
        (lambda x: np.sum(np.roll(x, 1) * x), "if n = 3", np.ones(4)),
    ],
)
def test_what_holds_only_here_is_stated_and_enforced(f, line, elsewhere):
    x = np.array([1.0, 2.0, 3.0])
    formula = cg.derive(f, x)
    assert line in str(formula).splitlines()
    close(formula(x + 1), cg.grad(f)(x + 1), 1e-12)
    for evaluate in (formula, lambda x: run_source(formula, x)):
        with pytest.raises(ValueError, match="holds only if"):
            evaluate(elsewhere)


@pytest.mark.parametrize(
    "size",
    ["len(x)", "x.shape[0]", "x.size", "np.size(x)", "float(len(x))", "math.sqrt(len(x))", "np.log(len(x))",
     "(len(x) - 1)", "(len(x) // 2)", "np.ones(len(x)).sum()", "np.arange(len(x)).sum()", "len(x[1:])"],
)  # fmt: skip
def test_sizes_stay_symbolic(size):
    f = eval(f"lambda x: np.sum(x**2) / {size}", {"np": np, "math": math})
    formula, x = cg.derive(f, np.ones(4)), np.arange(7.0)
    assert "\nif" not in str(formula)
    close(formula(x), cg.grad(f)(x), 1e-12)


def test_an_integer_argument_is_a_symbol_and_a_flag_is_fixed():
    formula = cg.derive(lambda x, p, halve: x**p / (2 if halve else 1), 2.0, 3, False)
    assert str(formula) == "∂f/∂x = p x^(p − 1)" and formula(2.0, 4, False) == 32
    with pytest.raises(ValueError, match="halve is False"):
        formula(2.0, 3, True)


def hinge(W, X, y):
    rows = np.arange(X.shape[0])
    scores = X.dot(W)
    margins = np.maximum(0, scores - scores[rows, y].reshape(-1, 1) + 1)
    margins[rows, y] = 0
    return margins.sum() / len(y)


def unpenalised_bias(W, X, y):
    penalised = W.copy()
    penalised[0] = 0
    scores = X @ W
    scores -= scores.mean()
    return np.sum(np.tanh(scores)) + np.sum(penalised**2) + np.sum(W)


@pytest.mark.parametrize("f", [hinge, unpenalised_bias])
def test_assignment_holds_at_any_size(f, rng):
    formula = cg.derive(
        f, rng.normal(size=(3, 4)), rng.normal(size=(5, 3)), rng.integers(4, size=5)
    )
    other = rng.normal(size=(2, 6)), rng.normal(size=(9, 2)), rng.integers(6, size=9)
    close(formula(*other), cg.grad(f)(*other), 1e-12)


def test_a_write_through_a_view(rng):
    def f(x):
        y = x * 2
        view = y[1:]
        view *= x[0]
        return np.sum(y**2)

    x = rng.normal(size=3)
    close(cg.derive(f, np.ones(3))(x), cg.grad(f)(x), 1e-12)


def test_the_callers_arrays_are_left_alone():
    x, seen = np.ones(3), np.ones(3)

    def f(x):
        x *= 2
        seen[0] = 5
        return x @ seen

    assert cg.derive(f, x)(x).tolist() == [10, 2, 2]
    assert x.tolist() == seen.tolist() == [1, 1, 1]


def test_stop_gradient_and_no_grad():
    def frozen(x):
        with cg.no_grad():
            scale = x**2
        return scale * x

    assert str(cg.derive(frozen, 2.0)) == "∂frozen/∂x = x²"
    assert str(cg.derive(lambda x: x * x * cg.stop_gradient(x), 2.0, order=2)) == "∂²f/∂x² = 2 x"


def test_a_users_operation():
    cube = cg.Op("cube", lambda x: x**3, lambda g, out, x: g * 3 * x**2)
    formula, x = cg.derive(lambda x: np.sin(cube(x)).mean(), np.ones(3)), np.arange(5.0)
    assert str(formula).splitlines()[0] == "∂f/∂x = (3/n) x² ⊙ cos(cube(x))"
    close(formula(x), 0.6 * x**2 * np.cos(x**3), 1e-12)
    close(run_source(formula, x, cube=cube), formula(x), 1e-12)


def test_a_branch_that_is_not_taken_may_be_nan():
    formula = cg.derive(lambda x: np.sum(np.where(x > 0, np.sqrt(x), 0)), [1.0, 4.0])
    assert formula([-1.0, 4.0]).tolist() == [0, 0.25]


def test_a_root_of_a_square_is_not_the_number():
    assert cg.derive(lambda x, y: np.sqrt(x**2) + np.sqrt(x * y), 1.0, 1.0)(-4.0, -1.0) == -1.25


def test_an_epsilon_of_the_users_is_kept():
    assert "1e−07" in str(cg.derive(lambda x: np.log(cg.sigmoid(x) + 1e-7), 0.0))


def test_elements_are_listed():
    def rosenbrock(x):
        return (1 - x[0]) ** 2 + 100 * (x[1] - x[0] ** 2) ** 2

    text = "∂²rosenbrock/∂x² = [−400 x[1] + 1200 x[0]² + 2, −400 x[0]; −400 x[0], 200]"
    assert str(cg.derive(rosenbrock, [1, 1], order=2)) == text


def test_names_stay_text_in_the_source():
    parameters = {"a = 1\nimport os": 1.0, "np": np.ones(2), "lambda": 3.0, "{0}": 4.0}
    formula = cg.derive(
        lambda p: sum(cg.named(np.sum(x) ** 2, "')\n") for x in p.values()) ** 2, parameters
    )
    close(cg.flatten(run_source(formula, parameters))[0], cg.flatten(formula(parameters))[0], 1e-12)


@pytest.mark.parametrize("skips", [False, True])
def test_a_deep_network_is_written_in_linear_space(skips, rng):
    def loss(weights, X):
        h = X
        for W in weights:
            a = h @ W
            h = h * skips + np.tanh(a)
        return np.sum(h**2)

    weights, X = list(rng.normal(0, 0.3, (50, 3, 3))), rng.normal(size=(4, 3))
    formula = cg.derive(loss, weights, X)
    assert len(str(formula)) < 200 * 50 and "δa₅₀" in str(formula)
    close(np.array(formula(weights, X[:2])), np.array(cg.grad(loss)(weights, X[:2])), 1e-9)


def test_large_arguments_are_not_computed_with():
    huge = np.broadcast_to(1.0, (10**6, 10**5))
    assert str(cg.derive(least_squares, huge[0], huge, huge[:, 0])).startswith(
        "∂least_squares/∂w = (2/n)"
    )
