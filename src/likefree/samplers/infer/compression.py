"""Learn a few summaries from many features, by ridge regression of the parameters on them.

The fitted posterior means are the summaries of Fearnhead and Prangle (2012). Regressions of the
squared residuals add what the data say about spreads, correlations and mirror-image modes. A
simulation that helped to fit a regression gets its leave-one-out prediction, so that it is no
better informed than the observation.
"""

from dataclasses import dataclass

import numpy as np

from likefree.arrays import Array

PENALTIES = 10.0 ** np.arange(-7.0, 1.5, 0.5)


def squash(values: Array) -> Array:
    """The identity within three units of zero, and logarithmic far from it."""
    inner = np.clip(values, -3, 3)
    return inner + 2 * np.arcsinh((values - inner) / 2)


def whitener(centred: Array) -> tuple[Array, Array]:
    """The matrix that gives uncorrelated unit columns, less duplicates, and their variances."""
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    keep = variances > 1e-10 * variances.max(initial=0.0)
    return axes[:, keep] / np.sqrt(variances[keep]), variances[keep]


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
    def fit(cls, features: Array, observed: Array, both: bool = False) -> "Scaling":
        """Skewed positive features are replaced by their logarithms, or kept beside them."""
        columns = np.flatnonzero((features != features[0]).any(axis=0))
        ordered = np.sort(features[:: 1 + len(features) // 1000, columns], axis=0)
        picks = (np.array([0.02, 0.16, 0.5, 0.84, 0.98]) * len(ordered)).astype(int)
        marks = ordered[picks]
        unit = np.where(ordered > 0, ordered, np.inf).min(axis=0, initial=np.inf)
        logged = (ordered[0] >= 0) & (observed[columns] >= 0) & np.isfinite(unit)
        offset = np.where(logged, unit * np.where(ordered[0] > 0, 1e-3, 1.0), 1.0)
        logs = np.log(np.abs(marks) + offset)
        logged &= _skew(logs) < _skew(marks) - 0.05
        logged &= marks[3] > marks[1]
        marks, offset = np.hstack([marks, logs[:, logged]]), offset[logged]
        kept = np.append(~logged | both, np.ones(len(offset), bool))
        columns, marks = np.append(columns, columns[logged])[kept], marks[:, kept]
        spread = np.maximum((marks[3] - marks[1]) / 2, (marks[4] - marks[0]) / 400)
        # A feature that seldom leaves one value is scaled by how far it goes when it does.
        for j in np.flatnonzero(marks[3] == marks[1]):
            gaps = np.abs(features[:, columns[j]] - marks[2, j])
            spread[j] = np.median(gaps[gaps > 0]) / 2
        return cls(columns, offset, marks[2], spread)

    def select(self, kept: Array) -> "Scaling":
        offset = self.offset[kept[len(kept) - len(self.offset) :]]
        return Scaling(self.columns[kept], offset, self.centre[kept], self.spread[kept])

    def __call__(self, features: Array) -> Array:
        values = features[:, self.columns]
        logged = values[:, len(self.columns) - len(self.offset) :]
        logged[:] = np.log(np.maximum(logged, 0) + self.offset)
        with np.errstate(over="ignore"):
            return squash(np.clip((values - self.centre) / self.spread, -1e12, 1e12))


def _skew(marks: Array) -> Array:
    return np.abs(marks[4] + marks[0] - 2 * marks[2]) / (marks[4] - marks[0] + 1e-300)


def ridge(white: Array, variances: Array, targets: Array) -> tuple[Array, Array]:
    """Coefficients and leave-one-out predictions for the combinations of `targets` that can be
    predicted. Each is scaled so that its sd is its correlation with its target.

    Generalised cross-validation (Golub, Heath and Wahba, 1979) sets each one's penalty.
    """
    n = len(white)
    targets = targets - targets.mean(axis=0)
    targets = targets @ whitener(targets)[0]
    slopes = white.T @ targets / n
    rotation = np.linalg.svd(slopes, full_matrices=False)[2].T
    threshold = (1.5 + np.sqrt(targets.shape[1])) / np.sqrt(n)
    targets, slopes = targets @ rotation, slopes @ rotation
    shrinkages = variances / (variances + PENALTIES[:, None])
    errors = 1 - (shrinkages * (2 - shrinkages)) @ slopes**2
    freedom = np.maximum(1 - 1.2 * (shrinkages.sum(axis=1) + 1) / n, 1e-9)
    shrinkage = shrinkages[np.argmin((errors + 1e-12) / freedom[:, None] ** 2, axis=0)].T
    slopes *= shrinkage
    leverage = white**2 @ shrinkage / n
    predictions = (white @ slopes - leverage * targets) / (1 - leverage)
    spread = predictions.std(axis=0) + 1e-300
    correlation = (predictions * targets).mean(axis=0) / spread
    keep = correlation > threshold
    scale = (correlation / spread)[keep]
    return slopes[:, keep] * scale, predictions[:, keep] * scale


def residuals(values: Array, on: Array) -> Array:
    centred = on - on.mean(axis=0)
    white = centred @ whitener(centred)[0]
    return values - values.mean(axis=0) - white @ (white.T @ values / len(on))


def second_moments(z: Array) -> Array:
    """Squares of the standardised columns, and their products too when those are few."""
    z = z / (z.std(axis=0) + 1e-300)
    first, second = np.triu_indices(z.shape[1]) if z.shape[1] <= 6 else np.diag_indices(z.shape[1])
    return np.arcsinh(z[:, first] * z[:, second])


def bend(z: Array, summaries: Array, white: Array) -> Array:
    """The part of z that is quadratic in the summaries, given all the features.

    Left in, it would be imitated by noisy features that say nothing more about the parameters.
    """
    squares = second_moments(summaries)
    squares -= squares.mean(axis=0)
    new = squares - white @ (white.T @ squares / len(z))
    gram = new.T @ new + 0.01 * squares.T @ squares + 1e-9 * np.eye(squares.shape[1])
    return squares @ np.linalg.solve(gram, new.T @ z)


def unexplained(z: Array, summaries: Array) -> float:
    """The log volume of what a quadratic regression on the summaries leaves of z."""
    rest = residuals(
        z, np.column_stack([summaries, second_moments(summaries - summaries.mean(axis=0))])
    )
    return float(np.linalg.slogdet(rest.T @ rest / len(z) + 1e-26 * np.eye(z.shape[1]))[1] / 2)


def associated(values: Array, others: Array) -> Array:
    """Each column's largest correlation with one of `others`, in standard errors."""
    a, b = ((x - x.mean(axis=0)) / (x.std(axis=0) + 1e-300) for x in (values, others))
    return np.abs(a.T @ b).max(axis=1, initial=0.0) / np.sqrt(len(a))


def explained(values: Array, others: Array) -> Array:
    """For each column of `values`, how far above chance all `others` together explain it, as
    Wilson and Hilferty's normal score of a chi-square."""
    centred = others - others.mean(axis=0)
    white = centred @ whitener(centred)[0]
    standard = (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-300)
    freedom = max(white.shape[1], 1)
    chi_square = np.square(white.T @ standard).sum(axis=0) / len(values)
    return (np.cbrt(chi_square / freedom) - 1 + 2 / (9 * freedom)) * np.sqrt(4.5 * freedom)


def screen(scaled: Array, z: Array) -> Array:
    """The features that are related to the parameters: alone, given those, or all together."""

    def related(values: Array, to: Array) -> Array:
        targets = np.column_stack([to, second_moments(to)])
        tests = max(values.shape[1], 1) * targets.shape[1]
        return associated(values, targets) > np.sqrt(2 * np.log(tests)) + 0.3

    keep, d = related(scaled, z), z.shape[1]
    if keep.all() or keep.sum() > len(z) / 4:
        return keep
    rest = residuals(np.column_stack([z, scaled[:, ~keep]]), scaled[:, keep])
    more = related(rest[:, d:], rest[:, :d])
    rest = residuals(rest[:, np.append(np.ones(d, bool), ~more)], rest[:, d:][:, more])
    keep[~keep] = more
    together = len(z) > 2 * len(keep) and explained(rest[:, :d], rest[:, d:]).max() > 3
    return keep | together


@dataclass(frozen=True)
class Compression:
    """Features to summaries, which are measured from the observation's.

    Features that equalled the observation's in every simulation learned from are `pinned`.
    `screened` counts the inputs that were considered.
    """

    scaling: Scaling
    centre: Array
    slopes: Array
    origin: Array
    standardise: Array
    pinned: dict[int, float]
    screened: int

    @property
    def is_lossy(self) -> bool:
        return self.slopes.shape[1] < self.standardise.shape[1]

    def __call__(self, features: Array) -> tuple[Array, Array]:
        """The summaries, and how unusual each row's features are: 1 is the edge of the bulk."""
        centred = self.scaling(features) - self.centre
        standard = centred @ self.standardise
        summaries = centred @ self.slopes - self.origin
        strays = (features[:, list(self.pinned)] != list(self.pinned.values())).any(axis=1)
        return summaries, np.where(strays, np.inf, np.sqrt(np.vecdot(standard, standard)))


def compress(features: Array, z: Array, observed: Array) -> tuple[Compression, Array]:
    """The learned map, and honest summaries of the rows that it was learned from."""
    n, d = z.shape
    scaling = Scaling.fit(features, observed, both=features.shape[1] > d + 2)
    scaled = scaling(features)
    centre = scaled.mean(axis=0)
    scaled -= centre
    used = screen(scaled, z)
    scaling, centre, scaled = scaling.select(used), centre[used], scaled[:, used]
    whiten, variances = whitener(scaled)
    white = scaled @ whiten
    if len(variances) <= min(d + 2, n / 10):
        slopes, summaries = np.eye(len(variances)), white
    else:
        slopes, summaries = ridge(white, variances, z)
        if 0 < summaries.shape[1] <= 6 and n > 10 * len(variances):
            slopes, summaries = ridge(white, variances, z - bend(z, summaries, white))
        known = np.column_stack([summaries, second_moments(summaries)])
        spreads = residuals(second_moments(residuals(z, summaries)), known)
        more_slopes, more = ridge(white, variances, spreads)
        strong = np.flatnonzero(more.std(axis=0) > 0.1)[: d + 2]
        slopes = np.column_stack([slopes, more_slopes[:, strong]])
        summaries = np.column_stack([summaries, more[:, strong]])
    slopes = whiten @ slopes
    origin = (scaling(observed[None])[0] - centre) @ slopes
    # Directions in which the features hardly vary would make any real data seem unusual.
    damping = np.sqrt(variances / (variances + 0.02))
    damping /= np.quantile(np.linalg.norm(white * damping, axis=1), 0.95) + 1e-300
    pinned = {int(j): observed[j] for j in np.flatnonzero((features == observed).all(axis=0))}
    compression = Compression(scaling, centre, slopes, origin, whiten * damping, pinned, len(used))
    return compression, summaries - origin
