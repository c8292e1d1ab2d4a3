"""A data set as a sequence of single values, each with the context that comes before it.

Continuous values are standardised. Counts, and values with point masses, are put on the normal
scale of their marginal distribution, where each becomes an interval. Values that keep clear of zero
on both sides, as signed response times do, become a sign and a size.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, ndtri

from likefree.arrays import Array
from likefree.compiled import kernel
from likefree.learning.edges import Edges
from likefree.learning.scaling import median_and_mad

CONTEXT = 28
WITHIN_ROW = 5  # The first features of the context, which come from a value's own row.

_KNOTS = 25
_MOST_VALUES_FOR_KNOTS = 40_000
_BEYOND = 300.0  # On the normal scale, as good as infinity.
_STRAIGHT = 8.0  # How many sds out a scale turns logarithmic.
_WHOLE, _SIGN, _SIZE = range(3)
_RATES = np.array([0.4, 0.15, 0.06, 0.02])


@dataclass(frozen=True)
class Encoding:
    """Positions count through each table row by row, and pass over its gaps.

    Attributes:
        places: Each position's place in a flat data set.
        parts: Whether it is that whole value, its sign or its size.
        shapes: The rows and columns of each table.
        present: Which cells of the tables are not gaps.
        differenced: Whether a position stands for its step from the value above it.
        margins: Which marginal distribution a position has.
        knots, scores, ends: The tables of all margins' normal scores, and where each one ends.
        half_steps: Half the distance between a margin's possible values, or 0.
        centres, spreads: Of the values as they are.
        edges: Those that the parameters move. Such positions have the intervals that it gives.
    """

    places: Array
    parts: Array
    shapes: Array
    present: Array
    differenced: Array
    margins: Array
    knots: Array
    scores: Array
    ends: Array
    half_steps: Array
    centres: Array
    spreads: Array
    edges: Edges | None = None

    @classmethod
    def fit(cls, rows: Array, tables: Sequence[Array], alike: bool = False) -> "Encoding":
        """`tables` hold places in `rows`, and −1 at each gap. Positions that are known to be
        `alike` share their column's margin."""
        tables, kinds = zip(*(_split_signs(rows, table) for table in tables), strict=True)
        shapes, cells = np.array([t.shape for t in tables]), np.concatenate(tables, axis=None)
        parts = np.concatenate(kinds, axis=None)[cells >= 0]
        places, numbers = cells[cells >= 0], _coordinates(shapes, cells >= 0)[:, 2]
        differenced, margins = np.zeros(len(places), bool), np.zeros(len(places), int)
        centres, spreads = np.zeros((2, len(places)))
        scales: list[tuple[Array, Array, float]] = []
        for column in (np.flatnonzero(numbers == k) for k in range(numbers.max() + 1)):
            values = _values(rows, places[column], parts[column])
            some = values[: 1 + _MOST_VALUES_FOR_KNOTS // len(column)].reshape(-1, 1)
            centres[column], spreads[column] = median_and_mad(some)
            steps = np.diff(values, prepend=0)
            differenced[column] = _is_integrated(values, steps)
            values = steps if differenced[column[0]] else values
            apart = not alike and _positions_differ(values)
            margins[column] = len(scales) + np.arange(len(column)) * apart
            scales += _scales(
                values.T if apart else values[: len(some) // len(column)].reshape(1, -1)
            )
        knots, scores, half_steps = zip(*scales, strict=True)
        return cls(
            places,
            parts,
            shapes,
            cells >= 0,
            differenced,
            margins,
            np.concatenate(knots),
            np.concatenate(scores),
            np.cumsum([0, *map(len, knots)]),
            np.array(half_steps),
            centres,
            np.where(spreads > 0, 1.5 * spreads, 1.0),
        )

    def __len__(self) -> int:
        return len(self.places)

    @property
    def coordinates(self) -> Array:
        """Each position's row, its column, and the number of that column among all tables'."""
        return _coordinates(self.shapes, self.present)

    @property
    def columns(self) -> list[Array]:
        """The positions in each column."""
        number = self.coordinates[:, 2]
        return [np.flatnonzero(number == k) for k in range(number.max() + 1)]

    def values(self, rows: Array) -> Array:
        return _values(rows, self.places, self.parts)

    @property
    def gaps(self) -> Array:
        """For each position, the lengths of the gaps above it and above the value above it, and
        whether a gap comes before it in its row."""
        row, column, _ = self.coordinates.T
        gaps = np.zeros((len(self), 3))
        for own in self.columns:
            gaps[own, 0] = np.diff(row[own], prepend=-1) - 1
            gaps[own[1:], 1] = gaps[own[:-1], 0]
        gaps[:, 2] = (column > 0) & ~np.roll(self.present, 1)[self.present]
        return gaps

    def beyond(self, row: Array, simulated: Array) -> Array:
        """Which positions of `row` are encoded as the end of a range that they lie well beyond."""
        _, low, width = replace(self, edges=None)(row[None], context=False)[0].T
        values, others = self.values(row), self.values(simulated)
        least, most = others.min(axis=0), others.max(axis=0)
        outside = np.maximum(least - values, values - most) > most - least + 1
        outside |= (values < 0) & (others.min() == 0)
        return np.asarray(outside & (np.maximum(-low, low + width) > _BEYOND / 2))

    def __call__(self, rows: Array, context: bool = True) -> Array:
        """(data sets, positions, 3 + CONTEXT): a value's score, its interval, then its context."""
        encoded = np.zeros((len(rows), len(self), 3 + CONTEXT if context else 3), np.float32)
        values = self.values(rows)
        marginal = self.margins, self.knots, self.scores, self.ends, self.half_steps
        with np.errstate(over="ignore"):
            levels = (values - self.centres) / self.spreads
        _encode(values, levels, self.shapes, self.present, self.differenced, *marginal, encoded)
        if self.edges:
            edged = self.edges.positions
            encoded[:, edged, 1:3] = self.edges.intervals(values)[:, edged]
        return encoded


def _values(rows: Array, places: Array, parts: Array) -> Array:
    values = np.ascontiguousarray(rows[..., places], float)
    if parts.any():
        values = np.select([parts == _SIGN, parts == _SIZE], [values > 0, np.abs(values)], values)
    return values


def _split_signs(rows: Array, table: Array) -> tuple[Array, Array]:
    """The table with each column of signed sizes twice over, and what part each cell holds."""
    columns, parts = [], []
    for column, places in enumerate(table.T):
        places = places[places >= 0]
        values = rows[: 1 + _MOST_VALUES_FOR_KNOTS // max(len(places), 1), places]
        signed = len(places) >= 20 and np.median(np.abs((values > 0).mean(axis=1) - 0.5)) < 0.49
        if signed := signed and len(np.unique(values)) > 50:
            least, typical = np.quantile(np.abs(values), [0.002, 0.3])
            signed = least > 0.1 * typical and not _positions_differ(values)
        parts += [_SIGN, _SIZE] if signed else [_WHOLE]
        columns += [column] * (1 + signed)
    return table[:, columns], np.tile(parts, (len(table), 1))


def _coordinates(shapes: Array, present: Array) -> Array:
    grids = [np.indices(shape).reshape(2, -1).T for shape in shapes]
    firsts = np.repeat(np.cumsum(shapes[:, 1]) - shapes[:, 1], list(map(len, grids)))[present]
    cells = np.concatenate(grids)[present]
    return np.column_stack([cells, np.unique(firsts + cells[:, 1], return_inverse=True)[1]])


def _is_integrated(values: Array, steps: Array) -> bool:
    """Whether the steps of a column vary much less than its values, as a random walk's do."""
    if values.shape[1] < 8:
        return False
    own, of_steps = (median_and_mad(x[:200, 1:])[1] for x in (values, steps))
    return bool(np.median(of_steps) < 0.5 * np.median(own))


def _positions_differ(values: Array) -> bool:
    """Whether positions account for a tenth of the variance of a column's ranks or their sizes."""
    some = values[: max(100, _MOST_VALUES_FOR_KNOTS // values.shape[1])]
    ordered = np.sort(some, axis=None)[:: 1 + some.size // 1000]
    ranks = np.searchsorted(ordered, some) + np.searchsorted(ordered, some, "right") - len(ordered)
    return any(
        x.mean(axis=0).var() > (0.1 + 1.5 / len(some)) * x.var() for x in (ranks, np.abs(ranks))
    )


def _normal_scores(sample: Array) -> tuple[Array, Array, float]:
    """Knots and their scores. A value that repeats has two, at the ends of its interval."""
    values, counts = np.unique(sample, return_counts=True)
    count, below = len(sample), np.cumsum(counts) - counts
    reach = -ndtri(min(3 / count, 0.2))
    ranks = count * ndtr(np.linspace(-reach, reach, min(_KNOTS, 3 + int(count**0.5 / 2))))
    chosen = counts > max(2, count / 200)
    chosen[np.searchsorted(below, ranks, "right") - 1] = True
    whole = bool((values == np.rint(values)).all())
    values, counts, below = values[chosen], counts[chosen], below[chosen]
    mass = np.where((counts > 2) | whole, counts, 0)
    levels = (below + counts / 2)[:, None] + np.outer(mass, [-0.5, 0.5])
    knots = values[:, None] + np.array([-0.5, 0.5]) * whole
    scores = np.clip(ndtri(levels.ravel() / count), -_BEYOND, _BEYOND)
    return (knots.ravel(), scores, 0.5 * whole) if mass.any() else (values, scores[::2], 0.0)


def _scales(samples: Array) -> list[tuple[Array, Array, float]]:
    """The knots, scores and half step of each row of `samples`, which are margins of one column.

    Continuous values, or else their logarithms, are only standardised. Normal scores would bend
    the simple densities and linear relations that simulators often have.
    """
    normal = list(map(_normal_scores, samples))
    if any(half or len(knots) < 4 or not np.diff(knots).all() for knots, _, half in normal):
        return normal

    def standardised(values: Array, scores: Array) -> Array:
        low, middle, high = np.interp([-1, 0, 1], scores, values)
        return _STRAIGHT * np.arcsinh((values - middle) / (high - low) * 2 / _STRAIGHT)

    def misfit(transform: Callable[[Array], Array]) -> float:
        gaps = (
            np.abs(standardised(transform(k), s) - s) @ np.exp(-s * s / 4) for k, s, _ in normal
        )
        return float(sum(gaps))

    logged = samples.min() > 0 and misfit(np.log) < misfit(np.asarray)
    return [(k, standardised(np.log(k) if logged else k, s), 0.0) for k, s, _ in normal]


@kernel()
def _score(x: float, knots: Array, scores: Array, right: bool) -> float:
    """Linear between the knots, and logarithmic beyond them."""
    low, high = 0, len(knots)
    while low < high:
        middle = (low + high) // 2
        if knots[middle] < x or (right and knots[middle] == x):
            low = middle + 1
        else:
            high = middle
    if 0 < low < len(knots):
        share = (x - knots[low - 1]) / (knots[low] - knots[low - 1])
        return float(scores[low - 1] + share * (scores[low] - scores[low - 1]))
    end, inner = (0, min(3, len(knots) - 1)) if low == 0 else (low - 1, max(low - 4, 0))
    if abs(scores[end]) >= _BEYOND or knots[end] == knots[inner]:
        return float(scores[end])
    slope = min(abs(scores[end] - scores[inner]), 8.0) / abs(knots[end] - knots[inner])
    return float(scores[end] + 4 * np.arcsinh(max(min((x - knots[end]) * slope / 4, 1e5), -1e5)))


@kernel()
def _encode(
    values: Array,
    levels: Array,
    shapes: Array,
    present: Array,
    differenced: Array,
    margins: Array,
    knots: Array,
    scores: Array,
    ends: Array,
    half_steps: Array,
    encoded: Array,
) -> None:
    for k in range(len(values)):
        i = first = 0
        for rows, columns in shapes:
            start, above, cells = i, np.zeros(columns), present[first : first + rows * columns]
            first += len(cells)
            for cell in np.flatnonzero(cells):
                x, m, c = values[k, i], margins[i], cell % columns
                x, above[c] = x - above[c] * differenced[i], x
                own, table, half = knots[ends[m] : ends[m + 1]], scores[ends[m] :], half_steps[m]
                # A value beyond a point mass at the end of the range counts as that value.
                x = max(x, own[0] + half) if table[0] <= -_BEYOND else x
                x = min(x, own[-1] - half) if table[len(own) - 1] >= _BEYOND else x
                low = _score(x - half, own, table, False)
                high = _score(x + half, own, table, True)
                score = (max(low, min(high - 1, -1.5)) + min(high, max(low + 1, 1.5))) / 2
                score = max(min(score, 6.0), -6.0)
                encoded[k, i, 0], encoded[k, i, 1], encoded[k, i, 2] = score, low, high - low
                i += 1
            if encoded.shape[2] > 3:
                _add_context(encoded[k, start:i], levels[k, start:i], cells.reshape(rows, columns))


@kernel()
def _add_context(table: Array, levels: Array, present: Array) -> None:
    """Of each value: its row so far, its neighbours above, and moving averages of its column."""
    (rows, columns), rates, i = present.shape, len(_RATES), 0
    averages, lags = np.zeros((columns, 3 * rates + 2)), np.zeros((columns, 9))
    row, above, seen = np.zeros(columns), np.zeros(columns), np.zeros(columns)
    for r in range(rows):
        total = squares = 0.0
        for c in range(columns):
            above[c], row[c] = lags[c, 0], 0
        for c in range(columns):
            if not present[r, c]:
                continue
            context, past, score = table[i, 3:], averages[c], table[i, 0]
            for lag in range(min(c, 3)):
                context[lag] = row[c - lag - 1]
            context[3], context[4] = total / max(c, 1), np.sqrt(squares / max(c, 1))
            row[c], total, squares = score, total + score, squares + score**2
            for slot, shift in enumerate((-1, 1, 2, -2)):
                if columns == 1:  # With no neighbours, it looks further back.
                    context[9 + slot] = lags[c, 4 + slot]
                elif 0 <= c + shift < columns:
                    context[9 + slot] = above[c + shift]
            for lag in range(4):
                context[5 + lag] = lags[c, lag]
            for lag in range(7, -1, -1):
                lags[c, lag] = lags[c, lag - 1] if lag else score
            level = max(min(levels[i], 100.0), -100.0)
            context[13], lags[c, 8] = lags[c, 8], max(min(level, 8.0), -8.0)
            for j in range(len(past)):
                context[14 + j] = past[j]
            for j in range(rates, 3 * rates if seen[c] else 0):  # Sizes set a log scale.
                context[14 + j] = np.log(past[j] + 0.0003)
            i, seen[c] = i + 1, seen[c] + 1
            for j in range(rates):
                rate = max(_RATES[j], 1 / seen[c])
                past[j] += rate * (score - past[j])
                past[rates + j] += rate * (np.sqrt(abs(score)) - past[rates + j])
                past[2 * rates + j] += rate * (level**2 - past[2 * rates + j])
            past[-2] += (score - past[-2]) / seen[c]
            past[-1] += (lags[c, 8] - past[-1]) / seen[c]
