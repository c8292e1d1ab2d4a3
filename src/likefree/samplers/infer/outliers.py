"""Observed values that the model cannot produce, given the others."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from likefree.arrays import Array
from likefree.errors import InputError, first_few
from likefree.learning import (
    Scaling,
    Whitening,
    first_is_outlier,
    log_sum,
    mahalanobis,
    median_and_mad,
    nearest_rows,
    residuals,
)
from likefree.model import Model
from likefree.samplers.infer.surrogate import Surrogate

SET_ASIDE, KEEP = "set aside", "keep"
# Fewer cannot outvote a bad one.
SUMMARIES_TESTED = range(5, 101)
MISFIT = (
    "The model may not fit the data: it cannot produce some observed values, given the others, and "
    "they were too many or too uncertain to set aside; lf.check tells more."
)

_MOST_NAMED = 8
_MOST_ROWS = 5000
_DRAWS, _REFERENCES = 32, 192
_ORDINARY_DISTANCE, _MARGIN = 3.5, 1.15  # The first is 4.7 sds of a normal distribution.
_MOST_PASSES = 12
_REACH = 4  # How many rows of context a bad value spoils.
# The worst of many surprises is about Gumbel, and passes its mode by this many scales once in 400.
_GUMBEL_SCALES = 6


def sets_aside(option: str) -> bool:
    if option not in (SET_ASIDE, KEEP):
        raise InputError(f"outliers must be {SET_ASIDE!r} or {KEEP!r}, not {option!r}")
    return option == SET_ASIDE


def most_outliers(count: int) -> int:
    """More than so many among `count` values are a misfit."""
    return max(count // 10, min(count // 7, 4), 1)


def warning(names: Sequence[str]) -> str:
    return (
        f"Set aside {first_few(names, _MOST_NAMED)}, which the model cannot produce given "
        f"the rest of the data. posterior.outliers has them, and outliers={KEEP!r} keeps them."
    )


def among_summaries(rows: Array, target: Array) -> tuple[int, ...] | None:
    """The few columns without which `target` is an ordinary row, and given the rest impossible.

    None if `target` is impossible, and no few columns are to blame.
    """
    rows = rows[:: 1 + len(rows) // _MOST_ROWS]
    scaling = Scaling.fit(rows)
    scaled, own = scaling(rows), scaling(target[None])
    kept, count = np.arange(own.size), 200 + 5 * own.size
    if len(rows) < count or own.size not in SUMMARIES_TESTED:
        return ()

    def neighbours(columns: Array) -> tuple[Array, Whitening, float]:
        """The target above its nearest rows in `columns`, and its distance over the farthest's."""
        gaps = (scaled - own)[:, columns]
        cloud = np.vstack([own, scaled[nearest_rows(np.vecdot(gaps, gaps), count)]])
        whitening = Whitening.of_standardised(cloud[:, columns])
        distances = mahalanobis(cloud[:, columns], whitening)
        return cloud, whitening, distances[0] / (distances[1:].max() + 1e-300)

    cloud, whitening, excess = neighbours(kept)
    unexplained = None if excess > 1 and first_is_outlier(cloud) else ()
    for _ in range(most_outliers(own.size)):
        # One ordinary row in `count` is the farthest, so the rest are given a margin.
        if excess <= (1 if len(kept) == own.size else _MARGIN):
            break
        matrix = whitening.matrix
        pulls = np.abs(matrix @ whitening(cloud[0, kept])) / (
            np.linalg.norm(matrix, axis=1) + 1e-300
        )
        options = [np.delete(kept, j) for j in np.argsort(-pulls)[:5]]
        tried = sorted(((neighbours(rest), rest) for rest in options), key=lambda t: t[0][2])
        if tried[1][0][2] <= 1:  # Two contradict each other, and nothing says which is wrong.
            return unexplained
        (cloud, whitening, excess), kept = tried[0]
    suspects = np.setdiff1d(np.arange(own.size), kept)
    if excess > _MARGIN or not len(suspects):
        return unexplained
    errors = residuals(cloud[:, suspects], cloud[:, kept])
    impossible = [first_is_outlier(column[:, None]) for column in errors.T]
    return tuple(sorted(scaling.columns[suspects[impossible]].tolist())) or unexplained


def among_extremes(model: Model, values: Array) -> Array:
    """The places in a sample or series that lie farther out than its model ever goes.

    Distances are from the median, in interquartile ranges, and the simulations are those of the
    prior whose central quantiles have the most similar shape. NaN is passed over.
    """

    def standardised(rows: Array) -> tuple[Array, Array]:
        marks = np.quantile(rows, [0.5, 0.25, 0.75, 0.1, 0.9], axis=1).T
        centres, spreads = marks[:, :1], marks[:, 2:3] - marks[:, 1:2]
        with np.errstate(all="ignore"):
            return (rows - centres) / spreads, np.arcsinh((marks[:, 1:] - centres) / spreads)

    places = np.flatnonzero(~np.isnan(values))
    (own,), (shape,) = standardised(values[None, places])
    if len(own) < 10 or not np.isfinite(shape).all() or np.abs(own).max() < _ORDINARY_DISTANCE:
        return places[:0]
    count, rng = int(np.clip(5e5 / len(own), 20, 900)), np.random.default_rng(0)
    with np.errstate(all="ignore"):
        rows = model.simulator(rng, **model.prior.sample(count, rng), **model.prior.layout.fixed)
    rows, shapes = standardised(rows[np.isfinite(rows).all(axis=1)][:, places])
    gaps = np.nan_to_num(np.linalg.norm(shapes - shape, axis=1), nan=np.inf)
    rows = rows[nearest_rows(gaps, 300)]
    found = places[(own < _MARGIN * rows.min(initial=0)) | (own > _MARGIN * rows.max(initial=0))]
    return found if len(rows) and len(found) <= most_outliers(len(own)) else places[:0]


def among_values(
    surrogate: Surrogate,
    z: Array,
    power: float,
    known: tuple[Array, Array],
    simulate: Callable[[Array], tuple[Array, Array]],
) -> tuple[Array, Array]:
    """The places of the values that no parameter makes plausible, and draws that ignore them.

    `z` are draws under the likelihood to `power`, and `known` holds z and data for simulations
    like them. If anything is amiss, `simulate(draws)` makes more, which set the limit of surprise.
    """
    likelihood, rng = surrogate.likelihood, surrogate.rng
    places, cleaned = likelihood.encoding.places, surrogate.observed.astype(float)
    impossible = likelihood.encoding.beyond(cleaned, known[1])

    def surprises_of(z: Array, data: Array) -> tuple[Array, Array]:
        """The usual term at each position, and the simulations' surprises, greatest first."""
        terms = likelihood.terms(surrogate.parameters(z[:_REFERENCES]), data[:_REFERENCES])
        levels = np.median(terms, axis=0)
        return levels, -np.sort(-_surprises(terms, levels))[:, : most_outliers(len(places))]

    def observed_surprises(z: Array) -> Array:
        terms = likelihood.terms(surrogate.parameters(rng.choice(z, _DRAWS)), cleaned)
        own = _surprises(log_sum(np.nan_to_num(terms, nan=-1e9)), levels)
        return np.where(impossible, np.inf, own)

    levels, usual = surprises_of(*known)
    # Several wild values hide behind the scale that they inflate, but not from their ranks.
    ordered = -np.sort(-observed_surprises(z))[: usual.shape[1]]
    if not (ordered > np.quantile(usual, 0.99, axis=0)).any():
        return places[:0], z
    trimmed = likelihood.floored(levels - np.quantile(usual[:, 0], 0.75))
    z = replace(surrogate, likelihood=trimmed).sample(power, z, many=False)
    references = simulate(z) if len(z) > 1 else (z[:0], z[:0])
    if len(references[0]) < 20:
        return places[:0], z
    levels, usual = surprises_of(*references)
    middle, high = np.quantile(usual[:, 0], [0.37, 0.87])
    limit = max(middle + _GUMBEL_SCALES * max((high - middle) / 2, 1), usual[:, 0].max())
    # The likelihood's scale of counts squeezes their tails, so plain distances have a say too.
    centres, scales = median_and_mad(references[1][:, places])
    distances = np.abs(np.vstack([cleaned, references[1]])[:, places] - centres)
    distances /= np.where(scales > 0, scales, np.inf)
    impossible |= distances[0] > _MARGIN * distances[1:].max()

    row, _, column = likelihood.encoding.coordinates.T
    bad = np.zeros(len(places), bool)
    for _ in range(_MOST_PASSES):
        new = np.flatnonzero((observed_surprises(z) > limit) & ~bad)
        if not len(new) or bad.sum() > usual.shape[1]:
            break
        if len(new) > 6 * usual.shape[1]:
            return places[new], z
        # A value may surprise only through its context, so it waits until that has been mended.
        new = new[np.abs(np.diff(row[new], prepend=-2 * _REACH)) > _REACH]
        trials, others = np.tile(cleaned, (_DRAWS, 1)), rng.choice(references[1], _DRAWS)
        for j in new:
            above = places[:j][column[:j] == column[j]][-1:]
            trials[:, places[j]] = others[:, places[j]]
            trials[::2, places[j]] += (cleaned[above] - others[::2, above]).sum(axis=1)
        terms = likelihood.terms(surrogate.parameters(np.tile(rng.choice(z), (_DRAWS, 1))), trials)
        bad[new], cleaned[places[new]] = True, trials[terms[:, new].argmax(axis=0), places[new]]
    return places[bad], z


def _surprises(terms: Array, levels: Array) -> Array:
    """How far terms fall short of their positions' usual `levels`, beside the rest of their row."""
    shortfalls = levels - terms
    return np.asarray(shortfalls - np.median(shortfalls, axis=-1, keepdims=True))
