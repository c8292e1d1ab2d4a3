"""What a worker does: simulate a run of rows and reduce each data set to a vector.

This module and those it imports load neither SciPy nor Numba, so that workers start quickly.
"""

import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from time import perf_counter
from types import FunctionType
from typing import Any

import numpy as np

from likefree.arrays import Array
from likefree.description import Description
from likefree.errors import SimulationError
from likefree.noise import Noisy
from likefree.outputs import Outputs
from likefree.prior import Copiers, Layout, single_draws, single_rows
from likefree.running.isolation import Evidence, Isolation, is_alone
from likefree.running.matching import BadOutput, Expected, Matching
from likefree.running.reduction import Labels, Reduction, assemble
from likefree.running.references import Variable, reachable
from likefree.running.stopping import ABANDONED
from likefree.running.streams import BatchGenerator, Start, Streams

_ROWS_PER_NOISE = 256
_FIRST_VARYING = 64  # Data may prove to be simply of the wrong length, and that is soon seen.


@dataclass(slots=True)
class Task:
    """Consecutive units of one stage. A unit has one random stream: a row, or a batch of rows."""

    stage: int  # Below 0 for a probe.
    first: int
    edges: Sequence[int]  # Unit `first + i` is the stage's rows edges[i] to edges[i + 1].
    theta: Array  # The rows of these units alone.
    crashes: int = 0  # How often a worker has died while these units were out.

    @property
    def units(self) -> int:
        return len(self.edges) - 1

    def rows(self, start: int, stop: int) -> slice:
        """Where the units from `first + start` to `first + stop` are in `theta`."""
        return slice(self.edges[start] - self.edges[0], self.edges[stop] - self.edges[0])

    def part(self, start: int, stop: int) -> "Task":
        edges, theta = self.edges[start : stop + 1], self.theta[self.rows(start, stop)]
        return Task(self.stage, self.first + start, edges, theta, self.crashes)


@dataclass(slots=True)
class Outcome:
    """Finished units. `values` has a row of NaN for each of the `failures`."""

    task: Task
    values: Array
    failures: int
    seconds: float
    data: list[Description]  # Two, if their shapes vary.
    summaries: list[Description]  # One, unless every unit failed.
    example: Any  # The first data set, if whole data sets are kept or none was observed.
    cause: tuple[int, str] | None  # The first exception that counted as a failure, and its unit.
    evidence: Evidence
    outputs: Outputs | None = None  # What the example was before it became arrays.
    words: Mapping[int, Any] = field(default_factory=dict)  # What the codes and keys stand for.
    interrupted: bool = False
    whole: Array | None = None  # Data sets with the values that `values` lacks at the gaps.

    def part(self, start: int, stop: int) -> "Outcome":
        task, values = self.task.part(start, stop), self.values[self.task.rows(start, stop)]
        failures = int(np.isnan(values).all(axis=1).sum()) if self.failures else 0
        cause = self.cause if self.cause and self.cause[0] < self.task.first + stop else None
        return replace(self, task=task, values=values, failures=failures, cause=cause, whole=None)


@dataclass(frozen=True)
class Job:
    """All that a worker needs for a whole run."""

    simulator: Callable[..., Any]
    layout: Layout
    key: Array
    batched: bool = False
    failures: tuple[type[Exception], ...] = ()
    summary: Callable[..., Any] | None = None
    discrepancy: Callable[[Array], Array] | None = None  # Replaces the summary.
    keep_data: bool = False  # The flat data set follows the summary in each row.
    watch_global_random: bool = True
    observed_labels: Sequence[Any] = ()  # Those of the observed data's summary.
    expected: Expected = field(default_factory=Expected)

    def __reduce__(self) -> tuple[Any, ...]:
        """Without `isolation`, which belongs to one process."""
        return Job, tuple(getattr(self, field.name) for field in fields(self))

    def variables(self) -> list[Variable]:
        roots = {"simulator": self.simulator, "summary": self.summary, "distance": self.discrepancy}
        return reachable(roots | {f"fixed {k}": value for k, value in self.layout.fixed.items()})

    @cached_property
    def isolation(self) -> Isolation:
        return Isolation(self.variables(), self.layout.fixed, self.watch_global_random)

    @cached_property
    def labels(self) -> Labels:
        return Labels("summary" if self.summary else "simulator", self.observed_labels)

    @cached_property
    def matching(self) -> Matching:
        return Matching(self.expected, bool(self.summary), bool(self.discrepancy), self.keep_data)

    def run(self, task: Task, time_limit: float) -> Outcome:
        """Do the task's first units: one if it is a trial, or those begun within `time_limit`."""
        if self.expected.outputs.varying and not task.stage:
            task = task.part(0, min(task.units, _FIRST_VARYING))
        held = self.isolation.held
        if not (held.calls_left and is_alone()):
            return self._run(task, time_limit)
        before, unit = held.copies(), task.part(0, 1)
        outcome = self._run(unit, time_limit)
        if outcome.task.units and not outcome.interrupted:
            held.check(before, outcome.values, lambda: self._repeat(unit))
        return outcome

    def _repeat(self, unit: Task) -> Array:
        if (outcome := self._run(unit, 0)).interrupted:
            raise KeyboardInterrupt
        return outcome.values

    def _run(self, task: Task, time_limit: float) -> Outcome:
        examined = task.stage < 0 or task.stage == task.first == 0
        trial, interrupted = examined or self.isolation.trials > 0, False
        work, streams = _Work(self, task), Streams.borrow()
        starts = streams.starts(self.key, task.stage, task.first, 1 if trial else task.units)
        rng = streams.rng
        if examined and self.batched:
            rng = BatchGenerator(rng.bit_generator, task.edges[1], self.key, task.stage)
        with self.isolation.calls(starts, task.stage, trial, work.evidence) as calls:
            began = perf_counter()
            try:
                work.run(streams, rng, *calls, began + time_limit)
            except KeyboardInterrupt:
                interrupted = not ABANDONED.get().is_set()
            seconds = perf_counter() - began
        streams.give_back()
        data, summaries = work.reduction.descriptions()
        if isinstance(rng, BatchGenerator):
            work.evidence.batch_noise = rng.noise(data)
        whole = assemble(work.pieces, task.edges)
        values, failures = work.reduction.finished(whole)
        return Outcome(
            task if len(work.pieces) == task.units else task.part(0, len(work.pieces)),
            values,
            failures,
            seconds,
            data,
            summaries,
            work.reduction.example,
            work.cause,
            work.evidence,
            self.matching.found,
            work.reduction.words,
            interrupted,
            whole if self.summary is None and whole.shape != values.shape else None,
        )


class _Work:
    """One task in progress. `pieces` has each finished unit's values, or None if it all failed."""

    def __init__(self, job: Job, task: Task) -> None:
        self._job, self._task, self.evidence = job, task, Evidence()
        self.reduction = Reduction(
            job.summary, job.discrepancy, job.keep_data, job.labels, job.matching
        )
        self.pieces: list[Array | bytes | None] = []
        self.cause: tuple[int, str] | None = None

    def run(
        self, streams: Streams, rng: Any, starts: Iterator[Start], copiers: Copiers, deadline: float
    ) -> None:
        job, task, layout, batched = self._job, self._task, self._job.layout, self._job.batched
        simulator, reduce, keep = job.simulator, self.reduction.one, self.pieces.append
        jump, has_left, abandoned = streams.jump, streams.has_left, ABANDONED.get().is_set
        if isinstance(simulator, Noisy) and not batched:
            self._run_noisy(simulator, streams, starts, copiers, deadline)
            return
        # Passing by position, where it means the same, spares a dict for each call.
        in_order, drew = _positional_names(simulator) == (*layout.names, *layout.fixed), False
        each: Any = single_rows if in_order else single_draws
        if batched:
            draws: Any = (task.theta[task.rows(unit, unit + 1)] for unit in range(task.units))
        else:
            draws = each(layout.unpack(task.theta), layout.fixed, len(task.theta), copiers)
        for start, draw in zip(starts, draws, strict=False):
            if abandoned():
                return
            jump(start)
            if batched:
                keep(self._batch(draw, rng, copiers))
            else:
                try:
                    keep(reduce(simulator(rng, *draw) if in_order else simulator(rng, **draw)))
                except Exception as error:
                    self._fail(error, task.theta[len(self.pieces), None])
                    keep(None)
            if not drew and (drew := has_left(start)):
                self.evidence.first_draw = task.first + len(self.pieces) - 1
            if perf_counter() > deadline:
                return

    def _run_noisy(
        self,
        simulator: Noisy,
        streams: Streams,
        starts: Iterator[Start],
        copiers: Copiers,
        deadline: float,
    ) -> None:
        """The outputs of some rows and then their noise, each row's from its own stream."""
        theta, layout, rng = self._task.theta, self._job.layout, streams.rng
        draws = single_draws(layout.unpack(theta), layout.fixed, len(theta), copiers)
        waiting: dict[int, tuple[Any, Start]] = {}

        def add_noise(stop: int) -> None:
            outputs = [output for output, _ in waiting.values()]
            drawers = iter(simulator.drawers(outputs, theta[list(waiting)]) if waiting else ())
            for row in range(len(self.pieces), stop):
                piece = None
                if row in waiting:
                    streams.jump(waiting.pop(row)[1])
                    try:
                        piece = self.reduction.one(next(drawers)(rng))
                    except Exception as error:
                        self._fail(error, theta[row, None])
                self.pieces.append(piece)

        for row, (start, draw) in enumerate(zip(starts, draws, strict=False)):
            if ABANDONED.get().is_set():
                return
            streams.jump(start)
            try:
                waiting[row] = simulator.output(rng, **draw), streams.position
            except Exception as error:
                self._fail(error, theta[row, None], row)
            if perf_counter() > deadline:
                break
            if len(waiting) == _ROWS_PER_NOISE:
                add_noise(row + 1)
        add_noise(row + 1)
        self.evidence.first_draw = self._task.first

    def _batch(self, theta: Array, rng: np.random.Generator, copiers: Copiers) -> Array | None:
        try:
            data = self._job.simulator(rng, **self._job.layout.arguments(theta, copiers))
            return self.reduction.batch(data, len(theta))
        except Exception as error:
            self._fail(error, theta)
        if len(theta) == 1:
            return None
        # An exception does not say which row caused it, so each row is tried alone.
        rng = np.random.Generator(rng.bit_generator)
        rows = [self._batch(row[None], rng, copiers) for row in theta]
        values = assemble(rows, range(len(theta) + 1))
        return values if values.size else None

    def _fail(self, error: Exception, theta: Array, unit: int = 0) -> None:
        """Note one of the model's `failures`. Any other error ends the run."""
        job = self._job
        if isinstance(error, BadOutput):
            raise error
        if not isinstance(error, job.failures):
            # Unpacked afresh, because the simulator may have overwritten its arguments.
            values = job.layout.arguments(theta) if job.batched else job.layout.one(theta[0])
            trace = "".join(traceback.format_exception(error)).rstrip()
            message = f"the simulation at {describe_values(values)} raised {error!r}\n\n{trace}"
            raise SimulationError(message, values) from error
        self.cause = self.cause or (self._task.first + (unit or len(self.pieces)), repr(error))


def describe_values(parameters: dict[str, Any]) -> str:
    with np.printoptions(threshold=8, legacy="1.25"):
        return ", ".join(f"{name}={value!r}" for name, value in parameters.items())


def _positional_names(simulator: Any) -> tuple[str, ...] | None:
    """Those after `rng`. A wrapper's own are wanted, not the signature that it claims."""
    if not isinstance(simulator, FunctionType):
        return None
    return simulator.__code__.co_varnames[1 : simulator.__code__.co_argcount]
