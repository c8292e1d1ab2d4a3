"""`infer` pays for no simulation that its store or table already holds."""

import itertools
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from fragile import fingerprint
from hypothesis import given, settings, strategies as st
from scipy import stats

import likefree as lf

pytestmark = pytest.mark.filterwarnings("ignore::likefree.errors.LikefreeWarning")

FIXTURES = Path(__file__).parent / "data" / "format1"
REPEATED = 3  # Stored simulations are run again to see that the simulator is the same.
NORMAL = {"mu": stats.norm(0, 3)}


@pytest.fixture
def store(tmp_path):
    return tmp_path / "run.db"


class Counted:
    """The mean of `size` normal values, or those values. Ctrl-C comes at call number `stop`."""

    def __init__(self, size=4, summary=np.mean, shift=0.0, stop=None, prior=NORMAL):
        self.made = made = []
        calls = itertools.count(1 if stop is None else -stop)

        def simulator(rng, mu):
            if next(calls) == 0:
                raise KeyboardInterrupt
            made.append(mu)
            return rng.normal(mu + shift, 1, size)

        self.model = lf.Model(simulator, prior, summary=summary)


def infer(store, simulations, observed=(1.0,) * 4, revised=False, **model):
    """The posterior and the number of calls."""
    own = Counted(**model)
    call = {"simulations": simulations, "rng": 1, "store": store, "revised": revised}
    return lf.infer(own.model, np.array(observed), **call), len(own.made)


def is_exact(posterior, observed=(1.0,) * 4):
    """Within four standard errors of the conjugate posterior."""
    sd, error = (np.isfinite(observed).sum() + 1 / 9) ** -0.5, 4 / np.sqrt(posterior.ess)
    shift = (posterior.mean("mu") - np.nansum(observed) * sd**2) / sd
    return abs(shift) < error < 0.5 and abs(posterior.std("mu") / sd - 1) < error / np.sqrt(2)


def change(store, *statements):
    with closing(sqlite3.connect(store)) as database, database:
        return [database.execute(statement).fetchall() for statement in statements][-1]


@pytest.mark.parametrize(("first", "second"), [(2000, 2500), (8000, 8400)])
def test_a_larger_budget_adds_only_the_difference(store, first, second):
    infer(store, first)
    grown, calls = infer(store, second)
    assert (calls, grown.simulations) == (second - first + REPEATED, second)
    assert is_exact(grown)


def test_an_earlier_call_gives_its_own_result_again(store):
    small, grown = infer(store, 300)[0], infer(store, 500)[0]
    assert fingerprint(small) == fingerprint(infer(None, 300)[0])
    for budget, posterior in ((300, small), (500, grown)):
        again, calls = infer(store, budget)
        assert (fingerprint(again), calls) == (fingerprint(posterior), REPEATED)


def test_a_smaller_budget_spends_nothing_and_uses_everything(store):
    infer(store, 600)
    posterior, calls = infer(store, 100)
    assert (calls, posterior.simulations) == (REPEATED, 600)


def test_a_grown_run_that_is_stopped_ends_as_one_that_is_not(store, tmp_path):
    infer(store, 300)
    shutil.copy(store, tmp_path / "copy")
    with pytest.raises(lf.Interrupted):
        infer(store, 900, stop=400)
    resumed, calls = infer(store, 900)
    assert calls == 600 - (400 - REPEATED) + REPEATED
    assert fingerprint(resumed) == fingerprint(infer(tmp_path / "copy", 900)[0])


@settings(max_examples=4)
@given(st.lists(st.tuples(st.integers(50, 500), st.integers(5, 500)), min_size=1, max_size=3))
def test_no_history_of_budgets_and_stops_wastes_a_simulation(tmp_path_factory, past):
    store, drawn = tmp_path_factory.mktemp("any") / "s", set()
    for budget, stop in [*past, (500, None)]:
        own = Counted(stop=stop)
        try:
            posterior = lf.infer(own.model, np.ones(4), simulations=budget, rng=1, store=store)
        except lf.Interrupted:
            posterior = None
        drawn.update(own.made)
    assert len(drawn) == posterior.simulations == 500


def test_a_run_grown_in_five_steps_is_as_accurate_as_one_run(store):
    for budget in range(200, 1001, 200):
        grown, _ = infer(store, budget)
    assert is_exact(grown)
    assert not is_exact(grown, (1.3,) * 4)
    assert grown.ess > 0.75 * infer(None, 1000)[0].ess


def test_a_machine_whose_fits_round_differently_redoes_nothing(store, monkeypatch):
    with pytest.raises(lf.Interrupted):
        infer(store, 1500, stop=1000)
    cholesky = np.linalg.cholesky
    monkeypatch.setattr(np.linalg, "cholesky", lambda matrix: cholesky(matrix) * (1 + 1e-6))
    moved, calls = infer(store, 1500)
    assert (calls, moved.simulations) == (500 + REPEATED, 1500)
    assert is_exact(moved)
    assert fingerprint(infer(store, 1500)[0]) == fingerprint(moved)
    monkeypatch.undo()
    assert infer(store, 1500)[1] == REPEATED


def test_simulations_that_a_kill_left_out_are_made_up(store):
    infer(store, 600)
    [(number, size)] = change(store, "SELECT id, size FROM blocks ORDER BY id LIMIT 1")
    change(store, f"DELETE FROM blocks WHERE id = {number}")
    shutil.copy(store, older := store.with_name("older"))
    grown, calls = infer(store, 700)
    assert (calls, grown.simulations) == (100 + size + REPEATED, 700)
    assert fingerprint(infer(store, 700)[0]) == fingerprint(grown)
    change(older, "DROP TABLE origins")
    lost = f"{120 - size} stored simulations cannot be used"
    with pytest.warns(lf.LikefreeWarning, match=lost), pytest.raises(lf.Interrupted):
        infer(older, 700, stop=REPEATED)


def test_a_store_of_release_0_1_is_used_whole_and_upgraded(store):
    """It ran this model with 400 simulations and then 600, which shared only the first 100."""
    shutil.copy(FIXTURES / "infer.db", store)
    before = change(store, "SELECT * FROM blocks")
    whole, calls = infer(store, 500)
    assert calls <= 45  # Another Python's code looks edited, and then a twentieth is repeated.
    assert whole.simulations == sum(row[3] for row in before) == 900
    assert is_exact(whole)
    assert change(store, "PRAGMA user_version") == [(1,)]
    grown, calls = infer(store, 1000)
    assert calls == 100 + REPEATED
    assert is_exact(grown)
    assert change(store, "PRAGMA user_version") == [(2,)]
    assert change(store, "SELECT * FROM blocks")[: len(before)] == before
    assert fingerprint(lf.load(store)) == fingerprint(grown)


def test_unnoted_proposals_are_estimated_up_to_a_constraint(store):
    prior = lf.Prior(NORMAL, where=lambda mu: mu > 1)
    infer(store, 2000, prior=prior)
    change(store, "DROP TABLE origins")
    posterior, calls = infer(store, 2000, prior=prior)
    sd = (4 + 1 / 9) ** -0.5
    exact = stats.truncnorm((1 - 4 * sd**2) / sd, np.inf, 4 * sd**2, sd)
    assert calls == REPEATED
    assert abs(posterior.mean("mu") - exact.mean()) < 4 * exact.std() / np.sqrt(posterior.ess)


def test_an_edited_simulator_is_still_refused(store):
    infer(store, 300)
    contents = store.read_bytes()
    for revised in (False, True):
        with pytest.raises(lf.StoreError, match="other results"):
            infer(store, 400, shift=0.01, revised=revised)
    assert store.read_bytes() == contents


def test_a_changed_origin_is_noticed(store):
    infer(store, 300)
    change(store, "UPDATE origins SET numbers = zeroblob(length(numbers)) WHERE stage = 1")
    with pytest.raises(lf.StoreError, match="checksum"):
        infer(store, 400)


def test_shared_noise_is_refused_under_any_budget(store):
    model = lf.Model(lambda rng, mu: mu + rng.normal(), NORMAL, batched=True)
    for budget in (1000, 1200):
        with pytest.raises(lf.InputError, match="noise of its own"):
            lf.infer(model, 1.0, simulations=budget, rng=1, store=store)


def test_revised_and_longer_data_start_from_raw_simulations_when_asked(store):
    early, later = (1.2, np.nan, np.nan), (0.9, 2.5, 1.7)
    raw = {"size": 3, "summary": None}
    infer(store, 1500, early, **raw)
    with pytest.raises(lf.StoreError, match="revised=True"):
        infer(store, 2000, later, **raw)
    posterior, calls = infer(store, 2000, later, revised=True, **raw)
    assert calls == 500 + REPEATED
    assert is_exact(posterior, later)
    assert not is_exact(posterior, early)
    assert fingerprint(infer(store, 2000, later, **raw)[0]) == fingerprint(posterior)


def test_gaps_are_filled_beside_a_hidden_part(store):
    def simulator(rng, mu):
        return {"state": np.full(2, np.nan), "seen": rng.normal(mu, 1, 3)}

    model, call = lf.Model(simulator, NORMAL), {"simulations": 1000, "store": store, "rng": 1}
    lf.infer(model, {"seen": [np.nan, 1.0, np.nan]}, **call)
    assert is_exact(lf.infer(model, {"seen": [2, 1.0, 0]}, revised=True, **call), [2, 1, 0])
    assert change(store, "SELECT SUM(size) FROM blocks") == [(1000,)]


def test_text_may_be_revised_too(store):
    words = np.array(["a", "b"])
    model = lf.Model(lambda rng, p: words[rng.binomial(1, p, 3)], {"p": stats.uniform()})
    lf.infer(model, words[[0, 0, 1]], simulations=600, rng=1, store=store)
    posterior = lf.infer(model, words[[0, 1, 1]], simulations=700, store=store, revised=True)
    assert change(store, "SELECT SUM(size) FROM blocks") == [(700,)]
    assert abs(posterior.mean("p") - 0.6) < 4 * 0.2 / np.sqrt(posterior.ess) < 0.2


def test_simulations_of_shorter_data_only_aim_and_are_kept(store):
    short, _ = infer(store, 600)
    longer = (1.0,) * 9
    with pytest.warns(lf.LikefreeWarning, match="only aim"):
        posterior, _ = infer(store, 600, longer, revised=True, size=9)
    assert is_exact(posterior, longer)
    again, calls = infer(store, 600, longer, size=9)
    assert (fingerprint(again), calls) == (fingerprint(posterior), REPEATED)
    assert fingerprint(infer(store, 600)[0]) == fingerprint(short)


def test_another_sampler_says_what_it_cannot_use_before_it_spends(store):
    lf.smc(Counted().model, np.ones(4), particles=100, generations=3, rng=1, store=store)
    own = Counted(stop=REPEATED)
    with pytest.warns(lf.LikefreeWarning, match="cannot use its"), pytest.raises(lf.Interrupted):
        lf.smc(own.model, np.ones(4), particles=50, generations=3, rng=1, store=store)


def test_a_table_of_raw_data_gets_the_learned_likelihood_with_no_new_simulation():
    own, observed = Counted(size=20, summary=None), np.random.default_rng(0).normal(1, 1, 20)
    table = lf.simulate(own.model, 600, rng=1)
    posterior = lf.infer(table, np.append(observed[:-1], 40), rng=1)
    assert len(own.made) == 600
    assert list(posterior.outliers.values()) == [40]
    assert is_exact(posterior, observed[:-1])


def test_a_table_is_topped_up(store):
    own = Counted()
    table = lf.simulate(own.model, 500, rng=1)
    posterior = lf.infer(table, np.ones(4), simulations=1000, rng=1, store=store)
    assert len(own.made) == posterior.simulations == 1000
    assert is_exact(posterior)
    assert posterior.ess > lf.infer(table, np.ones(4), rng=1).ess
    assert lf.infer(table, np.ones(4), simulations=1100, store=store).simulations == 1100
    assert len(own.made) == 1100 + REPEATED


def test_a_reweighted_table_is_topped_up_under_its_new_prior():
    table = lf.simulate(Counted(prior={"mu": stats.norm(2, 4)}).model, 1000, rng=1)
    assert is_exact(lf.infer(table.reweight(NORMAL), np.ones(4), simulations=1500, rng=1))


def test_a_table_of_text_is_topped_up_in_the_codes_of_the_data():
    words = np.array(["a", "b", "c"])
    model = lf.Model(lambda rng, p: words[rng.binomial(2, p, 2)], {"p": stats.uniform()})
    table = lf.simulate(model, 2000, rng=1)
    posterior = lf.infer(table, words[[2, 2]], simulations=2200, rng=1)
    assert abs(posterior.mean("p") - 5 / 6) < 4 * stats.beta(5, 1).std() / np.sqrt(posterior.ess)


def test_a_table_without_a_model_says_that_it_cannot_add():
    table = lf.simulate(Counted().model, 100, rng=1)
    posterior = lf.infer(lf.Table(table.parameters, table.summaries), 1.0, simulations=200)
    assert posterior.simulations == 100
    assert any("no model to add" in warning for warning in posterior.warnings)


def test_a_table_warns_of_summaries_that_the_model_cannot_produce():
    rng = np.random.default_rng(0)
    theta = rng.normal(size=1000)
    table = lf.Table({"theta": theta}, theta[:, None] + rng.normal(size=(1000, 8)))
    clean, wild = (lf.infer(table, [x, *[0] * 7], outliers="keep", rng=1) for x in (0, 30))
    assert not clean.warnings
    assert any("cannot produce" in warning for warning in wild.warnings)
