"""Draws of a data set's unobserved values given the observed ones.

An ensemble smoother comes first, as it is quick. If held-out simulations find fault with its
series, a recurrent network draws those again, and the same simulations choose between the two.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from likefree.arrays import Array
from likefree.learning.ensemble import Ensemble
from likefree.learning.invariants import keep_invariants
from likefree.learning.scaling import Scaling
from likefree.learning.trials import Trial, side_by_side

_LEAST_STEPS, _MOST_SERIES = 8, 12
# In sds. The largest error along a series is about three times their root mean square.
_SMALL_ERROR = 0.1


@dataclass(frozen=True)
class Smoothed:
    """`draws` are whole rows. The masks, over a row's places, say where not to trust them."""

    draws: Array
    too_narrow: Array
    too_wide: Array
    uninformed: Array  # The observed values predict the draws' errors.
    outside: Array  # The observation predicts what no simulation did.


def smooth(
    rows: Array,
    groups: Array,
    parameters: Array,
    observed: Array,
    tables: Sequence[Array],
    count: int,
    rng: np.random.Generator,
    stopped: Callable[[], object],
) -> Smoothed:
    """`count` draws of the places at which `observed` is NaN.

    Args:
        rows: Simulations. Each of `groups` is a row of `parameters`, and all count equally.
        tables: All the places of a row, as (steps, series).
    """
    series, wanted = [places for table in tables for places in table.T], np.isnan(observed)
    rows, special = _with_numbers(rows)
    ensemble = Ensemble(rows, groups, parameters, observed, series, count, rng)
    truths, outside = rows[ensemble.truths].T, np.zeros_like(wanted)
    filled = np.hstack([np.tile(observed[:, None], count), truths, truths])
    hints = ensemble.scores[:, ensemble.truths], np.zeros_like(truths)
    filled[wanted], hints[1][wanted], outside[wanted] = ensemble.moved()

    def tried(filled: Array) -> Trial:
        """It first puts back what held in every simulation."""
        for table in (table for table in tables if wanted[table].any()):
            own, sds = filled.T[:, table], filled[table, :count].std(axis=2)
            filled.T[:, table] = keep_invariants(own, rows[:, table], wanted[table], sds)
        draws = np.array(np.hsplit(filled[:, count:], 2))
        return Trial.of(truths, draws, hints, wanted, side_by_side(series), rng)

    trial = tried(filled)
    faults = trial.too_narrow | trial.too_wide | (trial.errors > _SMALL_ERROR / 2)
    long = [places for places in series if len(places) >= _LEAST_STEPS]
    if any(faults[own].any() for own in long) and not stopped():
        # What the parameters and the data determine is exact already.
        first, second = np.hsplit(filled[:, count:], 2)
        uncertain = (np.abs(first - second) > 1e-9 * np.abs(first)).any(axis=1)
        again = _redrawn(rows, ensemble, filled, long, uncertain, rng, stopped)
        if again is not None and (other := tried(again)).beats(trial):
            filled, trial = again, other
    draws = filled[:, :count].T.copy()
    for place, (value, low, high) in special.items():
        own, margin = draws[:, place], (high - low) / 20
        lost = (own > high + margin) if value > 0 else (own < low - margin)
        draws[:, place] = np.where(lost, value, np.clip(own, low, high))
    return Smoothed(draws, trial.too_narrow, trial.too_wide, trial.errors > _SMALL_ERROR, outside)


def _with_numbers(rows: Array) -> tuple[Array, dict[int, tuple[float, float, float]]]:
    """A NaN or an infinity, such as the time of what never happens, goes beyond the numbers.

    Returns the rows, and for each place that had one: what it was, and the range of the numbers.
    """
    special, places = {}, np.flatnonzero(~np.isfinite(rows).all(axis=0))
    rows = rows.copy() if len(places) else rows
    for place in places.tolist():
        own = rows[:, place]
        known = np.isfinite(own)
        low, high = (own[known].min(), own[known].max()) if known.any() else (0, 0)
        special[place], gap = (own[~known][0], low, high), (high - low) / 10 or 1
        own[~known] = high + gap if own[~known][0] > 0 else low - gap
    return rows, special


def _redrawn(
    rows: Array,
    ensemble: Ensemble,
    filled: Array,
    series: list[Array],
    wanted: Array,
    rng: np.random.Generator,
    stopped: Callable[[], object],
) -> Array | None:
    """`filled` with new draws of these `series`, given its other places and its parameters."""
    if not 0 < sum(wanted[places].any() for places in series) <= _MOST_SERIES:
        return None
    from likefree.learning.recurrent import redrawn

    # Hidden series come first, as they usually drive the others.
    grid = side_by_side(sorted(series, key=lambda places: -wanted[places].mean()))
    free, fitted = (grid >= 0) & wanted[grid], np.flatnonzero(~ensemble.is_held_out)
    rest = np.setdiff1d(np.arange(len(wanted)), grid)
    scaling = Scaling.fit(rows[:, rest])
    constants = (
        np.vstack([ensemble.scores[:, fitted], scaling(rows[:, rest][fitted]).T]),
        np.vstack([ensemble.scores[:, ensemble.sources], scaling(filled[rest].T).T]),
    )
    both = rows.T[grid[..., None], fitted], filled[grid]
    if (found := redrawn(both, constants, (grid >= 0) & ~free, free, rng, stopped)) is None:
        return None
    filled = filled.copy()
    filled[grid[free]] = found[free]
    return filled
