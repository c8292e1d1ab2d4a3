"""The five options of everything that simulates."""

import numbers
import os
import secrets
from typing import Any, TypedDict

import numpy as np

from likefree.arrays import Seed
from likefree.errors import InputError

DEFAULT_SIMULATIONS = 100_000


class Options(TypedDict, total=False):
    """Options of a run.

    Attributes:
        rng: A seed or `Generator`. One seed gives one result, whatever the workers.
        workers: A count, a `concurrent.futures.Executor` or a Dask client.
        store: A file that keeps every finished simulation; the same call carries on from it.
        timeout: Seconds, after which the best result so far is returned.
        progress: Whether to show a bar; by default only in a terminal or notebook.
    """

    rng: Seed
    workers: Any
    store: str | os.PathLike[str] | None
    timeout: float | None
    progress: bool | None


def check_options(options: Options) -> None:
    for name in options:
        if name not in Options.__annotations__:
            known = ", ".join(Options.__annotations__)
            raise TypeError(f"unexpected keyword argument {name!r}; the options are {known}")
    check_timeout(options.get("timeout"))


def check_timeout(timeout: float | None) -> None:
    if timeout is not None and not (isinstance(timeout, numbers.Real) and timeout > 0):
        raise InputError(f"timeout must be a positive number of seconds, not {timeout!r}")


def seed_from(rng: Seed) -> int:
    """One integer that repeats the run, short enough for JSON to hold exactly."""
    if rng is None:
        return secrets.randbits(48)
    if isinstance(rng, numbers.Integral) and int(rng) >= 0:
        return int(rng)
    if isinstance(rng, np.random.Generator | np.random.SeedSequence | np.random.BitGenerator):
        return int(np.random.default_rng(rng).integers(2**48))
    raise InputError(f"rng must be a seed of 0 or more or a NumPy Generator, not {rng!r}")
