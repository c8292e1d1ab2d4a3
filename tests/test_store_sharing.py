"""A store beside readers, forked processes and network file systems."""

import errno
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from fragile import OBSERVED, eventually, fingerprint, normal_model

import likefree as lf
from likefree.results.description import describe

pytestmark = pytest.mark.filterwarnings("ignore::likefree.errors.LikefreeWarning")


@pytest.fixture
def store(tmp_path):
    return tmp_path / "run.db"


def fit(store, before=lambda mu: None, **changes):
    call = {"simulations": 600, "particles": 50, "rng": 1, "store": store} | changes
    return lf.smc(normal_model(before), OBSERVED, **call)


def open_reader(store):
    reader = sqlite3.connect(store, isolation_level=None)
    reader.execute("BEGIN")
    reader.execute("SELECT * FROM about").fetchall()
    return reader


def stored(store):
    return sum(run["stored"] for run in describe(store).runs)


def test_a_run_goes_on_past_a_reader_and_writes_later(store, monkeypatch):
    # As for a slow simulator, each task is committed before the next begins.
    monkeypatch.setattr("likefree.running.journal._MOST_UNSAVED_SECONDS", 0)
    calls, readers, caught_up = [], [], []

    def read_for_a_while(mu):
        calls.append(mu)
        if len(calls) == 100:
            readers.append(open_reader(store))
        if len(calls) == 500:
            readers.pop().close()
            caught_up.append(eventually(lambda: stored(store) > 100))

    posterior = fit(store, read_for_a_while)
    assert caught_up == [True]
    assert stored(store) >= posterior.simulations
    assert fingerprint(lf.load(store)) == fingerprint(fit(None))


def test_a_reader_that_never_leaves_does_not_cost_the_result(store):
    first = fit(store, simulations=300)
    with closing(open_reader(store)), pytest.warns(lf.LikefreeWarning, match="Another program"):
        posterior = fit(store, timeout=3)
    assert fingerprint(posterior) == fingerprint(fit(None))
    assert fingerprint(lf.load(store)) == fingerprint(first)


KILLED_WITH_A_FORK = """
import os, sys, time
from likefree.running.series import Series

with Series("smc", {"store": sys.argv[1], "rng": 1}):
    if not os.fork():
        print(os.getpid(), flush=True)
    time.sleep(600)
"""


@pytest.mark.skipif(os.name != "posix", reason="needs fork")
def test_a_forked_worker_does_not_keep_the_lock_of_a_killed_run(store):
    command = [sys.executable, "-c", KILLED_WITH_A_FORK, store]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as run:
        worker = int(run.stdout.readline())
        try:
            assert describe(store).state == "running"
            run.kill()
            run.wait()
            assert describe(store).state == "killed"
            assert fingerprint(fit(store)) == fingerprint(fit(None))
        finally:
            run.kill()
            os.kill(worker, signal.SIGKILL)


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_is_named_as_the_cause(store, monkeypatch, number):
    def flock(*arguments):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", flock)
    with pytest.raises(lf.StoreError, match="file system does not support locks"):
        fit(store)
    assert not store.exists()


@pytest.mark.parametrize("share", ["server", "wsl.localhost"])
def test_a_path_whose_uri_names_a_server(store, monkeypatch, share):
    """On Windows, the URI of a file on a share has the server where SQLite allows none."""
    monkeypatch.setattr(Path, "as_uri", lambda path: f"file://{share}{path.as_posix()}")
    posterior = fit(store)
    posterior.save(store.with_name("100% #1?mode=ro"))
    for path in store.parent.iterdir():
        assert fingerprint(lf.load(path)) == fingerprint(posterior)
