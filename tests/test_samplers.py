"""Every sampler against exact posteriors, and on the inputs that break other libraries."""

import dataclasses
import inspect
import time
import tracemalloc
import warnings

import numpy as np
import pytest
from harness import (
    binomial_trials,
    binomial_trials_posterior,
    matches,
    moments,
    normal_mean,
    normal_mean_posterior,
)
from scipy import signal, stats

import likefree as lf
from likefree.methods import METHODS
from likefree.samplers.convergence import rhat_and_ess

pytestmark = pytest.mark.filterwarnings("error")


def methods_taking(argument):
    names = [name for name, method in METHODS.items() if argument in method.takes]
    return pytest.mark.parametrize("method", names)


every_sampler, with_a_distance = methods_taking("simulations"), methods_taking("distance")


def run(method, model, observed, simulations=60_000, rng=1, **settings):
    return getattr(lf, method)(model, observed, simulations=simulations, rng=rng, **settings)


def quietly(*arguments, **settings):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lf.LikefreeWarning)
        return run(*arguments, **settings)


@pytest.mark.parametrize("name", METHODS)
def test_the_list_of_methods_says_what_each_takes(name):
    parameters = inspect.signature(getattr(lf, name)).parameters
    listed = {argument for method in METHODS.values() for argument in method.takes}
    assert set(METHODS[name].takes) == listed & set(parameters)
    table = lf.simulate(normal_mean(), 2000, rng=1)
    if METHODS[name].takes_table:
        assert getattr(lf, name)(table, 1.0, rng=1).table.theta is table.theta
    else:
        with pytest.raises(lf.InputError, match="Table"):
            getattr(lf, name)(table, 1.0, rng=1)


@pytest.mark.parametrize(
    ("method", "settings", "mean"),
    [("rejection", {}, 0.283401), ("smc", {"particles": 100}, 0.228477), ("mcmc", {}, 0.297462)],
)
def test_a_seed_means_what_it_did_in_release_0_1_so_that_its_stores_resume(method, settings, mean):
    def simulator(rng, a, b):
        data = np.c_[rng.normal(a, 0.3), 50 * rng.normal(a + b, 0.5), rng.normal(size=len(a))]
        return np.where((a < 0)[:, None], np.nan, data)

    prior = lf.Prior({"a": stats.norm(), "b": stats.norm()}, where=lambda a, b: a < b)
    model = lf.Model(simulator, prior, batched=True)
    posterior = quietly(method, model, [0.5, 20, 0], 4000, rng=3, **settings)
    assert posterior.mean("a") == pytest.approx(mean, abs=1e-6)


@every_sampler
def test_a_strongly_informative_prior(method):
    posterior = run(method, normal_mean(0, 0.3), 1.0)
    mean, sd = normal_mean_posterior(1.0, 0, 0.3)
    assert matches(posterior, "mu", mean, sd)
    assert not matches(posterior, "mu", mean + 0.3 * sd, sd)
    assert not matches(posterior, "mu", mean, 1.25 * sd)


def test_the_harness_notices_when_weights_are_dropped():
    posterior = run("smc", normal_mean(0, 0.3, noise=1), 2.0, particles=4000)
    exact = normal_mean_posterior(2.0, 0, 0.3, noise=1)
    assert matches(posterior, "mu", *exact)
    equal = np.full(len(posterior.theta), 1 / len(posterior.theta))
    assert not matches(dataclasses.replace(posterior, weights=equal), "mu", *exact)


@every_sampler
def test_a_bounded_prior(method):
    model = lf.Model(lambda rng, p: rng.binomial(20, p), {"p": stats.beta(2, 5)}, batched=True)
    exact = stats.beta(2 + 1, 5 + 19)
    assert matches(run(method, model, 1), "p", exact.mean(), exact.std())


@every_sampler
def test_a_discrete_prior_gives_the_enumerated_posterior(method):
    posterior = run(method, binomial_trials(), 5)
    assert matches(posterior, "n", *binomial_trials_posterior(5))
    assert matches(posterior.adjust(), "n", *binomial_trials_posterior(5))
    assert posterior["n"].dtype.kind == "i"
    assert posterior["n"].min() >= 5


@pytest.mark.parametrize(
    ("model", "observed", "exact"),
    [
        (normal_mean(0, 0.3), 1.0, normal_mean_posterior(1.0, 0, 0.3)),
        (
            lf.Model(lambda rng, p: rng.binomial(20, p), {"p": stats.uniform()}, batched=True),
            0,
            (stats.beta(1, 21).mean(), stats.beta(1, 21).std()),
        ),
        (binomial_trials(), 5, binomial_trials_posterior(5)),
    ],
    ids=["informative", "bounded", "discrete"],
)
def test_default_mcmc_is_close_to_conjugate_posteriors(model, observed, exact):
    posterior = lf.mcmc(model, observed, rng=0)
    (name,), (mean, sd) = posterior.names, exact
    assert matches(posterior, name, mean, sd)
    assert not matches(posterior, name, mean + 0.3 * sd, sd)
    assert posterior.diagnostics["rhat"][name] < 1.05
    assert posterior.diagnostics["stuck_chains"] == []


@every_sampler
def test_a_hierarchical_prior(method):
    prior = {"a": stats.norm(), "b": lambda a: stats.norm(a, 1)}
    model = lf.Model(lambda rng, a, b: rng.normal(b, 1), prior, batched=True)
    posterior = run(method, model, 1.5, 30_000)
    assert matches(posterior, "a", 0.5, np.sqrt(2 / 3))
    assert matches(posterior, "b", 1.0, np.sqrt(2 / 3))


@every_sampler
def test_the_simulator_gets_integers_and_fixed_values(method):
    def simulator(rng, n, p, label):
        assert type(n) is int
        assert label == "fixed"
        return rng.binomial(n, p)

    prior = {"n": stats.randint(1, 21), "p": stats.uniform(), "label": "fixed"}
    posterior = quietly(method, lf.Model(simulator, prior), 5, 4000)
    assert posterior.adjust().particles["n"].dtype.kind == "i"


@every_sampler
def test_a_simulator_that_ignores_a_constrained_prior_gives_it_back(method):
    prior = lf.Prior({"a": stats.uniform(), "b": stats.uniform()}, where=lambda a, b: a < b)
    model = lf.Model(lambda rng, a, b: rng.normal(size=len(a)), prior, batched=True)
    posterior = run(method, model, 0.0)
    for result in (posterior, posterior.adjust()):
        assert (result["a"] < result["b"]).all()
        assert matches(result, "a", 1 / 3, np.sqrt(1 / 18))


@every_sampler
def test_a_dirichlet_prior_on_ten_probabilities(method):
    counts = np.array([12, 8, 5, 9, 3, 7, 15, 4, 6, 11])
    prior = {"p": stats.dirichlet(np.ones(10))}
    model = lf.Model(lambda rng, p: rng.multinomial(counts.sum(), p), prior, batched=True)
    posterior, exact = run(method, model, counts).adjust(), stats.dirichlet(1 + counts)
    np.testing.assert_allclose(posterior.particles["p"].sum(axis=1), 1)
    # In nine dimensions no tolerance is small, so the linear adjustment's own error remains.
    assert (np.abs(posterior.mean("p") - exact.mean()) < 0.4 * np.sqrt(exact.var())).all()
    np.testing.assert_allclose(posterior.std("p"), np.sqrt(exact.var()), rtol=0.25)


@every_sampler
def test_nothing_leaves_the_prior_when_the_truth_is_at_its_edge(method):
    def simulator(rng, x):
        assert (x > 0).all()
        return rng.normal(x, 0.01)

    posterior = run(method, lf.Model(simulator, {"x": stats.uniform()}, batched=True), 0.001)
    exact = stats.truncnorm(-0.1, np.inf, 0.001, 0.01)
    assert posterior.adjust().theta.min() > 0
    assert matches(posterior.adjust(), "x", exact.mean(), exact.std())


def test_ten_particles_in_eight_dimensions_keep_finite_weights_and_warn():
    model = lf.Model(
        lambda rng, x: rng.normal(x, 0.1), {"x": stats.norm(np.zeros(8))}, batched=True
    )
    with pytest.warns(lf.LikefreeWarning, match="effective sample size"):
        posterior = run("smc", model, np.ones(8), 20_000, particles=10)
    assert len(posterior.history) > 10
    assert np.isfinite(posterior.weights).all()


@every_sampler
def test_units_do_not_matter(method):
    def fit(small, large):
        def simulator(rng, a, b):
            return np.column_stack([rng.normal(a, 0.3 * small), rng.normal(b, 0.3 * large)])

        prior = {"a": stats.uniform(0, 5 * small), "b": stats.norm(large, large)}
        model = lf.Model(simulator, prior, batched=True)
        posterior = quietly(method, model, [2 * small, 1.5 * large], 10_000).adjust()
        return posterior.theta / [small, large]

    np.testing.assert_allclose(fit(1e-13, 1e9), fit(1, 1), rtol=1e-6)


@with_a_distance
def test_an_unreachable_tolerance_ends_with_the_best_population_and_the_reason(method):
    def at_least_260(simulated, observed):
        return 260 + abs(simulated[0] - observed[0])

    posterior = quietly(method, normal_mean(), 1.0, 100_000, distance=at_least_260, tolerance=1)
    assert "tolerance 1 was not reached" in posterior.warnings[0]
    assert posterior.simulations <= 100_000
    assert posterior.stop_reason in ("budget", "tolerance not reached")
    assert 260 < posterior.tolerance < 260.2
    assert matches(posterior, "mu", *normal_mean_posterior(1.0))


@with_a_distance
def test_a_tolerance_gives_that_tolerance_s_own_posterior(method):
    posterior = run(method, normal_mean(), 1.0, distance="euclidean", tolerance=1.0)
    mu = np.linspace(-5, 5, 2001)
    accepted = stats.norm.cdf(2, mu, 0.5) - stats.norm.cdf(0, mu, 0.5)
    assert posterior.tolerance == 1.0
    assert posterior.distances.max() <= 1.0
    assert matches(posterior, "mu", *moments(mu, accepted * stats.norm.pdf(mu)))


@every_sampler
def test_heavily_tied_counts_neither_stall_nor_bias(method):
    model = lf.Model(
        lambda rng, rate: rng.poisson(rate), {"rate": stats.expon(0, 0.4)}, batched=True
    )
    exact = stats.gamma(1 + 3, scale=1 / 3.5)
    assert matches(run(method, model, 3, 150_000), "rate", exact.mean(), exact.std())


def test_ties_in_a_sorted_table_are_not_broken_by_its_order():
    table = lf.Table({"x": np.linspace(0, 1, 10_000)}, np.zeros(10_000))
    assert matches(lf.rejection(table, [0], keep=500), "x", 0.5, np.sqrt(1 / 12))


@every_sampler
def test_both_modes_keep_their_share(method):
    model = lf.Model(lambda rng, x: rng.normal(x**2, 0.2), {"x": stats.norm(0.3, 1)}, batched=True)
    x = np.linspace(-3, 3, 6001)
    exact = moments(x > 0, stats.norm.pdf(x, 0.3) * stats.norm.pdf(2, x**2, 0.2))
    assert matches(run(method, model, 2.0), lambda x: x > 0, *exact)


@pytest.mark.parametrize("method", ["smc", "mcmc", "infer"])
def test_two_hundred_idle_parameters_do_no_harm(method):
    prior = {"mu": stats.norm(0, 20), "idle": stats.norm(np.zeros(200))}
    model = lf.Model(lambda rng, mu, idle: rng.normal(mu, 0.5), prior, batched=True)
    posterior = run(method, model, 1.0, 40_000)
    assert matches(posterior, "mu", *normal_mean_posterior(1.0, 0, 20))


# The runner turns every kind of failure into a row of NaN, which is all that a sampler sees.
@pytest.mark.parametrize(
    ("method", "how"),
    [
        *((name, "batch nan") for name in every_sampler.args[1]),
        *(("rejection", how) for how in ("nan", "raises", "batch raises")),
    ],
)
def test_failures_on_half_of_the_prior_are_counted_and_rejected(method, how):
    def simulator(rng, mu):
        if "raises" in how and np.any(mu < 0):
            raise ArithmeticError
        return np.where(np.less(mu, 0), np.nan, rng.normal(mu, 0.5))

    prior = {"mu": stats.norm()}
    model = lf.Model(simulator, prior, batched="batch" in how, failures=ArithmeticError)
    posterior = quietly(method, model, 0.2, 30_000)
    mean, sd = normal_mean_posterior(0.2)
    exact = stats.truncnorm(-mean / sd, np.inf, mean, sd)
    assert matches(posterior, "mu", exact.mean(), exact.std())
    assert any(f"{posterior.failures:,} of" in warning for warning in posterior.warnings)
    assert posterior.failures > 500


@every_sampler
@pytest.mark.parametrize("batched", [False, True])
def test_failure_everywhere_is_an_error(method, batched):
    model = lf.Model(lambda rng, mu: mu * np.nan, {"mu": stats.norm()}, batched=batched)
    with pytest.raises(lf.SimulationError, match="all 500 simulations failed"):
        run(method, model, 0.0, 500)


@every_sampler
@pytest.mark.parametrize("budget", [1, 7, 333, 5001])
def test_the_budget_is_hard(method, budget):
    calls = []

    def simulator(rng, mu):
        calls.append(mu)
        return rng.normal(mu)

    posterior = quietly(method, lf.Model(simulator, {"mu": stats.norm()}), 0.0, budget)
    assert budget - 4 <= len(calls) == posterior.simulations <= budget


@every_sampler
def test_a_seed_repeats_a_run(method):
    first, again, other = (quietly(method, normal_mean(), 1.0, 5000, rng) for rng in (3, 3, 4))
    np.testing.assert_array_equal(first.theta, again.theta)
    assert first.mean("mu") != other.mean("mu")
    unseeded = quietly(method, normal_mean(), 1.0, 5000, None)
    repeated = quietly(method, normal_mean(), 1.0, 5000, unseeded.seed)
    np.testing.assert_array_equal(unseeded.theta, repeated.theta)


@every_sampler
def test_a_timeout_returns_the_result_so_far(method):
    def simulator(rng, mu):
        time.sleep(0.001)
        return rng.normal(mu)

    posterior = quietly(method, lf.Model(simulator, {"mu": stats.norm()}), 0.0, 10**6, timeout=1)
    assert posterior.stop_reason == "timeout"
    assert 0 < posterior.simulations <= 1000


@every_sampler
def test_an_interrupt_carries_the_result_so_far(method):
    calls = iter(range(30_000))

    def simulator(rng, mu):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return rng.normal(mu, 0.5)

    with pytest.raises(lf.Interrupted) as caught:
        run(method, lf.Model(simulator, {"mu": stats.norm()}), 1.0)
    assert caught.value.posterior.stop_reason == "interrupted"
    assert caught.value.posterior.simulations == 30_000
    assert matches(caught.value.posterior, "mu", *normal_mean_posterior(1.0))


def test_smc_scales_follow_the_simulations():
    """Under the prior the first summary varies a million times more than it does near the data."""

    def simulator(rng, a, b):
        return np.column_stack([rng.normal(a, 1), rng.normal(b, 1)])

    prior = {"a": stats.norm(0, 1e6), "b": stats.norm()}
    posterior = run("smc", lf.Model(simulator, prior, batched=True), [3.0, 0.0], 100_000)
    assert matches(posterior, "a", 3, 1)
    assert matches(posterior, "b", 0, np.sqrt(0.5))


def test_smc_says_when_its_budget_ends_before_it_has_narrowed():
    with pytest.warns(lf.LikefreeWarning, match="still narrowing"):
        posterior = run("smc", normal_mean(0, 1e9), 1.0, 12_000)
    assert posterior.std("mu") > 100


def test_smc_stops_after_the_generations_asked_for():
    posterior = run("smc", normal_mean(), 1.0, generations=3)
    tolerances = [generation["tolerance"] for generation in posterior.history]
    assert posterior.stop_reason == "generations"
    assert len(tolerances) == 3
    assert tolerances == sorted(tolerances, reverse=True)


def test_mcmc_reports_stuck_chains():
    posterior = quietly("mcmc", normal_mean(), 1.0, 20_000, chains=500, tolerance=0.02)
    assert len(posterior.diagnostics["stuck_chains"]) > 100
    assert any("stuck" in warning for warning in posterior.warnings)


def test_chain_diagnostics_match_an_autoregression():
    rng = np.random.default_rng(1)
    draws = signal.lfilter([1], [1, -0.8], rng.normal(size=(50, 1100)))[:, 100:]
    rhat, ess = rhat_and_ess(draws)
    assert rhat < 1.02
    assert ess == pytest.approx(draws.size * 0.2 / 1.8, rel=0.15)
    assert rhat_and_ess(draws + 3 * (np.arange(50) % 2)[:, None])[0] > 1.2


def test_rejection_memory_does_not_grow_with_the_simulations():
    def peak(simulations):
        tracemalloc.start()
        run("rejection", normal_mean(), 1.0, simulations, keep=500)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(4_000_000) < 1.5 * peak(200_000)


@pytest.mark.parametrize(
    ("method", "settings", "message"),
    [
        ("rejection", {"keep": 10, "tolerance": 1}, "not both"),
        ("rejection", {"keep": 10**6}, "cannot keep"),
        ("rejection", {"keep": 0.01}, "keep must be a whole number"),
        ("rejection", {"simulations": 10**12, "keep": 10**11}, "GB of memory"),
        ("infer", {"simulations": 1e15}, "at most"),
        ("smc", {"tolerance": -1}, "tolerance must be"),
        ("smc", {"distance": "cosine"}, "one of scaled"),
        ("smc", {"simulations": 0}, "simulations must be"),
        ("mcmc", {"chains": 0}, "chains must be"),
        ("mcmc", {"rng": "x"}, "rng must be"),
        ("mcmc", {"timeout": -1}, "timeout must be"),
    ],
)
def test_bad_settings_are_named(method, settings, message):
    with pytest.raises(lf.InputError, match=message):
        run(method, normal_mean(), 1.0, **settings)
