import io
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from numpy.testing import assert_array_equal as equal

import chaingrad as cg
from chaingrad import nn
from chaingrad.nn import steps
from tests.core.test_backward import peak_memory

X = np.random.default_rng(1).integers(-3, 4, (33, 3)).astype(float)  # leaves a last batch of one
Y, CLASSES, SIDES = X @ [1, 2, 0], X.argmax(1), X[:, 0] > 0


class Eager(nn.Sequential):
    """A subclass is a user's, so `fit` does not record it."""


class Ending(nn.Model):
    def __init__(self, width, last):
        self.dense, self.last = nn.Dense(3, width, seed=0), last

    def forward(self, x):
        return self.last(self.dense(x))


def fit(model, x=X, y=Y, **settings):
    return model.fit(x, y, **{"loss": "mse", "epochs": 3, "verbose": False, **settings})


def state(model):
    return np.concatenate([value.data for value in model.named_state().values()], None)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    ("loss", "y", "width", "output", "optimizer"),
    [
        ("mse", Y, 1, None, nn.Adam),
        ("sse", Y, 1, None, lambda p: nn.SGD(p, 1e-3, 0.9, clip_norm=1)),
        ("huber", Y, 1, None, lambda p: nn.AdamW(p, lambda step: 0.1 / (1 + step))),
        ("cross_entropy", CLASSES, 3, "softmax", nn.Adam),
        (nn.softmax_cross_entropy, np.eye(3)[CLASSES], 3, None, nn.SGD),
        ("binary_cross_entropy", SIDES, 1, "sigmoid", nn.Adam),
    ],
)
def test_recorded_and_eager_agree(loss, y, width, output, optimizer, dtype, monkeypatch):
    recordings, runner = [], steps.Runner
    monkeypatch.setattr(
        steps, "Runner", lambda tape, **k: recordings.append(tape) or runner(tape, **k)
    )
    results = []
    for kind in (nn.Sequential, Eager):
        layers = [nn.Dense(3, 5, "gelu", dtype=dtype), nn.BatchNorm(5), "relu", nn.Dropout(0.2),
                  nn.LayerNorm(5), nn.Dense(5, width, output, dtype=dtype)]  # fmt: skip
        model = kind(layers, seed=0)
        history = fit(model, y=y, loss=loss, optimizer=optimizer(model.parameters()), batch_size=8,
                      validation_data=(X, y), metrics=["accuracy"])  # fmt: skip
        assert state(model).dtype == model.predict(X).dtype == dtype and not model.training
        results.append(np.concatenate([state(model), *history.values()]))
    assert len(recordings) == 2  # a full batch and the last one, for the first model only
    assert_allclose(
        *results,
        rtol=1e-9 if dtype is np.float64 else 1e-3,
        atol=1e-12 if dtype is np.float64 else 1e-5,
    )


def test_one_step_is_gradient_descent():
    model = nn.MLP([3, 1], seed=0)
    w = model.layers[0].weight.data[:, 0].copy()
    history = fit(model, epochs=1, batch_size=99, optimizer=nn.SGD(model.parameters(), 0.1))
    assert_allclose(history["loss"], [np.mean((X @ w - Y) ** 2)])
    assert_allclose(model.layers[0].weight.data[:, 0], w - 0.2 * X.T @ (X @ w - Y) / 33)


@pytest.mark.parametrize("loss", ["mse", "sse"])
def test_an_epochs_loss_does_not_depend_on_the_batches(loss):
    model = nn.MLP([3, 1], seed=0)
    history = fit(
        model, loss=loss, epochs=1, optimizer=nn.SGD(model.parameters(), 0), metrics="mae"
    )
    assert model.evaluate(X, Y) == pytest.approx({name: h[0] for name, h in history.items()})


@pytest.mark.parametrize(
    "convert",
    [lambda a: a.tolist(), lambda a: a.astype(np.int8), lambda a: a.astype(np.float32), np.asfortranarray,
     lambda a: pd.DataFrame(a, index=range(33, 0, -1)).convert_dtypes().squeeze(), cg.Value],
)  # fmt: skip
def test_data_as_users_have_it(convert):
    clean, other = nn.MLP([3, 4, 1], seed=0), nn.MLP([3, 4, 1], seed=0)
    assert fit(clean) == fit(other, convert(X), convert(Y))
    equal(other.predict(convert(X)), clean.predict(X))


def test_seeds():
    def run(model_seed, fit_seed):
        model = nn.Sequential(
            [nn.Dense(3, 4, seed=0), nn.Dropout(0.5), nn.Dense(4, 1, seed=0)], seed=model_seed
        )
        return fit(model, seed=fit_seed, batch_size=4)

    before = np.random.get_state()[1:3]
    assert run(0, None) == run(0, None) != run(1, None)
    assert run(None, 3) == run(1, 3)
    np.testing.assert_equal(np.random.get_state()[1:3], before)


def test_a_second_fit_carries_on():
    whole, halves = nn.MLP([3, 4, 1], seed=0), nn.MLP([3, 4, 1], seed=0)
    fit(whole, epochs=4)
    optimizer = nn.Adam(halves.parameters())
    for _ in range(2):
        fit(halves, epochs=2, optimizer=optimizer)
    equal(state(whole), state(halves))


def test_shapes_at_the_edges():
    model = nn.MLP([1, 1, 1], seed=0)
    fit(model, [2.0], [1.0])
    assert [model.predict(x).shape for x in ([1, 2, 3], [1], 1, [])] == [
        (3, 1),
        (1, 1),
        (1, 1),
        (0, 1),
    ]
    wide = nn.MLP([3, 2], seed=0)
    assert wide.predict(X[0], batch_size=2).shape == (2,)
    assert_allclose(wide.predict(X, batch_size=4), wide(X).data)


@pytest.mark.parametrize(
    ("loss", "y", "width", "endings"),
    [
        ("cross_entropy", CLASSES, 3, [cg.softmax, cg.log_softmax]),
        ("binary_cross_entropy", SIDES, 1, [cg.sigmoid, lambda z: cg.sigmoid(z)[:, 0]]),
    ],
)
def test_probability_losses_are_right_and_stable_with_any_ending(loss, y, width, endings):
    def run(last, scale):
        history = fit(
            Ending(width, last),
            X * scale,
            y,
            loss=loss,
            seed=0,
            metrics=["accuracy"],
            validation_data=(X * scale, y),
        )
        return list(history.values())

    for last in endings:
        assert_allclose(run(last, 1e4), run(cg.identity, 1e4))
    written_out = {
        3: lambda z: np.exp(z) / np.exp(z).sum(1, keepdims=True),
        1: lambda z: 1 / (1 + np.exp(-z)),
    }
    assert_allclose(run(written_out[width], 1), run(cg.identity, 1))


def holed(array, filling):
    array = array.copy()
    array[-1] = filling
    return array


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"x": X[:, :2]}, "expects 3 features"), ({"y": CLASSES[1:]}, "same length"),
        ({"x": holed(X, np.nan)}, r"NaN, first at x\[32, 0\]"), ({"y": holed(Y, np.inf)}, "y holds inf"),
        ({"y": holed(CLASSES, 3)}, "label 3"), ({"y": holed(CLASSES, -1)}, "label -1"),
        ({"y": ["cat"] * 33}, "text"), ({"x": X[:0], "y": Y[:0]}, "empty"), ({"x": 1}, "row per sample"),
        ({"validation_data": (X, holed(CLASSES, 7))}, "label 7"), ({"validation_data": X}, "pair"),
        ({"validation_data": (X[:, :2], CLASSES)}, "expects 3"), ({"loss": "mse"}, "shape"),
        ({"loss": "softmax_cross_entropy"}, "ends in softmax"), ({"loss": "nll"}, "Unknown loss"),
        ({"metrics": ["f1"]}, "Unknown metric"), ({"optimizer": nn.Adam}, "an object"),
        ({"optimizer": nn.SGD([cg.Value(1)])}, "none of this model"), ({"epochs": 1.5}, "epochs"),
        ({"batch_size": 0}, "batch_size"), ({"on_epoch": 1}, "on_epoch"), ({"metrics": ["mae"] * 2}, "Two"),
        ({"loss": lambda p, t: p}, "scalar"), ({"loss": lambda p, t: 1.0}, "does not depend"),
    ],
)  # fmt: skip
def test_bad_input_is_named_before_any_weight_changes(settings, words):
    model = nn.MLP([3, 3], output="softmax", seed=0)
    before = state(model)
    with pytest.raises((TypeError, ValueError), match=words):
        fit(model, **{"y": CLASSES, "loss": "cross_entropy", "batch_size": 4, **settings})
    equal(state(model), before)


def test_a_computed_parameter_is_refused():
    model = Ending(1, lambda z: z * model.scale)
    model.scale = cg.Value(1.0) * 0.1
    with pytest.raises(ValueError, match="scale was computed"):
        fit(model)


@pytest.mark.parametrize("kind", [nn.Sequential, Eager])
def test_divergence(kind):
    model, seen = kind([nn.Dense(3, 4, "leaky_relu"), nn.Dense(4, 1)], seed=0), []
    optimizer = nn.SGD(model.parameters(), lr=2)
    with pytest.raises(FloatingPointError, match="epoch") as error:
        fit(model, epochs=500, optimizer=optimizer, on_epoch=lambda *_: seen.append(state(model)))
    assert f"epoch {len(seen) + 1}:" in str(error.value)
    equal(state(model), seen[-1])


@pytest.mark.parametrize("kind", [nn.Sequential, Eager])
def test_ctrl_c_keeps_the_steps_taken(kind):
    def rate(step):
        if step == 3:
            raise KeyboardInterrupt
        return 0.01

    stopped, whole = (kind([nn.Dense(3, 1)], seed=0) for _ in range(2))
    with pytest.raises(KeyboardInterrupt):
        fit(stopped, optimizer=nn.SGD(stopped.parameters(), rate))
    fit(whole, epochs=2, optimizer=nn.SGD(whole.parameters(), lambda step: 0.01 * (step < 3)))
    equal(stopped.predict(X), whole.predict(X))
    assert not stopped.training


def test_early_stopping_restores_the_best_weights():
    model = nn.Sequential([nn.Dense(3, 4), nn.BatchNorm(4), nn.Dense(4, 1)], seed=0)
    optimizer = nn.Adam(model.parameters(), 0.05)
    losses = fit(model, epochs=200, patience=3, optimizer=optimizer, validation_data=(X, 0.3 * Y))[
        "val_loss"
    ]
    assert len(losses) == np.argmin(losses) + 4 < 200
    assert model.evaluate(X, 0.3 * Y) == {"loss": min(losses)}


def test_on_epoch_may_change_settings_and_stop():
    def run(kind):
        model = kind([nn.Dense(3, 4), nn.Dropout(0.1), nn.Dense(4, 1)], seed=0)

        def on_epoch(epoch, figures):
            model.layers[1].rate += 0.2
            model.layers[0].weight.data *= 0.5
            model.layers[2].bias.requires_grad = False
            return epoch == 3

        return fit(model, epochs=9, on_epoch=on_epoch)["loss"]

    assert len(run(Eager)) == 3
    assert_allclose(run(nn.Sequential), run(Eager))


def test_a_users_loss_may_read_the_parameters():
    model = nn.MLP([3, 1], seed=0)
    weight = model.layers[0].weight
    optimizer = nn.SGD(model.parameters(), 0.25)
    fit(
        model,
        loss=lambda p, t: np.sum(weight**2),
        epochs=20,
        optimizer=optimizer,
        validation_data=(X, Y),
    )
    assert_allclose(weight.data, 0, atol=1e-9)
    with pytest.raises(ValueError, match="needs a loss"):
        model.evaluate(X, Y)


@pytest.mark.parametrize("y", [Y, Y[:, None]])
def test_a_users_loss_gets_n_pairs(y):
    def bare(p, t):
        return np.mean((p - t) ** 2)

    def careful(p, t):
        return np.mean((p[:, 0] - t) ** 2) if y.ndim == 1 else bare(p, t)

    expected = fit(nn.MLP([3, 1], seed=0), y=y)["loss"]
    for loss in (bare, careful):
        history = fit(nn.MLP([3, 1], seed=0), y=y, loss=loss, metrics=[loss])
        assert_allclose(list(history.values()), [expected, expected])


def test_progress(capsys, monkeypatch):
    fit(nn.MLP([3, 1]), verbose=True)
    out, log = capsys.readouterr()
    assert (out, log.count("\n"), log.count("\r")) == ("", 1, 0) and "3/3" in log
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    fit(nn.MLP([3, 1]), verbose=True)
    assert "\r" in terminal.getvalue() and "loss=" in terminal.getvalue()


def test_plot(monkeypatch):
    history = fit(nn.MLP([3, 1]), validation_data=(X, Y), metrics=["mae"])
    loss, mae = history.plot().axes
    assert list(loss.lines[1].get_ydata()) == history["val_loss"] and mae.get_ylabel() == "mae"
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match="pip install"):
        history.plot()


def test_memory_is_flat_over_epochs(rng):
    x = rng.normal(size=(4000, 3))
    short, long = (
        peak_memory(lambda n=n: fit(nn.MLP([3, 8, 1]), x, x[:, 0], epochs=n, batch_size=256))
        for n in (3, 30)
    )
    assert long < 1.2 * short
