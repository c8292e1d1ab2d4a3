"""The public function, and the posterior that it returns."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np

from likefree.arrays import Array, whole_number
from likefree.model import Model
from likefree.results.posterior import Posterior
from likefree.results.table import Table
from likefree.running.blas import limit_threads
from likefree.running.options import Options, check_options, seed_from
from likefree.running.record import Record
from likefree.running.runner import Runner, announce
from likefree.samplers.comparing import require_unknowns
from likefree.samplers.infer.conditional import THOROUGH
from likefree.samplers.infer.drawing import Draws
from likefree.samplers.infer.features import choose_features
from likefree.samplers.infer.focus import Focus
from likefree.samplers.infer.learning import LEAST_SIMULATIONS, Fit, learn
from likefree.samplers.infer.neighbourhood import exact_matches, plain_abc
from likefree.samplers.infer.pool import Pool
from likefree.samplers.infer.rounds import Rounds
from likefree.weighted import normalised

DEFAULT_SIMULATIONS = 20_000
LEAST_DRAWS = 20_000
MOST_DRAWS = 200_000
MOST_NUMBERS_DRAWN = 2**22

OUTSIDE = (
    "The observed data lie outside everything that was simulated, so this is the plain ABC result, "
    "without adjustment. The model or the prior may not fit the data; lf.check tells more."
)
TOO_FEW = "Too few simulations succeeded to learn from, so this is the plain ABC result."


def infer(
    model: Model | Table,
    observed: Any,
    *,
    simulations: int | None = None,
    interest: str | Iterable[str] | None = None,
    **options: Unpack[Options],
) -> Posterior:
    """The posterior, by sequential ABC with learned summaries and a learned local adjustment.

    Args:
        model: A model, or a table of prior simulations, which then stands for all the rounds.
        simulations: The hard budget; 20,000 by default, or all the rows of a table.
        interest: The parameters to report. The others are integrated out by simulation.
    """
    if isinstance(model, Table):
        check_options(options)
        return announce(_from_table(model, observed, simulations, interest, options))
    require_unknowns(model)
    budget = DEFAULT_SIMULATIONS if simulations is None else simulations
    runner = Runner(model, observed, simulations=budget, method="infer", **options)
    focus = Focus.on(model.prior, interest)
    runner.settings["interest"] = None if interest is None else list(focus.layout.names)
    with runner:
        rounds = Rounds(runner, focus)
        rounds.run()
        findings = Findings(
            focus, rounds.pool, rounds.nearest, rounds.failed, rounds.observed, rounds.fit
        )
        details = {"model": model, "observed": observed, "history": tuple(rounds.history)}
        return runner.finish(
            findings.posterior(
                runner.record(rounds.stop_reason), runner.rng, prior=model.prior, **details
            )
        )


def _from_table(
    table: Table,
    observed: Any,
    simulations: int | None,
    interest: str | Iterable[str] | None,
    options: Options,
) -> Posterior:
    used = min(len(table), whole_number(simulations or len(table), "simulations"))
    focus, seed = Focus.on(table.prior, interest), seed_from(options.get("rng"))
    rng, target = np.random.default_rng(seed), table.summarise(observed)
    z, values = table.prior.to_normal(table.theta[:used], rng), table.summaries[:used]
    raw = table.model is not None and table.model.summary is None
    shapes = table.model.summarise(observed)[1] if table.model and raw else None
    record = replace(
        table.record,
        method="infer",
        seed=seed,
        simulations=table.simulations if used == len(table) else used,
        settings={"interest": None if interest is None else list(focus.layout.names)},
    )
    with limit_threads():
        features = choose_features(values[:1000], z[:1000, focus.needed], target, shapes, rng)
        pool, target = Pool(z, features(values), np.zeros(used)), features(target[None])[0]
        fit = learn(pool, target, focus, None, THOROUGH, rng) if used >= LEAST_SIMULATIONS else None
        findings = Findings(focus, pool, pool, z[:0], target, fit)
        return findings.posterior(
            record, rng, prior=table.prior, model=table.model, observed=observed, table=table
        )


@dataclass(frozen=True)
class Findings:
    """What a run or a table has shown. `failed` holds z for the simulations that failed."""

    focus: Focus
    pool: Pool
    nearest: Pool
    failed: Array
    observed: Array
    fit: Fit | None

    def posterior(self, record: Record, rng: np.random.Generator, **details: Any) -> Posterior:
        focus, fit = self.focus, self.fit

        def make(theta: Array, weights: Array, **more: Any) -> Posterior:
            return Posterior(theta, weights, focus.layout, record=record, **details, **more)

        if fit is None or fit.extrapolates:
            rows, weights = plain_abc(self.pool, self.observed, rng)
            record = record.with_warnings(TOO_FEW if fit is None else OUTSIDE)
            theta = focus.parameters(self.pool.z[rows])
            return make(theta, weights, diagnostics={"learners": {}})
        draws = Draws.of(fit, focus, self.pool.z, self.failed, rng)
        matches = exact_matches(self.nearest, self.observed)
        if matches is not None:
            theta = focus.parameters(self.nearest.z[matches])
            weights = normalised(self.nearest.log_weights[matches])
            diagnostics: dict[str, Any] = {"learners": {"exact matches": 1.0}}
            return make(theta, weights, diagnostics=diagnostics, fresh=draws)
        count = min(record.simulations, MOST_DRAWS, MOST_NUMBERS_DRAWN // len(focus.needed))
        count = max(count, LEAST_DRAWS)
        diagnostics = {
            "learners": fit.estimate.learners,
            "summaries": len(fit.gate.compression.origin),
            "recalibrated": len(draws.tilt.tables),
        }
        size = 1 / (1 / fit.estimate.size + 1 / count)
        theta, weights = draws(count, rng), np.full(count, 1 / count)
        return make(theta, weights, effective_size=size, diagnostics=diagnostics, fresh=draws)
