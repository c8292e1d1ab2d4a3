"""Recognising a store's run, and its simulator by running stored simulations again."""

from bisect import bisect
from collections import deque
from collections.abc import Iterable
from functools import cache
from itertools import islice
from typing import Any

import numpy as np

from likefree.arrays import Array
from likefree.running.dispatch import Dispatcher
from likefree.running.identity import RELATIVE_NOISE, dependencies, differences
from likefree.running.job import Job, Outcome
from likefree.running.journal import BEFORE_SEEDING, Journal
from likefree.running.series import refusal

_ROWS_FOR_SCALE = 256
# How many simulations are repeated: a share of those stored, at least and at most.
_USUALLY = 0.0, 3, 3
_AFTER_AN_EDIT = 0.05, 32, 1000  # It may change a small part of the prior only.
_IN_DOUBT = 0.01, 8, 256  # Counts often agree by chance, and older stores cannot show edits.
_LEAST_SECONDS_ALLOWED = 1.0

UNVERIFIED = (
    "The simulator does not repeat itself under one seed, so the stored simulations could not be "
    "checked against it. They were used, which is right only if it has not changed."
)


def verify(
    journal: Journal,
    identity: dict[str, Any],
    job: Job,
    target: Array,
    dispatcher: Dispatcher,
    revised: bool | None = None,
) -> list[str] | None:
    """Raise unless the journal's simulations are this run's, and return any warnings.

    If the observed data may be `revised`, and are, None means that the simulations do not fit them.
    """
    if (before := journal.identity) is None:
        return []
    with journal.store.reading():
        # Text shows only in the target.
        observed = {key: identity[key] for key in ("data", "target")}
        new_data = bool(revised) and any(before[key] != observed[key] for key in observed)
        before = before | observed if new_data else before
        found = differences(identity, before)
        old, new = before.get("dependencies", {}), identity["dependencies"]
        edits = [name for name in new if old.get(name, new[name]) != new[name]]
        new_code = identity["code"] != before["code"]
    if revised is False and len(found) == 1 and "observed data" in found[0]:
        found[0] += " (revised=True, or --revised, starts from its simulations)"
    if found:
        raise refusal(journal.store, found)
    widths = (journal.block(number).values.shape[1] for number in journal.numbers())
    if new_data and len(target) and any(width not in (0, len(target)) for width in widths):
        return None

    def again(chosen: list[Outcome]) -> list[Outcome]:
        return [*dispatcher.run(deque(outcome.task for outcome in chosen))]

    index = _Index(journal, np.zeros(1) if job.discrepancy else target, dispatcher.size)
    usual = _IN_DOUBT if index.all_whole or not old else _USUALLY
    first = again(chosen := index.choose(*_AFTER_AN_EDIT if new_code else usual))
    if edits:  # A value that simulating changes, such as a counter, is state and not an edit.
        after = dependencies(job)
        edits = [name for name in edits if after.get(name) == new[name]]
    if edits and not new_code and _agree(first, chosen, True):
        first = again(chosen := index.choose(*_AFTER_AN_EDIT))
    edited = new_code or bool(edits)
    if _agree(first, chosen, edited):
        return []
    if not edited:
        # Release 0.1.0 seeded no generator but `rng`, so its draws from others cannot be repeated.
        if index.unseeded or (index.before_seeding and job.isolation.sources):
            return [UNVERIFIED]
        if len(second := again(chosen)) < len(first):
            return []  # The run has been stopped, and will use nothing.
        if not _agree(second, first, True):
            return [UNVERIFIED]
    if new_data:
        return None
    cause = f" ({', '.join(edits[:5])} changed)" if edits else ""
    message = f"the model's simulator or summary now gives other results{cause}"
    raise refusal(journal.store, [message])


class _Index:
    """The stored simulations in the order in which they are worth repeating.

    Every other one is among those nearest the data, on which the posterior rests.
    """

    def __init__(self, journal: Journal, target: Array, workers: int) -> None:
        self._journal, self._numbers = journal, journal.numbers()
        self.all_whole, self.unseeded, self.before_seeding = True, False, False
        rows = (row for number in self._numbers for row in journal.block(number).values)
        worked = islice((row for row in rows if not np.isnan(row).all()), _ROWS_FOR_SCALE)
        scale = np.median([abs(row[: len(target)] - target) for row in worked] or [1], axis=0)
        scale, distances, seconds = np.where(scale > 0, scale, 1), [], []
        for block in map(journal.block, self._numbers):
            values, distance = block.values, np.full(len(block.values), np.inf)
            if (ok := ~np.isnan(values).all(axis=1)).any():
                with np.errstate(over="ignore"):
                    distance[ok] = (abs(values[ok, : len(target)] - target) / scale).sum(axis=1)
            distances.append(distance)
            seconds.append(block.seconds / len(values))
            self.all_whole &= bool((values[ok] % 1 == 0).all())
            self.unseeded |= block.evidence.unseeded
            self.before_seeding |= block.evidence.first_draw == BEFORE_SEEDING
        self._starts = np.cumsum([0, *map(len, distances)]).tolist()
        # The median, because the first block of a run also paid for imports and compiling.
        self._quick_rows = workers * max(_LEAST_SECONDS_ALLOWED / max(np.median(seconds), 1e-9), 1)
        anywhere = np.random.default_rng(0).permutation(self._starts[-1])
        nearest = anywhere[np.argsort(np.concatenate(distances)[anywhere], kind="stable")]
        self._order = np.column_stack([nearest, anywhere])[: _AFTER_AN_EDIT[2]].ravel().tolist()

    def choose(self, share: float, least: int, most: int) -> list[Outcome]:
        """The units that hold that many simulations: fewer if they are slow, but always one."""
        portion, read = share * self._starts[-1], cache(self._journal.block)
        wanted, affordable = min(max(portion, least), most), max(self._quick_rows, portion)
        chosen, rows = dict[tuple[int, int], Outcome](), 0
        for row in self._order:
            if rows >= affordable or (rows >= wanted and len(chosen) >= _USUALLY[1]):
                break
            place = bisect(self._starts, row) - 1
            block = read(self._numbers[place])
            unit = bisect(block.task.edges, block.task.edges[0] + row - self._starts[place]) - 1
            if (place, unit) not in chosen:
                chosen[place, unit] = block.part(unit, unit + 1)
                rows += len(chosen[place, unit].values)
        return [*chosen.values()]


def _agree(now: Iterable[Outcome], before: Iterable[Outcome], failures_count: bool) -> bool:
    """Units are paired by their place and parameters: runs with other budgets share places."""
    new, old = (
        {(o.task.stage, o.task.first, o.task.theta.tobytes()): o.values for o in outcomes}
        for outcomes in (now, before)
    )
    return all(_same(new[place], old[place], failures_count) for place in new.keys() & old.keys())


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
