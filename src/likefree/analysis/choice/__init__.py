"""Model choice: posterior probabilities of models, from their simulations."""

import numbers
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np
from scipy.special import expit, logit

from likefree.analysis.choice.classifier import Classifier
from likefree.analysis.choice.features import RawFeatures
from likefree.analysis.choice.kept import Kept
from likefree.analysis.choice.methods import METHODS, Fitted, reference_table
from likefree.analysis.choice.result import Choice
from likefree.analysis.choice.runs import Runs, simulate
from likefree.analysis.choice.sampling import Simulations
from likefree.analysis.choice.settling import settle
from likefree.analysis.choice.summaries import (
    aligned,
    common_target,
    own_summaries,
    raw_description,
    share_summaries,
    without_missing,
)
from likefree.arrays import Array, whole_number
from likefree.data import size_of
from likefree.errors import InputError, Interrupted, SimulationError
from likefree.learning import varying
from likefree.model import Model
from likefree.results import Table
from likefree.running import Options, Series, announce, limit_threads

__all__ = ["Choice", "choose"]

_DEFAULT_PER_MODEL = (3000, 50_000)
_DEFAULT_NUMBERS = 2 * 10**8
_LEAST_PER_MODEL = 10
_ROUGH = 0.03


def choose(
    models: Mapping[str, Any],
    observed: Any,
    *,
    simulations: int | None = None,
    method: str = "auto",
    prior: Mapping[str, float] | None = None,
    keep: int | None = None,
    **options: Unpack[Options],
) -> Choice:
    """Posterior probabilities of models, given the summaries of the observed data.

    Args:
        models: By name, each a `Model`, a `Table` or a matrix of simulated summaries.
        observed: The data, or their summaries if there is no model to compute them.
        simulations: The hard budget of all models together; by default 50,000 for each, and
            as few as 3000 for very long data.
        method: "auto" learns what tells the models apart, aims its simulations at the data and has
            nothing to tune. The others are the classic methods, on simulations from the priors.
        prior: Weights of the models, equal by default, whatever the sizes of their tables.
        keep: How many of the nearest simulations "rejection" and "regression" use.
    """
    candidates = without_missing(_candidates(models), observed)
    weights = _prior_weights(prior, list(candidates))
    if method not in list(METHODS):
        raise InputError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
    chosen = METHODS[method]
    if keep is not None and not chosen.default_share:
        raise InputError('keep goes with method="rejection" or method="regression"')
    keep = 0 if keep is None else whole_number(keep, "keep")
    runnable = {name: c for name, c in candidates.items() if isinstance(c, Model)}
    tables = [(name, c) for name, c in candidates.items() if isinstance(c, Table)]
    affordable = _DEFAULT_NUMBERS // max(size_of(observed), 1)
    budget = int(np.clip(affordable, *_DEFAULT_PER_MODEL)) * len(runnable)
    if simulations is not None:
        budget = whole_number(simulations, "simulations", _LEAST_PER_MODEL * len(runnable) or 1)

    with Series("choose", options) as series, limit_threads():
        runs, runnable = settle(Runs(series, observed, budget), runnable)
        candidates |= runnable
        if not tables:
            candidates |= share_summaries(runnable, observed)
        matrices = {name: aligned(name, table, candidates) for name, table in tables}
        leader, target = common_target(candidates, observed)
        given = {
            name: Simulations.of_table(table, matrices[name], target) for name, table in tables
        }
        description, aim = raw_description(candidates, observed), chosen.classify is None
        own = [] if tables else own_summaries(runnable)
        fit_features = partial(RawFeatures.fit, target, description, own) if description else None
        by_networks = aim and not runnable and Classifier.suits(tables)
        learn = aim and not by_networks
        runs, found = simulate(runs, candidates, given, len(target), fit_features, aim, learn)
        known, features, simulated = ([each[k] for k in candidates if each] for each in found)
        if not any(len(model.pool) for model in simulated):
            raise SimulationError("every simulation of every model failed")
        table = reference_table(simulated)
        keep = chosen.count_to_keep(keep, len(table))
        fitted: Classifier | Fitted = Fitted(chosen, simulated, table, keep, series.seed)
        if by_networks:
            fitted = Classifier.of(simulated, table)
        evidence, errors = fitted.evidence()
        pvalues = {name: model.pvalue for name, model in zip(candidates, features, strict=True)}

    if not evidence @ weights:
        raise InputError("the only models that produce data like these have a prior weight of 0")
    unaimed = [model.unaimed() for model in features] if aim and runnable else []
    counted: list[Any] = [*runs.records, *tables]
    result = Choice(
        prior=dict(zip(candidates, weights.tolist(), strict=True)),
        evidence=dict(zip(candidates, (evidence / evidence.max()).tolist(), strict=True)),
        pvalues=pvalues,
        method=method,
        simulations=sum(source.simulations for _, source in counted),
        failures=sum(source.failures for _, source in counted),
        learned=Kept(
            fitted, leader, len(target), reference_table(known) if known else None, unaimed
        ),
        seed=series.seed,
        stop_reason=runs.stop_reason,
    )
    warnings = [*runs.warnings, *_doubts(result, errors), *_copied(found.features)]
    result = replace(result, warnings=tuple(dict.fromkeys(warnings)))
    if runs.stop_reason == "interrupted":
        raise Interrupted(result)
    return announce(result)


def _candidates(models: Any) -> dict[str, Model | Table]:
    if not isinstance(models, Mapping) or len(models) < 2:
        raise InputError("choose needs two or more models by name, as in {'a': first, 'b': second}")
    for name, model in models.items():
        if not isinstance(name, str):
            raise InputError(f"a model's name must be text, not {name!r}")
        if not (isinstance(model, Model | Table | Mapping | list) or hasattr(model, "__array__")):
            raise InputError(
                f"{name!r} must be a lf.Model, a lf.Table or a matrix of summaries, "
                f"not a {type(model).__name__}"
            )
    return {k: m if isinstance(m, Model | Table) else Table({}, m) for k, m in models.items()}


def _prior_weights(prior: Mapping[str, float] | None, names: list[str]) -> Array:
    if prior is None:
        return np.full(len(names), 1 / len(names))
    if not isinstance(prior, Mapping) or set(prior) != set(names):
        raise InputError(f"prior must map each of {', '.join(names)} to a weight")
    weights = [prior[name] for name in names]
    if not (all(isinstance(w, numbers.Real) and 0 <= w < np.inf for w in weights) and any(weights)):
        raise InputError(f"prior weights must be finite, at least 0 and not all 0, not {weights}")
    return np.array(weights) / sum(weights)


def _doubts(result: Choice, errors: Array) -> list[str]:
    if not result.fits:
        return [result.verdict]
    log_odds = logit(list(result.probabilities.values()))
    error = float((expit(log_odds + errors) - expit(log_odds - errors)).max() / 2)
    rough = f"The probabilities have a Monte Carlo error of about {error:.2f}"
    return [f"{rough}; use more simulations."] if error > _ROUGH else []


def _copied(models: Mapping[str, Simulations]) -> list[str]:
    """A model that is built from the data, such as one with their own marginal, cannot lose."""
    enough = {name: model for name, model in models.items() if len(model.pool) >= 200}
    rows = {name: np.vstack([m.target, m.pool.features[:200]]) for name, m in enough.items()}
    if not rows:
        return []
    untied = [np.diff(np.sort(own, axis=0), axis=0).all(axis=0) for own in rows.values()]
    continuous = (np.array(untied) & [varying(own) for own in rows.values()]).any(axis=0)
    return [
        f"{name} always reproduces some of the observed summaries exactly and another model never "
        "does, so the comparison is not a fair one."
        for name, own in rows.items()
        if (continuous & ~varying(own)).any()
    ]
