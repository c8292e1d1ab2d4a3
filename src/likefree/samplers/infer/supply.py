"""Simulations for the rounds: first those that a table or a store holds, and then new ones."""

from collections.abc import Iterator, Sequence
from itertools import chain

from likefree.arrays import Array
from likefree.results import Table, in_observed_codes
from likefree.running import Inherited, Runner
from likefree.samplers.importance import Stage, simulate_stages
from likefree.samplers.proposals import Proposal, estimate_proposal


class Supply:
    """`held` simulations are yet to be given to a round. Each knows the proposal that drew it.

    Attributes:
        from_prior: How many the first stage of them has, if the prior drew it.
        aim: Where a run for earlier data last simulated, if none of its rows fit these.
        narrowed: The coordinates in which any of them was not drawn from the prior.
    """

    def __init__(self, runner: Runner, stored: Sequence[Inherited], table: Table | None) -> None:
        self.runner, self._known = runner, dict[bytes, Proposal]()
        self._prior = Proposal.prior(runner.model.prior.dimension)
        sources, last = list[tuple[int, Proposal, Iterator[Stage]]](), self._prior
        for stage in stored:
            last = self._proposal_of(stage, last)
            sources.append((stage.size, last, map(self._read, [stage], [last])))
        if table is not None:
            rows = self._of_table(table)
            sources.insert(0, (len(table), rows.proposal, iter([rows])))
        # Features are chosen on the first stage, so it should be a large one from the prior.
        sources.sort(key=lambda source: -source[0] * (source[1].mixture is None))
        self.held = sum(size for size, _, _ in sources)
        self.from_prior = sources[0][0] if sources and sources[0][1].mixture is None else 0
        self.narrowed = {int(place) for _, proposal, _ in sources for place in proposal.fitted}
        earlier = None if sources else runner.superseded
        self.aim = self._proposal_of(earlier, self._prior) if earlier else None
        self._stages = chain.from_iterable(stages for _, _, stages in sources)
        self._rest: Stage | None = None

    @property
    def remaining(self) -> int:
        return self.held + self.runner.remaining

    @property
    def simulations(self) -> int:
        return self.runner.simulations - self.held

    def stages(self, proposal: Proposal, count: int, new: bool = False) -> Iterator[Stage]:
        """`count` simulations, of which `proposal` draws those that are not held, or all if `new`.

        There is always at least one stage.
        """
        while self.held and count and not new:
            stage = self._rest or next(self._stages)
            size = min(count, len(stage.worked), max(self.runner.stage_rows, 1024))
            stage, self._rest = stage.split(size) if size < len(stage.worked) else (stage, None)
            self.held, count = self.held - size, count - size
            yield stage
            if not count:
                return
        yield from simulate_stages(self.runner, proposal, count)

    def _proposal_of(self, stage: Inherited, before: Proposal) -> Proposal:
        """As it was noted, or else estimated. If the draws are too few, it is the one `before`."""
        runner = self.runner
        if (origin := stage.origin()) is not None:
            key = b"".join(array.tobytes() for array in origin["proposal"])
            arrays = origin["proposal"]
            return self._known.setdefault(key, Proposal.of(self._prior.dimension, *arrays))
        if not stage.number:
            return self._prior
        z = self._normal_scores(stage.rows()[0])
        return estimate_proposal(z, runner.model.prior, runner.rng) or before

    def _read(self, stage: Inherited, proposal: Proposal) -> Stage:
        (theta, values), origin = stage.rows(), stage.origin()
        if origin is None:
            z, drawn = self._normal_scores(theta), self._attempts(len(theta), proposal)
        else:
            z, drawn = origin["z"][: len(theta)], int(origin["places"][len(theta) - 1]) + 1
        return Stage.of(theta, z, values, drawn, proposal, len(self.runner.target))

    def _of_table(self, table: Table) -> Stage:
        runner, z = self.runner, self._normal_scores(table.theta)
        # The rows of a reweighted table were drawn from another prior.
        found = table.is_weighted and estimate_proposal(z, runner.model.prior, runner.rng)
        proposal = found or self._prior
        drawn = self._attempts(table.simulations, proposal)
        raw = None if runner.model.summary else runner.description
        values = in_observed_codes(table, raw) if raw else table.summaries
        return Stage.of(table.theta, z, values, drawn, proposal, len(runner.target))

    def _normal_scores(self, theta: Array) -> Array:
        return self.runner.model.prior.to_normal(theta, self.runner.rng)

    def _attempts(self, count: int, proposal: Proposal) -> int:
        """How many draws it takes for so many to meet the prior's constraint."""
        prior, trials = self.runner.model.prior, 5000
        if not prior.constrained:
            return count
        places = prior.propose(trials, lambda n: proposal.draw(n, self.runner.rng))[0]
        return round(count * (int(places[-1]) + 1) / trials)
