"""What every benchmark shares."""

import os
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Row:
    """One comparison. A larger `ratio` is better, and it meets the target at `target` or above."""

    job: str
    against: str
    ratio: float
    target: float
    detail: str = ""


def seconds(job, repeats=3, clock=time.perf_counter):
    """The shortest of several runs, which leaves out compilation and other one-off costs."""
    times = []
    for _ in range(repeats):
        start = clock()
        job()
        times.append(clock() - start)
    return min(times)


def cpu_seconds(job, repeats=3):
    """As `seconds`, summed over this process's threads."""
    return seconds(job, repeats, time.process_time)


def reference_data():
    folder = os.environ.get("LIKEFREE_DATA")
    if not folder:
        raise SystemExit("Set LIKEFREE_DATA to the folder of reference data.")
    return Path(folder)
