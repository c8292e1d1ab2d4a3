"""The analysis that a calibration repeats: on one shared table, or afresh for each data set."""

import copy
import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

import likefree
from likefree.analysis.calibration.cases import Cases, half_the_time, model_of
from likefree.arrays import Array, finite_array, whole_number
from likefree.description import Description
from likefree.distances import Measure
from likefree.errors import InputError, SimulationError
from likefree.methods import METHODS
from likefree.model import Model
from likefree.results import Posterior, Table
from likefree.running import DEFAULT_SIMULATIONS, Options, Record, Series
from likefree.samplers import learns_likelihood, simulate

_FOLDS = 10


class Analysis:
    """A method, with its arguments for each distance. `simulations` counts what it has spent."""

    def __init__(self, method: Any, distance: Any, adjust: bool, arguments: dict[str, Any]) -> None:
        distances = [*distance] if isinstance(distance, list | tuple) else [distance]
        measures = [Measure(d or "scaled") for d in distances]
        self.variants = {
            getattr(d, "__name__", measure.name): arguments | ({"distance": d} if d else {})
            for d, measure in zip(distances, measures, strict=True)
        }
        if not distances or len(self.variants) < len(distances):
            raise InputError("a list of distances must name at least one, and each only once")
        self.function = _function(method, next(iter(self.variants.values())))
        known = [m for name, m in METHODS.items() if getattr(likefree, name) is self.function]
        self.shares_table = any(method.shares_table for method in known)
        self.takes_table = any(method.takes_table for method in known)
        self.whole_samples = any(measure.whole_sample for measure in measures)
        if adjust and self.whole_samples:
            raise InputError("adjust needs summaries, and a whole-sample discrepancy has none")
        name = getattr(self.function, "__name__", "<lambda>").replace("<lambda>", "a function")
        self.name, self.adjust = f"{name}, adjusted," if adjust else name, adjust
        self.budget, self.simulations = arguments.get("simulations") or DEFAULT_SIMULATIONS, 0
        self._parameters = inspect.signature(self.function).parameters

    def prepare(self, source: Model | Table, series: Series) -> Model | Table:
        """Simulate the shared table, if there is to be one and it was not given."""
        if self.shares_table and isinstance(source, Model):
            options = half_the_time(series, "table")
            source = simulate(source, self.budget, data=self.whole_samples, **options)
            self.simulations += source.simulations
        return source

    def of(
        self, cases: Cases, source: Model | Table, on_table: bool, series: Series
    ) -> Iterator[dict[str, Any]]:
        """Each case's posteriors by distance, until the time is up."""
        for index, observed in enumerate(cases.observed):
            posteriors: dict[str, Posterior] = {}
            if series.seconds_left <= 0:
                return
            for name, arguments in self.variants.items():
                if self.shares_table and isinstance(source, Table):
                    posterior = self._on_table(source, cases, index, arguments)
                elif on_table and isinstance(source, Table):
                    options = series.options(f"{index} {name}")
                    posterior = self._held_out(source, cases, index, arguments, options)
                    if series.seconds_left <= 0:  # Its learning may have been cut short.
                        return
                else:
                    options = series.options(f"{index} {name}") | {"progress": False}
                    try:
                        posterior = self._afresh(model_of(source), observed, arguments, options)
                    except SimulationError:
                        if series.seconds_left <= 0:
                            return
                        raise
                    if posterior.stop_reason == "timeout":
                        return
                posteriors[name] = posterior.adjust() if self.adjust else posterior
            yield posteriors

    def _afresh(self, model: Model, observed: Any, arguments: Any, options: Options) -> Posterior:
        """The method gets those of the five options that it takes."""
        takes_any = any(p.kind is p.VAR_KEYWORD for p in self._parameters.values())
        taken = {name: v for name, v in options.items() if takes_any or name in self._parameters}
        result = self.function(model, observed, **arguments, **taken)
        posterior = result if isinstance(result, Posterior) else _from_draws(result, model)
        self.simulations += posterior.simulations
        return posterior

    def _held_out(
        self, table: Table, cases: Cases, index: int, arguments: Any, options: Options
    ) -> Posterior:
        """Without the case's fold of the rows, so that what is learned serves the whole fold.

        A likelihood is learned for each case, so its fold is its own row.
        """
        observed, rows = cases.observed[index], len(table)
        raw = table.description if table.model and not table.model.summary else None
        if cases.summarised and raw:
            observed = _data_set(raw, observed)
        learns = raw and learns_likelihood(table.given(observed), rows)
        if cases.rows is not None:
            size = 1 if learns else max(rows // _FOLDS, 1)
            if index % size == 0:
                self._rest = table.take(np.delete(np.arange(rows), cases.rows[index:][:size]))
            table = self._rest
        if cases.summarised and not raw:
            table = copy.copy(table)
            table.model = None
        arguments = arguments | {"rng": options["rng"], "progress": False}
        if learns:
            arguments["timeout"] = options["timeout"]
            if not learns_likelihood(table, len(table)):  # One row short: simulate it anew.
                arguments["simulations"] = rows
                self.simulations += rows - len(table)
        return self.function(table, observed, **arguments)

    def _on_table(self, table: Table, cases: Cases, index: int, arguments: Any) -> Posterior:
        """Without the case's own row, if the table holds it."""
        observed = cases.observed[index]
        if cases.summarised:
            table = copy.copy(table)
            table.model = None  # It then takes the observed summaries as they are.
        if cases.rows is None:
            return self.function(table, observed, **arguments)
        if (keep := arguments.get("keep")) is not None:
            arguments = {**arguments, "keep": whole_number(keep, "keep") + 1}
        posterior = self.function(table, observed, **arguments)
        if len(posterior.theta) == 1:  # Nothing else is within the tolerance.
            posterior = self.function(table, observed, distance=arguments.get("distance", "scaled"))
            note = "No other row was within the tolerance, so the nearest were kept."
            posterior = replace(posterior, record=posterior.record.with_warnings(note))
        same = (posterior.theta == cases.theta[index]).all(axis=1)
        own = np.flatnonzero(same & (posterior.distances == posterior.distances.min()))[:1]
        return posterior.subset(np.delete(np.arange(len(same)), own))


def _data_set(description: Description, row: Array) -> Any:
    """From a row of a raw table, which after loading has no example for `rebuild`."""
    groups: dict[str, list[Array]] = {}
    for part, own in zip(description.parts, description.split(row), strict=True):
        values = np.array(part.categories)[own.astype(int)] if part.categories else own
        names = (n for n in description.outputs.names if f"{part.name} ".startswith(f"{n} "))
        groups.setdefault(max(names, key=len, default=""), []).append(values.reshape(part.shape))
    found = {name: tuple(own) if len(own) > 1 else own[0] for name, own in groups.items()}
    return found.get("", found)


def _function(method: Any, arguments: Mapping[str, Any]) -> Callable[..., Any]:
    """The function that `method` names, once it is known to take `arguments`."""
    if not callable(method) and str(method) not in METHODS:
        names = ", ".join(METHODS)
        raise InputError(f"method must be a function or one of {names}, not {method!r}")
    function = method if callable(method) else getattr(likefree, method)
    signature = inspect.signature(function)
    try:
        bound = signature.bind_partial(None, None, **arguments)
    except TypeError as why:
        raise InputError(f"the method cannot be called as (model, observed, ...): {why}") from None
    rest = signature.parameters.get("options")
    if rest and rest.annotation == Unpack[Options] and (unknown := bound.arguments.get("options")):
        raise InputError(f"{function.__name__} has no argument {next(iter(unknown))!r}")
    return function


def _from_draws(result: Any, model: Model) -> Posterior:
    if not isinstance(result, Mapping) or not result:
        kind = type(result).__name__
        raise InputError(f"the method must return a Posterior or draws by name, not a {kind}")
    layout = model.prior.layout.subset(result)[0]
    draws = {name: np.atleast_1d(finite_array(result[name], f"{name!r}")) for name in layout.names}
    count = len(draws[layout.names[0]])
    for parameter, values in zip(layout.parameters, draws.values(), strict=True):
        if values.shape != (shape := (count, *parameter.shape)):
            what = f"the draws of {parameter.name!r}"
            raise InputError(f"{what} must have shape {shape}, not {values.shape}")
    weights = np.full(count, 1 / count)
    return Posterior(layout.pack(draws, count), weights, layout, model.prior, Record("draws"))
