"""Where to simulate next: the estimated posterior with its likelihood flattened.

A proposal ∝ prior × likelihood^β is wider than the posterior only where the data are informative.
Two defensive shares, a much flatter one and the prior itself, keep the weights bounded and let a
mode that was missed come back (Hesterberg, 1995).
"""

import numpy as np

from likefree.arrays import Array
from likefree.mixture import Mixture, blend

MOST_COMPONENTS = 16
SHARES = np.array([0.8, 0.17, 0.03])
# For a likelihood that may stay level far into the prior's tail, as that of a zero count does.
LEVEL_SHARES = np.array([0.55, 0.15, 0.3])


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


def flatten(posterior: Mixture, shares: Array = SHARES) -> Mixture:
    d = posterior.means.shape[1]
    # The weights' efficiency is about exp(−βd), so many dimensions allow only a small β.
    power = min(0.3, 1.5 / d)
    keep = np.argsort(-posterior.shares)[:MOST_COMPONENTS]
    keep = keep[posterior.shares[keep] > 2e-3]
    main = Mixture(posterior.shares[keep], posterior.means[keep], posterior.covariances[keep])
    prior = Mixture(np.ones(1), np.zeros((1, d)), np.eye(d)[None])
    return blend([temper(main, power), temper(main, power / 6), prior], shares)


def has_settled(new: Mixture, old: Mixture, rng: np.random.Generator) -> bool:
    """Whether two proposals are close, by their Kullback–Leibler divergence."""
    draws = new.draw(200, rng)
    divergence = np.mean(new.log_density(draws) - old.log_density(draws))
    return bool(divergence < 0.08 * new.means.shape[1])
