"""Random views, writes and reads, beside NumPy's own."""

import itertools
import math
import types
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule
from numpy.testing import assert_allclose
from scipy import sparse

import chaingrad as cg
from chaingrad.core.ownership import data_of
from tests.harness import as_written, close, difference
from tests.ops.cases import CASES
from tests.requiring import sampled

START = np.random.default_rng(0).uniform(0.5, 1.5, (3, 4))
OUTSIDE = np.arange(24.0).reshape(4, 6) / 10

DERIVED = [
    "a.T", "a.ravel()", "a.reshape(-1, 1)", "a.reshape(a.shape[::-1])", "a.reshape(-1, order='F')", "a.flatten()", "a.copy()",
    "a.T.copy()", "np.copy(a)", "np.array(a)", "np.asarray(a)", "np.ascontiguousarray(a)", "np.flip(a)", "np.squeeze(a)", "a[None]",
    "np.atleast_2d(a)", "np.sin(a)", "+a", "a.astype(float)", "np.zeros_like(a)", "np.ones(a.shape)", "np.array_split(a, 2)[0]", "a[[0, 0]]",
    "a.view()", "a.conj()", "np.conj(a)", "np.einsum('...->...', a)", "np.broadcast_arrays(a, 1.0)[0]", "np.diff(a, 0)", "np.float64(a)",
    "np.array(a, copy=None)", "np.astype(a, float, copy=False)", "np.atleast_3d(a)", "np.roll(a, 0)", "np.tile(a, 1)",
]  # fmt: skip
WRITES = [
    "a[key] = v", "a[key] += v", "a[key] *= 0.5", "a[key] = 2", "a[key] = np.flip(a[key]) * v", "a[key] = np.flip(a[key])",
    "a -= np.sin(a * v)", "np.multiply(a, v, out=a)", "a.fill(v)", "a[[0, -1, 0]] = a[[-1, 0, -1]] * v", "a[[0, 0]] += v",
    "np.add.at(a, [0, 0, -1], v)", "a[np.arange(a.size).reshape(a.shape) % 3 == 0] = v", "a.flat[-1] = v", "np.copyto(a, v * a[-1])",
    "a[1:] = a[:-1]", "a[1:] += a[:-1]", "a.put([0], v)", "np.multiply.at(a, [0, -1, 0], v / 2)", "np.maximum.at(a, [0, 0], np.cos(a[[-1, 0]] * v) + 0.4)", "np.add(a, v, out=a, where=np.arange(a.shape[-1]) > 0)",
]  # fmt: skip


class Arrays(RuleBasedStateMachine):
    """The state is a function's source, which grows by a line at each step."""

    def __init__(self):
        super().__init__()
        self.lines = ["arrays = [x, np.zeros((2, 5)), OUTSIDE, CORNER]", "total = 0"]

    def function(self):
        body = [
            *self.lines,
            "for a in arrays: total = total + np.sum(np.cos(np.arange(a.size)).reshape(a.shape) * a**2)",
            "return total, arrays",
        ]
        outside = OUTSIDE.copy()
        scope = {"np": np, "OUTSIDE": outside, "CORNER": outside[1:, ::2], "Ellipsis": ...}
        exec("def f(x):\n    " + "\n    ".join(body), scope)
        return scope["f"]

    def pick(self, data):
        arrays = self.function()(START.copy())[1]
        i = data.draw(st.sampled_from([i for i, a in enumerate(arrays) if a.size and a.ndim]))
        return i, arrays[i].shape

    @rule(data=st.data())
    def index(self, data):
        i, shape = self.pick(data)
        key = data.draw(basic_indices(shape, min_dims=1, allow_newaxis=True))
        self.lines.append(f"arrays.append(arrays[{i}][{key!r}])")

    @rule(data=st.data(), source=st.sampled_from(DERIVED))
    def derive(self, data, source):
        self.lines.append(f"a = arrays[{self.pick(data)[0]}]; arrays.append({source})")

    @rule(data=st.data(), source=st.sampled_from(WRITES), plain=st.booleans())
    def write(self, data, source, plain):
        (i, shape), (j, _) = self.pick(data), self.pick(data)
        value = "0.7" if plain else f"np.tanh(arrays[{j}].flat[0] + x[1, 1])"
        self.lines.append(
            f"a, key, v = arrays[{i}], {data.draw(basic_indices(shape))!r}, {value}; {source}"
        )

    @rule(data=st.data())
    def read(self, data):
        i, shape = self.pick(data)
        self.lines.append(
            f"total = total + np.sum(np.sin(arrays[{i}][{data.draw(basic_indices(shape))!r}]))"
        )

    @invariant()
    def agrees_with_numpy(self):
        f, direction = self.function(), np.cos(7 * START)
        with_writes = "\n".join(self.lines)
        (total, arrays), (slope, _) = cg.jvp(f, (START,), (direction,))
        expected, expected_arrays = self.function()(START.copy())
        for array, expected_array in zip(arrays, expected_arrays, strict=True):
            assert_allclose(array, expected_array, atol=1e-12, err_msg=with_writes)
        ahead, behind = (self.function()(START + step * direction)[0] for step in (1e-6, -1e-6))
        zeros = [np.zeros(np.shape(a)) for a in arrays]
        (gradient,) = cg.vjp(self.function(), START)[1]((1.0, zeros))
        assert_allclose(total, expected, atol=1e-10)
        assert_allclose(
            [slope, np.sum(gradient * direction)],
            (ahead - behind) / 2e-6,
            atol=1e-6 * (1 + abs(expected)),
        )


Arrays.TestCase.settings = settings(
    max_examples=4 * settings().max_examples, stateful_step_count=14
)
test_arrays = Arrays.TestCase


@pytest.mark.parametrize("like", [np.zeros_like, np.ones_like, np.empty_like])
def test_a_new_array_lies_in_memory_as_its_model_does(like):
    def f(x):
        weights = like(x.T)
        weights[...] = 1
        weights.ravel()[0] = 5  # a copy
        return np.sum(weights * x.T)

    assert_allclose(cg.grad(f)(START), 1)


@pytest.mark.parametrize(
    "view",
    [
        "np.einsum('ii->i', a)", "np.einsum('ij->ji', a)", "np.diag(a)", "np.linalg.diagonal(a)", "np.linalg.matrix_power(a, 1)",
        "np.linalg.matrix_transpose(a)", "np.meshgrid(a[0], a[1], copy=False)[0]", "np.broadcast_arrays(a[0], a)[0]", "a.view(float)",
        "np.split(a, 3)[1]", "np.rot90(a)", "np.lib.stride_tricks.sliding_window_view(a, 2, 0)", "np.atleast_1d(a, a[0])[1]", "cg.identity(a)",
    ],
)  # fmt: skip
def test_a_rarer_view_sees_a_later_write(view):
    scope = {"np": np, "cg": cg, "__name__": "__main__"}
    exec(
        f"def f(x):\n a = 2 * x\n v = {view}\n a[1:] *= x[0]\n a[0, 0] = 9\n return np.sum(v**2)",
        scope,
    )
    f, x, direction = scope["f"], START[:, :3], np.cos(START[:, 1:])
    close(np.sum(cg.grad(f)(x) * direction), difference(f, [x], [direction]))


def changed_afterwards(f, *args):
    result = f(*args)
    for x in args:
        x[...] = x + 1
    return result


def written_through_a_reshape(f, *args):
    result = np.asarray(f(*args))
    if result.size and result.dtype.kind == "f":
        result.reshape(-1)[0] += 1
    return result


@pytest.mark.parametrize("case", sampled(CASES), ids=lambda case: case.name)
def test_every_function_gives_a_view_where_numpys_does(case, rng):
    f = getattr(case.f, "as_it_is", case.f)
    is_numpys = case.reference in (f, case.f)
    for shapes, order in itertools.product(case.all_shapes if is_numpys else (), "CF"):
        args = [np.array(x, order=order) for x in case.arguments(rng, shapes)]
        uses = [changed_afterwards, written_through_a_reshape]
        for use in uses[: 1 + np.asarray(f(*args)).flags.writeable] if all(shapes) else ():
            ours = as_written(partial(use, f))(*map(cg.Value, args))
            close(data_of(ours), use(f, *[x.copy("K") for x in args]), 1e-10)


@pytest.mark.parametrize(
    "write",
    [
        "np.dot(np.eye(3), x * x, y)", "np.clip(x * x, 0, 1, y)", "x.cumsum(0, None, y)", "y.real += x", "y.flat = x[:2]",
        "z = x[:1].reshape(()); z *= 3", "z = np.squeeze(x[1:2]); z += 3", "z = x[:1].item(); z += 3",
    ],
)  # fmt: skip
def test_a_rarer_write(write):
    start = "y = np.zeros(3)" if "y" in write else "y = 1"
    exec(
        f"def f(x):\n {start}\n {write}\n return np.sum(x * x * (y + 1))",
        scope := {"np": np, "__name__": "__main__"},
    )
    close(
        cg.grad(scope["f"])(START[:, 0]) @ START[:, 1],
        difference(scope["f"], [START[:, 0]], [START[:, 1]]),
    )


def test_a_librarys_object_is_refused_once_an_array_in_it_was_written_to():
    def through(write, x):
        numbers, y = np.ones(3), np.zeros(3)
        matrix, y[:] = sparse.csr_array((numbers, [0, 1, 2], [0, 3])), x
        write(matrix, numbers, x)
        return (matrix @ y)[0]

    def doubled(matrix, numbers, x):
        matrix.data *= 2

    assert_allclose(cg.grad(partial(through, doubled))(np.ones(3)), 2)
    for write in (lambda m, a, x: m.data.fill(2), lambda m, a, x: np.copyto(a, x)):
        with pytest.raises(TypeError, match="csr_array may share memory"):
            cg.grad(partial(through, write))(np.ones(3))


@pytest.mark.parametrize("written", ["x", "5.0"])
def test_a_view_that_is_first_looked_up_after_a_write_sees_it(written):
    module = types.ModuleType("buffers")
    module.whole = np.ones(3)
    module.tail = module.whole[1:]
    source = f"def f(x):\n buffers.whole[:] = {written}\n return math.fsum(buffers.tail * x[1:])"
    exec(source, scope := {"buffers": module, "math": math, "__name__": "__main__"})
    assert_allclose(cg.grad(scope["f"])(np.full(3, 2.5)), [0, 5, 5])


def test_an_array_that_comes_back_from_a_librarys_object_is_still_a_view():
    def f(x):
        y = np.zeros(3)
        same = np.asarray(pd.Series(y, copy=False))
        y[:] = x
        return same @ x

    assert_allclose(cg.grad(f)(np.ones(3)), 2)


@pytest.mark.parametrize("holder", [np.ma.array, np.ma.masked_array, np.nditer])
def test_a_write_that_a_holder_would_miss_is_refused(holder):
    def f(x):
        held = holder(y := np.zeros(3))
        y[:] = x
        return sum(held) * x[0]

    with pytest.raises(TypeError, match="Give that object a copy"):
        cg.grad(f)(np.ones(3))


@pytest.mark.parametrize(
    "write", ["np.broadcast_to(x, (2, 3))[0, 0] = 1", "y = np.diagonal(np.outer(x, x)); y += 1"]
)
def test_what_numpy_makes_read_only_stays_so(write):
    exec(f"def f(x):\n {write}\n return x.sum()", scope := {"np": np, "__name__": "__main__"})
    for f in (scope["f"], cg.grad(scope["f"])):
        with pytest.raises(ValueError, match="read-only"):
            f(np.ones(3))
