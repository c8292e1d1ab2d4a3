"""The study of Rifo and Andrade, "Approximate Bayesian inference for the Rosenblatt distribution".

Writes its Figure 1, Figure 2 and Table 1. Run with --help for the sizes.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import likefree as lf

TRUTHS = (0.1, 0.2, 0.3, 0.4)
DISTANCES = ("ks", "cvm", "kl", "hellinger")
rosenblatt = lf.stats.rosenblatt


def figure_1():
    figure, (left, right) = plt.subplots(1, 2, figsize=(8, 3), layout="constrained")
    x = np.linspace(-2.5, 3.5, 600)
    styles = ("-", (0, (3, 1)), ":", "-.", (0, (7, 2)))
    for D, style in zip((*TRUTHS, 0.45), styles, strict=True):
        left.plot(x, rosenblatt.cdf(x, D), linestyle=style)
        right.plot(x, rosenblatt.pdf(x, D), linestyle=style, label=f"D = {D}")
    left.set(xlabel="x", title="(a) Distribution function")
    right.set(xlabel="x", title="(b) Density")
    right.legend(frameon=False)
    return figure


def figure_2(model, table, samples, keep):
    figure, axes = plt.subplots(1, 4, figsize=(10, 2.8), layout="constrained")
    for D, ax in zip(TRUTHS, axes, strict=True):
        observed = samples[D][0]
        abc = lf.rejection(table, observed, distance="hellinger", keep=keep)
        bins = np.linspace(D - 0.06, D + 0.06, 25)
        ax.hist(abc["D"], bins, density=True, alpha=0.6, label="Hellinger")
        exact = lf.exact(model, observed, rng=1)["D"]
        ax.hist(exact, bins, density=True, histtype="step", color="black", label="exact")
        ax.axvline(D, color="tab:red", linestyle=":", label="truth")
        ax.set(xlabel="D", title=f"D = {D}", yticks=[])
    axes[0].legend(frameon=False, fontsize="small", loc="upper left")
    return figure


def table_1(model, table, samples, keep, simulations):
    """A Markdown table, turned so that each method has a row."""
    lines = ["| D | Method | Mean (sd) | RMSE | RMSE / bound | 95% coverage |", "| --- " * 6 + "|"]
    for D, data in samples.items():
        study = {"truth": {"D": D}, "data": data, "rng": 1}
        combined = lf.calibrate(table, distance=DISTANCES, keep=keep, **study)
        results = {
            **combined.parts,
            "minimum entropy": combined,
            "infer": lf.calibrate(model, method="infer", simulations=simulations, **study),
            "exact": lf.calibrate(model, method="exact", **study),
        }
        bound = (data.shape[1] * rosenblatt.fisher_information(D)) ** -0.5
        for name, result in results.items():
            rmse = result.rmse["D"]
            lines.append(
                f"| {D} | {name} | {D + result.bias['D']:.4f} ({result.sd['D']:.4f}) | {rmse:.5f} "
                f"| {rmse / bound:.2f} | {result.coverage['D']:.1%} |"
            )
        lines.append(f"| {D} | Cramér–Rao bound | | {bound:.5f} | 1 | |")
    return "\n".join(lines) + "\n"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default, meaning in (
        ("--n", 1000, "values in a sample"),
        ("--replicates", 1000, "samples for each D"),
        ("--simulations", 20_000, "rows of the table that the discrepancies share"),
        ("--keep", 100, "nearest rows kept"),
        ("--infer-simulations", 2000, "simulations for each run of lf.infer"),
        ("--seed", 1, "seed of the samples and the table"),
    ):
        parser.add_argument(name, type=int, default=default, help=f"{meaning} ({default})")
    parser.add_argument("--out", type=Path, default=Path(), help="folder for the three files")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)

    # The observed samples come from the eigenvalue expansion and the table from the fast sampler,
    # so any disagreement between the two would show as bias.
    rng, size = np.random.default_rng(args.seed), (args.replicates, args.n)
    samples = {D: rosenblatt.rvs_expansion(D, size, rng=rng) for D in TRUTHS}
    model = lf.models.rosenblatt(samples[0.1][0], loc=0, scale=1)
    table = lf.simulate(model, args.simulations, data=True, rng=rng)

    figure_1().savefig(args.out / "rosenblatt-figure-1.png", dpi=90)
    figure_2(model, table, samples, args.keep).savefig(args.out / "rosenblatt-figure-2.png", dpi=90)
    text = table_1(model, table, samples, args.keep, args.infer_simulations)
    (args.out / "rosenblatt-table-1.md").write_text(text, encoding="utf-8")
    print(text)


if __name__ == "__main__":
    main()
