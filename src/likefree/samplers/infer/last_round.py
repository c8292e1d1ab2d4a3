"""The last guided round. The likelihood has not seen it, so simulations have the last word."""

from dataclasses import replace

import numpy as np

from likefree import learning
from likefree.arrays import Array
from likefree.learning import (
    HURRIED,
    LEAST_PAIRS,
    QUICK,
    THOROUGH,
    Mixture,
    Pairs,
    blend,
    fit_draws,
)
from likefree.samplers.importance import Pool
from likefree.samplers.infer import rounds
from likefree.samplers.infer.guide import UNLIKE, Guide, train, whole_fit
from likefree.samplers.infer.judging import MOST_JUDGES, judge
from likefree.samplers.infer.rounds import State
from likefree.samplers.infer.surrogate import (
    LEARNING,
    Surrogate,
)
from likefree.samplers.proposals import tempered_proposal

_VALUES_TO_SCORE = 1e6
_CLEAR_GAIN = 0.1  # In log score.
_MEMBERS = 3  # Of the ensemble that learns from this round too, if values are few.


def finish(
    guide: Guide,
    state: State,
    raw: Pool,
    surrogate: Surrogate,
    z: Array,
    mixture: Mixture,
) -> State:
    """Fit locally with and without the scores, and stack the better with the draws `z`."""
    runner, rng, coordinates = guide.runner, guide.runner.rng, guide.focus.candidates
    state = rounds.learn(state, guide.focus, QUICK, rng, guide.stopped)
    assert state.fit is not None
    both = blend([mixture, whole_fit(state, coordinates)], np.array([0.9, 0.1]))
    proposal = tempered_proposal(both, coordinates, state.pool.z.shape[1])
    left = guide.supply.remaining
    count = left - min(left // 4, 2 * MOST_JUDGES)
    plain, stage = guide.simulate(replace(state, learned=coordinates), proposal, count, True)
    # Neither the fits nor the likelihood will see these.
    with_held, held = guide.simulate(plain, proposal, guide.supply.remaining, True)
    if runner.stopped or len(stage.z) < LEAST_PAIRS or not len(held.z):
        return with_held
    proposal = stage.proposal

    # Several modes, or a curved ridge, need scores at several points.
    affordable = _VALUES_TO_SCORE / surrogate.likelihood.cost
    rows = np.arange(int(min(len(stage.z), max(affordable - len(held.z), 1200))))
    points = int(np.clip(affordable / len(rows), 1, max(12 // len(coordinates), 1)))
    centres = fit_draws(z, np.ones(len(z)), rng, points).means
    points_z = z[np.argmin(np.linalg.norm(z[:4000, None] - centres, axis=2), axis=0)]
    of_held = with_held.pool.features[len(plain.pool) :]
    features = np.vstack([state.target, of_held, plain.pool.features[len(state.pool) + rows]])
    with runner.learning(LEARNING):
        scores = surrogate.scores(
            points_z, np.vstack([runner.target, held.values, stage.values[rows]])
        )
    if runner.stopped:
        return with_held
    features = np.hstack([state.fit.neighbourhood.summaries(features), scores])
    pool = Pool.of([(replace(stage.select(rows), values=features[-len(rows) :]), proposal)])
    plain = replace(plain, history=(*state.history, with_held.history[-1]), last_round=stage)
    scored = replace(plain, pool=pool, nearest=pool, target=features[0], fit=None, earlier=())

    focus = replace(guide.focus, always=coordinates, centred=False)
    scored, plain = (rounds.learn(s, focus, QUICK, rng, guide.stopped) for s in (scored, plain))
    state, scored_held = plain, features[1 : -len(rows)]
    if _is_better((scored, scored_held), (plain, of_held), held.z, coordinates):
        state, of_held = scored, scored_held
    state = rounds.learn(state, focus, HURRIED if runner.stopped else THOROUGH, rng, guide.stopped)
    assert state.fit is not None
    assert scored.fit is not None
    if scored.fit.extrapolates:  # No simulation vouches for the network on data like these.
        return (
            state
            if state.fit.extrapolates
            else replace(state, warnings=state.warnings or (UNLIKE,))
        )
    near = state.fit.neighbourhood
    rows = learning.nearest_rows(near.distances(of_held), max(2 * len(of_held) // 3, 1))
    test = Pairs(held.z[rows][:, coordinates], near.summaries(of_held[rows]), np.ones(len(rows)))
    with runner.learning(LEARNING):
        if guide.has_few_values(surrogate) and not runner.stopped:
            raw = raw.add(stage, proposal)
            wanted = guide.training_proposal(mixture, 1.0, proposal)
            surrogate = train(guide, state.observer, raw, wanted, surrogate, True, _MEMBERS)
            z = z if runner.stopped else surrogate.sample(1.0, z)
        source = held.proposal.on(coordinates)
        verdict = judge(surrogate, z, state.fit, test, held.values[rows], source, source)
    return replace(state, verdict=verdict, surrogate=surrogate)


def _is_better(
    new: tuple[State, Array], old: tuple[State, Array], z: Array, coordinates: Array
) -> bool:
    """Whether the `new` fit clearly beats the `old`. Each has its features of held-out `z`."""
    (first, _), (second, _) = new, old
    assert first.fit and second.fit
    if first.fit.extrapolates or second.fit.extrapolates:
        return not first.fit.extrapolates
    rows = learning.nearest_rows(first.fit.neighbourhood.distances(new[1]), max(len(z) // 2, 1))
    logs = -first.proposal.log_ratio(z[rows])
    weights = np.exp(np.minimum(logs - np.quantile(logs, 0.9), 0))
    scores = [
        fit.stack.log_density(z[rows][:, coordinates], fit.neighbourhood.summaries(features[rows]))
        for fit, features in ((first.fit, new[1]), (second.fit, old[1]))
    ]
    better, worse = np.maximum(scores, np.median(scores) - 15 - len(coordinates))
    # The old features have more simulations, which only the final fit will use.
    return learning.gain(better, worse, weights) > _CLEAR_GAIN
