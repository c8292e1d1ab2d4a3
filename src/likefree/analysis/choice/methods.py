"""The methods of model choice, and their cross-validation.

The classic ones classify a reference table: `Pairs` of a one-hot model and its summaries.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from likefree import learning
from likefree.analysis.choice.evidence import log_evidences
from likefree.analysis.choice.sampling import Simulations, common_norm
from likefree.arrays import Array
from likefree.distances import Norm
from likefree.errors import InputError
from likefree.learning import Pairs, forest_probabilities, kth_smallest
from likefree.results import kernel_weights
from likefree.samplers import Pool

_TRIALS = 200
_LOCAL_TRIALS, _LOCAL_ROWS = (20, 100), 1500
_ROWS_PER_PRODUCT = 200
_MOST_REGRESSORS = 100
_MOST_VALIDATED = 20_000
_LEAST_FOREST_ROWS = 8000
_TREES = 200
_LEAVES = (4, 12, 36, 108, 324)


class Method(NamedTuple):
    """`classify(table, norm, keep, seed)` gives the evidences from draws of the priors.

    Without it they come from importance sampling. One that takes `keep` has a `default_share`.
    """

    classify: Callable[[Pairs, Norm, int, int], Array] | None
    default_share: float = 0.0

    def count_to_keep(self, keep: int, rows: int) -> int:
        if keep > rows:
            raise InputError(f"cannot keep {keep:,} of only {rows:,} simulations")
        usual = min(max(int(self.default_share * rows), 1000), 10_000, rows // 10)
        return (keep or max(usual, min(rows, 20))) if self.default_share else 0


@dataclass(frozen=True)
class Fitted:
    """A method with its simulations. `table` holds those from the priors."""

    method: Method
    models: Sequence[Simulations]
    table: Pairs
    keep: int
    seed: int

    def evidence(self) -> tuple[Array, Array]:
        """Each model's, up to a factor, and the error of its logarithm or else 0."""
        models, target = self.models, self.models[0].target
        reached = np.array([model.reaches for model in models])
        errors = np.full(len(models), 2 / np.sqrt(self.keep) if self.keep else 0.0)
        if self.method.classify:
            found = self.at(target[None])[0]
            return found * reached if (found * reached).any() else found, errors
        if reached.any():
            logs, contenders = np.full(len(models), -np.inf), [m for m in models if m.reaches]
            logs[reached], errors[reached] = np.transpose(log_evidences(contenders, target))
            return softmax(logs), errors
        # No model reaches the data, so a regression would extrapolate. This only ranks them.
        table = reference_table(models, prior_only=False)
        norm = common_norm([model for model in models if len(model.pool)], target)
        return _rejection(table, norm, max(len(table) // 100, 1), self.seed), errors

    def at(self, targets: Array) -> Array:
        """The evidences at other summaries, from the draws of the priors."""
        table, classify = self.table, self.method.classify or _local
        scales = learning.robust_scales(table.conditions, targets[0])
        return np.array([classify(table, Norm(s, scales), self.keep, self.seed) for s in targets])

    def confusion(self) -> Array:
        """Of held-out rows. A forest is grown once for them all."""
        models, keep, seed = len(self.models), self.keep, self.seed
        trials, most = _TRIALS, _MOST_VALIDATED // models
        if not self.method.classify:  # It is slower to repeat, and compares the models in pairs.
            trials, most = int(np.clip(600 // models**2, *_LOCAL_TRIALS)), _LOCAL_ROWS
        is_forest = self.method.classify is _forest
        tests, others = _split(self.table, trials * (5 if is_forest else 1), most, seed)
        if not len(tests):
            return np.zeros((models, models))
        if is_forest:
            return confusion_of(tests, forest_probabilities(others, tests.conditions, 5, 40, seed))
        keep = max(keep * len(others) // len(self.table), min(keep, 20))
        return confusion_of(tests, replace(self, table=others, keep=keep).at(tests.conditions))


def confusion_of(tests: Pairs, evidences: Array) -> Array:
    chosen = np.eye(evidences.shape[1])[evidences.argmax(axis=1)]
    counts = (tests.values.T * tests.weights) @ chosen
    return counts / (counts.sum(axis=1, keepdims=True) + 1e-300)


def reference_table(models: Sequence[Simulations], prior_only: bool = True) -> Pairs:
    parts = []
    for model, label in zip(models, np.eye(len(models), dtype=bool), strict=True):
        pool = model.prior if prior_only else model.pool
        weights = np.exp(pool.log_weights) / model.allowed
        parts.append(Pairs(np.tile(label, (len(pool), 1)), pool.features, weights))
    return Pairs.joined(*parts)


def _local(table: Pairs, norm: Norm, keep: int, seed: int) -> Array:
    """The default's estimate, with no simulations aimed at these data."""
    parts = [table[own] for own in table.values.T]
    pools = [Pool.from_prior(p.values[:, :0], p.conditions, 1, p.weights) for p in parts]
    models = [Simulations(norm.target, pool, pool, slice(None)) for pool in pools]
    return Fitted(METHODS["auto"], models, table, keep, seed).evidence()[0]


def _rejection(table: Pairs, norm: Norm, keep: int, seed: int) -> Array:
    """Each model's weight among the nearest `keep` rows."""
    near = _nearest(table, norm, keep)
    return near.weights @ near.values


def _regression(table: Pairs, norm: Norm, keep: int, seed: int) -> Array:
    """Logistic regressions on the nearest rows, read at the data (Beaumont, 2008).

    Each is of one model against the commonest, and is quadratic if there are few summaries.
    """
    near = _nearest(table, norm, keep)
    distances = norm(near.conditions)
    weights = near.weights * kernel_weights(np.ones(len(near)), distances)
    totals = weights @ near.values
    if not distances.any():
        return totals
    offsets = (near.conditions - norm.target) / (norm.scales * distances.max())
    strength = learning.largest_correlation(offsets, near.values)
    offsets = offsets[:, np.argsort(strength)[-_MOST_REGRESSORS:]]
    if len(near) >= _ROWS_PER_PRODUCT * math.comb(offsets.shape[1] + 1, 2):
        offsets = np.hstack([offsets, learning.products(offsets)])
    design = np.column_stack([np.ones(len(near)), offsets])
    ridge = np.repeat([1e-9, 0.01], [1, offsets.shape[1]])
    base, logits = totals.argmax(), np.where(totals > 0, 0.0, -np.inf)
    for other in np.setdiff1d(np.flatnonzero(totals), base):
        rows = near.values[:, base] | near.values[:, other]
        labelled = design[rows], near.values[rows, other], weights[rows] / weights.mean()
        logits[other] = learning.logistic_regression(*labelled, ridge, np.zeros(len(ridge)))[0][0]
    return softmax(logits)


def _forest(table: Pairs, norm: Norm, keep: int, seed: int) -> Array:
    """A random forest's probabilities at the data (Pudlo et al., 2016).

    It grows on the nearer part of a large table, where its splits count. Leaves of one row would
    give votes and not probabilities, so held-out rows choose their size.
    """
    near = _nearest(table, norm, max(len(table) // 4, _LEAST_FOREST_ROWS))
    tests, others = _split(near, learning.ROWS_PER_TREE, len(near), seed)

    def brier_score(leaf: int) -> float:
        fits = [forest_probabilities(others, tests.conditions, leaf, 15, seed + k) for k in (0, 1)]
        # The product of two independent errors leaves out the noise of using so few trees.
        return float(tests.weights @ np.vecdot(fits[0] - tests.values, fits[1] - tests.values))

    leaf = min(_LEAVES, key=brier_score) if len(tests) else 1
    return forest_probabilities(near, norm.target[None], leaf, _TREES, seed)[0]


def _nearest(table: Pairs, norm: Norm, count: int) -> Pairs:
    """With any rows that tie with them."""
    distances = norm(table.conditions)
    return table[distances <= kth_smallest(distances, count)]


def _split(table: Pairs, held: int, most: int, seed: int) -> tuple[Pairs, Pairs]:
    """Of each model, up to `held` rows but at most a third, and up to `most` of the others.

    Each model keeps its total weight in both parts.
    """
    rng, tests, others = np.random.default_rng(seed), list[Pairs](), list[Pairs]()
    for own in table.values.T:
        rows = rng.permutation(np.flatnonzero(own))
        count = min(held, len(rows) // 3)
        for parts, part in ((tests, table[rows[:count]]), (others, table[rows[count:][:most]])):
            parts.append(replace(part, weights=part.weights * len(rows) / max(len(part), 1)))
    return Pairs.joined(*tests), Pairs.joined(*others)


METHODS = {
    "auto": Method(None),
    "rejection": Method(_rejection, 0.01),
    "regression": Method(_regression, 0.1),
    "forest": Method(_forest),
}
