import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import chaingrad as cg
from chaingrad import nn
from tests.nn.make_torch_figures import (
    FILTERS,
    IMAGES,
    LABELS,
    OPTIMIZERS,
    SOFT,
    TARGET,
    UPSTREAM,
    X,
)

FIGURES = json.loads(Path(__file__).with_name("torch_figures.json").read_text())
DTYPES = [(np.float64, 1e-12), (np.float32, 2e-5)]


def dense(x):
    layer = nn.Dense(3, 3, "tanh", dtype=x.dtype)
    layer.weight.data, layer.bias.data = TARGET[:3], TARGET[3]
    return layer(x)


def batch_norm_after_one_batch(x):
    layer = nn.BatchNorm(3)
    layer(X)
    return layer.eval()(x)


def embedding(x):
    layer = nn.Embedding(4, 3)
    layer.weight = x
    return layer(LABELS)


FUNCTIONS = [
    ("Embedding", embedding),
    ("mse, none", lambda x: nn.mse(x, TARGET, reduction="none")),
    ("huber, sum", lambda x: nn.huber(x, TARGET, reduction="sum")),
    ("labels, sum", lambda x: nn.softmax_cross_entropy(x, LABELS, reduction="sum")),
    ("labels, none", lambda x: nn.cross_entropy(cg.softmax(x), LABELS, reduction="none") @ TARGET[:, 0].astype(x.dtype)),
    ("binary, none", lambda x: nn.sigmoid_cross_entropy(x, SOFT, reduction="none")),
    ("gelu", cg.gelu), ("leaky_relu", cg.leaky_relu), ("Dense", dense),
    ("LayerNorm", nn.LayerNorm(3)), ("BatchNorm", nn.BatchNorm(3)),
    ("BatchNorm, eval", batch_norm_after_one_batch),
    *[(f.__name__, lambda x, f=f: f(x, TARGET)) for f in (nn.sse, nn.mse, nn.mae, nn.huber)],
    ("labels", lambda x: nn.softmax_cross_entropy(x, LABELS)),
    ("labels", lambda x: nn.softmax_cross_entropy(x, 1.0 * LABELS[:, None])),
    ("labels", lambda x: nn.softmax_cross_entropy(x, np.eye(3, dtype=int)[LABELS])),
    ("labels", lambda x: nn.cross_entropy(cg.softmax(x), LABELS.astype(np.uint8))),
    ("rows", lambda x: nn.softmax_cross_entropy(x, SOFT)),
    ("rows", lambda x: nn.cross_entropy(cg.softmax(x), SOFT)),
    ("binary", lambda x: nn.sigmoid_cross_entropy(x, SOFT)),
    ("binary", lambda x: nn.binary_cross_entropy(cg.sigmoid(x), SOFT)),
]  # fmt: skip


@pytest.mark.parametrize(("dtype", "tolerance"), DTYPES)
@pytest.mark.parametrize(("name", "f"), FUNCTIONS, ids=[name for name, _ in FUNCTIONS])
def test_layer_or_loss(name, f, dtype, tolerance):
    x = cg.Value(X.astype(dtype))
    y = f(x)
    y.backward(UPSTREAM if y.ndim else None)
    for ours, theirs in zip((y.data, x.grad), FIGURES[name], strict=True):
        assert ours.dtype == dtype
        assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), DTYPES)
@pytest.mark.parametrize(("name", "settings"), OPTIMIZERS)
def test_five_steps(name, settings, dtype, tolerance):
    x = cg.Value(X.astype(dtype))
    optimizer = getattr(nn, name)([x], **settings)
    for _ in range(5):
        optimizer.zero_grad()
        np.sin(x * TARGET).sum().backward()
        optimizer.step()
    assert {x.dtype, *[moment.dtype for moment in optimizer.moments]} == {np.dtype(dtype)}
    assert_allclose(x.data, FIGURES[f"{name} {settings}"], atol=10 * tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), DTYPES)
@pytest.mark.parametrize(
    ("name", "settings", "after"),
    [
        ("Conv2D", {}, []),
        ("Conv2D, same", {"padding": "same"}, []),
        ("Conv2D, strided", {"stride": (2, 3), "padding": 1}, []),
        ("MaxPool2D", {"activation": "relu"}, [nn.MaxPool2D()]),
        ("MaxPool2D, overlapping", {}, [nn.MaxPool2D((2, 3), 1)]),
        ("AvgPool2D", {}, [nn.AvgPool2D(3, 2)]),
        ("BatchNorm, images", {}, [nn.BatchNorm(3)]),
    ],
)
def test_on_images(name, settings, after, dtype, tolerance):
    x, layer = cg.Value(IMAGES.astype(dtype)), nn.Conv2D(2, 3, (3, 2), dtype=dtype, **settings)
    layer.weight.data, layer.bias.data = FILTERS, TARGET[0]
    y = nn.Sequential([layer, *after])(x)
    np.sin(y).sum().backward()
    for ours, theirs in zip((y.data, x.grad, layer.weight.grad), FIGURES[name], strict=True):
        assert ours.dtype == dtype
        assert_allclose(ours, theirs, rtol=tolerance, atol=10 * tolerance)
