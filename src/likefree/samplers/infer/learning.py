"""One step of learning: from a pool of simulations to an estimate at the observation."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from likefree.arrays import Array
from likefree.samplers.infer.compression import Compression, compress, unexplained
from likefree.samplers.infer.conditional import QUICK, Effort, Estimate, Sample, estimate
from likefree.samplers.infer.focus import Focus
from likefree.samplers.infer.neighbourhood import (
    Gate,
    balance,
    exact_matches,
    lies_outside,
    near_rows,
    nearest_few,
    nearest_first,
    on_same_edges,
    thin,
)
from likefree.samplers.infer.pool import Pool

LEAST_SIMULATIONS = 40
AMPLE = 3000
SHARPER = 0.05  # In log score.
THINNED_ABOVE = 1000
STRANGE = 3.0
# Keeps the regression on features to a few GFLOP and a few tens of megabytes.
MOST_NUMBERS = 2**21


@dataclass(frozen=True)
class Fit:
    """An estimate for the coordinates `learned`, from `used` simulations within `span`."""

    estimate: Estimate
    learned: Array
    gate: Gate
    used: int
    span: tuple[Array, Array]
    outside: bool

    @property
    def extrapolates(self) -> bool:
        return self.outside or self.gate.strangeness > STRANGE


def choose_rows(
    pool: Pool,
    observed: Array,
    focus: Focus,
    last: Fit | None,
    effort: Effort,
    rng: np.random.Generator,
) -> Array:
    width = pool.features.shape[1]
    most = max(min(effort.rows, MOST_NUMBERS // width), min(10 * width, 20_000))
    matches = exact_matches(pool, observed) if effort.final else None
    if matches is not None:
        return rng.permutation(matches)[:most]
    if last is not None:
        rows = near_rows(pool, last.gate, 0.85 if effort.final else 0.6, rng)
        # Too close to the observation, the summaries could not be learned again for the next round.
        return (rows if effort.final else rng.permutation(rows))[:most]
    # With no summaries yet, close in on the observation by thirds, learning them afresh.
    rows, enough = rng.permutation(len(pool)), min(most, max(QUICK.rows, len(pool) // 10))
    while len(rows) > enough:
        features, z = pool.features[rows[: QUICK.rows]], pool.z[rows[: QUICK.rows]]
        learned = focus.widen(focus.always, features, z, observed)
        gate = Gate(compress(features, z[:, learned], observed)[0], observed)
        order = nearest_first(gate.distances(pool.features[rows]), rng)
        rows = rng.permutation(rows[order[: max(enough, len(rows) // 3)]])
    return rows


def compress_locally(
    features: Array, z: Array, observed: Array, rng: np.random.Generator
) -> tuple[Array, Compression, Array]:
    """Rows, and their summaries: those of the nearer half while they are clearly sharper there."""
    rows = np.arange(len(z))
    compression, summaries = compress(features, z, observed)
    while compression.is_lossy and len(rows) >= max(300, 10 * compression.screened):
        near = nearest_first(np.vecdot(summaries, summaries), rng)[: len(rows) // 2]
        near = rng.permutation(near)
        closer, own = compress(features[rows[near]], z[rows[near]], observed)
        before, after = (unexplained(z[rows[near]], s) for s in (summaries[near], own))
        if before - after < SHARPER:
            break
        rows, compression, summaries = rows[near], closer, own
    return rows, compression, summaries


def learn(
    pool: Pool,
    observed: Array,
    focus: Focus,
    last: Fit | None,
    effort: Effort,
    rng: np.random.Generator,
    stopped: Callable[[], object] = bool,
) -> Fit:
    """Learn summaries and then p(z | summaries), from the simulations that `last` finds near."""
    rows = choose_rows(pool, observed, focus, last, effort, rng)
    rows = rows[on_same_edges(pool.features[rows], observed)]
    features, z = pool.features[rows], pool.z[rows]
    learned = focus.widen(focus.always if last is None else last.learned, features, z, observed)
    z = focus.centre_discrete(z, rng) if effort.final else z
    z = z[:, learned]
    inner, compression, summaries = compress_locally(features, z, observed, rng)
    rows, z = rows[inner], z[inner]
    outside = lies_outside(summaries)
    distances = np.vecdot(summaries, summaries)
    order = nearest_first(distances, rng)
    if outside:
        # The nearest as they are: the next round then steps towards the observation.
        order = nearest_few(distances, order, max(len(order) // 10, LEAST_SIMULATIONS))
        summaries = summaries[:, :0]
    elif summaries.shape[1]:
        # With few summaries, a large budget is better spent on nearness than on numbers.
        ample = np.sqrt(AMPLE * summaries.shape[1] * pool.drawn)
        order = order[: int(min(0.95 * len(order), ample))]
    weights = balance(pool.log_weights[rows[order]], summaries[order])
    if len(order) > THINNED_ABOVE:
        kept, weights = thin(weights, rng)
        order = order[kept]
    sample = Sample(z[order], summaries[order], weights)
    result = estimate(sample, effort, rng, stopped)
    near = sample.z[: max(len(sample) // 3, 2000)]
    span = near.min(axis=0), near.max(axis=0)
    return Fit(result, learned, Gate(compression, observed), len(sample), span, outside)
