"""lf.infer sets aside what the model cannot produce, and nothing else."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import likefree as lf
from benchmarks.accuracy.imperfect import AUTOREGRESSION, sds_off, summaries_model, summaries_of
from benchmarks.suite.answers import compute
from benchmarks.suite.runs import compare, verdict

pytestmark = pytest.mark.filterwarnings("ignore:Set aside")


def test_a_series_with_gaps_and_gross_errors_gets_the_posterior_given_the_rest():
    rest = AUTOREGRESSION.observed(1)
    rest[np.random.default_rng(1).permutation(200)[:40]] = np.nan
    data, bad = rest.copy(), np.flatnonzero(~np.isnan(rest))[[5, 70, 71, 130]]
    data[bad], rest[bad] = [25, -30, 18, 999], np.nan
    with pytest.warns(lf.LikefreeWarning, match=rf"Set aside \[{bad[0]}\]"):
        posterior = lf.infer(AUTOREGRESSION.model(), data, simulations=5000, rng=1)
    assert posterior.outliers == {f"[{place}]": data[place] for place in bad}
    exact = compute(AUTOREGRESSION, rest)
    assert verdict(compare(AUTOREGRESSION, posterior, rest, exact)) == "close"
    assert posterior.diagnostics["structure"] == "a series"
    np.testing.assert_array_equal(posterior.retained, rest)
    assert lf.check(posterior, rng=1).passed


@pytest.mark.parametrize("seed", range(5))
def test_one_impossible_summary_among_ten_is_set_aside(seed):
    model = summaries_model()
    x = summaries_of(model, seed) + 6 * (seed + 1) * np.eye(10)[0]
    posterior = lf.infer(model, x, simulations=3000, rng=seed)
    assert posterior.outliers == {"a": x[0]}
    assert sds_off(posterior, x) < 4 / np.sqrt(posterior.ess)


@pytest.mark.filterwarnings("ignore::likefree.errors.LikefreeWarning")
def test_the_option_keeps_it():
    model = summaries_model()
    x = summaries_of(model, 0) + 30 * np.eye(10)[0]
    posterior = lf.infer(model, x, simulations=3000, outliers="keep", rng=1)
    assert not posterior.outliers
    assert any("may not fit" in warning for warning in posterior.warnings)
    with pytest.raises(lf.InputError, match="outliers must be"):
        lf.infer(model, x, outliers="drop")


def test_many_impossible_summaries_are_a_misfit():
    model = summaries_model()
    with pytest.warns(lf.LikefreeWarning, match="may not fit"):
        posterior = lf.infer(
            model, summaries_of(model, 0) + 8 * (np.arange(10) % 2), simulations=3000, rng=1
        )
    assert not posterior.outliers


def test_a_table_sets_it_aside_too_and_a_file_remembers(tmp_path):
    model = summaries_model()
    x = summaries_of(model, 0) + 12 * np.eye(10)[0]
    posterior = lf.infer(lf.simulate(model, 3000, rng=1), x, rng=1)
    posterior.save(tmp_path / "fit.db")
    assert lf.load(tmp_path / "fit.db").outliers == {"a": x[0]}
    assert sds_off(posterior, x) < 4 / np.sqrt(posterior.ess)


@pytest.mark.filterwarnings("ignore::likefree.errors.LikefreeWarning")
@pytest.mark.parametrize("noise", ["standard_normal", "standard_cauchy"])
def test_clean_summaries_are_kept_however_heavy_their_tails(noise):
    model = summaries_model(getattr(np.random.Generator, noise))
    fits = [lf.infer(model, summaries_of(model, k), simulations=450, rng=k) for k in range(30)]
    assert sum(bool(fit.outliers) for fit in fits) <= 1


@pytest.mark.parametrize("build", [lf.models.normal, lf.models.fgn])
def test_a_built_in_model_gives_the_fit_without_gross_errors(build, tmp_path):
    rest = np.random.default_rng(1).normal(size=200)
    data = rest.copy()
    data[[3, 50, 51]], rest[[3, 50, 51]] = [1e6, -12, 9], np.nan
    posterior = lf.infer(build(data), data, simulations=2000, rng=1)
    assert posterior.outliers == {"[3]": 1e6, "[50]": -12, "[51]": 9}
    clean = lf.infer(build(rest), rest, simulations=2000, rng=1)
    np.testing.assert_array_equal(posterior.theta, clean.theta)
    posterior.save(tmp_path / "fit.db")
    assert lf.check(lf.load(tmp_path / "fit.db", build(data)), rng=1).passed


@pytest.mark.filterwarnings("ignore::likefree.errors.LikefreeWarning")
def test_a_heavy_tailed_built_in_model_keeps_its_extremes():
    samples = lf.stats.gandk.rvs(1, 1.0, 0.8, size=(8, 500), random_state=1)
    assert not any(
        lf.infer(lf.models.gandk(x), x, simulations=100, rng=1).outliers for x in samples
    )


DAYS = pd.date_range("2024-01-01", periods=60)
SAMPLE = np.random.default_rng(1).normal(size=60)
SPOILED = np.where(np.arange(60) == 3, 99, SAMPLE)


@pytest.mark.parametrize(
    "data", [pd.Series(SPOILED, DAYS), pd.DataFrame({"date": DAYS, "level": SPOILED})]
)
def test_a_built_in_model_keeps_its_dates(data, tmp_path):
    posterior = lf.infer(lf.models.fgn(data), data, simulations=300, rng=1)
    posterior.save(tmp_path / "fit.db")
    for own in (posterior, lf.load(tmp_path / "fit.db", lf.models.fgn(data))):
        assert own.outliers == {"[2024-01-04]": 99}
        assert "1 of 60 values missing: [2024-01-04]" in own.description.account()


def sample_model(summary, draw=np.random.Generator.standard_normal):
    prior = {"mu": stats.uniform(-10, 20)}
    return lf.Model(lambda rng, mu: mu + draw(rng, 60), prior, summary=summary)


@pytest.mark.parametrize(
    ("data", "name"), [(SPOILED, "[3]"), (pd.Series(SPOILED, DAYS), "[2024-01-04]")]
)
def test_a_gross_error_under_a_summary_is_set_aside_within_the_budget(data, name):
    calls = []
    model = sample_model(np.nanmean, lambda rng, n: calls.append(0) or rng.standard_normal(n))
    posterior = lf.infer(model, data, simulations=1000, rng=1)
    assert posterior.outliers == {name: 99}
    assert posterior.simulations == 1000 and len(calls) <= 1004
    error = 4 / np.sqrt(59 * posterior.ess)
    assert posterior.mean("mu") == pytest.approx(np.delete(SAMPLE, 3).mean(), abs=error)
    assert lf.check(posterior, rng=1).passed


def test_a_store_pays_for_the_test_of_raw_values_once(tmp_path):
    def draw(rng, n):
        with open(tmp_path / "calls", "a") as file:
            file.write(".")
        return rng.standard_normal(n)

    def fit(simulations):
        model, store = sample_model(np.nanmean, draw), tmp_path / "run.db"
        posterior = lf.infer(model, SPOILED, simulations=simulations, store=store, rng=1)
        return posterior, (tmp_path / "calls").stat().st_size

    (first, calls), (again, repeats), (grown, more) = fit(1000), fit(1000), fit(1200)
    assert first.outliers == again.outliers == grown.outliers == {"[3]": 99}
    np.testing.assert_array_equal(first["mu"], again["mu"])
    assert repeats - calls <= 4 and 200 <= more - repeats <= 204


def test_a_summary_that_cannot_skip_it_gets_its_name():
    with pytest.warns(lf.LikefreeWarning, match=r"cannot produce \[3\].*np.nanmean"):
        assert not lf.infer(sample_model(np.mean), SPOILED, simulations=1000, rng=1).outliers


def test_heavy_tails_under_a_summary_are_kept():
    model = sample_model(np.nanmedian, np.random.Generator.standard_cauchy)
    assert not lf.infer(model, SPOILED, simulations=500, rng=1).outliers
