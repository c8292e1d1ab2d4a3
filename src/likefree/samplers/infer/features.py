"""Candidate features of a data set, from which summaries are learned."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

import numpy as np
from scipy.special import ndtr, ndtri

from likefree import summaries
from likefree.arrays import Array
from likefree.data import Shapes
from likefree.samplers.infer.compression import associated

LONGEST_RAW = 128
WIDEST_UNIT = 6
SERIES_LENGTH = 40
NUMBERS_IN_CACHE = 2**16
TINY = 1e-300

Support = Literal["real", "positive", "unit"]


def block_means(values: Array, edges: Array) -> Array:
    return np.add.reduceat(values, edges[:-1], axis=-1) / np.diff(edges)


def even_blocks(values: Array, most: int) -> Array:
    length = values.shape[-1]
    return values if length <= most else block_means(values, np.arange(most + 1) * length // most)


def log_gaps(ordered: Array) -> Array:
    """Logarithms of the spacings, which turn scales and shapes into sums. Ties stay finite."""
    span = ordered[:, -1:] - ordered[:, :1]
    gaps = np.diff(ordered)
    floor = np.where(span > 0, 1e-3 * span, 1e-3 * np.abs(ordered[:, :1]) + TINY)
    return np.log(np.where(gaps > 1e-12 * span, gaps, floor))


def sample_features(values: Array, blocks: int, support: Support) -> Array:
    """Means of runs of order statistics, short in the tails, with their spacings and moments."""
    length = values.shape[1]
    ordered = np.sort(values)
    reach = -ndtri(1 / max(length, 2))
    inner = np.rint(length * ndtr(np.linspace(-reach, reach, blocks - 1))).astype(int)
    means = block_means(ordered, np.unique([0, *inner, length]))
    shape = summaries.moments(ordered, 4 if length > 7 else 2)
    parts = [shape, np.log(shape[:, 1] + TINY)]
    if length > 7:
        parts += [
            means,
            log_gaps(means[:, np.unique([*range(0, means.shape[1], 2), means.shape[1] - 1])]),
        ]
    else:
        parts.append(means)
    if support != "real":
        logs = np.log(np.where(ordered > 0, ordered, 0.5))
        parts += [
            summaries.moments(logs, 2),
            np.sqrt(np.abs(ordered)).mean(axis=1),
            (ordered <= 0).mean(axis=1),
        ]
    if support == "unit":
        parts.append(np.log1p(-np.minimum(ordered, 1 - 1e-16)).mean(axis=1))
    return np.column_stack(parts)


def dependence_features(units: Array) -> Array:
    """Correlations between the columns of (rows, columns, units), and their residual spreads."""
    centred = units - units.mean(axis=2, keepdims=True)
    spread = np.sqrt(np.vecdot(centred, centred)) + TINY
    centred /= spread[:, :, None]
    first, second = np.triu_indices(units.shape[1], 1)
    correlation = (centred @ centred.mT)[:, first, second] * (1 - 1e-12)
    contrasts = (units[:, first] - units[:, second]).std(axis=2)
    return np.column_stack(
        [np.arctanh(correlation), np.log1p(-(correlation**2)), np.log(contrasts + TINY)]
    )


def group_features(units: Array) -> Array:
    """For many groups: each one's mean and spread, and the spreads within and between them."""
    means, variances = units.mean(axis=2), units.var(axis=2)
    within = variances.mean(axis=1, keepdims=True)
    spreads = np.column_stack([variances + 1e-3 * within, within, means.var(axis=1)])
    return np.column_stack([means, np.log(spreads + TINY)])


def series_features(values: Array) -> Array:
    """Autocorrelations of the series and of its size, and its spectrum."""
    parts = [summaries.periodogram_bands(values)]
    for series, lags in ((values, 8), (np.abs(values - values.mean(axis=1, keepdims=True)), 3)):
        covariances = summaries.autocovariances(series, lags)
        parts.append(np.arctanh(covariances[:, 1:] / (covariances[:, :1] * (1 + 1e-12) + TINY)))
    parts.append(np.log(np.abs(np.diff(values)).mean(axis=1) + TINY))
    return np.column_stack(parts)


def exchangeable(units: Array, z: Array, rng: np.random.Generator) -> bool:
    """Whether simulations (rows, columns, units) look the same with their units shuffled.

    If so, the ranks of the units within a row are a random permutation, whatever the parameters.
    Their means by position, their dependence on the parameters and their autocorrelations are
    tested, with a margin of five standard errors.
    """
    n, _, length = units.shape
    shuffle, reshuffle = rng.permuted(np.tile(np.arange(length), (2, n, 1, 1)), axis=3)
    # Ranking in shuffled order breaks ties at random.
    order = np.take_along_axis(
        shuffle, np.argsort(np.take_along_axis(units, shuffle, 2), 2, stable=True), 2
    )
    ranks = np.argsort(order, axis=2) - (length - 1) / 2
    for scores in (ranks, np.abs(ranks)):
        scores = scores - scores.mean(axis=2, keepdims=True)
        places = np.concatenate(
            [scores[..., :16], even_blocks(scores, 16), even_blocks(scores, 3)], axis=2
        ).reshape(n, -1)
        shuffled = np.take_along_axis(scores, reshuffle, 2)
        lagged = [
            np.stack(
                [np.vecdot(x[..., k:], x[..., :-k]) for k in range(1, min(length, 13))], 2
            ).reshape(n, -1)
            for x in (scores, shuffled)
        ]
        null = np.column_stack(
            [places, lagged[0] - lagged[1], np.abs(lagged[0]) - np.abs(lagged[1])]
        )
        if (np.abs(null.mean(axis=0)) > 5 * null.std(axis=0) / np.sqrt(n) + 1e-9).any():
            return False
        if associated(null, z).max() > 5:
            return False
    return True


@dataclass(frozen=True)
class Reading:
    """One array of a data set, as `width` columns of units, stored by unit or by column."""

    kind: Literal["vector", "ordered", "sample", "series"] = "vector"
    width: int = 1
    by_column: bool = False
    support: Support = "real"
    raw: int = LONGEST_RAW

    def units(self, rows: Array) -> Array:
        if self.by_column:
            return rows.reshape(len(rows), self.width, -1)
        return rows.reshape(len(rows), -1, self.width).mT

    def features(self, rows: Array) -> Array:
        if self.kind == "vector":
            return rows
        if self.kind == "ordered":
            return np.column_stack([even_blocks(rows, 32), log_gaps(even_blocks(rows, 32))])
        units = self.units(rows)
        if self.width > WIDEST_UNIT:
            return group_features(units)
        columns = [units[:, j] for j in range(self.width)]
        blocks = 20 if self.kind == "sample" and self.width == 1 else 8
        parts = [sample_features(column, blocks, self.support) for column in columns]
        if self.width > 1:
            parts.append(dependence_features(units))
        if self.kind == "series":
            parts += [series_features(column) for column in columns]
            parts += [even_blocks(column, self.raw // self.width) for column in columns]
        return np.column_stack(parts)


@dataclass(frozen=True)
class Features:
    """Maps flat rows to features. Each reading takes the columns between two of the `edges`."""

    readings: tuple[Reading, ...]
    edges: tuple[int, ...]
    kept: Array | None = None

    def __call__(self, rows: Array) -> Array:
        step = 1 + NUMBERS_IN_CACHE // rows.shape[1]
        parts = list(zip(self.readings, pairwise(self.edges), strict=True))
        with np.errstate(all="ignore"):
            blocks = [
                np.hstack(
                    [part.features(rows[start : start + step, a:b]) for part, (a, b) in parts]
                )
                for start in range(0, len(rows), step)
            ]
        features = np.concatenate(blocks)[:, slice(None) if self.kept is None else self.kept]
        return np.nan_to_num(np.clip(features, -1 / TINY, 1 / TINY, out=features), copy=False)


def choose_reading(
    rows: Array, z: Array, observed: Array, shape: tuple[int, ...] | None, rng: np.random.Generator
) -> Reading:
    """For raw data of the given `shape`, or for a user's summaries if it is None."""
    length = rows.shape[1]
    if length > 2 and (np.diff(rows) >= 0).all() and (np.diff(observed) >= 0).all():
        return Reading("ordered") if shape or length <= 32 else Reading()
    if shape is None:
        return Reading()
    least, greatest = min(rows.min(), observed.min()), max(rows.max(), observed.max())
    support: Support = "real" if least < 0 else "unit" if greatest <= 1 else "positive"
    layouts = [(width, by) for width in range(1, WIDEST_UNIT + 1) for by in (False, True)][1:]
    layouts = [(width, by) for width, by in layouts if width == 1 or length >= 3 * width]
    if len(shape) > 1:
        layouts += [(shape[0], True), (shape[-1], False)]
    some = slice(max(100, min(1000, 100_000 // length)))
    for width, by_column in dict.fromkeys(layouts):
        reading = Reading("sample", width, by_column, support)
        fits = length % width == 0 and length >= 2 * width
        if fits and exchangeable(reading.units(rows[some]), z[some], rng):
            return reading
    width = min(shape) if len(shape) == 2 and min(shape) <= WIDEST_UNIT else 1
    if length // width < SERIES_LENGTH:
        return Reading()
    return Reading("series", width, width == shape[0], support, max(LONGEST_RAW, 4 * z.shape[1]))


def choose_features(
    rows: Array, z: Array, observed: Array, shapes: Shapes | None, rng: np.random.Generator
) -> Features:
    """Features that suit these simulations: of raw data with `shapes`, or else of summaries."""
    edges = np.cumsum([0, *map(math.prod, shapes or [observed.shape])]).tolist()
    readings = (
        choose_reading(rows[:, a:b], z, observed[a:b], shape, rng)
        for shape, (a, b) in zip(shapes or [None], pairwise(edges), strict=True)
    )
    features = Features(tuple(readings), tuple(edges))
    # Rounding can tie real values that simulations never tie. Such a spread of 0 is no evidence.
    tied = features(observed[None])[0] == np.log(TINY)
    tied &= tied.any() and (features(rows) > np.log(TINY)).all(axis=0)
    return replace(features, kept=np.flatnonzero(~tied)) if tied.any() else features
