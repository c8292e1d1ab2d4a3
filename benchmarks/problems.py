"""Simulators that likefree and its peers share. They import nothing of likefree."""

import numpy as np
from scipy.special import ndtri

from benchmarks.tasks import two_moons

OCTILES = 125 * np.arange(1, 8)
GAPS = np.diff([0, *OCTILES, 1001])


def gandk_quantile(z, A, B, g, k):
    return A + B * (1 + 0.8 * np.tanh(g * z / 2)) * z * (1 + z * z) ** k


def gandk_sample(rng, A, B, g, k):
    return gandk_quantile(rng.standard_normal(1000), A, B, g, k)


def octiles(sample):
    return np.sort(sample)[OCTILES - 1]


def gandk_order_statistics(rng, theta, gaps=GAPS):
    """A batch of order statistics, by default the octiles of 1000, without the sample."""
    sums = rng.standard_gamma(gaps, (len(theta), len(gaps))).cumsum(axis=1)
    return gandk_quantile(ndtri(sums[:, :-1] / sums[:, -1:]), *theta.T[:, :, None])


def ma2_series(rng, first, second):
    noise = rng.standard_normal((len(first), 102))
    return noise[:, 2:] + first[:, None] * noise[:, 1:-1] + second[:, None] * noise[:, :-2]


def two_lags(x):
    return np.column_stack([(x[:, lag:] * x[:, :-lag]).mean(axis=1) for lag in (1, 2)])


def ma2_autocovariances(rng, first, second):
    return two_lags(ma2_series(rng, first, second))


# The batched simulator of `theta`, its width, and the bounds of its uniform prior.
TO_ACCURACY = {"gandk": (gandk_order_statistics, 4, 0, 10), "two_moons": (two_moons, 2, -1, 1)}


def linear_table(rows, width):
    """Four parameters, `width` summaries, and the observed summaries."""
    rng = np.random.default_rng(0)
    parameters = rng.standard_normal((rows, 4))
    summaries = parameters @ rng.standard_normal((4, width)) + rng.standard_normal((rows, width))
    return parameters, summaries, np.full(width, 0.3)


def ma2(rng, theta):
    return ma2_autocovariances(rng, *theta.T)


def line(rng, theta):
    """Least squares on 30 points from −1 to 1: the intercept, the slope and the log residual sd."""
    x = np.linspace(-1, 1, 30)
    y = rng.normal(theta[:, :1] + theta[:, 1:2] * x, theta[:, 2:])
    (slope, intercept), squares = np.polyfit(x, y.T, 1, full=True)[:2]
    return np.column_stack([intercept, slope, np.log(squares / 28) / 2])


def gandk_spacings(rng, theta):
    """The median and the log spacings of the octiles."""
    x = gandk_order_statistics(rng, theta)
    return np.column_stack([x[:, 3], np.log(np.diff(x))])


# The batched simulator of summaries, the bounds of its uniform prior, and the true parameters.
SMALL_BUDGET = {
    "ma2": (ma2, [-1, -1], [1, 1], [0.6, 0.2]),
    "line": (line, [-5, -5, 0.2], [5, 5, 3], [1, -2, 1]),
    "gandk": (gandk_spacings, [0] * 4, [10] * 4, [3, 1, 2, 0.5]),
}
