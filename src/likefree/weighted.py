"""Weighted samples, and arrays whose rows go together."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from likefree.arrays import Array, norm
from likefree.errors import InputError


def normalised(log_weights: Array) -> Array:
    """Weights that sum to one, from their logarithms."""
    weights = np.exp(log_weights - log_weights.max())
    return np.asarray(weights / weights.sum())


def effective_size(weights: Array) -> float:
    """Kish's effective sample size, (Σw)² / Σw²."""
    return float(weights.sum() ** 2 / np.square(weights).sum())


def moments(points: Array, weights: Array) -> tuple[Array, Array]:
    """The weighted mean and covariance of the rows, with no correction for their number."""
    shares = weights / weights.sum()
    mean = shares @ points
    centred = points - mean
    return mean, (centred.T * shares) @ centred


def systematic_indices(weights: Array, count: int, rng: Any, shuffle: bool = True) -> Array:
    """`count` indices, each within one of its expected number of copies."""
    cumulative = np.cumsum(weights)
    points = (rng.random() + np.arange(count)) * (cumulative[-1] / count)
    indices = np.searchsorted(cumulative[:-1], points, side="right")
    return rng.permutation(indices) if shuffle else indices


def checked_level(level: float) -> float:
    if not (isinstance(level, float | np.floating) and 0 < level < 1):
        raise InputError(f"the level must be between 0 and 1, such as 0.95, not {level!r}")
    return level


def central_probabilities(level: float) -> tuple[float, float]:
    """The probabilities at the ends of an equal-tailed interval."""
    checked_level(level)
    return (1 - level) / 2, (1 + level) / 2


@dataclass(frozen=True, eq=False)
class Rows:
    """A base for arrays that share their first axis, and are selected and joined together."""

    def __len__(self) -> int:
        return len(getattr(self, next(iter(self.__dataclass_fields__))))

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(*[getattr(self, name)[rows] for name in self.__dataclass_fields__])

    @classmethod
    def joined(cls, *groups: Self) -> Self:
        names = cls.__dataclass_fields__
        return cls(*[np.concatenate([getattr(group, name) for group in groups]) for name in names])


class Weighted:
    """Draws along the first axis of `values`, with weights that sum to one."""

    def __init__(self, values: Array, weights: Array | None = None) -> None:
        self.values = np.asarray(values)
        weights = np.ones(len(self.values)) if weights is None else np.asarray(weights, float)
        self.weights: Array = weights / weights.sum()

    def __len__(self) -> int:
        return len(self.values)

    @property
    def ess(self) -> float:
        return effective_size(self.weights)

    def mean(self) -> Any:
        values = self.values
        mean = np.einsum("i,i...->...", self.weights, values)[()]
        if (values[0] == values[-1]).any():  # Rounding must not give a constant a spread.
            return np.clip(mean, values.min(axis=0), values.max(axis=0))
        return mean

    def std(self) -> Any:
        deviations = (self.values - self.mean()).transpose(*range(1, self.values.ndim), 0)
        return norm(deviations * np.sqrt(self.weights * self._bessel))

    def covariance(self) -> Array:
        return moments(self.values.reshape(len(self), -1), self.weights)[1] * self._bessel

    def quantile(self, probabilities: Any) -> Any:
        """Always one of the draws, so that it stays in the support, also a discrete one."""
        if not np.all((np.asarray(probabilities) >= 0) & (np.asarray(probabilities) <= 1)):
            raise InputError(f"probabilities must be between 0 and 1, not {probabilities!r}")
        return np.quantile(
            self.values, probabilities, axis=0, weights=self.weights, method="inverted_cdf"
        )

    def interval(self, level: float = 0.95) -> tuple[Any, Any]:
        lower, upper = self.quantile(central_probabilities(level))
        return lower, upper

    def resample(self, count: int, rng: np.random.Generator) -> Array:
        return self.values[systematic_indices(self.weights, count, rng)]

    @property
    def _bessel(self) -> float:
        ess = self.ess
        return ess / (ess - 1) if ess > 1 else 1.0
