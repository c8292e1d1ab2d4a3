"""pyABC on one core, with its database in memory."""

import time

import numpy as np
import pyabc

from benchmarks import problems


def ladder(task, observed, simulations):
    """Each generation under its adaptive distance, with the CPU time spent by then."""
    simulator, width, lower, upper = problems.TO_ACCURACY[task]
    names, rng = [f"p{i}" for i in range(width)], np.random.default_rng(1)
    np.random.seed(1)
    steps, start = [], time.process_time()

    class Clocked(pyabc.MedianEpsilon):
        def update(self, *arguments, **keywords):
            steps.append(time.process_time() - start)
            super().update(*arguments, **keywords)

    run = pyabc.ABCSMC(
        lambda p: {"x": simulator(rng, np.array([[p[name] for name in names]]))[0]},
        pyabc.Distribution(**{name: pyabc.RV("uniform", lower, upper - lower) for name in names}),
        pyabc.AdaptivePNormDistance(p=1, scale_function=pyabc.distance.mad),
        population_size=1000,
        eps=Clocked(),
        sampler=pyabc.SingleCoreSampler(),
    )
    run.new("sqlite://", {"x": np.array(observed)})
    history = run.run(max_total_nr_simulations=simulations)
    steps.append(time.process_time() - start)
    spent = history.get_all_populations()["samples"].cumsum().tolist()[1:]
    populations = (history.get_distribution(t=t) for t in range(history.max_t + 1))
    return [
        (seconds, count, frame[names].to_numpy(), weights)
        for seconds, count, (frame, weights) in zip(steps, spent, populations, strict=False)
    ]
