"""A prior that is known only through draws, as for a table made elsewhere."""

from functools import cached_property

import numpy as np
from scipy.special import ndtr

from likefree.arrays import Array
from likefree.prior.layout import Layout
from likefree.prior.univariate import Marginal, normal_scores


class PriorDraws:
    """`theta` holds equally weighted draws of the prior.

    Its map to the real line is the probit of each column's place in the range of the draws.
    That keeps adjusted values in the range, but unlike a `Prior`'s map it does not give N(0, I).
    """

    def __init__(
        self, theta: Array, layout: Layout, marginals: dict[str, Marginal] | None = None
    ) -> None:
        self.theta, self.layout, self.dimension = theta, layout, layout.width
        self._marginals = marginals or {}

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        return self.theta[rng.choice(len(self.theta), count, replace=count > len(self.theta))]

    def marginal(self, label: str) -> Marginal | None:
        return self._marginals.get(label)

    def coordinates(self, name: str) -> slice:
        return self.layout.columns(name)

    def allows(self, theta: Array) -> Array:
        return np.ones(len(theta), dtype=bool)

    def to_normal(self, theta: Array, rng: np.random.Generator) -> Array:
        lower, upper = self._range
        width = np.where(upper > lower, upper - lower, 1)
        # The extreme draws are put where the next ones would be, not at infinity.
        margin = np.min(
            np.minimum(theta - lower, upper - theta),
            axis=0,
            initial=np.inf,
            where=(theta > lower) & (theta < upper),
        )
        margin = np.minimum(margin, width) / 2
        return normal_scores(
            np.maximum(theta - lower, margin) / width, np.maximum(upper - theta, margin) / width
        )

    def from_normal(self, z: Array) -> Array:
        lower, upper = self._range
        theta: Array = np.clip(lower + (upper - lower) * ndtr(z), lower, upper)
        for column in np.flatnonzero(self.layout.discrete):
            seen = np.unique(self.theta[:, column])
            theta[:, column] = seen[np.searchsorted((seen[1:] + seen[:-1]) / 2, theta[:, column])]
        return theta

    @cached_property
    def _range(self) -> tuple[Array, Array]:
        room = 0.5 * self.layout.discrete
        return self.theta.min(axis=0) - room, self.theta.max(axis=0) + room
