"""Derivations with known verdicts: (f, hand, arguments, the cause for each wrong argument)."""

import math

import numpy as np
import scipy.special

R = np.random.default_rng(3)
X, W, B, T = R.normal(size=(9, 4)), R.normal(size=(4, 3)), R.normal(size=3), R.random((9, 3))
V, SQUARE = R.normal(size=5), R.normal(size=(3, 3))
LAYER = {"W": W, "b": B, "x": X, "t": T}


def logistic(z):
    return 1 / (1 + np.exp(-z))


def layer_loss(W, b, x, t):
    return np.mean((logistic(x.dot(W) + b) - t) ** 2)


def layer(finish, slope=lambda s: s * (1 - s)):
    def hand(W, b, x, t):
        s = logistic(x @ W + b)
        delta = 2 * (s - t) * slope(s) / t.size
        return finish(x.T @ delta, delta)

    return hand


def both(dW, delta):
    return dW, delta.sum(0)


def opaque(f):
    """`f` as compiled code has it: it takes nothing but plain numbers."""
    return lambda x: f(np.frombuffer(np.ascontiguousarray(x).tobytes()).reshape(np.shape(x))[()])


def recurrence(a, xs):
    state = 0.0
    for x in xs:
        state = np.tanh(a * state + x)
    return state


def recurrence_by_hand(carry=1.0, slope=lambda s: 1 - s * s):
    def hand(a, xs):
        states = [0.0]
        for x in xs:
            states.append(math.tanh(a * states[-1] + x))
        g, total = 1.0, 0.0
        for before, after in zip(states[-2::-1], states[::-1]):
            total += g * slope(after) * before
            g *= carry * slope(after) * a
        return total

    return hand


def standardised(x, w):
    return np.sum(w * (x - x.mean()) / x.std())


def standardised_by_hand(through_std):
    def hand(x, w):
        z = (x - x.mean()) / x.std()
        return (w - w.mean() - through_std * z * np.mean(w * z)) / x.std()

    return hand


def right(f, hand, **arguments):
    return f, hand, arguments, {}


def wrong(cause, f, hand, **arguments):
    return f, hand, arguments, {next(iter(arguments)): cause}


DERIVATIONS = {
    "layer": right(layer_loss, layer(both), **LAYER),
    "float32": right(layer_loss, layer(both), **{k: v.astype(np.float32) for k, v in LAYER.items()}),
    "float32 result": right(layer_loss, layer(lambda dW, d: dW.astype(np.float32)), **LAYER),
    "saturated": right(lambda z: logistic(z).sum(), lambda z: logistic(z) * (1 - logistic(z)), z=np.array([25.0, 33, 45])),
    "saturated, math": right(logistic, lambda z: (s := 1 / (1 + math.exp(-z))) * (1 - s), z=30.0),
    "saturated, in f": right(lambda z: -np.log(1 - logistic(z)), scipy.special.expit, z=27.0),
    "true zero": right(lambda b, x: np.var(x + b), lambda b, x: np.sum(x + b - np.mean(x + b)) * 2 / 5, b=0.3, x=V),
    "on a kink": right(lambda x: np.abs(x).sum(), lambda x: np.where(x >= 0, 1.0, -1.0), x=np.array([0.0, -2])),
    "on a tie": right(np.max, lambda x: np.eye(3)[x.argmax()], x=np.array([1.0, 1, 0])),
    "beside a kink": right(lambda x: np.abs(x).sum(), np.sign, x=np.array([1e-9, -1e-9])),
    "written-out norm at 0": right(lambda x: np.sqrt(x @ x), lambda x: x / (np.sqrt(x @ x) or 1), x=np.zeros(2)),
    "huge": right(lambda x: x**3, lambda x: 3 * x**2, x=1e11),
    "tiny": right(np.sqrt, lambda x: 0.5 / np.sqrt(x), x=1e-9),
    "near an edge": right(np.arccos, lambda x: -1 / np.sqrt(1 - x * x), x=0.99999),
    "at a minimum": right(lambda x: np.sum((x - 1) ** 4), lambda x: 4 * (x - 1) ** 3, x=np.ones(2)),
    "standardised": right(standardised, standardised_by_hand(1), x=V + 1e4, w=V**2),
    "recurrence": right(recurrence, recurrence_by_hand(), a=0.8, xs=V),
    "scipy": right(scipy.special.gammaln, scipy.special.digamma, x=3.5),
    "untraced, offset": right(lambda x: 1e7 + math.sin(x), lambda x: math.cos(x), x=0.4),
    "untraced, fast": right(lambda x: math.sin(x), lambda x: math.cos(x), x=2e6),
    "untraced, tiny element": right(lambda x: math.exp(x), lambda x: math.exp(x), x=1e-12),
    "untraced, near 0": right(lambda x: math.log(x), lambda x: 1 / x, x=1e-9),
    "untraced, on a kink": right(lambda x: math.fabs(x), lambda x: 1.0 if x >= 0 else -1.0, x=0.0),
    "untraced, float32": right(opaque(lambda x: np.sin(np.float32(x))), lambda x: np.cos(x), x=0.4),
    "untraced, unused": right(lambda x, y: math.sin(y), lambda x, y: 0.0, x=1.0, y=2.0),
    "untraced, item": right(lambda x: x.sum().item() * x[0], lambda x: x[0] + np.eye(5)[0] * x.sum(), x=V),
    "untraced, large": right(opaque(lambda x: np.sum(np.sin(x))), lambda x: np.cos(x), x=R.normal(size=3000)),
    "sign": wrong("sign", layer_loss, layer(lambda dW, d: (-dW, d.sum(0))), **LAYER),
    "sign, tiny": wrong("sign", lambda x: 1e-12 * np.cos(x), lambda x: 1e-12 * np.sin(x), x=0.5),
    "sign, saturated": wrong("sign", logistic, lambda z: -logistic(z) * (1 - logistic(z)), z=22.0),
    "batch size": wrong("factor", layer_loss, layer(lambda dW, d: 9 * dW), **LAYER),
    "slightly scaled": wrong("factor", np.sin, lambda x: 1.00001 * np.cos(x), x=0.5),
    "untraced, large, halved": wrong("factor", opaque(lambda x: x @ x), lambda x: x, x=R.normal(size=3000)),
    "transposed": wrong("transposed", layer_loss, layer(lambda dW, d: dW.T), **LAYER),
    "inverse not transposed": wrong("transposed", np.linalg.det, lambda a: np.linalg.det(a) * np.linalg.inv(a), a=SQUARE + 3 * np.eye(len(SQUARE))),
    "no batch sum": (layer_loss, layer(lambda dW, d: (dW, d)), LAYER, {"b": "missing_sum"}),
    "wrong axis": (layer_loss, layer(lambda dW, d: (dW, d.sum(1))), LAYER, {"b": "shape"}),
    "kept axis": (layer_loss, layer(lambda dW, d: (dW, d.sum(0)[None])), LAYER, {"b": "shape"}),
    "exchanged": (layer_loss, layer(lambda dW, d: (d.sum(0), dW)), LAYER, {"W": "swapped", "b": "swapped"}),
    "no slope": wrong("missing_factor", layer_loss, layer(lambda dW, d: dW, lambda s: 1), **LAYER),
    "no mask": wrong("missing_factor", lambda w, x: np.maximum(x @ w, 0).sum(), lambda w, x: x.sum(0), w=W[:, 0], x=X),
    "hidden by zeros": wrong("missing_factor", lambda x: np.exp(x).sum(), np.ones_like, x=np.zeros(3)),
    "no slope in a loop": wrong("missing_factor", recurrence, recurrence_by_hand(slope=lambda s: 1), a=0.8, xs=V),
    "no carry": wrong("missing_path", recurrence, recurrence_by_hand(carry=0), a=0.8, xs=V),
    "constant std": wrong("missing_path", standardised, standardised_by_hand(0), x=V, w=V**2),
    "no residual": wrong("missing_path", lambda x: np.sum(x + np.sin(x)), np.cos, x=V),
    "faint penalty": wrong("missing_path", lambda x: np.sin(x).sum() + 1e-7 * x @ x, np.cos, x=V),
    "one element": wrong("some_elements", lambda x: np.sin(x).sum(), lambda x: np.cos(x) * [1, 1, 0.5, 1, 1], x=V),
    "overflow": wrong("nonfinite", lambda x: np.logaddexp(0, x), lambda x: np.exp(x) / (1 + np.exp(x)), x=900.0),
    "wrong slope": wrong("unknown", layer_loss, layer(lambda dW, d: dW, lambda s: 1 - s * s), **LAYER),
    "wrong at one point": wrong("unknown", np.sin, lambda x: 7.0 if x == 0 else np.cos(x), x=0.0),
    "untraced, large, one element": wrong("some_elements", opaque(lambda x: x @ x), lambda x: 2 * x * (np.arange(3000) != 7), x=R.normal(size=3000)),
}  # fmt: skip
