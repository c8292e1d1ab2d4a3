"""Choose and weight the simulations that a regression at the observation should see.

Choosing or reweighting simulations by any function of their data leaves p(z | data) as it was.
"""

from dataclasses import dataclass

import numpy as np

from likefree.arrays import Array
from likefree.samplers.infer.compression import Compression, Scaling, residuals
from likefree.samplers.infer.pool import Pool
from likefree.samplers.proposals import Proposal
from likefree.weighted import effective_size, normalised

EXACT_MATCHES = 2000
MATCHES_AT_EDGE = 300
PLAIN_SIZE = 100


@dataclass(frozen=True)
class Gate:
    """Distance from the observation in learned summaries."""

    compression: Compression
    observed: Array

    @property
    def strangeness(self) -> float:
        """How unusual the observation's features are; 1 is the edge of the simulations' bulk."""
        return float(self.compression(self.observed[None])[1][0])

    def distances(self, features: Array) -> Array:
        """Infinite for features unlike those that the summaries were learned from."""
        summaries, unusual = self.compression(features)
        distances = np.sqrt(np.vecdot(summaries, summaries))
        return np.where(unusual > 2 * max(1.0, self.strangeness), np.inf, distances)


class Nearest:
    """Gathers one round. With a gate it keeps only the nearest `count` or so, in flat memory."""

    def __init__(self, gate: Gate | None, count: int) -> None:
        self.gate, self.count, self.radius = gate, count, np.inf
        self.pieces: list[list[Array]] = []
        self.is_full_of_ties = False

    def add(self, z: Array, features: Array) -> None:
        if self.gate is None:
            self.pieces.append([z, features])
            return
        self._keep(z, features, self.gate.distances(features))
        if sum(len(piece[0]) for piece in self.pieces) > 2 * self.count:
            z, features, distances = self._take()
            self.radius = min(np.partition(distances, self.count)[self.count], np.finfo(float).max)
            self._keep(z, features, distances)
            self.is_full_of_ties = len(self.pieces[0][0]) > 1.8 * self.count

    def join(self, pool: Pool, proposal: Proposal, drawn: int) -> Pool:
        """This round with the earlier ones, which must pass the same test."""
        if self.gate is not None and self.radius < np.inf:
            pool = pool.select(np.flatnonzero(self.gate.distances(pool.features) <= self.radius))
        z, features, *_ = self._take()
        return pool.add(z, features, proposal, drawn)

    def _keep(self, z: Array, features: Array, distances: Array) -> None:
        near = distances <= self.radius
        self.pieces.append([z[near], features[near], distances[near]])

    def _take(self) -> list[Array]:
        pieces, self.pieces = self.pieces, []
        return [np.concatenate(parts) for parts in zip(*pieces, strict=True)]


def nearest_first(distances: Array, rng: np.random.Generator) -> Array:
    """Ties fall in random order, since row order would favour the early rounds."""
    shuffled = rng.permutation(len(distances))
    return shuffled[np.argsort(distances[shuffled], stable=True)]


def nearest_few(distances: Array, order: Array, count: int) -> Array:
    """The first `count` of `order`, less a tie at their edge, which may be most of the prior."""
    rows = order[:count]
    tied = distances[rows] == distances[rows[-1]]
    return rows[~tied] if tied.sum() > len(rows) / 4 and (~tied).sum() >= 5 else rows


def near_rows(pool: Pool, gate: Gate, share: float, rng: np.random.Generator) -> Array:
    """The rows that come as near as `share` of the latest round does, nearest first."""
    distances = gate.distances(pool.features)
    latest = distances[pool.latest :] if len(pool) - pool.latest >= 20 else distances
    within = (distances <= np.quantile(latest, share, method="lower")) & np.isfinite(distances)
    return nearest_first(distances, rng)[: max(within.sum(), 100)]


def at_edges(features: Array, observed: Array) -> Array:
    """Whether each observed feature is at one end of its simulated range."""
    return (observed == features.min(axis=0)) != (observed == features.max(axis=0))


def on_same_edges(features: Array, observed: Array) -> Array:
    """Which rows share the observation's values at the ends of their ranges, such as counts of 0.

    A regression could only extrapolate to those. All rows pass if too few would.
    """
    edges = at_edges(features, observed)
    same = (features[:, edges] == observed[edges]).all(axis=1)
    # Among many features one matters little, and is not worth most of the simulations.
    least = len(same) / (20 if len(observed) <= 3 else 2)
    return same | (same.sum() < max(100, least))


def exact_matches(pool: Pool, observed: Array) -> Array | None:
    """The rows that equal the observation, if they are so many that no adjustment could help."""
    rows = np.flatnonzero(pool.features[:, 0] == observed[0])
    rows = rows[(pool.features[rows] == observed).all(axis=1)]
    size = effective_size(normalised(pool.log_weights[rows])) if len(rows) else 0
    # At an edge the likelihood may stay level far into the prior's tail, which no mixture follows.
    edge = size >= MATCHES_AT_EDGE and at_edges(pool.features, observed).any()
    return rows if edge or size >= EXACT_MATCHES else None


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


def lies_outside(summaries: Array) -> bool:
    """Whether the observation, at the origin, is much lonelier than almost any simulation."""
    others = summaries[:: 1 + len(summaries) // 1500]
    probes = others[:: 1 + len(others) // 150]
    squares = np.vecdot(probes, probes)[:, None] - 2 * probes @ others.T + np.vecdot(others, others)
    usual = np.quantile(np.partition(squares, 5, axis=1)[:, 5], 0.99)
    own = np.partition(np.vecdot(summaries, summaries), 2)[2]
    return bool(own > max(1.5**2 * usual, 0.5**2))


def plain_rows(pool: Pool, observed: Array, count: int, rng: np.random.Generator) -> Array:
    """The nearest rows by the distance of their scaled features, with nothing learned."""
    scaling = Scaling.fit(pool.features, observed)
    scaled = scaling(pool.features)
    # A feature that no simulation comes near would otherwise drown all the others.
    gaps = scaled - np.clip(scaling(observed[None]), *np.quantile(scaled, [0.005, 0.995], axis=0))
    distances = np.vecdot(gaps, gaps)
    return nearest_few(distances, nearest_first(distances, rng), count)


def plain_abc(pool: Pool, observed: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """The fewest nearest rows whose importance weights are worth enough draws, and the weights."""
    order = plain_rows(pool, observed, len(pool), rng)
    logs = pool.log_weights[order]
    sizes = np.exp(2 * np.logaddexp.accumulate(logs) - np.logaddexp.accumulate(2 * logs))
    wanted = min(PLAIN_SIZE, max(sizes.max() / 4, min(sizes.max(), 10)))
    count = int(np.argmax(sizes >= wanted * (1 - 1e-9))) + 1
    return order[:count], normalised(logs[:count])
