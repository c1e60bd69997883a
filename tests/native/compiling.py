"""Comparing machine code with NumPy, and seeing that it was machine code that answered."""

import numpy as np

import chaingrad as cg
from chaingrad.core.ownership import data_of
from chaingrad.native.function import speed_up


def compiled(f, *args):
    """A compiled program that notes in `.redone` each call that it left to NumPy."""
    program = cg.trace(f, *args)
    runner, by_numpy, program.redone = program.runner, program.runner.compute, []
    runner.compute = lambda inputs: program.redone.append(inputs) or by_numpy(inputs)
    speed_up(runner)
    return program


def leaves(nest):
    if isinstance(nest, dict | list | tuple):
        return [
            x for item in (nest.values() if isinstance(nest, dict) else nest) for x in leaves(item)
        ]
    return [] if nest is None else [nest]


def assert_alike(actual, desired, roundings=200):
    """Equal up to rounding of the largest element, in shape, type and what is not finite."""
    for a, b in zip(leaves(actual), leaves(desired), strict=True):
        a, b = np.asarray(a), np.asarray(data_of(b))
        scale = np.max(np.abs(b), where=np.isfinite(b), initial=1) if b.dtype.kind == "f" else 0
        allowed = roundings * np.finfo(b.dtype).eps * scale if scale else 0
        np.testing.assert_allclose(a, b, rtol=0, atol=allowed, strict=True)


def agrees(f, *args, roundings=200):
    program = compiled(f, *args)
    with np.errstate(all="ignore"):
        assert_alike(program(*args), f(*args), roundings)
    assert not program.redone or not program.runner.graph.steps
    return program


def with_gradients(f):
    def both(*xs):
        everything = tuple(i for i, x in enumerate(xs) if x.dtype.kind == "f")
        return f(*xs), cg.grad(lambda *xs: np.sum(np.sin(f(*xs))), everything)(*xs)

    return both
