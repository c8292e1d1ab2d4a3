"""One run of `lf.infer` on a problem, and how it compares with the exact answer."""

import functools
import time
import traceback
import warnings

import numpy as np

import likefree as lf
from benchmarks.suite.answers import ROUNDING_VARIANCE, answer
from benchmarks.suite.coverage import interval


def run(problem, number, simulations=None, seed=0):
    """The run's record, as plain values. An exception becomes its "error"."""
    simulations = simulations or problem.simulations
    record = {"problem": problem.name, "kind": problem.kind, "data": number}
    record |= {"simulations": simulations, "seed": seed}
    try:
        data, exact, clock = problem.observed(number), answer(problem, number), Stopwatch()
        model, start = problem.model(clock.timed), time.process_time()
        posterior, notes = infer(model, data, simulations, 1000 * seed + number)
        seconds = time.process_time() - start
        record |= {"warnings": notes, "cpu": seconds, "learning": seconds - clock.seconds}
        return record | {"quantities": compare(problem, posterior, data, exact)}
    except Exception:
        return record | {"error": traceback.format_exc()}


def infer(model, data, simulations, seed):
    """The posterior, and every warning that likefree issued or kept in it."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", lf.LikefreeWarning)
        posterior = lf.infer(model, data, simulations=simulations, rng=seed, progress=False)
    issued = [str(w.message) for w in caught if issubclass(w.category, lf.LikefreeWarning)]
    return posterior, list(dict.fromkeys([*posterior.warnings, *issued]))


class Stopwatch:
    """The CPU time spent in the user's own functions."""

    seconds = 0.0

    def timed(self, function):
        @functools.wraps(function)
        def wrapper(*arguments, **keywords):
            start = time.thread_time()
            try:
                return function(*arguments, **keywords)
            finally:
                self.seconds += time.thread_time() - start

        return wrapper


def compare(problem, posterior, data, exact):
    """Each quantity's figures. `posterior[name]` must give equally weighted draws."""
    draws = {name: np.asarray(posterior[name]) for name in problem.prior}
    figures = {}
    for label, values in problem.quantities(draws, data).items():
        exact_mean, exact_sd = exact["moments"][label]
        shares = exact["shares"].get(label)
        mean = float(values.mean())
        sd = float(np.sqrt(values.var() + (ROUNDING_VARIANCE if shares else 0)))
        figures[label] = {"mean": mean, "sd": sd, "exact mean": exact_mean, "exact sd": exact_sd}
        figures[label] |= {"off": (mean - exact_mean) / exact_sd, "ratio": sd / exact_sd}
        figures[label]["interval"] = interval(values)
        if shares:
            common = sum(min(share, np.mean(values == int(k))) for k, share in shares.items())
            figures[label]["total variation"] = float(1 - common)
    return figures


def extremes(figures):
    """The worst error of a mean, and the least and the greatest sd ratio."""
    offs, ratios = np.transpose([(one["off"], one["ratio"]) for one in figures.values()])
    return np.abs(offs).max(), ratios.min(), ratios.max()


def verdict(figures):
    """One of "close", "off" and "far". NaN is far."""
    off, least, greatest = extremes(figures)
    if off <= 0.5 and least >= 0.8 and greatest <= 1.25:
        return "close"
    return "off" if off <= 1.5 and least >= 0.67 and greatest <= 2 else "far"
