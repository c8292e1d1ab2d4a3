"""`lf.infer` and ELFI's BOLFI with 200 simulations, on the same summaries.

    python -m benchmarks.accuracy.small_budget [data sets] [seed]

The error is the Wasserstein distance between normal margins with a posterior's moments and with the
exact ones, in exact sds, averaged over the parameters. BOLFI's results are kept under .peers.
"""

import sys
import time
import warnings
from functools import partial

import numpy as np
from scipy import stats

import likefree as lf
from benchmarks import peers
from benchmarks.problems import SMALL_BUDGET
from benchmarks.suite.answers import compute
from benchmarks.suite.problem import Problem, normal_terms
from benchmarks.suite.problems.summaries import octile_loglikelihood

SIMULATIONS, REPEATS = 200, 10
cached = partial(peers.cached, "small_budget")


def _line(s, theta):
    intercept, slope, sd = theta.T
    spread = np.linalg.norm(np.linspace(-1, 1, 30))
    residuals = -28 * np.log(sd) - 14 * np.exp(2 * s[2]) / sd**2
    terms = normal_terms(s[0], intercept, sd / 30**0.5) + normal_terms(s[1], slope, sd / spread)
    return terms + residuals


def _gandk(s, theta):
    octiles = np.append(0, np.exp(s[1:]).cumsum())
    return octile_loglikelihood(octiles - octiles[3] + s[0], *theta.T[:, :, None])


def exact(task, prior, observed):
    """Means and sds. MA(2)'s autocovariances have no likelihood, so they get plain rejection."""
    simulator, rng = SMALL_BUDGET[task][0], np.random.default_rng(0)
    if likelihood := {"line": _line, "gandk": _gandk}.get(task):
        problem = Problem(task, "", {"theta": prior}, simulator, {}, likelihood)
        return np.transpose([*compute(problem, observed)["moments"].values()])
    theta = prior.rvs((100, 10_000, 2), random_state=rng)
    distances = np.concatenate([((simulator(rng, t) - observed) ** 2).sum(axis=1) for t in theta])
    kept = theta.reshape(-1, 2)[np.argsort(distances)[:1000]]
    return kept.mean(axis=0), kept.std(axis=0)


def compare(task, number, seed):
    simulator, lower, upper, truth = SMALL_BUDGET[task]
    prior = stats.uniform(lower, np.subtract(upper, lower))
    observed = simulator(np.random.default_rng(number), np.array([truth], float))[0]
    mean, sd = cached(f"exact {task} {number}", lambda: exact(task, prior, observed))

    def error(own_mean, own_sd):
        return np.mean(np.hypot(own_mean - mean, own_sd - sd) / sd)

    call = {"task": task, "observed": observed.tolist(), "simulations": SIMULATIONS, "seed": number}
    *moments, theirs = cached(f"bolfi {task} {number}", lambda: peers.ask("elfi", "bolfi", **call))
    model = lf.Model(simulator, {"theta": prior}, summary=lambda s: s, batched=True)
    errors, start = [], time.process_time()
    for rng in range(REPEATS * seed, REPEATS * (seed + 1)):
        draws = lf.infer(model, observed, simulations=SIMULATIONS, rng=rng)["theta"]
        errors.append(error(draws.mean(axis=0), draws.std(axis=0)))
    ours = (time.process_time() - start) / REPEATS
    print(
        f"{task:6} {number:4} {np.median(errors):8.2f} {max(errors):6.2f} {error(*moments):6.2f}"
        f" {ours:8.2f} {theirs:6.1f} {theirs / ours:6.0f}",
        flush=True,
    )


def main(data_sets=1, seed=0):
    print(
        f"Errors of infer (median and worst of {REPEATS}) and BOLFI, CPU-seconds, and their ratio"
    )
    for number in range(data_sets):
        for task in SMALL_BUDGET:
            compare(task, number, seed)


if __name__ == "__main__":
    warnings.simplefilter("ignore", lf.LikefreeWarning)
    main(*map(int, sys.argv[1:]))
