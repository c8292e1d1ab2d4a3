"""Candidate features of a data set, from which summaries are learned."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from likefree import summaries
from likefree.arrays import Array
from likefree.learning.quantiles import smooth_quantiles
from likefree.learning.structure import even_blocks, structure_of, unstacked

LONGEST_RAW = 128
WIDEST_UNIT = 6
SERIES_LENGTH = 40
SHORTEST_SERIES = 10
NUMBERS_IN_CACHE = 2**16
TINY = 1e-300

Support = Literal["real", "positive", "unit"]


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
    means = smooth_quantiles(ordered, blocks)[1]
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


@dataclass(frozen=True)
class TableFeatures:
    """The features of one table, whose values are at `places` (rows, columns) of a flat row."""

    places: Array
    kind: Literal["vector", "sorted", "sample", "series", "groups"] = "vector"
    support: Support = "real"
    raw: int = LONGEST_RAW

    @classmethod
    def fit(cls, rows: Array, z: Array, places: Array, structure: str | None) -> "TableFeatures":
        """The last of `rows` is not a simulation, and only has to be representable."""
        values, (length, width) = rows[:, places.ravel()], places.shape
        if places.size > 2 and (np.diff(values) >= 0).all():
            return cls(places, "sorted")
        support: Support = (
            "real" if values.min() < 0 else "unit" if values.max() <= 1 else "positive"
        )
        if structure == "strata":
            return cls(places, "groups")
        if structure != "series":
            for table in _layouts(places) if structure is None else [places]:
                if (
                    structure
                    or structure_of(rows[:-1, table.T], np.hstack([z, np.abs(z)])) == "sample"
                ):
                    if table.shape[1] > WIDEST_UNIT:
                        return cls(table.T, "groups")
                    return cls(table, "sample", support)
        if width > WIDEST_UNIT:
            places, length = np.sort(places, axis=None)[:, None], places.size
        if length < (SERIES_LENGTH if structure is None else SHORTEST_SERIES):
            return cls(places)
        if structure is None and width == 1:
            places = unstacked(rows[:-1], places, WIDEST_UNIT)
        return cls(places, "series", support, max(LONGEST_RAW, 4 * z.shape[1]))

    @property
    def blurs(self) -> bool:
        return self.kind == "series" and self.places.size > self.raw

    def __call__(self, rows: Array) -> Array:
        if self.kind == "vector":
            return rows[:, np.sort(self.places, axis=None)]
        if self.kind == "sorted":
            means = even_blocks(rows[:, self.places.ravel()], 32)
            return np.column_stack([means, log_gaps(means)])
        if self.kind == "groups":
            return group_features(rows[:, self.places])
        table, width = np.take(rows, self.places.T, axis=1), self.places.shape[1]
        columns = [table[:, j] for j in range(width)]
        blocks = 20 if self.kind == "sample" and width == 1 else 8
        parts = [sample_features(column, blocks, self.support) for column in columns]
        if width > 1:
            parts.append(dependence_features(table))
        if self.kind == "series":
            parts += [series_features(column) for column in columns]
            parts += [even_blocks(column, self.raw // width) for column in columns]
        return np.column_stack(parts)


def _without_gaps(places: Array) -> list[Array]:
    """A table's complete rows, and what the other rows hold of each column."""
    complete = (places >= 0).all(axis=1)
    tables = [places[complete], *(column[column >= 0, None] for column in places[~complete].T)]
    if places.shape[1] > WIDEST_UNIT:
        tables[1:] = [np.vstack(tables[1:])]
    return [table for table in tables if table.size]


def _layouts(places: Array) -> list[Array]:
    """The ways in which a table's values may be independent rows."""
    flat = np.sort(places, axis=None)
    widths = [w for w in range(2, WIDEST_UNIT + 1) if flat.size % w == 0 and flat.size >= 3 * w]
    reshaped = [table for w in widths for table in (flat.reshape(-1, w), flat.reshape(w, -1).T)]
    given = [places, places.T] if places.shape[1] > 1 else []
    return [table for table in (flat[:, None], *given, *reshaped) if len(table) > 1]


@dataclass(frozen=True)
class Features:
    """Maps flat rows to features."""

    tables: tuple[TableFeatures, ...]
    kept: Array | None = None

    @classmethod
    def fit(
        cls, rows: Array, z: Array, example: Array, tables: Sequence[Array], structure: str | None
    ) -> "Features":
        """Features that suit these simulations of raw data, and the real data `example` too."""
        both = np.vstack([rows, example])
        tables = [whole for places in tables for whole in _without_gaps(places)]
        features = cls(tuple(TableFeatures.fit(both, z, places, structure) for places in tables))
        # Real values may tie where simulations never do. Such a spread of 0 is no evidence.
        tied = features(example[None])[0] == np.log(TINY)
        tied &= tied.any() and (features(rows) > np.log(TINY)).all(axis=0)
        return replace(features, kept=np.flatnonzero(~tied)) if tied.any() else features

    @classmethod
    def of_summaries(cls, rows: Array, places: Array) -> "Features":
        """The summaries at `places`, with their spacings if they are quantiles."""
        ordered = 2 < len(places) <= 32 and (np.diff(rows[:, places]) >= 0).all()
        return cls((TableFeatures(places[:, None], "sorted" if ordered else "vector"),))

    def __call__(self, rows: Array) -> Array:
        step = 1 + NUMBERS_IN_CACHE // rows.shape[1]
        if not len(rows):
            return self(np.ones((1, rows.shape[1])))[:0]
        with np.errstate(all="ignore"):
            blocks = [
                np.hstack([table(rows[start : start + step]) for table in self.tables])
                for start in range(0, len(rows), step)
            ]
        features = np.concatenate(blocks)[:, slice(None) if self.kept is None else self.kept]
        return np.nan_to_num(np.clip(features, -1e306, 1e306, out=features), copy=False)
