"""The plan of the rounds that a learned likelihood guides, and its training."""

from dataclasses import dataclass, replace

import numpy as np

from likefree import learning
from likefree.arrays import Array
from likefree.learning import (
    Mixture,
)
from likefree.prior import Prior
from likefree.running import Runner
from likefree.samplers.importance import Pool, Stage
from likefree.samplers.infer import rounds
from likefree.samplers.infer.focus import Focus
from likefree.samplers.infer.observing import Observer
from likefree.samplers.infer.rounds import State
from likefree.samplers.infer.supply import Supply
from likefree.samplers.infer.surrogate import (
    Surrogate,
    relevance,
    training_proposal,
)
from likefree.samplers.proposals import Proposal

_VALUES = range(4, 5001)  # Fewer are summaries already, and more would take minutes.
_FEW_SUMMARIES = 12
_MOST_PARAMETERS = 200
_SIMULATIONS = (500, 100_000)
_MOST_NUMBERS_KEPT = 2**25
_FIRST_SHARE = 0.25  # Of the simulations, before any training.
_LAST_SHARE = 0.25
# With no more values than this in all simulations, examples are scarcer than time.
_FEW_VALUES = 400_000

UNLIKE = (
    "The observed data are unlike the simulations in ways that their summaries do not show, so "
    "the model may not fit them; lf.check tells more."
)


@dataclass(frozen=True)
class Guide:
    """What stays the same in all the guided rounds.

    The likelihood is that of the parameters in `prior`, whose coordinates in z are the focus's
    candidates. The guided rounds have `budget` simulations, the last of the run's, and `start`
    come before them.
    """

    supply: Supply
    focus: Focus
    prior: Prior
    budget: int
    start: int
    robust: bool

    @staticmethod
    def affords(simulations: int, values: int) -> int:
        """How many of the simulations a likelihood of data sets of this size can use, if any."""
        budget = min(simulations, _SIMULATIONS[1], _MOST_NUMBERS_KEPT // values)
        return budget if values in _VALUES and budget >= _SIMULATIONS[0] else 0

    @classmethod
    def of(cls, supply: Supply, observer: Observer, focus: Focus, robust: bool) -> "Guide | None":
        """None if the data are not worth a learned likelihood, or it cannot be afforded."""
        runner = supply.runner
        n, prior = len(runner.target), runner.model.prior
        if observer.description is None or not (budget := cls.affords(runner.budget, n)):
            return None
        # A simulator may return summaries itself: a few quantiles, or about one for each parameter.
        quantiles = all(table.kind == "sorted" for table in observer.features.tables)
        if n <= _FEW_SUMMARIES and (quantiles or 0 <= n - prior.dimension <= 2):
            return None
        if runner.noiseless or len(focus.needed) > _MOST_PARAMETERS:
            return None
        if prior.dimension > max(2 * len(focus.needed), _MOST_PARAMETERS // 5):
            # The simulator integrates the others out, so no round may narrow them.
            focus, prior = replace(focus, candidates=focus.needed), prior.part(focus.layout.names)
        if not supply.narrowed <= set(focus.candidates.tolist()):
            return None
        # It learns from all that is held, but for enough of the latest to make a last round.
        held = min(
            runner.simulations * bool(supply.held), runner.budget - int(_LAST_SHARE * budget)
        )
        start = max(runner.budget - int((1 - _FIRST_SHARE) * budget), held)
        return cls(supply, focus, prior, budget, start, robust)

    @property
    def runner(self) -> Runner:
        return self.supply.runner

    def has_few_values(self, surrogate: Surrogate) -> bool:
        return self.budget * len(surrogate.likelihood.encoding) <= _FEW_VALUES

    def stopped(self) -> object:
        return self.runner.stopped

    def simulate(
        self, state: State, proposal: Proposal, count: int, last: bool = False
    ) -> tuple[State, Stage]:
        """Another round: the state with its features, and its data sets.

        The `last` one begins with any simulations that are still held.
        """
        supply, observer, rng = self.supply, state.observer, self.runner.rng
        mixed, stages = last and supply.held, supply.stages(proposal, count, new=not last)
        stage = Stage.joined(observer.record(stage, rng) for stage in stages)
        stage = stage.select(rng.permutation(len(stage.z))) if mixed else stage
        return rounds.add_round(state, observer.featured(stage), supply.simulations), stage

    def training_proposal(
        self, mixture: Mixture, power: float, last: Proposal | None, positional: bool = True
    ) -> Proposal:
        sizes = self.runner.model.prior.dimension, len(self.runner.target) if positional else 1
        return training_proposal(mixture, power, self.focus.candidates, *sizes, last)


def train(
    guide: Guide,
    observer: Observer,
    raw: Pool,
    proposal: Proposal,
    last: Surrogate | None,
    long: bool,
    members: int = 1,
) -> Surrogate:
    """On the simulations so far, above all on those that `proposal` might have drawn."""
    runner, description = guide.runner, observer.description
    assert description is not None
    theta = guide.prior.from_normal(raw.z[:, guide.focus.candidates])
    # The errors of single values add up, so long data sets need more training.
    steps = np.clip(15 * description.size, 5000, 15_000) * max(guide.budget / 20_000, 1) ** 0.75
    likelihood = learning.Likelihood.fit(
        theta,
        raw.features,
        relevance(raw, proposal),
        observer.found_tables(raw.features[:-1000:-1]),
        description.structure,
        int(steps) if long else 1500,
        runner.rng,
        guide.stopped,
        last.likelihood if last else None,
        members,
    )
    earlier = (*last.earlier, last) if last else ()
    return Surrogate(likelihood, guide.prior, runner.target, runner.rng, guide.stopped, earlier)


def whole_fit(state: State, coordinates: Array) -> Mixture:
    """The state's fit in all the `coordinates`. Those that it left out have their prior."""
    assert state.fit is not None
    return Proposal(state.pool.z.shape[1], state.learned, state.fit.mixture).on(coordinates)
