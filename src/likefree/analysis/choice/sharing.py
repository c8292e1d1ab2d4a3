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


def share_summaries(
    models: Mapping[str, Model], observed: Any, detect: Callable[[str], str | None]
) -> dict[str, Model]:
    """The models, with one summary arranged for all if that is needed and can be done.

    `detect(name)` finds from simulations whether a model makes a "sample" or a "series".
    """
    shapes = shapes_of(observed)
    n = shapes[0][0] if len(shapes) == 1 and len(shapes[0]) == 1 else 0
    built_in = [model for model in models.values() if _is_built_in(model)]
    unsummarised = all(model.summary is None for model in models.values())
    if n >= LEAST_FOR_SHAPE and unsummarised:
        structures = {model.structure or detect(name) for name, model in models.items()}
        if None in structures or ("series" in structures and n < _LEAST_SERIES):
            return dict(models)
        shared = _Shared(n, _Shape(observed), "series" in structures)
    elif n and any(model.structure in ("sample", "series") for model in built_in):
        structures = {model.structure or detect(name) for name, model in models.items()}
        if structures == {"sample"} or n < _LEAST_SERIES:
            shared = _Shared(n, Spacings(n, count=13, reach=2.7, anchor=0.5), False)
        else:
            shared = _Shared(n, Spacings(n, count=7, reach=2.6, anchor=0.5), True)
    elif built_in:
        # The one with the most summaries has the others' too, as the strata models do.
        richest = max(built_in, key=lambda model: len(model.summarise(observed)[0]))
        return {name: _seen_as(model, richest, observed) for name, model in models.items()}
    else:
        return dict(models)
    pattern = Model(lambda rng: None, {}, summary=shared, batched=True)
    return {name: _seen_as(model, pattern, observed) for name, model in models.items()}


def common_target(candidates: Mapping[str, Model | Table], observed: Any) -> Array:
    """The observed summaries, or an error if the candidates would summarise them differently."""
    models = {name: getattr(c, "model", c) for name, c in candidates.items()}
    models = {name: model for name, model in models.items() if model is not None}
    leader = next(iter(models or candidates))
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
    named = sorted(candidates.items(), key=lambda item: getattr(item[1], "model", item[1]) is None)
    leader, order = next(((k, c.summary_names) for k, c in named if c.summary_names), ("", ()))
    matrices = {}
    for name, table in candidates.items():
        if isinstance(table, Table):
            own = table.summary_names if table.model is None else None
            if own and sorted(own) != sorted(order):
                raise InputError(
                    f"{name!r} has the summaries {', '.join(own)} and {leader!r} has "
                    f"{', '.join(order)}, but models must share their summaries"
                )
            moved = own and own != order
            matrices[name] = table.summaries[:, [*map(own.index, order)] if own and moved else ...]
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


def _seen_as(model: Model, pattern: Model, observed: Any) -> Model:
    """`model` with the summary of `pattern`. One that has it already keeps its fast path."""
    if _is_built_in(model) and _agree(model, pattern, observed):
        return model
    assert pattern.summary is not None
    return model.with_summary(pattern.summary if model.batched else _OneAtATime(pattern.summary))


@dataclass(frozen=True)
class _OneAtATime:
    batched: Callable[[Any], Array]

    def __call__(self, data: Any) -> Array:
        return self.batched(map_arrays(lambda array: array[None], normal_form(data)))


class _Shape:
    """The mean, the log sd and standardised quantiles, which serve counts as well."""

    def __init__(self, observed: Any) -> None:
        self._least_sd = 1e-3 * (float(np.std(arrays_in(observed)[0])) or 1.0)

    def __call__(self, data: Array) -> Array:
        mean, sd = summaries.moments(data, 2).T[..., None]
        sd = sd + self._least_sd
        return np.hstack([mean, np.log(sd), (smooth_quantiles(np.sort(data), 7)[1] - mean) / sd])


class _Shared:
    """Summaries of the distribution, whose second is a log spread, and perhaps of the spectrum."""

    def __init__(self, n: int, marginal: Callable[[Array], Array], series: bool) -> None:
        self._n, self._marginal = n, marginal
        self._spectrum = Spectrum(n, fgn_spectra, lags=3, low_bands=3) if series else None

    def __call__(self, data: Any) -> Array:
        rows = np.reshape(data, (len(data), self._n)).astype(float, copy=False)
        marginal = self._marginal(rows)
        if self._spectrum is None:
            return marginal
        dependence, log_sd = self._spectrum(rows)
        return np.column_stack([marginal, dependence, log_sd - marginal[:, 1]])
