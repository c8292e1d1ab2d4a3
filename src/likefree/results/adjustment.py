"""Local-linear regression adjustment.

Accepted draws differ from the posterior because their summaries s differ from the observed s₀.
Regressing on s and moving each draw to s₀ removes that to first order (Beaumont, Zhang and
Balding, 2002), and a second regression does the same for the spread (Blum and François, 2010):

    z* = m(s₀) + (z − m(s)) · σ(s₀) / σ(s)

Residuals are leave-one-out ones. Fitted residuals shrink as summaries are added, and would make
the posterior too narrow.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from likefree.arrays import Array
from likefree.errors import InputError
from likefree.learning import FAR_OUTSIDE, Ridge, Whitening, nearest_rows, remoteness
from likefree.running import announce
from likefree.weighted import Weighted, effective_size

if TYPE_CHECKING:
    from likefree.results.posterior import Posterior

_MOST_RESCALING = 4.0
_MOST_SCATTERING = 3.0
_LEAST_NEAREST = 20
# A regression cannot move a parameter with fewer values than this without blurring it.
_LEAST_VALUES_TO_ADJUST = 10


class LocalRegression:
    """Weighted ridge regression on summaries, read at the `target`."""

    def __init__(self, summaries: Array, target: Array, weights: Array) -> None:
        self._whitening, self._weights = Whitening.of_standardised(summaries, weights), weights
        self._rows, self._target = self._whitening(summaries), self._whitening(target)
        # Directions in which the summaries hardly vary would make any target seem far.
        damped = self._whitening.damped(0.01)
        self.extrapolates = remoteness(damped(summaries), damped(target)) > FAR_OUTSIDE

    def adjust(self, draws: Array) -> Array:
        rows, variances, weights = self._rows, self._whitening.variances, self._weights
        location = Ridge.fit(rows, variances, draws, weights)
        residuals = (draws - location.left_out) / (1 - weights)[:, None]  # Out of the mean, too.
        log_squares = np.log(residuals**2 + 0.01 * (weights @ residuals**2) + 1e-300)
        spread = Ridge.fit(rows, variances, log_squares, weights)
        rescaling = np.exp((spread(self._target) - spread(rows)) / 2)
        rescaling = np.clip(rescaling, 1 / _MOST_RESCALING, _MOST_RESCALING)
        # The slopes' own error grows with the target's distance, and belongs in the spread.
        rescaling *= np.sqrt(1 + self._target**2 @ location.shrinkage**2 / effective_size(weights))
        return np.asarray(location(self._target) + residuals * rescaling)


def adjusted(posterior: "Posterior") -> "Posterior":
    """Or the posterior as it is, with a warning that says why a regression cannot be trusted."""

    def refused(reason: str) -> "Posterior":
        record = posterior.record.with_warnings(f"The posterior is not adjusted, because {reason}.")
        return announce(replace(posterior, record=record))

    prior, summaries, distances = posterior.prior, posterior.summaries, posterior.distances
    if summaries is None or posterior.target is None or distances is None:
        raise InputError("adjust() needs summaries, and a whole-sample discrepancy has none")
    weights = kernel_weights(posterior.weights, distances)
    if effective_size(weights) < 10:
        return refused("there are too few effective draws for a regression")
    regression = LocalRegression(summaries, posterior.target, weights)
    if regression.extrapolates:
        return refused("the observed summaries lie far outside the simulated ones")
    z = prior.to_normal(posterior.theta, np.random.default_rng(0))
    moved = regression.adjust(z)
    for name in (p.name for p in posterior.layout.parameters if p.discrete):
        if len(np.unique(posterior.values(name).values)) < _LEAST_VALUES_TO_ADJUST:
            moved[:, prior.coordinates(name)] = z[:, prior.coordinates(name)]
    if _misfits(z, moved, weights, distances):
        inner = np.flatnonzero((distances <= np.median(distances)) & (distances < distances.max()))
        if len(inner) < _LEAST_NEAREST:
            return refused("too few draws are near enough for a line to fit them")
        return adjusted(posterior.subset(inner))
    theta = prior.from_normal(moved)
    weights = weights * prior.allows(theta)
    if weights.sum() < 0.25:
        return refused("the regression moves most draws outside the constraint")
    kept, loss = weights > 0, min(effective_size(weights) / effective_size(posterior.weights), 1)
    return replace(
        posterior,
        theta=theta[kept],
        weights=weights[kept] / weights.sum(),
        summaries=summaries[kept],
        distances=distances[kept],
        effective_size=posterior.effective_size and posterior.effective_size * loss,
        trace=None,
        adjusted=True,
    )


def kernel_weights(weights: Array, distances: Array) -> Array:
    """Epanechnikov weights, unless ties at the tolerance would leave too few draws."""
    reach = distances.max()
    if distances.min() < 0 or not 0 < reach < np.inf:
        return weights
    local = weights * (1 - np.square(distances / reach))
    enough = local.any() and effective_size(local) > 0.4 * effective_size(weights)
    return local / local.sum() if enough else weights


def biased_by_tolerance(draws: Array, weights: Array, distances: Array) -> bool:
    """Whether the draws that came nearest have a mean over one sd from that of them all."""
    rows = _nearest(weights, distances)
    return len(rows) > 0 and _shifted(draws, weights, rows)


def _misfits(draws: Array, moved: Array, weights: Array, distances: Array) -> bool:
    """The nearest draws need the least adjusting, so it must not scatter them or leave them."""
    if not len(rows := _nearest(weights, distances)):
        return False
    before, after = (Weighted(values[rows], weights[rows]).std() for values in (draws, moved))
    return bool((after > _MOST_SCATTERING * before + 1e-6).any()) or _shifted(moved, weights, rows)


def _shifted(draws: Array, weights: Array, rows: Array) -> bool:
    part, whole = Weighted(draws[rows], weights[rows]), Weighted(draws, weights)
    margin = max(1, 5 / np.sqrt(part.ess))  # Wider for few rows, whose mean is noisy.
    return bool((abs(part.mean() - whole.mean()) > margin * whole.std()).any())


def _nearest(weights: Array, distances: Array) -> Array:
    """The nearest twentieth of the draws, or none if they cannot be told from the rest."""
    rows = nearest_rows(distances, max(len(distances) // 20, _LEAST_NEAREST))
    rows = rows[(distances[rows] < distances.max()) & (weights[rows] > 0)]
    return rows if len(rows) >= 5 and len(distances) >= 2 * _LEAST_NEAREST else rows[:0]
