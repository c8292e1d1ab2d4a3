"""`likefree choose` and `likefree calibrate`."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import likefree as lf
from likefree.cli import loading, priors, tables
from likefree.cli.methods import parameters_of_interest, resolve
from likefree.cli.options import Inputs, MethodOptions, RunOptions, given, refuse
from likefree.cli.output import Answer, check_outputs
from likefree.errors import InputError, Interrupted


def choose(
    words: list[str],
    inputs: Inputs,
    method: str | None,
    keep: int | None,
    weights: list[str],
    run: RunOptions,
) -> Answer:
    specifications, data = words[:-1], Path(words[-1])
    check_outputs({"--store": run.store}, inputs.files(specifications, data))
    candidates: dict[str, Any]
    if specifications == [loading.TABLE]:
        candidates, observed = tables.load_labelled(data, inputs)
    elif len(set(specifications)) < max(len(specifications), 2) or loading.TABLE in specifications:
        raise InputError("choose takes two or more different models, or table, and then the data")
    else:
        built, observed = loading.load(specifications, data, inputs)
        short = [text.rpartition(":")[2] for text in specifications]
        names = short if len(set(short)) == len(short) else specifications
        candidates = dict(zip(names, built, strict=True))
    prior = dict.fromkeys(candidates, 1) | priors.values(weights, "--weight")
    if len(prior) > len(candidates):
        raise InputError(f"--weight takes the models {', '.join(candidates)}")
    method = method or ("rejection" if keep else "auto")
    arguments = given(method=method, keep=keep, prior=prior, simulations=run.simulations)
    arguments |= run.keywords()
    return _answer(lambda: lf.choose(candidates, observed.values, **arguments), run)


def calibrate(
    specification: str,
    data: Path | None,
    inputs: Inputs,
    options: MethodOptions,
    truths: list[str],
    replicates: int | None,
    run: RunOptions,
) -> Answer:
    check_outputs({"--store": run.store}, inputs.files([specification], data))
    source: Any
    if specification == loading.TABLE:
        if options.method not in (None, "rejection") or truths or data:
            raise InputError(
                "a table is calibrated by rejection on its own rows, "
                "so it takes no data file, --truth or other --method"
            )
        method = resolve(
            replace(options, method="rejection"), replace(run, timeout=None), table=True
        )
        source, _ = tables.load_table(None, inputs, options.interest)
    else:
        method = resolve(options, run, table=False)
        (source,), _ = loading.load([specification], data, inputs)
        interest = parameters_of_interest(specification, source, options.interest)
        if method.name == "infer":
            method.arguments.update(given(interest=interest))
        else:
            refuse({"interest": options.interest}, "needs the method infer in a calibration")
    arguments = given(
        method=method.name,
        distance=method.distances,
        adjust=method.adjust,
        truth=priors.values(truths, "--truth") or None,
        replicates=replicates,
    )
    arguments |= method.arguments | run.keywords()
    return _answer(lambda: lf.calibrate(source, **arguments), run)


def _answer(study: Callable[[], Any], run: RunOptions) -> Answer:
    try:
        result, interrupted = study(), False
    except Interrupted as stop:
        if stop.posterior is None:
            raise
        result, interrupted = stop.posterior, True
    return Answer(str(result), result.to_dict(), run.json, interrupted)
