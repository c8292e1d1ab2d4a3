"""Penalised Poisson regression on a grid, averaged over the strength of the penalty.

The counts in the cells have means `exposure * exp(spline)`, as in Eilers and Marx's P-splines.
The penalty is on the third derivative, so the smoothest fit is a parabola: a normal density. Read
as a prior on the coefficients, it gives each strength a marginal likelihood (by Laplace's method)
and the fit an uncertainty that includes its smoothing bias.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, special

from likefree.arrays import Array
from likefree.density.grid import Grid


@dataclass(frozen=True)
class Smooth:
    """The coefficients' distribution: a mixture of normals, one for each strength."""

    shares: Array
    centres: Array
    factors: list[Array]
    """Upper Cholesky factors of the precision matrices."""

    @property
    def mean(self) -> Array:
        return self.shares @ self.centres

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        counts = rng.multinomial(count, self.shares)
        return np.concatenate(
            [
                centre + linalg.solve_triangular(factor, rng.normal(size=(len(centre), n))).T
                for centre, factor, n in zip(self.centres, self.factors, counts, strict=True)
                if n
            ]
        )


def smooth(grid: Grid, counts: Array, exposure: Array) -> Smooth:
    """Fit log(counts / exposure) at ever weaker penalties, until the evidence has fallen away."""
    regression = _Regression(grid, counts, exposure)
    slope, curvature, wiggle = (_penalty(grid, order) for order in range(3))
    # Too weak to move a fit to more than a handful of draws, this keeps any fit finite.
    floor = 0.01 * slope + 0.1 * curvature
    coefficients = np.full(len(floor), np.log(counts.sum() / exposure.sum()))
    evidences, centres, factors = [], [], []
    step = 3.0 if len(grid.axes) == 1 else 8.0
    strength = min(30 * counts.sum(), 1e7)
    while strength > 1e-3:
        penalty = floor + strength * wiggle
        coefficients, factor, height = regression.maximise(coefficients, penalty)
        # Adding a constant gives the level, which nothing penalises, a fixed precision.
        prior_factor = linalg.cholesky(penalty + 1, check_finite=False)
        occam = np.log(np.diag(prior_factor)).sum() - np.log(np.diag(factor)).sum()
        size = strength**-0.5  # Of the wiggles. Its prior is exponential with mean 1/4.
        evidences.append(height + occam + np.log(size) - 4 * size)
        centres.append(coefficients)
        factors.append(factor)
        if evidences[-1] < max(evidences) - 20:
            break
        strength /= step
    shares = special.softmax(evidences)
    kept = np.flatnonzero(shares > 1e-3)
    shares = shares[kept] / shares[kept].sum()
    return Smooth(shares, np.array(centres)[kept], [factors[k] for k in kept])


def _penalty(grid: Grid, order: int) -> Array:
    squares = [axis.derivatives[order].T @ axis.derivatives[order] for axis in grid.axes]
    if len(squares) == 1:
        return squares[0]
    first, second = squares
    return np.kron(first, np.eye(len(second))) + np.kron(np.eye(len(first)), second)


class _Regression:
    def __init__(self, grid: Grid, counts: Array, exposure: Array) -> None:
        self.grid, self.counts = grid, counts
        self.bases = [axis.basis for axis in grid.axes]
        with np.errstate(divide="ignore"):
            self.offset = np.log(exposure)
        # On a grid, the information matrix needs only each basis's products with itself.
        self.products = [(b[:, :, None] * b[:, None, :]).reshape(len(b), -1) for b in self.bases]

    def _height(self, coefficients: Array, penalty: Array) -> tuple[float, Array]:
        spline = self.grid.tabulate(coefficients)
        means = np.exp(np.minimum(spline + self.offset, 300))
        varying = coefficients - coefficients.max()  # The level would only add rounding error.
        height = np.sum(self.counts * spline - means) - varying @ penalty @ varying / 2
        return float(height), means

    def _derivatives(self, means: Array) -> tuple[Array, Array]:
        score = self.bases[0].T @ (self.counts - means)
        information = self.products[0].T @ means
        if len(self.bases) == 2:
            m, n = (basis.shape[1] for basis in self.bases)
            score = (score @ self.bases[1]).ravel()
            information = (information @ self.products[1]).reshape(m, m, n, n).swapaxes(1, 2)
        return score, information.reshape(len(score), len(score))

    def maximise(self, coefficients: Array, penalty: Array) -> tuple[Array, Array, float]:
        """Newton's method with step halving: the maximum, the precision's factor and the height."""
        height, means = self._height(coefficients, penalty)
        for _ in range(60):
            score, information = self._derivatives(means)
            score -= penalty @ (coefficients - coefficients.max())
            factor = linalg.cholesky(information + penalty, check_finite=False)
            step = linalg.cho_solve((factor, False), score, check_finite=False)
            gain = step @ score
            for _ in range(40):
                new_height, new_means = self._height(coefficients + step, penalty)
                if new_height >= height - 1e-4:
                    coefficients, height, means = coefficients + step, new_height, new_means
                    break
                step /= 2
            if gain < 0.02:
                break
        return coefficients, factor, height
