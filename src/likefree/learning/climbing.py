"""The modes of N(0, I) × likelihood, by Fisher scoring within trust regions, from many starts."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from likefree.arrays import Array
from likefree.learning.mixture import Mixture
from likefree.weighted import Rows, normalised

_MOST_STEPS = 100
_TRIES = 4
_DAMPINGS = np.append(0, np.geomspace(0.1, 1e18, 120))
_SMALL_GAIN = 0.1
_NEAR = 4.0  # In sds, and in height.
_NEGLIGIBLE = 15.0  # A mode whose log mass is this far below the best one's.


@dataclass(frozen=True, eq=False)
class Peaks(Rows):
    """Where climbs ended, with the log posterior and its curvature there."""

    z: Array
    heights: Array
    precisions: Array

    @property
    def log_masses(self) -> Array:
        """By Laplace's approximation."""
        return np.asarray(self.heights - np.linalg.slogdet(self.precisions)[1] / 2)

    def distinct(self, apart: float = 2, below: float = _NEGLIGIBLE) -> "Peaks":
        """Those so many sds `apart`, with a log mass not so far `below` the best, highest first."""
        kept: list[int] = []
        masses = self.log_masses
        # A climb that ends in a poor fit has little curvature, so heights count as well.
        notable = (masses > masses.max() - below) | (self.heights == self.heights.max())
        for row in (row for row in np.argsort(-self.heights) if notable[row]):
            offsets = self.z[kept] - self.z[row]
            if (
                np.einsum("ki,kij,kj->k", offsets, self.precisions[kept], offsets) > apart**2
            ).all():
                kept.append(row)
        return self[kept]

    def mixture(self, reach: float = np.inf) -> Mixture:
        """Laplace's approximation, with more even shares than its own, which may be far out.

        No sd is above `reach`.
        """
        values, axes = np.linalg.eigh(self.precisions)
        values = values + reach**-2
        variances = 1 / np.clip(values, 1, 1e14 * np.maximum(values[:, :1], 1))
        covariances = (axes * variances[:, None]) @ axes.mT
        return Mixture(normalised(self.log_masses / 3), self.z, covariances)


def climb(
    log_likelihood: Callable[[Array], Array],
    linearise: Callable[[Array, Array], tuple[Array, Array]],
    z: Array,
    free: Array,
    stopped: Callable[[], object],
    known: Peaks | None = None,
    anchored: bool = False,
) -> Peaks:
    """From all the rows of `z` in step, changing only the `free` coordinates.

    Args:
        linearise: From rows and the steps of their finite differences, the gradients of the
            log-likelihood and Fisher's information.
        known: Earlier ends. A climb stops when it all but reaches one, and is given up if it
            cannot come near the greatest height.
        anchored: Each climb has the prior centred on its start, as in randomised maximum
            likelihood (Oliver, He and Reynolds, 1996), so that their ends spread along a ridge.
    """
    z, centres, (count, d) = z.copy(), z * anchored, z.shape

    def height(z: Array, rows: Array) -> Array:
        return np.asarray(log_likelihood(z) - np.square(z - centres[rows]).sum(axis=1) / 2)

    heights, radii = height(z, np.arange(count)), np.full(count, 0.7)
    precisions, steps = np.tile(np.eye(d), (count, 1, 1)), np.full((count, d), 1e-3)
    known = known or Peaks(z, heights, precisions)[:0]
    record = known.heights.max(initial=-np.inf)
    known = known.distinct() if len(known) else known
    active, recent = np.flatnonzero(heights > -np.inf), np.full(count, np.inf)
    for _ in range(_MOST_STEPS):
        if not len(active) or stopped():
            break
        gradients, information = linearise(z[active], steps[active] * free)
        precisions[active] = information + np.eye(d)
        steps[active] = np.minimum(0.5 / np.sqrt(np.einsum("kii->ki", precisions[active])), 0.03)
        values, axes = np.linalg.eigh(precisions[active])
        values = np.maximum(values, 1)
        slopes = np.einsum("kij,ki->kj", axes, (gradients - (z - centres)[active]) * free)
        promised = np.sum(slopes**2 / values, axis=1) / 2
        # Levenberg and Marquardt's steps, for every damping.
        moves = slopes[:, None] / (values[:, None] + _DAMPINGS[:, None])
        lengths, before = np.linalg.norm(moves, axis=2), heights[active]
        trying = np.flatnonzero(promised > _SMALL_GAIN)
        for _ in range(_TRIES):
            if not len(trying):
                break
            rows = active[trying]
            damping = np.minimum(
                (lengths[trying] > radii[rows, None]).sum(axis=1), len(_DAMPINGS) - 1
            )
            there = z[rows] + np.einsum("kij,kj->ki", axes[trying], moves[trying, damping]) * free
            found, length = height(there, rows), lengths[trying, damping]
            better = found > heights[rows]
            z[rows[better]], heights[rows[better]] = there[better], found[better]
            radii[rows] = np.where(better, np.minimum(2.5 * length, 1.5), length / 4)
            trying = trying[~better]
        gains = heights[active] - before
        recent[active] = np.where(np.isinf(recent[active]), gains, (recent[active] + gains) / 2)
        behind = max(record, heights.max()) - heights[active] - _NEGLIGIBLE
        hopeless = behind > np.maximum(3 * promised, 30 * recent[active])
        stuck = (gains < _SMALL_GAIN / 5) & (recent[active] < _SMALL_GAIN)
        offsets = z[active, None] - known.z
        near = np.einsum("aki,kij,akj->ak", offsets, known.precisions, offsets) < _NEAR**2
        arrived = (near & (np.abs(heights[active, None] - known.heights) < _NEAR)).any(axis=1)
        active = active[(promised > _SMALL_GAIN) & ~hopeless & ~stuck & ~arrived]
    return Peaks(z, heights, precisions)[heights > -np.inf]
