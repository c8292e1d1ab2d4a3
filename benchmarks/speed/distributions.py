"""The Rosenblatt distribution against scipy.stats.norm and against its own expansion."""

from functools import partial

import numpy as np
from scipy import stats

import likefree as lf
from benchmarks.timing import Row, seconds

MILLION = 10**6


def functions():
    rng = np.random.default_rng(0)
    x, p = lf.stats.rosenblatt.rvs(0.3, size=MILLION, random_state=rng), rng.random(MILLION)
    for method, values in (("pdf", x), ("cdf", x), ("ppf", p)):
        ours = seconds(partial(getattr(lf.stats.rosenblatt, method), values, 0.3), 5)
        theirs = seconds(partial(getattr(stats.norm, method), values), 5)
        detail = f"{ours * 1e3:.0f} ns a value against {theirs * 1e3:.0f}"
        yield Row(f"A million Rosenblatt {method}s", "scipy.stats.norm", theirs / ours, 0.2, detail)


def sampling():
    rng = np.random.default_rng(0)
    weights, D = lf.stats.rosenblatt.eigenvalues(100, 0.3), rng.uniform(0, 0.5, (1000, 1))
    theirs = seconds(lambda: (rng.standard_normal((1000, 100)) ** 2 - 1) @ weights, 50) / 1000
    draw = partial(lf.stats.rosenblatt.rvs, size=(1000, 1000), random_state=rng)
    for job, shapes in (("one D", 0.3), ("a D for each 1000", D)):
        ours = seconds(partial(draw, shapes), 5)
        detail = f"{ours * 1e3:.1f} ns a draw against {theirs * 1e9:.0f}"
        ratio = theirs * MILLION / ours
        yield Row(f"Rosenblatt draws, {job}", "100-term expansion in NumPy", ratio, 50, detail)


def measure():
    yield from functions()
    yield from sampling()
