"""The posterior under a learned likelihood, and the simulations to learn one from."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from likefree import learning
from likefree.arrays import Array
from likefree.learning import Differences, Mixture, median_and_mad, standard_normal_log_density
from likefree.prior import Prior
from likefree.samplers.importance import Pool
from likefree.samplers.proposals import Proposal, temper
from likefree.weighted import Weighted, normalised

LEARNING = "learning a likelihood"
AIMING_POWER = 0.3
# Past this dimension, sampling needs gradients.
_MOST_FOR_SMC = 10
_CHAINS = 32
_FARTHEST_SCORE = 8.0
# Strays lie so many MADs out, are at most this share, and fall so far short in log posterior.
_FAR, _MOST_STRAYS, _RULED_OUT = 8, 0.1, 12
# How many single values the network may evaluate for each job, if the job can do with so few.
_VALUES_TO_AIM, _VALUES_TO_SAMPLE = 5e5, 1.5e6


@dataclass(frozen=True)
class Surrogate:
    """A learned likelihood of `observed`, as a function of the normal coordinates of `prior`.

    It was trained on from the `earlier` ones, whose simulations were spread more widely.
    """

    likelihood: "learning.Likelihood"
    prior: Prior
    observed: Array
    rng: np.random.Generator
    stopped: Callable[[], object]
    earlier: tuple["Surrogate", ...] = ()

    def parameters(self, z: Array) -> Array:
        return self.prior.from_normal(np.clip(z, -_FARTHEST_SCORE, _FARTHEST_SCORE))

    def sample(self, power: float, start: Array, many: bool = True) -> Array:
        """Draws from prior × likelihood^power, `many` or only enough to aim by.

        Chains begin at rows of `start`.
        """
        z = self._sample(power, start, many)
        return z[~self._strays(z)] if self.earlier and len(z) > 1 and not self.stopped() else z

    def _strays(self, z: Array) -> Array:
        """A network forgets where it is no longer trained, so a few far draws need the earlier
        ones' consent."""
        centre, spread = median_and_mad(z)
        far = (np.abs(z - centre) > _FAR * spread).any(axis=1)
        if 0 < far.mean() < _MOST_STRAYS:
            some = np.vstack([z[~far][:: 1 + len(z) // 32], z[far]])
            logs = np.array([own.log_posterior(some) for own in self.earlier])
            usual, own = np.split(logs, [len(some) - far.sum()], axis=1)
            far[far] = np.median(np.median(usual, axis=1)[:, None] - own, axis=0) > _RULED_OUT
            return np.asarray(far)
        return np.zeros(len(z), bool)

    def _sample(self, power: float, start: Array, many: bool) -> Array:
        d, rng = self.prior.dimension, self.rng
        evaluations = (_VALUES_TO_SAMPLE if many else _VALUES_TO_AIM) / self.likelihood.cost
        given = self.likelihood.given(self.observed, gradient=d > _MOST_FOR_SMC)

        def evaluate(z: Array) -> Array:
            theta = self.parameters(z)
            found = given(theta)
            possible = self.prior.allows(theta) & np.isfinite(found).all(axis=1)
            found[~possible], found[~possible, 0] = 0, -np.inf
            return found

        if d <= _MOST_FOR_SMC:
            particles = _CHAINS * int(np.clip(evaluations / 1000, 2 * (d + 1), 64))
            draws = int(np.clip(evaluations / 3, 3 * particles, 20_000)) if many else particles
            return learning.tempered_smc(
                lambda z: evaluate(z)[:, 0], d, power, particles, draws, rng, self.stopped
            )
        inputs = Differences.of(
            lambda z: self.likelihood.inputs(self.parameters(z)), start[:3], np.full(d, 1e-6)
        )

        def with_gradient(z: Array) -> tuple[Array, Array]:
            found = evaluate(z)
            return found[:, 0], np.nan_to_num(inputs.pull_back(z, found[:, 1:])).clip(-1e12, 1e12)

        length = int(np.clip(evaluations / (10 * _CHAINS), 60, 150)) if many else 4 + d // 8
        chains = rng.choice(start, _CHAINS)
        return learning.hamiltonian_mc(with_gradient, chains, power, 16, length, rng, self.stopped)

    def scores(self, z: Array, data: Array) -> Array:
        """Summaries of data sets: their log-likelihood and its gradient at each row of `z`."""
        columns, inputs = [], self.likelihood.inputs
        for theta in self.parameters(z):
            found = self.likelihood.scores(np.tile(theta, (len(data), 1)), data, self.stopped)
            steps = np.diag(1e-5 * np.ptp(inputs.quantiles, axis=1))
            columns += [
                found[:, :1],
                found[:, 1:] @ (inputs(theta + steps) - inputs(theta - steps)).T,
            ]
        return np.nan_to_num(np.hstack(columns), posinf=1e30, neginf=-1e30)

    def log_posterior(self, z: Array) -> Array:
        logs = self.likelihood.given(self.observed)(self.parameters(z))[:, 0]
        return logs + standard_normal_log_density(z)


def may_train(stopped: Callable[[], object]) -> bool:
    """Whether the run goes on, also after the second or so that importing JAX takes."""
    return not stopped() and bool(learning.Likelihood) and not stopped()


def training_proposal(
    mixture: Mixture,
    power: float,
    fitted: Array,
    dimension: int,
    values: int,
    last: Proposal | None,
) -> Proposal:
    """From near the posterior out to where one of the `values` says much about the parameters.

    `mixture` stands for prior × likelihood^`power`. A share of the `last` proposal stays.
    Values whose positions are alike teach each other, and count as one.
    """
    widest = np.clip(len(fitted) / values, 0.01, 0.05)
    # A wide component is mostly what the network has not yet ruled out, so it gets no extra share.
    shares = mixture.shares**0.7 / np.sum(mixture.shares**0.7)
    powers = np.geomspace(widest, AIMING_POWER, 3) / power
    parts = [replace(temper(mixture, at), shares=shares) for at in powers]
    parts.append(last.mixture if last and last.mixture else parts[0])
    return Proposal.defensive(dimension, fitted, *zip((0.24, 0.28, 0.3, 0.15), parts, strict=True))


def relevance(pool: Pool, proposal: Proposal) -> Array:
    """How much each simulation counts in training: fully if `proposal` might have drawn it."""
    logs = pool.log_weights + proposal.log_ratio(pool.z)
    # Most of the proposal's mass counts fully, unless too few simulations lie there. Many
    # parameters need more, and spread the ratios even when the proposals are alike.
    usual = Weighted(logs[:, None], normalised(logs)).quantile(0.25).item()
    enough = np.quantile(logs, np.clip(1 - len(proposal.fitted) / 100, 0.6, 0.9))
    return np.exp(np.clip(logs - min(usual, enough), -4, 0))
