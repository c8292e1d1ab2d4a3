"""Can the fitted model produce data like the observed?"""

from collections.abc import Callable
from dataclasses import replace
from typing import Unpack

import numpy as np

from likefree.analysis.checking.bounds import pressed_bounds
from likefree.analysis.checking.findings import Finding, verdict
from likefree.analysis.checking.pvalues import (
    adjusted_pvalues,
    deviance_pvalue,
    neighbours,
    table_pvalue,
)
from likefree.analysis.checking.result import DOUBT, MISFIT, Check, Panel as Panel
from likefree.analysis.checking.selection import select
from likefree.analysis.checking.statistics import (
    LEAST_FOR_SHAPE as LEAST_FOR_SHAPE,
    Group,
    Statistics,
    detected_structure as detected_structure,
    summary_names,
)
from likefree.arrays import require_memory, whole_number
from likefree.data import size_of
from likefree.errors import InputError, SimulationError
from likefree.results import Posterior
from likefree.running import Options, Runner, announce, check_options

_LEAST_ROWS = 20
_DEFAULT_SIMULATIONS = (200, 1000)
_DEFAULT_NUMBERS = 10**7
_MOST_PANELS = 12
_SHARE = 0.25  # Of the level of a table's check, for the deviance.
_POOR_FIT = (
    " The posterior has warnings of its own, so the fault may lie with the fit and not with the "
    "model: see whether more simulations change this."
)


def check(
    posterior: Posterior, *, simulations: int | None = None, **options: Unpack[Options]
) -> Check:
    """Compare the observed data with data simulated at posterior draws.

    Besides the fitted summaries it compares the shape of the distribution, dependence and the
    spectrum. The p-value allows for all of them together. Like any posterior predictive p-value
    (Meng, 1994) it is conservative. By default `simulations` is a tenth of the fit's, from 200 to
    1000. Without a simulator, the observed summaries are compared with the table's.
    """
    if not isinstance(posterior, Posterior):
        raise InputError(f"check needs a posterior, not a {type(posterior).__name__}")
    if simulations is not None:
        simulations = whole_number(simulations, "simulations", _LEAST_ROWS)
    if posterior.model is None:
        check_options(options)
        return announce(_check_summaries(posterior))

    model, observed = posterior.model, posterior.retained
    statistics = Statistics(model, observed)
    budget = simulations or _default_budget(posterior)
    with Runner(
        model.with_summary(statistics), observed, simulations=budget, method="check", **options
    ) as runner:
        require_memory(64 * budget * len(runner.target), f"a check with {budget:,} simulations")
        stages = runner.successes(posterior.draw_all_parameters(budget, runner.rng))
        simulated = [values for _, values in stages]
        rows = np.vstack([runner.target, *simulated])
        runner.require_success()
        if len(rows) <= _LEAST_ROWS:
            raise SimulationError(
                f"a check needs {_LEAST_ROWS} simulations, and only {len(rows) - 1} succeeded"
            )
        result = _tested(posterior, *select(statistics, rows))
        warnings = (*runner.record().warnings, *result.warnings)
        return runner.finish(
            replace(result, simulations=runner.simulations, seed=runner.seed, warnings=warnings)
        )


def _default_budget(posterior: Posterior) -> int:
    least, most = _DEFAULT_SIMULATIONS
    affordable = _DEFAULT_NUMBERS // max(size_of(posterior.observed), 1)
    return max(min(posterior.simulations // 10 or most, affordable, most), least)


def _check_summaries(posterior: Posterior) -> Check:
    table, target, summaries = posterior.table, posterior.target, posterior.summaries
    if table is not None and (target is not None or table.data is None):
        table = table.given(posterior.observed)
        summaries, target = table.summaries, table.summarise(posterior.observed)
    if summaries is None or target is None:
        raise InputError("check needs the simulator or simulated summaries, and this has neither")
    if len(summaries) < _LEAST_ROWS:
        raise InputError(f"a check needs {_LEAST_ROWS} simulations, and there are {len(summaries)}")
    names = summary_names(None if table is None else table.summary_names, len(target))
    group = Group("summaries", "", neighbours(summaries, target), np.arange(len(names)), names)
    note = "With no simulator, only the summaries are checked, against the nearest simulations."
    if table is None:
        return _tested(posterior, [group], [note])
    deviance = deviance_pvalue(table, target)

    def overall(pvalue: float) -> float:
        return min(table_pvalue(pvalue, summaries, target) / (1 - _SHARE), deviance / _SHARE, 1.0)

    return _tested(posterior, [group], [note], overall=overall)


def _tested(
    posterior: Posterior,
    groups: list[Group],
    notes: list[str],
    ties: str = "",
    overall: Callable[[float], float] = float,
) -> Check:
    """`overall` makes the check's p-value from that of the groups."""
    pvalues, scores, limit = adjusted_pvalues([group.rows for group in groups])
    pvalue, count = overall(min(pvalues)), len(groups[0].rows) - 1
    findings = [
        Finding(**vars(g), pvalue=p, scores=z, missed=(abs(z) > limit) & (max(p, pvalue) < DOUBT))
        for g, p, z in zip(groups, pvalues, scores, strict=True)
    ]
    missed = [(-abs(f.scores[k]), f.miss(k)) for f in findings for k in np.flatnonzero(f.missed)]
    bounds = pressed_bounds(posterior)
    model = posterior.model
    advice = model.advice(posterior.description.values) if model and model.advice else None
    too_few = f"With only {count} simulations to compare, the p-value cannot go below {MISFIT}."
    doubted = pvalue < DOUBT and posterior.warnings and not advice
    return Check(
        pvalue,
        verdict(pvalue, findings, bounds, ties, advice) + (_POOR_FIT if doubted else ""),
        tuple(findings[k].panel() for k in sorted(np.argsort(pvalues, stable=True)[:_MOST_PANELS])),
        tuple(miss for _, miss in sorted(missed, key=lambda pair: pair[0])),
        bounds,
        any(finding.shows_dependence for finding in findings),
        notes=tuple(dict.fromkeys(notes)),
        warnings=(too_few,) if count < 1 / MISFIT else (),
    )
