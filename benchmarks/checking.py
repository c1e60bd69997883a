"""Verdicts and time of `check_gradient`, beside three other checkers with their defaults."""

import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.test_util
import numpy as np
import scipy.optimize
import torch

import chaingrad as cg
from benchmarks.measuring import HEADINGS, comparisons, duration, peak, print_table, race
from tests.verify.derivations import DERIVATIONS

jax.config.update("jax_enable_x64", True)
Function = Callable[[Any], Any]


def by_torch(f: Function, hand: Function, x: Any) -> bool:
    class Derived(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, t: Any) -> Any:
            context.save_for_backward(t)
            return torch.tensor(f(t.detach().numpy()), dtype=t.dtype)

        @staticmethod
        def backward(context: Any, g: Any) -> Any:
            return g * torch.tensor(hand(context.saved_tensors[0].detach().numpy()))

    return torch.autograd.gradcheck(
        Derived.apply, torch.tensor(x, requires_grad=True), raise_exception=False
    )


def by_jax(f: Function, hand: Function, x: Any) -> bool:
    def vjp(x: Any) -> Any:
        return np.float64(f(x)), lambda g: (g * hand(x),)

    try:
        jax.test_util.check_vjp(lambda x: np.float64(f(x)), vjp, (x,))  # check_grads, reverse mode
    except AssertionError:
        return False
    return True


def by_scipy(f: Function, hand: Function, x: Any) -> bool:
    """It returns a distance and no verdict, so this uses the customary threshold."""
    return scipy.optimize.check_grad(f, hand, x) < 1e-5 * max(1, np.linalg.norm(hand(x)))


PEERS = {"PyTorch gradcheck": by_torch, "JAX check_grads": by_jax, "SciPy check_grad": by_scipy}


def on_a_vector(f: Any, hand: Any, args: list[Any]) -> tuple[Function, Function, Any]:
    """The peers get the checked arguments as one float64 vector."""
    count = len(claims) if isinstance(claims := hand(*args), tuple) else 1
    vector, rebuild = cg.flatten([np.asarray(arg, float) for arg in args[:count]])

    def gradient(v: Any) -> Any:
        claims = hand(*rebuild(v), *args[count:])
        claims = claims if isinstance(claims, tuple) else [claims]
        if [np.shape(claim) for claim in claims] != [np.shape(arg) for arg in args[:count]]:
            raise ValueError("wrong shape")
        return np.concatenate(claims, None).astype(float)

    return lambda v: float(f(*rebuild(v), *args[count:])), gradient, vector


def verdicts() -> None:
    rows = []
    for checker in ("chaingrad", *PEERS):
        alarms = misses = named = 0
        start = time.perf_counter()
        for f, hand, arguments, causes in DERIVATIONS.values():
            if checker == "chaingrad":
                passed = report = cg.check_gradient(f, hand, *arguments.values())
                named += bool(causes) and [report[k].cause for k in report if not report[k]] == [
                    *causes.values()
                ]
            else:
                try:
                    passed = PEERS[checker](*on_a_vector(f, hand, list(arguments.values())))
                except (ValueError, ArithmeticError):
                    passed = False
            alarms += not passed and not causes
            misses += bool(passed and causes)
        rows.append([checker, alarms, misses, named, duration(time.perf_counter() - start)])
    wrong = sum(bool(derivation[3]) for derivation in DERIVATIONS.values())
    title = f"Verdicts on {len(DERIVATIONS) - wrong} right and {wrong} wrong derivations"
    print_table(title, ["checker", "false alarms", "misses", "causes right", "time"], rows)


def network(
    sizes: tuple[int, int, int], library: Any = np, slope: bool = True
) -> tuple[Any, Any, list[Any]]:
    rng, (n, hidden, out) = np.random.default_rng(0), sizes
    x, y = library.asarray(rng.normal(size=(32, n))), library.asarray(rng.normal(size=(32, out)))

    def f(W1: Any, b1: Any, W2: Any, b2: Any) -> Any:
        return ((library.tanh(x @ W1 + b1) @ W2 + b2 - y) ** 2).sum()

    def hand(W1: Any, b1: Any, W2: Any, b2: Any) -> Any:
        u = np.tanh(x @ W1 + b1)
        d2 = 2 * (u @ W2 + b2 - y)
        d1 = d2 @ W2.T * (1 - u * u * slope)
        return x.T @ d1, d1.sum(0), u.T @ d2, d2.sum(0)

    return f, hand, [rng.normal(size=s) / n**0.5 for s in ((n, hidden), hidden, (hidden, out), out)]


def main() -> None:
    warnings.simplefilter("ignore")
    verdicts()
    f, hand, args = network((64, 64, 10))
    in_torch, tensors = (
        network((64, 64, 10), torch)[0],
        [torch.tensor(a, requires_grad=True) for a in args],
    )
    jobs = {
        "chaingrad": lambda: cg.assert_gradient(f, hand, *args),
        "PyTorch gradcheck": lambda: torch.autograd.gradcheck(in_torch, tensors),
        "PyTorch gradcheck, `fast_mode`": lambda: torch.autograd.gradcheck(
            in_torch, tensors, fast_mode=True
        ),
        "JAX check_grads": lambda: jax.test_util.check_grads(in_jax, args, 1, ["rev"]),
        "SciPy check_grad": lambda: by_scipy(*on_a_vector(f, hand, args)),
    }
    in_jax = network((64, 64, 10), jax.numpy)[0]
    rows = comparisons("check 64-64-10", jobs, {"PyTorch gradcheck": 50}, rounds=5)
    for work, slope in (("right", True), ("a slope left out", False)):
        check = partial(
            cg.check_gradient,
            *network((784, 256, 10), slope=slope)[:2],
            *network((784, 256, 10))[2],
        )
        rows.append(
            [
                f"check 784-256-10, {work}",
                "",
                duration(race({"": check}, 3)[""]),
                "",
                "",
                "",
                peak(check),
            ]
        )
    print_table("Time to check a network", HEADINGS, rows)
