"""Every writer is atomic, and spares stores and inputs."""

import csv
import gzip
import os
import shutil
import sqlite3
import threading
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from fragile import OBSERVED, fingerprint, normal_model

import likefree as lf
from likefree.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::likefree.errors.LikefreeWarning")


def fit(**options):
    return lf.rejection(normal_model(), OBSERVED, simulations=600, rng=1, **options)


WRITERS = {
    "report": lambda path: fit().report(path, check=False),
    "draws": lambda path: fit().to_csv(path),
    "table": lambda path: lf.simulate(normal_model(), 200, rng=1).to_csv(path),
    "save": lambda path: fit().save(path),
}
every_writer = pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@every_writer
def test_a_store_is_spared_under_any_name(write, tmp_path, monkeypatch):
    lf.simulate(normal_model(), 20, store="run.db")
    os.symlink("run.db", "link.csv")
    monkeypatch.setenv("HOME", str(tmp_path))
    before = contents(tmp_path)
    for name in ("run.db", "link.csv", "~/run.db"):
        with pytest.raises(lf.InputError, match="store of"):
            write(name)
    assert contents(tmp_path) == before


def test_a_saved_result_or_another_database_is_spared(tmp_path):
    fit().save("saved.db")
    with closing(sqlite3.connect("survey.db")) as database:
        database.execute("CREATE TABLE answers (x)")
    before = contents(tmp_path)
    for name in before:
        with pytest.raises(lf.InputError, match="database"):
            fit().to_csv(name)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("option", ["--report run.db", "--save run.csv"])
def test_the_command_line_refuses_before_it_simulates(option, tmp_path, capsys):
    np.savetxt("x.csv", OBSERVED)
    fit(store=option.split()[1])
    before = contents(tmp_path)
    assert main(f"fit normal x.csv --simulations 500 {option}".split()) == 2
    printed = capsys.readouterr()
    assert "the store of a run" in printed.err
    assert not printed.out
    assert contents(tmp_path) == before


@every_writer
def test_a_file_that_was_read_is_spared(write, tmp_path):
    (tmp_path / "given.csv").write_text("mu,s,note\n0.5,1.5,a\n0.25,2.5,b\n0.75,0.5,c\n")
    before = contents(tmp_path)
    lf.Table.from_csv("given.csv", ["mu"], ["s"])
    with pytest.raises(lf.InputError, match=r"an input|not a likefree file"):
        write(tmp_path / "given.csv")
    assert contents(tmp_path) == before


@every_writer
def test_data_that_another_library_read_are_spared(write, tmp_path):
    frame = pd.DataFrame({"day": [1, 2], "cases": [3.5, 8.0]})
    frame.to_csv("plain.csv", index=False)
    frame.to_csv("zipped.csv.gz", index=False)
    frame.to_csv("as_r_does.csv", index=False, quoting=csv.QUOTE_NONNUMERIC)
    frame.to_parquet("binary.parquet")
    np.savetxt("bare.csv", OBSERVED)
    before = contents(tmp_path)
    for name in before:
        with pytest.raises(lf.InputError, match=r"did not write|not a likefree file"):
            write(name)
    assert contents(tmp_path) == before


@every_writer
def test_what_an_earlier_process_wrote_is_replaced(write, tmp_path):
    write("first.gz")
    copy = shutil.copyfile("first.gz", tmp_path / "earlier.gz")
    inode = copy.stat().st_ino
    write(copy)
    assert copy.stat().st_ino != inode


def test_a_notebook_may_write_and_read_its_own_file_repeatedly():
    for rows in (20, 30):
        table = lf.simulate(normal_model(), rows, rng=1)
        table.to_csv("table.csv")
        assert len(lf.Table.from_csv("table.csv", ["mu", "sigma"])) == len(table)


@every_writer
def test_a_failed_write_leaves_the_old_file_and_nothing_else(write, tmp_path):
    resource = pytest.importorskip("resource")
    write("old")
    before, limits = contents(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, limits[1]))
    try:
        for name in ("old", "new"):
            with pytest.raises(lf.InputError, match=f"cannot write (to )?{name}"):
                write(name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(tmp_path) == before


@pytest.mark.skipif(os.name != "posix", reason="needs modes and named pipes")
def test_links_permissions_and_pipes_survive(tmp_path):
    private, posterior = tmp_path / "private", fit()
    private.touch(mode=0o600)
    os.symlink(private, "draws.csv.gz")
    posterior.to_csv("draws.csv.gz")
    assert private.stat().st_mode & 0o777 == 0o600
    os.mkfifo("pipe")
    writer = threading.Thread(target=posterior.to_csv, args=["pipe"], daemon=True)
    writer.start()
    assert (tmp_path / "pipe").read_bytes() == gzip.decompress(private.read_bytes())


@pytest.mark.parametrize(
    ("model", "observed"), [(normal_model(), OBSERVED + 1), (normal_model(shift=1), OBSERVED)]
)
@pytest.mark.parametrize("own_store", [None, "other.db"])
def test_a_result_of_the_same_method_and_seed_is_not_the_same_run(model, observed, own_store):
    kept = fit(store="run.db")
    other = lf.rejection(model, observed, simulations=600, rng=1, store=own_store)
    with pytest.raises(lf.StoreError, match="store of another run"):
        other.save("run.db")
    assert fingerprint(lf.load("run.db")) == fingerprint(kept)
    lf.load("run.db").adjust().save("run.db")
    assert lf.load("run.db").adjusted
