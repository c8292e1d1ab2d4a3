"""Mixtures of Gaussians, fitted to weighted draws."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from likefree.arrays import Array
from likefree.weighted import Weighted

_NUMBERS_IN_CACHE = 2**16


def standard_normal_log_density(points: Array) -> Array:
    squares = np.einsum("ij,ij->i", points, points)
    return np.asarray(-0.5 * (squares + points.shape[1] * np.log(2 * np.pi)))


@dataclass(frozen=True)
class Mixture:
    """Σₖ shares[k] · N(means[k], covariances[k])."""

    shares: Array
    means: Array
    covariances: Array

    @cached_property
    def _roots(self) -> Array:
        return np.linalg.cholesky(self.covariances)

    @cached_property
    def _inverse_roots(self) -> Array:
        return np.linalg.inv(self._roots)

    @cached_property
    def _log_heights(self) -> Array:
        log_volumes = np.log(np.diagonal(self._roots, axis1=1, axis2=2)).sum(axis=1)
        return np.log(self.shares) - log_volumes - 0.5 * self.means.shape[1] * np.log(2 * np.pi)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        components = rng.choice(len(self.shares), size=count, p=self.shares)
        points = rng.standard_normal((count, self.means.shape[1]))
        for k, (mean, root) in enumerate(zip(self.means, self._roots, strict=True)):
            rows = np.flatnonzero(components == k)
            points[rows] = mean + points[rows] @ root.T
        return points

    def log_terms(self, points: Array) -> Array:
        """The logarithm of each term of the density, with shape (components, points)."""
        columns = np.ascontiguousarray(points.T)
        terms = np.empty((len(self.shares), len(points)))
        step = max(64, _NUMBERS_IN_CACHE // max(1, self.means.size))
        for start in range(0, len(points), step):
            white = self._inverse_roots @ (columns[:, start : start + step] - self.means[..., None])
            np.einsum("kdn,kdn->kn", white, white, out=terms[:, start : start + step])
        return np.asarray(self._log_heights[:, None] - 0.5 * terms)

    def log_density(self, points: Array) -> Array:
        terms = self.log_terms(points)
        top = terms.max(axis=0)
        return np.asarray(top + np.log(np.exp(terms - top).sum(axis=0)))


def fit_mixture(
    sample: Weighted, components: int, rng: np.random.Generator, iterations: int = 10
) -> Mixture:
    """Weighted expectation–maximisation from k-means++ seeds.

    Components with few draws behind them widen or vanish, so none collapses onto a point.
    """
    points, weights = sample.values, sample.weights
    variances = np.maximum(np.square(sample.std()), 1e-26)
    membership = _seed_membership(points / np.sqrt(variances), weights, components, rng)
    mixture = _maximise(points, membership * weights, variances)
    for _ in range(iterations if components > 1 else 0):
        terms = mixture.log_terms(points)
        membership = np.exp(terms - terms.max(axis=0))
        mixture = _maximise(points, membership * (weights / membership.sum(axis=0)), variances)
    return mixture


def _seed_membership(
    points: Array, weights: Array, components: int, rng: np.random.Generator
) -> Array:
    squares: list[Array] = []
    chances = weights
    while len(squares) < components and chances.sum() > 0:
        centre = points[rng.choice(len(points), p=chances / chances.sum())]
        squares.append(np.square(points - centre).sum(axis=1))
        chances = weights * np.min(squares, axis=0)
    return np.asarray(np.argmin(squares, axis=0) == np.arange(len(squares))[:, None])


def _maximise(points: Array, masses: Array, variances: Array) -> Mixture:
    dimension = points.shape[1]
    shares = masses.sum(axis=1)
    sizes = shares**2 / np.maximum(np.square(masses).sum(axis=1), 1e-300)
    alive = (sizes > dimension + 2) | (shares == shares.max())
    masses, shares, sizes = masses[alive] / shares[alive, None], shares[alive], sizes[alive]
    means = masses @ points
    centred = np.ascontiguousarray(points.T) - means[..., None]
    covariances = (centred * masses[:, None]) @ centred.transpose(0, 2, 1)
    # Correlations need about as many draws as dimensions before they mean anything.
    doubt = np.clip(np.square((dimension + 1) / sizes), 1e-12, 1)[:, None, None]
    diagonals = np.eye(dimension) * (covariances + doubt**2 * variances)
    return Mixture(shares / shares.sum(), means, (1 - doubt) * covariances + doubt * diagonals)
