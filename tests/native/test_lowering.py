"""Each kind of step gives in machine code what it gives in NumPy, on any processor."""

import itertools

import llvmlite.binding as llvm
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import chaingrad as cg
from chaingrad import nn
from chaingrad.native import machine
from chaingrad.native.lowering import lowered
from chaingrad.native.plan import Target
from chaingrad.native.primitives import in_primitives, replayed
from tests.harness import random_graphs, reals, seeds
from tests.native.compiling import agrees, assert_alike, compiled, with_gradients
from tests.ops.cases import CASES, PLAIN
from tests.requiring import sampled

FLOATS = (np.float64, np.float32)
EFFORT = max(settings().max_examples // 12, 1)
lengths = st.sampled_from([1, 2, 3, 4, 5, 7, 8, 9, 12, 16, 17, 33, 70])
shapes = st.lists(lengths, max_size=3).map(tuple)
precisions = st.sampled_from(FLOATS)


def normal(seed, dtype, *shapes):
    rng = np.random.default_rng(seed)
    return [np.asarray(rng.normal(size=shape), dtype) for shape in shapes]


@pytest.mark.parametrize("case", sampled(CASES + PLAIN), ids=lambda case: case.name)
def test_every_row_of_the_harness(case, rng):
    f = case.f if case in PLAIN else with_gradients(case.f)

    def drawn():
        """In dicts, since a list of numbers would be one argument."""
        return [
            dict(enumerate(x.astype(dtype) for x in case.arguments(rng, shapes)))
            for shapes in case.all_shapes
            for dtype in FLOATS
        ]

    program, sets = compiled(lambda sets: [{0: f(*xs.values())} for xs in sets], drawn()), drawn()
    for actual, xs in zip(program(sets), [[*xs.values()] for xs in sets]):
        is_single = xs[0].dtype == np.float32 and not case.keeps_float32
        with cg.no_grad():
            assert_alike(actual[0], f(*map(cg.Value, xs)), 1e12 if is_single else 5000)
    assert not program.redone or "svd" in case.name or not program.runner.graph.steps


def processors():
    host = machine.host()
    found = {"host": host}
    if "+avx2" in host.features.split(","):
        found["AVX2"] = Target(host.triple, "x86-64", "+avx,+avx2,+fma")
        found["no extensions"] = Target(host.triple, "x86-64", "")
    return found


@pytest.fixture(params=processors(), scope="module")
def processor(request):
    target = processors()[request.param]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(machine, "host", lambda: target)
        yield target


few = settings(max_examples=12 * EFFORT)


@few
@given(random_graphs(), shapes, st.data(), precisions, seeds)
def test_random_graphs(processor, f, shape, data, dtype, seed):
    other = data.draw(arrays.broadcastable_shapes(shape, max_dims=3, max_side=max(shape or [1])))
    rng = np.random.default_rng(seed)
    agrees(
        with_gradients(f),
        *[reals(rng, each).astype(dtype) for each in (shape, other)],
        roundings=5000,
    )


def laid_out(data, x):
    """The function that makes `x` from an array with other strides, and that array."""
    axes = data.draw(st.permutations(range(x.ndim)))
    steps = tuple(slice(None, None, data.draw(st.sampled_from([1, 1, 2, -1]))) for _ in axes)
    stored = np.zeros([x.shape[i] * abs(steps[i].step) for i in np.argsort(axes)], x.dtype)
    stored.transpose(axes)[steps] = x
    return (lambda y: y.transpose(axes)[steps]), stored


@few
@given(shapes, st.data(), precisions, seeds)
def test_reductions(processor, shape, data, dtype, seed):
    view, x = laid_out(data, *normal(seed, dtype, shape))
    options = {"axis": data.draw(arrays.valid_tuple_axes(len(shape))), "keepdims": seed % 2}

    def f(x):
        x = view(x)
        return [g(x, **options) for g in (np.sum, np.max, np.min)], np.sum(x > 0, **options)

    agrees(f, x, roundings=2000)


@few
@given(st.lists(lengths, min_size=3, max_size=3), st.data(), precisions, seeds)
def test_matrix_products(processor, sides, data, dtype, seed):
    (m, k, n), stacks = sides, st.sampled_from([(), (), (1,), (3,), (2, 3)])
    left = data.draw(st.sampled_from([(k,), *[(*data.draw(stacks), m, k)] * 4]))
    right = data.draw(st.sampled_from([(k,), *[(*data.draw(stacks), k, n)] * 4]))
    (first, a), (second, b) = (laid_out(data, x) for x in normal(seed, dtype, left, right))
    agrees(with_gradients(lambda a, b: first(a) @ second(b) / k), a, b)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    "m, k, n", [(5, 1300, 20), (3, 2048, 1), (1, 70_000, 1), (260, 270, 3), (1, 300, 300)]
)
def test_long_and_large_products(processor, m, k, n, dtype):
    agrees(with_gradients(lambda a, b: a @ b / k), *normal(0, dtype, (2, m, k), (k, n)))
    agrees(lambda a, b: a[:, ::2] @ b.T[::-1], *normal(0, dtype, (m, 2 * k), (n, k)), roundings=900)


@pytest.mark.parametrize("size", [3, 13])
@pytest.mark.parametrize(
    "subscripts", ["ij,jk", "bhqd,bhkd->bhqk", "ijk,kjl->li", "ijk,kl->l", "ijk,ijk->", "ii,ij,jk", "ijkl->lj", "ij,kl->kijl", "aijk,aijk->a"]
)  # fmt: skip
def test_einsum(subscripts, size):
    terms = subscripts.split("->")[0].split(",")
    operands = normal(0, np.float64, *[[size + ord(c) % 7 for c in term] for term in terms])
    agrees(
        with_gradients(lambda *xs: np.einsum(subscripts, *xs) / size**2), *operands, roundings=2000
    )


@settings(max_examples=40 * EFFORT)
@given(st.lists(st.integers(1, 5), min_size=1, max_size=4), st.data(), seeds)
def test_indexing_and_updating(shape, data, seed):
    rng, key, indices = np.random.default_rng(seed), [], []
    picked = data.draw(st.sampled_from([(), (3,), (2, 3)]))
    for n in shape:
        kind = data.draw(st.sampled_from(["live", "live", "fixed", "number", "slice", "new axis"]))
        index = rng.integers(-n, n, picked[rng.integers(2) :])
        if kind == "live":
            indices.append(np.asarray(index, rng.choice([np.int8, np.int32, np.int64])))
        options = {"live": ["live"], "fixed": [index], "number": [int(rng.integers(-n, n))]}
        key += options.get(
            kind, [None] * (kind != "slice") + [slice(None, None, rng.choice([1, 2, -1]))]
        )
    whole = [i for i, item in enumerate(key) if isinstance(item, slice)]
    if whole and seed % 2:
        key[whole[0]] = ...

    def f(x, *indices):
        given = iter(indices)
        filled = tuple(next(given) if isinstance(item, str) else item for item in key)
        taken = x[filled]
        return np.concatenate(
            [taken * 2, x.at[filled].add(taken), x.at[filled].set(taken**2)], None
        )

    args = [rng.normal(size=shape), *indices]
    assert_alike(
        (program := compiled(with_gradients(f), *args))(*args),
        cg.trace(with_gradients(f), *args)(*args),
    )
    assert not program.redone


@settings(max_examples=6 * EFFORT)
@given(st.data(), precisions, seeds)
def test_convolutions(processor, data, dtype, seed):
    pair = st.tuples(st.integers(1, 3), st.integers(1, 3))
    n_in, n_out, side = (data.draw(st.sampled_from(x)) for x in ([1, 3, 8], [1, 5, 20], [3, 8, 37]))
    padding = data.draw(st.sampled_from(["valid", "same"]))
    layer = nn.Conv2D(
        n_in, n_out, data.draw(pair), stride=data.draw(pair), padding=padding, seed=0, dtype=dtype
    )

    def f(x, weight, bias):
        return cg.stop_gradient(x).sum() * 0 + nn.MaxPool2D(1)(
            layer.with_parameters([weight, bias])(x)
        )

    args = normal(seed, dtype, (2, side, side + 1, n_in), layer.weight.shape, n_out)
    agrees(with_gradients(f), args[0], args[1] / 9, args[2], roundings=2000)


TYPES = [bool, np.uint8, np.int8, np.int32, np.int64, np.uint64, np.float16, np.float32, np.float64]


@pytest.mark.parametrize("first", TYPES)
def test_every_pair_of_types(first):
    numbers = np.array([0, 1, 2, 3, 100, 127, 5, 0, 1])

    def f(x, *others):
        results = [x > 300, x != -1, x * 2.5, x.astype(np.float32), x.astype(np.int16), np.sum(x)]
        for y in others:
            y = y[::-1]
            results += [x + y, x * y, x / y, x < y, x == y, np.maximum(x, y), np.where(x, x, y)]
            results += [np.concatenate([x, y]), x @ y, np.logical_and(x, y)]
        return results

    agrees(
        f,
        numbers.astype(first),
        *[
            (numbers - 2 * (t(0) - np.int8(1) < 0) * (np.dtype(t).kind in "if")).astype(t)
            for t in TYPES
        ],
    )


@pytest.mark.parametrize("dtype", FLOATS)
def test_infinities_nans_and_zeros(processor, dtype):
    special = [
        np.nan,
        np.inf,
        -np.inf,
        0.0,
        -0.0,
        1.0,
        -2.5,
        np.finfo(dtype).max,
        np.finfo(dtype).smallest_subnormal,
    ]
    x, y = np.array(list(itertools.product(special, repeat=2)), dtype).T.copy()

    def f(x, y):
        grid = np.stack([x, y, y], 1)
        return [
            *[g(x, y) for g in (np.add, np.multiply, np.divide, np.maximum, np.minimum, np.less_equal, np.not_equal, np.power)],
            *[g(x) for g in (np.sign, np.abs, np.sqrt, np.isfinite, np.isinf, np.isnan, np.tanh, cg.relu, cg.sigmoid, cg.softplus, cg.step)],
            *[x**n for n in (-1, 0, 0.5, 1, 2, 3, 4)], np.signbit(-np.nan_to_num(x)), np.clip(x, -1, y),
            *[g(grid, axis=1) for g in (np.max, np.min, np.sum, cg.logsumexp, cg.softmax, cg.log_softmax, np.linalg.norm)],
            np.max(grid.T, 0), x[:, None] @ y[None, :9],
        ]  # fmt: skip

    program = compiled(f, x, y)
    with np.errstate(all="ignore"):
        for i, (actual, desired) in enumerate(zip(program(x, y), cg.trace(f, x, y)(x, y))):
            np.testing.assert_allclose(actual, desired, 9 * np.finfo(dtype).eps, err_msg=str(i))
    assert not program.redone


TAILS = {
    "sigmoid": (lambda x: np.sum(cg.sigmoid(x)), [-1000, -700, -400, -40, 0, 40, 700, 1000]),
    "tanh": (lambda x: np.sum(np.tanh(x)), [-1000, -300, 20, 300]),
    "softplus": (lambda x: np.sum(cg.softplus(x)), [-700, -40]),
    "a confident class": (lambda z: nn.softmax_cross_entropy(z[None], [0]), [60, 0, -30]),
    "log_softmax": (lambda z: cg.log_softmax(z)[0], [60, 0, -30]),
    "softmax far from 0": (lambda z: cg.softmax(z)[1], [1e15, 1e15 - 2, 1e15 - 40]),
    "logsumexp": (cg.logsumexp, [0, -50, -60]),
    "a huge norm": (np.linalg.norm, [3e200, 4e200]),
    "a tiny norm": (lambda x: np.linalg.norm(x, 3), [3e-200, 4e-200]),
    "std far from 0": (np.std, [1e12, 1e12 + 1, 1e12 + 3]),
    "arcsinh": (lambda x: np.sum(np.arcsinh(x)), [1e200, 3e200]),
    "arctan": (lambda x: np.sum(np.arctan(x)), [1e150, 1e200]),
}


@pytest.mark.parametrize("name", TAILS)
def test_tails_keep_their_relative_precision(name):
    f, x = cg.value_and_grad(TAILS[name][0]), np.array(TAILS[name][1], float)
    program = compiled(f, np.ones_like(x))
    for actual, desired in zip(program(x), f(x)):
        np.testing.assert_allclose(actual, desired, rtol=1e-13)
    assert not program.redone


def test_long_float32_sums_do_not_drift(processor):
    x = np.full((400_000, 4), 0.1, np.float32)
    for result in compiled(lambda x: (x.sum() / 4, x.sum(0), x.T @ x * 10), x)(x):
        np.testing.assert_allclose(result, 40_000, rtol=1e-5)
    np.testing.assert_allclose(compiled(np.sum, x)(x), 160_000, rtol=1e-6)


def network_plan(target):
    model = nn.Sequential(
        [
            nn.Conv2D(1, 5, 3, "gelu"),
            nn.MaxPool2D(),
            nn.Flatten(),
            nn.LayerNorm(20),
            nn.Dense(20, 3),
        ]
    )

    def gradient(model, x, y):
        return cg.grad(lambda model: nn.softmax_cross_entropy(model(x), y))(model)

    graph = cg.trace(gradient, model, np.ones((4, 6, 6, 1)), np.ones(4, int)).runner.graph
    return lowered(
        in_primitives(lambda *xs: replayed(graph, xs), [x.example for x in graph.inputs]), target
    )


@pytest.mark.parametrize(
    "triple, magic",
    [("aarch64-unknown-linux-gnu", b"\x7fELF"), ("arm64-apple-darwin", b"\xcf\xfa\xed\xfe")],
)
def test_the_code_compiles_for_arm64(triple, magic):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    plan = network_plan(target := Target(triple, "generic", "+neon"))
    kernels = list({call.action for call in plan.calls})
    assert machine.object_code(kernels, plan.declarations, target).startswith(magic)


def test_a_network_is_all_machine_code_with_the_hosts_vectors_and_no_fast_math(processor):
    text = "\n".join(call.action for call in network_plan(processor).calls)
    assert f"<{processor.vector_bytes // 8} x double>" in text
    assert not {"fast", "nnan", "ninf", "nsz", "arcp", "afn", "reassoc"} & set(text.split())
