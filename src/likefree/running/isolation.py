"""Keeping each call of a simulator independent of the calls before it.

Two things can carry over: a generator other than `rng`, and a fixed value that the simulator
changes. So generators are seeded from the unit's stream, and fixed values are copied. Doing that
for everything would cost more than a quick simulator does. A process's first call is a *trial*,
which does it for everything and finds out what is needed. Later calls do what is needed, and
test afterwards that nothing else was touched.
"""

import copy
import struct
import threading
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from likefree.errors import SimulationError
from likefree.prior import Copiers, cheap_copiers, is_mutable
from likefree.running.carryover import HeldArrays
from likefree.running.generators import Source, global_sources, mentioned_sources, names_a_seeder
from likefree.running.references import GENERATORS, MOST_BYTES, Contents, Variable
from likefree.running.streams import Start

# Set on a thread that is not the main one, if no other thread of its process simulates.
ONLY_THREAD = ContextVar("only_thread", default=False)

_TRIALS_OF_FIXED_VALUES = 4
_SHARE_FOR_CHECKS = 0.02  # Of the time spent simulating.

_generators_lock = threading.RLock()


@dataclass(slots=True)
class Evidence:
    """What a task's calls showed about the simulator."""

    unseeded: bool = False  # A global generator was used that had not been seeded.
    first_draw: int | None = None  # The first unit that drew from `rng`.
    batch_noise: str = ""  # As in `BatchGenerator.noise`, for a run's first batch.
    checksum: int = 0  # Of the states in which a single call left the other generators it used.
    changed: str = ""  # A fixed object that was changed, and had not been copied.
    may_reseed: bool = False  # As in `names_a_seeder`.


class Isolation:
    """What one process has learnt about one simulator."""

    def __init__(self, variables: list[Variable], fixed: Mapping[str, Any], watch: bool) -> None:
        self.sources, self._watch_globals = mentioned_sources(variables), watch
        self._fixed, self._copiers = fixed, cheap_copiers(fixed)
        self._may_reseed = names_a_seeder(variables)
        self._generators = {
            id(p): p for v in variables for p in v.parts if isinstance(p, GENERATORS)
        }
        self._checksums = {}  # Of the values that a call could change and gets no copy of.
        for name, value in fixed.items():
            if name in self._copiers or not is_mutable(value) or isinstance(value, np.memmap):
                continue
            if (contents := Contents(value)).size <= MOST_BYTES:
                with suppress(Exception):  # It holds a connection or a lock, and must be shared.
                    self._copy(name)
                    self._checksums[name] = contents.checksum()
        self.trials = _TRIALS_OF_FIXED_VALUES if self._checksums else 1  # Those still to come.
        self._next_check, self.held = 0.0, HeldArrays(variables)

    @property
    def excludes_threads(self) -> bool:
        """A generator that threads share can serve one call at a time. Numba has one for each."""
        return any(not key.startswith("numba ") for key in self.sources)

    @contextmanager
    def calls(
        self, starts: Iterator[Start], stage: int, trial: bool, evidence: Evidence
    ) -> Iterator[tuple[Iterator[Start], Copiers]]:
        """One task's starts, which seed the generators as they are read, and what to copy."""
        evidence.may_reseed = self._may_reseed
        # Looking costs as much as a whole step of MCMC, so later stages are only sampled.
        watching = self._watch_globals and (trial or stage < 16 or stage % 64 == 0)
        if not (trial or watching or self.sources or self._checksums):
            yield starts, self._copiers
            return
        alone = is_alone()
        watched, seeded = global_sources() if watching else {}, self.sources
        if trial:
            seeded = {k: s for k, s in watched.items() if alone or k.startswith("numba ")} | seeded
        watched = watched | seeded if trial else {k: watched[k] for k in watched.keys() - seeded}
        copies: list[tuple[str, Any, str]] = []
        noted = {name: partial(self._copy, name, copies) for name in self._checksums if trial}
        with ExitStack() as stack:
            if self.excludes_threads:
                stack.enter_context(_generators_lock)
            for source in seeded.values():  # They are left as they were found.
                stack.callback(source.set_state, source.get_state())
            starts = map(partial(_seed, seeded), starts) if seeded else starts
            starts = iter([next(starts)]) if trial else starts
            before = {key: source.checksum() for key, source in watched.items()}
            yield starts, noted | self._copiers
            used = [key for key, source in watched.items() if source.checksum() != before[key]]
            evidence.checksum = sum(seeded[key].checksum() for key in used if key in seeded)
        evidence.unseeded = any(key not in seeded for key in used)
        # Beside other threads, it may have been one of those that used an unseeded generator.
        self.sources = self.sources | {key: watched[key] for key in used if alone or key in seeded}
        if trial:
            self.trials = max(self.trials - 1, 0)
            for name, value, checksum in copies:
                if Contents(value).checksum() != checksum:
                    self._copy_from_now_on(name)
        elif stage == 0 or perf_counter() > self._next_check:
            began, evidence.changed = perf_counter(), self._find_change()
            self._next_check = began + (perf_counter() - began) / _SHARE_FOR_CHECKS

    def _copy(self, name: str, notes: list[tuple[str, Any, str]] | None = None) -> Any:
        """Generators are not copied, or every call would draw the same numbers."""
        value = copy.deepcopy(self._fixed[name], dict(self._generators))
        if notes is not None:
            notes.append((name, value, Contents(value).checksum()))
        return value

    def _copy_from_now_on(self, name: str) -> None:
        self._copiers = self._copiers | {name: partial(self._copy, name)}
        self._checksums = {key: old for key, old in self._checksums.items() if key != name}

    def _find_change(self) -> str:
        for name, checksum in self._checksums.items():
            if Contents(value := self._fixed[name]).checksum() == checksum:
                continue
            if isinstance(value, np.ndarray | list) or hasattr(value, "iloc"):
                raise SimulationError(
                    f"the simulator now and then changes the fixed value {name!r}, which is too "
                    "large to copy for every call; have it change a copy"
                )
            self._copy_from_now_on(name)  # An object or a dict may only have filled a cache.
            return name
        return ""


def is_alone() -> bool:
    return ONLY_THREAD.get() or threading.current_thread() is threading.main_thread()


def _seed(sources: Mapping[str, Source], start: Start) -> Start:
    for key, source in sources.items():
        words = struct.pack("<32sI", start, zlib.crc32(key.encode()))
        source.seed(np.frombuffer(words, "<u4"))
    return start
