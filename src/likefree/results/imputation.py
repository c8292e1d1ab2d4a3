"""A posterior's draws of what was not observed, given what was."""

from typing import TYPE_CHECKING, Any

import numpy as np

from likefree.arrays import Array, whole_number
from likefree.description import Description
from likefree.errors import InputError, SimulationError, first_few
from likefree.noise import Noisy
from likefree.running import Options, Runner, Series, Trial

if TYPE_CHECKING:
    from likefree.results.posterior import Posterior

_USUAL_SIMULATIONS = 5000, 20_000
_SIMULATIONS_PER_DRAW = 5
_MOST_NUMBERS = 2**24
_LEAST_SIMULATIONS, _LEAST_GROUPS = 400, 50
_GROUPS, _MOST_REPLICATES = 600, 32
_MOST_NAMED = 4

_DOUBTS = (
    "On held-out simulations, the imputed draws are too narrow or off centre at {}",
    "On held-out simulations, the imputed draws are too wide at {}",
    "On held-out simulations, the imputed draws miss some of what the data say about {}",
    "The observed data are unlike all the simulations, so the imputed draws are extrapolated at {}",
)


def imputed(
    posterior: "Posterior", n: int, simulations: int | None, options: Options
) -> tuple[Description, Array, list[str]]:
    """The description of complete rows, `n` of them, and warnings."""
    model, observed, n = posterior.model, posterior.observed, whole_number(n, "n")
    if model is None or observed is None:
        raise InputError("impute() needs the simulator, which files and tables do not hold")
    if simulations is not None:
        whole_number(simulations, "simulations")
    if model.outputs.varying:
        raise InputError("impute() needs data sets of one length; pad the simulator's with NaN")
    model = model if model.summary is None else model.with_summary(None)
    with Series("impute", options) as series:
        is_exact = False
        if isinstance(model.simulator, Noisy) and not model.simulator.is_random:
            trial = Trial.of(model, observed, _USUAL_SIMULATIONS[0], series.options("trial"))
            is_exact = trial.terms is not None
        least = max(2 * n, _LEAST_SIMULATIONS)
        usual = int(np.clip(posterior.simulations or np.inf, *_USUAL_SIMULATIONS))
        budget = simulations or (least if is_exact else max(usual, _SIMULATIONS_PER_DRAW * n))
        if budget < (n if is_exact else least):
            raise InputError(f"imputing {n:,} data sets needs at least {least:,} simulations")
        own: dict[str, Any] = {"method": "impute", "keep_data": True, **series.options("")}
        with Runner(model, observed, simulations=budget, **own) as runner:
            if is_exact:
                rows, doubts = _independent(runner, posterior, n), list[str]()
            else:
                rows, doubts = _smoothed(runner, posterior, n, simulations or max(least, 2000))
            complete = runner.complete
            values = complete.values_without(posterior.outliers)
            rows = np.where(np.isnan(values), rows, values)
            return runner.finish((complete, rows, doubts))


def _independent(runner: Runner, posterior: "Posterior", n: int) -> Array:
    """Given the parameters, what was observed says nothing more of the rest."""
    pieces: list[Array] = []
    while (left := n - sum(map(len, pieces))) and runner.remaining:
        theta = posterior.draw_all_parameters(left, runner.rng)
        pieces += [rows for _, rows in runner.successes(theta)]
        if not pieces and runner.simulations >= _LEAST_SIMULATIONS:
            break
    runner.require_success()
    runner.require_observed_shape()
    return np.concatenate(pieces)


def _smoothed(
    runner: Runner, posterior: "Posterior", n: int, least: int
) -> tuple[Array, list[str]]:
    """From the whole budget, or as much beyond the `least` as memory allows."""
    from likefree.learning import LEAST_REPLICATES, smooth

    first = _independent(runner, posterior, 1)
    complete = runner.complete
    if not (complete.has_gaps or posterior.outliers):
        return first.repeat(n, axis=0), []
    simulations = min(runner.remaining, max(_MOST_NUMBERS // complete.full_size, least))
    replicates = int(np.clip(simulations // _GROUPS, LEAST_REPLICATES, _MOST_REPLICATES))
    theta = posterior.draw_all_parameters(max(simulations // replicates, 1), runner.rng)
    # Every draw is simulated once before any is again, so a timeout leaves them all alike.
    groups, pieces, done = np.tile(np.arange(len(theta)), replicates), [], 0
    while done < len(groups) and runner.remaining:
        pieces.append(runner.run(theta[groups[done : done + runner.stage_rows]]))
        done += len(pieces[-1])
    rows = np.concatenate([first[:0], *pieces])
    worked = ~np.isnan(rows).all(axis=1)
    rows, groups, pieces = rows if worked.all() else rows[worked], groups[:done][worked], []
    if np.count_nonzero(np.bincount(groups) >= LEAST_REPLICATES - 1) < _LEAST_GROUPS:
        cause = f"before the {runner.stopped}" if runner.stopped == "timeout" else "succeeded"
        raise SimulationError(f"only {len(rows):,} simulations {cause}, too few to impute from")
    complete = runner.complete
    names, values = np.array(complete.place_names()), complete.values_without(posterior.outliers)
    with runner.learning("conditioning on the data"):
        tables = complete.whole_tables
        found = smooth(rows, groups, theta, values, tables, n, runner.rng, lambda: runner.stopped)
    doubts = []
    for text, places in zip(
        _DOUBTS, (found.too_narrow, found.too_wide, found.uninformed, found.outside), strict=True
    ):
        if len(named := names[places]):
            doubts.append(f"{text.format(first_few(named.tolist(), _MOST_NAMED))}.")
    return found.draws, doubts
