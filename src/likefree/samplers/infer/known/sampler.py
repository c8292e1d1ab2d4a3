"""The order of a run, and the posterior that it returns."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from likefree.arrays import Array, whole_number
from likefree.errors import InputError
from likefree.learning import Peaks
from likefree.model import Model
from likefree.noise import Noisy
from likefree.results import Posterior
from likefree.running import LEAST_BUDGET_FOR_TRIAL, Options, Runner, Series, Trial, without_noise
from likefree.samplers.infer import outliers
from likefree.samplers.infer.focus import Focus
from likefree.samplers.infer.known.modes import Survey, along_ridges, confirmations, find_modes
from likefree.samplers.infer.known.screening import implausible
from likefree.samplers.infer.known.terms import Terms
from likefree.samplers.infer.known.weighting import sample
from likefree.weighted import Weighted

_SHARE_FOR_SURVEY, _SHARE_FOR_CLIMBS = 0.08, 0.4
_LEAST_GOAL, _SIMULATIONS_PER_EFFECTIVE_DRAW = 1000, 16
_ROBUST_STARTS = _FEW_CONFIRMATIONS = 4
_DRAWS_OF_ALL_PARAMETERS = 4000

_NOT_CONVERGED = (
    "The sampling of the likelihood has not converged, so this posterior is rough and may miss "
    "part of the true one; use more simulations, or narrower priors."
)
_UNCONFIRMED = (
    "Only {} of {} searches reached the best fit, so a better or an equal one may have been "
    "missed; use more simulations, or narrower priors."
)


def has_likelihood(model: Model, budget: int) -> bool:
    """Whether it may have one: a summary asks for the posterior given that alone."""
    noisy = model.simulator if isinstance(model, Model) else None
    wanted = isinstance(noisy, Noisy) and not noisy.is_random and model.summary is None
    return wanted and whole_number(budget, "simulations") >= LEAST_BUDGET_FOR_TRIAL


def infer_with_noise(
    model: Model,
    observed: Any,
    budget: int,
    interest: str | Iterable[str] | None,
    robust: bool,
    options: Options,
    by_simulation: Callable[..., Posterior],
) -> Posterior:
    """`by_simulation` takes over if a trial shows that the likelihood is not known."""
    focus = Focus.on(model.prior, interest)
    with Series("infer", options) as series:
        trial = Trial.of(model, observed, budget, series.options("trial"))
        left, own = budget - trial.simulations, series.options("") | {"rng": series.seed}

        def counted(posterior: Posterior) -> Posterior:
            record, settings = (
                posterior.record,
                {**posterior.record.settings, "simulations": budget},
            )
            spent = record.simulations + trial.simulations
            return replace(posterior, record=replace(record, simulations=spent, settings=settings))

        if trial.terms is None:
            return counted(by_simulation(model.as_random(), observed, simulations=left, **own))
        noiseless = without_noise(model, trial.complete.has_gaps)
        with Runner(noiseless, simulations=left, method="infer", keep_data=True, **own) as runner:
            runner.settings["interest"] = None if interest is None else list(focus.layout.names)
            runner.settings |= {} if robust else {"outliers": outliers.KEEP}
            assert isinstance(model.simulator, Noisy)
            terms = Terms(runner, model.simulator, trial.complete, trial.terms)
            return runner.finish(counted(_posterior(terms, trial, observed, focus, robust)))


def _posterior(terms: Terms, trial: Trial, observed: Any, focus: Focus, robust: bool) -> Posterior:
    runner, prior, every = terms.runner, trial.model.prior, terms.kept
    survey, peaks, notes = _explore(terms, robust)
    laplace = peaks.distinct().mixture() if len(peaks) else None
    goal = max(runner.budget // _SIMULATIONS_PER_EFFECTIVE_DRAW, _LEAST_GOAL)
    logs = survey.logs if (terms.kept == every).all() else np.full(len(survey.z), -np.inf)
    ridges = partial(along_ridges, terms, survey.starts, survey.robust)
    found = sample(terms, laplace, survey.z, logs, goal, ridges)
    names, values = np.array(trial.complete.place_names()), trial.complete.values
    if found is None:
        runner.require_success()
        never = ", ".join(names[every][~survey.possible][:5])
        raise InputError(
            "the data have zero likelihood at every parameter value that was tried"
            + (f"; the noise cannot produce {never}" if never else "")
        )
    if not found.converged:
        notes.append(_NOT_CONVERGED)
    elif laplace and confirmations(peaks) < _FEW_CONFIRMATIONS and terms.smooth.all():
        notes.append(_UNCONFIRMED.format(confirmations(peaks), len(peaks)))
    aside = every & ~terms.kept
    set_aside = dict(zip(names[aside].tolist(), values[aside].tolist(), strict=True))
    notes += [outliers.warning(list(set_aside))] if set_aside else []
    reason = "converged" if runner.remaining and found.converged else "budget"
    kept = found.weights > 1e-9 * found.weights.max()
    draws = Weighted(prior.from_normal(found.z[kept]), found.weights[kept])
    columns = prior.layout.subset(focus.layout.names)[1]
    has_nuisance = len(columns) < prior.layout.width
    return Posterior(
        draws.values[:, columns],
        draws.weights,
        focus.layout,
        prior,
        runner.record(reason).with_warnings(*trial.warnings, *notes),
        trial.model,
        observed,
        history=found.history,
        effective_size=found.ess,
        diagnostics={
            "summary": "The likelihood is known from the noise, and was used.",
            "learners": {"known likelihood": 1.0},
            "converged": found.converged,
            "outliers": set_aside,
        },
        all_parameters=draws.resample(_DRAWS_OF_ALL_PARAMETERS, runner.rng)
        if has_nuisance
        else None,
    )


def _explore(terms: Terms, robust: bool) -> tuple[Survey, Peaks, list[str]]:
    """The modes, without any values that this sets aside, and warnings."""
    runner, count = terms.runner, int(terms.kept.sum())
    most = outliers.most_outliers(count)
    # Trimming more than may be set aside shows when they are too many.
    trimmed = min(2 * most + 1, (count - runner.model.prior.dimension - 1) // 2) * robust
    survey = Survey.of(terms, max(int(_SHARE_FOR_SURVEY * runner.budget), 8), max(trimmed, 0))

    def modes(starts: Array, scores: Array) -> Peaks:
        return find_modes(terms, starts, scores, int(_SHARE_FOR_CLIMBS * runner.remaining))

    peaks = modes(survey.starts, survey.heights)
    if trimmed < 1 or not runner.remaining:
        return survey, peaks, []
    best = survey.starts[np.argsort(-survey.robust)[:_ROBUST_STARTS]]
    starts = np.vstack([peaks.z[np.argsort(-peaks.heights)[:1]], best])
    out, z = implausible(terms, starts, trimmed, peaks.heights.max(initial=-np.inf))
    if runner.stopped:
        return survey, peaks, []
    if len(out) > most:
        return survey, peaks, [outliers.MISFIT]
    if len(out):
        terms.kept = terms.kept & ~np.isin(np.arange(len(terms.kept)), out)
        peaks = modes(np.vstack([z, survey.starts]), np.append(np.inf, survey.robust))
    return survey, peaks, []
