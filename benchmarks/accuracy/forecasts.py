"""`posterior.impute` against Kalman, particle and grid smoothers, at every step.

    python -m benchmarks.accuracy.forecasts [CASE ...] [--seeds N ...]

Both sides get the same draws of the parameters, from their exact posterior.
"""

import argparse
import time
import warnings
from functools import partial

import numpy as np
from scipy import stats

import likefree as lf
from benchmarks.accuracy.hidden_paths import (
    autoregression,
    chain_moments,
    kalman_moments,
    kalman_smoother,
    particle_smoother,
    regimes,
    regimes_chain,
    school,
    volatility,
    volatility_chain,
)
from benchmarks.suite.answers import ROUNDING_VARIANCE
from benchmarks.suite.problems.hidden_states import (
    BOARDING_SCHOOL,
    HIDDEN_MARKOV,
    STOCHASTIC_VOLATILITY,
    school_loglikelihood,
)
from likefree.running import Record
from likefree.weighted import Weighted, moments, normalised


def posterior_draws(problem, loglikelihood, rng):
    """By importance sampling from normal distributions that start around the truth."""
    prior = lf.Prior(problem.prior)
    centre = prior.to_normal(np.array([[problem.truth[name] for name in problem.prior]]), rng)[0]
    covariance = 0.05 * np.eye(len(centre))
    for _ in range(4):
        proposal = stats.multivariate_normal(centre, 2 * covariance + 1e-3 * np.eye(len(centre)))
        theta = prior.from_normal(z := proposal.rvs(500, rng))
        weights = normalised(loglikelihood(theta) - np.sum(z**2, axis=1) / 2 - proposal.logpdf(z))
        centre, covariance = moments(z, weights)
    return Weighted(theta, weights).resample(600, rng)


def with_gaps(y, rng):
    """A tenth is missing at random, a tenth in one block, and the last ten steps."""
    y, steps = y.astype(float), len(y)
    y[rng.random(steps) < 0.1] = y[steps // 3 : steps // 3 + steps // 10] = y[-10:] = np.nan
    return y


def series(steps, phi, step, noise, rng):
    y = with_gaps(autoregression(rng, steps, np.array([phi]), step, noise)["y"][0], rng)
    prior = {"phi": stats.uniform(0, 1.02), "step": stats.uniform(0.05, 2)}
    prior["noise"] = stats.uniform(0.05, 2)
    model = lf.Model(lambda rng, **p: autoregression(rng, steps, **p), prior, batched=True)
    exact = lf.Model(
        model.simulator, prior, loglikelihood=lambda _, **p: kalman_smoother(y, **p)[0]
    )
    theta = lf.exact(exact, {"y": y[~np.isnan(y)]}, rng=rng).draw(600, rng)
    return model, {"y": y}, theta, kalman_moments(y, *theta.T)


def epidemic(days, rng):
    """The suite's boarding school, seen for so many days."""
    reports = np.zeros(14)
    while reports.sum() < 100:
        reports = BOARDING_SCHOOL.simulate(BOARDING_SCHOOL.truth, rng).astype(float)
    model = lf.Model(school, BOARDING_SCHOOL.prior, batched=True)
    theta = posterior_draws(
        BOARDING_SCHOOL,
        lambda theta: school_loglikelihood(reports[:days], *theta.T[:, :, None]).ravel(),
        rng,
    )
    reports[days:] = np.nan
    paths = particle_smoother(rng, reports, *theta.T, particles=1000)
    exact = {name: (part.mean(axis=0), part.std(axis=0)) for name, part in paths.items()}
    return model, {"reports": reports}, theta, exact


def hidden_chain(problem, simulator, chain, rng):
    """One of the suite's series, whose simulator now returns its state too."""
    y = with_gaps(problem.simulate(problem.truth, rng), rng)
    model = lf.Model(lambda rng, **p: simulator(rng, len(y), **p), problem.prior, batched=True)
    theta = posterior_draws(
        problem, lambda theta: np.array([chain(y, *row).filtered()[0] for row in theta]), rng
    )
    return model, {"y": y}, theta, chain_moments(chain, y, theta)


CASES = {
    "ar_50": partial(series, 50, 0.8, 1, 0.7),
    "ar_200": partial(series, 200, 0.9, 1, 0.5),
    "walk_400": partial(series, 400, 1, 0.2, 1),
    "school_6": partial(epidemic, 6),
    "school_14": partial(epidemic, 14),
    "volatility": partial(hidden_chain, STOCHASTIC_VOLATILITY, volatility, volatility_chain),
    "regimes": partial(hidden_chain, HIDDEN_MARKOV, regimes, regimes_chain),
}


def report(name, seed, model, observed, theta, exact):
    prior, weights = model.prior, np.full(len(theta), 1 / len(theta))
    given = lf.Posterior(theta, weights, prior.layout, prior, Record(""), model, observed)
    began, errors, ratios = time.process_time(), [], []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", lf.LikefreeWarning)
        draws = given.impute(2000, rng=seed)
    for part, (mean, sd) in exact.items():
        free = np.isnan(observed.get(part, np.nan + sd)) & (sd > 0)
        # As in the suite: 2000 draws cannot show the sd of a yes or no that is nearly certain.
        spread = ROUNDING_VARIANCE * np.isin(draws[part], (0, 1)).all()
        own, sd = draws[part][:, free], np.sqrt(sd[free] ** 2 + spread)
        errors += [*np.abs(own.mean(axis=0) - mean[free]) / sd]
        ratios += [*np.sqrt(own.var(axis=0) + spread) / sd]
    print(
        f"{name:11} {seed:2} means within {max(errors):.2f} sd, ratios {min(ratios):.2f} to "
        f"{max(ratios):.2f}, {time.process_time() - began:.1f} CPU-s",
        *(warning.message for warning in caught),
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CASES))
    parser.add_argument("--seeds", type=int, nargs="+", default=range(3), metavar="N")
    options = parser.parse_args()
    for name in options.names:
        for seed in options.seeds:
            report(name, seed, *CASES[name](np.random.default_rng(seed)))


if __name__ == "__main__":
    main()
