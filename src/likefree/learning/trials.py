"""Draws of unobserved values, tested on held-out simulations whose true values are known.

If the draws are right, nothing in the given values tells them from the truth. So no function of
those may predict the truth's excess over the draws in level, in distance from a draw, or in the
size of its steps. How much random features predict is estimated without bias by a U-statistic, as
in a kernel test of conditional moments.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from likefree.arrays import Array
from likefree.learning.scaling import Whitening, median_and_mad, squash, standardised

TRUTHS_PER_GROUP = 3
_MOST_STEPS, _MOST_SOURCES, _RANDOM_FEATURES = 256, 3, 48
_MEMORIES = (0.5, 0.85, 0.97)
_NEGLIGIBLE = 0.01  # Of the truths' own spread.
_CLEAR = 4.0  # Standard errors.
# An excess of 0.1 is what an sd a fifth too small or too large gives.
_NOTABLE_EXCESS = 0.1


def side_by_side(series: Sequence[Array]) -> Array:
    """The places of series as (series, steps), each spread over the longest, with -1 between."""
    grid = np.full((len(series), max(map(len, series))), -1)
    for row, places in zip(grid, series, strict=True):
        row[np.arange(len(places)) * len(row) // len(places)] = places
    return grid


@dataclass(frozen=True)
class Trial:
    """What the held-out simulations show. All but `scores` have an entry for each place.

    Attributes:
        errors: For the place's series, the root mean square of what the given values clearly
            predict of the draws' errors, in the draws' own sds.
        scores: Each group's continuous ranked probability score, of the values and their steps.
    """

    too_narrow: Array
    too_wide: Array
    errors: Array
    scores: Array

    @classmethod
    def of(
        cls,
        truths: Array,
        draws: Array,
        hints: tuple[Array, Array],
        wanted: Array,
        grid: Array,
        rng: np.random.Generator,
    ) -> "Trial":
        """From `truths` (places, data sets), two `draws` for each, and the `grid` of places.

        The `hints` are the truths' parameters, and a prediction of each from the given values.
        """
        centres, scales = (x[:, None] for x in median_and_mad(truths.T))
        scales = np.where(scales > 1e-12 * np.abs(centres), 1.5 * scales, np.inf)
        values = np.concatenate([truths[None], draws])
        levels = squash((values - centres) / scales)
        excess, error = mean_and_error(by_group(_excess(levels)))
        spread = np.abs(levels[1] - levels[2]).mean(axis=1)
        limit = np.maximum(_NOTABLE_EXCESS * spread, _CLEAR * error) + _NEGLIGIBLE
        given = (grid >= 0) & ~wanted[grid]
        data = (levels[0, grid] * given[..., None])[given.any(axis=1)]
        errors, scores = np.zeros(len(wanted)), 0.0
        for row in grid[((grid >= 0) & ~given).any(axis=1)]:
            steps, places = np.flatnonzero(row >= 0), row[row >= 0]
            changes = np.abs(np.diff(values[:, places], axis=1, prepend=values[:, places[:1]]))
            changes = np.arcsinh(changes / (changes[0].mean(axis=1, keepdims=True) + 1e-300))
            free = np.flatnonzero(wanted[places])
            scores += by_group(score_of(levels[:, places[free]]) + score_of(changes[:, free])).sum(
                axis=0
            )
            free = free[:: len(free) // _MOST_STEPS + 1]
            own, changes = levels[:, places[free]], changes[:, free]
            gaps = [
                own[0] - own[1:].mean(axis=0),
                changes[0] - changes[1:].mean(axis=0),
                _excess(own),
            ]
            known = np.broadcast_arrays(*hints[0], hints[1][places[free]])
            features = _features(np.concatenate([_nearby(data, steps[free], own[0]), known]), rng)
            errors[places[wanted[places]]] = _predictable(np.array(gaps), features)
        return cls(excess > limit, excess < -limit, errors, np.asarray(scores))

    def beats(self, other: "Trial") -> bool:
        """By a clearly better score, or else by smaller errors."""
        loss, error = mean_and_error(self.scores - other.scores)
        return bool(loss < 0 if abs(loss) > 2 * error else self._faults < other._faults)

    @property
    def _faults(self) -> tuple[float, int]:
        return np.square(self.errors).sum(), int(np.sum(self.too_narrow | self.too_wide))


def _excess(values: Array | Sequence[Array]) -> Array:
    """From a truth and two draws: by how much more they miss it than each other."""
    truth, first, second = values
    return np.asarray((np.abs(first - truth) + np.abs(second - truth)) / 2 - np.abs(first - second))


def score_of(values: Array | Sequence[Array]) -> Array:
    """From the same, the continuous ranked probability score."""
    return np.asarray(_excess(values) + np.abs(values[1] - values[2]) / 2)


def by_group(values: Array) -> Array:
    """Means along the last axis, over the truths that share their parameters."""
    return np.asarray(values.reshape(*values.shape[:-1], TRUTHS_PER_GROUP, -1).mean(axis=-2))


def mean_and_error(values: Array) -> tuple[Array, Array]:
    return values.mean(axis=-1), values.std(axis=-1) / np.sqrt(values.shape[-1])


def _nearby(data: Array, steps: Array, truths: Array) -> Array:
    """Levels and sizes around `steps`, of the series of `data` that the truths are most tied to."""
    own, sizes = data[:, steps], np.abs(data[:, steps])
    pairs = (own, truths), (sizes, truths), (sizes, np.abs(truths))
    ties = sum(np.abs(np.tensordot(standardised(x), y, 2)) for x, y in pairs)
    data = data[np.argsort(-ties)[:_MOST_SOURCES]]
    data = np.array([data, data**2])
    averages = [data[:, :, steps]] + [
        lfilter([0, 1 - memory], [1, -memory], data[:, :, ::way], axis=2)[:, :, ::way][:, :, steps]
        for memory in _MEMORIES
        for way in (1, -1)
    ]
    means, squares = np.concatenate(averages, axis=1)
    return np.concatenate([means, np.log(squares + 0.01)])


def _features(inputs: Array, rng: np.random.Generator) -> Array:
    """From (inputs, steps, data sets) to whitened random functions, along a last axis."""
    plain = standardised(inputs).reshape(len(inputs), -1).T
    slopes = rng.normal(0, len(inputs) ** -0.5, (len(inputs), _RANDOM_FEATURES))
    rows = np.hstack([plain, np.abs(plain @ slopes + rng.normal(0, 0.7, _RANDOM_FEATURES))])
    white = Whitening.fit(rows[:: len(rows) // 10_000 + 1]).damped(1e-3)(rows)
    return np.column_stack([squash(white), np.ones(len(rows))]).reshape(*inputs.shape[1:], -1)


def _predictable(gaps: Array, features: Array) -> float:
    """The largest clear root mean square that `features` predict of any kind of `gaps`."""
    # A truth less the mean of two draws has 1.5 times the variance of one.
    gaps = gaps / np.sqrt(np.mean(gaps**2, axis=2, keepdims=True) / 1.5 + _NEGLIGIBLE**2)
    moments = by_group(
        (gaps.transpose(2, 0, 1) @ features.swapaxes(0, 1)).transpose(1, 2, 0)
    ) / len(features)
    count = moments.shape[2]
    products = moments.mT @ moments * (1 - np.eye(count)) / (count * (count - 1))
    squares, errors = products.sum(axis=(1, 2)), np.sqrt(2 * np.sum(products**2, axis=(1, 2)))
    return float(np.sqrt(squares[squares > _CLEAR * errors].max(initial=0)))
