"""Choosing, from the simulations, the aspects of the data that are worth comparing."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from likefree.analysis.checking.result import BAND, Miss, Panel
from likefree.analysis.checking.scoring import varying
from likefree.analysis.checking.statistics import (
    LEAST_FOR_ORDER,
    MOMENTS,
    Measured,
    Statistics,
)
from likefree.analysis.checking.strands import Strand
from likefree.arrays import Array
from likefree.weighted import central_probabilities

# Title, axis names, scale of x, and what one point is called.
_LOOKS: dict[str, tuple[str, str, str, Any, str]] = {
    "summaries": ("Summaries", "", "sds from the median", "linear", ""),
    "values": ("Values", "position", "value", "linear", "value at position {:g}"),
    "distribution": ("Distribution", "probability", "standardised quantile", "logit", ""),
    "dependence": ("Dependence", "lag", "correlation", "linear", "correlation at lag {:g}"),
    "clustering": (
        "Clustering of swings",
        "lag",
        "correlation of absolute values",
        "linear",
        "correlation of absolute values at lag {:g}",
    ),
    "spectrum": (
        "Spectrum",
        "cycles per step",
        "relative power",
        "log",
        "relative power at frequency {:.2g}",
    ),
}
_FAR_ON_A_PLOT = 12
# Standard errors beyond which a pattern in the simulations is taken as real.
_CLEAR = 5


@dataclass(frozen=True)
class Aspect:
    """Named statistics that belong together. Row 0 of `rows` is the observed one."""

    kind: str
    of: str
    x: Array
    names: Sequence[str]
    rows: Array
    independent: bool = False  # The model makes this strand as independent draws.

    def miss(self, column: int) -> Miss:
        band = np.quantile(self._shown[1:, column], central_probabilities(BAND))
        return Miss(self.names[column], float(self._shown[0, column]), *band.tolist())

    def panel(self, pvalue: float, missed: Array) -> Panel:
        title, x_name, y_name, x_scale, _ = _LOOKS[self.kind]
        low, high = central_probabilities(BAND)
        curves = np.vstack([self._shown[0], np.quantile(self._shown[1:], (low, 0.5, high), axis=0)])
        y_scale: Any = "log" if self.kind == "spectrum" else "linear"
        if self.kind == "summaries":
            spread = (curves[3] - curves[1]) / 3.92
            fallback = np.maximum(self.rows.std(axis=0), np.finfo(float).tiny)
            curves = (curves - curves[2]) / np.where(spread > 0, spread, fallback)
        if self.kind in ("summaries", "distribution") and np.abs(curves).max() > _FAR_ON_A_PLOT:
            y_scale = "symlog"
        labels = tuple(self.names) if self.kind == "summaries" else None
        axes = _of(title, self.of), self.x, labels, x_name, y_name, x_scale, y_scale
        observed, lower, median, upper = curves
        return Panel(self.kind, *axes, observed, lower, median, upper, missed, pvalue)

    @property
    def _shown(self) -> Array:
        return np.exp(self.rows) if self.kind == "spectrum" else self.rows


def summary_aspect(names: Sequence[str], rows: Array) -> Aspect:
    return Aspect("summaries", "", np.arange(len(names)), names, rows)


def summary_names(names: Sequence[str] | None, count: int) -> list[str]:
    return list(names) if names and len(names) == count else [f"summary {k}" for k in range(count)]


@dataclass
class Selection:
    """`ties` explains a misfit of the distribution, if repeated values may be behind it."""

    aspects: list[Aspect] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    ties: str = ""
    single: dict[str, Array] = field(default_factory=dict)


def select(
    statistics: Statistics, rows: Array, names: Sequence[str], structure: str | None
) -> Selection:
    """The aspects that suit the kind of data that the model makes, and the fitted summaries."""
    measured, fitted = statistics.split(rows)
    chosen = Selection()
    same_size = not measured or not np.ptp(measured[0].values)
    if not same_size:
        chosen.single["number of values"] = measured[0].values[:, 0]
        chosen.notes.append("The data vary in size, so the order of their values is not checked.")
    for strand in statistics.strands:
        own = {m.kind: m for m in measured[1:] if m.of == strand.name}
        if not same_size:
            own = {kind: own[kind] for kind in ("moments", "ties", "distribution") if kind in own}
        _select_for(strand, own, structure, statistics, chosen)
    for m in measured:
        if m.kind == "correlation" and same_size:
            chosen.single[f"correlation of {m.of}"] = m.values[:, 0]
    extra = {name: column for name, column in chosen.single.items() if name not in names}
    if labels := [*names, *extra]:
        chosen.aspects.append(summary_aspect(labels, np.column_stack([fitted, *extra.values()])))
    chosen.aspects = [a for a in chosen.aspects if varying(a.rows).any()] or chosen.aspects[:1]
    return chosen


def _select_for(
    strand: Strand,
    own: dict[str, Measured],
    structure: str | None,
    statistics: Statistics,
    chosen: Selection,
) -> None:
    short = strand.values.size < LEAST_FOR_ORDER
    structure = structure or structure_of(own, strand.values.size)
    by_position = structure is None and "values" in own
    independent = structure == "sample"
    kinds = ["values"] * by_position
    if not (by_position and short) and "moments" in own:
        kinds += ["distribution", "dependence", "clustering"] + ["spectrum"] * (not independent)
        _select_single(strand, own, statistics, chosen)
    steps = np.diff(strand.values[0])
    is_sorted = steps.any() and ((steps >= 0).all() or (steps <= 0).all())
    if independent and is_sorted and "dependence" in own:
        kinds = ["distribution"]
        what = _of("The values", strand.name)
        chosen.notes.append(f"{what} are in sorted order, so their independence is not checked.")
    for m in (own[kind] for kind in kinds if kind in own):
        names = [_of(_point_name(m, k), m.of) for k in range(len(m.x))]
        chosen.aspects.append(Aspect(m.kind, m.of, m.x, names, m.values, independent))


def _select_single(
    strand: Strand, own: dict[str, Measured], statistics: Statistics, chosen: Selection
) -> None:
    for name, column in zip(MOMENTS, own["moments"].values.T, strict=True):
        chosen.single[_of(name, strand.name)] = column
    zeros, repeats = own["ties"].values.T
    # Nearly all real data have some ties, so those count only against a model that makes ties.
    if np.median(repeats[1:]) > 0.01 + 0.1 * repeats[0]:
        if zeros.any() and (statistics.grid is None or np.median(repeats[1:]) > repeats[0] / 2):
            chosen.single[_of("share of zeros", strand.name)] = zeros
        return
    values, counts = np.unique(strand.values, return_counts=True)
    if statistics.grid:
        note = f"The data are rounded to {statistics.grid.step:.3g}, so simulations were too."
        chosen.notes += [note] * (note not in chosen.notes)
    if counts.max() > max(0.03 * counts.sum(), 3):
        chosen.ties = (
            f"The model makes next to no ties, but the data have only {len(values):,} distinct "
            f"values, and {counts.max() / counts.sum():.0%} of them are exactly "
            f"{values[counts.argmax()]:.4g}; rounding or a point mass may be part of the misfit."
        )


def structure_of(own: dict[str, Measured], n: int) -> str | None:
    """What one strand's simulations are: "sample", "series", or None if positions differ."""
    if "moments" not in own or ("values" in own and _positions_differ(own["values"])):
        return None
    return "sample" if _uncorrelated(own, n) else "series"


def _positions_differ(profile: Measured) -> bool:
    """Friedman's test, on the simulations, that positions differ in level or in spread."""
    from scipy.stats import rankdata

    ranks = rankdata(profile.values[1:], axis=1)
    count, width = ranks.shape
    for table in (ranks, np.abs(ranks - (width + 1) / 2)):
        table = table - table.mean(axis=1, keepdims=True)
        squares = count * np.square(table.mean(axis=0)).mean()
        if squares > np.square(table).mean() * (1 + _CLEAR * np.sqrt(2 / width) + 10 / width):
            return True
    return False


def _uncorrelated(own: dict[str, Measured], n: int) -> bool:
    """Whether simulated correlations have the mean, −(n − lag)/(n (n − 1)), of shuffled data."""
    for m in (own[kind] for kind in ("dependence", "clustering") if kind in own):
        simulated = m.values[1:][m.values[1:].any(axis=1)]
        if len(simulated):
            gaps = simulated.mean(axis=0) + (n - m.x) / (n * (n - 1))
            if (np.abs(gaps) > _CLEAR * simulated.std(axis=0) / np.sqrt(len(simulated))).any():
                return False
    return True


def _point_name(m: Measured, k: int) -> str:
    if m.kind != "distribution":
        return _LOOKS[m.kind][-1].format(m.x[k])
    ends = {0: "minimum", len(m.x) - 1: "maximum"}
    digits = 2 + int(max(-np.log10(1 - m.x[k]) - 1, 0))
    return f"standardised {ends.get(k, f'{100 * m.x[k]:.{digits}g}% quantile')}"


def _of(what: str, strand: str) -> str:
    return f"{what} of {strand}" if strand else what
