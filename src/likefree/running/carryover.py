"""Refusing a simulator that carries state from call to call in an array that it holds.

Buffers, caches and counters change too, so a change shows nothing. What shows it is that the same
call gives another result once the array is put back as it was at the start.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress

import numpy as np

from likefree.arrays import Array
from likefree.errors import InputError
from likefree.running.references import MOST_BYTES, Variable

_CALLS = 6
_ROUNDS = 8  # Noise that cannot be seeded passes for state with a chance below 4⁻⁸.


class HeldArrays:
    """Watches one process's first calls, for as long as `calls_left`."""

    def __init__(self, variables: Iterable[Variable]) -> None:
        self._arrays = {
            id(part): (variable.name, part)
            for variable in variables
            if not variable.name.startswith("fixed ")
            for part in variable.parts
            if type(part) is np.ndarray and part.flags.writeable and part.dtype.kind in "fiubc"
            if part.nbytes <= MOST_BYTES // 8
        }
        self.calls_left = _CALLS if self._arrays else 0
        self._first: dict[int, Array] = {}
        self._ends: dict[int, int] = {}

    def copies(self) -> dict[int, Array]:
        return {key: array.copy() for key, (_, array) in self._arrays.items()}

    def check(self, before: dict[int, Array], values: Array, repeat: Callable[[], Array]) -> None:
        """Follows a call that began with the arrays as `before`, and gave `values`."""
        self.calls_left -= 1
        first, rewritten = self._first or before, []
        self._first = first if self.calls_left else {}
        for key, (_, array) in self._arrays.items():
            if array.tobytes() == before[key].tobytes():
                continue
            same = (array == before[key]) | ((array != array) & (before[key] != before[key]))
            if len(changed := np.flatnonzero(~same)):
                # A log is filled from front to back, and may have no room for another call.
                if changed[0] < self._ends.get(key, 0):
                    rewritten.append(key)
                self._ends[key] = changed[-1] + 1
        if not rewritten:
            return
        after = self.copies()

        def put_back(state: dict[int, Array]) -> None:
            for key in self._ends:
                self._arrays[key][1][...] = (state if key in rewritten else after)[key]

        def repeats_from(state: dict[int, Array]) -> bool:
            put_back(state)
            with suppress(Exception):  # A cache may not survive being emptied.
                return np.allclose(repeat(), values, 1e-4, 0, equal_nan=True)
            return False

        try:
            carried = all(not repeats_from(first) and repeats_from(before) for _ in range(_ROUNDS))
        finally:
            put_back(after)
        if carried:
            put_back(first)
            names = ", ".join(sorted({repr(self._arrays[key][0]) for key in rewritten}))
            raise InputError(
                f"each simulation depends on those before it, because it changes an array held by "
                f"{names}; change a copy, as in `state = state.copy()`, or give the array as a "
                "fixed value in the prior, which is copied for every call"
            )
