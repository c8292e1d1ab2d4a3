"""Adaptive importance sampling: simulate from proposals, and weight it all back to the prior.

The simulations of all rounds are treated as draws from the mixture of all proposals used (Owen and
Zhou, 2000; Cornuet, Marin, Mira and Robert, 2012), so a simulation's weight is prior / Σ nᵣqᵣ,
whatever its round.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from likefree.arrays import Array
from likefree.learning import log_sum
from likefree.running import Runner
from likefree.samplers.proposals import Proposal

_LEAST_ROWS_PER_STAGE = 1024  # Enough to keep many workers busy.
_MOST_NUMBERS_PER_STAGE = 2**24
_MOST_FAILURES_KEPT = 50_000


@dataclass(frozen=True)
class Stage:
    """The simulations of one stage that succeeded, and z for those that `failed`.

    `drawn` counts every draw from the proposal, also those that the prior's constraint refused.
    `worked` says of each simulation, in the order of the draws, whether it succeeded.
    `sources` has the proposals, each with its number of draws.
    """

    theta: Array
    z: Array
    values: Array
    failed: Array
    drawn: int
    worked: Array = field(default_factory=lambda: np.empty(0, dtype=bool))
    sources: tuple[tuple[int, Proposal], ...] = ()

    @classmethod
    def of(
        cls, theta: Array, z: Array, values: Array, drawn: int, proposal: Proposal, width: int
    ) -> "Stage":
        """From rows of `width` values, or of NaN for a failure."""
        worked = ~np.isnan(values[:, 0])
        stage = cls(theta, z, values, z[~worked], drawn, worked, ((drawn, proposal),))
        if not worked.any():
            return replace(stage.select(worked), values=np.empty((0, width or 1)))
        return stage if worked.all() else stage.select(worked)

    @classmethod
    def joined(cls, stages: Iterable["Stage"]) -> "Stage":
        *arrays, drawn, worked, own = zip(*(vars(stage).values() for stage in stages), strict=True)
        theta, z, values, failed = map(np.concatenate, arrays)
        return cls(theta, z, values, failed, sum(drawn), np.concatenate(worked), sum(own, ()))

    @property
    def proposal(self) -> Proposal:
        return Proposal.pooled(self.sources)

    def select(self, rows: Array | slice) -> "Stage":
        return replace(self, theta=self.theta[rows], z=self.z[rows], values=self.values[rows])

    def split(self, count: int) -> tuple["Stage", "Stage"]:
        """The first `count` simulations and the rest."""
        good, drawn = int(self.worked[:count].sum()), self.drawn * count // len(self.worked)

        def part(rows: slice, failed: Array, drawn: int, worked: Array) -> Stage:
            facts: Any = {"failed": failed, "drawn": drawn, "worked": worked}
            return replace(self.select(rows), **facts, sources=((drawn, self.proposal),))

        failed, worked = np.split(self.failed, [count - good]), np.split(self.worked, [count])
        first = part(slice(good), failed[0], drawn, worked[0])
        return first, part(slice(good, None), failed[1], self.drawn - drawn, worked[1])


def simulate_stage(runner: Runner, proposal: Proposal, count: int) -> Stage:
    """Simulate at `count` draws, or fewer if the run ends."""
    places, theta, z = runner.model.prior.propose(count, lambda n: proposal.draw(n, runner.rng))
    values = runner.run(theta, {"proposal": proposal.arrays, "z": z, "places": places})
    done = len(values)
    drawn = int(places[done - 1]) + 1 if done else 0
    return Stage.of(theta[:done], z[:done], values, drawn, proposal, len(runner.target))


def simulate_stages(runner: Runner, proposal: Proposal, count: int) -> Iterator[Stage]:
    """The same in flat memory. There is always at least one stage."""
    fitting = _MOST_NUMBERS_PER_STAGE // (len(runner.target) + proposal.dimension)
    while True:
        size = min(count, max(runner.stage_rows, min(_LEAST_ROWS_PER_STAGE, fitting)))
        yield simulate_stage(runner, proposal, size)
        count -= size
        if not (count and runner.remaining):
            return


@dataclass(frozen=True)
class Pool:
    """Successful simulations, with weights that add up to the probability of any set of them.

    Those from row `latest` on came from the last proposal. `failed` holds z for failures.
    """

    z: Array
    features: Array
    log_weights: Array
    failed: Array
    latest: int = 0
    proposals: tuple[tuple[int, Proposal], ...] = ()

    @classmethod
    def empty(cls, dimension: int, width: int) -> "Pool":
        nothing = np.empty((0, dimension))
        return cls(nothing, np.empty((0, width)), np.empty(0), nothing)

    @classmethod
    def of(cls, rounds: Sequence[tuple[Stage, Proposal]]) -> "Pool":
        pool = cls.empty(rounds[0][0].z.shape[1], rounds[0][0].values.shape[1])
        for stage, proposal in rounds:
            pool = pool.add(stage, proposal)
        return pool

    @classmethod
    def from_prior(cls, z: Array, features: Array, drawn: int, weights: Array) -> "Pool":
        """A table's rows, with its `weights`."""
        return cls(z, features, np.log(weights / drawn), z[:0])

    def __len__(self) -> int:
        return len(self.z)

    @property
    def drawn(self) -> int:
        return sum(count for count, _ in self.proposals) or len(self)

    def select(self, rows: Array) -> "Pool":
        """The given rows, which must be in order and chosen by their features alone."""
        arrays = self.z[rows], self.features[rows], self.log_weights[rows], self.failed
        return Pool(*arrays, int(np.searchsorted(rows, self.latest)), self.proposals)

    def add(self, stage: Stage, proposal: Proposal) -> "Pool":
        if not stage.drawn:
            return self
        old = -np.logaddexp(-self.log_weights, np.log(stage.drawn) + proposal.log_ratio(self.z))
        pool = Pool(
            np.concatenate([self.z, stage.z]),
            np.concatenate([self.features, stage.values]),
            old,
            np.concatenate([self.failed, stage.failed])[:_MOST_FAILURES_KEPT],
            len(self),
            (*self.proposals, (stage.drawn, proposal)),
        )
        return replace(pool, log_weights=np.concatenate([old, pool.weigh(stage.z)]))

    def weigh(self, z: Array) -> Array:
        """The log weights that simulations at `z` have in this pool."""
        return -log_sum(np.array([np.log(count) + q.log_ratio(z) for count, q in self.proposals]))
