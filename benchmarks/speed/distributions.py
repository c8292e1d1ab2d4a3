"""The Rosenblatt distribution against scipy.stats.norm, and the fast paths of the sample models."""

from functools import partial

import numpy as np
from scipy import special, stats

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


def hand_written_gandk(rng, size, n, ranks):
    """Prior draws and the built-in model's summaries, from order statistics in plain NumPy."""
    A, B, g, k = rng.uniform(0, 10, (4, size, 1))
    gaps = np.diff(ranks, prepend=0, append=n + 1)
    sums = rng.standard_gamma(gaps, (size, len(gaps))).cumsum(axis=1)
    z = special.ndtri(sums[:, :-1] / sums[:, -1:])
    x = A + B * (1 + 0.8 * np.tanh(g * z / 2)) * z * (1 + z * z) ** k
    logs, middle = np.log(np.diff(x)), len(ranks) // 2
    spread = (logs[:, middle - 1] + logs[:, middle]) / 2
    return np.column_stack([x[:, middle], spread, np.delete(logs, middle - 1, 1) - spread[:, None]])


def gandk_rejection():
    rng = np.random.default_rng(0)
    x = lf.stats.gandk.rvs(2, 0.5, 0.8, loc=3, size=1000, random_state=rng)
    model = lf.models.gandk(x, **dict.fromkeys("ABgk", stats.uniform(0, 10)))
    ranks = model.summary.ranks
    ours = seconds(lambda: lf.rejection(model, x, simulations=2 * MILLION, rng=1, workers=1)) / 2
    theirs = seconds(lambda: [hand_written_gandk(rng, 2000, x.size, ranks) for _ in range(500)])
    detail = f"{1 / ours:.1f} million a second on one core, against {1 / theirs:.1f}"
    against = "a hand-written order-statistics simulator, without its rejection step"
    yield Row("Built-in g-and-k rejection", against, theirs / ours, 2, detail)


def measure():
    yield from functions()
    yield from sampling()
    yield from gandk_rejection()
