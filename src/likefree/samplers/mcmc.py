"""ABC-MCMC (Marjoram, Molitor, Plagnol and Tavaré, 2003), as many chains in step.

A proposal is first put to the Metropolis–Hastings test of the prior. Only if it passes is it
simulated, and the chain moves if the simulation falls within the tolerance. A short SMC run
finds the starts, the tolerance and the proposals, which then stay fixed. Steps alternate between
a random walk and independent draws, which let a chain cross between modes and leave a tail.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Unpack

import numpy as np

from likefree.arrays import Array, whole_number
from likefree.distances import Distance, Metric
from likefree.learning import fit_mixture
from likefree.model import Model
from likefree.results import Posterior
from likefree.running import DEFAULT_SIMULATIONS, Options, Runner
from likefree.samplers import smc
from likefree.samplers.comparing import Comparison, Particles
from likefree.samplers.convergence import rhat_and_ess
from likefree.samplers.proposals import Proposal
from likefree.weighted import Weighted, systematic_indices

_MOST_WARM_UP_SHARE = 0.5
_WARM_UP_PARTICLES = 500
_SIMULATIONS_PER_CHAIN = 2000
_MOST_CHAINS = 256
# The tolerance stops shrinking once a chain can expect no more than this many matches.
_MATCHES_PER_CHAIN = 200
_LEAST_STARTS = 20
_MOST_TRACE_STEPS = 500
_DRAWS_AHEAD = 2**13
_WORST_RHAT = 1.1


def mcmc(
    model: Model,
    observed: Any,
    *,
    simulations: int = DEFAULT_SIMULATIONS,
    tolerance: float | None = None,
    chains: int | None = None,
    distance: Distance = "scaled",
    **options: Unpack[Options],
) -> Posterior:
    """Run `chains` chains: by default one for each 2000 simulations, from 4 to 256.

    `posterior.diagnostics` holds "acceptance", "rhat" and "ess" by column, and "stuck_chains".
    """
    settings = {"tolerance": tolerance, "chains": chains}
    run = Comparison("mcmc", model, observed, distance, simulations, settings, options)
    budget = run.runner.budget
    if chains is None:
        chains = min(max(budget // _SIMULATIONS_PER_CHAIN, 4), _MOST_CHAINS)
    count = whole_number(chains, "chains")
    with run.runner as runner:
        warm_up, tolerance = _warm_up(run, count)
        if runner.remaining < 4 * count:
            return runner.finish(smc.posterior(warm_up, run, "budget"))
        kernel, state, starts = init(warm_up, tolerance, count, runner.rng)
        path = [starts]
        while runner.remaining:
            state, moves = step(state, kernel, runner)
            if moves is not None:
                path.append(moves)
        details = {"tolerance": tolerance, "history": warm_up.history}
        return runner.finish(_posterior(run, Moves.joined(*path), count, state.steps, **details))


class Kernel(NamedTuple):
    """What stays fixed. `root` is that of the walk's covariance, in the proposal's coordinates."""

    metric: Metric
    tolerance: float
    proposal: Proposal
    root: Array


class State(NamedTuple):
    """Each chain's z and log(proposal / prior), and the same for independent draws made ahead."""

    z: Array
    log_ratios: Array
    ahead: tuple[Array, Array]
    steps: int


@dataclass(frozen=True)
class Moves(Particles):
    """Accepted simulations, with the chain that moved to each and the step at which it did."""

    chains: Array
    steps: Array


def init(
    warm_up: smc.State, tolerance: float, chains: int, rng: np.random.Generator
) -> tuple[Kernel, State, Moves]:
    """Fit the proposals to a population, and start the chains at some of its particles."""
    population, proposal = warm_up.population, smc.next_proposal(warm_up, rng)
    weights, root = population.weights, np.empty((0, 0))
    if dimension := len(proposal.fitted):
        whole = fit_mixture(Weighted(population.z[:, proposal.fitted], weights), 1, rng)
        root = np.linalg.cholesky(whole.covariances[0] * min(2, 2.4**2 / dimension)).T
    at = population[systematic_indices(weights * (population.distances <= tolerance), chains, rng)]
    state = State(at.z, proposal.log_ratio(at.z), (np.empty(0), np.empty(0)), 0)
    starts = Moves(at.theta, at.values, at.distances, np.arange(chains), np.zeros(chains, int))
    return Kernel(warm_up.metric, tolerance, proposal, root), state, starts


def step(state: State, kernel: Kernel, runner: Runner) -> tuple[State, Moves | None]:
    """Advance every chain, or none if the budget runs out first."""
    (z, log_ratios, ahead, steps), count = state, len(state.z)
    rng, prior, proposal = runner.rng, runner.model.prior, kernel.proposal
    if walking := steps % 2:
        # Coordinates that the data say nothing about are drawn anew from the prior.
        fitted = proposal.fitted if len(proposal.fitted) < z.shape[1] else slice(None)
        new, here = rng.standard_normal(z.shape), z[:, fitted]
        new[:, fitted] = there = here + new[:, fitted] @ kernel.root
        log_odds = 0.5 * np.vecdot(here - there, here + there)
    else:
        if not len(ahead[0]):
            draws = proposal.draw((_DRAWS_AHEAD // count + 1) * count, rng)
            ahead = draws, proposal.log_ratio(draws)
        new, new_ratios = ahead[0][-count:], ahead[1][-count:]
        log_odds, ahead = log_ratios - new_ratios, (ahead[0][:-count], ahead[1][:-count])
    chains = (log_odds + rng.standard_exponential(count) > 0).nonzero()[0]
    theta = prior.from_normal(new.take(chains, 0))
    if prior.where is not None:
        allowed = prior.allows(theta)
        chains, theta = chains[allowed], theta[allowed]
    values = runner.run(theta)
    if len(values) < len(theta):
        return state, None
    if runner.failures:
        worked = ~np.isnan(values[:, 0])
        chains, theta, values = chains[worked], theta[worked], values[worked]
    distances = kernel.metric(values)
    if not len(rows := (distances <= kernel.tolerance).nonzero()[0]):
        return State(z, log_ratios, ahead, steps + 1), None
    z, log_ratios, moved = z.copy(), log_ratios.copy(), chains[rows]
    z[moved] = new = new.take(moved, 0)
    log_ratios[moved] = proposal.log_ratio(new) if walking else new_ratios[moved]
    when = np.full(len(rows), steps + 1)
    moves = Moves(theta.take(rows, 0), values.take(rows, 0), distances[rows], moved, when)
    return State(z, log_ratios, ahead, steps + 1), moves


def _warm_up(run: Comparison, chains: int) -> tuple[smc.State, float]:
    """The tolerance is the goal if there are starts within it, or else one at which chains mix."""
    runner, goal, mixing = run.runner, run.goal, None
    state = smc.init(run, min(_WARM_UP_PARTICLES, max(runner.budget // 20, 2)))
    while not smc.finished(state, run) and runner.simulations < _MOST_WARM_UP_SHARE * runner.budget:
        state = smc.step(state, run)
        matches = state.history[-1]["acceptance"] * runner.remaining / chains
        if mixing is None and len(state.history) > 2 and matches < _MATCHES_PER_CHAIN:
            mixing = state.tolerance
            if goal is None:
                break
    distances = state.population.distances
    if goal is not None and (distances <= goal).sum() >= min(_LEAST_STARTS, len(distances)):
        return state, float(goal)
    return state, float(mixing if mixing is not None and mixing < np.inf else distances.max())


def _posterior(run: Comparison, moves: Moves, chains: int, steps: int, **details: Any) -> Posterior:
    """Each state once, weighted by the number of steps for which its chain held it."""
    length, labels = steps + 1, run.runner.model.prior.layout.labels
    times = moves.chains * length + moves.steps
    order = np.argsort(times)
    moves, times = moves[order], times[order]
    holds = np.diff(times, append=chains * length)
    seen = np.linspace(0, steps, min(length, _MOST_TRACE_STEPS)).astype(int)
    trace = np.searchsorted(times, np.arange(chains)[:, None] * length + seen, "right") - 1
    rhats, sizes = np.array([rhat_and_ess(column[trace]) for column in moves.theta.T]).T.tolist()
    stuck = np.unique(moves.chains[holds > length / 2]).tolist()
    rhat, acceptance = max(rhats), (len(moves) - chains) / max(chains * steps, 1)
    details |= {"effective_size": float(min(*sizes, len(moves))), "trace": trace}
    details["diagnostics"] = {
        "chains": chains,
        "steps": steps,
        "acceptance": acceptance,
        "rhat": dict(zip(labels, rhats, strict=True)),
        "ess": dict(zip(labels, sizes, strict=True)),
        "stuck_chains": stuck,
        "summary": f"{chains} chains of {steps:,} steps, acceptance {acceptance:.1%}, "
        f"split R-hat at most {rhat:.3f}, {len(stuck)} stuck",
    }
    warnings = []
    if rhat > _WORST_RHAT:
        warnings.append(f"The chains disagree (split R-hat {rhat:.2f}); use more simulations.")
    if len(stuck) > 0.05 * chains:
        warnings.append(
            f"{len(stuck)} of {chains} chains were stuck for over half of the run; "
            "use a larger tolerance or more simulations."
        )
    return run.posterior(moves, holds.astype(float), "budget", *warnings, **details)
