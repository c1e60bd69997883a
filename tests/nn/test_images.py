"""Convolutions, pooling and embeddings. test_against_torch.py has their values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from numpy.testing import assert_array_equal as equal

import chaingrad as cg
from chaingrad import nn

IMAGES = np.random.default_rng(0).normal(size=(12, 7, 6, 2))
WORDS, LABELS = np.random.default_rng(0).integers(9, size=(12, 4)), np.arange(12) % 3


def seeing(kind=nn.Sequential):
    layers = [nn.Conv2D(2, 4, (3, 2), "relu", padding="same"), nn.BatchNorm(4), nn.MaxPool2D(),
              nn.Conv2D(4, 5, 2, stride=(1, 2), padding=1, bias=False), nn.AvgPool2D(2, 1),
              nn.Flatten(), nn.Dense(15, 3)]  # fmt: skip
    return kind(layers, seed=0), IMAGES


def reading(kind=nn.Sequential):
    return kind([nn.Embedding(9, 2), nn.Flatten(), nn.Dense(8, 3)], seed=0), WORDS


class Eager(nn.Sequential):
    pass


@pytest.mark.parametrize("make", [seeing, reading])
def test_a_model_records_saves_and_shows_itself(make, tmp_path):
    (model, x), (eager, _) = make(), make(Eager)
    for each in (model, eager):
        each.fit(
            x, LABELS, loss="softmax_cross_entropy", epochs=3, batch_size=5, seed=0, verbose=False
        )
    assert_allclose(model.predict(x), eager.predict(x), atol=1e-7)
    model.save(tmp_path / "model")
    loaded = nn.load(tmp_path / "model")
    equal(loaded.predict(x.tolist()), model.predict(x))
    assert repr(loaded) == repr(model)
    for layer in model.layers:
        assert type(layer).__name__ in str(model.summary())
        assert type(layer).__name__ in cg.draw(model).dot or type(layer) is nn.Dense


def test_a_tie_in_a_window_goes_to_its_first_element():
    g = cg.grad(lambda x: nn.MaxPool2D()(x).sum())(np.zeros((1, 2, 2, 1)))
    equal(g.ravel(), [1, 0, 0, 0])


def test_a_row_that_is_used_twice_gets_both_gradients():
    layer = nn.Embedding(3, 1)
    layer([2, 0, 2]).sum().backward()
    equal(layer.weight.grad[:, 0], [1, 0, 2])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: nn.Conv2D(2, 1, 3)(IMAGES.transpose(0, 3, 1, 2)), "channels come first"),
        (lambda: nn.Conv2D(1, 1, 3)(IMAGES[..., 0]), r"x\[..., None\]"),
        (lambda: nn.MaxPool2D()(WORDS), r"shape \(12, 4\)"),
        (lambda: nn.Conv2D(2, 1, 7)(IMAGES), "only 7 × 6"),
        (lambda: nn.Conv2D(2, 1, 3, padding="full"), "padding"),
        (lambda: nn.Conv2D(2, 1, 3, stride=0), "stride"),
        (lambda: nn.Embedding(3, 2)([0, 3]), "index 3 is out of range"),
        (lambda: nn.Embedding(3, 2)([-1]), "index -1"),
        (lambda: nn.Embedding(3, 2)([0.5]), "index 0.5"),
        (lambda: cg.trace(nn.Embedding(3, 2), np.array([0]))(np.array([-1])), "index -1"),
        (lambda: nn.mse(LABELS, LABELS, reduction="total"), "reduction"),
    ],
)
def test_mistakes_are_named(call, words):
    with pytest.raises((ValueError, IndexError), match=words):
        call()


def test_fit_on_a_bad_index_changes_no_weight():
    model, words = reading()
    before = cg.flatten(model)[0]
    words = np.concatenate([words] * 9 + [[[0, 0, 0, 9]]])
    with pytest.raises(IndexError, match="index 9"):
        model.fit(words, 0 * words[:, 0], loss="cross_entropy", epochs=1, batch_size=1, seed=0)
    equal(cg.flatten(model)[0], before)
