"""Learn a few summaries from many features, by ridge regression of the parameters on them.

The fitted posterior means are the summaries of Fearnhead and Prangle (2012). Regressions of the
squared residuals add what the data say about spreads, correlations and mirror-image modes. A
simulation that helped to fit a regression gets its leave-one-out prediction, so that it is no
better informed than new data.
"""

from dataclasses import dataclass

import numpy as np

from likefree.arrays import Array
from likefree.learning.regression import (
    Ridge,
    largest_correlation,
    multiple_correlation,
    residuals,
    second_moments,
)
from likefree.learning.scaling import Scaling, Whitening, whitened

# Directions in which the scaled features hardly vary would make any real data seem unusual.
_LEAST_VARIANCE = 0.02


@dataclass(frozen=True)
class Compression:
    """Features to summaries. `screened` counts the inputs that were considered."""

    scaling: Scaling
    whitening: Whitening
    slopes: Array
    screened: int

    @property
    def is_lossy(self) -> bool:
        return self.slopes.shape[1] < len(self.whitening.variances)

    def __call__(self, features: Array) -> tuple[Array, Array]:
        """The summaries, and the features that they use, whitened."""
        centred = self.scaling(features) - self.whitening.centre
        return centred @ self.slopes, centred @ self.whitening.matrix


def compress(features: Array, z: Array) -> tuple[Compression, Array]:
    """The learned map, and the leave-one-out summaries of the rows that it was learned from."""
    n, d = z.shape
    scaling = Scaling.fit(features, both=features.shape[1] > d + 2)
    scaled = scaling(features)
    used = _screen(scaled, z)
    whitening = Whitening.fit(scaled[:, used])
    white, variances = whitening(scaled[:, used]), whitening.variances
    if len(variances) <= min(d + 2, n / 10):
        # Of all whitenings, the symmetric one keeps each summary nearest to one feature.
        axes = whitening.matrix * np.sqrt(variances)
        slopes = axes.T if len(axes) == len(variances) else np.eye(len(variances))
        summaries = white @ slopes
    else:
        slopes, summaries = _canonical_variates(white, variances, z)
        if 0 < summaries.shape[1] <= 6 and n > 10 * len(variances):
            straight = z - _quadratic_part(z, summaries, white)
            slopes, summaries = _canonical_variates(white, variances, straight)
        known = np.column_stack([summaries, second_moments(summaries)])
        spreads = residuals(second_moments(residuals(z, summaries)), known)
        more_slopes, more = _canonical_variates(white, variances, spreads)
        strong = np.flatnonzero(more.std(axis=0) > 0.1)[: d + 2]
        slopes = np.column_stack([slopes, more_slopes[:, strong]])
        summaries = np.column_stack([summaries, more[:, strong]])
    parts = scaling.select(used), whitening.damped(_LEAST_VARIANCE), whitening.matrix @ slopes
    return Compression(*parts, len(used)), summaries


def unexplained(z: Array, summaries: Array) -> float:
    """The log volume of what a quadratic regression on the summaries leaves of z."""
    squares = second_moments(summaries - summaries.mean(axis=0))
    rest = residuals(z, np.column_stack([summaries, squares]))
    return float(np.linalg.slogdet(rest.T @ rest / len(z) + 1e-26 * np.eye(z.shape[1]))[1] / 2)


def _canonical_variates(white: Array, variances: Array, targets: Array) -> tuple[Array, Array]:
    """Slopes and leave-one-out predictions for the combinations of `targets` that can be
    predicted. Each is scaled so that its sd is its correlation with its target."""
    targets = whitened(targets)
    threshold = (1.5 + np.sqrt(targets.shape[1])) / np.sqrt(len(white))
    targets = targets @ np.linalg.svd(white.T @ targets, full_matrices=False)[2].T
    fit = Ridge.fit(white, variances, targets)
    spread = fit.left_out.std(axis=0) + 1e-300
    correlation = (fit.left_out * targets).mean(axis=0) / spread
    keep = (correlation > threshold) & fit.slopes.any(axis=0)
    scale = correlation[keep] / spread[keep]
    return fit.slopes[:, keep] * scale, fit.left_out[:, keep] * scale


def _quadratic_part(z: Array, summaries: Array, white: Array) -> Array:
    """The part of z that is quadratic in the summaries, given all the features.

    Left in, it would be imitated by noisy features that say nothing more about the parameters.
    """
    squares = second_moments(summaries)
    squares -= squares.mean(axis=0)
    new = squares - white @ (white.T @ squares / len(z))
    gram = new.T @ new + 0.01 * squares.T @ squares + 1e-9 * np.eye(squares.shape[1])
    return squares @ np.linalg.solve(gram, new.T @ z)


def _screen(scaled: Array, z: Array) -> Array:
    """The features that are related to the parameters: alone, given those, or all together."""

    def related(values: Array, to: Array) -> Array:
        targets = np.column_stack([to, second_moments(to)])
        tests = max(values.shape[1], 1) * targets.shape[1]
        return largest_correlation(values, targets) > np.sqrt(2 * np.log(tests)) + 0.3

    keep, d = related(scaled, z), z.shape[1]
    if keep.all() or keep.sum() > len(z) / 4:
        return keep
    rest = residuals(np.column_stack([z, scaled[:, ~keep]]), scaled[:, keep])
    more = related(rest[:, d:], rest[:, :d])
    rest = residuals(rest[:, np.append(np.ones(d, bool), ~more)], rest[:, d:][:, more])
    keep[~keep] = more
    together = len(z) > 2 * len(keep) and multiple_correlation(rest[:, :d], rest[:, d:]).max() > 3
    return keep | together
