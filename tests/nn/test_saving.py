import copy
import os
import pickle
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose
from numpy.testing import assert_array_equal as equal
from safetensors import safe_open
from safetensors.numpy import save_file

import chaingrad as cg
from chaingrad import nn

X = np.linspace(-1, 1, 12).reshape(4, 3)
PATH = Path("model.safetensors")


def trained(seed=0, dtype=np.float64):
    layers = [nn.Dense(3, 4, "tanh", dtype=dtype), nn.BatchNorm(4, momentum=0.5), nn.Dropout(0.1), cg.gelu,
              nn.LayerNorm(4, 1e-3), nn.MLP([4, 2], output="softmax", seed=seed, dtype=dtype)]  # fmt: skip
    model = nn.Sequential(layers, seed=seed)
    model.fit(X, [0, 1, 1, 0], loss=nn.cross_entropy, epochs=3, verbose=False)
    return model


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_round_trip(dtype):
    model = trained(dtype=dtype)
    model.save(str(PATH))
    loaded = nn.load(PATH)
    assert repr(loaded) == repr(model) and not loaded.training
    equal(loaded.predict(X), model.predict(X), strict=True)
    assert loaded.fit(
        X, [0, 1, 1, 0], loss="cross_entropy", epochs=2, seed=0, verbose=False
    ) == model.fit(X, [0, 1, 1, 0], loss="cross_entropy", epochs=2, seed=0, verbose=False)


def test_format_version_1_still_opens():
    model = nn.load(Path(__file__).with_name("format_1.safetensors"))
    assert_allclose(
        model.predict(X)[:, 0], [0.2690176759, 0.2446105167, 0.7080400381, 0.7671981946], atol=1e-9
    )


def test_shared_and_frozen_parameters_stay_so():
    twice, tied = nn.Dense(3, 3), nn.Dense(3, 3, bias=False)
    tied.weight, twice.bias.requires_grad = twice.weight, False
    model = nn.Sequential([twice, twice, tied])
    model.save(PATH)
    loaded = nn.load(PATH)
    assert loaded.layers[0] is loaded.layers[1] and len(loaded.parameters()) == 1
    equal(loaded.predict(X), model.predict(X))


class Odd(nn.Model):
    def __init__(self, scale):
        self.matrix, self.scalar = cg.Value(scale * X.T), cg.Value(scale)


def test_transposed_arrays_and_scalars():
    Odd(2.0).save(PATH)
    model = Odd(0.0)
    model.load_weights(PATH)
    equal(model.matrix.data, 2 * X.T)
    assert type(model.scalar.data) is np.float64 and model.scalar.data == 2


@pytest.mark.parametrize(
    "model", [Odd(1.0), nn.MLP([1, 2, 1], np.sin), nn.Sequential([nn.Dense(1, 1), abs])]
)
def test_a_users_part_points_to_load_weights(model):
    model.save(PATH)
    with pytest.raises(ValueError, match="load_weights"):
        nn.load(PATH)


def rewrite(change_tensors=dict, **metadata):
    with safe_open(PATH, "numpy") as file:
        names, old = file.keys(), file.metadata()
        tensors = {name: file.get_tensor(name) for name in names}
    save_file(change_tensors(tensors), PATH, old | metadata)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda: PATH.write_bytes(PATH.read_bytes()[:-9]), "truncated"),
        (lambda: PATH.write_bytes(b""), "truncated"),
        (lambda: PATH.write_bytes(pickle.dumps(X)), "not a safetensors"),
        (lambda: save_file({"w": X}, PATH), "not a model saved by chaingrad"),
        (lambda: rewrite(version="2"), "newer"),
        (lambda: rewrite(lambda t: t | {"layers.4.bias": np.ones(5)}), r"layers.4.bias.*\(5,\)"),
        (lambda: rewrite(lambda t: t | {"layers.4.bias": np.ones(4, int)}), "int64"),
        (lambda: rewrite(lambda t: t | {"extra": X}), "no extra"),
        (
            lambda: rewrite(lambda t: {k: v for k, v in t.items() if k != "layers.1.bias"}),
            "missing",
        ),
    ],
)
def test_a_bad_file_changes_nothing(damage, words):
    trained(1).save(PATH)
    damage()
    model = trained()
    before = model.predict(X)
    for load in (nn.load, model.load_weights):
        with pytest.raises(ValueError, match=words):
            load(PATH)
    equal(model.predict(X), before)


@pytest.mark.parametrize(
    "architecture",
    ["{", "[]", '{"type": "eval"}', '{"type": "Dropout", "rate": 0.5}',
     '{"type": "MLP", "layers": [{"type": "Dense", "n_in": 1000000, "n_out": 1000000}]}'],
)  # fmt: skip
def test_a_damaged_architecture(architecture):
    trained().save(PATH)
    rewrite(architecture=architecture)
    with pytest.raises(ValueError, match="architecture"):
        nn.load(PATH)


def test_a_failed_save_keeps_the_old_file(monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left on device")

    PATH.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        trained().save(PATH)
    assert PATH.read_bytes() == b"old" and list(Path().iterdir()) == [PATH]
    with pytest.raises(FileNotFoundError, match="folder"):
        trained().save("missing/model.safetensors")


def test_copies_and_process_pools():
    model = trained()
    twin = copy.deepcopy(model)
    twin.fit(X, [1, 1, 1, 1], loss=lambda p, t: p[:, 0].mean(), epochs=1, verbose=False)
    assert (twin.predict(X) != model.predict(X)).all()
    results = joblib.Parallel(2)(joblib.delayed(m.predict)(X) for m in (model, twin))
    equal(results, [model.predict(X), pickle.loads(pickle.dumps(twin)).predict(X)])
    assert pickle.loads(pickle.dumps(nn.Dense(1, 1, init="zeros"))).weight.data == 0
