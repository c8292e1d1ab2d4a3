"""How much of the exact posterior lies in each run's 90% intervals.

That is the chance that an interval holds the truth, given the data. It varies far less between runs
than whether it does, so a few runs of a kind tell its coverage.
"""

import numpy as np

from benchmarks.suite.sampling import posterior_blocks


def spread(values):
    """Whole numbers evenly over their unit intervals, so that an exact interval covers 90%."""
    if values.dtype.kind not in "ib":
        return values
    return values + np.random.default_rng(0).uniform(-0.5, 0.5, len(values))


def interval(values):
    return np.quantile(spread(values), [0.05, 0.95]).tolist()


def covered(figures, exact):
    """A vector counts as one parameter, so that its components do not drown a noise sd."""
    shares = {}
    for label, one in figures.items():
        (lower, upper), values = one["interval"], spread(exact[label])
        share = np.mean((lower <= values) & (values <= upper))
        shares.setdefault(label.partition("[")[0], []).append(share)
    return float(np.mean([np.mean(own) for own in shares.values()]))


def with_coverage(records, problems):
    """Each run gains "covered". The exact draws for a data set serve all its runs."""
    problems, exact = {problem.name: problem for problem in problems}, {}
    for record in records:
        problem, number = problems[record["problem"]], record["data"]
        if (problem.name, number) not in exact:
            data = problem.observed(number)
            draws = next(posterior_blocks(problem, data, problem.rng(number, 2)))
            exact[problem.name, number] = problem.quantities(draws, data)
        if "error" not in record:
            record |= {"covered": covered(record["quantities"], exact[problem.name, number])}
        yield record
