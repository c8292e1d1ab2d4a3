"""The finding of a check in plain words."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from likefree.analysis.checking.aspects import Aspect
from likefree.analysis.checking.result import DOUBT, MISFIT, Bound
from likefree.arrays import Array

_MOST_LISTED = 3
_TAIL = 0.1


@dataclass(frozen=True, eq=False)
class Finding:
    """How one aspect stands: its p-value, and each statistic's score and whether it is missed."""

    aspect: Aspect
    pvalue: float
    scores: Array
    missed: Array

    @property
    def shows_dependence(self) -> bool:
        in_order = self.aspect.kind in ("dependence", "clustering")
        return in_order and self.aspect.independent and self.pvalue < MISFIT

    @property
    def worst(self) -> Array:
        """The missed statistics, worst first, or the worst one if only their pattern is off."""
        order = np.argsort(-np.abs(self.scores), kind="stable")
        return order[: max(int(self.missed.sum()), 1)]


def verdict(pvalue: float, findings: Sequence[Finding], bounds: Sequence[Bound], ties: str) -> str:
    level = MISFIT if pvalue < MISFIT else DOUBT
    faults = [finding for finding in findings if finding.pvalue < level]
    if pvalue >= DOUBT:
        sentences = [f"No sign of misfit: the model produces data like these (p = {pvalue:.2g})."]
    else:
        opening = "The model does not fit" if pvalue < MISFIT else "The fit is doubtful"
        sentences = [f"{opening} (p = {pvalue:.2g}).", *_explain(faults, findings)]
        in_shape = any(fault.aspect.kind in ("distribution", "summaries") for fault in faults)
        sentences += [ties] if ties and in_shape else []
    sentences += map(str, bounds[:_MOST_LISTED])
    if len(bounds) > _MOST_LISTED:
        sentences.append(f"So do those of {len(bounds) - _MOST_LISTED:,} more parameters.")
    if bounds:
        sentences.append("Unless that is a natural limit, widen the prior or change the model.")
    return " ".join(sentences)


def _explain(faults: Sequence[Finding], findings: Sequence[Finding]) -> list[str]:
    if not faults:
        return ["The observed summaries are far from nearly all the simulated ones."]
    dependence = [fault for fault in faults if fault.shows_dependence]
    others = [fault for fault in faults if not fault.shows_dependence]
    others.sort(key=lambda fault: fault.pvalue)
    sentences = []
    if others:
        parts = dict.fromkeys(map(_describe, others[: _MOST_LISTED + 1]))
        sentences.append(f"Simulations from the fit miss {'; '.join(parts)}.")
    if dependence:
        sentences.append(
            "These data are clearly dependent, but the model makes independent draws: "
            f"{_describe_dependence(dependence)}, so its intervals are probably too narrow."
        )
        if not others and any(finding.aspect.kind == "distribution" for finding in findings):
            sentences.append("The distribution of the values shows no clear misfit.")
    return sentences


def _describe_dependence(faults: Sequence[Finding]) -> str:
    fault = min(faults, key=lambda fault: (fault.aspect.kind, -abs(fault.scores).max()))
    plain = [f for f in faults if f.aspect.kind == "dependence"]
    if plain and (fault in plain or _strongest(plain[0]) >= _strongest(fault) / 2):
        fault = plain[0]
    column = int(np.abs(fault.aspect.rows[0]).argmax())
    figure = f"the {fault.aspect.names[column]} is {fault.aspect.rows[0, column]:.2f}"
    return figure if fault in plain else f"large swings come in clusters ({figure})"


def _strongest(finding: Finding) -> float:
    return float(np.abs(finding.aspect.rows[0]).max())


def _describe(finding: Finding) -> str:
    aspect, worst = finding.aspect, finding.worst
    of = f" of {aspect.of}" if aspect.of else ""
    x, higher = aspect.x[worst[0]], finding.scores[worst[0]] > 0
    if aspect.kind == "distribution":
        return f"the shape of the distribution{of}{_describe_shape(finding)}"
    if not finding.missed.any():
        nouns = {"summaries": "the summaries in combination", "values": "the pattern of the values"}
        return nouns.get(aspect.kind, f"the {aspect.kind}") + of
    if aspect.kind == "spectrum":
        amount = "more" if higher else "less"
        period = float(f"{1 / x:.2g}")
        return f"the spectrum{of} (the data have {amount} power at periods near {period:g} steps)"
    names = [aspect.names[k] for k in worst[: _MOST_LISTED if aspect.kind == "summaries" else 1]]
    if len(names) == 1:
        names[0] += f" ({'higher' if higher else 'lower'} in the data)"
    if len(worst) > len(names):
        names.append(f"{len(worst) - len(names):,} more")
    article = "" if names[0].startswith("summary ") else "the "
    return article + " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _describe_shape(finding: Finding) -> str:
    levels, outward = finding.aspect.x, finding.scores * np.sign(finding.aspect.x - 0.5)
    parts = []
    for side, tail in (("lower", levels <= _TAIL), ("upper", levels >= 1 - _TAIL)):
        if (missed := outward[tail & finding.missed]).size:
            longer = missed[np.abs(missed).argmax()] > 0
            parts.append(f"a {'heavier' if longer else 'lighter'} {side} tail")
    if parts:
        return f" (the data have {' and '.join(parts)})"
    return " (near its centre)" * bool(finding.missed.any())
