"""What held-out simulations make of a learned likelihood's posterior, beside a local fit."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from likefree import learning
from likefree.arrays import Array
from likefree.learning import (
    LocalFit,
    Mixture,
    Pairs,
    Ranks,
    blend,
    log_sum,
    standard_normal_log_density as log_prior,
)
from likefree.samplers.infer.drawing import Particles
from likefree.samplers.infer.surrogate import Surrogate
from likefree.weighted import Weighted, normalised

LEAST_JUDGES, MOST_JUDGES = 10, 300
_DRAWS = 32
_VALUES_TO_JUDGE = 2.5e6
_LEAST_SHARE = 0.2
_POWERS, _LEAST_GAIN = 2 ** (np.array([0, -8, -6, -5, -4, -3, -2, -1, 1, 2]) / 4), 0.02


@dataclass(frozen=True)
class Verdict:
    """The likelihood's draws, if they earn a share, and where the judges' truths fell.

    `ranks` are in the posterior that has the larger share. `likelihood_ranks` are those of the
    truths' log-likelihoods among the stacked posterior's draws. They are uniform under an exact
    posterior, and high if it ignores something that the likelihood sees (Modrák and others, 2023).
    The likelihood was raised to `power`, and has this `share` in the posterior.
    """

    particles: Particles | None
    ranks: Ranks
    likelihood_ranks: Ranks
    power: float
    share: float


def judge(
    surrogate: Surrogate,
    z: Array,
    fit: LocalFit,
    test: Pairs,
    data: Array,
    wide: Mixture,
    source: Mixture | None = None,
) -> Verdict | None:
    """Temper and recalibrate the draws `z`, and mix or pool them with `fit`.

    Neither has seen the pairs `test`, whose data sets are `data`. Both posteriors are normalised by
    one importance sample, from the fit and from `wide`. It holds the true parameters, so too few
    draws can only hide a gain or a fault. Judges that were drawn from `source` need no weights, as
    it then stands in for the prior (Greenberg, Nonnenmacher and Macke, 2019).
    """
    if len(test) < LEAST_JUDGES or fit.extrapolates or surrogate.stopped():
        return None
    likelihood, prior, rng = surrogate.likelihood, surrogate.prior, surrogate.rng
    evaluations, d = _VALUES_TO_JUDGE / likelihood.cost, prior.dimension
    test = test[: int(np.clip(evaluations / _DRAWS, 100, MOST_JUDGES))]
    shape = len(test), _DRAWS * int(np.clip(evaluations / (_DRAWS * len(test)), 1, 3))
    draws, (of_fit, proposed, logs) = np.empty((*shape, d)), np.empty((3, *shape))
    for k, (truth, summaries) in enumerate(zip(test.values, test.conditions, strict=True)):
        local = fit.stack.at(summaries)
        proposal = blend([local, wide], np.array([0.85, 0.15]))
        draws[k] = np.vstack([truth, proposal.draw(shape[1] - 1, rng)])
        of_fit[k], proposed[k] = local.log_density(draws[k]), proposal.log_density(draws[k])
    theta = surrogate.parameters(draws.reshape(-1, d))
    for k, at in enumerate(np.split(theta, len(test))):
        logs[k] = likelihood.given(data[k])(at)[:, 0]
        if surrogate.stopped():
            return None
    of_prior = log_prior(draws.reshape(-1, d)).reshape(shape)
    base = source.log_density(draws.reshape(-1, d)).reshape(shape) if source else of_prior
    base = np.where(prior.allows(theta).reshape(shape), base - proposed, -1e300)
    logs = np.nan_to_num(logs, nan=-1e30, neginf=-1e30)

    def log_scores(logs: Array, least: float) -> Array:
        return np.maximum(logs[..., 0] - log_sum(np.moveaxis(logs, -1, 0)), least)

    # A likelihood that overfits is too sharp throughout. A few lost judges must not flatten it.
    tempered = log_scores(_POWERS[:, None, None] * logs + base, -8)
    gains = [learning.gain(own, tempered[0], test.weights) for own in tempered]
    power = float(_POWERS[np.argmax(gains) if max(gains) > _LEAST_GAIN else 0])
    both = np.array([np.nan_to_num(of_fit - of_prior, nan=-1e300), power * logs]) + base
    scores = log_scores(both, -30)
    shares, together = learning.stacking_shares(scores, test.weights)
    # Like any learner, it joins the stack only if it gains more than chance would often give.
    share = float(shares[1]) if learning.gain(together, scores[0], test.weights) > 0 else 0.0
    # A small weight rests on a few judges, and a wide density inflates an sd even with that.
    share = float(round(share)) if min(share, 1 - share) < _LEAST_SHARE else share

    def ranks_of(values: Array, weights: Array) -> Ranks:
        below = np.einsum("km,kmd->kd", weights, values < values[:, :1])
        tied = np.einsum("km,kmd->kd", weights, values == values[:, :1])
        return Ranks(below + tied * rng.random(tied.shape), test.weights, np.ones(len(test), bool))

    z = surrogate.sample(power, z) if share and power != 1 else z
    if surrogate.stopped() or len(z) < 2:
        return None
    own, (of_local, of_network) = Weighted(z), softmax(both, axis=2)
    stacked, mixed = (1 - share) * of_local + share * of_network, share
    if 0 < share < 1:
        # Two estimates that err independently are best averaged, which mixing them would not do.
        pooled = (1 - share) * both[0] + share * both[1]
        ratios = fit.mixture.log_density(z) - _density(own, rng).log_density(z)
        drawn = Weighted(z, normalised((1 - share) * ratios))
        if test.weights @ (log_scores(pooled, -30) - together) > 0 and drawn.ess > len(z) / 4:
            own, mixed = drawn, 1.0
            stacked = of_network = softmax(pooled, axis=1)
    particles = _particles(surrogate, own, ranks_of(draws, of_network), mixed) if share else None
    ranks = ranks_of(draws, of_network if mixed >= 0.5 else of_local)
    return Verdict(particles, ranks, ranks_of(logs[..., None], stacked), power, share)


def _density(z: Weighted, rng: np.random.Generator) -> Mixture:
    return learning.fit_draws(z.values, z.weights, rng)


def _particles(surrogate: Surrogate, z: Weighted, ranks: Ranks, share: float) -> Particles:
    mixture, rng = _density(z, surrogate.rng), surrogate.rng
    z = Weighted(
        z.values, z.weights * learning.tilt(mixture, ranks, z.resample(2000, rng))(z.values)
    )
    size = min(surrogate.likelihood.size, z.ess) / 2
    return Particles(z, mixture, surrogate.prior.discrete_coordinates, share, size)
