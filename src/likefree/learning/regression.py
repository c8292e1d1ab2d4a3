"""Ridge regression, and tests of association."""

from dataclasses import dataclass

import numpy as np

from likefree.arrays import Array
from likefree.learning.scaling import whitened
from likefree.weighted import effective_size

# Relative to the variance of a standardised column. The last ignores the regressors.
_PENALTIES = np.array([1e-12, *10.0 ** np.arange(-7.0, 1.5, 0.5), np.inf])


def shrinkage(slopes: Array, variances: Array, totals: Array | float, size: Array | float) -> Array:
    """Ridge regression's factor on each least-squares slope (components, targets).

    The principal components had `variances` before they were whitened, the targets have the
    variances `totals`, and the rows are worth `size`. Generalised cross-validation (Golub, Heath
    and Wahba, 1979) sets each target's penalty.
    """
    factors = variances / (variances + _PENALTIES[:, None])
    errors = np.maximum(totals - (factors * (2 - factors)) @ slopes**2, 0) + 1e-12 * totals
    freedom = np.maximum(1 - 1.2 * (factors.sum(axis=1, keepdims=True) + 1) / size, 1e-9)
    return factors[np.argmin(errors / freedom**2, axis=0)].T


@dataclass(frozen=True)
class Ridge:
    """Regressions of several targets on whitened rows, each with its own penalty.

    `left_out` is each fitted row's prediction from the other rows, which is no better informed
    than a new row's.
    """

    intercept: Array
    slopes: Array
    shrinkage: Array
    left_out: Array

    @classmethod
    def fit(
        cls, white: Array, variances: Array, targets: Array, weights: Array | None = None
    ) -> "Ridge":
        """`white` and `variances` are from a `Whitening` that was fitted with the same weights."""
        shares = np.full(len(white), 1 / len(white)) if weights is None else weights / weights.sum()
        intercept = shares @ targets
        centred = targets - intercept
        slopes = white.T @ (shares[:, None] * centred)
        factors = shrinkage(slopes, variances, shares @ centred**2, effective_size(shares))
        slopes *= factors
        leverage = np.minimum(shares[:, None] * (white**2 @ factors), 1 - 1e-8)
        left_out = (white @ slopes - leverage * centred) / (1 - leverage)
        return cls(intercept, slopes, factors, intercept + left_out)

    def __call__(self, white: Array) -> Array:
        return self.intercept + white @ self.slopes


def residuals(values: Array, on: Array) -> Array:
    """Of least squares."""
    white = whitened(on)
    return values - values.mean(axis=0) - white @ (white.T @ values / len(on))


def products(rows: Array) -> Array:
    """The terms of the second degree: each column times itself and each later one."""
    first, second = np.triu_indices(rows.shape[1])
    return rows[:, first] * rows[:, second]


def second_moments(rows: Array) -> Array:
    """Squares of the standardised columns, and their products too when those are few."""
    rows = rows / (rows.std(axis=0) + 1e-300)
    return np.arcsinh(products(rows) if rows.shape[1] <= 6 else rows * rows)


def correlations(values: Array, others: Array) -> Array:
    """Of each column of `values` with each of `others`, in standard errors."""
    return _standardised(values).T @ _standardised(others) / np.sqrt(len(values))


def largest_correlation(values: Array, others: Array) -> Array:
    return np.abs(correlations(values, others)).max(axis=1, initial=0.0)


def multiple_correlation(values: Array, others: Array) -> Array:
    """For each column of `values`, how far above chance all `others` together explain it, as
    Wilson and Hilferty's normal score of a chi-square."""
    white = whitened(others)
    freedom = max(white.shape[1], 1)
    chi_square = np.square(white.T @ _standardised(values)).sum(axis=0) / len(values)
    return (np.cbrt(chi_square / freedom) - 1 + 2 / (9 * freedom)) * np.sqrt(4.5 * freedom)


def _standardised(rows: Array) -> Array:
    return (rows - rows.mean(axis=0)) / (rows.std(axis=0) + 1e-300)
