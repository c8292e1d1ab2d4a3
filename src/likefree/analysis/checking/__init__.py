"""Can the fitted model produce data like the observed?"""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from likefree.analysis.checking import tables
from likefree.analysis.checking.aspects import Selection, select, summary_aspect, summary_names
from likefree.analysis.checking.bounds import pressed_bounds
from likefree.analysis.checking.result import DOUBT, MISFIT, Check
from likefree.analysis.checking.scoring import standing
from likefree.analysis.checking.statistics import Statistics, summary_stride
from likefree.analysis.checking.verdict import Finding, verdict
from likefree.arrays import require_memory, whole_number
from likefree.data import shapes_of, size_of
from likefree.errors import InputError, SimulationError
from likefree.model import Model
from likefree.results.posterior import Posterior
from likefree.running.options import Options, check_options
from likefree.running.runner import Runner, announce

__all__ = ["Check", "check"]

_LEAST_ROWS = 20
_DEFAULT_SIMULATIONS = (200, 1000)
_DEFAULT_NUMBERS = 10**7
_MOST_PANELS = 12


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

    model, observed = posterior.model, posterior.observed
    statistics = Statistics(model, observed)
    budget = simulations or _default_budget(posterior)
    with Runner(
        model.with_summary(statistics), observed, simulations=budget, method="check", **options
    ) as runner:
        require_memory(64 * budget * len(runner.target), f"a check with {budget:,} simulations")
        stages = runner.successes(posterior.draw_all_parameters(budget, runner.rng))
        rows = np.vstack([runner.target, *(values for _, values in stages)])
        runner.require_success()
        if len(rows) <= _LEAST_ROWS:
            raise SimulationError(
                f"a check needs {_LEAST_ROWS} simulations, and only {len(rows) - 1} succeeded"
            )
        chosen = select(statistics, rows, _fitted_names(model, observed), model.structure)
        result = _judge(posterior, chosen)
        warnings = (*runner.record().warnings, *result.warnings)
        return runner.finish(
            replace(result, simulations=runner.simulations, seed=runner.seed, warnings=warnings)
        )


def _default_budget(posterior: Posterior) -> int:
    least, most = _DEFAULT_SIMULATIONS
    affordable = _DEFAULT_NUMBERS // max(size_of(shapes_of(posterior.observed)), 1)
    return max(min(posterior.simulations // 10 or most, affordable, most), least)


def _fitted_names(model: Model, observed: Any) -> list[str]:
    if model.summary is None:
        return []
    count = len(model.summarise(observed)[0])
    return summary_names(model.summary_names, count)[:: summary_stride(count)]


def _check_summaries(posterior: Posterior) -> Check:
    table, target, summaries = posterior.table, posterior.target, posterior.summaries
    if table is not None and (target is not None or table.data is None):
        summaries, target = table.summaries, table.summarise(posterior.observed)
    if summaries is None or target is None:
        raise InputError("check needs the simulator or simulated summaries, and this has neither")
    if len(summaries) < _LEAST_ROWS:
        raise InputError(f"a check needs {_LEAST_ROWS} simulations, and there are {len(summaries)}")
    names = summary_names(None if table is None else table.summary_names, len(target))
    aspect = summary_aspect(names, tables.neighbours(summaries, target))
    note = "With no simulator, only the summaries are checked, against the nearest simulations."
    remote = None if table is None else tables.remoteness_pvalue(summaries, target)
    return _judge(posterior, Selection([aspect], [note]), remote)


def _judge(posterior: Posterior, chosen: Selection, remote: float | None = None) -> Check:
    test = standing([aspect.rows for aspect in chosen.aspects])
    findings = list(map(Finding, chosen.aspects, test.pvalues, test.scores, test.missed))
    pvalue = test.pvalue if remote is None else tables.either(test.pvalue, remote)
    findings = [replace(f, missed=f.missed & (max(f.pvalue, pvalue) < DOUBT)) for f in findings]
    misses = sorted(
        (
            (abs(f.scores[k]), f.aspect.miss(int(k)))
            for f in findings
            for k in np.flatnonzero(f.missed)
        ),
        key=lambda pair: -pair[0],
    )
    shown = np.sort(np.argsort(test.pvalues, kind="stable")[:_MOST_PANELS])
    bounds = pressed_bounds(posterior)
    count = len(chosen.aspects[0].rows) - 1
    too_few = f"With only {count} simulations to compare, the p-value cannot go below {MISFIT}."
    return Check(
        pvalue,
        verdict(pvalue, findings, bounds, chosen.ties),
        tuple(findings[k].aspect.panel(findings[k].pvalue, findings[k].missed) for k in shown),
        tuple(miss for _, miss in misses),
        bounds,
        any(finding.shows_dependence for finding in findings),
        notes=tuple(chosen.notes),
        warnings=(too_few,) * (count < 1 / MISFIT),
    )
