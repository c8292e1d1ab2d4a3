"""Simulators whose noise or state is not what it seems, and right ones that look suspect."""

import copy
import importlib
import pickle
import random
import shutil
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from multiprocessing import get_context
from types import SimpleNamespace

import numba
import numpy as np
import pandas as pd
import pytest
from fragile import fingerprint
from harness import matches, normal_mean_posterior
from hypothesis import given, strategies as st
from scipy import stats

import likefree as lf
from likefree.running.runner import Runner

pytestmark = pytest.mark.filterwarnings("ignore::likefree.LikefreeWarning")

PRIOR = {"mu": stats.norm()}
CHANCE = {"p": stats.uniform()}


def says(result, words):
    return any(words in message for message in result.warnings)


def counted(simulator, rows):
    def counting(rng, **parameters):
        rows.append(np.size(next(iter(parameters.values()))))
        return simulator(rng, **parameters)

    return counting


@pytest.fixture(scope="module")
def processes():
    with ProcessPoolExecutor(2, get_context("spawn")) as executor:
        yield executor


@pytest.mark.parametrize(
    "seed_of",
    [
        lambda rng: rng.bit_generator.seed_seq.generate_state(4),
        lambda rng: rng.bit_generator.seed_seq,
        lambda rng: rng.bit_generator.seed_seq.entropy,
        lambda rng: pickle.loads(pickle.dumps(rng)).bit_generator.seed_seq.generate_state(1),
        lambda rng: copy.deepcopy(rng).spawn(1)[0],
    ],
)
def test_each_call_has_its_own_seed_sequence(seed_of):
    model = lf.Model(lambda rng, mu: np.random.default_rng(seed_of(rng)).normal(mu, 0.5), PRIOR)
    posterior = lf.rejection(model, 1.0, simulations=3000, keep=150, rng=1)
    assert matches(posterior, "mu", *normal_mean_posterior(1.0))
    assert not says(posterior, "simulator")


def test_a_call_starts_in_a_state_that_numpy_would_set():
    """Each call leaves half of a random word unused, which must not reach the next."""

    def simulator(rng, mu):
        twin = np.random.SFC64()
        twin.state = rng.bit_generator.state | {"has_uint32": 0}
        return [generator.random(dtype="f4") for generator in (rng, np.random.Generator(twin))]

    ours, numpys = lf.simulate(lf.Model(simulator, PRIOR), 50, rng=1).summaries.T
    assert np.array_equal(ours, numpys) and len(np.unique(ours)) == 50


@numba.njit
def seeded_inside_numba(p):
    np.random.seed(42)
    return np.random.binomial(100, p)


def seeded_globally(rng, p):
    np.random.seed(42)
    return np.random.binomial(100, p)


@pytest.mark.parametrize(
    ("simulator", "batched"),
    [
        (lambda rng, p: (np.random.default_rng(42).random(100) < p).sum(), False),
        (lambda rng, p: seeded_inside_numba(p), False),
        (seeded_globally, False),
        (lambda rng, p: 100 * p, True),
        (lambda rng, p: np.random.default_rng(42).normal(100 * p), True),
    ],
)
@pytest.mark.parametrize("method", [lf.rejection, lf.infer])
def test_a_result_says_that_the_simulator_has_no_noise(simulator, batched, method):
    rows = []
    model = lf.Model(counted(simulator, rows), CHANCE, batched=batched)
    posterior = method(model, 30, simulations=1000, rng=1)
    assert says(posterior, "has no noise") and says(posterior, "from its `rng` argument")
    assert sum(rows) == posterior.simulations <= 1000


@pytest.mark.parametrize(
    ("simulator", "warns"),
    [
        (lambda rng, p: [rng.normal(p), np.random.default_rng(42).normal(p)], True),
        (lambda rng, p: [rng.binomial(9, p), seeded_globally(rng, p)], True),
        (lambda rng, p: [rng.normal(p), seeded_inside_numba(p)], True),
        (lambda rng, p: [rng.normal(p), *np.random.default_rng(42).normal(size=3)], False),
        (lambda rng, p: rng.normal(p * np.random.default_rng(42).normal(size=3)), False),
        (lambda rng, p: handed_on(rng).poisson(20 * p * np.geomspace(1e-4, 1, 200)), False),
        (lambda rng, p: p + np.append(0, rng.normal(size=3)), False),
    ],
    ids=["NumPy", "global", "Numba", "constants", "covariates", "counts", "known start"],
)
def test_a_seed_that_is_fixed_for_only_some_values_is_noticed(simulator, warns):
    for seed in range(5):
        rows = []
        table = lf.simulate(lf.Model(counted(simulator, rows), CHANCE), 300, rng=seed)
        assert says(table, "values have no noise") == bool(table.warnings) == warns
        assert sum(rows) == len(table) == 300


def test_a_program_without_a_seed_or_noise():
    model = lf.Model(lf.external([shutil.which("echo"), "{mu}"]), PRIOR)
    assert says(lf.simulate(model, 64, rng=1), "has no noise")


@pytest.mark.parametrize("noise", [0, 1])
def test_the_runner_tells_samplers_whether_there_is_noise(noise):
    model = lf.Model(lambda rng, mu: rng.normal(mu) if noise else mu, PRIOR)
    with Runner(model, 0.0, simulations=500, method="any", rng=1) as runner:
        runner.run(model.prior.draw(100, runner.rng))
        assert runner.noiseless == (not noise)


def test_the_runner_describes_the_observed_data():
    model = lf.Model(lambda rng, mu: {"x": rng.normal(mu, 1, 50)}, PRIOR, structure="series")
    observed = {"x": np.random.default_rng(0).normal(size=50).round(1)}
    with Runner(model, observed, simulations=10, method="any") as runner:
        [part] = runner.description.parts
    assert (part.name, part.shape, part.rounding.step) == ("x", (50,), 0.1)
    assert runner.description.structure == "series"


@pytest.mark.parametrize("progress", [False, True])
def test_the_bar_says_what_is_being_learned(progress, monkeypatch):
    shown = []
    cell = SimpleNamespace(update=lambda table: shown.append(next(table.columns[4].cells).plain))
    monkeypatch.setitem(sys.modules, "ipykernel", None)
    monkeypatch.setitem(
        sys.modules, "IPython.display", SimpleNamespace(display=lambda *a, **k: cell)
    )
    with Runner(lf.Model(walk, PRIOR), simulations=5, method="any", progress=progress) as runner:
        runner.run(np.zeros((5, 1)))
        with runner.learning("learning [a] likelihood"):
            assert shown[-1:] == (["learning [a] likelihood"] if progress else [])
    assert not progress or shown[-1].endswith("/s")


def moments(x):
    return np.column_stack([x.mean(axis=1), x.std(axis=1)])


def walk(rng, mu):
    for _ in range(300):
        mu = mu + rng.normal(0, 0.1)
    return mu


@pytest.mark.parametrize(
    "simulator",
    [
        lambda rng, mu: mu + rng.normal(),
        lambda rng, mu: mu[:, None] + rng.normal(size=256),
        lambda rng, mu: (mu[:, None] + rng.normal(size=1000)).mean(axis=1),
        lambda rng, mu: mu + np.random.normal(),
        lambda rng, mu: mu + np.random.default_rng(rng.integers(2**32)).normal(),
        lambda rng, mu: np.round(10 * mu) + rng.poisson(1000),
        walk,
        lambda rng, mu: mu + rng.normal() + rng.normal(size=len(mu)),
        lambda rng, mu: mu + 0.01 * np.random.normal() + rng.normal(size=len(mu)),
        lambda rng, mu: mu[:, None] + rng.normal(size=100) + rng.normal(size=(len(mu), 100)),
        lambda rng, mu: moments(mu[:, None] + rng.normal(size=50) + rng.normal(size=(len(mu), 50))),
        lambda rng, mu: np.exp(rng.normal(mu + rng.gamma(2))),
    ],
)
def test_rows_that_share_their_noise_are_refused_early(simulator):
    rows = []
    with pytest.raises(lf.InputError, match="noise of its own"):
        lf.simulate(lf.Model(counted(simulator, rows), PRIOR, batched=True), 100_000, rng=1)
    assert sum(rows) <= 256 + 128


@pytest.mark.parametrize("own", [0, 1])
def test_a_small_budget_can_only_warn_of_shared_noise(own):
    def simulator(rng, mu):
        return mu + rng.normal() + (rng.normal(size=len(mu)) if own else 0)

    model = lf.Model(simulator, PRIOR, batched=True)
    assert says(lf.rejection(model, 0.0, simulations=200, rng=1), "share their noise")
    assert says(lf.simulate(model, 200, rng=1), "share their noise")


def handed_on(rng):
    return np.random.default_rng(rng.integers(2**32))


def compound_poisson(rng, p):
    rows = np.repeat(np.arange(len(p)), rng.poisson(3 * p))
    return np.bincount(rows, rng.exponential(size=len(rows)), len(p))


def truncated(rng, p):
    x = rng.normal(p)
    while (again := x < 0).any():
        x[again] = rng.normal(p[again])
    return x


def outliers(rng, p):
    """How many rows get one is drawn once, and yet the rows are independent."""
    x = rng.normal(p)
    x[rng.permutation(len(p))[: rng.binomial(len(p), 0.5)]] += 10
    return x


RIGHT = {
    "compound Poisson": (compound_poisson, True),
    "truncated": (truncated, True),
    "outliers": (outliers, True),
    "unused draw": (lambda rng, p: rng.normal(p) + 0 * rng.normal(), True),
    "shuffled columns": (lambda rng, p: rng.random((len(p), 30))[:, rng.permutation(30)], True),
    "coin": (lambda rng, p: handed_on(rng).random(len(p)) < p, True),
    "rare event": (lambda rng, p: handed_on(rng).random(len(p)) < p / 500, True),
    "rare jump": (lambda rng, p: p + (np.random.random(len(p)) < 0.002), True),
    "some rows": (lambda rng, p: np.array([q if q < 0.9 else rng.normal() for q in p]), True),
    "failures": (lambda rng, p: np.where(p < 0.8, np.nan, handed_on(rng).normal(p)), True),
    "plain rare jump": (lambda rng, p: p + (random.random() < 0.002), False),
    "plain rare branch": (lambda rng, p: rng.normal() if p > 0.95 else p, False),
    "plain failures": (lambda rng, p: np.nan if p < 0.9 else rng.normal(p), False),
}


@pytest.mark.parametrize("name", RIGHT)
@given(seed=st.integers(0, 2**32), budget=st.integers(400, 700))
def test_right_simulators_pass_within_the_budget(name, seed, budget):
    (simulator, batched), rows = RIGHT[name], []
    model = lf.Model(counted(simulator, rows), CHANCE, batched=batched)
    table = lf.simulate(model, budget, rng=seed)
    assert sum(rows) == table.simulations == len(table) + table.failures == budget
    assert not says(table, "simulator")


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("budget", [1, 2, 17, 63, 64, 159, 160, 400])
def test_a_simulator_with_its_own_entropy_runs_on_any_budget(batched, budget):
    rows = []
    simulator = counted(lambda rng, mu: np.random.default_rng().normal(mu), rows)
    with ThreadPoolExecutor(40) as threads:
        table = lf.simulate(lf.Model(simulator, PRIOR, batched=batched), budget, workers=threads)
    assert sum(rows) == len(table) == len(np.unique(table.summaries)) == budget
    assert says(table, "seed will not repeat") == (budget >= (160 if batched else 64))
    assert not says(table, "no noise")


def test_a_slow_simulator_keeps_all_its_workers_busy_from_the_start():
    together, calls = threading.Barrier(40, timeout=30), iter(range(200))

    def simulator(rng, mu):
        if next(calls) < 40:
            together.wait()
        return rng.normal(mu)

    with ThreadPoolExecutor(40) as threads:
        assert len(lf.simulate(lf.Model(simulator, PRIOR), 200, workers=threads)) == 200


def other_generators():
    """Closures, so that workers get them by value."""
    private, legacy, own = np.random.default_rng(0), np.random.RandomState(0), random.Random(0)
    frozen, compiled = stats.norm(), numba.njit(lambda: np.random.normal() + random.random())
    return {
        "np.random": lambda mu: np.random.normal(mu),
        "random": lambda mu: random.gauss(mu, 1),
        "numba": lambda mu: mu + compiled(),
        "closures": lambda mu: mu + private.normal() + legacy.normal() + own.random(),
        "scipy": lambda mu: mu + frozen.rvs(),
        "now and then": lambda mu: np.random.normal(mu) if mu > 1.5 else mu,
    }


@pytest.mark.parametrize("name", other_generators())
def test_other_generators_follow_the_seed_everywhere(name, processes, tmp_path):
    draw = other_generators()[name]
    model = lf.Model(lambda rng, mu: draw(mu), PRIOR)

    def run(seed=1, **options):
        return lf.smc(model, 1.0, simulations=400, particles=40, rng=seed, **options)

    with pytest.raises(lf.Interrupted):
        calls = iter(range(150))
        cut = lf.Model(lambda rng, mu: draw(mu) if next(calls, -1) >= 0 else interrupt(), PRIOR)
        lf.smc(cut, 1.0, simulations=400, particles=40, rng=1, store=tmp_path / "run.db")
    with ThreadPoolExecutor(3) as threads:
        others = [run(workers=threads), run(workers=processes), run(store=tmp_path / "run.db")]
    assert [*map(fingerprint, others)] == [fingerprint(run())] * 3
    assert fingerprint(run(2))[0] != fingerprint(run())[0]


def interrupt():
    raise KeyboardInterrupt


def test_a_generator_that_only_a_library_names_is_found_by_its_use():
    frame = pd.Series(np.arange(1000.0))
    model = lf.Model(lambda rng, mu: frame.sample(3).to_numpy(), PRIOR)
    one, other = (lf.simulate(model, 100, rng=1) for _ in range(2))
    assert fingerprint(one) == fingerprint(other)
    assert len(np.unique(one.summaries, axis=0)) == 100


def test_the_caller_s_generators_are_left_as_they_were():
    seed, draw = numba.njit(lambda: np.random.seed(3)), numba.njit(lambda: np.random.random())
    private = np.random.default_rng()

    def numbers(rng=None, mu=None):
        return [np.random.normal(), random.gauss(0, 1), draw(), private.random()]

    def next_numbers(between):
        np.random.seed(3), random.seed(3), seed()
        private.bit_generator.state = np.random.PCG64(3).state
        numbers(), between()
        return numbers()

    model = lf.Model(numbers, PRIOR)
    assert next_numbers(lambda: lf.simulate(model, 100, rng=1)) == next_numbers(lambda: None)
    uniforms = lf.simulate(model, 1000, rng=1).summaries
    assert np.abs(np.corrcoef(uniforms.T) - np.eye(4)).max() < 4 / np.sqrt(1000)


FARM = """
import os, random, tempfile, threading
import numpy as np

noise, chance = np.random.default_rng(0), random.Random(0)
SETTINGS, CAP, TABLE = {"shift": 0}, 0, None
SCRATCH, PROCESS = os.path.join(tempfile.gettempdir(), f"farm{os.getpid()}"), os.getpid()

class Farm:
    offset = 0

    def __init__(self):
        self.lock, self.bonus = threading.Lock(), 0

    def __call__(self, rng, mu):
        return rng.normal(mu + self.offset)

farm = Farm()

def flat(): return 0
def steep(): return 4
growth = flat

def from_import(rng, mu):
    return [noise.normal(), chance.random()]

def grow(rng, mu):
    uncapped = 4 * (CAP is None)
    return rng.normal(mu + Farm.offset + SETTINGS["shift"] + farm.bonus + growth() + uncapped)

def load():
    global TABLE
    TABLE = [7]

def local(rng, mu):
    return [TABLE[0], PROCESS == os.getpid(), str(os.getpid()) in SCRATCH, rng.random()]
"""


@pytest.fixture
def farm(tmp_path, monkeypatch):
    (tmp_path / "farm.py").write_text(FARM)
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("farm")
    del sys.modules["farm"]


def test_a_generator_seeded_at_import_gives_no_noise_twice(farm):
    model = lf.Model(lambda rng, mu: time.sleep(0.002) or farm.from_import(rng, mu), PRIOR)
    table = lf.simulate(model, 300, rng=1, workers=2)
    assert [len(np.unique(column)) for column in table.summaries.T] == [300, 300]
    assert fingerprint(table) == fingerprint(lf.simulate(model, 300, rng=1))


def test_workers_see_what_the_script_set_in_a_module(farm):
    model = lf.Model(farm.grow, PRIOR)
    changes = [
        (farm.Farm, "offset", 4),
        (farm, "SETTINGS", {"shift": 4}),
        (farm.farm, "bonus", 4),
        (farm, "growth", farm.steep),
        (farm, "CAP", None),
    ]
    with ProcessPoolExecutor(1, get_context("spawn")) as lasting:
        for number, change in enumerate(changes, 1):
            setattr(*change)
            table = lf.simulate(model, 100, rng=1, workers=2 if number == 1 else lasting)
            assert fingerprint(table) == fingerprint(lf.simulate(model, 100, rng=1))
            assert abs(np.mean(table.summaries[:, 0] - table["mu"]) - 4 * number) < 0.4


def test_workers_keep_what_is_meant_to_be_their_own(farm):
    with ProcessPoolExecutor(1, get_context("spawn"), initializer=farm.load) as executor:
        table = lf.simulate(lf.Model(farm.local, PRIOR), 5, workers=executor)
    assert (table.summaries[:, :3] == [7, 1, 1]).all()


def add_one(state):
    """Add 1 to the first number in `state`, and return what it was."""
    if isinstance(state, SimpleNamespace):
        return add_one(vars(state))
    key = next(iter(state)) if isinstance(state, dict) else 0
    if not np.isscalar(state[key]):
        return add_one(state[key])
    state[key] += 1
    return state[key] - 1


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize(
    "state",
    [
        {"count": 0},
        {"herds": ([np.zeros(2)], "name")},
        np.zeros(20_000),
        SimpleNamespace(count=0, noise=stats.norm()),
    ],
    ids=["dict", "nested", "large", "object"],
)
def test_a_simulator_may_change_any_fixed_value(state, batched):
    model = lf.Model(
        lambda rng, mu, state: rng.normal(mu + add_one(state), 0.5),
        PRIOR | {"state": state},
        batched=batched,
    )
    posterior = lf.rejection(model, 1.0, simulations=3000, keep=150, rng=1)
    assert matches(posterior, "mu", *normal_mean_posterior(1.0))
    assert add_one(copy.deepcopy(state)) == 0


def test_a_rare_change_to_a_fixed_value_is_harmless_or_refused():
    def table(state):
        def simulator(rng, mu, state):
            return [add_one(state) if mu > 2.5 else 0, rng.random()]

        return lf.simulate(lf.Model(simulator, PRIOR | {"state": state}), 1000, rng=1)

    assert not table({"count": [0]}).summaries[:, 0].any()
    with pytest.raises(lf.SimulationError, match="changes the fixed value 'state'"):
        table(np.zeros(20_000))


def test_a_generator_inside_a_copied_fixed_value_still_moves():
    def simulator(rng, mu, state):
        return add_one(state) + state.noise.normal()

    state = SimpleNamespace(count=0, noise=np.random.default_rng(0))
    table = lf.simulate(lf.Model(simulator, PRIOR | {"state": state}), 100, rng=1)
    assert len(np.unique(table.summaries)) == 100
    assert table.summaries.max() < 5


def test_a_store_from_before_generators_were_seeded_resumes(tmp_path, monkeypatch):
    rows = []
    model = lf.Model(counted(lambda rng, mu: np.random.normal(mu), rows), PRIOR)
    with monkeypatch.context() as before:
        before.setattr("likefree.running.isolation._seed", lambda sources, start: start)
        before.setattr("likefree.running.journal.astuple", lambda evidence: (False, -1, "own"))
        before.setattr("likefree.running.probing.Probe.is_cleared_by", lambda *arguments: True)
        old = lf.simulate(model, 300, rng=1, store=tmp_path / "run.db")
    rows.clear()
    new = lf.simulate(model, 400, rng=1, store=tmp_path / "run.db")
    assert np.array_equal(new.summaries[:300], old.summaries)
    assert len(rows) <= 100 + 8
    assert says(new, "could not be checked")


@pytest.mark.parametrize("form", [pd.DataFrame, dict, "batched"])
def test_text_may_be_a_label_or_an_outcome_and_dates_only_labels(form):
    def table(chance, labels):
        def simulator(rng, p):
            shape = (*np.shape(p), 4)
            which = (rng.random(shape) < chance) ^ (np.arange(4) < 2)
            data = {"y": rng.normal(size=shape), "label": np.asarray(labels)[which.astype(int)]}
            return data if form == "batched" else form(data)

        return lf.simulate(lf.Model(simulator, CHANCE, batched=form == "batched"), 30, rng=1)

    words, dates = ["died", "lived"], pd.date_range("2024-01-01", periods=2)
    assert table(0, words).summaries.shape == table(0, dates).summaries.shape == (30, 4)
    assert set(table(0.2, words).summaries[:, :4].flat) == {0, 1}
    with pytest.raises(lf.InputError, match="dates in 'label' change"):
        table(0.2, dates)


@pytest.mark.parametrize("values", [["yes", "no"], [1, 0]])
def test_a_summary_s_labels_must_keep_their_order(values):
    def model(summary, prior=CHANCE):
        return lf.Model(lambda rng, p: rng.choice(values, 50, p=[p, 1 - p]), prior, summary=summary)

    def counts(x):
        return pd.Series(x).value_counts()

    with pytest.raises(lf.InputError, match="change their order, from one simulation"):
        lf.simulate(model(counts, {"p": stats.uniform(0.3, 0.4)}), 30, rng=1)
    often, observed = {"p": stats.uniform(0.75, 0.05)}, np.repeat(values, [15, 35])
    with pytest.raises(lf.InputError, match="change their order, between"):
        lf.rejection(model(counts, often), observed, simulations=30, keep=10, rng=1)
    fixed = model(lambda x: counts(x).reindex(values, fill_value=0), often)
    assert (lf.simulate(fixed, 10, rng=1).summaries[:, 0] > 25).all()
    by_rank = model(lambda x: pd.Series(x == values[0]).astype(float).sort_values())
    assert lf.simulate(by_rank, 10, rng=1).summaries.shape == (10, 50)


def test_state_carried_in_an_array_is_refused():
    def drifting(rng, mu, state):
        state += mu
        return rng.normal(state)

    def infecting(rng, mu):
        ill[rng.integers(100, size=5)] = True
        return ill.sum() + mu

    ill = np.zeros(100, bool)
    for simulator in (partial(drifting, state=np.zeros(3)), infecting):
        with pytest.raises(lf.InputError, match="depends on those before it"):
            lf.simulate(lf.Model(simulator, PRIOR), 50, rng=1)


def test_buffers_caches_counters_and_logs_are_not_state():
    buffer, calls, log = np.zeros(3), np.zeros(1, int), np.zeros(50)
    roots, known = np.zeros(9), set()

    def simulator(rng, mu):
        log[calls[0]] = mu
        calls[0] += 1
        if (k := int(rng.integers(9))) not in known:
            known.add(k)
            roots[k] = np.sqrt(k + 1)
        buffer[:] = rng.normal(mu, roots[k], 3)
        return buffer

    def plain(rng, mu):
        return rng.normal(mu, np.sqrt(rng.integers(9) + 1), 3)

    table, expected = (lf.simulate(lf.Model(s, PRIOR), 50, rng=1) for s in (simulator, plain))
    assert np.array_equal(table.summaries, expected.summaries)
    assert calls[0] == len(np.unique(log)) == 50
