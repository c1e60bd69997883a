"""The normal distributions of `scipy.stats`. It loads once the user has imported that."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special, stats

from chaingrad.core.arithmetic import safeguard
from chaingrad.core.arrays import Tensor
from chaingrad.core.dispatch import TABLE
from chaingrad.ops.composing import in_one_type, tensor
from chaingrad.ops.linalg import substitute

_LOG_TWO_PI = math.log(2 * math.pi)


class Normal:
    """`stats.norm(loc, scale)`."""

    def __init__(self, loc: Tensor = 0.0, scale: Tensor = 1.0) -> None:
        self.loc, self.scale = loc, scale

    def _parts(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x, loc, scale = in_one_type(x, self.loc, self.scale)
        return x, loc, safeguard(~(scale > 0), np.nan, scale)

    def _standard(self, x: Tensor) -> Tensor:
        x, loc, scale = self._parts(x)
        return (x - loc) / scale

    def logpdf(self, x: Tensor) -> Tensor:
        return -(self._standard(x) ** 2 + _LOG_TWO_PI) / 2 - np.log(self._parts(x)[2])

    def pdf(self, x: Tensor) -> Tensor:
        return np.exp(self.logpdf(x))

    def cdf(self, x: Tensor) -> Tensor:
        return special.ndtr(self._standard(x))

    def logcdf(self, x: Tensor) -> Tensor:
        return special.log_ndtr(self._standard(x))

    def sf(self, x: Tensor) -> Tensor:
        return special.ndtr(-self._standard(x))

    def logsf(self, x: Tensor) -> Tensor:
        return special.log_ndtr(-self._standard(x))

    def ppf(self, q: Tensor) -> Tensor:
        q, loc, scale = self._parts(q)
        return loc + scale * special.ndtri(q)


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


def _made(family: Any, *args: Any, **kwargs: Any) -> Any:
    if type(family) is type(stats.norm):
        return Normal(*args, **kwargs)
    if type(family) is type(stats.multivariate_normal):
        return MultivariateNormal(*args, **kwargs)
    raise TypeError(
        "Of scipy.stats, only norm and multivariate_normal have derivatives. Write the density "
        "out, with scipy.special if need be."
    )


def _of_family(name: str) -> Callable[..., Tensor]:
    return lambda family, x, *args, **kwargs: getattr(_made(family, *args, **kwargs), name)(x)


for _family, _names in [
    (stats.norm, ("logpdf", "pdf", "cdf", "logcdf", "sf", "logsf", "ppf")),
    (stats.multivariate_normal, ("logpdf", "pdf")),
]:
    TABLE[type(_family).__call__] = _made
    for _name in _names:
        TABLE[getattr(type(_family), _name)] = _of_family(_name)
        TABLE[getattr(type(_family()), _name)] = (
            (lambda f, x, name=_name: _of_family(name)(f.dist, x, *f.args, **f.kwds))
            if _family is stats.norm
            else (lambda f, x, name=_name: getattr(MultivariateNormal(f.mean, f.cov), name)(x))
        )
