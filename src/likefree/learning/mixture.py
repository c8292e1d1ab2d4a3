"""Mixtures of Gaussians, fitted to weighted draws."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from likefree.arrays import Array
from likefree.weighted import Weighted, effective_size, moments, systematic_indices

_NUMBERS_IN_CACHE = 2**16
LOG_2PI = float(np.log(2 * np.pi))


def log_sum(terms: Array) -> Array:
    """log Σ exp over the first axis; several times faster than SciPy's on small arrays."""
    top = terms.max(axis=0)
    return top + np.log(np.exp(np.maximum(terms - top, -700.0)).sum(axis=0))


def standard_normal_log_density(points: Array) -> Array:
    squares = np.einsum("ij,ij->i", points, points)
    return np.asarray(-0.5 * (squares + points.shape[1] * LOG_2PI))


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
    def _log_volumes(self) -> Array:
        return np.log(np.diagonal(self._roots, axis1=1, axis2=2)).sum(axis=1)

    @cached_property
    def _log_factors(self) -> Array:
        return np.asarray(np.log(self.shares) - 0.5 * self.means.shape[1] * LOG_2PI)[:, None]

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        components = rng.choice(len(self.shares), size=count, p=self.shares)
        points = rng.standard_normal((count, self.means.shape[1]))
        for k, (mean, root) in enumerate(zip(self.means, self._roots, strict=True)):
            rows = np.flatnonzero(components == k)
            points[rows] = mean + points.take(rows, 0) @ root.T
        return points

    def near(self, points: Array, novelty: float, rng: np.random.Generator) -> Array:
        """Moves that leave the mixture unchanged, and renew `novelty` of a component's sd."""
        terms = self.log_terms(points)
        components = np.argmax(terms + rng.gumbel(size=terms.shape), axis=0)
        moved = rng.standard_normal(points.shape)
        for k, (mean, root) in enumerate(zip(self.means, self._roots, strict=True)):
            rows = np.flatnonzero(components == k)
            kept = np.sqrt(1 - novelty**2) * (points[rows] - mean)
            moved[rows] = mean + kept + novelty * moved[rows] @ root.T
        return moved

    def log_terms(self, points: Array) -> Array:
        """The logarithm of each term of the density, with shape (components, points)."""
        columns = np.ascontiguousarray(points.T)
        step = max(64, _NUMBERS_IN_CACHE // max(1, self.means.size))
        if len(points) <= step:
            return self.log_kernels(columns - self.means[..., None]) + self._log_factors
        terms = np.empty((len(self.shares), len(points)))
        for start in range(0, len(points), step):
            offsets = columns[:, start : start + step] - self.means[..., None]
            terms[:, start : start + step] = self.log_kernels(offsets)
        return terms + self._log_factors

    def log_kernels(self, offsets: Array) -> Array:
        """Each component's log density, less its constant, at offsets (components, d, points)."""
        white = self._inverse_roots @ offsets
        return -self._log_volumes[:, None] - 0.5 * np.einsum("kdn,kdn->kn", white, white)

    def log_density(self, points: Array) -> Array:
        return log_sum(self.log_terms(points))

    def widened(self, factor: float) -> "Mixture":
        return Mixture(self.shares, self.means, factor * self.covariances)


def blend(parts: list[Mixture], shares: Array) -> Mixture:
    """One mixture of several, without the components that are too light to matter."""
    weights = np.concatenate([s * part.shares for s, part in zip(shares, parts, strict=True)])
    keep = weights > 1e-5 * weights.max()
    means = np.concatenate([part.means for part in parts])
    covariances = np.concatenate([part.covariances for part in parts])
    return Mixture(weights[keep] / weights[keep].sum(), means[keep], covariances[keep])


class Fitter:
    """Weighted EM on one set of points, for any number of components.

    A Gaussian's log density is linear in (1, x, xxᵀ). With those products stored, each E step and
    each M step is one matrix product. `floor` is added to each column's variance.
    """

    def __init__(self, points: Array, weights: Array, floor: Array | float = 0.0) -> None:
        self.points, self.size = points, effective_size(weights)
        self.weights = weights * self.size / weights.sum()
        self.centre, covariance = moments(points, weights)
        # Correlations need about as many draws as dimensions before they mean anything.
        doubt = np.clip(((len(covariance) + 1) / self.size) ** 4, 1e-9, 1)
        variances = doubt * np.diag(covariance) + floor + 1e-26
        self.covariance = (1 - doubt) * covariance + np.diag(variances)
        self.root = np.linalg.cholesky(self.covariance)
        self.white = np.linalg.inv(self.root) @ (points - self.centre).T
        self.pairs = np.triu_indices(len(covariance))
        self._halves = np.where(self.pairs[0] == self.pairs[1], -0.5, -1.0)
        self._jitter = 1e-6 * np.eye(len(covariance))
        # Where each entry of a matrix of second moments is among the `products`.
        self._places = np.empty(covariance.shape, int)
        self._places[self.pairs] = 1 + len(covariance) + np.arange(len(self._halves))
        self._places[self.pairs[::-1]] = self._places[self.pairs]

    @cached_property
    def products(self) -> Array:
        d, n = self.white.shape
        products = np.empty((1 + d + len(self.pairs[0]), n))
        products[0], products[1 : 1 + d] = 1.0, self.white
        row = 1 + d
        for i in range(d):
            np.multiply(self.white[i], self.white[i:], out=products[row : row + d - i])
            row += d - i
        return products

    def fit(self, components: int, steps: int, rng: np.random.Generator) -> Mixture:
        if components == 1:
            return Mixture(np.ones(1), self.centre[None], self.covariance[None])
        return self._improve(self._seed(components, rng), steps)

    def refit(self, start: Mixture, steps: int) -> Mixture:
        if len(start.shares) == 1:
            return Mixture(np.ones(1), self.centre[None], self.covariance[None])
        terms = start.log_terms(self.points)
        return self._improve(np.exp(np.maximum(terms - log_sum(terms), -50.0)), steps)

    def _seed(self, components: int, rng: np.random.Generator) -> Array:
        """Starting responsibilities, by k-means++ on a weighted subsample."""
        pool = self.white[:, systematic_indices(self.weights, 20 * components, rng)]
        centres: list[Array] = []
        gaps = np.ones(pool.shape[1])
        while len(centres) < components and gaps.any():
            totals = np.cumsum(gaps)
            centres.append(pool[:, np.searchsorted(totals, rng.random() * totals[-1])])
            new = np.linalg.norm(pool - centres[-1][:, None], axis=0)
            gaps = np.minimum(gaps, new) if len(centres) > 1 else new
        chosen = np.array(centres)
        closeness = chosen @ self.white - 0.5 * np.vecdot(chosen, chosen)[:, None]
        return (closeness == closeness.max(axis=0)).astype(float)

    def _improve(self, responsibilities: Array, steps: int) -> Mixture:
        previous = -np.inf
        for _ in range(steps):
            terms = self._log_terms(*self._maximise(responsibilities))
            top = terms.max(axis=0)
            terms -= top
            responsibilities = np.exp(np.maximum(terms, -50.0, out=terms), out=terms)
            total = responsibilities.sum(axis=0)
            responsibilities /= total
            score = self.weights @ (top + np.log(total))
            if abs(score - previous) < 0.2:
                break
            previous = score
        weights, means, covariances = self._maximise(responsibilities)
        return Mixture(
            weights, self.centre + means @ self.root.T, self.root @ covariances @ self.root.T
        )

    def _maximise(self, responsibilities: Array) -> tuple[Array, Array, Array]:
        """Overwrites the `responsibilities`."""
        d = len(self.centre)
        weighted = np.multiply(responsibilities, self.weights, out=responsibilities)
        sums = weighted @ self.products.T
        counts = sums[:, 0] ** 2 / (np.einsum("kn,kn->k", weighted, weighted) + 1e-300)
        if counts.min() < 3:
            alive = counts >= min(3.0, counts.max())
            sums, counts = sums[alive], counts[alive]
        mass, counts, averages = sums[:, 0], counts[:, None, None], sums / sums[:, :1]
        means = averages[:, 1 : 1 + d]
        covariances = averages.take(self._places, 1) - means[:, :, None] * means[:, None, :]
        shares = mass / mass.sum()
        # One imaginary point of the average shape keeps small components from collapsing.
        pooled = (shares @ covariances.reshape(len(mass), -1)).reshape(d, d)
        return shares, means, (counts * covariances + pooled) / (counts + 1) + self._jitter

    def _log_terms(self, weights: Array, means: Array, covariances: Array) -> Array:
        precisions = np.linalg.inv(covariances)
        linear = (precisions @ means[:, :, None])[:, :, 0]
        constant = np.log(weights) - 0.5 * (
            np.linalg.slogdet(covariances)[1] + (linear * means).sum(axis=1)
        )
        square = precisions[:, *self.pairs] * self._halves
        return np.concatenate([constant[:, None], linear, square], axis=1) @ self.products


def fit_mixture(
    sample: Weighted, components: int, rng: np.random.Generator, iterations: int = 10
) -> Mixture:
    """Components with few draws behind them widen or vanish, so none collapses onto a point."""
    return Fitter(sample.values, sample.weights).fit(components, iterations, rng)
