import tracemalloc
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, signal, special, stats

import likefree as lf
from likefree.stats import long_memory_gaussian
from likefree.stats.long_memory_gaussian import embed, fgn_covariances, fractional_covariances
from likefree.stats.long_memory_rosenblatt import split_noise

FILTERS = [
    (0.3, [], []),
    (0.49, [0.5], [0.4]),
    (-0.45, [0.999], []),
    (0.45, [-0.99], [0.0, -0.5]),
    (0.2, [1.8, -0.81], []),
    (0.0, [1.0, -0.98], [1.0]),
]


def errors(draws, expected):
    """How many Monte Carlo standard errors the worst column's mean is from `expected`."""
    return np.max(np.abs(draws.mean(axis=0) - expected) / stats.sem(draws, axis=0))


def covariance_errors(series, autocovariance):
    """The same for the products of the first, a middle and the last value with every value."""
    expected = linalg.toeplitz(autocovariance)
    times = (0, series.shape[1] // 2, -1)
    return max(errors(series * series[:, [t]], expected[t]) for t in times)


def arfima_autocovariance(d, ar, ma, n, terms=50_000):
    """Fractional noise's autocovariance, convolved with that of the filter's response."""
    response = signal.lfilter([1, *ma], [1, *(-a for a in ar)], signal.unit_impulse(terms))
    k = np.abs(np.arange(1 - terms, terms + n - 1))
    fractional = special.gamma(1 - 2 * d) * special.rgamma(1 - d) * special.rgamma(d)
    fractional = fractional * special.poch(k + 1 - d, 2 * d - 1) if d else 1.0 * (k == 0)
    return signal.fftconvolve(fractional, signal.fftconvolve(response, response[::-1]), "valid")


def implied_autocovariance(eigenvalues, level, n):
    m = eigenvalues.shape[1]
    waves = np.cos(np.outer(np.pi * (np.arange(m) + 0.5) / m, np.arange(n)))
    return (np.abs(eigenvalues) @ waves / eigenvalues.shape[1] + level)[0]


@pytest.mark.parametrize("H", ["0.01", "0.3", "0.7", "0.99"])
def test_fgn_autocovariance_is_accurate_at_distant_lags(H):
    lags, power = [1, 2, 63, 64, 65, 10**5], 2 * Decimal(H)
    exact = [((k + 1) ** power - 2 * k**power + (k - 1) ** power) / 2 for k in lags]
    computed = lf.stats.fgn_autocovariance(float(H), 10**5)[lags]
    assert_allclose(computed, np.array(exact, float), rtol=1e-9)


@given(st.floats(0, 1), st.integers(1, 300), st.integers(1, 9))
def test_every_embedding_gives_back_its_autocovariance(H, m, substeps):
    H = np.array([H])
    for covariances in (
        fgn_covariances(H, m),
        fractional_covariances(0.999 * H - 0.5, m),
        split_noise((1 + H) / 2, m, substeps, m * substeps)[2],
    ):
        assert_allclose(implied_autocovariance(*embed(covariances), m), covariances[0, :m], 0, 1e-9)


def test_eigenvalues_stay_positive_in_a_very_long_series():
    assert embed(fgn_covariances(np.array([0.01, 0.99]), 10**6))[0].min() > 0


def test_each_row_of_fgn_has_its_own_autocovariance():
    H = [0.05, 0.5, 0.8, 0.99]
    series = lf.stats.fgn(H, 75, size=(6000, 4), rng=1)
    for column, autocovariance in enumerate(lf.stats.fgn_autocovariance(H, 74)):
        assert covariance_errors(series[:, column], autocovariance) < 4.5
    assert covariance_errors(series[:, 2], lf.stats.fgn_autocovariance(0.85, 74)) > 6


def test_whitened_fgn_is_standard_normal():
    factor = linalg.cholesky(linalg.toeplitz(lf.stats.fgn_autocovariance(0.99, 99)), lower=True)
    white = linalg.solve_triangular(factor, lf.stats.fgn(0.99, 100, size=1000, rng=2).T, lower=True)
    assert stats.kstest(white.ravel(), "norm").pvalue > 0.01
    assert stats.kstest((white**2).sum(axis=0), "chi2", args=(100,)).pvalue > 0.01


@pytest.mark.parametrize(("d", "ar", "ma"), FILTERS)
def test_arfima_embeds_its_exact_autocovariance(d, ar, ma, monkeypatch):
    monkeypatch.setattr(
        long_memory_gaussian, "synthesise", lambda *given: implied_autocovariance(*given[:3])
    )
    exact = arfima_autocovariance(d, ar, ma, 40)
    assert_allclose(lf.stats.arfima(d, 40, ar=ar, ma=ma), exact, atol=1e-9 * exact[0])


def test_each_row_of_arfima_has_its_own_filter():
    d, ar, ma = [0.4, -0.3, 0.1], [[0.2], [0.95], [-0.7]], [[0.5], [0.0], [-0.3]]
    series = lf.stats.arfima(d, 30, ar=ar, ma=ma, size=(4000, 3), rng=3)
    for column, row in enumerate(zip(d, ar, ma, strict=True)):
        assert covariance_errors(series[:, column], arfima_autocovariance(*row, 30)) < 4.5
    assert covariance_errors(series[:, 0], arfima_autocovariance(0.4, [0.2], [-0.5], 30)) > 6


@pytest.mark.parametrize("D", [0.1, 0.45])
def test_the_sum_has_its_exact_cumulants(D):
    draws = lf.stats.rosenblatt_sum(D, 50, size=(50, 2000), rng=4)
    estimates = np.stack([stats.kstat(draws, k, axis=1) for k in range(1, 5)], axis=1)
    assert errors(estimates, lf.stats.rosenblatt_sum_cumulants(D, 50)) < 4
    assert errors(estimates, lf.stats.rosenblatt_sum_cumulants(0.3, 50)) > 6


def test_the_variance_of_the_sum_is_twice_the_squared_covariances():
    matrix = linalg.toeplitz(lf.stats.fgn_autocovariance(0.85, 99))
    assert lf.stats.rosenblatt_sum_variance(0.3, 100) == pytest.approx(2 * np.sum(matrix**2))


@pytest.mark.parametrize(("D", "gap"), [(0.1, 0.001), (0.2, 0.02), (0.3, 0.2), (0.4, 1.2)])
def test_the_cumulants_of_the_sum_approach_the_limit(D, gap):
    limit = np.array(lf.stats.rosenblatt.stats(D, moments="sk"))
    gaps = [np.abs(lf.stats.rosenblatt_sum_cumulants(D, n)[2:] - limit) for n in (10, 100, 1000)]
    assert (np.diff(gaps, axis=0) < 0).all()
    assert gaps[-1][0] < gap


@pytest.mark.parametrize("H", [0.5, 0.6, 0.8, 0.99])
def test_rosenblatt_noise_has_the_covariance_of_fgn_and_a_rosenblatt_marginal(H):
    series = lf.stats.rosenblatt_noise(H, 10, size=20_000, rng=5)
    assert covariance_errors(series, lf.stats.fgn_autocovariance(H, 9)) < 4.5
    assert stats.kstest(series[:, 3], lf.stats.rosenblatt(1 - H).cdf).statistic < 0.015
    assert stats.kstest(series[:, 3], lf.stats.rosenblatt(0.3).cdf).statistic > 0.03


@pytest.mark.parametrize("H", [0.7, 0.8])
def test_rosenblatt_noise_has_a_rosenblatt_left_tail(H):
    """With Gaussian detail, this spacing is 11% to 13% too long. Its standard error is 1.3%."""
    steps, levels = lf.stats.rosenblatt_noise(H, 2, size=20_000, rng=5), [0.003, 0.08]
    exact = np.diff(lf.stats.rosenblatt(1 - H).ppf(levels))
    assert np.diff(np.quantile(steps, levels)) == pytest.approx(exact, rel=0.05)


def test_a_path_starts_at_zero_and_is_self_similar():
    paths = lf.stats.rosenblatt_process([0.6, 0.9], 8, size=(10_000, 2), rng=6)
    assert not paths[..., 0].any()
    assert errors(paths[..., 1:] ** 2, (np.arange(1, 9) / 8) ** np.array([[1.2], [1.8]])) < 4
    assert stats.kstest(paths[:, 0, -1], lf.stats.rosenblatt(0.4).cdf).pvalue > 0.01


@pytest.mark.parametrize(
    ("name", "value"), [("fgn", 0), ("fgn", 1), ("arfima", -0.5), ("rosenblatt_noise", 1)]
)
@pytest.mark.parametrize("n", [1, 2, 67])
def test_shapes_and_seeds_at_the_ends_of_the_range(name, value, n):
    simulate = getattr(lf.stats, name)
    assert simulate(value, n).shape == (n,)
    batch = simulate(np.full((2, 3), value), n, rng=7)
    assert batch.shape == (2, 3, n)
    assert np.isfinite(batch).all()
    assert_array_equal(batch, simulate(value, n, size=(2, 3), rng=7))


def test_memory_follows_the_result():
    tracemalloc.start()
    lf.stats.rosenblatt_sum(0.3, 1000, size=3000, rng=8)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.2 * 8 * 1000 * 3000


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lf.stats.fgn(1.2, 10), "H must lie between 0 and 1, not 1.2"),
        (lambda: lf.stats.fgn([0.5, np.nan], 10), "position 1"),
        (lambda: lf.stats.fgn(0.5, 0), "n must be"),
        (lambda: lf.stats.fgn(0.5, 10**15), "memory"),
        (lambda: lf.stats.fgn([0.5, 0.6], 10, size=3), "shapes"),
        (lambda: lf.stats.fgn([0.5, 0.6], 10, size=1), "do not fit"),
        (lambda: lf.stats.arfima(0.5, 10), "below 0.5"),
        (lambda: lf.stats.arfima(0.1, 10, ar=[0.5, 0.6]), "not stationary"),
        (lambda: lf.stats.arfima(0.1, 10, ar=1 - 1e-13), "from the unit circle"),
        (lambda: lf.stats.rosenblatt_noise(0.3, 10), "between 0.5 and 1"),
        (lambda: lf.stats.rosenblatt_sum_cumulants(0.3, 10**5), "limited"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(lf.InputError, match=message):
        call()
