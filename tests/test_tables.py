"""Reference tables: other priors, the rows' support, importance and held-out calibration."""

import time

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from matplotlib.figure import Figure
from scipy import stats

import likefree as lf

pytestmark = pytest.mark.filterwarnings("ignore::likefree.LikefreeWarning")

WIDE, NORMAL = {"theta": stats.uniform(-5, 10)}, {"theta": stats.norm()}


def flat_rows(n=10_000):
    rng = np.random.default_rng(0)
    theta = rng.uniform(-5, 5, n)
    return {"theta": theta}, rng.normal(theta)


def ordered_rows(n=4000):
    rng = np.random.default_rng(0)
    t = np.sort(rng.uniform(0, 10, (n, 2)))
    return {"t1": t[:, 0], "t2": t[:, 1]}, rng.normal(t)


def test_a_prior_that_the_rows_contradict_is_refused():
    with pytest.raises(lf.InputError, match=r"do not follow the prior of 'theta'.*reweight"):
        lf.Table(*flat_rows(200), prior=NORMAL)
    free = {"t1": stats.uniform(0, 10), "t2": stats.uniform(0, 10)}
    with pytest.raises(lf.InputError, match="do not follow the prior of 't1'"):
        lf.Table(*ordered_rows(), prior=free)
    with pytest.raises(lf.InputError, match="break the prior's constraint"):
        lf.Table(*ordered_rows(), prior=lf.Prior(free, where=lambda t1, t2: t1 > t2))
    assert lf.Table(*ordered_rows(), prior=lf.Prior(free, where=lambda t1, t2: t1 < t2))
    a, b = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], 2000).T
    with pytest.raises(lf.InputError, match="'a' and 'b' are related"):
        lf.Table({"a": a, "b": b}, a, prior={"a": stats.norm(), "b": stats.norm()})


@settings(max_examples=15)
@given(st.integers(1, 3000), st.integers(0, 5), st.integers(0, 99))
def test_the_rows_own_prior_is_accepted_however_they_were_rounded_or_sorted(n, digits, seed):
    prior = lf.Prior({"a": stats.norm(), "b": lambda a: stats.norm(a), "k": stats.poisson(2)})
    rows = prior.sample(n, seed)
    rows = {name: values[np.argsort(rows["a"])].round(digits) for name, values in rows.items()}
    assert len(lf.Table(rows, rows["a"], prior=prior)) == n


def test_a_simulated_table_may_lose_its_failures():
    model = lf.Model(lambda rng, theta: np.where(theta > 0, theta, np.nan), WIDE, batched=True)
    assert lf.simulate(model, 2000, rng=1).prior is model.prior


@pytest.mark.parametrize("prior", [WIDE, None])
def test_reweighting_gives_the_posterior_under_the_new_prior(prior, tmp_path):
    table = lf.Table(*flat_rows(), prior=prior)
    table.reweight(NORMAL).save(tmp_path / "table.db")
    new = lf.load(tmp_path / "table.db")
    for posterior in (lf.infer(new, 2.0, rng=1), lf.rejection(new, 2.0, keep=1000).adjust()):
        error = 4 * 0.5**0.5 / np.sqrt(min(posterior.ess, 1000))
        assert posterior.mean("theta") == pytest.approx(1, abs=error)
        assert posterior.std("theta") == pytest.approx(0.5**0.5, abs=error)
    assert len(new) == len(table)
    assert lf.rejection(table, 2.0, keep=1000).mean("theta") == pytest.approx(2, abs=0.13)
    assert lf.calibrate(new, keep=500, adjust=True, replicates=60, rng=1).truths.std() < 1.3
    with pytest.raises(lf.InputError, match=r"table\.save"):
        new.to_csv(tmp_path / "table.csv")


def test_reweighting_changes_the_evidence():
    table = lf.Table(*flat_rows(), prior=WIDE)
    tables = {"narrow": table.reweight(NORMAL), "wide": table}
    factor = lf.choose(tables, 1.0, rng=1).bayes_factor("narrow", "wide")
    assert factor == pytest.approx(10 * stats.norm.pdf(1, 0, 2**0.5), rel=0.12)


@pytest.mark.parametrize("known", [True, False])
def test_reweighting_some_parameters_of_any_kind(known):
    entries = {"n": stats.loguniform(1, 1000), "k": stats.randint(0, 6), "p": stats.uniform()}
    rows = lf.Prior(entries).sample(20_000, 0)
    table = lf.Table(rows, rows["p"], prior=entries if known else None)
    new = table.reweight({"n": stats.uniform(1, 99), "k": stats.binom(5, 0.2)})
    means = np.average(new.theta, axis=0, weights=new.weights)
    assert (np.abs(means - [50.5, 1, 0.5]) < 4 * np.array([29, 0.9, 0.29]) / 2000**0.5).all()
    assert new.weights.sum() / len(table) == pytest.approx(1, abs=0.06)
    assert lf.infer(new, 0.5, simulations=2000, rng=1)["n"].max() <= 100


def test_reweighting_to_joint_and_constrained_priors():
    old = {"p": stats.dirichlet([1, 1, 1]), "m": stats.multivariate_normal([0, 0], 4)}
    table = lf.simulate(lf.Model(lambda rng, p, m: rng.normal(m), old, batched=True), 20_000, rng=0)
    entries = {"m": stats.norm([1, 1]), "p": stats.dirichlet([4, 2, 2])}
    new = table.reweight(lf.Prior(entries, where=lambda m: m[0] < m[1]))
    exact = [1 - np.pi**-0.5, 1 + np.pi**-0.5, 0.5, 0.25, 0.25]
    assert np.average(new.theta, axis=0, weights=new.weights) == pytest.approx(exact, abs=0.09)
    assert new.weights.sum() / len(table) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("rows", "prior", "message"),
    [
        (flat_rows, {"theta": stats.norm(5, 3)}, "beyond the rows' range of 'theta'"),
        (flat_rows, {"mu": stats.norm()}, "no parameter 'mu'"),
        (flat_rows, {"theta": 1.0}, "cannot fix 'theta'"),
        (flat_rows, {"theta": stats.randint(0, 3)}, "the rows have fractions"),
        (ordered_rows, {"t1": stats.uniform(1, 3), "t2": stats.uniform(5, 3)}, "depend on each"),
    ],
)
def test_what_weights_cannot_do_is_refused(rows, prior, message):
    with pytest.raises(lf.InputError, match=message):
        lf.Table(*rows()).reweight(prior)


def test_draws_keep_the_order_that_all_rows_have():
    table, observed = lf.Table(*ordered_rows()), [5.5, 4.5]
    # t2 − t1 is N(−1, 2) cut at zero.
    exact = stats.truncnorm(0.5**0.5, np.inf, -1, 2**0.5)
    for posterior in (
        lf.infer(table, observed, rng=1),
        lf.rejection(table, observed, keep=400).adjust(),
    ):
        gaps = np.diff(posterior.draw(20_000, np.random.default_rng(0)))
        assert gaps.min() > 0
        assert gaps.mean() == pytest.approx(exact.mean(), abs=4 * exact.std() / 200**0.5)
    assert posterior.adjusted


def test_other_bounds_between_two_parameters_hold_and_none_is_made_up():
    rng = np.random.default_rng(0)
    rows = rng.random((6000, 3))
    free = lf.Table(dict(zip("abc", rows.T, strict=True)), rng.normal(rows, 0.2))
    kept = rows[:, 0] + 2 * rows[:, 2] < 1.5
    bounded = lf.Table(dict(zip("abc", rows[kept].T, strict=True)), free.summaries[kept])
    for table, bound in ((bounded, True), (free, False)):
        posterior = lf.infer(table, [0.8, 0.5, 0.5], rng=1)
        assert ((posterior["a"] + 2 * posterior["c"]).max() < 1.5) == bound


def test_a_parameter_with_many_whole_values_is_drawn_as_bars():
    prior = {"k": stats.randint(1, 100)}
    model = lf.Model(lambda rng, k: rng.normal(k, 20), prior, batched=True)
    ax = lf.rejection(model, 50.0, simulations=5000, keep=1000, rng=1).plot(ax=Figure())
    assert len(ax.patches) > 80
    assert sum(bar.get_height() for bar in ax.patches) == pytest.approx(1)
    assert ax.lines[0].get_ydata() == pytest.approx(1 / 99)


def test_importance_names_the_summaries_that_inform_each_parameter(tmp_path):
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=(3, 2000))
    summaries = {"of a": rng.normal(a, 0.3), "twin": rng.normal(a, 0.3), "$b^2$": b**2}
    summaries |= {"noise": rng.standard_cauchy(2000), "count": rng.poisson(1, 2000)}
    posterior = lf.rejection(lf.Table({"a": a, "b": b, "c": c}, summaries), [0, 0, 1, 0, 1])
    shares = posterior.importance()
    assert [shares["a"][name] for name in ("of a", "twin")] == pytest.approx([0.5, 0.5], abs=0.15)
    assert next(iter(shares["b"].items())) == ("$b^2$", pytest.approx(1, abs=0.1))
    assert sum(shares["a"].values()) == pytest.approx(1)
    assert not any(shares["c"].values())
    axes = lf.plots.importance(shares, ax=Figure())
    assert axes[1].get_yticklabels()[0].get_text() == "$b^2$"
    posterior.report(tmp_path / "page.html", check=False)
    assert "say the most about each" in (tmp_path / "page.html").read_text("utf-8")
    posterior.save(tmp_path / "saved.db")
    with pytest.raises(lf.InputError, match="needs the table or the model"):
        lf.load(tmp_path / "saved.db").importance()


def test_importance_without_a_table_simulates():
    model = lf.Model(
        lambda rng, mu, sd: rng.normal(mu, sd, 50),
        {"mu": stats.norm(), "sd": stats.uniform(0.5, 2)},
        summary=lambda x: [x.mean(), x.std()],
        summary_names=["mean", "spread"],
    )
    posterior = lf.rejection(model, np.linspace(-2, 2, 50), simulations=400, rng=1)
    shares = posterior.importance(simulations=1000)
    assert min(shares["mu"]["mean"], shares["sd"]["spread"]) > 0.9


def test_infer_is_calibrated_on_rows_that_it_has_not_seen():
    table = lf.Table(*flat_rows(600))
    result = lf.calibrate(table, method="infer", replicates=70, rng=1)
    assert result.passed
    assert result.rmse["theta"] == pytest.approx(0.9, abs=4 * 0.9 / 140**0.5)
    assert result.simulations == 0
    # A row that stayed in would be its own exact match, and the only one.
    sparse = lf.Table({"theta": np.arange(30.0)}, np.random.default_rng(0).permutation(30))
    assert lf.calibrate(sparse, method="infer", rng=1).prediction_error["theta"] > 0.7


def test_calibration_gives_infer_the_raw_data_with_their_model_and_the_time_left(tmp_path):
    def simulator(rng, mu):
        return {
            "x": rng.normal(mu, size=20),
            "sign": np.where(rng.normal(mu, size=2) > 0, "+", "-"),
        }

    model = lf.Model(simulator, {"mu": stats.norm()})
    table = lf.simulate(model, 600, rng=1)
    table.take(np.arange(60)).save(tmp_path / "table")
    studies = [
        lf.calibrate(small, method="infer", replicates=2, rng=1)
        for small in (table.take(np.arange(60)), lf.load(tmp_path / "table", model))
    ]
    np.testing.assert_array_equal(*(study.means for study in studies))
    began = time.process_time()
    with pytest.raises(lf.SimulationError, match="before the timeout"):
        lf.calibrate(table, method="infer", timeout=0.5, rng=1)
    assert time.process_time() - began < 6  # One whole training takes about ten seconds.


def test_networks_find_what_many_summaries_say_only_together():
    rng = np.random.default_rng(0)
    summaries = rng.normal(size=(3020, 12))
    exact = (summaries[:, :6] * summaries[:, 6:]).sum(axis=1)
    table = lf.Table({"x": rng.normal(exact, 0.5)[20:]}, summaries[20:])
    means = [lf.infer(table, row, rng=1).mean("x") for row in summaries[:10]]
    # Any linear summary leaves the whole sd, of 2.4.
    assert np.sqrt(np.mean((means - exact[:10]) ** 2)) < 0.8
