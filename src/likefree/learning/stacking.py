"""A conditional density as simple as held-out pairs allow.

Candidates of growing flexibility are scored by their log density on held-out pairs, and stacked
(Yao, Vehtari, Simpson and Gelman, 2018).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import nnls

from likefree.arrays import Array
from likefree.learning.estimator import Estimator, Pairs
from likefree.learning.experts import Experts, MixtureEstimator, Sparse
from likefree.learning.location import Adjustment
from likefree.learning.mixture import Mixture, blend, log_sum
from likefree.weighted import effective_size, moments

# Simplest first.
LEARNERS: tuple[type[MixtureEstimator], ...] = (Adjustment, Experts, Sparse)

_HELD_OUT = 5  # One pair in so many.
_RESTARTS = 3
_LEAST_SHARE = 0.02
# A candidate must gain this many standard errors, which chance does about one time in twelve.
_CAUTION = 0.7


def stacking_shares(scores: Array, weights: Array) -> tuple[Array, Array]:
    """The shares of the rows of log `scores` whose mixture scores best, and its scores."""
    top = scores.max(axis=0)
    densities = np.exp(np.maximum(scores - top, -50.0))
    shares, weights = np.full(len(scores), 1 / len(scores)), weights / weights.sum()
    roots = np.sqrt(weights)
    for _ in range(5 if len(scores) > 1 else 0):
        # Half of a constrained Newton step (Wang, 2007), then one of EM, which alone is very slow.
        ratios = densities * (roots / (shares @ densities))
        system = np.vstack([ratios.T, np.full(len(shares), 30.0)])
        newton = nnls(system, np.append(2 * roots, 30.0))[0]
        shares = (shares + newton / newton.sum()) / 2
        shares *= densities @ (weights / (shares @ densities))
    return shares, top + np.log(shares @ densities)


def gain(better: Array, worse: Array, weights: Array) -> float:
    """The mean difference of two sets of log scores, less what chance would often give."""
    mean, variance = moments((better - worse)[:, None], weights)
    return float(mean[0] - _CAUTION * np.sqrt(variance[0, 0] / effective_size(weights)))


@dataclass(frozen=True)
class Stack(Estimator):
    """A mixture of estimators."""

    members: tuple[MixtureEstimator, ...]
    shares: Array

    @classmethod
    def fit(cls, pairs: Pairs, rng: np.random.Generator) -> "Stack":
        selection = Selection(pairs, np.ones(len(pairs)), rng)
        selection.try_learners()
        return selection.refitted()

    def log_density(self, values: Array, conditions: Array) -> Array:
        terms = np.array([member.log_density(values, conditions) for member in self.members])
        return log_sum(terms + np.log(self.shares)[:, None])

    def cdf(self, values: Array, conditions: Array) -> Array:
        return np.tensordot(self.shares, [m.cdf(values, conditions) for m in self.members], 1)

    def at(self, condition: Array) -> Mixture:
        return blend([member.at(condition) for member in self.members], self.shares)


@dataclass(frozen=True)
class Candidate:
    """An estimator that was fitted to the first `rows` pairs, and its held-out log densities."""

    estimator: MixtureEstimator
    rows: int
    scores: Array


class Selection:
    """Forward selection of a stack. Held-out pairs count by their `relevance`, which may be 0."""

    def __init__(
        self,
        pairs: Pairs,
        relevance: Array,
        rng: np.random.Generator,
        components: int = 32,
        steps: int = 30,
        stopped: Callable[[], object] = bool,
    ) -> None:
        self.pairs, self._rng, self._stopped = pairs, rng, stopped
        self._most_components, self._steps = components, steps
        self.held = np.arange(len(pairs)) % _HELD_OUT == _HELD_OUT - 1
        self.test = replace(pairs, weights=pairs.weights * relevance)[self.held & (relevance > 0)]
        self.candidates: list[Candidate] = []
        self._shares = self.scores = np.empty(0)  # Those of the candidates' stack.
        self._best_components: dict[type, int] = {}
        self._training: dict[int, Pairs] = {}

    def try_learners(self) -> None:
        start = 1
        for learner in LEARNERS:
            if learner.suits(self._training_pairs(len(self.pairs))):
                best = self._try_components(learner, len(self.pairs), start)
                self._best_components[learner] = best
                # A more flexible learner needs at least as many components.
                start = max(2, min(best, self._most_components // 2))

    def try_fewer(self, rows: int) -> bool:
        """Whether the leading learner helps when it is fitted to the first `rows` alone."""
        learner = type(self._leader().estimator)
        self._try_components(learner, rows, max(1, self._best_components[learner] // 2))
        return self.candidates[-1].rows == rows

    def try_restarts(self) -> None:
        """EM ends somewhere else from each start, and an average of fits is the steadier."""
        leader = self._leader()
        components = len(leader.estimator.mixture.shares)
        if isinstance(leader.estimator, Experts) and components >= 4:
            for _ in range(_RESTARTS):
                if not self._stopped():
                    self._admit(self._fit(Experts, leader.rows, components))

    def chosen(self) -> tuple[list[Candidate], Array]:
        shares = self._shares
        kept = np.flatnonzero(shares > _LEAST_SHARE)
        return [self.candidates[k] for k in kept], shares[kept] / shares[kept].sum()

    def stack(self) -> Stack:
        chosen, shares = self.chosen()
        return Stack(tuple(candidate.estimator for candidate in chosen), shares)

    def refitted(self) -> Stack:
        """Once they have judged, the held-out pairs improve the fit too."""
        chosen, shares = self.chosen()
        whole = {candidate.rows: self.pairs[: candidate.rows] for candidate in chosen}
        return Stack(tuple(c.estimator.refit(whole[c.rows]) for c in chosen), shares)

    def _try_components(self, learner: type[MixtureEstimator], rows: int, components: int) -> int:
        """Double the components while that helps or soon might. Returns the best number."""
        most = min(self._most_components, learner.most_components(self._training_pairs(rows)))
        components, best, record, misses = min(components, most), 1, -np.inf, 0
        while components <= most and misses < 2 and not (components > 8 and self._stopped()):
            candidate = self._fit(learner, rows, components)
            helps = self._admit(candidate) > min(0.02, 20 / candidate.estimator.size)
            score, first = self._mean(candidate.scores), record == -np.inf
            catching_up = not first and 3 * score - 2 * record > self._mean(self.scores) + 0.02
            if helps or catching_up:
                misses = 0
            else:  # A second chance is cheap only while the components are few.
                misses += 1 if components <= 4 or first else 2
            if score > record:
                best, record = components, score
            components *= 2
        return best

    def _admit(self, candidate: Candidate) -> float:
        """Keep a candidate only if it improves the stack, and return by how much it does."""
        every = np.array([own.scores for own in (*self.candidates, candidate)])
        shares, scores = stacking_shares(every, self.test.weights)
        gained = gain(scores, self.scores, self.test.weights) if self.candidates else np.inf
        if gained > 0:
            self.candidates.append(candidate)
            self._shares, self.scores = shares, scores
        return gained

    def _leader(self) -> Candidate:
        return self.candidates[int(self._shares.argmax())]

    def _training_pairs(self, rows: int) -> Pairs:
        if rows not in self._training:
            self._training[rows] = self.pairs[np.flatnonzero(~self.held[:rows])]
        return self._training[rows]

    def _fit(self, learner: type[MixtureEstimator], rows: int, components: int) -> Candidate:
        fitted = learner.fit(self._training_pairs(rows), self._rng, components, self._steps)
        return Candidate(fitted, rows, fitted.log_density(self.test.values, self.test.conditions))

    def _mean(self, scores: Array) -> float:
        return float(np.average(scores, weights=self.test.weights))
