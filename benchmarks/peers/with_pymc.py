"""PyMC's `sample_smc` with one chain, timed after its compilation cache is warm."""

import itertools
import time

import numpy as np
import pymc as pm

from benchmarks import problems


def _run(simulate, width, lower, upper, observed, epsilon, draws):
    """CPU seconds, simulator calls, the draws, and the number of generations."""
    calls = itertools.count()

    def simulator(rng, theta, size):
        next(calls)
        return simulate(rng, theta)

    with pm.Model():
        theta = pm.Uniform("theta", lower, upper, shape=width)
        pm.Simulator("x", simulator, theta, epsilon=epsilon, observed=observed)
        start = time.process_time()
        result = pm.sample_smc(
            draws,
            chains=1,
            cores=1,
            random_seed=1,
            progressbar=False,
            compute_convergence_checks=False,
        )
    seconds = time.process_time() - start
    generations = np.size(result.sample_stats["beta"].values.ravel().tolist())
    return seconds, next(calls), result.posterior["theta"].values[0], generations


def trivial(draws):
    """Seconds for each simulation and for each generation."""
    for size in (100, draws):
        seconds, calls, _, generations = _run(lambda rng, mu: mu, 1, -5, 5, [0.5], 0.02, size)
    return seconds / calls, seconds / generations


def ladder(task, observed, epsilons, whole_samples=False):
    simulator, *prior = problems.TO_ACCURACY[task]

    def simulate(rng, theta):
        if whole_samples:
            return problems.octiles(problems.gandk_sample(rng, *theta.ravel()))
        return simulator(rng, theta.reshape(1, -1))[0]

    _run(simulate, *prior, observed, 100.0, 100)
    runs = (_run(simulate, *prior, observed, epsilon, 1000) for epsilon in epsilons)
    return [(seconds, calls, draws, np.ones(len(draws))) for seconds, calls, draws, _ in runs]
