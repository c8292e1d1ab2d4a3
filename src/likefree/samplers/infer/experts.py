"""The cheap learner: a mixture of linear regressions of the parameters on the summaries."""

from dataclasses import dataclass

import numpy as np

from likefree.arrays import Array
from likefree.mixture import LOG_2PI, Mixture, log_sum


@dataclass(frozen=True)
class Experts:
    """p(z | s) = Σₖ gateₖ(s) N(z; interceptₖ + slopeₖ s, covarianceₖ)."""

    gates: Mixture
    slopes: Array
    noise: Mixture

    @classmethod
    def from_joint(cls, joint: Mixture, width: int, size: float) -> "Experts":
        """Condition a mixture over (s, z), fitted to `size` effective points, on s.

        Each expert's covariance grows by the error of its own fit, as a predictive one does.
        """
        given, cross = joint.covariances[:, :width, :width], joint.covariances[:, :width, width:]
        slopes = np.linalg.solve(given, cross).mT
        covariances = joint.covariances[:, width:, width:] - slopes @ cross
        counts = joint.shares * size
        spare = np.maximum(counts - joint.means.shape[1] - 2, counts / 3)
        covariances *= np.minimum((counts + width + 1) / spare, 9.0)[:, None, None]
        centres = joint.means[:, :width]
        intercepts = joint.means[:, width:] - (slopes @ centres[:, :, None])[:, :, 0]
        noise = Mixture(joint.shares, intercepts, (covariances + covariances.mT) / 2)
        return cls(Mixture(joint.shares, centres, given), slopes, noise)

    def _log_gates(self, summaries: Array) -> Array:
        terms = self.gates.log_terms(summaries)
        return terms - log_sum(terms)

    def _means(self, summaries: Array) -> Array:
        return self.noise.means[:, :, None] + self.slopes @ summaries.T

    def log_density(self, z: Array, summaries: Array) -> Array:
        whiten = np.linalg.inv(np.linalg.cholesky(self.noise.covariances))
        white = whiten @ (z.T - self._means(summaries))
        constant = np.log(np.diagonal(whiten, axis1=1, axis2=2)).sum(axis=1)
        terms = constant[:, None] - 0.5 * np.einsum("kdn,kdn->kn", white, white)
        return log_sum(self._log_gates(summaries) + terms) - 0.5 * z.shape[1] * LOG_2PI

    def margins(self, summaries: Array) -> tuple[Array, Array, Array]:
        """Weights (k, n), and means and sds that broadcast to (k, d, n)."""
        sds = np.sqrt(np.diagonal(self.noise.covariances, axis1=1, axis2=2))
        return np.exp(self._log_gates(summaries)), self._means(summaries), sds[:, :, None]

    def at(self, summary: Array) -> Mixture:
        weights = np.exp(self._log_gates(summary[None])[:, 0])
        return Mixture(weights, self._means(summary[None])[:, :, 0], self.noise.covariances)
