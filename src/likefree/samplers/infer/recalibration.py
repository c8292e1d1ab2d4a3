"""Correct each margin by where held-out parameters fell in their own estimated posteriors.

Under a right estimate those ranks are uniform. Where they are clearly not, a draw at the estimate's
p-quantile moves to its G⁻¹(p)-quantile, G being the ranks' distribution (Rodrigues, Prangle and
Sisson, 2018). The move is shrunk by the share of the misfit that noise would explain.
"""

import numpy as np
from scipy.special import ndtr, ndtri

from likefree.arrays import Array
from likefree.mixture import Mixture
from likefree.weighted import effective_size

SCORES = np.linspace(-7, 7, 281)
NOISE = 2.5  # The 95% point of the Anderson–Darling statistic.


def score_map(ranks: Array, weights: Array) -> Array | None:
    """The corrected normal score for each of SCORES, or None where the ranks look uniform."""
    size = effective_size(weights)
    order = np.argsort(ranks)
    ranks, shares = np.clip(ranks[order], 1e-9, 1 - 1e-9), weights[order] / weights.sum()
    levels = np.cumsum(shares) - shares / 2
    grid = np.linspace(0.005, 0.995, 100)
    misfit = size * np.mean((np.interp(grid, ranks, levels) - grid) ** 2 / (grid * (1 - grid)))
    if misfit <= NOISE or size < 20:
        return None
    reach = -ndtri(min(0.2, 5 / size))
    knots = np.linspace(-reach, reach, int(np.clip(np.sqrt(size) / 2, 3, 25)))
    shifts = ndtri(np.interp(ndtr(knots), levels, ranks)) - knots
    return SCORES + (1 - NOISE / misfit) * np.interp(SCORES, knots, shifts)


def corrections(mixture: Mixture, ranks: Array, weights: Array) -> dict[int, tuple[Array, Array]]:
    """For each coordinate that needs one, a table of values and the values that replace them."""
    tables = {}
    for j in range(ranks.shape[1]):
        corrected = score_map(ranks[:, j], weights)
        if corrected is not None:
            means, sds = mixture.means[:, j], np.sqrt(mixture.covariances[:, j, j])
            grid = np.unique(means + sds * np.linspace(-8, 8, 65)[:, None])
            levels = ndtr((grid[:, None] - means) / sds) @ mixture.shares
            scores = ndtri(np.clip(levels, 1e-15, 1 - 1e-15))
            tables[j] = grid, np.interp(np.interp(scores, SCORES, corrected), scores, grid)
    return tables
