"""The accuracy suite: a quick slice of it, and checks of the yardstick itself."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import likefree as lf
from benchmarks.accuracy.infer import reference_for
from benchmarks.accuracy.infer_coverage import covers
from benchmarks.c2st import c2st, original_c2st
from benchmarks.suite import answers, coverage, report
from benchmarks.suite.problem import Problem, between, normal_terms
from benchmarks.suite.problems import PROBLEMS
from benchmarks.suite.runs import compare, run, verdict
from benchmarks.suite.verify import LIMIT, mismatches
from benchmarks.tasks import model_of, published

QUICK = ["regression_20", "summaries_100", "squares_2"]


@pytest.mark.parametrize("name", QUICK)
def test_infer_is_close_and_does_not_warn(name):
    record = run(PROBLEMS[name], 1)
    assert record.get("error") is None
    assert verdict(record["quantities"]) == "close", report.describe(record, verbose=True)
    assert record["warnings"] == []


def test_rejection_is_not_close():
    problem = PROBLEMS["normal"]
    data = problem.observed(1)
    posterior = lf.rejection(problem.model(), data, simulations=20_000, rng=1)
    assert verdict(compare(problem, posterior, data, answers.answer(problem, 1))) == "far"


@pytest.mark.parametrize(
    ("shift", "stretch", "expected"),
    [
        (0, 1, "close"),
        (-0.6, 1, "off"),
        (0, 0.75, "off"),
        (0, 1.3, "off"),
        (1.6, 1, "far"),
        (0, 0.6, "far"),
        (0, 2.1, "far"),
        (np.nan, 1, "far"),
    ],
)
def test_one_wrong_component_decides_the_verdict(shift, stretch, expected):
    problem = PROBLEMS["three_conditions"]
    data = problem.observed(1)
    draws = problem.conditional(np.random.default_rng(1), data, 20_000)
    p = draws["p"][:, 2]
    p[:] = p.mean() + shift * p.std() + stretch * (p - p.mean())
    assert verdict(compare(problem, draws, data, answers.answer(problem, 1))) == expected


def test_exact_intervals_cover_nine_tenths_of_the_exact_posterior():
    problem = PROBLEMS["change_point"]
    data = problem.observed(1)
    draws = problem.conditional(np.random.default_rng(1), data, 20_000)

    def covered(draws):
        figures = compare(problem, draws, data, answers.answer(problem, 1))
        record = {"problem": problem.name, "data": 1, "quantities": figures}
        return next(coverage.with_coverage([record], [problem]))["covered"]

    margin = 4 * np.sqrt(2 * 0.09 / 20_000)
    assert covered(draws) == pytest.approx(0.9, abs=margin)
    assert covered(draws | {"after": draws["after"] + 0.3}) < 0.9 - margin


def standard_errors_off(answer, exact):
    """The worst error of a mean or an sd, in the largest standard errors allowed."""
    means, sds = np.transpose([answer["moments"][label] for label in exact])
    true_means, true_sds = np.transpose(list(exact.values()))
    shifts, stretches = (means - true_means) / true_sds, sds / true_sds - 1
    return np.abs([shifts / answers.MEAN_ERROR, stretches / answers.SD_ERROR]).max()


def test_the_sampler_matches_a_conjugate_regression():
    design = np.vander(np.linspace(0, 1, 60), 4)
    problem = Problem(
        "cubic",
        "regression",
        {"b": stats.norm(np.zeros(4), 2)},
        lambda rng, b: rng.normal(design @ b, 0.1),
        {},
        lambda y, b: normal_terms(y, b @ design.T, 0.1),
    )
    y = problem.observed(1)
    covariance = np.linalg.inv(design.T @ design / 0.01 + np.eye(4) / 4)
    means, sds = covariance @ design.T @ y / 0.01, np.sqrt(np.diag(covariance))
    answer = answers.compute(problem, y)
    assert standard_errors_off(answer, {f"b[{i}]": (means[i], sds[i]) for i in range(4)}) < 3
    assert standard_errors_off(answer, {"b[0]": (means[0], 1.1 * sds[0])}) > 3


def test_the_sampler_matches_a_posterior_with_an_edge_and_a_constraint():
    problem = Problem(
        "ceiling",
        "edges",
        {"low": between(0, 1), "top": stats.pareto(3)},
        lambda rng, low, top: rng.uniform(0, top, 20),
        {"top": 2},
        lambda x, low, top: np.where(x <= top, -np.log(top), -np.inf),
        where=lambda low: low < 0.5,
    )
    x = problem.observed(1)
    exact = {"low": between(0, 0.5), "top": stats.pareto(23, scale=x.max())}
    moments = {name: (one.mean(), one.std()) for name, one in exact.items()}
    assert standard_errors_off(answers.compute(problem, x), moments) < 3


def test_chains_that_disagree_are_noticed():
    draws = np.random.default_rng(1).standard_normal((200, 100, 1))
    checks = answers.diagnose(draws, whole=False)[2]
    assert checks["R-hat"] < answers.R_HAT
    assert checks["disagreement"] < answers.DISAGREEMENT
    draws[:, :50] += 1
    checks = answers.diagnose(draws, whole=False)[2]
    assert checks["R-hat"] > answers.R_HAT
    assert checks["disagreement"] > answers.DISAGREEMENT


def test_an_exact_method_that_misdescribes_its_simulator_is_noticed():
    def worst(problem):
        return np.abs(list(mismatches(problem, data_sets=200).values())).max()

    line = PROBLEMS["line"]
    noisier = replace(line, simulator=lambda rng, b, sigma: line.simulator(rng, b, 1.02 * sigma))
    shifted = replace(line, simulator=lambda rng, b, sigma: line.simulator(rng, b + 0.01, sigma))
    assert worst(line) < LIMIT < min(worst(noisier), worst(shifted))


def test_answers_are_cached_until_the_data_or_the_prior_change(tmp_path):
    problem, cache = PROBLEMS["three_conditions"], tmp_path / "answers.json"
    first = answers.answer(problem, 1, cache)
    assert answers.answer(replace(problem, conditional=None), 1, cache) == first
    keys = set(answers.read(cache))
    for change in ({"truth": {"p": [0.1, 0.1, 0.1]}}, {"prior": {"p": between(np.zeros(3), 0.9)}}):
        answers.answer(replace(problem, **change), 1, cache)
        (key,) = answers.read(cache)
        assert key not in keys
        keys.add(key)


def test_every_problem_has_its_answers():
    known = {entry["data set"] for entry in answers.read().values()}
    assert {f"{name} {number}" for name in PROBLEMS for number in (1, 2, 3)} <= known


def test_totals_count_errors_silent_misses_and_false_alarms():
    def record(off, ratio, warnings):
        figures = {"quantities": {"a": {"off": off, "ratio": ratio}}, "warnings": warnings}
        return {
            "problem": "made_up",
            "kind": "sample",
            "data": 1,
            "cpu": 2,
            "learning": 1,
        } | figures

    broken = run(replace(PROBLEMS["normal"], summary=lambda x: 1 / 0), 1)
    assert "ZeroDivisionError" in report.describe(broken)
    records = [record(0, 1, ["careful"]), record(2, 0.5, []), record(0, 3, ["careful"]), broken]
    expected = {"errors": 1, "close": 0.25, "far, silent": 1, "close, warned": 1, "sd ratio": 2}
    assert expected.items() <= report.totals(records).items()
    assert "Far off with no warning: made_up (1)" in report.describe_totals(records)


def test_the_command_appends_runs_and_totals_them(tmp_path):
    def suite(*arguments):
        command = [sys.executable, "-m", "benchmarks.suite", *arguments]
        return subprocess.check_output(command, cwd=Path(__file__).parents[1], text=True)

    file = tmp_path / "runs.json"
    printed = suite("summaries_2", "--data", "1", "3", "--simulations", "500", "--json", file)
    records = [json.loads(line) for line in file.read_text().splitlines()]
    assert [(record["data"], record["simulations"]) for record in records] == [(1, 500), (3, 500)]
    assert suite("--totals", file) == printed


def test_an_exact_posterior_of_whole_numbers_covers_nine_in_ten():
    rng = np.random.default_rng(1)
    draws, truths = rng.binomial(2, 0.3, (1000, 4000)), rng.binomial(2, 0.3, (1, 4000))
    margin = 4 * np.sqrt(0.09 / 4000)
    assert covers(draws, truths, rng).mean() == pytest.approx(0.9, abs=margin)
    assert covers(draws + 1, truths, rng).mean() < 0.9 - margin


@pytest.mark.parametrize(
    "task", ["gaussian_linear_uniform", "bernoulli_glm", "bernoulli_glm_raw", "slcp_distractors"]
)
def test_a_task_gives_its_published_posterior(reference_data, task):
    observed, reference = published(task, 2)
    rng = np.random.default_rng(1)
    assert model_of(task).simulator(rng, reference[:3]).shape == (3, len(observed))
    draws = reference_for(task, observed, reference, rng)
    assert stats.ks_2samp(draws, reference).pvalue.min() > 1e-4


def test_the_fast_c2st_is_the_benchmark_s_own():
    reference, draws = np.random.default_rng(0).normal([[[0, 0]], [[1, 0]]], size=(2, 1000, 2))
    score = c2st(reference, draws, folds=1)
    assert score == pytest.approx(original_c2st(reference, draws, folds=1), abs=0.005)
    assert score == pytest.approx(stats.norm.cdf(0.5), abs=3 * 0.5 / np.sqrt(400))
