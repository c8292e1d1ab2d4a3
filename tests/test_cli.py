import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import likefree as lf
from likefree.cli import main, priors

ROSENBLATT = Path(__file__).parents[1] / "examples" / "rosenblatt_sample.csv"
X = np.random.default_rng(0).normal(2, 1, size=50)
MODELS = """
import os, pathlib, time
import likefree as lf
from scipy import stats

def simulate(rng, mu, sigma):
    return rng.normal(mu, sigma, size=50)

def mean(x):
    return [x.mean()]

prior = {"mu": stats.norm(0, 5), "sigma": 1}
model = lf.Model(simulate, prior, summary=mean)
wide = lf.Model(simulate, prior | {"sigma": 10}, summary=mean)
broken = lf.Model(lambda rng, mu, sigma: {}["key"], prior)

def sized(data):
    prior = {"mu": stats.norm([0] * data.shape[1], 5)}
    simulate = lambda rng, mu: rng.normal(mu, 1, data.shape)
    return lf.Model(simulate, prior, summary=lambda x: x.mean(0))

def talk(rng, mu, sigma):
    print("from Python")
    os.write(1, b"from the descriptor\\n")
    return simulate(rng, mu, sigma)

calls = []

def dawdle(rng, mu, sigma):
    calls.append(mu)
    if len(calls) > 300:
        pathlib.Path("started").touch()
        time.sleep(0.05)
    return simulate(rng, mu, sigma)

talking, slow = (lf.Model(f, prior, summary=mean) for f in (talk, dawdle))
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    np.savetxt("x.csv", X, header="x", comments="")
    Path("m.py").write_text(MODELS)


@pytest.fixture
def run(capsys):
    def run(line, status=0):
        returned = main(shlex.split(line))
        printed = capsys.readouterr()
        assert returned == status, printed.err
        return printed

    return run


@pytest.fixture
def answer(run):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return lambda line: json.loads(run(f"{line} --json").out, parse_constant=refuse)


def process(line):
    command = [sys.executable, "-m", "likefree", *shlex.split(line)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def assert_conjugate(figures, values=X, prior_sd=5):
    precision = len(values) + prior_sd**-2
    assert figures["mean"] == pytest.approx(values.sum() / precision, abs=0.4 * precision**-0.5)
    assert figures["sd"] == pytest.approx(precision**-0.5, rel=0.25)


def test_rosenblatt_gives_the_exact_posterior(answer):
    result = answer(f"fit rosenblatt '{ROSENBLATT}' --fix loc=0 --fix scale=1 --seed 1")
    designed = ["parameters", "observations", "simulations", "failures", "ess", "stop_reason"]
    assert list(result)[:8] == [*designed, "seed", "warnings"]
    assert list(result["parameters"]["D"]) == ["mean", "sd", "lower", "upper"]
    assert result["parameters"]["D"]["mean"] == pytest.approx(0.2935, abs=0.008)
    assert 0.007 < result["parameters"]["D"]["sd"] < 0.0105
    assert (result["observations"], result["seed"], result["warnings"]) == (1000, 1, [])
    exact = answer(f"fit rosenblatt '{ROSENBLATT}' --fix loc=0 --fix scale=1 --method exact")
    assert exact["parameters"]["D"]["mean"] == pytest.approx(0.2935, abs=1e-4)


def test_rosenblatt_ignores_shift_and_scale(answer):
    np.savetxt("moved.txt", 1000 + 250 * np.loadtxt(ROSENBLATT, skiprows=1))
    original, moved = (
        answer(f"fit rosenblatt '{path}' --seed 1")["parameters"]["D"]
        for path in (ROSENBLATT, "moved.txt")
    )
    assert moved == pytest.approx(original, abs=0.15 * original["sd"])


WIDE = "--prior A=uniform:-1:1 --prior B=uniform:0:1 --prior g=uniform:-5:5 --prior k=uniform:0:10"


@pytest.mark.parametrize("prior", ["", WIDE])
def test_gandk_on_the_returns(answer, reference_data, prior):
    result = answer(f"fit gandk '{reference_data}/returns/cad_log_returns.csv' --seed 1 {prior}")
    exact = {"A": (-8.44e-5, 4.6e-5), "B": (1.667e-3, 5.8e-5), "g": (0.02, 0.032)}
    for name, (mean, sd) in (exact | {"k": (0.346, 0.026)}).items():
        assert result["parameters"][name]["mean"] == pytest.approx(mean, abs=1.5 * sd)
        assert 0.8 < result["parameters"][name]["sd"] / sd < 1.4


def test_the_nile(answer, reference_data):
    nile = f"'{reference_data}/long-memory/NileMin.csv' --seed 1"
    result = answer(f"fit fgn {nile} --likelihood H")
    assert result["parameters"]["H"]["mean"] == pytest.approx(0.838, abs=0.0125)
    assert 0.021 < result["parameters"]["H"]["sd"] < 0.030
    assert result["likelihoods"]["H"]["mle"] == pytest.approx(0.838, abs=0.02)
    assert result["check"]["passed"]
    d = answer(f"fit arfima {nile}")["parameters"]["d"]
    assert d["mean"] + 0.5 == pytest.approx(0.904, abs=0.016)


@pytest.mark.parametrize("series", ["videoVBR.csv'", "ethernetTraffic.csv' --marginal empirical"])
def test_a_misfit_is_said_in_plain_words(run, reference_data, series):
    line = f"fit fgn '{reference_data}/long-memory/{series} --seed 1 --simulations 2000"
    printed = run(f"{line} --json")
    assert "The model does not fit" in printed.err
    assert any("does not fit" in text for text in json.loads(printed.out)["warnings"])


def test_text_shows_estimates_and_verdict(run):
    Path("skewed.txt").write_text("\n".join(map(str, np.exp(2 * X))))
    assert "The model does not fit" in run("fit normal skewed.txt --simulations 2000 --seed 1").out
    printed = run("fit normal x.csv --simulations 2000 --seed 1")
    assert "97.5%" in printed.out and "No sign of misfit" in printed.out
    assert printed.err.startswith("x.csv: read 50 values") and printed.err.count("\n") == 1


@pytest.mark.parametrize(
    ("options", "method", "adjusted"),
    [
        ("", "infer", False),
        ("--method smc", "smc", True),
        ("--keep 200", "rejection", True),
        ("--method rejection --tolerance 0.02 --no-adjust", "rejection", False),
        ("--method mcmc", "mcmc", False),
    ],
)
def test_each_method_on_a_model_in_a_file(answer, options, method, adjusted):
    result = answer(f"fit m.py:model x.csv --simulations 6e3 --seed 1 {options}")
    assert (result["method"], result["adjusted"]) == (method, adjusted)
    assert result["simulations"] <= 6000
    assert_conjugate(result["parameters"]["mu"])


def test_priors_replace_those_of_a_file(answer):
    line = "fit m.py:wide x.csv --simulations 2000 --seed 1 --fix sigma=1 --prior mu=normal:0:0.5"
    assert_conjugate(answer(line)["parameters"]["mu"], prior_sd=0.5)


def test_a_function_of_the_data_gets_a_matrix_and_vector_priors(answer):
    np.savetxt("two.csv", np.c_[X, -X], delimiter=",")
    result = answer("fit m.py:sized two.csv --simulations 2000 --seed 1 --prior mu=normal:0:3")
    assert_conjugate(result["parameters"]["mu[1]"], -X, prior_sd=3)


@pytest.mark.parametrize(
    ("text", "mean", "sd"),
    [
        ("uniform:1:4", 2.5, 0.75**0.5),
        ("integers:1:3", 2, (2 / 3) ** 0.5),
        ("normal:-1:2", -1, 2),
        ("exponential:3", 3, 3),
        ("gamma:4:0.5", 2, 1),
        ("lognormal:1:1", np.exp(1.5), np.exp(1.5) * (np.e - 1) ** 0.5),
    ],
)
def test_prior_spellings(text, mean, sd):
    prior = priors.overrides([f"a={text}"], [], {})["a"]
    assert (prior.mean(), prior.std()) == pytest.approx((mean, sd))


def test_several_distances_share_the_budget_and_the_store(answer):
    line = "fit m.py:model x.csv --distance ks --distance wasserstein --keep 60 --simulations 3000"
    result = answer(f"{line} --store run.db")
    entropies = result["diagnostics"]["entropies"]
    assert result["diagnostics"]["chosen"] == min(entropies, key=entropies.get)
    assert (result["simulations"], result["adjusted"], len(entropies)) == (3000, False, 2)
    assert answer(f"{line} --store run.db") == result
    shown = answer("show run.db")["result"]["parameters"]
    assert shown["mu"] == pytest.approx(result["parameters"]["mu"])


def test_two_samples_and_strata(answer):
    Path("counts.csv").write_text("before;after\n30;15\n34;19\n32;\n")
    result = answer("fit poisson_ratio counts.csv --likelihood ratio --simulations 4000 --seed 1")
    assert result["observations"] == 5
    assert result["likelihoods"]["ratio"]["mle"] == pytest.approx(32 / 17, rel=0.1)
    pairs = X.reshape(25, 2)
    np.savetxt("strata.txt", pairs)
    for method in ("infer", "smc"):
        line = f"fit neyman_scott strata.txt --method {method} --simulations 4000 --seed 1"
        (name, sigma), *others = answer(line)["parameters"].items()
        assert (name, others) == ("sigma", [])
        assert sigma["mean"] == pytest.approx(pairs.var(1, ddof=1).mean() ** 0.5, abs=sigma["sd"])


def test_arfima_takes_its_order(answer):
    result = answer("fit arfima x.csv --order 1,0 --fix d=0 --simulations 500 --interest ar")
    assert [name[:2] for name in result["parameters"]] == ["ar"]


def test_files_that_a_fit_writes(answer, run):
    line = "fit normal x.csv --simulations 1000"
    result = answer(f"{line} --save p.lf --report r.html --store run.db")
    assert lf.load("p.lf").mean("loc") == pytest.approx(result["parameters"]["loc"]["mean"])
    assert f"--seed {result['seed']}" in Path("r.html").read_text(encoding="utf-8")
    assert answer("show run.db")["state"] == "finished"
    assert "a saved result" in run("show p.lf").out
    assert answer(f"{line} --store run.db --save draws.csv") == result
    draws = np.loadtxt("draws.csv", delimiter=",", skiprows=1)
    assert draws[:, 0].mean() == pytest.approx(result["parameters"]["loc"]["mean"], abs=0.01)
    assert "the store of a run" in run(f"{line} --save run.db", status=2).err
    assert "another run" in run(f"{line} --store run.db --fix loc=2", status=2).err
    assert "needs the store" in run(f"{line} --revised", status=2).err


REFUSED = {
    "fit normal": "DATA requires an argument",
    "fit normal x.csv --sed 1": "Did you mean --seed?",
    "fit normal x.csv --simulations 0.5": "whole number",
    "fit normal x.csv --workers many": "a count or tcp://",
    "fit normal absent.csv": "No such file",
    "fit normal [red]x[/blue].csv": "[red]x[/blue].csv",
    "fit normal x.csv --column y": "its columns are 'x'",
    "fit laplace x.csv": "one of arfima, fgn, gandk",
    "fit m.py:absent x.csv": "it has model, wide",
    "fit m.py:simulate x.csv": "takes (rng, mu, sigma)",
    "fit m.py:mean x.csv": "returned a list",
    "fit m.py:sized x.csv": "m.py, line 18: IndexError",
    "fit normal x.csv --fix mu=1": "no parameter 'mu', only loc, scale",
    "fit normal x.csv --fix loc=0,5": "one number",
    "fit normal x.csv --fix loc=0 --prior loc=normal:0:1": "both --prior and --fix",
    "fit normal x.csv --prior loc=uniform:1:0": "lower bound below",
    "fit normal x.csv --prior loc=normal:0:-1": "cannot take",
    "fit normal x.csv --prior loc=normal:0": "normal:MEAN:SD",
    "fit normal x.csv --order 1,1": "not an option of normal",
    "fit normal x.csv --method infer --keep 5": "--keep does not go with",
    "fit normal x.csv --distance ks --adjust": "compares whole samples",
    "fit m.py:broken x.csv --likelihood nu": "'nu' is not in this result",
    "fit m.py:broken x.csv --report ./x.csv": "would overwrite an input",
    "fit m.py:broken x.csv --save m.py": "would overwrite an input",
    "fit m.py:broken x.csv --save a --store a": "the file of --store",
    "fit m.py:broken x.csv --report absent/r.html": "folder that does not exist",
    "fit table x.csv": "needs --summaries",
    "choose normal x.csv": "two or more",
    "choose normal poisson_ratio x.csv": "different kinds of data",
    "calibrate normal": "needs a data file",
    "show x.csv": "not a likefree file",
}


@pytest.mark.parametrize("line", REFUSED)
def test_bad_input_gets_one_line(run, line):
    printed = run(line, status=2)
    assert REFUSED[line] in printed.err
    said = [text for text in printed.err.splitlines() if not text.startswith("x.csv: read ")]
    assert (printed.out, len(said)) == ("", 1)


def test_a_crash_in_the_simulator_shows_where(run):
    printed = run("fit m.py:broken x.csv", status=1)
    assert "mu=" in printed.err and "KeyError" in printed.err


@pytest.fixture
def table():
    rng = np.random.default_rng(1)
    mu = rng.normal(0, 5, size=4000)
    summaries = np.c_[rng.normal(mu, 50**-0.5), rng.normal(size=4000)]
    np.savetxt("par.csv", mu, header="[b]mu\x1b[0m", comments="")
    np.savetxt("sim.csv", summaries, header="mean,noise", comments="", delimiter=",")
    return "--parameters par.csv --summaries sim.csv"


@pytest.mark.parametrize(
    "observed",
    [
        "noise,mean\n0.1,{}\n",
        "{},0.1\n",
        '"","x"\n"noise",0.1\n"mean",{}\n',
        "site,mean,noise\nnorth,-3.5,0.2\nsouth,{},0.1\n",
    ],
)
def test_observed_summaries_in_any_layout(answer, table, observed):
    Path("obs.csv").write_text(observed.format(X.mean()))
    row = "--row SOUTH" * ("south" in observed)
    result = answer(f"fit table obs.csv {table} --keep 300 {row}")
    assert_conjugate(*result["parameters"].values())


def test_names_from_files_stay_text(run, table):
    Path("obs.csv").write_text("mean\n1.5\n")
    assert "lacks 'noise'" in run(f"fit table obs.csv {table}", status=2).err
    assert "[b]mu\\x1b[0m" in run(f"fit table obs.csv {table} --column mean").out


@pytest.mark.parametrize("method", ["infer", "rejection"])
def test_the_musigma2_table(answer, reference_data, method):
    stem = f"'{reference_data}'/tables/musigma2"
    files = f"{stem}_stat_obs.csv --parameters {stem}_par_sim.csv --summaries {stem}_stat_sim.csv"
    result = answer(f"fit table {files} --method {method} --seed 1")["parameters"]
    assert result["mu"]["mean"] == pytest.approx(3.4196, abs=0.25 * 0.0574)
    assert result["sigma2"]["mean"] == pytest.approx(0.1678, abs=0.25 * 0.0346)


def test_choice_on_the_human_table(answer, reference_data):
    stem = f"'{reference_data}'/tables/human"
    result = answer(
        f"choose table {stem}_obs.csv --summaries {stem}_sim.csv.gz --row 2 --keep 7500"
    )
    expected = {"bott": 0.951, "const": 0.044, "exp": 0.005}
    assert result["probabilities"] == pytest.approx(expected, abs=0.01)


def test_choice_with_labels_in_a_file_of_their_own(answer):
    values = np.random.default_rng(1).normal(np.repeat([0, 1], 3000))
    np.savetxt("sim.csv", values, header="s", comments="")
    Path("index.csv").write_text("model\n" + "null\n" * 3000 + "shifted\n" * 3000)
    Path("obs.csv").write_text("s\n0.5\n")
    line = "choose table obs.csv --summaries sim.csv --parameters index.csv --keep 1500"
    result = answer(f"{line} --weight shifted=3")
    assert result["probabilities"] == pytest.approx({"null": 0.25, "shifted": 0.75}, abs=0.04)


def test_choice_between_models(answer):
    Path("skewed.txt").write_text("\n".join(map(str, np.exp(X))))
    result = answer("choose normal gandk skewed.txt --simulations 3000 --seed 1 --fix c=0.8")
    assert result["probabilities"]["gandk"] > 0.95


def test_calibration_of_a_model_and_of_a_table(answer, table):
    line = (
        "calibrate m.py:model --truth mu=1 --keep 100 --simulations 3000 --replicates 60 --seed 1"
    )
    assert answer(line)["parameters"]["mu"]["rmse"] == pytest.approx(50**-0.5, rel=0.3)
    (figures,) = answer(f"calibrate table {table} --replicates 60 --seed 1")["parameters"].values()
    assert figures["rmse"] == pytest.approx(50**-0.5, rel=0.3)


def test_workers_and_their_prints_leave_the_json_as_it_is(answer):
    options = "x.csv --simulations 300 --seed 1"
    out, err = process(f"fit m.py:talking {options} --workers 2 --json").communicate()
    assert json.loads(out) == answer(f"fit m.py:model {options}")
    assert "from Python" in err and "from the descriptor" in err


def test_a_scheduler_by_its_address(answer):
    distributed = pytest.importorskip("distributed")
    line = "fit m.py:model x.csv --simulations 300 --seed 1"
    place = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, processes=False, **place) as cluster:
        assert answer(f"{line} --workers {cluster.scheduler_address}") == answer(line)


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_prints_the_result_so_far(number):
    # A shell starts background jobs with SIGINT ignored, which their children inherit.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    running = process("fit m.py:slow x.csv --simulations 1000 --save p.lf --json")
    signal.signal(signal.SIGINT, previous)
    while not Path("started").exists() and running.poll() is None:
        time.sleep(0.02)
    running.send_signal(number)
    result = json.loads(running.communicate()[0])
    assert (running.returncode, result["stop_reason"], result["check"]) == (
        130,
        "interrupted",
        None,
    )
    assert lf.load("p.lf").simulations == result["simulations"] < 1000


def test_a_timeout_is_no_failure(answer):
    result = answer("fit m.py:slow x.csv --method rejection --timeout 1")
    assert result["stop_reason"] == "timeout"
    assert any("not checked" in text for text in result["warnings"])


def imported_by(line):
    code = "import sys; from likefree.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", code, *line.split()]
    return set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())


def test_only_what_is_used_is_imported():
    assert not {"numpy", "scipy"} & imported_by("fit --help")
    modules = imported_by("fit m.py:model x.csv --simulations 300")
    unused = {"matplotlib", "jinja2", "sklearn", "pandas", "loky", "python_calamine", "numba"}
    unused |= {"pyarrow", "dateutil"}
    assert "scipy" in modules and not unused & modules


def test_a_tiny_sample_is_checked_too(answer):
    Path("few.txt").write_text("1.5\n2.5\n3.1\n0.2\n")
    assert answer("fit normal few.txt --simulations 500 --seed 1")["check"]["passed"]
