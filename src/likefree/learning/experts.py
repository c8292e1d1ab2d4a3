"""Conditional densities that are built on a Gaussian mixture, and the mixture of experts."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy.special import ndtr

from likefree.arrays import Array
from likefree.learning.estimator import Estimator, Pairs
from likefree.learning.mixture import LOG_2PI, Fitter, Mixture, log_sum

# Past this many columns, more than one component cannot be afforded.
WIDEST_MIXTURE = 30
_LEAST_TO_THIN = 4


@dataclass(frozen=True)
class MixtureEstimator(Estimator):
    """`mixture` was fitted by EM to some transform of pairs that were worth `size`."""

    name: ClassVar[str]
    mixture: Mixture
    size: float

    @staticmethod
    @abstractmethod
    def prepare(pairs: Pairs) -> tuple[Fitter, tuple[object, ...]]:
        """EM on the transformed pairs, and the subclass's own fields."""

    @classmethod
    def suits(cls, pairs: Pairs) -> bool:
        return True

    @classmethod
    def most_components(cls, pairs: Pairs) -> int:
        fitter = pairs.prepared(cls.prepare)[0]
        columns = len(fitter.centre)
        return max(1, int(fitter.size / (4 * (columns + 2)))) if columns <= WIDEST_MIXTURE else 1

    @classmethod
    def fit(
        cls, pairs: Pairs, rng: np.random.Generator, components: int = 1, steps: int = 30
    ) -> Self:
        fitter, own = pairs.prepared(cls.prepare)
        return cls(fitter.fit(components, steps, rng), fitter.size, *own)

    def refit(self, pairs: Pairs) -> Self:
        """A few more steps from here, on other pairs."""
        fitter, own = pairs.prepared(self.prepare)
        return type(self)(fitter.refit(self.mixture, 5), fitter.size, *own)


@dataclass(frozen=True)
class Experts(MixtureEstimator):
    """p(z | s) = Σₖ gateₖ(s) N(z; interceptₖ + slopeₖ s, covarianceₖ), from a mixture over (s, z).

    Each expert's covariance grows by the error of its own fit, as a predictive one does.
    """

    name = "experts"
    width: int

    @staticmethod
    def prepare(pairs: Pairs) -> tuple[Fitter, tuple[int]]:
        width = pairs.conditions.shape[1]
        floor = np.repeat([1e-8, 0.0], [width, pairs.values.shape[1]])
        return Fitter(np.hstack([pairs.conditions, pairs.values]), pairs.weights, floor), (width,)

    @cached_property
    def _gates(self) -> Mixture:
        joint, width = self.mixture, self.width
        return Mixture(joint.shares, joint.means[:, :width], joint.covariances[:, :width, :width])

    @cached_property
    def _slopes(self) -> Array:
        cross = self.mixture.covariances[:, : self.width, self.width :]
        return np.linalg.solve(self._gates.covariances, cross).mT

    @cached_property
    def noise(self) -> Mixture:
        joint, width = self.mixture, self.width
        explained = self._slopes @ joint.covariances[:, :width, width:]
        covariances = joint.covariances[:, width:, width:] - explained
        counts = joint.shares * self.size
        spare = np.maximum(counts - joint.means.shape[1] - 2, counts / 3)
        covariances *= np.minimum((counts + width + 1) / spare, 9.0)[:, None, None]
        intercepts = joint.means[:, width:] - (self._slopes @ self._gates.means[:, :, None])[..., 0]
        return Mixture(joint.shares, intercepts, (covariances + covariances.mT) / 2)

    def log_density(self, values: Array, conditions: Array) -> Array:
        terms = self.noise.log_kernels(values.T - self._means(conditions))
        return log_sum(self._log_gates(conditions) + terms) - 0.5 * values.shape[1] * LOG_2PI

    def cdf(self, values: Array, conditions: Array) -> Array:
        sds = np.sqrt(np.diagonal(self.noise.covariances, axis1=1, axis2=2))
        levels = ndtr((values.T - self._means(conditions)) / sds[:, :, None])
        return np.einsum("kn,kdn->nd", np.exp(self._log_gates(conditions)), levels)

    def at(self, condition: Array) -> Mixture:
        shares = np.exp(self._log_gates(condition[None])[:, 0])
        return Mixture(shares, self._means(condition[None])[:, :, 0], self.noise.covariances)

    def _log_gates(self, conditions: Array) -> Array:
        terms = self._gates.log_terms(conditions)
        return terms - log_sum(terms)

    def _means(self, conditions: Array) -> Array:
        return self.noise.means[:, :, None] + self._slopes @ conditions.T


@dataclass(frozen=True)
class Sparse(Experts):
    """One expert, with only the slopes that stand out from their noise, and shrunken correlations.

    Many parameters often have a few summaries each, and the other slopes would add only error.
    """

    name = "sparse"

    @classmethod
    def suits(cls, pairs: Pairs) -> bool:
        return min(pairs.conditions.shape[1], pairs.values.shape[1]) >= _LEAST_TO_THIN

    @classmethod
    def most_components(cls, pairs: Pairs) -> int:
        return 1

    @classmethod
    def fit(
        cls, pairs: Pairs, rng: np.random.Generator, components: int = 1, steps: int = 30
    ) -> Self:
        return cls._of(pairs)

    def refit(self, pairs: Pairs) -> Self:
        return self._of(pairs)

    @classmethod
    def _of(cls, pairs: Pairs) -> Self:
        fitter, (width,) = pairs.prepared(cls.prepare)
        joint, d = fitter.covariance, pairs.values.shape[1]
        own, cross = joint[:width, :width], joint[:width, width:]
        inverse = np.linalg.inv(own)
        slopes = inverse @ cross
        variances = np.diag(joint[width:, width:] - cross.T @ slopes)
        noise = np.outer(np.diag(inverse), variances) / fitter.size
        for j, kept in enumerate((slopes**2 > 2 * np.log(width * d) * noise).T):
            slopes[:, j] = 0
            slopes[kept, j] = np.linalg.solve(own[np.ix_(kept, kept)], cross[kept, j])
        unmixing = np.vstack([-slopes, np.eye(d)])
        rest = unmixing.T @ joint @ unmixing
        # The share of the squared correlations that is noise (Schäfer and Strimmer, 2005).
        squares = (rest**2 / np.outer(np.diag(rest), np.diag(rest)))[np.triu_indices(d, 1)]
        doubt = min(np.sum((1 - squares) ** 2) / (fitter.size * squares.sum() + 1e-300), 1)
        rest = (1 - doubt) * rest + doubt * np.diag(np.diag(rest))
        cross = own @ slopes
        joint = np.block([[own, cross], [cross.T, slopes.T @ cross + rest]])
        return cls(Mixture(np.ones(1), fitter.centre[None], joint[None]), fitter.size, width)
