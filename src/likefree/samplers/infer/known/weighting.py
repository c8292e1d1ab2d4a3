"""Adaptive importance sampling, which starts from Laplace's approximation at every mode.

Proposals are fitted to the draws of all rounds, with the largest weights clipped while they are
few (Koblents and Míguez, 2015). The result uses only the last rounds, each weighted by its own
proposal, which was fixed before its draws were seen. So their effective size is an honest one.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from likefree.arrays import Array
from likefree.learning import Mixture, Ridge, Whitening, blend, fit_draws, products
from likefree.samplers.importance import Pool, Stage
from likefree.samplers.infer.known.modes import has_new_mode
from likefree.samplers.infer.known.search import Search
from likefree.samplers.infer.known.terms import Terms
from likefree.samplers.proposals import Proposal
from likefree.weighted import effective_size, moments, normalised

_LEAST_ROUNDS, _MOST_ROUNDS = 3, 100
_LEAST_ESS = 100
_FAR_BELOW = 6
_LONG_AXES, _STRETCHES = 2, (1.2, 1.4, 2.4)
_POINTS, _BENT_COMPONENTS = 2000, 12
_HEAVY_TAIL = 0.7  # Beyond this Pareto shape, estimates are unreliable (Vehtari et al., 2024).


@dataclass(frozen=True)
class Sample:
    z: Array
    weights: Array
    ess: float
    tail: float
    history: tuple[dict[str, float], ...] = ()

    @property
    def converged(self) -> bool:
        return self.ess >= _LEAST_ESS and self.tail < _HEAVY_TAIL


def sample(
    terms: Terms,
    search: Search,
    z: Array,
    logs: Array,
    goal: int,
    ridges: Callable[[], Mixture | None],
) -> Sample | None:
    """From the prior's draws `z` to an effective size of `goal`. None if all are impossible.

    Stored rounds come first. Those that knew nothing of a mode only shape the proposals.
    """
    runner, d, laplace = terms.runner, z.shape[1], search.start
    pool, stored = Pool.empty(d, 1), []
    for earlier in terms.stored.rounds:
        if earlier.search and has_new_mode(search.peaks, Search.of(earlier.search).peaks):
            pool = pool.add(_possible(earlier.z, terms(earlier.z)), earlier.proposal)
        elif earlier.search:
            stored.append(earlier)
    available = runner.remaining + sum(len(earlier.z) for earlier in stored)
    size = max(min(available // 8, max(goal // 3, 25 * d)), 8)
    least, widening = min(20 + 20 * d, max(size // 3, 2 * d + 2)), 1 + 0.6 / np.sqrt(d)
    proposal, best, rate, bent = Proposal.prior(d), laplace, 0.0, None
    rounds, history, latest, fell = [], [], laplace, False
    for number in range(_MOST_ROUNDS + len(stored)):
        stage = _possible(z, logs)
        pool = pool.add(stage, proposal)
        rounds.append((stage.z, stage.values[:, 0] - proposal.log_ratio(stage.z)))
        if number and (own := _size(rounds[-1][1]) / len(z)) > rate:
            best, rate = latest, own
        rate *= 0.9  # One lucky round must not rule for ever.
        # Most draws fall off a curved ridge, which a fit to the others would never follow.
        fell |= bool(number == 1 and np.median(logs) < logs.max() - _FAR_BELOW - d)
        if number < len(stored):
            z, proposal = stored[number].z, stored[number].proposal
            logs = terms(z)
            continue
        result = _best_suffix(rounds, len(stored))
        if result:
            history.append({"simulations": runner.simulations, "ess": result.ess})
        enough = result and result.ess >= goal and result.converged and number >= _LEAST_ROUNDS
        if enough or not runner.remaining:
            break
        latest = laplace
        found = (search.ridges or ridges()) if fell and laplace else None
        if found and laplace:
            search.ridges = found
            latest = best = laplace = blend([found, laplace], np.array([0.8, 0.2]))
        fell = False
        if (number > bool(found) or laplace is None) and len(pool) > d + 1:
            weights = _clipped(pool, least)
            latest = fit_draws(pool.z, weights, runner.rng)
            bent = _bent(pool.z, weights, runner.rng) if d > 1 else None
        if latest is not None:
            parts = [(0.35, latest.widened(widening)), (0.08, latest.widened(widening**5))]
            parts += [(0.35, bent or latest.widened(widening))]
            parts += [(0.15, (best or latest).widened(widening))]
            parts += [(0.06, (laplace or latest).widened(widening**3))]
            proposal = Proposal.defensive(d, np.arange(d), *parts)
        if not runner.remaining:
            break
        z = proposal.draw(min(size, runner.remaining), runner.rng)
        with terms.drawing(z, proposal, search.notes):
            logs = terms(z)
    if result is None:
        return None
    if result.converged:
        return Sample(result.z, result.weights, result.ess, result.tail, tuple(history))
    # A few heavy draws would claim a certainty that is not there.
    return Sample(pool.z, _clipped(pool, least), result.ess, result.tail, tuple(history))


def _possible(z: Array, logs: Array) -> Stage:
    return Stage(z, z, logs[:, None], z[:0], len(z)).select(logs > -np.inf)


def _bent(z: Array, weights: Array, rng: np.random.Generator) -> Mixture:
    """A Gaussian that is curved as the draws are, and reaches further along its longest axes.

    A fit to the draws alone goes straight on where they end, and so never finds a curve's tails.
    """
    rows = np.flatnonzero(weights > 1e-6 * weights.max())
    centre, covariance = moments(z[rows], weights[rows])
    axes = np.linalg.eigh(covariance)[1][:, ::-1]
    own, weights = (z[rows] - centre) @ axes, weights[rows]
    new = rng.standard_normal((_POINTS, len(axes)))
    new[:, :_LONG_AXES] *= rng.choice(_STRETCHES, (_POINTS, 1))
    new[:, 0] *= np.sqrt(np.average(own[:, 0] ** 2, weights=weights))
    for axis in range(1, len(axes)):
        long = min(axis, _LONG_AXES)
        known, fresh = (np.hstack([x[:, :axis], products(x[:, :long])]) for x in (own, new))
        white = Whitening.of_standardised(known, weights)
        fit = Ridge.fit(white(known), white.variances, own[:, [axis]], weights)
        spread = np.sqrt(np.average((own[:, axis] - fit.left_out[:, 0]) ** 2, weights=weights))
        new[:, axis] = fit(white(fresh))[:, 0] + 1.1 * spread * new[:, axis]
    return fit_draws(centre + new @ axes.T, np.ones(_POINTS), rng, _BENT_COMPONENTS)


def _best_suffix(rounds: list[tuple[Array, Array]], stored: int) -> Sample | None:
    """It has at least the later half of the rounds, or else all that follow the `stored` ones."""
    z, logs = map(np.concatenate, zip(*rounds, strict=True))
    if not len(z):
        return None
    early = max((len(rounds) + 1) // 2, min(1 + stored, len(rounds) - _LEAST_ROUNDS))
    edges = np.cumsum([0, *(len(own) for own, _ in rounds[:early])])
    # A round whose weights are all negligible has missed the posterior, however even they are.
    starts = [0] + [s for s in edges if logs[s:].max(initial=-np.inf) > logs.max() - 20]
    start = max(starts, key=lambda start: _size(logs[start:]))
    top = np.sort(logs[start:])[-int(min((len(z) - start) / 5, 3 * np.sqrt(len(z) - start))) - 1 :]
    hill = float(np.mean(top - top[0]))
    return Sample(z[start:], normalised(logs[start:]), _size(logs[start:]), hill)


def _clipped(pool: Pool, least: int) -> Array:
    """The posterior's weights, with as few of the largest made equal as gives `least` draws."""
    logs = pool.log_weights + pool.features[:, 0]
    for cap in np.sort(logs)[::-1][np.geomspace(1, min(least, len(logs)), 8).astype(int) - 1]:
        if effective_size(weights := normalised(np.minimum(logs, cap))) >= least:
            break
    return weights


def _size(logs: Array) -> float:
    return effective_size(normalised(logs)) if len(logs) else 0.0
