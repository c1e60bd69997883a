import collections
import gc
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import chaingrad as cg
from chaingrad.core import dispatch
from chaingrad.core.expansion import expand, is_exact, may_alias
from chaingrad.core.modes import Watcher, watching
from chaingrad.core.ownership import data_of
from chaingrad.core.record import Kind, Record
from tests.harness import Case, check, close, random_graphs, reals, seeds
from tests.ops.cases import CASES, PLAIN, UNTRACEABLE


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_operation(case):
    for shapes in case.all_shapes:
        check(case, shapes, 0)

    @settings(max_examples=settings().max_examples // 4)
    @given(case.shapes, seeds)
    def on_drawn_shapes(shapes, seed):
        check(case, shapes, seed)

    on_drawn_shapes()


@pytest.mark.parametrize("case", PLAIN + UNTRACEABLE, ids=lambda case: case.name)
def test_function_without_derivative(case, rng):
    args, others = (case.arguments(rng, case.all_shapes[0]) for _ in range(2))
    result = case.f(*map(cg.Value, args))
    assert not isinstance(result, cg.Value)
    np.testing.assert_array_equal(result, case.f(*args), strict=True)
    if case in PLAIN:
        np.testing.assert_array_equal(cg.trace(case.f, *args)(*others), case.f(*others))
    else:
        with pytest.raises(TypeError, match="cannot be traced"):
            cg.trace(case.f, *args)


@settings(max_examples=60)
@given(random_graphs(), st.data(), seeds)
def test_random_graph_with_shared_nodes(f, data, seed):
    case = Case(f, reals, reals)
    check(case, data.draw(case.shapes), seed)


def test_every_function_has_a_row(monkeypatch, rng):
    looked_up = {np.add, np.subtract, np.multiply, np.divide, np.power}  # these skip the table

    class Recording(dict):
        def get(self, function):
            looked_up.add(function)
            return super().get(function)

    dispatch.implementation_of(None)  # which reads the files that are left for later
    monkeypatch.setattr(dispatch, "TABLE", Recording(dispatch.TABLE))
    for case in CASES + PLAIN + UNTRACEABLE:
        args = case.arguments(rng, case.all_shapes[-1])
        cg.trace(case.f, *args) if case in PLAIN else case.f(*map(cg.Value, args))
    whole_numbers = {
        int,
        math.floor,
        math.ceil,
        math.trunc,
        math.isnan,
        math.isinf,
        math.isfinite,
        math.isclose,
    }
    one_piece_of_code = {
        f for f in dispatch.TABLE if getattr(f, "__name__", "") in ("outer", "reduce")
    }
    assert {
        f for f in dispatch.TABLE if not isinstance(f, str)
    } - looked_up <= whole_numbers | one_piece_of_code


def built_in_records():
    return [op for op in gc.get_objects() if type(op) is Record and op.kind is not Kind.OPAQUE]


@pytest.fixture(scope="module")
def steps_taken():
    """For each record, the steps that the table takes with it, up to third derivatives."""
    steps, rng = collections.defaultdict(list), np.random.default_rng(0)

    class Remember(Watcher):
        def stepped(self, op, inputs, settings, result):
            steps[op].append((list(map(data_of, inputs)), settings))
            return result

    with watching(Remember()):
        for case in CASES:
            for shapes in case.all_shapes[-2:]:
                args = case.arguments(rng, shapes)
                cg.jvp(case.f, args, args)
                first = cg.grad(lambda *xs, f=case.f: np.sum(f(*xs) ** 2))
                cg.grad(lambda *xs, g=first: np.sum(cg.grad(lambda *ys: np.sum(g(*ys)))(*xs)))(
                    *args
                )
    return steps


def test_every_record_with_a_rule_is_reached(steps_taken):
    unused = {op.name for op in built_in_records() if any(op.rules) and op not in steps_taken}
    # These have tests of their own: they are what only tracing makes. Labels have no gradient.
    assert unused - {"labels"} == {"earlier", "enter", "leave", "astype"}


def test_every_record_has_a_kind_or_a_definition():
    primitives = [op for op in built_in_records() if op.kind is not Kind.COMPOSITE]
    assert all(
        op.definition is None
        and (op.trailing > 0 or op.kind is not Kind.KERNEL or not any(op.rules))
        for op in primitives
    )
    assert all(callable(op.definition) for op in built_in_records() if op not in primitives)


def test_each_definition_computes_what_its_forward_function_does(steps_taken):
    composites = [op for op in steps_taken if op.definition is not None]
    assert len(composites) > 30
    for op in composites:
        for operands, options in steps_taken[op][:: len(steps_taken[op]) // 40 + 1]:
            if all(np.size(x) and np.isfinite(x).all() for x in operands):
                result, primitives = expand(op, operands, options)
                close(result, op.forward(*operands, **options), 1e-12)
                assert result.dtype == op.forward(*operands, **options).dtype, op
                assert all(primitive.definition is None for primitive in primitives)


def test_aliasing_and_exactness_follow_from_the_kind(steps_taken):
    for op, steps in steps_taken.items():
        for operands, options in steps[:: len(steps) // 20 + 1]:
            with np.errstate(all="ignore"):
                result = op.forward(*operands, **options)
            if not may_alias(op, operands, options):
                assert not any(np.shares_memory(result, x) for x in operands), op
            if np.size(result) and is_exact(op, operands, options):
                given = np.abs(np.concatenate(operands, None))
                moved = np.isin(np.abs(result), given) | (np.round(result * 10.0) == result * 10.0)
                assert np.all(moved | np.isnan(result)), op


hidden_slope = cg.Op("cos", np.cos, lambda g, out, x: g * np.sin(x))


@pytest.mark.parametrize(
    "rule",
    [
        lambda g, out, x: -g * np.cos(x),
        lambda g, out, x: g * np.cos(x) * 1.001,
        lambda g, out, x: np.cos(x),
        lambda g, out, x: g * hidden_slope(x),
    ],
    ids=["sign", "slightly off", "ignores g", "wrong only at second order"],
)
def test_a_broken_rule_is_caught(rule):
    check(Case(cg.Op("sin", np.sin, lambda g, out, x: g * np.cos(x)), reals, name="sin"), [(3,)], 0)
    with pytest.raises(AssertionError):
        check(Case(cg.Op("sin", np.sin, rule), reals, name="sin"), [(3,)], 0)
