"""The analyses that a calibration repeats: on one shared table, or afresh for each data set."""

import copy
import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

import likefree
from likefree.analysis.calibration_cases import Cases
from likefree.arrays import finite_array, whole_number
from likefree.errors import InputError
from likefree.model import Model
from likefree.results.posterior import Posterior
from likefree.results.table import Table
from likefree.running.options import Options
from likefree.running.record import Record
from likefree.samplers.rejection import rejection

_METHODS = ("rejection", "infer", "smc", "mcmc", "exact")


def find_method(method: str | Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
    """The function that `method` names, once it is known to take `arguments`."""
    if not callable(method) and method not in _METHODS:
        raise InputError(
            f"method must be a function or one of {', '.join(_METHODS)}, not {method!r}"
        )
    function = method if callable(method) else getattr(likefree, method)
    signature = inspect.signature(function)
    try:
        bound = signature.bind_partial(None, None, **arguments)
    except TypeError as error:
        raise InputError(
            f"the method cannot be called as (model, observed, ...): {error}"
        ) from None
    rest = signature.parameters.get("options")
    if rest and rest.annotation == Unpack[Options] and (unknown := bound.arguments.get("options")):
        raise InputError(f"{function.__name__} has no argument {next(iter(unknown))!r}")
    return function


def run_afresh(
    function: Callable[..., Any],
    model: Model,
    observed: Any,
    arguments: Mapping[str, Any],
    options: Options,
) -> Posterior:
    """Call a method with those of the five options that it takes. It may return draws by name."""
    parameters = inspect.signature(function).parameters
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    taken = {name: value for name, value in options.items() if takes_any or name in parameters}
    result = function(model, observed, **arguments, **taken)
    if isinstance(result, Posterior):
        return result
    if not isinstance(result, Mapping) or not result:
        raise InputError(
            f"the method must return a Posterior or draws by name, not a {type(result).__name__}"
        )
    layout = model.prior.layout.subset(result)[0]
    draws = {name: np.atleast_1d(finite_array(result[name], f"{name!r}")) for name in layout.names}
    count = len(draws[layout.names[0]])
    for parameter in layout.parameters:
        if (shape := draws[parameter.name].shape) != (count, *parameter.shape):
            raise InputError(
                f"the draws of {parameter.name!r} must have shape {(count, *parameter.shape)}, "
                f"not {shape}"
            )
    weights = np.full(count, 1 / count)
    return Posterior(layout.pack(draws, count), weights, layout, model.prior, Record("draws"))


def run_on_table(table: Table, cases: Cases, index: int, arguments: Mapping[str, Any]) -> Posterior:
    """Rejection for one case, without the case's own row if the table holds it."""
    observed = cases.observed[index]
    if cases.summarised:
        table = copy.copy(table)
        table.model = None  # It then takes the observed summaries as they are.
    if not cases.in_table:
        return rejection(table, observed, **arguments)
    if (keep := arguments.get("keep")) is not None:
        arguments = {**arguments, "keep": whole_number(keep, "keep") + 1}
    posterior = rejection(table, observed, **arguments)
    if len(posterior.theta) == 1:  # Nothing else is within the tolerance.
        posterior = rejection(table, observed, distance=arguments.get("distance", "scaled"))
        note = "No other row was within the tolerance, so the nearest were kept."
        posterior = replace(posterior, record=posterior.record.with_warnings(note))
    assert posterior.distances is not None
    same = (posterior.theta == cases.theta[index]).all(axis=1)
    own = np.flatnonzero(same & (posterior.distances == posterior.distances.min()))[:1]
    return posterior.subset(np.delete(np.arange(len(same)), own))
