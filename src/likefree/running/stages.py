"""Getting a stage's rows from the store or the workers, checking them and counting them."""

from bisect import bisect
from collections import deque
from collections.abc import Callable
from contextlib import closing
from typing import Any

import numpy as np

from likefree.arrays import Array
from likefree.data import Shapes
from likefree.description import Description, require_one_shape
from likefree.outputs import Outputs
from likefree.running.dispatch import Dispatcher
from likefree.running.job import Job, Outcome, Task
from likefree.running.journal import Journal
from likefree.running.probing import Probe
from likefree.running.progress import ProgressBar

# Data of varying length are fine under a summary, so a plain simulator's data are called the
# wrong shape only when this many of them agree with each other.
_ROWS_TO_SEE_VARIATION = 40


class Stages:
    """`data` and `target` describe what simulated data sets and their summaries must be like."""

    # The runner sets these when it is entered.
    dispatcher: Dispatcher
    journal: Journal | None = None
    bar: ProgressBar | None = None

    def __init__(self, job: Job, data: Description | None, target: Description | None) -> None:
        self._job, self._data, self._target = job, data, target
        self.width = 1 if job.discrepancy else target.size if target and not job.keep_data else 0
        self.simulations = self.failures = 0
        self.arrived = {"simulations": 0, "failures": 0}  # These run ahead during a stage.
        self.data: dict[Shapes, Description] = {}
        self.summaries: dict[Shapes, Description] = {}
        self.example: Any = None
        self.outputs: Outputs | None = None
        self.words: dict[int, Any] = {}
        self.cause, self.probe = "", Probe(job.batched)
        self.probe_rows: list[tuple[Array, Array]] = []  # Successful (theta, values).

    def run(self, stage: Task) -> Array:
        return self._use(self.simulate([stage]))

    def run_first(self, stage: Task, budget: int, draw: Callable[[int], Array]) -> Array:
        """As `run`, but probes at the parameters that `draw` gives may take some of the budget."""
        spare = self.probe.rows(stage, budget)
        # All but enough units to keep the workers busy wait until no probe is needed.
        affordable = bisect(stage.edges, budget - spare) - 1
        early = min(max(self.probe.first_units, 2 * self.dispatcher.size - 1), affordable)
        finished = self.simulate([stage.part(0, early)], stage.part(early, stage.units))
        if self.run_probes(finished, spare, draw):
            rows = min(len(stage.theta), budget - self.simulations)
            stage = Task(0, 0, [*(e for e in stage.edges if e < rows), rows], stage.theta[:rows])
            finished += self.simulate([stage.part(early, stage.units)])
        return self._use(finished)

    def run_probes(self, first: list[Outcome], rows: int, draw: Callable[[int], Array]) -> bool:
        """Spend up to `rows`, and return False if the `first` outcomes make that needless."""
        if self.dispatcher.stop.reason or any(map(self.probe.is_cleared_by, first)):
            return False
        self.probe.run(first, rows, draw, self._run_probes)
        return True

    def inherit(self, blocks: list[Outcome], values: Array) -> None:
        """Check stored blocks, and count their distinct rows."""
        for block in blocks:
            self._check(block)
            self._note(block)
        self.count(len(values), int(np.isnan(values).all(axis=1).sum()))

    def count(self, simulations: int, failures: int) -> None:
        self.simulations, self.failures = self.simulations + simulations, self.failures + failures
        self.arrived = {"simulations": self.simulations, "failures": self.failures}

    def _run_probes(self, stages: list[Task]) -> list[tuple[Array, list[Outcome]]]:
        finished, results = self.simulate(stages), []
        for stage in stages:
            own = [outcome for outcome in finished if outcome.task.stage == stage.stage]
            results.append((values := self._use(own), own))
            if (worked := np.flatnonzero(~np.isnan(values).all(axis=1))).size:
                self.probe_rows.append((stage.theta[worked], values[worked]))
        return results

    def simulate(self, tasks: list[Task], held: Task | None = None) -> list[Outcome]:
        """`held` joins the tasks as soon as they show that no probe is needed."""
        waiting: deque[Task] = deque()
        finished = [outcome for task in tasks for outcome in self._recall(task, waiting)]
        if held and any(map(self.probe.is_cleared_by, finished)):
            finished, held = finished + self._recall(held, waiting), None
        with closing(self.dispatcher.run(waiting)) as arrivals:
            for outcome in arrivals:
                self._check(outcome)
                finished.append(outcome)
                if self.journal:
                    self.journal.add(outcome, **self.arrived)
                if held and self.probe.is_cleared_by(outcome):
                    finished, held = finished + self._recall(held, waiting), None
        return finished

    def _recall(self, task: Task, waiting: deque[Task]) -> list[Outcome]:
        """The task's stored units. The others are added to `waiting`."""
        if not task.units:
            return []
        stored, missing = self.journal.recall(task) if self.journal else ([], [task])
        waiting += missing
        for outcome in stored:
            self._check(outcome)
        return stored

    def _check(self, outcome: Outcome) -> None:
        """Count units as they arrive, and raise as soon as they cannot be compared."""
        job, arrived = self._job, self.arrived
        arrived["simulations"] += len(outcome.values)
        arrived["failures"] += outcome.failures
        if self.bar:
            self.bar.update(*arrived.values())
        self.width = outcome.values.shape[1] or self.width
        for found in outcome.summaries:
            if self.summaries.get(found.shapes) is found:
                continue
            what = "summaries" if job.summary or (self._target and not self._data) else "data"
            self.summaries[found.shapes] = found
            require_one_shape(self.summaries.values(), what)
            found.require_match(self._target or found, what)
        for found in outcome.data:
            self.data[found.shapes] = found
            if rigid := job.keep_data or (job.batched and not job.discrepancy):
                require_one_shape(self.data.values(), "data")
            many = arrived["simulations"] - arrived["failures"] >= _ROWS_TO_SEE_VARIATION
            may_vary = len(self.data) > 1 or not (rigid or many) or job.discrepancy is not None
            if self._data and self._data.parts and not (may_vary or len(outcome.data) > 1):
                found.require_match(self._data)

    def _note(self, outcome: Outcome) -> None:
        self.probe.note(outcome)
        self.cause = self.cause or (outcome.cause[1] if outcome.cause else "")
        if self.example is None:
            self.example, self.outputs = outcome.example, outcome.outputs
        self.words |= outcome.words

    def _use(self, finished: list[Outcome]) -> Array:
        """Rows after a gap are left out: they finished first by being fast, which would bias."""
        width, pieces, unit, failures = max(self.width, 1), [], 0, 0
        by_first_unit = {outcome.task.first: outcome for outcome in finished}
        while outcome := by_first_unit.get(unit):
            piece = outcome.values
            pieces.append(piece if piece.shape[1] else np.full((len(piece), width), np.nan))
            unit, failures = unit + outcome.task.units, failures + outcome.failures
            self._note(outcome)
        self.count(sum(map(len, pieces)), failures)
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces or [np.empty((0, width))])
