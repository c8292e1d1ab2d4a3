"""A learned likelihood of summaries, for a posterior that the local fit cannot follow.

A posterior of many modes and funnels often comes from a simple likelihood, which needs no weights
and learns from every simulation (Papamakarios, Sterratt and Murray, 2019).
"""

from dataclasses import replace

import numpy as np

from likefree import learning
from likefree.running import Runner
from likefree.samplers.infer.judging import MOST_JUDGES, judge
from likefree.samplers.infer.rounds import State
from likefree.samplers.infer.surrogate import (
    LEARNING,
    Surrogate,
    may_train,
    relevance,
    training_proposal,
)
from likefree.samplers.proposals import tempered_proposal

# In log score: what mixtures must gain over one Gaussian for summaries to be worth a network.
_LEAST_NONNORMALITY = 0.4
_LEAST_SIMULATIONS, _AMPLE = 500, 8000
_MOST_FEATURES = 12
# The steps and members of each training.
_TRAININGS = ((2000, 1), (4000, 3))


def refine(state: State, runner: Runner) -> State:
    fit, pool, rng, prior = state.fit, state.pool, runner.rng, runner.model.prior
    assert fit is not None
    width, d = fit.test.conditions.shape[1], prior.dimension
    # In few dimensions the mixtures do as well. They alone know of failures and whole numbers.
    suited = width and width + d >= 6 and len(state.learned) == d
    suited = suited and not prior.layout.discrete.any() and runner.failures < 0.01 * len(pool)
    # After few simulations, part of the gain comes from rounds that were still far from the data.
    least = _LEAST_NONNORMALITY * max(_AMPLE / len(pool), 1) ** 0.5
    if not (suited and len(pool) >= _LEAST_SIMULATIONS and fit.nonnormality > least):
        return state
    # Learned summaries mix what the simulator keeps apart, so a few features are used as they are.
    rows, used = np.vstack([pool.features, state.target]), fit.neighbourhood.features
    rows = rows[:, used] if len(used) <= _MOST_FEATURES else fit.neighbourhood.summaries(rows)
    judges = fit.test_rows[:MOST_JUDGES]
    training = np.delete(np.arange(len(pool)), judges)
    theta, tables = prior.from_normal(pool.z[training]), [np.arange(rows.shape[1])[:, None]]
    mixture, likelihood = fit.mixture, None
    for steps, members in _TRAININGS:
        wanted = training_proposal(mixture, 1.0, state.learned, d, rows.shape[1], state.proposal)
        weights, stopped = relevance(pool, wanted)[training], lambda: runner.stopped
        with runner.learning(LEARNING):
            if not may_train(stopped):
                return state
            likelihood = learning.Likelihood.fit(
                theta,
                rows[training],
                weights,
                tables,
                None,
                steps,
                rng,
                stopped,
                likelihood,
                members,
            )
            surrogate = Surrogate(likelihood, prior, rows[-1], rng, stopped)
            z = surrogate.sample(1.0, mixture.draw(64, rng))
        if runner.stopped or len(z) < 2:
            return state
        mixture = learning.fit_draws(z, np.ones(len(z)), rng)
    wide = tempered_proposal(mixture, state.learned, d).mixture
    assert wide is not None
    return replace(state, verdict=judge(surrogate, z, fit, fit.test, rows[judges], wide))
