"""Checks any function of arrays against NumPy and against plain central differences."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes
from numpy.testing import assert_allclose

import chaingrad as cg
from chaingrad.lifting.running import run_twin

STEP = 1e-6


def uniform(low, high):
    return lambda rng, shape: np.asarray(rng.uniform(low, high, shape))


reals, positive, within_one, above_one = (
    uniform(-2, 2),
    uniform(0.3, 3),
    uniform(-0.9, 0.9),
    uniform(1.2, 4),
)


def nonzero(rng, shape):
    return np.asarray(positive(rng, shape) * rng.choice([-1, 1], shape))


def invertible(rng, shape):
    return 0.4 * reals(rng, shape) + 3 * np.eye(shape[-1])


class Case:
    """One row of the table. With no `shapes`, the inputs get any shapes that broadcast."""

    def __init__(self, f, *domains, shapes=None, name=None, reference=None, keeps_float32=True):
        self.f, self.reference = f, reference or f
        self.keeps_float32 = keeps_float32
        self.name = name or f.__name__
        self.domains = domains or [reals] * len(shapes[0])
        self.shapes = (
            st.sampled_from(shapes)
            if shapes
            else mutually_broadcastable_shapes(
                num_shapes=len(domains), max_dims=3, min_side=0, max_side=3
            ).map(lambda drawn: drawn.input_shapes)
        )
        self.all_shapes = shapes or [[(2, 3)] * len(domains)]

    def arguments(self, rng, shapes):
        return [domain(rng, shape) for domain, shape in zip(self.domains, shapes, strict=True)]


def as_written(f):
    """`f` as `grad` runs it when it needs a twin."""

    def run(*args):
        given = [x for x in args if isinstance(x, cg.Value)]
        return run_twin(f, args, {}, given) if given else f(*args)

    run.as_it_is = f
    return run


def difference(f, args, directions):
    ahead, behind = (f(*[x + s * d for x, d in zip(args, directions)]) for s in (STEP, -STEP))
    return (np.asarray(ahead) - np.asarray(behind)) / (2 * STEP)


def close(actual, desired, tolerance=2e-6):
    assert np.shape(actual) == np.shape(desired)
    scale = 1 + np.max(np.abs(desired), initial=0)
    assert_allclose(actual, desired, rtol=0, atol=tolerance * scale, equal_nan=False)


def check(case, shapes, seed):
    """Value, first and second derivatives, forward mode, float32 and the traced program."""
    rng = np.random.default_rng(seed)
    f, args = case.f, case.arguments(rng, shapes)
    everything = tuple(range(len(args)))
    expected = np.asarray(case.reference(*args))
    upstream = reals(rng, expected.shape)
    directions = [reals(rng, x.shape) for x in args]

    values = [cg.Value(x) for x in args]
    out = f(*values)
    close(out.data, expected, 1e-12)
    out.backward(upstream)
    for i, value in enumerate(values):
        assert value.grad.shape == value.shape
        alone = [d * (i == j) for j, d in enumerate(directions)]
        slope = np.sum(upstream * difference(case.reference, args, alone))
        close(np.sum(value.grad * directions[i]), slope)
        # The same input beside plain arrays.
        close(cg.grad(lambda *xs: np.sum(f(*xs) * upstream), i)(*args), value.grad, 1e-12)

    close(cg.jvp(f, args, directions)[1], difference(case.reference, args, directions))

    # The square makes the upstream gradient depend on the inputs, which tests rules of rules.
    gradient = cg.grad(lambda *xs: np.sum(upstream * f(*xs) + 0.1 * f(*xs) ** 2), everything)

    def along(*xs):
        return sum(np.sum(g * d) for g, d in zip(gradient(*xs), directions))

    for i, curvature in enumerate(cg.grad(along, everything)(*args)):
        close(curvature, difference(lambda *xs, i=i: gradient(*xs)[i], args, directions), 2e-5)

    singles = [cg.Value(x.astype(np.float32)) for x in args]
    single = f(*singles)
    single.backward(upstream)
    assert single.dtype == (np.float32 if case.keeps_float32 else np.float64)
    for a, b in zip(singles, values):
        assert a.grad.dtype == np.float32
        close(a.grad, b.grad, 2e-3)

    program = cg.trace(gradient, *case.arguments(rng, shapes))
    for traced, eager in zip(program(*args), gradient(*args), strict=True):
        close(traced, eager, 1e-12)
    # The guarded version runs only on NaN, so it is called for directly here.
    with np.errstate(all="ignore"):
        guarded = program._recording.runner._guarded.function(*[x[()] for x in args])
    close(np.concatenate(guarded, None), np.concatenate(gradient(*args), None), 1e-12)


UNARY = [np.sin, np.tanh, cg.sigmoid, cg.softplus, np.negative, lambda x: x * 0.5, np.arctan]
BINARY = [np.add, np.subtract, np.multiply, np.logaddexp, lambda a, b: a / (1 + b * b)]


@st.composite
def random_graphs(draw, inputs=2):
    """A function whose steps each reuse any earlier ones, so that nodes are shared."""
    steps = []
    for count in range(inputs, inputs + draw(st.integers(1, 10))):
        op = draw(st.sampled_from(UNARY + BINARY * 2))
        steps.append((op, [draw(st.integers(0, count - 1)) for _ in range(1 + (op in BINARY))]))

    def f(*xs):
        nodes = list(xs)
        for op, sources in steps:
            nodes.append(op(*[nodes[i] for i in sources]))
        return np.tanh(sum(nodes) / len(nodes)) * nodes[-1] / (1 + nodes[-1] ** 2)

    return f


seeds = st.integers(0, 2**16)
