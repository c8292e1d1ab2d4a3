"""Integrated likelihoods from exact posterior draws, so that only this step can be at fault."""

import json
import warnings
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from scipy import stats

import likefree as lf
from likefree.prior.draws import PriorDraws
from likefree.running.record import Record

DRAWS = 20_000
# The largest error over a smooth curve is about 1.3 / sqrt(draws), and seldom four times that.
TOLERANCE = 5 / np.sqrt(DRAWS)


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def posterior_of(prior, weights=None, **draws):
    prior = prior if isinstance(prior, lf.Prior) else lf.Prior(prior)
    layout, _ = prior.layout.subset(draws)
    count = len(next(iter(draws.values())))
    weights = np.ones(count) if weights is None else weights
    theta = layout.pack(draws, count)
    return lf.Posterior(theta, weights / weights.sum(), layout, prior, Record("exact"))


def error(likelihood, values, log_exact):
    return np.abs(likelihood(values) - np.exp(log_exact - log_exact.max())).max()


def assert_normal(likelihood, centre, sd, tolerance=TOLERANCE):
    scores = np.linspace(-6, 6, 241)
    assert error(likelihood, centre + sd * scores, -(scores**2) / 2) < tolerance
    assert likelihood.warnings == ()


def ratio(first, second):
    return first / second


def poisson_posterior(rng, totals, shape=1.0):
    prior = dict.fromkeys(("first", "second"), stats.gamma(shape, scale=5))
    first, second = (rng.gamma(shape + total, 1 / 10.2, DRAWS) for total in totals)
    values = np.geomspace(1e-4, 1e4, 2000)
    exact = totals[0] * np.log(values) - sum(totals) * np.log1p(values)
    return posterior_of(prior, first=first, second=second), values, exact


def test_the_prior_is_divided_out(rng):
    posterior = posterior_of({"mu": stats.norm(0, 1)}, mu=rng.normal(0.8, 0.2**0.5, DRAWS))
    likelihood = lf.integrated_likelihood(posterior, "mu")
    assert_normal(likelihood, 1, 0.5)
    assert likelihood.mle == pytest.approx(1, abs=0.025)
    assert likelihood(likelihood.mle) == pytest.approx(1, abs=1e-3)
    assert likelihood.log(2.0) == pytest.approx(-2, abs=0.15)
    assert likelihood.interval(0.95) == pytest.approx((0.02, 1.98), abs=0.04)
    assert likelihood.interval(0.5) == pytest.approx((0.663, 1.337), abs=0.025)
    # The posterior's own shape must not pass.
    values = np.linspace(-1, 3, 100)
    assert error(likelihood, values, stats.norm(0.8, 0.2**0.5).logpdf(values)) > 0.2


@pytest.mark.parametrize("totals", [(30, 20), (3, 5), (400, 2)])
def test_heavy_tailed_ratio(rng, totals):
    posterior, values, exact = poisson_posterior(rng, totals)
    assert error(lf.integrated_likelihood(posterior, ratio), values, exact) < 1.4 * TOLERANCE


@pytest.mark.parametrize("shape", [0.05, 1.0])
def test_maximum_at_a_bound(rng, shape):
    posterior, values, exact = poisson_posterior(rng, (0, 12), shape)
    likelihood = lf.integrated_likelihood(posterior, ratio)
    assert error(likelihood, np.append(values, 0), np.append(exact, 0)) < 1.4 * TOLERANCE
    assert likelihood.mle < 0.002
    assert likelihood.interval() == pytest.approx((0, np.expm1(1.921 / 12)), rel=0.08)
    assert likelihood(-0.1) == 0


def test_open_ended_interval(rng):
    posterior, values, exact = poisson_posterior(rng, (12, 0))
    with pytest.warns(lf.LikefreeWarning) as caught:
        likelihood = lf.integrated_likelihood(posterior, ratio)
    assert any("say nothing about the likelihood for ratio above" in str(w.message) for w in caught)
    assert error(likelihood, values, exact) < 1.4 * TOLERANCE
    assert likelihood.interval() == pytest.approx((1 / np.expm1(1.921 / 12), np.inf), rel=0.08)
    assert likelihood.band(1e30) == (0, 1)
    assert json.loads(json.dumps(likelihood.to_dict(), allow_nan=False))["intervals"][0][1] is None


def test_a_likelihood_that_drops_to_zero(rng):
    """The upper limit of 21 uniform values, whose largest is 1."""
    posterior = posterior_of({"top": stats.uniform(0, 10)}, top=1 + rng.pareto(20, DRAWS))
    likelihood = lf.integrated_likelihood(posterior, "top")
    values = np.linspace(1, 2, 500)
    assert error(likelihood, values, -21 * np.log(values)) < 1.4 * TOLERANCE
    assert likelihood(0.999) < 1e-6
    assert likelihood.interval() == pytest.approx((1, np.exp(1.921 / 21)), abs=0.004)
    assert likelihood.warnings == ()


def test_interval_in_two_pieces(rng):
    mu = rng.choice([-2, 2], DRAWS) + rng.normal(0, 0.1, DRAWS)
    likelihood = lf.integrated_likelihood(posterior_of({"mu": stats.uniform(-5, 10)}, mu=mu), "mu")
    expected = [[-2.196, -1.804], [1.804, 2.196]]
    np.testing.assert_allclose(likelihood.interval(), expected, atol=0.01)
    assert likelihood.band(0)[1] < 0.01
    assert " and " in str(likelihood)


@pytest.mark.parametrize(
    ("centre", "sd"), [(0.5, 1e-6), (7, 0.1), (-12, 0.01)], ids=["narrow", "far", "very far"]
)
def test_posterior_in_a_tiny_part_of_the_prior(rng, centre, sd):
    """The data measure a + b, whose prior is N(0, 2)."""
    variance = 1 / (1 / 2 + sd**-2)
    total = rng.normal(variance * centre / sd**2, variance**0.5, DRAWS)
    difference = rng.normal(0, 2**0.5, DRAWS)
    prior = {"a": stats.norm(), "b": stats.norm()}
    posterior = posterior_of(prior, a=(total + difference) / 2, b=(total - difference) / 2)
    assert_normal(lf.integrated_likelihood(posterior, lambda a, b: a + b), centre, sd, 0.05)


def test_known_prior_far_in_its_right_tail(rng):
    posterior = posterior_of({"x": stats.expon()}, x=rng.normal(60 - 0.25, 0.5, DRAWS))
    assert_normal(lf.integrated_likelihood(posterior, "x"), 60, 0.5)


def test_constraint_changes_the_marginal_prior(rng):
    """Under a < b the prior density of b is 2b, so this posterior has likelihood b(1 - b)²."""
    prior = lf.Prior({"a": stats.uniform(), "b": stats.uniform()}, where=lambda a, b: a < b)
    b = rng.beta(3, 3, DRAWS)
    likelihood = lf.integrated_likelihood(posterior_of(prior, a=b * rng.random(DRAWS), b=b), "b")
    values = np.linspace(0.05, 0.99, 100)
    assert error(likelihood, values, np.log(values * (1 - values) ** 2)) < 0.06


def test_only_the_parameters_of_interest(rng):
    prior = {
        "tau": stats.gamma(2),
        "noise": stats.norm(np.zeros(5000)),
        "mu": lambda tau: stats.norm(0, tau**-0.5),
    }
    mu = rng.normal(2, 0.5, DRAWS)
    marginal = stats.t(4, scale=0.5**0.5)
    likelihood = lf.integrated_likelihood(posterior_of(prior, marginal.pdf(mu), mu=mu), "mu")
    assert_normal(likelihood, 2, 0.5, 0.05)


def test_quantity_undefined_on_part_of_the_prior(rng):
    posterior = posterior_of({"x": stats.uniform(-10, 20)}, x=rng.normal(3, 0.2, DRAWS))
    likelihood = lf.integrated_likelihood(posterior, lambda x: np.log(x))
    values = np.linspace(2, 4, 100)
    assert error(likelihood, np.log(values), stats.norm(3, 0.2).logpdf(values)) < TOLERANCE


@pytest.mark.parametrize("scale", [1, 0.5])
def test_discrete_quantity(rng, scale):
    """n is Poisson(6), and 5 of n coins fell heads."""
    posterior = posterior_of({"n": stats.poisson(6)}, n=5 + rng.poisson(3, DRAWS))
    with warnings.catch_warnings(action="ignore", category=lf.LikefreeWarning):
        likelihood = lf.integrated_likelihood(
            posterior, (lambda n: scale * n) if scale != 1 else "n"
        )
    n = np.arange(16)
    exact = stats.binom.pmf(5, n, 0.5) / stats.binom.pmf(5, 10, 0.5)
    counted = DRAWS * stats.poisson.pmf(np.maximum(n - 5, 0), 3)
    standard_error = exact * np.sqrt(1 / counted + 1 / counted[10])
    assert np.all(np.abs(likelihood(scale * n) - exact) < 4 * standard_error + 1e-3)
    assert likelihood.discrete == (True,)
    assert likelihood.mle in (9 * scale, 10 * scale)
    assert likelihood.interval(0.6) == (8 * scale, 12 * scale)


def test_discrete_with_many_values(rng):
    n = np.round(rng.normal(5000, 100, DRAWS))
    likelihood = lf.integrated_likelihood(posterior_of({"n": stats.randint(0, 10**7)}, n=n), "n")
    assert_normal(likelihood, 5000, 100)
    assert all(isinstance(value, int) for value in (likelihood.mle, *likelihood.interval()))


@pytest.mark.filterwarnings("ignore::likefree.LikefreeWarning")
def test_a_rare_value_of_a_discrete_function(rng):
    """The prior gives the value 5 a chance of 3e-7, and the data leave no doubt about it."""
    posterior = posterior_of({"x": stats.norm()}, x=rng.uniform(5.1, 5.2, 1000))
    likelihood = lf.integrated_likelihood(posterior, lambda x: np.floor(x))
    assert likelihood.mle == 5
    assert likelihood(4) < 0.001


def test_a_yes_or_no_quantity_gives_the_bayes_factor(rng):
    posterior = posterior_of({"x": stats.norm(-1, 1)}, x=rng.normal(0, 0.3, DRAWS))
    likelihood = lf.integrated_likelihood(posterior, lambda x: x > 0)
    assert likelihood([0, 1]) == pytest.approx([stats.norm.cdf(-1) / stats.norm.cdf(1), 1], rel=0.1)
    assert likelihood.warnings == ()


def test_a_value_known_for_sure(rng):
    likelihood = lf.integrated_likelihood(
        posterior_of({"n": stats.randint(0, 10)}, n=np.full(1000, 4)), "n"
    )
    assert (likelihood.mle, likelihood.interval()) == (4, (4, 4))
    assert likelihood([0, 3, 5, 9]).max() < 0.005
    assert likelihood.warnings == ()


@pytest.mark.parametrize("correlation", [0.3, 0.999])
def test_pair(rng, correlation):
    covariance = 0.04 * np.array([[1, correlation], [correlation, 1]])
    exact = stats.multivariate_normal([1, -1], covariance)
    variance = np.linalg.inv(np.linalg.inv(covariance) + np.eye(2))
    a, b = rng.multivariate_normal(
        variance @ np.linalg.solve(covariance, [1, -1]), variance, DRAWS
    ).T
    posterior = posterior_of({"a": stats.norm(), "b": stats.norm()}, a=a, b=b)
    likelihood = lf.integrated_likelihood(posterior, ("a", "b"))
    points = exact.rvs(500, random_state=rng)
    truth = exact.pdf(points) / exact.pdf([1, -1])
    # Along a ridge the Monte Carlo error varies fourfold with the seed, and the band states it.
    lower, upper = likelihood.band(points)
    assert np.abs(likelihood(*points.T) - truth).max() < (upper - lower).max() / 2
    assert np.mean((lower <= truth) & (truth <= upper)) > 0.95
    assert np.mean((lower <= truth**1.5) & (truth**1.5 <= upper)) < 0.5
    assert likelihood.mle == pytest.approx((1, -1), abs=0.02)
    reach = 0.2 * np.sqrt(stats.chi2.ppf(0.95, 2)) * np.array([-1, 1])
    np.testing.assert_allclose(likelihood.interval(), [1 + reach, -1 + reach], atol=0.03)
    assert likelihood.warnings == ()
    assert "region" in str(likelihood)


def test_pair_under_a_constraint(rng):
    prior = lf.Prior({"a": stats.uniform(), "b": stats.uniform()}, where=lambda a, b: a < b)
    a, b = rng.normal(0.5, 0.1, (2, 2 * DRAWS))
    kept = (a > 0) & (a < b) & (b < 1)
    likelihood = lf.integrated_likelihood(posterior_of(prior, a=a[kept], b=b[kept]), ("a", "b"))
    heights = likelihood([0.499, 0.4, 0.4, 0.6], [0.5, 0.5, 0.6, 0.4])
    assert heights == pytest.approx([1, np.exp(-0.5), np.exp(-1), 0], abs=0.06)


def test_pair_with_its_maximum_on_a_slanted_edge(rng):
    """Multinomial counts of 30, 10 and 0."""
    shares = rng.dirichlet([31, 11, 1], DRAWS)
    posterior = posterior_of({"p": stats.dirichlet([1, 1, 1])}, p=shares)
    likelihood = lf.integrated_likelihood(posterior, ("p[0]", "p[1]"))
    assert likelihood.mle == pytest.approx((0.75, 0.25), abs=0.02)
    assert likelihood(0.735, 0.245) == pytest.approx(0.98**40, abs=0.1)
    assert likelihood(0.8, 0.3) < 1e-6
    assert likelihood.interval()[1] == pytest.approx((0.113, 0.435), abs=0.03)


def test_pair_of_an_integer_and_a_real(rng):
    prior = {"n": stats.randint(0, 3), "x": stats.uniform(-5, 15)}
    n = rng.choice(3, DRAWS, p=[0.2, 0.5, 0.3])
    posterior = posterior_of(prior, n=n, x=rng.normal(n, 0.5))
    likelihood = lf.integrated_likelihood(posterior, lambda n, x: (n, x))
    assert likelihood([0, 1, 2, 1], [0, 1, 2, 1.5]) == pytest.approx([0.4, 1, 0.6, 0.607], abs=0.06)
    assert likelihood.mle == pytest.approx((1, 1), abs=0.08)


@pytest.mark.parametrize(("count", "sd"), [(10**6, 0.3), (5000, 0.3), (5000, 1e-5)])
def test_prior_known_only_by_draws(rng, count, sd):
    variance = 1 / (1 + sd**-2)
    posterior = posterior_of(
        {"x": stats.norm()}, x=rng.normal(variance / sd**2, variance**0.5, DRAWS)
    )
    posterior = replace(posterior, prior=PriorDraws(rng.normal(size=(count, 1)), posterior.layout))
    assert_normal(lf.integrated_likelihood(posterior, "x"), 1, sd, 0.05)


def test_flat_likelihood_has_no_spike(rng):
    posterior = posterior_of({"x": stats.t(3)}, x=rng.standard_t(3, 2000))
    with pytest.warns(lf.LikefreeWarning) as caught:
        likelihood = lf.integrated_likelihood(posterior, "x")
    assert "flat" in str(caught[0].message)
    assert np.all(likelihood([-1e3, -5, 0, 5, 1e3]) == 1)
    assert likelihood.interval() == (-np.inf, np.inf)


def test_a_stray_draw_is_not_the_maximum(rng):
    x = np.append(rng.normal(0, 0.3, 2000), 6)
    with pytest.warns(lf.LikefreeWarning):
        likelihood = lf.integrated_likelihood(posterior_of({"x": stats.norm()}, x=x), "x")
    assert abs(likelihood.mle) < 0.1


def test_data_in_conflict_with_the_prior(rng):
    """The likelihood N(8, 1) peaks where a N(0, 1) prior leaves no draws."""
    posterior = posterior_of({"x": stats.norm()}, x=rng.normal(4, 0.5**0.5, 5000))
    with pytest.warns(lf.LikefreeWarning) as caught:
        likelihood = lf.integrated_likelihood(posterior, "x")
    assert "maximum may lie beyond" in str(caught[0].message)
    assert likelihood.interval()[1] == np.inf


@pytest.mark.filterwarnings("ignore::likefree.LikefreeWarning")
@pytest.mark.parametrize("kind", ["independent", "weighted", "chain"])
def test_band_covers(rng, kind):
    values, covered, widths = np.linspace(-3, 3, 61), [], []
    exact = np.exp(-(values**2) / 2)
    for _ in range(30):
        x, weights = rng.normal(size=2000), None
        if kind == "weighted":
            x = 1.5 * x + 1
            weights = stats.norm.pdf(x) / stats.norm.pdf(x, 1, 1.5)
        if kind == "chain":
            for i in range(1, len(x)):
                x[i] = 0.8 * x[i - 1] + 0.6 * x[i]
        posterior = posterior_of({"x": stats.uniform(-20, 40)}, weights, x=x)
        posterior = replace(posterior, effective_size=2000 / 9 if kind == "chain" else None)
        likelihood = lf.integrated_likelihood(posterior, "x")
        bands = [likelihood.band(values, level=level) for level in (0.95, 0.02)]
        covered.append([np.all((a <= exact + 1e-3) & (exact <= b + 1e-3)) for a, b in bands])
        widths.append(np.max(bands[0][1] - bands[0][0]) * np.sqrt(posterior.ess))
    wide, narrow = np.mean(covered, axis=0)
    assert wide >= 0.95 - 3 * np.sqrt(0.95 * 0.05 / 30)
    assert narrow < wide - 0.15
    assert np.median(widths) < 10


@pytest.mark.filterwarnings("ignore::likefree.LikefreeWarning")
@settings(max_examples=25)
@given(
    seed=st.integers(0, 10**6),
    count=st.sampled_from([30, 300, 3000]),
    shapes=st.tuples(*[st.sampled_from([0.05, 0.5, 1, 5, 1e4])] * 2),
    unit=st.sampled_from([1e-13, 1, 1e9]),
)
def test_any_curve_is_consistent(seed, count, shapes, unit):
    x = unit * np.random.default_rng(seed).beta(*shapes, count)
    likelihood = lf.integrated_likelihood(posterior_of({"x": stats.uniform(0, unit)}, x=x), "x")
    (values,) = likelihood.grid
    lower, upper = likelihood.band(values)
    curve = likelihood(values)
    assert np.all((lower >= 0) & (lower <= curve) & (curve <= upper) & (upper <= 1))
    assert likelihood(likelihood.mle) > 0.95
    assert any(0 <= a <= likelihood.mle <= b <= unit for a, b in likelihood.intervals())
    assert str(likelihood).startswith("Integrated likelihood")


def test_names_stay_text_in_html(rng):
    posterior = posterior_of({"<b>": stats.norm(0, 9)}, **{"<b>": rng.normal(size=1000)})
    assert "<td>&lt;b&gt;</td>" in lf.integrated_likelihood(posterior, "<b>")._repr_html_()


def test_bad_input(rng):
    prior = {"x": stats.norm(0, 9), "v": stats.norm(np.zeros(3)), "c": 1}
    posterior = posterior_of(prior, x=rng.normal(size=500), v=rng.normal(size=(500, 3)))
    for quantity, message in [
        ("y", "not in this result"),
        ("c", "fixed"),
        ("v", r"such as 'v\[0\]'"),
        (("x", "x", "x"), "not 3"),
        (("x", "x"), "tied together"),
        (("x", lambda x: x**2), "tied together"),
        (lambda x: 0 * x, "in every draw"),
    ]:
        with pytest.raises(lf.InputError, match=message):
            lf.integrated_likelihood(posterior, quantity)
    with pytest.raises(lf.InputError, match="effective sample size"):
        lf.integrated_likelihood(replace(posterior, effective_size=3), "x")
    likelihood = lf.integrated_likelihood(posterior, "x")
    with pytest.raises(lf.InputError, match="between 0 and 1"):
        likelihood.interval(95)
    with pytest.raises(lf.InputError, match="one array"):
        likelihood(1, 2)
    assert np.isnan(likelihood(np.nan))
    assert likelihood([-np.inf, np.inf]).max() < 0.01


def test_a_small_fit_tells_a_flat_likelihood_from_a_shaped_one():
    prior = {"mu": stats.norm(), "idle": stats.uniform()}
    model = lf.Model(lambda rng, mu, idle: rng.normal(mu, 0.4), prior, batched=True)
    posterior = lf.infer(model, 0.2, simulations=500, rng=1)
    with pytest.warns(lf.LikefreeWarning, match="is flat"):
        lf.integrated_likelihood(posterior, "idle")
    assert not any("is flat" in text for text in lf.integrated_likelihood(posterior, "mu").warnings)


def test_the_band_widens_by_the_measured_error_of_the_parameters_that_it_needs(rng):
    prior = {"a": stats.norm(0, 3), "b": lambda a: stats.norm(a, 3), "c": stats.norm(0, 3)}
    plain = posterior_of(prior, **dict(zip("abc", rng.normal(size=(3, 2000)), strict=True)))
    rough = replace(plain, shape_errors={"a": 2.0})
    for name, expected in (("b", 2), ("c", 1)):
        wide, narrow = (np.ptp(lf.integrated_likelihood(p, name).band(1.5)) for p in (rough, plain))
        assert wide / narrow == pytest.approx(expected, rel=0.2)


def test_a_fit_measures_its_own_misfit():
    """Few simulations leave the skew of a scale among ten means unfitted, and the ranks show it."""
    data = np.random.default_rng(0).normal(np.arange(10)[:, None], 1, (10, 2))
    model = lf.models.neyman_scott(data, sigma=stats.uniform(0, 5), means=stats.norm(4, 3))
    errors = lf.infer(model, data, simulations=2000, rng=1).shape_errors
    assert errors["sigma"] > 2.5
    model = lf.Model(lambda rng, mu: rng.normal(mu), {"mu": stats.norm()}, batched=True)
    for method in (lf.infer, lf.smc):
        assert 1 < method(model, 1.0, simulations=5000, rng=1).shape_errors["mu"] < 2.5
