"""Random draws by linear interpolation in tables of quantiles over the normal score.

One uniform number gives one draw, which is several times faster than NumPy's normal and gamma
generators. The tables are fine enough that a cdf is off by less than 1e-4, and they reach as far
into the tails as a 53-bit uniform does, to probabilities of 1e-16.
"""

from functools import cache, lru_cache

import numpy as np
from scipy import special

from likefree.arrays import Array
from likefree.compiled import kernel

_REACH, _PER_UNIT = 8.5, 64
SCORES = np.linspace(-_REACH, _REACH, int(2 * _REACH * _PER_UNIT) + 1)

# A float's exponent and first 7 mantissa bits index cells that shrink with the tail probability.
_DROPPED_BITS = 52 - 7
_LEAST = 2.0**-54
_FIRST_CELL = int(np.float64(_LEAST).view(np.int64)) >> _DROPPED_BITS


def normal_scores(levels: Array) -> Array:
    """Φ⁻¹ of an array of probabilities, to 4e-6. It overwrites them."""
    flat = levels.reshape(-1)
    _to_scores(flat, _score_table())
    return flat.reshape(levels.shape)


def look_up(table: Array, places: Array, scores: Array) -> Array:
    """Replace each row of `scores` by its quantiles in the `table` at that fractional row.

    The table's columns are the quantiles at `SCORES`.
    """
    _interpolate(table, places, scores)
    return scores


def order_scores(rng: np.random.Generator, n: int, ranks: Array, size: int) -> Array:
    """The order statistics of increasing `ranks` (from 1) of n normal draws, without the draws.

    The gaps between uniform order statistics are gamma variables divided by their sum. The result
    has a row for each rank, and `size` columns.
    """
    table, places = _gamma_table(tuple(np.diff(ranks, prepend=0, append=n + 1)))
    sums = look_up(table, places, normal_scores(rng.random((places.size, size))))
    for row in range(1, len(sums)):  # Much faster than cumsum along the first axis.
        sums[row] += sums[row - 1]
    sums[:-1] *= 1 / sums[-1]
    return normal_scores(sums[:-1])


@lru_cache(maxsize=16)
def _gamma_table(shapes: tuple[int, ...]) -> tuple[Array, Array]:
    distinct, places = np.unique(shapes, return_inverse=True)
    lower = special.gammaincinv(distinct[:, None], special.ndtr(SCORES[SCORES < 0]))
    upper = special.gammainccinv(distinct[:, None], special.ndtr(-SCORES[SCORES >= 0]))
    return np.hstack([lower, upper]), places.astype(float)


@cache
def _score_table() -> Array:
    cells = _FIRST_CELL + np.arange((53 << 7) + 2, dtype=np.int64)
    return special.ndtri((cells << _DROPPED_BITS).view(np.float64))


@kernel(fastmath={"contract"})
def _to_scores(levels: Array, table: Array) -> None:
    for i in range(levels.size):
        level = levels[i]
        bits = np.float64(max(_LEAST, min(level, 1 - level))).view(np.int64)
        cell = np.uint64((bits >> _DROPPED_BITS) - _FIRST_CELL)
        within = (bits & ((1 << _DROPPED_BITS) - 1)) * 2.0**-_DROPPED_BITS
        score = table[cell] + within * (table[cell + np.uint64(1)] - table[cell])
        levels[i] = np.copysign(score, level - 0.5)


@kernel(fastmath={"contract"})
def _interpolate(table: Array, places: Array, scores: Array) -> None:
    one = np.uint64(1)
    for row in range(scores.shape[0]):
        first = int(places[row])
        second, share = min(first + 1, table.shape[0] - 1), places[row] - first
        for i in range(scores.shape[1]):
            position = (scores[row, i] + _REACH) * _PER_UNIT
            within = position - int(position)
            cell = np.uint64(int(position))
            a = table[first, cell] + within * (table[first, cell + one] - table[first, cell])
            b = table[second, cell] + within * (table[second, cell + one] - table[second, cell])
            scores[row, i] = a + share * (b - a)
