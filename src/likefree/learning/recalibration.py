"""Correct an estimate by where simulated parameters fell in their own estimated posteriors.

Under a right estimate those ranks are uniform (Rodrigues, Prangle and Sisson, 2018), so Hermite
polynomials of their normal scores average zero, as in Neyman's smooth test. Averages that clearly
do not are a shift, a stretch, a skew or a wrong tail. The estimate is tilted until its own draws
have them too. Unlike moving each margin by itself, a tilt cannot push draws off a thin ridge.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.hermite_e import hermevander
from scipy.special import ndtr, ndtri

from likefree.arrays import Array
from likefree.learning.mixture import Mixture
from likefree.weighted import effective_size

DEGREE = 4
STRETCH = 1  # The place of the quadratic among the polynomials.
REACH = 3.5
# An average within this many standard errors of zero is ignored.
NOISE = 2.0
LEAST_TILT, MOST_TILT = 0.05, 4.0


@dataclass(frozen=True)
class Ranks:
    """Each parameter's cumulative probability, for weighted simulations; some were `held` out."""

    values: Array
    weights: Array
    held: Array


def hermite(ranks: Array) -> Array:
    """Orthonormal polynomials of the normal scores, along a new last axis."""
    terms = hermevander(np.clip(ndtri(np.clip(ranks, 0, 1)), -REACH, REACH), DEGREE)
    return terms[..., 1:] / np.sqrt([math.factorial(k + 1) for k in range(DEGREE)])


CENTRE = hermite((np.arange(20_000) + 0.5) / 20_000).mean(axis=0)


def departures(ranks: Array, weights: Array) -> Array:
    """Each column's average polynomials, shrunk by the share that noise would explain."""
    means, variances = _averages(ranks, weights)
    noise = NOISE**2 * variances
    return means * (1 - (noise / np.maximum(means**2, noise)) ** 2)


def dispersion(ranks: Ranks) -> Array:
    """The variance of each column's departures, over that of right ranks with these weights.

    It is the posterior mean under Jeffreys's prior, as the departures are only a few.
    """
    squares = _averages(ranks.values, ranks.weights)[0] ** 2
    return np.asarray(effective_size(ranks.weights) * squares.sum(axis=1) / (DEGREE - 2))


def dispersion_between(draws: Array, weights: Array, first: Array) -> Array:
    """Squared differences of the rows `first` from the other weighted draws, over their noise."""
    if first.all() or not first.any():
        return np.ones(draws.shape[1])
    order, ranks = np.argsort(draws, axis=0), np.empty(draws.shape)
    np.put_along_axis(ranks, order, weights[order].cumsum(axis=0) - weights[order] / 2, axis=0)
    (one, noise), (other, more) = (_averages(ranks[own], weights[own]) for own in (first, ~first))
    return np.asarray(np.mean((one - other) ** 2 / (noise + more), axis=1))


def _averages(ranks: Array, weights: Array) -> tuple[Array, Array]:
    """Those of each column's polynomials, and their variances."""
    shares, terms = weights / weights.sum(), hermite(ranks) - CENTRE
    # Heavy weights tend to lie in the tails, which makes more noise than their number suggests.
    variances = np.maximum(np.tensordot(shares**2, terms**2, 1), shares @ shares)
    return np.tensordot(shares, terms, 1), variances


@dataclass(frozen=True)
class Tilt:
    """A factor on the density: 1 plus a tabulated function of each coordinate that needs one."""

    tables: dict[int, tuple[Array, Array]]
    bound: float = MOST_TILT

    def __call__(self, z: Array) -> Array:
        terms = (np.interp(z[:, j], *table) for j, table in self.tables.items())
        return np.clip(sum(terms, np.ones(len(z))), LEAST_TILT, self.bound)


def tilt(mixture: Mixture, ranks: Ranks, draws: Array) -> Tilt:
    """The correction to `mixture`, of which `draws` is a sample."""
    wanted = departures(ranks.values, ranks.weights)
    # Simulations that a fit has seen make it look too wide, so only the others can narrow it.
    held = departures(ranks.values[ranks.held], ranks.weights[ranks.held])
    wanted[:, STRETCH] = np.maximum(wanted[:, STRETCH], held[:, STRETCH])
    columns = np.flatnonzero(wanted.any(axis=1)).tolist()
    if not columns:
        return Tilt({}, 1.0)
    grids, levels = zip(*(_distribution(mixture, j) for j in columns), strict=True)
    own = [np.interp(draws[:, j], *table) for j, *table in zip(columns, grids, levels, strict=True)]
    terms = (hermite(np.column_stack(own)) - CENTRE).reshape(len(draws), -1)
    # Coordinates that move together share one correction; the penalty settles their differences.
    used = wanted[columns].ravel() != 0
    gram = terms[:, used].T @ terms[:, used] / len(draws)
    slopes = np.zeros(len(used))
    slopes[used] = np.linalg.solve(
        0.9 * gram + 0.1 * np.eye(len(gram)), wanted[columns].ravel()[used]
    )
    tables = {
        j: (grid, (hermite(level) - CENTRE) @ slope)
        for j, grid, level, slope in zip(
            columns, grids, levels, slopes.reshape(-1, DEGREE), strict=True
        )
    }
    return Tilt(tables, min(MOST_TILT, 1 + sum(values.max() for _, values in tables.values())))


def _distribution(mixture: Mixture, column: int) -> tuple[Array, Array]:
    """A table of one margin's distribution function."""
    means, sds = mixture.means[:, column], np.sqrt(mixture.covariances[:, column, column])
    grid = np.unique(means + sds * np.linspace(-5, 5, 11 + 300 // len(means))[:, None])
    return grid, ndtr((grid[:, None] - means) / sds) @ mixture.shares
