"""Each part of lf.infer on its own, against answers that are known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import ndtr

from likefree.mixture import Fitter, Mixture
from likefree.samplers.infer import network
from likefree.samplers.infer.boundaries import failure_region
from likefree.samplers.infer.compression import compress, residuals
from likefree.samplers.infer.conditional import THOROUGH, Family, Sample, estimate, stack
from likefree.samplers.infer.emulation import judge, posterior_of
from likefree.samplers.infer.features import choose_features, choose_reading
from likefree.samplers.infer.neighbourhood import balance, lies_outside, thin
from likefree.samplers.infer.pool import Pool
from likefree.samplers.infer.proposing import temper
from likefree.samplers.infer.recalibration import Ranks, tilt
from likefree.samplers.infer.rounds import first_round
from likefree.samplers.proposals import Proposal
from likefree.weighted import Weighted, effective_size, moments, normalised

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def gaussian(mean, covariance):
    return Mixture(np.ones(1), np.array([mean], float), np.array([covariance], float))


def nearest_first(z, summaries):
    order = np.argsort(np.linalg.norm(summaries, axis=1))
    return Sample(z[order], summaries[order], np.ones(len(z)))


def test_em_respects_weights(rng):
    points = rng.uniform(-6, 6, (20_000, 1))
    weights = 0.3 * stats.norm.pdf(points[:, 0], -2, 0.5) + 0.7 * stats.norm.pdf(points[:, 0], 2, 1)
    fit = Fitter(points, weights).fit(2, 100, rng)
    order = np.argsort(fit.means[:, 0])
    np.testing.assert_allclose(fit.shares[order], [0.3, 0.7], atol=0.02)
    np.testing.assert_allclose(fit.means[order, 0], [-2, 2], atol=0.04)
    np.testing.assert_allclose(np.sqrt(fit.covariances[order, 0, 0]), [0.5, 1], rtol=0.03)


def reading_of(rows, z, rng, shape=None):
    return choose_reading(rows, z, rows[0], shape or rows.shape[1:], rng)


def test_exchangeable_data_are_recognised(rng):
    z, noise = rng.normal(size=(500, 2)), rng.normal(size=(500, 48))
    for rows in (z[:, :1] + noise, rng.poisson(np.exp(z[:, :1] + 0 * noise)).astype(float)):
        reading = reading_of(rows, z, rng)
        assert (reading.kind, reading.width) == ("sample", 1)
    by_unit = reading_of(np.tile(z, 24) + noise, z, rng)
    by_column = reading_of(np.repeat(z, 24, axis=1) + noise, z, rng)
    assert (by_unit.kind, by_unit.width, by_unit.by_column) == ("sample", 2, False)
    assert (by_column.kind, by_column.width, by_column.by_column) == ("sample", 2, True)


@pytest.mark.parametrize("order", ["slope", "spread", "lag of either sign", "volatility"])
def test_data_whose_order_matters_are_not_sorted(rng, order):
    z, noise, time = rng.normal(size=(500, 1)), rng.normal(size=(500, 62)), np.linspace(-1, 1, 61)
    rows = {
        "slope": z * time + noise[:, 1:],
        "spread": np.exp(z * time) * noise[:, 1:],
        "lag of either sign": noise[:, 1:] + np.tanh(z) * noise[:, :-1],
        "volatility": noise[:, 1:] * np.exp(noise[:, :-1] ** 2 / 4),
    }[order]
    assert reading_of(rows, z, rng).kind == "series"


@given(st.integers(2, 60), st.sampled_from([1e-200, 1.0, 1e100]), st.integers(0, 3))
def test_features_of_a_sample_are_finite_and_ignore_its_order(length, unit, decimals):
    rng = np.random.default_rng(length)
    z = rng.normal(size=(60, 1))
    rows = unit * np.round(z + rng.standard_cauchy((60, length)), decimals)
    features = choose_features(rows, z, rows[0], ((length,),), rng)
    assert np.isfinite(features(rows)).all()
    np.testing.assert_array_equal(features(rows), features(rng.permuted(rows, axis=1)))


def test_summaries_ignore_useless_features_and_keep_joint_ones(rng):
    z, shared = rng.normal(size=(2, 3000, 1))
    signal = z + 2 * shared + 0.3 * rng.normal(size=z.shape)
    useless = [rng.standard_cauchy((3000, 40)), 0 * z, 1e12 * signal]
    features = np.hstack([signal, 1e-9 * shared, *useless])
    summaries = compress(features, z, features[0])[1]
    assert summaries.shape[1] <= 3
    explained = 1 - residuals(z, summaries).var() / z.var()
    assert explained == pytest.approx(1 / 1.09, abs=0.015)


def test_summaries_of_fitted_rows_are_no_better_than_new_ones(rng):
    z = rng.normal(size=(2300, 1))
    features = z + 3 * rng.normal(size=(2300, 60))
    compression, own = compress(features[:300], z[:300], features[-1])

    def error(summaries, targets):
        return np.sqrt(1 - np.corrcoef(summaries[:, 0], targets[:, 0])[0, 1] ** 2)

    fresh = error(compression(features[300:])[0], z[300:])
    assert 0.92 < error(own, z[:300]) / fresh < 1.2
    assert error(compression(features[:300])[0], z[:300]) < 0.9 * error(own, z[:300])


def test_summaries_find_a_parameter_whose_sign_is_lost(rng):
    z = rng.normal(size=(3000, 1))
    features = np.abs(z) + 0.3 * rng.normal(size=(3000, 8))
    summaries = compress(features, z, features[0])[1]
    assert np.abs(np.corrcoef(summaries.T, np.abs(z[:, 0]))[-1, :-1]).max() > 0.95


def test_the_pool_weights_all_rounds_back_to_the_prior(rng):
    pool = Pool.empty(1, 1)
    narrow = Proposal(1, np.arange(1), gaussian([1], [[0.04]]))
    for proposal, count in ((Proposal.prior(1), 5000), (narrow, 15_000)):
        z = proposal.draw(count, rng)
        pool = pool.add(z, z, proposal, count)
    sample = Weighted(pool.z[:, 0], normalised(pool.log_weights))
    assert np.exp(pool.log_weights).sum() == pytest.approx(1, abs=0.02)
    assert abs(sample.mean()) < 4 / np.sqrt(sample.ess) < pool.z.mean()
    assert sample.std() == pytest.approx(1, abs=0.04)


def test_tempering_flattens_the_likelihood_and_not_the_prior():
    # A likelihood N(2, 1/99) for the first coordinate, and none for the second.
    flat = temper(gaussian([1.98, 0], np.diag([0.01, 1])), 1 / 3)
    np.testing.assert_allclose(flat.covariances[0], np.diag([1 / 34, 1]), atol=1e-12)
    np.testing.assert_allclose(flat.means[0], [66 / 34, 0], atol=1e-12)


def test_balancing_and_thinning_keep_the_regression_of_the_prior(rng):
    z = 1 + 0.4 * rng.normal(size=(20_000, 1))
    summaries = z + 0.2 * rng.normal(size=z.shape) - 1
    order = np.argsort(np.abs(summaries[:, 0]))
    z, summaries = z[order], summaries[order]
    logs = (stats.norm.logpdf(z) - stats.norm.logpdf(z, 1, 0.4))[:, 0]
    weights = balance(logs, summaries)
    assert effective_size(weights) > 3 * effective_size(normalised(logs))
    rows, thinned = thin(weights, rng)
    assert len(rows) < len(z)

    def fit(rows, weights):
        return np.polyfit(summaries[rows, 0], z[rows, 0], 1, w=np.sqrt(weights))

    np.testing.assert_allclose(fit(rows, thinned), [1 / 1.04, 1 / 1.04], atol=0.025)
    assert abs(fit(rows, np.ones(len(rows)))[0] - 1 / 1.04) > 0.08


def test_an_observation_is_outside_only_beyond_the_simulations(rng):
    cloud = rng.normal(size=(3000, 3))
    ring = cloud / np.linalg.norm(cloud, axis=1, keepdims=True)
    assert not lies_outside(cloud + np.array([3, 0, 0]))
    assert lies_outside(cloud + np.array([7, 0, 0]))
    assert lies_outside(ring)


def test_stacking_finds_the_shares_of_a_mixture(rng):
    x = rng.normal(np.where(rng.random(5000) < 0.25, -2, 2))
    scores = stats.norm.logpdf(x, [[-2], [2], [2]], [[1], [1], [1.5]])
    np.testing.assert_allclose(stack(scores, np.ones(5000))[0], [0.25, 0.75, 0], atol=0.04)


def curved(rng, n=4000):
    summaries = rng.normal(size=(n, 2))
    first = summaries[:, 0] ** 2 / 2 + np.exp(summaries[:, 1] / 3) * rng.normal(size=n)
    return nearest_first(np.column_stack([first, first + rng.normal(size=n)]), summaries)


@pytest.mark.parametrize("kind", ["adjustment", "experts"])
def test_a_learner_s_density_margins_and_mixture_agree_and_fit(rng, kind):
    family = Family(curved(rng), kind == "adjustment")
    learner = family.learner(family.fitter.fit(8, 40, rng))
    at = np.array([1.0, 0.6])
    mixture = learner.at(at)
    z = mixture.draw(20_000, rng)
    scores = learner.log_density(z[:50], np.tile(at, (50, 1)))
    np.testing.assert_allclose(scores, mixture.log_density(z[:50]), atol=1e-3)
    gates, means, sds = learner.margins(at[None])
    np.testing.assert_allclose(gates[:, 0], mixture.shares, atol=1e-6)
    np.testing.assert_allclose(means[:, :, 0], mixture.means, atol=1e-5)
    np.testing.assert_allclose(sds[:, :, 0] ** 2, mixture.covariances.diagonal(0, 1, 2), rtol=1e-4)
    np.testing.assert_allclose(z.mean(axis=0), 0.5, atol=0.2)
    np.testing.assert_allclose(z.std(axis=0), np.sqrt(np.exp(0.4) + np.arange(2)), rtol=0.12)


def test_the_network_s_gradient_matches_differences(rng):
    layers, gradient = network.Layers(2, 3), network.Layers(2, 3)
    layers.randomise(rng)
    x, y = rng.normal(size=(2, 7)), rng.normal(size=(3, 7))
    layers.score(x, y, gradient)
    direction = 1e-3 * rng.normal(size=len(layers.vector))
    layers.vector += direction
    above = layers.score(x, y).sum()
    layers.vector -= 2 * direction
    change = (above - layers.score(x, y).sum()) / 2
    assert change == pytest.approx(7 * gradient.vector @ direction, rel=0.01)


def test_a_network_learns_a_likelihood_and_bayes_rule_gives_its_posterior(rng):
    z = rng.normal(size=(3000, 2))
    summaries = np.abs(z) + 0.2 * rng.normal(size=z.shape) - 1
    trained = network.train(summaries, z, 600, rng)
    pairs = trained.log_density(summaries[:200], z[:200])
    np.testing.assert_allclose(np.diag(trained.table(summaries[:200], z[:200])), pairs, atol=1e-3)

    grid = np.linspace(0, 4, 400)
    exact = Weighted(grid, stats.norm.pdf(grid) * stats.norm.pdf(1, grid, 0.2))
    draws = posterior_of([trained], gaussian([0, 0], np.eye(2)), rng).draw(20_000, rng)
    np.testing.assert_allclose((draws > 0).mean(axis=0), 0.5, atol=0.04)
    np.testing.assert_allclose(np.abs(draws).mean(axis=0), exact.mean(), atol=0.04)
    np.testing.assert_allclose(np.abs(draws).std(axis=0), exact.std(), rtol=0.12)

    test = Sample(z[:200], summaries[:200], np.ones(200))
    scores, ranks = judge([trained], test, z, np.full(3000, -np.log(3000)))
    evidence = stats.norm.pdf(test.summaries[..., None] + 1, grid, 0.2) @ stats.norm.pdf(grid) / 50
    truth = stats.norm.pdf(test.z) * stats.norm.pdf(test.summaries + 1, np.abs(test.z), 0.2)
    assert -0.15 < scores.mean() - np.log(truth / evidence).sum(axis=1).mean() < 0.05
    assert stats.kstest(ranks.ravel(), "uniform").pvalue > 0.001


def test_two_modes_that_move_apart_need_local_regressions(rng):
    summaries = rng.uniform(-1, 1, (4000, 1))
    z = rng.choice([-1, 1], summaries.shape) * (2 + summaries) + rng.normal(0, 0.05, (4000, 1))
    result = estimate(nearest_first(z, summaries), THOROUGH, rng)
    draws = result.mixture.draw(20_000, rng)
    assert result.learners["experts"] > 0.8
    assert (draws > 0).mean() == pytest.approx(0.5, abs=0.06)
    assert stats.iqr(np.abs(draws), scale="normal") == pytest.approx(0.05, rel=0.12)


def tilted(truth, rng):
    mixture = gaussian([0, 0], [[1, 0.999], [0.999, 1]])
    held = np.arange(len(truth)) % 5 == 0
    ranks = Ranks(ndtr(np.column_stack([truth, truth])), np.ones(len(truth)), held)
    draws = mixture.draw(100_000, rng)
    return moments(draws, tilt(mixture, ranks, draws[:2000])(draws))


def test_a_tilt_corrects_an_overconfident_ridge_and_leaves_a_right_one(rng):
    mean, covariance = tilted(rng.normal(0.15, 1.15, 5000), rng)
    np.testing.assert_allclose(mean, 0.15, atol=0.06)
    np.testing.assert_allclose(np.sqrt(np.diag(covariance)), 1.15, rtol=0.05)
    assert covariance[0, 1] / covariance[0, 0] > 0.995
    mean, covariance = tilted(rng.normal(size=5000), rng)
    np.testing.assert_allclose([*mean, covariance[0, 0] - 1], 0, atol=0.04)


def test_only_certain_failure_makes_a_region(rng):
    z = rng.normal(size=(4000, 2))
    region = failure_region(z[z[:, 0] > 0], z[z[:, 0] <= 0], z)
    assert region.holds(np.array([[-0.3, 0], [0.3, 0]])).tolist() == [True, False]
    assert failure_region(z[::2], z[1::2], z) is None


@given(st.integers(1, 10**8))
def test_rounds_fit_the_budget_and_fill_many_workers(budget):
    assert 1 <= first_round(budget) <= budget
    assert budget < 10_000 or first_round(budget) % 256 == 0 < first_round(budget) // 1024
