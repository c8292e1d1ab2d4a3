"""The snp table of R's abcrf package, and model choice on raw data against the exact evidence.

    python -m benchmarks.accuracy.tables [choice] [parameters] [evidence] [--seed N] [--block N]

`--block` says which thousand rows of the table are analysed with the other 9000; the first is 0.
LIKEFREE_DATA must name the folder of reference data. The forest's errors are kept under .peers.
"""

import argparse
import multiprocessing
import os
import resource
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor

import likefree as lf
from benchmarks import peers
from tests.trust_cases import CASES

HELD_OUT = 1000
PARAMETERS = ["N1", "N2", "N3", "ta", "ts", "N4", "r"]
EVIDENCE = [
    "regression, prior sd 2",
    "regression, prior sd 100",
    "AR(1) or AR(2), 200 values",
    "line or constant, 1000 points",
]
SEEDS = 3


def _rows(block: int) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    rows = pd.read_csv(Path(os.environ["LIKEFREE_DATA"], "tables/snp.csv.gz"))
    held = rows.index // HELD_OUT == block
    return rows[held], rows[~held], list(rows.columns[1 + len(PARAMETERS) :])


def choice(seed: int, block: int) -> None:
    held, rest, summaries = _rows(block)
    tables = {str(label): own[summaries] for label, own in rest.groupby("modindex")}
    began = time.process_time()
    result = lf.choose(tables, held[summaries].iloc[0], rng=seed)
    found = np.array([*result.predict(held[summaries]).values()])
    truth = held["modindex"].to_numpy() - 1
    print(
        f"error {np.mean(found.argmax(axis=0) != truth):.1%}, "
        f"by the confusion matrix {1 - np.diag(result.confusion_matrix).mean():.1%}, "
        f"log loss {-np.log(found[truth, np.arange(HELD_OUT)]).mean():.3f}, "
        f"{time.process_time() - began:.0f} CPU-seconds"
    )


def parameters(seed: int, block: int) -> None:
    """Of the third scenario, which has all seven. The forest has abcrf's settings."""
    *parts, summaries = _rows(block)
    held, rest = (part[part["modindex"] == 3] for part in parts)
    table, tests = (lf.Table(part[PARAMETERS], part[summaries]) for part in (rest, held))
    study = lf.calibrate(table, data=tests, method="infer", level=0.9, rng=seed)
    forest = RandomForestRegressor(500, min_samples_leaf=5, max_features=1 / 3, random_state=0)

    def forest_errors() -> list[float]:
        means = [forest.fit(rest[summaries], rest[n]).predict(held[summaries]) for n in PARAMETERS]
        return [*np.sqrt(np.mean((means - held[PARAMETERS].to_numpy().T) ** 2, axis=1))]

    print(
        f"On {study.replicates} rows: RMSE, a 500-tree forest's, their ratio, and 90% coverage "
        f"± {np.sqrt(0.9 * 0.1 / study.replicates):.1%}"
    )
    errors = peers.cached("tables", f"forest {block}", forest_errors)
    for name, theirs in zip(PARAMETERS, map(float, errors), strict=True):
        ours = study.rmse[name]
        print(
            f"  {name:3} {ours:8.4g} {theirs:8.4g} {ours / theirs:5.2f} {study.coverage[name]:6.1%}"
        )


def _choices(case: str, seed: int) -> str:
    models, observed, exact = CASES[case]()
    began, first = time.process_time(), next(iter(models))
    results = [lf.choose(models, observed, rng=SEEDS * seed + k) for k in range(SEEDS)]
    errors = " ".join(f"{result.probabilities[first] - exact:+.3f}" for result in results)
    seconds = (time.process_time() - began) / SEEDS
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    line = f"  {case:30} {exact:.3f}  {errors}  {seconds:5.1f} s {megabytes:5.0f} MB"
    if case != EVIDENCE[-1]:
        return line
    began = time.process_time()
    lf.infer([*models.values()][-1], observed, rng=seed)
    return f"{line}\n  One fit of the line takes {time.process_time() - began:.1f} s"


def evidence(seed: int, block: int) -> None:
    """Each case has a process of its own, whose peak memory is then that case's."""
    print(f"The exact probability, {SEEDS} errors, and one choice's CPU time and memory")
    for case in EVIDENCE:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(pool.apply(_choices, (case, seed)), flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", lf.LikefreeWarning)
    parts = {part.__name__: part for part in (choice, parameters, evidence)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--block", type=int, default=0, choices=range(10))
    given = parser.parse_args()
    for chosen in given.parts:
        parts[chosen](given.seed, given.block)
