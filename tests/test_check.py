"""lf.check: calibration, power, and what it says."""

import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import signal, stats

import likefree as lf
from likefree import files
from likefree.analysis.checking.pvalues import adjusted_pvalues, neighbours
from likefree.running.record import Record

pytestmark = pytest.mark.filterwarnings("ignore::likefree.LikefreeWarning")


def at(model, observed, **draws):
    """A posterior with the given draws, so that no test depends on a sampler's accuracy."""
    theta = np.column_stack(np.broadcast_arrays(*draws.values())).astype(float)
    weights = np.full(len(theta), 1 / len(theta))
    layout = model.prior.layout
    return lf.Posterior(theta, weights, layout, model.prior, Record("given"), model, observed)


def normal_model(n, summary=None):
    return lf.Model(
        lambda rng, mu, sigma: rng.normal(mu[:, None], sigma[:, None], (len(mu), n)),
        {"mu": stats.norm(0, 50), "sigma": stats.uniform(0, 50)},
        summary=summary,
        batched=True,
    )


def normal_posterior(x):
    rng, n = np.random.default_rng(0), len(x)
    sigma = x.std() * np.sqrt(n / rng.chisquare(n - 2, 500))
    return at(normal_model(n), x, mu=rng.normal(x.mean(), sigma / np.sqrt(n)), sigma=sigma)


def check_normal(x, **options):
    return lf.check(normal_posterior(x), rng=1, **options)


def ar1(rng, phi, n):
    return signal.lfilter([1], [1, -phi], rng.normal(size=n + 50))[50:]


def fitted(model, x):
    return lf.infer(model, x, simulations=3000, rng=1)


def read(folder, name):
    return files.read_sheet(folder / name).numbers()[:, -1]


def kinds(result):
    return [panel.kind for panel in result.panels]


def overall(*groups):
    return min(adjusted_pvalues(groups)[0])


def test_the_pvalue_is_uniform_when_the_observed_row_is_like_the_others():
    rng = np.random.default_rng(0)

    def pvalue(shift):
        common = rng.standard_cauchy((60, 1))
        groups = [common + rng.normal(size=(60, 4)), rng.poisson(0.3, (60, 3)).astype(float)]
        groups[0][0, 0] += shift
        return overall(*groups)

    null = np.array([pvalue(0) for _ in range(400)])
    for level in (0.05, 0.2, 0.5):
        assert abs(np.mean(null <= level) - level) < 3.5 * np.sqrt(level * (1 - level) / 400)
    assert np.mean([pvalue(1000) <= 0.05 for _ in range(40)]) > 0.7


@given(st.floats(-1e6, 1e6), st.floats(-290, 290))
def test_the_pvalue_does_not_depend_on_units(shift, power):
    rows = np.random.default_rng(0).normal(size=(100, 3))
    assert overall((rows + shift) * 10**power) == overall(rows)


def test_one_statistic_far_out_among_hundreds_gives_the_least_pvalue():
    rows = np.random.default_rng(0).normal(size=(201, 300))
    rows[0, 17] = 15
    (pvalue,), (scores,), limit = adjusted_pvalues([rows])
    assert pvalue == 1 / 201
    assert np.flatnonzero(np.abs(scores) > limit).tolist() == [17]


def test_the_true_model_is_seldom_doubted_even_with_rounded_data():
    rng = np.random.default_rng(0)
    samples = [rng.normal(3, 2, 300).round(k % 3) for k in range(60)]
    pvalues = np.array([check_normal(x, simulations=200).pvalue for x in samples])
    assert np.sum(pvalues < 0.05) <= 6
    assert np.sum(pvalues < 0.5) > 10


def test_rosenblatt_does_not_fit_laplace_data():
    x = np.random.default_rng(0).laplace(size=1000)
    result = lf.check(fitted(lf.models.rosenblatt(x), x), rng=1)
    assert result.pvalue < 0.01
    assert not result.passed
    assert "does not fit" in result.verdict
    assert "heavier lower tail" in result.verdict
    assert not result.dependent


@pytest.mark.parametrize("summary", [None, lambda x: [x.mean(), x.std()]])
def test_a_users_normal_model_does_not_fit_the_returns(reference_data, summary):
    x = read(reference_data, "returns/cad_log_returns.csv")
    prior = {"mu": stats.norm(0, 0.01), "sigma": stats.uniform(0, 0.05)}
    model = lf.Model(lambda rng, mu, sigma: rng.normal(mu, sigma, len(x)), prior, summary=summary)
    result = lf.check(lf.rejection(model, x, simulations=1000, rng=1), rng=1)
    assert result.simulations == 200
    assert result.to_dict()["aspects"]["Distribution"] < 0.01
    assert "kurtosis" in [miss.name for miss in result.missed]
    assert "volatility clustering" in result.verdict


def test_the_long_memory_series(reference_data):
    def checked(name):
        x = read(reference_data, f"long-memory/{name}.csv")
        return lf.check(fitted(lf.models.fgn(x), x), rng=1)

    nile, video, ethernet = map(checked, ("NileMin", "videoVBR", "ethernetTraffic"))
    assert nile.pvalue > 0.05
    assert "spectrum" in kinds(nile)
    assert video.to_dict()["aspects"]["Spectrum"] < 0.01
    assert ("H", "upper") in [(bound.parameter, bound.side) for bound in video.bounds]
    assert "shape of the distribution" in ethernet.verdict
    assert not ethernet.dependent


def test_an_independent_model_of_a_series_is_told_so():
    x = ar1(np.random.default_rng(0), 0.5, 400)
    result = check_normal(x)
    assert result.dependent
    assert "These data are clearly dependent" in result.verdict
    assert check_normal(np.random.default_rng(0).permutation(x)).pvalue > 0.05


def test_sorted_data_are_not_called_dependent():
    result = check_normal(np.sort(np.random.default_rng(0).normal(size=300)))
    assert result.pvalue > 0.05
    assert "sorted order" in result.notes[0]


def test_a_users_series_model_is_recognised_and_checked_by_its_spectrum():
    model = lf.Model(lambda rng, phi: ar1(rng, phi, 600), {"phi": stats.uniform(-1, 2)})
    rng = np.random.default_rng(0)
    x = ar1(rng, 0.6, 600)
    good, bad = (
        lf.check(at(model, y, phi=rng.normal(0.6, 0.03, 100)), simulations=200, rng=1)
        for y in (x, x + 0.8 * np.sin(2 * np.arange(600)))
    )
    assert good.pvalue > 0.05
    assert kinds(good) == ["distribution", "dependence", "clustering", "spectrum", "summaries"]
    assert "more power at periods near 2." in bad.verdict
    assert not bad.dependent


@pytest.mark.parametrize(
    ("structure", "expected"),
    [
        (None, "values distribution dependence clustering spectrum summaries"),
        ("series", "distribution dependence clustering spectrum summaries"),
        ("sample", "distribution dependence clustering summaries"),
        ("strata", "distribution summaries"),
    ],
)
def test_a_stated_structure_is_obeyed(structure, expected):
    def trend(rng, a):
        return rng.normal(a + np.arange(60) / 10)

    model = lf.Model(trend, {"a": stats.norm()}, structure=structure)
    posterior = at(model, trend(np.random.default_rng(0), 0), a=[0.0])
    assert kinds(lf.check(posterior, simulations=100, rng=1)) == expected.split()


def test_a_few_values_are_checked_whatever_their_structure():
    model = lf.Model(lambda rng, a: rng.normal(a, 1, 3), {"a": stats.norm()}, structure="sample")
    result = lf.check(at(model, [0.0, 9.0, 0.0], a=[0.0]), simulations=200, rng=1)
    assert result.missed[0].name == "value at position 1"


def test_weak_dependence_in_a_long_series_is_recognised():
    """Means of blocks of 100 values hardly show it."""
    model = lf.Model(lambda rng, phi: ar1(rng, phi, 20_000), {"phi": stats.uniform(-1, 2)})
    x = np.random.default_rng(0).normal(size=20_000)
    for phi in (0.0, 0.2):
        result = lf.check(at(model, x, phi=[phi]), simulations=100, rng=1)
        assert ("spectrum" in kinds(result)) == (phi > 0)


@pytest.mark.parametrize(
    ("shape", "structure"), [(300, None), ((60, 2), None), ((20, 4), "strata")]
)
def test_extreme_units_give_the_same_check(shape, structure):
    rng = np.random.default_rng(0)
    x, draws = rng.standard_t(2, shape).round(1), np.abs(rng.normal(0, 0.05, 200))

    def checked(unit):
        model = lf.Model(
            lambda rng, a: rng.normal(a, unit, shape),
            {"a": stats.uniform(0, 5 * unit)},
            summary=np.max,
            structure=structure,
        )
        return lf.check(at(model, x * unit, a=draws * unit), simulations=150, rng=1)

    usual = checked(1.0)
    assert usual.missed and usual.bounds
    for extreme in map(checked, (1e300, 1e160, 1e-170)):
        assert extreme.bounds == usual.bounds
        assert len(extreme.notes) == len(usual.notes) == 1
        assert extreme.pvalue == usual.pvalue
        assert {miss.name for miss in extreme.missed} == {miss.name for miss in usual.missed}
        for panel, expected in zip(extreme.panels, usual.panels, strict=True):
            np.testing.assert_allclose(panel.observed, expected.observed, rtol=1e-6, atol=1e-6)


def test_a_curve_is_checked_position_by_position():
    t = np.linspace(0, 1, 30)
    model = lf.Model(
        lambda rng, a: a[:, None] * t + rng.normal(0, 0.1, (len(a), 30)),
        {"a": stats.norm(0, 5)},
        batched=True,
    )
    y = 2 * t + np.random.default_rng(0).normal(0, 0.1, 30)
    slopes = np.random.default_rng(1).normal(2, 0.03, 200)
    assert lf.check(at(model, y, a=slopes), rng=1).pvalue > 0.05
    y[20] -= 0.7
    assert lf.check(at(model, y, a=slopes), rng=1).missed[0].name == "value at position 20"


def test_counts_with_too_many_zeros():
    model = lf.Model(
        lambda rng, rate: rng.poisson(rate, 200), {"rate": stats.expon(0, 5)}, summary=np.mean
    )
    rng = np.random.default_rng(0)
    x = rng.poisson(4, 200)
    good, bad = (
        lf.check(at(model, y, rate=rng.gamma(y.sum(), 1 / 200, 200)), simulations=200, rng=1)
        for y in (x, x * (rng.random(200) > 0.2))
    )
    assert good.pvalue > 0.05
    assert not good.notes
    assert bad.pvalue < 0.01
    assert "share of zeros" in [miss.name for miss in bad.missed]


def test_fine_rounding_is_allowed_for_and_coarse_rounding_is_named():
    x = np.random.default_rng(0).normal(size=5000)
    fine, coarse = check_normal(np.round(x * 4) / 4), check_normal(np.round(x / 2) * 2)
    assert fine.pvalue > 0.05
    assert "rounded to 0.25" in fine.notes[0]
    assert coarse.pvalue < 0.01
    assert "only 5 distinct values" in coarse.verdict


class Graph:
    def __init__(self, edges):
        self.edges = edges


STRUCTURES = {
    "one number": (lambda rng, a: rng.normal(a), None),
    "columns": (lambda rng, a: rng.normal(a, 1, (50, 3)), np.mean),
    "image": (lambda rng, a: rng.normal(a, 1, (12, 9, 2)), np.mean),
    "dict": (lambda rng, a: {"x": rng.normal(a, 1, 40), "k": rng.poisson(3)}, None),
    "many groups": (lambda rng, a: tuple(rng.normal(a, 1, k) for k in range(1, 12)), None),
    "varying length": (lambda rng, a: rng.normal(a, 1, rng.poisson(40)), np.mean),
    "sometimes empty": (lambda rng, a: np.full(rng.poisson(2 + a), a), len),
    "varying rows": (lambda rng, a: rng.normal([a, 0], 1, (rng.poisson(40), 2)), np.mean),
    "objects": (lambda rng, a: Graph(rng.normal(a)), lambda graph: graph.edges),
    "summary in place": (lambda rng, a: rng.normal(a, 1, 40), lambda x: (x.sort(), x[20])[1]),
}


@pytest.mark.parametrize("name", STRUCTURES)
def test_any_structure_of_data(name):
    simulator, summary = STRUCTURES[name]
    model = lf.Model(simulator, {"a": stats.norm(0, 5)}, summary=summary)
    draws = np.random.default_rng(0).normal(0, 0.05, 100)
    good, bad = (
        lf.check(at(model, simulator(np.random.default_rng(2), a), a=draws), simulations=150, rng=1)
        for a in (0.0, 30.0)
    )
    assert good.pvalue > 0.02
    assert bad.pvalue < 0.01
    json.dumps(bad.to_dict(), allow_nan=False)
    for panel in (*good.panels, *bad.panels):
        curves = np.array([panel.x, panel.observed, panel.lower, panel.median, panel.upper])
        assert np.isfinite(curves).all()
        assert (panel.lower <= panel.upper).all()


def test_columns_that_move_together_are_noticed():
    model = lf.Model(lambda rng, a: rng.normal(a, 1, (100, 2)), {"a": stats.norm()})
    x = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], 100)
    result = lf.check(at(model, x, a=[0.0]), simulations=200, rng=1)
    assert result.missed[0].name == "correlation of column 0 and column 1"


@pytest.mark.parametrize(
    "fit",
    [
        lambda model, x: lf.rejection(model, x, simulations=2000, distance="ks", rng=1),
        lambda model, x: lf.smc(model, x, simulations=3000, particles=200, rng=1).adjust(),
        lambda model, x: lf.exact(model, x, rng=1),
        lambda model, x: lf.infer(model, x, simulations=2000, interest="scale", rng=1),
    ],
)
def test_posteriors_of_every_sampler(fit):
    rng = np.random.default_rng(0)
    good, bad = (
        lf.check(fit(lf.models.normal(x), x), rng=1)
        for x in (rng.normal(size=300), rng.exponential(size=300))
    )
    assert good.pvalue > 0.05
    assert bad.pvalue < 0.01


def test_strata_are_checked_within_themselves():
    rng = np.random.default_rng(1)
    means = rng.normal(0, 3, (60, 1))
    good, bad = (
        lf.check(lf.infer(lf.models.neyman_scott(x), x, simulations=2000, rng=1), rng=1)
        for x in (
            means + rng.normal(size=(60, 4)),
            means + np.exp(means) * rng.normal(size=(60, 4)),
        )
    )
    assert good.pvalue > 0.05
    assert bad.pvalue < 0.01


@pytest.mark.parametrize(
    ("prior", "observed", "expected"),
    [
        (stats.uniform(0, 1), 1.2, [("upper", 1.0)]),
        (stats.uniform(0, 1), -0.05, [("lower", 0.0)]),
        (stats.uniform(0, 1), 0.7, []),
        (stats.uniform(0, 100), 0.5, []),
        (stats.norm(0, 0.25), 1.2, [("upper", None)]),
        (stats.randint(0, 6), 5.1, [("upper", 5.0)]),
    ],
)
def test_a_posterior_that_presses_against_its_prior(prior, observed, expected):
    model = lf.Model(lambda rng, a: rng.normal(a, 0.1), {"a": prior}, batched=True)
    grid = np.arange(-1000, 6001) / 1000
    weights = stats.norm.pdf(observed, grid, 0.1) * (
        prior.pmf if hasattr(prior, "pmf") else prior.pdf
    )(grid)
    draws = np.random.default_rng(0).choice(grid, 2000, p=weights / weights.sum())
    result = lf.check(at(model, observed, a=draws), rng=1)
    assert [(bound.side, bound.value) for bound in result.bounds] == expected
    assert ("widen the prior" in result.verdict) == bool(expected)


def curved_table(rng, rows):
    a = rng.normal(0, 3, rows)
    return a, {"first": a + rng.normal(0, 0.1, rows), "second": a**2 + rng.normal(0, 0.1, rows)}


def test_a_table_is_checked_without_a_simulator(tmp_path):
    rng = np.random.default_rng(0)
    table = lf.Table(*curved_table(rng, 3000))
    like_it = np.column_stack(list(curved_table(rng, 40)[1].values()))
    pvalues = np.array([lf.check(lf.rejection(table, row)).pvalue for row in like_it])
    assert np.sum(pvalues < 0.05) <= 5
    assert np.sum(pvalues < 0.6) > 10
    # Each summary is common enough, but not the two together.
    posterior = lf.rejection(table, [0.0, 9.0], keep=200)
    assert lf.check(posterior).pvalue < 0.01
    assert lf.check(lf.infer(table, [0.0, 9.0], rng=1)).pvalue < 0.01
    assert lf.check(posterior).panels[0].labels == ("first", "second")
    lf.rejection(table, [0.0, -3.0], keep=200).save(tmp_path / "saved")
    assert lf.check(lf.load(tmp_path / "saved")).pvalue < 0.01


def test_one_seed_gives_one_result_whatever_the_workers_or_the_store(tmp_path):
    x = np.random.default_rng(0).normal(size=200)
    posterior = lf.rejection(lf.models.normal(x), x, simulations=4000, rng=1, store=tmp_path / "s")
    plain = lf.check(posterior, rng=2, workers=1).to_dict()
    assert plain["simulations"] == 400
    assert lf.check(posterior, rng=2, workers=2, store=tmp_path / "s").to_dict() == plain
    assert lf.check(posterior, rng=3).to_dict()["aspects"] != plain["aspects"]


def test_bad_input():
    posterior = normal_posterior(np.random.default_rng(0).normal(size=30))
    with pytest.raises(lf.InputError, match="needs a posterior, not a Model"):
        lf.check(posterior.model)
    with pytest.raises(lf.InputError, match="at least 20"):
        lf.check(posterior, simulations=5)
    with pytest.raises(lf.InputError, match="needs the simulator or simulated summaries"):
        lf.check(replace(posterior, model=None))
    with pytest.raises(lf.InputError, match="GB of memory"):
        lf.check(posterior, simulations=10**10)
    with pytest.warns(lf.LikefreeWarning, match="cannot go below 0.01"):
        lf.check(posterior, simulations=50)


def test_a_table_of_many_summaries_raises_no_false_alarms():
    rng = np.random.default_rng(0)
    rows = rng.normal(0, 5, (8150, 1)) * np.linspace(0, 1, 40) + rng.normal(size=(8150, 40))
    pvalues = np.array([overall(neighbours(rows[150:], row)) for row in rows[:150]])
    assert np.sum(pvalues < 0.02) <= 3


def test_a_long_series_is_checked_in_bounded_memory():
    x = lf.stats.fgn(0.8, 10**5, rng=0)
    posterior = at(lf.models.fgn(x), x, H=[0.8], loc=0.0, scale=1.0)
    tracemalloc.start()
    result = lf.check(posterior, simulations=400, workers=1, rng=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.passed
    assert peak < x.nbytes * 400 / 2


@pytest.mark.filterwarnings("ignore::likefree.errors.LikefreeWarning")
@pytest.mark.parametrize("factor", [1, 1.2])
def test_a_step_in_a_spectrum_shows_against_a_table(factor):
    rng = np.random.default_rng(1)
    k, modes = np.geomspace(0.02, 1, 30), np.geomspace(20, 3000, 30)
    size, slope, damping = theta = rng.uniform(0.5, 2, (3, 3001, 1))
    spectra = rng.gamma(modes, size * k**-slope * np.exp(-damping * k) / modes)
    table = lf.Table(dict(zip("abc", theta[:, 1:, 0], strict=True)), spectra[1:])
    observed = spectra[0] * np.where(k > 0.6, factor, 1)
    assert (lf.check(lf.rejection(table, observed)).pvalue < 0.05) == (factor > 1)


def test_a_right_model_is_not_blamed_for_a_poor_fit():
    def counts(rng, rate):
        return rng.poisson(10 * rate)

    vague = lf.Model(counts, {"rate": stats.gamma(0.001, scale=1000)}, batched=True)
    poor = lf.infer(vague, 50, simulations=500, rng=2)
    assert "the fault may lie with the fit" in lf.check(poor, rng=1).verdict
    wrong = lf.check(at(vague, 50, rate=np.linspace(0.9, 1.1, 100)), rng=1)
    assert not wrong.passed and "the fault may lie" not in wrong.verdict
