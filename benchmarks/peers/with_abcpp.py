"""abcpp, a C++ port of R's abc."""

import abcpp

from benchmarks.problems import linear_table
from benchmarks.timing import seconds


def adjusted_rejection(rows, width):
    parameters, summaries, observed = linear_table(rows, width)
    control = {"method": "loclinear", "tol": 5000 / rows}
    return seconds(lambda: abcpp.abc(observed, parameters, summaries, control))
