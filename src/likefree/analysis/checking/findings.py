"""The findings of a check, as panels to draw and in plain words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from likefree.analysis.checking.result import BAND, DOUBT, MISFIT, Bound, Miss, Panel
from likefree.analysis.checking.statistics import Group, named
from likefree.arrays import Array
from likefree.weighted import Weighted, central_probabilities

# A panel's title, the names of its axes, and the scale of x.
_AXES: dict[str, tuple[str, str, str, Any]] = {
    "summaries": ("Summaries", "", "sds from the median", "linear"),
    "values": ("Values", "position", "value", "linear"),
    "distribution": ("Distribution", "probability", "standardised quantile", "logit"),
    "dependence": ("Dependence", "lag", "correlation", "linear"),
    "clustering": ("Volatility clustering", "lag", "correlation of absolute values", "linear"),
    "spectrum": ("Spectrum", "cycles per step", "relative power", "log"),
}
_FAR_ON_A_PLOT = 12
_MOST_LISTED = 3
_TAIL = 0.1


@dataclass(frozen=True, eq=False, kw_only=True)
class Finding(Group):
    """A tested group, with its p-value, its statistics' normal scores and which are missed."""

    pvalue: float
    scores: Array
    missed: Array

    @property
    def shows_dependence(self) -> bool:
        in_order = self.kind in ("dependence", "clustering")
        return in_order and self.independent and self.pvalue < MISFIT

    def name(self, column: int) -> str:
        x, (_, x_name, y_name, _) = self.x[column], _AXES[self.kind]
        if self.labels:
            return self.labels[column]
        if self.kind == "distribution":
            ends = {0: "minimum", len(self.x) - 1: "maximum"}
            quantile = f"{100 * x:.{2 + int(max(-np.log10(1 - x) - 1, 0))}g}% quantile"
            return named(f"standardised {ends.get(column, quantile)}", self.of)
        if self.places is not None:
            return named(f"{y_name} at {self.places[column]}", self.of)
        place = f"frequency {x:.2g}" if self.kind == "spectrum" else f"{x_name} {x:g}"
        return named(f"{y_name} at {place}", self.of)

    def miss(self, column: Any) -> Miss:
        observed, lower, _, upper = self._curves(column).tolist()
        return Miss(self.name(column), observed, lower, upper)

    def panel(self) -> Panel:
        title, x_name, y_name, x_scale = _AXES[self.kind]
        curves = self._curves(slice(None))
        y_scale: Any = "log" if self.kind == "spectrum" else "linear"
        if self.kind == "summaries":
            spread = (curves[3] - curves[1]) / 3.92
            fallback = np.maximum(Weighted(self.rows).std(), np.finfo(float).tiny)
            curves = (curves - curves[2]) / np.where(spread > 0, spread, fallback)
        if self.kind in ("summaries", "distribution") and np.abs(curves).max() > _FAR_ON_A_PLOT:
            y_scale = "symlog"
        x, labels = self.x, self.labels
        if (places := self.places) is not None:
            if places.dtype.kind in "fiuM" and (places[1:] > places[:-1]).all() and len(x) > 1:
                x, x_name = places, "date" if places.dtype.kind == "M" else "time"
            else:
                x, labels, x_name = np.arange(len(x)), tuple(map(str, places)), ""
        axes = named(title, self.of), x, labels, x_name, y_name, x_scale, y_scale
        observed, lower, median, upper = curves
        return Panel(self.kind, *axes, observed, lower, median, upper, self.missed, self.pvalue)

    def _curves(self, columns: int | slice) -> Array:
        """The observed values, then the simulations' lower limit, median and upper limit."""
        rows = np.exp(self.rows[:, columns]) if self.kind == "spectrum" else self.rows[:, columns]
        low, high = central_probabilities(BAND)
        return np.array([rows[0], *np.quantile(rows[1:], (low, 0.5, high), axis=0)])


def verdict(
    pvalue: float,
    findings: Sequence[Finding],
    bounds: Sequence[Bound],
    ties: str,
    advice: str | None,
) -> str:
    faults = [f for f in findings if f.pvalue < (MISFIT if pvalue < MISFIT else DOUBT)]
    if pvalue >= DOUBT:
        sentences = [f"No sign of misfit: the model produces data like these (p = {pvalue:.2g})."]
    else:
        opening = "The model does not fit" if pvalue < MISFIT else "The fit is doubtful"
        sentences = [f"{opening} (p = {pvalue:.2g}).", *_explain(faults, findings)]
        if ties and any(fault.kind in ("distribution", "summaries") for fault in faults):
            sentences.append(ties)
    sentences += map(str, bounds[:_MOST_LISTED])
    if len(bounds) > _MOST_LISTED:
        sentences.append(f"So do those of {len(bounds) - _MOST_LISTED:,} more parameters.")
    if advice or bounds:
        sentences.append(
            advice or "Unless that is a natural limit, widen the prior or change the model."
        )
    return " ".join(sentences)


def _explain(faults: Sequence[Finding], findings: Sequence[Finding]) -> list[str]:
    if not faults:
        return ["The observed summaries are far from nearly all the simulated ones."]
    sentences = []
    if others := sorted((f for f in faults if not f.shows_dependence), key=lambda f: f.pvalue):
        parts = dict.fromkeys(map(_describe, others[: _MOST_LISTED + 1]))
        sentences.append(f"Simulations from the fit miss {'; '.join(parts)}.")
    if dependence := [fault for fault in faults if fault.shows_dependence]:
        sentences.append(
            "These data are clearly dependent, but the model makes independent draws: "
            f"{_describe_dependence(dependence)}, so its intervals are probably too narrow."
        )
        if not others and any(finding.kind == "distribution" for finding in findings):
            sentences.append("The distribution of the values shows no clear misfit.")
    return sentences


def _describe_dependence(faults: Sequence[Finding]) -> str:
    # Correlated values have correlated absolute values too, so those count half.
    halved = [np.abs(f.rows[0]).max() / (2 if f.kind == "clustering" else 1) for f in faults]
    fault = faults[halved.index(max(halved))]
    column = int(np.abs(fault.rows[0]).argmax())
    figure = f"the {fault.name(column)} is {fault.rows[0, column]:.2f}"
    return f"they show volatility clustering ({figure})" if fault.kind == "clustering" else figure


def _describe(fault: Finding) -> str:
    if fault.kind == "distribution":
        return named("the shape of the distribution", fault.of) + _describe_shape(fault)
    if not fault.missed.any():
        nouns = {"summaries": "the summaries in combination", "values": "the pattern of the values"}
        return named(nouns.get(fault.kind, f"the {fault.kind}"), fault.of)
    worst = np.argsort(-np.abs(fault.scores), kind="stable")[: fault.missed.sum()]
    higher = fault.scores[worst[0]] > 0
    if fault.kind == "spectrum":
        period = float(f"{1 / fault.x[worst[0]]:.2g}")
        power = f"{'more' if higher else 'less'} power at periods near {period:g} steps"
        return f"{named('the spectrum', fault.of)} (the data have {power})"
    names = [fault.name(k) for k in worst[: _MOST_LISTED if fault.kind == "summaries" else 1]]
    if len(names) == 1:
        names[0] += f" ({'higher' if higher else 'lower'} in the data)"
    if len(worst) > len(names):
        names.append(f"{len(worst) - len(names):,} more")
    article = "" if names[0].startswith("summary ") else "the "
    return article + " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _describe_shape(fault: Finding) -> str:
    outward, parts = fault.scores * np.sign(fault.x - 0.5), []
    for side, tail in (("lower", fault.x <= _TAIL), ("upper", fault.x >= 1 - _TAIL)):
        if (missed := outward[tail & fault.missed]).size:
            parts.append(f"a {'heavier' if max(missed, key=abs) > 0 else 'lighter'} {side} tail")
    if parts:
        return f" (the data have {' and '.join(parts)})"
    return " (near its centre)" if fault.missed.any() else ""
