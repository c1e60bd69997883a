"""Every operation, forward plus backward, beside HIPS autograd and PyTorch.

Each differentiates `sum(operation(x))`. autograd's `grad` and `cg.grad` take arrays; PyTorch and
`backward()` take tensors and Values that were made beforehand.
"""

import contextlib
import itertools
import math
import statistics
import sys
import warnings
from typing import Any

import autograd
import autograd.numpy
import autograd.scipy.special
import numpy as np
import torch

import chaingrad as cg
from benchmarks.measuring import Job, duration, print_table, race

UNARY = """negative square sqrt cbrt reciprocal abs sign floor ceil round exp exp2 expm1 log log2
log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arctanh copy sum mean average
prod max min var std cumsum cumprod sort diff ravel squeeze atleast_1d atleast_2d linalg.norm"""
BINARY = """add subtract multiply divide power mod logaddexp arctan2 hypot maximum minimum dot inner
append"""
# x and y are vectors, A and B square matrices with as many elements, and i holds indices.
EXPRESSIONS = [
    *[f"np.{name}(x)" for name in UNARY.split()],
    *[f"np.{name}(x, y)" for name in BINARY.split()],
    *[f"np.{f}([x, y])" for f in ("concatenate", "stack", "hstack", "vstack", "column_stack")],
    *[f"np.{name}(A)" for name in ("transpose", "diag", "diagonal", "trace", "tril", "triu")],
    *[f"np.linalg.{name}(A)" for name in ("inv", "det", "cholesky")],
    *[f"cg.{name}(x)" for name in ("sigmoid", "relu", "leaky_relu", "gelu", "softplus", "softmax")],
    "cg.log_softmax(x)", "cg.logsumexp(x)", "np.arccosh(x + 1)", "np.clip(x, 0.3, 0.7)",
    "np.where(mask, x, y)", "x.astype('float32')", "np.reshape(x, (2, -1))", "A.flatten()",
    "np.swapaxes(A, 0, 1)", "np.moveaxis(A, 0, 1)", "np.expand_dims(x, 0)", "np.flip(x, (0,))",
    "np.broadcast_to(x[None], (2, len(x)))", "np.split(x, 2)[0]", "np.roll(x, 3)",
    "np.tile(x, (2,))", "np.repeat(x, 2)", "np.pad(x, 2, 'constant')", "x[1:]", "x[i]", "x[mask]",
    "A[i[: len(A)] % len(A)]",
    "np.take(x, i)", "np.take_along_axis(x, i, 0)", "x.at[i].set(y)", "x.at[i].add(y)",
    "np.matmul(A, B)", "np.outer(A[0], B[0])", "np.kron(x[: len(A)], y[: len(A)])",
    "np.convolve(x, y[:5])", "np.tensordot(A, B, 1)", "np.einsum('ij,jk->ik', A, B)",
    "np.einsum('ij,ij->i', A, B)", "np.linalg.solve(A, B[0])", "np.linalg.slogdet(A)[1]",
]  # fmt: skip


def jobs_for(expression: str, size: int) -> dict[str, Job]:
    """A job for each library that has this operation and agrees on its gradient."""
    rng, side = np.random.default_rng(0), math.isqrt(size)
    noise = rng.normal(size=(2, side, side)) / size
    vectors = (
        np.exp(rng.uniform(-1, 1, (2, size)) / size)
        if "prod" in expression
        else rng.uniform(0.1, 0.9, (2, size))
    )
    data = dict(zip("xyAB", [*vectors, *(np.eye(side) + noise + noise.mT)]))
    names = [name for name in data if name in compile(expression, "", "eval").co_names]
    args, everything = [data[name] for name in names], tuple(range(len(names)))
    constants = {"i": rng.integers(size, size=size), "mask": rng.random(size) < 0.5}

    def function(numpy: Any, extras: Any, convert: Any = np.asarray) -> Any:
        scope = {"np": numpy, "cg": extras} | {k: convert(v) for k, v in constants.items()}
        return eval(f"lambda {', '.join(names)}: np.sum({expression})", scope)

    ours = cg.grad(function(np, cg), everything)
    theirs = autograd.grad(function(autograd.numpy, autograd.scipy.special), everything)
    in_torch = function(torch, TorchExtras, torch.tensor)
    tensors = [torch.tensor(x, requires_grad=True) for x in args]
    values, on_values = [cg.Value(x) for x in args], function(np, cg)

    def backward() -> list[Any]:
        for value in values:
            value.zero_grad()
        on_values(*values).backward()
        return [value.grad for value in values]

    jobs = {"cg.grad": lambda: ours(*args), "backward()": backward}
    for name, job in [
        ("autograd", lambda: theirs(*args)),
        ("PyTorch", lambda: torch.autograd.grad(in_torch(*tensors), tensors)),
    ]:
        with contextlib.suppress(Exception):
            np.testing.assert_allclose(job()[0], ours(*args)[0], rtol=1e-6, atol=1e-9)
            jobs[name] = job
    return jobs


class TorchExtras:
    sigmoid, relu = torch.sigmoid, torch.relu
    leaky_relu, softplus = torch.nn.functional.leaky_relu, torch.nn.functional.softplus
    gelu = torch.nn.GELU("tanh")
    softmax, log_softmax = torch.nn.Softmax(0), torch.nn.LogSoftmax(0)
    logsumexp = staticmethod(lambda x: torch.logsumexp(x, 0))


def main() -> None:
    warnings.simplefilter("ignore")  # autograd warns that floor is constant
    details, summary = [], []
    ours, peers = ("backward()", "cg.grad"), ("autograd", "PyTorch")
    for size in (10, 1_000_000):
        seconds = 0.004 if size == 10 else 0.015
        times = {e: race(jobs_for(e, size), rounds=5, seconds=seconds) for e in EXPRESSIONS}
        for expression, each in times.items():
            figures = [duration(each[name]) if name in each else "" for name in ours + peers]
            details.append([f"`{expression}`", size, *figures])
        for peer, interface in itertools.product(peers, ours):
            ratios = {e: each[peer] / each[interface] for e, each in times.items() if peer in each}
            mean = statistics.geometric_mean(ratios.values())
            behind = sum(ratio < (1 if size == 10 else 1 / 1.2) for ratio in ratios.values())
            worst = ", ".join(f"`{e}` {ratios[e]:.2f}×" for e in sorted(ratios, key=ratios.get)[:3])
            row = [f"`{interface}`", peer, f"{mean:.2f}×", f"{behind} of {len(ratios)}", worst]
            summary.append([f"{size:,}", *row])
    if "--each" in sys.argv:
        print_table("Each operation", ["operation", "elements", *ours, *peers], details)
    headings = ["elements", "through", "beside", "mean speed-up", "behind on", "worst"]
    print_table("Operations, forward plus backward", headings, summary)
