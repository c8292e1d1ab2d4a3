"""Random generators other than `rng` that a simulator may draw from, behind one interface."""

import ctypes
import importlib
import pickle
import random
import sys
import threading
import zlib
from collections.abc import Callable, Iterable
from functools import cache, partial
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any, NamedTuple

import numpy as np

from likefree.arrays import Array
from likefree.running.references import GENERATORS, Variable, is_installed

_MT19937_BYTES = 4 * 625  # Its words and its position.
_SEEDERS = {"default_rng", "Generator", "RandomState", "Random", "seed", "manual_seed", "PRNGKey"}


class Source(NamedTuple):
    get_state: Callable[[], Any]
    set_state: Callable[[Any], Any]
    seed: Callable[[Array], Any]  # From 32-bit words.
    checksum: Callable[[], int]  # Of the state.


def global_generator(name: str) -> Any:
    """What the functions of np.random ("numpy") or of random ("python") draw from."""
    return (np.random if name == "numpy" else random).random.__self__  # type: ignore[union-attr]


def global_name(generator: Any) -> str | None:
    return next((name for name in ("numpy", "python") if generator is global_generator(name)), None)


def global_sources() -> dict[str, Source]:
    """Those whose use can be told from a change of their state."""
    sources = {"numpy": _source(global_generator("numpy"))}
    # Dask's own event loop draws from `random` now and then.
    if not any("Dask" in t.name or t.name == "IO loop" for t in threading.enumerate()):
        sources["python"] = _source(global_generator("python"))
    if "numba" in sys.modules:
        sources |= {f"numba {name}": _numba_source(name) for name in ("numpy", "python")}
    return sources


def mentioned_sources(variables: Iterable[Variable]) -> dict[str, Source]:
    """Those that the code names or holds, under keys that are the same in every process."""
    sources, compiled, seen = {}, set(), set()
    for variable in variables:
        for part in variable.parts:
            if type(part).__name__ == "CPUDispatcher":
                compiled.add(part.py_func)
            elif (name := _draws_from(part)) and variable.function in compiled:
                sources[f"numba {name}"] = _numba_source(name)
            elif name:
                sources[name] = _source(global_generator(name))
            elif isinstance(part, GENERATORS) and not isinstance(part, random.SystemRandom):
                generator = getattr(part, "bit_generator", part)
                if generator not in seen and not global_name(generator):
                    seen.add(generator)
                    sources[f"{variable.name} #{len(seen)}"] = _source(generator)
    return sources


def names_a_seeder(variables: Iterable[Variable]) -> bool:
    """Whether the code can start a generator from a seed, which may be the same in every call."""
    return any(variable.name.rpartition(".")[2] in _SEEDERS for variable in variables)


def _draws_from(part: Any) -> str | None:
    if part is np.random or part is np.random.seed:
        return "numpy"
    if isinstance(part, FunctionType) and "rvs" in part.__code__.co_names:
        # SciPy's distributions fall back on np.random.
        seeded = any(type(c) is tuple and "random_state" in c for c in part.__code__.co_consts)
        return None if seeded or is_installed(part) else "numpy"
    return global_name(part.__self__) if isinstance(part, MethodType | BuiltinMethodType) else None


def _source(generator: Any) -> Source:
    if isinstance(generator, random.Random):
        return Source(
            generator.getstate,
            generator.setstate,
            lambda words: generator.seed(words.tobytes()),
            lambda: hash(generator.getstate()[1]),
        )
    legacy = isinstance(generator, np.random.RandomState)
    bits = generator._bit_generator if legacy else generator
    get_state = partial(generator.get_state, legacy=False) if legacy else lambda: bits.state
    set_state = generator.set_state if legacy else partial(setattr, bits, "state")
    if legacy and type(bits) is np.random.MT19937:  # Its `state` is slow to make and to set.
        raw = partial(ctypes.string_at, bits.ctypes.state_address, _MT19937_BYTES)
        return Source(get_state, set_state, generator.seed, lambda: zlib.crc32(raw()))
    return Source(
        get_state,
        set_state,
        lambda words: set_state(type(bits)(words).state),
        lambda: zlib.crc32(pickle.dumps(get_state())),
    )


@cache
def _numba_source(name: str) -> Source:
    """Numba's public way to seed must be compiled first, and it has none to save a state."""
    numba = importlib.import_module("numba._helperlib")
    place = numba.rnd_get_np_state_ptr if name == "numpy" else numba.rnd_get_py_state_ptr
    return Source(
        lambda: numba.rnd_get_state(place()),
        lambda state: numba.rnd_set_state(place(), state),
        lambda words: numba.rnd_seed(place(), words.tobytes()),
        lambda: zlib.crc32(ctypes.string_at(place(), _MT19937_BYTES)),
    )
