"""How soon lf.infer obeys a timeout or Ctrl-C on a problem of the accuracy suite, and its memory.

Either sets a flag. The delay is the time until the flag is next read, and then until the result
is returned. Times are CPU seconds, and the first run includes JAX's import and compilation.
"""

import argparse
import resource
import sys
import time
import warnings
from pathlib import Path
from unittest.mock import patch

import numpy as np

import likefree as lf
from benchmarks.suite.problems import PROBLEMS
from likefree.running.stopping import Stop


def readings(problem, simulations, stop_at=np.inf):
    """When and where a run read the flag, and when it ended. It is set from reading `stop_at`."""
    log = []

    def reason(_):
        frame = sys._getframe(1)
        while (
            frame.f_code.co_name in ("stopped", "remaining", "<lambda>")
            or "running" in Path(frame.f_code.co_filename).parts
        ):
            frame = frame.f_back
        place = f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"
        log.append((time.process_time(), place))
        return "timeout" if len(log) > stop_at else None

    model, observed = problem.model(), problem.observed(1)
    with patch.object(Stop, "reason", property(reason)):
        lf.infer(model, observed, simulations=simulations, rng=1, workers=1)
    times, places = zip(*log, (time.process_time(), "the result"), strict=True)
    return np.array(times), places


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problem", choices=PROBLEMS, metavar="PROBLEM")
    parser.add_argument("--simulations", type=int)
    parser.add_argument("--stops", type=int, default=4, help="runs to stop, at even intervals")
    options = parser.parse_args()
    warnings.simplefilter("ignore", lf.LikefreeWarning)
    problem = PROBLEMS[options.problem]
    times, places = readings(problem, options.simulations)
    gaps = np.diff(times)
    print(f"The run took {np.ptp(times):.1f} s. The longest times between readings:")
    for k in np.argsort(-gaps)[:6]:
        print(f"{gaps[k]:6.2f} from {places[k]} to {places[k + 1]}")
    print("From the reading that stops a run to its result:")
    moments = np.linspace(times[0], times[-2], options.stops + 2)[1:-1]
    for k in np.searchsorted(times, moments):
        stopped, where = readings(problem, options.simulations, k)
        k = min(k, len(stopped) - 1)
        print(f"{stopped[-1] - stopped[k]:6.2f} at {where[k]}", flush=True)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"Peak memory: {peak / (1e9 if sys.platform == 'darwin' else 1e6):.2f} GB")


if __name__ == "__main__":
    main()
