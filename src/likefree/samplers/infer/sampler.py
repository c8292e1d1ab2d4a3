"""The public function, and the posterior that it returns."""

import copy
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any, Literal, Unpack

import numpy as np

from likefree.arrays import Array, whole_number
from likefree.errors import InputError
from likefree.learning import LEAST_PAIRS, THOROUGH, dispersion
from likefree.model import Model
from likefree.results import Posterior, Table
from likefree.running import (
    Options,
    Record,
    Runner,
    announce,
    limit_threads,
    seed_from,
)
from likefree.samplers.comparing import check_table_options, require_unknowns
from likefree.samplers.importance import Pool, Stage
from likefree.samplers.infer import diagnosis, neighbours, outliers as bad_values, rounds, schedule
from likefree.samplers.infer.drawing import Draws
from likefree.samplers.infer.extremes import Screened, screen
from likefree.samplers.infer.focus import Focus
from likefree.samplers.infer.guide import Guide
from likefree.samplers.infer.known import has_likelihood, infer_with_noise
from likefree.samplers.infer.nuisance import with_nuisance
from likefree.samplers.infer.observing import Observer
from likefree.samplers.infer.rounds import State
from likefree.samplers.infer.supply import Supply
from likefree.samplers.infer.wide import with_predictions
from likefree.samplers.misfit import shape_errors
from likefree.weighted import effective_size, normalised

DEFAULT_SIMULATIONS = 20_000
_LEAST_DRAWS = 20_000
_MOST_DRAWS = 200_000
_MOST_NUMBERS_DRAWN = 2**22

_OUTSIDE = (
    "The observed data lie outside everything that was simulated, so this is the plain ABC result, "
    "without adjustment. The model or the prior may not fit the data; lf.check tells more."
)
_NO_SIMULATOR = (
    "The table has no model to add simulations with, so only its {:,} were used; "
    "lf.load(path, model) gives a saved table its model."
)
_TOO_FEW = "Too few simulations succeeded to learn from, so this is the plain ABC result."


def infer(
    model: Model | Table,
    observed: Any,
    *,
    simulations: int | None = None,
    interest: str | Iterable[str] | None = None,
    outliers: Literal["set aside", "keep"] = "set aside",
    revised: bool = False,
    **options: Unpack[Options],
) -> Posterior:
    """The posterior, by sequential ABC with learned summaries and a learned local adjustment.

    Raw data also get a learned likelihood of their single values, which takes some seconds.

    Args:
        model: A model, or a table of prior simulations.
        simulations: The hard budget; 20,000 by default, or all the rows of a table. Those that a
            table or the store holds count in it, so only the difference is simulated.
        interest: The parameters to report. The others are integrated out by simulation.
        outliers: What to do with a few values or summaries that the model cannot produce.
        revised: Start from the store's simulations even if they were made for other observed data.
    """
    robust, table = bad_values.sets_aside(outliers), None
    if revised and options.get("store") is None:
        raise InputError("revised=True needs the store of the run for the earlier data")
    if isinstance(model, Table):
        table, simulations = _rows_to_use(model, observed, simulations)
        if simulations == table.simulations:
            timed = learns_likelihood(table, simulations)
            check_table_options(options | {"timeout": None} if timed else options)
        if simulations <= table.simulations and not learns_likelihood(table, simulations):
            return announce(_from_table(table, observed, interest, robust, options))
        assert table.model is not None
        model = table.model
    require_unknowns(model)
    budget = whole_number(
        DEFAULT_SIMULATIONS if simulations is None else simulations, "simulations"
    )
    if table is None and has_likelihood(model, budget):
        again = partial(infer, interest=interest, outliers=outliers, revised=revised)
        return infer_with_noise(model, observed, budget, interest, robust, revised, options, again)
    screened = Screened(model, observed, options)
    if robust and table is None:
        screened = screen(model, observed, budget, options, revised)
    model, observed, options = screened.model, screened.observed, screened.options
    runner = Runner(
        model,
        observed,
        simulations=budget - screened.spent,
        method="infer",
        revised=revised,
        **options,
    )
    focus = Focus.on(model.prior, interest)
    runner.settings["interest"] = None if interest is None else list(focus.layout.names)
    runner.settings |= {} if robust else {"outliers": outliers}
    with runner:
        state, recent = runner.carry_on(
            lambda stored: schedule.run(Supply(runner, stored, table), focus, robust),
            (table.simulations, table.failures) if table else (0, 0),
        )
        record = runner.record("enough matches" if runner.remaining else "budget")
        record = record.with_warnings(*(table.warnings if table else screened.notes))
        record = record.after(screened.spent)
        details = {
            "prior": model.prior,
            "model": runner.model,
            "observed": observed,
            "table": table,
        }
        posterior = _posterior(
            state, focus, record, runner.rng, recent, screened.set_aside, **details
        )
        return runner.finish(posterior)


def _rows_to_use(table: Table, observed: Any, simulations: int | None) -> tuple[Table, int]:
    """The table as the data see it, with a record of those rows alone, and the budget."""
    table, made = table.given(observed), table.record
    # Failures count, unless the rows are only some of those that were made.
    rows = made.simulations if len(table) == made.simulations - made.failures else len(table)
    budget = whole_number(simulations or rows, "simulations")
    if budget < len(table):
        table, rows = table.remembered(budget, partial(table.take, np.arange(budget))), budget
    table = copy.copy(table)
    table.record = replace(made, simulations=rows, failures=rows - len(table))
    if budget > made.simulations and table.model is None:
        table.record = table.record.with_warnings(_NO_SIMULATOR.format(rows))
    return table, max(budget, rows) if table.model else rows


def learns_likelihood(table: Table, budget: int) -> bool:
    """Whether its rows are raw data that get one. That takes a while, so a timeout has a use."""
    is_raw = table.model is not None and table.model.summary is None and not table.is_weighted
    return is_raw and bool(Guide.affords(budget, table.summaries.shape[1]))


def _from_table(
    table: Table,
    observed: Any,
    interest: str | Iterable[str] | None,
    robust: bool,
    options: Options,
) -> Posterior:
    focus, seed = Focus.on(table.prior, interest), seed_from(options.get("rng"))
    rng, target = np.random.default_rng(seed), table.summarise(observed)
    theta, values, used = table.theta, table.summaries, len(table)
    z = table.prior.to_normal(theta, rng)
    record = replace(
        table.record,
        method="infer",
        seed=seed,
        settings={"interest": None if interest is None else list(focus.layout.names)},
    )
    with limit_threads():
        model = table.model
        description = model.describe(observed) if model and not model.summary else None
        stage = Stage(theta, z, values, z[:0], used)
        observer = Observer.fit(values[:1000], z[:1000, focus.needed], target, description)
        stage = observer.record(stage, rng)
        tested = not (model and model.has_default_summary)
        found, warnings = schedule.vet(stage.values, target, robust) if tested else ((), ())
        if found:
            observer = observer.without(found, stage.values, z[:, focus.needed])
        features, origin = observer.features(stage.values), observer.target
        if description is None and not observer.outliers:
            features, origin = with_predictions(table, features, origin)
        pool = Pool.from_prior(z, features, used, table.weights)
        state = replace(State.of(pool, observer, focus), target=origin, warnings=warnings)
        if used >= LEAST_PAIRS:
            state = rounds.learn(state, focus, THOROUGH, rng)
        details = {"prior": table.prior, "model": table.model, "observed": observed, "table": table}
        return _posterior(state, focus, record, rng, stage, {}, **details)


def _posterior(
    state: State,
    focus: Focus,
    record: Record,
    rng: np.random.Generator,
    recent: Stage,
    set_aside: dict[str, float],
    **details: Any,
) -> Posterior:
    fit, prior, observer = state.fit, details["prior"], state.observer
    if observer.outliers:
        set_aside = set_aside | _named_outliers(observer, details["model"], details.get("table"))
    diagnostics: dict[str, Any] = {"learners": {}, "outliers": set_aside}
    record = record.with_warnings(*state.warnings)
    if set_aside:
        record = record.with_warnings(bad_values.warning(set_aside))
    details |= {"layout": focus.layout, "record": record, "history": state.history}
    has_nuisance = focus.layout.names != prior.layout.names

    def of_simulations(pool: Pool, rows: Array, **more: Any) -> Posterior:
        weights = normalised(pool.log_weights[rows])
        if has_nuisance:
            more["all_parameters"] = prior.from_normal(
                pool.z[rng.choice(rows, min(4 * len(rows), 2000), p=weights)]
            )
        return Posterior(focus.parameters(pool.z[rows]), weights, **details | more)

    if fit is None or fit.extrapolates:
        record = record.with_warnings(_TOO_FEW if fit is None else _OUTSIDE)
        rows = neighbours.plain_abc(state.pool, state.target)
        return of_simulations(state.pool, rows, record=record, diagnostics=diagnostics)
    draws = Draws.of(fit, state.learned, focus, state.pool.z, state.nearest.failed, rng)
    if (matches := neighbours.exact_matches(state.nearest, state.target)) is not None:
        diagnostics["learners"] = {"exact matches": 1.0}
        return of_simulations(state.nearest, matches, diagnostics=diagnostics, fresh=draws)
    count = min(record.simulations, _MOST_DRAWS, _MOST_NUMBERS_DRAWN // len(focus.needed))
    count = max(count, _LEAST_DRAWS)
    found = diagnosis.diagnose(state, focus, recent, rng)
    details["record"] = record.with_warnings(*found.warnings)
    diagnostics |= found.to_dict() | {
        "learners": fit.learners,
        "summaries": len(fit.neighbourhood.origin),
        "recalibrated": len(draws.tilt.tables),
    }
    # Mass that spilled over an edge may be misplaced by an sd, which moves a mean by its share.
    error, ranks = 1 / fit.size + draws.spill**2, fit.ranks
    if state.verdict and (particles := state.verdict.particles):
        draws, share = replace(draws, particles=particles), particles.share
        error = (1 - share) ** 2 * error + share**2 / particles.size
        ranks = state.verdict.ranks if share >= 0.5 else ranks
        share = state.verdict.share
        learners = {name: (1 - share) * own for name, own in fit.learners.items() if share < 1}
        diagnostics["learners"] = learners | {"network": share}
    size, dispersions = 1 / (error + 1 / count), np.zeros(prior.dimension)
    if ranks:  # Few ranks vouch for a shape only to their own precision.
        unchecked = max(size / effective_size(ranks.weights), 1)
        dispersions[state.learned] = unchecked * dispersion(ranks)
    theta = draws(count, rng)
    if has_nuisance:
        recent = replace(recent, values=recent.values[:, observer.kept])
        observed = observer.observed[observer.kept]
        details["all_parameters"] = with_nuisance(prior, draws, recent, observed, rng)
    return Posterior(
        theta,
        np.full(count, 1 / count),
        effective_size=size,
        shape_errors=shape_errors(prior, dispersions),
        diagnostics=diagnostics,
        fresh=draws,
        **details,
    )


def _named_outliers(observer: Observer, model: Model | None, table: Table | None) -> dict[str, Any]:
    if observer.description:
        return observer.description.entries(observer.outliers)
    names: Any = table.summary_names if table else model and model.summary_names
    names = names or [f"summary {place}" for place in range(len(observer.observed))]
    return {names[place]: float(observer.observed[place]) for place in observer.outliers}
