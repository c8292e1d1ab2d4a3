"""The order of a run, and the posterior that it returns."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from likefree.arrays import Array
from likefree.errors import InputError
from likefree.learning import Peaks
from likefree.model import Model
from likefree.noise import Noisy
from likefree.results import Posterior
from likefree.running import LEAST_BUDGET_FOR_TRIAL, Options, Runner, Series, Trial, without_noise
from likefree.samplers.infer import outliers
from likefree.samplers.infer.focus import Focus
from likefree.samplers.infer.known.modes import Survey, along_ridges, find_modes
from likefree.samplers.infer.known.screening import implausible, within_bounds
from likefree.samplers.infer.known.terms import Terms
from likefree.samplers.infer.known.weighting import sample
from likefree.weighted import Weighted

_SHARE_FOR_SURVEY, _SHARE_FOR_CLIMBS = 0.08, 0.4
_LEAST_GOAL, _SIMULATIONS_PER_EFFECTIVE_DRAW = 1000, 16
_ROBUST_STARTS = 4
_NOTABLE_CHANCE = 0.15  # Four climbs to one mode are just enough.
_DRAWS_OF_ALL_PARAMETERS = 4000

_NOT_CONVERGED = (
    "The sampling of the likelihood has not converged, so this posterior is rough and may miss "
    "part of the true one; use more simulations, or narrower priors."
)
_UNCONFIRMED = (
    "Too few searches reached the best fits to rule out another mode, so one may have been "
    "missed; use more simulations, or narrower priors."
)


def has_likelihood(model: Model, budget: int) -> bool:
    """Whether it may have one: a summary asks for the posterior given that alone."""
    noisy = model.simulator if isinstance(model, Model) else None
    wanted = isinstance(noisy, Noisy) and not noisy.is_random and model.summary is None
    return wanted and budget >= LEAST_BUDGET_FOR_TRIAL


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
            return replace(posterior, record=posterior.record.after(trial.simulations))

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
    # A plain simulator's calls are the dear ones.
    effort = 1.0 if trial.model.batched else 0.4
    survey, peaks, missing, notes = _explore(terms, robust, effort)
    laplace = peaks.distinct().mixture() if len(peaks) else None
    is_soft, terms.soft = terms.soft, False
    if is_soft and laplace:
        laplace, beyond = within_bounds(terms, laplace)
        kept = terms.kept.copy()
        kept[kept] = ~beyond
        if robust and np.sum(every & ~kept) <= outliers.most_outliers(every.sum()):
            terms.kept = kept
    goal = int(effort * max(runner.budget // _SIMULATIONS_PER_EFFECTIVE_DRAW, _LEAST_GOAL))
    is_same = (terms.kept == every).all() and not is_soft
    logs = survey.logs if is_same else np.full(len(survey.z), -np.inf)
    ridges = (
        (lambda: None) if is_soft else partial(along_ridges, terms, survey.starts, survey.robust)
    )
    found = sample(terms, laplace, survey.z, logs, goal, ridges)

    def entries(mask: Array) -> dict[str, Any]:
        return trial.complete.entries(np.flatnonzero(mask[trial.complete.observed]))

    if found is None:
        runner.require_success()
        never = outliers.listed(entries(terms.impossible & terms.kept))
        raise InputError(
            "the data have zero likelihood at every parameter value that was tried"
            + (f"; the noise cannot produce {never}" if never else "")
        )
    if not found.converged:
        notes.append(_NOT_CONVERGED)
    elif missing > _NOTABLE_CHANCE and terms.smooth.all():
        notes.append(_UNCONFIRMED)
    set_aside = entries(every & ~terms.kept)
    notes += [outliers.warning(set_aside)] if set_aside else []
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


def _explore(terms: Terms, robust: bool, effort: float) -> tuple[Survey, Peaks, float, list[str]]:
    """The modes, without any values that this sets aside, the chance of another, and warnings."""
    runner, count = terms.runner, int(terms.kept.sum())
    most = outliers.most_outliers(count)
    # Trimming more than may be set aside shows when they are too many.
    trimmed = min(2 * most + 1, (count - runner.model.prior.dimension - 1) // 2) * robust
    survey = Survey.of(
        terms, max(int(effort * _SHARE_FOR_SURVEY * runner.budget), 8), max(trimmed, 0)
    )

    def modes(starts: Array, scores: Array) -> tuple[Peaks, float]:
        return find_modes(terms, starts, scores, int(_SHARE_FOR_CLIMBS * runner.remaining))

    peaks, missing = modes(survey.starts, survey.heights)
    if trimmed < 1 or not runner.remaining:
        return survey, peaks, missing, []
    best = survey.starts[np.argsort(-survey.robust)[: round(effort * _ROBUST_STARTS)]]
    starts = np.vstack([peaks.z[np.argsort(-peaks.heights)[:1]], best])
    out, z = implausible(terms, starts, trimmed, peaks.heights.max(initial=-np.inf))
    if runner.stopped:
        return survey, peaks, missing, []
    if len(out) > most:
        return survey, peaks, missing, [outliers.MISFIT]
    if len(out):
        terms.kept = terms.kept & ~np.isin(np.arange(len(terms.kept)), out)
        peaks, missing = modes(np.vstack([z, survey.starts]), np.append(np.inf, survey.robust))
    return survey, peaks, missing, []
