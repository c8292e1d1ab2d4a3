"""Recognising a store's run, and its simulator by running stored simulations again."""

import math
from typing import Any

import numpy as np

from likefree.arrays import Array
from likefree.running.dispatch import Dispatcher, Finished
from likefree.running.identity import RELATIVE_NOISE, differences
from likefree.running.journal import Journal, part_of
from likefree.running.series import refusal

_UNITS = 3
# Edited code may differ in part of the prior only, and counts often agree by chance.
_LEAST_UNITS_IN_DOUBT = 8
_MOST_UNITS_IN_DOUBT = 256
_MOST_BLOCKS = 8
_MOST_SECONDS = 1.0

UNVERIFIED = (
    "The simulator does not repeat itself under one seed, so the stored simulations could not be "
    "checked against it. They were used, which is right only if it has not changed."
)


def verify(journal: Journal, identity: dict[str, Any], dispatcher: Dispatcher) -> list[str]:
    """Raise unless the journal's simulations are this run's, and return any warnings."""
    if journal.identity is None:
        return []
    with journal.store.reading():
        found = differences(identity, journal.identity)
        edited = identity["code"] != journal.identity["code"]
    if found:
        raise refusal(journal.store, found)
    chosen = _choose(journal, edited, dispatcher.size)
    stored = _rows(chosen)
    first = _run(dispatcher, chosen)
    if all(_same(row, stored[place], edited) for place, row in first.items()):
        return []
    if not edited:
        second = _run(dispatcher, chosen)
        if len(second) < len(first):
            return []  # The run has been stopped, and will use nothing.
        if not all(_same(row, first[place], True) for place, row in second.items()):
            return [UNVERIFIED]
    raise refusal(journal.store, ["the model's simulator or summary now gives other results"])


def _choose(journal: Journal, edited: bool, workers: int) -> Finished:
    """A few units from all over the run: fewer if they are slow, but always one."""
    blocks = journal.sample(_MOST_BLOCKS)
    blocks.sort(key=lambda block: block[1].failures == len(block[1].values))
    counts = all((np.nan_to_num(outcome.values) % 1 == 0).all() for _, outcome in blocks)
    wanted = _UNITS
    if edited or counts:
        wanted = min(max(journal.size // 100, _LEAST_UNITS_IN_DOUBT), _MOST_UNITS_IN_DOUBT)
    # The first block of a run also paid for imports and compiling.
    seconds = float(np.median([outcome.seconds / outcome.units for _, outcome in blocks]))
    wanted = max(min(wanted, workers * max(int(_MOST_SECONDS / max(seconds, 1e-9)), 1)), 1)
    chosen, each = [], math.ceil(wanted / len(blocks))
    for task, outcome in blocks[:wanted]:
        units = min(each if task.units == len(task.theta) else 1, task.units)
        chosen.append((task.part(0, units), part_of(task, outcome, 0, units)))
    return chosen


def _run(dispatcher: Dispatcher, chosen: Finished) -> dict[Any, Array]:
    tasks = [task for task, _ in chosen]
    return _rows([pair for finished in dispatcher.run(tasks) for pair in finished])


def _rows(finished: Finished) -> dict[Any, Array]:
    """Each unit's values, by its place and parameters: runs with other budgets share places."""
    return {
        (task.stage, task.first + unit, task.theta[rows].tobytes()): outcome.values[rows]
        for task, outcome in finished
        for unit in range(outcome.units)
        for rows in [task.rows(unit, unit + 1)]
    }


def _same(now: Array, before: Array, failures_count: bool) -> bool:
    """A stored failure may have been bad luck, such as a time limit, unless `failures_count`."""
    works, worked = (~np.isnan(values).all(axis=1) for values in (now, before))
    if (worked & ~works).any() or (failures_count and (works & ~worked).any()):
        return False
    if not worked.any():
        return True
    now, before = now[worked], before[worked]
    noise = RELATIVE_NOISE * np.maximum(np.abs(before).max(axis=0), 1e-3 * np.abs(before).max())
    return now.shape == before.shape and bool((np.abs(now - before) <= noise).all())
