import itertools
import secrets

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from numpy.testing import assert_array_equal as equal
from scipy import stats

import chaingrad as cg
from chaingrad import nn
from tests.core.test_backward import peak_memory
from tests.harness import close
from tests.ops.cases import CASES, PLAIN

RNG = np.random.default_rng(0)
X, Y, W = RNG.normal(size=(5, 3)), RNG.normal(size=5), RNG.normal(size=3)


def looped(f, args, axes):
    count = next(len(x) for x, axis in zip(args, axes) if axis == 0)
    examples = ([x if axis is None else x[i] for x, axis in zip(args, axes)] for i in range(count))
    return np.stack([f(*example) for example in examples])


@pytest.mark.parametrize("case", CASES + PLAIN, ids=lambda case: case.name)
def test_every_operation_against_a_loop(case, rng):
    for shapes in case.all_shapes:
        examples = [case.arguments(rng, shapes) for _ in range(3)]
        for axes in {(0,) * len(shapes), *itertools.permutations([0] + [None] * (len(shapes) - 1))}:
            args = [x[0] if axis is None else np.stack(x) for x, axis in zip(zip(*examples), axes)]
            if case in PLAIN:
                if "shape" not in case.name and "indices" not in case.name:
                    equal(cg.vmap(case.f, axes)(*args), looped(case.f, args, axes))
                continue
            close(cg.vmap(case.f, axes)(*args), looped(case.reference, args, axes), 1e-11)
            for i, axis in enumerate(axes):
                each = cg.grad(lambda *xs: np.sum(np.sin(case.f(*xs))), i)
                expected = looped(each, args, axes)
                close(cg.vmap(each, axes)(*args), expected, 1e-11)
                outside = cg.grad(lambda *xs: np.sum(np.sin(cg.vmap(case.f, axes)(*xs))), i)  # noqa: B023
                close(outside(*args), expected.sum(0) if axis is None else expected, 1e-11)


def test_f_runs_once_however_many_examples(capsys):
    model = nn.Sequential([nn.Dense(3, 2), nn.Dropout(0.5)])
    cg.vmap(cg.grad(lambda m, x: print("ran") or m(x).sum()), (None, 0))(model, np.ones((50, 3)))
    assert capsys.readouterr().out == "ran\n"


def test_a_function_with_a_state_sees_each_example():
    count, numbers = [0], itertools.count(1)

    def counting(x):
        count[0] += 1
        return x * count[0]

    equal(cg.vmap(counting)(np.ones(3)), [1, 2, 3])
    equal(cg.vmap(lambda x: x * next(numbers))(np.ones(3)), [1, 2, 3])


@pytest.mark.parametrize(
    "f",
    [
        lambda x, i: x[i], lambda x, i: x[:, i], lambda x, i: x[i, :, i[0]], lambda x, i: x[i[0]],
        lambda x, i: x[..., i, None], lambda x, i: x[None, :, i, i], lambda x, i: x[[0, 1], :, [1, 0]],
        lambda x, i: x[1, :, [0, 1]], lambda x, i: x[:, np.array([True, False, True])],
        lambda x, i: np.take(x, i, 1), lambda x, i: x.ravel()[x.argmax()],
    ],
)  # fmt: skip
@pytest.mark.parametrize("axes", [(0, 0), (0, None), (None, 0)])
def test_indices_that_differ_by_example(f, axes):
    args = RNG.normal(size=(4, 3, 3, 3)), RNG.integers(3, size=(4, 2))
    args = [x[0] if axis is None else x for x, axis in zip(args, axes)]
    for function in (f, cg.grad(lambda x, i: np.sum(np.sin(f(x, i))))):
        assert_allclose(cg.vmap(function, axes)(*args), looped(function, args, axes))


def test_axes_nests_and_keywords():
    def f(p, scale=1.0):
        return {"dot": p["x"] @ p["w"] * scale, "parts": (p["x"] * 2, p["w"])}

    out = cg.vmap(f, ({"x": 1, "w": None},), {"dot": 0, "parts": (-1, None)})
    out = out({"x": X.T, "w": W}, scale=Y)
    assert_allclose(out["dot"], X @ W * Y)
    equal(out["parts"][0], 2 * X.T)
    equal(out["parts"][1], W)


def test_nested():
    distances = cg.vmap(cg.vmap(lambda a, b: np.sum((a - b) ** 2), (None, 0)), (0, None))
    assert_allclose(distances(X, X[:2]), ((X[:, None] - X[:2]) ** 2).sum(-1))
    closed_over = cg.vmap(lambda a: cg.vmap(lambda b: a @ b)(X))
    assert_allclose(closed_over(X), X @ X.T)
    assert_allclose(cg.grad(lambda x: closed_over(x).sum())(X), np.tile(X.sum(0), (5, 1)))


def test_per_sample_gradients_of_a_model():
    model = nn.MLP([3, 4, 1], "tanh", seed=0)
    gradient = cg.grad(lambda m, x, y: nn.mse(m(x)[0], y))
    mapped = cg.vmap(gradient, (None, 0, 0))
    traced = cg.trace(mapped, model, 0 * X, 0 * Y)
    for each in (mapped(model, X, Y), traced(model, X, Y)):
        for i in range(5):
            for all_of_them, g in zip(each.parameters(), gradient(model, X[i], Y[i]).parameters()):
                assert_allclose(all_of_them[i], g, atol=1e-14)
                assert type(all_of_them) is np.ndarray


def test_a_modules_gradients_are_differentiated_by_the_samples():
    model = nn.MLP([3, 4, 1], "tanh", seed=0)

    def size(x):
        return np.sum(cg.grad(lambda m: m(x)[0])(model).parameters()[0] ** 2)

    expected = np.stack([cg.grad(size)(x).data for x in X])
    assert_allclose(cg.grad(lambda xs: cg.vmap(size)(xs).sum())(X).data, expected)
    assert_allclose(cg.vmap(cg.grad(size))(X).data, expected)


def test_values_that_f_reads_get_their_gradient():
    w = cg.Value(W)
    cg.vmap(lambda x: np.sin(x @ w))(X).sum().backward()
    assert_allclose(w.grad, np.cos(X @ W) @ X)


def test_a_program_is_mapped():
    program = cg.trace(cg.grad(lambda x: np.sum(np.sin(x))), W)
    assert_allclose(cg.vmap(program)(X), np.cos(X))


def test_each_example_has_its_own_dropout_mask():
    ones = np.ones((8, 200))
    mapped = cg.vmap(nn.Dropout(0.5))
    program = cg.trace(mapped, ones)
    masks = np.concatenate([mapped(ones), mapped(ones), program(ones), program(ones)])
    assert len(np.unique(masks, axis=0)) == 32 and set(masks.ravel()) == {0, 2}


def test_what_one_recording_cannot_serve_is_looped():
    def branching(x):
        return x**2 if x[0] > 0 else -x

    expected = np.where(X[:, :1] > 0, 2 * X, -1)
    assert_allclose(cg.vmap(cg.grad(lambda x: branching(x).sum()))(X), expected)
    assert_allclose(cg.grad(lambda x: cg.vmap(branching)(x).sum())(X), expected)
    assert_allclose(cg.vmap(lambda x: x[x > 0].sum())(X), np.maximum(X, 0).sum(1))
    rng = np.random.default_rng(1)
    assert_allclose(cg.vmap(lambda y: y + rng.random())(Y), Y + np.random.default_rng(1).random(5))


@pytest.mark.parametrize(
    "draw", ["stats.norm.rvs()", "table.sample(1).iloc[0, 0]", "secrets.randbits(50)", "left.pop()", "(log.append(1) or len(log))"]
)  # fmt: skip
def test_each_example_has_its_own_draw(draw):
    scope = {"stats": stats, "secrets": secrets, "table": pd.DataFrame(np.arange(1e5))}
    f = eval(
        f"lambda x: x * {draw}", scope | {"left": [1, 2, 3], "log": [], "__name__": "__main__"}
    )
    assert len(set(cg.vmap(f)(np.ones(3)))) > 1


def test_a_log_does_not_make_it_a_loop():
    log = []
    equal(cg.vmap(lambda x: log.append(1) or 2 * x)(np.ones(9)), 2)
    assert len(log) <= 2


def test_code_that_assigns():
    def filled(k):
        x = np.zeros(3)
        for t in range(1, 3):
            x[t] = x[t - 1] + k**t
        return x

    assert_allclose(cg.vmap(filled)(Y), np.stack([0 * Y, Y, Y + Y**2], 1))


def test_a_branch_that_is_not_taken_gives_no_nan():
    mapped = cg.vmap(cg.grad(lambda x: np.where(x > 0, np.sqrt(x), 0.0)))
    x = np.array([4.0, -1.0, 0.0])
    equal(mapped(x), [0.25, 0, 0])
    equal(cg.trace(mapped, np.ones(3))(x), [0.25, 0, 0])


def test_inputs_as_users_have_them():
    for x in (X.tolist(), pd.DataFrame(X), np.asfortranarray(X)):
        assert_allclose(cg.vmap(np.sum)(x), X.sum(1))
    assert cg.vmap(lambda x: x * 0.5)(X.astype(np.float32)).dtype == np.float32
    assert cg.vmap(np.sin)(np.ones((0, 3))).shape == (0, 3)
    assert not np.shares_memory(cg.vmap(lambda x: x)(X), X)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: cg.vmap(np.add)(X, W), r"lengths \[3, 5\]"),
        (lambda: cg.vmap(np.add)(X, 1.0), "argument 1, of shape"),
        (lambda: cg.vmap(np.add, (0,))(X, X), "1 items, for 2"),
        (lambda: cg.vmap(np.sin, None)(X), "none is mapped"),
        (lambda: cg.vmap(np.sin, out_axes=None)(X), "differs between"),
        (lambda: cg.vmap(lambda x: x[x > 0])(X), "one shape"),
    ],
)
def test_mistakes_are_named(call, words):
    with pytest.raises(ValueError, match=words):
        call()


def test_a_jacobian_is_swept_in_bounded_memory():
    wide = RNG.normal(size=(400, 400))
    jacobian = cg.jacobian(lambda x: np.sin(wide * x).sum(1))
    assert_allclose(jacobian(wide[0]), np.cos(wide * wide[0]) * wide)
    assert peak_memory(lambda: jacobian(wide[0])) < 100e6  # all 400 seeds at once would be 512 MB


def test_in_a_jacobian_a_users_rule_gets_arrays():
    square = cg.Op("square", np.square, lambda g, out, x: 2 * g * x * isinstance(g, np.ndarray))
    assert_allclose(cg.jacobian(square)(Y), np.diag(2 * Y))
