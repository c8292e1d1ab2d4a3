"""What simulations show of a table's structure."""

from collections.abc import Sequence

import numpy as np

from likefree.arrays import Array, midranks
from likefree.learning.inputs import Inputs
from likefree.learning.regression import largest_correlation, multiple_correlation

_STANDARD_ERRORS = 5
_MOST_NUMBERS = 100_000
_REACH = 8  # Of a value's context.
_WIDEST_SCREENED, _ROWS_TO_SCREEN = 500, 4000


def block_means(values: Array, edges: Array) -> Array:
    return np.add.reduceat(values, edges[:-1], axis=-1) / np.diff(edges)


def even_blocks(values: Array, most: int) -> Array:
    length = values.shape[-1]
    return values if length <= most else block_means(values, np.arange(most + 1) * length // most)


def structure_of(columns: Array, parameters: Array | None = None) -> str | None:
    """For simulations (count, columns, rows): "sample" if their rows are exchangeable, "series"
    if only the rows' order matters, and None if their positions differ too.

    Under exchangeability the ranks within a column are a random permutation, whatever the
    parameters. Their means by position and their autocorrelations are tested against that.
    """
    some = slice(max(100, min(1000, _MOST_NUMBERS // columns[0].size)))
    columns, rng = columns[some], np.random.default_rng(0)
    n, _, length = columns.shape
    if length < 2:
        return None
    shuffle, reshuffle = rng.permuted(np.tile(np.arange(length), (2, n, 1, 1)), axis=3)
    # Ranking in shuffled order breaks ties at random.
    shuffled_order = np.argsort(np.take_along_axis(columns, shuffle, 2), 2, stable=True)
    ranks = np.argsort(np.take_along_axis(shuffle, shuffled_order, 2), axis=2) - (length - 1) / 2

    def departs(*statistics: Array) -> bool:
        """Whether any has a mean other than 0, or moves with the parameters."""
        null = np.hstack([statistic.reshape(n, -1) for statistic in statistics])
        limit = _STANDARD_ERRORS * null.std(axis=0) / np.sqrt(n) + 1e-9
        moves = parameters is not None and (
            largest_correlation(null, parameters[some]).max() > _STANDARD_ERRORS
        )
        return bool(moves or (np.abs(null.mean(axis=0)) > limit).any())

    def lagged(x: Array) -> Array:
        products = [np.vecdot(x[..., k:], x[..., :-k]) for k in range(1, min(length, 13))]
        # A series that was cut into rows is most dependent across the cuts.
        return np.hstack([*products, np.vecdot(x[:, :1, 1:], x[:, -1:, :-1])])

    ordered = False
    for scores in (ranks, np.abs(ranks)):
        scores = scores - scores.mean(axis=2, keepdims=True)
        if departs(scores[..., :16], even_blocks(scores, 16), even_blocks(scores, 3)):
            return None
        own, null = lagged(scores), lagged(np.take_along_axis(scores, reshuffle, 2))
        ordered = ordered or departs(own - null, np.abs(own) - np.abs(null))
    return "series" if ordered else "sample"


def unstacked(rows: Array, places: Array, most: int) -> Array:
    """A column of `places` as up to `most` columns, if it holds related series end to end.

    The steps of one are then correlated with those of another at about the same time.
    """
    steps = np.diff(midranks(rows[:1000, places[:, 0]]))

    def strength(lags: Array) -> Array:
        means = (np.vecdot(steps[:, k:], steps[:, :-k]) / steps[0, k:].size for k in lags)
        return sum(map(np.square, means), np.zeros(len(steps)))

    for width in range(most, 1, -1):
        length, rest = divmod(len(places), width)
        if not rest and length > 2 * _REACH:
            excess = strength(length + np.arange(-1, 2)) - strength(length + np.array([-5, -4, 4]))
            if excess.mean() > _STANDARD_ERRORS * excess.std() / np.sqrt(len(excess)):
                return places.reshape(width, -1).T
    return places


def idle_places(
    parameters: Array, data: Array, tables: Sequence[Array], structure: str | None
) -> Array:
    """The places of a flat vector that plainly tell nothing, if they are most of it.

    Nothing of such a value depends on the parameters: not its rank, its size or its products with
    its neighbours. Nor does it go with a value that tells something.
    """
    idle = [np.empty(0, int)]
    parameters, data = parameters[:_ROWS_TO_SCREEN], data[:_ROWS_TO_SCREEN]
    for table in tables if structure is None else ():
        if table.shape[1] > 1 or not _REACH < len(table) <= _WIDEST_SCREENED or table.min() < 0:
            continue
        inputs = Inputs.fit(parameters, parameters.min(axis=0) > 0)(parameters)
        ranks = midranks(data[:, table[:, 0]])
        ranks = ranks - ranks.mean(axis=0)
        evidence = multiple_correlation(np.hstack([ranks, ranks**2]), inputs).reshape(2, -1)
        telling = evidence.max(axis=0) > _STANDARD_ERRORS
        # Many that each tell a little show in their mean.
        if not 0 < telling.mean() < 0.4 or evidence[:, ~telling].mean(axis=1).max() > 0.5:
            continue
        telling |= largest_correlation(ranks, ranks[:, telling]) > _STANDARD_ERRORS
        for lag in range(1, _REACH + 1):
            linked = (
                multiple_correlation(ranks[:, lag:] * ranks[:, :-lag], inputs) > _STANDARD_ERRORS
            )
            telling[lag:] |= linked
            telling[:-lag] |= linked
        if telling.mean() < 0.5:
            idle.append(table[~telling, 0])
    return np.concatenate(idle)
