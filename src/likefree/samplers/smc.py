"""Sequential Monte Carlo ABC.

Each generation simulates from a proposal fitted to the population, and the nearest `particles`
of old and new survive (Lenormand, Jabot and Deffuant, 2013), with all that tie. Summary scales
follow the simulations, and a survivor must lie within every earlier tolerance too (Prangle, 2017).

A survivor's weight is prior / Σₜ nₜ qₜ, over all proposals qₜ and their numbers of draws nₜ
(Owen and Zhou, 2000), so an early draw from the prior does not outweigh all the others. A proposal
is high at the very particles that it was fitted to, and would deflate their weights, most in the
tails. So generations alternate between two folds: each has its own sum, and proposals fitted to the
other. The first generation, from the prior, is shared out between them.
"""

from dataclasses import dataclass, replace
from typing import Any, Unpack, cast

import numpy as np

from likefree.arrays import Array, require_memory, whole_number
from likefree.distances import Distance, Metric, Norm
from likefree.learning import dispersion_between, kth_smallest, residuals
from likefree.model import Model
from likefree.results import Posterior
from likefree.running import DEFAULT_SIMULATIONS, Options
from likefree.samplers.comparing import Comparison, Particles
from likefree.samplers.importance import Stage, simulate_stage
from likefree.samplers.misfit import shape_errors
from likefree.samplers.proposals import Proposal, fit_proposal
from likefree.weighted import Weighted, normalised

_LEAST_PARTICLES_TO_FIT = 50
_LEAST_SHARE_INSIDE = 0.1
# A fold is half of the population, and one Gaussian cannot follow a funnel-shaped posterior.
_EARLY_COMPONENTS = 4
_MOST_ROWS_TO_REGRESS = 2000


def smc(
    model: Model,
    observed: Any,
    *,
    simulations: int = DEFAULT_SIMULATIONS,
    particles: int = 1000,
    tolerance: float | None = None,
    generations: int | None = None,
    distance: Distance = "scaled",
    **options: Unpack[Options],
) -> Posterior:
    """Shrink the tolerance until it is `tolerance`, or `generations` or the budget end.

    With a `tolerance`, summary scales stay those of the prior, so that it means what it does in
    `rejection`. A budget under four times `particles` keeps a quarter of its simulations.
    """
    settings = {"particles": particles, "tolerance": tolerance, "generations": generations}
    run = Comparison("smc", model, observed, distance, simulations, settings, options)
    size = _affordable(whole_number(particles, "particles", 2), run.runner.budget)
    last = None if generations is None else whole_number(generations, "generations")
    with run.runner as runner:
        state = init(run, size)
        while not finished(state, run) and len(state.history) != last:
            state = step(state, run)
        return runner.finish(posterior(state, run, "generations" if runner.remaining else "budget"))


@dataclass(frozen=True)
class Population(Particles):
    z: Array
    fold: Array
    log_proposed: Array  # log(Σₜ nₜ qₜ / prior), over the proposals of its fold; NaN if new

    @classmethod
    def of(cls, stage: Stage, metric: Metric, fold: Array | int) -> "Population":
        folds, unknown = np.full(len(stage.z), fold), np.full(len(stage.z), np.nan)
        return cls(stage.theta, stage.values, metric(stage.values), stage.z, folds, unknown)

    @property
    def weights(self) -> Array:
        """Each fold alone is a weighted sample of the posterior, and counts by its size."""
        return normalised(np.log(np.bincount(self.fold)[self.fold]) - self.log_proposed)


@dataclass(frozen=True)
class State:
    """A run between two generations.

    Attributes:
        size, count: The particles to keep, and the simulations of the next generation.
        proposals: The fold, log nₜ and qₜ of each so far.
        earlier: The metrics before this one, latest first, each with its last tolerance.
        spreads: The standard deviations of z in each generation.
    """

    size: int
    count: int
    population: Population
    proposals: tuple[tuple[int, float, Proposal], ...]
    metric: Metric
    tolerance: float = np.inf
    earlier: tuple[tuple[Metric, float], ...] = ()
    spreads: tuple[Array, ...] = ()
    history: tuple[dict[str, Any], ...] = ()


def init(run: Comparison, size: int) -> State:
    """The first generation: draws from the prior, until some succeed."""
    runner, prior = run.runner, run.runner.model.prior
    row_bytes = 8 * (2 * prior.layout.width + len(runner.target) + 3)
    require_memory(8 * size * row_bytes, f"a population of {size:,} particles")
    proposal, count, drawn = Proposal.prior(prior.dimension), 2 * size, 0
    while not len((stage := simulate_stage(runner, proposal, count)).z) and runner.remaining:
        count, drawn = _next_count(size, count, 0, runner.stage_rows), drawn + stage.drawn
    runner.require_success()
    metric = run.metric(stage.values)
    population = Population.of(stage, metric, np.flatnonzero(stage.worked) % 2)
    proposals = tuple((fold, np.log((drawn + stage.drawn) / 2), proposal) for fold in (0, 1))
    return _select(State(size, count, population, proposals, metric), run, stage)


def step(state: State, run: Comparison) -> State:
    """One more generation."""
    fold, old = len(state.history) % 2, state.population
    proposal = next_proposal(state, run.runner.rng, fold)
    inside = stage = simulate_stage(run.runner, proposal, state.count)
    if not stage.drawn:
        return state
    regions = ((state.metric, state.tolerance), *state.earlier)
    for metric, tolerance in regions:
        inside = inside.select(metric(inside.values) <= tolerance)
    if (metric := _next_metric(state, run, stage)) is not state.metric:
        state = replace(state, metric=metric, tolerance=np.inf, earlier=regions)
        old = replace(old, distances=metric(old.values))
    log_drawn = np.log(stage.drawn)
    term = np.where(old.fold == fold, log_drawn + proposal.log_ratio(old.z), -np.inf)
    old = replace(old, log_proposed=np.logaddexp(old.log_proposed, term))
    population = Population.joined(old, Population.of(inside, metric, fold))
    proposals = (*state.proposals, (fold, log_drawn, proposal))
    return _select(replace(state, population=population, proposals=proposals), run, stage)


def finished(state: State, run: Comparison) -> bool:
    return not run.runner.remaining or _reached_goal(state, run)


def posterior(state: State, run: Comparison, stop_reason: str) -> Posterior:
    warnings, missed_goal = [], run.goal is not None and state.tolerance > run.goal
    if _reached_goal(state, run):
        stop_reason = "tolerance"
    elif stop_reason == "budget" and not missed_goal and _narrowing(state):
        warnings.append(
            "The population was still narrowing when the run ended, so this posterior may be "
            "far too wide; use more simulations, fewer particles, or lf.infer."
        )
    details: dict[str, Any] = {"tolerance": state.tolerance, "history": state.history}
    population, weights = state.population, state.population.weights
    # Proposals depend on the earlier draws, which adds error that the weights do not show.
    dispersions = dispersion_between(population.z, weights, population.fold == 0)
    details["shape_errors"] = shape_errors(run.runner.model.prior, dispersions)
    return run.posterior(population, weights, stop_reason, *warnings, **details)


def next_proposal(state: State, rng: np.random.Generator, fold: int | None = None) -> Proposal:
    """Fitted to the particles outside `fold`, if they are enough."""
    population = state.population
    outside, weights = population.fold != fold, population.weights
    rows = np.flatnonzero(outside | (outside.sum() < _LEAST_PARTICLES_TO_FIT))
    tied = population.distances[rows] >= state.tolerance
    if fold is not None and 0 < (~tied).mean() < _LEAST_SHARE_INSIDE:
        # Ties at the tolerance would hold the proposal where it is, so they get half the weight.
        inside = rows[~tied]
        edge = rng.permutation(rows[tied])[: max(len(inside), 10)]
        for group in (inside, edge):
            weights[group] /= weights[group].sum()
        rows = np.concatenate([inside, edge])
    shares = weights[rows] / weights[rows].sum()
    return fit_proposal(population.z[rows], shares, rng, _EARLY_COMPONENTS)


def _select(state: State, run: Comparison, stage: Stage) -> State:
    """Shrink the tolerance to hold `size` particles, and weight the new ones among them."""
    runner, pool, tolerance = run.runner, state.population, state.tolerance
    # A run cut short keeps as many as if that had been its budget, or it would keep the prior.
    size = _affordable(state.size, runner.simulations) if runner.stopped else state.size
    if len(pool) >= size or not runner.remaining:  # Or else failures have left room for more.
        tolerance = kth_smallest(pool.distances, size)
    tolerance = tolerance if run.goal is None else max(tolerance, run.goal)
    pool = pool[pool.distances <= tolerance]
    new = np.isnan(pool.log_proposed)
    for fold in (0, 1):
        rows = new & (pool.fold == fold)
        terms = [log_n + q.log_ratio(pool.z[rows]) for f, log_n, q in state.proposals if f == fold]
        pool.log_proposed[rows] = np.logaddexp.reduce(terms, axis=0)
    sample, accepted = Weighted(pool.z, pool.weights), int(new.sum())
    entry = {"simulations": runner.simulations, "tolerance": tolerance, "accepted": accepted}
    entry |= {"acceptance": accepted / max(len(stage.z), 1), "ess": sample.ess}
    count = _next_count(state.size, state.count, accepted / len(stage.worked), runner.stage_rows)
    state = replace(state, count=count, population=pool, tolerance=tolerance)
    return replace(state, spreads=(*state.spreads, sample.std()), history=(*state.history, entry))


def _affordable(particles: int, simulations: int) -> int:
    return min(particles, max(simulations // 4, 2))


def _next_count(size: int, count: int, rate: float, most: int) -> int:
    """As the acceptance `rate` falls, generations grow so that each still renews the population."""
    return max(2 * size, int(min(0.5 * size / rate if rate else np.inf, 2 * count, most)))


def _reached_goal(state: State, run: Comparison) -> bool:
    """Without a goal, a full population of exact matches leaves nothing to improve."""
    met = state.tolerance == 0 if run.goal is None else state.tolerance <= run.goal
    return met and len(state.population) >= state.size


def _narrowing(state: State) -> bool:
    """Whether the last three generations cut some spread by a third, beyond noise."""
    earlier = state.spreads[-4:][0] if len(state.spreads) > 1 else 1.0  # The prior's.
    noise = 5 / np.sqrt(state.history[-1]["ess"])
    return bool((earlier > (1 + max(0.5, noise)) * state.spreads[-1]).any())


def _next_metric(state: State, run: Comparison, stage: Stage) -> Metric:
    adapts = run.goal is None and run.measure.name in ("scaled", "mahalanobis")
    if not adapts or len(stage.z) <= max(state.size, stage.values.shape[1]):
        return state.metric
    current, norm = cast(Norm, state.metric), cast(Norm, run.metric(stage.values))
    if run.measure.name == "scaled":
        shares = _noise_shares(stage.values / norm.scales, stage.z)
        norm = replace(norm, scales=norm.scales * shares)
    # Only relative scales adapt, so that tolerances compare between generations.
    return replace(norm, scales=norm.scales * np.exp(current.log_unit - norm.log_unit))


def _noise_shares(summaries: Array, z: Array) -> Array:
    """The share of each summary's spread that a regression on the parameters leaves.

    Scaling by it spends the selection on the summaries that can still narrow the parameters.
    Otherwise a dozen that have reached their noise stall the others under a wide prior.
    """
    summaries, z = summaries[:_MOST_ROWS_TO_REGRESS], z[:_MOST_ROWS_TO_REGRESS]
    if len(z) < 5 * z.shape[1]:
        return np.ones(summaries.shape[1])
    responses = np.arcsinh(summaries - np.median(summaries, axis=0))
    shares = (residuals(responses, z).std(axis=0) + 1e-12) / (responses.std(axis=0) + 1e-12)
    return np.asarray(np.maximum(shares, 0.1))
