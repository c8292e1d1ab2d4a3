"""Ordinary data and options that must give neither a silent wrong answer nor a false alarm."""

import numpy as np
import pandas as pd
import pytest
from harness import matches, moments, normal_mean, normal_mean_posterior
from scipy import stats

import likefree as lf

pytestmark = pytest.mark.filterwarnings("error")


def test_replicates_take_nuisance_parameters_from_their_posterior(tmp_path):
    model = lf.Model(
        lambda rng, mu, sigma: rng.normal(mu, sigma, 50),
        {"mu": stats.norm(0, 10), "sigma": stats.uniform(0, 5)},
        summary=lambda x: [x.mean(), np.log(x.std())],
    )
    y = np.random.default_rng(0).normal(5, 1, 50)
    posterior = lf.infer(model, y, simulations=4000, interest=["sigma"], rng=1)
    posterior.save(tmp_path / "saved.db")
    for result in (posterior, lf.load(tmp_path / "saved.db", model)):
        means = result.predict(1000, rng=2).mean(axis=1)
        spread = y.std(ddof=1) * np.sqrt(2 / 50)
        assert means.mean() == pytest.approx(y.mean(), abs=4 * spread / np.sqrt(500))
        assert means.std() == pytest.approx(spread, rel=0.15)


def in_a_frame(x):
    return {"rows": pd.DataFrame({"site": list("ab"), "x": x}), "size": 2.0}


def with_dates(x):
    return pd.DataFrame({"day": pd.date_range("2024-01-01", periods=2), "x": x})


def as_records(x):
    return np.array(list(zip("ab", x, strict=True)), [("site", "U1"), ("x", float)]), 2.0


@pytest.mark.parametrize("form", [in_a_frame, with_dates, as_records])
def test_the_numbers_beside_text_or_dates_are_used(form):
    model = lf.Model(lambda rng, mu: form(rng.normal(mu, 1, 2)), {"mu": stats.norm()})
    posterior = lf.infer(model, form(np.array([1.6, 0.4])), simulations=1500, rng=1)
    assert matches(posterior, "mu", *normal_mean_posterior(1.0, noise=2**-0.5))


TIMES = np.linspace(0, 10, 20)


def logistic(rng, rate, capacity):
    return capacity / (1 + (capacity / 2 - 1) * np.exp(-rate * TIMES))


@pytest.mark.parametrize("precision", [np.float64, np.float32])
def test_a_noiseless_model_that_fits_exactly_raises_no_alarm(precision):
    model = lf.Model(logistic, {"rate": stats.uniform(0, 2), "capacity": stats.uniform(10, 200)})
    with pytest.warns(lf.LikefreeWarning) as caught:
        posterior = lf.infer(model, logistic(None, 0.8, 100).astype(precision), rng=1)
    assert ["no noise" in str(warning.message) for warning in caught] == [True]
    assert list(posterior.mean().values()) == pytest.approx([0.8, 100], rel=1e-5)


def test_rounded_data_get_the_posterior_given_their_rounding():
    def simulator(rng, a, b):
        return {"a": rng.gamma(4, a, 1000), "b": rng.gamma(4, b, 120)}

    steps, exact = {"a": 1, "b": 0.5}, simulator(np.random.default_rng(1), 1, 1)
    y = {name: step * np.round(exact[name] / step) for name, step in steps.items()}
    model = lf.Model(simulator, dict.fromkeys(steps, stats.uniform(0, 5)))
    posterior = lf.infer(model, y, simulations=3000, rng=1)
    scales = np.linspace(0.7, 1.4, 200)
    for name, step in steps.items():
        upper, lower = (
            stats.gamma.cdf(y[name][:, None] + d, 4, scale=scales) for d in (step / 2, -step / 2)
        )
        logs = np.log(upper - lower).sum(axis=0)
        mean, sd = moments(scales, np.exp(logs - logs.max()))
        assert posterior.mean(name) == pytest.approx(mean, abs=0.5 * sd)
        assert 0.8 < posterior.std(name) / sd < 1.25


@pytest.mark.parametrize("method", [lf.infer, lf.rejection])
@pytest.mark.parametrize("option", [{"store": "run.db"}, {"timeout": 5}, {"workers": 2}])
def test_a_table_refuses_the_options_of_simulating(method, option):
    table = lf.simulate(normal_mean(), 500, rng=1)
    with pytest.raises(lf.InputError, match=f"{next(iter(option))} has no use with a table"):
        method(table, 1.0, **option)


@pytest.mark.parametrize("unit", [1e300, 1e160, 1e-170])
def test_infer_gives_the_same_in_any_units(unit):
    x = np.random.default_rng(0).normal(3, 1, 100)
    usual, scaled = (
        lf.infer(lf.models.normal(y), y, simulations=5000, rng=1) for y in (x, unit * x)
    )
    for name in usual.names:
        assert matches(usual, name, scaled.mean(name) / unit, scaled.std(name) / unit)
