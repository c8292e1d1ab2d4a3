"""What makes a run the same run, as plain values that a store can keep."""

import inspect
import math
import os
import zlib
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from likefree.arrays import Array
from likefree.data import arrays_in, normal_form
from likefree.errors import InputError
from likefree.prior import Prior
from likefree.running.encoding import digest
from likefree.running.external import Program
from likefree.running.job import Job
from likefree.running.references import MOST_BYTES, Contents, instructions, is_installed

# Another processor or maths library changes the last digits, and that is still the same run.
RELATIVE_NOISE = 1e-11
_PRIOR_DRAWS = 256


def identify(
    job: Job, prior: Prior, seed: int, observed: Any, target: Array, distance: str | None
) -> dict[str, Any]:
    """`distance` names a discrepancy, which is stored in place of summaries."""
    fixed = prior.layout.fixed
    figures, constraint = _prior_figures(prior)
    return {
        "seed": seed,
        "prior": {
            name: {
                "text": prior.describe(name)[:80],
                "figures": digest(normal_form(fixed[name])) if name in fixed else figures[name],
            }
            for name in prior.entries
        },
        "constraint": constraint,
        "data": data_digest(observed),
        "outputs": vars(job.expected.outputs),
        "target": _weighted_sums(target),
        "rows": f"{distance} distances" if distance else "data" if job.keep_data else "summaries",
        "batched": job.batched,
        "code": digest([_code_of(job.simulator), _code_of(job.summary)]),
        "dependencies": dependencies(job),
    }


def data_digest(observed: Any) -> str:
    return digest([np.asarray(array, float).ravel() for array in arrays_in(observed)])


def dependencies(job: Job) -> dict[str, str]:
    """A checksum for each variable and script that the user's functions can reach.

    They only show that something was edited. Whether that matters is for a replay to find.
    """
    found: dict[str, list[Any]] = {}
    for variable in job.variables():
        name, value = variable.name, variable.value
        values = {name: value}
        # One by one, so that a counter among an object's attributes hides no edit to another.
        if isinstance(value, SimpleNamespace) or not is_installed(type(value)):
            values = {f"{name}.{k}": v for k, v in getattr(value, "__dict__", {"": value}).items()}
        for program in (part for part in variable.parts if isinstance(part, Program)):
            for path in filter(os.path.isfile, program.command):
                values[os.path.basename(path)] = np.fromfile(path, np.uint8, MOST_BYTES // 8)
        for key, item in values.items():
            found.setdefault(key, []).append(Contents(item).checksum())
    return {name: digest(checksums) for name, checksums in found.items()}


def differences(now: dict[str, Any], before: dict[str, Any]) -> list[str]:
    """In words. A change of code is none: only a replay can tell if it matters."""
    found = []
    if now["seed"] != before["seed"]:
        found.append(f"the seed is {now['seed']}, and was {before['seed']}")
    found += _prior_differences(now["prior"], before["prior"])
    if not found and now["constraint"] != before["constraint"]:
        found.append("the prior's constraint differs")
    if now["data"] != before["data"]:
        found.append("the observed data differ")
    elif now["rows"] == before["rows"] and not _agree(now["target"], before["target"]):
        found.append("the model's summary of the observed data differs")
    if now["rows"] != before["rows"]:
        found.append(f"this run needs {now['rows']}, and the store holds {before['rows']}")
    if now["batched"] != before["batched"]:
        found.append(f"the model has batched={now['batched']}, and had {before['batched']}")
    return found


def _code_of(function: Any) -> Any:
    if isinstance(function, partial):
        return _code_of(function.func)
    if isinstance(function, Program):
        return function.command
    candidates = (inspect.unwrap(function), type(function).__call__)
    return next((instructions(f.__code__) for f in candidates if hasattr(f, "__code__")), None)


def _prior_differences(now: dict[str, Any], before: dict[str, Any]) -> list[str]:
    if list(now) != list(before):
        return [f"the prior's parameters are {', '.join(now)}, and were {', '.join(before)}"]
    # Only the first is named, because the priors that depend on it change with it.
    for name, new in now.items():
        old = before[name]
        if not _agree(new["figures"], old["figures"]):
            reworded = new["text"] != old["text"]
            change = f"is {new['text']}, and was {old['text']}" if reworded else "differs"
            return [f"the prior of {name!r} {change}"]
    return []


def _prior_figures(prior: Prior) -> tuple[dict[str, list[float]], str]:
    """From the prior's quantiles at fixed normal scores, which no way of sampling changes."""
    layout, z = prior.layout, np.empty((_PRIOR_DRAWS, prior.dimension))
    for name in layout.names:
        scores = z[:, prior.coordinates(name)]
        # NumPy has promised never to change this generator.
        scores[:] = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(scores.shape)
    try:
        theta = prior.from_normal(z)
    except InputError:  # This prior can only be drawn from.
        theta = prior.draw(_PRIOR_DRAWS, np.random.default_rng(0))
    figures = {name: _weighted_sums(theta[:, layout.columns(name)]) for name in layout.names}
    return figures, digest(prior.allows(theta))


def _weighted_sums(values: Array) -> list[float]:
    """Weighted sums that a change of any one value, or of their order, would move."""
    values = values.ravel()
    weights = np.linspace(1, 2, len(values))
    return [math.fsum(weights * np.abs(values)), math.fsum(weights * (values - values[:1]))]


def _agree(now: Any, before: Any) -> bool:
    if isinstance(now, str) or isinstance(before, str):
        return bool(now == before)
    return bool(np.allclose(now, before, rtol=0, atol=RELATIVE_NOISE * before[0]))
