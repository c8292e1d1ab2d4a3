"""A stored run grown in five equal steps, against one run of the same total.

    python -m benchmarks.accuracy.growth [--simulations N] [--runs N] [--seed N] [problem ...]

The problems are those of the suite. Errors are root mean squares over runs and parameters: of the
means in exact sds, and of the logarithms of the sds. "Unnoted" takes the one run's store without
its proposals, as release 0.1.0 wrote it, and simulates nothing.
"""

import argparse
import sqlite3
import tempfile
import time
import warnings
from contextlib import closing
from pathlib import Path

import numpy as np

import likefree as lf
from benchmarks.suite.answers import answer
from benchmarks.suite.problems import select
from benchmarks.suite.runs import compare

USUAL = ["summaries_2", "gandk_octiles", "summaries_100", "normal"]


def posteriors(problem, data, simulations, seed):
    def infer(budget, store):
        return lf.infer(model, data, simulations=budget, rng=seed, store=store, progress=False)

    model = problem.model()
    with tempfile.TemporaryDirectory() as folder:
        once, grown = Path(folder, "once"), Path(folder, "grown")
        yield "one run", infer(simulations, once)
        yield "five steps", [infer(step * simulations // 5, grown) for step in range(1, 6)][-1]
        with closing(sqlite3.connect(once)) as database:
            database.execute("DROP TABLE origins")
        yield "unnoted", infer(simulations, once)


def study(problem, simulations, seeds):
    errors, warned, start = {}, {}, time.process_time()
    for seed in seeds:
        data, exact = problem.observed(1 + seed % 3), answer(problem, 1 + seed % 3)
        for way, posterior in posteriors(problem, data, simulations, seed):
            figures = compare(problem, posterior, data, exact).values()
            errors.setdefault(way, []).extend((one["off"], np.log(one["ratio"])) for one in figures)
            warned[way] = warned.get(way, 0) + bool(posterior.warnings)
    print(f"{problem.name}, {len(seeds)} runs, {time.process_time() - start:.0f} CPU-seconds")
    for way, own in errors.items():
        means, sds = np.sqrt(np.mean(np.square(own), axis=0))
        print(f"  {way:10} means {means:.3f}  sds {sds:.3f}  warned {warned[way]}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=USUAL)
    for name, default in {"simulations": 5000, "runs": 2, "seed": 0}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    given = parser.parse_args()
    warnings.simplefilter("ignore", lf.LikefreeWarning)
    for chosen in select(given.problems):
        study(chosen, given.simulations, range(given.seed, given.seed + given.runs))
