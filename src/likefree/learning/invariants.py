"""What holds in every simulation, put back into draws whose values were moved one by one."""

from itertools import permutations, product

import numpy as np
from scipy.linalg import null_space

from likefree.arrays import Array

_MOST_COLUMNS = 12
_ROWS_FOR_TOTALS = 500


def keep_invariants(draws: Array, simulated: Array, free: Array, sds: Array) -> Array:
    """Tables (draws, rows, columns) with the `simulated` ones' order and totals.

    A column that never falls or never rises stays so, as does one that never exceeds another, and
    a sum over a row that never changes. Only the `free` cells change; `sds` are the cells' own.
    """
    x, (rows, columns) = draws.copy(), free.shape
    for column in np.flatnonzero(free.any(axis=0)) if rows > 1 else ():
        steps, known = np.diff(simulated[:, :, column]), ~free[:, column]
        if sign := 1 if steps.min() >= 0 else -1 if steps.max() <= 0 else 0:
            own = sign * x[:, :, column]
            floor = np.maximum.accumulate(np.where(known, own, -np.inf), axis=1)
            ceiling = np.minimum.accumulate(np.where(known, own, np.inf)[:, ::-1], axis=1)[:, ::-1]
            x[:, :, column] = sign * np.sort(np.clip(own, floor, ceiling))
    if columns > _MOST_COLUMNS:
        return np.where(free, x, draws)
    for low, high in permutations(range(columns), 2):
        if (simulated[:, :, low] <= simulated[:, :, high]).all():
            x[:, :, low] = np.where(free[:, low], x[:, :, [low, high]].min(axis=2), x[:, :, low])
            x[:, :, high] = x[:, :, [low, high]].max(axis=2)
    return _with_totals(np.where(free, x, draws), simulated, free, sds)


def _with_totals(x: Array, simulated: Array, free: Array, sds: Array) -> Array:
    """The least certain cells of a row take up the difference, and at their bounds the others."""
    some = simulated[:_ROWS_FOR_TOTALS]
    changes = (some - some[0]).reshape(-1, free.shape[1])
    units = np.abs(changes).max(axis=0) + 1e-300
    totals = null_space(np.linalg.qr(changes / units, mode="r"), 1e-12).T
    whole = (some == np.rint(some)).all(axis=(0, 1))
    bounds = simulated.min(axis=(0, 1)), simulated.max(axis=(0, 1))
    orders = np.argsort(sds / np.where(whole, 1, units))
    for row, step in product(np.flatnonzero(free.any(axis=1)), (-1, 1)) if len(totals) else ():
        pivots: list[int] = []
        for column in orders[row, ::step]:
            independent = np.linalg.matrix_rank(totals[:, [*pivots, column]], 1e-8) > len(pivots)
            if free[row, column] and independent:
                pivots.append(column)
        excess = (x[:, row] - some[0, row]) / units @ totals.T
        mended = x[:, row].copy()
        mended[:, pivots] -= excess @ np.linalg.pinv(totals[:, pivots]).T * units[pivots]
        mended = np.clip(np.where(whole, np.rint(mended), mended), *bounds)
        x[:, row, pivots] = mended[:, pivots]
    return x
