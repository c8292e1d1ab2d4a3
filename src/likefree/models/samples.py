"""Built-in models of an independent sample.

Each has a location, a scale and perhaps shapes. Its default priors move with the data, so that a
shifted and rescaled copy gives the same shapes. Its summaries are drawn without making a sample.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from likefree.arrays import Array
from likefree.model import Model
from likefree.models.building import merge_priors, varying_values
from likefree.models.sample_summary import MeanAndSpread, Spacings, mean_and_sd
from likefree.stats import gandk_distribution, lookup, rosenblatt_distribution

_POSITIVE = (0, np.inf)


def rosenblatt(data: Any, **priors: Any) -> Model:
    """A sample from loc + scale × Z, where Z has the Rosenblatt distribution with shape D.

    By default D is uniform on (0, ½), loc is normal about the data's mean, and scale is log-normal
    about their standard deviation.
    """
    values = varying_values("rosenblatt", data, least=2)
    defaults = {"D": stats.uniform(0, 0.5), **_loc_and_scale(*mean_and_sd(values))}
    prior = merge_priors("rosenblatt", defaults, priors, {"D": (0, 0.5), "scale": _POSITIVE})
    # The steep left edge of a small D holds much of the information, so the anchor is near it.
    summary = Spacings(values.size, count=17, reach=3.1, anchor=0.03)
    return _model("rosenblatt", _Rosenblatt(summary), prior, data)


def gandk(data: Any, **priors: Any) -> Model:
    """A sample from the g-and-k distribution. "Q(0.99)" names its 99% quantile as a quantity.

    By default A is normal about the data's median, B is log-normal about the standard deviation
    that their quartiles suggest, g is N(0, 3²), k is half-normal with scale 2, and c is 0.8.
    Shapes that give no distribution count as failed simulations.
    """
    values = varying_values("gandk", data, least=2)
    spread = stats.iqr(values, scale="normal") or mean_and_sd(values)[1]
    A, B = _loc_and_scale(np.median(values), spread).values()
    shapes = {"g": stats.norm(0, 3), "k": stats.halfnorm(0, 2), "c": gandk_distribution.USUAL_C}
    limits = {"B": _POSITIVE, "k": (-0.5, np.inf), "c": (-1, 1)}
    prior = merge_priors("gandk", {"A": A, "B": B, **shapes}, priors, limits)
    summary = Spacings(values.size, count=13, reach=2.7, anchor=0.5)
    return _model("gandk", _GAndK(summary), prior, data, Q=gandk_distribution.gandk_quantile)


def normal(data: Any, **priors: Any) -> Model:
    """A normal sample, with sufficient summaries and the default priors of `rosenblatt`."""
    values = varying_values("normal", data, least=2)
    defaults = _loc_and_scale(*mean_and_sd(values))
    prior = merge_priors("normal", defaults, priors, {"scale": _POSITIVE})
    return _model("normal", _Normal(MeanAndSpread(values.size)), prior, data)


def _loc_and_scale(centre: float, spread: float) -> dict[str, Any]:
    return {"loc": stats.norm(centre, 2 * spread), "scale": stats.lognorm(1, scale=spread)}


def _model(name: str, family: Any, prior: dict[str, Any], data: Any, **derived: Any) -> Model:
    return Model(
        family.simulate,
        prior,
        summary=family.summary,
        batched=True,
        direct=family.direct,
        threadsafe=True,
        derived=derived,
        structure="sample",
        summary_names=family.summary.names,
        loglikelihood=family.loglikelihood,
        sized_to=data,
        name=name,
    )


def _rows(*parameters: Any) -> tuple[Array, ...]:
    """Random and fixed parameters alike, with one value for each draw."""
    return np.broadcast_arrays(*(np.array(p, dtype=float, ndmin=1, copy=None) for p in parameters))


def _columns(*parameters: Any) -> list[Array]:
    return [row[:, None] for row in _rows(*parameters)]


def _moved(samples: Array, loc: Array, scale: Array) -> Array:
    samples *= np.where(scale > 0, scale, np.nan)
    samples += loc
    return samples


@dataclass(frozen=True)
class _Family:
    summary: Spacings

    def _sample_scores(self, rng: np.random.Generator, size: int) -> Array:
        return lookup.normal_scores(rng.random((size, self.summary.n)))

    def _order_scores(self, rng: np.random.Generator, size: int) -> Array:
        return lookup.order_scores(rng, self.summary.n, self.summary.ranks, size)


@dataclass(frozen=True)
class _Normal:
    summary: MeanAndSpread

    def simulate(self, rng: np.random.Generator, loc: Any, scale: Any) -> Array:
        loc, scale = _columns(loc, scale)
        return _moved(rng.standard_normal((len(loc), self.summary.n)), loc, scale)

    def direct(self, rng: np.random.Generator, loc: Any, scale: Any) -> Array:
        (loc, scale), n = _rows(loc, scale), self.summary.n
        means = loc + scale * rng.standard_normal(len(loc)) / np.sqrt(n)
        with np.errstate(divide="ignore", invalid="ignore"):
            log_sds = np.log(scale) + np.log(rng.chisquare(n - 1, len(loc)) / n) / 2
        return np.column_stack([means, log_sds])

    def loglikelihood(self, data: Any, loc: Any, scale: Any) -> Array:
        values, (loc, scale) = np.ravel(data), _rows(loc, scale)
        mean, sd = mean_and_sd(values)
        return values.size * (stats.norm.logpdf(mean, loc, scale) - (sd / scale) ** 2 / 2)


class _Rosenblatt(_Family):
    def simulate(self, rng: np.random.Generator, D: Any, loc: Any, scale: Any) -> Array:
        D, loc, scale = _columns(D, loc, scale)
        samples = rosenblatt_distribution.quantiles(self._sample_scores(rng, len(D)), D.ravel())
        return _moved(samples, loc, scale)

    def direct(self, rng: np.random.Generator, D: Any, loc: Any, scale: Any) -> Array:
        D, loc, scale = _rows(D, loc, scale)
        standard = rosenblatt_distribution.quantiles(self._order_scores(rng, len(D)).T, D).T
        return self.summary.of_order_statistics(standard, loc, scale)

    def loglikelihood(self, data: Any, D: Any, loc: Any, scale: Any) -> Array:
        distribution = rosenblatt_distribution.rosenblatt
        return distribution.logpdf(np.ravel(data), *_columns(D, loc, scale)).sum(axis=1)


class _GAndK(_Family):
    def simulate(self, rng: np.random.Generator, A: Any, B: Any, g: Any, k: Any, c: Any) -> Array:
        A, B, g, k, c = _columns(A, B, g, k, c)
        return _moved(self._quantiles(self._sample_scores(rng, len(A)), g, k, c), A, B)

    def direct(self, rng: np.random.Generator, A: Any, B: Any, g: Any, k: Any, c: Any) -> Array:
        A, B, g, k, c = _rows(A, B, g, k, c)
        standard = self._quantiles(self._order_scores(rng, len(A)), g, k, c)
        return self.summary.of_order_statistics(standard, A, B)

    def loglikelihood(self, data: Any, A: Any, B: Any, g: Any, k: Any, c: Any) -> Array:
        return gandk_distribution.gandk.logpdf(np.ravel(data), *_columns(g, k, c, A, B)).sum(axis=1)

    def _quantiles(self, scores: Array, g: Array, k: Array, c: Array) -> Array:
        k = np.where(gandk_distribution.increases(g, k, c), k, np.nan)
        with np.errstate(over="ignore"):
            return gandk_distribution.standard_quantile(scores, g, k, c)
