"""Gross errors among raw values, which a summary would pass on unseen.

A value is one if it lies farther out than any in the prior's simulations whose central quantiles
have the most similar shape. Distances are from the median, in interquartile ranges. Data with no
value far out cost no simulation.
"""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from likefree.arrays import Array
from likefree.description import Description
from likefree.errors import InputError
from likefree.learning import nearest_rows
from likefree.model import Model
from likefree.outputs import Outputs
from likefree.running import Options, Runner, before_first_run
from likefree.samplers.infer import outliers

_LEAST_VALUES = 10
_ORDINARY_DISTANCE = 3.5  # That is 4.7 sds of a normal distribution.
_SIMILAR, _MOST_NUMBERS = 300, 2**23
_SHARE = 0.1  # Of the budget and of the time.

_KEPT = (
    "The model cannot produce {}, given the rest of the data, so this posterior may be far off. "
    "Correct the data, or have the summary skip NaN, as np.nanmean does, and they are set aside."
)


@dataclass(frozen=True)
class Screened:
    """What to run instead, and the simulations that were spent to find that."""

    model: Model
    observed: Any
    options: Options
    set_aside: dict[str, float] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    spent: int = 0


def screen(model: Model, observed: Any, budget: int, options: Options, revised: bool) -> Screened:
    unchanged = Screened(model, observed, options)
    is_built_in = model.rebuilt and model.structure in ("sample", "series")
    if not (is_built_in or (model.summary and not model.has_default_summary)):
        return unchanged
    if not (described := model.describe(observed)).parts or not _suspects(described):
        return unchanged
    if is_built_in:
        return _built_in(unchanged, described)
    return _own(unchanged, described, budget, revised)


def _built_in(run: Screened, data: Description) -> Screened:
    """Its simulations are cheap. Its summaries and priors depend on the data, so it is rebuilt."""
    model, rng = run.model, np.random.default_rng(0)
    if len(data.parts) > 1 or len(data.parts[0].shape) != 1 or model.rebuilt is None:
        return run
    parameters = model.prior.sample(int(np.clip(5e5 / data.size, 20, 3 * _SIMILAR)), rng)
    with np.errstate(all="ignore"):
        rows = model.simulator(rng, **parameters, **model.prior.layout.fixed)
    if not (found := _beyond(data, rows, outliers.MARGIN)):
        return run
    observed = data.without(found)
    return replace(run, model=model.rebuilt(observed), observed=observed, set_aside=found)


def _own(run: Screened, data: Description, budget: int, revised: bool) -> Screened:
    """The values become gaps, if the user's summary can skip those."""
    count = min(int(_SHARE * budget), _SIMILAR, _MOST_NUMBERS // data.full_size)
    # Summaries that are as many as the values hide none, and have a test of their own.
    if not count or len(summaries := run.model.summarise(run.observed, data)[0]) >= data.size:
        return run
    # The store belongs to the run that follows, and so may the seed.
    options, timeout = run.options | {"store": None, "rng": 0}, run.options.get("timeout")
    if timeout is not None:
        options["timeout"] = _SHARE * timeout
        run = replace(run, options=run.options | {"timeout": (1 - _SHARE) * timeout})

    def trial() -> dict[str, Any]:
        own: dict[str, Any] = {"simulations": count, "method": "trial", "keep_data": True}
        with Runner(run.model, run.observed, **own, **options) as runner:
            pieces = [rows for _, rows in runner.successes(run.model.prior.draw(count, runner.rng))]
            outcome = runner.finish({"spent": runner.simulations, "found": {}})
        if pieces and not runner.model.outputs.ragged and runner.description is not None:
            rows = np.concatenate(pieces)[:, -runner.complete.full_size :]
            # With Cauchy tails, clean data pass this margin equally seldom for any number of rows.
            margin = outliers.MARGIN * _SIMILAR / len(rows)
            outcome |= {"found": _beyond(runner.complete, rows, margin)}
        return outcome | {"outputs": vars(runner.model.outputs)}

    if not (outcome := before_first_run("infer", run.observed, run.options, revised, trial)):
        return run
    run, found = replace(run, spent=outcome["spent"]), outcome["found"]
    if not found:
        return run
    model = run.model.with_outputs(Outputs.from_plain(outcome["outputs"]))
    observed = model.describe(run.observed).without(found)
    with suppress(InputError):
        if len(model.summarise(observed)[0]) == len(summaries):
            return replace(run, model=model, observed=observed, set_aside=found)
    return replace(run, notes=(_KEPT.format(outliers.listed(found)),))


def _suspects(data: Description) -> list[Array]:
    """The observed places of each series of numbers that has a value far out."""
    usable = np.concatenate([part.observed & (not part.categories) for part in data.parts])
    found, values = [], data.values
    for places in (own[usable[own]] for table in data.whole_tables for own in table.T):
        if len(places) >= _LEAST_VALUES:
            distances, shape = _standardised(values[None, places])
            found += [places] * bool(
                np.isfinite(shape).all() and np.abs(distances).max() >= _ORDINARY_DISTANCE
            )
    return found


def _beyond(data: Description, rows: Array, margin: float) -> dict[str, float]:
    """The few values that lie `margin` times as far out as any of the similar `rows` go."""
    found, values = np.zeros(data.full_size, bool), data.values
    for places in _suspects(data):
        (own,), (shape,) = _standardised(values[None, places])
        others, shapes = _standardised(rows[np.isfinite(rows[:, places]).all(axis=1)][:, places])
        gaps = np.nan_to_num(np.linalg.norm(shapes - shape, axis=1), nan=np.inf)
        if len(others := others[nearest_rows(gaps, _SIMILAR)]):
            low, high = margin * others.min(initial=0), margin * others.max(initial=0)
            found[places] = ((own < low) | (own > high)) & (np.abs(own) >= _ORDINARY_DISTANCE)
    few = found.sum() <= outliers.most_outliers(data.size)
    return data.entries(np.flatnonzero(found[data.observed] & few))


def _standardised(rows: Array) -> tuple[Array, Array]:
    """The distances, and the shape of each row's centre."""
    marks = np.quantile(rows, [0.5, 0.25, 0.75, 0.1, 0.9], axis=1).T
    centres, spreads = marks[:, :1], marks[:, 2:3] - marks[:, 1:2]
    with np.errstate(all="ignore"):
        return (rows - centres) / spreads, np.arcsinh((marks[:, 1:] - centres) / spreads)
