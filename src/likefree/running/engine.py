"""A model that is set up to simulate, and set up again if its outputs were wrongly guessed."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, TypeVar

import numpy as np

from likefree.arrays import Array
from likefree.description import Description
from likefree.errors import SimulationError
from likefree.model import Model
from likefree.outputs import Outputs
from likefree.running.dispatch import Dispatcher
from likefree.running.job import Task
from likefree.running.journal import Journal
from likefree.running.matching import BadOutput, Revised
from likefree.running.setup import UNOBSERVED, Discrepancy, Setup, with_categories
from likefree.running.stages import Stages
from likefree.running.stopping import Stop
from likefree.running.workers import open_pool

Result = TypeVar("Result")

_MOST_REVISIONS = 50
_TO_SETTLE = 20


class Engine:
    """`complete` describes whole simulated data sets, once the engine `has_rows` that succeeded."""

    model: Model
    setup: Setup
    stages: Stages
    complete: Description | None
    has_rows: bool

    def __init__(
        self,
        model: Model,
        observed: Any,
        seed: np.random.SeedSequence,
        discrepancy: Discrepancy | None = None,
        keep_data: bool = False,
    ) -> None:
        self._observed, self._revisions = observed, 0
        self._arguments = observed, seed.generate_state(2, np.uint64), discrepancy, keep_data
        self._pool = ExitStack()
        self.prepare(model)

    def prepare(self, model: Model, outputs: Outputs | None = None) -> None:
        """Set up for this model, with any `outputs` that its simulator was found to have."""
        if outputs is not None:
            observed = None if self._observed is UNOBSERVED else self._observed
            model = model.with_outputs(outputs, observed)
        self.model, self.setup = model, Setup.of(model, *self._arguments)
        self.stages, self.complete, self.has_rows = self.setup.stages(), None, False

    def start(self, workers: Any, stop: Stop) -> None:
        self._workers = workers
        pool = open_pool(workers, self.setup.job, self.model.threadsafe)
        if pool is not None:
            self._pool.callback(pool.close)
        self.stages.dispatcher = Dispatcher(self.setup.job, pool, stop)

    def start_over(self) -> None:
        """Forget the stages that were run."""
        old = self.stages
        self.stages, self.complete, self.has_rows = self.setup.stages(), None, False
        self.stages.dispatcher, self.stages.bar = old.dispatcher, old.bar
        self.stages.journal = old.journal

    def close(self) -> None:
        self._pool.close()

    def revising(
        self, attempt: Callable[[], Result], resume: Callable[[Journal], object] = bool
    ) -> Result:
        """Attempt it again for as long as simulations teach something new about their outputs.

        A store's rows are then of no use, so its journal is emptied and given to `resume`.
        """
        while not self.has_rows:
            try:
                return attempt()
            except Revised as news:
                self._revisions += 1
                unchanged = news.outputs == self.setup.job.expected.outputs
                if self._revisions > _MOST_REVISIONS or unchanged:
                    raise BadOutput(str(news)) from None
                old, outputs = self.stages, news.outputs
            self.close()
            self.prepare(self.model, outputs)
            self.start(self._workers, old.dispatcher.stop)
            self.stages.bar, self.stages.cause = old.bar, old.cause
            self.stages.count(old.simulations, old.failures)
            if old.journal:
                old.journal.forget()
                resume(old.journal)
        return attempt()

    def take_in(self, values: Array) -> None:
        """Learn from a stage's rows what whole data sets are like, and give their text codes."""
        stages, job = self.stages, self.setup.job
        if not self.has_rows and not np.isnan(values).all():
            self.has_rows = True
            self.setup.require_outcomes(values)
            self._take_in_example()
        if stages.words and self.complete and (job.keep_data or not job.summary):
            for rows in (values, *(rows for _, rows in stages.probe_rows)):
                whole = rows[:, rows.shape[1] - self.complete.full_size :]
                self.complete = with_categories(self.complete, whole, stages.words)

    def _take_in_example(self) -> None:
        stages, observed = self.stages, self.setup.data
        if observed and self.model.has_length_summary and len(stages.data) == 1:
            next(iter(stages.data.values())).require_match(observed)
        if stages.example is not None and not self.setup.is_direct:
            alike = len(stages.data) == 1
            self.complete = self.setup.described(stages.example, stages.outputs, alike)
            if observed is None and self.complete.outputs != self.model.outputs:
                self.model = self.model.with_outputs(self.complete.outputs)


def settled(model: Model, observed: Any) -> Model:
    """The model with its simulator's outputs, if the observed data cannot be read without them.

    That takes a few simulations, and is for a caller that has no run of its own to learn from.
    """
    if not model.is_unsettled_by(observed):
        return model
    engine, rng = Engine(model, observed, np.random.SeedSequence(0)), np.random.default_rng(0)
    engine.start(1, Stop(None))

    def simulate(task: Task) -> None:
        engine.take_in(engine.stages.run(task))

    with suppress(SimulationError):  # A model with a likelihood need not simulate at all.
        for number, theta in enumerate(model.prior.draw(_TO_SETTLE, rng)):
            engine.revising(partial(simulate, Task(number, 0, range(2), theta[None])))
            if engine.has_rows:
                break
    return engine.model
