"""lf.infer from end to end. The hard cases that all samplers share are in test_samplers.py."""

import warnings

import numpy as np
import pytest
from harness import matches, normal_mean, normal_mean_posterior
from hypothesis import given, settings, strategies as st
from scipy import stats

import likefree as lf
from benchmarks.accuracy.infer_cases import CASES
from benchmarks.accuracy.infer_coverage import coverage, trial
from benchmarks.suite.answers import answer
from benchmarks.suite.runs import compare, extremes
from benchmarks.tasks import exact_draws, model_of, published
from likefree.weighted import Weighted

pytestmark = pytest.mark.filterwarnings("error")
rough = pytest.mark.filterwarnings("ignore::likefree.errors.LikefreeWarning")


def batched(simulator, prior, **options):
    return lf.Model(simulator, prior, batched=True, **options)


@pytest.mark.parametrize("name", ["gandk_octiles", "cauchy", "uniform"])
def test_it_matches_exact_posteriors(name):
    case, observed = CASES[name], CASES[name].observed(1)
    posterior = lf.infer(case.model(), observed, simulations=case.simulations, rng=1)
    off, *ratios = extremes(compare(case, posterior, observed, answer(case, 1)))
    assert off < 0.3
    np.testing.assert_allclose(ratios, 1, atol=0.2)


@pytest.mark.parametrize("task", ["two_moons", "gaussian_mixture"])
def test_thin_modes_and_a_wide_component_survive(task):
    model, rng = model_of(task), np.random.default_rng(1)
    observed = model.simulator(rng, np.array([[0.5, -0.2]]))[0]
    draws = lf.infer(model, observed, simulations=10_000, rng=1).theta
    exact = exact_draws(task, observed, rng)
    np.testing.assert_allclose(draws.std(axis=0), exact.std(axis=0), rtol=0.15)
    # The noise that a draw implies shows the fine structure, which the margins hide.
    noise = [
        observed - model.simulator(np.random.default_rng(2), x[:10_000]) for x in (draws, exact)
    ]
    assert stats.ks_2samp(*(np.linalg.norm(x, axis=1) for x in noise)).statistic < 0.06


@rough
@pytest.mark.parametrize("name", ["cauchy", "negative_binomial"])
def test_two_hundred_simulations_are_wide_and_not_wrong(name):
    runs, fits = zip(*(trial(CASES[name], number, 200) for number in range(100)), strict=True)
    assert min(coverage(runs).values()) > 0.9 - 2.5 * np.sqrt(0.09 / 100)
    assert np.mean([fit.fresh is None for fit in fits]) < 0.05


@pytest.mark.parametrize(("simulations", "runs"), [(500, 12), (20_000, 1)])
def test_useless_summaries_do_no_harm(simulations, runs):
    def simulator(rng, mu):
        x = rng.normal(mu, 0.5)
        noise = rng.standard_cauchy((len(mu), 20)), rng.normal(size=(len(mu), 80))
        return np.column_stack([x, x, 1e9 * x, 0 * x, *noise])

    observed = np.array([1, 1, 1e9, 0, *np.random.default_rng(0).normal(size=100)])
    model = batched(simulator, {"mu": stats.norm()}, summary=lambda x: x)
    fits = [lf.infer(model, observed, simulations=simulations, rng=1 + k) for k in range(runs)]
    mean, sd = normal_mean_posterior(1.0)
    size = sum(fit.ess for fit in fits)
    assert size > 100 * runs
    assert np.mean([fit.mean("mu") for fit in fits]) == pytest.approx(mean, abs=4 * sd / size**0.5)
    assert np.mean([fit.std("mu") for fit in fits]) == pytest.approx(sd, rel=4 / (2 * size) ** 0.5)


def test_two_raw_samples_of_unequal_size():
    def simulator(rng, a, b):
        return rng.poisson(a, 30), rng.poisson(b, 12)

    x, y = observed = simulator(np.random.default_rng(0), 2, 5)
    model = lf.Model(simulator, dict.fromkeys("ab", stats.expon(0, 5)))
    posterior = lf.infer(model, observed, simulations=10_000, rng=1)
    for name, counts in (("a", x), ("b", y)):
        exact = stats.gamma(1 + counts.sum(), scale=1 / (0.2 + len(counts)))
        assert posterior.mean(name) == pytest.approx(exact.mean(), abs=0.3 * exact.std())
        assert posterior.std(name) == pytest.approx(exact.std(), rel=0.15)


def test_interest_integrates_out_hundreds_of_nuisance_parameters():
    def simulator(rng, sigma, means):
        return rng.normal(means[:, :, None], sigma[:, None, None], (len(sigma), 200, 2))

    rng = np.random.default_rng(0)
    y = rng.normal(rng.normal(0, 3, (200, 1)), 1, (200, 2))
    model = batched(
        simulator, {"sigma": stats.uniform(0, 5), "means": stats.norm(np.zeros(200), 3)}
    )
    posterior = lf.infer(model, y, simulations=10_000, interest=["sigma"], rng=1)
    assert posterior.names == ("sigma",) == tuple(posterior.sample(3))

    sigma = np.linspace(0.6, 1.6, 500)
    logs = stats.norm.logpdf(np.diff(y) / np.sqrt(2), 0, sigma).sum(axis=0)
    logs += stats.norm.logpdf(y.mean(axis=1)[:, None], 0, np.sqrt(9 + sigma**2 / 2)).sum(axis=0)
    curve = np.exp(logs - logs.max())
    exact = Weighted(sigma, curve)
    assert posterior.mean("sigma") == pytest.approx(exact.mean(), abs=0.3 * exact.std())
    assert posterior.std("sigma") == pytest.approx(exact.std(), rel=0.12)
    np.testing.assert_allclose(lf.integrated_likelihood(posterior, "sigma")(sigma), curve, atol=0.2)

    predicted = posterior.predict(1000, rng=2).mean(axis=(0, 2))
    # The exact posterior sd of each mean is 0.69, and the prior's mean is 2.9 from them.
    assert np.std(predicted - y.mean(axis=1) * 9 / 9.5) < 0.45


def test_interest_keeps_parents_and_constraints_in_play():
    prior = {"a": stats.norm(), "idle": stats.norm(np.zeros(50)), "b": lambda a: stats.norm(a, 1)}
    model = batched(lambda rng, a, idle, b: rng.normal(b, 1), prior)
    assert matches(lf.infer(model, 1.5, interest="b", rng=1), "b", 1.0, np.sqrt(2 / 3))

    ordered = lf.Prior(dict.fromkeys("ab", stats.uniform()), where=lambda a, b: a < b)
    model = batched(lambda rng, a, b: rng.normal(size=len(a)), ordered)
    assert matches(lf.infer(model, 0.0, interest=["a"], rng=1), "a", 1 / 3, np.sqrt(1 / 18))


@pytest.mark.parametrize(
    ("interest", "message"),
    [(["nu"], "'nu' is not a parameter"), ([], "list of parameter names"), (3, "list of")],
)
def test_bad_interest_is_named_before_any_simulation(interest, message):
    model = lf.Model(lambda rng, mu: 1 / 0, {"mu": stats.norm()})
    with pytest.raises(lf.InputError, match=message):
        lf.infer(model, 0.0, interest=interest)


def test_samples_are_fresh_and_follow_the_posterior():
    posterior = lf.infer(normal_mean(), 1.0, simulations=2000, rng=1)
    draws = posterior.sample(50_000, rng=2)["mu"]
    assert len(np.unique([*draws, *posterior["mu"]])) == 70_000
    assert stats.ks_2samp(draws, posterior["mu"]).pvalue > 0.001


def test_a_sharp_discrete_posterior_does_not_leak():
    model = batched(lambda rng, n: rng.normal(n, 0.05), {"n": stats.randint(1, 21)})
    assert (lf.infer(model, 7.02, simulations=3000, rng=1)["n"] == 7).mean() > 0.995


def test_a_count_of_zero_keeps_the_prior_s_tail():
    model = batched(lambda rng, rate: rng.poisson(10 * rate), {"rate": stats.lognorm(3)})
    posterior = lf.infer(model, 0, rng=1)
    z = np.linspace(-7, 1, 4000)
    exact = Weighted(3 * z, stats.norm.pdf(z) * np.exp(-10 * np.exp(3 * z)))
    assert posterior.diagnostics["learners"] == {"exact matches": 1.0}
    assert matches(posterior, lambda rate: np.log(rate), exact.mean(), exact.std())


def test_a_prior_that_nearly_always_gives_zero_does_not_stall_the_rounds():
    prior = {"rate": stats.gamma(0.001, scale=1000)}
    model = batched(lambda rng, rate: rng.poisson(10 * rate), prior)
    assert matches(lf.infer(model, 50, simulations=3000, rng=1), "rate", 5, np.sqrt(0.5))


@pytest.mark.parametrize(("count", "seed"), [(3, 7), (3, 11), (3, 22), (50, 0), (50, 2), (50, 4)])
def test_a_vague_prior_with_few_simulations_is_right_or_says_that_it_is_not(count, seed, recwarn):
    model = batched(lambda rng, rate: rng.poisson(10 * rate), {"rate": stats.gamma(0.001, 0, 1000)})
    posterior = lf.infer(model, count, simulations=500, rng=seed)
    right = 0.67 < posterior.std("rate") / np.sqrt(count / 100) < 2
    assert recwarn.list or (right and abs(posterior.mean("rate") - count / 10) < 0.25)


def test_data_outside_the_simulations_get_plain_abc_and_a_reason():
    model = batched(lambda rng, x: rng.normal(x, 0.1), {"x": stats.uniform()})
    with pytest.warns(lf.LikefreeWarning, match="outside everything that was simulated"):
        posterior = lf.infer(model, 50.0, simulations=5000, rng=1)
    assert posterior.mean("x") > 0.85
    assert posterior.std("x") > 0.01


def test_data_far_in_the_prior_s_tail_are_reached_round_by_round():
    posterior = lf.infer(normal_mean(noise=0.1), 6.0, rng=1)
    assert matches(posterior, "mu", *normal_mean_posterior(6.0, noise=0.1))


def test_a_long_last_round_keeps_only_the_nearest_and_stays_exact():
    posterior = lf.infer(normal_mean(0, 3), 1.0, simulations=400_000, rng=1)
    mean, sd = normal_mean_posterior(1.0, 0, 3)
    assert posterior.simulations == 400_000
    assert max(step["used"] for step in posterior.history) <= 40_000
    assert matches(posterior, "mu", mean, sd)
    tails = posterior.quantile("mu", [0.001, 0.999])
    np.testing.assert_allclose(tails, stats.norm.ppf([0.001, 0.999], mean, sd), atol=0.15 * sd)


def test_a_run_ends_once_it_has_more_exact_matches_than_it_can_use():
    model = batched(lambda rng, p: rng.binomial(1, p), {"p": stats.uniform()})
    posterior = lf.infer(model, 1, simulations=10**9, rng=1)
    assert posterior.stop_reason == "enough matches"
    assert posterior.simulations < 10**6
    assert matches(posterior, "p", 2 / 3, np.sqrt(1 / 18))


def test_an_intricate_posterior_is_left_to_the_networks(reference_data):
    observed, reference = published("slcp", 3)
    posterior = lf.infer(model_of("slcp"), observed, simulations=10_000, rng=1)
    assert posterior.diagnostics["learners"]["network"] > 0.5
    np.testing.assert_allclose((posterior.theta[:, 2:4] > 0).mean(axis=0), 0.5, atol=0.08)
    for ours, exact in zip(np.abs(posterior.theta.T), np.abs(reference.T), strict=True):
        assert stats.ks_2samp(ours, exact).statistic < 0.12


def test_a_table_serves_many_observations():
    table = lf.simulate(normal_mean(), 20_000, rng=1)
    foreign = lf.Table(table.parameters, table.summaries)
    for source, observed in ((table, 1.0), (table, -2.0), (foreign, 0.3)):
        assert matches(lf.infer(source, observed, rng=1), "mu", *normal_mean_posterior(observed))


def test_workers_and_a_resume_change_nothing(tmp_path):
    model = batched(normal_mean().simulator, {"mu": stats.norm()}, threadsafe=True)
    first = lf.infer(model, 1.0, simulations=3000, rng=1, workers=1)
    for _ in range(2):
        again = lf.infer(model, 1.0, simulations=3000, rng=1, workers=2, store=tmp_path / "run")
        np.testing.assert_array_equal(again.theta, first.theta)


KINDS = ["smooth", "tied", "rare", "constant", "exact", "huge", "failing"]


@settings(max_examples=60)
@given(
    st.sampled_from([(), (2,), (7,), (50,), (12, 2), (3, 45), (9, 9)]),
    st.sampled_from(KINDS),
    st.sampled_from([45, 130, 490]),
    st.integers(0, 100),
)
def test_any_simulator_gives_draws_inside_the_prior(shape, kind, simulations, seed):
    assert_draws_inside_the_prior(shape, kind, simulations, seed)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("shape", "simulations"), [((3,), 2500), ((3, 2), 700)])
def test_so_do_larger_budgets_and_a_learned_likelihood(shape, kind, simulations, brief_training):
    assert_draws_inside_the_prior(shape, kind, simulations, 1)


def assert_draws_inside_the_prior(shape, kind, simulations, seed):
    def simulator(rng, a, n):
        a, n = (np.reshape(p, (-1,) + (1,) * len(shape)) for p in (a, n))
        x = a * n + (kind != "exact") * rng.standard_cauchy((len(a), *shape))
        return {
            "tied": np.round(x / 3),
            "rare": x > 60,
            "constant": 0 * x,
            "huge": np.exp(np.clip(30 * x, -700, 700)),
            "failing": np.where(a > 0.3, np.nan, x),
        }.get(kind, x)

    model = batched(simulator, {"a": stats.uniform(), "n": stats.randint(1, 5)})
    observed = simulator(np.random.default_rng(seed), [0.2], [2])[0]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lf.LikefreeWarning)
        posterior = lf.infer(model, observed, simulations=simulations, rng=seed)
    assert 0 <= posterior["a"].min() <= posterior["a"].max() <= 1
    assert set(posterior["n"]) <= {1, 2, 3, 4}
    assert np.isfinite(posterior.ess)


def test_many_parameters_with_a_summary_each_need_few_simulations(recwarn):
    """Some 500 effective simulations would leave false correlations of 0.045."""
    model = batched(lambda rng, mu: rng.normal(mu), {"mu": stats.norm(np.zeros(10))})
    observed = np.linspace(-2, 2, 10)
    posterior = lf.infer(model, observed, simulations=1000, rng=1)
    assert posterior.diagnostics["learners"]["sparse"] > 0.5
    correlations = np.corrcoef(posterior["mu"].T)[np.triu_indices(10, 1)]
    assert np.sqrt(np.mean(correlations**2)) < 0.025
    np.testing.assert_allclose(
        posterior.mean("mu"), observed / 2, atol=3 * np.sqrt(0.5 / posterior.ess)
    )
    np.testing.assert_allclose(posterior.std("mu"), np.sqrt(0.5), rtol=0.15)
