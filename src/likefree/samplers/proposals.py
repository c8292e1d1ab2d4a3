"""Where to simulate next, in the prior's normal coordinates.

Every proposal is a defensive mixture (Hesterberg, 1995): beside its main part it has wider ones,
which keep the importance weights bounded and let a mode that was missed come back.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from likefree.arrays import Array
from likefree.learning import Mixture, blend, fit_mixture, standard_normal_log_density
from likefree.prior import Prior
from likefree.weighted import Weighted, effective_size, systematic_indices

_MOST_COMPONENTS = 8
_DRAWS_PER_COMPONENT_AND_DIMENSION = 25
_MOST_DRAWS_TO_FIT = 2000
_MOST_TEMPERED_COMPONENTS = 16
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

    @classmethod
    def defensive(cls, dimension: int, fitted: Array, *parts: tuple[float, Mixture]) -> "Proposal":
        """Mixtures with their shares. The prior gets any share that they leave."""
        shares, mixtures = zip(*parts, strict=True)
        prior = Mixture(np.ones(1), np.zeros((1, len(fitted))), np.eye(len(fitted))[None])
        return cls(
            dimension, fitted, blend([*mixtures, prior], np.array([*shares, 1 - sum(shares)]))
        )

    @classmethod
    def of(cls, dimension: int, fitted: Array, *mixture: Array) -> "Proposal":
        """From its `arrays`."""
        return cls(dimension, fitted, Mixture(*mixture) if mixture else None)

    @classmethod
    def pooled(cls, sources: Sequence[tuple[int, "Proposal"]]) -> "Proposal":
        """The density of so many draws from each."""
        parts = {id(proposal): proposal for _, proposal in sources}
        fitted = np.unique(np.concatenate([part.fitted for part in parts.values()]))
        if len(parts) == 1 or not len(fitted):
            return sources[0][1]
        counts = np.array([sum(n for n, own in sources if own is part) for part in parts.values()])
        mixture = blend([part.on(fitted) for part in parts.values()], counts / counts.sum())
        return cls(sources[0][1].dimension, fitted, mixture)

    @property
    def arrays(self) -> list[Array]:
        own = self.mixture
        return [self.fitted, *((own.shares, own.means, own.covariances) if own else ())]

    def on(self, coordinates: Array) -> Mixture:
        """The density in these coordinates, which are in order and include the fitted ones."""
        own, places = self.mixture, np.searchsorted(coordinates, self.fitted)
        shares = own.shares if own else np.ones(1)
        means = np.zeros((len(shares), len(coordinates)))
        covariances = np.tile(np.eye(len(coordinates)), (len(shares), 1, 1))
        if own:
            means[:, places], covariances[:, places[:, None], places] = own.means, own.covariances
        return Mixture(shares, means, covariances)

    def resembles(self, other: "Proposal", rng: np.random.Generator) -> bool:
        """Whether their Kullback–Leibler divergence is small."""
        if not (self.mixture and other.mixture and np.array_equal(self.fitted, other.fitted)):
            return False
        draws = self.mixture.draw(200, rng)
        divergence = np.mean(self.mixture.log_density(draws) - other.mixture.log_density(draws))
        return bool(divergence < 0.08 * len(self.fitted))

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
    """Local Gaussians, widened, and one much wider one.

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
    parts = (0.92, local.widened(widening)), (0.08, whole.widened(widening**3))
    return Proposal.defensive(z.shape[1], fitted, *parts)


def estimate_proposal(z: Array, prior: Prior, rng: np.random.Generator) -> Proposal | None:
    """The one that drew `z`, or None if the draws are too few to tell.

    Its size is chosen by Akaike's criterion. Draws that the prior's constraint refused are imputed
    from the estimate (stochastic EM), or the density would fall off towards the constraint's edge.
    """
    z = z[:: 1 + len(z) // (4 * _MOST_DRAWS_TO_FIT)]
    if len(z) < _DRAWS_PER_COMPONENT_AND_DIMENSION:
        return None
    fitted = _informed_coordinates(Weighted(z))
    if not (d := len(fitted)):
        return Proposal.prior(z.shape[1])

    def fit(z: Array, components: int) -> Proposal:
        mixture = fit_mixture(Weighted(z[:, fitted]), components, rng, 60)
        return Proposal.defensive(z.shape[1], fitted, (0.99, mixture))

    def criterion(components: int) -> float:
        return float(fit(z, components).log_ratio(z).sum() - components * (d + 1) * (d + 2) / 2)

    sizes = (1, 2, 3, 4, 6, 8, 12, 16)
    components = max((k for k in sizes if k == 1 or 10 * k * (d + 1) <= len(z)), key=criterion)
    proposal = fit(z, components)
    for _ in range(10 * prior.constrained):
        trial = proposal.draw(len(z), rng)
        allowed = prior.allows(prior.from_normal(trial))
        trial = proposal.draw(int(len(z) / max(allowed.mean(), 0.1)), rng)
        proposal = fit(np.vstack([z, trial[~prior.allows(prior.from_normal(trial))]]), components)
    return proposal


def tempered_proposal(posterior: Mixture, fitted: Array, dimension: int) -> Proposal:
    """Prior × likelihood^β, which is wider than the posterior only where the data inform it."""
    # The weights' efficiency is about exp(−βd), so many dimensions allow only a small β.
    power = min(0.3, 1.5 / len(fitted))
    keep = np.argsort(-posterior.shares)[:_MOST_TEMPERED_COMPONENTS]
    keep = keep[posterior.shares[keep] > 2e-3]
    main = Mixture(posterior.shares[keep], posterior.means[keep], posterior.covariances[keep])
    parts = (0.8, temper(main, power)), (0.17, temper(main, power / 6))
    return Proposal.defensive(dimension, fitted, *parts)


def temper(mixture: Mixture, power: float) -> Mixture:
    """Raise each component's ratio to the N(0, I) prior to `power`."""
    variances, axes = np.linalg.eigh(mixture.covariances)
    variances = np.maximum(variances, 1e-13 * variances[:, -1:])
    wider = np.maximum(1 / (1 - power + power / variances), variances)
    pull = np.minimum(power * wider / variances, 1.0)
    means = np.einsum("kij,kj->ki", axes, pull * np.einsum("ki,kij->kj", mixture.means, axes))
    # Light and wide components need more than their share of simulations to be learned.
    shares = mixture.shares**0.7 * np.exp(0.5 * np.log(wider).mean(axis=1))
    return Mixture(shares / shares.sum(), means, (axes * wider[:, None, :]) @ axes.mT)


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
