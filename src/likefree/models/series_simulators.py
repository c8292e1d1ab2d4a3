"""Simulators that make a standard process into a series like the data, and their summaries."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special, stats

from likefree.arrays import Array, in_safe_units
from likefree.models.building import closed_up, rescale
from likefree.models.sample_summary import Spacings
from likefree.models.series_summary import Spectrum, fgn_spectra
from likefree.stats import in_blocks

# Of n(1 − ρ) at lag 1: a random walk exceeds it once in 100 (Dickey and Fuller, 1979).
_UNIT_ROOT = 20.7
_TAKE_DIFFERENCES = (
    "These data wander like prices or a random walk, and the model is of a stationary series: "
    "take differences (of the logarithms, for prices) and fit those."
)


@dataclass
class Series:
    """loc + scale × a Gaussian process, whose marginal shape says nothing about the parameters.

    `process` is a simulator of `lf.stats`; `lags` has the length of each vector parameter. The
    summaries close up the gaps of the observed `column`, which loses little and needs no guesses.
    """

    column: Array
    process: Callable[..., Array]
    spectrum: Spectrum
    lags: Mapping[str, int] = field(default_factory=dict)
    structure = "series"

    @cached_property
    def seen(self) -> Array:
        return ~np.isnan(self.column)

    @cached_property
    def values(self) -> Array:
        return self.column[self.seen]

    @property
    def summary_names(self) -> list[str]:
        return [*self.spectrum.names, "log innovation sd", "mean"]

    def summary(self, data: Any) -> Array:
        """A row of summaries for each row of `data`."""
        summaries = self._summarise(np.atleast_2d(closed_up(data, self.seen)).astype(float))
        return summaries[0] if np.ndim(data) == 1 else summaries

    def advice(self, data: Array) -> str | None:
        """What to do if the data have more memory than the model can have."""
        values = in_safe_units(data[None, ~np.isnan(data)])[0]
        n = values.size
        # Whittle's estimate of H has a standard error below 1/√n.
        wanders = Spectrum(n, fgn_spectra)(values)[0][0, 0] > 1 + 3 / np.sqrt(n)
        if self.lags:  # Short memory raises that estimate too.
            wanders &= n * np.var(np.diff(values)) < 2 * _UNIT_ROOT * np.var(values)
        return _TAKE_DIFFERENCES if wanders else None

    def simulate(self, rng: np.random.Generator, **parameters: Any) -> Array:
        return self._series(rng, **self._rows(parameters))

    def direct(self, rng: np.random.Generator, **parameters: Any) -> Array:
        """The summaries, with only a few series in memory at a time."""
        rows = self._rows(parameters)
        return in_blocks(
            lambda block: self._summaries(rng, **{name: v[block] for name, v in rows.items()}),
            len(next(iter(rows.values()))),
            self.column.size,
            len(self.summary_names),
        )

    def _series(self, rng: np.random.Generator, **rows: Array) -> Array:
        loc, scale = rows.pop("loc"), rows.pop("scale")
        return rescale(self.process(n=self.column.size, rng=rng, **rows), loc, scale)

    def _summarise(self, series: Array) -> Array:
        return np.column_stack([*self.spectrum(series), series.mean(axis=1)])

    def _summaries(self, rng: np.random.Generator, **rows: Array) -> Array:
        return self._summarise(closed_up(self._series(rng, **rows), self.seen))

    def _rows(self, parameters: Mapping[str, Any]) -> dict[str, Array]:
        """Random and fixed parameters alike, with one row for each draw."""
        rows = {
            name: np.reshape(value, (-1, self.lags[name]) if name in self.lags else -1)
            for name, value in parameters.items()
        }
        count = max(map(len, rows.values()))
        return {name: np.broadcast_to(v, (count, *v.shape[1:])) for name, v in rows.items()}


class SkewedSeries(Series):
    """loc + scale × Rosenblatt noise, whose shape says more about H than its spectrum does."""

    @cached_property
    def _spacings(self) -> Spacings:
        return Spacings(self.values.size, count=9, reach=2.8, anchor=0.1)

    @property
    def summary_names(self) -> list[str]:
        return [*self.spectrum.names, "log innovation sd less log spread", *self._spacings.names]

    def _summarise(self, series: Array) -> Array:
        (dependence, log_sd), shape = self.spectrum(series), self._spacings(series)
        return np.column_stack([dependence, log_sd - shape[:, 1], shape])


class RankedSeries(Series):
    """The observed values in the order of the process, summarised through their normal scores.

    Ties in the data recur in every simulation, so the memory that they hide causes no bias.
    """

    @cached_property
    def _ordered(self) -> Array:
        return np.sort(self.values)

    @cached_property
    def _scores(self) -> Array:
        return _normal_scores(self._ordered)

    @property
    def summary_names(self) -> list[str]:
        return self.spectrum.names

    def _series(self, rng: np.random.Generator, **rows: Array) -> Array:
        return self._arranged(self._ordered, rng, rows)

    def _summarise(self, series: Array) -> Array:
        return self.spectrum(_normal_scores(series))[0]

    def _summaries(self, rng: np.random.Generator, **rows: Array) -> Array:
        return self.spectrum(closed_up(self._arranged(self._scores, rng, rows), self.seen))[0]

    def _arranged(self, ordered: Array, rng: np.random.Generator, rows: dict[str, Array]) -> Array:
        series = self.process(n=self.column.size, rng=rng, **rows)
        if self.seen.all():
            np.put_along_axis(series, np.argsort(series), ordered[None], axis=1)
            return series
        return np.array([np.interp(row, np.sort(row[self.seen]), ordered) for row in series])


def _normal_scores(series: Array) -> Array:
    return special.ndtri((stats.rankdata(series, axis=-1) - 0.5) / series.shape[-1])
