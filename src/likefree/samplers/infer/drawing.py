"""Fresh draws of the parameters from a learned density."""

from dataclasses import dataclass, replace

import numpy as np

from likefree.arrays import Array
from likefree.learning import LocalFit, Mixture, Tilt, tilt
from likefree.samplers.infer.boundaries import FailureRegion, Mirror, failure_region
from likefree.samplers.infer.focus import Focus
from likefree.weighted import Weighted

PRIOR_BULK = 2.0
STRAY = 0.002
_MOST_SMOOTHING = 0.3


@dataclass(frozen=True)
class Particles:
    """Draws that make up the `share` of a posterior, and are worth `size`.

    New ones are small moves that leave `mixture` unchanged, in all but the `discrete` coordinates.
    """

    z: Weighted
    mixture: Mixture
    discrete: Array
    share: float
    size: float

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        z = self.z.resample(count, rng)
        bandwidth = min(0.8 * len(self.z.values) ** (-1 / (z.shape[1] + 4)), _MOST_SMOOTHING)
        return np.where(self.discrete, z, self.mixture.near(z, bandwidth, rng))


@dataclass(frozen=True)
class Draws:
    """Call with (count, rng) for rows of the reported parameters.

    `spill` is the share of the mixture that `mirror` sends back over a hard edge.
    """

    focus: Focus
    learned: Array
    mixture: Mixture
    tilt: Tilt
    span: tuple[Array, Array]
    failing: FailureRegion | None
    mirror: Mirror | None = None
    spill: float = 0.0
    particles: Particles | None = None

    @classmethod
    def of(
        cls,
        fit: LocalFit,
        learned: Array,
        focus: Focus,
        worked: Array,
        failed: Array,
        rng: np.random.Generator,
    ) -> "Draws":
        """`worked` and `failed` hold z for simulations of either outcome."""
        trial = fit.mixture.draw(2000, rng)
        failing = failure_region(worked[:, learned], failed[:, learned], trial)
        correction = tilt(fit.mixture, fit.ranks, trial) if fit.ranks else Tilt({}, 1)
        # Gaussian tails go on where no simulation came near the data. Far out in a heavy-tailed
        # prior, a few such draws would ruin the moments.
        lower, upper = np.minimum(fit.span[0], -PRIOR_BULK), np.maximum(fit.span[1], PRIOR_BULK)
        lower = np.where((trial < lower).mean(axis=0) < STRAY, lower, -np.inf)
        upper = np.where((trial > upper).mean(axis=0) < STRAY, upper, np.inf)
        draws = cls(focus, learned, fit.mixture, correction, (lower, upper), failing)
        inside = ~draws._outside(trial, rng)
        if not 0.5 < inside.mean() < 1:
            return draws
        return replace(draws, mirror=Mirror.of(trial[inside]), spill=float(1 - inside.mean()))

    def __call__(self, count: int, rng: np.random.Generator) -> Array:
        def normal(count: int) -> Array:
            return self._complete(self.learned_coordinates(count, rng), rng)

        return self.focus.prior.propose(count, normal)[1][:, self.focus.columns]

    def learned_coordinates(self, count: int, rng: np.random.Generator) -> Array:
        points = np.empty((0, len(self.learned)))
        while len(points) < count:
            more = self.mixture.draw(count, rng)
            inside = ((more >= self.span[0]) & (more <= self.span[1])).all(axis=1)
            more = more[inside & (self.tilt.bound * rng.random(count) < self.tilt(more))]
            if self.mirror:
                spilled = self._outside(more, rng)
                more[spilled] = self.mirror(more[spilled])
            if self.particles:
                replaced = np.flatnonzero(rng.random(len(more)) < self.particles.share)
                more[replaced] = self.particles.draw(len(replaced), rng) if len(replaced) else 0
            points = np.vstack([points, more[~self.failing.holds(more)] if self.failing else more])
        return points[:count]

    def _outside(self, points: Array, rng: np.random.Generator) -> Array:
        prior = self.focus.prior
        outside = self.failing.holds(points) if self.failing else np.zeros(len(points), bool)
        if prior.constrained:
            outside |= ~prior.allows(prior.from_normal(self._complete(points, rng)))
        return outside

    def _complete(self, points: Array, rng: np.random.Generator) -> Array:
        """The needed coordinates; those that were not learned follow the prior."""
        needed = self.focus.needed
        z = rng.standard_normal((len(points), len(needed)))
        z[:, np.isin(needed, self.learned)] = points[:, np.isin(self.learned, needed)]
        return z
