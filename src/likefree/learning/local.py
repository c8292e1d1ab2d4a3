"""A conditional density at one target: estimators, fitted to the pairs whose conditions are near.

Choosing or reweighting pairs by any function of their conditions leaves the density of the values
given the conditions as it was.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from likefree.arrays import Array
from likefree.learning.compression import Compression, compress, unexplained
from likefree.learning.estimator import Pairs
from likefree.learning.mixture import Mixture
from likefree.learning.neighbours import FAR_OUTSIDE, OUTSIDE, nearest_rows, remoteness
from likefree.learning.recalibration import Ranks
from likefree.learning.regression import residuals
from likefree.learning.stacking import Selection, Stack, gain
from likefree.weighted import effective_size, moments

LEAST_PAIRS = 40

_AMPLE = 3000
_SHARPER = 0.05  # In log score.
_THINNED_ABOVE = 1000


@dataclass(frozen=True)
class Effort:
    """Limits on the pairs, mixture components and EM steps of one fit."""

    rows: int
    components: int
    steps: int
    final: bool


QUICK = Effort(rows=2500, components=8, steps=10, final=False)
HURRIED = Effort(rows=10_000, components=8, steps=15, final=True)
THOROUGH = Effort(rows=40_000, components=32, steps=30, final=True)


@dataclass(frozen=True)
class Neighbourhood:
    """Distance from a target in learned summaries.

    Rows are infinitely far if their whitened features lie beyond `radius`, or if they differ in
    the features `fixed`, which equalled the target's in all the rows that were learned from.
    """

    compression: Compression
    target: Array
    origin: Array
    fixed: Array
    radius: float
    remoteness: float

    @classmethod
    def of(cls, compression: Compression, features: Array, target: Array) -> "Neighbourhood":
        white = compression(features[:: 1 + len(features) // QUICK.rows])[1]
        (origin,), (own,) = compression(target[None])
        radius = max(np.quantile(np.linalg.norm(white, axis=1), 0.95), np.linalg.norm(own))
        fixed = np.flatnonzero((features == target).all(axis=0))
        return cls(compression, target, origin, fixed, 2 * float(radius), remoteness(white, own))

    @property
    def features(self) -> Array:
        """Those that the summaries use."""
        return np.unique(self.compression.scaling.columns)

    def summaries(self, features: Array) -> Array:
        """Measured from the target's."""
        return self.compression(features)[0] - self.origin

    def distances(self, features: Array) -> Array:
        summaries, white = self.compression(features)
        unlike = np.vecdot(white, white) > self.radius**2
        unlike |= (features[:, self.fixed] != self.target[self.fixed]).any(axis=1)
        return np.where(unlike, np.inf, np.linalg.norm(summaries - self.origin, axis=1))


@dataclass(frozen=True)
class LocalFit:
    """The density `mixture` at the target, from `used` pairs whose values lie within `span`.

    Attributes:
        size: How many exact draws would give means and sds as precise.
        learners: Each learner's share.
        ranks: Where pairs near the target fell in their own densities; only in a final fit.
        stack, test, test_rows: The estimator before it saw the held-out pairs of values and
            summaries, those pairs, and their rows.
        nonnormality: What their log score gains over the simplest learner's.
        outside: The target's summaries lie outside the pairs', so `mixture` is just the nearest.
    """

    mixture: Mixture
    size: float
    learners: dict[str, float]
    ranks: Ranks | None
    stack: Stack
    test: Pairs
    test_rows: Array
    nonnormality: float
    neighbourhood: Neighbourhood
    used: int
    span: tuple[Array, Array]
    outside: bool

    @property
    def extrapolates(self) -> bool:
        return self.outside or self.neighbourhood.remoteness > FAR_OUTSIDE


def fit_locally(
    values: Array,
    features: Array,
    log_weights: Array,
    target: Array,
    drawn: int,
    effort: Effort,
    rng: np.random.Generator,
    stopped: Callable[[], object] = bool,
) -> LocalFit:
    """Learn summaries, then the values' density given them. The rows were chosen from `drawn`."""
    rows, compression, summaries = _compress_locally(features, values, target, rng)
    neighbourhood = Neighbourhood.of(compression, features[rows], target)
    summaries = summaries - neighbourhood.origin
    outside = remoteness(summaries, np.zeros(summaries.shape[1])) > OUTSIDE
    # Finding that the features tell nothing takes some rows that are like the target.
    outside |= not summaries.shape[1] and _is_rare(features[rows], target)
    distances = np.vecdot(summaries, summaries)
    if outside:
        # The nearest as they are: a proposal fitted to them steps towards the target.
        order, summaries = nearest_untied(distances, len(rows) // 10), summaries[:, :0]
    else:
        # With few summaries, many rows are better spent on nearness than on numbers.
        ample = min(0.95 * len(rows), np.sqrt(_AMPLE * summaries.shape[1] * drawn))
        order = nearest_rows(distances, int(ample) or None)
    weights = balance(log_weights[rows[order]], summaries[order])
    if len(order) > _THINNED_ABOVE:
        kept, weights = thin(weights, rng)
        order = order[kept]
    pairs = Pairs(values[rows[order]], summaries[order], weights)

    n, width = pairs.conditions.shape
    # Nearer pairs say more about the fit at the target.
    judged = max(n // 3, min(n, 1500)) if width else n
    relevance = np.append(np.linspace(1, 0.1 if width else 1, judged), np.zeros(n - judged))
    selection = Selection(pairs, relevance, rng, effort.components, effort.steps, stopped)
    selection.try_learners()
    for count in (n // 3, n // 9) if effort.final else (n // 3,):
        enough = width and count >= max(250, 40 * (width + values.shape[1]))
        if not enough or stopped() or not selection.try_fewer(count):
            break
    if effort is THOROUGH:
        selection.try_restarts()

    stack, ranks = selection.stack(), None
    if effort.final:
        near = replace(pairs, weights=pairs.weights * relevance)[:judged]
        ranks = Ranks(
            stack.cdf(near.values, near.conditions), near.weights, selection.held[:judged]
        )
        stack = selection.refitted()
    size, learners = 0.0, dict.fromkeys([member.name for member in stack.members], 0.0)
    for candidate, share in zip(*selection.chosen(), strict=True):
        size += float(share) * _effective_draws(pairs[: candidate.rows])
        learners[candidate.estimator.name] += float(share)
    test, scores, nearest = selection.test, selection.scores, pairs.values[: max(n // 3, 2000)]
    return LocalFit(
        stack.at(np.zeros(width)),
        size,
        learners,
        ranks,
        selection.stack(),
        test,
        rows[order][selection.held & (relevance > 0)],
        gain(scores, selection.candidates[0].scores, test.weights),
        neighbourhood,
        n,
        (nearest.min(axis=0), nearest.max(axis=0)),
        outside,
    )


def nearest_untied(distances: Array, count: int) -> Array:
    """The nearest rows, less a tie at their edge, which may be most of all rows."""
    rows = nearest_rows(distances, max(count, LEAST_PAIRS))
    tied = distances[rows] == distances[rows[-1]]
    return rows[~tied] if tied.sum() > len(rows) / 4 and (~tied).sum() >= 5 else rows


def balance(log_weights: Array, summaries: Array) -> Array:
    """Importance weights times a function of the summaries that makes them as even as it can.

    Rows come nearest first. Each shell of rows ends up counting by its own effective size, and
    the few largest weights are truncated (Ionides, 2008).
    """
    n = len(summaries)
    radii = np.linalg.norm(summaries, axis=1)
    level = residuals(log_weights[:, None], np.column_stack([summaries, radii, radii**2]))[:, 0]
    shells = int(np.clip(n // 100, 1, 10)) if summaries.shape[1] else 1
    edges = np.arange(shells + 1) * n // shells

    def evened(logs: Array) -> Array:
        weights = np.exp(np.maximum(logs - logs.max(), -200))
        worth = np.add.reduceat(weights, edges[:-1]) / np.add.reduceat(weights**2, edges[:-1])
        weights *= np.exp(np.interp(np.arange(n), (edges[1:] + edges[:-1]) / 2, np.log(worth)))
        for _ in range(3):
            weights = np.minimum(weights, weights.mean() * np.sqrt(n))
        return weights / weights.mean()

    return max(map(evened, (log_weights, (log_weights + level) / 2, level)), key=effective_size)


def thin(weights: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Rows and weights after resampling the light rows, which cost as much as they add little."""
    floor = 0.3 * (weights @ weights) / weights.sum()
    totals = np.floor(np.cumsum(np.minimum(weights / floor, 1)) + rng.random())
    rows = np.flatnonzero(np.diff(totals, prepend=0))
    return rows, np.maximum(weights[rows], floor)


def _compress_locally(
    features: Array, values: Array, target: Array, rng: np.random.Generator
) -> tuple[Array, Compression, Array]:
    """Rows, and their summaries: those of the nearer half while they are clearly sharper there."""
    rows = np.arange(len(values))
    compression, summaries = compress(features, values)
    while compression.is_lossy and len(rows) >= max(300, 10 * compression.screened):
        distances = np.linalg.norm(summaries - compression(target[None])[0], axis=1)
        near = rng.permutation(nearest_rows(distances, len(rows) // 2))
        closer, own = compress(features[rows[near]], values[rows[near]])
        before, after = (unexplained(values[rows[near]], s) for s in (summaries[near], own))
        if before - after < _SHARPER:
            break
        rows, compression, summaries = rows[near], closer, own
    return rows, compression, summaries


def _is_rare(features: Array, target: Array) -> bool:
    """Whether the target lacks a value that all but a few rows share, such as a count of 0."""
    usual = np.median(features, axis=0)
    others = np.count_nonzero(features != usual, axis=0)
    return bool(((others < LEAST_PAIRS / 4) & (target != usual)).any())


def _effective_draws(pairs: Pairs) -> float:
    """How many exact draws would give means and sds as precise as a fit to `pairs` at the origin.

    A regression's variance there grows by its leverage. Learning the curvature and choosing among
    the learners about doubles it, as repeated runs on conjugate models show.
    """
    centre, covariance = moments(pairs.conditions, pairs.weights)
    leverage = centre @ np.linalg.solve(covariance + 1e-8 * np.eye(len(centre)), centre)
    return effective_size(pairs.weights) / (2 * (1 + leverage) if len(centre) else 1)
