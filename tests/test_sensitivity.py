import json

import numpy as np
import pytest
from scipy import stats

import likefree as lf


def model_with(noise):
    return lf.Model(
        lambda rng, x: rng.normal(x, noise), {"x": stats.uniform(-10, 20)}, batched=True
    )


def test_each_row_is_the_posterior_at_its_tolerance():
    result = lf.sensitivity(model_with(0.1), 0.0, simulations=50_000, distance="euclidean", rng=1)
    errors = 4 / np.sqrt(result.keep)
    exact = np.sqrt(0.1**2 + result.tolerances**2 / 3)  # Normal noise plus a uniform window.
    assert (np.diff(result.tolerances) > 0).all()
    assert (abs(result.plain.sds[:, 0] / exact - 1) < errors).all()
    assert (abs(result.adjusted.sds[:, 0] / 0.1 - 1) < errors).all()
    assert result.plain.sds[-1, 0] > 5 * 0.1
    assert json.loads(json.dumps(result.to_dict()))["keep"] == list(result.keep)


@pytest.mark.parametrize(("noise", "sensitive"), [(0.01, ("x",)), (2.0, ())])
def test_the_verdict(noise, sensitive):
    result = lf.sensitivity(lf.simulate(model_with(noise), 20_000, rng=2), 0.0)
    assert result.sensitive == sensitive
    assert ("still depends" in str(result)) == bool(sensitive)


def test_a_weighted_posterior_needs_no_new_simulations():
    posterior = lf.smc(model_with(0.1), 0.0, simulations=8000, distance="euclidean", rng=3)
    result = lf.sensitivity(posterior)
    assert result.plain.means[-1, 0] == pytest.approx(posterior.mean("x"))
    exact = np.sqrt(0.1**2 + result.tolerances**2 / 3)
    assert (abs(result.plain.sds[:, 0] / exact - 1) < 4 / np.sqrt(result.ess)).all()


def test_exact_matches_and_whole_samples():
    counts = lf.Model(lambda rng, n: rng.binomial(n, 0.5), {"n": stats.randint(1, 21)})
    matched = lf.rejection(counts, 5, simulations=3000, tolerance=0, rng=4)
    assert "plays no part" in lf.sensitivity(matched).verdict
    samples = lf.Model(lambda rng, x: rng.normal(x, size=50), {"x": stats.norm(0, 20)})
    observed = stats.norm.ppf(np.linspace(0.01, 0.99, 50))
    result = lf.sensitivity(samples, observed, simulations=4000, distance="wasserstein", rng=4)
    assert result.adjusted is None
    assert result.sensitive == ("x",)


@pytest.mark.filterwarnings("ignore::likefree.errors.LikefreeWarning")
def test_bad_input():
    posterior = lf.rejection(model_with(1), 0.0, simulations=2000, rng=5)
    for arguments, message in [
        ((posterior.adjust(),), "unadjusted"),
        ((posterior, 0.0), "already has"),
        ((model_with(1),), "observed data"),
        ((lf.simulate(model_with(1), 100), 0.0), "effective sample size"),
    ]:
        with pytest.raises(lf.InputError, match=message):
            lf.sensitivity(*arguments)
