"""Distances between summaries."""

from dataclasses import dataclass

import numpy as np

from likefree.arrays import Array, norm
from likefree.errors import InputError
from likefree.learning import Whitening, robust_scales

NAMES = ("scaled", "euclidean", "manhattan", "mahalanobis")

_NUMBERS_IN_CACHE = 2**16


@dataclass(frozen=True)
class Norm:
    """‖(summaries − target) / scales · rotation‖, in the 1-norm or the 2-norm."""

    target: Array
    scales: Array
    rotation: Array | None = None
    order: int = 2

    def __call__(self, summaries: Array) -> Array:
        if len(self.target) == 1 and self.rotation is None:
            gaps = summaries[:, 0] - self.target
            gaps *= 1 / self.scales
            return np.abs(gaps, out=gaps)
        distances = np.empty(len(summaries))
        step = _NUMBERS_IN_CACHE // len(self.target) + 1
        for start in range(0, len(summaries), step):
            # Transposed, so that NumPy's inner loops run along the long axis.
            gaps = np.subtract(summaries[start : start + step].T, self.target[:, None], order="C")
            gaps *= 1 / self.scales[:, None]
            if self.rotation is not None:
                gaps = self.rotation.T @ gaps
            out = distances[start : start + step]
            if self.order == 1 or len(gaps) == 1:
                np.abs(gaps, out=gaps).sum(axis=0, out=out)
            else:
                out[:] = norm(gaps.T)
        return distances

    @property
    def log_unit(self) -> float:
        """The mean logarithm of the length that counts as 1, over all directions."""
        stretch = 1 if self.rotation is None else np.linalg.svdvals(self.rotation)
        return float(np.log(self.scales).mean() - np.log(stretch).mean())


def fit_norm(name: str, summaries: Array, target: Array) -> Norm:
    """The named distance to `target`, with any scales taken from `summaries`."""
    if name in ("euclidean", "manhattan"):
        return Norm(target, np.ones(len(target)), order=1 if name == "manhattan" else 2)
    scales = robust_scales(summaries, target)
    if name == "scaled":
        return Norm(target, scales)
    if len(summaries) <= len(target):
        raise InputError(
            f"the Mahalanobis distance of {len(target)} summaries needs more than "
            f"{len(summaries)} simulations at a time"
        )
    rotation = Whitening.of_standardised(summaries / scales).matrix
    rotation *= np.sqrt(1 - 1 / len(summaries))  # For the unbiased covariance.
    return Norm(target, scales, rotation if rotation.size else None)
