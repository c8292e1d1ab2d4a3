import pickle
import warnings

import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, stats

import likefree as lf
from likefree.models.series_summary import Spectrum, fractional_spectra

SERIES = 5 + 2 * lf.stats.fgn(0.8, 300, rng=1)
MODELS = [
    ("fgn", {}),
    ("fgn", {"marginal": "empirical"}),
    ("fgn", {"H": 0.7, "scale": 2}),
    ("rosenblatt_noise", {}),
    ("arfima", {}),
    ("arfima", {"order": (2, 1)}),
    ("arfima", {"order": (1, 1), "d": 0, "ar": stats.uniform(0, 1), "ma": 0.3}),
    ("arfima", {"order": (0, 2), "marginal": "empirical"}),
]


def fit(model, series, simulations=8000):
    return lf.infer(model, series, simulations=simulations, rng=1, workers=1)


def exact_posterior(series):
    """The mean and sd of H in fGn, with flat priors on H, loc and log scale."""
    grid, n, logs = np.linspace(0.01, 0.99, 99), len(series), []
    for covariances in lf.stats.fgn_autocovariance(grid, n - 1):
        factor = linalg.cholesky(linalg.toeplitz(covariances), lower=True)
        x, ones = linalg.solve_triangular(factor, np.c_[series, np.ones(n)], lower=True).T
        squares = x @ x - (x @ ones) ** 2 / (ones @ ones)
        determinants = np.log(np.diag(factor)).sum() + np.log(ones @ ones) / 2
        logs.append(-determinants - (n - 1) / 2 * np.log(squares))
    weights = np.exp(logs - np.max(logs))
    mean = np.average(grid, weights=weights)
    return mean, np.average((grid - mean) ** 2, weights=weights) ** 0.5


@pytest.mark.parametrize(("name", "options"), MODELS)
def test_direct_summaries_are_those_of_the_simulated_series(name, options):
    model = getattr(lf.models, name)(SERIES.round(), **options)
    draws = {**model.prior.sample(40, rng=2), **model.prior.layout.fixed}
    direct = model.direct(np.random.default_rng(3), **draws)
    series = model.simulator(np.random.default_rng(3), **draws)
    assert direct.shape == (40, len(model.summary_names))
    assert np.isfinite(direct).all()
    assert_allclose(direct, model.summary(series), atol=1e-9)
    assert_allclose(pickle.loads(pickle.dumps(model.summary))(series[0]), direct[0], atol=1e-9)


@pytest.mark.parametrize("H", [0.3, 0.8])
def test_fgn_agrees_with_the_exact_posterior(H):
    series = 100 + 7 * lf.stats.fgn(H, 300, rng=4)
    (mean, sd), posterior = exact_posterior(series), fit(lf.models.fgn(series), series)
    assert posterior.mean("H") == pytest.approx(mean, abs=0.4 * sd)
    assert posterior.std("H") == pytest.approx(sd, rel=0.2)


@pytest.mark.parametrize("d", [-0.3, 0.4])
def test_whittles_estimate_reaches_the_cramer_rao_bound(d):
    estimates = Spectrum(1000, fractional_spectra)(lf.stats.arfima(d, 1000, size=1000, rng=5))[0]
    assert np.sqrt(np.mean((estimates - d) ** 2)) < 1.1 * np.sqrt(6 / 1000) / np.pi


def test_the_estimate_beside_an_autoregression_is_not_misled_by_it():
    series = lf.stats.arfima(0.2, 1000, ar=[-0.5, -0.3], size=300, rng=11)
    shape = Spectrum(1000, fractional_spectra, 2, beside_ar=True)(series)[0]
    alone, *_, beside = np.sqrt(np.mean((shape - 0.2) ** 2, axis=0))
    assert beside < 0.05 < 0.2 < alone


def test_arfima_tells_short_memory_from_long():
    series = lf.stats.arfima(0.3, 1000, ar=-0.5, rng=6)
    posterior = fit(lf.models.arfima(series, order=(1, 0)), series)
    assert posterior.mean("H") == pytest.approx(0.8, abs=3 * posterior.std("H"))
    assert posterior.mean("ar[0]") == pytest.approx(-0.5, abs=3 * posterior.std("ar[0]"))
    assert posterior.std("H") < 0.04
    assert fit(lf.models.arfima(series), series).mean("H") < 0.65


def test_rosenblatt_noise_learns_from_the_shape():
    series = 3 + lf.stats.rosenblatt_noise(0.7, 500, rng=7)
    posterior = fit(lf.models.rosenblatt_noise(series), series)
    assert posterior.mean("H") == pytest.approx(0.7, abs=3 * posterior.std("H"))
    assert posterior.std("H") < 0.045


def test_an_empirical_marginal_sees_through_skew_and_ties():
    series = np.floor(np.exp(2 * lf.stats.fgn(0.85, 1000, rng=8)))
    posterior = fit(lf.models.fgn(series, marginal="empirical"), series)
    assert posterior.mean("H") == pytest.approx(0.85, abs=3 * posterior.std("H"))
    assert posterior.std("H") < 0.035
    assert fit(lf.models.fgn(series), series).mean("H") < 0.75


def test_an_empirical_marginal_only_reorders_the_data():
    model = lf.models.fgn(SERIES, marginal="empirical")
    simulated = model.simulator(np.random.default_rng(9), H=np.array([0.2, 0.9]))
    assert_array_equal(np.sort(simulated), np.sort([SERIES, SERIES]))
    assert_array_equal(model.summary(SERIES), model.summary(np.exp(SERIES)))


@given(st.floats(-30, 30), st.floats(-1e4, 1e4))
def test_the_spectrum_ignores_units(exponent, shift):
    spectrum, scale = Spectrum(300, fractional_spectra, 3, 3, beside_ar=True), 10**exponent
    (shape, log_sd), moved = spectrum(SERIES[None]), spectrum(scale * (SERIES[None] + shift))
    assert_allclose(moved[0], shape, atol=1e-8)
    assert_allclose(moved[1], log_sd + np.log(scale), atol=1e-8)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("name", "options"), MODELS)
@pytest.mark.parametrize("n", [32, 33, 500])
def test_odd_series_have_finite_summaries(name, options, n):
    t = np.arange(n)
    for series in (t, t % 2, t == 3, np.cos(np.pi * 5 * (t + 0.5) / n)):
        assert np.isfinite(getattr(lf.models, name)(series, **options).summary(series)).all()


def test_the_prior_is_stationary_and_invertible():
    prior = lf.models.arfima(SERIES, order=(3, 2)).prior
    draws = prior.sample(300, rng=10)
    for coefficients in (*-draws["ar"], *draws["ma"]):
        assert np.abs(np.roots([1, *coefficients])).max() < 1
    assert prior.marginal("d") is not None


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: lf.models.fgn(SERIES[:10]), "at least 32"),
        (lambda: lf.models.fgn(SERIES, marginal="t"), "empirical"),
        (lambda: lf.models.fgn(SERIES, marginal="empirical", loc=0), "no parameter 'loc'"),
        (lambda: lf.models.fgn(SERIES, H=stats.norm(0.5, 1)), "between 0 and 1"),
        (lambda: lf.models.rosenblatt_noise(SERIES, H=0.3), "between 0.5 and 1"),
        (lambda: lf.models.arfima(SERIES, order=(1, 0, 1)), "a pair"),
        (lambda: lf.models.arfima(SERIES, order=(99, 0)), "at most"),
        (lambda: lf.models.arfima(SERIES, ar=0.5), "give order"),
        (lambda: lf.models.arfima(SERIES, order=(2, 0), ar=0.5), "length 2"),
        (lambda: lf.models.arfima(SERIES, order=(1, 0), ar=1.0), "not stationary"),
        (lambda: lf.models.arfima(SERIES, d=0.5), "below 0.5"),
    ],
)
def test_bad_input_names_its_cause(build, message):
    with pytest.raises(lf.InputError, match=message):
        build()


@pytest.mark.parametrize(
    ("name", "exact", "within", "sd"),
    [("fgn", 0.838, 0.0125, (0.021, 0.030)), ("arfima", 0.904, 0.016, (0.025, 0.037))],
)
def test_the_nile_minima(reference_data, name, exact, within, sd):
    series = np.loadtxt(reference_data / "long-memory" / "NileMin.csv", skiprows=1)
    posterior = fit(getattr(lf.models, name)(series), series, 20_000)
    assert posterior.mean("H") == pytest.approx(exact, abs=within)
    assert sd[0] < posterior.std("H") < sd[1]


@pytest.mark.parametrize(
    ("file", "passes"), [("NileMin", True), ("videoVBR", False), ("ethernetTraffic", False)]
)
def test_the_check_of_fgn_on_real_series(reference_data, file, passes):
    series = np.loadtxt(reference_data / "long-memory" / f"{file}.csv", skiprows=1)
    with warnings.catch_warnings(action="ignore", category=lf.LikefreeWarning):
        check = lf.check(fit(lf.models.fgn(series), series, 3000), rng=1)
    assert check.passed == passes
    assert ("spectrum" in check.verdict) != passes


PRICES = 100 * np.exp(np.cumsum(np.random.default_rng(0).normal(0, 0.01, 500)))


def test_prices_are_told_to_take_differences():
    with pytest.warns(lf.LikefreeWarning) as caught:
        posterior = fit(lf.models.fgn(PRICES), PRICES, 1000)
    assert any("take differences" in str(warning.message) for warning in caught)
    verdict = lf.check(posterior, rng=1).verdict
    assert "take differences" in verdict
    assert "widen" not in verdict


@pytest.mark.filterwarnings("ignore::likefree.LikefreeWarning")
@pytest.mark.parametrize(("name", "options"), MODELS)
def test_only_a_series_that_wanders_is_told_so(name, options):
    def told(series):
        model = getattr(lf.models, name)(series, **options)
        return "take differences" in str(
            lf.rejection(model, series, simulations=50, rng=1).warnings
        )

    assert told(PRICES)
    assert not told(lf.stats.fgn(0.98, 500, rng=1))
    assert told(lf.stats.arfima(0, 500, ar=0.9, rng=1)) == ("order" not in options)
