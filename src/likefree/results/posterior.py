"""The result of every sampler."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Unpack

import numpy as np

from likefree.arrays import Array, Seed, require_memory, whole_number
from likefree.description import Description
from likefree.errors import InputError, warn
from likefree.model import Model
from likefree.prior import Layout, Prior, PriorDraws
from likefree.results import export
from likefree.results.adjustment import adjusted, biased_by_tolerance
from likefree.results.display import MOST_ROWS, Displayed, View, omitted, rounded
from likefree.results.importance import importance
from likefree.results.imputation import imputed
from likefree.results.quantities import Quantity, QuantityLike
from likefree.running import Options, Record, Recorded, Runner
from likefree.weighted import Weighted, effective_size, systematic_indices

_LEAST_RELIABLE_ESS = 50
_LEAST_EQUAL_DRAWS = 10_000


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Displayed, Recorded):
    """Weighted draws of the parameters, and how they were got.

    Attributes:
        theta: One row for each particle, with the columns that `layout` describes.
        weights: They sum to one.
        summaries, target, distances: Each particle's summaries, the observed summaries, and the
            distance between the two. `adjust` needs them.
        history: One mapping for each generation or round, with at least "simulations".
        effective_size: Replaces the weights' own, for draws that are not independent.
        diagnostics: The method's own figures, as plain values.
        trace: For MCMC, the row of `theta` that each chain held at evenly spaced steps.
        table: The `Table` that the draws were taken from, if any, for a check.
        fresh: `fresh(n, rng)` makes new rows of `theta`, where the method can.
        all_parameters: Equally weighted draws with all the prior's columns, if `theta` has fewer.
        shape_errors: By parameter, how many times larger the errors of the density's shape were
            measured to be than those of `ess` independent draws; 1 for any that it leaves out.
    """

    theta: Array
    weights: Array
    layout: Layout
    prior: Prior | PriorDraws
    record: Record
    model: Model | None = None
    observed: Any = None
    summaries: Array | None = None
    target: Array | None = None
    distances: Array | None = None
    tolerance: float | None = None
    history: tuple[Mapping[str, Any], ...] = ()
    effective_size: float | None = None
    diagnostics: Mapping[str, Any] = field(default_factory=dict)
    trace: Array | None = None
    fresh: Callable[[int, np.random.Generator], Array] | None = None
    adjusted: bool = False
    table: Any = None
    all_parameters: Array | None = None
    shape_errors: Mapping[str, float] = field(default_factory=dict)

    @property
    def names(self) -> tuple[str, ...]:
        return self.layout.names

    @property
    def particles(self) -> dict[str, Array]:
        """Each parameter's draws, which go with `weights`."""
        return self.layout.unpack(self.theta)

    @cached_property
    def description(self) -> Description:
        """That of the observed data: their parts, gaps and dates."""
        model = self.model
        if model is None or self.observed is None:
            return Description.of(self.observed)
        return model.describe(self.observed, any_shape=True)

    @property
    def ess(self) -> float:
        """The number of independent, equally weighted draws that would be as precise."""
        return self.effective_size or effective_size(self.weights)

    @property
    def outliers(self) -> dict[str, Any]:
        """The observed values or summaries that were set aside, by label."""
        return dict(self.diagnostics.get("outliers", {}))

    @cached_property
    def retained(self) -> Any:
        """The observed data, with any values that were set aside missing."""
        if not self.outliers or self.model is None or self.model.summary:
            return self.observed
        return self.model.describe(self.observed).without(self.outliers)

    @cached_property
    def warnings(self) -> tuple[str, ...]:
        notes, distances = list(self.record.warnings), None if self.adjusted else self.distances
        if distances is not None and biased_by_tolerance(self.theta, self.weights, distances):
            notes.append(
                "The simulations nearest the data point to other values than the rest, so this "
                "posterior is biased by its tolerance; use adjust(), more simulations or "
                "lf.infer, and check that the prior can reach the data."
            )
        if round(self.ess) < _LEAST_RELIABLE_ESS:
            notes.append(
                f"The effective sample size is only {self.ess:.0f}, so these estimates are rough; "
                "use more simulations or keep more particles."
            )
        return tuple(notes)

    def quantity(self, quantity: QuantityLike) -> Quantity:
        return Quantity(quantity, self.layout, self.model.derived if self.model else None)

    def values(self, quantity: QuantityLike) -> Weighted:
        return Weighted(self.quantity(quantity)(self.theta, self.layout), self.weights)

    def __getitem__(self, quantity: QuantityLike) -> Array:
        """Equally weighted draws. Different quantities line up draw by draw."""
        return self.quantity(quantity)(self.equal_theta, self.layout)

    def __iter__(self) -> Any:
        return iter(self.names)

    def keys(self) -> tuple[str, ...]:
        return self.names

    @cached_property
    def equal_theta(self) -> Array:
        """Equally weighted rows: the particles, or enough copies that their means hardly move."""
        if np.ptp(self.weights) <= 1e-9 * self.weights.max():
            return self.theta
        count = max(2 * len(self.theta), _LEAST_EQUAL_DRAWS)
        return self.theta[systematic_indices(self.weights, count, np.random.default_rng(0))]

    def mean(self, quantity: QuantityLike | None = None) -> Any:
        """Like `std`, `quantile` and `interval`, by parameter name if no quantity is given."""
        return self._statistic(quantity, Weighted.mean)

    def std(self, quantity: QuantityLike | None = None) -> Any:
        return self._statistic(quantity, Weighted.std)

    def quantile(self, quantity: QuantityLike | None = None, probabilities: Any = 0.5) -> Any:
        return self._statistic(quantity, lambda values: values.quantile(probabilities))

    def interval(self, quantity: QuantityLike | None = None, level: float = 0.95) -> Any:
        """The equal-tailed credible interval, as (lower, upper)."""
        return self._statistic(quantity, lambda values: values.interval(level))

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """`count` equally weighted rows of `theta`."""
        require_memory(24 * count * (self.layout.width + 1), f"a sample of {count:,} draws")
        if self.fresh is not None:
            return self.fresh(count, rng)
        return Weighted(self.theta, self.weights).resample(count, rng)

    def sample(self, n: int, rng: Seed = None) -> dict[str, Array]:
        return self.layout.unpack(self.draw(whole_number(n, "n"), np.random.default_rng(rng)))

    def subset(self, rows: Array) -> "Posterior":
        """Some of an ABC posterior's particles alone, with the tolerance that they reach."""
        assert self.distances is not None
        weights, distances = self.weights[rows], self.distances[rows]
        return replace(
            self,
            theta=self.theta[rows],
            weights=weights / weights.sum(),
            summaries=None if self.summaries is None else self.summaries[rows],
            distances=distances,
            tolerance=float(distances.max()),
            effective_size=self.effective_size and self.effective_size * weights.sum(),
            trace=None,
        )

    def adjust(self) -> "Posterior":
        """Remove most of the tolerance's bias by a local regression on the summaries.

        It works on the prior's normal scores, so adjusted draws stay in the prior's support.
        """
        return self if self.adjusted or self.tolerance is None else adjusted(self)

    def predict(self, n: int = 1000, **options: Unpack[Options]) -> Any:
        """`n` data sets simulated at posterior draws, stacked; failed ones are left out.

        They have no gaps, and hold any hidden parts. If their shapes vary, they come as a list.
        """
        if self.model is None:
            raise InputError("predict() needs the simulator, which files and tables do not hold")
        given = (self.model,) if self.observed is None else (self.model, self.observed)
        with Runner(*given, simulations=n, method="predict", keep_data=True, **options) as run:
            theta = self.draw_all_parameters(run.budget, run.rng)
            values = np.concatenate([rows for _, rows in run.successes(theta)] or [np.empty(0)])
            run.require_success()
            if self.observed is not None and self._compared_by_place(run.model):
                run.require_observed_shape()
            return run.finish(run.split(values)[1])

    def impute(
        self, n: int = 1000, *, simulations: int | None = None, **options: Unpack[Options]
    ) -> Any:
        """`n` whole data sets given the observed values, stacked, with gaps and hidden parts drawn.

        Data that end in NaN get a forecast. It takes up to 20,000 `simulations` by default, or 5
        for each data set if that is more, and about `n` where `noise` gives the likelihood.
        """
        complete, rows, doubts = imputed(self, n, simulations, options)
        for doubt in doubts:
            warn(doubt)
        return complete.rebuild(rows)

    def importance(
        self, *labels: str, simulations: int | None = None, **options: Unpack[Options]
    ) -> dict[str, dict[str, float]]:
        """For each parameter, each summary's share of what the summaries say about it.

        It is measured over the whole prior: on the table's rows, or else on 2000 new simulations.
        """
        return importance(self, labels or self.layout.labels, simulations, options)

    def draw_all_parameters(self, count: int, rng: np.random.Generator) -> Array:
        """As `draw`, with the prior's columns. Any that are not known come from their prior."""
        if self.all_parameters is not None:
            return Weighted(self.all_parameters).resample(count, rng)
        theta = self.draw(count, rng)
        if self.layout.names == self.prior.layout.names:
            return theta
        if not isinstance(self.prior, Prior):
            raise InputError("drawing the other parameters needs the prior's own functions")
        return self.prior.completed(theta, self.names, rng)

    def to_dict(self, level: float = 0.95) -> dict[str, Any]:
        """The summary as plain values, which is what the command line's --json prints."""
        sample = Weighted(self.theta, self.weights)
        figures = np.array([sample.mean(), sample.std(), *sample.interval(level)]).T.tolist()
        return {
            "parameters": {
                label: dict(zip(("mean", "sd", "lower", "upper"), row, strict=True))
                for label, row in zip(self.layout.labels, figures, strict=True)
            },
            "simulations": self.simulations,
            "failures": self.failures,
            "ess": self.ess,
            "stop_reason": self.stop_reason,
            "seed": self.seed,
            "warnings": list(self.warnings),
        } | ({"outliers": self.outliers} if self.outliers else {})

    def view(self, most_rows: int = MOST_ROWS) -> View:
        estimates = list(self.to_dict()["parameters"].items())
        rows = [
            [label, *(rounded(value, figures["sd"]) for value in figures.values())]
            for label, figures in estimates[:most_rows]
        ]
        facts = [
            f"{self.simulations:,} simulations" if self.simulations else "",
            f"{self.failures:,} failed" if self.failures else "",
            f"effective sample size {self.ess:,.0f}",
            "" if self.tolerance is None else f"tolerance {self.tolerance:.3g}",
            f"stopped: {self.stop_reason}",
            "" if self.seed is None else f"seed {self.seed}",
        ]
        notes = [*omitted(len(estimates), most_rows), ", ".join(filter(None, facts))]
        notes += [f"data: {self.description.account()}"] if self.description.has_gaps else []
        notes += [self.diagnostics["summary"]] if "summary" in self.diagnostics else []
        title = f"Posterior by {self.record.method}{', adjusted' if self.adjusted else ''}"
        return View(title, ["", "mean", "sd", "2.5%", "97.5%"], rows, notes, self.warnings)

    def plot(self, *quantities: QuantityLike, ax: Any = None) -> Any:
        """Each marginal over its prior. `lf.plots` has more."""
        from likefree import plots

        return plots.marginals(self, *quantities, ax=ax)

    def report(self, path: str | os.PathLike[str], **parts: Any) -> None:
        """Write one self-contained HTML page."""
        from likefree.report import write_report

        write_report(self, path, **parts)

    def to_pandas(self) -> Any:
        """Equally weighted draws, a column for each component."""
        return export.data_frame(self.equal_theta, self.layout)

    def to_arviz(self) -> Any:
        """An `InferenceData` under ArviZ 0.x and a `DataTree` under 1.x."""
        return export.to_arviz(self)

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Equally weighted draws, a column for each component."""
        from likefree.files import write_csv

        write_csv(path, self.layout.labels, self.equal_theta)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that `lf.load` reads."""
        from likefree.results.saving import save_posterior

        save_posterior(self, path)

    def _compared_by_place(self, model: Model) -> bool:
        """Summaries and discrepancies can compare data sets of unlike sizes."""
        from likefree.distances import Measure

        name = self.record.settings.get("distance", "function")
        is_whole = name != "function" and Measure(name).whole_sample
        return not (model.summary or model.outputs.ragged or is_whole)

    def _statistic(self, quantity: QuantityLike | None, of: Callable[[Weighted], Any]) -> Any:
        if quantity is None:
            return {name: self._statistic(name, of) for name in self.names}
        return _plain(of(self.values(quantity)))


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    return value.item() if np.ndim(value) == 0 else value
