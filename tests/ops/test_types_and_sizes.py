"""Every row beside operands of every dtype, at extreme values, and either side of each fast path."""

import itertools

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose

import chaingrad as cg
from chaingrad.core.arrays import LARGE
from tests.harness import Case, close, difference, reals
from tests.ops.cases import ALGEBRA, CASES, ELEMENTWISE, REDUCTIONS, SHAPES, rising, row

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

DTYPES = [bool, np.uint8, np.int8, np.int64, np.float16, np.float32]
OF_SEVERAL = [case for case in CASES if len(case.domains) > 1]


def extreme(rng, shape, dtype):
    """Numbers whose squares, sums or negatives do not fit `dtype`."""
    if dtype is bool:
        return rng.random(shape) < 0.7
    return np.asarray(rng.integers(100, 128, shape)).astype(dtype)


@pytest.mark.parametrize("case", OF_SEVERAL, ids=lambda case: case.name)
def test_beside_an_operand_of_any_dtype(case, rng):
    for dtype, position in itertools.product(DTYPES, range(len(case.domains))):
        if case.domains[position] is rising:
            continue
        args = case.arguments(rng, case.all_shapes[0])
        args[position] = extreme(rng, args[position].shape, dtype)
        other = (position + 1) % len(args)
        as_float = [np.asarray(x, float) for x in args]
        try:
            expected = case.reference(*args)
        except (TypeError, ValueError, ZeroDivisionError):
            continue
        if not np.allclose(expected, case.reference(*as_float), rtol=1e-6, equal_nan=True):
            continue  # NumPy itself wraps or rounds here
        value, pullback = cg.vjp(
            lambda x, a=args, i=other: case.f(*a[:i], x, *a[i + 1 :]), args[other]
        )
        _, in_floats = cg.vjp(
            lambda x, a=as_float, i=other: case.f(*a[:i], x, *a[i + 1 :]), args[other]
        )
        assert_allclose(value, expected, rtol=1e-6, err_msg=str(dtype))
        rtol = (
            1e-11
            if value.dtype == np.float64
            and case.name.count("y") < 2
            and "softmax(y)" not in case.name
            else 1e-5
        )
        assert_allclose(pullback(value)[0], in_floats(value)[0], rtol=rtol, err_msg=str(dtype))


def test_narrow_integers():
    assert cg.grad(lambda y: np.arctan2(y, np.uint8(200)))(0.7) == pytest.approx(
        200 / (200**2 + 0.49)
    )
    assert np.einsum("ij,i->", np.ones((100, 100), bool), cg.Value(np.ones(100))).data == 10000
    weights = np.full(3, 100, np.uint8)
    assert np.average(cg.Value([1.0, 2.0, 6.0]), weights=weights).data == pytest.approx(3)


SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 1e-300, 1e300, inf, -inf, nan]
OF_NUMPY = [
    case
    for case in ELEMENTWISE + REDUCTIONS + SHAPES + ALGEBRA
    if case.reference is case.f and "nn." not in case.name
]


@pytest.mark.parametrize("case", OF_NUMPY, ids=lambda case: case.name)
def test_values_are_numpys_at_zeros_infinities_and_nan(case, rng):
    for shapes, _ in itertools.product(case.all_shapes, range(4)):
        args = [
            rng.choice([0.0, 1.0, -2.5, inf, -inf, nan], shape, p=[0.3, 0.2, 0.2, 0.1, 0.1, 0.1])
            for shape in shapes
        ]
        try:
            expected = case.f(*args)
        except (np.linalg.LinAlgError, ZeroDivisionError) as error:
            with pytest.raises(type(error)):
                case.f(*map(cg.Value, args))
        else:
            result = case.f(*map(cg.Value, args)).data
            # A sum of products may be grouped in another way, which decides between inf and NaN.
            regrouped = any(name in case.name for name in ("dot", "inner", "einsum", "kron"))
            kept = np.isfinite(result) & np.isfinite(expected) if regrouped else ...
            assert_allclose(
                np.asarray(result)[kept],
                np.asarray(expected)[kept],
                rtol=1e-12,
                atol=1e-14,
                err_msg=str(args),
            )


@pytest.mark.parametrize("n", [1, 2, 3, 200])
def test_a_zero_in_a_product_meets_nan(n):
    for left, right in [
        ((1,), (1, n)),
        ((1, 1), (1, n)),
        ((n, 1), (1,)),
        ((n,), (n,)),
        ((n, 1), (1, n)),
    ]:
        assert np.isnan((cg.Value(np.zeros(left)) @ np.full(right, nan)).data).all()
        assert np.isnan((np.full(left, inf) @ cg.Value(np.zeros(right))).data).all()


@pytest.mark.parametrize("case", ELEMENTWISE, ids=lambda case: case.name)
def test_scalar_programs_match_the_engine_everywhere(case):
    count = len(case.domains)
    both = cg.value_and_grad(case.f, tuple(range(count)))
    for kind in (float, np.float64):
        program = cg.trace(both, *[kind(1.5)] * count)
        for point in itertools.product(SPECIAL[:: 1 + count // 3], repeat=count):
            traced, eager = (cg.flatten(f(*map(kind, point)))[0] for f in (program, both))
            assert_allclose(traced, eager, rtol=1e-13, err_msg=str(point))


def sized(n):
    return [
        row("x @ y", [[(n,), (n,)]]), row("x @ y", [[(n, 2), (2, 2)]]), row("x @ y", [[(4 * n, 1), (1, 2)]]),
        row("x + y", [[(n, 2), (2,)]]), row("np.sum(x) * np.mean(y)", [[(n,), (n,)]]),
        row("np.einsum('ij,i->j', x, y)", [[(n // 2, 1), (n // 2,)]]), row("np.broadcast_to(x, (len(y),)) * y", [[(), (n,)]]),
        row("cg.softmax(x)", [[(2, n)]]), row("cg.log_softmax(x)", [[(n, 2)]]),
        row(f"x[np.arange({n // 16}) % 7]", [[(7, 1)]]), row(f"x[np.arange({n // 16}) % 7]", [[(n, 1)]]),
    ]  # fmt: skip


@pytest.mark.parametrize("n", [LARGE - 1, LARGE, LARGE + 16, 2 * LARGE + 1])
def test_either_side_of_each_fast_path(n, rng):
    case: Case
    for case in sized(n):
        args = case.arguments(rng, case.all_shapes[0])
        directions = [reals(rng, x.shape) for x in args]
        value, pullback = cg.vjp(case.f, *args)
        upstream = reals(rng, value.shape)
        close(value, case.f(*args), 1e-12)
        slope = sum(np.sum(g * d) for g, d in zip(pullback(upstream), directions))
        close(slope, np.sum(upstream * difference(case.f, args, directions)), 1e-5)
