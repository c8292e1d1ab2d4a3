"""Priors and values from their spelling on the command line."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from scipy import stats

from likefree.errors import InputError

# Each family's arguments as people think of them, which is not always as SciPy takes them.
_FAMILIES: dict[str, tuple[str, Callable[..., Any]]] = {
    "uniform": ("LOWER:UPPER", lambda a, b: stats.uniform(a, b - a)),
    "loguniform": ("LOWER:UPPER", stats.loguniform),
    "integers": ("LOWER:UPPER", lambda a, b: stats.randint(a, b + 1)),
    "normal": ("MEAN:SD", stats.norm),
    "lognormal": ("MEANLOG:SDLOG", lambda mean, sd: stats.lognorm(sd, scale=np.exp(mean))),
    "halfnormal": ("SCALE", lambda scale: stats.halfnorm(scale=scale)),
    "exponential": ("MEAN", lambda mean: stats.expon(scale=mean)),
    "gamma": ("SHAPE:SCALE", lambda shape, scale: stats.gamma(shape, scale=scale)),
    "beta": ("A:B", stats.beta),
    "cauchy": ("MEDIAN:SCALE", stats.cauchy),
    "poisson": ("MEAN", stats.poisson),
}


def assignments(texts: Iterable[str], option: str, form: str = "NAME=VALUE") -> dict[str, str]:
    found: dict[str, str] = {}
    for text in texts:
        name, _, value = (part.strip() for part in text.rpartition("="))
        if not (name and value):
            raise InputError(f"{option} takes {form}, not {text!r}")
        if name in found:
            raise InputError(f"{option} gives {name!r} twice")
        found[name] = value
    return found


def values(texts: Iterable[str], option: str) -> dict[str, Any]:
    """A number for each name, or a vector where there are several with commas between."""
    found = {}
    for name, text in assignments(texts, option).items():
        numbers = [_number(part, f"{option} {name}={text}") for part in text.split(",")]
        found[name] = numbers[0] if len(numbers) == 1 else np.array(numbers)
    return found


def overrides(
    priors: Iterable[str], fixed: Iterable[str], shapes: Mapping[str, tuple[int, ...]]
) -> dict[str, Any]:
    """Prior entries by name. What is given for a vector parameter holds for each component."""
    entries = values(fixed, "--fix")
    for name, value in entries.items():
        shape = shapes.get(name, np.shape(value))
        if np.shape(value) not in ((), shape):
            wanted = f"{math.prod(shape)} numbers" if shape else "one number, such as 0.5"
            raise InputError(f"--fix {name} takes {wanted}")
        entries[name] = np.full(shape, value) if shape else value
    for name, text in assignments(priors, "--prior", "NAME=FAMILY:A:B").items():
        if name in entries:
            raise InputError(f"{name!r} has both --prior and --fix")
        entries[name] = _distribution(text, f"--prior {name}={text}", shapes.get(name, ()))
    return entries


def _distribution(text: str, what: str, shape: tuple[int, ...]) -> Any:
    family, *parts = text.split(":")
    if family.lower() not in _FAMILIES:
        raise InputError(f"{what} names no known family; choose from {', '.join(_FAMILIES)}")
    form, build = _FAMILIES[family.lower()]
    if len(parts) != len(form.split(":")):
        raise InputError(f"{what} should have the form {family}:{form}")
    arguments = [_number(part, what) for part in parts]
    if form == "LOWER:UPPER" and arguments[0] >= arguments[1]:
        raise InputError(f"{what} needs a lower bound below its upper bound")
    with np.errstate(all="ignore"):
        if not np.isfinite(build(*arguments).median()):
            raise InputError(f"{what} has values that {family}:{form} cannot take")
    return build(*(np.full(shape, value) if shape else value for value in arguments))


def _number(text: str, what: str) -> float:
    """An integer stays one, since a simulator may count with it."""
    try:
        value = float(text.replace("−", "-"))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{what} has {text!r} where a finite number belongs")
    return int(value) if text.strip().lstrip("+-").isdecimal() and abs(value) < 2**53 else value
