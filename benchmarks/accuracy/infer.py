"""lf.infer on the ten tasks of the public benchmark, beside the best published scores."""

import argparse
import json
import time
import warnings
from itertools import product
from pathlib import Path

import numpy as np
from scipy import stats
from scipy.special import softmax
from sklearn.mixture import GaussianMixture

import likefree as lf
from benchmarks import c2st, tasks
from benchmarks.accuracy.infer_cases import CASES
from benchmarks.suite.answers import compute
from benchmarks.suite.runs import compare, extremes
from benchmarks.tasks import LOGLIKELIHOODS, TASKS

DRAWS = 10_000
SCORES = {"c2st": c2st.c2st, "original": c2st.original_c2st, "forest": c2st.forest_c2st}
PUBLISHED_OBSERVATIONS = 5
_WIDE = 10  # With so many parameters, a fold's classifier takes longer than most inferences.


def reference_for(task, observed, guess, rng):
    """Exact draws; by importance sampling around the draws `guess` until few would repeat."""
    if task not in LOGLIKELIHOODS:
        return tasks.exact_draws(task, observed, rng)
    centre, spread = guess.mean(axis=0), guess.std(axis=0)
    fit = GaussianMixture(12, random_state=0).fit((guess - centre) / spread)
    parts = [
        stats.multivariate_t(mean, 1.5 * covariance, df=4)
        for mean, covariance in zip(fit.means_, fit.covariances_, strict=True)
    ]
    thetas, logs = [], []
    for _ in range(200):
        counts = rng.multinomial(50_000, fit.weights_)
        z = np.vstack([part.rvs(n, rng) for part, n in zip(parts, counts, strict=True)])
        theta = centre + spread * z
        prior = TASKS[task][1].logpdf(theta).reshape(len(z), -1).sum(axis=1)
        ratios = prior - np.log(fit.weights_ @ [part.pdf(z) for part in parts])
        inside = np.isfinite(prior)
        thetas.append(theta[inside])
        logs.append(LOGLIKELIHOODS[task](theta[inside], observed) + ratios[inside])
        weights = softmax(np.concatenate(logs))
        if 1 / (weights @ weights) > 5 * DRAWS:
            break
    return rng.choice(np.concatenate(thetas), DRAWS, p=weights)


def run(task, simulations, number, score, folds):
    model, rng = tasks.model_of(task), np.random.default_rng(1000 + number)
    if number <= PUBLISHED_OBSERVATIONS:
        observed, reference = tasks.published(task, number)
    else:
        observed, reference = model.simulator(rng, model.prior.sample(1, rng)["theta"])[0], None
    start = time.process_time()
    posterior = lf.infer(model, observed, simulations=simulations, rng=number, workers=1)
    draws, inferred = posterior.sample(DRAWS, rng)["theta"], time.process_time()
    if reference is None:
        reference = reference_for(task, observed, draws, rng)
    return {
        "run": [task, simulations, number, score, folds],
        "score": SCORES[score](reference, draws, folds),
        "sd ratio": np.mean(draws.std(axis=0) / reference.std(axis=0)),
        "learners": posterior.diagnostics["learners"],
        "warnings": list(posterior.warnings),
        "seconds": [inferred - start, time.process_time() - inferred],
    }


def benchmark(options):
    """Each run's score, by (task, simulations, observation)."""
    lines = options.json.read_text("utf-8") if options.json and options.json.exists() else ""
    done = {tuple(record["run"]): record for record in map(json.loads, lines.splitlines())}
    print(f"{'task':24}simulations observation  score sd ratio  CPU-s: infer, score")
    scores = {}
    for number, budget, task in product(options.observations, options.simulations, options.tasks):
        folds = options.wide_folds if tasks.model_of(task).prior.dimension >= _WIDE else 5
        if not (record := done.get(key := (task, budget, number, options.score, folds))):
            record = run(*key)
            if options.json:
                with options.json.open("a", encoding="utf-8") as file:
                    print(json.dumps(record), file=file)
        scores[task, budget, number] = record["score"]
        figures = "{:7.3f}{:9.2f}{:14.1f}{:7.1f}".format(
            record["score"], record["sd ratio"], *record["seconds"]
        )
        warned = "  warned" if record["warnings"] else ""
        print(f"{task:24}{budget:11,}{number:12}{figures}{warned}", flush=True)
    return scores


def show_means(scores, options):
    rows = {}
    for task in options.tasks:
        best = dict(zip(tasks.BUDGETS, tasks.BEST_PUBLISHED[task], strict=True))
        rows[task] = [
            (np.mean([scores[task, n, k] for k in options.observations]), best.get(n, np.nan))
            for n in options.simulations
        ]
    rows["mean"] = np.mean(list(rows.values()), axis=0)
    print(f"\n{'score (best published)':24}", *(f"{n:>14,}" for n in options.simulations))
    for name, row in rows.items():
        print(f"{name:24}", *(f" {ours:.3f} ({best:.3f})" for ours, best in row))


def against_exact():
    for name, case in CASES.items():
        results = []
        for number in range(1, 11):
            observed = case.observed(number)
            posterior = lf.infer(case.model(), observed, simulations=case.simulations, rng=number)
            results.append(extremes(compare(case, posterior, observed, compute(case, observed))))
        offs, *ratios = np.transpose(results)
        worst = f"{offs.max():.2f} sd; sd ratios {np.min(ratios):.2f} to {np.max(ratios):.2f}"
        print(f"{name:18} worst mean {worst}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add, numbers = parser.add_argument, {"type": int, "nargs": "+", "metavar": "N"}
    add("--tasks", nargs="+", choices=TASKS, default=list(TASKS), metavar="TASK")
    add("--simulations", default=tasks.BUDGETS, **numbers)
    add("--observations", default=range(1, 6), help="1 to 5 are published, others new", **numbers)
    add("--score", choices=SCORES, default="c2st", help="original is c2st by scikit-learn itself")
    add("--wide-folds", type=int, choices=range(1, 6), default=5, help="with ten parameters")
    add("--json", type=Path, metavar="FILE", help="append each run, and reuse those already there")
    add("--exact", action="store_true", help="compare with exact posteriors of other models")
    options = parser.parse_args()
    warnings.simplefilter("ignore", lf.LikefreeWarning)
    if options.exact:
        against_exact()
    else:
        show_means(benchmark(options), options)


if __name__ == "__main__":
    main()
