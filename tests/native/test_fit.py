"""`fit` gives the same with machine code as without."""

import _thread
import gc
import pickle
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import chaingrad as cg
from chaingrad import nn
from chaingrad.native import machine
from chaingrad.nn import compiled_epochs, steps, training
from tests.native.compiling import assert_alike

RNG = np.random.default_rng(0)
X = RNG.normal(size=(75, 4))
LABELS, NUMBERS = X[:, :3].argmax(1), np.sin(X[:, :1])


@pytest.fixture
def both_ways(monkeypatch):
    """Runs a job with machine code and then without. `by_numpy` lists the first's other epochs."""

    def run(job):
        results, original = [], training.Training._by_numpy
        monkeypatch.setattr(training, "_MANY_EPOCHS", 3)
        monkeypatch.setattr(steps, "_COMPILING", 0)
        with monkeypatch.context() as patch:
            patch.setattr(steps, "_LOADING", 0)
            patch.setattr(
                training.Training,
                "_by_numpy",
                lambda self, epoch, order: (
                    run.by_numpy.append(epoch) or original(self, epoch, order)
                ),
            )
            results.append(job())
        monkeypatch.setattr(steps, "_LOADING", np.inf)
        return *results, job()

    run.by_numpy = []
    return run


def outcome(model, history, optimizer=None):
    state = [np.array(value.data) for value in model.named_state().values()]
    return dict(history), state, optimizer and (optimizer.steps, list(optimizer.moments))


def frozen_and_tied():
    model = nn.MLP([4, 4, 4, 4, 1], "tanh", seed=0)
    model.layers[2].weight = model.layers[1].weight
    model.layers[0].bias.requires_grad = False
    return model


def twice_dropped():
    drop = nn.Dropout(0.3)
    return nn.Sequential(
        [drop, nn.Dense(4, 8, "gelu"), nn.Dropout(0.1), nn.Dense(8, 5), drop, nn.Dense(5, 1)],
        seed=0,
    )


def layers(*each):
    return nn.Sequential(list(each), seed=0)


IMAGES, WORDS = RNG.normal(size=(75, 6, 7, 2)), RNG.integers(9, size=(75, 3))
FITS = {
    "mse": (lambda: nn.MLP([4, 12, 1], "sigmoid", "sigmoid", seed=0), X, NUMBERS, {"loss": "mse", "metrics": ["mae"]}),
    "sse": (lambda: nn.MLP([4, 5, 1], "softplus", seed=0), X, NUMBERS[:, 0], {"loss": "sse"}),
    "mae, integers": (lambda: nn.MLP([3, 5, 1], "leaky_relu", seed=0), WORDS, LABELS, {"loss": "mae"}),
    "huber, one batch": (lambda: nn.MLP([4, 1], seed=0), X, NUMBERS, {"loss": "huber", "batch_size": 100}),
    "labels": (lambda: nn.MLP([4, 9, 3], seed=0), X, LABELS, {"loss": "cross_entropy", "metrics": "accuracy"}),
    "labels as floats": (lambda: nn.MLP([4, 3], seed=0), X, LABELS * 1.0, {"loss": "cross_entropy", "batch_size": 25}),
    "one-hot": (lambda: nn.MLP([4, 9, 3], "tanh", "softmax", seed=0), X, np.eye(3)[LABELS], {"loss": "cross_entropy"}),
    "binary": (lambda: nn.MLP([4, 9, 1], seed=0), X, X[:, 0] > 0, {"loss": "binary_cross_entropy", "metrics": "accuracy"}),
    "float32": (lambda: nn.MLP([4, 20, 3], seed=0, dtype=np.float32), X, LABELS, {"loss": "cross_entropy"}),
    "frozen and tied": (frozen_and_tied, X, NUMBERS, {"loss": "mse"}),
    "dropout": (twice_dropped, X, NUMBERS, {"loss": "mse"}),
    "norms, a batch of one": (lambda: layers(nn.Dense(4, 6, bias=False), nn.BatchNorm(6), nn.LayerNorm(6), nn.Dense(6, 1)), X, NUMBERS, {"loss": "mse", "batch_size": 37}),
    "images": (lambda: layers(nn.Conv2D(2, 3, 3, "relu", padding="same"), nn.MaxPool2D(), nn.Conv2D(3, 4, 2), nn.AvgPool2D(), nn.Flatten(), nn.Dense(4, 3)), IMAGES, LABELS, {"loss": "cross_entropy"}),
    "words": (lambda: layers(nn.Embedding(9, 5), nn.Flatten(), nn.Dense(15, 3)), WORDS, LABELS, {"loss": "cross_entropy"}),
    "patience": (lambda: nn.MLP([4, 30, 1], seed=0), X, RNG.normal(size=75), {"loss": "mse", "patience": 2, "epochs": 60}),
}  # fmt: skip
OPTIMIZERS = [
    lambda p: nn.Adam(p, 0.01),
    lambda p: nn.SGD(p[::-1], 0.003, 0.9, weight_decay=0.1),
    lambda p: nn.AdamW(p[1:], lambda t: 0.02 / (1 + t), clip_norm=0.5),
    lambda p: nn.SGD(p, 0.003),
]


@pytest.mark.parametrize("name", FITS)
def test_the_same_history_weights_and_next_fit(name, both_ways):
    make, x, y, options = FITS[name]

    def job():
        model = make()
        optimizer = OPTIMIZERS[list(FITS).index(name) % 4](model.parameters())
        given = {"epochs": 4, "validation_data": (x[:20], y[::-1][:20]), "verbose": False} | options
        return [
            outcome(model, model.fit(x, y, optimizer=optimizer, **given), optimizer)
            for _ in range(2)
        ]

    assert_alike(*both_ways(job), 1e10 if name == "float32" else 1e6)
    assert not both_ways.by_numpy


@pytest.mark.parametrize("limit", ["_MOST_BYTES", "_MOST_NUMBERS"])
def test_however_the_steps_are_divided_among_calls(limit, both_ways, monkeypatch):
    monkeypatch.setattr(compiled_epochs, limit, 9000)
    held_out = np.tile(X, (20, 1)), np.tile(NUMBERS, (20, 1))  # too many for machine code

    def job():
        model = twice_dropped()
        return outcome(
            model,
            model.fit(
                X,
                NUMBERS,
                loss="mse",
                epochs=5,
                batch_size=7,
                validation_data=held_out,
                verbose=False,
            ),
        )

    assert_alike(*both_ways(job), 1e6)
    assert not both_ways.by_numpy


def test_on_epoch_sees_and_changes_the_model(both_ways):
    def job():
        model, seen = frozen_and_tied(), []
        optimizer = nn.Adam(model.parameters())

        def on_epoch(epoch, figures):
            seen.append(model.predict(X[:2]))
            optimizer.lr *= 2
            model.layers[3].bias.data += 0.1
            model.layers[0].bias.requires_grad = epoch > 1
            model.layers[0].weight.requires_grad = epoch < 3
            optimizer.weight_decay = 0.1 * (epoch > 3)
            return epoch == 6

        return seen, outcome(
            model,
            model.fit(
                X,
                NUMBERS,
                loss="mse",
                epochs=9,
                optimizer=optimizer,
                on_epoch=on_epoch,
                verbose=False,
            ),
            optimizer,
        )

    assert_alike(*both_ways(job), 1e6)
    assert not both_ways.by_numpy


def test_divergence_is_reported_in_the_same_epoch(both_ways):
    def job():
        model = twice_dropped()
        optimizer = nn.SGD(model.parameters(), lambda t: 0.01 if t < 20 else 1e200)
        with pytest.raises(FloatingPointError, match="diverged in epoch 8"):
            model.fit(X, NUMBERS, loss="mse", epochs=30, optimizer=optimizer, verbose=False)
        return outcome(model, {}, optimizer)

    assert_alike(*both_ways(job), 1e120)
    assert len(both_ways.by_numpy) <= 5


def test_a_bad_index_in_a_late_batch_changes_nothing(both_ways):
    def job():
        model, words = FITS["words"][0](), np.vstack([WORDS[:-1], [0, 9, 0]])
        with pytest.raises(IndexError, match="The index 9 is out of range"):
            model.fit(words, LABELS, loss="cross_entropy", epochs=3, batch_size=2, verbose=False)
        return outcome(model, {})

    np.testing.assert_equal(*both_ways(job))


def test_a_model_of_your_own_is_compiled_if_traced(both_ways, monkeypatch):
    class Residual(nn.Model):
        def __init__(self):
            self.inner = nn.Dense(4, 4, "tanh", seed=0)

        def forward(self, x):
            return (x + self.inner(x))[:, :1]

    def job():
        return outcome(
            model := Residual(),
            model.fit(X, NUMBERS, loss="mse", epochs=3, seed=0, trace=True, verbose=False),
        )

    made, original = [], machine.Code
    monkeypatch.setattr(machine, "Code", lambda *args: made.append(1) or original(*args))
    assert_alike(*both_ways(job), 1e6)
    assert made == [1]


def long_fit(model, epochs=2000, **options):
    return model.fit(X, NUMBERS, loss="mse", epochs=epochs, verbose=False, **options)


def test_only_the_count_of_steps_decides_and_the_code_is_reused(monkeypatch):
    made, original = [], machine.Code
    monkeypatch.setattr(machine, "Code", lambda *args: made.append(1) or original(*args))
    short = long_fit(nn.MLP([4, 11, 1], seed=0), 100)
    assert not made
    with ThreadPoolExecutor(3) as pool:
        first, others = (
            long_fit(nn.MLP([4, 11, 1], seed=0)),
            list(pool.map(lambda _: long_fit(nn.MLP([4, 11, 1], seed=0)), range(3))),
        )
    assert made == [1] and others == [first] * 3
    assert long_fit(nn.MLP([4, 11, 1], seed=0), 100) == short


@pytest.mark.parametrize(
    "change",
    [
        lambda model, optimizer: setattr(optimizer, "betas", (0.5, 0.9)),
        lambda model, optimizer: setattr(model.layers[0], "activation", cg.sigmoid),
        lambda model, optimizer: setattr(model.layers[2], "weight", model.layers[1].weight),
        lambda model, optimizer: setattr(model.layers[1].weight, "requires_grad", False),
        lambda model, optimizer: optimizer.parameters.insert(2, optimizer.parameters.pop(4)),
    ],
)
def test_code_is_not_reused_for_another_step(change, both_ways):
    def job():
        results = []
        for each in (lambda *_: None, change):
            model = nn.MLP([4, 4, 4, 4, 1], seed=0)
            each(model, optimizer := nn.Adam(model.parameters()))
            results.append(outcome(model, long_fit(model, 2, optimizer=optimizer)))
        return results

    assert_alike(*both_ways(job), 1e6)


def test_neither_the_model_nor_the_data_is_kept_and_the_model_pickles():
    model, x = nn.MLP([4, 13, 1], seed=0), X.copy()
    model.fit(x, NUMBERS, loss="mse", epochs=2000, validation_data=(x, NUMBERS), verbose=False)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(x), model.predict(x))
    held = weakref.ref(model), weakref.ref(x)
    del model, x
    gc.collect()
    assert [each() for each in held] == [None, None]


def test_ctrl_c_stops_in_the_middle_of_an_epoch_at_a_whole_step():
    x, started = np.tile(X, (4000, 1)), threading.Event()

    def fit(lr):
        model = nn.MLP([4, 64, 64, 1], seed=0)
        optimizer = nn.Adam(model.parameters(), lr)
        with pytest.raises(KeyboardInterrupt):
            model.fit(
                x,
                x[:, :1],
                loss="mse",
                epochs=1000,
                batch_size=1,
                optimizer=optimizer,
                verbose=False,
            )
        return model, optimizer

    def announcing(step):
        if step > 5000:
            started.set()
        return 1e-4

    threading.Thread(target=lambda: started.wait(60) and _thread.interrupt_main()).start()
    model, optimizer = fit(announcing)
    taken = optimizer.steps
    assert 0 < taken < len(x) // 3

    def stopping(step):
        if step > taken:
            raise KeyboardInterrupt
        return 1e-4

    np.testing.assert_equal(outcome(fit(stopping)[0], {}), outcome(model, {}))
