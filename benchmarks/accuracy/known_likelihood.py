"""`lf.infer` with `noise=`, against `lf.exact` on the good values alone.

    python -m benchmarks.accuracy.known_likelihood STUDY [--seeds N ...] [--counts FILE]

`errors`, `clean` and `growth` fit the suite's epidemic equation; `clean` makes ten small runs for
each seed, and `growth` sets runs grown in a store against one run. `lynx` fits a Lotka–Volterra
model to a CSV file of 21 years' counts in thousands, with the columns hare and lynx, or else to
counts simulated at the values that fit the Hudson's Bay Company's.
"""

import argparse
import tempfile
import time
import warnings
from itertools import product

import numpy as np
from scipy import stats
from scipy.integrate import ODEintWarning, odeint, solve_ivp

import likefree as lf
from benchmarks.suite.problem import each_draw, normal_terms
from benchmarks.suite.problems.equations import FIRST_CASES, SIR_EQUATION, infected, solve


def loglikelihood(y, beta, gamma, sigma):
    curves = each_draw(infected, FIRST_CASES, beta[:, None], gamma[:, None])
    return stats.norm.logpdf(y, curves, sigma[:, None])[:, ~np.isnan(y)].sum(axis=1)


MODEL = lf.Model(
    lambda rng, beta, gamma: infected(FIRST_CASES, beta, gamma),
    SIR_EQUATION.prior,
    noise=lambda output, sigma: stats.norm(output, sigma),
    loglikelihood=loglikelihood,
)


YEARS = np.arange(21.0)
PREDATION = {
    "rates": stats.truncnorm([-2, -1, -1, -2], np.inf, [1, 0.05, 0.05, 1], [0.5, 0.05, 0.05, 0.5]),
    "start": stats.lognorm(1, scale=[10, 10]),
    "sigma": stats.lognorm(1, scale=np.exp([-1, -1])),
}


def slopes(time, counts, growth, losses, gains, deaths):
    hare, lynx = counts
    return (growth - losses * lynx) * hare, (gains * hare - deaths) * lynx


SOLVERS = {
    "odeint": lambda rng, rates, start: odeint(
        slopes, start, YEARS, (*rates,), tfirst=True, rtol=1e-5, atol=1e-3
    ),
    "solve_ivp": lambda rng, rates, start: (
        solve_ivp(slopes, (0, 20), start, t_eval=YEARS, args=rates).y.T
    ),
}


def populations(rates, start):
    return np.vstack([start, solve((*start,), *rates, 0.25)[:20]])


def predation_loglikelihood(counts, rates, start, sigma):
    paths = np.array([*map(populations, rates, start)])
    return normal_terms(np.log(counts), np.log(paths), sigma[:, None]).sum(axis=(1, 2))


def compared(posterior, exact):
    """The errors of the means in sds, and the ratios of the sds."""
    means, sds = (
        np.array([np.hstack([*figures(one).values()]) for one in (posterior, exact)])
        for figures in (lf.Posterior.mean, lf.Posterior.std)
    )
    return [*np.abs(means[0] - means[1]) / sds[1]], [*sds[0] / sds[1]]


def lynx(seeds, path):
    if path:
        columns = np.genfromtxt(path, delimiter=",", names=True)
        counts = np.column_stack([columns["hare"], columns["lynx"]])
    else:
        typical = populations([0.55, 0.028, 0.024, 0.8], [34.0, 5.9])
        counts = np.random.default_rng(0).lognormal(np.log(typical), 0.25)
    known = lf.Model(lambda rng, **_: counts, PREDATION, loglikelihood=predation_loglikelihood)
    exact = lf.exact(known, counts, rng=0)
    for (name, solver), seed in product(SOLVERS.items(), seeds):
        model = lf.Model(solver, PREDATION, noise=lambda y, sigma: stats.lognorm(sigma, scale=y))
        began, posterior = time.process_time(), lf.infer(model, counts, rng=seed)
        errors, ratios = compared(posterior, exact)
        print(
            f"{name:9} {seed:2} means within {max(errors):.2f} sd, sds {min(ratios):.2f} to "
            f"{max(ratios):.2f}, {posterior.simulations} simulations, "
            f"{time.process_time() - began:.1f} CPU-s",
            flush=True,
        )


def gross_errors(seeds):
    for count in (0, 2):
        errors, ratios, named, began = [], [], 0, time.process_time()
        for seed in seeds:
            rng, y = np.random.default_rng(seed), SIR_EQUATION.observed(seed)
            bad, good = rng.choice(len(y), count, replace=False), y.copy()
            y[bad] += rng.choice([-1, 1], count) * 8 * 10 ** rng.uniform(0.8, 2, count)
            good[bad] = np.nan
            posterior, exact = lf.infer(MODEL, y, rng=seed), lf.exact(MODEL, good, rng=seed)
            found = compared(posterior, exact)
            errors, ratios = errors + found[0], ratios + found[1]
            named += sum(f"[{place}]" in posterior.outliers for place in bad)
        print(
            f"{count} errors of 6 to 100 sds: means within {max(errors):.2f} sd, sds "
            f"{min(ratios):.2f} to {max(ratios):.2f}, {named} of {len(seeds) * count} named, "
            f"{(time.process_time() - began) / len(seeds):.1f} s for both fits"
        )


def clean(seeds):
    runs = [
        lf.infer(MODEL, SIR_EQUATION.observed(seed), simulations=2500, rng=seed)
        for seed in (10 * seed + k for seed in seeds for k in range(10))
    ]
    print(
        f"Of {len(runs)} clean data sets, {sum(bool(run.outliers) for run in runs)} lost a value "
        f"and {sum(bool(run.warnings) for run in runs)} had a warning"
    )


def growth(seeds):
    """Every other data set has an error of 20 sds."""
    plans, found = [(1000,), (800, 1000), (200, 400, 600, 800, 1000)], {}
    for seed in seeds:
        y, good = SIR_EQUATION.observed(seed).copy(), SIR_EQUATION.observed(seed).copy()
        if seed % 2:
            y[seed % len(y)], good[seed % len(y)] = y[seed % len(y)] + 160, np.nan
        exact = lf.exact(MODEL, good, rng=seed)
        for budgets in plans:
            with tempfile.TemporaryDirectory() as folder:
                for budget in budgets:
                    run = lf.infer(MODEL, y, simulations=budget, rng=seed, store=f"{folder}/run")
            errors, ratios = map(np.array, compared(run, exact))
            figures = np.mean(errors**2), np.mean((ratios - 1) ** 2), run.ess
            found.setdefault(budgets, []).append([*figures, len(run.outliers) == seed % 2])
    for budgets, figures in found.items():
        means, sds, ess, right = np.mean(figures, axis=0)
        print(
            f"{len(budgets)} steps: RMS error of means {means**0.5:.3f} sd and of sds "
            f"{sds**0.5:.1%}, effective size {ess:.0f}, {right:.0%} with the right values set aside"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["errors", "clean", "growth", "lynx"])
    parser.add_argument("--seeds", type=int, nargs="+", default=range(10), metavar="N")
    parser.add_argument("--counts", metavar="FILE")
    options = parser.parse_args()
    warnings.simplefilter("ignore", lf.LikefreeWarning)
    warnings.simplefilter("ignore", ODEintWarning)
    if options.study == "lynx":
        lynx(options.seeds, options.counts)
    else:
        {"errors": gross_errors, "clean": clean, "growth": growth}[options.study](options.seeds)


if __name__ == "__main__":
    main()
