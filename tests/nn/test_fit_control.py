"""Watching a fit, and stopping it."""

import io
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from numpy.testing import assert_array_equal as equal

from chaingrad import nn
from tests.nn.test_fit import Eager, X, Y, fit, state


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
