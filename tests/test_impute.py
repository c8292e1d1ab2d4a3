"""`posterior.impute`, against exact smoothers."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from matplotlib.figure import Figure
from scipy import stats

import likefree as lf
from benchmarks.accuracy.hidden_paths import (
    autoregression,
    chain_moments,
    kalman_moments,
    kalman_smoother,
    particle_smoother,
    regimes,
    regimes_chain,
    school,
)
from likefree.cli import main
from likefree.running import Record

NAN = np.nan


def posterior_of(model, observed, theta):
    """Draws that stand for any method's."""
    prior, weights = model.prior, np.full(len(theta), 1 / len(theta))
    return lf.Posterior(theta, weights, prior.layout, prior, Record("given"), model, observed)


def assert_close(draws, mean, sd):
    assert np.abs((draws.mean(axis=0) - mean) / sd).max() < 0.3
    assert ((draws.std(axis=0) > 0.8 * sd) & (draws.std(axis=0) < 1.25 * sd)).all()


def test_gaps_states_and_forecasts_match_a_kalman_smoother():
    rng = np.random.default_rng(1)
    y = autoregression(rng, 50, np.array([0.8]), 1.0, 0.7)["y"][0]
    y[[3, 20, 21, 22, 23, 24, 30]] = y[42:] = NAN
    prior = {"phi": stats.uniform(), "step": stats.uniform(0.1, 2), "noise": stats.uniform(0.1, 2)}
    model = lf.Model(lambda rng, **p: autoregression(rng, 50, **p), prior, batched=True)
    theta = model.prior.draw(20_000, rng)
    weights = np.exp(kalman_smoother(y, *theta.T)[0])
    theta = rng.choice(theta, 2000, p=weights / weights.sum())
    posterior, exact, gaps = (
        posterior_of(model, {"y": y}, theta),
        kalman_moments(y, *theta.T),
        np.isnan(y),
    )
    draws = posterior.impute(1000, rng=1)
    assert (draws["y"][:, ~gaps] == y[~gaps]).all()
    assert_close(draws["state"], *exact["state"])
    assert_close(draws["y"][:, gaps], *(moment[gaps] for moment in exact["y"]))
    with pytest.raises(AssertionError):
        assert_close(posterior.predict(1000, rng=1)["state"], *exact["state"])


def test_an_epidemic_matches_a_particle_smoother_as_whole_paths():
    rng, reports = np.random.default_rng(1), np.array([3, 8, 26, 76, 225, 298, *[NAN] * 8])
    prior = {"beta": stats.uniform(1.8, 0.4), "gamma": stats.uniform(0.4, 0.2)}
    model = lf.Model(school, prior | {"rho": stats.uniform(0.8, 0.2), "k": 50}, batched=True)
    theta = model.prior.draw(200, rng)
    exact = particle_smoother(rng, reports, *theta.T, np.full(200, 50))
    draws = posterior_of(model, {"reports": reports}, theta).impute(1000, rng=1)

    def figures(paths):
        infected = paths["infected"]
        whole = infected.sum(axis=1), infected.argmax(axis=1), paths["susceptible"][:, -1]
        return np.column_stack([infected, paths["reports"][:, 6:], *whole])

    assert_close(figures(draws), figures(exact).mean(axis=0), figures(exact).std(axis=0))
    assert all(part.dtype.kind == "i" and part.min() >= 0 for part in draws.values())
    assert (np.diff(draws["susceptible"]) <= 0).all()


def hidden_regimes(copies):
    rates = {"start": 0.1, "stop": 0.15, "quiet": 1.5}

    def simulator(rng, extra):
        found = regimes(
            rng, 32, **{k: np.full(len(extra), v) for k, v in rates.items()}, extra=extra
        )
        return found | {f"copy {k}": found["state"] for k in range(copies)}

    extra = np.linspace(3, 4, 50)[:, None]
    y = np.append(simulator(np.random.default_rng(2), extra[25])["y"][0, :-3], [NAN] * 3)
    model = lf.Model(simulator, {"extra": stats.uniform(3, 1)}, batched=True)
    return posterior_of(model, {"y": y}, extra), [(*rates.values(), x) for x in extra[:, 0]]


def test_hidden_regimes_match_the_forward_and_backward_recursions_as_whole_paths():
    posterior, theta = hidden_regimes(0)
    y, states = posterior.observed["y"], posterior.impute(500, simulations=2500, rng=1)["state"]
    mean, sd = chain_moments(regimes_chain, y, theta)["state"]
    assert (np.abs(states.mean(axis=0) - mean) < 0.3 * np.maximum(sd, 0.2)).all()
    # Draws with the right chance at each step, but no memory, would switch far more often.
    rng, chain = np.random.default_rng(1), regimes_chain(y, *theta[25])
    paths = [rng.random(2000) < mean[-1]]
    for chances in chain.filtered()[1][-2::-1]:
        odds = chances[:, None] * chain.moves[:, paths[-1].astype(int)]
        paths.append(rng.random(2000) < odds[1] / odds.sum(axis=0))
    exact = np.diff(paths, axis=0).sum(axis=0)
    assert_close(np.abs(np.diff(states)).sum(axis=1), exact.mean(), exact.std())
    assert np.diff(rng.random(states.shape) < mean).sum(axis=1).mean() > exact.mean() + exact.std()


def test_draws_that_miss_information_say_so():
    """These are too many series for the network."""
    with pytest.warns(lf.LikefreeWarning) as caught:
        hidden_regimes(12)[0].impute(100, simulations=1000, rng=1)
    assert any("miss some of what the data say" in str(warning.message) for warning in caught)


def test_the_data_count_once():
    """Given the mean, one value says nothing of another."""

    def sample(rng, mu):
        return {"x": rng.normal(mu[:, None], 1, (len(mu), 6)), "square": mu**2}

    x = np.array([1.0, 2, 3, 2, NAN, NAN])
    theta = stats.norm(2, 0.5).ppf(np.linspace(0, 1, 1002)[1:-1, None])
    model = lf.Model(sample, {"mu": stats.norm(0, 100)}, batched=True)
    draws = posterior_of(model, {"x": x}, theta).impute(1000, simulations=4000, rng=1)
    assert stats.kstest(draws["square"] ** 0.5, stats.norm(2, 0.5).cdf).pvalue > 0.01
    assert stats.kstest(draws["x"][:, 4], stats.norm(2, 1.25**0.5).cdf).pvalue > 1e-3


def growth(rng, rate):
    total = rng.poisson(rate[:, None], (len(rate), 8)).cumsum(axis=1)
    cured = rng.binomial(total, 0.5)
    rain = np.maximum(rng.normal(size=total.shape).cumsum(axis=1), 0)
    return {"total": total, "cured": cured, "ill": total - cured, "rain": rain}


GROWTH = lf.Model(growth, {"rate": stats.uniform(4, 1)}, batched=True)
GROWN = {name: part[0] for name, part in growth(np.random.default_rng(4), np.array([4.5])).items()}


@pytest.mark.filterwarnings("ignore::likefree.LikefreeWarning")
@settings(max_examples=3, deadline=None, derandomize=True)
@given(st.lists(st.booleans(), min_size=8, max_size=8), st.integers(0, 99))
def test_orders_totals_and_supports_are_kept(gaps, seed):
    observed = {
        "total": np.where(gaps, NAN, GROWN["total"]),
        "rain": np.array([1, 0, 0.5, 0, 0, *[NAN] * 3]),
    }
    posterior = posterior_of(GROWTH, observed, np.linspace(4, 5, 50)[:, None])
    draws = posterior.impute(100, simulations=1000, rng=seed)
    known = ~np.array(gaps)
    assert (draws["total"][:, known] == GROWN["total"][known]).all()
    assert (np.diff(draws["total"]) >= 0).all()
    assert (draws["cured"] + draws["ill"] == draws["total"]).all()
    assert min(part.min() for part in draws.values()) == 0 == draws["rain"][:, -1].min()


def walk(rng, step):
    return rng.normal(0, step[:, None], (len(step), 6)).cumsum(axis=1)


WALK = posterior_of(
    lf.Model(walk, {"step": stats.uniform(1, 0.1)}, batched=True),
    np.array([0.5, 1, 0, 1, NAN, NAN]),
    np.linspace(1, 1.1, 50)[:, None],
)


def test_one_seed_gives_one_result_and_a_summary_changes_nothing():
    first = WALK.impute(50, simulations=500, rng=3)
    summarised = replace(WALK, model=WALK.model.with_summary(lambda x: np.nanmean(x, axis=1)))
    np.testing.assert_array_equal(first, summarised.impute(50, simulations=500, rng=3))
    assert (first != WALK.impute(50, simulations=500, rng=4)).any()


def test_a_value_that_was_set_aside_is_imputed():
    observed = np.array([0.5, 1, 0, 500, NAN, NAN])
    with pytest.warns(lf.LikefreeWarning, match=r"extrapolated at \[4\], \[5\]"):
        replace(WALK, observed=observed).impute(200, simulations=2000, rng=1)
    screened = replace(WALK, observed=observed, diagnostics={"outliers": {"[3]": 500.0}})
    draws = screened.impute(200, simulations=2000, rng=1)
    assert_close(draws[:, 3:], 0, 1.05 * np.sqrt([1, 2, 3]))


def test_what_cannot_be_done_is_refused():
    with pytest.raises(lf.InputError, match="needs the simulator"):
        replace(WALK, model=None).impute()
    with pytest.raises(lf.InputError, match="at least 2,000 simulations"):
        WALK.impute(1000, simulations=500)


@pytest.mark.parametrize("method", ["predict", "impute"])
@pytest.mark.parametrize("batched", [False, True])
def test_data_of_another_shape_are_refused(method, batched):
    plain = lf.Model(lambda rng, step: rng.normal(0, step, 6), WALK.prior)
    posterior = replace(WALK, model=WALK.model if batched else plain, observed=WALK.observed[1:])
    with pytest.raises(lf.InputError, match=r"shape \(6,\).*shape \(5,\)"):
        getattr(posterior, method)(10, rng=1)


def test_bands_show_the_chance_of_each_text_outcome():
    def weather(rng, wet):
        return {"sky": np.where(rng.random((len(wet), 4)) < wet[:, None], "rain", "dry")}

    model = lf.Model(weather, {"wet": stats.uniform()}, batched=True)
    posterior = posterior_of(model, {"sky": ["rain", "rain", None, "rain"]}, np.full((9, 1), 0.25))
    axes = lf.plots.bands(
        posterior, draws=posterior.impute(400, simulations=800, rng=1), ax=Figure()
    )
    assert [tick.get_text() for tick in axes.get_yticklabels()] == ["rain", "dry"]
    assert axes.get_ylabel() == "sky, imputed"
    np.testing.assert_array_equal(axes.lines[0].get_xydata(), [[0, 0], [1, 0], [3, 0]])
    assert axes.collections[1].get_paths()[0].vertices[:, 1].max() == pytest.approx(
        1 + 0.45 * 0.75, abs=0.04
    )


def test_bands_lie_on_the_dates_and_close_on_the_data():
    days = np.arange("2024-02-27", "2024-03-04", dtype="M8[D]")
    posterior = replace(WALK, observed={"date": days, "level": WALK.observed})
    draws = posterior.impute(200, simulations=500, rng=1)
    axes = lf.plots.bands(posterior, "level", draws=draws, ax=Figure())
    median, points = axes.lines[:2]
    assert axes.get_ylabel() == "level, imputed"
    np.testing.assert_array_equal(median.get_xdata(), days)
    np.testing.assert_array_equal(median.get_ydata(), np.median(draws, axis=0))
    np.testing.assert_array_equal(points.get_ydata(), WALK.observed[:4])
    fresh = lf.plots.bands(posterior, draws="predict", ax=Figure(), rng=1)
    assert fresh.get_ylabel() == "predicted"
    with pytest.raises(lf.InputError, match="no series 'cases', only cured, ill, rain, total"):
        lf.plots.bands(posterior_of(GROWTH, GROWN, np.full((1, 1), 4.5)), "cases", ax=Figure())


TREND = """
import numpy as np, likefree as lf
from scipy import stats

def sized(data):
    return lf.Model(
        lambda rng, slope: slope * np.arange(len(data)),
        {"slope": stats.norm(0, 10), "sigma": stats.uniform(0, 1)},
        noise=lambda output, sigma: stats.norm(output, sigma),
    )

ready = sized(range(8))
"""


@pytest.mark.parametrize("name", ["sized", "ready"])
@pytest.mark.parametrize(
    ("dates", "last"),
    [
        (["2023-10-31", "2023-11-30", "2023-12-31", "2024-02-29", "2024-03-31"], "2024-05-31"),
        (["2024-01-01", "2024-01-08", "2024-01-15", "2024-01-29", "2024-02-05"], "2024-02-19"),
    ],
)
def test_a_forecast_from_a_file(name, dates, last, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("trend.py").write_text(TREND)
    rows = zip(dates, ["0", "2", "", "8", "10"], strict=True)
    Path("sales.csv").write_text("date,sales\n" + "".join(f"{d},{v}\n" for d, v in rows))
    words = f"fit trend.py:{name} sales.csv --forecast 2 --fix sigma=0.1 --simulations 900 --json"
    with_report = name == "sized" and last == "2024-05-31"
    assert main([*words.split(), "--seed", "1", *["--report", "fit.html"] * with_report]) == 0
    forecast = json.loads(capsys.readouterr().out)["forecast"]
    assert len(forecast) == 2 and list(forecast)[-1].endswith(f"[{last}]")
    figures, sd = list(forecast.values())[-1], 0.1 * np.sqrt(1 + 49 / 42)
    assert figures["mean"] == pytest.approx(14, abs=0.2 * sd)
    assert figures["sd"] == pytest.approx(sd, rel=0.12)
    assert not with_report or "The data over bands" in Path("fit.html").read_text("utf-8")
