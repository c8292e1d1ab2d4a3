"""The order of a run: rounds on features, then any that a learned likelihood guides."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from likefree.arrays import Array, require_memory
from likefree.learning import HURRIED, LEAST_PAIRS, THOROUGH
from likefree.samplers.importance import Pool, Stage
from likefree.samplers.infer import guided, outliers, refining, rounds
from likefree.samplers.infer.focus import Focus
from likefree.samplers.infer.guide import Guide
from likefree.samplers.infer.observing import Observer
from likefree.samplers.infer.rounds import State
from likefree.samplers.infer.supply import Supply
from likefree.samplers.proposals import Proposal

_MOST_ROWS_TO_RESTART = 50_000
_AMPLE_FOR_FEATURES = 1000


def run(supply: Supply, focus: Focus, robust: bool) -> tuple[State, Stage]:
    """The final state, and a late stage of simulations with their data or summaries.

    If it is `robust`, values that the model cannot produce are set aside.
    """
    runner = supply.runner
    rng, size = runner.rng, rounds.round_size(runner.budget)
    prior = Proposal.prior(runner.model.prior.dimension)
    recent, rest = _first_successes(supply, prior, size)
    model = runner.model
    description = None if model.summary else runner.description
    needed = recent.z[:, focus.needed]
    observer = Observer.fit(recent.values, needed, runner.target, description, runner.noiseless)
    rows, columns = min(runner.budget, 4 * THOROUGH.rows), prior.dimension + len(observer.target)
    require_memory(4 * 8 * rows * columns, f"learning from {rows:,} rows of {columns:,} numbers")
    guide = Guide.of(supply, observer, focus, robust)
    focus = guide.focus if guide else focus
    plain = not (guide or model.has_default_summary)
    tested = plain and len(runner.target) in outliers.SUMMARIES_TESTED
    room = _MOST_ROWS_TO_RESTART * tested
    room = min(guide.budget // 4 + supply.held, guide.budget) if guide else room
    raw: list[tuple[Stage, Proposal]] = []

    def observe(stages: Iterable[Stage]) -> Iterator[Stage]:
        nonlocal recent, room
        for stage in (observer.record(stage, rng) for stage in stages):
            recent = max(stage, recent, key=lambda stage: min(len(stage.z), size // 2))
            if room > 0:
                raw.append((stage, stage.proposal))
            room -= len(stage.z)
            yield observer.featured(stage)

    def simulate(proposal: Proposal, count: int) -> Iterator[Stage]:
        return observe(supply.stages(proposal, count))

    def vetted(state: State) -> State:
        """Each test starts from all the summaries, so a later one can readmit what one did not."""
        nonlocal observer
        if not tested or room <= 0:
            return state
        values = np.concatenate([stage.values for stage, _ in raw])
        found, warnings = vet(values, runner.target, robust)
        if found != observer.outliers:
            state = replace(state.without(found, Pool.of(raw), focus), size=size)
        observer = state.observer
        return replace(state, warnings=warnings)

    first = Stage.joined(observe(chain([recent], rest)))
    pool = Pool.empty(prior.dimension, len(observer.target))
    state = rounds.add_round(State.of(pool, observer, focus, size), first, supply.simulations)
    if supply.aim and runner.remaining:
        aimed = Stage.joined(simulate(supply.aim, size))
        state = rounds.add_round(state, aimed, supply.simulations)
    while supply.remaining:
        if guide and supply.simulations >= guide.start and len(state.pool) >= 2 * LEAST_PAIRS:
            state = guided.run(guide, state, Pool.of(raw))
            break
        if state.nearest is not state.pool:  # A long round has found all the matches it can use.
            break
        state = vetted(state) if len(state.history) in (1, 2, 4) else state
        end = guide.start if guide and supply.simulations < guide.start else runner.budget
        state = rounds.step(state, focus, supply, simulate, end)

    if len(state.pool) >= LEAST_PAIRS and not (state.fit and state.fit.ranks):
        effort = HURRIED if runner.stopped else THOROUGH
        state = rounds.learn(vetted(state), focus, effort, rng, lambda: runner.stopped)
        if plain and not runner.stopped:
            state = refining.refine(state, runner)
    return state, recent


def vet(values: Array, target: Array, robust: bool) -> tuple[tuple[int, ...], tuple[str, ...]]:
    """The summaries to set aside, and a warning if one that the model cannot produce is left."""
    found = outliers.among_summaries(values, target)
    if found is None or (found and not robust):
        return (), (outliers.MISFIT,)
    return found, ()


def _first_successes(supply: Supply, prior: Proposal, size: int) -> tuple[Stage, Iterator[Stage]]:
    """The stages up to the first with a success, and the rest of that one's round."""
    runner, stages = supply.runner, list[Stage]()
    # Features are chosen on these, so a much smaller run's first stage will not do.
    new = 3 * supply.from_prior < min(size, _AMPLE_FOR_FEATURES) and runner.remaining >= size
    while not stages or (supply.remaining and not len(stages[-1].z)):
        count = supply.remaining if supply.remaining < 1.5 * size else size
        rest = supply.stages(prior, count, new and not stages)
        stages.append(next(rest))
    runner.require_success()
    return Stage.joined(stages), rest
