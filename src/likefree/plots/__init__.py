"""Plots on matplotlib.

Each takes `ax`: one set of axes for each of its panels, or a figure to put them in. Without it, a
new pyplot figure is made. Each returns its axes, as an array if there are several.
"""

from likefree.plots.diagnostics import calibration, check, choice, sensitivity
from likefree.plots.likelihoods import likelihood
from likefree.plots.posteriors import marginals, pairs
from likefree.plots.runs import history, traces

__all__ = [
    "calibration",
    "check",
    "choice",
    "history",
    "likelihood",
    "marginals",
    "pairs",
    "sensitivity",
    "traces",
]
