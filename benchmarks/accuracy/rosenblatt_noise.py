"""How often the 90% intervals of `lf.models.rosenblatt_noise` hold H.

H is drawn from its prior, and the series come from a grid eight times finer than the model's.
"""

import argparse
import warnings

import numpy as np

import likefree as lf


def study(batch, truths, simulations, shared):
    table = shared and lf.simulate(lf.models.rosenblatt_noise(batch[0]), simulations, rng=0)
    results = []
    for seed, series in enumerate(batch):
        source = table or lf.models.rosenblatt_noise(series)
        posterior = lf.infer(source, series, simulations=simulations, rng=seed)
        results.append([posterior.mean("H"), *posterior.interval("H", 0.9)])
    errors, lower, upper = np.transpose(results) - truths
    bias = f"{errors.mean():+.4f} ± {errors.std() / np.sqrt(len(batch)):.4f}"
    covered = np.mean((lower <= 0) & (upper >= 0))
    print(f"{simulations:7,} simulations: covered {covered:.1%}, bias {bias}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, nargs="+", default=[1000, 20_000], metavar="N")
    parser.add_argument("--series", type=int, default=100)
    parser.add_argument("--length", type=int, default=1000)
    parser.add_argument("--table", action="store_true", help="share one table among the series")
    options, rng = parser.parse_args(), np.random.default_rng(0)
    warnings.simplefilter("ignore", lf.LikefreeWarning)
    truths = rng.uniform(0.5, 0.99, options.series)
    batch = lf.stats.rosenblatt_noise(truths, options.length, substeps=64, rng=rng)
    for simulations in options.simulations:
        study(batch, truths, simulations, options.table)


if __name__ == "__main__":
    main()
