import numpy as np
import pytest
from numpy.testing import assert_allclose
from numpy.testing import assert_array_equal as equal

import chaingrad as cg
from chaingrad import nn


class Nested(nn.Model):
    def __init__(self):
        self.scale = cg.Value(2.0)
        self.shared = nn.Dense(2, 2, seed=0)
        self.parts = {"again": [self.shared, (cg.Value(np.ones(2)), self.scale)], "owner": self}
        self.frozen = cg.Value(3.0, requires_grad=False)
        self.first = self.scaled

    def scaled(self, x):
        return x * self.scale

    def forward(self, x):
        self.last = self.shared(self.first(x)) * self.parts["again"][1][0] + self.frozen
        return self.last


def test_parameters_are_found_anywhere_and_counted_once():
    model = Nested()
    model(np.ones((1, 2))).sum().backward()
    names = ["scale", "shared.weight", "shared.bias", "parts.again.1.0"]
    assert [name for name, _ in model.named_parameters()] == names
    assert list(model.named_state()) == [*names, "frozen"]
    assert model.summary().splitlines()[-1].split() == ["total", "9"]
    assert cg.grad(lambda m: m(np.ones((1, 2))).sum())(model).scale == model.scale.grad != 0


def test_summary(capsys):
    table = nn.MLP([64, 64, 10]).summary()
    lines = capsys.readouterr().out.splitlines()
    assert table.splitlines() == lines and repr(table) == ""
    assert lines[1].split() == ["layers.0", "Dense(64", "->", "64)", "relu", "4,160"]
    assert lines[-1].endswith("4,810")


def test_initialisation_follows_the_activation():
    he, glorot = (nn.Dense(400, 200, f, seed=0).weight.data for f in ("relu", "sigmoid"))
    assert_allclose([he.var(), glorot.var(), abs(glorot).max()], [2 / 400, 2 / 600, 0.1], rtol=0.02)
    equal(nn.Dense(1, 2, init=lambda rng, shape: np.ones(shape)).weight.data, [[1, 1]])


def test_a_models_seed_fixes_only_untouched_weights():
    def build():
        edited = nn.Dense(2, 2)
        edited.weight.data[:] = 7
        return nn.Sequential([nn.Dense(2, 2), edited, nn.Dense(2, 2, seed=5)], seed=1).layers

    first, second = build(), build()
    equal(first[0].weight.data, second[0].weight.data)
    equal(first[1].weight.data, 7)
    equal(first[2].weight.data, nn.Dense(2, 2, seed=5).weight.data)


def test_dropout():
    model = nn.Sequential([nn.Dropout(0.25)], seed=0)
    y = model(np.ones(10_000, np.float32))
    assert y.dtype == np.float32 and set(y) == {0, np.float32(4 / 3)}
    assert y.mean() == pytest.approx(1, abs=0.03)
    equal(model.predict(np.ones((2, 3))), 1)
    assert model.layers[0].training


def test_a_list_of_values_is_a_sample():
    x = [cg.Value(1.0), cg.Value(2.0)]
    layer = nn.Dense(2, 1, seed=0)
    layer(x).backward()
    equal([item.grad for item in x], layer.weight.data[:, 0])


def test_a_column_is_never_broadcast_against_a_row():
    assert nn.mse(np.arange(3.0)[:, None], np.arange(3.0)) == 0
    assert nn.sse(np.arange(3.0), np.arange(3.0)[:, None]) == 0


def test_certain_predictions():
    p = cg.Value([1.0, 0.0])
    for loss in (nn.binary_cross_entropy(p, [1, 0]), nn.cross_entropy(p, [1, 0])):
        loss.backward()
        assert loss.data == 0 and np.isfinite(p.grad).all()


def test_learning_rate_schedule():
    w = cg.Value(0.0)
    optimizer = nn.SGD([w], lr=lambda step: 10.0**-step)
    w.grad = -1
    for _ in range(3):
        optimizer.step()
    assert w.data == pytest.approx(1.11)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: nn.Dense(4, 8)(np.ones((32, 3))), r"Dense\(4 -> 8\) expects 4 .* \(32, 3\)"),
        (lambda: nn.Dense(0, 1), "n_in"), (lambda: nn.Dense(1, 1, "rulu"), "rulu.*relu"),
        (lambda: nn.Dense(1, 1, dtype=int), "dtype"), (lambda: nn.Dropout(1), "rate"),
        (lambda: nn.MLP([3]), "sizes|size"), (lambda: nn.Sequential(nn.Dense(1, 1)), "list"),
        (lambda: nn.Perceptron([[1]], 0), "vector"), (lambda: nn.Module()(1), "forward"),
        (lambda: nn.SGD([]), "leaf"), (lambda: nn.SGD([cg.Value(1) * 2]), "leaf"),
        (lambda: nn.Adam([cg.Value(1)], lr=-1), "lr"),
        (lambda: nn.mse(np.ones((3, 2)), np.ones(2)), r"\(3, 2\).*\(2,\)"),
        (lambda: nn.cross_entropy([[2, -1]], [0]), "softmax_cross_entropy"),
        (lambda: nn.cross_entropy([[0.2, 0.2]], [0]), "sums to 0.4"),
        (lambda: nn.binary_cross_entropy([1.5], [1]), "probabilities"),
        (lambda: nn.sigmoid_cross_entropy([0], [-1]), "target"),
        (lambda: nn.softmax_cross_entropy([[0, 0]], [0.5]), "label 0.5"),
        (lambda: nn.softmax_cross_entropy([[0]], [0]), "binary"),
    ],
)  # fmt: skip
def test_errors(call, words):
    with pytest.raises((TypeError, ValueError, NotImplementedError), match=words):
        call()
