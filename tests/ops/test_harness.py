import gc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import chaingrad as cg
from chaingrad.core import dispatch
from chaingrad.core.modes import Watcher, watching
from chaingrad.core.record import Kind, Record
from tests.harness import Case, check, random_graphs, reals, seeds
from tests.ops.cases import CASES, PLAIN


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_operation(case):
    for shapes in case.all_shapes:
        check(case, shapes, 0)

    @settings(max_examples=settings().max_examples // 2)
    @given(case.shapes, seeds)
    def on_drawn_shapes(shapes, seed):
        check(case, shapes, seed)

    on_drawn_shapes()


@pytest.mark.parametrize("case", PLAIN, ids=lambda case: case.name)
def test_function_without_derivative(case, rng):
    args, others = (case.arguments(rng, case.all_shapes[0]) for _ in range(2))
    result = case.f(*map(cg.Value, args))
    assert not isinstance(result, cg.Value)
    np.testing.assert_array_equal(result, case.f(*args), strict=True)
    np.testing.assert_array_equal(cg.trace(case.f, *args)(*others), case.f(*others))


@settings(max_examples=60)
@given(random_graphs(), st.data(), seeds)
def test_random_graph_with_shared_nodes(f, data, seed):
    case = Case(f, reals, reals)
    check(case, data.draw(case.shapes), seed)


def test_every_function_has_a_row(monkeypatch, rng):
    looked_up = {np.add, np.subtract, np.multiply, np.divide}  # these skip the table

    class Recording(dict):
        def get(self, function):
            looked_up.add(function)
            return super().get(function)

    monkeypatch.setattr(dispatch, "TABLE", Recording(dispatch.TABLE))
    for case in CASES + PLAIN:
        args = case.arguments(rng, case.all_shapes[-1])
        cg.trace(case.f, *args) if case in PLAIN else case.f(*map(cg.Value, args))
    assert {f for f in dispatch.TABLE if not isinstance(f, str)} <= looked_up


def test_every_record_with_a_rule_is_reached(rng):
    used = set()

    class Remember(Watcher):
        def stepped(self, op, inputs, settings, result):
            used.add(op)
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
    records = [
        op
        for op in gc.get_objects()
        if type(op) is Record and op.kind is not Kind.OPAQUE and any(op.rules)
    ]
    built_in = [
        op
        for op in records
        if any(getattr(r, "__module__", "").startswith("chaingrad") for r in op.rules)
    ]
    # These have tests of their own: the spectral norms, and a leaf changed after it was read.
    assert {op.name for op in built_in if op not in used} == {
        "singular_values",
        "singular_vectors",
        "earlier",
    }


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
