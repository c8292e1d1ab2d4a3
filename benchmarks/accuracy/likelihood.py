"""Integrated likelihoods against exact answers.

python -m benchmarks.accuracy.likelihood [closed_forms] [prior] [band] [returns] [quantiles]
"""

import os
import sys
import warnings
from pathlib import Path

import numpy as np
from scipy import stats

import likefree as lf
from examples.nuisance_paper import GANDK, neyman_scott, poisson_ratio, two_samples

# The mean and sd of each under the exact g-and-k posterior, with flat priors.
RETURNS = {
    "Q(0.01)": (-7.32e-3, 3.2e-4),
    "Q(0.05)": (-4.34e-3, 1.5e-4),
    "Q(0.95)": (4.29e-3, 1.5e-4),
    "Q(0.99)": (7.43e-3, 3.4e-4),
}
BAND_RUNS = [("rejection", 50_000), ("smc", 50_000), ("mcmc", 50_000)]
BAND_RUNS += [("infer", 1000), ("infer", 20_000)]


def fit(method, model, data, simulations, seed):
    settings = {"smc": {"particles": simulations // 40}, "rejection": {"keep": simulations // 100}}
    posterior = getattr(lf, method)(
        model, data, simulations=simulations, rng=seed, workers=1, **settings.get(method, {})
    )
    return posterior.adjust()


def likelihood_of(problem, method, simulations, seed):
    posterior = fit(method, problem.model, problem.data, simulations, seed)
    return lf.integrated_likelihood(posterior, problem.quantity)


def covers(likelihood, values, curve):
    """Differences of a thousandth of the maximum do not count."""
    lower, upper = likelihood.band(values)
    return bool(np.all((lower <= curve + 1e-3) & (curve <= upper + 1e-3)))


def closed_forms(methods=(("smc", 1_000_000), ("infer", 1_000_000))):
    problems = {
        "Poisson, 10 and 10 counts": two_samples(),
        "Poisson, 5 and 20 counts": poisson_ratio([2, 4, 1, 3, 2], [3, 2, 4, 2] * 5),
        "Poisson, first total 0": poisson_ratio([0] * 10, [1, 2, 0, 1, 2] * 2),
        "Poisson, second total 0": poisson_ratio([1, 2, 0, 1, 2] * 2, [0] * 10),
        "Neyman–Scott, 100 pairs": neyman_scott(),
    }
    print("The largest error of the relative likelihood: median and worst of 10 seeds")
    for name, problem in problems.items():
        for method, budget in methods:
            errors = [problem.error(likelihood_of(problem, method, budget, s)) for s in range(10)]
            print(f"  {name:26}{method:6}{budget:10,}{np.median(errors):7.3f}{max(errors):7.3f}")


def prior():
    print("Neyman–Scott under other priors of sigma: which curves does each band hold?")
    first = None
    for sigma in (stats.uniform(0, 5), stats.lognorm(0.1, scale=1.15), stats.expon(scale=0.1)):
        problem = neyman_scott(sigma_prior=sigma)
        posterior = fit("smc", problem.model, problem.data, 1_000_000, 1)
        likelihood = lf.integrated_likelihood(posterior, "sigma")
        first = first or likelihood
        curves = problem.relative(problem.integrated), first(problem.values)
        print(
            f"  {sigma.dist.name:8} posterior mean {posterior.mean('sigma'):.3f}, maximum "
            f"{likelihood.mle:.3f}, error {problem.error(likelihood):.3f}, "
            "exact: {}, first: {}".format(*(covers(likelihood, problem.values, c) for c in curves))
        )


def band(runs=30):
    print(f"How often the 95% band holds the whole exact curve, in {runs} runs; its median width")
    for problem in (two_samples(), neyman_scott(strata=10)):
        exact = problem.relative(problem.integrated)
        for method, budget in BAND_RUNS:
            curves = [likelihood_of(problem, method, budget, 200 + k) for k in range(runs)]
            held = np.mean([covers(curve, problem.values, exact) for curve in curves])
            high = problem.values[exact > 0.15]
            width = np.median([np.ptp(c.band(high), axis=0).max() for c in curves])
            print(f"  {problem.model.name:14}{method:10}{budget:7,}{held:6.0%}{width:6.2f}")


def returns():
    path = Path(os.environ["LIKEFREE_DATA"]) / "returns" / "cad_log_returns.csv"
    data = np.loadtxt(path, skiprows=1)
    print("Exchange-rate returns: the maximum's distance from the exact mean, in exact sds")
    print(" " * 16, *RETURNS)
    for method, budget in (("infer", 20_000), ("smc", 200_000), ("mcmc", 200_000)):
        posterior = fit(method, lf.models.gandk(data), data, budget, 1)
        gaps = [
            (lf.integrated_likelihood(posterior, name).mle - mean) / sd
            for name, (mean, sd) in RETURNS.items()
        ]
        print(f"  {method:6}{budget:8,}", *(f"{gap:7.2f}" for gap in gaps))


def quantiles(count=200):
    print(f"Coverage of 95% likelihood intervals in {count} g-and-k samples of 1000, by lf.infer")
    truth = lf.stats.gandk(GANDK["g"], GANDK["k"], 0.8, loc=GANDK["A"], scale=GANDK["B"])
    covered = dict.fromkeys((0.05, 0.95), 0)
    for seed in range(count):
        data = truth.rvs(1000, random_state=seed)
        posterior = fit("infer", lf.models.gandk(data), data, 10_000, seed)
        for p in covered:
            pieces = lf.integrated_likelihood(posterior, f"Q({p})").intervals()
            covered[p] += any(lower <= truth.ppf(p) <= upper for lower, upper in pieces)
    print(*(f"  Q({p}) {hits / count:.1%}" for p, hits in covered.items()))


if __name__ == "__main__":
    warnings.simplefilter("ignore", lf.LikefreeWarning)
    for study in (closed_forms, prior, band, returns, quantiles):
        if study.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            study()
