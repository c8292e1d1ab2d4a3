"""What lf.infer says of its own posterior."""

import numpy as np
import pytest
from harness import normal_mean
from hypothesis import given, strategies as st
from scipy import stats
from scipy.signal import lfilter

import likefree as lf
from likefree.learning import Ranks
from likefree.samplers.infer import diagnosis

pytestmark = pytest.mark.filterwarnings("error")


def ranks_of(scores):
    return Ranks(stats.norm.cdf(scores), np.ones(len(scores)), np.ones(len(scores), bool))


@given(st.integers(0, 1000), st.sampled_from([10, 60, 300]))
def test_uniform_ranks_raise_no_alarm(seed, judges):
    scores = np.random.default_rng(seed).normal(size=(judges, 6))
    assert diagnosis.is_calibrated(ranks_of(scores), ranks_of(scores[:, :1]))
    assert not diagnosis.misses_information(ranks_of(scores[:, :1]))


@pytest.mark.parametrize(("shift", "stretch"), [(1, 1), (-1, 1), (0, 2)])
def test_a_shifted_or_overconfident_parameter_is_noticed(shift, stretch):
    scores = np.random.default_rng(1).normal(size=(200, 3))
    scores[:, 1] = shift + stretch * scores[:, 1]
    assert not diagnosis.is_calibrated(ranks_of(scores), None)


@pytest.mark.parametrize(("ratio", "missed", "calibrated"), [(2.5, 1, 1), (1, 0, 1), (0.5, 0, 0)])
def test_the_truth_s_likelihood_tells_too_wide_from_too_narrow(ratio, missed, calibrated):
    truths = np.random.default_rng(1).normal(size=(200, 2))
    ranks = ranks_of(
        stats.norm.ppf(stats.chi2.sf(np.vecdot(truths, truths) / ratio**2, 2))[:, None]
    )
    assert diagnosis.misses_information(ranks) == missed
    assert diagnosis.is_calibrated(None, ranks) == calibrated


@given(st.floats(1, 8))
def test_narrowing_is_the_ratio_of_two_sds(ratio):
    z = np.random.default_rng(1).normal(size=200)
    found = diagnosis.narrowing(stats.norm.logpdf(z, 0, ratio), stats.norm.logpdf(z))
    assert found == pytest.approx(ratio)


def test_it_says_whether_more_simulations_would_help():
    ample = lf.infer(normal_mean(), 1.0, simulations=5000, rng=1)
    assert "More simulations would hardly narrow it" in str(ample)
    model = lf.Model(
        lambda rng, a: rng.normal(np.sinh(2 * a).cumsum(axis=1), 1e-4),
        {"a": stats.norm(np.zeros(3))},
        batched=True,
    )
    with pytest.warns(lf.LikefreeWarning):
        scarce = lf.infer(model, np.array([1.0, -2, 3]), simulations=200, rng=1)
    assert "More simulations may well narrow it" in str(scarce)
    assert any("still narrowing" in warning for warning in scarce.warnings)


@pytest.mark.parametrize("spread", [0, 1])
def test_covariates_that_the_features_cannot_see_are_reported(spread):
    x = spread * np.random.default_rng(0).normal(size=6000)
    model = lf.Model(lambda rng, a, b: rng.normal(a + b * x), dict.fromkeys("ab", stats.norm()))
    y = model.simulator(np.random.default_rng(1), 0.5, 0.5)
    if spread:
        with pytest.warns(lf.LikefreeWarning, match="information that this posterior did not"):
            lf.infer(model, y, simulations=1000, rng=1)
    else:
        assert "from independent values" in str(lf.infer(model, y, simulations=1000, rng=1))


def test_series_end_to_end_are_not_called_independent_rows():
    def simulator(rng, coupling):
        first, second = lfilter([1], [1, -0.6], rng.normal(size=(2, 50)))
        return np.concatenate([first, second + coupling * first])

    model = lf.Model(simulator, {"coupling": stats.uniform(0.5, 1)})
    posterior = lf.infer(model, simulator(np.random.default_rng(0), 1), simulations=450, rng=1)
    assert "independent" not in posterior.diagnostics["structure"]
