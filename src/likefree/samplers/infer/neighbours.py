"""Which simulations are near enough to the observed data to learn from, or to stand for them."""

from collections.abc import Callable, Iterable

import numpy as np

from likefree import learning
from likefree.arrays import Array
from likefree.learning import QUICK, Effort, Neighbourhood, Scaling, kth_smallest, nearest_rows
from likefree.samplers.importance import Pool, Stage
from likefree.weighted import effective_size, normalised

_EXACT_MATCHES = 2000
_PLAIN_SIZE = 100
# Keeps the regression on features to a few GFLOP and a few tens of megabytes.
_MOST_NUMBERS = 2**21


def rows_to_learn_from(
    pool: Pool,
    target: Array,
    last: Neighbourhood | None,
    informed: Callable[[Array, Array], Array],
    effort: Effort,
    rng: np.random.Generator,
) -> Array:
    """By the `last` fit's distances, or else by summaries for `informed(features, z)`."""
    width = pool.features.shape[1]
    most = max(min(effort.rows, _MOST_NUMBERS // width), min(10 * width, 20_000))
    if effort.final and (matches := exact_matches(pool, target)) is not None:
        return rng.permutation(matches)[:most]
    if last is not None:
        rows = _as_near_as_latest(pool, last, 0.85 if effort.final else 0.6)
        # Too close to the target, the summaries could not be learned again for the next round.
        rows = (rows if effort.final else rng.permutation(rows))[:most]
    else:  # Close in by thirds, learning the summaries afresh each time.
        rows, enough = rng.permutation(len(pool)), min(most, max(QUICK.rows, len(pool) // 10))
        while len(rows) > enough:
            features, z = pool.features[rows[: QUICK.rows]], pool.z[rows[: QUICK.rows]]
            compression = learning.compress(features, z[:, informed(features, z)])[0]
            distances = Neighbourhood.of(compression, features, target).distances(
                pool.features[rows]
            )
            rows = rng.permutation(rows[nearest_rows(distances, max(enough, len(rows) // 3))])
    return rows


def nearest_of(
    stages: Iterable[Stage], neighbourhood: Neighbourhood, count: int
) -> tuple[Stage, float]:
    """The nearest `count` or so in flat memory, and their radius. It ends early if they all tie."""
    kept, distances, radius = [], [], np.inf
    for stage in stages:
        own = neighbourhood.distances(stage.values)
        kept.append(stage.select(own <= radius))
        distances.append(own[own <= radius])
        if sum(map(len, distances)) > 2 * count:
            own = np.concatenate(distances)
            radius = min(kth_smallest(own, count + 1), np.finfo(float).max)
            kept, distances = [Stage.joined(kept).select(own <= radius)], [own[own <= radius]]
            if len(distances[0]) > 1.8 * count:
                break
    return Stage.joined(kept), radius


def exact_matches(pool: Pool, target: Array) -> Array | None:
    """The rows that equal the target, if they are so many that no adjustment could help."""
    rows = np.flatnonzero(pool.features[:, 0] == target[0])
    rows = rows[(pool.features[rows] == target).all(axis=1)]
    size = effective_size(normalised(pool.log_weights[rows])) if len(rows) else 0
    return rows if size >= _EXACT_MATCHES else None


def plain_rows(pool: Pool, target: Array, count: int) -> Array:
    """The nearest rows by the distance of their scaled features, with nothing learned."""
    scaling = Scaling.fit(pool.features)
    scaled = scaling(pool.features)
    # A feature that no simulation comes near would otherwise drown all the others.
    gaps = scaled - np.clip(scaling(target[None]), *np.quantile(scaled, [0.005, 0.995], axis=0))
    return learning.nearest_untied(np.vecdot(gaps, gaps), count)


def plain_abc(pool: Pool, target: Array) -> Array:
    """The fewest nearest rows whose importance weights are worth enough draws."""
    order = plain_rows(pool, target, len(pool))
    logs = pool.log_weights[order]
    sizes = np.exp(2 * np.logaddexp.accumulate(logs) - np.logaddexp.accumulate(2 * logs))
    wanted = min(_PLAIN_SIZE, max(sizes.max() / 4, min(sizes.max(), 10)))
    return order[: int(np.argmax(sizes >= wanted * (1 - 1e-9))) + 1]


def _as_near_as_latest(pool: Pool, neighbourhood: Neighbourhood, share: float) -> Array:
    """The rows that come as near as `share` of the latest round does, nearest first."""
    distances = neighbourhood.distances(pool.features)
    latest = distances[pool.latest :] if len(pool) - pool.latest >= 20 else distances
    within = (distances <= np.quantile(latest, share, method="lower")) & np.isfinite(distances)
    return nearest_rows(distances, max(within.sum(), 100))
