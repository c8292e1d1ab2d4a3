"""One seed gives one result wherever the simulations run, and workers may die."""

import os
import random
import signal
import threading
import time
import warnings
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from functools import cache
from multiprocessing import get_context

import numpy as np
import pytest
import threadpoolctl
from fragile import (
    OBSERVED,
    PRIOR,
    batched_model,
    eventually,
    fingerprint,
    is_gone,
    logged,
    logger,
    normal_model,
)
from scipy import stats

import likefree as lf
from likefree.running.series import Series

pytestmark = pytest.mark.filterwarnings("ignore::likefree.errors.LikefreeWarning")

CALLS = {
    "rejection": lambda **o: lf.rejection(normal_model(), OBSERVED, simulations=1500, **o),
    "batched": lambda **o: lf.rejection(batched_model(), OBSERVED, simulations=9000, **o),
    "energy": lambda **o: lf.rejection(
        normal_model(), OBSERVED, simulations=300, distance="energy", **o
    ),
    "smc": lambda **o: lf.smc(normal_model(), OBSERVED, simulations=1500, particles=100, **o),
    "mcmc": lambda **o: lf.mcmc(normal_model(), OBSERVED, simulations=900, chains=20, **o),
    "infer": lambda **o: lf.infer(normal_model(), OBSERVED, simulations=1000, **o),
    "table": lambda **o: lf.simulate(normal_model(), 1500, data=True, **o),
}


@cache
def serial(name):
    return fingerprint(CALLS[name](rng=3))


def local_cluster():
    distributed = pytest.importorskip("distributed")
    import dask

    shape = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    shape["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        distributed.LocalCluster(**shape, dashboard_address=None, silence_logs=50) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


client = pytest.fixture(local_cluster, scope="module", name="client")
# Its workers may still be restarting after a test.
doomed = pytest.fixture(local_cluster, scope="module", name="doomed")


@pytest.fixture(scope="module")
def processes():
    with ProcessPoolExecutor(2, get_context("spawn")) as executor:
        yield executor


@pytest.mark.parametrize("name", CALLS)
def test_one_seed_gives_one_result_everywhere(name, client, processes, tmp_path):
    own = [2] if name == "smc" else []  # They start anew for each run, and then act as `processes`.
    with ThreadPoolExecutor(5) as threads:
        for workers in (*own, threads, processes, client):
            assert fingerprint(CALLS[name](rng=3, workers=workers)) == serial(name), workers
    for _ in ("written", "read"):
        assert fingerprint(CALLS[name](rng=3, store=tmp_path / "run.db")) == serial(name)


def test_global_generators_follow_the_seed_on_a_cluster(client):
    model = lf.Model(lambda rng, mu, sigma: [np.random.normal(mu), random.random()], PRIOR)
    tables = [lf.simulate(model, 2000, rng=1, workers=workers) for workers in (1, client)]
    assert fingerprint(tables[0]) == fingerprint(tables[1])


def test_another_seed_gives_another_result():
    assert fingerprint(CALLS["smc"](rng=4))[0] != serial("smc")[0]


def test_built_in_model_is_the_same_on_threads_and_processes(processes):
    model = lf.models.normal(OBSERVED)
    tables = [lf.simulate(model, 20_000, rng=1, workers=w) for w in (1, 2, processes)]
    assert fingerprint(tables[0]) == fingerprint(tables[1]) == fingerprint(tables[2])


def test_every_way_to_name_a_cluster(client):
    for workers in (client.scheduler.address, client.cluster, client.get_executor()):
        assert fingerprint(CALLS["rejection"](rng=3, workers=workers)) == serial("rejection")
    plugins = client.run(lambda dask_worker: list(dask_worker.plugins))
    assert not [name for names in plugins.values() for name in names if "likefree" in name]
    assert client.submit(abs, -1).result() == 1


def test_executor_of_unknown_size():
    class Wrapper(Executor):
        def submit(self, function, *arguments):
            return threads.submit(function, *arguments)

    with ThreadPoolExecutor(3) as threads:
        assert fingerprint(CALLS["smc"](rng=3, workers=Wrapper())) == serial("smc")


def test_model_reaches_each_worker_once(client, processes, tmp_path):
    for number, workers in enumerate((2, processes, client)):
        arrivals, calls = tmp_path / f"arrivals{number}", tmp_path / f"calls{number}"

        class Counted:
            def __reduce__(self, arrive=logger(arrivals)):  # noqa: B008
                return arrive, (0,)

        def before(mu, counted=Counted(), log=logger(calls, 0.002)):  # noqa: B008
            log(mu)

        lf.smc(normal_model(before), OBSERVED, simulations=400, particles=30, workers=workers)
        reached = [pid for pid, _ in logged(arrivals)]
        assert sorted(reached) == sorted({pid for pid, _ in logged(calls)})
        assert os.getpid() not in reached
        assert len(logged(calls)) == 400


def test_own_workers_end_with_the_run(tmp_path):
    lf.simulate(normal_model(logger(tmp_path / "log")), 50, workers=2)
    assert all(is_gone(pid) for pid, _ in logged(tmp_path / "log"))


def test_a_series_of_runs_shares_its_processes(tmp_path):
    def tables(workers, before):
        with Series("several", {"rng": 1, "workers": workers}) as series:
            models = {str(shift): normal_model(before, shift=shift) for shift in range(4)}
            return [fingerprint(lf.simulate(m, 30, **series.options(n))) for n, m in models.items()]

    assert tables(2, logger(tmp_path / "log")) == tables(1, abs)
    processes = {pid for pid, _ in logged(tmp_path / "log")}
    assert len(processes) <= 2
    assert all(map(is_gone, processes))


def test_no_two_workers_repeat_a_stream_that_is_not_rng():
    frozen, private, draw, other = (
        stats.norm(),
        np.random.default_rng(0),
        np.random.rand,
        random.random,
    )
    model = lf.Model(
        lambda rng, mu, sigma: (
            time.sleep(0.005)
            or [
                np.random.rand(),
                private.random(),
                draw(),
                other(),
                float(frozen.rvs()),
                os.getpid(),
            ]
        ),
        PRIOR,
    )
    with warnings.catch_warnings(), ProcessPoolExecutor(2, get_context("fork")) as forks:
        warnings.simplefilter("ignore")
        table = lf.simulate(model, 100, rng=1, workers=forks)
    assert len(np.unique(table.summaries[:, 5])) == 2
    assert len(np.unique(table.summaries[:, :5])) == 500
    assert np.array_equal(table.summaries[:, :5], lf.simulate(model, 100, rng=1).summaries[:, :5])


@pytest.mark.parametrize(
    "set_late",  # The second is what a Dask LocalCluster does to its caller.
    [{}, {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}, {"MKL_NUM_THREADS": ""}],
)
def test_linear_algebra_has_one_thread_in_a_run(monkeypatch, set_late):
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    for name, value in set_late.items():
        monkeypatch.setenv(name, value)

    def threads(rng=None, **parameters):
        libraries = threadpoolctl.threadpool_info()
        return max(found["num_threads"] for found in libraries if found["user_api"] == "blas")

    with threadpoolctl.threadpool_limits(2):
        for workers in (1, 2):
            assert set(
                lf.simulate(lf.Model(threads, PRIOR), 4, workers=workers).summaries.flat
            ) == {1}
        assert threads() == 2


def test_a_slow_call_does_not_hold_up_the_others():
    calls, all_others_ran = [], threading.Event()

    def before(mu):
        calls.append(mu)
        if len(calls) == 200:
            all_others_ran.set()
        if mu == calls[0]:
            assert all_others_ran.wait(60)

    with ThreadPoolExecutor(2) as threads:
        table = lf.simulate(normal_model(before), 200, rng=1, workers=threads)
    assert fingerprint(table) == fingerprint(lf.simulate(normal_model(), 200, rng=1))


def test_timeout_does_not_favour_quick_parameters(tmp_path):
    model = normal_model(lambda mu: time.sleep(0.2 * (mu > 0)))
    whole = lf.simulate(normal_model(), 1000, rng=1)
    with ThreadPoolExecutor(8) as threads:
        for _ in ("fresh", "resumed"):
            cut = lf.simulate(
                model, 1000, rng=1, workers=threads, timeout=1.5, store=tmp_path / "s"
            )
            assert cut.record.stop_reason == "timeout"
            assert np.array_equal(cut.theta, whole.theta[: len(cut)])


def die_once(marker):
    def before(mu):
        if mu < -4 and not os.path.exists(marker):
            open(marker, "w").close()
            os.kill(os.getpid(), signal.SIGKILL)

    return before


def test_a_worker_that_dies_changes_nothing(doomed, tmp_path):
    for number, workers in enumerate((2, doomed)):
        model = normal_model(die_once(tmp_path / str(number)))
        result = lf.smc(model, OBSERVED, simulations=1500, particles=100, rng=3, workers=workers)
        assert (tmp_path / str(number)).exists()
        assert fingerprint(result) == serial("smc")
    assert eventually(lambda: len(doomed.nthreads()) == 2)


@pytest.mark.parametrize("kind", ["processes", "batched", "dask"])
def test_a_value_that_kills_workers_is_named(kind, doomed):
    make, count = (batched_model, 6) if kind == "batched" else (normal_model, 20)
    fatal = lf.simulate(make(), count, rng=1)["mu"][3]
    model = make(lambda mu: np.any(mu == fatal) and os._exit(9))
    with pytest.raises(lf.SimulationError, match=f"mu={fatal}.*kills its worker") as caught:
        lf.simulate(model, count, rng=1, workers=doomed if kind == "dask" else 2)
    assert caught.value.parameters["mu"] == fatal
    assert eventually(lambda: len(doomed.nthreads()) == 2)


def test_a_users_broken_executor_is_reported():
    model = normal_model(lambda mu: os._exit(9))
    with (
        ProcessPoolExecutor(1, get_context("spawn")) as executor,
        pytest.raises(lf.SimulationError, match="stopped working"),
    ):
        lf.simulate(model, 10, workers=executor)


def test_an_exception_in_a_worker_keeps_its_values_and_traceback(client, processes):
    model = normal_model(lambda mu: mu < -3 and {}["absent"])
    for workers in (processes, client):
        with pytest.raises(lf.SimulationError, match=r"(?s)KeyError.*Traceback") as caught:
            lf.simulate(model, 500, rng=1, workers=workers)
        assert caught.value.parameters["mu"] < -3


def test_a_model_that_cannot_travel(processes):
    lock = threading.Lock()
    with pytest.raises(lf.InputError, match="cannot be sent"):
        lf.simulate(normal_model(lambda mu: lock.locked()), 10, workers=2)

    class Absent:
        def __reduce__(self):
            return __import__, ("a_module_that_workers_lack",)

    with pytest.raises(lf.InputError, match=r"cannot load.*a_module_that_workers_lack"):
        lf.simulate(normal_model(lambda mu, needs=Absent(): None), 10, workers=processes)  # noqa: B008


@pytest.mark.parametrize("workers", [0, -1, 1.5, "two", True, [1]])
def test_bad_workers(workers):
    with pytest.raises(lf.InputError, match="workers must be"):
        lf.simulate(normal_model(), 10, workers=workers)


def process_ids(workers, **options):
    model = lf.Model(lambda rng, mu, sigma: time.sleep(0.005) or [os.getpid(), rng.random()], PRIOR)
    return set(lf.simulate(model, 40, workers=workers, **options).summaries[:, 0])


def test_a_dask_executor_keeps_its_options(client):
    (first, one), (second, other) = client.run(os.getpid).items()
    assert process_ids(client.get_executor(workers=[first])) == {one}

    async def offer(dask_worker):
        await dask_worker.set_resources(licence=1)

    client.run(offer, workers=[second])
    assert process_ids(client.get_executor(resources={"licence": 1}, pure=True)) == {other}


@pytest.mark.parametrize("lacking", ["workers", "resources"])
def test_a_run_without_workers_says_so_and_goes_on_when_one_comes(lacking, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr("likefree.running.cluster._SECONDS_BEFORE_WARNING", 0.2, raising=False)
    shape = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "threads_per_worker": 1}
    shape["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    count, said = int(lacking == "resources"), []
    with (
        distributed.LocalCluster(n_workers=count, dashboard_address=None, **shape) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
        warnings.catch_warnings(),
    ):

        def add_a_worker(message, *details):
            if "no worker" in str(message):
                said.append(message)
                cluster.new_spec["options"]["resources"] = {"gpu": 1}
                cluster.scale(count + 1)

        warnings.simplefilter("always")
        warnings.showwarning = add_a_worker
        workers = client.get_executor(resources={"gpu": 1}) if count else client
        assert process_ids(workers, timeout=20) == {os.getpid()}
    assert len(said) == 1
