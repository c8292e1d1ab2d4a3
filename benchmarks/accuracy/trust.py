"""The accuracy of `lf.check` and `lf.choose`.

    python -m benchmarks.accuracy.trust [size] [power] [data] [choice] [built_in]

`data` needs LIKEFREE_DATA to name the folder of reference data.
"""

import os
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import linalg, special, stats

import likefree as lf
from likefree import files
from tests.trust_cases import CASES

DATA_SETS = 200
SEEDS = 5
FIT = 2000


def _checked(model: lf.Model, x: Any, seed: int, simulations: int = FIT) -> Any:
    return lf.check(lf.infer(model, x, simulations=simulations, rng=seed), rng=seed)


def _by_rejection(model: lf.Model) -> Callable[[np.random.Generator], float]:
    table = lf.simulate(model, 20_000, rng=0)

    def pvalue(rng: np.random.Generator) -> float:
        x = model.simulator(rng, **model.prior.sample(1, rng))[0]
        return lf.check(lf.rejection(table, x).adjust(), simulations=200, rng=rng).pvalue

    return pvalue


def _by_infer(build: Any, draw: Any) -> Callable[[np.random.Generator], float]:
    def pvalue(rng: np.random.Generator) -> float:
        x = draw(rng)
        return _checked(build(x), x, int(rng.integers(2**32))).pvalue

    return pvalue


def _by_table() -> Callable[[np.random.Generator], float]:
    def rows(rng: np.random.Generator, count: int) -> tuple[Any, Any]:
        a = rng.normal(0, 3, count)
        return a, np.column_stack([a, a**2, np.sin(a)]) + rng.normal(0, 0.3, (count, 3))

    table = lf.Table(*rows(np.random.default_rng(0), 3000))
    return lambda rng: lf.check(lf.rejection(table, rows(rng, 1)[1][0])).pvalue


def size() -> None:
    """How often the true model is doubted."""
    counts = lf.Model(
        lambda rng, rate: rng.poisson(rate[:, None], (len(rate), 100)),
        {"rate": stats.expon(0, 3)},
        summary=lambda x: x.mean(axis=1),
        batched=True,
    )
    rosenblatt = lf.stats.rosenblatt(0.3)
    studies = {
        "rosenblatt, n = 500": _by_infer(
            lf.models.rosenblatt, lambda rng: rosenblatt.rvs(500, random_state=rng)
        ),
        "normal, n = 1000, rounded to 0.2 sd": _by_infer(
            lf.models.normal, lambda rng: rng.normal(0, 5, 1000).round()
        ),
        "fgn, H = 0.8, n = 500": _by_infer(
            lf.models.fgn, lambda rng: lf.stats.fgn(0.8, 500, rng=rng)
        ),
        "a user's Poisson model, n = 100": _by_rejection(counts),
        "a table without a simulator": _by_table(),
    }
    print(f"Share of {DATA_SETS} data sets from the true model with p below 0.05, and 0.01")
    for name, pvalue in studies.items():
        _print_shares(name, pvalue, DATA_SETS)


def power() -> None:
    """How often a wrong model is found out."""
    studies = {
        "rosenblatt on Laplace data, n = 1000": (
            lf.models.rosenblatt,
            lambda rng: rng.laplace(size=1000),
        ),
        "normal on t with 5 degrees, n = 500": (
            lf.models.normal,
            lambda rng: rng.standard_t(5, 500),
        ),
        "normal on AR(1) with 0.25, n = 500": (
            lf.models.normal,
            lambda rng: lf.stats.arfima(0, 500, ar=[0.25], rng=rng),
        ),
        "fgn on AR(1) with 0.7, n = 1000": (
            lf.models.fgn,
            lambda rng: lf.stats.arfima(0, 1000, ar=[0.7], rng=rng),
        ),
    }
    print("Share of 40 data sets from another model with p below 0.05, and 0.01")
    for name, study in studies.items():
        _print_shares(name, _by_infer(*study), 40)


def _print_shares(name: str, pvalue: Callable[[np.random.Generator], float], count: int) -> None:
    rng = np.random.default_rng(1)
    pvalues = np.array([pvalue(rng) for _ in range(count)])
    print(f"  {name:40} {np.mean(pvalues < 0.05):6.1%} {np.mean(pvalues < 0.01):6.1%}", flush=True)


def data() -> None:
    """The verdicts on real data."""
    fits = {"returns/cad_log_returns": ("normal", "gandk")}
    fits |= {f"long-memory/{name}": ("fgn",) for name in ("NileMin", "videoVBR", "ethernetTraffic")}
    for name, models in fits.items():
        x = files.read_sheet(Path(os.environ["LIKEFREE_DATA"], f"{name}.csv")).numbers()[:, -1]
        for model in models:
            print(
                f"{model} on {name}:", _checked(getattr(lf.models, model)(x), x, 1, 20_000).verdict
            )


def choice() -> None:
    """The default method against exact probabilities."""
    print(f"Exact probability, and the RMS and largest error over {SEEDS} seeds")
    for name, case in CASES.items():
        _print_errors(name, *case())


def built_in() -> None:
    """Shared summaries against the whole data's likelihood, integrated on a grid."""
    print("The same for built-in models, against the probability given the whole data")
    x = lf.stats.rosenblatt(0.43).rvs(200, random_state=1)
    models = {"normal": lf.models.normal(x), "rosenblatt": lf.models.rosenblatt(x)}
    axes = {
        "D": (np.arange(25) + 0.5) / 50,
        "loc": x.mean() + x.std() * np.linspace(-0.35, 0.35, 21),
        "scale": x.std() * np.linspace(0.75, 1.35, 21),
    }
    logs = [_log_evidence(model, x, axes, model.loglikelihood) for model in models.values()]
    _print_errors("normal or rosenblatt, n = 200", models, x, special.expit(logs[0] - logs[1]))

    x, lags = lf.stats.fgn(0.7, 200, rng=1), np.arange(200)
    models = {"fgn": lf.models.fgn(x), "ar": lf.models.arfima(x, d=0, order=(1, 0))}
    axes = {
        "H": np.arange(0.4, 0.985, 0.01),
        "ar": np.arange(-0.2, 0.8, 0.02),
        "loc": x.mean() + x.std() * np.linspace(-3, 3, 121),
        "scale": x.std() * np.linspace(0.6, 3, 81),
    }
    covariances = (
        lambda H: np.diff(np.abs(np.arange(-1, 201)) ** (2 * H), 2) / 2,
        lambda ar: ar**lags / (1 - ar**2),
    )
    logs = [
        _log_evidence(model, x, axes, partial(_gaussian_loglikelihood, covariance))
        for model, covariance in zip(models.values(), covariances, strict=True)
    ]
    stationary = np.ptp(models["ar"].prior.entries["ar"].cdf([-0.999, 0.999]))
    exact = special.expit(logs[0] - logs[1] + np.log(stationary))
    _print_errors("fgn or AR(1), n = 200", models, x, exact)


def _log_evidence(model: lf.Model, x: Any, axes: dict[str, Any], loglikelihood: Any) -> float:
    names = model.prior.layout.names
    grid = dict(zip(names, map(np.ravel, np.meshgrid(*map(axes.get, names))), strict=True))
    terms = loglikelihood(x, **grid)
    for name in names:
        terms += model.prior.entries[name].logpdf(grid[name]) + np.log(np.diff(axes[name])[0])
    return float(special.logsumexp(terms))


def _gaussian_loglikelihood(covariance: Any, x: Any, loc: Any, scale: Any, **shape: Any) -> Any:
    values, places = np.unique(*shape.values(), return_inverse=True)
    forms = []
    for value in values:
        root = np.linalg.cholesky(linalg.toeplitz(covariance(value)))
        white, ones = np.linalg.solve(root, np.column_stack([x, np.ones(len(x))])).T
        forms.append([white @ white, white @ ones, ones @ ones, np.log(np.diag(root)).sum()])
    a, b, c, log_volume = np.array(forms)[places].T
    return -(a - 2 * b * loc + c * loc**2) / (2 * scale**2) - len(x) * np.log(scale) - log_volume


def _print_errors(name: str, models: dict[str, lf.Model], observed: Any, exact: float) -> None:
    results = [lf.choose(models, observed, rng=seed) for seed in range(SEEDS)]
    errors = np.array([result.probabilities[next(iter(models))] - exact for result in results])
    warned = sum(any("Monte Carlo" in text for text in result.warnings) for result in results)
    figures = f"{exact:.3f} {np.sqrt(np.mean(errors**2)):.3f} {np.abs(errors).max():.3f}"
    print(f"  {name:36} {figures}  warned {warned} times", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", lf.LikefreeWarning)
    parts = {part.__name__: part for part in (size, power, data, choice, built_in)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
