"""One statistical harness for every sampler, and the small models with exact answers."""

import numpy as np
from scipy import stats

import likefree as lf


def standard_errors_off(posterior, quantity, mean, sd):
    """How many Monte Carlo standard errors the mean and the sd are from the exact ones."""
    values = posterior.values(quantity)
    # Each weighted mean's error by the delta method, and more where draws are dependent.
    squared_weights = values.weights**2 * values.ess / posterior.ess
    squares = (values.values - values.mean()) ** 2
    mean_error = np.sqrt(squared_weights @ squares)
    sd_error = np.sqrt(squared_weights @ (squares - values.std() ** 2) ** 2) / (2 * values.std())
    return abs(values.mean() - mean) / mean_error, abs(values.std() - sd) / sd_error


def matches(posterior, quantity, mean, sd):
    assert posterior.ess > 100, "too few effective draws for the comparison to mean anything"
    return max(standard_errors_off(posterior, quantity, mean, sd)) < 4


def moments(values, weights):
    mean = np.average(values, weights=weights)
    return mean, np.sqrt(np.average((values - mean) ** 2, weights=weights))


def normal_mean(prior_mean=0.0, prior_sd=1.0, noise=0.5):
    return lf.Model(
        lambda rng, mu: rng.normal(mu, noise),
        {"mu": stats.norm(prior_mean, prior_sd)},
        batched=True,
    )


def normal_mean_posterior(observed, prior_mean=0.0, prior_sd=1.0, noise=0.5):
    precision = prior_sd**-2 + noise**-2
    return (prior_mean / prior_sd**2 + observed / noise**2) / precision, precision**-0.5


def binomial_trials():
    return lf.Model(lambda rng, n: rng.binomial(n, 0.5), {"n": stats.randint(1, 21)}, batched=True)


def binomial_trials_posterior(observed):
    trials = np.arange(1, 21)
    return moments(trials, stats.binom.pmf(observed, trials, 0.5))
