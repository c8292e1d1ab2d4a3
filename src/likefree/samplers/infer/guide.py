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
from likefree.samplers.importance import Pool, Stage, simulate_stages
from likefree.samplers.infer import rounds
from likefree.samplers.infer.focus import Focus
from likefree.samplers.infer.observing import Observer
from likefree.samplers.infer.rounds import State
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
    candidates. The guided rounds have `budget` simulations, the last of the run's.
    """

    runner: Runner
    focus: Focus
    prior: Prior
    budget: int
    robust: bool

    @classmethod
    def of(cls, runner: Runner, observer: Observer, focus: Focus, robust: bool) -> "Guide | None":
        """None if the data are not worth a learned likelihood, or it cannot be afforded."""
        n, prior = len(runner.target), runner.model.prior
        budget = min(runner.budget, _SIMULATIONS[1], _MOST_NUMBERS_KEPT // n)
        if observer.description is None or n not in _VALUES or budget < _SIMULATIONS[0]:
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
        return cls(runner, focus, prior, budget, robust)

    @property
    def start(self) -> int:
        """How many simulations come before the guided rounds."""
        return self.runner.budget - int((1 - _FIRST_SHARE) * self.budget)

    @property
    def has_few_values(self) -> bool:
        return self.budget * len(self.runner.target) <= _FEW_VALUES

    def stopped(self) -> object:
        return self.runner.stopped

    def simulate(self, state: State, proposal: Proposal, count: int) -> tuple[State, Stage]:
        """Another round: the state with its features, and its data sets."""
        runner, observer = self.runner, state.observer
        stages = simulate_stages(runner, proposal, count)
        stage = Stage.joined(observer.record(stage, runner.rng) for stage in stages)
        state = replace(state, proposal=proposal)
        return rounds.add_round(state, observer.featured(stage), runner.simulations), stage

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
    return Surrogate(likelihood, guide.prior, runner.target, runner.rng, guide.stopped)


def whole_fit(state: State, coordinates: Array) -> Mixture:
    """The state's fit in all the `coordinates`. Those that it left out have their prior."""
    assert state.fit is not None
    fit, places = state.fit.mixture, np.searchsorted(coordinates, state.learned)
    means = np.zeros((len(fit.shares), len(coordinates)))
    covariances = np.tile(np.eye(len(coordinates)), (len(fit.shares), 1, 1))
    means[:, places], covariances[:, places[:, None], places] = fit.means, fit.covariances
    return Mixture(fit.shares, means, covariances)
