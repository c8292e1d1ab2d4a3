"""A few numbers that hold what a periodogram says about a long-memory model.

Log periodogram bands are many, strongly related and noisy where a band is narrow. So they are
reduced to the power law σ² |2 sin(ω/2)|⁻²ᵈ that fits them best by Whittle's likelihood, which is
nearly sufficient for the memory parameter, and to what that law leaves over.
"""

import numpy as np
from scipy import fft

from likefree.arrays import Array
from likefree.summaries import band_edges

FINE_BANDS = 80
NEWTON_STEPS = 3
_FLOOR = 1e-20  # Keeps the logarithms of a spectrum with exact zeros finite.


class Spectrum:
    """Summarises rows of length `n` by d, `lags` residual correlations and `low_bands` bands.

    The bands split the lowest quarter of the frequencies, where AR roots near 1 mimic long memory.
    """

    def __init__(self, n: int, lags: int, low_bands: int = 0) -> None:
        # The cosine transform's n − 1 frequencies are πj/n. It leaks far less than the Fourier
        # transform from a steep spectrum, since it mirrors the series and makes no jump.
        self._edges = band_edges(2 * (n - 1), min(FINE_BANDS, n - 1))
        self._counts = np.diff(self._edges)
        angles = np.pi * np.arange(n) / n
        slopes = 2 * np.log(2 * np.sin(angles[1:] / 2))
        self._slopes = self._sums(np.append(0, slopes - slopes.mean())) / self._counts
        waves = np.cos(np.outer(np.arange(1, lags + 1), angles))
        self._waves = (self._sums(waves) / self._counts).T
        # The lowest of geometric bands is too narrow to stand alone, and joins the next.
        upper_edges = band_edges(2 * (n // 4), low_bands + 1)[2:]
        band = np.searchsorted(upper_edges, self._edges[:-1], side="right")
        members = band[:, None] == np.arange(low_bands)
        self._low_bands = members * (n - 1) / (self._counts @ members)
        self.names = [
            "spectral slope",
            *(f"residual correlation at lag {k + 1}" for k in range(lags)),
            *(f"residual power in low band {b + 1}" for b in range(low_bands)),
        ]

    @np.errstate(all="ignore")  # A constant series gives NaN, and counts as a failure.
    def __call__(self, series: Array) -> tuple[Array, Array]:
        """The summaries of the spectrum's shape, and log σ, for each row."""
        coefficients = fft.dct(series, norm="ortho")
        power = self._sums(np.square(coefficients, out=coefficients))
        variance = power.sum(axis=1) / self._counts.sum()
        power /= variance[:, None]
        # The log-periodogram regression starts Newton's method.
        weights = self._counts * self._slopes
        d = -np.log(power / self._counts + _FLOOR) @ weights / (weights @ self._slopes)
        for _ in range(NEWTON_STEPS):
            shares = self._whitened(power, d)[0]
            gradient = shares @ self._slopes
            curvature = shares @ self._slopes**2 - gradient**2
            d -= np.clip(gradient / (curvature + 1e-9), -0.3, 0.3)
        shares, level = self._whitened(power, d)
        residuals = np.arctanh(shares @ self._waves), np.log(shares @ self._low_bands + _FLOOR)
        return np.column_stack([d, *residuals]), np.log(level * variance) / 2

    def _whitened(self, power: Array, d: Array) -> tuple[Array, Array]:
        """Each band's share of the power once the law is divided out, and the mean power."""
        whitened = power * np.exp(np.outer(d, self._slopes))
        total = whitened.sum(axis=1)
        return whitened / total[:, None], total / self._counts.sum()

    def _sums(self, values: Array) -> Array:
        return np.add.reduceat(values, self._edges[:-1], axis=-1)
