"""Proposals fitted to a weighted population, in the prior's normal coordinates."""

from dataclasses import dataclass

import numpy as np

from likefree.arrays import Array
from likefree.mixture import Mixture, fit_mixture, standard_normal_log_density
from likefree.weighted import Weighted, effective_size, systematic_indices

_MOST_COMPONENTS = 8
_DRAWS_PER_COMPONENT_AND_DIMENSION = 25
_MOST_DRAWS_TO_FIT = 2000
_WIDE_SHARE = 0.08
# With this few coordinates, fitting one that the data say nothing about costs little.
_ALWAYS_FITTED = 4


@dataclass(frozen=True)
class Proposal:
    """A mixture for the coordinates `fitted`, and the prior for the others."""

    dimension: int
    fitted: Array
    mixture: Mixture | None = None

    @classmethod
    def prior(cls, dimension: int) -> "Proposal":
        return cls(dimension, np.empty(0, dtype=int))

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        if self.mixture is not None and len(self.fitted) == self.dimension:
            return self.mixture.draw(count, rng)
        z = rng.standard_normal((count, self.dimension))
        if self.mixture is not None:
            z[:, self.fitted] = self.mixture.draw(count, rng)
        return z

    def log_ratio(self, z: Array) -> Array:
        """The logarithm of this density over the prior's."""
        if self.mixture is None:
            return np.zeros(len(z))
        points = z[:, self.fitted]
        return np.asarray(self.mixture.log_density(points) - standard_normal_log_density(points))


def fit_proposal(z: Array, weights: Array, rng: np.random.Generator, early: int = 1) -> Proposal:
    """Local Gaussians, widened, and one much wider one that keeps the weights bounded.

    The first `early` components are fitted on a third of the usual number of draws.
    """
    while effective_size(weights) < 0.15 * len(weights):
        weights = np.sqrt(np.maximum(weights, 1e-300))  # A few heavy draws would hide the shape.
    rows = np.arange(len(z))
    if len(z) > _MOST_DRAWS_TO_FIT:
        rows, weights = np.unique(
            systematic_indices(weights, _MOST_DRAWS_TO_FIT, rng), return_counts=True
        )
    sample = Weighted(z[rows], weights)
    fitted = _informed_coordinates(sample)
    if not len(fitted) or sample.ess < 3:
        return Proposal.prior(z.shape[1])
    sample = Weighted(sample.values[:, fitted], sample.weights)
    affordable = sample.ess / (_DRAWS_PER_COMPONENT_AND_DIMENSION * (len(fitted) + 1))
    components = max(affordable, min(3 * affordable, early), 1)
    local = fit_mixture(sample, min(int(components), _MOST_COMPONENTS), rng)
    whole = fit_mixture(sample, 1, rng)
    # Widening costs a factor in every dimension, so there is less of it in many.
    widening = 1 + min(1.0, 1.2 / np.sqrt(len(fitted)))
    mixture = Mixture(
        np.append((1 - _WIDE_SHARE) * local.shares, _WIDE_SHARE),
        np.concatenate([local.means, whole.means]),
        np.concatenate([widening * local.covariances, widening**3 * whole.covariances]),
    )
    return Proposal(z.shape[1], fitted, mixture)


def _informed_coordinates(sample: Weighted) -> Array:
    """Those that differ from the prior. Fitting hundreds of others would only fit their noise."""
    dimension = sample.values.shape[1]
    if dimension <= _ALWAYS_FITTED:
        return np.arange(dimension)
    limit = (np.sqrt(2 * np.log(dimension)) + 1) / np.sqrt(sample.ess)
    spreads = np.maximum(sample.std(), 1e-300)
    informed = (np.abs(sample.mean()) > limit) | (np.abs(np.log(spreads)) * np.sqrt(2) > limit)
    # A coordinate must gain more (in nats) than its covariances with the others cost in noise.
    # Fitted noise also favours the particles that it came from, which biases their weights.
    gains = (sample.mean() ** 2 + spreads**2 - 1) / 2 - np.log(spreads)
    ranks = np.argsort(np.argsort(-gains))
    informed &= gains > 2 * ranks / sample.ess
    standard = (sample.values - sample.mean()) / spreads
    correlations = (standard[:, informed].T * sample.weights) @ standard
    return np.flatnonzero(informed | (np.abs(correlations) > 1.3 * limit).any(axis=0))
