"""Spend the budget in rounds, each drawn from what the earlier ones taught."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from likefree.arrays import Array, require_memory
from likefree.running.runner import Runner
from likefree.samplers.infer.conditional import HURRIED, QUICK, THOROUGH, Effort
from likefree.samplers.infer.emulation import emulate, is_worth_emulating
from likefree.samplers.infer.features import Features, choose_features
from likefree.samplers.infer.focus import Focus
from likefree.samplers.infer.learning import LEAST_SIMULATIONS, Fit, learn
from likefree.samplers.infer.neighbourhood import Nearest, at_edges, plain_rows
from likefree.samplers.infer.pool import Pool
from likefree.samplers.infer.proposing import LEVEL_SHARES, SHARES, flatten, has_settled
from likefree.samplers.proposals import Proposal, fit_proposal
from likefree.weighted import normalised

# Past this many simulations, the rest of the budget is one round.
MOST_TO_ADAPT = 40_000
MOST_TO_MATCH = 3  # Features.
MOST_FAILURES_KEPT = 50_000
WAVE = 256
MOST_NUMBERS_PER_STAGE = 2**24


def first_round(budget: int) -> int:
    """From two rounds for 200 simulations to ten for 10,000, in whole waves for 256 workers."""
    size = budget / np.clip(round(2 * np.log2(budget / 100)), 1, 10)
    if size < 900:
        return int(np.ceil(size))
    return WAVE * int(np.clip(round(4 * (size / 1000) ** 0.25), 4, 8))


class Rounds:
    """The state of a run.

    `pool` keeps every simulation, except those of a long last round. `nearest` is the same, or
    else the nearest simulations of all rounds with that one.
    """

    def __init__(self, runner: Runner, focus: Focus) -> None:
        self.runner, self.focus = runner, focus
        dimension = runner.model.prior.dimension
        self.pool = self.nearest = Pool.empty(dimension, 0)
        self.failed = np.empty((0, dimension))
        self.fit: Fit | None = None
        self.observed = runner.target
        self.history: list[dict[str, Any]] = []
        self.stop_reason = "budget"
        self._features: Features | None = None
        self._proposal, self._size = Proposal.prior(dimension), first_round(runner.budget)
        self._drawn, self._lost = 0, False

    @property
    def finished(self) -> bool:
        return not self.runner.remaining or self.stop_reason != "budget"

    def run(self) -> None:
        runner = self.runner
        while not self.finished:
            adapted = self.fit is not None and len(self.pool) > MOST_TO_ADAPT
            last = adapted or runner.remaining < 1.5 * self._size
            self._simulate(runner.remaining if last else self._size)
            self.history.append({"simulations": runner.simulations})
            if len(self.pool) < LEAST_SIMULATIONS:
                self._size *= 2
            elif not self.finished:
                self._aim(self._learn(QUICK))
        runner.require_success()
        if len(self.pool) >= LEAST_SIMULATIONS:
            fit = self._learn(HURRIED if runner.stopped else THOROUGH)
            if self._can_emulate(fit):
                self.fit = emulate(self.pool, fit, runner.rng, lambda: runner.stopped)

    def _learn(self, effort: Effort) -> Fit:
        runner = self.runner
        problem = self.nearest, self.observed, self.focus
        self.fit = learn(*problem, self.fit, effort, runner.rng, lambda: runner.stopped)
        self.history[-1].update(used=self.fit.used, ess=self.fit.estimate.size)
        return self.fit

    def _can_emulate(self, fit: Fit) -> bool:
        """The networks know nothing of failures, or of the steps of a discrete parameter."""
        runner, discrete = self.runner, self.focus.prior.layout.discrete.any()
        if runner.stopped or runner.failures > 0.01 * runner.simulations or discrete:
            return False
        return not fit.extrapolates and is_worth_emulating(fit.estimate, len(self.pool))

    def _aim(self, fit: Fit) -> None:
        """Set the next round's proposal and size."""
        runner, before = self.runner, self._proposal
        # A long run may end in exact matches, whose weights must be even in the tail too.
        matchable = runner.budget > MOST_TO_ADAPT and len(self.observed) <= MOST_TO_MATCH
        level = matchable and at_edges(self.pool.features, self.observed).any()
        mixture = flatten(fit.estimate.mixture, LEVEL_SHARES if level else SHARES)
        self._proposal = Proposal(before.dimension, fit.learned, mixture)
        comparable = before.mixture if np.array_equal(before.fitted, fit.learned) else None
        settled = comparable is not None and has_settled(mixture, comparable, runner.rng)
        late = runner.remaining < runner.simulations
        self._lost = fit.extrapolates and (self._lost or settled or late)
        if self._lost:
            # The result will be plain ABC, so simulate where that needs it.
            count = max(len(self.pool) // 20, LEAST_SIMULATIONS)
            rows = plain_rows(self.pool, self.observed, count, runner.rng)
            weights = normalised(self.pool.log_weights[rows])
            self._proposal = fit_proposal(self.pool.z[rows], weights, runner.rng)
        elif settled:
            self._size *= 2

    def _simulate(self, count: int) -> None:
        long = count >= self.runner.remaining and len(self.pool) + count > 2 * THOROUGH.rows
        kept = Nearest(self.fit.gate if self.fit and long else None, THOROUGH.rows)
        for z, features in self._stages(count):
            kept.add(z, features)
            if kept.is_full_of_ties:
                self.stop_reason = "enough matches"
                break
        if kept.pieces:
            self.nearest = kept.join(self.pool, self._proposal, self._drawn)
            self.pool = self.nearest if kept.radius == np.inf else self.pool

    def _stages(self, count: int) -> Iterator[tuple[Array, Array]]:
        """z and features of the simulations that worked; `_drawn` counts all draws."""
        runner, prior, self._drawn = self.runner, self.runner.model.prior, 0
        busy = min(4 * WAVE, MOST_NUMBERS_PER_STAGE // (len(runner.target) + prior.dimension))
        while count and runner.remaining:
            size = min(count, max(runner.stage_rows, busy))
            places, theta, z = prior.propose(size, lambda n: self._proposal.draw(n, runner.rng))
            values = runner.run(theta)
            if not len(values):
                return
            count -= size
            self._drawn += int(places[len(values) - 1]) + 1
            z, worked = z[: len(values)], ~np.isnan(values[:, 0])
            if not worked.all():
                self.failed = np.vstack([self.failed, z[~worked]])[:MOST_FAILURES_KEPT]
                z, values = z[worked], values[worked]
            if len(z):
                self._features = self._features or self._choose_features(values, z)
                yield z, self._features(values)

    def _choose_features(self, values: Array, z: Array) -> Features:
        runner = self.runner
        shapes = None if runner.model.summary else runner.target_shapes
        needed = z[:, self.focus.needed]
        features = choose_features(values, needed, runner.target, shapes, runner.rng)
        self.observed = features(runner.target[None])[0]
        self.pool = self.nearest = Pool.empty(z.shape[1], len(self.observed))
        rows, columns = min(runner.budget, 4 * THOROUGH.rows), z.shape[1] + len(self.observed)
        require_memory(
            4 * 8 * rows * columns, f"learning from {rows:,} rows of {columns:,} numbers"
        )
        return features
