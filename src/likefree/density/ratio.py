"""The density of weighted draws with respect to any measure."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from likefree.arrays import Array
from likefree.density.grid import Axis, Frame, Grid, Spread
from likefree.density.measures import Measure
from likefree.density.smoothing import smooth
from likefree.density.warps import Linear, Warp, straightest

# By dimension: the step between knots in normal score, the most intervals, and the cells in each.
_RESOLUTION = {1: (0.35, 90, 8), 2: (0.4, 22, 4)}
# So many draws would have fallen in a margin, had the curve kept its height, that it must drop.
_TELLING_ABSENCE = 7


class Sample:
    """Points (n, 1 or 2) with positive weights, worth at most `ess` independent draws."""

    def __init__(self, points: Array, weights: Array, bounds: Array, ess: float) -> None:
        weights = weights / weights.max()
        own_ess = weights.sum() ** 2 / (weights @ weights)
        self.size = float(min(ess, own_ess))
        self.redundancy = own_ess / self.size
        self.points, self.bounds = points, bounds
        self.weights = weights * (self.size / weights.sum())
        self.spreads = [Spread(column, self.weights) for column in points.T]


class Ratio:
    """log(density of `sample` / density of `measure`), up to a constant, tabulated on a grid.

    `atoms` gives, for each coordinate, the few values that it takes, or None if it is continuous.
    """

    def __init__(self, sample: Sample, measure: Measure, atoms: Sequence[Array | None]) -> None:
        self.grid = grid = lay_out(sample, measure, atoms)
        totals, squares = grid.totals(sample.points, sample.weights, sample.weights**2)
        self.mass, mass_variance = measure.cells(grid)
        self.fitted = np.pad(np.ones([n - 2 for n in grid.shape], bool), 1)
        dispersion = self._dispersion(totals, sample.redundancy * squares, mass_variance)
        self.exposure = self.mass / dispersion
        # Draws in a cell that the measure missed count only if it reached the cells around.
        self.counts = totals / dispersion * (self.nearby(self.mass) > 0)
        self.smooth = smooth(grid, self.counts * self.fitted, self.exposure * self.fitted)
        self.table = grid.tabulate(self.smooth.mean)
        ends = np.array([[self._end(k, side) for side in (1, -1)] for k in range(len(grid.axes))])
        self.rates, self.closed = ends[..., 0], ends[..., 1] > 0

    def nearby(self, cells: Array) -> Array:
        """The total within half a knot's distance of each cell."""
        window = np.ones([axis.cells_per_knot // 2 * 2 + 1 for axis in self.grid.axes])
        return ndimage.convolve(cells * self.fitted, window, mode="constant")

    def _dispersion(self, totals: Array, variances: Array, mass_variance: Array) -> Array:
        """Variance over mean of the cells' totals, 1 for independent draws of equal weight."""
        reach = [1.5 * axis.cells_per_knot for axis in self.grid.axes]

        def blur(cells: Array) -> Array:
            return ndimage.gaussian_filter(cells * self.fitted, reach, mode="constant")

        local, one_draw = blur(totals), 1 / np.prod(2.5 * np.array(reach))
        dispersion = (blur(variances) + one_draw) / (local + one_draw)
        if not mass_variance.any():
            return dispersion
        measure_draws = blur(self.mass**2 / np.where(mass_variance > 0, mass_variance, 1))
        return dispersion + local / (measure_draws + one_draw)

    def _end(self, coordinate: int, side: int) -> tuple[float, bool]:
        """How fast the curve falls past one end, and whether the lack of draws shows it must."""
        axis = self.grid.axes[coordinate]
        table, exposure = (
            np.moveaxis(cells, coordinate, 0)[::side].reshape(len(axis.nodes), -1)
            for cells in (self.table, self.exposure)
        )
        with np.errstate(divide="ignore"):
            expected = np.exp(np.minimum(table + np.log(exposure), 50))
        line = np.argmax(expected[1])
        nodes, edges = axis.nodes[::side], axis.edges[::side]
        rate = max((table[2, line] - table[1, line]) / abs(nodes[2] - nodes[1]), 0)
        closed = bool(expected[0].sum() > _TELLING_ABSENCE)
        if closed:  # Fall fast enough to leave about one draw beyond.
            rate = max(rate, expected[1].sum() / abs(edges[2] - edges[1]))
        return float(rate), closed


def lay_out(sample: Sample, measure: Measure, atoms: Sequence[Array | None]) -> Grid:
    """The grid that suits the density of `sample` with respect to `measure`."""
    step, most, cells_per_knot = _RESOLUTION[len(atoms)]
    warps = tuple(
        _warp(sample, measure, k) if values is None else Linear() for k, values in enumerate(atoms)
    )
    frame = Frame(warps, sample.bounds)
    spans = np.array([s.span(b) for s, b in zip(sample.spreads, sample.bounds, strict=True)])
    spans = frame.forward(spans.T).T
    resolutions = [
        spread.resolution(step, w) for w, spread in zip(warps, sample.spreads, strict=True)
    ]
    if len(atoms) == 2 and all(values is None for values in atoms):
        t = frame.forward(sample.points)
        (first, both), (_, second) = np.cov(t.T, aweights=sample.weights, bias=True)
        if 0.85**2 < both**2 / (first * second) < 1 - 1e-14:
            frame = Frame(warps, sample.bounds, both / first)
            across = Spread(frame.forward(sample.points)[:, 1], sample.weights)
            resolutions[1], spans[1] = (
                across.resolution(step, Linear()),
                across.span((-np.inf, np.inf)),
            )
    axes = (
        Axis.continuous(resolutions[k], spans[k], most, cells_per_knot)
        if values is None
        else Axis.discrete(values)
        for k, values in enumerate(atoms)
    )
    return Grid(frame, tuple(axes))


def _warp(sample: Sample, measure: Measure, coordinate: int) -> Warp:
    spread = sample.spreads[coordinate]
    edges = spread.marks(0.2)
    weights = spread.weights * ((spread.values >= edges[0]) & (spread.values <= edges[-1]))
    bins = (np.searchsorted(edges, spread.values) - 1).clip(0, len(edges) - 2)
    counts = np.bincount(bins, weights, len(edges) - 1)
    medians = np.interp(np.cumsum(counts) - counts / 2, np.cumsum(weights), spread.values)
    mass = measure.marginal(coordinate, edges)
    return straightest(edges, medians, counts, mass, sample.bounds[coordinate])
