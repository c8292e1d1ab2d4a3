"""The rows nearest a point, and whether the point lies among them at all."""

import numpy as np

from likefree.arrays import Array
from likefree.learning.scaling import Whitening

# Of `remoteness`. A fit at a point that is outside extrapolates; far outside, it says nothing.
OUTSIDE, FAR_OUTSIDE = 0.25, 1.5

_MOST_REFERENCE_ROWS = 1500
_MOST_PROBES = 150


def kth_smallest(distances: Array, k: int) -> float:
    """The largest distance if there are fewer than `k`."""
    k = min(k, len(distances))
    return float(np.partition(distances, k - 1)[k - 1])


def nearest_rows(distances: Array, count: int | None = None) -> Array:
    """The rows of the `count` smallest distances, or all, nearest first.

    A fixed lottery settles ties, since the order of the rows may mean something.
    """
    if count is not None and count < len(distances):
        rows = np.flatnonzero(distances <= kth_smallest(distances, count))
    else:
        rows = np.arange(len(distances))
    ordered = rows[distances[rows].argsort()]
    if not (distances[ordered[1:]] > distances[ordered[:-1]]).all():
        rows = np.random.default_rng(0).permutation(rows)
        ordered = rows[distances[rows].argsort(stable=True)]
    return ordered[:count]


def nearest_squares(points: Array, rows: Array, count: int) -> Array:
    """The squared distances from each point to its `count` nearest rows, nearest first."""
    lengths = np.vecdot(points, points)[:, None]
    squares = lengths - 2 * points @ rows.T + np.vecdot(rows, rows)
    squares.partition(count - 1, axis=1)
    nearest = np.sort(squares[:, :count])
    return np.where(nearest > 1e-14 * lengths, nearest, 0.0)  # Ties stay exact.


def remoteness(rows: Array, point: Array) -> float:
    """How much farther `point` is from its nearest rows than almost any row is from its own.

    Distances are Euclidean, and the unit is the radius of the ball that holds 95% of the rows. So
    a point in a hole is remote, as well as one beyond the edge.
    """
    if not rows.shape[1]:
        return 0.0
    centre = rows.mean(axis=0)
    others = rows[:: 1 + len(rows) // _MOST_REFERENCE_ROWS] - centre
    probes, lengths = others[:: 1 + len(others) // _MOST_PROBES], np.vecdot(others, others)
    usual = np.quantile(nearest_squares(probes, others, min(6, len(others)))[:, -1], 0.99)
    with np.errstate(over="ignore"):
        own = kth_smallest(np.square(rows - point).sum(axis=1), 3)
    radius = np.sqrt(np.quantile(lengths, 0.95) or lengths.max()) + 1e-300
    # Distances within a cloud of many dimensions vary, too, by a share of their size.
    return float(np.sqrt(own) - 1.2 * np.sqrt(usual)) / float(radius)


def varying(rows: Array) -> Array:
    """Which columns vary by more than the error of arithmetic."""
    return np.asarray(np.ptp(rows, axis=0) > 1e-11 * np.abs(rows).max(axis=0))


def mahalanobis(rows: Array, whitening: Whitening) -> Array:
    """A ridge Mahalanobis distance of each row from the others. Columns must have sds near 1."""
    white = whitening.damped(0.01 + rows.shape[1] / len(rows))(rows)
    leverages = np.vecdot(white, white) / len(rows)
    # Leaving a row out keeps it from hiding in a covariance that it has stretched.
    return np.asarray(np.sqrt(leverages / (1 - leverages)))


def first_is_outlier(rows: Array, tail: int = 10) -> bool:
    """Whether row 0 is beyond all the others by three times the range of their outermost `tail`.

    That is in any column or in Mahalanobis distance. Unlike `remoteness` it finds a point just past
    a sharp edge, and allows for heavy tails. For 10,000 normal rows a tail of ten takes six sds.
    """

    def beyond(columns: Array) -> bool:
        inner, first = np.sort(columns[1:], axis=0)[[-tail, -1]]
        return bool(np.any(columns[0] - first > 3 * (first - inner) + 1e-9 * np.abs(first)))

    rows = rows[:, varying(rows)]
    if beyond(rows) or beyond(-rows):
        return True
    return rows.size > 0 and beyond(mahalanobis(rows, Whitening.of_standardised(rows)))
