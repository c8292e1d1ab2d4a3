"""Observed values that the model cannot produce, given the others."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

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
from likefree.samplers.infer.surrogate import Surrogate

SET_ASIDE, KEEP = "set aside", "keep"
# Fewer cannot outvote a bad one.
SUMMARIES_TESTED = range(5, 101)
MARGIN = 1.15  # Beyond the farthest simulation.
MISFIT = (
    "The model may not fit the data: it cannot produce some observed values, given the others, and "
    "they were too many or too uncertain to set aside; lf.check tells more."
)

_MOST_NAMED = 8
_MOST_ROWS = 5000
_DRAWS, _REFERENCES = 32, 192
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


def listed(names: Collection[str]) -> str:
    return first_few([*names], _MOST_NAMED)


def warning(names: Collection[str]) -> str:
    return (
        f"Set aside {listed(names)}, which the model cannot produce given "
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
        if excess <= (1 if len(kept) == own.size else MARGIN):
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
    if excess > MARGIN or not len(suspects):
        return unexplained
    errors = residuals(cloud[:, suspects], cloud[:, kept])
    impossible = [first_is_outlier(column[:, None]) for column in errors.T]
    return tuple(sorted(scaling.columns[suspects[impossible]].tolist())) or unexplained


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
    likelihood, observed = surrogate.likelihood, surrogate.observed.astype(float)
    places, impossible = likelihood.encoding.places, likelihood.encoding.beyond(observed, known[1])
    usual = _Usual.of(surrogate, *known)
    if not usual.is_exceeded_by(np.where(impossible, np.inf, usual.surprises(observed, z))):
        return places[:0], z
    trimmed = likelihood.floored(usual.levels - np.quantile(usual.worst[:, 0], 0.75))
    z = replace(surrogate, likelihood=trimmed, earlier=()).sample(power, z, many=False)
    parameters, data = simulate(z) if len(z) > 1 else (z[:0], z[:0])
    if len(data) < 20:
        return places[:0], z
    # The likelihood's scale of counts squeezes their tails, so plain distances have a say too.
    impossible |= _farther_than(data[:, places], observed[places])
    return places[_one_by_one(_Usual.of(surrogate, parameters, data), z, data, impossible)], z


@dataclass(frozen=True)
class _Usual:
    """Of simulations: the median term at each position, and each one's `worst` few surprises."""

    surrogate: Surrogate
    levels: Array
    worst: Array

    @classmethod
    def of(cls, surrogate: Surrogate, z: Array, data: Array) -> "_Usual":
        terms = surrogate.likelihood.terms(
            surrogate.parameters(z[:_REFERENCES]), data[:_REFERENCES]
        )
        levels = np.median(terms, axis=0)
        worst = -np.sort(-_surprises(terms, levels))[:, : most_outliers(len(levels))]
        return cls(surrogate, levels, worst)

    @property
    def limit(self) -> float:
        middle, high = np.quantile(self.worst[:, 0], [0.37, 0.87])
        return float(max(middle + _GUMBEL_SCALES * max((high - middle) / 2, 1), self.worst.max()))

    def surprises(self, row: Array, z: Array) -> Array:
        """Those of one data set, whose parameters are like the draws `z`."""
        own = self.surrogate
        terms = own.likelihood.terms(own.parameters(own.rng.choice(z, _DRAWS)), row)
        return _surprises(log_sum(np.nan_to_num(terms, nan=-1e9)), self.levels)

    def is_exceeded_by(self, surprises: Array) -> bool:
        """Several wild values hide behind the scale that they inflate, but not from their ranks."""
        ordered = -np.sort(-surprises)[: self.worst.shape[1]]
        return bool((ordered > np.quantile(self.worst, 0.99, axis=0)).any())


def _farther_than(rows: Array, own: Array) -> Array:
    centres, scales = median_and_mad(rows)
    distances = np.abs(np.vstack([own, rows]) - centres) / np.where(scales > 0, scales, np.inf)
    return np.asarray(distances[0] > MARGIN * distances[1:].max())


def _one_by_one(usual: _Usual, z: Array, data: Array, impossible: Array) -> Array:
    """The bad positions. A value may surprise only through its context, so that is mended first."""
    surrogate, most = usual.surrogate, usual.worst.shape[1]
    rows, cleaned = (
        surrogate.likelihood.encoding.coordinates[:, 0],
        surrogate.observed.astype(float),
    )
    bad = np.zeros(len(rows), bool)
    for _ in range(_MOST_PASSES):
        new = np.flatnonzero((impossible | (usual.surprises(cleaned, z) > usual.limit)) & ~bad)
        if not len(new) or bad.sum() > most:
            break
        if len(new) > 6 * most:
            return new
        new = new[np.abs(np.diff(rows[new], prepend=-2 * _REACH)) > _REACH]
        bad[new], cleaned = True, _mended(surrogate, cleaned, new, z, data)
    return np.flatnonzero(bad)


def _mended(surrogate: Surrogate, row: Array, positions: Array, z: Array, data: Array) -> Array:
    """The `row` with the likeliest of some simulated values, or steps, at these `positions`."""
    likelihood, rng = surrogate.likelihood, surrogate.rng
    places, columns = likelihood.encoding.places, likelihood.encoding.coordinates[:, 2]
    trials, others, row = np.tile(row, (_DRAWS, 1)), rng.choice(data, _DRAWS), row.copy()
    for j in positions:
        above = places[:j][columns[:j] == columns[j]][-1:]
        trials[:, places[j]] = others[:, places[j]]
        trials[::2, places[j]] += (row[above] - others[::2, above]).sum(axis=1)
    terms = likelihood.terms(surrogate.parameters(np.tile(rng.choice(z), (_DRAWS, 1))), trials)
    row[places[positions]] = trials[terms[:, positions].argmax(axis=0), places[positions]]
    return row


def _surprises(terms: Array, levels: Array) -> Array:
    """How far terms fall short of their positions' usual `levels`, beside the rest of their row."""
    shortfalls = levels - terms
    return np.asarray(shortfalls - np.median(shortfalls, axis=-1, keepdims=True))
