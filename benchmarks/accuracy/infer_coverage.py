"""How often the 90% intervals of `lf.infer` hold the truth, over data sets from the prior.

python -m benchmarks.accuracy.infer_coverage [SIMULATIONS ...]
"""

import sys
import warnings

import numpy as np

import likefree as lf
from benchmarks.accuracy.infer_cases import CASES
from benchmarks.tasks import model_of

DATA_SETS = 200
MODELS = {name: CASES[name].model for name in ("normal", "cauchy", "negative_binomial", "gandk")}
MODELS["two_moons"] = model_of("two_moons")


def coverage(model, simulations, data_sets=DATA_SETS):
    """The share covered for each parameter, and the share of runs that fell back on plain ABC."""
    rng = np.random.default_rng(0)
    truths = model.prior.draw(data_sets, rng)
    covered, plain = [], []
    for seed, data in enumerate(model.simulator(rng, **model.prior.layout.unpack(truths))):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", lf.LikefreeWarning)
            posterior = lf.infer(model, data, simulations=simulations, rng=seed)
        lower, upper = np.quantile(posterior.equal_theta, [0.05, 0.95], axis=0)
        covered.append((lower <= truths[seed]) & (truths[seed] <= upper))
        plain.append(posterior.fresh is None)
    return np.mean(covered, axis=0), np.mean(plain)


if __name__ == "__main__":
    for budget in map(int, sys.argv[1:] or (200, 2000)):
        for name, model in MODELS.items():
            shares, plain = coverage(model, budget)
            print(f"{name:18} {budget:6} covered {shares.round(3)}, plain {plain:.1%}", flush=True)
