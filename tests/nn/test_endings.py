"""What `fit` makes of a model's output, of a user's own metric and of the names of columns."""

import itertools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from numpy.testing import assert_array_equal as equal

import chaingrad as cg
from chaingrad import nn
from tests.nn.test_fit import CLASSES, SIDES, Eager, Ending, X, Y, fit, state


def written_out_loss(p, y):
    return -np.mean(
        np.log(p[np.arange(33), y] if p.shape[1] > 1 else np.where(y, p[:, 0], 1 - p[:, 0]))
    )


@pytest.mark.parametrize(
    ("width", "last"),
    [(3, lambda z: (cg.softmax(z) + cg.softmax(2 * z)) / 2), (3, lambda z: cg.softmax(z) + 1e-9),
     (3, lambda z: cg.softmax(z)[:, ::-1]), (3, lambda z: cg.softmax(z.T, 0).T),
     (1, lambda z: 0.5 + 0.5 * np.tanh(z / 3)), (1, lambda z: 1 - cg.sigmoid(z)), (1, lambda z: cg.sigmoid(z)[:, [0]])],
)  # fmt: skip
def test_probabilities_are_not_squashed_again(width, last):
    model, (loss, y) = (
        Ending(width, last),
        (("binary_cross_entropy", SIDES), ("cross_entropy", CLASSES))[width > 1],
    )
    before = written_out_loss(model.predict(X), y)
    assert fit(model, y=y, loss=loss, batch_size=99)["loss"][0] == pytest.approx(before)
    assert model.evaluate(X, y)["loss"] == pytest.approx(written_out_loss(model.predict(X), y))


@pytest.mark.parametrize(
    ("layers", "loss", "y"),
    [([nn.Dense(3, 3, "tanh", seed=0)], "cross_entropy", CLASSES), ([nn.Dense(3, 3, "sigmoid", seed=0)], "cross_entropy", CLASSES),
     ([nn.Dense(3, 1, "sigmoid", seed=0), nn.Dropout(0.5)], "binary_cross_entropy", SIDES),
     ([nn.Dense(3, 1, seed=0), nn.BatchNorm(1)], "binary_cross_entropy", SIDES)],
)  # fmt: skip
def test_what_is_neither_logits_nor_probabilities_is_refused(layers, loss, y):
    model = nn.Sequential(layers, seed=0)
    before = state(model)
    with pytest.raises(ValueError, match="softmax_cross_entropy or sigmoid_cross_entropy"):
        fit(model, y=y, loss=loss)
    equal(state(model), before)


@pytest.mark.parametrize("loss", ["cross_entropy", "softmax_cross_entropy"])
def test_each_pass_decides_for_itself(loss):
    model = Ending(3, lambda z: z if model.training else cg.softmax(z))
    twin = Ending(3, cg.identity)
    settings = {"y": CLASSES, "loss": loss, "seed": 0, "validation_data": (X, CLASSES)}
    assert fit(model, **settings) == fit(twin, **settings)


def test_a_layer_without_a_bias_gives_logits():
    model = nn.Sequential([nn.Dense(3, 3, bias=False)], seed=0)
    expected = written_out_loss(cg.softmax(model.predict(X)), CLASSES)
    assert model.evaluate(X, CLASSES, loss="cross_entropy")["loss"] == pytest.approx(expected)


@pytest.mark.parametrize("loss", ["mse", "binary_cross_entropy", "cross_entropy"])
def test_a_softmax_over_one_unit_is_named(loss):
    with pytest.raises(ValueError, match="softmax over one unit"):
        fit(nn.MLP([3, 1], output="softmax"), y=SIDES, loss=loss)


@pytest.mark.parametrize(
    "metric",
    [lambda p, t: np.mean((p > 0.5) == t), lambda p, t: np.mean(np.where(t == 1, p > 0.5, p <= 0.5)),
     lambda p, t: np.mean(np.round(p) == t.astype(int)), lambda p, t: np.mean((p.ravel() > 0.5) == t.ravel()),
     lambda p, t: np.mean((p.reshape(-1, 1) > 0.5) == t.reshape(-1, 1)), lambda p, t: 1 - np.abs(np.rint(p) - t).mean(),
     lambda p, t: sum(bool(a > 0.5) == b for a, b in zip(p.ravel(), t.ravel())) / len(t),
     lambda p, t: (np.sum(p[t.ravel() == 1] > 0.5) + np.sum(p[t.ravel() == 0] <= 0.5)) / t.size],
)  # fmt: skip
@pytest.mark.parametrize("column", ["prediction", "target"])
def test_a_users_metric_gets_n_pairs(metric, column):
    model = Ending(1, lambda z: cg.sigmoid(z) if column == "prediction" else cg.sigmoid(z)[:, 0])
    y = SIDES[:, None] if column == "target" else SIDES
    right = np.mean((model.predict(X).ravel() > 0.5) == SIDES)
    assert model.evaluate(X, y, loss="mse", metrics=[metric])["<lambda>"] == pytest.approx(right)


def test_pairs_that_a_user_asks_for_are_kept():
    def ranking(p, t):
        return np.mean((p - p.T) * (t[:, None] - t))

    model = nn.MLP([3, 1], seed=0)
    assert model.evaluate(X, Y, loss=ranking)["loss"] == pytest.approx(ranking(model.predict(X), Y))


@pytest.mark.parametrize(
    ("low", "high", "output"),
    [(-1, 1, "tanh"), (-1, 1, None), (1, 2, None), (0, 1, None), (0.1, 0.9, "sigmoid")],
)
def test_accuracy_goes_by_the_nearer_label(low, high, output):
    model, y = nn.MLP([3, 1], output=output, seed=0), np.where(SIDES, high, low)
    fit(model, y=y, metrics=["accuracy"])
    model.save("model.safetensors")
    right = (model.predict(X)[:, 0] > (low + high) / 2) == SIDES
    for rows, each in itertools.product(
        (SIDES, ~SIDES, ...), (model, nn.load("model.safetensors"))
    ):
        assert (
            each.evaluate(X[rows], y[rows], loss="mse", metrics=["accuracy"])["accuracy"]
            == right[rows].mean()
        )


@pytest.mark.parametrize(
    ("width", "y", "loss", "words"),
    [(1, np.ones(33), "mse", "0 or at 0.5"), (1, SIDES, lambda p, t: p.mean(), "0 or at 0.5"), (1, Y / 7, "mse", "whole numbers"),
     (3, CLASSES + 1, lambda p, t: p.mean(), "label 3"), (3, X > 0, "mse", "one class per row")],
)  # fmt: skip
def test_accuracy_does_not_guess(width, y, loss, words):
    with pytest.raises(ValueError, match=words):
        nn.MLP([3, width]).evaluate(X, y, loss=loss, metrics=["accuracy"])


def test_columns_are_matched_by_name():
    table, targets = pd.DataFrame(X, columns=["a", "b", "c"]), pd.DataFrame({"u": Y, "v": -Y})
    model, other = nn.MLP([3, 2], seed=0), nn.MLP([3, 2])
    fit(model, table, targets)
    model.save("model.safetensors")
    other.load_weights("model.safetensors")
    shuffled, expected = table[["c", "a", "b"]].assign(extra="text"), model.predict(X)
    for each in (model, other, nn.load("model.safetensors")):
        equal(each.predict(shuffled), expected)
        equal(each(shuffled).data, expected)
        assert_allclose(each.predict(shuffled.iloc[3]), expected[3])
        assert each.evaluate(shuffled, targets[["v", "u"]], loss="mse") == model.evaluate(
            X, targets.to_numpy()
        )
        with pytest.raises(ValueError, match=r"lacks or repeats \['b'\]"):
            each.predict(table.rename(columns={"b": "B"}))


def test_forward_never_overwrites_a_parameter():
    class Recurrent(nn.Model):
        def __init__(self):
            self.h0 = cg.Value(np.zeros(3))

        def forward(self, x):
            h = self.h0
            h += x.mean(0)
            return x * h

    model = Recurrent()
    model(X).sum().backward()
    model.predict(X), model.evaluate(X, X, loss="mse")
    with cg.no_grad():
        model(X)
    equal(model.h0.data, 0)


@pytest.mark.parametrize("optimizer", ["adam", nn.SGD])
def test_a_parameter_unfrozen_in_on_epoch_trains(optimizer):
    model, seen = nn.MLP([3, 4, 1], seed=0), []
    weight = model.layers[0].weight
    weight.requires_grad = False

    def on_epoch(epoch, figures):
        seen.append(weight.data.copy())
        weight.requires_grad = epoch >= 2

    fit(
        model,
        optimizer=optimizer if optimizer == "adam" else optimizer(model.parameters()),
        on_epoch=on_epoch,
    )
    assert (seen[0] == seen[1]).all() and (seen[1] != seen[2]).any()


@pytest.mark.parametrize("kind", [nn.Sequential, Eager])
def test_ctrl_c_at_any_line_leaves_the_state_of_one_step(kind):
    def run(stop, epochs):
        model, lines = (
            kind([nn.Dense(3, 2), nn.BatchNorm(2), nn.Dense(2, 1)], seed=0),
            itertools.count(),
        )
        optimizer = nn.Adam(model.parameters())

        def interrupt(frame, event, arg):
            if not frame.f_code.co_filename.endswith(
                ("steps.py", "optimizers.py", "normalization.py", "runner.py")
            ):
                return None
            if next(lines) == stop:
                raise KeyboardInterrupt
            return interrupt

        tracer = sys.gettrace()
        sys.settrace(interrupt)
        try:
            fit(model, epochs=epochs, batch_size=99, optimizer=optimizer)
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(tracer)
        return state(model), optimizer.steps, next(lines)

    whole = [run(-1, epochs) for epochs in range(3)]
    for stop in range(whole[1][2] - 130, whole[2][2], 3):
        reached, steps, _ = run(stop, 2)
        equal(reached, whole[steps][0], err_msg=str(stop))


def test_predict_switches_modes_in_its_own_thread_alone():
    def meanwhile(x):
        with ThreadPoolExecutor(1) as pool:
            seen.append(pool.submit(lambda: dropout.training).result())
        return x

    dropout, seen = nn.Dropout(0.5), []
    equal(nn.Sequential([meanwhile, dropout]).predict(X), X)
    assert seen == [True]


def test_batch_norms_settings_go_by_name():
    with pytest.raises(TypeError, match="positional"):
        nn.BatchNorm(4, 1e-5, 0.1)


def test_fit_leaves_the_start_method_open():
    code = (
        "import multiprocessing, chaingrad as cg; cg.nn.MLP([1, 1]).fit([0], [0], loss='mse', epochs=1);"
        "multiprocessing.set_start_method('spawn')"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


def test_a_metrics_name_is_plotted_as_typed():
    figure = nn.History({"loss": [1.0], r"$\x$ cost": [2.0]}).plot()
    figure.savefig("plot.png")
    assert not figure.axes[1].yaxis.label.get_parse_math()
