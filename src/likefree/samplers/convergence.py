"""Diagnostics of Markov chains (Vehtari, Gelman, Simpson, Carpenter and Bürkner, 2021)."""

import numpy as np
from scipy.special import ndtri

from likefree.arrays import Array


def rhat_and_ess(draws: Array) -> tuple[float, float]:
    """Rank-normalised split R-hat and effective sample size of `draws` (chains, steps)."""
    length = draws.shape[1] // 2
    if length < 2:
        return np.inf, 1.0
    halves = _normal_scores(np.concatenate([draws[:, :length], draws[:, -length:]]))
    means = halves.mean(axis=1, keepdims=True)
    spectra = np.square(np.abs(np.fft.rfft(halves - means, 2 * length))).mean(axis=0)
    autocovariances = np.fft.irfft(spectra)[:length] / length
    within = autocovariances[0] * length / (length - 1)
    total = autocovariances[0] + means.var(ddof=1)
    if total < 1e-20:
        return 1.0, float(halves.size)  # Every chain holds one and the same value.
    correlations = 1 - (within - autocovariances) / total
    correlations[0] = 1
    # Geyer's sum: pairs of lags, kept positive and decreasing.
    pairs = correlations[: length - length % 2].reshape(-1, 2).sum(axis=1)
    time = 2 * np.maximum(np.minimum.accumulate(pairs), 0).sum() - 1
    rhat = np.sqrt(total / within) if within > 1e-20 else np.inf
    return float(rhat), float(halves.size / max(time, 1))


def _normal_scores(draws: Array) -> Array:
    _, which, counts = np.unique(draws, return_inverse=True, return_counts=True)
    midranks = np.cumsum(counts) - counts / 2
    return np.asarray(ndtri(midranks / draws.size)[which].reshape(draws.shape))
