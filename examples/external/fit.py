"""Fit a simulator written in another language: `python fit.py`. Run it again to resume."""

from pathlib import Path

import numpy as np
from scipy import stats

import likefree as lf

SCRIPT = Path(__file__).with_name("epidemic.awk")

simulator = lf.external(
    ["awk", "-f", SCRIPT, "-v", "beta={beta}", "-v", "gamma={gamma}", "-v", "seed={seed}"],
    timeout=10,
)
prior = {"beta": stats.uniform(0, 4), "gamma": stats.uniform(0, 1)}
model = lf.Model(simulator, prior, summary=np.sqrt)

if __name__ == "__main__":
    observed = simulator(np.random.default_rng(1), beta=1.6, gamma=0.45)
    print(lf.infer(model, observed, simulations=2000, rng=1, workers=2, store="epidemic.db"))
