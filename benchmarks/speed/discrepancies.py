"""The cost of each whole-sample discrepancy that SciPy also has, on samples of 1000 values."""

from functools import partial

import numpy as np
from scipy import stats

from benchmarks.timing import Row, seconds
from likefree.distances.discrepancies import against


def batched(test, observed, samples):
    return test(observed[None], samples, axis=1)


def one_by_one(distance, observed, samples):
    return [distance(observed, sample) for sample in samples]


PEERS = {
    "ks": partial(batched, partial(stats.ks_2samp, method="asymp")),
    "cvm": partial(batched, partial(stats.cramervonmises_2samp, method="asymptotic")),
    "wasserstein": partial(one_by_one, stats.wasserstein_distance),
    "energy": partial(one_by_one, stats.energy_distance),
}


def measure():
    rng = np.random.default_rng(1)
    observed, samples = rng.normal(size=1000), rng.normal(size=(500, 1000))
    for name, peer in PEERS.items():
        ours = seconds(partial(against(name, observed), samples))
        theirs = seconds(partial(peer, observed, samples))
        detail = f"{1e6 * ours / len(samples):.1f} µs a sample"
        yield Row(f"Discrepancy {name}, n = 1000", "SciPy", theirs / ours, 2, detail)
