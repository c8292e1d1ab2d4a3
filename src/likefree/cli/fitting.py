"""`likefree fit`: sample, adjust, check, and give the likelihoods and files that were asked for."""

import shlex
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import likefree as lf
from likefree.cli import loading
from likefree.cli.methods import Method, resolve
from likefree.cli.options import Inputs, MethodOptions, RunOptions, refuse
from likefree.cli.output import Answer, check_outputs, say
from likefree.cli.tables import load_table
from likefree.data import arrays_in
from likefree.errors import InputError, Interrupted, SimulationError
from likefree.model import Model
from likefree.results.posterior import Posterior
from likefree.results.quantities import Quantity
from likefree.results.table import Table
from likefree.running.series import Series

_LEAST_SHARE_OF_TIMEOUT_FOR_CHECK = 0.1


@dataclass(frozen=True)
class Wanted:
    likelihoods: list[str]
    report: Path | None
    save: Path | None


def fit(
    specification: str,
    data: Path,
    inputs: Inputs,
    method_options: MethodOptions,
    run: RunOptions,
    wanted: Wanted,
) -> Answer:
    method = resolve(method_options, run, table=specification == loading.TABLE)
    options = run.keywords()
    if method.name == "exact":
        unused = {name: value for name, value in options.items() if name != "rng"}
        refuse(unused, "does not go with the method exact")
    outputs = {"--store": run.store, "--save": wanted.save, "--report": wanted.report}
    check_outputs(outputs, inputs.files([specification], data))
    source: Model | Table
    if specification == loading.TABLE:
        source, observed = load_table(data, inputs, method_options.interest)
    else:
        (source,), observed = loading.load([specification], data, inputs)
    _check_quantities(wanted.likelihoods, source, method.arguments.get("interest"))

    began = time.monotonic()
    posterior, interrupted = _sample(source, observed.values, method, options)
    if run.timeout is not None:
        left = run.timeout - (time.monotonic() - began)
        options["timeout"] = max(left, _LEAST_SHARE_OF_TIMEOUT_FOR_CHECK * run.timeout)
    findings = _Findings(posterior, interrupted)
    findings.examine(wanted.likelihoods, options)
    if run.json and findings.check is not None and not findings.check.passed:
        say(findings.check.verdict)
    return Answer(
        findings.text(),
        findings.facts(observed),
        run.json,
        findings.interrupted,
        lambda arguments: findings.write(wanted, arguments),
    )


def _check_quantities(names: list[str], source: Model | Table, interest: list[str] | None) -> None:
    """A mistyped name should not cost a run."""
    derived = source.derived if isinstance(source, Model) else None
    for name in names:
        needs = Quantity(name, source.prior.layout, derived).needs
        if interest and (absent := [need for need in needs if need not in interest]):
            raise InputError(f"--likelihood {name} also needs --interest {absent[0]}")


def _sample(
    source: Model | Table, observed: Any, method: Method, options: dict[str, Any]
) -> tuple[Posterior, bool]:
    """The posterior, and whether Ctrl-C cut it short."""
    sampler, posteriors, interrupted = getattr(lf, method.name), {}, False
    arguments = dict(method.arguments)
    name = method.distances[0] if method.distances else ""
    try:
        if len(method.distances) < 2:
            distance = {"distance": name} if name else {}
            posteriors[name] = sampler(source, observed, **arguments, **distance, **options)
        else:
            if "simulations" in arguments and isinstance(source, Model):
                arguments["simulations"] = max(arguments["simulations"] // len(method.distances), 1)
            with Series("minimum entropy", options) as series:  # type: ignore[arg-type]
                for done, name in enumerate(method.distances):
                    # One seed for all, so that rejection ranks the same simulations each time.
                    share = max(series.seconds_left / (len(method.distances) - done), 1e-9)
                    own = series.options(name) | {"rng": series.seed, "timeout": share}
                    posteriors[name] = sampler(source, observed, distance=name, **arguments, **own)
    except Interrupted as stop:
        if stop.posterior is None and not posteriors:
            raise
        interrupted = True
        if stop.posterior is not None:
            posteriors[name] = stop.posterior
    if method.adjust:
        posteriors = {name: posterior.adjust() for name, posterior in posteriors.items()}
    return _combined(posteriors, shared=isinstance(source, Table)), interrupted


def _combined(posteriors: dict[str, Posterior], *, shared: bool) -> Posterior:
    if len(posteriors) == 1:
        return posteriors.popitem()[1]
    best = lf.minimum_entropy(posteriors)
    if shared:
        return best
    simulations = sum(posterior.simulations for posterior in posteriors.values())
    failures = sum(posterior.failures for posterior in posteriors.values())
    return replace(best, record=replace(best.record, simulations=simulations, failures=failures))


class _Findings:
    """A posterior and what follows from it. A later step that fails never costs the posterior."""

    def __init__(self, posterior: Posterior, interrupted: bool) -> None:
        self.posterior, self.interrupted = posterior, interrupted
        self.check: Any = None
        self.likelihoods: dict[str, Any] = {}
        self.omissions: list[str] = []

    def examine(self, quantities: list[str], options: dict[str, Any]) -> None:
        try:
            for name in quantities:
                try:
                    self.likelihoods[name] = lf.integrated_likelihood(self.posterior, name)
                except InputError as error:
                    self.omissions.append(f"There is no likelihood for {name}: {error}.")
            if not self.interrupted:
                self.check = lf.check(self.posterior, **options | {"rng": self.posterior.seed or 0})
        except (InputError, SimulationError) as error:
            self.omissions.append(f"The fit was not checked: {str(error).splitlines()[0]}.")
        except KeyboardInterrupt:
            self.interrupted = True
        if self.interrupted:
            self.omissions.append("The run was interrupted, and the fit was not checked.")

    def text(self) -> str:
        parts = [self.posterior, *self.likelihoods.values(), *filter(None, [self.check])]
        return "\n\n".join([*map(str, parts), *(f"Warning: {text}" for text in self.omissions)])

    def facts(self, observed: loading.Observed) -> dict[str, Any]:
        facts, check = self.posterior.to_dict(), self.check
        extras = [*self.likelihoods.values(), *filter(None, [check])]
        warnings = [*facts["warnings"], *(text for extra in extras for text in extra.warnings)]
        warnings += [check.verdict] if check is not None and not check.passed else []
        return {
            "parameters": facts.pop("parameters"),
            "observations": sum(map(np.size, arrays_in(observed.values))),
            **facts,
            "warnings": list(dict.fromkeys([*warnings, *self.omissions])),
            "method": self.posterior.record.method,
            "adjusted": self.posterior.adjusted,
            "diagnostics": dict(self.posterior.diagnostics),
            "check": None if check is None else check.to_dict(),
            "likelihoods": {name: curve.to_dict() for name, curve in self.likelihoods.items()},
            "notes": observed.notes,
        }

    def write(self, wanted: Wanted, arguments: Sequence[str]) -> None:
        posterior = self.posterior
        if wanted.save is not None:
            as_draws = wanted.save.name.lower().endswith((".csv", ".csv.gz"))
            (posterior.to_csv if as_draws else posterior.save)(wanted.save)
        if wanted.report is not None:
            seeded = posterior.seed is None or any(a.startswith("--seed") for a in arguments)
            seed = [] if seeded else ["--seed", str(posterior.seed)]
            try:
                posterior.report(
                    wanted.report,
                    check=self.check or False,
                    likelihoods=list(self.likelihoods.values()),
                    command=shlex.join(["likefree", *arguments, *seed]),
                )
            except OSError as error:
                raise InputError(f"cannot write {wanted.report}: {error.strerror}") from None
