"""The file reader, with all its checks, against NumPy's on clean files of a million rows."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.timing import Row, seconds
from likefree import files


def measure():
    values = np.random.default_rng(0).normal(size=(10**6, 4))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for width in (1, 4):
            files.write_csv(path, list("abcd")[:width], values[:, :width])
            ours = seconds(lambda: files.read_sheet(path).numbers())
            numpy = seconds(lambda: np.loadtxt(path, delimiter=",", skiprows=1))
            job = f"Read a CSV file of 10⁶ × {width} numbers"
            yield Row(job, "np.loadtxt", numpy / ours, 0.7, f"{ours:.2f} s")
