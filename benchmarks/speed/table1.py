"""The Rosenblatt paper's Table 1, against the paper written out in NumPy and SciPy.

Both sides use 1000 samples of 1000 values for each of four values of D, and one shared table. Both
are timed on a slice, in CPU seconds, and extrapolated. The transcription is given every advantage
that takes no thought: it too simulates its table once, and it bins each row of it once.
"""

import time
from functools import partial

import numpy as np
from scipy import stats

import likefree as lf
from benchmarks.timing import Row, seconds

TRUTHS = (0.1, 0.2, 0.3, 0.4)
DISTANCES = ("ks", "cvm", "kl", "hellinger")
N, REPLICATES, SIMULATIONS, KEEP = 1000, 1000, 20_000, 100
EDGES = np.r_[-np.inf, np.arange(-3, 5, 0.25), np.inf]

cpu_seconds = partial(seconds, clock=time.process_time)


def expansion(eigenvalues, rng):
    remainder = np.sqrt(1 - 2 * np.sum(eigenvalues**2)) * rng.standard_normal(N)
    return (rng.standard_normal((N, len(eigenvalues))) ** 2 - 1) @ eigenvalues + remainder


def shares(sample):
    return (np.histogram(sample, EDGES)[0] + 0.5) / (N + 0.5 * (len(EDGES) - 1))


def plain_posterior_means(observed, theta, table, table_shares):
    p = shares(observed)
    distances = (
        stats.ks_2samp(observed[None], table, method="asymp", axis=1).statistic,
        stats.cramervonmises_2samp(observed[None], table, method="asymptotic", axis=1).statistic,
        stats.entropy(p, table_shares, axis=1),
        1 - np.sqrt(p * table_shares).sum(axis=1),
    )
    return [theta[np.argsort(d)[:KEEP]].mean() for d in distances]


def plain_seconds(rows=400):
    rng, eigenvalues = np.random.default_rng(1), lf.stats.rosenblatt.eigenvalues(100, 0.3)
    table = np.array([expansion(eigenvalues, rng) for _ in range(rows)])
    arguments = (
        expansion(eigenvalues, rng),
        rng.random(rows),
        table,
        np.array([*map(shares, table)]),
    )
    sample = cpu_seconds(lambda: expansion(eigenvalues, rng), 20)
    pair = cpu_seconds(lambda: plain_posterior_means(*arguments)) / rows
    samples = len(TRUTHS) * REPLICATES
    return sample * (samples + SIMULATIONS) + pair * samples * SIMULATIONS


def our_seconds(replicates=25):
    """The observed samples come from the expansion here too, as in the study itself."""
    model = lf.models.rosenblatt(np.arange(N), loc=0, scale=1)
    rng = np.random.default_rng(1)

    def study(count):
        for D in TRUTHS:
            data = lf.stats.rosenblatt.rvs_expansion(D, (count, N), rng=rng)
            lf.calibrate(table, truth={"D": D}, data=data, distance=DISTANCES, keep=KEEP, rng=1)

    start = time.process_time()
    table = lf.simulate(model, SIMULATIONS, data=True, rng=1)
    study(2)  # This compiles the kernels and indexes the table.
    setup = time.process_time() - start
    return setup + cpu_seconds(lambda: study(replicates), 1) * REPLICATES / replicates


def measure():
    ours, plain = our_seconds(), plain_seconds()
    detail = f"{ours:,.0f} s against {plain / 3600:,.1f} h of CPU, both extrapolated"
    yield Row("Rosenblatt Table 1", "NumPy and SciPy transcription", plain / ours, 100, detail)
