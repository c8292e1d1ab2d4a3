"""Models with the user's own summaries.

The summaries hold a sufficient statistic, or are the data, so the exact posterior is the one given
the summaries.
"""

from dataclasses import replace

import numpy as np
from scipy import stats
from scipy.special import ndtr

from benchmarks.problems import GAPS, gandk_order_statistics, gandk_quantile
from benchmarks.suite.problem import Problem, between, normal_terms
from benchmarks.suite.problems import samples

TWO_SUMMARIES = replace(
    samples.NORMAL,
    name="summaries_2",
    kind="summaries",
    summary=lambda x: np.column_stack([x.mean(axis=1), x.std(axis=1)]),
)


def octile_loglikelihood(values, A, B, g, k):
    """The joint density of seven order statistics, by inverting the quantile function."""
    z = np.zeros((len(A), 7))
    for halving in range(30):
        z += np.where(gandk_quantile(z, A, B, g, k) < values, 3, -3) / 2**halving
    slope = gandk_quantile(z + 1e-5, 0, B, g, k) - gandk_quantile(z - 1e-5, 0, B, g, k)
    cells = np.diff(ndtr(z), prepend=0, append=1)
    return (-z * z / 2 - np.log(slope)).sum(axis=1) + np.log(cells + 1e-300) @ (GAPS - 1)


GANDK_OCTILES = Problem(
    "gandk_octiles",
    "summaries",
    dict.fromkeys("ABgk", between(0, 10)),
    lambda rng, A, B, g, k: gandk_order_statistics(rng, np.column_stack([A, B, g, k])),
    {"A": 3, "B": 1, "g": 2, "k": 0.5},
    octile_loglikelihood,
    batched=True,
    summary=lambda octiles: octiles,
)


def everything(x):
    """100 statistics of a sample. The two means suffice, and the order means nothing."""
    means = x.mean(axis=1, keepdims=True)
    scores = (x - means) / x.std(axis=1, keepdims=True)
    lags = [(scores[:, lag:] * scores[:, :-lag]).mean(axis=1) for lag in range(1, 61)]
    ordered = np.sort(x, axis=1)[:, [0, 20, 50, 100, 150, 180, 198, 199]]
    return np.column_stack([*lags, ordered, means, np.log(x).mean(axis=1), scores[:, :30]])


MANY_SUMMARIES = Problem(
    "summaries_100",
    "summaries",
    {"shape": between(0.5, 10), "scale": between(0.1, 5)},
    lambda rng, shape, scale: rng.gamma(shape[:, None], scale[:, None], (len(shape), 200)),
    {"shape": 2.5, "scale": 1.5},
    lambda x, shape, scale: stats.gamma.logpdf(x, shape, scale=scale),
    batched=True,
    summary=everything,
)

# Each of three effects moves 10 of 2000 genes. The units differ from gene to gene.
GENES = np.random.default_rng(5).permutation(2000)[:30]
LOADINGS = np.kron(np.eye(3), np.linspace(0.5, 2, 10))
UNITS = np.random.default_rng(6).lognormal(0, 2, 2000)


def expression(rng, effects):
    levels = rng.standard_normal((len(effects), 2000))
    levels[:, GENES] += effects @ LOADINGS
    return levels


THOUSANDS_OF_SUMMARIES = Problem(
    "summaries_2000",
    "summaries",
    {"effects": stats.norm(np.zeros(3), 1.5)},
    expression,
    {"effects": [1.0, -0.5, 2.0]},
    lambda levels, effects: normal_terms(levels[GENES], effects @ LOADINGS, 1),
    batched=True,
    summary=lambda levels: UNITS * np.exp(levels / 2),
)


def three_of_many(rng, effects):
    return rng.normal(effects[:, :3], 0.2)


def three_of_many_posterior(rng, seen, count):
    effects = rng.standard_normal((count, 40))
    effects[:, :3] = seen / 1.04 + effects[:, :3] * (0.04 / 1.04) ** 0.5
    return {"effects": effects}


IDLE_PARAMETERS = Problem(
    "idle_parameters",
    "summaries",
    {"effects": stats.norm(np.zeros(40))},
    three_of_many,
    {},
    conditional=three_of_many_posterior,
    batched=True,
    summary=lambda seen: seen,
    simulations=1000,
)
