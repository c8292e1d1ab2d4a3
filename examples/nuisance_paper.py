"""The studies of Grazian (2013), "ABC for the elimination of nuisance parameters".

python examples/nuisance_paper.py [--simulations 1000000] [--figures FOLDER]
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

import likefree as lf

GANDK = {"A": 3, "B": 1, "g": 2, "k": 0.5}
LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)


@dataclass
class Problem:
    """A model and data for which the integrated and profile log likelihoods are known."""

    model: lf.Model
    data: Any
    quantity: str
    values: np.ndarray
    integrated: Callable
    profile: Callable

    def relative(self, log_likelihood):
        logs = log_likelihood(self.values)
        return np.exp(logs - logs.max())

    def error(self, likelihood):
        return np.abs(likelihood(self.values) - self.relative(self.integrated)).max()


def poisson_ratio(first, second, shape=1.0, rate=0.2):
    """Both means are Gamma(shape, rate)."""
    (s1, n1), (s2, n2) = ((np.sum(x), len(x)) for x in (first, second))
    prior = stats.gamma(shape, scale=1 / rate)

    def integrated(ratio):
        exposure = (n1 + rate) * ratio + n2 + rate
        return (
            s1 * np.log(ratio / exposure)
            - s2 * np.log(exposure)
            + 2 * shape * np.log((1 + ratio) / exposure)
        )

    def profile(ratio):
        return s1 * np.log(ratio) - (s1 + s2) * np.log(n1 * ratio + n2)

    model = lf.models.poisson_ratio((first, second), rate1=prior, rate2=prior)
    values = np.geomspace(1e-6, 1e6, 4000)
    return Problem(model, (first, second), "ratio", values, integrated, profile)


def neyman_scott(strata=100, tau=3.0, sigma_prior=None):
    """Pairs with sigma = 1, whose means are N(0, tau²) in truth and in the prior."""
    rng = np.random.default_rng(2013)
    data = rng.normal(rng.normal(0, tau, (strata, 1)), 1, (strata, 2))
    within, between = data.var(axis=1, ddof=1).sum(), np.sum(data.mean(axis=1) ** 2)

    def profile(sigma):
        return -2 * strata * np.log(sigma) - within / (2 * sigma**2)

    def integrated(sigma):
        variance = tau**2 + sigma**2 / 2
        return profile(sigma) + strata * np.log(sigma / variance**0.5) - between / (2 * variance)

    sigma_prior = sigma_prior or stats.uniform(0, 5)
    model = lf.models.neyman_scott(data, sigma=sigma_prior, means=stats.norm(0, tau))
    return Problem(model, data, "sigma", np.linspace(0.3, 3, 2000), integrated, profile)


def two_samples():
    rng = np.random.default_rng(2013)
    return poisson_ratio(rng.poisson(3, 10), rng.poisson(2, 10))


def closed_forms(simulations):
    print("Against the closed forms, by SMC with adjustment")
    print(f"{'':8}{'error':>8}{'maximum':>9}{'exact':>8}{'profile':>9}   95% interval")
    figure = Figure(figsize=(8, 3), layout="constrained")
    problems = two_samples(), neyman_scott()
    for ax, problem in zip(figure.subplots(1, 2), problems, strict=True):
        posterior = lf.smc(
            problem.model, problem.data, simulations=simulations, particles=simulations // 50, rng=1
        )
        likelihood = lf.integrated_likelihood(posterior.adjust(), problem.quantity)
        values = problem.values
        exact, profile = map(problem.relative, (problem.integrated, problem.profile))
        print(
            f"{problem.quantity:8}{problem.error(likelihood):8.3f}{likelihood.mle:9.3f}"
            f"{values[exact.argmax()]:8.3f}{values[profile.argmax()]:9.3f}"
            "   {:.3f} to {:.3f}".format(*likelihood.interval())
        )
        shown = np.maximum(exact, profile) > 0.001
        ax.fill_between(values[shown], *likelihood.band(values[shown]), alpha=0.3, linewidth=0)
        ax.plot(values[shown], likelihood(values[shown]), label="ABC")
        ax.plot(values[shown], exact[shown], "k--", linewidth=1, label="closed form")
        ax.plot(values[shown], profile[shown], ":", label="profile")
        ax.set(xlabel=problem.quantity, ylabel="relative likelihood")
    figure.axes[0].legend(frameon=False)
    return figure


def shrinking_tolerance(simulations):
    """As in the paper: rejection, by the Euclidean distance between sufficient statistics."""
    problem, keep = two_samples(), max(simulations // 200, 200)
    print(f"\nThe Poisson ratio by rejection, keeping {keep:,} draws")
    print(f"{'simulations':>12}{'tolerance':>11}{'error':>8}{'adjusted':>10}")
    for budget in keep * 2 * 3 ** np.arange(7):
        posterior = lf.rejection(
            problem.model, problem.data, simulations=budget, keep=keep, distance="euclidean", rng=1
        )
        plain, adjusted = (
            problem.error(lf.integrated_likelihood(result, "ratio"))
            for result in (posterior, posterior.adjust())
        )
        print(f"{budget:12,}{posterior.tolerance:11.2f}{plain:8.3f}{adjusted:10.3f}")


def gandk_quantiles(simulations):
    truth = lf.stats.gandk(GANDK["g"], GANDK["k"], 0.8, loc=GANDK["A"], scale=GANDK["B"])
    data = truth.rvs(1000, random_state=2013)
    model = lf.models.gandk(data, **dict.fromkeys(GANDK, stats.uniform(0, 10)))
    rejection = lf.rejection(model, data, simulations=simulations, keep=1000, rng=1)
    posteriors = {
        "rejection": rejection,
        "adjusted": rejection.adjust(),
        "mcmc": lf.mcmc(model, data, simulations=simulations, rng=1),
        "infer": lf.infer(model, data, simulations=max(simulations // 30, 2000), rng=1),
    }
    print("\nQuantiles of a g-and-k distribution from 1000 values: 95% likelihood intervals")
    print(f"{'':10}{'simulations':>12}{'ess':>7}", *(f"{f'Q({p})':>14}" for p in LEVELS))
    print(f"{'truth':29}", *(f"{truth.ppf(p):14.2f}" for p in LEVELS))
    figure = Figure(figsize=(10, 2.4), layout="constrained")
    axes = figure.subplots(1, len(LEVELS), sharey=True)
    for method, posterior in posteriors.items():
        cells = []
        for ax, p in zip(axes, LEVELS, strict=True):
            likelihood = lf.integrated_likelihood(posterior, f"Q({p})")
            ends = np.ravel(likelihood.intervals())
            cells.append(f"{ends[0]:.2f} to {ends[-1]:.2f}".rjust(14))
            ax.plot(*likelihood.grid, likelihood(*likelihood.grid), label=method)
            if method == "mcmc":
                ax.set(xlim=likelihood.grid[0][[0, -1]], xlabel=f"Q({p})")
                ax.axvline(truth.ppf(p), color="black", linewidth=0.6)
        print(f"{method:10}{posterior.simulations:12,}{posterior.ess:7,.0f}", *cells)
    axes[0].set_ylabel("relative likelihood")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--simulations", type=int, default=1_000_000)
    parser.add_argument("--figures", type=Path, help="a folder for the two figures")
    options = parser.parse_args(arguments)
    figures = {"nuisance-closed-forms": closed_forms(options.simulations)}
    shrinking_tolerance(options.simulations)
    figures["nuisance-quantiles"] = gandk_quantiles(options.simulations)
    if options.figures:
        options.figures.mkdir(parents=True, exist_ok=True)
        for name, figure in figures.items():
            figure.savefig(options.figures / f"{name}.png", dpi=80)


if __name__ == "__main__":
    main()
