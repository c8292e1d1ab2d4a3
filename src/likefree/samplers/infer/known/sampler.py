"""The order of a run, and the posterior that it returns."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from likefree.arrays import Array
from likefree.errors import InputError
from likefree.learning import Mixture
from likefree.model import Model
from likefree.noise import Noisy
from likefree.results import Posterior
from likefree.running import (
    LEAST_BUDGET_FOR_TRIAL,
    Inherited,
    Options,
    Runner,
    Series,
    Trial,
    without_noise,
)
from likefree.samplers.infer import outliers
from likefree.samplers.infer.focus import Focus
from likefree.samplers.infer.known.modes import along_ridges
from likefree.samplers.infer.known.search import NOTABLE_CHANCE, search
from likefree.samplers.infer.known.terms import Terms
from likefree.samplers.infer.known.weighting import sample
from likefree.weighted import Weighted

_LEAST_GOAL, _SIMULATIONS_PER_EFFECTIVE_DRAW = 1000, 16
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
    revised: bool,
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
        runner = Runner(
            noiseless,
            simulations=left,
            method="infer",
            keep_data=True,
            revised=revised,
            meant_for=observed,
            **own,
        )
        runner.settings["interest"] = None if interest is None else list(focus.layout.names)
        runner.settings |= {} if robust else {"outliers": outliers.KEEP}

        def run(stored: list[Inherited]) -> Posterior:
            assert isinstance(model.simulator, Noisy) and trial.terms is not None
            terms = Terms(runner, model.simulator, trial.complete, trial.terms, stored)
            return _posterior(terms, trial, observed, focus, robust)

        with runner:
            return runner.finish(counted(runner.carry_on(run)))


def _posterior(terms: Terms, trial: Trial, observed: Any, focus: Focus, robust: bool) -> Posterior:
    runner, prior, every = terms.runner, trial.model.prior, terms.kept
    # A plain simulator's calls are the dear ones.
    effort = 1.0 if trial.model.batched else 0.4
    survey, searched = search(terms, robust, effort)
    notes = [outliers.MISFIT] if searched.misfit else []
    is_soft, terms.soft = terms.soft, False
    goal = int(effort * max(runner.budget // _SIMULATIONS_PER_EFFECTIVE_DRAW, _LEAST_GOAL))
    is_same = (terms.kept == every).all() and not is_soft
    logs = survey.logs if is_same else np.full(len(survey.z), -np.inf)

    def ridges() -> Mixture | None:
        return None if is_soft else along_ridges(terms, survey.starts, survey.robust)

    found = sample(terms, searched, survey.z, logs, goal, ridges)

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
    elif searched.missing > NOTABLE_CHANCE and terms.smooth.all():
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
