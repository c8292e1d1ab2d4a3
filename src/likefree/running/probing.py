"""Finding out whether a simulator has noise, and whether the rows of a batch share theirs.

Most simulators show both in a run's first calls, by how they draw from `rng`, and that costs
nothing. The others, and those whose code may fix a seed for part of their noise, are *probed*:
called twice, under two streams, at a few draws from the prior. What is decided depends on the seed
and the budget alone.

A probe's batch holds each draw four times, and draws from `rng` with an axis for the rows are the
same in both calls. If rows are independent, each goes up or down from one call to the other by
the toss of its own coin. Shared noise moves a draw's copies all one way: this is a sign test.
"""

from collections.abc import Callable, Iterator

import numpy as np

from likefree.arrays import Array
from likefree.errors import InputError
from likefree.running.job import Outcome, Task

_FIRST_CALLS = 16
_COPIES = 4
_DRAWS_SO_FAR = (1, 4, 9, 16, 32)  # After each round of probes.
_MOST_ROWS, _MOST_OF_BUDGET = 128, 1 / 4
_LEAST_DRAWS_OF_BATCHES = 5
_LEVEL = 1e-8  # The chance of refusing a right simulator.
# Counts agree by chance, so agreement shows little unless the results also vary.
_DISTINCT_RESULTS = 8
_ROUNDING = 1e-12

_NO_NOISE = (
    "The simulator has no noise: it gave the same data under different seeds, so a posterior "
    "from it is as narrow as the tolerance and ignores chance. Draw its randomness, or add "
    "measurement error, from its `rng` argument, and set no fixed seed inside it."
)
_SOME_WITHOUT_NOISE = (
    "Some of the simulated values have no noise: they follow the parameters, but were the same "
    "under different seeds, so a posterior that rests on them may be far too narrow. If the "
    "simulator sets a fixed seed for them, draw from its `rng` argument instead."
)
_UNSEEDED = (
    "The simulator's noise comes from a source that likefree cannot seed, so the seed will not "
    "repeat this run, and workers that start that source from one seed repeat each other. "
    "Draw from the `rng` argument, or seed the source from it in every call."
)
_MAYBE_SHARED = (
    "The batched simulator's rows may share their noise, and the budget is too small to be sure. "
    "Give every draw an axis for the rows."
)
_SHARED = (
    "with batched=True every row needs noise of its own, but rows with the same parameters moved "
    "together from one call to the next; give every draw a size with the number of rows, as in "
    "rng.normal(size=len(mu)) or rng.normal(size=(len(mu), 100))"
)


class Probe:
    """One run's findings about its simulator."""

    def __init__(self, batched: bool) -> None:
        self._batched, self._copies = batched, _COPIES if batched else 1
        self.first_units = 1 if batched else _FIRST_CALLS
        self._same_twice = self._drew_from_rng = self._unseeded = self._maybe_shared = False
        self._changed, self.drew, self._some_without_noise = "", False, False

    @property
    def noiseless(self) -> bool:
        return self._same_twice and not self._drew_from_rng

    def warnings(self) -> Iterator[str]:
        if self.noiseless:
            yield _NO_NOISE
        if self._some_without_noise:
            yield _SOME_WITHOUT_NOISE
        if self._unseeded:
            yield _UNSEEDED
        if self._maybe_shared:
            yield _MAYBE_SHARED
        if self._changed:
            yield (
                f"The simulator changed the fixed value {self._changed!r}, and some later calls "
                "got it as changed. Unless that only filled a cache, have it change a copy and "
                "run again."
            )

    def note(self, outcome: Outcome) -> None:
        """Take in simulations that the run uses."""
        self._unseeded |= outcome.evidence.unseeded
        self._drew_from_rng |= outcome.evidence.first_draw is not None
        self.drew |= self._drew_from_rng or bool(outcome.evidence.checksum)
        self._changed = self._changed or outcome.evidence.changed

    def rows(self, stage: Task, budget: int) -> int:
        """The most that probing may take of the budget, given the run's first stage."""
        spare = budget - stage.edges[min(self.first_units, stage.units)]
        rows = min(spare, int(budget * _MOST_OF_BUDGET), _MOST_ROWS)
        draws = min(rows // (2 * self._copies), _DRAWS_SO_FAR[-1])
        least = _LEAST_DRAWS_OF_BATCHES if self._batched else _DISTINCT_RESULTS
        return 2 * self._copies * draws if draws >= least else 0

    def is_cleared_by(self, outcome: Outcome) -> bool:
        """Whether these units of the first stage show that no probe is needed."""
        found = outcome.evidence
        if self._batched:
            return found.batch_noise == "own" and not found.checksum
        drew = found.first_draw is not None and found.first_draw < self.first_units
        return drew and not found.may_reseed

    def run(
        self,
        first: list[Outcome],
        rows: int,
        draw: Callable[[int], Array],
        simulate: Callable[[list[Task]], list[tuple[Array, list[Outcome]]]],
    ) -> None:
        """Spend up to `rows`, after the `first` outcomes, and raise if rows share their noise.

        `simulate` gives each stage's values and outcomes.
        """
        early = [outcome for outcome in first if outcome.task.first < self.first_units]
        parts = [o.part(0, min(self.first_units - o.task.first, o.task.units)) for o in early]
        if all(part.failures == len(part.values) for part in parts):
            return  # Failures say nothing about noise.
        self._maybe_shared = not rows and any(o.evidence.batch_noise == "shared" for o in first)
        copies, most = self._copies, rows // (2 * self._copies)
        theta, results, done, noise = draw(_DRAWS_SO_FAR[-1]), [], 0, False
        for number, stop in enumerate(sorted({min(n, most) for n in _DRAWS_SO_FAR} - {0})):
            batch = np.repeat(theta[done:stop], copies, axis=0)
            edges = [0, len(batch)] if self._batched else range(len(batch) + 1)
            calls = simulate([Task(-2 * number - call, 0, edges, batch) for call in (1, 2)])
            if any(len(values) < len(batch) for values, _ in calls):
                return  # The run has been stopped.
            results.append([values.reshape(stop - done, copies, -1) for values, _ in calls])
            done, (one, other) = stop, np.concatenate(results, axis=1)  # By draw, copy and column.
            moved = ~np.isclose(one, other, _ROUNDING, 0) & ~np.isnan(one) & ~np.isnan(other)
            evidence = [outcome.evidence for _, outcomes in calls for outcome in outcomes]
            seeded = any(found.checksum or found.first_draw is not None for found in evidence)
            self._unseeded |= bool(moved.any()) and not (noise or seeded)
            # A generator that ends in two states has given two sets of numbers, used or not.
            ends = {sum(outcome.evidence.checksum for outcome in outcomes) for _, outcomes in calls}
            noise |= len(ends) > 1 or bool(moved.any())
            agreements, apart = _sign_test(moved & (other > one), moved & (other < one))
            if one.shape[2] * 0.5**agreements < _LEVEL:
                raise InputError(_SHARED)
            grows = number > 0 and self.is_cleared_by(calls[0][1][0])  # Every draw, with the batch.
            if not self._batched and moved.any() and any(found.may_reseed for found in evidence):
                # Constants never move either, so a value must also differ from draw to draw.
                still = np.sort(one[:, 0, ~moved.any(axis=(0, 1))], axis=0)
                levels = 1 + (still[1:] > still[:-1]).sum(axis=0).max(initial=-1)
                self._some_without_noise = bool(levels >= _DISTINCT_RESULTS)
                if not self._some_without_noise and levels > (number > 0):
                    continue
            if (apart or grows) and not agreements if self._batched else noise:
                return
            self._maybe_shared = bool(done == most and 0 < agreements == (copies - 1) * done)
            distinct = len(np.unique(one[~np.isnan(one[:, 0, 0]), 0], axis=0))
            is_last = done == min(_DRAWS_SO_FAR[-1], _MOST_ROWS // (2 * copies))
            if not noise and distinct >= (2 if is_last else min(_DISTINCT_RESULTS, most)):
                self._same_twice = True
                if not self._drew_from_rng:
                    return


def _sign_test(rose: Array, fell: Array) -> tuple[int, bool]:
    """From masks by draw, copy and column: the most agreements, and whether copies ever part.

    In a column where they never do, each copy that follows its draw's first is an agreement.
    """
    up, down = rose.sum(axis=1), fell.sum(axis=1)
    apart = (up * down).any(axis=0)
    return int(np.maximum(up + down - 1, 0).sum(axis=0)[~apart].max(initial=0)), bool(apart.any())
