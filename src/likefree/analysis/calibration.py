"""Repeat an analysis over many data sets whose true parameters are known."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, cast

import numpy as np

from likefree.analysis.calibration_cases import Cases, given_cases, simulated_cases, table_cases
from likefree.analysis.calibration_methods import find_method, run_afresh, run_on_table
from likefree.analysis.calibration_result import Calibration
from likefree.analysis.entropy import minimum_entropy
from likefree.arrays import Array, whole_number
from likefree.distances.measure import Distance, Measure
from likefree.errors import InputError, Interrupted, LikefreeWarning, SimulationError
from likefree.model import Model
from likefree.results.posterior import Posterior
from likefree.results.table import Table
from likefree.running.options import DEFAULT_SIMULATIONS, Options
from likefree.running.progress import ProgressBar, shows_progress
from likefree.running.runner import announce
from likefree.running.series import Series
from likefree.running.streams import keyed_sequence
from likefree.samplers.rejection import rejection
from likefree.samplers.tabulation import simulate
from likefree.weighted import Weighted, central_probabilities

_USUAL_REPLICATES = 200


def calibrate(
    model_or_table: Model | Table,
    *,
    truth: Mapping[str, Any] | None = None,
    replicates: int | None = None,
    data: Any = None,
    method: str | Callable[..., Any] = "rejection",
    distance: Distance | Sequence[Distance] | None = None,
    adjust: bool = False,
    level: float = 0.95,
    **arguments: Any,
) -> Calibration:
    """Bias, error, coverage and calibration ranks of an analysis.

    A table alone is cross-validated: each of `replicates` rows is analysed with all the others.

    Args:
        truth: True values by name. By default, and where it is silent, they come from the prior.
        replicates: The number of data sets: by default 200, or all of `data`.
        data: Data sets made elsewhere: a list that goes with `truth`, or a `Table` from the prior.
        method: "rejection", whose data sets share one table; "infer", "smc", "mcmc" or "exact";
            or a function `(model, observed)` that returns a `Posterior` or draws by name.
        distance: The method's distance. Several are combined by minimum entropy.
        adjust: Whether to call `adjust()` on each posterior.
        level: That of the intervals whose coverage is counted.
        arguments: The method's own, such as `simulations` and `keep`, and the five options.
            `timeout` and `store` are for the whole study.
    """
    if not isinstance(model_or_table, Model | Table):
        raise InputError(
            f"calibrate needs a Model or a Table, not a {type(model_or_table).__name__}"
        )
    options = cast(
        Options, {n: arguments.pop(n) for n in Options.__annotations__ if n in arguments}
    )
    central_probabilities(level)
    count = None if replicates is None else whole_number(replicates, "replicates", 2)
    series = Series("calibrate", options)
    study = _Study(model_or_table, method, distance, adjust, level, arguments, series)
    try:
        with series, warnings.catch_warnings():
            warnings.simplefilter("ignore", LikefreeWarning)  # The result sums them up.
            study.run(study.cases(truth, data, count), shows_progress(options.get("progress")))
    except KeyboardInterrupt:
        raise Interrupted(study.result("interrupted") if study.scores else None) from None
    if not study.scores:
        raise SimulationError("no data set was analysed before the timeout")
    return announce(study.result("budget" if len(study.scores) == study.planned else "timeout"))


class _Study:
    def __init__(
        self,
        source: Model | Table,
        method: str | Callable[..., Any],
        distance: Distance | Sequence[Distance] | None,
        adjust: bool,
        level: float,
        arguments: dict[str, Any],
        series: Series,
    ) -> None:
        distances: list[Any] = [*distance] if isinstance(distance, list | tuple) else [distance]
        measures = [Measure(d or "scaled") for d in distances]
        self.variants = {
            getattr(d, "__name__", measure.name): arguments | ({"distance": d} if d else {})
            for d, measure in zip(distances, measures, strict=True)
        }
        if not distances or len(self.variants) < len(distances):
            raise InputError("a list of distances must name at least one, and each only once")
        self.function = find_method(method, next(iter(self.variants.values())))
        self.shares_table = self.function is rejection
        self.whole_samples = any(measure.whole_sample for measure in measures)
        if adjust and self.whole_samples:
            raise InputError("adjust needs summaries, and a whole-sample discrepancy has none")
        self.table = source if isinstance(source, Table) else None
        self._model = source.model if isinstance(source, Table) else source
        self.layout = source.prior.layout
        self.adjust, self.level, self.arguments, self.series = adjust, level, arguments, series
        self.name = getattr(self.function, "__name__", "a function").replace(
            "<lambda>", "a function"
        )
        self.name += ", adjusted," * adjust
        self.scores: list[dict[str | None, Array]] = []  # By distance; None is the final answer.
        self.warned: list[str] = []

    @property
    def model(self) -> Model:
        if self._model is None:
            raise InputError("this needs the simulator, which files and tables do not hold")
        return self._model

    def cases(self, truth: Mapping[str, Any] | None, data: Any, count: int | None) -> Cases:
        whole, seed = self.whole_samples or not self.shares_table, self.series.seed
        if isinstance(data, Table):
            if truth is not None:
                raise InputError("a table of data holds its own true values, so give no truth")
            return table_cases(data, count or len(data), whole, seed, in_table=data is self.table)
        if data is not None:
            return given_cases(data, truth, self.layout, count)
        count = count or _USUAL_REPLICATES
        if self.table is not None and self.shares_table and truth is None:
            return table_cases(self.table, count, whole, seed, in_table=True)
        return simulated_cases(self.model, truth, count, whole, **self._preparing("data"))

    def run(self, cases: Cases, progress: bool) -> None:
        self.record, self.from_prior = cases.record, cases.from_prior
        self.planned = len(cases.theta)
        if self.shares_table and self.table is None:
            self._make_table()
        rng = np.random.default_rng(keyed_sequence(self.series.seed, "calibration ranks"))
        with ExitStack() as stack:
            bar = stack.enter_context(ProgressBar("calibrate", self.planned)) if progress else None
            for index, truth in enumerate(cases.theta):
                if self.series.seconds_left <= 0 or not (posteriors := self._analyse(cases, index)):
                    break
                self.warned += posteriors[None].warnings[:1]
                self.scores.append(
                    {key: self._score(p, truth, cases, rng) for key, p in posteriors.items()}
                )
                if bar is not None:
                    bar.update(index + 1, 0)

    def result(self, stop_reason: str) -> Calibration:
        record = replace(self.record, seed=self.series.seed, stop_reason=stop_reason)
        if self.warned:
            count = f"{len(self.warned):,} of {len(self.scores):,}"
            record = record.with_warnings(f"{count} analyses warned. The first: {self.warned[0]}")

        def calibration(key: str | None, method: str, **parts: Calibration) -> Calibration:
            truths, means, sds, lower, upper, ranks = np.stack([s[key] for s in self.scores], 1)
            figures = truths, means, sds, lower, upper, ranks
            own = replace(record, method=method)
            return Calibration(self.labels, *figures, self.level, self.from_prior, own, parts)

        parts = {key: calibration(key, f"{self.name} by {key}") for key in self.scores[0] if key}
        return calibration(None, self.name + " with minimum entropy" * bool(parts), **parts)

    def _make_table(self) -> None:
        simulations = self.arguments.get("simulations") or DEFAULT_SIMULATIONS
        options = self._preparing("table")
        self.table = simulate(self.model, simulations, data=self.whole_samples, **options)
        self._spend(self.table.simulations)

    def _analyse(self, cases: Cases, index: int) -> dict[str | None, Posterior] | None:
        """The posteriors of one case, or None if the timeout cut one short."""
        posteriors = {}
        for name, arguments in self.variants.items():
            posterior = (
                run_on_table(self.table, cases, index, arguments)
                if self.shares_table and self.table is not None
                else self._afresh(cases.observed[index], f"{index} {name}", arguments)
            )
            if posterior is None:
                return None
            posteriors[name] = posterior.adjust() if self.adjust else posterior
        if len(posteriors) == 1:
            return {None: posteriors.popitem()[1]}
        return {None: minimum_entropy(posteriors)} | dict(posteriors)

    def _afresh(self, observed: Any, run: str, arguments: dict[str, Any]) -> Posterior | None:
        options = self.series.options(run) | {"progress": False}
        try:
            posterior = run_afresh(self.function, self.model, observed, arguments, options)
        except SimulationError:
            if self.series.seconds_left <= 0:
                return None
            raise
        self._spend(posterior.simulations)
        return None if posterior.stop_reason == "timeout" else posterior

    def _score(
        self, posterior: Posterior, truth: Array, cases: Cases, rng: np.random.Generator
    ) -> Array:
        """Six rows: the truth, the mean, the sd, the interval's two ends, and the truth's rank."""
        names = [name for name in posterior.names if name in cases.layout.names]
        if not names:
            raise InputError(f"no true value is known for {', '.join(posterior.names)}")
        layout, columns = posterior.layout.subset(names)
        self.labels = layout.labels
        truth = np.concatenate([truth[cases.layout.columns(name)] for name in names])
        sample = Weighted(posterior.theta[:, columns], posterior.weights)
        # The truth is one more draw, and takes a random place among those equal to it. That makes
        # the rank exactly uniform for independent draws, however few, and for discrete parameters.
        below, equal = (
            sample.weights @ side for side in (sample.values < truth, sample.values == truth)
        )
        own = 1 / posterior.ess
        rank = (below + rng.random(len(truth)) * (equal + own)) / (1 + own)
        return np.array([truth, sample.mean(), sample.std(), *sample.interval(self.level), rank])

    def _spend(self, simulations: int) -> None:
        self.record = replace(self.record, simulations=self.record.simulations + simulations)

    def _preparing(self, name: str) -> Options:
        """The options of a run that must leave time for the analyses after it."""
        options = self.series.options(name)
        return options | {"timeout": (options.get("timeout") or np.inf) / 2}
