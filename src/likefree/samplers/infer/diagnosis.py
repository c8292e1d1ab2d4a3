"""What a run can tell of its own posterior, with no further simulations."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from likefree.arrays import Array
from likefree.learning import Ranks, standard_normal_log_density as log_prior
from likefree.samplers.importance import Stage
from likefree.samplers.infer.focus import Focus
from likefree.samplers.infer.rounds import State
from likefree.weighted import Weighted, effective_size, moments

# What the truths' normal scores must show beyond so many standard errors.
_STANDARD_ERRORS = 2.5
_MOST_SHIFT, _MOST_VARIANCE, _MOST_LIKELIHOOD_SHIFT = 0.6, 1.8, 0.35
_MOST_DISAGREEMENT = 1.5
_LEAST_POWER = 0.5  # A likelihood that needs it holds as much error as information.
_EARLIER = 0.75  # Of the simulations.
_WORTH_MORE, _FAR_FROM_SETTLED = 1.3, 2.5

_MISCALIBRATED = (
    "This posterior may be shifted or too narrow: for held-out simulations like the observed data, "
    "the true parameters often lay in its tails. Use more simulations or a summary of your own, "
    "and test the result with lf.calibrate."
)
_MISSED = (
    "The data hold information that this posterior did not capture, so it may be too wide or "
    "shifted; use more simulations, or give the model a summary that holds it."
)
_STILL_NARROWING = (
    "The posterior was still narrowing fast when the budget ended, so it may be far too wide; use "
    "more simulations."
)


@dataclass(frozen=True)
class Diagnosis:
    """`narrowing` is how many times wider the posterior was before the last simulations."""

    structure: str
    calibrated: bool
    missed_information: bool
    narrowing: float

    @property
    def warnings(self) -> list[str]:
        faults = not self.calibrated, self.missed_information, self.narrowing > _FAR_FROM_SETTLED
        messages = _MISCALIBRATED, _MISSED, _STILL_NARROWING
        return [message for message, fault in zip(messages, faults, strict=True) if fault]

    def to_dict(self) -> dict[str, Any]:
        more = "may well" if self.narrowing > _WORTH_MORE else "would hardly"
        summary = f"Learned from {self.structure}. More simulations {more} narrow it."
        return vars(self) | {"summary": summary}


def diagnose(state: State, focus: Focus, recent: Stage, rng: np.random.Generator) -> Diagnosis:
    """Of a state with a final fit, and a late stage of its simulations."""
    fit, verdict, observer = state.fit, state.verdict, state.observer
    assert fit is not None
    structures = observer.structures(state.last_round or recent)
    structure = _in_words(structures, int(observer.kept.sum()))
    if verdict is None:
        # Features see a long series of unlike positions only through the means of its blocks.
        missed = any(table.blurs for table in observer.features.tables)
        missed = missed and any(kind is None for kind, _ in structures)
        return Diagnosis(structure, is_calibrated(fit.ranks), missed, _of_fits(state, focus, rng))
    missed, particles = misses_information(verdict.likelihood_ranks), verdict.particles
    missed |= bool(particles) and verdict.power <= _LEAST_POWER
    if particles and particles.share < 1:
        missed |= _disagree(particles.z, Weighted(fit.mixture.draw(2000, rng)))
    ranks = verdict.ranks if particles and particles.share >= 0.5 else fit.ranks
    narrowed = 1.0 if particles else _of_fits(state, focus, rng)
    if particles and (final := state.surrogate) and final.earlier:
        some = particles.z.resample(256, rng)
        narrowed = narrowing(final.earlier[-1].log_posterior(some), final.log_posterior(some))
    return Diagnosis(structure, is_calibrated(ranks, verdict.likelihood_ranks), missed, narrowed)


def _of_fits(state: State, focus: Focus, rng: np.random.Generator) -> float:
    """The narrowing from the fit to most of the simulations, to the last."""
    # The final fit to a discrete parameter is narrower by design.
    fits = state.earlier[: -1 if focus.prior.layout.discrete.any() else None]
    before = [own for own in fits if own[0] <= _EARLIER * fits[-1][0]]
    if not before:
        return 1.0
    (_, were_learned, earlier), (_, learned, final) = before[-1], fits[-1]
    z = rng.standard_normal((300, state.pool.z.shape[1]))
    z[:, learned] = final.draw(len(z), rng)
    logs = earlier.log_density(z[:, were_learned]) - log_prior(z[:, were_learned])
    logs, own = logs + log_prior(z[:, learned]), final.log_density(z[:, learned])
    # On a plateau the densities' ripples are unrelated, but their divergence bounds the change.
    ratios = np.geomspace(1, 10, 50)
    bound = np.interp(np.median(own - logs), np.log(ratios) - 0.23 * (1 - ratios**-2), ratios)
    return min(narrowing(logs, own), float(bound))


def narrowing(earlier: Array, final: Array) -> float:
    """From two log densities at draws of the final one. For normal ones it is their sds' ratio."""
    finite = np.isfinite(earlier) & np.isfinite(final)
    earlier, final = earlier[finite], final[finite]
    bulk = final >= np.quantile(final, 0.1) if len(final) > 20 else []
    if not len(bulk) or np.ptp(final[bulk]) == 0:
        return 1.0
    return float(np.clip(np.polyfit(final[bulk], earlier[bulk], 1)[0], 0.01, 1) ** -0.5)


def is_calibrated(ranks: Ranks | None, likelihood_ranks: Ranks | None = None) -> bool:
    """Whether the held-out truths show no gross shift or overconfidence."""
    if likelihood_ranks and (-_surely(likelihood_ranks, -1) > _MOST_LIKELIHOOD_SHIFT).any():
        return False
    if ranks is None:
        return True
    shift = np.maximum(_surely(ranks, 1), -_surely(ranks, -1))
    return bool((shift < _MOST_SHIFT).all() and (_surely(ranks, 1, 2) < _MOST_VARIANCE).all())


def misses_information(likelihood_ranks: Ranks) -> bool:
    return bool((_surely(likelihood_ranks, 1) > _MOST_LIKELIHOOD_SHIFT).any())


def _disagree(first: Weighted, second: Weighted) -> bool:
    """Whether two posteriors that both earned a share cannot both be near the truth."""
    narrower = np.minimum(first.std(), second.std()) + 1e-300
    return bool((np.abs(first.mean() - second.mean()) > _MOST_DISAGREEMENT * narrower).any())


def _in_words(structures: list[tuple[str | None, int]], summaries: int) -> str:
    """From each table's kind and width."""

    def words(kind: str | None, width: int) -> str:
        if kind == "sample":
            return "independent values" if width == 1 else f"independent rows of {width} values"
        if kind == "series":
            return "a series" if width == 1 else f"a series in {width} columns"
        return "strata" if kind else "values that differ by position"

    found = dict.fromkeys(words(*structure) for structure in structures)
    return " and ".join(found) or f"{summaries:,} summar{'y' if summaries == 1 else 'ies'}"


def _surely(ranks: Ranks, side: int, power: int = 1) -> Array:
    """A lower (`side` 1) or upper (−1) confidence limit for a moment of the normal scores."""
    weights = ranks.weights[ranks.held]
    if len(weights) < 5:
        return np.zeros(ranks.values.shape[1])
    scores = ndtri(np.clip(ranks.values[ranks.held], 5e-4, 1 - 5e-4)) ** power
    means, covariance = moments(scores, weights)
    errors = np.sqrt(np.maximum(np.diag(covariance), power) / effective_size(weights))
    return means - side * _STANDARD_ERRORS * errors
