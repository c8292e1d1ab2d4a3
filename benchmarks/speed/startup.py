"""Whole processes, from start to exit, beside the time that ELFI takes to import."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.peers import ROOT, python_of
from benchmarks.timing import Row, seconds

TINY_RUN = """
import likefree as lf
from scipy import stats
model = lf.Model(lambda rng, mu: rng.normal(mu), {{"mu": stats.norm()}})
print(lf.{}(model, 0.5, simulations=1000, rng=1))
"""


def run(*command, **variables):
    subprocess.run(command, check=True, capture_output=True, env=os.environ | variables)


def measure():
    elfi = seconds(partial(run, python_of("elfi"), "-c", "import elfi"), 4)
    likefree = Path(sys.executable).with_name("likefree")
    demo = [likefree, "fit", "rosenblatt", ROOT / "examples" / "rosenblatt_sample.csv", "--seed=1"]
    jobs = {
        "`likefree --help`": ([likefree, "--help"], 10),
        "A tiny `rejection` run": ([sys.executable, "-c", TINY_RUN.format("rejection")], 1 / 0.7),
        "A tiny `infer` run": ([sys.executable, "-c", TINY_RUN.format("infer")], 1 / 0.7),
    }
    for job, (command, target) in jobs.items():
        ours = seconds(partial(run, *command), 5)
        yield Row(
            job, "importing ELFI", elfi / ours, round(target, 2), f"{ours:.3f} s against {elfi:.2f}"
        )
    warm = seconds(partial(run, *demo))
    with tempfile.TemporaryDirectory() as empty:
        cold = seconds(partial(run, *demo, NUMBA_CACHE_DIR=empty), 1)
    detail = f"{cold:.1f} s against {warm:.1f}"
    yield Row("The demo with nothing compiled yet", "the same, warm", warm / cold, 0.25, detail)
