"""Models with `noise=`: their draws, and `infer` with the likelihood that follows."""

import itertools
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import likefree as lf

TIMES = np.linspace(0, 4, 12)
ERRORS = np.linspace(1, 3, 12)
PRIOR = {"rate": stats.uniform(0.1, 1), "sigma": stats.uniform(0.1, 1)}


def decay(rng, rate):
    return 10 * np.exp(-np.multiply.outer(rate, TIMES))


def normal(output, sigma):
    return stats.norm(output, sigma)


NOISES = {
    "scalar": (normal, lambda output, sigma: sigma),
    "error bars": (lambda y, sigma: stats.norm(y, scale=sigma * ERRORS), lambda y, s: s * ERRORS),
    "indexed": (lambda y, sigma: stats.norm(y, sigma * y[3]), lambda y, s: s * y[:, 3:4]),
    "mixes rows": (
        lambda y, sigma: stats.norm(y, sigma * y.min()),
        lambda y, s: s * y.min(axis=1, keepdims=True),
    ),
    "branches": (lambda y, sigma: stats.norm(y, max(sigma, 0.5)), lambda y, s: np.maximum(s, 0.5)),
    "new style": (lambda y, sigma: stats.Normal(mu=y, sigma=sigma), lambda y, s: s),
}


def assert_standard_normal(table, sd):
    output = decay(None, table.theta[:, 0])
    z = (table.summaries - output) / sd(output, table.theta[:, 1:])
    assert stats.kstest(z.ravel(), "norm").pvalue > 1e-3
    assert stats.kstest((table.summaries - output).ravel(), "norm").pvalue < 1e-3


@pytest.mark.parametrize("name", NOISES)
def test_noise_written_for_one_draw_has_its_distribution(name):
    noise, sd = NOISES[name]
    assert_standard_normal(lf.simulate(lf.Model(decay, PRIOR, noise=noise), 150, rng=1), sd)


@pytest.mark.parametrize("noise", [normal, lambda y, sigma: stats.norm(y, sigma[:, None])])
@pytest.mark.parametrize("rows", [len(TIMES), 300])
def test_batched_noise_may_be_written_either_way(noise, rows):
    table = lf.simulate(lf.Model(decay, PRIOR, noise=noise, batched=True), rows, rng=1)
    assert_standard_normal(table, lambda output, sigma: sigma)


def test_distributions_are_made_for_many_rows_at_once():
    calls = []
    model = lf.Model(decay, PRIOR, noise=lambda y, sigma: calls.append(0) or normal(y, sigma))
    lf.simulate(model, 3000, rng=1)
    assert len(calls) < 300


def test_workers_change_nothing():
    model = lf.Model(decay, PRIOR, noise=lambda y, sigma: stats.poisson(y * 10**sigma))
    alone = lf.simulate(model, 200, rng=1)
    with ThreadPoolExecutor(3) as pool:
        shared = lf.simulate(model, 200, rng=1, workers=pool)
    np.testing.assert_array_equal(alone.summaries, shared.summaries)


@pytest.mark.filterwarnings("ignore::likefree.LikefreeWarning")
@pytest.mark.parametrize("batched", [False, True])
def test_failures_and_invalid_arguments_reject_only_their_own_rows(batched):
    def fragile(rng, rate):
        if np.any(rate > 1):
            raise OverflowError
        return decay(rng, rate)

    def noise(y, sigma):
        return stats.norm(y, sigma - 0.2)

    model = lf.Model(fragile, PRIOR, noise=noise, failures=OverflowError, batched=batched)
    table = lf.simulate(model, 100, rng=1)
    assert 8 < table.failures < 32
    assert (table.theta[:, 0] <= 1).all() and (table.theta[:, 1] >= 0.2).all()
    assert np.abs(table.summaries - decay(None, table.theta[:, 0])).max() < 4


@pytest.mark.parametrize(
    ("simulator", "noise", "message"),
    [
        (decay, lambda y: stats.norm(y), "neither the simulator nor noise takes .*sigma"),
        (decay, lambda y, sigma, tau: 0, "noise takes .* missing .*tau"),
        (decay, stats.norm(), "noise must be a function"),
        (decay, lambda y, sigma: y + sigma, "must return a SciPy distribution"),
        (lambda rng, rate: {"mass": rate}, normal, "has named parts"),
    ],
)
def test_mistakes_are_named(simulator, noise, message):
    with pytest.raises((lf.InputError, lf.SimulationError), match=message):
        lf.simulate(lf.Model(simulator, PRIOR, noise=noise), 5, rng=1)


# With a straight line, known noise and normal priors, the posterior is normal.
DESIGN = np.column_stack([np.ones(30), np.linspace(-1, 3, 30)])
SD = 0.01
DATA = np.random.default_rng(0).normal(DESIGN @ [0.5, -1], SD)


def line(rng, beta):
    return beta @ DESIGN.T


def line_model(simulator=line, noise=lambda y: stats.norm(y, SD), **options):
    return lf.Model(simulator, {"beta": stats.norm(np.zeros(2), 2)}, noise=noise, **options)


def assert_exact(posterior, data):
    rows = DESIGN[~np.isnan(data)]
    covariance = np.linalg.inv(rows.T @ rows / SD**2 + np.eye(2) / 4)
    mean, sd = covariance @ rows.T @ data[~np.isnan(data)] / SD**2, np.diag(covariance) ** 0.5
    error = 4 / np.sqrt(posterior.ess)
    assert error < 0.25
    assert (np.abs(posterior.mean("beta") - mean) < error * sd).all()
    assert (np.abs(posterior.std("beta") / sd - 1) < error).all()


@pytest.mark.parametrize("batched", [False, True])
def test_a_known_likelihood_leaves_missing_values_out(batched):
    data = np.where(np.arange(30) < 18, DATA, np.nan)
    posterior = lf.infer(line_model(batched=batched), data, simulations=2000, rng=1)
    assert not posterior.warnings and not posterior.outliers
    assert_exact(posterior, data)
    with pytest.raises(AssertionError):
        assert_exact(posterior, DATA)


def test_named_parts_dates_and_an_exact_forecast():
    def parts(rng, beta):
        return {"level": line(rng, beta), "rate": np.append(np.nan, np.full(29, beta[1]))}

    data = np.where(np.arange(30) < 20, DATA, np.nan)
    frame = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=30), "y": data})
    frame.loc[3, "y"], data[3] = 50.0, np.nan
    model = line_model(parts, lambda output: {"y": stats.norm(output["level"], SD)})
    with pytest.warns(lf.LikefreeWarning, match=r"Set aside y\[2024-01-04\]"):
        posterior = lf.infer(model, frame, simulations=2000, rng=1)
    assert posterior.outliers == {"y[2024-01-04]": 50.0}
    assert_exact(posterior, data)
    draws = posterior.impute(500, rng=1)
    kept = ~np.isnan(data)
    assert (draws["y"][:, kept] == data[kept]).all() and draws["y"][:, 3].max() < 50
    np.testing.assert_allclose(np.diff(draws["level"]), draws["rate"][:, 1:] * 4 / 29)
    errors = (draws["y"] - draws["level"])[:, 20:] / SD
    assert stats.kstest(errors.ravel(), "norm").pvalue > 1e-3


def test_two_narrow_modes_get_their_shares():
    model = lf.Model(
        lambda rng, a: a**2, {"a": stats.norm(0.3)}, noise=lambda y: stats.norm(y, 1e-4)
    )
    posterior = lf.infer(model, 1.0, simulations=3000, rng=1)
    share = 1 / (1 + np.exp(-0.6))
    assert posterior.mean(lambda a: a > 0) == pytest.approx(share, abs=2 / posterior.ess**0.5)
    assert posterior.std(lambda a: abs(a)) == pytest.approx(5e-5, rel=0.1)


def test_the_noise_has_parameters_of_its_own():
    def level(rng, mu):
        return np.full(12, mu)

    prior = {"mu": stats.uniform(-50, 100), "sigma": stats.loguniform(1e-3, 100)}
    data = np.random.default_rng(1).normal(3, 0.5, 12)
    model = lf.Model(level, prior, noise=normal)
    posterior = lf.infer(model, data, simulations=3000, interest="mu", rng=1)
    exact = stats.t(11, data.mean(), stats.sem(data))
    assert posterior.names == ("mu",)
    levels = exact.cdf(posterior.quantile("mu", [0.05, 0.5, 0.95]))
    np.testing.assert_allclose(levels, [0.05, 0.5, 0.95], atol=0.04)
    assert 0.8 < posterior.predict(300, rng=1).std() / data.std(ddof=1) < 1.4


@pytest.mark.filterwarnings("ignore::likefree.LikefreeWarning")
def test_bad_values_are_few_or_a_misfit_and_heavy_tails_keep_theirs():
    def fit(places, model=None, **options):
        data = DATA + np.isin(np.arange(30), places) * 0.3
        return lf.infer(model or line_model(batched=True), data, simulations=2000, rng=1, **options)

    assert list(fit([4, 29]).outliers) == ["[4]", "[29]"]
    assert not fit([4, 29], outliers="keep").outliers
    assert not fit([4, 29], line_model(noise=lambda y: stats.cauchy(y, SD), batched=True)).outliers
    many = fit(range(0, 30, 5))
    assert not many.outliers and "may not fit" in many.warnings[0]


def test_the_budget_workers_and_store_hold(tmp_path):
    calls = []
    model = line_model(lambda rng, beta: calls.append(0) or line(rng, beta))
    first = lf.infer(model, DATA, simulations=900, rng=1, store=tmp_path / "run.db")
    assert len(calls) <= first.simulations + 2 <= 902  # A list that changes is looked into.
    calls.clear()
    again = lf.infer(model, DATA, simulations=900, store=tmp_path / "run.db")
    assert len(calls) < 50
    with ThreadPoolExecutor(2) as pool:
        shared = lf.infer(model, DATA, simulations=900, rng=1, workers=pool)
    for other in (again, shared, lf.load(tmp_path / "run.db")):
        np.testing.assert_array_equal(other.weights, first.weights)


REPEATED = 9 + 3  # The trial, and the check that the simulator is the store's.


def counted_fit(store, simulations, data=DATA, stop=None, revised=False, **model):
    """The posterior and the number of calls. Ctrl-C comes at call number `stop`."""
    first = -stop if stop else 1
    calls = itertools.count(first)

    def simulator(rng, beta):
        if next(calls) == 0:
            raise KeyboardInterrupt
        return line(rng, beta)

    call = {"simulations": simulations, "rng": 1, "store": store, "revised": revised}
    return lf.infer(line_model(simulator, **model), data, **call), next(calls) - first


@pytest.mark.filterwarnings("ignore::likefree.LikefreeWarning")
def test_a_stored_run_grows_by_the_difference_and_keeps_what_it_set_aside(tmp_path):
    store, copy, bad = tmp_path / "run.db", tmp_path / "copy.db", np.arange(30) == 4
    data = DATA + 0.3 * bad
    small = counted_fit(store, 500, data)[0]
    shutil.copy(store, copy)
    grown, calls = counted_fit(store, 700, data)
    assert (calls, grown.simulations, [*grown.outliers]) == (200 + REPEATED, 700, ["[4]"])
    assert grown.ess > max(0.8 * counted_fit(None, 700, data)[0].ess, small.ess)
    assert_exact(grown, np.where(bad, np.nan, DATA))
    with pytest.raises(lf.Interrupted):
        counted_fit(copy, 700, data, stop=100)
    for place, budget, posterior, new in (
        (store, 500, small, 0),
        (store, 700, grown, 0),
        (copy, 700, grown, 200 - (100 - REPEATED)),
    ):
        again, calls = counted_fit(place, budget, data)
        assert calls == new + REPEATED
        np.testing.assert_array_equal(again.weights, posterior.weights)
    with pytest.raises(lf.StoreError, match="revised=True"):
        counted_fit(store, 1500)
    corrected = counted_fit(store, 1500, revised=True)[0]
    assert not corrected.outliers
    assert_exact(corrected, DATA)


def test_too_small_a_budget_says_so():
    with pytest.warns(lf.LikefreeWarning) as caught:
        lf.infer(line_model(), DATA, simulations=60, rng=1)
    assert any("has not converged" in str(warning.message) for warning in caught)


@pytest.mark.parametrize("batched", [False, True])
def test_data_of_another_length_are_refused(batched):
    with pytest.raises(lf.InputError, match=r"shape \(30,\).*shape \(29,\)"):
        lf.infer(line_model(batched=batched), DATA[1:], rng=1)


def test_impossible_data_are_named():
    model = line_model(noise=lambda y: stats.poisson(np.exp(y)), batched=True)
    with pytest.raises(lf.InputError, match=r"cannot produce \[0\], \[1\]"):
        lf.infer(model, DATA, simulations=500, rng=1)


@pytest.mark.filterwarnings("ignore:Set aside")
@pytest.mark.parametrize("error", [0, 1.6, 500])
def test_a_value_beyond_bounded_noise_is_set_aside(error):
    model = lf.Model(
        lambda rng, mu: np.outer(mu, np.ones(30)),
        {"mu": stats.norm(0, 1000)},
        noise=lambda y: stats.uniform(y - 1, 2),
        batched=True,
    )
    data = np.append(3 + error, np.linspace(2.05, 3.95, 29))
    posterior = lf.infer(model, data, simulations=3000, rng=1)
    assert [*posterior.outliers] == ["[0]"] * bool(error)
    levels = posterior.quantile("mu", [0.1, 0.5, 0.9])
    np.testing.assert_allclose(levels, [2.96, 3, 3.04], atol=0.2 / posterior.ess**0.5)


def test_many_modes_are_all_found_or_it_says_so():
    prior = {"a": stats.norm(np.zeros(3))}
    model = lf.Model(lambda rng, a: a**2, prior, noise=lambda y: stats.norm(y, 0.01), batched=True)
    assert (
        len(np.unique(lf.infer(model, np.ones(3), simulations=3000, rng=1)["a"] > 0, axis=0)) == 8
    )
    with pytest.warns(lf.LikefreeWarning, match="may have been missed"):
        lf.infer(model, np.ones(3), simulations=1300, rng=1)


def test_a_simulator_that_draws_is_simulated():
    model = lf.Model(
        lambda rng, mu: rng.normal(mu), {"mu": stats.norm()}, noise=lambda y: stats.norm(y)
    )
    posterior = lf.infer(model, 1.5, simulations=3000, rng=1)
    assert (
        posterior.simulations <= 3000
        and "known likelihood" not in posterior.diagnostics["learners"]
    )
    assert posterior.mean("mu") == pytest.approx(0.5, abs=0.1)
    assert posterior.std("mu") == pytest.approx((2 / 3) ** 0.5, rel=0.1)
