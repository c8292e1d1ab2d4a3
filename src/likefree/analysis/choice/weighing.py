"""From each model's simulations to its evidence, by the method asked for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from likefree.analysis.checking import tables
from likefree.analysis.checking.scoring import standing
from likefree.analysis.choice import classifiers
from likefree.analysis.choice.classifiers import Labelled
from likefree.analysis.choice.evidence import Sample, common_norm, log_evidences
from likefree.arrays import Array
from likefree.distances.summary import Norm, fit_norm
from likefree.errors import InputError

# Each with the share of the simulations that it keeps by default.
LOCAL_METHODS = {
    "rejection": (classifiers.by_rejection, 0.01),
    "regression": (classifiers.by_regression, 0.1),
}


@dataclass(frozen=True)
class Weighing:
    """Evidences relative to the largest, and the errors of their logarithms where known."""

    evidence: Array
    errors: Array
    cross_validate: Callable[[], Array]


def weigh(
    samples: Sequence[Sample],
    target: Array,
    method: str,
    keep: int | None,
    norm: Norm | None,
    seed: int,
) -> Weighing:
    """`norm` is the distance that the simulations were aimed by, if they were."""
    table, errors = Labelled.of(samples), np.zeros(len(samples))
    reached = np.array([sample.reaches(target) for sample in samples])
    validate = partial(classifiers.forest_confusion, table, seed)
    if method == "auto":
        evidence, errors = _by_default(samples, reached, target, norm)
    elif method == "forest":
        evidence = classifiers.by_forest(table, fit_norm("scaled", table.summaries, target), seed)
    else:
        local, share = LOCAL_METHODS[method]
        keep = _count_to_keep(keep, len(table), share)
        evidence = local(table, fit_norm("scaled", table.summaries, target), keep)
        errors += 2 / np.sqrt(keep)
        validate = partial(classifiers.local_confusion, local, table, keep, seed)
    if (evidence * reached).any():
        evidence = evidence * reached
    return Weighing(evidence / evidence.max(), errors, validate)


def fit_pvalue(sample: Sample, target: Array) -> float:
    """The check of a table, for one model's simulations."""
    if sample.prior_rows < 2:
        return float(sample.reaches(target))
    near = standing([tables.neighbours(sample.summaries, target)]).pvalue
    remote = tables.remoteness_pvalue(sample.summaries[: sample.prior_rows], target)
    return tables.either(near, remote)


def _count_to_keep(keep: int | None, rows: int, share: float) -> int:
    if keep is None:
        return max(min(max(int(share * rows), 1000), 10_000, rows // 10), min(rows, 20))
    if keep > rows:
        raise InputError(f"cannot keep {keep:,} of only {rows:,} simulations")
    return keep


def _by_default(
    samples: Sequence[Sample], reached: Array, target: Array, norm: Norm | None
) -> tuple[Array, Array]:
    evidence, errors = np.zeros((2, len(samples)))
    if contenders := [sample for sample, near in zip(samples, reached, strict=True) if near]:
        estimates = log_evidences(contenders, norm or common_norm(contenders, target))
        values = np.array([estimate.value for estimate in estimates])
        evidence[reached] = np.exp(values - values.max())
        errors[reached] = [estimate.error for estimate in estimates]
        return evidence, errors
    # No model reaches the data, so a regression would extrapolate. This only ranks them.
    table = Labelled.of([replace(sample, prior_rows=len(sample)) for sample in samples])
    norm = common_norm([sample for sample in samples if len(sample)], target)
    return classifiers.by_rejection(table, norm, max(len(table) // 100, 1)), errors
