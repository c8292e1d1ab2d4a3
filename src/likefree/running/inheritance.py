"""Stored simulations that a run takes as they are, since it is not the run that made them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from likefree.arrays import Array
from likefree.errors import warn
from likefree.prior import Prior
from likefree.running.engine import Engine
from likefree.running.identity import data_digest
from likefree.running.job import Outcome, Task
from likefree.running.journal import Journal
from likefree.running.options import Options
from likefree.running.series import Series

# Of a parameter's spread. Rows so close, with one random stream, are one simulation made twice.
_SAME_DRAW = 1e-4


@dataclass(frozen=True)
class Inherited:
    """One stored stage, which is read when it is wanted. `made` has the units that it lacked."""

    journal: Journal
    number: int
    size: int = 0
    made: tuple[Outcome, ...] = ()

    def origin(self) -> dict[str, Any] | None:
        """What the sampler noted of its draws. Stores of format 1 have nothing."""
        return self.journal.origin(self.number)

    def blocks(self) -> list[Outcome]:
        """Those up to the first gap: the rest finished by being fast, which would bias."""
        found, end = [], 0
        for block in _in_order([*self.journal.stage(self.number), *self.made]):
            if block.task.edges[0] > end:
                break
            found.append(block)
            end = max(end, block.task.edges[-1])
        return found

    def rows(self) -> tuple[Array, Array]:
        """Parameters and values."""
        return _distinct(self.blocks())


def before_first_run(
    method: str, observed: Any, options: Options, revised: bool, trial: Callable[[], dict[str, Any]]
) -> dict[str, Any] | None:
    """The plain values that `trial` gives for these data. A store keeps them for later calls.

    None if the store has a run that began without it, unless the data are `revised`.
    """
    with Series(method, {"store": options.get("store")}) as series:
        if (part := series.part) is None:
            return trial()
        key = f"trial {part.name} {data_digest(observed)}"
        if (found := part.store.get(key)) is None and (revised or not Journal(part).identity):
            found = trial()
            part.store.write(lambda _: part.store.put(key, found))
        return None if found is None else dict(found)


def inherit(
    engine: Engine, before: int, budget: int, draw: Callable[[int], Array] | None
) -> list[Inherited]:
    """Check and count the stored stages below `before`, and return them as `Inherited`.

    Gaps are filled as far as the `budget` allows, and `draw` gives the parameters of any probes.
    """
    stages, journal, found, lost = engine.stages, engine.stages.journal, [], 0
    assert journal is not None
    sizes = journal.sizes(before)
    room, first = budget - stages.simulations - sum(sizes.values()), list[Outcome]()
    for number in (number for number in sizes if number >= 0):
        gaps = list(_gaps(journal, number, engine.model.prior))
        missing = sum(len(task.theta) for task in gaps)
        made = tuple(stages.simulate(gaps)) if 0 < missing <= room else ()
        room -= missing if made else 0
        blocks = Inherited(journal, number, made=made).blocks()
        used = sum(len(block.values) for block in blocks)
        lost += max(sizes[number] + sum(len(block.values) for block in made) - used, 0)
        if blocks:
            values = _distinct(blocks)[1]
            stages.inherit(blocks, values)
            engine.take_in(values)
            found.append(Inherited(journal, number, len(values), made))
            first = first if number else blocks
    if lost and not stages.dispatcher.stop.reason:
        warn(
            f"{lost:,} stored simulations cannot be used: they finished ahead of others that never "
            "did, and the fast ones alone would bias the posterior."
        )
    if first and draw:
        probes = sum(size for number, size in sizes.items() if number < 0)
        most = stages.probe.rows(first[0].task, max(budget, stages.simulations + probes))
        stages.run_probes(first, min(most, probes + max(room, 0)), draw)
    return found


def _in_order(blocks: list[Outcome]) -> list[Outcome]:
    return sorted(blocks, key=lambda block: block.task.edges[0])


def _gaps(journal: Journal, number: int, prior: Prior) -> Iterator[Task]:
    """The units that a stage lacks before its last finished one, if their draws were noted."""
    if (origin := journal.origin(number)) is None:
        return
    tasks = [block.task for block in _in_order(journal.stage(number))]
    for one, following in pairwise([Task(number, 0, [0], np.empty(0)), *tasks]):
        unit, start, stop = one.first + one.units, one.edges[-1], following.edges[0]
        if start < stop:
            edges = np.linspace(start, stop, following.first - unit + 1).round().astype(int)
            yield Task(number, unit, edges.tolist(), prior.from_normal(origin["z"][start:stop]))


def _distinct(blocks: list[Outcome]) -> tuple[Array, Array]:
    """Runs of release 0.1.0 with other budgets shared their stages, and repeated some rows."""
    width = max(1, *(block.values.shape[1] for block in blocks))
    places = np.concatenate([np.arange(b.task.edges[0], b.task.edges[-1]) for b in blocks])
    theta = np.concatenate([block.task.theta for block in blocks])
    values = np.concatenate(
        [b.values if b.values.size else np.full((len(b.values), width), np.nan) for b in blocks]
    )
    if len(places) == places.max() + 1:
        return theta, values
    spreads = np.subtract(*np.quantile(theta, [0.75, 0.25], axis=0))
    cells = np.round(theta / (_SAME_DRAW * np.where(spreads > 0, spreads, 1)))
    rows = np.unique(np.column_stack([places, cells]), axis=0, return_index=True)[1]
    return theta[rows], values[rows]
