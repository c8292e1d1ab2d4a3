"""The summaries that the series models share, so that `lf.choose` can compare them.

Log periodogram bands alone are many, strongly related and noisy where a band is narrow. So the
spectrum is described by the power law that fits it best, which is nearly sufficient for the memory
parameter, and by what that law leaves over: short memory, and a few wide bands at low frequencies.
"""

import numpy as np
from scipy import fft

from likefree.arrays import Array
from likefree.summaries import band_edges, moments

FINE_BANDS = 80
LOW_BANDS = 4
LEAST_LAGS = 3
NEWTON_STEPS = 3


class SeriesSummary:
    """Summarises series of length `n` on the last axis; `order` is p + q of an ARMA part."""

    def __init__(self, n: int, order: int = 0) -> None:
        # The cosine transform's n − 1 frequencies are πj/n. It leaks far less than the Fourier
        # transform from a steep spectrum, since it mirrors the series and makes no jump.
        self.edges = band_edges(2 * (n - 1), min(FINE_BANDS, n - 1))
        self.counts = np.diff(self.edges)
        angles = np.pi * np.arange(n) / n
        slopes = 2 * np.log(2 * np.sin(angles[1:] / 2))
        self.slopes = self._sums(np.append(0, slopes - slopes.mean())) / self.counts
        lags = range(1, max(LEAST_LAGS, order) + 1)
        self.waves = np.stack([self._sums(np.cos(k * angles)) / self.counts for k in lags], axis=1)
        # The lowest quarter of the frequencies. Its first band would be too narrow to stand alone.
        upper_edges = band_edges(2 * (n // 4), LOW_BANDS + 1)[2:]
        band = np.searchsorted(upper_edges, self.edges[:-1], side="right")
        members = band[:, None] == np.arange(LOW_BANDS)
        self.low_bands = members * (n - 1) / (self.counts @ members)
        self.dependence_names = [
            "spectral slope",
            *(f"residual correlation at lag {k}" for k in lags),
            *(f"residual power in low band {b + 1}" for b in range(LOW_BANDS)),
        ]
        self.names = [*self.dependence_names, "log innovation sd", "mean", "skewness", "kurtosis"]

    def __call__(self, series: Array) -> Array:
        mean, spread, skewness, kurtosis = np.moveaxis(moments(series), -1, 0)
        n = np.shape(series)[-1]
        with np.errstate(all="ignore"):  # A constant series gives NaN, and counts as a failure.
            dependence, variance = self._spectrum((series - mean[..., None]) / spread[..., None])
            marginal = [
                np.log(spread * np.sqrt(variance)),
                mean,
                # In white noise's standard errors, compressed so that a misfit of shape shows in
                # the check without swamping the spectrum in the fit.
                np.arcsinh(skewness * np.sqrt(n / 6)),
                np.arcsinh(np.log(kurtosis / 3) * np.sqrt(3 * n / 8)),
            ]
        return np.concatenate([dependence, np.stack(marginal, axis=-1)], axis=-1)

    def dependence(self, series: Array) -> Array:
        """The summaries that describe the shape of the spectrum."""
        with np.errstate(all="ignore"):
            return self._spectrum(series)[0]

    def innovation_sd(self, series: Array) -> Array:
        return np.exp(self(series)[..., len(self.dependence_names)])

    def _spectrum(self, series: Array) -> tuple[Array, Array]:
        """Whittle's fit of σ² |2 sin(ω/2)|⁻²ᵈ: d with the residual summaries, and σ²."""
        power = self._sums(fft.dct(series, norm="ortho") ** 2)
        # Start from the log-periodogram regression; the floor is for spectra with exact zeros.
        levels = np.log(power / self.counts + 1e-20)
        d = -levels @ (self.counts * self.slopes) / (self.counts @ self.slopes**2)
        for _ in range(NEWTON_STEPS):
            shares = self._whiten(power, d)[0]
            gradient = shares @ self.slopes
            curvature = shares @ self.slopes**2 - gradient**2
            d = d - np.clip(gradient / (curvature + 1e-9), -0.3, 0.3)
        shares, total = self._whiten(power, d)
        residuals = np.arctanh(shares @ self.waves), np.log(shares @ self.low_bands + 1e-20)
        return np.concatenate([d[..., None], *residuals], axis=-1), total / self.counts.sum()

    def _whiten(self, power: Array, d: Array) -> tuple[Array, Array]:
        whitened = power * np.exp(d[..., None] * self.slopes)
        total = whitened.sum(axis=-1)
        return whitened / total[..., None], total

    def _sums(self, values: Array) -> Array:
        return np.add.reduceat(values, self.edges[:-1], axis=-1)
