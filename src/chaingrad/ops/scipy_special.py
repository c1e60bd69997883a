"""`scipy.special`. This file is read only once the user has imported SciPy."""

import math

import numpy as np
from scipy import special

from chaingrad.core.arithmetic import safeguard, stop
from chaingrad.core.arrays import Axis, Tensor
from chaingrad.core.dispatch import TABLE, implements
from chaingrad.core.record import Kind, Record
from chaingrad.ops import probabilities
from chaingrad.ops.composing import composite, floats, tensor
from chaingrad.ops.elementwise import logistic, ufunc

_ROOT_PI, _ROOT_TWO_PI = math.sqrt(math.pi), math.sqrt(2 * math.pi)

polygamma: Record = Record(
    "polygamma",
    Kind.ELEMENTWISE,
    lambda x, n: special.polygamma(n, x).astype(x.dtype)[()],
    lambda g, out, x, n: g * polygamma(x, n=n + 1),
)
# The normal density over its integral. Far to the left both underflow, and their ratio does not.
hazard: Record = composite(
    "normal_hazard",
    lambda x: 2 / _ROOT_TWO_PI / special.erfcx(-x / math.sqrt(2)),
    lambda g, out, x: -g * out * (x + out),
    definition=lambda x: np.exp(-x * x / 2) / _ROOT_TWO_PI / special.ndtr(x),
    precise=lambda x: hazard.forward(x),
    text="(φ/Φ)({0})",
    latex=r"\frac{{\varphi}}{{\Phi}}({0})",
)


def _ratio(x: Tensor, y: Tensor) -> Tensor:
    """x / y, and 0 for 0 / 0: x log y is 0 there whatever y does."""
    return x / safeguard((x == 0) & (y == 0), 1, y)


def _digamma_gap(a: Tensor, b: Tensor) -> Tensor:
    return special.digamma(a) - special.digamma(a + b)


TABLE[special.expit] = lambda x: logistic(floats(x, "expit"))
TABLE[special.polygamma] = lambda n, x: polygamma(floats(x, "polygamma"), n=int(n))
ufunc(special.log_expit, lambda g, out, x: g * logistic(-x))
ufunc(special.logit, lambda g, out, p: g / (p * (1 - p)))
ufunc(special.gamma, lambda g, out, x: g * (out * special.digamma(x)), latex=r"\Gamma({0})")
ufunc(special.gammaln, lambda g, out, x: g * special.digamma(x), latex=r"\ln\Gamma({0})")
ufunc(special.digamma, lambda g, out, x: g * polygamma(x, n=1), latex=r"\psi({0})")
ufunc(
    special.betaln,
    lambda g, out, a, b: g * _digamma_gap(a, b),
    lambda g, out, a, b: g * _digamma_gap(b, a),
)
ufunc(
    special.beta,
    lambda g, out, a, b: g * (out * _digamma_gap(a, b)),
    lambda g, out, a, b: g * (out * _digamma_gap(b, a)),
)
ufunc(special.erf, lambda g, out, x: g * (2 / _ROOT_PI * np.exp(-x * x)))
ufunc(special.erfc, lambda g, out, x: g * (-2 / _ROOT_PI * np.exp(-x * x)))
ufunc(special.erfcx, lambda g, out, x: g * (2 * x * out - 2 / _ROOT_PI))
ufunc(special.erfinv, lambda g, out, x: g * (_ROOT_PI / 2 * np.exp(out * out)))
ufunc(
    special.ndtr,
    lambda g, out, x: g * (np.exp(-x * x / 2) / _ROOT_TWO_PI),
    text="Φ({0})",
    latex=r"\Phi({0})",
)
ufunc(special.ndtri, lambda g, out, p: g * (_ROOT_TWO_PI * np.exp(out * out / 2)))
ufunc(special.log_ndtr, lambda g, out, x: g * hazard(x))
ufunc(special.xlogy, lambda g, out, x, y: g * np.log(y), lambda g, out, x, y: g * _ratio(x, y))
ufunc(
    special.xlog1py, lambda g, out, x, y: g * np.log1p(y), lambda g, out, x, y: g * _ratio(x, 1 + y)
)


@implements(special.entr)
def entr(x: Tensor) -> Tensor:
    return np.where(x < 0, -np.inf, -special.xlogy(x, x))


@implements(special.rel_entr)
def rel_entr(x: Tensor, y: Tensor) -> Tensor:
    x, y = tensor(x), tensor(y)
    return np.where((x < 0) | (y < 0), np.inf, special.xlogy(x, _ratio(x, y)))


@implements(special.logsumexp)
def logsumexp(a: Tensor, axis: Axis = None, b: Tensor = None, keepdims: bool = False) -> Tensor:
    a = floats(a, "logsumexp")
    if b is None:
        return probabilities.logsumexp(a, axis, keepdims)
    a, b = np.broadcast_arrays(a, tensor(b))
    # Any shift gives the same sum. This one keeps the terms that count from overflowing.
    top = stop(np.max(np.where(b == 0, -np.inf, a), axis, keepdims=True))
    top = np.where(np.isfinite(top), top, 0)
    sizes = np.exp(np.minimum(a - top, np.log(np.finfo(a.dtype).max) - 1))
    result = np.log(np.sum(b * sizes, axis, keepdims=True)) + top
    return result if keepdims else np.squeeze(result, axis)


TABLE[special.softmax] = lambda x, axis=None: probabilities.softmax(x, axis)
TABLE[special.log_softmax] = lambda x, axis=None: probabilities.log_softmax(x, axis)
