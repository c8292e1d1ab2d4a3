"""Batched fractional Gaussian noise against its peers, and how a fit's cost grows with n."""

import tracemalloc

import numpy as np

import likefree as lf
from benchmarks.peers import ask
from benchmarks.timing import Row, seconds


def plain_embedding(H, n, rng):
    """Davies and Harte's method as one would write it in NumPy, for all rows at once."""
    powers = np.abs(np.arange(-1.0, n + 2)) ** (2 * H[:, None])
    covariances = np.diff(powers, 2) / 2
    eigenvalues = np.fft.rfft(np.hstack([covariances, covariances[:, -2:0:-1]])).real
    coefficients = rng.standard_normal((len(H), 2 * n + 2)).view(complex)
    coefficients[:, [0, -1]] *= np.sqrt(2)
    return np.fft.irfft(coefficients * np.sqrt(n * np.abs(eigenvalues)))[:, :n]


def simulation(rows, n):
    rng = np.random.default_rng(0)
    H = rng.uniform(0.05, 0.9, rows)
    ours = seconds(lambda: lf.stats.fgn(H, n, rng=rng), 5) / rows
    peers = {
        "plain NumPy embedding": seconds(lambda: plain_embedding(H, n, rng), 5) / rows,
        **ask("series", "fgn", H=H.tolist(), n=n),
    }
    for peer, theirs in peers.items():
        detail = f"{ours / n * 1e9:.0f} ns a value against {theirs / n * 1e9:.0f}"
        yield Row(f"{rows} fGn series of {n:,}, each its own H", peer, theirs / ours, 2, detail)


def fit_cost(n):
    """Seconds for each n log n, and peak bytes, of a fit with a fixed number of simulations."""
    series = lf.stats.fgn(0.8, n, rng=1)

    def fit():
        lf.rejection(lf.models.fgn(series), series, simulations=1000, rng=1, workers=1)

    taken = seconds(fit, 2)
    tracemalloc.start()
    fit()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return taken / (n * np.log(n)), peak


def measure():
    yield from simulation(1000, 1000)
    yield from simulation(20, 100_000)
    smallest, _ = fit_cost(1000)
    for n in (10_000, 100_000):
        cost, peak = fit_cost(n)
        detail = f"peak memory {peak / 1e6:.0f} MB"
        yield Row(f"fgn fit to {n:,} values", "n log n from 1,000", smallest / cost, 0.9, detail)
