"""The observed data over bands of imputed or predicted ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator

from likefree.arrays import Array
from likefree.data import map_arrays, named_arrays, normal_form
from likefree.description import Description, Part
from likefree.errors import InputError
from likefree.outputs import Outputs
from likefree.plots.canvas import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    PLAIN,
    first_few,
    label,
    legend,
    panels,
    returned,
    shortened,
)
from likefree.results import Posterior
from likefree.running import Options

MOST_BANDS = 8
_LEVELS = (0.025, 0.25, 0.5, 0.75, 0.975)
_MOST_TICKS, _MOST_CATEGORIES = 8, 20
_MOST_AS_VECTORS = 2000


@dataclass(frozen=True)
class Band:
    """One series: its draws (data sets, rows), and its values with NaN at the gaps.

    Text is coded by its place among the `categories`.
    """

    name: str
    labels: Array | None
    draws: Array
    values: Array
    set_aside: Array
    imputed: bool
    categories: tuple[str, ...]


def bands(
    posterior: Posterior,
    name: str | None = None,
    *,
    draws: Any = None,
    ax: Any = None,
    **options: Unpack[Options],
) -> Any:
    """A part of the data, or each of them, over its median and its 50% and 95% bands.

    Text outcomes lie over the chance of each category.

    Args:
        draws: "impute" or "predict", or the data sets that either returned. By default a series
            with anything unobserved is imputed, and a whole one is predicted.
    """
    if isinstance(draws, str) and draws not in ("impute", "predict"):
        raise InputError(f"draws must be 'impute', 'predict' or what they return, not {draws!r}")
    if draws is None:
        found = bands_of(posterior, posterior.predict(**options), name)
        if any(np.isnan(band.values).any() for band in found):
            found = with_imputed(found, bands_of(posterior, posterior.impute(**options), name))
    else:
        made = getattr(posterior, draws)(**options) if isinstance(draws, str) else draws
        found = bands_of(posterior, made, name)
    if not found:
        raise InputError("bands need data with two rows or more")
    return draw_bands(first_few(found, MOST_BANDS), ax)


def bands_of(posterior: Posterior, draws: Any, name: str | None = None) -> list[Band]:
    """Those of the named part or of all, the observed ones first. A matrix has one per column."""
    if posterior.model is None or posterior.observed is None:
        raise InputError("bands need the model and the data, which files and tables do not hold")
    if isinstance(draws, list):
        raise InputError("bands need data sets of one length")
    stacked = dict(named_arrays(normal_form(draws)))
    example = map_arrays(lambda array: array[0, ...], normal_form(draws))
    observed = posterior.model.describe(posterior.observed)
    outcomes = {part.name for part in observed.parts if part.categories}
    outcomes |= {k for k, a in stacked.items() if a.dtype.kind == "U" and (a != a[0]).any()}
    complete = Description.of(example, outputs=Outputs(outcomes=(*outcomes,))).given(observed)
    kept = complete.split_complete(complete.values_without(posterior.outliers))
    series, imputed = dict[str, tuple[Part, Array, Array]](), True
    for part, retained in zip(complete.parts, kept, strict=True):
        if (
            part.shape
            and part.name in stacked
            and (part.categories or part.name not in complete.labels)
        ):
            if part.name in outcomes:
                others = sorted({*np.unique(stacked[part.name]).tolist()} - {*part.categories, ""})
                part = replace(part, categories=(*part.categories, *others))
            paths: Array = part.coded(stacked[part.name]).reshape(-1, part.size)
            known = ~np.isnan(retained)
            imputed &= bool((paths == retained)[:, known].all())
            series[part.name] = part, paths, part.observed & ~known
    # An array has no name of its own, so that of the observed column serves.
    if name is not None and [*series] != [""]:
        if name not in series:
            raise InputError(
                f"the data have no series {name!r}, only {', '.join(series) or 'none'}"
            )
        series = {name: series[name]}
    found = []
    for part, paths, aside in sorted(series.values(), key=lambda own: not own[0].observed.any()):
        rows, own, labels = part.shape[0], part.name or name or "", part.labels
        aside, values = aside.reshape(rows, -1), np.asarray(part.values).reshape(rows, -1)
        paths = paths.reshape(-1, *aside.shape).astype(float)
        pattern = f"{own}[:, {{}}]"
        if labels is None and aside.shape[1] > rows:
            values, paths, aside, pattern = values.T, paths.mT, aside.T, f"{own}[{{}}]"
        for k in range(aside.shape[1]):
            title = pattern.replace("{}", str(k)) if aside.shape[1] > 1 else own
            columns = paths[:, :, k], values[:, k], aside[:, k]
            found.append(Band(title, labels, *columns, imputed, part.categories))
    return found


def with_imputed(predicted: Sequence[Band], imputed: Sequence[Band]) -> list[Band]:
    """A series that was observed whole has nothing to impute, and keeps its predictions."""
    pairs = zip(predicted, imputed, strict=True)
    return [given if np.isnan(given.values).any() else fresh for fresh, given in pairs]


def draw_bands(found: Sequence[Band], ax: Any = None) -> Any:
    axes = panels(
        ax, len(found), 1 if len(found) < 4 else 2, (7.0, 3.2 if len(found) == 1 else 2.3)
    )
    for panel, band in zip(axes, found, strict=True):
        x, seen = _positions(panel, band), ~np.isnan(band.values)
        style = {"color": BLUE, "rasterized": len(x) > _MOST_AS_VECTORS}
        kind = "imputed" if band.imputed else "predicted"
        (_draw_chances if band.categories else _draw_quantiles)(panel, x, band, style)
        size, kept = np.clip(30 / np.sqrt(len(x)), 1, 4), seen & ~band.set_aside
        if kept.any():
            style["color"] = INK
            panel.plot(x[kept], band.values[kept], "o", ms=size, label="observed", **style)
        if (aside := band.set_aside).any():
            # At the edge of the picture, which a wild value would otherwise flatten.
            heights = np.clip(band.values[aside], *panel.get_ylim())
            panel.plot(x[aside], heights, "x", color=ORANGE, ms=7, label="set aside")
        if seen.any() and not seen[-1]:
            panel.axvline(x[seen][-1], color=GREY, lw=0.8, ls=":")
        panel.margins(x=0.01)
        label(panel, y=f"{shortened(band.name)[:24]}, {kind}".removeprefix(", "))
    legend(axes)
    return returned(axes)


def _draw_quantiles(panel: Any, x: Array, band: Band, style: dict[str, Any]) -> None:
    low, lower, median, upper, high = np.nanquantile(band.draws, _LEVELS, axis=0)
    panel.fill_between(x, low, high, alpha=0.18, lw=0, label="95%", **style)
    panel.fill_between(x, lower, upper, alpha=0.35, lw=0, label="50%", **style)
    panel.plot(x, median, lw=1.2, label="median", **style)


def _draw_chances(panel: Any, x: Array, band: Band, style: dict[str, Any]) -> None:
    """A ribbon for each of the commonest categories, as thick as its chance."""
    codes = np.arange(len(band.categories))
    chances = np.array([(band.draws == code).mean(axis=0) for code in codes])
    codes = np.sort(np.argsort(-chances.sum(axis=1))[:_MOST_CATEGORIES])
    for code in codes:
        edges, name = (
            code + 0.45 * np.outer([-1, 1], chances[code]),
            "chance" * bool(code == codes[0]),
        )
        panel.fill_between(x, *edges, step="mid", alpha=0.35, lw=0, label=name, **style)
    panel.set_yticks(codes, [band.categories[code][:12] for code in codes], **PLAIN)


def _positions(panel: Any, band: Band) -> Array:
    """Dates and numbers are the axis itself, and text names some of its ticks."""
    labels, rows = band.labels, np.arange(len(band.values))
    if labels is not None and labels.dtype.kind == "M":
        panel.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=_MOST_TICKS))
        panel.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    elif labels is None:
        panel.xaxis.set_major_locator(MaxNLocator(_MOST_TICKS, integer=True))
    elif labels.dtype.kind not in "fiu":
        step = -(-len(rows) // _MOST_TICKS)
        panel.set_xticks(rows[::step], [str(text)[:12] for text in labels[::step]], **PLAIN)
    return labels if labels is not None and labels.dtype.kind in "fiuM" else rows
