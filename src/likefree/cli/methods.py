"""Which method the options ask for, and with what arguments."""

from dataclasses import dataclass
from typing import Any

from likefree.cli.options import MethodOptions, RunOptions, given, refuse
from likefree.distances.measure import Measure
from likefree.errors import InputError
from likefree.model import Model

_TAKES = {
    "infer": (),
    "smc": ("distance", "tolerance", "adjust"),
    "rejection": ("distance", "tolerance", "adjust", "keep"),
    "mcmc": ("distance", "tolerance", "adjust"),
    "exact": (),
}
# Its summaries say nothing of single means, whose rows would only repeat the prior.
_USUAL_INTEREST = {"neyman_scott": ("sigma",)}


@dataclass(frozen=True)
class Method:
    name: str
    distances: list[str]
    adjust: bool
    arguments: dict[str, Any]  # the sampler's keywords, apart from the distance and the run's


def resolve(options: MethodOptions, run: RunOptions, *, table: bool) -> Method:
    name = options.method or _implied(options, table)
    if table and name not in ("infer", "rejection"):
        raise InputError(f"{name} needs a simulator; a table takes infer or rejection")
    if table:
        unused = {"workers": run.workers, "store": run.store, "timeout": run.timeout}
        refuse(unused, "has no use with a table, whose simulations are already made")
    arguments = given(keep=options.keep, tolerance=options.tolerance)
    asked = arguments | given(distance=options.distance, adjust=options.adjust)
    refuse(
        {key: value for key, value in asked.items() if key not in _TAKES[name]},
        f"does not go with the method {name}",
    )
    if name == "exact":
        refuse({"simulations": run.simulations}, "does not go with the method exact")
    measures = [Measure(distance) for distance in options.distance]
    distances = list(dict.fromkeys(measure.name for measure in measures))
    whole = [measure.name for measure in measures if measure.whole_sample]
    if whole and (table or options.adjust):
        lacks = "a table has only summaries" if table else "--adjust needs summaries"
        raise InputError(f"the distance {whole[0]} compares whole samples, and {lacks}")
    if len(distances) > 1:
        refuse({"tolerance": options.tolerance}, "cannot hold for several distances at once")
    usual = name in ("smc", "rejection") and not whole
    adjust = usual if options.adjust is None else options.adjust
    return Method(name, distances, adjust, arguments | given(simulations=run.simulations))


def parameters_of_interest(specification: str, model: Model, named: list[str]) -> list[str]:
    """The parameters to report, or none for all of them."""
    names = model.prior.layout.names
    if unknown := [name for name in named if name not in names]:
        raise InputError(f"--interest takes one of {', '.join(names)}, not {unknown[0]!r}")
    usual = [name for name in _USUAL_INTEREST.get(specification, ()) if name in names]
    return list(dict.fromkeys(named)) or usual


def _implied(options: MethodOptions, table: bool) -> str:
    if options.keep is not None:
        return "rejection"
    if given(distance=options.distance, tolerance=options.tolerance, adjust=options.adjust):
        return "rejection" if table else "smc"
    return "infer"
