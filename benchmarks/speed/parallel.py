"""Efficiency on several workers, and the cost of a store.

Efficiency is the simulator's total time over (workers x the whole call's time), start-up included.
"""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from scipy import stats

import likefree as lf
from benchmarks.timing import Row, seconds

PRIOR = {"mu": stats.uniform(0, 1)}


def busy_model(duration):
    """Each call computes for `duration(mu)` seconds. Workers get these closures by value."""

    def simulator(rng, mu):
        end = time.thread_time() + duration(mu)
        while time.thread_time() < end:
            pass
        return rng.normal(mu, 0.1)

    return lf.Model(simulator, PRIOR)


def two_cores(job, duration, simulations, target):
    began = time.perf_counter()
    table = lf.simulate(busy_model(duration), simulations, rng=1, workers=2)
    elapsed = time.perf_counter() - began
    efficiency = sum(map(duration, table["mu"].tolist())) / (2 * elapsed)
    return Row(job, "two perfect cores", efficiency, target, f"{simulations:,} simulations")


def many_threads(sampler, simulations):
    model = lf.Model(lambda rng, mu: time.sleep(1) or rng.normal(mu, 0.1), PRIOR)
    sampler(busy_model(lambda mu: 0), 0.5, simulations=1000, rng=1)  # Imports and compiles.
    with ThreadPoolExecutor(256) as threads:
        began = time.perf_counter()
        used = sampler(model, 0.5, simulations=simulations, rng=1, workers=threads).simulations
        efficiency = used / (256 * (time.perf_counter() - began))
    job = f"{sampler.__name__}, a sleeping 1 s simulator"
    return Row(job, "256 perfect threads", efficiency, 0.8, f"{used:,} simulations")


def store_cost():
    run = partial(lf.rejection, busy_model(lambda mu: 0.001), 0.5, simulations=2500, rng=1)
    with tempfile.TemporaryDirectory(dir=".") as folder:  # /tmp may be in memory.
        paths = (Path(folder, name) for name in "ab")
        ratio = seconds(run, 2) / seconds(lambda: run(store=next(paths)), 2)
    return Row("A 1 ms simulator with a store", "no store", ratio, 0.953)


def measure():
    yield two_cores("A 20 ms simulator", lambda mu: 0.02, 3000, 0.95)
    yield two_cores("Run times from 1 to 100 ms", lambda mu: 0.001 * 100**mu, 1400, 0.9)
    yield store_cost()
    for sampler in (lf.rejection, lf.smc, lf.infer):
        yield many_threads(sampler, 10_000)
