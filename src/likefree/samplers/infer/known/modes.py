"""Where the posterior's modes are."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from likefree.arrays import Array
from likefree.learning import Mixture, Peaks, blend, climb
from likefree.samplers.infer.known.terms import Terms, total
from likefree.samplers.proposals import Proposal
from likefree.weighted import Rows

_NOISE_DRAWS, _TO_SEE_BOUNDS = 4, 16
_LEAST_STARTS, _FIRST_STARTS, _MOST_STARTS, _MOST_WAVES = 2, 5, 32, 40
_STEPS_PER_START = 15  # What a climb usually takes.
_SMALL_CHANCE = 0.01
_AS_HIGH = 5.0
_SHARE_FOR_RIDGES = 0.25
_LEAST_RIDGE_POINTS, _MOST_RIDGE_POINTS = 10, 150
_REACHES = (0.1, 0.35)
_APART = 8.0  # Sds. Sampling finds a nearer mode by itself, and a solver's errors make many.


@dataclass(frozen=True)
class Survey(Rows):
    """Draws from the prior with their log-likelihoods, and starts for climbs with theirs.

    `robust` leaves the lowest terms out.
    """

    z: Array
    logs: Array
    starts: Array
    heights: Array
    robust: Array

    @classmethod
    def drawn(cls, terms: Terms, count: int, trimmed: int) -> "Survey":
        prior, rng = terms.runner.model.prior, terms.runner.rng
        z = prior.propose(count, lambda n: rng.standard_normal((n, prior.dimension)))[2]
        with terms.drawing(z, Proposal.prior(prior.dimension)):
            return cls.of(terms, z, trimmed)

    @classmethod
    def of(cls, terms: Terms, z: Array, trimmed: int) -> "Survey":
        """Each output is tried with several draws of the noise's own parameters.

        Bounded noise has no slope to climb, so its terms are left `soft`.
        """
        (count, d), rng = z.shape, terms.runner.rng
        terms.soft |= terms.has_moving_bounds(z[:_TO_SEE_BOUNDS])
        copies = 1 if terms.simulated.all() else _NOISE_DRAWS
        tried = np.where(terms.simulated, z[:, None], rng.standard_normal((count, copies, d)))
        tried[:, 0] = z
        sums = [[total(own), total(own, trimmed)] for own in terms.each(tried.reshape(-1, d))]
        logs, robust = np.split(np.hstack(sums).reshape(-1, copies), 2)
        best = np.arange(count), np.argmax(robust, axis=1)
        return cls(z, logs[:, 0], tried[best], logs[best], robust[best])


def climb_from(
    terms: Terms, z: Array, trimmed: int = 0, spare: int = 0, known: Peaks | None = None
) -> Peaks:
    """It stops when only `spare` simulations are left."""
    functions = partial(terms, trimmed=trimmed), partial(terms.linearise, trimmed=trimmed)
    return climb(*functions, z, terms.smooth, lambda: terms.runner.remaining <= spare, known)


def climb_cost(terms: Terms) -> int:
    return _STEPS_PER_START * (int(terms.simulated.sum()) + 1)


def find_modes(
    terms: Terms, starts: Array, scores: Array, allowance: int, peaks: Peaks | None
) -> tuple[Peaks, float]:
    """Waves of climbs, until so many have reached the top that they would hardly miss a mode.

    Each wave takes the best of the starts that are left, and a few that are not so good.
    Returns their ends with any earlier `peaks`, and the chance that they did miss one.
    """
    spare, cost = terms.runner.remaining - allowance, climb_cost(terms)
    most = int(np.clip(allowance / (3 * cost), _LEAST_STARTS, _MOST_STARTS))
    order = np.argsort(-scores)[: max(np.count_nonzero(scores > -np.inf), 1)]
    waves = [peaks] if peaks else []
    while len(order) and len(waves) < _MOST_WAVES:
        size = min(max(_FIRST_STARTS, sum(map(len, waves)) // 3), most)
        ranks = np.geomspace(1, max(len(order) / 4 - size, 1), size).astype(int) + np.arange(size)
        ranks = ranks[ranks <= len(order)] - 1
        waves.append(climb_from(terms, starts[order[ranks]], 0, spare, peaks))
        peaks, order = Peaks.joined(*waves), np.delete(order, ranks)
        if not len(peaks):
            return peaks, 0.0
        chance = _chance_of_missing(terms, peaks)
        if chance < _SMALL_CHANCE or terms.runner.remaining <= spare + cost:
            break
    assert peaks is not None
    return peaks, chance


def has_new_mode(peaks: Peaks, earlier: Peaks) -> bool:
    """Whether a high one is too far from the `earlier` ones for sampling around those to find."""
    if not (peaks and earlier):
        return bool(peaks)
    high = peaks.distinct(_APART, _AS_HIGH)
    offsets = high.z[:, None] - earlier.distinct().z
    distances = np.einsum("kai,kij,kaj->ka", offsets, high.precisions, offsets)
    return bool((distances.min(axis=1) > _APART**2).any())


def along_ridges(terms: Terms, starts: Array, scores: Array) -> Mixture | None:
    """Short Gaussians that follow the posterior where it is thin and curved."""
    left, sampled = terms.runner.remaining, sum(len(r.z) for r in terms.stored.rounds if r.search)
    # A grown run gives them their share of all its sampling, as one run would.
    spare = int(max((1 - _SHARE_FOR_RIDGES) * left - _SHARE_FOR_RIDGES * sampled, left / 8))
    cost = climb_cost(terms) / 2
    count = int(min((terms.runner.remaining - spare) / cost, _MOST_RIDGE_POINTS))
    if count < _LEAST_RIDGE_POINTS:
        return None
    z = starts[np.argsort(-scores)[:count]]
    peaks = climb(
        terms,
        terms.linearise,
        z,
        terms.smooth,
        lambda: terms.runner.remaining <= spare,
        anchored=True,
    )
    if not len(peaks):
        return None
    return blend([peaks.mixture(reach) for reach in _REACHES], np.ones(2))


def _chance_of_missing(terms: Terms, peaks: Peaks) -> float:
    """Were there one more high mode, as easy to reach as the others: that the climbs miss any."""
    high, modes = peaks.distinct(_APART, _AS_HIGH), 1
    if len(high) > 1:
        # A ridge, or a solver's errors, make peaks with no valley between them.
        distances = np.linalg.norm(high.z[:, None] - high.z, axis=2)
        nearest = np.where(np.tri(len(high), k=-1), distances, np.inf).argmin(axis=1)
        between = (high.z + high.z[nearest])[1:] / 2
        heights = terms(between) - np.sum(between**2, axis=1) / 2
        modes += int(np.sum(heights < high.heights[1:] - _AS_HIGH))
    climbs = np.count_nonzero(peaks.heights > peaks.heights.max() - _AS_HIGH)
    return float((modes + 1) * (modes / (modes + 1)) ** climbs)
