"""The usual distributions of `scipy.stats`. It loads once the user has imported that."""

import inspect
import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats
from scipy.special import betaln, gammaln, log_ndtr, xlog1py, xlogy

from chaingrad.core.arithmetic import safeguard
from chaingrad.core.arrays import Tensor
from chaingrad.core.dispatch import TABLE
from chaingrad.ops.composing import in_one_type, tensor
from chaingrad.ops.linalg import substitute

_LOG_TWO_PI = math.log(2 * math.pi)
Formula = Callable[..., Tensor]  # of the standardised point, and then the family's own parameters


def _all_positive(*parameters: Tensor) -> Tensor:
    return reduce(operator.and_, [p > 0 for p in parameters], np.True_)


class Family(NamedTuple):
    log_density: Formula
    support: Formula | None = None
    log_survival: Formula | None = None
    log_cdf: Formula | None = None  # where one minus the survival would cancel
    is_valid: Formula = _all_positive  # of the parameters alone
    # Where they have a function of their own. The first two otherwise follow from `log_survival`.
    survival: Formula | None = None
    cdf: Formula | None = None
    quantile: Formula | None = None


def _not_negative(x: Tensor, *parameters: Tensor) -> Tensor:
    return x >= 0


def _positive(x: Tensor, *parameters: Tensor) -> Tensor:
    return x > 0


def _is_chance(p: Tensor) -> Tensor:
    return (p >= 0) & (p <= 1)


def _normal(x: Tensor) -> Tensor:
    return -(x**2 + _LOG_TWO_PI) / 2


def _gamma(x: Tensor, a: Tensor) -> Tensor:
    return xlogy(a - 1, x) - x - gammaln(a)


def _trials(k: Tensor, failures: Tensor, p: Tensor) -> Tensor:
    return xlogy(k, p) + xlog1py(failures, -p)


FAMILIES: dict[str, Family] = {
    "norm": Family(
        _normal,
        log_survival=lambda x: log_ndtr(-x),
        log_cdf=log_ndtr,
        survival=lambda x: special.ndtr(-x),
        cdf=special.ndtr,
        quantile=special.ndtri,
    ),
    "halfnorm": Family(lambda x: _normal(x) + math.log(2), _not_negative),
    "lognorm": Family(
        lambda x, s: _normal(np.log(x) / s) - np.log(s * x),
        _positive,
        lambda x, s: log_ndtr(-np.log(x) / s),
        lambda x, s: log_ndtr(np.log(x) / s),
    ),
    "t": Family(
        lambda x, df: -betaln(df / 2, 0.5) - np.log(df) / 2 - (df + 1) / 2 * np.log1p(x**2 / df)
    ),
    "cauchy": Family(lambda x: -np.log1p(x**2) - math.log(math.pi)),
    "laplace": Family(lambda x: -np.abs(x) - math.log(2)),
    "logistic": Family(
        lambda x: special.log_expit(x) + special.log_expit(-x),
        None,
        lambda x: special.log_expit(-x),
        special.log_expit,
    ),
    "gumbel_r": Family(lambda x: -x - np.exp(-x)),
    "uniform": Family(lambda x: 0 * x, _is_chance),
    "beta": Family(
        lambda x, a, b: _trials(a - 1, b - 1, x) - betaln(a, b), lambda x, a, b: _is_chance(x)
    ),
    "expon": Family(lambda x: -x, _not_negative, lambda x: -x),
    "weibull_min": Family(
        lambda x, c: np.log(c) + xlogy(c - 1, x) - x**c, _not_negative, lambda x, c: -(x**c)
    ),
    "pareto": Family(
        lambda x, b: np.log(b) - (b + 1) * np.log(x),
        lambda x, b: x >= 1,
        lambda x, b: -b * np.log(x),
    ),
    "gamma": Family(_gamma, _not_negative),
    "chi2": Family(lambda x, df: _gamma(x / 2, df / 2) - math.log(2), _not_negative),
    "invgamma": Family(lambda x, a: -(a + 1) * np.log(x) - 1 / x - gammaln(a), _positive),
    "poisson": Family(
        lambda k, mu: xlogy(k, mu) - mu - gammaln(k + 1), _not_negative, is_valid=_not_negative
    ),
    "bernoulli": Family(
        lambda k, p: _trials(k, 1 - k, p), lambda k, p: _is_chance(k), is_valid=_is_chance
    ),
    "binom": Family(
        lambda k, n, p: gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1) + _trials(k, n - k, p),
        lambda k, n, p: (k >= 0) & (k <= n),
        is_valid=lambda n, p: (n >= 0) & (n == np.floor(n)) & _is_chance(p),
    ),
    "nbinom": Family(
        lambda k, n, p: gammaln(n + k) - gammaln(k + 1) - gammaln(n) + _trials(n, k, p),
        _not_negative,
        is_valid=lambda n, p: (n > 0) & (p > 0) & (p <= 1),
    ),
    "geom": Family(
        lambda k, p: np.log(p) + xlog1py(k - 1, -p),
        _positive,
        is_valid=lambda p: (p > 0) & (p <= 1),
    ),
}
_NAMES = {type(getattr(stats, name)): name for name in FAMILIES}


class Distribution:
    """Such as `stats.gamma(a, loc, scale)`. As in SciPy, it is NaN where a parameter is invalid."""

    def __init__(self, generator: Any, /, *args: Tensor, **kwargs: Tensor) -> None:
        self._name, self._counts = _NAMES[type(generator)], isinstance(generator, stats.rv_discrete)
        self._family, kind = FAMILIES[self._name], inspect.Parameter.POSITIONAL_OR_KEYWORD
        own = [
            inspect.Parameter(x, kind) for x in (generator.shapes or "").replace(",", " ").split()
        ]
        shared = [inspect.Parameter(x, kind, default=i) for i, x in enumerate(["loc", "scale"])]
        given = inspect.Signature(own + shared[: 2 - self._counts]).bind(*args, **kwargs)
        given.apply_defaults()
        self._parameters = [*given.args, *[1] * self._counts]

    def _at(
        self, formula: Formula | None, x: Tensor, outside: float, is_density: bool = False
    ) -> Tensor:
        if formula is None:
            raise TypeError(
                f"Of stats.{self._name}, only the density has derivatives. Write the rest out."
            )
        x, *own, loc, scale = in_one_type(x, *self._parameters)
        is_wrong = ~(self._family.is_valid(*own) & (scale > 0))
        own, scale = (
            [safeguard(is_wrong, np.nan, p) for p in own],
            safeguard(is_wrong, np.nan, scale),
        )
        x, beyond = (x - loc) / scale, False
        if self._family.support is not None:
            beyond = ~(
                self._family.support(x, *own) & (x == np.floor(x) if self._counts else True)
            ) & (x == x)
            x = safeguard(beyond, 1, x)
        result = formula(x, *own) - np.log(scale) if is_density else formula(x, *own)
        result = result if beyond is False else safeguard(beyond, outside, result)
        return np.copy(result, "C") if result.ndim > 1 else result  # as SciPy's lies in memory

    def logpdf(self, x: Tensor) -> Tensor:
        return self._at(self._family.log_density, x, -np.inf, is_density=True)

    def logsf(self, x: Tensor) -> Tensor:
        return self._at(self._family.log_survival, x, 0)

    def logcdf(self, x: Tensor) -> Tensor:
        if self._family.log_cdf is None:
            return _log_of_rest(self.logsf(x))
        return self._at(self._family.log_cdf, x, -np.inf)

    def pdf(self, x: Tensor) -> Tensor:
        return np.exp(self.logpdf(x))

    def sf(self, x: Tensor) -> Tensor:
        if self._family.survival is None:
            return np.exp(self.logsf(x))
        return self._at(self._family.survival, x, 1)

    def cdf(self, x: Tensor) -> Tensor:
        if self._family.cdf is None:
            return -np.expm1(self.logsf(x))
        return self._at(self._family.cdf, x, 0)

    def ppf(self, q: Tensor) -> Tensor:
        if self._family.quantile is None:
            raise TypeError("Of scipy.stats, only norm's ppf has derivatives.")
        q, loc, scale = in_one_type(q, *self._parameters)
        return loc + safeguard(~(scale > 0), np.nan, scale) * self._family.quantile(q)

    def logpmf(self, k: Tensor) -> Tensor:
        return self.logpdf(k)

    def pmf(self, k: Tensor) -> Tensor:
        return self.pdf(k)


def _log_of_rest(log: Tensor) -> Tensor:
    """log(1 - exp(log)), precise at both ends."""
    is_likely = log > -1
    likely, unlikely = np.where(is_likely, log, -1), np.where(is_likely, -1, log)
    with np.errstate(divide="ignore"):
        return np.where(is_likely, np.log(-np.expm1(likely)), np.log1p(-np.exp(unlikely)))


class MultivariateNormal:
    """`stats.multivariate_normal(mean, cov)`."""

    def __init__(self, mean: Tensor = None, cov: Tensor = 1.0) -> None:
        self.mean, self.cov = (
            np.zeros(np.shape(tensor(cov))[:1], np.float32) if mean is None else mean,
            cov,
        )

    def logpdf(self, x: Tensor) -> Tensor:
        x, mean, cov = in_one_type(x, self.mean, self.cov)
        n = mean.size
        L = np.linalg.cholesky(cov if cov.ndim == 2 else cov * np.eye(n, dtype=cov.dtype))
        offsets = (x[..., None] if n == 1 and x.ndim < 2 else x) - mean.reshape(n)
        whitened = substitute(L, offsets.reshape(-1, n).T, lower=True)
        logs = -(np.sum(whitened**2, 0) + n * _LOG_TWO_PI) / 2 - np.sum(np.log(np.diagonal(L)))
        return np.squeeze(logs.reshape(offsets.shape[:-1]))

    def pdf(self, x: Tensor) -> Tensor:
        return np.exp(self.logpdf(x))


def _made(generator: Any, *args: Any, **kwargs: Any) -> Any:
    if type(generator) in _NAMES:
        return Distribution(generator, *args, **kwargs)
    if type(generator) is type(stats.multivariate_normal):
        return MultivariateNormal(*args, **kwargs)
    raise TypeError(
        f"Of scipy.stats, these have derivatives: {', '.join(FAMILIES)} and multivariate_normal. "
        "Write the density out, with scipy.special if need be."
    )


def _of_generator(method: str, generator: Any, /, *args: Any, **kwargs: Any) -> Tensor:
    point = [kwargs.pop(name) for name in ("x", "k", "q") if name in kwargs]
    x, *parameters = *point, *args
    return getattr(_made(generator, *parameters, **kwargs), method)(x)


def _of_frozen(method: str, frozen: Any, /, *args: Any, **kwargs: Any) -> Tensor:
    if hasattr(frozen, "dist"):
        return getattr(_made(frozen.dist, *frozen.args, **frozen.kwds), method)(*args, **kwargs)
    return getattr(MultivariateNormal(frozen.mean, frozen.cov), method)(*args, **kwargs)


for _frozen, _generator, _methods in [
    (stats.norm(), stats.norm, ("logpdf", "pdf", "cdf", "logcdf", "sf", "logsf", "ppf")),
    (stats.poisson(1), stats.poisson, ("logpmf", "pmf")),
    (stats.multivariate_normal(), stats.multivariate_normal, ("logpdf", "pdf")),
]:
    TABLE[type(_generator).__call__] = _made
    for _method in _methods:  # the families inherit these
        TABLE[getattr(type(_generator), _method)] = partial(_of_generator, _method)
        TABLE[getattr(type(_frozen), _method)] = partial(_of_frozen, _method)
