"""`lf.infer` on data with gaps and with gross errors, against the exact posterior given the rest.

    python -m benchmarks.accuracy.imperfect STUDY [PROBLEM ...] [--seeds N ...] [--simulations N]

The studies are a fifth of the values missing at random (gaps) or in one run (block), up to 5% of
gross errors (errors), a day's cases reported on the next (backlog), no fault (clean), and one
impossible summary among ten beside ten times as many clean rows (summaries).
"""

import argparse
import time
from dataclasses import replace

import numpy as np
from scipy import stats
from scipy.signal import lfilter
from threadpoolctl import threadpool_limits

import likefree as lf
from benchmarks.accuracy.gapped_series import SERIES
from benchmarks.suite.answers import compute
from benchmarks.suite.problem import Problem, between, normal_terms
from benchmarks.suite.problems import PROBLEMS
from benchmarks.suite.problems.curves import DOSE_RESPONSE
from benchmarks.suite.runs import compare, extremes, infer, verdict


def autoregression(rng, mu, phi, sigma):
    noise = rng.normal(0, sigma, 200)
    noise[0] /= np.sqrt(1 - phi**2)
    return mu + lfilter([1], [1, -phi], noise)


def autoregression_terms(x, mu, phi, sigma):
    times = np.flatnonzero(~np.isnan(x))
    memory = phi ** np.diff(times, prepend=-(10**6))
    sds = sigma * np.sqrt((1 - memory**2) / (1 - phi**2))
    return normal_terms(x[times], mu + memory * (np.roll(x[times], 1) - mu), sds)


def skipping_gaps(problem):
    """For a problem whose log-likelihood has a term for each value."""

    def terms(x, **parameters):
        return problem.loglikelihood(x, **parameters)[:, ~np.isnan(x)]

    terms.__wrapped__ = problem.loglikelihood
    return replace(problem, loglikelihood=terms)


def closed_up(problem):
    """For a sample."""

    def terms(x, **parameters):
        return problem.loglikelihood(x[~np.isnan(x)], **parameters)

    terms.__wrapped__ = problem.loglikelihood
    return replace(problem, loglikelihood=terms)


DAYS = np.arange(56)


def expected_cases(size, peak, width):
    return 5 + size * np.exp(-(((DAYS - peak) / width) ** 2) / 2)


CASES = Problem(
    "daily_cases",
    "curve",
    {"size": between(20, 400), "peak": between(10, 45), "width": between(4, 20)},
    lambda rng, size, peak, width: rng.poisson(expected_cases(size, peak, width)),
    {"size": 150, "peak": 30, "width": 10},
    lambda x, size, peak, width: stats.poisson.logpmf(x, expected_cases(size, peak, width)),
)
AUTOREGRESSION = Problem(
    "autoregression",
    "series",
    {"mu": stats.norm(0, 3), "phi": between(-0.95, 0.95), "sigma": between(0.1, 3)},
    autoregression,
    {"mu": 1, "phi": 0.7, "sigma": 0.8},
    autoregression_terms,
)
SAMPLES = (
    "normal",
    "cauchy",
    "negative_binomial",
    "uniform",
    "contaminated",
    "pareto",
    "binomial_size",
)
STUDIED = {
    problem.name: problem
    for problem in (
        *(closed_up(PROBLEMS[name]) for name in SAMPLES),
        *map(skipping_gaps, (DOSE_RESPONSE, CASES)),
        AUTOREGRESSION,
        *SERIES,
    )
}
# Heavy tails can produce any value, so nothing is a gross error there.
USUAL = {"errors": ["normal", "negative_binomial", "autoregression"], "backlog": [CASES.name]}

LOADINGS = np.random.default_rng(0).normal(size=(2, 10))


def summaries_model(noise=np.random.Generator.standard_normal):
    return lf.Model(
        lambda rng, a: a @ LOADINGS + 0.5 * noise(rng, (len(a), 10)),
        {"a": stats.norm(np.zeros(2))},
        batched=True,
        summary=lambda x: x,
        summary_names=list("abcdefghij"),
    )


def summaries_of(model, seed):
    rng = np.random.default_rng(seed)
    return model.simulator(rng, rng.normal(size=(1, 2)))[0]


def sds_off(posterior, x, place=0):
    """From the exact posterior given all the summaries but one."""
    loadings = np.delete(LOADINGS, place, axis=1)
    covariance = np.linalg.inv(np.eye(2) + loadings @ loadings.T / 0.25)
    exact = covariance @ loadings @ np.delete(x, place) / 0.25
    return np.abs((posterior.mean("a") - exact) / np.sqrt(np.diag(covariance))).max()


def impossible_summaries(seeds, simulations):
    model, offs, named, lost = summaries_model(), [], 0, 0
    for seed in seeds:
        rng, x = np.random.default_rng([seed, 15]), summaries_of(model, seed)
        x[place := rng.integers(10)] += rng.choice([-1, 1]) * rng.uniform(6, 30)
        posterior = infer(model, x, simulations, seed)[0]
        offs.append(sds_off(posterior, x, place))
        named += [*posterior.outliers] == [model.summary_names[place]]
        for k in range(10):
            lost += bool(infer(model, summaries_of(model, [seed, k]), simulations, k)[0].outliers)
    print(
        f"Means within {max(offs):.2f} sd; {named} of {len(offs)} named; "
        f"{lost} of {10 * len(offs)} clean runs lost a summary"
    )


def spoiled(problem, number, fault):
    """The data as given, and the places that carry no information."""
    data, rng = problem.observed(number).astype(float), problem.rng(number, 15)
    n, start = len(data), rng.integers(1, len(data) * 3 // 4)
    if fault == "backlog":
        day = rng.integers(18, 42)
        data[day], data[day + 1] = 0, data[day] + data[day + 1]
        return data, np.array([day, day + 1])
    places = {
        "clean": np.arange(0),
        "gaps": rng.choice(n, n // 5, replace=False),
        "block": start + np.arange(n // 5),
        "errors": rng.choice(n, 1 + number % (n // 20), replace=False),
    }[fault]
    errors = np.rint(stats.iqr(data) * rng.uniform(10, 30, len(places)))
    data[places] += errors if fault == "errors" else np.nan
    return data, places


def study(problem, fault, seeds, simulations):
    offs, counts = [], np.zeros(4, int)
    for number in seeds:
        data, places = spoiled(problem, number, fault)
        rest = np.where(np.isin(np.arange(len(data)), places), np.nan, data)
        began, bad = time.process_time(), {*places[~np.isnan(data[places])]}
        posterior, notes = infer(problem.model(), data, simulations, number)
        fitted = time.process_time()
        figures = compare(problem, posterior, rest, compute(problem, rest))
        named = {int(label.strip("[]")) for label in posterior.outliers}
        off, least, greatest = extremes(figures)
        offs.append(off)
        counts += verdict(figures) == "close", len(named & bad), len(bad), bool(named - bad)
        print(
            f"{problem.name:21} {number:2} {verdict(figures):5} {off:5.2f} sd, "
            f"ratios {least:.2f} to {greatest:.2f}; set aside {len(named & bad)} of "
            f"{len(bad)} and {len(named - bad)} others; {len(notes)} warnings; "
            f"{fitted - began:.0f} + {time.process_time() - fitted:.0f} CPU-s",
            flush=True,
        )
    return max(offs), counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "study", choices=["gaps", "block", "errors", "backlog", "clean", "summaries"]
    )
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(1, 11), metavar="N")
    parser.add_argument("--simulations", type=int)
    options = parser.parse_args()
    if options.study == "summaries":
        return impossible_summaries(options.seeds, options.simulations)
    names = options.names or USUAL.get(options.study, STUDIED)
    found = [study(STUDIED[k], options.study, options.seeds, options.simulations) for k in names]
    close, named, bad, lost = sum(counts for _, counts in found)
    return print(
        f"{close} of {len(names) * len(options.seeds)} runs are close, with means within "
        f"{max(off for off, _ in found):.2f} sd; {named} of {bad} errors named; "
        f"{lost} runs lost a good value"
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
