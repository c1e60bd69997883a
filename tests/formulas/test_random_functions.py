"""Formulas of random matrix expressions, against the engine, at sizes that they have not seen."""

import os
import random

import numpy as np
import pytest

import chaingrad as cg
from tests.formulas.reading import evaluate
from tests.harness import close

SHAPES = {"x": "d", "y": "n", "A": "nd", "B": "dk", "C": "nd", "S": "dd", "s": ""}
FUNCTIONS = [
    "np.tanh({})", "np.sin({})", "cg.sigmoid({})", "(1 / (1 + np.exp(-{})))", "np.exp(np.sin({}))",
    "np.log(1 + np.exp({}))", "np.log(2 + {} ** 2)", "np.sqrt(1 + {} ** 2)", "({} ** 2)", "(-{})",
    "(1 - {})", "(0.3 * {})", "({} / 3)", "np.abs({})", "np.maximum({}, 0.1)", "cg.relu({} + 0.1)",
    "np.log(cg.sigmoid({}))",
]  # fmt: skip
COUNT = int(os.environ.get("CHAINGRAD_EXAMPLES", 120))


def expression(choose, shape, depth):
    """NumPy for a random array whose axes have the sizes that `shape` spells."""

    def part(shape):
        return expression(choose, shape, depth - 1)

    given = [name for name in SHAPES if SHAPES[name] == shape]
    given += [f"{name}.T" for name in SHAPES if len(shape) == 2 and SHAPES[name] == shape[::-1]]
    if depth <= 0:
        through = {
            "k": "(x @ B)",
            "nk": "(A @ B)",
            "kn": "(C @ B).T",
            "nn": "(A @ C.T)",
            "kk": "(B.T @ B)",
        }
        return choose(given) if given else through[shape]
    j = choose("ndk")
    ways = [
        lambda: choose(FUNCTIONS).format(part(shape)),
        lambda: choose(FUNCTIONS).format(part(shape)),
        lambda: f"({part(shape)} {choose('+-*')} {part(choose([shape, shape, shape[1:], '']))})",
        lambda: f"({part(shape)} / (2 + {part(shape)} ** 2))",
        lambda: "({0} * {0} - {0})".format(part(shape)),
        lambda: f"({part(shape[:1] + j)} @ {part(j + shape[1:])})",
    ]
    if not shape:
        ways += [
            lambda: (
                f"np.{choose(['sum', 'mean', 'linalg.norm', 'var'])}({part(choose([j, 'nd']))} + 0.1)"
            ),
            lambda: f"np.trace({part(j + j)})",
            lambda: f"np.log(np.sum(np.exp({part(j)})))",
            lambda: f"np.linalg.slogdet(9 * np.eye(len(x)) + np.tanh({part('dd')}))[1]",
        ]
    if len(shape) == 1:
        ways += [
            lambda: f"np.{choose(['sum', 'mean'])}({part(shape + j)}, axis=1)",
            lambda: f"np.{choose(['sum', 'mean'])}({part(j + shape)}, axis=0)",
            lambda: f"np.diag({part(shape * 2)})",
            lambda: f"cg.softmax({part(shape)})",
            lambda: (
                f"np.linalg.solve(9 * np.eye({shape}) + np.tanh({part(shape * 2)}), {part(shape)})"
            ),
        ]
    if len(shape) == 2:
        ways += [
            lambda: f"np.outer({part(shape[0])}, {part(shape[1])})",
            lambda: f"({part(shape)} {choose('+*')} {part(shape[0])}[:, None])",
            lambda: f"{part(shape[::-1])}.T",
            lambda: f"cg.softmax({part(shape)}, axis={choose('01')})",
            lambda: f"np.sin({part(shape[0] + j)}[:, None] - {part(shape[1] + j)}).sum(2)",
        ]
    return choose(ways)()


def function(seed):
    choose = random.Random(seed).choice
    body = f"np.sum({expression(choose, choose(['', 'n', 'd', 'nd', 'dk']), choose([2, 3, 4]))})"
    source = f"def f({', '.join(SHAPES)}):\n    (n, d), k = A.shape, B.shape[1]\n    return {body}"
    exec(source, names := {"np": np, "cg": cg})
    return names["f"], source


def arguments(rng, **sizes):
    return {
        name: rng.normal(0, 0.7, [sizes[c] for c in shape])[()] for name, shape in SHAPES.items()
    }


@pytest.mark.parametrize("seed", range(COUNT))
def test_gradients_and_hessians(seed):
    (f, source), rng = function(seed), np.random.default_rng(seed)
    example, other = arguments(rng, n=3, d=3, k=2), arguments(rng, n=5, d=2, k=4)
    for order, argnums in [(1, seed % len(SHAPES)), (1, 2), (2, 0)]:
        formula = cg.derive(f, *example.values(), argnums=argnums, order=order)
        expected = (cg.grad, cg.hessian)[order - 1](f, argnums)(*other.values())
        print(source, formula, sep="\n")
        close(formula(*other.values()), expected, 1e-9)
        close(evaluate(formula, other, np.shape(expected)), expected, 1e-5)
