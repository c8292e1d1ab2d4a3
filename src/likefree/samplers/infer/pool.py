"""The simulations of all rounds, as one importance sample.

They are treated as draws from the mixture of all proposals used (Owen and Zhou, 2000; Cornuet,
Marin, Mira and Robert, 2012), so a simulation's weight is prior / Σ nᵣqᵣ, whatever its round.
"""

from dataclasses import dataclass, replace

import numpy as np

from likefree.arrays import Array
from likefree.mixture import log_sum
from likefree.samplers.proposals import Proposal


@dataclass(frozen=True)
class Pool:
    """Successful simulations. Those from row `latest` on came from the last proposal."""

    z: Array
    features: Array
    log_weights: Array
    latest: int = 0
    proposals: tuple[tuple[int, Proposal], ...] = ()

    @classmethod
    def empty(cls, dimension: int, width: int) -> "Pool":
        return cls(np.empty((0, dimension)), np.empty((0, width)), np.empty(0))

    def __len__(self) -> int:
        return len(self.z)

    @property
    def drawn(self) -> int:
        return sum(count for count, _ in self.proposals) or len(self)

    def select(self, rows: Array) -> "Pool":
        """The given rows, which must be in order and chosen by their features alone."""
        arrays = self.z[rows], self.features[rows], self.log_weights[rows]
        return Pool(*arrays, int(np.searchsorted(rows, self.latest)), self.proposals)

    def add(self, z: Array, features: Array, proposal: Proposal, drawn: int) -> "Pool":
        """`drawn` counts every draw from `proposal`: also those refused, failed or left out."""
        old = -np.logaddexp(-self.log_weights, np.log(drawn) + proposal.log_ratio(self.z))
        arrays = np.concatenate([self.z, z]), np.concatenate([self.features, features])
        pool = Pool(*arrays, old, len(self), (*self.proposals, (drawn, proposal)))
        return replace(pool, log_weights=np.concatenate([old, pool.weigh(z)]))

    def weigh(self, z: Array) -> Array:
        """The log weights that simulations at `z` have in this pool."""
        return -log_sum(np.array([np.log(count) + q.log_ratio(z) for count, q in self.proposals]))
