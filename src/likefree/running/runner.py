"""The runner, which is all that a sampler knows of simulating.

A sampler passes rows of parameters to `run` and gets a vector back for each. Each call is a
*stage*, cut into *units*: one row of a plain simulator or one batch of a batched one. A unit's
random stream is keyed by (seed, method, stage, unit), and results come back in row order, so
neither the workers nor their speed can change a result.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from typing import Any, TypeVar, Unpack

import numpy as np

from likefree.arrays import Array, whole_number
from likefree.data import Shapes
from likefree.description import Description
from likefree.errors import InputError, Interrupted, SimulationError, StoreError, warn
from likefree.model import Model
from likefree.outputs import Outputs
from likefree.running import blas
from likefree.running.encoding import decode, digest, from_list
from likefree.running.engine import Engine
from likefree.running.identity import data_digest, identify
from likefree.running.inheritance import Inherited, inherit
from likefree.running.job import Job, Task
from likefree.running.journal import Journal
from likefree.running.options import Options
from likefree.running.progress import ProgressBar, shows_progress
from likefree.running.record import Record
from likefree.running.replay import verify
from likefree.running.series import Series
from likefree.running.setup import UNOBSERVED, Discrepancy, Setup
from likefree.running.stages import Stages
from likefree.running.stopping import Stop
from likefree.running.streams import keyed_sequence

Result = TypeVar("Result")

# These sizes decide which rows share a stream: a change to them changes every seeded result.
_NUMBERS_PER_BATCH = 2**16
_MOST_NUMBERS_PER_BATCH = 2**22
_NUMBERS_PER_STAGE = 2**21
_MOST_ROWS_PER_STAGE = 2**16
_FIRST_BATCH_ROWS = 256

_MOST_SIMULATIONS = 10**12

_PARTED = (
    "The run in {} had other settings, or was made on another machine or release, so this one "
    "cannot use its simulations beyond the first {:,}. They stay in the store."
)
_ONLY_AIM = (
    "The simulations in {} are not those of this model for the revised data, so they only aim "
    "the new ones and do not count in the budget. They stay in the store."
)


class _Parted(Exception):
    """A replay asks for other simulations than the store holds."""


class Runner:
    """Use as `with Runner(...) as runner: ...; return runner.finish(result)`.

    `seed` and `rng` are for use inside the `with`, because a store may supply the seed. The first
    stage may show that the simulator's outputs are not as was guessed, and then starts again. So
    `model`, `description` and `target` are final only after it.

    Args:
        observed: Data whose `description` simulations must match. Their summary is `target`.
        simulations: The hard budget.
        method: Names the run, and keeps its streams apart from other methods' under one seed.
        settings: The method's other arguments, for the record.
        discrepancy: Makes, from the observed data's description, the function from a batch of
            samples to their distances, which then replace the summaries.
        keep_data: Each row holds the `complete` data set too, with NaN allowed where nothing was
            observed. `split` takes the two apart.
        revised: Whether the store may be one for other observed data; None if nobody can ask so.
        meant_for: Observed data that the sampler compares by itself. They only identify the run.
    """

    def __init__(
        self,
        model: Model,
        observed: Any = UNOBSERVED,
        *,
        simulations: int,
        method: str,
        settings: Mapping[str, Any] | None = None,
        discrepancy: Discrepancy | None = None,
        keep_data: bool = False,
        revised: bool | None = None,
        meant_for: Any = None,
        **options: Unpack[Options],
    ) -> None:
        if not isinstance(model, Model):
            raise InputError(f"{method} needs a lf.Model, not a {type(model).__name__}")
        self._series = Series(method, options)
        self.method, self._options, self._observed = method, options, observed
        self._data = observed if meant_for is None else meant_for
        self._discrepancy, self._keep_data = discrepancy, keep_data
        self.budget = whole_number(simulations, "simulations")
        if self.budget > _MOST_SIMULATIONS:
            raise InputError(f"simulations may be at most 10¹², not {self.budget:,}")
        self.settings = {"simulations": self.budget, **(settings or {})}
        self._stage, self._revised = 0, revised
        self._call: tuple[str, int] | None = None  # What `carry_on` runs, and its first stage.
        # A caller that asks for data at given parameters must get them all, with none spent here.
        self._may_probe = observed is not UNOBSERVED and not keep_data
        self._warnings: list[str] = []
        self._set_up(model)

    def __enter__(self) -> "Runner":
        with ExitStack() as stack:
            self._stop = stack.enter_context(Stop(self._options.get("timeout")))
            stack.enter_context(blas.limit_threads())
            part = stack.enter_context(self._series).part
            if self._series.seed != self.seed:
                self._set_up(self.model)
            self._journal = part and Journal.of(part, data_digest(self._data))
            if self._journal and self._journal.identity:
                with self._journal.store.reading():
                    stored = Outputs.from_plain(self._journal.identity.get("outputs"))
                if stored not in (Outputs(), self._job.expected.outputs):
                    self._engine.prepare(self.model, stored)
            stack.callback(self._engine.close)
            self._engine.start(self._options.get("workers"), self._stop)
            if shows_progress(self._options.get("progress")):
                self._stages.bar = stack.enter_context(ProgressBar(self.method, self.budget))
            if stored_run := self._journal:
                self._engine.revising(lambda: self._resume(stored_run))
                if journal := self._stages.journal:
                    stack.push(lambda kind, error, trace: self._close(journal, error))
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        self._cleanup.__exit__(kind, error, trace)
        had_nothing = self._stop.interrupted and isinstance(error, SimulationError)
        if had_nothing or (isinstance(error, KeyboardInterrupt) and kind is not Interrupted):
            raise Interrupted() from None

    @property
    def model(self) -> Model:
        return self._engine.model

    @property
    def target(self) -> Array:
        return self._setup.target

    @property
    def description(self) -> Description | None:
        return self._setup.data or self.model.description

    @property
    def simulations(self) -> int:
        return self._stages.simulations

    @property
    def failures(self) -> int:
        return self._stages.failures

    @property
    def stopped(self) -> str | None:
        """Why the run must end before its budget does: "timeout" or "interrupted"."""
        return self._stop.reason

    @property
    def noiseless(self) -> bool:
        """Whether the simulator was found, in the first stage, to ignore its random stream."""
        return self._stages.probe.noiseless

    @property
    def drew(self) -> bool:
        """Whether the simulator has been seen to use a random generator."""
        return self._stages.probe.drew

    @property
    def data_warnings(self) -> tuple[str, ...]:
        """On observed values that are not used."""
        return tuple(self._setup.warnings())

    @property
    def remaining(self) -> int:
        return 0 if self.stopped else self.budget - self.simulations

    @property
    def stage_rows(self) -> int:
        """As many rows as one stage should hold, to keep memory flat."""
        if not self._stages.width:
            return _FIRST_BATCH_ROWS * (1 if self.model.batched else 4)
        fitting = _NUMBERS_PER_STAGE // (self.model.prior.layout.width + self._stages.width)
        return min(max(fitting, 64), _MOST_ROWS_PER_STAGE)

    def run(self, theta: Array, origin: dict[str, Any] | None = None) -> Array:
        """A row for each of the first rows of `theta`: all, unless the budget or the time ends.

        A failed simulation's row is all NaN. Until one succeeds, there may be just one column.
        A store keeps the draws' `origin` for `carry_on`. Its "z" has their normal coordinates.
        """
        theta, number = theta[: self.remaining], self._stage
        self._stage += 1

        def attempt() -> Array:
            stage = Task(number, 0, self._edges(len(theta)), theta)
            if origin and self._call and stage.units and (journal := self._stages.journal):
                journal.add_origin(stage, *self._call, origin)
            if number or not stage.units or not self._may_probe:
                return self._stages.run(stage)
            return self._stages.run_first(stage, self.budget, self._draw_probes)

        values = self._engine.revising(attempt, self._resume)
        self._engine.take_in(values)
        return values

    def carry_on(
        self, sampler: Callable[[list[Inherited]], Result], made: tuple[int, int] = (0, 0)
    ) -> Result:
        """Run a sampler that can start from any stored stages, and pays for none of them again.

        A call that was made before is replayed, from the stages that it started with. Any other
        call, or one whose replay parts from the store, starts with all. They count in the budget,
        which grows if it must, and so do the simulations and failures that were `made` elsewhere.
        """
        self._may_probe &= not made[0]
        self._stages.count(*made)
        if (journal := self._stages.journal) is None:
            self.budget = max(self.budget, self.simulations)
            return sampler([])
        call, asked = digest([self.settings, data_digest(self._data)]), self.budget

        def starting_at(start: int) -> Result:
            def part(stage: int) -> None:
                if stage >= start:
                    raise _Parted

            self._stage, self._call, journal.parted = start, (call, start), part
            purpose = f"{self.method} sampler {start}" if start else f"{self.method} sampler"
            self.rng = np.random.default_rng(keyed_sequence(self.seed, purpose))
            draw = self._draw_probes if self._may_probe else None
            stored = inherit(self._engine, start, asked, draw) if start else []
            self.budget = max(asked, self.simulations)
            return sampler(stored)

        with suppress(_Parted):
            return starting_at(journal.start_of(call))
        journal.commit()
        self._engine.start_over()
        self._stages.count(*made)
        return starting_at(journal.end)

    def recall(self, stage: Inherited) -> Array:
        """Its rows, as `run` gave them."""
        self._engine.take_in(values := stage.rows()[1])
        return values

    @property
    def superseded(self) -> Inherited | None:
        """The last stage of the store's run for earlier data, if its rows did not fit these."""
        if not (journal := self._stages.journal) or not journal.revision:
            return None
        earlier = journal.neighbour(-1)
        return Inherited(earlier, earlier.end - 1)

    def from_prior(self) -> Iterator[tuple[Array, Array]]:
        """Spend the rest of the budget on the prior, yielding successful (theta, values)."""
        self._may_probe = True
        while self.remaining:
            rows, drawn = self.stage_rows, 0
            pieces: list[Array] = []
            # Pieces of fixed sizes make a small run the start of a larger one, which can reuse it.
            while drawn < min(rows, self.remaining) or not pieces:
                size = (
                    rows if self.simulations else min(max(drawn, _FIRST_BATCH_ROWS), rows - drawn)
                )
                pieces.append(self.model.prior.draw(size, self.rng))
                drawn += size
            yield from self.successes(pieces[0] if len(pieces) == 1 else np.concatenate(pieces))
            while self._stages.probe_rows:  # They are simulations from the prior like any others.
                yield self._stages.probe_rows.pop(0)

    def successes(self, theta: Array) -> Iterator[tuple[Array, Array]]:
        """Run `theta` in stages of `stage_rows`, yielding the (theta, values) that succeed."""
        while len(theta) and self.remaining:
            rows, theta = theta[: self.stage_rows], theta[self.stage_rows :]
            failures, values = self.failures, self.run(rows)
            rows = rows[: len(values)]
            if self.failures > failures:
                worked = ~np.isnan(values if self._keep_data else values[:, :1]).all(axis=1)
                rows, values = rows[worked], values[worked]
            if len(values):
                yield rows, values

    def split(self, values: Array) -> tuple[Array, Any]:
        """The summaries and the stacked data sets in rows made with `keep_data`.

        Data sets that vary in shape come as a list, with no summaries.
        """
        if self._job.matching.is_ragged:
            return values[:, :0], [
                decode(self._stages.words[int(k)], from_list) for k in values[:, 0]
            ]
        complete = self.complete
        summaries, rows = np.split(values, [values.shape[1] - complete.full_size], axis=1)
        if not self.model.summary:
            summaries = rows[:, complete.observed] if complete.has_gaps else rows
        return summaries, complete.rebuild(rows)

    @property
    def complete(self) -> Description:
        """That of whole simulated data sets, with the observed values, once one has succeeded."""
        if self._engine.complete is None:
            raise InputError("this needs simulated data sets that all have one shape")
        return self._engine.complete

    @property
    def target_shapes(self) -> Shapes | None:
        found = self._setup.summaries
        return None if found is None or found.has_gaps else found.shapes

    @property
    def simulated(self) -> Description | None:
        """That of the simulated data sets, if they were made and all had the same."""
        if self._setup.is_direct or len(self._stages.data) != 1:
            return self.model.description
        return self._engine.complete or next(iter(self._stages.data.values()))

    def learning(self, text: str) -> AbstractContextManager[None]:
        """Within the block, the progress bar shows `text` in place of the rate."""
        return self._stages.bar.showing(text) if self._stages.bar else nullcontext()

    def require_success(self) -> None:
        """Raise unless a simulation has worked: a posterior must never rest on nothing."""
        if not self.simulations:
            raise SimulationError("no simulation finished before the timeout")
        if self.failures == self.simulations:
            cause = self._stages.cause or "NaN or infinity"
            raise SimulationError(f"all {self.simulations:,} simulations failed, with {cause}")

    def require_observed_shape(self) -> None:
        """Raise unless whole simulations are like the observed data, but for hidden parts."""
        assert self.description is not None
        self.complete.without_hidden(self.description).require_match(self.description)

    def record(self, stop_reason: str = "budget") -> Record:
        notes = [*self.data_warnings, *self._warnings]
        if self.failures:
            notes.append(
                f"{self.failures:,} of {self.simulations:,} simulations failed "
                f"({self._stages.cause or 'NaN or infinity'}) and were rejected."
            )
        notes += self._stages.probe.warnings()
        reason = self._cut_short or stop_reason
        counts = self.simulations, self.failures
        store_id = self._stages.journal.store.id if self._stages.journal else None
        return Record(self.method, self.seed, *counts, reason, self.settings, (*notes,), store_id)

    def finish(self, result: Result) -> Result:
        """Return `result` and issue its warnings, or raise `Interrupted` with it.

        A store keeps a posterior or a table for `lf.load`, unless it is one step of a series.
        """
        part = self._series.part
        if self._stages.journal and part and not part.name and hasattr(result, "save"):
            result.save(part.store)
        if self._stop.interrupted:
            raise Interrupted(result)
        if not hasattr(result, "warnings"):  # Bare arrays, as from `predict`.
            for message in self._warnings:
                warn(message)
        return announce(result)

    @property
    def _setup(self) -> Setup:
        return self._engine.setup

    @property
    def _job(self) -> Job:
        return self._engine.setup.job

    @property
    def _stages(self) -> Stages:
        return self._engine.stages

    @property
    def _cut_short(self) -> str | None:
        return self.stopped if self.simulations < self.budget else None

    def _edges(self, rows: int) -> Sequence[int]:
        if not self.model.batched:
            return range(rows + 1)
        # Batches fit the cache, but not so small that a simulator's Python loops dominate.
        known = self._setup.numbers_per_row or next(
            (d.full_size for d in self._stages.data.values()), 0
        )
        numbers = (known or _MOST_NUMBERS_PER_BATCH // 16) + self._job.layout.width
        most = max(_NUMBERS_PER_BATCH // numbers, min(128, _MOST_NUMBERS_PER_BATCH // numbers), 1)
        edges = [0]
        while edges[-1] < rows:
            # They grow with the run, so that a short run still has work for every worker.
            size = min(max((self.simulations + edges[-1]) // 8, _FIRST_BATCH_ROWS), most)
            edges.append(min(edges[-1] + size, rows))
        return edges

    def _draw_probes(self, count: int) -> Array:
        rng = np.random.default_rng(keyed_sequence(self.seed, f"{self.method} probe"))
        return self.model.prior.draw(count, rng)

    def _set_up(self, model: Model) -> None:
        self.seed = self._series.seed
        self.rng = np.random.default_rng(keyed_sequence(self.seed, f"{self.method} sampler"))
        streams = keyed_sequence(self.seed, self.method)
        self._engine = Engine(model, self._observed, streams, self._discrepancy, self._keep_data)

    def _resume(self, journal: Journal) -> None:
        distance = self.settings.get("distance", "some") if self._job.discrepancy else None
        model, observed, dispatcher = self.model, self._data, self._stages.dispatcher
        identity = identify(self._job, model.prior, self.seed, observed, self.target, distance)
        if (data := self._setup.data) and not (self._keep_data or model.summary or distance):
            journal.seen = data.observed
        notes = verify(journal, identity, self._job, self.target, dispatcher, self._revised)
        if notes is None:
            warn(_ONLY_AIM.format(journal.store.name))
            self._resume(journal.neighbour(1))
            return
        self._warnings += notes
        journal.parted = self._warn_of_parting
        if not self.stopped:  # Or else the replay may not have been finished.
            facts = {"method": self.method, "model": model.name, "settings": self.settings}
            journal.begin(identity, **facts, state="running", **self._stages.arrived)
            self._stages.journal = journal

    def _warn_of_parting(self, stage: int) -> None:
        journal, part = self._stages.journal, self._series.part
        if journal and part and not part.name:
            journal.parted = bool
            warn(_PARTED.format(journal.store.name, self.simulations))

    def _close(self, journal: Journal, error: BaseException | None) -> None:
        state = self._cut_short or ("failed" if isinstance(error, Exception) else "finished")
        # A full disk must not hide the error, or the result so far, that is on its way out.
        with suppress(StoreError) if error is not None else nullcontext():
            misshapen = self.model.has_length_summary and len(self._stages.data) == 1
            if misshapen and isinstance(error, InputError):
                journal.forget()  # They only showed that the data have the wrong length.
            journal.commit(state=state, **self._stages.arrived)


def announce(result: Result) -> Result:
    """Issue the warnings that a result holds."""
    for message in getattr(result, "warnings", ()):
        warn(message)
    return result
