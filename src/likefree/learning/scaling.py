"""Putting columns on one scale, and taking out their correlations."""

from dataclasses import dataclass

import numpy as np

from likefree.arrays import Array

_MOST_ROWS_FOR_SCALES = 200_000
_MOST_ROWS_FOR_QUANTILES = 1000


def squash(values: Array) -> Array:
    """The identity within three units of zero, and logarithmic far from it."""
    inner = np.clip(values, -3, 3)
    return inner + 2 * np.arcsinh((values - inner) / 2)


def median_and_mad(rows: Array) -> tuple[Array, Array]:
    """Each column's median, and its median absolute deviation.

    Counts are often mostly zero, and then get their mean absolute deviation. A constant gets 0.
    """
    columns = rows[:: len(rows) // _MOST_ROWS_FOR_SCALES + 1].T.astype(float, order="C")
    centres = _medians(columns)
    deviations = np.abs(columns - centres[:, None], out=columns)
    scales = _medians(deviations)
    return centres, np.where(scales > 0, scales, deviations.mean(axis=1))


def standardised(rows: Array) -> Array:
    """Along the last axis. What varies by no more than rounding becomes zero."""
    centres = rows.mean(axis=-1, keepdims=True)
    rows = rows - centres
    sds = np.sqrt(np.vecdot(rows, rows) / rows.shape[-1])[..., None]
    rows /= np.where(sds > 1e-13 * np.abs(centres), sds, np.inf)
    return rows


def robust_scales(rows: Array, target: Array) -> Array:
    """Positive scales for distances from `target`, at or away from which a column may be fixed."""
    centres, scales = median_and_mad(rows)
    for fallback in (np.abs(target - centres), 1.0):
        scales = np.where(scales > 0, scales, fallback)
    return scales


def _medians(rows: Array) -> Array:
    """Reorders `rows`. One partition point is vectorised, and np.median asks for several."""
    half = rows.shape[1] // 2
    rows.partition(half, axis=1)
    below = rows[:, half] if rows.shape[1] % 2 else rows[:, :half].max(axis=1)
    return np.asarray(below / 2 + rows[:, half] / 2)


@dataclass(frozen=True)
class Whitening:
    """Principal components of unit variance. A column that others determine adds none.

    `variances` are those of the components before their scaling, smallest first.
    """

    centre: Array
    matrix: Array
    variances: Array

    @classmethod
    def fit(cls, rows: Array, weights: Array | None = None) -> "Whitening":
        shares = np.full(len(rows), 1 / len(rows)) if weights is None else weights / weights.sum()
        centre = shares @ rows
        rooted = (rows - centre) * np.sqrt(shares)[:, None]
        wide = rows.shape[1] > len(rows)
        # The smaller of the two Gram matrices has the same eigenvalues.
        variances, axes = np.linalg.eigh(rooted @ rooted.T if wide else rooted.T @ rooted)
        kept = variances > 1e-10 * variances.max(initial=0.0)
        variances, axes = variances[kept], axes[:, kept] / np.sqrt(variances[kept])
        return cls(centre, rooted.T @ axes / np.sqrt(variances) if wide else axes, variances)

    @classmethod
    def of_standardised(cls, rows: Array, weights: Array | None = None) -> "Whitening":
        """For columns of unlike units. `variances` are then those of the correlation matrix."""
        origin = rows[0 if weights is None else weights.argmax()]  # Makes a constant's mean exact.
        centre = origin + np.average(rows - origin, axis=0, weights=weights)
        spreads = np.average(np.abs(rows - centre), axis=0, weights=weights)
        # A column that only the error of arithmetic moves is constant.
        spreads[spreads <= 1e-14 * np.abs(centre)] = np.inf
        scaled = (rows - centre) / spreads
        sds = np.sqrt(np.average(scaled**2, axis=0, weights=weights)) + 1e-300
        white = cls.fit(scaled / sds, weights)
        return cls(centre, white.matrix / (spreads * sds)[:, None], white.variances)

    def damped(self, floor: float) -> "Whitening":
        """With `floor` added to each variance, so that thin directions are not blown up."""
        factors = np.sqrt(self.variances / (self.variances + floor))
        return Whitening(self.centre, self.matrix * factors, self.variances + floor)

    def __call__(self, rows: Array) -> Array:
        return (rows - self.centre) @ self.matrix


def whitened(rows: Array) -> Array:
    return Whitening.fit(rows)(rows)


@dataclass(frozen=True)
class Scaling:
    """Puts features on one scale, whatever their units and tails, and drops constant ones.

    The last of `columns` are logarithms, one for each `offset`.
    """

    columns: Array
    offset: Array
    centre: Array
    spread: Array

    @classmethod
    def fit(cls, features: Array, both: bool = False) -> "Scaling":
        """Skewed positive features are replaced by their logarithms, or kept beside them."""
        columns = np.flatnonzero((features != features[0]).any(axis=0))
        step = 1 + len(features) // _MOST_ROWS_FOR_QUANTILES
        ordered = np.sort(features[::step, columns], axis=0)
        marks = ordered[(np.array([0.02, 0.16, 0.5, 0.84, 0.98]) * len(ordered)).astype(int)]
        unit = np.where(ordered > 0, ordered, np.inf).min(axis=0, initial=np.inf)
        logged = (ordered[0] >= 0) & np.isfinite(unit) & (marks[3] > marks[1])
        offset = np.where(logged, np.maximum(unit * np.where(ordered[0] > 0, 1e-3, 1), 1e-300), 1)
        logs = _signed_log(marks, offset)
        logged &= _skew(logs) < _skew(marks) - 0.05
        marks, offset = np.hstack([marks, logs[:, logged]]), offset[logged]
        kept = np.append(~logged | both, np.ones(len(offset), bool))
        columns, marks = np.append(columns, columns[logged])[kept], marks[:, kept]
        spread = np.maximum((marks[3] - marks[1]) / 2, (marks[4] - marks[0]) / 400)
        # A feature that seldom leaves one value is scaled by how far it goes when it does.
        for j in np.flatnonzero(marks[3] == marks[1]):
            gaps = np.abs(features[:, columns[j]] - marks[2, j])
            spread[j] = max(np.median(gaps[gaps > 0]) / 2, 1e-300)
        return cls(columns, offset, marks[2], spread)

    def select(self, kept: Array) -> "Scaling":
        offset = self.offset[kept[len(kept) - len(self.offset) :]]
        return Scaling(self.columns[kept], offset, self.centre[kept], self.spread[kept])

    def __call__(self, features: Array) -> Array:
        values = features[:, self.columns]
        logged = values[:, len(self.columns) - len(self.offset) :]
        logged[:] = _signed_log(logged, self.offset)
        with np.errstate(over="ignore"):
            return squash(np.clip((values - self.centre) / self.spread, -1e12, 1e12))


def _signed_log(values: Array, offset: Array) -> Array:
    return np.copysign(np.log(np.abs(values) + offset) - np.log(offset), values)


def _skew(marks: Array) -> Array:
    return np.abs(marks[4] + marks[0] - 2 * marks[2]) / (marks[4] - marks[0] + 1e-300)
