"""Take out how the parameters' location and scale move with the summaries.

    z = linear(s) + L (bend(s) + exp(log_scale(s)) ε)

with `bend` and `log_scale` quadratic (after Blum and François, 2010). When the posterior keeps its
shape near the observation, ε is free of s, and every simulation then helps to learn that shape.
"""

from dataclasses import dataclass

import numpy as np

from likefree.arrays import Array
from likefree.mixture import Mixture
from likefree.samplers.infer.compression import squash
from likefree.samplers.infer.experts import Experts
from likefree.weighted import moments

SCALE_STEPS = 3
MOST_LOG_SCALE = 3.0


@dataclass(frozen=True)
class Basis:
    """1, the summaries, their squares and their products, made orthonormal in that order."""

    centre: Array
    whiten: Array
    blocks: tuple[slice, ...]
    rotation: Array | None = None

    @classmethod
    def fit(cls, summaries: Array, weights: Array) -> "Basis":
        centre, covariance = moments(summaries, weights)
        width = len(centre)
        whiten = np.linalg.inv(np.linalg.cholesky(covariance + 1e-8 * np.eye(width))).T
        terms = cls(centre, whiten, ())(summaries)
        gram = (terms.T * weights) @ terms / weights.sum()
        rotation = np.linalg.inv(np.linalg.cholesky(gram + 1e-6 * np.eye(len(gram)))).T
        edges = np.unique([1, 1 + width, 1 + 2 * width, len(gram)])
        return cls(centre, whiten, tuple(map(slice, edges[:-1], edges[1:])), rotation)

    def __call__(self, summaries: Array) -> Array:
        white = (summaries - self.centre) @ self.whiten
        first, second = np.triu_indices(white.shape[1], 1)
        bent = squash(1.5 * white)
        terms = np.column_stack(
            [np.ones(len(white)), white, bent**2, bent[:, first] * bent[:, second]]
        )
        return terms if self.rotation is None else terms @ self.rotation

    def shrunk(self, terms: Array, targets: Array, shares: Array) -> Array:
        """Least squares, with each block of terms shrunk by James and Stein's rule."""
        slopes = terms.T @ (shares[:, None] * targets)
        noise = (terms**2).T @ (shares[:, None] * (targets - terms @ slopes)) ** 2
        for block in self.blocks:
            signal = np.square(slopes[block]).sum(axis=0) + 1e-300
            slopes[block] *= np.maximum(1 - 1.3 * noise[block].sum(axis=0) / signal, 0)
        return slopes


@dataclass(frozen=True)
class LocationScale:
    basis: Basis
    location: Array
    root: Array
    log_scale: Array

    @classmethod
    def fit(cls, z: Array, summaries: Array, weights: Array) -> "LocationScale":
        basis, shares = Basis.fit(summaries, weights), weights / weights.sum()
        terms, linear = basis(summaries), 1 + summaries.shape[1]
        mean = shares @ z
        location = terms.T @ (shares[:, None] * (z - mean))
        location[linear:] = 0
        rest = z - mean - terms @ location
        covariance = moments(rest, weights)[1]
        root = np.linalg.cholesky(covariance + np.diag(1e-9 * np.diag(covariance) + 1e-26))
        rest = rest @ np.linalg.inv(root).T
        bend = basis.shrunk(terms, rest, shares)
        sizes = np.abs(rest - terms @ bend)
        sizes /= shares @ sizes + 1e-300
        # Fisher scoring for a gamma regression of the absolute residuals, with a log link.
        fitted = np.zeros_like(sizes)
        for _ in range(SCALE_STEPS):
            working = fitted + np.minimum(sizes * np.exp(-fitted), 8.0) - 1
            log_scale = basis.shrunk(terms, working, shares)
            fitted = np.clip(terms @ log_scale, -MOST_LOG_SCALE, MOST_LOG_SCALE)
        location += bend @ root.T
        location[0] += mean / terms[0, 0]
        return cls(basis, location, root, log_scale)

    def __call__(self, summaries: Array) -> tuple[Array, Array]:
        """The location of z, and the scale of ε."""
        terms = self.basis(summaries)
        log_scales = np.clip(terms @ self.log_scale, -MOST_LOG_SCALE, MOST_LOG_SCALE)
        return terms @ self.location, np.exp(log_scales)

    def log_volume(self, summaries: Array) -> Array:
        return np.log(self(summaries)[1] * np.diag(self.root)).sum(axis=1)

    def residuals(self, z: Array, summaries: Array) -> Array:
        centres, scales = self(summaries)
        return (z - centres) @ np.linalg.inv(self.root).T / scales


@dataclass(frozen=True)
class Adjustment:
    """The learner in which ε follows one mixture, whatever the summaries."""

    frame: LocationScale
    shape: Mixture

    @classmethod
    def of(cls, frame: LocationScale, shape: Mixture, size: float) -> "Adjustment":
        """Widened by the error of a frame that was fitted to `size` effective points."""
        shape = Experts.from_joint(shape, 0, size).noise
        terms = np.count_nonzero(frame.location.any(axis=1))
        growth = (size + terms) / max(size - terms, size / 3)
        return cls(
            frame, Mixture(shape.shares, shape.means * np.sqrt(growth), shape.covariances * growth)
        )

    def log_density(self, z: Array, summaries: Array) -> Array:
        volume = self.frame.log_volume(summaries)
        return self.shape.log_density(self.frame.residuals(z, summaries)) - volume

    def margins(self, summaries: Array) -> tuple[Array, Array, Array]:
        (centres, scales), root = self.frame(summaries), self.frame.root
        means = centres.T + (root * self.shape.means[:, None, :]) @ scales.T
        forms = root[:, :, None] * root[:, None, :] * self.shape.covariances[:, None]
        pairs = (scales[:, :, None] * scales[:, None, :]).reshape(len(scales), -1)
        variances = forms.reshape(*forms.shape[:2], -1) @ pairs.T
        return self.shape.shares[:, None] * np.ones(len(scales)), means, np.sqrt(variances)

    def at(self, summary: Array) -> Mixture:
        centres, scales = self.frame(summary[None])
        root = self.frame.root * scales
        shape = self.shape
        return Mixture(
            shape.shares, centres + shape.means @ root.T, root @ shape.covariances @ root.T
        )
