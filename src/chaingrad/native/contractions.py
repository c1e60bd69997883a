"""Matrix products: a tile of the result in registers while they are small, and then BLAS."""

import math

import numpy as np

from chaingrad.core.arithmetic import matmul
from chaingrad.core.arrays import Shape
from chaingrad.native.kernel import Accumulator, Kernel, Vector
from chaingrad.native.memory import View, merged
from chaingrad.native.plan import Plan
from chaingrad.native.reductions import reduce
from chaingrad.native.ufuncs import InnerLoop
from chaingrad.ops.einsum import contract
from chaingrad.tracing.tape import Step

# A longer sum is done a block at a time, which keeps it precise and in the cache.
_LONG, _BLOCK = 1024, 256
_FEW_TERMS = 1 << 12  # that plain loops will do for


def lower(plan: Plan, step: Step) -> bool:
    dtype = step.example.dtype
    if dtype.kind != "f" or step.op not in (matmul, contract):
        return False
    if step.op is contract:
        return _einsum(plan, step)
    if _of_windows(plan, step):
        return True
    a, b = (
        x if x.dtype == dtype else plan.contiguous(x, dtype) for x in map(plan.view, step.inputs)
    )
    b = b if len(b.shape) > 1 else b.shaped((*b.shape, 1), (*b.strides, 1))
    if len(a.shape) == 1 or (len(b.shape) == 2 < len(a.shape)):
        a = plan.reshaped(a, (a.size // a.shape[-1], a.shape[-1]))
    shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    _multiply(plan, a, b, plan.reshaped(plan.new(step), shape))
    return True


def _suits_blas(m: int, k: int, n: int) -> bool:
    """Its packing and its threads pay only where the sides are long."""
    shortest, middle, longest = sorted((m, k, n))
    is_wide = middle >= 100 or min(m, n) == 1
    return k > 1 and middle * longest >= 1 << 16 and (is_wide or shortest >= 48)


def _transposed(x: View) -> View:
    return x.along([*range(len(x.shape) - 2), -1, -2])


def _stacked_like(x: View, out: View) -> View:
    return x.broadcast_to((*out.shape[:-2], *x.shape[-2:]))


def _multiply(plan: Plan, a: View, b: View, out: View) -> None:
    (m, k), n, batch = a.shape[-2:], b.shape[-1], len(out.shape) - 2
    if _suits_blas(m, k, n):
        return _by_blas(plan, a, b, out)
    if n == 1 < m:
        return _multiply(plan, _transposed(b), _transposed(a), _transposed(out))
    if m == 1 and (n == 1 or b.strides[-2] == 1):  # dot products
        rows = _stacked_like(_transposed(b), out)
        return reduce(plan, [a.broadcast_to(rows.shape), rows], out.along([*range(batch), -1]))
    a, b = (
        _stacked_like(a, out),
        _stacked_like(b if b.strides[-1] == 1 else plan.contiguous(b), out),
    )
    if k <= _LONG:
        return _by_tiles(plan, a, b, out)
    blocks, rest = divmod(k, _BLOCK)
    parts = View.new((blocks + (rest > 0), *out.shape), out.dtype)
    for first, count, length in [(0, blocks, _BLOCK), (blocks, 1, rest)][: 1 + (rest > 0)]:
        sides = []
        for x, axis in ((a, batch + 1), (b, batch)):
            x = x.sliced(axis, first * _BLOCK, length)
            sides.append(x.shaped((count, *x.shape), (_BLOCK * x.strides[axis], *x.strides)))
        _by_tiles(plan, sides[0], sides[1], parts.sliced(0, first, count))
    return _add_up(plan, parts, out)


def _add_up(plan: Plan, parts: View, out: View) -> None:
    axes = range(len(parts.shape))
    reduce(plan, [parts.along([*axes[-len(out.shape) :], *axes[: -len(out.shape)]])], out)


def _of_windows(plan: Plan, step: Step) -> bool:
    """A convolution, or its weights' gradient, straight from the image with no copy of it."""
    (left, right), dtype = step.inputs, step.example.dtype
    halves = plan.halves(left) if np.ndim(step.examples()[1]) == 2 else None
    if not halves or halves[0].dtype != dtype or min(*left.shape, n := step.shape[1]) >= 128:
        return False
    (rows,), (terms,) = merged(halves[:1]), merged(halves[1:])
    if n == 1 or terms.shape[-1] > _LONG:
        return False
    b = plan.reshaped(plan.contiguous(plan.view(right), dtype), (*terms.shape, n))
    out = plan.reshaped(plan.new(step), (*rows.shape, n))
    # A long sum is done in parts, one for each index of its first axes.
    cut = next(i for i in range(len(terms.shape)) if math.prod(terms.shape[i:]) <= _LONG)
    parts = View.new(terms.shape[:cut] + out.shape, dtype) if cut else out

    def around(x: View, shape: Shape, strides: Shape) -> View:
        return x.shaped(
            x.shape[:cut] + shape + x.shape[cut:], x.strides[:cut] + strides + x.strides[cut:]
        )

    a, b = (
        around(terms, rows.shape, rows.strides),
        around(b, rows.shape[:-1], (0,) * len(rows.shape[1:])),
    )
    _by_tiles(plan, a, b, parts)
    if cut:
        _add_up(plan, parts, out)
    return True


def _by_tiles(plan: Plan, a: View, b: View, out: View) -> None:
    """`a` is (*batch, m, *terms), and `b` is (*batch, *terms, n)."""
    *batch, m, n = out.shape
    width, registers = min(plan.lanes(out.dtype), n), plan.target.registers
    vectors = _evenly(-(-n // width), registers // 8)
    columns = min(vectors * width, n)
    starts = [min(i * width, columns - width) for i in range(vectors)]
    height, down = (
        _evenly(m, min(registers // 2 // vectors + 2 * (vectors == 2), 8)),
        a.strides[len(batch)],
    )
    kernel, zero = Kernel(), Vector.constant(0, out.dtype, width)
    for left, right, result in kernel.loops(batch, list(map(kernel.operand, (a, b, out)))):
        for j, _ in kernel.chunks(n, columns):
            for i, _ in kernel.chunks(m, height):
                sums = {(r, c): Accumulator(zero) for r in range(height) for c in starts}
                firsts = kernel.at(left, i), kernel.moved(right, j, 1)
                for column, row in kernel.loops(b.shape[len(batch) : -1], firsts, [*sums.values()]):
                    ys = {c: kernel.load(kernel.at(row, c), width, 1) for c in starts}
                    for r in range(height):
                        x = kernel.load(kernel.moved(column, r, down), width, 0)
                        for c, y in ys.items():
                            sums[r, c].value = kernel.intrinsic("fmuladd", x, y, sums[r, c].value)
                corner = kernel.at(result, i, j)
                for (r, c), each in sums.items():
                    kernel.store(
                        kernel.at(corner._replace(strides=result.strides), r, c), each.value
                    )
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


def _einsum(plan: Plan, step: Step) -> bool:
    left, result = step.settings["subscripts"].split("->")
    terms, views = left.split(","), list(map(plan.view, step.inputs))
    axes = [dict(zip(term, zip(x.shape, x.strides))) for term, x in zip(terms, views)]
    length = {c: max([x[c][0] for x in axes if c in x]) for c in result + "".join(terms)}

    def over(i: int, letters: str) -> View:
        """An operand, broadcast over these letters."""
        own = [axes[i].get(c, (1, 0)) for c in letters]
        return views[i].shaped([length[c] for c in letters], [step * (n > 1) for n, step in own])

    summed = "".join(length)[len(result) :]
    if len(views) == 1 or not summed or math.prod(length.values()) <= _FEW_TERMS:
        reduce(plan, [over(i, result + summed) for i in range(len(views))], plan.new(step))
        return True
    if len(views) > 2 or any(x.dtype != step.example.dtype for x in views):
        return False  # NumPy plans the order
    rows, columns = ("".join([c for c in result if c not in other]) for other in terms[::-1])
    batch = "".join([c for c in result if c not in rows + columns])

    def matrices(x: View, *sides: str) -> View:
        sizes = [math.prod([length[c] for c in side]) for side in (*batch, *sides)]
        return plan.reshaped(x, tuple(sizes))

    a, b = over(0, batch + rows + summed), over(1, batch + summed + columns)
    out = View.new(tuple([length[c] for c in batch + rows + columns]), a.dtype)
    _multiply(
        plan, matrices(a, rows, summed), matrices(b, summed, columns), matrices(out, rows, columns)
    )
    plan.views[step] = out.along([(batch + rows + columns).index(c) for c in result])
    return True
