"""Learn p(z | s) at the observation, as simply as held-out simulations allow.

Candidates of growing flexibility and shrinking reach are scored by their log density on held-out
simulations near the observation, and stacked (Yao, Vehtari, Simpson and Gelman, 2018).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import nnls
from scipy.special import ndtr

from likefree.arrays import Array
from likefree.mixture import Fitter, Mixture, blend, log_sum
from likefree.samplers.infer.experts import Experts
from likefree.samplers.infer.location import Adjustment, LocationScale
from likefree.samplers.infer.recalibration import Ranks
from likefree.weighted import effective_size, moments

HELD = 5  # One simulation in so many is held out.
WIDEST_MIXTURE = 30
REPEATS = 3
# A candidate must gain this many standard errors, which chance does about one time in twelve.
CAUTION = 0.7


Learner = Adjustment | Experts


@dataclass(frozen=True)
class Sample:
    """Weighted simulations, nearest first. Summaries are measured from the observation's."""

    z: Array
    summaries: Array
    weights: Array

    def __getitem__(self, rows: Array | slice) -> "Sample":
        return Sample(self.z[rows], self.summaries[rows], self.weights[rows])

    def __len__(self) -> int:
        return len(self.z)


@dataclass(frozen=True)
class Effort:
    """Limits on the simulations, mixture components and EM steps of one fit."""

    rows: int
    components: int
    steps: int
    final: bool


QUICK = Effort(rows=2500, components=8, steps=10, final=False)
HURRIED = Effort(rows=10_000, components=8, steps=15, final=True)
THOROUGH = Effort(rows=40_000, components=32, steps=30, final=True)


@dataclass(frozen=True)
class Trial:
    """Held-out simulations, their log densities, and what those gain over one Gaussian."""

    test: Sample
    scores: Array
    intricacy: float


@dataclass(frozen=True)
class Estimate:
    """The density at the observation, with the effective number of simulations behind it."""

    mixture: Mixture
    size: float
    learners: dict[str, float]
    ranks: Ranks | None
    trial: Trial


class Family:
    """Learners with any number of components, for one sample.

    With `adjusting`, the components describe the residuals of a location–scale regression.
    Otherwise they describe (s, z) together, and each is a local regression of its own.
    """

    def __init__(self, sample: Sample, adjusting: bool) -> None:
        self.width = sample.summaries.shape[1]
        if adjusting:
            self.frame: LocationScale | None = LocationScale.fit(
                sample.z, sample.summaries, sample.weights
            )
            self.points, floor = self.frame.residuals(sample.z, sample.summaries), np.array(1e-12)
        else:
            self.frame, self.points = None, np.column_stack([sample.summaries, sample.z])
            floor = np.repeat([1e-8, 0.0], [self.width, sample.z.shape[1]])
        self.fitter = Fitter(self.points, sample.weights, floor)

    def learner(self, mixture: Mixture) -> Learner:
        if self.frame is None:
            return Experts.from_joint(mixture, self.width, self.fitter.size)
        return Adjustment.of(self.frame, mixture, self.fitter.size)


@dataclass(frozen=True)
class Candidate:
    """A learner fitted to the nearest `reach` simulations, with its held-out log densities."""

    name: str
    learner: Learner
    reach: int
    scores: Array
    mixture: Mixture


def worth(sample: Sample) -> float:
    """How many exact posterior draws would give means and sds as precise as a fit to `sample`.

    A regression's variance at the observation grows by its leverage there. Learning the curvature
    and choosing among the learners about doubles it, as repeated runs on conjugate models show.
    """
    centre, covariance = moments(sample.summaries, sample.weights)
    leverage = centre @ np.linalg.solve(covariance + 1e-8 * np.eye(len(centre)), centre)
    return effective_size(sample.weights) / (2 * (1 + leverage) if len(centre) else 1)


def stack(scores: Array, weights: Array) -> tuple[Array, Array]:
    """The shares of the rows of `scores` whose mixture scores best, and that mixture's scores."""
    top = scores.max(axis=0)
    densities = np.exp(np.maximum(scores - top, -50.0))
    shares, weights = np.full(len(scores), 1 / len(scores)), weights / weights.sum()
    roots = np.sqrt(weights)
    for _ in range(5 if len(scores) > 1 else 0):
        # Half of a constrained Newton step (Wang, 2007), then one of EM, which alone is very slow.
        ratios = densities * (roots / (shares @ densities))
        newton = nnls(
            np.vstack([ratios.T, np.full(len(shares), 30.0)]), np.append(2 * roots, 30.0)
        )[0]
        shares = (shares + newton / newton.sum()) / 2
        shares *= densities @ (weights / (shares @ densities))
    return shares, top + np.log(shares @ densities)


def gain(better: Array, worse: Array, weights: Array) -> float:
    """The mean difference of two sets of log scores, less what chance would often give."""
    mean, variance = moments((better - worse)[:, None], weights)
    return float(mean[0] - CAUTION * np.sqrt(variance[0, 0] / effective_size(weights)))


class Contest:
    """Candidates fitted to most of a sample, and judged on the rest."""

    def __init__(
        self,
        sample: Sample,
        effort: Effort,
        rng: np.random.Generator,
        stopped: Callable[[], object],
    ) -> None:
        self.sample, self.effort, self.rng, self.stopped = sample, effort, rng, stopped
        n, self.width = sample.summaries.shape
        self.columns = self.width + sample.z.shape[1]
        self.held = np.arange(n) % HELD == HELD - 1
        judged = max(n // 3, min(n, 1500)) if self.width else n
        # Nearer simulations say more about the fit at the observation.
        taper = np.linspace(1, 0.1 if self.width else 1, judged)
        self.near = replace(sample[:judged], weights=sample.weights[:judged] * taper)
        self.test = self.near[self.held[:judged]]
        self.candidates: list[Candidate] = []
        self.scores = np.empty(0)
        self._whole: dict[tuple[str, int], Family] = {}

    def stacked(self, candidates: list[Candidate]) -> tuple[Array, Array]:
        return stack(np.array([c.scores for c in candidates]), self.test.weights)

    def admit(self, candidate: Candidate) -> float:
        """Keep a candidate only if it improves the stack, and return by how much it does."""
        scores = self.stacked([*self.candidates, candidate])[1]
        gained = gain(scores, self.scores, self.test.weights) if self.candidates else np.inf
        if gained > 0:
            self.candidates.append(candidate)
            self.scores = scores
        return gained

    def add_mixtures(self, name: str, reach: int, components: int) -> int:
        """Double the components while that helps or soon might. Returns the best number."""
        family = self._family(name, reach)
        fitter, columns = family.fitter, family.points.shape[1]
        most = min(self.effort.components, fitter.size / (4 * (columns + 2)))
        most = max(1, int(most)) if columns <= WIDEST_MIXTURE else 1
        components, best, record, misses = min(components, most), 1, -np.inf, 0
        while components <= most and misses < 2 and not (components > 8 and self.stopped()):
            candidate = self._fit(family, name, reach, components)
            helps = self.admit(candidate) > min(0.02, 20 / fitter.size)
            score = self._mean(candidate.scores)
            catching_up = score + 2 * (score - record) > self._mean(self.scores) + 0.02
            # A second chance is cheap only while the components are few.
            misses += 1 if components <= 4 or record == -np.inf else 2
            misses *= not (helps or (catching_up and record > -np.inf))
            if score > record:
                best, record = components, score
            components *= 2
        return best

    def leader(self) -> Candidate:
        return self.candidates[int(np.argmax(self.stacked(self.candidates)[0]))]

    def repeat_leader(self) -> None:
        """EM ends somewhere else from each start, and an average of fits is the steadier."""
        leader = self.leader()
        components = len(leader.mixture.shares)
        if leader.name == "experts" and components >= 4:
            family = self._family(leader.name, leader.reach)
            for _ in range(REPEATS):
                if not self.stopped():
                    self.admit(self._fit(family, leader.name, leader.reach, components))

    def result(self) -> Estimate:
        shares = self.stacked(self.candidates)[0]
        chosen = [c for c, share in zip(self.candidates, shares, strict=True) if share > 0.02]
        shares = shares[shares > 0.02] / shares[shares > 0.02].sum()
        parts, size = [], 0.0
        learners: dict[str, float] = {}
        for candidate, share in zip(chosen, shares.tolist(), strict=True):
            parts.append(self._refit(candidate).at(np.zeros(self.width)))
            size += share * worth(self.sample[: candidate.reach])
            learners[candidate.name] = learners.get(candidate.name, 0.0) + share
        ranks = None
        if self.effort.final:
            values = np.tensordot(shares, [self._ranks(c.learner) for c in chosen], 1)
            ranks = Ranks(values, self.near.weights, self.held[: len(self.near)])
        intricacy = gain(self.scores, self.candidates[0].scores, self.test.weights)
        trial = Trial(self.test, self.scores, intricacy)
        return Estimate(blend(parts, shares), size, learners, ranks, trial)

    def _family(self, name: str, reach: int) -> Family:
        return Family(self.sample[:reach][~self.held[:reach]], name == "adjustment")

    def _fit(self, family: Family, name: str, reach: int, components: int) -> Candidate:
        mixture = family.fitter.fit(components, self.effort.steps, self.rng)
        learner = family.learner(mixture)
        scores = learner.log_density(self.test.z, self.test.summaries)
        return Candidate(name, learner, reach, scores, mixture)

    def _ranks(self, learner: Learner) -> Array:
        gates, means, sds = learner.margins(self.near.summaries)
        return np.einsum("kn,kdn->nd", gates, ndtr((self.near.z.T - means) / sds))

    def _mean(self, scores: Array) -> float:
        return float(np.average(scores, weights=self.test.weights))

    def _refit(self, candidate: Candidate) -> Learner:
        """Once they have judged, the held-out simulations improve the fit too."""
        if not self.effort.final:
            return candidate.learner
        mixture, sample = candidate.mixture, self.sample[: candidate.reach]
        key = candidate.name, candidate.reach
        if key not in self._whole:
            self._whole[key] = Family(sample, candidate.name == "adjustment")
        family = self._whole[key]
        if len(mixture.shares) == 1:
            return family.learner(family.fitter.fit(1, 0, self.rng))
        terms = mixture.log_terms(family.points)
        responsibilities = np.exp(np.maximum(terms - log_sum(terms), -50.0))
        return family.learner(family.fitter.improve(responsibilities, 5))


def estimate(
    sample: Sample, effort: Effort, rng: np.random.Generator, stopped: Callable[[], object] = bool
) -> Estimate:
    """The stacked estimate; one from fewer candidates if `stopped()` turns true."""
    contest = Contest(sample, effort, rng, stopped)
    # The regression's quadratic terms need many simulations each.
    bends = contest.width and len(sample) >= 5 * (contest.width + 2) ** 2
    names = (
        ["adjustment", "experts"] if bends and contest.columns <= WIDEST_MIXTURE else ["experts"]
    )
    components, start = {}, 1
    for name in names:
        components[name] = contest.add_mixtures(name, len(sample), start)
        # Local regressions need at least as many components as one shared shape does.
        start = max(2, min(components[name], effort.components // 2))
    for reach in (len(sample) // 3, len(sample) // 9)[: 1 + effort.final]:
        if contest.width and reach >= max(250, 40 * contest.columns) and not stopped():
            name = contest.leader().name
            contest.add_mixtures(name, reach, max(1, components[name] // 2))
            if contest.candidates[-1].reach != reach:
                break
    if effort is THOROUGH:
        contest.repeat_leader()
    return contest.result()
