"""Handing a stage's units to workers. Timing decides how they are grouped, and nothing else."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from queue import Empty, SimpleQueue

from likefree.arrays import Array
from likefree.running.job import Job, Outcome, Task
from likefree.running.stopping import Stop
from likefree.running.workers import Pool

# Long enough to hide the cost of sending a task; short enough that little is lost with one.
_TASK_SECONDS = 0.2
_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Stage:
    """Rows that a sampler asks for together. Unit i is theta[edges[i] : edges[i + 1]]."""

    number: int
    theta: Array
    edges: Sequence[int]

    def task(self, units: range, patience: float) -> Task:
        edges = self.edges[units.start : units.stop + 1]
        relative = [edge - edges[0] for edge in edges]
        return Task(self.number, units.start, relative, self.theta[edges[0] : edges[-1]], patience)


class Dispatcher:
    def __init__(self, job: Job, pool: Pool | None, stop: Stop) -> None:
        self._job, self._pool, self._stop = job, pool, stop
        self._rows, self._seconds = 0.0, 0.0

    def run(self, stage: Stage, waiting: deque[range]) -> Iterator[tuple[Task, Outcome]]:
        """The outcomes of the waiting units, in any order, until all are done or the run stops."""
        pool = self._pool
        if pool is None or self._expected_seconds(len(stage.theta)) < pool.worthwhile_seconds:
            return self._run_here(stage, waiting)
        return self._run_on(pool, stage, waiting)

    def _run_here(self, stage: Stage, waiting: deque[range]) -> Iterator[tuple[Task, Outcome]]:
        while waiting and not self._stop.reason:
            task = self._next_task(stage, waiting, math.inf)
            try:
                self._stop.raising = True
                outcome = self._job.run(task)
            except KeyboardInterrupt:
                outcome = Outcome(interrupted=True)
            finally:
                self._stop.raising = False
            self._account(task, outcome, waiting)
            yield task, outcome

    def _run_on(
        self, pool: Pool, stage: Stage, waiting: deque[range]
    ) -> Iterator[tuple[Task, Outcome]]:
        running: dict[Future[Outcome], Task] = {}
        finished: SimpleQueue[Future[Outcome]] = SimpleQueue()
        try:
            while (waiting or running) and not self._stop.reason:
                size = pool.size
                # A second task waits behind each worker, so that none idles between tasks.
                while waiting and len(running) < 2 * size:
                    # Tasks shrink towards the end of a stage, so that workers finish together.
                    task = self._next_task(stage, waiting, sum(map(len, waiting)) / (2 * size))
                    future = pool.submit(task)
                    running[future] = task
                    future.add_done_callback(finished.put)
                try:
                    future = finished.get(timeout=_POLL_SECONDS)
                except Empty:
                    continue
                task, outcome = running.pop(future), future.result()
                self._account(task, outcome, waiting)
                yield task, outcome
        finally:
            for future in running:
                future.cancel()

    def _expected_seconds(self, rows: float) -> float:
        return rows * self._seconds / self._rows if self._seconds else math.inf

    def _next_task(self, stage: Stage, waiting: deque[range], fair_share: float) -> Task:
        units = waiting.popleft()
        unit_seconds = self._expected_seconds(len(stage.theta) / (len(stage.edges) - 1))
        count = max(1, int(min(_TASK_SECONDS / unit_seconds, fair_share)))
        if count < len(units):
            waiting.appendleft(units[count:])
        return stage.task(units[:count], min(2 * _TASK_SECONDS, self._stop.seconds_left))

    def _account(self, task: Task, outcome: Outcome, waiting: deque[range]) -> None:
        self._stop.interrupted |= outcome.interrupted
        left = range(task.first + outcome.units, task.first + len(task.edges) - 1)
        if left:
            waiting.appendleft(left)
        if outcome.units:
            # Old timings fade: the first task pays for compiling, and costs move with parameters.
            self._rows = 0.7 * self._rows + len(outcome.values)
            self._seconds = 0.7 * self._seconds + outcome.seconds
