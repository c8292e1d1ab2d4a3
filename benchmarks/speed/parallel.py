"""Efficiency on several workers, the cost of a store, and the runner's own overhead.

Efficiency is the simulator's total time over (workers x the whole call's time), start-up included.
`python -m benchmarks.speed.parallel` also runs the slow cases: three samplers on 256 threads.
"""

import tempfile
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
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
    return Row("A 1 ms simulator with a store", "no store", ratio, 1 / 1.05)


def overheads():
    def cpu(model, simulations):
        run = partial(lf.rejection, model, 0.5, simulations=simulations, rng=1)
        return seconds(run, clock=time.process_time) / simulations

    each = cpu(lf.Model(lambda rng, mu: mu, PRIOR), 100_000)
    yield Row("Overhead of a plain call", "7 µs", 7e-6 / each, 1, f"{each * 1e6:.1f} µs")
    trivial = lf.Model(lambda rng, mu: mu + rng.standard_normal(len(mu)), PRIOR, batched=True)
    rate = 1 / cpu(trivial, 10**7)
    detail = f"{rate / 1e6:.0f} million a CPU-second"
    yield Row("A trivial batched simulator", "22 million a CPU-second", rate / 22e6, 1, detail)


def moving_average():
    def simulate(rng, a, b):
        noise = rng.standard_normal((len(a), 102))
        return noise[:, 2:] + a[:, None] * noise[:, 1:-1] + b[:, None] * noise[:, :-2]

    def summary(x):
        return np.column_stack([(x[:, lag:] * x[:, :-lag]).mean(axis=1) for lag in (1, 2)])

    def bare(batch):
        rng = np.random.default_rng(1)
        for _ in range(200_000 // batch):
            summary(simulate(rng, rng.random(batch), rng.random(batch)))

    model = lf.Model(simulate, dict.fromkeys("ab", stats.uniform()), summary=summary, batched=True)
    ours = partial(lf.rejection, model, np.ones(100), simulations=200_000, rng=1)
    best = min(seconds(partial(bare, n), 2, time.process_time) for n in (250, 1000, 10_000))
    ratio = best / seconds(ours, clock=time.process_time)
    return Row("A batched MA(2)", "bare NumPy at its best batch size", ratio, 0.95)


def measure():
    yield from overheads()
    yield moving_average()
    yield two_cores("A 20 ms simulator", lambda mu: 0.02, 1500, 0.95)
    yield two_cores("Run times from 1 to 100 ms", lambda mu: 0.001 * 100**mu, 700, 0.9)
    yield store_cost()


if __name__ == "__main__":
    warnings.simplefilter("ignore", lf.LikefreeWarning)
    for row in measure():
        print(row)
    for sampler in (lf.rejection, lf.smc, lf.infer):
        print(many_threads(sampler, 20_000))
