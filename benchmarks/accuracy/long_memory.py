"""The figures of docs/long-memory.md. Name sections to run only those; `series` needs the
reference data.
"""

import sys
import warnings

import numpy as np
from scipy import linalg, stats

import likefree as lf
from benchmarks.peers import ask
from benchmarks.timing import reference_data
from likefree.stats.long_memory_rosenblatt import SUBSTEPS, split_noise

N = 1000


def limit():
    print("Skewness: the limit, the sum at n = 100, 1000 and 3000, the squares in a step of noise")
    for D in (0.1, 0.2, 0.3, 0.4, 0.45):
        sums = [lf.stats.rosenblatt_sum_cumulants(D, n)[2] for n in (100, 1000, 3000)]
        fine, weight, _ = split_noise(np.array([1 - D]), 1, SUBSTEPS, SUBSTEPS - 1)
        step = np.sum((2 * weight * linalg.eigvalsh(linalg.toeplitz(fine[0]))) ** 3)
        print(
            f"  D = {D}:", *(f"{k:.3f}" for k in (lf.stats.rosenblatt.cumulant(3, D), *sums, step))
        )


def score(posteriors, name, truth):
    """The RMSE of the posterior mean, and how often the 90% interval holds the truth."""
    means, lower, upper = np.array([(p.mean(name), *p.interval(name, 0.9)) for p in posteriors]).T
    return np.sqrt(np.mean((means - truth) ** 2)), np.mean((lower <= truth) & (truth <= upper))


def default_fits(build, batch, **options):
    return (lf.infer(build(x), x, rng=seed, workers=1, **options) for seed, x in enumerate(batch))


def whittle():
    print(f"fGn, n = {N}: RMSE over Whittle's on the same series, and coverage of 90% intervals")
    table = lf.simulate(lf.models.fgn(lf.stats.fgn(0.5, N, rng=0)), 100_000, rng=0)
    for seed, H in enumerate((0.3, 0.6, 0.8, 0.9), 1):
        batch = lf.stats.fgn(H, N, size=500, rng=seed)
        errors = np.array(ask("series", "whittle", batch=batch.tolist())) - H
        for method, count, posteriors in (
            ("one table", 500, (lf.rejection(table, x).adjust() for x in batch)),
            ("lf.infer", 100, default_fits(lf.models.fgn, batch[:100])),
        ):
            rmse, coverage = score(posteriors, "H", H)
            ratio = rmse / np.sqrt(np.mean(errors[:count] ** 2))
            print(f"  H = {H}, {method}, {count} series: {rmse:.4f} {ratio:.2f} {coverage:.1%}")


def others():
    print(f"n = {N}, 40 series, 5000 simulations: RMSE of H, and coverage of 90% intervals")
    cases = {
        "arfima, d = 0.3, ar = 0.3": (
            lambda x: lf.models.arfima(x, order=(1, 0)),
            lf.stats.arfima(0.3, N, ar=0.3, size=40, rng=2),
            0.8,
        ),
        "empirical marginal of floor(exp(2 fGn)), H = 0.8": (
            lambda x: lf.models.fgn(x, marginal="empirical"),
            np.floor(np.exp(2 * lf.stats.fgn(0.8, N, size=40, rng=3))),
            0.8,
        ),
    }
    for name, (build, batch, H) in cases.items():
        rmse, coverage = score(default_fits(build, batch, simulations=5000), "H", H)
        print(f"  {name}: {rmse:.4f} {coverage:.0%}")


def misses(ratios, H, distribution):
    """The % of 95% intervals below and above the variance, given s² over the variance."""
    D = 2 - 2 * H
    sd = np.sqrt(lf.stats.rosenblatt_sum_variance(D, N)) / N
    levels = distribution(D).cdf((ratios - 1) / sd)
    low, high = 100 * np.mean(levels < 0.025), 100 * np.mean(levels > 0.975)
    return f"{100 - low - high:.1f} ({low:.1f}, {high:.1f})"


def variance():
    print(f"95% intervals for the variance, n = {N}, 10,000 series: % covered (too low, too high)")
    for seed, H in enumerate((0.8, 0.85, 0.9, 0.95)):
        batch = lf.stats.fgn(H, N, size=10_000, rng=seed)
        ratios = np.mean(batch**2, axis=1)
        estimates = lf.models.fgn(batch[0]).summary(batch)[:, 0].clip(0.75, 0.99)
        for name, given in (("known", H), ("estimated", estimates)):
            rosenblatt = misses(ratios, given, lf.stats.rosenblatt)
            normal = misses(ratios, given, lambda D: stats.norm)
            print(f"  H = {H}, {name}: Rosenblatt {rosenblatt}, normal {normal}")
        independent = np.mean(np.abs(stats.chi2.cdf(N * ratios, N) - 0.5) < 0.475)
        print(f"  H = {H}, as if independent: {100 * independent:.1f}")
        fits = default_fits(lambda x: lf.models.fgn(x, loc=0), batch[:100], simulations=3000)
        lower, upper = np.array([fit.interval("scale", 0.95) for fit in fits]).T
        print(f"  H = {H}, the posterior of scale, 100 series: {np.sum((lower < 1) & (upper > 1))}")


def series():
    print("Reference series with the default method: H, its sd, and the check's p-value")
    for file, name, options in (
        ("NileMin", "fgn", {}),
        ("NileMin", "arfima", {}),
        ("videoVBR", "fgn", {}),
        ("ethernetTraffic", "fgn", {}),
        ("ethernetTraffic", "fgn", {"marginal": "empirical"}),
    ):
        x = np.loadtxt(reference_data() / "long-memory" / f"{file}.csv", skiprows=1)
        posterior = lf.infer(getattr(lf.models, name)(x, **options), x, rng=1)
        figures = f"{posterior.mean('H'):.3f} {posterior.std('H'):.3f}"
        print(f"  {file}, {name} {options}: {figures} {lf.check(posterior, rng=1).pvalue:.3f}")


def main():
    warnings.simplefilter("ignore", lf.LikefreeWarning)  # Some of these fits are meant to be bad.
    sections = {section.__name__: section for section in (limit, whittle, others, variance, series)}
    for name in sys.argv[1:] or sections:
        sections[name]()


if __name__ == "__main__":
    main()
