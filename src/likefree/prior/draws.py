"""A prior that is known only through draws, as for a table made elsewhere."""

from functools import cached_property

import numpy as np
from scipy.special import ndtr

from likefree.arrays import Array, midranks
from likefree.prior.joint import Constrainable
from likefree.prior.layout import Layout
from likefree.prior.univariate import Marginal, normal_scores

_MOST_ROWS_TO_TEST = 20_000
_MOST_NUMBERS_TO_TEST = 2**21
_MOST_PAIRS = 200
# An edge is one beyond which independent parameters would have left this many draws.
_LEAST_MISSING = 20


def dependent_pairs(theta: Array) -> list[tuple[int, int]]:
    """Pairs of columns whose ranks, or the sizes of those, are correlated; the most so first."""
    step = 1 + max(len(theta) // _MOST_ROWS_TO_TEST, theta.size // _MOST_NUMBERS_TO_TEST)
    rows, width = theta[::step], theta.shape[1]
    if width < 2:
        return []
    ranks = midranks(rows).T
    scores = np.vstack([ranks, np.abs(ranks - (len(rows) + 1) / 2)])
    scores -= scores.mean(axis=1, keepdims=True)
    scores /= np.linalg.norm(scores, axis=1, keepdims=True) + 1e-300
    sizes = np.triu(np.abs(scores @ scores.T).reshape(2, width, 2, width).max(axis=(0, 2)), 1)
    found = np.argwhere(sizes * np.sqrt(len(rows)) > np.sqrt(4 * np.log(width) + 14))
    return sorted(((i, j) for i, j in found.tolist()), key=lambda pair: -sizes[pair])


class PriorDraws(Constrainable):
    """`theta` holds equally weighted draws of the prior.

    Its map to the real line is the probit of each column's place in the range of the draws.
    That keeps adjusted values in the range, but unlike a `Prior`'s map it does not give N(0, I).
    Its constraint is what the draws show of one between two parameters, such as t1 < t2.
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

    @property
    def constrained(self) -> bool:
        return bool(self._edges)

    def allows(self, theta: Array) -> Array:
        allowed = np.ones(len(theta), dtype=bool)
        for columns, edges in self._edges:
            points = self._in_square(theta, columns)
            for *normal, offset in edges:
                allowed &= points @ normal + offset <= 1e-12
        return allowed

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
    def _edges(self) -> list[tuple[list[int], Array]]:
        """For pairs of columns, the sides of their convex hull that chance does not explain."""
        found, rng = [], np.random.default_rng(0)
        for columns in map(list, dependent_pairs(self.theta)[:_MOST_PAIRS]):
            from scipy.spatial import ConvexHull

            points = self._in_square(self.theta, columns)
            if abs(np.corrcoef(points.T)[0, 1]) > 0.999:
                continue  # One determines the other, and no smooth density could keep to a line.
            edges = ConvexHull(points).equations
            shuffled = np.column_stack([rng.choice(x, _MOST_ROWS_TO_TEST) for x in points.T])
            beyond = (shuffled @ edges[:, :2].T + edges[:, 2] > 1e-12).mean(axis=0)
            if (sharp := beyond > max(_LEAST_MISSING / len(points), 0.002)).any():
                found.append((columns, edges[sharp]))
        return found

    def _in_square(self, theta: Array, columns: list[int]) -> Array:
        lower, upper = (end[columns] for end in self._range)
        return (theta[:, columns] - lower) / (upper - lower)

    @cached_property
    def _range(self) -> tuple[Array, Array]:
        room = 0.5 * self.layout.discrete
        return self.theta.min(axis=0) - room, self.theta.max(axis=0) + room
