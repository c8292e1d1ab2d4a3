"""Which method the options ask for, and with what arguments."""

from dataclasses import dataclass
from typing import Any

from likefree.cli.options import MethodOptions, RunOptions, given, refuse
from likefree.distances import Measure
from likefree.errors import InputError
from likefree.methods import METHODS
from likefree.model import Model


@dataclass(frozen=True)
class Plan:
    method: str
    takes: tuple[str, ...]
    distances: list[str]
    adjust: bool
    arguments: dict[str, Any]  # the sampler's keywords, apart from the distance and the run's


def resolve(options: MethodOptions, run: RunOptions, *, table: bool) -> Plan:
    arguments = given(keep=options.keep, tolerance=options.tolerance, simulations=run.simulations)
    arguments |= given(outliers=options.outliers, revised=options.revised or None)
    asked = arguments | given(distance=options.distance, adjust=options.adjust)

    def unused(name: str) -> dict[str, Any]:
        takes = METHODS[name].takes
        return {k: v for k, v in asked.items() if ("distance" if k == "adjust" else k) not in takes}

    usable = [name for name, method in METHODS.items() if method.takes_table or not table]
    name = options.method or min(usable, key=lambda name: len(unused(name)))
    if name not in usable:
        raise InputError(f"{name} needs a simulator; a table takes {' or '.join(usable)}")
    if table:
        ignored = {"workers": run.workers, "store": run.store, "timeout": run.timeout}
        refuse(ignored, "has no use with a table, whose simulations are already made")
    refuse(unused(name), f"does not go with the method {name}")
    measures = [Measure(distance) for distance in options.distance]
    distances = list(dict.fromkeys(measure.name for measure in measures))
    whole = [measure.name for measure in measures if measure.whole_sample]
    if whole and (table or options.adjust):
        lacks = "a table has only summaries" if table else "--adjust needs summaries"
        raise InputError(f"the distance {whole[0]} compares whole samples, and {lacks}")
    if len(distances) > 1:
        refuse({"tolerance": options.tolerance}, "cannot hold for several distances at once")
    adjust = METHODS[name].adjusts and not whole if options.adjust is None else options.adjust
    return Plan(name, METHODS[name].takes, distances, adjust, arguments)


def parameters_of_interest(model: Model, named: list[str]) -> list[str]:
    """The parameters to report, or none for all of them."""
    names = model.prior.layout.names
    if unknown := [name for name in named if name not in names]:
        raise InputError(f"--interest takes one of {', '.join(names)}, not {unknown[0]!r}")
    return list(dict.fromkeys(named)) or [name for name in model.usual_interest if name in names]
