"""Draws of a data set's unobserved values given the observed ones, by an ensemble smoother.

Whole data sets are simulated in groups that share their parameters. Those of each group that are
nearest the observation are then moved onto it: every unobserved value keeps its quantile in its
conditional distribution, while the condition changes from the simulation's own values to the
observed ones (the composite map of Spantini, Baptista and Marzouk, 2022). The parameters stay, so
the data count once. The quantiles come from one simulation, so a draw is a whole path.

Held-out groups choose the scale of the values, how near the fitted simulations must be and which
corrections are made, by the continuous ranked probability score.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np
from scipy.special import chdtrc, expit, logit, ndtr, ndtri

from likefree.arrays import Array
from likefree.learning.scaling import median_and_mad, squash, standardised
from likefree.learning.stepwise import Design, Index
from likefree.learning.trials import by_group, mean_and_error, score_of

LEAST_REPLICATES = 4
_SCALES = ("plain", "root", "logarithm")
_HELD_OUT = 5  # One group in so many.
_PROBES = 16
_TARGETS_AT_ONCE = 128
_ROWS_PER_BIN, _MOST_BINS = 300, 16
_LEVELS = ndtr(np.linspace(-3, 3, 19))
_CHANCE = 1e-3


def _best(scores: Array) -> int:
    """From scores by (trial, place, corrections, group): the first trial, or a clearly better."""
    corrections = scores.mean(axis=3, keepdims=True).argmin(axis=2, keepdims=True)
    scores = np.take_along_axis(scores, corrections, axis=2)[:, :, 0]
    totals = (scores / (np.median(scores.mean(axis=2), axis=0)[:, None] + 1e-300)).sum(axis=1)
    means, errors = mean_and_error(totals - totals[0])
    return int(np.argmin(np.where(means < -2 * errors, means, 0)))


@dataclass(frozen=True)
class _Axis:
    """The values that a series takes, and the scales on which to regress them.

    Repeated values are spread over the intervals that they stand for, so that they too have
    quantiles: whole numbers and `levels` over one step, and a repeated bound beyond itself.
    """

    lower: float
    upper: float
    centre: float
    spread: float
    unit: float  # Below this, a logarithm of positive values turns linear.
    whole: bool
    capped: bool  # Counts that often reach their upper bound have log odds for a logarithm.
    levels: Array | None

    @classmethod
    def of(cls, values: Array) -> "_Axis":
        distinct, whole = np.unique(values), bool((values == np.rint(values)).all())
        levels = distinct if len(distinct) < values.shape[1] / 20 and not whole else None
        if levels is not None:
            values, whole = np.searchsorted(levels, values), True
        centre, spread = (x[0] for x in median_and_mad(values.reshape(-1, 1)))
        lower, upper, positive = values.min(), values.max(), values[values > 0]
        small = np.quantile(positive, 0.1 * (lower <= 0)) if len(positive) else 1.0
        capped = whole and lower >= 0 and np.mean(values == upper) > 1e-3
        unit = max(small, 1e-6 * spread)
        return cls(lower, upper, centre, spread or 1.0, unit, whole, capped, levels)

    def coded(self, values: Array) -> Array:
        if self.levels is None:
            return values
        return np.asarray(np.interp(values, self.levels, np.arange(len(self.levels))))

    def jittered(self, values: Array, rng: np.random.Generator) -> Array:
        if self.whole:
            return values + rng.random(len(values)) - 0.5
        sides = (values == self.upper).astype(float) - (values == self.lower)
        return np.asarray(values + sides * self.unit * rng.random(len(values)))

    def scaled(self, values: Array, scale: str) -> Array:
        if scale == "logarithm" and self.capped:
            return np.asarray(
                logit((np.clip(values, -0.5, self.upper + 0.5) + 1) / (self.upper + 2))
            )
        if scale == "logarithm":
            origin, unit = (0, self.unit) if self.lower >= 0 else (self.centre, self.spread)
            return np.arcsinh((values - origin) / unit)
        if scale == "root" and self.lower >= 0:
            return np.sqrt(np.maximum(values / self.unit + 1, 0))
        return values

    def restored(self, values: Array, scale: str) -> Array:
        """The inverse of all of the above."""
        if scale == "logarithm" and self.capped:
            values = expit(values) * (self.upper + 2) - 1
        elif scale == "logarithm":
            origin, unit = (0, self.unit) if self.lower >= 0 else (self.centre, self.spread)
            values = origin + unit * np.sinh(np.clip(values, -300, 300))
        elif scale == "root" and self.lower >= 0:
            values = self.unit * (np.maximum(values, 0) ** 2 - 1)
        values = np.clip(np.rint(values) if self.whole else values, self.lower, self.upper)
        return values if self.levels is None else self.levels[values.astype(int)]


class Ensemble:
    """The simulations by group, and then by their `ranks` in distance from the observation.

    `truths` are held-out rows, and `sources` the rows that are moved: `count` of them onto the
    observation, and then one onto each truth, twice. `scores` are each row's parameters, as
    normal scores.
    """

    def __init__(
        self,
        rows: Array,
        groups: Array,
        parameters: Array,
        observed: Array,
        series: Sequence[Array],
        count: int,
        rng: np.random.Generator,
    ) -> None:
        self.wanted, self._rng = np.flatnonzero(np.isnan(observed)), rng
        self._given = [places[~np.isnan(observed[places])] for places in series]
        # By place, with the observation last.
        self._values = values = np.hstack([rows.T, observed[:, None]])
        values[self.wanted, -1] = values[self.wanted, 0]
        self.series_of, self.axes = np.empty(len(observed), int), []
        distances = np.zeros(len(rows))
        for number, (places, given) in enumerate(zip(series, self._given, strict=True)):
            self.axes.append(axis := _Axis.of(values[places, :-1]))
            self.series_of[places], values[places] = number, axis.coded(values[places])
            scaled = standardised(axis.scaled(values[given], "root"))
            distances += np.square(squash(scaled[:, :-1] - scaled[:, -1:])).sum(axis=0)
        self.order = np.lexsort([distances, groups])
        present, starts, self._groups, sizes = np.unique(
            groups[self.order], return_index=True, return_inverse=True, return_counts=True
        )
        self.ranks = np.arange(len(rows)) - starts[self._groups]
        below = np.sort(parameters[present], axis=0).T
        scores = [np.searchsorted(b, p) for b, p in zip(below, parameters[present].T, strict=True)]
        self._parameters = standardised(ndtri((np.reshape(scores, below.shape) + 0.5) / len(sizes)))
        turn, group = np.divmod(np.arange(count), len(sizes))
        self.particles = rng.permutation(starts[group] + turn % sizes[group])
        # In a held-out group, each of the nearest three is the observation for the other two.
        self._held = (np.arange(len(sizes)) % _HELD_OUT == 0) & (sizes >= 3)
        self._trios = (
            starts[self._held] + np.array([*permutations(range(3))])[[0, 2, 4]].T[..., None]
        )

        self.truths = self.order[self._trios[0].ravel()]
        self.sources = self.order[np.append(self.particles, self._trios[1:])]
        own = np.searchsorted(present, groups)
        self.scores, self.is_held_out = self._parameters[:, own], self._held[own]

    def moved(self) -> tuple[Array, Array, Array]:
        """For each wanted place: the moved `sources`, the regression at the `truths`, and whether
        the observation is beyond all the fitted rows."""
        wanted, most = self.wanted, self.ranks.max() + 1
        least = max(LEAST_REPLICATES, self.ranks[self.particles].max() + 1)
        nearest = [most, *(most // k for k in (3, 8) if most // k >= least)]
        probes = wanted[np.unique(np.linspace(0, len(wanted) - 1, _PROBES).astype(int))]
        trials = {
            (scale, near): np.array([score for _, score, *_ in self._move(probes, scale, near)])
            for scale in _SCALES
            if scale != "root" or any(axis.lower >= 0 for axis in self.axes)
            for near in nearest
        }
        choice = list(trials)[_best(np.array(list(trials.values())))]
        moved, scores, fits, outside = map(np.array, zip(*self._move(wanted, *choice), strict=True))
        scores = scores.mean(axis=2)
        relative = scores / (scores.mean(axis=1, keepdims=True) + 1e-300)
        totals = np.zeros((len(self.axes), scores.shape[1]))
        np.add.at(totals, self.series_of[wanted], relative)
        best = totals.argmin(axis=1)[self.series_of[wanted]]
        return moved[np.arange(len(wanted)), best], fits, outside

    def _move(self, places: Array, scale: str, near: int) -> Iterator[tuple[Array, ...]]:
        """For each place: each set of corrections' draws and scores, then as in `moved`."""
        fitted = np.flatnonzero((self.ranks < near) & ~self._held[self._groups])
        truths, others = self._trios[0].ravel(), self._trios[1:].ravel()
        moved = np.concatenate([self.particles, others])
        rows = self.order[np.concatenate([fitted, moved, truths, truths])]
        split, count = len(fitted) + len(moved), len(self.particles)
        conditions = np.insert(rows[len(fitted) :], len(moved), [-1] * count)
        distinct, conditions = np.unique(conditions, return_inverse=True)
        regressors = self._regressors(np.append(rows[: len(fitted)], distinct), scale)
        design = Design(regressors[:, : len(fitted)], self._parameters, self._groups[fitted])
        groups = np.tile(self._groups[moved], 2)

        def before_and_after(index: Index) -> Array:
            return index(regressors, len(fitted) + conditions, self._parameters, groups).reshape(
                2, -1
            )

        for chunk in np.array_split(places, -(-len(places) // _TARGETS_AT_ONCE)):
            axes = [self.axes[number] for number in self.series_of[chunk]]
            raw = self._values[chunk[:, None], rows]
            targets = np.array([a.scaled(x, scale) for a, x in zip(axes, raw, strict=True)])
            indices, centres = zip(*design.fit(targets[:, : len(fitted)]), strict=True)
            for axis, own, target in zip(axes, raw, targets, strict=True):
                target[:] = axis.scaled(axis.jittered(own, self._rng), scale)
            links = list(map(_Link.fit, centres, targets[:, : len(fitted)]))
            residuals = targets[:, : len(fitted)] - [
                link(centre) for link, centre in zip(links, centres, strict=True)
            ]
            sizes = np.abs(residuals)
            sizes = np.log(sizes + 0.03 * sizes.mean(axis=1, keepdims=True) + 1e-300)
            for k, (size_index, size) in enumerate(design.fit(sizes)):
                ends, link = before_and_after(indices[k]), links[k]
                errors = targets[k, len(fitted) : split] - link(ends[0])
                scales = np.exp(np.clip(before_and_after(size_index), size.min(), size.max()))
                standard = residuals[k] / np.exp(size)
                corrected = [
                    errors,
                    link.requantiled(residuals[k], errors, ends),
                    link.requantiled(standard, errors / scales[0], ends) * scales[1],
                ]
                draws = axes[k].restored(link(ends[1]) + np.array(corrected), scale)
                truth = axes[k].restored(targets[k, split : split + len(truths)], scale)
                beyond = (ends[1] < centres[k].min()) | (ends[1] > centres[k].max())
                scores = by_group(score_of([truth, *np.split(draws[:, count:], 2, axis=1)]))
                yield draws, scores, link(ends[1, -len(truths) :]), beyond[:count].mean() > 0.5

    def _regressors(self, rows: Array, scale: str) -> Array:
        """The observed places' values and sizes, and their averages over ever wider windows."""
        blocks = []
        for axis, given in zip(self.axes, self._given, strict=True):
            values = standardised(axis.scaled(self._values[given[:, None], rows], scale))
            values = values.astype(np.float32)  # There are four regressors for each value.
            for block in (values, standardised(np.sqrt(np.abs(values) + 0.1))):
                blocks.append(block)
                while len(block) > 2:
                    sums, odd = 2 * block[::2], block[1::2]
                    sums[: len(odd)] += odd
                    sums[1:] += odd[: len(sums) - 1]
                    blocks.append(block := standardised(sums))
        return np.vstack(blocks)


@dataclass(frozen=True)
class _Link:
    """How a value's distribution depends on its index, in bins that are finer in the tails."""

    bins: list[Array]
    knots: Array
    bends: Array

    @classmethod
    def fit(cls, index: Array, target: Array) -> "_Link":
        count, order = min(len(index) // _ROWS_PER_BIN, _MOST_BINS), np.argsort(index)
        edges = (len(index) * ndtr(1.3 * ndtri(np.arange(1, count) / count))).astype(int)
        # Equal indices share a bin.
        edges = np.unique(np.searchsorted(index[order], index[order[edges]]))
        bins = np.split(order, edges[edges > 0])
        knots, residuals = np.array([index[rows].mean() for rows in bins]), target - index
        bends = np.array([residuals[rows].mean() for rows in bins])
        errors = np.array([residuals[rows].var() / len(rows) for rows in bins]) + 1e-300
        clear = chdtrc(len(bins), np.sum((bends / np.sqrt(errors)).clip(-99, 99) ** 2)) < _CHANCE
        return cls(bins, knots, bends * clear)

    def __call__(self, index: Array) -> Array:
        if len(self.bins) < 2 or not self.bends.any():
            return index
        left, share = self._between(index)
        return np.asarray(index + (1 - share) * self.bends[left] + share * self.bends[left + 1])

    def requantiled(self, fitted: Array, errors: Array, ends: Array) -> Array:
        """`errors` at the same quantiles of the `fitted` ones, from one index to another."""
        ordered, cuts = [np.sort(fitted[rows]) for rows in self.bins], [0.05, 0.2, 0.5, 0.8, 0.95]
        marks, shares = np.quantile(fitted[::3], cuts), np.diff([0, *cuts, 1])
        counts = np.array([np.diff([0, *np.searchsorted(x, marks), len(x)]) for x in ordered])
        expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(fitted) + 1e-300
        freedom = (len(ordered) - 1) * (len(shares) - 1)
        if (
            not chdtrc(freedom, np.sum((counts - expected) ** 2 / expected)) < _CHANCE
            or not freedom
        ):
            return errors
        table = np.array([x[(_LEVELS * len(x)).astype(int)] for x in ordered])
        left, share = self._between(np.clip(ends, self.knots[0], self.knots[-1]))
        before, after = table[left] + share[..., None] * np.diff(table, axis=0)[left]
        inside = np.clip(errors, before[:, 0], before[:, -1])
        step = np.clip((before < inside[:, None]).sum(axis=1) - 1, 0, len(_LEVELS) - 2)
        (low, high), (start, stop) = (
            [x[np.arange(len(x)), step + k] for k in (0, 1)] for x in (before, after)
        )
        return start + (stop - start) * (inside - low) / (high - low + 1e-300) + errors - inside

    def _between(self, index: Array) -> tuple[Array, Array]:
        left = np.clip(np.searchsorted(self.knots, index) - 1, 0, len(self.knots) - 2)
        return left, (index - self.knots[left]) / (np.diff(self.knots)[left] + 1e-300)
