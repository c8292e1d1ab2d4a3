"""Rounds that a learned likelihood aims, and is then trained on."""

from dataclasses import dataclass, replace

import numpy as np

from likefree.arrays import Array
from likefree.learning import QUICK, Mixture, fit_draws
from likefree.samplers.importance import Pool
from likefree.samplers.infer import outliers, rounds
from likefree.samplers.infer.guide import UNLIKE, Guide, train, whole_fit
from likefree.samplers.infer.last_round import finish
from likefree.samplers.infer.rounds import State
from likefree.samplers.infer.surrogate import AIMING_POWER, LEARNING, Surrogate, may_train
from likefree.samplers.proposals import Proposal

# Of the simulations: after each brief training, and after each long one until it has caught up.
_BRIEF_SHARES, _LONG_SHARE = (0.2, 0.15), 0.1
# What the rounds leave for the last one once the aim has settled, and what they must.
_AMPLE_REST, _LEAST_REST = 0.25, 0.15
_SETTLED, _CAUGHT_UP = 1.0, 1.5  # Of `_shortfall`.
_MOST_RESTARTS = 3

_STILL_CLOSING_IN = (
    "The rounds were still closing in on the observed data when the budget ended, so this "
    "posterior may be too wide; use more simulations."
)


@dataclass(frozen=True)
class Aim:
    """The guided rounds between two steps.

    `z` are draws under the `surrogate`, `mixture` is their density, and `proposal` is where to
    simulate next. It is `shortfall` away from the last. `raw` holds the data sets to train on.
    """

    state: State
    raw: Pool
    z: Array
    mixture: Mixture
    proposal: Proposal
    surrogate: Surrogate | None = None
    shortfall: float = np.inf
    restarts: int = 0


def run(guide: Guide, state: State, raw: Pool) -> State:
    """Spend the rest of the budget. `raw` has the data sets of some of the rounds so far.

    The state has a final fit, unless the run was stopped.
    """
    runner, rng, coordinates = guide.runner, guide.runner.rng, guide.focus.candidates
    state = rounds.learn(replace(state, pool=state.nearest), guide.focus, QUICK, rng, guide.stopped)
    mixture = whole_fit(state, coordinates)
    proposal = guide.training_proposal(mixture, 1.0, None)
    z = runner.model.prior.propose(64, lambda n: proposal.draw(n, rng))[2][:, coordinates]
    aim = Aim(state, raw, z, mixture, proposal)

    def spare(rest: float) -> float:
        return runner.remaining / guide.budget - rest

    for share in _BRIEF_SHARES:
        # A first network may have found nothing yet, and so leave the aim where it was.
        trusted = aim.surrogate is not None and not guide.has_few_values(aim.surrogate)
        if not (trained := _train(guide, aim, long=False)):
            return aim.state
        if trusted and trained.shortfall < _SETTLED:
            share = spare(_AMPLE_REST)
        aim = _simulate(guide, trained, min(share, spare(_LEAST_REST)))
    while trained := _train(guide, aim, long=True):
        aim, share = trained, min(_LONG_SHARE, spare(_LEAST_REST))
        if not (surrogate := aim.surrogate):
            continue
        if aim.shortfall > _CAUGHT_UP and share > 0.02:
            aim = _simulate(guide, aim, share)
            continue
        state = finish(guide, aim.state, aim.raw, surrogate, aim.z, aim.mixture)
        if state.verdict and state.verdict.particles and aim.shortfall > _CAUGHT_UP:
            return replace(state, warnings=(*state.warnings, _STILL_CLOSING_IN))
        return state
    return aim.state


def _train(guide: Guide, aim: Aim, long: bool) -> Aim | None:
    """None if the run was stopped. There is no surrogate if values were newly set aside."""
    runner, state, raw, power = guide.runner, aim.state, aim.raw, 1.0 if long else AIMING_POWER
    with runner.learning(LEARNING):
        if not may_train(guide.stopped):
            return None
        surrogate = train(guide, state.observer, raw, aim.proposal, aim.surrogate, long)
        z = aim.z if runner.stopped else surrogate.sample(power, aim.z, long)
        if runner.stopped or len(z) < 2:
            return None
        if guide.robust and aim.restarts < _MOST_RESTARTS and (long or not aim.surrogate):
            state, raw, z = _set_aside(guide, state, raw, surrogate, z, power)
    mixture = fit_draws(z, np.ones(len(z)), runner.rng)
    proposal = guide.training_proposal(
        mixture, power, aim.proposal, surrogate.likelihood.positional
    )
    shortfall = _shortfall(aim.proposal, proposal, z)
    if state.observer.outliers != aim.state.observer.outliers:
        return Aim(state, raw, z, mixture, proposal, restarts=aim.restarts + 1)
    return Aim(state, raw, z, mixture, proposal, surrogate, shortfall, aim.restarts)


def _simulate(guide: Guide, aim: Aim, share: float) -> Aim:
    state, stage = guide.simulate(aim.state, aim.proposal, max(int(share * guide.budget), 1))
    return replace(aim, state=state, raw=aim.raw.add(stage, aim.proposal))


def _set_aside(
    guide: Guide, state: State, raw: Pool, surrogate: Surrogate, z: Array, power: float
) -> tuple[State, Pool, Array]:
    """Start afresh without any values that the likelihood finds impossible."""
    runner, coordinates = guide.runner, guide.focus.candidates

    def around(z: Array) -> Proposal:
        mixture = fit_draws(z, np.ones(len(z)), runner.rng, 4)
        return Proposal(raw.z.shape[1], coordinates, mixture)

    def nearest(z: Array, count: int) -> tuple[Array, Array]:
        rows = np.argsort(-(raw.log_weights + around(z).log_ratio(raw.z)))[:count]
        return raw.z[rows][:, coordinates], raw.features[rows]

    def simulate(z: Array) -> tuple[Array, Array]:
        nonlocal state, raw
        count = min(max(guide.budget // 25, 30), 192, runner.remaining // 3)
        if count < 30 and guide.supply.held:  # An earlier run has spent the budget.
            return nearest(z, min(guide.budget // 10, 192))
        state, stage = guide.simulate(state, around(z), max(count, 1))
        raw = raw.add(stage, state.proposal)
        return stage.z[:, coordinates], stage.values

    known = nearest(z, min(len(raw) // 3, 1000))
    places, trimmed = outliers.among_values(surrogate, z, power, known, simulate)
    found = tuple(sorted([*state.observer.outliers, *places.tolist()]))
    if len(found) > outliers.most_outliers(len(runner.target)):
        if not state.observer.outliers:
            return replace(state, warnings=(outliers.MISFIT,)), raw, z
        return replace(state, warnings=(UNLIKE,)), raw, z
    if not len(places):
        return replace(state, warnings=()), raw, z
    return state.without(found, raw, guide.focus), raw, trimmed


def _shortfall(last: Proposal, wanted: Proposal, z: Array) -> float:
    """How much thinner `last` is than `wanted` at the draws `z`. It is 1 for a small change."""
    assert last.mixture and wanted.mixture
    logs = wanted.mixture.log_density(z[-1000:]) - last.mixture.log_density(z[-1000:])
    return float(np.median(logs)) / (0.7 + 0.25 * z.shape[1])
