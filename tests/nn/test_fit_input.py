"""The data and settings that `fit` takes, and those it refuses."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from numpy.testing import assert_array_equal as equal

import chaingrad as cg
from chaingrad import nn
from tests.nn.test_fit import CLASSES, Ending, X, Y, fit, state


@pytest.mark.parametrize(
    "convert",
    [lambda a: a.tolist(), lambda a: a.astype(np.int8), lambda a: a.astype(np.float32), np.asfortranarray,
     lambda a: pd.DataFrame(a, index=range(33, 0, -1)).convert_dtypes().squeeze(), cg.Value],
)  # fmt: skip
def test_data_as_users_have_it(convert):
    clean, other = nn.MLP([3, 4, 1], seed=0), nn.MLP([3, 4, 1], seed=0)
    assert fit(clean) == fit(other, convert(X), convert(Y))
    equal(other.predict(convert(X)), clean.predict(X))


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
