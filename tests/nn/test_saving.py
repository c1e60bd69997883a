import copy
import json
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
from tests.core.test_backward import peak_memory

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
    save_file(
        change_tensors(tensors), PATH, {key: text for key, text in (old | metadata).items() if text}
    )


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda: PATH.write_bytes(PATH.read_bytes()[:-9]), "truncated"),
        (lambda: PATH.write_bytes(b""), "truncated"),
        (lambda: PATH.write_bytes(pickle.dumps(X)), "not a safetensors"),
        (lambda: save_file({"w": X}, PATH), "not a model saved by chaingrad"),
        (lambda: PATH.write_bytes(PATH.read_bytes()[:-9] + bytes(9)), "checksum"),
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


def under_no_grad(v):
    with cg.no_grad():
        return v * 1


@pytest.mark.parametrize(
    "change", [cg.Value.detach, under_no_grad, lambda v: v * 1, lambda v: v.data.copy()]
)
def test_whatever_save_writes_loads_whole(change):
    model, fresh = trained(), trained(1)
    model.layers[0].weight = change(model.layers[0].weight)
    model.save(PATH)
    fresh.load_weights(PATH)
    for loaded in (nn.load(PATH), fresh):
        equal(loaded.predict(X), model.predict(X))


def test_a_model_that_would_not_load_does_not_replace_a_good_file():
    model = trained()
    model.save(PATH)
    good, model.layers[0].bias = PATH.read_bytes(), cg.Value([0.0])
    with pytest.raises(ValueError, match=r"would not load.*layers.0.bias"):
        model.save(PATH)
    assert PATH.read_bytes() == good


def test_a_users_model_keeps_results_in_parameters_places_and_needs_no_cached_ones():
    model, fresh = Odd(2.0), Odd(0.0)
    model.matrix, model.cached = under_no_grad(model.matrix), model.scalar * 2
    model.save(PATH)
    fresh.load_weights(PATH)
    equal(fresh.matrix.data, 2 * X.T)
    assert not hasattr(fresh, "cached")
    model.matrix = under_no_grad(5 * model.matrix)
    model.load_weights(PATH)
    equal(model.matrix.data, 2 * X.T)


def test_names_that_collide_are_both_kept():
    def make(first, second):
        model = nn.Model()
        model.p = {"a.b": cg.Value(first), "a": {"b": cg.Value(second)}}
        return model

    make(1.0, 2.0).save(PATH)
    fresh = make(0.0, 0.0)
    fresh.load_weights(PATH)
    assert [p.data for p in fresh.parameters()] == [1, 2]


def test_a_second_name_for_a_layer_is_kept():
    model = nn.MLP([3, 2])
    model.head = model.layers[-1]
    model.save(PATH)
    loaded = nn.load(PATH)
    assert loaded.head is loaded.layers[-1]


@pytest.mark.parametrize(
    "shared",
    [
        {"layers.3.oops": "layers.0"},
        {"layers.0.forward": "layers.0.weight"},
        {"layers.0.activation.oops": "layers.0"},
        {"layers.4": "layers.0"},
    ],
)
def test_edited_sharing_is_refused_even_without_a_checksum(shared):
    trained().save(PATH)
    rewrite(shared=json.dumps(shared), checksum=None)
    with pytest.raises(ValueError, match="damaged"):
        nn.load(PATH)
    assert not hasattr(cg.gelu, "oops")


def test_a_file_that_declares_more_than_it_holds_is_refused_at_once():
    nn.MLP([300, 300]).save(PATH)
    layer = {"type": "Dense", "n_in": 300, "n_out": 300, "activation": None, "bias": True}
    rewrite(architecture=json.dumps({"type": "MLP", "layers": [layer] * 300}), checksum=None)

    def refused():
        with pytest.raises(ValueError, match=r"layers\.1\.weight is missing"):
            nn.load(PATH)

    assert peak_memory(refused) < 3 * PATH.stat().st_size
