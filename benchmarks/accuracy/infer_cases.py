"""Models whose exact posterior can be computed, for judging `lf.infer`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import stats
from scipy.special import ndtr

import likefree as lf
from benchmarks.problems import GAPS, gandk_order_statistics, gandk_quantile
from likefree.weighted import Weighted, normalised


@dataclass(frozen=True)
class Case:
    """`loglikelihood(theta, data)` takes a matrix of parameters."""

    model: lf.Model
    loglikelihood: Callable
    truth: dict
    simulations: int = 20_000

    def observe(self, rng):
        if not self.model.batched:
            return self.model.simulator(rng, **self.truth)
        return self.model.simulator(rng, **{k: np.array([v]) for k, v in self.truth.items()})[0]

    def exact(self, observed, guess, rng, draws=20_000):
        """Importance sampling, from a t distribution much wider than the posterior `guess`."""
        prior = self.model.prior
        z = prior.to_normal(guess.theta[:5000], rng)
        wide = stats.multivariate_t(z.mean(axis=0), 2 * np.cov(z.T), df=3, seed=rng)
        z = wide.rvs(draws).reshape(draws, -1)
        z = z[np.abs(z).max(axis=1) < 7]
        theta = prior.from_normal(z)
        logs = self.loglikelihood(theta, observed) - (z * z).sum(axis=1) / 2 - wide.logpdf(z)
        return Weighted(theta, normalised(logs))


def errors(posterior, exact):
    """Each mean's error in exact sds, and each sd over the exact one."""
    sample = Weighted(posterior.theta, posterior.weights)
    return (sample.mean() - exact.mean()) / exact.std(), sample.std() / exact.std()


def gandk_octiles(rng, A, B, g, k):
    return gandk_order_statistics(rng, np.column_stack([A, B, g, k]))


def octile_loglikelihood(theta, values):
    """The joint density of seven order statistics, by inverting the quantile function."""
    parameters = theta.T[:, :, None]
    z = np.zeros((len(theta), 7))
    for halving in range(30):
        z += np.where(gandk_quantile(z, *parameters) < values, 3, -3) / 2**halving
    slope = gandk_quantile(z + 1e-5, *parameters) - gandk_quantile(z - 1e-5, *parameters)
    between = np.diff(ndtr(z), prepend=0, append=1)
    return (-z * z / 2 - np.log(slope)).sum(axis=1) + np.log(between + 1e-300) @ (GAPS - 1)


GANDK_PRIOR = dict.fromkeys("ABgk", stats.uniform(0, 10))
GANDK_TRUTH = {"A": 3, "B": 1, "g": 2, "k": 0.5}


def family(draw, density, first, second, truth):
    """100 raw values from a two-parameter family, with no summary."""

    def simulator(rng, a, b):
        return draw(rng, a[:, None], b[:, None], (len(a), 100))

    return Case(
        lf.Model(simulator, {"a": first, "b": second}, batched=True),
        lambda theta, data: density(data, *theta.T[:, :, None]).sum(axis=1),
        dict(zip("ab", truth, strict=True)),
    )


Generator, LOCATION, SCALE = np.random.Generator, stats.norm(0, 5), stats.uniform(0, 5)
SHAPE = stats.uniform(0.2, 10)
CASES = {
    "gandk": Case(
        lf.Model(gandk_octiles, GANDK_PRIOR, summary=lambda x: x, batched=True),
        octile_loglikelihood,
        GANDK_TRUTH,
        30_000,
    ),
    "normal": family(Generator.normal, stats.norm.logpdf, LOCATION, SCALE, (1, 2)),
    "cauchy": family(
        lambda rng, a, b, size: a + b * rng.standard_cauchy(size),
        stats.cauchy.logpdf,
        LOCATION,
        SCALE,
        (1, 0.5),
    ),
    "laplace": family(Generator.laplace, stats.laplace.logpdf, LOCATION, SCALE, (-3, 1)),
    "lognormal": family(
        Generator.lognormal,
        lambda x, a, b: stats.norm.logpdf(np.log(x), a, b),
        LOCATION,
        SCALE,
        (2, 1.5),
    ),
    "gamma": family(
        Generator.gamma, lambda x, a, b: stats.gamma.logpdf(x, a, scale=b), SHAPE, SCALE, (2, 3)
    ),
    "beta": family(Generator.beta, stats.beta.logpdf, SHAPE, SHAPE, (2, 0.7)),
    "negative_binomial": family(
        Generator.negative_binomial, stats.nbinom.logpmf, SHAPE, stats.uniform(0.02, 0.96), (2, 0.4)
    ),
    "uniform": family(
        lambda rng, a, b, size: a + b * rng.random(size),
        stats.uniform.logpdf,
        LOCATION,
        SCALE,
        (1, 2),
    ),
}
