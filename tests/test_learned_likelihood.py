"""The learned likelihood, the samplers under it, and its place in lf.infer."""

import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import stats

import likefree as lf
from likefree.description import Description
from likefree.learning import (
    Differences,
    Likelihood,
    hamiltonian_mc,
    network,
    structure_of,
    tempered_smc,
)
from likefree.learning.encoding import Encoding
from likefree.samplers.infer.surrogate import Surrogate

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@given(st.sampled_from([(9,), (6, 3), (2, 11)]), st.booleans(), st.integers(0, 17))
def test_a_value_s_context_holds_nothing_of_itself_or_of_later_values(shape, counts, seed):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(200, np.prod(shape))).cumsum(axis=1)
    rows = np.round(rows) if counts else rows
    encoding = Encoding.fit(rows, Description.of(rows[0].reshape(shape)).tables)
    position = seed % len(encoding)
    changed = rows[:5].copy()
    changed[:, encoding.places[position:]] += 1 + np.arange(len(encoding) - position)
    before, after = encoding(rows[:5]), encoding(changed)
    np.testing.assert_array_equal(before[:, : position + 1, 3:], after[:, : position + 1, 3:])
    assert (before[:, position:, 1] != after[:, position:, 1]).any()


@given(st.lists(st.booleans(), min_size=12, max_size=12).filter(any))
def test_the_context_in_a_column_passes_over_its_gaps(present):
    rows = np.random.default_rng(0).normal(size=(200, sum(present)))
    table = np.where(present, np.cumsum(present) - 1, -1)[:, None]
    gapped, closed = (Encoding.fit(rows, [t]) for t in (table, table[present]))
    np.testing.assert_array_equal(gapped(rows), closed(rows))
    assert gapped.gaps[:, 0].sum() == np.flatnonzero(present)[-1] + 1 - sum(present)
    assert not closed.gaps.any()


def test_the_intervals_of_counts_tile_the_line_by_their_shares(rng):
    rows = rng.poisson(2, (20_000, 1)).astype(float)
    encoded = Encoding.fit(rows, [np.zeros((1, 1), int)])(np.arange(6.0)[:, None])[:, 0]
    low, high = encoded[:, 1], encoded[:, 1] + encoded[:, 2]
    np.testing.assert_allclose(low[1:], high[:-1], atol=1e-4)
    shares = stats.norm.cdf(high) - stats.norm.cdf(low)
    np.testing.assert_allclose(shares, stats.poisson.pmf(np.arange(6), 2), atol=4 / 20_000**0.5 / 2)


def test_it_learns_the_likelihood_of_a_line_through_hidden_covariates(rng):
    x = rng.normal(size=40)

    def simulate(theta):
        return rng.normal(theta[:, :1] * x, theta[:, 1:])

    theta = np.column_stack([rng.normal(size=4000), rng.uniform(0.5, 2, 4000)])
    tables = Description.of(x).tables
    likelihood = Likelihood.fit(theta, simulate(theta), np.ones(4000), tables, None, 2000, rng)
    y = simulate(np.array([[0.3, 1.0]]))[0]
    near = np.array([0.3, 1.0]) + rng.normal(size=(200, 2)) * [0.16, 0.11]
    exact = stats.norm.logpdf(y, near[:, :1] * x, near[:, 1:]).sum(axis=1)
    learned = likelihood.given(y)(near)[:, 0]
    assert np.std(learned - exact) < 0.3 * exact.std()
    assert np.std(likelihood.given(y - x)(near)[:, 0] - exact) > exact.std()

    step = np.array([0.01, 0])
    found = likelihood.scores(near[:5], np.tile(y, (5, 1)))
    moved = likelihood.inputs(near[:5] + step) - likelihood.inputs(near[:5] - step)
    change = likelihood.given(y)(near[:5] + step) - likelihood.given(y)(near[:5] - step)
    np.testing.assert_allclose(np.vecdot(found[:, 1:], moved), change[:, 0], atol=0.01)


@pytest.mark.parametrize(("before", "share"), [(0, 0), (0.05, 0.05)])
def test_a_far_mode_needs_the_consent_of_the_earlier_networks(rng, before, share):
    def with_far_mode(weight, *earlier):
        def logs(theta):
            return np.log(stats.norm.pdf(theta, [-1, 1], 0.02) @ [1 - weight, weight] + 1e-30)

        likelihood = SimpleNamespace(cost=100, given=lambda *_, **__: lambda x: logs(x)[:, None])
        return Surrogate(likelihood, lf.Prior({"a": stats.norm()}), None, rng, bool, earlier)

    z = with_far_mode(0.05, with_far_mode(before)).sample(1.0, None)
    assert np.mean(z > 0) == pytest.approx(share, abs=4 * np.sqrt(share / (len(z) / 5)))


def test_tempering_finds_both_modes_with_their_shares(rng):
    def log_likelihood(z):
        modes = stats.norm.logpdf(z[:, :1], [-1, 2], 0.05) + stats.norm.logpdf(z[:, 1:], 0, 0.1)
        return np.logaddexp(*modes.T)

    z = tempered_smc(log_likelihood, 2, 1.0, 1000, 10_000, rng)
    share = 1 / (1 + np.exp(1.5 / 1.0025))
    error = 1 / np.sqrt(2000)  # A fifth of the draws are as good as independent.
    assert (z[:, 0] > 0).mean() == pytest.approx(
        share, abs=4 * error * np.sqrt(share * (1 - share))
    )
    assert z[:, 1].std() == pytest.approx(101**-0.5, rel=4 * error / 2**0.5)
    flatter = tempered_smc(log_likelihood, 2, 0.25, 1000, 10_000, rng)
    assert flatter[:, 1].std() == pytest.approx(26**-0.5, rel=4 * error / 2**0.5)


def test_hamiltonian_chains_sample_a_badly_scaled_regression(rng):
    design = rng.normal(size=(60, 30)) * np.geomspace(0.1, 30, 30)
    y = design @ rng.normal(size=30) + rng.normal(size=60)

    def with_gradient(z):
        residuals = y - z @ design.T
        return -np.vecdot(residuals, residuals) / 2, residuals @ design

    z = hamiltonian_mc(with_gradient, rng.normal(size=(32, 30)), 1.0, 24, 100, rng)
    covariance = np.linalg.inv(design.T @ design + np.eye(30))
    sds, error = np.sqrt(np.diag(covariance)), 1 / np.sqrt(len(z) / 4)
    np.testing.assert_array_less(
        np.abs(z.mean(axis=0) - covariance @ design.T @ y), 4 * error * sds
    )
    np.testing.assert_allclose(z.std(axis=0), sds, rtol=4 * error / 2**0.5)


def test_differences_through_a_hierarchy_take_three_groups(rng):
    effects = lambda mu, tau: stats.norm(mu + np.zeros(50), tau)  # noqa: E731
    prior = lf.Prior({"mu": stats.norm(), "tau": stats.lognorm(1), "effects": effects})
    z, slopes = rng.normal(size=(2, 4, 52))
    differences = Differences.of(prior.from_normal, z, np.full(52, 1e-6))
    tau = np.exp(z[:, 1:2])
    of_tau = tau[:, 0] * (slopes[:, 1] + np.vecdot(slopes[:, 2:], z[:, 2:]))
    exact = np.column_stack([slopes[:, 0] + slopes[:, 2:].sum(axis=1), of_tau, tau * slopes[:, 2:]])
    assert len(differences.groups) == 3
    np.testing.assert_allclose(differences.pull_back(z, slopes), exact, rtol=1e-3, atol=1e-4)


DESIGN = np.random.default_rng(0).normal(size=(16, 2))
LINE = lf.Model(
    # As a global, it would make each worker import this module, and JAX with it.
    lambda rng, b, sigma, design=DESIGN: rng.normal(design @ b, sigma),
    {"b": stats.norm(np.zeros(2), 1), "sigma": stats.uniform(0.1, 2)},
)
OBSERVED = LINE.simulator(np.random.default_rng(1), np.array([-1, 1]), 0.5)


@pytest.mark.filterwarnings("ignore::likefree.errors.LikefreeWarning")
def test_workers_and_a_stop_during_learning_change_nothing(tmp_path, monkeypatch, capsys):
    first = lf.infer(LINE, OBSERVED, simulations=500, rng=1, workers=2)
    assert "network" in first.diagnostics["learners"]
    train, calls = network.train, []

    def train_until_stopped(*arguments):
        calls.append(time.process_time())
        if len(calls) == 8:
            time.sleep(0.3)  # For the bar to be drawn.
            signal.raise_signal(signal.SIGTERM)
        return train(*arguments)

    options = {"simulations": 500, "rng": 1, "workers": 1, "store": tmp_path / "run"}
    with monkeypatch.context() as patch, pytest.raises(lf.Interrupted) as stop:
        patch.setenv("FORCE_COLOR", "1")
        patch.setenv("TERM", "xterm")
        patch.setattr(network, "train", train_until_stopped)
        lf.infer(LINE, OBSERVED, progress=True, **options)
    assert len(calls) == 8 and time.process_time() - calls[-1] < 2
    assert 125 < stop.value.posterior.simulations < 500
    assert "learning a likelihood" in capsys.readouterr().err
    again = lf.infer(LINE, OBSERVED, **options)
    np.testing.assert_array_equal(again.theta, first.theta)
    assert len(np.unique(first.sample(50_000, rng=1)["sigma"])) == 50_000


def test_data_that_the_model_cannot_make_get_a_warning():
    with pytest.warns(lf.LikefreeWarning) as caught:
        posterior = lf.infer(LINE, OBSERVED + 30 * (np.arange(16) % 2), simulations=500, rng=1)
    assert any("may not fit" in str(warning.message) for warning in caught)
    assert not posterior.outliers


def test_summaries_and_built_in_models_do_not_import_jax():
    program = """
import sys, numpy as np, likefree as lf
from scipy import stats
x = np.random.default_rng(0).normal(size=200)
lf.infer(lf.models.gandk(x), x, simulations=4000, rng=1)
prior = {"mu": stats.norm(), "sigma": stats.uniform(0, 3)}
simulator = lambda rng, mu, sigma: rng.normal(mu, sigma, 200)
lf.infer(lf.Model(simulator, prior, summary=lf.summaries.moments), x, simulations=4000, rng=1)
octiles = lambda rng, mu, sigma: np.quantile(rng.normal(mu, sigma, 200), np.arange(1, 8) / 8)
lf.infer(lf.Model(octiles, prior), np.quantile(x, np.arange(1, 8) / 8), simulations=4000, rng=1)
sys.exit("jax" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


@pytest.mark.parametrize(("memory", "expected"), [(0, "sample"), (0.3, "series")])
def test_a_series_with_a_short_memory_is_not_read_as_independent_rows(rng, memory, expected):
    noise = rng.normal(size=(300, 201))
    series = noise[:, 1:] + memory * noise[:, :-1]
    assert structure_of(series.reshape(300, 40, 5).transpose(0, 2, 1)) == expected
