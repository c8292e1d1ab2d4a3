"""The test statistics of a data set, beyond the summaries that were fitted.

Shape and dependence are measured free of location and scale, so that they keep their power when
the posterior of those is wide.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from likefree import summaries
from likefree.arrays import Array
from likefree.data import NUMERIC, map_arrays, named_arrays, normal_form, summary_arrays
from likefree.description import Part, Rounding
from likefree.learning import smooth_quantiles, structure_of, trimmed_mean_and_scale
from likefree.model import Model

LEAST_FOR_SHAPE = 5
LEAST_FOR_ORDER = 20

_MOST_PARTS = 8
_MOST_COLUMNS = 6
_SMALL_TABLE = 40
_BINS = 15
_LAGS = (1, 2, 3, 4, 6, 8, 12, 16, 24)
_MOST_VALUES = 200
_MOST_SUMMARIES = 2000
_NUMBERS_IN_CACHE = 2**17
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True, eq=False)
class Group:
    """Statistics of one `kind`, at positions `x`, with a row for each data set.

    They are `of` one variable, which the model may make as `independent` draws. `places` are the
    dates or labels of its rows at `x`.
    """

    kind: str
    of: str
    rows: Array
    x: Any = None
    labels: tuple[str, ...] | None = None
    independent: bool = False
    places: Array | None = None


class Statistics:
    """A summary function for `model`'s simulator, with all that the check looks at.

    Simulations are first rounded as the observed data were, if that rounding is fine. Gaps are
    closed up, in the data and the simulations alike.
    """

    def __init__(self, model: Model, observed: Any) -> None:
        self._summary = None if model.has_length_summary else model.summary
        self.description = whole = model.describe(observed, any_shape=True)
        self._batched, self._parts = model.batched, whole.parts
        if len(whole.parts) > _MOST_PARTS:  # They count as one table if alike, or else as a vector.
            shape = whole.shapes[0] if len(whole.shapes) == 1 else (whole.full_size,)
            self.description = replace(whole, parts=(Part("", shape),))
        arrays = self._arrays(whole.data, batched=False)
        complete = self._complete_variables(arrays)
        self._seen = {name: ~np.isnan(values[0]) for name, values in complete.items()}
        self._labels = {name: whole.row_names(len(seen)) for name, seen in self._seen.items()}
        self.variables = self._variables(arrays)
        numbers = (p.values.ravel()[p.observed] for p in whole.parts if not p.categories)  # type: ignore[union-attr]
        self.rounding = Rounding.of(np.concatenate([[], *numbers]))
        with np.errstate(all="ignore"):
            self._layout = list(self._groups(arrays)) if arrays else []
        compared = model.summarise(observed, whole)[1].observed if self._summary else np.ones(0)
        count = int(compared.sum())
        self._fitted = np.flatnonzero(compared)[:: max(count - 1, 0) // _MOST_SUMMARIES + 1]
        names = summary_names(model.summary_names, len(compared))
        self.fitted_names = tuple(names[k] for k in self._fitted)

    def __call__(self, data: Any) -> Array:
        arrays, columns = self._arrays(data, self._batched), []
        if self._layout:
            step = _NUMBERS_IN_CACHE // (sum(array[0].size for array in arrays) + 1) + 1
            blocks = ([a[k : k + step] for a in arrays] for k in range(0, len(arrays[0]), step))
            with np.errstate(all="ignore"):
                rows = np.vstack([np.hstack([g.rows for g in self._groups(b)]) for b in blocks])
            columns.append(np.nan_to_num(rows, copy=False).clip(-1e307, 1e307))
        if self._summary is not None:
            # Last, because a user's summary may change the data in place.
            fitted = summary_arrays(self._summary(map_arrays(self._rounded, data)))
            flat = [array.reshape(len(array) if self._batched else 1, -1) for array in fitted]
            columns.append(np.hstack(flat, dtype=float)[:, self._fitted])
        return np.hstack(columns)

    def split(self, rows: Array) -> tuple[list[Group], Array]:
        """The groups of statistics and the fitted summaries, from rows that `__call__` made."""
        ends = np.cumsum([group.rows.shape[1] for group in self._layout], dtype=int)
        *parts, fitted = np.split(rows, ends, axis=1)
        return [replace(g, rows=part) for g, part in zip(self._layout, parts, strict=True)], fitted

    def _rounded(self, array: Array) -> Array:
        return self.rounding.nearest(array) if self.rounding and array.dtype.kind == "f" else array

    def _arrays(self, data: Any, batched: bool) -> list[Array]:
        """The observed parts, with a leading axis of data sets."""
        found = dict(named_arrays(normal_form(data)))
        if self._parts and all(part.name in found for part in self._parts):
            arrays = [part.coded(found[part.name]) for part in self._parts]
        else:
            arrays = [array for array in found.values() if array.dtype.kind in NUMERIC]
        return [np.asarray(array if batched else array[None], dtype=float) for array in arrays]

    def _complete_variables(self, arrays: list[Array]) -> dict[str, Array]:
        whole, found = self.description, dict[str, Array]()
        flat = [array.reshape(len(array), array[0].size) for array in arrays]
        if len(flat) != len(whole.parts):
            flat = whole.split_complete(_resized(np.hstack(flat), (whole.full_size,)))
        for part, rows in zip(whole.parts, flat, strict=True):
            vectors = _vectors(_resized(rows, part.shape), part, whole.structure == "strata")
            found |= {named(what, part.name): values for what, values in vectors.items()}
        return found

    def _variables(self, arrays: list[Array]) -> dict[str, Array]:
        """The vectors that are checked, by name, with a row for each data set."""
        pairs = ((k, x, self._seen[k]) for k, x in self._complete_variables(arrays).items())
        return {name: x if seen.all() else x[:, seen] for name, x, seen in pairs if seen.any()}

    def _groups(self, arrays: list[Array]) -> Iterator[Group]:
        yield Group("size", "", np.full((len(arrays[0]), 1), sum(a[0].size for a in arrays), float))
        exact, structure, scores = self._variables(arrays), self.description.structure, {}
        rounded = self._variables(list(map(self._rounded, arrays))) if self.rounding else exact
        for name, x in rounded.items():
            if structure is None or x.shape[1] < LEAST_FOR_SHAPE:
                yield from _values(name, x, np.flatnonzero(self._seen[name]), self._labels[name])
            if x.shape[1] < LEAST_FOR_SHAPE:
                continue
            ordered = np.sort(x)
            centre, scale = trimmed_mean_and_scale(ordered)
            levels, quantiles = smooth_quantiles(ordered, _BINS)
            yield Group("distribution", name, (quantiles - centre) / scale, levels)
            moments = summaries.moments(x)
            moments[np.abs(moments[:, 0]) < 1e-12 * moments[:, 1], 0] = 0  # As for residuals.
            yield Group("moments", name, moments)
            # The start of the data says as much about ties, and spares a second long sort.
            ordered = np.sort(exact[name][:, :2000]) if self.rounding else ordered
            ties = exact[name] == 0, ordered[:, 1:] == ordered[:, :-1]
            yield Group("ties", name, np.column_stack([tied.mean(axis=1) for tied in ties]))
            if structure != "strata" and x.shape[1] >= LEAST_FOR_ORDER:
                # Winsorising keeps a few wild values from deciding every correlation.
                scores[name] = np.clip((x - centre) / scale, -2.5, 2.5)
                yield from _dependence(name, x, scores[name])
        yield from _cross_correlations({name: x for name, x in scores.items() if name}, self._seen)


def named(what: str, variable: str) -> str:
    return " of ".join(filter(None, [what, variable]))


def summary_names(names: Sequence[str] | None, count: int) -> tuple[str, ...]:
    given = names if names and len(names) == count else None
    return tuple(given or (f"summary {k}" for k in range(count)))


def detected_structure(groups: dict[str, Group]) -> str | None:
    """What one variable's simulations are: "sample", "series", or None if positions differ."""
    if "moments" not in groups:
        return None
    # Reversed, because the first positions are tested singly, and a series may start from rest.
    values = (groups[kind].rows[1:, None, ::-1] for kind in ("values", "end") if kind in groups)
    found = set(map(structure_of, values))
    return None if None in found else "series" if "series" in found else "sample"


def _vectors(rows: Array, part: Part, strata: bool) -> dict[str, Array]:
    if part.categories and part.values is not None:
        counts = np.bincount(part.values.ravel()[part.observed].astype(int))
        commonest = np.sort(np.argsort(-counts, stable=True)[:_MOST_COLUMNS])
        return {f"the {part.categories[k]!r}": (rows == k) + 0 * rows for k in commonest}
    if len(part.shape) < 2 or (part.size < _SMALL_TABLE and not strata):
        return {"": rows}
    table = rows.reshape(len(rows), part.shape[0], -1)
    if strata:
        residuals = table - _means(table, 2)[..., None]
        spreads = summaries.moments(np.where(np.isnan(table), 0, residuals), 2)[..., 1]
        flat = residuals.reshape(rows.shape)
        return {"the residuals within strata": flat, "the spreads of the strata": spreads}
    for word, lines in (("column", table.transpose(2, 0, 1)), ("row", table.swapaxes(0, 1))):
        if len(lines) <= _MOST_COLUMNS:
            return {f"{word} {k}": line for k, line in enumerate(lines)}
    return {"": rows, "the row means": _means(table, 2), "the column means": _means(table, 1)}


@np.errstate(invalid="ignore")
def _means(table: Array, axis: int) -> Array:
    return np.asarray(np.nansum(table, axis) / (~np.isnan(table)).sum(axis))


def _resized(rows: Array, shape: tuple[int, ...]) -> Array:
    """Data of another size keep only their distribution, and a table its columns."""
    size, given = math.prod(shape), rows.shape[1]
    if given == size:
        return rows
    columns = math.prod(shape[1:]) if given % math.prod(shape[1:]) == 0 else 1
    table = rows.reshape(len(rows), given // columns, columns)
    table = table[:, ~np.isnan(table).any(axis=(0, 2))]
    if not table.size:
        return np.zeros((len(rows), size))
    places = (np.arange(size // columns) + 0.5) * table.shape[1] / (size // columns)
    # In no order, so that the observed data's gaps take out no particular quantiles.
    order = np.argsort(np.arange(len(places)) * _GOLDEN % 1)
    return np.sort(table, axis=1)[:, places[order].astype(int)].reshape(-1, size)


def _values(name: str, x: Array, positions: Array, labels: Array | None) -> Iterator[Group]:
    """By position, or the means of equal blocks and the last values, which keep short lags."""
    width = -(-x.shape[1] // _MOST_VALUES)
    blocks = x.shape[1] // width
    means = x[:, : blocks * width].reshape(len(x), blocks, width).mean(axis=2)
    positions = positions[: blocks * width].reshape(blocks, width)
    places = None if labels is None else labels[positions[:, width // 2]]
    yield Group("values", name, means, positions.mean(axis=1), places=places)
    if width > 1:
        yield Group("end", name, x[:, -_MOST_VALUES // 2 :])


def _dependence(name: str, x: Array, scores: Array) -> Iterator[Group]:
    n = x.shape[1]
    lags = np.array([lag for lag in _LAGS if lag <= n // 4])
    for kind, series in (("dependence", scores), ("clustering", np.abs(scores))):
        covariances = summaries.autocovariances(series, np.append(0, lags))
        yield Group(kind, name, covariances[:, 1:] / covariances[:, :1], lags)
    bands, widths = summaries.periodogram_bands(x), np.diff(summaries.band_edges(n))
    relative = np.maximum(bands - (bands @ widths / widths.sum())[:, None], -60)
    yield Group("spectrum", name, relative, summaries.band_frequencies(n))


def _cross_correlations(scores: dict[str, Array], seen: dict[str, Array]) -> Iterator[Group]:
    for first, second in combinations(scores, 2):
        if len(seen[first]) == len(seen[second]) and (both := seen[first] & seen[second]).any():
            x, y = (scores[name][:, both[seen[name]]] for name in (first, second))
            x, y = x - x.mean(axis=1, keepdims=True), y - y.mean(axis=1, keepdims=True)
            correlation = np.vecdot(x, y) / np.sqrt(np.vecdot(x, x) * np.vecdot(y, y))
            yield Group("correlation", f"{first} and {second}", correlation[:, None])
