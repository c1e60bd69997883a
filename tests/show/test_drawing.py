import re
import sys
from pathlib import Path

import numpy as np
import pytest

import chaingrad as cg
from chaingrad import nn
from chaingrad.show import style
from tests.ops.cases import CASES
from tests.requiring import sampled
from tests.show.graphs import NETWORKS, ODD_NAMES, hidden_layer, huge, oddly_named
from tests.show.reading import boxes, frames, size, story


def test_a_box_shows_name_operation_shape_value_and_gradient():
    w, x = cg.Value([1.0, 2.0], name="w"), cg.Value(3.0, name="x", requires_grad=False)
    y = cg.named(x - np.array([4.0, 6.0]) / w, "d").sum()
    y.backward()
    assert set(boxes(cg.draw(y))) == {
        "w parameter (2,) value [1 2] grad [4 1.5]",
        "x input value 3",
        "c1 constant (2,) value [4 6]",
        "v1 = c1 / w divide (2,) value [4 3] grad [−1 −1]",
        "d = x − v1 subtract (2,) value [−1 0] grad [1 1]",
        "y = sum(d) value −1 grad 1",
    }


def test_large_arrays_are_summarised_and_nan_stands_out():
    x = cg.Value(np.append(np.arange(99.0), np.nan), name="x")
    assert "value 0 … 98, 1 NaN" in boxes(cg.draw(x))[0]
    assert style.NAN_FILL in cg.draw(x).dot and style.NAN_FILL not in cg.draw(cg.Value(1.0)).dot


def test_modules_are_boxed_and_fold_by_depth():
    model = nn.MLP([2, 3, 2], "tanh", "softmax", seed=0)
    loss = nn.cross_entropy(model(cg.Value([[1.0, 2.0]], name="x")), [1])
    assert boxes(cg.draw(loss), "cluster") == ["MLP", "Dense(2 -> 3)", "Dense(3 -> 2)"]
    assert [len(boxes(cg.draw(loss, depth=depth))) for depth in (None, 1, 0)] == [10, 4, 3]
    assert any("MLP(x) MLP 17 parameters" in box for box in boxes(cg.draw(loss, depth=0)))
    deep = cg.draw(nn.MLP([2] * 12)(np.ones((1, 2))))
    assert len(boxes(deep)) == 12 and "folded to depth 1" in deep.dot


@pytest.mark.parametrize("samples", [1, 5])
def test_twelve_scalar_units_fit_a_slide(samples):
    loss, _ = hidden_layer(12, samples)
    loss.backward()
    drawing = cg.draw(loss)
    width, height = size(drawing)
    assert width <= 2200 and height <= 1300
    assert f"×{12 * samples}" in drawing.dot and "left out" not in drawing.dot
    assert "×" not in cg.draw(loss, max_nodes=500).dot


@pytest.mark.parametrize("name", NETWORKS)
def test_real_networks_are_legible_on_a_slide(name):
    drawing = NETWORKS[name]()
    width, height = size(drawing)
    smallest = min(map(float, re.findall(r'font-size="([\d.]+)"', drawing._repr_svg_())))
    assert smallest * min(1280 / width, 720 / height) >= 12
    assert name == "scalars" or sum(bool(re.match(r"v\d", box)) for box in boxes(drawing)) <= 1


def test_a_wrapped_chain_reads_from_the_top():
    found = re.findall(r' y="(\S+)"[^>]*>(layers\.\d|loss)<', NETWORKS["CNN"]()._repr_svg_())
    tops = {name: top for top, name in found}
    assert float(tops["layers.0"]) + 100 < float(tops["loss"])


def test_a_long_loop_shows_its_first_and_last_turns():
    def rnn(W, xs):
        h = np.zeros(2)
        for x in xs:
            h = np.tanh(W @ h + x)
        return h

    shown = " | ".join(boxes(cg.draw(rnn, np.eye(2), np.ones((50, 2)))))
    assert "h₂ = tanh(W @ h₁ + xs[1])" in shown and "h₅₀ = tanh(W @ h₄₉ + xs[49])" in shown


def test_options():
    def f(w, x):
        a = w * x + 1
        return np.sin(a) * np.cos(a)

    (wide, low), (narrow, high) = (size(cg.draw(f, 1.0, 2.0, direction=x)) for x in ("LR", "TB"))
    assert wide > 2 * low and high > narrow
    assert set(boxes(cg.draw(f, 1.0, 2.0, only_named=True, numbers=False))) == {
        "w parameter", "x parameter", "a = w · x + 1", "y = sin(a) · cos(a)",
    }  # fmt: skip
    assert len(boxes(cg.draw(f, 1.0, 2.0, only_named=False))) == 7
    assert not re.search(r"\d\.\d", " ".join(story(cg.draw(f, 1.1, 2.3, numbers=False))))


def test_a_heat_map_shows_signs_zeros_and_what_is_not_finite():
    x = np.zeros((60, 120))
    x[0, 0], x[59, 119], x[30, 60] = -3, 3, np.inf
    cells = re.findall(r'bgcolor="(#\w+)" width', cg.draw(cg.Value(x)).dot)
    assert (len(cells), cells[0], cells[-1]) == (72, style.HEAT[0], style.HEAT[-1])
    assert (cells[3 * 12 + 6], cells.count(style.HEAT[4])) == (style.NOT_FINITE, 69)


@pytest.mark.parametrize(("kind", "nodes"), [("chain", 30_000), ("wide", 4000), ("tangled", 4000)])
def test_huge_graphs_are_bounded_and_say_so(kind, nodes):
    drawing = cg.draw(huge(kind, nodes)[0])
    drawing.save("page.html")
    width, height = size(drawing)
    assert width <= 2600 and height <= 2000 and Path("page.html").stat().st_size < 200_000
    assert re.search(r"\d,\d{3} nodes (left out|are folded)", drawing.dot)


def test_a_written_out_sigmoid_folds_into_one_step():
    x = cg.Value(0.5, name="x")
    drawing = cg.draw(sum(1 / (1 + np.exp(-cg.named(cg.Value(i) * x, "a"))) for i in range(12)))
    assert any("1 / (1 + exp(−a₁)) ×12" in box for box in boxes(drawing))


def test_names_are_shown_as_typed():
    shown = boxes(cg.draw(oddly_named()[0]))
    assert all(box.startswith(name + " ") for box, name in zip(shown, ODD_NAMES, strict=True))
    assert boxes(cg.draw(cg.Value(1, name="a\n\x00")))[0].startswith(r"a\n\x00")


def test_every_operation_draws_and_explains(rng):
    for case in sampled(CASES):
        values = [cg.Value(x) for x in case.arguments(rng, case.all_shapes[-1])]
        y = np.sum(case.f(*values) ** 2)
        explanation = cg.explain(y, values[0])
        assert frames(cg.draw(y))[-1]["phase"] == "backward" and not values[0].grad.any(), case.name
        y.backward()
        np.testing.assert_allclose(explanation.value, values[0].grad, atol=1e-12, err_msg=case.name)


def test_a_report_marks_the_first_wrong_step():
    def f(w):
        return np.tanh(cg.named(3 * w, "a"))

    y = f(cg.Value(1.0, name="w"))
    for hand, marked in [(lambda w: 3, "a ="), (lambda w: -cg.grad(f)(w), "w ")]:
        drawing = cg.draw(y, report=cg.check_gradient(f, hand, 1.0))
        assert [box.startswith(marked) for box in boxes(drawing) if "✗" in box] == [True]


def test_models_as_neurons():
    gate = cg.draw(nn.Perceptron([0.5, -0.25], 0.7))
    assert boxes(gate, "edge") == ["0.5", "−0.25"] and "θ 0.7" in boxes(gate)
    assert (gate.dot.count("style=dashed"), gate.dot.count("penwidth=3.60")) == (1, 1)
    wide = cg.draw(
        nn.Sequential([nn.LayerNorm(784), nn.Dense(784, 256), "relu", nn.Dense(256, 10)])
    )
    assert len(boxes(wide, "edge")) == 200 and "784 inputs LayerNorm(784)" in boxes(wide)
    assert "layers left out" in cg.draw(nn.MLP([3] * 100)).dot


@pytest.mark.parametrize(
    ("suffix", "start"),
    [
        (".svg", b"<?xml"),
        (".PNG", b"\x89PNG"),
        (".pdf", b"%PDF"),
        (".dot", b"digraph"),
        (".html", b"<!DOCTYPE"),
    ],
)
def test_saving_needs_no_graphviz_program(suffix, start, monkeypatch):
    monkeypatch.setenv("PATH", "")
    for subject in (hidden_layer(1)[0], nn.MLP([1, 2])):
        cg.draw(subject).save(Path("a b").with_suffix(suffix))
        assert Path(f"a b{suffix}").read_bytes().startswith(start)


def test_a_failed_save_keeps_the_old_file(monkeypatch):
    Path("old.svg").write_text("old")
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(RuntimeError, match="Graphviz"):
        cg.draw(cg.Value(1)).save("old.svg")
    assert Path("old.svg").read_text() == "old"


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: cg.draw(cg.Value(1)).save("a.jpg"), r"\.svg"), (lambda: cg.draw(np.ones(2)), "ndarray"),
        (lambda: cg.draw(nn.Dropout(0.1)), r"model, x"), (lambda: cg.draw(cg.Value(1), depth=-1), "depth"),
        (lambda: cg.draw(cg.Value(1), max_nodes=10**6), "at most"), (lambda: cg.draw(cg.Value(1), report=1), "report"),
        (lambda: cg.draw(cg.Value(1), direction="up"), "TB"), (lambda: cg.draw(cg.Value(1), cg.Value(2)), "in a list"),
        (lambda: cg.draw(lambda x: 3, 1.0), "only if one of its inputs"), (lambda: cg.draw([]), "list"),
        (lambda: cg.gradient_flow(nn.MLP([1, 1])), "backward"), (lambda: cg.gradient_flow(1), "Module"),
    ],
)  # fmt: skip
def test_errors(call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        call()


def test_gradient_flow():
    model = nn.Sequential([nn.Dense(2, 3), nn.Dropout(0.1), nn.Dense(3, 1, bias=False)], seed=0)
    model(np.ones((4, 2))).sum().backward()
    flow = cg.gradient_flow(model)
    assert flow[1].norm == pytest.approx(np.linalg.norm(model.layers[2].weight.grad))
    assert list(flow.plot().axes[0].lines[0].get_ydata()) == [row.norm for row in flow]
    assert "Dense(3 -> 1)" in str(flow) and "Dense(3 -&gt; 1)" in flow._repr_html_()


def test_a_picture_shows_the_pass_that_ran():
    w = cg.Value(2.0, name="w")
    y = w * w
    y.backward()
    nn.SGD([w], 0.3).step()
    assert story(cg.draw(y))[1:3] == [
        "w = 2",
        "so y = 4",
    ] and "w parameter value 2 grad 4" in boxes(cg.draw(y))


def test_nan_appears_at_the_step_that_makes_it():
    x = cg.Value(0.0, name="x")
    lines = story(cg.draw(np.sqrt(x) * 0 + x))
    assert lines[-4].endswith("= 0 · inf = NaN") and lines[-1].endswith("1 + NaN = NaN")
    lines = story(cg.draw(np.where(False, np.sqrt(x), x)))
    assert lines[-4].endswith("= 0 · inf = 0, since what was not taken counts as 0")


def test_a_report_marks_one_turn_of_a_loop_or_says_what_is_missing():
    def unrolled(a):
        h = total = 1.0
        for _ in range(3):
            h = cg.named(a * h, "h")
            total = total + h
        return total

    report = cg.check_gradient(unrolled, lambda a: {"h": np.ones(3)}, 3.0)
    marked = [box for box in boxes(cg.draw(unrolled(cg.Value(3.0)), report=report)) if "✗" in box]
    assert len(marked) == 1 and "value 9" in marked[0]
    with pytest.raises(ValueError, match="name='a'"):
        cg.draw(np.sin(cg.Value(3.0)), report=cg.check_gradient(lambda a: np.sin(a), np.sin, 3.0))


def test_class_labels_are_drawn_as_given():
    loss = nn.softmax_cross_entropy(cg.Value(np.zeros((3, 10))), [6, 1, 2])
    assert any(box.endswith("[6 1 2]") for box in boxes(cg.draw(loss)))
