"""Giving all the models the same summaries."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from likefree import summaries
from likefree.analysis.checking.statistics import LEAST_FOR_SHAPE, smooth_quantiles
from likefree.arrays import Array
from likefree.data import arrays_in, map_arrays, normal_form, shapes_of
from likefree.errors import InputError
from likefree.model import Model
from likefree.models.sample_summary import Spacings
from likefree.models.series_summary import Spectrum, fgn_spectra
from likefree.results.table import Table

_LEAST_SERIES = 32
_HEAVY_KURTOSIS = 12


def share_summaries(
    models: Mapping[str, Model], observed: Any, detect: Callable[[str], str | None]
) -> dict[str, Model]:
    """The models, with one summary arranged for all if that is needed and can be done.

    `detect(name)` finds from simulations whether a model makes a "sample" or a "series".
    """
    shapes = shapes_of(observed)
    n = shapes[0][0] if len(shapes) == 1 and len(shapes[0]) == 1 else 0
    built_in = [model for model in models.values() if _is_built_in(model)]
    ready = n > 0 and any(model.structure in ("sample", "series") for model in built_in)
    if ready or (n >= LEAST_FOR_SHAPE and all(model.summary is None for model in models.values())):
        structures = {model.structure or detect(name) for name, model in models.items()}
        ordered = structures != {"sample"}
        if not ready and (None in structures or (ordered and n < _LEAST_SERIES)):
            return dict(models)
        shared = _Shared(arrays_in(observed)[0].ravel(), ordered and n >= _LEAST_SERIES)
        return {name: _seen_through(model, shared) for name, model in models.items()}
    if not built_in:
        return dict(models)
    # The one with the most summaries has the others' too, as the strata models do.
    richest = max(built_in, key=lambda model: len(model.summarise(observed)[0]))
    assert richest.summary is not None
    return {
        name: model
        if model in built_in and _agree(model, richest, observed)
        else _seen_through(model, richest.summary)
        for name, model in models.items()
    }


def common_target(candidates: Mapping[str, Model | Table], observed: Any) -> Array:
    """The observed summaries, or an error if the candidates would summarise them differently."""
    behind = {name: c.model if isinstance(c, Table) else c for name, c in candidates.items()}
    models = {name: model for name, model in behind.items() if model is not None}
    named = [name for name, candidate in candidates.items() if candidate.summary_names]
    leader = next(iter(models or named or candidates))
    for name, model in models.items():
        if not _agree(model, models[leader], observed):
            raise InputError(
                f"{leader!r} and {name!r} have different summaries, so their evidence cannot be "
                "compared; give every model the same one, as with model.with_summary(function)"
            )
    first = candidates[leader]
    target = first.summarise(observed) if isinstance(first, Table) else first.summarise(observed)[0]
    for name, table in candidates.items():
        if isinstance(table, Table) and table.summaries.shape[1] != len(target):
            raise InputError(
                f"{name!r} has {table.summaries.shape[1]} summaries and {leader!r} has "
                f"{len(target)}, but models must share their summaries"
            )
    return target


def aligned(candidates: Mapping[str, Model | Table]) -> dict[str, Array]:
    """Each table's summaries, with named columns in the order of the first to have names."""
    leader, order = next(
        ((name, c.summary_names) for name, c in candidates.items() if c.summary_names), ("", ())
    )
    matrices = {}
    for name, table in candidates.items():
        if not isinstance(table, Table):
            continue
        matrices[name], own = table.summaries, table.summary_names
        if own and own != order and table.model is None:
            if sorted(own) != sorted(order):
                raise InputError(
                    f"{name!r} has the summaries {', '.join(own)} and {leader!r} has "
                    f"{', '.join(order)}, but models must share their summaries"
                )
            matrices[name] = table.summaries[:, [own.index(column) for column in order]]
    return matrices


def _is_built_in(model: Model) -> bool:
    return getattr(model.summary, "__module__", "").startswith("likefree.models.")


def _agree(first: Model, second: Model, observed: Any) -> bool:
    """Two functions count as one summary if they agree on the data and on a resample of them."""
    if not _same(first.summarise(observed)[0], second.summarise(observed)[0]):
        return False
    rng = np.random.default_rng(0)
    probe = map_arrays(lambda a: rng.choice(a, len(a)) if a.ndim else a, normal_form(observed))
    try:
        return _same(first.summarise(probe)[0], second.summarise(probe)[0])
    except InputError:  # A resample need not be valid data.
        return True


def _same(first: Array, second: Array) -> bool:
    return first.shape == second.shape and np.allclose(first, second, rtol=1e-9, atol=0)


def _seen_through(model: Model, batched: Callable[[Any], Array]) -> Model:
    return model.with_summary(batched if model.batched else _OneAtATime(batched))


@dataclass(frozen=True)
class _OneAtATime:
    batched: Callable[[Any], Array]

    def __call__(self, data: Any) -> Array:
        return self.batched(map_arrays(lambda array: array[None], normal_form(data)))


class _Shared:
    """A location, a log spread and the shape of the distribution, and for a series its spectrum.

    The shape is given by standardised means of runs of order statistics, which serve counts too
    and lose less than single quantiles. Very heavy tails get log spacings instead.
    """

    def __init__(self, observed: Array, series: bool) -> None:
        self._n, self._runs = len(observed), 7 if series else 9
        _, sd, _, kurtosis = summaries.moments(observed)
        self._least_sd = 1e-3 * (sd or 1.0)
        wild = kurtosis > _HEAVY_KURTOSIS and len(np.unique(observed)) > 0.9 * self._n
        self._spacings = Spacings(self._n, self._runs + 2, 2.7, anchor=0.5) if wild else None
        self._spectrum = Spectrum(self._n, fgn_spectra, lags=3, low_bands=3) if series else None

    def __call__(self, data: Any) -> Array:
        rows = np.reshape(data, (len(data), self._n)).astype(float, copy=False)
        marginal = self._spacings(rows) if self._spacings else self._shape(rows)
        if self._spectrum is None:
            return marginal
        dependence, log_sd = self._spectrum(rows)
        return np.column_stack([marginal, dependence, log_sd - marginal[:, 1]])

    def _shape(self, rows: Array) -> Array:
        mean, sd = summaries.moments(rows, 2).T[..., None]
        sd = np.maximum(sd, self._least_sd)
        runs = smooth_quantiles(np.sort(rows), self._runs)[1]
        return np.hstack([mean, np.log(sd), (runs - mean) / sd])
