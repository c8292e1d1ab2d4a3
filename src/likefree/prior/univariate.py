"""SciPy's one-dimensional distributions, classic or new style, behind one interface."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np
from scipy.special import ndtr, ndtri

from likefree.arrays import Array

# Beyond these normal scores, tail probabilities underflow, or SciPy's discrete inverses give up.
_FARTHEST_SCORE = 37.0
_FARTHEST_DISCRETE_SCORE = 8.0


class Distribution(Protocol):
    """One parameter's prior, as a map from `dimension` independent standard normals."""

    shape: tuple[int, ...]
    dimension: int
    discrete: bool

    def draw(self, count: int, rng: np.random.Generator) -> Array: ...

    def from_normal(self, z: Array) -> Array: ...

    def to_normal(self, values: Array, rng: np.random.Generator) -> Array: ...

    @property
    def log_density(self) -> Callable[[Array], Array]:
        """For each draw, terms that add up to it."""


def is_classic(source: Any) -> bool:
    return all(hasattr(source, name) for name in ("dist", "args", "ppf"))


def normal_scores(below: Array, above: Array) -> Array:
    """Φ⁻¹ of a probability, from whichever tail holds it more exactly."""
    scores = ndtri(np.clip(np.minimum(below, above), ndtr(-_FARTHEST_SCORE), 0.5))
    return np.where(below < above, scores, -scores)


class Univariate:
    """Independent components: x = F⁻¹(Φ(z)). A discrete value owns a whole interval of z.

    `shape` is given when the arguments of `source` have a leading axis of draws.
    """

    def __init__(self, source: Any, shape: tuple[int, ...] | None = None) -> None:
        self.source, self.cdf = source, source.cdf
        self._classic = is_classic(source)
        if self._classic:
            self.sf, self.ppf, self.isf = source.sf, source.ppf, source.isf
            self.discrete = hasattr(source.dist, "pmf")
        else:
            self.sf, self.ppf, self.isf = source.ccdf, source.icdf, source.iccdf
            self.discrete = any(c.__name__ == "DiscreteDistribution" for c in type(source).__mro__)
        self.log_density = source.logpmf if self.discrete else source.logpdf
        self.shape: tuple[int, ...] = np.shape(self.ppf(0.5)) if shape is None else shape
        self.dimension = math.prod(self.shape)

    @cached_property
    def support(self) -> tuple[Any, Any]:
        return self.source.support()

    @cached_property
    def _interior(self) -> tuple[Any, Any]:
        """Rounding must not put a draw on a bound, where a scale or a rate is often zero."""
        lower, upper = self.support
        return np.nextafter(lower, np.inf), np.nextafter(upper, -np.inf)

    @cached_property
    def _closed_form(self) -> tuple[str, Any, Any]:
        """The family, location and scale of the two commonest priors, which skip SciPy's checks."""
        family = type(self.source.dist).__name__ if self._classic else ""
        if family not in ("norm_gen", "uniform_gen"):
            return "", 0, 1
        given = dict(zip(("loc", "scale"), self.source.args, strict=False)) | self.source.kwds
        scale = np.asarray(given.get("scale", 1.0), dtype=float)
        return family, np.asarray(given.get("loc", 0.0), float), np.where(scale > 0, scale, np.nan)

    @cached_property
    def _between_integers(self) -> bool:
        """SciPy truncates the draws of a discrete distribution that `loc` has shifted."""
        shifted = self.discrete and not hasattr(self.source.dist, "xk")
        return shifted and bool((self.ppf(0.5) % 1 > 0).any())

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        family, loc, scale = self._closed_form
        size = (count, *self.shape)
        if family == "uniform_gen":
            values = rng.random(size)
            values *= scale
            values += loc
            return self._inside(values)
        if family == "norm_gen" or not self._classic or self._between_integers:
            return self.from_normal(rng.standard_normal(size))
        source = self.source
        # These wrap their draws onto one circle, where their cdf and quantiles may not be.
        wraps = type(source.dist).__name__ in ("vonmises_gen", "wrapcauchy_gen")
        sampler: Any = super(type(source.dist), source.dist) if wraps else source.dist
        with np.errstate(over="ignore", divide="ignore"):
            values = sampler.rvs(*source.args, **source.kwds, size=size, random_state=rng)
        return self._inside(np.asarray(values, dtype=float))

    def from_normal(self, z: Array) -> Array:
        family, loc, scale = self._closed_form
        z = z.reshape(len(z), *self.shape)
        if family == "norm_gen":
            return np.asarray(loc + scale * z)
        if family == "uniform_gen":
            return self._inside(loc + scale * ndtr(z))
        farthest = _FARTHEST_DISCRETE_SCORE if self.discrete else _FARTHEST_SCORE
        z = np.clip(z, -farthest, farthest)
        with np.errstate(over="ignore", divide="ignore"):
            values = self.ppf(ndtr(np.clip(z, -6, 4)))
            # Far out, some of SciPy's inverses give NaN, the wrong tail or an error.
            if (z < -6).any():
                with suppress(OverflowError):
                    values = np.fmin(values, self.ppf(ndtr(np.where(z < -6, z, np.nan))))
            if (z > 4).any():
                with suppress(OverflowError):
                    values = np.fmax(values, self.isf(ndtr(np.where(z > 4, -z, np.nan))))
        return self._inside(values)

    def to_normal(self, values: Array, rng: np.random.Generator) -> Array:
        family, loc, scale = self._closed_form
        if family == "norm_gen":
            return np.reshape((values - loc) / scale, (len(values), -1))
        below, above = self.cdf(values), self.sf(values)
        if self.discrete:
            part = np.exp(self.log_density(values)) * rng.random(values.shape)
            below, above = below - part, above + part
        return normal_scores(below, above).reshape(len(values), -1)

    def _inside(self, values: Array) -> Array:
        if self.discrete:
            return values
        return values.clip(*self._interior, out=values)


class Marginal:
    """The known distribution of one column of `theta`."""

    def __init__(self, distribution: Univariate, component: int) -> None:
        self._distribution, self._component = distribution, component
        self.discrete, self.source = distribution.discrete, distribution.source
        lower, upper = (np.broadcast_to(end, distribution.shape) for end in distribution.support)
        self.support = float(lower.flat[component]), float(upper.flat[component])
        self.log_density = partial(self._own, distribution.log_density)
        self.cdf = partial(self._own, distribution.cdf)
        self.ppf = partial(self._own, distribution.ppf)

    def _own(self, method: Any, values: Any) -> Array:
        values = np.asarray(values, dtype=float)
        every = method(values.reshape(values.shape + (1,) * len(self._distribution.shape)))
        return np.reshape(every, (*values.shape, -1))[..., self._component]
