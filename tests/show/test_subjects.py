"""Drawing functions, several results and reports, under the user's own names."""

import math
import pickle
import re

import numpy as np
import pytest

import chaingrad as cg
from chaingrad import nn
from tests.show.graphs import NETWORKS, checked, normal, slope_at_the_input
from tests.show.reading import boxes, content, frames, story, titles
from tests.verify.derivations import DERIVATIONS


def names(drawing):
    return [box.split()[0] for box in boxes(drawing)]


def test_steps_are_named_after_variables_and_unnamed_ones_fold_into_them():
    assert {title for title in titles(NETWORKS["LSTM"]()) if "=" in title} == {
        "z = x @ W + h @ U + b",
        "i = sigmoid(z[:, 0:4])",
        "f = sigmoid(z[:, 4:8])",
        "o = sigmoid(z[:, 8:12])",
        "g = tanh(z[:, 12:])",
        "c_next = f ⊙ c + i ⊙ g",
        "h_next = o ⊙ tanh(c_next)",
    }


def test_names_need_no_source_and_come_from_attributes_keys_lists_and_loops():
    namespace = {"np": np, "__name__": "typed"}
    exec(
        "class Cell:\n"
        "    def run(self, x):\n"
        "        self.state = np.sin(x)\n"
        "        cache = {'twice': 2 * self.state}\n"
        "        parts = [np.cos(cache['twice']), np.exp(x)]\n"
        "        h = parts[0] * parts[1]\n"
        "        for _ in range(2):\n"
        "            h = np.tanh(h)\n"
        "        return h",
        namespace,
    )
    drawing = cg.draw(namespace["Cell"]().run, 0.5)
    assert set(names(drawing)) == {"x", "state", "twice", "parts[0]", "parts[1]", "h₁", "h₂", "h₃"}


def test_a_function_is_drawn_as_it_is_written_and_nothing_changes():
    w = cg.Value([1.0, 2.0])

    def f(x, turns):
        u = np.zeros(2)
        u[0] = math.exp(x)
        for _ in range(turns):
            u *= w
        total = u.sum()
        return total

    shown = boxes(cg.draw(f, 0, 2))
    assert "x parameter value 0 grad 1" in shown and any(
        x.startswith("total = sum(u") for x in shown
    )
    assert "w parameter (2,) value [1 2] grad [2 0]" in shown
    assert not w.grad.any() and w.name is None


def test_parameters_are_named_by_their_place():
    encoder, decoder = nn.MLP([2, 3, 2]), nn.Dense(2, 1)
    encoder.layers[0].bias.name = "θ"
    batch = np.ones((4, 2))
    assert {"batch", "layers.0.weight", "θ", "layers.1.weight"} < {*names(cg.draw(encoder(batch)))}
    both = names(cg.draw(decoder(encoder(batch))))
    assert {"encoder.layers.1.weight", "decoder.weight"} < {*both}
    assert encoder.layers[0].weight.name == "weight"


@pytest.mark.parametrize("name", NETWORKS)
def test_each_name_means_one_value(name):
    drawing = NETWORKS[name]()
    for each in (names(drawing), [node["name"] for node in content(drawing)["nodes"]]):
        assert len(each) == len(set(each))


def test_several_results_are_summed_and_it_is_said():
    def f(x):
        a = 2 * x
        b = np.sum(a**2)
        return {"a": a, "b": b}

    drawing = cg.draw(f, [1.0, 3.0])
    sentence = "Each is the gradient of the sum, S = Σ a + b."
    assert sentence in drawing.dot and sentence in story(drawing)
    assert "x parameter (2,) value [1 3] grad [10 26]" in boxes(drawing)
    assert "∂S/∂a = [1  1] + [4  12] = [5  13]" in story(drawing)
    x = cg.Value(2.0)
    assert len(boxes(cg.draw([x + 1, x * 3]))) == 3


def test_a_seed_that_was_given_is_the_one_shown():
    y = 2 * cg.Value([1.0, 3.0], name="x")
    y.backward([1, 10])
    lines = story(cg.draw(y))
    assert "weighted by the seed" in " ".join(lines) and lines[-1].endswith("= [2  20]")


def test_a_backward_step_gives_its_formula_and_then_its_numbers():
    def E(a):
        v = cg.sigmoid(a)
        return v * v + v

    assert story(cg.draw(E, 0.0))[-4:] == [
        "from y:  ∂y/∂y · 1 = 1",
        "from v1:  ∂y/∂v1 · (2 v) = 1",
        "∂y/∂v = 1 + 1 = 2",
        "∂y/∂a = ∂y/∂v · σ′(a) = 2 · 0.25 = 0.5",
    ]


def test_large_arrays_are_cut_and_it_is_said():
    def f(x, weights):
        for w in weights:
            x = x @ w
        return x

    drawing = cg.draw(f, normal(500, 300), [normal(300, 300) / 17] * 18)
    notes = {node["value"]["note"] for node in content(drawing)["nodes"]}
    assert all(re.search(r"only the first \d+ of \d+ rows are shown", note) for note in notes)
    assert len(drawing._page("")) < 1_500_000


def mean_left_out(W1, W2, X, y):
    h = np.tanh(X @ W1)
    dp = 2 * (h @ W2 - y)
    dz = np.outer(dp, W2) * (1 - h**2)
    return {"W1": X.T @ dz, "W2": h.T @ dp}


def halved_at_the_end(W1, W2, X, y):
    h = np.tanh(X @ W1)
    dp = 2 * (h @ W2 - y) / len(y)
    dz = np.outer(dp, W2) * (1 - h**2)
    return {"W1": X.T @ dz / 2, "W2": h.T @ dp}


def sign_in_the_middle(W1, W2, X, y):
    h = np.tanh(X @ W1)
    dp = 2 * (h @ W2 - y) / len(y)
    dh = -np.outer(dp, W2)
    dz = dh * (1 - h**2)
    return {"W1": X.T @ dz, "W2": h.T @ dp}


def slope_left_out(W1, W2, X, y):
    h = np.tanh(X @ W1)
    dp = 2 * (h @ W2 - y) / len(y)
    return {"W1": X.T @ np.outer(dp, W2), "W2": h.T @ dp}


def wrong_edges(drawing):
    page = content(drawing)
    name = {box: page["nodes"][keys[0]]["name"] for box, keys in page["views"][0]["boxes"].items()}
    mistakes = [frame for frame in page["views"][0]["frames"] if frame["phase"] == "mistake"]
    return [(name[a], name[b]) for frame in mistakes for a, b in frame["edges"]]


@pytest.mark.parametrize(
    "hand, edges",
    [
        (slope_at_the_input, [("h", "z")]),
        (slope_left_out, [("h", "z")]),
        (halved_at_the_end, [("z", "W1")]),
        (sign_in_the_middle, [("p", "h")]),
        (mean_left_out, [("error", "squares"), ("squares", "v1")]),
    ],
)
def test_a_report_marks_the_faulty_edge(hand, edges):
    drawing = cg.draw(checked(hand))
    assert wrong_edges(drawing) == edges and drawing.dot.count('[color="#d55e00"') == len(edges)


def test_a_factor_among_scalars_is_put_at_its_step():
    def E(w):
        a = 3 * w
        v = np.tanh(a)
        return v**2

    def hand(w):
        v = np.tanh(3 * w)
        dv = 2 * v
        da = dv * (1 - v**2) / 2
        return 3 * da

    assert wrong_edges(cg.draw(cg.check_gradient(E, hand, 0.2))) == [("v", "a")]


def masked_sigmoid(x):
    small = np.zeros_like(x)
    small[x >= 0], small[x < 0] = np.exp(-x[x >= 0]), np.exp(x[x < 0])
    return np.where(x < 0, small, 1) / (1 + small)


def test_the_faulty_one_of_several_paths_is_marked():
    def forward(a, c):
        i = masked_sigmoid(a[:3])
        f = masked_sigmoid(a[3:])
        out = f * c + i**2
        return out, (i, f, c, out)

    def backward(dout, cache):
        i, f, _, out = cache
        di = 2 * dout * i
        df = dout * out
        return np.hstack([di * i * (1 - i), df * f * (1 - f)])

    drawing = cg.draw(cg.check_layer(forward, backward, normal(6), normal(3)))
    assert wrong_edges(drawing) == [("out", "f")]


def test_a_helper_of_one_value_is_one_step_that_claims_no_more_than_is_known():
    def leaky(x, slope):
        return np.maximum(x, 0) + slope * np.minimum(x, 0)

    def first(x):
        return np.exp(x[0])

    def f(a):
        np.zeros(1)[0] = a[0]  # so that it runs as a twin, whose views are read late
        b = first(a[2:])
        c = leaky(b, 0.1)
        return c * leaky(a, 0.2)

    assert {"b = first(a[…])", "c = leaky(b, …)"} < {
        x.split(" leaky ")[0] for x in titles(cg.draw(f, normal(4)))
    }
    assert "leaky" not in cg.draw(f, normal(4), only_named=False).dot


def test_no_step_is_blamed_without_evidence():
    drawing = cg.draw(cg.check_gradient(lambda w: np.sum(np.sin(3 * w)), [6.0, 6.0], [0.0, 0.0]))
    assert not wrong_edges(drawing) and "could not be shown" in " ".join(story(drawing))


@pytest.mark.parametrize("name", DERIVATIONS)
def test_every_report_is_drawn(name):
    f, hand, arguments, causes = DERIVATIONS[name]
    report = cg.check_gradient(f, hand, *arguments.values())
    if "cannot be traced" not in report.method:
        assert any(frame["phase"] == "mistake" for frame in frames(cg.draw(report))) == bool(causes)


def test_the_other_checks_are_drawn():
    x = np.array([0.5, 1.0])
    for report in (
        cg.check_jacobian(lambda x: np.sin(x), lambda x: np.diag(-np.cos(x)), x),
        cg.check_hessian(lambda x: np.sum(x**3), lambda x: np.diag(3 * x), x),
        cg.check_layer(lambda x: (x**2, x), lambda g, x: g * x, x),
    ):
        assert [f["title"] for f in frames(cg.draw(report)) if f["phase"] == "mistake"] == [
            f"x {report['x'].summary}"
        ]


def test_a_report_without_its_function_says_so():
    scale = [2.0]
    report = cg.check_gradient(lambda x: scale[0] * x, lambda x: 3.0, 1.0)
    with pytest.raises(ValueError, match="pickled"):
        cg.draw(pickle.loads(pickle.dumps(report)))
    scale[0] = 5.0
    with pytest.raises(ValueError, match="has changed since"):
        cg.draw(report)


def test_a_reports_integer_arguments_keep_their_names():
    report = cg.check_gradient(
        lambda w, X, y: np.sum((X @ w - y) ** 2), lambda w, X, y: w, [0.5, 1], [[1, 2], [3, 1]], [1, 0]
    )  # fmt: skip
    dot = cg.draw(report).dot
    assert "X @ w" in dot and "<b>y</b>" in dot and "c1" not in dot


def test_keys_that_two_arguments_share_are_told_apart():
    dot = cg.draw(lambda p, q: p["w"] * q["w"], {"w": 2.0}, {"w": 3.0}).dot
    assert "<b>p_w</b>" in dot and "<b>q_w</b>" in dot
