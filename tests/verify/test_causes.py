import itertools

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import chaingrad as cg
from chaingrad.verify import omissions, repairs
from tests.harness import seeds
from tests.verify.derivations import DERIVATIONS, logistic


def causes(report):
    return {name: report[name].cause for name in report if not report[name]}


@pytest.mark.parametrize("name", DERIVATIONS)
def test_verdict_and_cause(name):
    f, hand, arguments, expected = DERIVATIONS[name]
    for seed in range(3):
        report = cg.check_gradient(f, hand, *arguments.values(), options=cg.CheckOptions(seed=seed))
        assert list(causes(report).values()) == list(expected.values()), report
        assert report.verdict == ("fail" if expected else "pass")


ACTIVATIONS = [
    (np.tanh, lambda a: 1 - np.tanh(a) ** 2),
    (logistic, lambda a: logistic(a) * (1 - logistic(a))),
    (lambda a: np.log1p(np.exp(a)), logistic),
    (np.sin, np.cos),
]
DAMAGES = {
    None: lambda g, other: g,
    "sign": lambda g, other: -g,
    "factor": lambda g, other: g / 3,
    "transposed": lambda g, other: g.T,
    "missing_sum": lambda g, other: np.stack([g / 4, 3 * g / 4]),
    "shape": lambda g, other: g[1:],
    "missing_factor": lambda g, other: g,
    "missing_path": lambda g, other: g,
    "swapped": lambda g, other: other,
    "some_elements": lambda g, other: g * (np.arange(g.size) != 1).reshape(g.shape),
    "nonfinite": lambda g, other: g / 0,
    "extra_term": lambda g, other: g + np.abs(g).max() * np.cos(g) / 100,
    "reordered": lambda g, other: np.roll(g, 1),
    "unknown": lambda g, other: np.hypot(g, np.abs(g).max()),
}


@pytest.mark.parametrize("cause", DAMAGES)
@settings(phases=[Phase.generate], max_examples=settings().max_examples // 3)
@given(st.lists(st.sampled_from(ACTIVATIONS), min_size=2, max_size=3), seeds, st.integers(-9, 9))
def test_random_networks_damaged_in_each_way(cause, activations, seed, exponent):
    rng, scale = np.random.default_rng(seed), 10.0**exponent
    sizes = rng.integers(3, 6, len(activations) + 1)
    weights = [rng.normal(size=shape) for shape in itertools.pairwise(sizes)]
    decay = 10 ** rng.uniform(-5, -1)

    def f(weights, x):
        for w, (activation, _) in zip(weights, activations):
            x = activation(x @ w)
        return scale * (np.sum(x**2) + decay * np.sum(weights[0] ** 2))

    def hand(weights, x):
        inputs, gradients = [x], []
        for w, (activation, _) in zip(weights, activations):
            inputs.append(activation(inputs[-1] @ w))
        g = 2 * scale * inputs[-1]
        for i in reversed(range(len(weights))):
            if i or cause != "missing_factor":
                g = g * activations[i][1](inputs[i] @ weights[i])
            gradients.insert(0, inputs[i].T @ g)
            g = g @ weights[i].T
        first = gradients[0] + (cause != "missing_path") * 2 * scale * decay * weights[0]
        return {"weights": [DAMAGES[cause](first, gradients[1]), *gradients[1:]]}

    report = cg.check_gradient(f, hand, weights, rng.normal(size=(6, sizes[0])))
    assert causes(report) == ({"weights[0]": cause} if cause else {}), report


def test_messages_name_the_step():
    def summary(name):
        f, hand, arguments, _ = DERIVATIONS[name]
        return str(cg.check_gradient(f, hand, **arguments))

    assert "leaves out the derivative of logistic" in summary("no slope")
    assert "derivations.py" in summary("no slope") and "x.dot(W)" in summary("no slope")
    assert "`x.std()`" in summary("constant std")
    assert "9 times the true gradient; 9 is the batch size" in summary("batch size")
    assert "x[2] is" in summary("one element")


def test_the_search_is_bounded(monkeypatch):
    monkeypatch.setattr(omissions, "SEARCH_STEPS", 0)
    monkeypatch.setattr(repairs, "SEARCH_STEPS", 0)
    f, hand, arguments, _ = DERIVATIONS["no slope"]
    report = cg.check_gradient(f, hand, **arguments)
    assert report["W"].cause == "unknown" and "stopped early" in str(report)
