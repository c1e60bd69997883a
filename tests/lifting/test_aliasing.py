"""Random views, writes and reads, beside NumPy's own."""

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule
from numpy.testing import assert_allclose

import chaingrad as cg

START = np.random.default_rng(0).uniform(0.5, 1.5, (3, 4))
OUTSIDE = np.arange(24.0).reshape(4, 6) / 10

DERIVED = [
    "a.T", "a.ravel()", "a.reshape(-1, 1)", "a.reshape(a.shape[::-1])", "a.reshape(-1, order='F')", "a.flatten()", "a.copy()",
    "a.T.copy()", "np.copy(a)", "np.array(a)", "np.asarray(a)", "np.ascontiguousarray(a)", "np.flip(a)", "np.squeeze(a)", "a[None]",
    "np.atleast_2d(a)", "np.sin(a)", "+a", "a.astype(float)", "np.zeros_like(a)", "np.ones(a.shape)", "np.array_split(a, 2)[0]", "a[[0, 0]]",
]  # fmt: skip
WRITES = [
    "a[key] = v", "a[key] += v", "a[key] *= 0.5", "a[key] = 2", "a[key] = np.flip(a[key]) * v", "a[key] = np.flip(a[key])",
    "a -= np.sin(a * v)", "np.multiply(a, v, out=a)", "a.fill(v)", "a[[0, -1, 0]] = a[[-1, 0, -1]] * v", "a[[0, 0]] += v",
    "np.add.at(a, [0, 0, -1], v)", "a[np.arange(a.size).reshape(a.shape) % 3 == 0] = v", "a.flat[-1] = v", "np.copyto(a, v * a[-1])",
    "a[1:] = a[:-1]", "a[1:] += a[:-1]", "a.put([0], v)", "np.add(a, v, out=a, where=np.arange(a.shape[-1]) > 0)",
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
