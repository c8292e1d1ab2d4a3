"""What the check measures in a data set, beyond the summaries that were fitted.

Shape and dependence are measured free of location and scale, so that they keep their power when
the posterior of those is wide.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from likefree import summaries
from likefree.analysis.checking.strands import Cutter, Grid, Strand
from likefree.arrays import Array
from likefree.data import arrays_in, map_arrays
from likefree.model import Model

LEAST_FOR_SHAPE = 5
LEAST_FOR_ORDER = 20
MOMENTS = ("mean", "standard deviation", "skewness", "kurtosis")

_BINS = 15
_LAGS = (1, 2, 3, 4, 6, 8, 12, 16, 24)
_MOST_VALUES = 200
_MOST_SUMMARIES = 2000
_NUMBERS_IN_CACHE = 2**17
# The gap between the means of a normal sample's 10–50% and 50–90%, in standard deviations.
_NORMAL_GAP = 1.117


@dataclass(frozen=True)
class Measured:
    """Statistics of one `kind` for the strand called `of`: a row for each data set."""

    kind: str
    of: str
    x: Array
    values: Array


class Statistics:
    """A summary function for `model`'s simulator, with all that the check looks at.

    Simulations are first rounded as the observed data were, if that rounding is fine.
    """

    def __init__(self, model: Model, observed: Any) -> None:
        self._summary, self._batched = model.summary, model.batched
        self._with_values = model.structure is None
        self._cut = Cutter.like(observed, model.structure)
        arrays = self._arrays(observed, batched=False)
        self.strands = self._cut(arrays) if arrays else []
        spreads = [s.values.std() for s in self.strands if s.values.size >= LEAST_FOR_SHAPE]
        self.grid = Grid.of(arrays, min(spreads)) if spreads else None
        self._layout = self._measure(arrays) if arrays else []

    def __call__(self, data: Any) -> Array:
        arrays, columns = self._arrays(data, self._batched), []
        if self._layout:
            step = _NUMBERS_IN_CACHE // (sum(array[0].size for array in arrays) + 1) + 1
            blocks = (
                self._measure([array[start : start + step] for array in arrays])
                for start in range(0, len(arrays[0]), step)
            )
            columns.append(np.vstack([np.hstack([m.values for m in block]) for block in blocks]))
            np.clip(np.nan_to_num(columns[0], copy=False), -1e150, 1e150, out=columns[0])
        if self._summary is not None:
            # Last, because a user's summary may change the data in place.
            fitted = self._summary(map_arrays(self.grid, data) if self.grid else data)
            flat = np.hstack([a.reshape(len(a), -1) for a in self._arrays(fitted, self._batched)])
            columns.append(flat[:, :: summary_stride(flat.shape[1])])
        return np.hstack(columns)

    def split(self, rows: Array) -> tuple[list[Measured], Array]:
        """The statistics by kind, and the fitted summaries, from rows that `__call__` made."""
        ends = np.cumsum([m.values.shape[1] for m in self._layout], dtype=int)
        *parts, fitted = np.split(rows, ends, axis=1)
        pairs = zip(self._layout, parts, strict=True)
        return [Measured(m.kind, m.of, m.x, part) for m, part in pairs], fitted

    def _arrays(self, data: Any, batched: bool) -> list[Array]:
        return [np.asarray(a if batched else a[None], dtype=float) for a in arrays_in(data)]

    def _measure(self, arrays: list[Array]) -> list[Measured]:
        exact = self._cut(arrays)
        strands = self._cut([self.grid(array) for array in arrays]) if self.grid else exact
        sizes = np.full((len(arrays[0]), 1), sum(array[0].size for array in arrays), float)
        measured, scored = [Measured("size", "", np.zeros(1), sizes)], {}
        with np.errstate(all="ignore"):
            for strand, unrounded in zip(strands, exact, strict=True):
                name, x = strand.name, strand.values
                if strand.ordered and self._with_values:
                    measured.append(Measured("values", name, *_profile(x)))
                if x.shape[1] < LEAST_FOR_SHAPE:
                    continue
                ordered = np.sort(x)
                centre, spread = _centre_and_spread(ordered)
                levels, quantiles = smooth_quantiles(ordered, _BINS)
                measured += [
                    Measured("moments", name, np.arange(4), summaries.moments(x)),
                    Measured("ties", name, np.arange(2), _ties(unrounded, ordered, self.grid)),
                    Measured("distribution", name, levels, (quantiles - centre) / spread),
                ]
                if strand.ordered and x.shape[1] >= LEAST_FOR_ORDER:
                    # Clipping keeps a few wild values from deciding every correlation.
                    scored[name] = np.clip((x - centre) / spread, -2.5, 2.5)
                    measured += _dependence(name, x, scored[name])
            return measured + _cross_correlations(scored)


def summary_stride(count: int) -> int:
    """Of very many fitted summaries, only every so many are kept."""
    return -(-count // _MOST_SUMMARIES)


def _profile(x: Array) -> tuple[Array, Array]:
    """The values by position, or the means of equal blocks of them."""
    width = -(-x.shape[1] // _MOST_VALUES)
    blocks = x.shape[1] // width
    means = x[:, : blocks * width].reshape(len(x), blocks, width).mean(axis=2)
    return np.arange(blocks) * width + (width - 1) / 2, means


def _centre_and_spread(ordered: Array) -> tuple[Array, Array]:
    n = ordered.shape[1]
    lower = ordered[:, n // 10 : n // 2].mean(axis=1, keepdims=True)
    upper = ordered[:, n - n // 2 : n - n // 10].mean(axis=1, keepdims=True)
    spread = (upper - lower) / _NORMAL_GAP
    if not spread.all():
        spread = np.where(spread > 0, spread, ordered.std(axis=1, keepdims=True))
    return (lower + upper) / 2, np.where(spread > 0, spread, 1.0)


def smooth_quantiles(ordered: Array, count: int) -> tuple[Array, Array]:
    """Means of runs of order statistics, which rounding hardly moves. The ends are the extremes."""
    n = ordered.shape[1]
    inner = np.rint(n * ndtr(np.linspace(1, -1, count - 1) * ndtri(1 / n)))
    edges = np.unique([0, *inner, n]).astype(int)
    means = np.add.reduceat(ordered, edges[:-1], axis=1) / np.diff(edges)
    return (edges[:-1] + edges[1:]) / (2 * n), means


def _ties(unrounded: Strand, ordered: Array, grid: Grid | None) -> Array:
    """The shares of values that are zero and that repeat another, before any rounding."""
    if grid:
        # The start of the data says as much about repeats, and spares a second long sort.
        ordered = np.sort(unrounded.values[:, :2000])
    repeats = (ordered[:, 1:] == ordered[:, :-1]).mean(axis=1)
    return np.column_stack([(unrounded.values == 0).mean(axis=1), repeats])


def _dependence(name: str, x: Array, scored: Array) -> list[Measured]:
    n = x.shape[1]
    lags = np.array([lag for lag in _LAGS if lag <= n // 4])

    def correlations(series: Array) -> Array:
        covariances = summaries.autocovariances(series, [0, *lags])
        return np.asarray(covariances[:, 1:] / covariances[:, :1])

    bands = summaries.periodogram_bands(x)
    widths = np.diff(summaries.band_edges(n))
    relative = np.maximum(bands - (bands @ widths / widths.sum())[:, None], -60)
    return [
        Measured("dependence", name, lags, correlations(scored)),
        Measured("clustering", name, lags, correlations(np.abs(scored))),
        Measured("spectrum", name, summaries.band_frequencies(n), relative),
    ]


def _cross_correlations(scored: dict[str, Array]) -> list[Measured]:
    standard = {
        name: (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)
        for name, x in scored.items()
        if name and len(scored) > 1
    }
    return [
        Measured("correlation", f"{a} and {b}", np.zeros(1), (x * y).mean(axis=1, keepdims=True))
        for (a, x), (b, y) in combinations(standard.items(), 2)
        if x.shape == y.shape
    ]
