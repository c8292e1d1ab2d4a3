"""The observed values that no parameter makes plausible, given the others.

Wild values drag a fit towards them and hide behind the scale that they inflate. So the search
starts from a fit that trims the least likely values, and takes back those that the rest predict
(the forward search of Atkinson and Riani, 2000). Plausible means by the noise's own tails.
"""

import numpy as np

from likefree.arrays import Array
from likefree.learning import Mixture, Peaks, fit_draws
from likefree.samplers.infer.known.modes import climb_from
from likefree.samplers.infer.known.terms import Terms
from likefree.samplers.proposals import Proposal
from likefree.weighted import normalised

_LEVEL = 0.004  # The chance of finding one in clean data.
_MOST_PASSES = 8
_DRAWS = 400


def implausible(terms: Terms, starts: Array, trimmed: int, record: float) -> tuple[Array, Array]:
    """Up to `trimmed` places of a complete row, and where the likelihood of the rest peaks.

    `record` is the greatest log posterior that all the values together reach.
    """
    every, limit = terms.kept, _LEVEL / terms.kept.sum()
    spare = terms.runner.remaining // 2
    peaks = climb_from(terms, starts, trimmed, spare)
    if not len(peaks) or terms.runner.stopped:
        return np.empty(0, dtype=int), starts[:0]
    z = peaks.z[[peaks.heights.argmax()]]
    chances = np.where(every, _chances(terms, z, np.ones(1)), np.inf)
    out = np.argsort(chances)[:trimmed]
    out = out[chances[out] < limit]
    for _ in range(_MOST_PASSES):
        terms.kept = every & ~np.isin(np.arange(len(every)), out)
        if not len(out) or not len(peak := climb_from(terms, z, 0, spare)):
            break
        z = peak.z
        # The fit itself is enough to take a value back, and costs no simulations.
        back = _chances(terms, z, np.ones(1))[out] > limit
        if not back.any():
            back = _predicted(terms, peak, min(_DRAWS, terms.runner.remaining // 6))[out] > limit
        if not back.any():
            break
        out = out[~back]
    # The chances rest on a smooth peak, which not all noise has. So keeping must cost much, too.
    rest = next(terms.each(z))
    cost = rest.sum() - np.sum(z**2) / 2 + len(out) * np.median(rest) - record
    terms.kept = every
    return np.sort(out) if cost > -np.log(limit) / 2 * len(out) else out[:0], z


def within_bounds(terms: Terms, near: Mixture) -> tuple[Mixture, Array]:
    """From a fit with soft terms to where the fewest values lie beyond the noise's bounds.

    It is the cross-entropy method. Returns a density there, and a mask of those kept values.
    """
    runner, d = terms.runner, near.means.shape[1]
    z, beyond, best = np.empty((0, d)), np.empty((0, terms.kept.sum()), bool), 10 * d
    for _ in range(_MOST_PASSES):
        new = near.draw(min(8 * best, runner.remaining // 12) + 2, runner.rng)
        z, beyond = np.vstack([z, new]), np.vstack([beyond, *map(np.isinf, terms.each(new))])
        counts = beyond.sum(axis=1)
        limit = np.sort(counts)[min(best, len(z) // 4)]
        near = fit_draws(
            z[counts <= limit], np.ones(np.sum(counts <= limit)), runner.rng, 4
        ).widened(1.3)
        if not limit:
            break
    return near, beyond[counts.argmin()]


def _predicted(terms: Terms, peak: Peaks, count: int) -> Array:
    """The chances under the posterior of the kept values, from draws that reach into its tails."""
    d, laplace = peak.z.shape[1], peak.mixture()
    parts = (0.6, laplace.widened(1.2)), (0.35, laplace.widened(1 + 6 / np.sqrt(d)))
    proposal = Proposal.defensive(d, np.arange(d), *parts)
    z = np.vstack([peak.z, proposal.draw(count, terms.runner.rng)])
    logs = terms(z) - proposal.log_ratio(z)
    if logs.max() == -np.inf:
        return np.ones(len(terms.kept))
    return _chances(terms, z[logs > -np.inf], normalised(logs[logs > -np.inf]))


def _chances(terms: Terms, z: Array, weights: Array) -> Array:
    """For each place, the chance of a value as far out on either side."""
    below, above = terms.tails(z)
    return np.asarray(2 * np.minimum(weights @ below, weights @ above))
