"""The suite's series, with likelihoods that integrate over missing values."""

from dataclasses import replace

import numpy as np
from numba import njit

from benchmarks.accuracy.hidden_paths import regimes_chain, volatility_chain
from benchmarks.suite.problem import each_draw
from benchmarks.suite.problems import PROBLEMS


def with_terms(name, function):
    """The problem with `function(x, *parameters)` as the log-likelihood of one draw."""
    problem = PROBLEMS[name]

    def terms(x, **parameters):
        return each_draw(function, x, *(parameters[key] for key in problem.prior))

    terms.__wrapped__ = problem.loglikelihood
    return replace(problem, loglikelihood=terms)


def particle_filter(particles, start, draw, log_density, advance):
    """The logarithm of an unbiased estimate, for a series whose past acts through one number."""
    start, draw, log_density, advance = map(njit, (start, draw, log_density, advance))

    @njit
    def estimate(x, a, b, c):
        np.random.seed(int(1e9 * abs(a + b + c)) % 2**32)
        states, weights = np.full(particles, start(a, b, c)), np.ones(particles)
        total, distinct = 0.0, 1
        for value in x:
            if np.isnan(value):
                if distinct == 1:
                    states[:], weights[:] = states[0], 1 / particles
                elif weights @ weights > 2 / particles:
                    points = (np.arange(particles) + np.random.random()) / particles
                    states[:] = states[np.searchsorted(weights.cumsum()[:-1], points)]
                    weights[:] = 1 / particles
                distinct = particles
                for i in range(particles):
                    states[i] = advance(states[i], draw(states[i], a, b, c), a, b, c)
            elif distinct == 1:
                total += log_density(value, states[0], a, b, c)
                states[0] = advance(states[0], value, a, b, c)
            else:
                for i in range(particles):
                    weights[i] *= np.exp(log_density(value, states[i], a, b, c))
                    states[i] = advance(states[i], value, a, b, c)
                mass = weights.sum()
                if not mass > 1e-300:
                    return -np.inf
                weights[:] = weights / mass
                total += np.log(mass)
                distinct = particles if states.max() - states.min() > 1e-4 * abs(states[0]) else 1
        return total

    return estimate


@njit
def normal(x, mean, sd):
    return -(((x - mean) / sd) ** 2) / 2 - np.log(sd)


# Numba's own generator is the only one that its functions can seed.
gauss, poisson = np.random.normal, np.random.poisson
FILTERS = {
    "threshold_ar": particle_filter(
        50,
        lambda below, above, sigma: 0.0,
        lambda last, below, above, sigma: gauss((below if last < 0 else above) * last, sigma),
        lambda x, last, below, above, sigma: normal(
            x, (below if last < 0 else above) * last, sigma
        ),
        lambda last, x, below, above, sigma: x,
    ),
    "ricker": particle_filter(
        150,
        lambda r, k, sigma: 1.0,
        lambda last, r, k, sigma: last * np.exp(gauss(r * (1 - last / k), sigma)),
        lambda x, last, r, k, sigma: normal(np.log(x / (last + 1e-300)), r * (1 - last / k), sigma),
        lambda last, x, r, k, sigma: x,
    ),
    "poisson_ar": particle_filter(
        24,
        lambda base, reaction, memory: base / (1 - reaction - memory),
        lambda rate, base, reaction, memory: float(poisson(rate)),
        lambda x, rate, base, reaction, memory: x * np.log(rate / (x + 1)) + x - rate,
        lambda rate, x, base, reaction, memory: base + reaction * x + memory * rate,
    ),
    "garch": particle_filter(
        16,
        lambda omega, alpha, beta: omega / (1 - alpha - beta),
        lambda variance, omega, alpha, beta: gauss(0.0, np.sqrt(variance)),
        lambda x, variance, omega, alpha, beta: normal(x, 0.0, np.sqrt(variance)),
        lambda variance, x, omega, alpha, beta: omega + alpha * x**2 + beta * variance,
    ),
    "hidden_markov": lambda *arguments: regimes_chain(*arguments).filtered()[0],
    "stochastic_volatility": lambda *arguments: volatility_chain(*arguments).filtered()[0],
}
SERIES = [with_terms(name, function) for name, function in FILTERS.items()]
