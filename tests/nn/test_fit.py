"""What `fit` computes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from numpy.testing import assert_array_equal as equal

import chaingrad as cg
from chaingrad import nn
from chaingrad.nn import vector_steps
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
    recordings, runner = [], vector_steps.Runner
    monkeypatch.setattr(
        vector_steps, "Runner", lambda tape, **k: recordings.append(tape) or runner(tape, **k)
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


@pytest.mark.parametrize("second", [np.float64, np.float32])
def test_an_optimiser_may_hold_buffers_and_several_dtypes(second):
    def fitted(kind):
        model = kind([nn.Dense(3, 4), nn.BatchNorm(4), nn.Dense(4, 1, dtype=second)], seed=0)
        fit(model, optimizer=nn.AdamW(model.named_state().values()), batch_size=8)
        assert model.layers[2].weight.dtype == second
        return state(model)

    assert_allclose(fitted(nn.Sequential), fitted(Eager), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("read", [lambda o, w: o.steps, lambda o, w: np.abs(w.data).sum()])
def test_a_schedule_that_reads_the_optimiser_or_the_model_sees_each_step(read):
    def fitted(kind):
        model = kind([nn.Dense(3, 1)], seed=0)
        optimizer = nn.SGD(model.parameters())
        optimizer.lr = lambda step: 0.1 / (1 + read(optimizer, model.layers[0].weight))
        fit(model, optimizer=optimizer, batch_size=8)
        return state(model)

    assert_allclose(fitted(nn.Sequential), fitted(Eager))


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


def test_memory_is_flat_over_epochs(rng):
    x = rng.normal(size=(4000, 3))
    short, long = (
        peak_memory(lambda n=n: fit(nn.MLP([3, 8, 1]), x, x[:, 0], epochs=n, batch_size=256))
        for n in (3, 30)
    )
    assert long < 1.2 * short
