"""Series whose next value has a known density given the past."""

import numpy as np
from numba import njit
from scipy import stats

from benchmarks.suite.problem import Problem, between, each_draw, normal_terms


@njit(cache=True)
def threshold_path(noise, below, above, threshold):
    x = np.zeros(len(noise) + 1)
    for t in range(len(noise)):
        x[t + 1] = (below if x[t] < threshold else above) * x[t] + noise[t]
    return x[1:]


def threshold_terms(x, below, above, sigma):
    last = np.append(0, x[:-1])
    return normal_terms(x, np.where(last < 0, below, above) * last, sigma)


THRESHOLD_AUTOREGRESSION = Problem(
    "threshold_ar",
    "series",
    {"below": between(-1, 1), "above": between(-1, 1), "sigma": between(0.1, 3)},
    lambda rng, below, above, sigma: threshold_path(rng.normal(0, sigma, 400), below, above, 0.0),
    {"below": -0.5, "above": 0.7, "sigma": 1.0},
    threshold_terms,
)


@njit(cache=True)
def ricker_path(noise, growth, capacity):
    x = np.ones(len(noise) + 1)
    for t in range(len(noise)):
        x[t + 1] = x[t] * np.exp(growth * (1 - x[t] / capacity) + noise[t])
    return x[1:]


def ricker_terms(x, growth, capacity, sigma):
    last = np.append(1, x[:-1])
    return normal_terms(np.log(x / last), growth * (1 - last / capacity), sigma)


RICKER = Problem(
    "ricker",
    "series",
    {"growth": between(0.5, 3.5), "capacity": between(1, 20), "sigma": between(0.02, 0.6)},
    lambda rng, growth, capacity, sigma: ricker_path(rng.normal(0, sigma, 200), growth, capacity),
    {"growth": 2.8, "capacity": 8.0, "sigma": 0.2},
    ricker_terms,
)


@njit(cache=True)
def count_series(rng, base, reaction, memory):
    counts, rate = np.empty(300, np.int64), base / (1 - reaction - memory)
    for t in range(300):
        counts[t] = rng.poisson(rate)
        rate = base + reaction * counts[t] + memory * rate
    return counts


@njit(cache=True)
def count_series_loglikelihood(counts, base, reaction, memory):
    total, rate = 0.0, base / (1 - reaction - memory)
    for count in counts:
        total += count * np.log(rate) - rate
        rate = base + reaction * count + memory * rate
    return total


POISSON_AUTOREGRESSION = Problem(
    "poisson_ar",
    "series",
    {"base": between(0.1, 5), "reaction": between(0, 1), "memory": between(0, 1)},
    count_series,
    {"base": 1.0, "reaction": 0.4, "memory": 0.35},
    lambda x, base, reaction, memory: each_draw(
        count_series_loglikelihood, x, base, reaction, memory
    ),
    where=lambda reaction, memory: reaction + memory < 0.99,
)


@njit(cache=True)
def garch_path(noise, omega, alpha, beta):
    x, variance = np.empty(len(noise)), omega / (1 - alpha - beta)
    for t in range(len(noise)):
        x[t] = np.sqrt(variance) * noise[t]
        variance = omega + alpha * x[t] ** 2 + beta * variance
    return x


@njit(cache=True)
def garch_loglikelihood(x, omega, alpha, beta):
    total, variance = 0.0, omega / (1 - alpha - beta)
    for value in x:
        total -= (value**2 / variance + np.log(variance)) / 2
        variance = omega + alpha * value**2 + beta * variance
    return total


GARCH = Problem(
    "garch",
    "series",
    {"omega": between(0, 1), "alpha": between(0, 0.5), "beta": between(0, 1)},
    lambda rng, omega, alpha, beta: garch_path(rng.standard_normal(1000), omega, alpha, beta),
    {"omega": 0.1, "alpha": 0.1, "beta": 0.85},
    lambda x, omega, alpha, beta: each_draw(garch_loglikelihood, x, omega, alpha, beta),
    where=lambda alpha, beta: alpha + beta < 1,
)


def fractional_covariances(hurst, count):
    powers = np.abs(np.arange(-1.0, count + 1)) ** (2 * hurst)
    return np.diff(powers, 2) / 2


def fractional_noise(rng, hurst, mu, sigma):
    """512 values, by embedding the covariance matrix in a circulant one."""
    spectrum = np.fft.hfft(fractional_covariances(hurst, 513))[:513]
    noise = np.fft.rfft(rng.standard_normal(1024))
    return mu + sigma * np.fft.irfft(np.sqrt(spectrum) * noise)[:512]


@njit(cache=True, fastmath=True)
def stationary_loglikelihood(x, covariances):
    """Of a centred Gaussian series, by the Durbin–Levinson recursion."""
    n = len(x)
    # The coefficients are kept in both orders, so that every loop runs forwards.
    forward, backward = np.zeros(n), np.zeros(n)
    variance = covariances[0]
    total = x[0] ** 2 / variance + np.log(variance)
    for t in range(1, n):
        ahead, behind = forward[: t - 1], backward[n - t + 1 :]
        partial = (covariances[t] - behind @ covariances[1:t]) / variance
        for j in range(t - 1):
            ahead[j], behind[j] = ahead[j] - partial * behind[j], behind[j] - partial * ahead[j]
        forward[t - 1] = backward[n - t] = partial
        variance *= 1 - partial**2
        total += (x[t] - backward[n - t :] @ x[:t]) ** 2 / variance + np.log(variance)
    return -total / 2


def fractional_loglikelihood(x, hurst, mu, sigma):
    return stationary_loglikelihood(x - mu, sigma**2 * fractional_covariances(hurst, len(x)))


FRACTIONAL_NOISE = Problem(
    "fractional_noise",
    "series",
    {"hurst": between(0.05, 0.95), "mu": stats.norm(0, 3), "sigma": between(0.2, 5)},
    fractional_noise,
    {"hurst": 0.78, "mu": 1.0, "sigma": 2.0},
    lambda x, hurst, mu, sigma: each_draw(fractional_loglikelihood, x, hurst, mu, sigma),
)

LAGS = 200


@njit(cache=True)
def figarch_weights(d):
    """The coefficients of 1 − (1 − L)^d, from the longest lag to the shortest."""
    weights = np.full(LAGS, d)
    for lag in range(2, LAGS + 1):
        weights[-lag] = weights[1 - lag] * (lag - 1 - d) / lag
    return weights


@njit(cache=True)
def figarch_path(noise, omega, d):
    weights, squares = figarch_weights(d), np.ones(LAGS + len(noise))
    for t in range(len(noise)):
        squares[LAGS + t] = (omega + weights @ squares[t : t + LAGS]) * noise[t] ** 2
    return np.sign(noise) * np.sqrt(squares[LAGS:])


def figarch_terms(x, omega, d):
    past = np.lib.stride_tricks.sliding_window_view(np.append(np.ones(LAGS), x[:-1] ** 2), LAGS)
    variances = omega + np.array([figarch_weights(one) for one in d[:, 0]]) @ past.T.copy()
    return normal_terms(x, 0, np.sqrt(variances))


FIGARCH = Problem(
    "figarch",
    "series",
    {"omega": between(0.01, 1), "d": between(0.05, 0.9)},
    lambda rng, omega, d: figarch_path(rng.standard_normal(1000), omega, d),
    {"omega": 0.15, "d": 0.4},
    figarch_terms,
)


def two_series(rng, memory, coupling, sigma):
    """One series after the other in a flat vector. The second follows the first, a step behind."""
    first, noise = rng.normal(0, sigma, (2, 100))
    first = threshold_path(first, memory, memory, 0.0)
    return np.concatenate([first, coupling * np.append(0, first[:-1]) + noise])


def two_series_terms(x, memory, coupling, sigma):
    first, second = np.split(x, 2)
    last = np.append(0, first[:-1])
    return normal_terms(first, memory * last, sigma) + normal_terms(second, coupling * last, sigma)


STACKED_SERIES = Problem(
    "stacked_series",
    "series",
    {"memory": between(-0.9, 0.9), "coupling": between(-1, 1), "sigma": between(0.2, 3)},
    two_series,
    {"memory": 0.6, "coupling": -0.4, "sigma": 1},
    two_series_terms,
)
