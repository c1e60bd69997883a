"""The normal distributions of `scipy.stats`. This file is read only once the user has imported that."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special, stats

from chaingrad.core.arrays import Tensor
from chaingrad.core.dispatch import TABLE
from chaingrad.ops.composing import floats
from chaingrad.ops.scipy_linalg import substitute

_LOG_TWO_PI = math.log(2 * math.pi)


class Normal:
    """`stats.norm(loc, scale)`."""

    def __init__(self, loc: Tensor = 0.0, scale: Tensor = 1.0) -> None:
        self.loc, self.scale = (
            x if isinstance(x, int | float) else floats(x, "norm") for x in (loc, scale)
        )
        if not isinstance(scale, int | float) or not scale > 0:
            self.scale = np.where(self.scale > 0, self.scale, np.nan)

    def _standard(self, x: Tensor) -> Tensor:
        return (floats(x, "norm") - self.loc) / self.scale

    def logpdf(self, x: Tensor) -> Tensor:
        log_scale = (
            math.log(self.scale) if isinstance(self.scale, int | float) else np.log(self.scale)
        )
        return -(self._standard(x) ** 2 + _LOG_TWO_PI) / 2 - log_scale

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
        return self.loc + self.scale * special.ndtri(floats(q, "norm"))


class MultivariateNormal:
    """`stats.multivariate_normal(mean, cov)`."""

    def __init__(self, mean: Tensor = None, cov: Tensor = 1.0) -> None:
        cov = floats(cov, "multivariate_normal")
        n = np.size(
            mean := floats(np.zeros(cov.shape[:1] or 1) if mean is None else mean, "the mean")
        )
        self.mean = mean.reshape(n)
        self.cov = cov if cov.ndim == 2 else cov * np.eye(n, dtype=cov.dtype)

    def logpdf(self, x: Tensor) -> Tensor:
        x, n, L = floats(x, "multivariate_normal"), len(self.mean), np.linalg.cholesky(self.cov)
        offsets = (x[..., None] if n == 1 and x.ndim < 2 else x) - self.mean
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
