"""Spend the budget in rounds, each drawn from what the earlier ones taught."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from likefree.arrays import Array
from likefree.learning import LEAST_PAIRS, QUICK, THOROUGH, Effort, LocalFit, Mixture, fit_locally
from likefree.running import Runner
from likefree.samplers.importance import Pool, Stage
from likefree.samplers.infer import neighbours
from likefree.samplers.infer.focus import Focus
from likefree.samplers.infer.judging import Verdict
from likefree.samplers.infer.observing import Observer
from likefree.samplers.infer.supply import Supply
from likefree.samplers.infer.surrogate import Surrogate
from likefree.samplers.proposals import Proposal, fit_proposal, tempered_proposal
from likefree.weighted import normalised

# Past this many simulations, the rest of the budget is one round.
_MOST_TO_ADAPT = 40_000
_WAVE = 256

Simulate = Callable[[Proposal, int], Iterator[Stage]]


@dataclass(frozen=True)
class State:
    """A run between two rounds.

    Attributes:
        target: The observed features, which are the observer's until scores replace them.
        pool: Every simulation, except those of a long last round.
        nearest: The same, or else the nearest simulations of all rounds with that one.
        fit: The latest estimate, for the coordinates `learned` of z.
        proposal, size: Those of the latest round.
        lost: The rounds have failed to reach the observed data.
        earlier: For each fit so far, how many simulations it had, its coordinates and its density.
        verdict: On a learned likelihood, whose draws may share the posterior with `fit`.
        last_round: Its simulations with their data sets, if a likelihood guided it.
        surrogate: That likelihood.
    """

    observer: Observer
    target: Array
    pool: Pool
    nearest: Pool
    learned: Array
    proposal: Proposal
    size: int = 0
    fit: LocalFit | None = None
    lost: bool = False
    history: tuple[dict[str, Any], ...] = ()
    earlier: tuple[tuple[int, Array, Mixture], ...] = ()
    verdict: Verdict | None = None
    last_round: Stage | None = None
    surrogate: Surrogate | None = None
    warnings: tuple[str, ...] = ()

    @classmethod
    def of(cls, pool: Pool, observer: Observer, focus: Focus, size: int = 0) -> "State":
        prior = Proposal.prior(pool.z.shape[1])
        return cls(observer, observer.target, pool, pool, focus.always, prior, size)

    def without(self, outliers: tuple[int, ...], raw: Pool, focus: Focus) -> "State":
        """A fresh start from the data sets `raw`, with these places of them set aside."""
        observer = self.observer.without(outliers, raw.features, raw.z[:, focus.needed])
        pool = replace(raw, features=observer.features(raw.features))
        return replace(State.of(pool, observer, focus), history=self.history)


def round_size(budget: int) -> int:
    """From two rounds for 200 simulations to ten for 10,000, in whole waves for 256 workers."""
    size = budget / np.clip(round(2 * np.log2(budget / 100)), 1, 10)
    if size < 900:
        return int(np.ceil(size))
    return _WAVE * int(np.clip(round(4 * (size / 1000) ** 0.25), 4, 8))


def step(state: State, focus: Focus, supply: Supply, simulate: Simulate, end: int) -> State:
    """Learn from the rounds so far, and simulate another, of a run that ends at `end` calls."""
    runner = supply.runner
    if len(state.pool) < LEAST_PAIRS:
        state = replace(state, size=2 * state.size)
    else:
        state = _aim(learn(state, focus, QUICK, runner.rng, lambda: runner.stopped), runner)
    left = end - supply.simulations
    adapted = state.fit is not None and len(state.pool) > _MOST_TO_ADAPT
    count = left if adapted or left < 1.5 * state.size else state.size
    if supply.held and not adapted:  # New simulations wait for all that the held ones teach.
        count = min(count, supply.held)
    stages = simulate(state.proposal, count)
    if state.fit is None or count < left or len(state.pool) + count <= 2 * THOROUGH.rows:
        return add_round(state, Stage.joined(stages), supply.simulations)
    stage, radius = neighbours.nearest_of(stages, state.fit.neighbourhood, THOROUGH.rows)
    if radius == np.inf:
        return add_round(state, stage, supply.simulations)
    # The earlier rounds must pass the same test.
    within = np.flatnonzero(state.fit.neighbourhood.distances(state.pool.features) <= radius)
    added = add_round(replace(state, pool=state.pool.select(within)), stage, supply.simulations)
    return replace(added, pool=state.pool)


def add_round(state: State, stage: Stage, simulations: int) -> State:
    proposal = stage.proposal
    pool = state.pool.add(stage, proposal)
    history = (*state.history, {"simulations": simulations})
    return replace(state, pool=pool, nearest=pool, proposal=proposal, history=history)


def learn(
    state: State,
    focus: Focus,
    effort: Effort,
    rng: np.random.Generator,
    stopped: Callable[[], object] = bool,
) -> State:
    """Fit p(z | data) at the observed data, from the simulations that the last fit finds near."""
    pool, target = state.nearest, state.target

    def informed(features: Array, z: Array) -> Array:
        return focus.widen(state.learned, features, z)

    last = state.fit.neighbourhood if state.fit else None
    rows = neighbours.rows_to_learn_from(pool, target, last, informed, effort, rng)
    features, z = pool.features[rows], pool.z[rows]
    learned = informed(features, z)
    z = (focus.centre_discrete(z, rng) if effort.final else z)[:, learned]
    fit = fit_locally(z, features, pool.log_weights[rows], target, pool.drawn, effort, rng, stopped)
    fit = replace(fit, test_rows=rows[fit.test_rows])
    noted = (entry | {"used": fit.used, "ess": fit.size} for entry in state.history[-1:])
    earlier = (*state.earlier, (state.pool.drawn, learned, fit.mixture))
    history = (*state.history[:-1], *noted)
    return replace(state, fit=fit, learned=learned, history=history, earlier=earlier)


def _aim(state: State, runner: Runner) -> State:
    """Set the next round's proposal and size."""
    pool, fit, rng = state.pool, state.fit, runner.rng
    assert fit is not None
    proposal = tempered_proposal(fit.mixture, state.learned, pool.z.shape[1])
    settled = proposal.resembles(state.proposal, rng)
    late = runner.remaining < runner.simulations
    if not (fit.extrapolates and (state.lost or settled or late)):
        return replace(
            state, proposal=proposal, size=state.size * (2 if settled else 1), lost=False
        )
    # The result will be plain ABC, so simulate where that needs it.
    rows = neighbours.plain_rows(pool, state.target, len(pool) // 20)
    proposal = fit_proposal(pool.z[rows], normalised(pool.log_weights[rows]), rng)
    return replace(state, proposal=proposal, lost=True)
