"""Learn p(z | s) at the observation, as simply as held-out simulations allow.

Candidates of growing flexibility and shrinking reach are scored by their log density on held-out
simulations near the observation, and stacked (Yao, Vehtari, Simpson and Gelman, 2018).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import ndtr

from likefree.arrays import Array
from likefree.mixture import Mixture
from likefree.samplers.infer import network
from likefree.samplers.infer.em import Fitter, blend, log_sum, moments
from likefree.samplers.infer.experts import Experts
from likefree.weighted import effective_size

HELD = 5  # One simulation in so many is held out.
WIDEST_MIXTURE = 30
NETWORKS = 6


class Learner(Protocol):
    def log_density(self, z: Array, summaries: Array) -> Array: ...
    def margins(self, summaries: Array) -> tuple[Array, Array, Array]: ...
    def at(self, summary: Array) -> Mixture: ...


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

    @property
    def joint(self) -> Array:
        return np.column_stack([self.summaries, self.z])

    def fitter(self) -> Fitter:
        floor = np.repeat([1e-8, 0.0], [self.summaries.shape[1], self.z.shape[1]])
        return Fitter(self.joint, self.weights, floor)


@dataclass(frozen=True)
class Effort:
    """Limits on the simulations, mixture components and EM steps of one fit."""

    rows: int
    components: int
    steps: int
    final: bool


QUICK = Effort(rows=2500, components=8, steps=10, final=False)
THOROUGH = Effort(rows=40_000, components=32, steps=40, final=True)


@dataclass(frozen=True)
class Estimate:
    """The density at the observation, with the effective number of simulations behind it.

    `ranks` tell where held-out parameters, of the given `weights`, fell in their own densities.
    """

    mixture: Mixture
    size: float
    learners: dict[str, float]
    ranks: Array
    weights: Array


@dataclass(frozen=True)
class Candidate:
    """A learner fitted to the nearest `reach` simulations, with its held-out log densities."""

    learner: Learner
    reach: int
    scores: Array
    joint: Mixture | None = None

    @property
    def components(self) -> int:
        return 0 if self.joint is None else len(self.joint.shares)

    @property
    def name(self) -> str:
        return {0: "network", 1: "linear"}.get(self.components, "mixture")


def stack(scores: Array, weights: Array) -> tuple[Array, Array]:
    """The shares of the rows of `scores` whose mixture scores best, and that mixture's scores."""
    top = scores.max(axis=0)
    densities = np.exp(np.maximum(scores - top, -50.0))
    shares, weights = np.full(len(scores), 1 / len(scores)), weights / weights.sum()
    for _ in range(30 if len(scores) > 1 else 0):
        shares *= densities @ (weights / (shares @ densities))
    return shares, top + np.log(shares @ densities)


class Contest:
    """Candidates fitted to most of a sample, and judged on the rest."""

    def __init__(self, sample: Sample, effort: Effort, rng: np.random.Generator) -> None:
        self.sample, self.effort, self.rng = sample, effort, rng
        n, self.width = sample.summaries.shape
        self.columns = self.width + sample.z.shape[1]
        self.held = np.arange(n) % HELD == HELD - 1
        judged = max(n // 3, min(n, 1500)) if self.width else n
        test = sample[:judged][self.held[:judged]]
        # Nearer simulations say more about the fit at the observation.
        self.test = Sample(test.z, test.summaries, test.weights * np.linspace(1, 0.1, len(test)))
        self.candidates: list[Candidate] = []

    def stacked(self, candidates: list[Candidate]) -> tuple[Array, Array]:
        return stack(np.array([c.scores for c in candidates]), self.test.weights)

    def gain(self, better: Array, worse: Array) -> float:
        """The mean difference of two sets of log scores, less half of its standard error."""
        mean, variance = moments((better - worse)[:, None], self.test.weights)
        return float(mean[0] - 0.5 * np.sqrt(variance[0, 0] / effective_size(self.test.weights)))

    def add_mixtures(self, reach: int, components: int, patience: int) -> None:
        """Double the components until that fails to help `patience` times running."""
        fitter = self.sample[:reach][~self.held[:reach]].fitter()
        most = min(self.effort.components, fitter.size / (4 * self.columns))
        most = max(1, int(most)) if self.columns <= WIDEST_MIXTURE else 1
        ladder: list[Candidate] = []
        components, misses, scores = min(components, most), 0, None
        while components <= most and misses < patience:
            joint = fitter.fit(components, self.effort.steps, self.rng)
            ladder.append(
                self._judge(Experts.from_joint(joint, self.width, fitter.size), reach, joint)
            )
            before, scores = scores, self.stacked(ladder)[1]
            misses = 0 if before is None or self.gain(scores, before) > 0.003 else misses + 1
            components *= 2
        self.candidates += ladder

    def add_networks(self, stopped: Callable[[], object]) -> None:
        """Train networks while they help, if the posterior is far from a linear regression."""
        sample, scores = self.sample, self.stacked(self.candidates)[1]
        # In few dimensions a mixture does as well, and in many neither has the data.
        suited = self.width and 6 <= self.columns <= WIDEST_MIXTURE and len(sample) >= 1500
        if not suited or self.gain(scores, self.candidates[0].scores) < 0.4:
            return
        steps = int(np.clip(len(sample) // 2, 1000, 10_000))
        for _ in range(NETWORKS):
            trained = network.train(
                sample.z, sample.summaries, sample.weights, self.held, steps, self.rng, stopped
            )
            self.candidates.append(self._judge(trained, len(sample)))
            before, scores = scores, self.stacked(self.candidates)[1]
            if self.gain(scores, before) < 0.005 or stopped():
                return

    def leader(self) -> Candidate:
        return self.candidates[int(np.argmax(self.stacked(self.candidates)[0]))]

    def result(self) -> Estimate:
        shares = self.stacked(self.candidates)[0]
        chosen = [c for c, share in zip(self.candidates, shares, strict=True) if share > 0.02]
        shares = shares[shares > 0.02] / shares[shares > 0.02].sum()
        fitters = {reach: self.sample[:reach].fitter() for reach in {c.reach for c in chosen}}
        ranks, parts, size, learners = np.zeros(self.test.z.shape), [], 0.0, {}
        for candidate, share in zip(chosen, shares.tolist(), strict=True):
            gates, means, sds = candidate.learner.margins(self.test.summaries)
            ranks += share * np.einsum("kn,kdn->nd", gates, ndtr((self.test.z.T - means) / sds))
            parts.append(self._refit(candidate, fitters[candidate.reach]).at(np.zeros(self.width)))
            size += share * fitters[candidate.reach].size
            learners[candidate.name] = learners.get(candidate.name, 0.0) + share
        return Estimate(blend(parts, shares), size, learners, ranks, self.test.weights)

    def _judge(self, learner: Learner, reach: int, joint: Mixture | None = None) -> Candidate:
        return Candidate(
            learner, reach, learner.log_density(self.test.z, self.test.summaries), joint
        )

    def _refit(self, candidate: Candidate, fitter: Fitter) -> Learner:
        """Once they have judged, the held-out simulations improve the fit too."""
        if candidate.joint is None or not self.effort.final:
            return candidate.learner
        if candidate.components == 1:
            joint = fitter.fit(1, 0, self.rng)
        else:
            terms = candidate.joint.log_terms(self.sample[: candidate.reach].joint)
            joint = fitter.improve(np.exp(np.maximum(terms - log_sum(terms), -50.0)), 3)
        return Experts.from_joint(joint, self.width, fitter.size)


def estimate(
    sample: Sample, effort: Effort, rng: np.random.Generator, stopped: Callable[[], object] = bool
) -> Estimate:
    """The stacked estimate; one from fewer candidates if `stopped()` turns true."""
    contest = Contest(sample, effort, rng)
    contest.add_mixtures(len(sample), 1, patience=2)
    for reach in (len(sample) // 3, len(sample) // 9)[: 1 + effort.final]:
        if contest.width and reach >= max(250, 40 * contest.columns) and not stopped():
            contest.add_mixtures(reach, max(1, contest.leader().components // 2), patience=1)
    if effort.final and not stopped():
        contest.add_networks(stopped)
    return contest.result()
