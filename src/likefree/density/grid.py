"""Where the cells and the knots go: close together where the draws are, wider apart elsewhere."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage, special
from scipy.interpolate import BSpline

from likefree.arrays import Array
from likefree.density.warps import Warp


class Spread:
    """One coordinate of a weighted sample whose weights sum to its effective size."""

    def __init__(self, values: Array, weights: Array) -> None:
        self.values, index = np.unique(values, return_inverse=True)
        self.weights = np.bincount(index, weights)
        self.size = float(weights.sum())
        # A draw that is heavy or often repeated must not attract knots, or it becomes a spike.
        self._ranks = np.cumsum(np.minimum(self.weights, 2))

    def _at_rank(self, ranks: Array) -> Array:
        return self.values[np.searchsorted(self._ranks, ranks).clip(0, len(self.values) - 1)]

    def marks(self, step: float) -> Array:
        """Quantiles `step` apart in normal score and some 8 draws apart, and both extremes."""
        total = self._ranks[-1]
        kept = [total / 2]
        for rank in total * special.ndtr(-np.arange(step, 6, step)):
            if min(kept[-1] - rank, rank) >= min(8, max(total / 9, 3)):
                kept.append(rank)
        lower = np.array([*kept, min(0.05, total / 100)])
        marks = np.unique(self._at_rank(np.concatenate([lower, total - lower])))
        return marks if len(marks) > 1 else self.values[[0, -1]]

    def resolution(self, step: float, warp: Warp) -> tuple[Array, Array]:
        """Warped marks, and the spacing of knots that suits each interval between them.

        That is `step` standard deviations in the bulk of a normal sample. It is wider in the
        tails, where few draws could support detail, and narrower in a larger sample.
        """
        step *= np.clip((self.size / 2000) ** -0.15, 0.5, 1)
        marks = self.marks(step)
        shares = np.diff(np.interp(marks, self.values, self._ranks)) / self._ranks[-1]
        marks = warp.forward(marks)
        return marks, np.diff(marks) * np.maximum(1, 0.2 * step / shares)

    def span(self, bounds: tuple[float, float]) -> Array:
        """Four points: the range that is fitted, with the ends of a margin on either side."""
        total = self._ranks[-1]
        ends = self.marks(6)[[0, -1]]
        few = min(5, total / 2)
        spacing = (ends - self._at_rank(np.array([few, total - few]))) / few
        reaches_bound = np.abs(np.array(bounds) - ends) <= 10 * np.abs(spacing)
        fitted = np.where(reaches_bound, bounds, ends + spacing)
        margin = fitted + (ends - self._at_rank(total * np.array([0.2, 0.8])))
        return np.array([margin[0], *fitted, margin[1]]).clip(*bounds)


@dataclass(frozen=True)
class Axis:
    """Cells and a basis along one warped coordinate.

    The first and last cells are empty margins, which are not fitted. Each cell has a node, at its
    middle; those of the margins are the ends of the fitted range.
    """

    edges: Array
    nodes: Array
    basis: Array
    derivatives: tuple[Array, ...]
    """Matrices that take coefficients to the first three derivatives, in units of knot spacing."""
    cells_per_knot: int

    @classmethod
    def continuous(
        cls, resolution: tuple[Array, Array], span: Array, most: int, cells_per_knot: int
    ) -> "Axis":
        """Cubic B-splines on at most `most` intervals."""
        knots = _graded_knots(*resolution, span[1], span[2], most)
        widths = np.diff(knots)
        steps = np.arange(len(widths) * cells_per_knot + 1) / cells_per_knot
        edges = np.interp(steps, np.arange(len(knots)), knots)
        nodes = np.concatenate([edges[:1], (edges[1:] + edges[:-1]) / 2, edges[-1:]])
        splines = BSpline(np.pad(knots, 3, mode="edge"), np.eye(len(knots) + 2), 3)
        middles = knots[:-1] + widths / 2
        derivatives = tuple(splines(middles, k) * widths[:, None] ** k for k in (1, 2, 3))
        edges = np.concatenate([span[:1], edges, span[-1:]])
        return cls(edges, nodes, splines(nodes), derivatives, cells_per_knot)

    @classmethod
    def discrete(cls, values: Array) -> "Axis":
        """One cell and one coefficient for each value."""
        gaps = np.diff(values)
        tiny = 1e-6 * gaps.min()
        nodes = np.concatenate([values[:1] - tiny, values, values[-1:] + tiny])
        outer = values[[0, -1]] + 1.5 * gaps[[0, -1]] * [-1, 1]
        edges = np.concatenate([outer[:1], nodes[:1], values[1:] - gaps / 2, nodes[-1:], outer[1:]])
        identity = np.eye(len(values))
        # Lower differences are damped: neighbouring values may be unrelated categories.
        derivatives = tuple(np.diff(identity, k, axis=0) * s for k, s in enumerate((1, 0.1, 1), 1))
        return cls(edges, nodes, np.pad(identity, ((1, 1), (0, 0)), mode="edge"), derivatives, 1)

    def cell(self, t: Array) -> Array:
        """Cells are closed on the right, as a distribution function is. -1 is outside them all."""
        index = np.searchsorted(self.edges, t) - 1
        index[t == self.edges[1]] = 1
        return np.where(index < len(self.nodes), index, -1)


def _graded_knots(marks: Array, spacings: Array, lower: float, upper: float, most: int) -> Array:
    """Knots with about the given spacing between each pair of marks, changing only gradually."""
    width = upper - lower
    spacings = spacings.clip(1e-8 * width, width / 6)
    knots = [lower]
    while knots[-1] < upper:
        distances = np.maximum(marks[:-1] - knots[-1], knots[-1] - marks[1:]).clip(0)
        step = np.min(spacings + 0.35 * distances) / 4
        knots.append(knots[-1] + max(step, 64 * np.spacing(abs(knots[-1]))))
    last = np.interp(upper, knots, np.arange(len(knots)))
    steps = np.linspace(0, last, int(np.clip(last / 4, 1, most)) + 1)
    return np.append(np.interp(steps[:-1], np.arange(len(knots)), knots), upper)


@dataclass(frozen=True)
class Frame:
    """The map from values to the coordinates of a grid: a warp each, then a shear for ridges."""

    warps: tuple[Warp, ...]
    bounds: Array
    shear: float = 0.0

    def forward(self, points: Array) -> Array:
        inside = points.clip(*self.bounds.T)
        with np.errstate(over="ignore"):
            t = np.stack([w.forward(inside[..., k]) for k, w in enumerate(self.warps)], axis=-1)
        t = t.clip(-1e150, 1e150)
        t[..., -1] -= self.shear * t[..., 0]
        return t

    def inverse(self, t: Array) -> Array:
        t = t.copy()
        t[..., -1] += self.shear * t[..., 0]
        for k, warp in enumerate(self.warps):
            lower, upper = self.bounds[k]
            first, last = warp.forward(self.bounds[k])
            with np.errstate(all="ignore"):
                x = warp.inverse(t[..., k]).clip(lower, upper)
            t[..., k] = np.where(t[..., k] <= first, lower, np.where(t[..., k] >= last, upper, x))
        return t

    def allows(self, points: Array) -> Array:
        return ((points >= self.bounds[:, 0]) & (points <= self.bounds[:, 1])).all(axis=-1)


@dataclass(frozen=True)
class Grid:
    frame: Frame
    axes: tuple[Axis, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis.nodes) for axis in self.axes)

    @cached_property
    def nodes(self) -> Array:
        """The values at every node, with the coordinate last."""
        return self.frame.inverse(mesh([axis.nodes for axis in self.axes]))

    def cells(self, points: Array) -> Array:
        """The cell of each point (n, d) along each axis: (d, n)."""
        t = self.frame.forward(points)
        return np.array([axis.cell(t[:, k]) for k, axis in enumerate(self.axes)])

    def totals(self, points: Array, *weights: Array) -> list[Array]:
        """The sum of each kind of weight in every cell."""
        cells = self.cells(points)
        inside = (cells >= 0).all(axis=0)
        flat = np.ravel_multi_index(tuple(cells[:, inside]), self.shape)
        size = int(np.prod(self.shape))
        return [np.bincount(flat, w[inside], size).reshape(self.shape) for w in weights]

    def tabulate(self, coefficients: Array) -> Array:
        """A spline at every node. Leading axes of `coefficients` are kept."""
        if len(self.axes) == 1:
            return coefficients @ self.axes[0].basis.T
        first, second = (axis.basis for axis in self.axes)
        square = coefficients.reshape(*coefficients.shape[:-1], first.shape[1], second.shape[1])
        return first @ square @ second.T

    def beyond(self, points: Array) -> Array:
        """How far each point lies past each end of the fitted range: (d, 2, n)."""
        t = self.frame.forward(points).T
        ends = np.array([axis.nodes[[0, -1]] for axis in self.axes])
        return np.stack([ends[:, :1] - t, t - ends[:, 1:]], axis=1).clip(0)

    def interpolate(self, table: Array, points: Array, rates: Array | None = None) -> Array:
        """Tabulated logarithms at points, falling at `rates` past the ends; -inf past bounds."""
        missing = np.isnan(points).any(axis=1)
        points = np.where(missing[:, None], 0, points)
        position = [
            np.interp(t, axis.nodes, np.arange(len(axis.nodes)))
            for t, axis in zip(self.frame.forward(points).T, self.axes, strict=True)
        ]
        values = ndimage.map_coordinates(table, position, order=1, mode="nearest")
        if rates is not None:
            values -= np.tensordot(rates, self.beyond(points))
        values[~self.frame.allows(points)] = -np.inf
        values[missing] = np.nan
        return values


def mesh(coordinates: list[Array]) -> Array:
    return np.stack(np.meshgrid(*coordinates, indexing="ij"), axis=-1)
