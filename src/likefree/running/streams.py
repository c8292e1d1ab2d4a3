"""Random streams that follow the work and not the worker."""

import ctypes
import threading
import zlib
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.random.bit_generator import ISpawnableSeedSequence

from likefree.arrays import Array
from likefree.description import Description

# The state in which a unit's stream begins, as SFC64 keeps it in memory: four words, of which the
# last counts draws, and an empty fifth for half a word left over from a draw.
Start = bytes


def keyed_sequence(seed: int, purpose: str) -> np.random.SeedSequence:
    """Unrelated to `default_rng(seed)`, with which users often make their test data."""
    return np.random.SeedSequence(seed, spawn_key=(zlib.crc32(purpose.encode()),))


class Streams:
    """One generator that jumps to the stream of any (stage, index).

    A counter-based generator (Philox) turns the key and the place into a starting state. Copying
    that into place takes a hundredth of the time that making a generator does.
    """

    _of_thread = threading.local()

    def __init__(self) -> None:
        self._seeder = np.random.Philox(0)
        self._seeder_state: Any = self._seeder.state
        self._sequence = _UnitSequence()
        self._sequence.bits = bits = np.random.SFC64(self._sequence)  # type: ignore[arg-type]
        memory = (ctypes.c_char * 40).from_address(bits.ctypes.state_address)
        self._state, self.rng = memoryview(memory).cast("B"), np.random.Generator(bits)
        if bytes(self._state) != bits.state["state"]["state"].tobytes() + bytes(8):
            raise RuntimeError(f"likefree does not know NumPy {np.__version__}'s SFC64; upgrade it")

    def starts(self, key: Array, stage: int, first: int, count: int) -> Iterator[Start]:
        self._seeder_state["state"] = {"key": key, "counter": (first, 0, stage % 2**64, 0)}
        self._seeder.state, self._sequence.used = self._seeder_state, False
        if count == 1:  # As for each step of MCMC.
            return iter([self._seeder.random_raw(4).tobytes() + bytes(8)])
        words = np.zeros((count, 5), np.uint64)
        words[:, :4] = self._seeder.random_raw((count, 4))
        return iter(words.view("V40").ravel().tolist())

    def jump(self, start: Start) -> None:
        self._state[:] = self._sequence.start = start

    @property
    def position(self) -> Start:
        """Where the stream is now, to jump back to."""
        return self._state.tobytes()

    def has_left(self, start: Start) -> bool:
        """Whether the stream that began at `start` has given any randomness."""
        return self._state.tobytes() != start or self._sequence.used

    @classmethod
    def borrow(cls) -> "Streams":
        """This thread's spare, or a new one if a simulator is itself running likefree."""
        return cls._of_thread.__dict__.pop("spare", None) or cls()

    def give_back(self) -> None:
        self._of_thread.spare = self


class _UnitSequence(ISpawnableSeedSequence):
    """`rng.bit_generator.seed_seq`: the seed sequence of the current unit, made when asked for."""

    bits: np.random.BitGenerator
    start, used = bytes(40), False

    def _current(self) -> np.random.SeedSequence:
        self.used = True
        return np.random.SeedSequence(np.frombuffer(self.start, np.uint64, 4).tolist())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._current(), name)

    def __reduce__(self) -> Any:
        return self._current().__reduce__()

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Array:
        return self._current().generate_state(n_words, dtype)

    def spawn(self, n_children: int) -> list[Any]:
        return np.random.SeedSequence(self.bits.random_raw(4).tolist()).spawn(n_children)


class BatchGenerator(np.random.Generator):
    """Notes the draws that have no axis for the batch's rows.

    In a probe, whose stage is below 0, the other draws are the same for both calls of a round.
    """

    def __init__(self, bits: np.random.BitGenerator, rows: int, key: Array, stage: int) -> None:
        super().__init__(bits)
        self._rows, self._drew, self._without_axis = rows, False, Counter[Any]()
        self._common = np.random.default_rng([*key, -(stage // 2)]) if stage < 0 else None

    def __getattribute__(self, name: str) -> Any:
        return partial(self._draw, name) if name in _DRAWS else super().__getattribute__(name)

    def _draw(self, name: str, /, *args: Any, **named: Any) -> Any:
        result, self._drew = getattr(np.random.Generator, name)(self, *args, **named), True
        if self._rows not in (shape := getattr(result, "shape", ())):
            self._without_axis[name, shape] += 1
        elif self._common is not None:
            return getattr(self._common, name)(*args, **named)
        return result

    def noise(self, data: list[Description]) -> str:
        """What the draws suggest of the rows' noise: "own", "shared" or nothing."""
        # A loop over the rows makes each of its draws once for each row.
        others = {kind: count for kind, count in self._without_axis.items() if count != self._rows}
        # An axis as long as one of the data's may match the rows by chance.
        by_chance = any(self._rows in part.shape for found in data for part in found.parts)
        if not others:
            return "own" if self._drew and not by_chance else ""
        only_seeds = all(name in ("integers", "bytes") for name, _ in others)
        return "" if only_seeds or sum(others.values()) > self._rows / 2 else "shared"


_DRAWS = {name for name in dir(np.random.Generator) if name[0] != "_"} - {"bit_generator", "spawn"}
