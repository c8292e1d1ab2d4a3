"""What earlier calls left in a store: noiseless outputs, and the draws that they were made for.

An output depends on neither the data nor the noise, so every one serves again.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from likefree.arrays import Array
from likefree.running import Inherited, Runner
from likefree.samplers.proposals import Proposal


@dataclass(frozen=True)
class Round:
    """Draws from one proposal, with the notes of the search behind it. A survey has none."""

    z: Array
    proposal: Proposal
    search: dict[str, Any] | None


class Stored:
    """`z` has every row that was simulated, and `rounds` those that a known proposal drew.

    An output depends only on the `simulated` coordinates, and on those `columns` of parameters.
    """

    def __init__(
        self, runner: Runner, stages: Sequence[Inherited], simulated: Array, columns: Array
    ) -> None:
        self._prior, self._simulated, self._columns = runner.model.prior, simulated, columns
        self._values = lru_cache(4)(lambda number: runner.recall(stages[number]))
        self._places: dict[tuple[str, bytes], tuple[int, int]] = {}
        rows, drawn = [np.empty((0, self._prior.dimension))], {}
        for number, stage in enumerate(stages):
            if origin := stage.origin():
                rows.append(origin["z"][: stage.size])
                for row, keys in enumerate(self._keys(rows[-1])):
                    self._places |= dict.fromkeys(keys, (number, row))
                if "draws" in origin:
                    drawn[origin["draws"].tobytes()] = origin
        self.z = np.vstack(rows)
        self.rounds = [own for own in map(self._round, drawn.values()) if len(own.z)]

    def outputs(self, z: Array) -> Iterator[Array | None]:
        """For each row, NaN if its simulation failed, and None if it is not stored."""
        return (place and self._values(place[0])[place[1]] for place in self._find(z))

    def _find(self, z: Array) -> Iterator[tuple[int, int] | None]:
        return (self._places.get(one) or self._places.get(other) for one, other in self._keys(z))

    def _keys(self, z: Array) -> Iterator[tuple[tuple[str, bytes], ...]]:
        """Another machine may round the parameters otherwise, and whole numbers have many z."""
        pairs = zip(
            z[:, self._simulated], self._prior.from_normal(z)[:, self._columns], strict=True
        )
        return ((("z", own.tobytes()), ("theta", theta.tobytes())) for own, theta in pairs)

    def _round(self, origin: dict[str, Any]) -> Round:
        """As far as it had got."""
        z, prior = origin["draws"], self._prior
        lacking = prior.allows(prior.from_normal(z)) & [not place for place in self._find(z)]
        proposal = Proposal.of(prior.dimension, *origin["proposal"])
        return Round(z[: np.append(lacking, True).argmax()], proposal, origin["search"])
