"""Matrix products: a tile of the result in registers while they are small, and then BLAS."""

import math

import numpy as np

from chaingrad.core.arithmetic import matmul
from chaingrad.native.kernel import Accumulator, Kernel, Vector
from chaingrad.native.memory import View
from chaingrad.native.plan import Plan
from chaingrad.native.reductions import reduce
from chaingrad.native.ufuncs import InnerLoop
from chaingrad.ops.einsum import contract
from chaingrad.tracing.tape import Step

_BLAS_WORK, _BLAS_SIDE = 1 << 21, 48  # multiplications, and the shortest side, from which it pays
_BLOCK = 256  # terms of a long sum at a time, which keeps it precise and in the cache
_MOST_TERMS = 1 << 16  # of an einsum in plain loops; NumPy plans a larger one


def lower(plan: Plan, step: Step) -> bool:
    if step.example.dtype.kind != "f" or step.op not in (matmul, contract):
        return False
    views = list(map(plan.view, step.inputs))
    if step.op is contract:
        return _einsum(plan, step, views)
    a, b = (
        x if x.dtype == step.example.dtype else plan.contiguous(x, step.example.dtype)
        for x in views
    )
    a = a if len(a.shape) > 1 else a.broadcast_to((1, *a.shape))
    b = b if len(b.shape) > 1 else _transposed(b.broadcast_to((1, *b.shape)))
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    out = View.new((*batch, a.shape[-2], b.shape[-1]), a.dtype)
    plan.views[step] = View.new(step.shape, a.dtype)._replace(buffer=out.buffer)
    _multiply(plan, a, b, out)
    return True


def _einsum(plan: Plan, step: Step, views: list[View]) -> bool:
    left, result = step.settings["subscripts"].split("->")
    terms = [dict(zip(term, zip(x.shape, x.strides))) for term, x in zip(left.split(","), views)]
    letters = dict.fromkeys(result + left.replace(",", ""))
    shape = tuple([max([term[c][0] for term in terms if c in term]) for c in letters])
    if len(views) > 1 and math.prod(shape) > _MOST_TERMS:
        return False
    axes = [[term.get(c, (1, 0)) for c in letters] for term in terms]
    strides = [tuple([stride * (n > 1) for n, stride in each]) for each in axes]
    reduce(
        plan, [x._replace(shape=shape, strides=s) for x, s in zip(views, strides)], plan.new(step)
    )
    return True


def _transposed(x: View) -> View:
    n = len(x.shape)
    return x.along([*range(n - 2), n - 1, n - 2])


def _stacked_like(x: View, out: View) -> View:
    return x.broadcast_to((*out.shape[:-2], *x.shape[-2:]))


def _multiply(plan: Plan, a: View, b: View, out: View) -> None:
    (m, k), n = a.shape[-2:], b.shape[-1]
    if m * k * n >= _BLAS_WORK and min(m, k, n) >= _BLAS_SIDE:
        return _by_blas(plan, a, b, out)
    if n == 1 and m > 1:
        return _multiply(plan, _transposed(b), _transposed(a), _transposed(out))
    if m == 1 and b.strides[-2] == 1 and (n == 1 or b.strides[-1] != 1):  # dot products
        rows = _stacked_like(_transposed(b), out)
        results = out.along([*range(len(out.shape) - 2), -1])
        return reduce(plan, [a.broadcast_to(rows.shape), rows], results)
    b = b if b.strides[-1] == 1 else plan.contiguous(b)
    if k <= 4 * _BLOCK:
        return _by_tiles(plan, _stacked_like(a, out), _stacked_like(b, out), out)
    blocks, rest = divmod(k, _BLOCK)
    parts = View.new((blocks + (rest > 0), *out.shape), out.dtype)
    for first, count, length in [(0, blocks, _BLOCK), (blocks, 1, rest)][: 1 + (rest > 0)]:
        sides = []
        for x, axis in ((a, len(out.shape) - 1), (b, len(out.shape) - 2)):
            x = _stacked_like(x, out).sliced(axis, first * _BLOCK, length)
            sides.append(
                x._replace(shape=(count, *x.shape), strides=(_BLOCK * x.strides[axis], *x.strides))
            )
        _by_tiles(plan, sides[0], sides[1], parts.sliced(0, first, count))
    return reduce(plan, [parts.along([*range(1, len(parts.shape)), 0])], out)


def _by_tiles(plan: Plan, a: View, b: View, out: View) -> None:
    (m, k), n = a.shape[-2:], b.shape[-1]
    width = min(plan.lanes(out.dtype), n)
    vectors = _evenly(-(-n // width), plan.target.registers // 8)
    columns = min(vectors * width, n)
    starts = [min(i * width, columns - width) for i in range(vectors)]
    height = _evenly(m, min(plan.target.registers // 2 // vectors + 2 * (vectors == 2), 8))
    kernel = Kernel()
    for left, right, result in kernel.loops(out.shape[:-2], list(map(kernel.operand, (a, b, out)))):
        for j, _ in kernel.chunks(n, columns):
            for i, _ in kernel.chunks(m, height):
                rows, strip = kernel.moved(left, i, a.strides[-2]), kernel.moved(right, j, 1)
                zero = Vector.constant(0, out.dtype, width)
                sums = {(r, c): Accumulator(zero) for r in range(height) for c in starts}
                for q in kernel.loop(k, list(sums.values())):
                    column, row = kernel.at(rows, 0, q), kernel.at(strip, q)
                    ys = {c: kernel.load(kernel.at(row, c), width, 1) for c in starts}
                    for r in range(height):
                        x = kernel.load(kernel.moved(column, r, a.strides[-2]), width, 0)
                        for c, y in ys.items():
                            sums[r, c].value = kernel.intrinsic("fmuladd", x, y, sums[r, c].value)
                corner = kernel.at(result, i, j)
                for (r, c), each in sums.items():
                    kernel.store(kernel.moved(corner, r * out.strides[-2] + c, 1), each.value)
    plan.add(kernel)


def _evenly(n: int, most: int) -> int:
    """The size of the fewest equal parts that cover n."""
    return -(-n // -(-n // most))


def _by_blas(plan: Plan, a: View, b: View, out: View) -> None:
    (m, k), n = a.shape[-2:], b.shape[-1]
    a, b = (x if _transposed(x).is_contiguous else plan.contiguous(x) for x in (a, b))
    kernel, views = Kernel(), [_stacked_like(x, out) for x in (a, b, out)]
    steps = [stride * out.dtype.itemsize for view in views for stride in view.strides[-2:]]
    for cursors in kernel.loops(out.shape[:-2], list(map(kernel.operand, views))):
        InnerLoop(np.matmul, [out.dtype] * 3).call(kernel, cursors, [1, m, k, n], [0, 0, 0, *steps])
    plan.add(kernel)
