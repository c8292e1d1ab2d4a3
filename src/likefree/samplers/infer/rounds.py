"""Spend the budget in rounds, each drawn from what the earlier ones taught."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from likefree.arrays import Array
from likefree.running.runner import Runner
from likefree.samplers.infer.conditional import QUICK, THOROUGH
from likefree.samplers.infer.emulation import emulate, is_worth_emulating
from likefree.samplers.infer.features import Features, choose_features
from likefree.samplers.infer.focus import Focus
from likefree.samplers.infer.learning import LEAST_SIMULATIONS, Fit, learn
from likefree.samplers.infer.neighbourhood import plain_order
from likefree.samplers.infer.pool import Pool
from likefree.samplers.infer.proposing import flatten, has_settled
from likefree.samplers.proposals import Proposal, fit_proposal
from likefree.weighted import normalised

# Past this many simulations, the rest of the budget is one round and only its nearest are kept.
MOST_TO_ADAPT = 40_000
MOST_FAILURES_KEPT = 50_000


def first_round(budget: int) -> int:
    """From two rounds for 200 simulations to ten for 10,000, in whole waves for 256 workers."""
    size = budget / np.clip(round(2 * np.log2(budget / 100)), 1, 10)
    if size < 900:
        return int(np.ceil(size))
    return 256 * int(np.clip(round(4 * (size / 1000) ** 0.25), 4, 8))


class Rounds:
    """The state of a run. `pool` keeps every simulation; a long last round goes to `nearest`."""

    def __init__(self, runner: Runner, focus: Focus) -> None:
        self.runner, self.focus = runner, focus
        dimension = runner.model.prior.dimension
        self.pool = self.nearest = Pool.empty(dimension, 0)
        self.failed = np.empty((0, dimension))
        self.fit: Fit | None = None
        self.features: Features | None = None
        self.observed = runner.target
        self.history: list[dict[str, Any]] = []
        self._proposal, self._size = Proposal.prior(dimension), first_round(runner.budget)
        self._drawn, self._lost = 0, False

    def run(self) -> None:
        runner = self.runner
        while runner.remaining:
            adapted = self.fit is not None and len(self.pool) > MOST_TO_ADAPT
            last = adapted or runner.remaining < 1.5 * self._size
            self._simulate(runner.remaining if last else self._size, self._proposal)
            self.history.append({"simulations": runner.simulations})
            if len(self.pool) < LEAST_SIMULATIONS:
                self._size *= 2
                continue
            fit = self._learn()
            if runner.remaining:
                self._aim(fit)
        runner.require_success()
        if self.fit is not None and self._can_emulate(self.fit):
            self.fit = emulate(self.pool, self.fit, runner.rng, lambda: runner.stopped)

    def _can_emulate(self, fit: Fit) -> bool:
        """The networks know nothing of failures, or of the steps of a discrete parameter."""
        runner = self.runner
        smooth = (
            runner.failures < 0.01 * runner.simulations
            and not self.focus.prior.layout.discrete.any()
        )
        free = not (runner.stopped or fit.extrapolates)
        return smooth and free and is_worth_emulating(fit.estimate, len(self.pool))

    def _aim(self, fit: Fit) -> None:
        """Set the next round's proposal and size."""
        runner, before = self.runner, self._proposal
        mixture = flatten(fit.estimate.mixture)
        self._proposal = Proposal(before.dimension, fit.learned, mixture)
        comparable = np.array_equal(before.fitted, fit.learned) and before.mixture
        settled = comparable and has_settled(mixture, comparable, runner.rng)
        self._lost = fit.extrapolates and bool(
            self._lost or settled or runner.remaining < runner.simulations
        )
        if self._lost:
            # The result will be plain ABC, so simulate where that needs it.
            rows = plain_order(self.pool, self.observed, runner.rng)[
                : max(len(self.pool) // 20, 40)
            ]
            weights = normalised(self.pool.log_weights[rows])
            self._proposal = fit_proposal(self.pool.z[rows], weights, runner.rng)
        elif settled:
            self._size *= 2

    def _learn(self) -> Fit:
        runner = self.runner
        effort = QUICK if runner.simulations < runner.budget else THOROUGH
        self.fit = learn(
            self.nearest,
            self.observed,
            self.focus,
            self.fit,
            effort,
            runner.rng,
            lambda: runner.stopped,
        )
        self.history[-1].update(used=self.fit.used, ess=self.fit.estimate.size)
        return self.fit

    def _simulate(self, count: int, proposal: Proposal) -> None:
        gate = self.fit.gate if self.fit and len(self.pool) + count > 2 * THOROUGH.rows else None
        pieces: list[tuple[Array, Array, Array]] = []
        radius = np.inf
        for z, features in self._stages(count, proposal):
            distances = gate.distances(features) if gate else np.zeros(len(z))
            pieces.append(_rows((z, features, distances), distances <= radius))
            if gate and sum(len(piece[0]) for piece in pieces) > 2 * THOROUGH.rows:
                joined = _join(pieces)
                radius = np.partition(joined[2], THOROUGH.rows)[THOROUGH.rows]
                pieces = [_rows(joined, joined[2] <= radius)]
                if len(pieces[0][0]) > 1.5 * THOROUGH.rows:  # Ties: no more are needed.
                    radius = np.nextafter(radius, 0)
        if not pieces:
            return
        z, features, _ = _join(pieces)
        if gate is None or radius == np.inf:
            self.pool = self.nearest = self.pool.add(z, features, proposal, self._drawn)
        else:
            near = self.pool.select(np.flatnonzero(gate.distances(self.pool.features) <= radius))
            self.nearest = near.add(z, features, proposal, self._drawn)

    def _stages(self, count: int, proposal: Proposal) -> Iterator[tuple[Array, Array]]:
        """z and features of the simulations that worked; `_drawn` counts all draws."""
        runner, self._drawn = self.runner, 0
        while count and runner.remaining:
            size = min(count, runner.stage_rows)
            places, theta, z = runner.model.prior.propose(
                size, lambda n: proposal.draw(n, runner.rng)
            )
            values = runner.run(theta)
            if not len(values):
                break
            count -= size
            z, worked = z[: len(values)], ~np.isnan(values[:, 0])
            if not worked.all():
                self.failed = np.vstack([self.failed, z[~worked]])[:MOST_FAILURES_KEPT]
                z, values = z[worked], values[worked]
            if self.features is None and len(z):
                self._choose_features(values, z)
            self._drawn += int(places[len(worked) - 1]) + 1
            if self.features and len(z):
                yield z, self.features(values)

    def _choose_features(self, values: Array, z: Array) -> None:
        runner = self.runner
        shapes = None if runner.model.summary else runner.target_shapes
        needed = z[:, self.focus.needed]
        self.features = choose_features(values, needed, runner.target, shapes, runner.rng)
        self.observed = self.features(runner.target[None])[0]
        self.pool = self.nearest = Pool.empty(z.shape[1], len(self.observed))


def _rows(arrays: tuple[Array, Array, Array], rows: Array) -> tuple[Array, Array, Array]:
    return arrays if rows.all() else (arrays[0][rows], arrays[1][rows], arrays[2][rows])


def _join(pieces: list[tuple[Array, Array, Array]]) -> tuple[Array, Array, Array]:
    z, features, distances = (np.concatenate(parts) for parts in zip(*pieces, strict=True))
    return z, features, distances
