"""The two ways in which a standard process becomes a series like the data."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy import special, stats

from likefree.arrays import Array
from likefree.models.series_summary import SeriesSummary
from likefree.stats.long_memory_embedding import in_blocks


class Form(ABC):
    """`process` is a simulator of `lf.stats`; `lags` has the length of each vector parameter."""

    def __init__(
        self, values: Array, process: Callable[..., Array], lags: Mapping[str, int]
    ) -> None:
        self.values, self.process, self.lags = values, process, lags
        self.summary = SeriesSummary(values.size, sum(lags.values()))

    @property
    @abstractmethod
    def summary_names(self) -> list[str]: ...

    @abstractmethod
    def summarise(self, series: Array) -> Array: ...

    def simulate(self, rng: np.random.Generator, **parameters: Any) -> Array:
        return self._series(rng, **self._rows(parameters))

    def direct(self, rng: np.random.Generator, **parameters: Any) -> Array:
        """The summaries, with only a few series in memory at a time."""
        rows = self._rows(parameters)
        return in_blocks(
            lambda block: self._summaries(rng, **{name: v[block] for name, v in rows.items()}),
            len(next(iter(rows.values()))),
            self.values.size,
            len(self.summary_names),
        )

    @abstractmethod
    def _series(self, rng: np.random.Generator, **rows: Array) -> Array: ...

    def _summaries(self, rng: np.random.Generator, **rows: Array) -> Array:
        return self.summarise(self._series(rng, **rows))

    def _rows(self, parameters: Mapping[str, Any]) -> dict[str, Array]:
        """Random and fixed parameters alike, with one row for each draw."""
        rows = {
            name: np.reshape(value, (-1, self.lags[name]) if name in self.lags else -1)
            for name, value in parameters.items()
        }
        count = max(map(len, rows.values()))
        return {name: np.broadcast_to(v, (count, *v.shape[1:])) for name, v in rows.items()}


class Scaled(Form):
    """loc + scale × the process."""

    @property
    def summary_names(self) -> list[str]:
        return self.summary.names

    def summarise(self, series: Array) -> Array:
        return self.summary(np.reshape(series, (-1, self.values.size)))

    def _series(self, rng: np.random.Generator, **rows: Array) -> Array:
        loc, scale = rows.pop("loc"), rows.pop("scale")
        series = self.process(n=self.values.size, rng=rng, **rows)
        series *= np.where(scale > 0, scale, np.nan)[:, None]
        series += loc[:, None]
        return series


class Ranked(Form):
    """The observed values in the order of the process, summarised through their normal scores.

    Ties in the data recur in every simulation, so the memory that they hide causes no bias.
    """

    def __init__(
        self, values: Array, process: Callable[..., Array], lags: Mapping[str, int]
    ) -> None:
        super().__init__(np.sort(values), process, lags)
        self.scores = _normal_scores(self.values)

    @property
    def summary_names(self) -> list[str]:
        return self.summary.dependence_names

    def summarise(self, series: Array) -> Array:
        return self.summary.dependence(_normal_scores(np.reshape(series, (-1, self.values.size))))

    def _series(self, rng: np.random.Generator, **rows: Array) -> Array:
        return self._arranged(self.values, rng, rows)

    def _summaries(self, rng: np.random.Generator, **rows: Array) -> Array:
        return self.summary.dependence(self._arranged(self.scores, rng, rows))

    def _arranged(self, ordered: Array, rng: np.random.Generator, rows: dict[str, Array]) -> Array:
        series = self.process(n=len(ordered), rng=rng, **rows)
        np.put_along_axis(series, np.argsort(series), ordered[None], axis=1)
        return series


def _normal_scores(series: Array) -> Array:
    return special.ndtri((stats.rankdata(series, axis=-1) - 0.5) / series.shape[-1])
