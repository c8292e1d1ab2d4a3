"""A store resumes its own run exactly, and refuses every other."""

import itertools
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from fragile import OBSERVED, PRIOR, batched_model, fingerprint, normal_model
from hypothesis import given, settings, strategies as st
from scipy import stats

import likefree as lf
from likefree.results.description import describe
from likefree.running.series import Series

pytestmark = pytest.mark.filterwarnings("ignore::likefree.errors.LikefreeWarning")

FIXTURES = Path(__file__).parent / "data" / "format1"


@pytest.fixture
def store(tmp_path):
    return tmp_path / "run #1?.db"


def reject(store, model=None, observed=OBSERVED, **changes):
    call = {"simulations": 600, "rng": 1, "store": store} | changes
    return lf.rejection(model or normal_model(), observed, **call)


def interrupt_at(call):
    calls = itertools.count()

    def before(mu):
        if next(calls) == call:
            raise KeyboardInterrupt

    return before


@settings(max_examples=12)
@given(
    st.sampled_from([lf.rejection, lf.smc, lf.mcmc]),
    st.booleans(),
    st.lists(st.tuples(st.integers(300, 1500), st.floats(0, 1)), min_size=1, max_size=3),
)
def test_no_history_of_budgets_and_stops_changes_a_result(tmp_path_factory, sampler, batched, past):
    store, make = tmp_path_factory.mktemp("any") / "s", batched_model if batched else normal_model
    for budget, share in past:
        model = make(interrupt_at(int(share * (8 if batched else 1.3 * budget))))
        try:
            sampler(model, OBSERVED, simulations=budget, rng=2, store=store)
        except lf.Interrupted as stop:
            assert stop.posterior is None or stop.posterior.simulations <= budget
    resumed = sampler(make(), OBSERVED, simulations=1000, rng=2, store=store)
    assert fingerprint(resumed) == fingerprint(sampler(make(), OBSERVED, simulations=1000, rng=2))


def test_infer_resumes_inside_a_round(store):
    call = {"simulations": 1000, "rng": 2}
    with pytest.raises(lf.Interrupted):
        lf.infer(normal_model(interrupt_at(700)), OBSERVED, store=store, **call)
    made = []
    resumed = lf.infer(normal_model(made.append), OBSERVED, store=store, **call)
    assert len(made) == 300 + 3
    assert fingerprint(resumed) == fingerprint(lf.infer(normal_model(), OBSERVED, **call))


def test_three_generations_and_three_more(store):
    made, call = [], {"particles": 100, "rng": 1}
    three = lf.smc(normal_model(), OBSERVED, generations=3, store=store, **call)
    six = lf.smc(normal_model(made.append), OBSERVED, generations=6, store=store, **call)
    assert len(six.history) == 6
    assert len(made) == six.simulations - three.simulations + 3
    assert fingerprint(six) == fingerprint(lf.smc(normal_model(), OBSERVED, generations=6, **call))


def test_a_larger_budget_and_other_settings_reuse_simulations(store):
    made = []
    reject(store)
    larger = reject(
        store, normal_model(made.append), simulations=2000, distance="manhattan", keep=7
    )
    assert len(made) == 1400 + 3
    assert fingerprint(larger) == fingerprint(
        reject(None, simulations=2000, distance="manhattan", keep=7)
    )


def test_the_seed_that_was_drawn_is_kept(store):
    first = reject(store, rng=None)
    assert fingerprint(reject(store, rng=None)) == fingerprint(first)
    assert fingerprint(reject(None, rng=first.seed)) == fingerprint(first)


def test_structured_data_come_back_with_their_types(store):
    model = lf.Model(lambda rng, mu, sigma: {"n": rng.poisson(sigma, 3), "x": (mu, [[1.5]])}, PRIOR)
    first, second = (lf.simulate(model, 50, data=True, rng=1, store=store).data for _ in range(2))
    assert second["n"].dtype == first["n"].dtype == np.int64
    np.testing.assert_equal(second, first)


def other_summary(summary):
    return normal_model().with_summary(summary)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rng": 2}, "seed is 2, and was 1"),
        ({"observed": OBSERVED[::-1]}, "observed data differ"),
        ({"model": normal_model(shift=1e-6)}, "simulator or summary"),
        ({"model": other_summary(lambda x: [x.sum(), x.max()])}, "summary of the observed"),
        ({"model": other_summary(lambda x: [x.sum(), min(x @ x, 3)])}, "simulator or summary"),
        ({"model": batched_model()}, "batched=True"),
        ({"distance": "energy"}, "needs energy distances"),
        (
            {"model": normal_model(prior=PRIOR | {"mu": stats.norm(0, 3)})},
            r"'mu' is norm\(0, 3\), and was norm\(0, 2\)",
        ),
        ({"model": normal_model(prior=PRIOR | {"mu": stats.norm(1e-6, 2)})}, "prior of 'mu'"),
        ({"model": normal_model(prior=PRIOR | {"sigma": 1.0})}, "'sigma' is fixed at 1"),
        ({"model": normal_model(prior=dict(reversed(PRIOR.items())))}, "are sigma, mu"),
        ({"model": normal_model(prior=lf.Prior(PRIOR, where=lambda mu: mu < 2))}, "constraint"),
    ],
)
def test_another_run_is_refused_and_leaves_no_trace(store, change, message):
    reject(store)
    contents = store.read_bytes()
    with pytest.raises(lf.StoreError, match=message):
        reject(store, **change)
    assert store.read_bytes() == contents
    assert list(store.parent.iterdir()) == [store]


def test_another_method_is_refused_but_a_prediction_may_follow(store):
    posterior = reject(store)
    with pytest.raises(lf.StoreError, match="method is smc, and was rejection"):
        lf.smc(normal_model(), OBSERVED, rng=1, store=store)
    assert np.array_equal(posterior.predict(20, store=store), posterior.predict(20, store=store))
    assert fingerprint(lf.load(store)) == fingerprint(posterior)


def test_a_changed_simulator_of_rare_events_is_noticed(store):
    def coin(bias):
        return lf.Model(lambda rng, p: rng.random() < p * bias, {"p": stats.uniform()})

    lf.simulate(coin(1), 5000, rng=1, store=store)
    with pytest.raises(lf.StoreError, match="simulator"):
        lf.simulate(coin(0.7), 5000, rng=1, store=store)


def test_a_run_goes_on_after_its_bug_is_mended(store):
    def buggy(rng, mu, sigma):
        return rng.normal(mu, sigma, 5) if mu > -5 else 1 / 0

    mended = lf.Model(lambda rng, mu, sigma: rng.normal(mu, sigma, 5), PRIOR)
    with pytest.raises(lf.SimulationError):
        reject(store, lf.Model(buggy, PRIOR))
    assert describe(store).state == "failed"
    assert describe(store).runs[0]["stored"] > 0
    assert fingerprint(reject(store, mended)) == fingerprint(reject(None, mended))


def test_a_store_without_simulations_binds_nobody(store):
    with pytest.raises(lf.InputError, match="shape"):
        reject(store, lf.Model(lambda rng, mu, sigma: np.zeros(2), PRIOR), rng=7)
    assert fingerprint(reject(store)) == fingerprint(reject(None))


def test_a_simulator_that_ignores_rng_resumes_while_its_code_stands(store):
    source = np.random.default_rng
    model = lf.Model(lambda rng, mu, sigma: source().normal(mu, sigma, 5), PRIOR)
    first, second = reject(store, model), reject(store, model)
    assert np.array_equal(first.theta, second.theta)
    assert any("could not be checked" in warning for warning in second.warnings)
    with pytest.raises(lf.StoreError, match="simulator"):
        reject(store, lf.Model(lambda rng, mu, sigma: source().normal(mu, 2 * sigma, 5), PRIOR))


def test_a_series_shares_one_store_and_one_seed(store):
    made = []

    def both(**options):
        with Series("pair", {"store": store, **options}) as series:
            models = {"a": normal_model(made.append), "b": normal_model(made.append, shift=1)}
            return [lf.simulate(m, 100, **series.options(name)) for name, m in models.items()]

    first, second = both(), both()
    assert list(map(fingerprint, first)) == list(map(fingerprint, second))
    assert not np.array_equal(first[0].theta, first[1].theta)
    assert len(made) <= 200 + 2 * 4
    assert [run["part"] for run in describe(store).runs] == ["a", "b"]
    assert describe(store).state == "finished"
    with pytest.raises(lf.StoreError, match="seed"):
        both(rng=1)
    with pytest.raises(KeyboardInterrupt), Series("pair", {"store": store}) as series:
        series.options("c")
        raise KeyboardInterrupt
    assert describe(store).state == "interrupted"


def test_a_running_store_can_be_read_but_not_written(store):
    posterior, seen = reject(None), []

    def meddle(mu):
        if not seen:
            seen.append(describe(store))
            for write in (reject, posterior.save):
                with pytest.raises(lf.StoreError, match="in use"):
                    write(store)

    reject(store, normal_model(meddle))
    assert (seen[0].state, seen[0].result) == ("running", None)
    after = describe(store)
    assert after.state == "finished"
    assert after.to_dict()["result"] == posterior.to_dict()
    assert "mu: norm(0, 2)" in str(after)
    assert str(posterior) in str(after)


def other_database(path):
    with closing(sqlite3.connect(path)) as database:
        database.execute("CREATE TABLE about (key, value)")


def cut(length):
    def make(path):
        reject(path)
        path.write_bytes(path.read_bytes()[:length])

    return make


def newer(path):
    reject(path)
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 99")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: path.write_text("x,y\n" * 500), "not a likefree file"),
        (lambda path: path.write_text("1"), "not a likefree file"),
        (other_database, "not a likefree file"),
        (cut(50), "damaged|not a likefree file"),
        (cut(9000), "damaged"),
        (cut(-1), "damaged"),
        (newer, "format 99"),
    ],
)
def test_a_bad_file_is_refused_and_left_alone(store, make, message):
    make(store)
    contents = store.read_bytes()
    for use in (reject, lf.load, describe, reject(None).save):
        with pytest.raises(lf.StoreError, match=message):
            use(store)
    assert store.read_bytes() == contents
    assert list(store.parent.iterdir()) == [store]


def test_a_changed_number_is_noticed(store):
    number = reject(store).summaries[50, 0].tobytes()
    store.write_bytes(store.read_bytes().replace(number, bytes(8)))
    for use in (reject, lf.load):
        with pytest.raises(lf.StoreError, match="checksum"):
            use(store)


def test_paths_that_cannot_be_stores(tmp_path):
    for path, message in [(tmp_path, "not a file"), (tmp_path / "no" / "s", "folder"), (3, "path")]:
        with pytest.raises(lf.InputError, match=message):
            reject(path)
    with pytest.raises(lf.StoreError, match="does not exist"):
        lf.load(tmp_path / "absent")
    assert not list(tmp_path.iterdir())


def test_a_full_disk_damages_nothing(store, tmp_path):
    resource = pytest.importorskip("resource")
    small, table = reject(store), lf.simulate(batched_model(), 100_000, rng=1)
    small.save(tmp_path / "saved")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, limits[1]))
    try:
        with pytest.raises(lf.StoreError, match="make room"):
            reject(store, simulations=10_000)
        for name in ("saved", "new"):
            with pytest.raises(lf.StoreError, match="make room"):
                table.save(tmp_path / name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not (tmp_path / "new").exists()
    assert fingerprint(lf.load(tmp_path / "saved")) == fingerprint(small)
    assert fingerprint(lf.load(store)) == fingerprint(small)
    resumed = reject(store, simulations=10_000)
    assert fingerprint(resumed) == fingerprint(reject(None, simulations=10_000))


def test_files_of_format_1_still_open(store):
    """Never write these files again. A new format gets a folder of its own."""
    shutil.copy(FIXTURES / "store.db", store)
    old, made = lf.load(store), []
    assert (describe(store).state, old.simulations) == ("finished", 600)
    resumed = reject(store, normal_model(made.append))
    assert len(made) <= 8
    np.testing.assert_allclose(resumed.theta, old.theta, rtol=1e-9)
    posterior, table = lf.load(FIXTURES / "posterior.db"), lf.load(FIXTURES / "table.db")
    assert np.array_equal(posterior.theta, old.theta)
    assert posterior.prior.describe("mu") == "norm(0, 2)"
    lower, upper = lf.integrated_likelihood(posterior, "mu").band(posterior.quantile("mu", 0.1))
    assert 0 <= lower < upper <= 1
    assert table.data.shape == (len(table), 5)
    assert np.allclose(table.summaries[:, 0], table.data.sum(axis=1))
