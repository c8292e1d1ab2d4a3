"""Random streams that follow the work and not the worker."""

import struct
import threading
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.random.bit_generator import ISpawnableSeedSequence

from likefree.arrays import Array


def keyed_sequence(seed: int, purpose: str) -> np.random.SeedSequence:
    """Unrelated to `default_rng(seed)`, with which users often make their test data."""
    return np.random.SeedSequence(seed, spawn_key=(zlib.crc32(purpose.encode()),))


class Streams:
    """One generator that jumps to the stream of any (stage, index).

    A counter-based generator (Philox) turns the key and the place into a starting state. Setting
    a state takes a tenth of the time that making a generator does.
    """

    _of_thread = threading.local()

    def __init__(self) -> None:
        self._seeder = np.random.Philox(0)
        self._seeder_state: Any = self._seeder.state
        spawner = _Spawner()
        self._bits = spawner.bits = np.random.SFC64(spawner)  # type: ignore[arg-type]
        self._state: Any = self._bits.state
        self.rng = np.random.Generator(self._bits)

    def starts(self, key: Array, stage: int, first: int, count: int) -> Iterator[tuple[int, ...]]:
        self._seeder_state["state"] = {"key": key, "counter": (first, 0, stage, 0)}
        self._seeder.state = self._seeder_state
        return struct.iter_unpack("4Q", self._seeder.random_raw(4 * count).tobytes())

    def jump(self, start: tuple[int, ...]) -> None:
        self._state["state"]["state"] = start
        self._bits.state = self._state

    @classmethod
    def borrow(cls) -> "Streams":
        """This thread's spare, or a new one if a simulator is itself running likefree."""
        return cls._of_thread.__dict__.pop("spare", None) or cls()

    def give_back(self) -> None:
        self._of_thread.spare = self


class _Spawner(ISpawnableSeedSequence):
    """Makes `rng.spawn()` in a simulator depend on the current stream alone."""

    bits: np.random.BitGenerator

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Array:
        return np.ones(n_words, dtype)

    def spawn(self, n_children: int) -> list[Any]:
        return np.random.SeedSequence(self.bits.random_raw(4).tolist()).spawn(n_children)
