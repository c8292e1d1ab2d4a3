"""Whether a table of simulated summaries reaches the observed ones, with no simulator at hand."""

import numpy as np
from scipy.spatial.distance import cdist

from likefree.arrays import Array
from likefree.distances.measure import nearest_rows
from likefree.distances.summary import fit_norm

NEIGHBOURS = 1000
_MOST_REFERENCE_ROWS = 5000


def neighbours(summaries: Array, target: Array) -> Array:
    """`target`, then the rows nearest to it.

    They surround a target that the model can produce, and lie to one side of any other. Unlike the
    whole table, they are not spread out by a wide prior.
    """
    distances = fit_norm("scaled", summaries, target)(summaries)
    return np.vstack([target, summaries[nearest_rows(distances, NEIGHBOURS)]])


def remoteness_pvalue(summaries: Array, target: Array) -> float:
    """The share of held-out rows that are as far as `target` from their nearest 1% of the table.

    This is the test of Lemaire et al. (2016), which R's abc package has as `gfit`.
    """
    norm = fit_norm("scaled", summaries, target)
    held_out = min(NEIGHBOURS, len(summaries) // 2)
    count = min(held_out + _MOST_REFERENCE_ROWS, len(summaries))
    rows = summaries[np.random.default_rng(0).choice(len(summaries), count, replace=False)]
    points = (np.vstack([target, rows]) - target) / norm.scales
    gaps = cdist(points[: held_out + 1], points[held_out + 1 :])
    nearest = max(gaps.shape[1] // 100, 1)
    gaps.partition(nearest - 1, axis=1)
    remoteness = gaps[:, :nearest].mean(axis=1)
    return float(np.mean(remoteness >= remoteness[0] * (1 - 1e-9)))


def either(near: float, remote: float) -> float:
    """Bonferroni's p-value for the two tests. The one among neighbours is seldom near its level."""
    return min(near / 0.25, remote / 0.75, 1.0)
