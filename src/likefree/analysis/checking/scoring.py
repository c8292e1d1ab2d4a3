"""How far one row of statistics stands out from simulated rows.

Row 0 is the observed one, but every step treats all rows alike. So if it comes from the same
distribution as the others, its rank among them is an exact p-value, however many statistics there
are and however they are related (Westfall and Young, 1993).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from likefree.arrays import Array

# The bonus of a row that alone differs from all the others, in normal scores.
_LONE_BONUS = 3.0
_RIDGE = 0.01


def varying(rows: Array) -> Array:
    """Which columns vary by more than the error of arithmetic."""
    return np.asarray(np.ptp(rows, axis=0) > 1e-11 * np.abs(rows).max(axis=0))


def scores(rows: Array) -> Array:
    """Each column's normal scores, with a bonus for how far its extremes lie beyond the rest.

    Ranks alone cannot tell a row that is a little beyond the others from one that is far beyond.
    Each column has two extreme rows, so many columns would then keep the p-value from being small.
    """
    from scipy.stats import rankdata

    count = len(rows)
    normal = ndtri((rankdata(rows, axis=0) - 0.5) / count)
    inner = min(max(count // 10, 8), count - 1)
    step = ndtri(1 - 1.5 / count) - ndtri(1 - (inner + 0.5) / count)
    ordered, columns = np.sort(rows, axis=0), np.arange(rows.shape[1])
    for sign, tail, row in ((1, -ordered[::-1], rows.argmax(0)), (-1, ordered, rows.argmin(0))):
        gap, width = tail[1] - tail[0], tail[inner] - tail[1]
        width = np.where(width > 0, width, tail[-1] - tail[1])
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            bonus = np.where(width > 0, step * np.arcsinh(gap / width), _LONE_BONUS * (gap > 0))
        normal[row, columns] += sign * np.minimum(bonus, 30)
    return np.asarray(normal * varying(rows))


def distances_from_centre(rows: Array) -> Array:
    """A ridge Mahalanobis distance of each row from all the others."""
    count, width = rows.shape
    centred = rows - rows.mean(axis=0)
    if width > count:
        variances, axes = np.linalg.eigh(centred @ centred.T)
        squares = axes**2 * variances
    else:
        variances, axes = np.linalg.eigh(centred.T @ centred)
        squares = (centred @ axes) ** 2
    leverages = squares @ (1 / (variances + _RIDGE * count + width))
    # Leaving a row out keeps it from hiding in a covariance that it has stretched.
    return np.asarray(np.sqrt(np.maximum(leverages, 0) / (1 - leverages)))


@dataclass(frozen=True)
class Standing:
    """The p-value of all the groups together, and of each one allowing for the rest.

    `scores` holds the observed score of each statistic, by group, and `missed` says which are
    beyond what 95% of the simulations reach in any statistic.
    """

    pvalue: float
    pvalues: list[float]
    scores: list[Array]
    missed: list[Array]


def standing(groups: Sequence[Array]) -> Standing:
    """Row 0 of each group against its other rows, statistic by statistic and in combination."""
    normal = [scores(group) for group in groups]
    largest = np.column_stack([np.abs(group).max(axis=1) for group in normal])
    combined = np.column_stack([distances_from_centre(group) for group in normal])
    by_group = np.maximum(scores(largest), scores(combined))
    worst = by_group.max(axis=1)
    pvalues = [float(np.mean(worst >= score)) for score in by_group[0]]
    limit = np.quantile(largest[1:].max(axis=1), 0.95)
    observed = [group[0] for group in normal]
    return Standing(min(pvalues), pvalues, observed, [np.abs(row) > limit for row in observed])
