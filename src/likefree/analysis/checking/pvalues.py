"""Monte Carlo p-values: how far one row of statistics stands out from simulated rows.

Row 0 is the observed one, but every step treats all rows alike. So if it comes from the same
distribution as the others, its rank among them is an exact p-value, however many statistics there
are and however they are related (Westfall and Young, 1993).
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from likefree.arrays import Array, midranks
from likefree.distances import fit_norm
from likefree.learning import (
    Scaling,
    Whitening,
    mahalanobis,
    nearest_rows,
    nearest_squares,
    products,
    varying,
)
from likefree.results import Table

# The bonus of a row that alone differs from all the others, in normal scores.
_LONE_BONUS = 3.0
_NEIGHBOURS = (1000, 4000)
_HELD_OUT = 1000
_MOST_REFERENCE_ROWS = 5000


def adjusted_pvalues(groups: Sequence[Array]) -> tuple[list[float], list[Array], float]:
    """Each group's p-value allowing for the rest, so that the least is the p-value of them all.

    Also the observed normal scores by group, and the size that 95% of simulations stay within.
    """
    normal = [_normal_scores(group) for group in groups]
    largest = np.column_stack([np.abs(group).max(axis=1) for group in normal])
    combined = np.column_stack([mahalanobis(group, Whitening.fit(group)) for group in normal])
    by_group = np.maximum(_normal_scores(largest), _normal_scores(combined))
    pvalues = np.mean(by_group.max(axis=1, keepdims=True) >= by_group[0], axis=0)
    limit = float(np.quantile(largest[1:].max(axis=1), 0.95))
    return pvalues.tolist(), [group[0] for group in normal], limit


def _normal_scores(rows: Array) -> Array:
    """Of each column, with a bonus for how far its extremes lie beyond the rest.

    Ranks alone cannot tell a row that is a little beyond the others from one that is far beyond.
    Each column has two extreme rows, so many columns would then keep the p-value from being small.
    """
    count = len(rows)
    normal = ndtri((midranks(rows) - 0.5) / count)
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


def neighbours(summaries: Array, target: Array) -> Array:
    """`target`, then rows drawn with chances that fall as a Gaussian kernel about it.

    They surround a target that the model can produce, and lie to one side of any other. Unlike the
    whole table, they are not spread out by a wide prior. A sharp cut would also trim their tails.
    """
    squares = np.square(np.minimum(fit_norm("scaled", summaries, target)(summaries), 1e150))
    keys = (squares - squares.min()) / np.random.default_rng(0).exponential(size=len(squares))
    count = int(np.clip(len(summaries) // 8, *_NEIGHBOURS))
    return np.vstack([target, summaries[nearest_rows(keys, count)]])


def deviance_pvalue(table: Table, target: Array) -> float:
    """The share of nearby rows that lie as far as `target` from the parameters' surface.

    Summaries that the parameters move together, as a spectrum's, leave noise far thinner than
    their spread. Half the rows give the surface and that noise, and the rest are compared.
    """
    summaries, rng = table.summaries, np.random.default_rng(0)
    near = nearest_rows(fit_norm("scaled", summaries, target)(summaries), _NEIGHBOURS[1])
    near = rng.permutation(near[: max(len(summaries) // 4, 2000)])
    z = table.prior.to_normal(table.theta[near], rng)
    fitted, d = slice(1 + len(near) // 2, None), z.shape[1]
    rows = np.vstack([target, summaries[near]])
    rows = np.log(rows, out=rows, where=(rows > 0).all(axis=0))
    rows, z = Scaling.fit(rows[fitted])(rows), np.vstack([np.zeros(d), z])
    if not d < rows.shape[1] <= len(near) / 10 or (d + 2) ** 2 > len(near) / 10:
        return 1.0

    def whitened_errors(values: Array, on: Array) -> tuple[Array, Whitening]:
        terms = np.column_stack([np.ones(len(on)), on, products(on)])
        errors = values - terms @ np.linalg.lstsq(terms[fitted], values[fitted])[0]
        whitening = Whitening.fit(errors[fitted])
        return whitening(errors), whitening

    # In units of the noise, the parameters move the rows most along the first principal axes.
    white = whitened_errors(rows, z)[1](rows)
    if white.shape[1] <= d:
        return 1.0
    places = Whitening.fit(white[fitted])(white)[:, -d:]
    errors = whitened_errors(white, places)[0][: fitted.start]
    deviances = np.vecdot(errors, errors)
    return float(np.mean(deviances >= deviances[0]))


def table_pvalue(among_neighbours: float, summaries: Array, target: Array) -> float:
    """Bonferroni's combination of the test among `neighbours` with one against the whole table.

    That is the share of held-out rows which are as far as `target` from their nearest 1% of rows.
    One measure is the mean distance to them, as in `gfit` of R's abc package. The thin tails of a
    wide prior blunt it, so the other is how little nearer the very nearest are than the rest.
    """
    held_out = min(_HELD_OUT, len(summaries) // 2)
    count = min(held_out + _MOST_REFERENCE_ROWS, len(summaries))
    rows = summaries[np.random.default_rng(0).choice(len(summaries), count, replace=False)]
    offsets = (np.vstack([target, rows]) - target) / fit_norm("scaled", summaries, target).scales
    points, others = np.split(offsets.clip(-1e150, 1e150), [held_out + 1])
    gaps = np.sqrt(nearest_squares(points, others, max(len(others) // 100, 1)))
    ratio = gaps[:, :3].mean(axis=1) / np.maximum(gaps[:, -1], np.finfo(float).tiny)
    worst = _normal_scores(np.column_stack([gaps.mean(axis=1), ratio]).round(9)).max(axis=1)
    # The test among neighbours is seldom near its level, so it gets the smaller share.
    return min(among_neighbours / 0.25, float(np.mean(worst >= worst[0])) / 0.75, 1.0)
