"""lf.exact against closed forms and reference posteriors."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import likefree as lf

pytestmark = pytest.mark.filterwarnings("error")


def model_with(loglikelihood, prior):
    return lf.Model(lambda rng, **parameters: 0.0, prior, loglikelihood=loglikelihood)


def assert_matches(posterior, name, mean, sd):
    """Within four Monte Carlo standard errors, allowing the sd a kurtosis of 5."""
    error = 4 * sd / np.sqrt(posterior.ess)
    assert posterior.ess > 3900
    assert np.all(abs(posterior.mean(name) - mean) < error)
    assert np.all(abs(posterior.std(name) - sd) < error)


@pytest.mark.parametrize(
    ("centre", "width", "noise"), [(0, 1, 1), (0, 1e6, 1e-3), (-20, 1, 0.5), (3, 1e-3, 1)]
)
def test_one_conjugate_mean_under_wide_narrow_and_conflicting_priors(centre, width, noise):
    prior = {"mu": stats.norm(centre, width), "sd": noise}
    model = model_with(lambda x, mu, sd: stats.norm.logpdf(x, mu, sd), prior)
    precision = width**-2 + noise**-2
    mean, sd = (centre / width**2 + 1.7 / noise**2) / precision, precision**-0.5
    posterior = lf.exact(model, 1.7, rng=0)
    assert stats.kstest(posterior["mu"], stats.norm(mean, sd).cdf).statistic < 0.002
    assert posterior.diagnostics["likelihood_evaluations"] < 300


def test_a_discrete_parameter_gives_the_enumerated_posterior():
    model = model_with(lambda x, n: stats.binom.logpmf(x, n, 0.5), {"n": stats.randint(1, 21)})
    expected = stats.binom.pmf(5, np.arange(21), 0.5)
    found = np.bincount(lf.exact(model, 5, rng=0)["n"], minlength=21) / 4000
    assert_allclose(found, expected / expected.sum(), atol=0.002)
    assert not found[:5].any()


def test_a_likelihood_with_narrow_support():
    model = model_with(lambda x, a: stats.uniform.logpdf(x, a, 0.01), {"a": stats.uniform(0, 1)})
    draws = lf.exact(model, 0.31, rng=0)["a"]
    assert stats.kstest(draws, stats.uniform(0.3, 0.01).cdf).statistic < 0.002


@pytest.mark.parametrize("other", [1.0, stats.norm()])
def test_two_modes_get_their_shares(other):
    prior = {"a": stats.norm(0.3, 1), "b": other}
    model = model_with(lambda x, a, b: stats.norm.logpdf(x, abs(a), 0.01), prior)
    share = 1 / (1 + np.exp(-0.6))
    assert abs(lf.exact(model, 1, rng=0).mean(lambda a: a > 0) - share) < 4 * 0.5 / np.sqrt(4000)


def test_a_constraint_and_a_dirichlet_prior():
    prior = lf.Prior({"a": stats.uniform(), "b": stats.uniform()}, where=lambda a, b: a < b)
    posterior = lf.exact(model_with(lambda x, a, b: 0 * a, prior), 0, rng=0)
    assert (posterior["a"] < posterior["b"]).all()
    assert_matches(posterior, "a", 1 / 3, np.sqrt(1 / 18))

    counts = np.array([30, 2, 11, 7, 50, 9])
    model = model_with(lambda x, p: np.log(p) @ x, {"p": stats.dirichlet(np.ones(6))})
    conjugate = stats.dirichlet(counts + 1)
    assert_matches(lf.exact(model, counts, rng=0), "p", conjugate.mean(), conjugate.var() ** 0.5)


def test_the_normal_model_under_very_wide_priors_and_in_any_units():
    x = 1e-13 * stats.norm.rvs(5, 2, size=40, random_state=0)
    model = lf.models.normal(x, loc=stats.uniform(-1e-7, 2e-7), scale=stats.loguniform(1e-20, 1))
    posterior = lf.exact(model, x, rng=1)
    student = stats.t(39, x.mean(), stats.sem(x))
    assert_matches(posterior, "loc", student.mean(), student.std())
    assert_allclose(lf.exact(model, x, rng=1).theta, posterior.theta, rtol=0)


def test_the_reference_rosenblatt_sample():
    x = np.loadtxt(Path(__file__).parents[1] / "examples" / "rosenblatt_sample.csv", skiprows=1)
    posterior = lf.exact(lf.models.rosenblatt(x, loc=0, scale=1), x, rng=0)
    assert_allclose([posterior.mean("D"), posterior.std("D")], [0.2935, 0.0080], atol=5e-5)
    free, moved = (lf.exact(lf.models.rosenblatt(y), y, rng=0) for y in (x, 1e3 * x - 7e4))
    assert_allclose(free.mean("D"), moved.mean("D"), rtol=1e-6)
    assert_allclose(free.std("D"), 0.0133, rtol=0.08)


def test_the_error_in_d_is_near_the_cramer_rao_bound():
    shapes = np.tile([0.1, 0.2, 0.3, 0.4], 75)
    samples = lf.stats.rosenblatt.rvs(shapes[:, None], size=(300, 1000), random_state=0)
    model = lf.models.rosenblatt(samples[0], loc=0, scale=1)
    errors = [lf.exact(model, x, rng=0).mean("D") for x in samples] - shapes
    ratio = np.sqrt(np.mean(errors**2 * 1000 * lf.stats.rosenblatt.fisher_information(shapes)))
    assert abs(ratio - 1) < 3 / np.sqrt(2 * 300)


@pytest.mark.parametrize(
    ("loglikelihood", "prior", "message"),
    [
        (None, {"a": stats.norm()}, "has none"),
        (lambda x, a: 0.0, {"a": stats.norm()}, "one value for each"),
        (lambda x, a: a * np.nan, {"a": stats.norm()}, "zero likelihood"),
        (lambda x, a: a[:, 0] - np.inf, {"a": stats.norm([0, 0])}, "zero likelihood"),
        (lambda x, a: a[:, 0], {"a": stats.norm(np.zeros(50))}, "not 50"),
    ],
)
def test_what_cannot_be_done_is_refused(loglikelihood, prior, message):
    with pytest.raises(lf.InputError, match=message):
        lf.exact(model_with(loglikelihood, prior), 0.0, rng=0)
