"""One run's finished simulations in a store.

A unit's values are a function of its place (stage, unit) and its parameters, and the journal is
a cache of that function. A stored unit is used only where the sampler asks for the same
parameters in the same place, so nothing else can ever be mixed in, and blocks are only added.
A stage's *origin* says how its parameters were drawn, so that another run can weight them.
"""

import json
import math
import time
import zlib
from collections.abc import Callable
from dataclasses import astuple, replace
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from likefree.arrays import Array
from likefree.description import Description
from likefree.outputs import Outputs
from likefree.running.encoding import as_list, decode, encode, from_list
from likefree.running.isolation import Evidence
from likefree.running.job import Outcome, Task
from likefree.running.series import Part

if TYPE_CHECKING:
    from sqlite3 import Connection

# As the `first_draw` of a block from release 0.1.0, which made no probes and needs none now.
BEFORE_SEEDING = -1
# A crash loses at most this much finished work, besides the tasks in progress.
_MOST_UNSAVED_SECONDS = 0.5
# As a share of a column's range: what another processor's rounding does to a proposal.
_PARAMETER_NOISE = 1e-9
_RUN = "(SELECT id FROM runs WHERE part = ?)"


class Journal:
    """`identity` is that of the run whose simulations the store holds, if it holds any.

    Attributes:
        revision: Counts the runs in one part, each begun as the last proved unfit for new data.
        seen: If rows are data sets, which of their places were observed.
        parted: Is called with a stage that needs simulating, though other work is stored for it.
    """

    seen: Array | None = None
    parted: Callable[[int], object] = bool

    def __init__(self, part: Part, revision: int = 0) -> None:
        self.store, self._place, self.revision = part.store, part, revision
        self._part = f"{part.name} revision {revision}".lstrip() if revision else part.name
        self._progress: dict[str, Any] = {}
        query = "SELECT identity, MAX(stage) FROM runs JOIN blocks ON run = runs.id WHERE part = ?"
        with self.store.reading():
            [(identity, last)] = self.store.select(query, self._part) or [(None, None)]
            self.identity = json.loads(identity or "null")
        self.end: int = 0 if last is None else max(last + 1, 0)  # The first stage that is unused.

    @classmethod
    def of(cls, part: Part, data: str) -> "Journal":
        """The latest revision for the observed data with this digest, or else the latest of all."""
        found = [cls(part)]
        while found[-1].identity and (following := found[-1].neighbour(1)).identity:
            found.append(following)
        return max(reversed(found), key=lambda own: (own.identity or {}).get("data") == data)

    def neighbour(self, step: int) -> "Journal":
        return Journal(self._place, self.revision + step)

    def begin(self, identity: dict[str, Any], **progress: Any) -> None:
        store_id, row = self.store.id, (self._part, json.dumps(identity))

        def register(database: "Connection") -> None:
            self.store.put("id", store_id)
            database.execute("INSERT OR IGNORE INTO runs (part) VALUES (?)", row[:1])
            database.execute("UPDATE runs SET identity = ? WHERE part = ?", row[::-1])
            self._write_progress(database)

        self._progress = progress
        self.store.write(register)

    def add(self, outcome: Outcome, **progress: Any) -> None:
        block, self._progress = (self._part, *_packed(outcome)), self._progress | progress

        def append(database: "Connection") -> None:
            database.execute(f"INSERT INTO blocks VALUES (NULL, {_RUN}, ?, ?, ?, ?, ?, ?)", block)
            self._write_progress(database)

        # After a slow call at once, as the next might hold the GIL and keep a timer waiting.
        is_slow = outcome.seconds > 2 * _MOST_UNSAVED_SECONDS
        self.store.write(append, within=0 if is_slow else _MOST_UNSAVED_SECONDS)

    def forget(self) -> None:
        """Drop the run's simulations, whose rows are of no use once its outputs are revised."""
        query = f"DELETE FROM blocks WHERE run = {_RUN}"
        self.store.write(lambda database: database.execute(query, (self._part,)))
        self.identity, self.end = None, 0

    def commit(self, **progress: Any) -> None:
        """Return once all that was added is on the disk, or queued behind a reader."""
        self._progress = self._progress | progress
        self.store.write(self._write_progress)

    def add_origin(self, stage: Task, call: str, start: int, origin: dict[str, Any]) -> None:
        """Of a stage of the `call` whose own stages begin at `start`."""
        if stage.stage < self.end:
            if self._origins("size", "stage = ?", stage.stage) != [(len(stage.theta),)]:
                self.parted(stage.stage)
            return
        numbers = bytearray()

        def set_aside(array: Array) -> int:
            numbers.extend(array.tobytes())
            return len(numbers) - array.nbytes

        notes = json.dumps(encode(origin, set_aside))
        facts = self._part, stage.stage, call, start, len(stage.theta)
        row = *facts, _checksum(notes, numbers), notes, numbers

        def replace_origin(database: "Connection") -> None:
            self.store.upgrade()
            database.execute(f"REPLACE INTO origins VALUES ({_RUN}, ?, ?, ?, ?, ?, ?, ?)", row)

        self.store.write(replace_origin, within=_MOST_UNSAVED_SECONDS)

    def origin(self, stage: int) -> dict[str, Any] | None:
        with self.store.reading():
            if not (rows := self._origins("checksum, notes, numbers", "stage = ?", stage)):
                return None
            [(checksum, notes, numbers)] = rows
            if checksum != _checksum(notes, numbers):
                raise self.store.damaged("the origin of a stage fails its checksum")

            def fetch(start: int, dtype: Any, shape: tuple[int, ...]) -> Array:
                return np.frombuffer(numbers, dtype, math.prod(shape), start).reshape(shape).copy()

            return dict(decode(json.loads(notes), fetch))

    def start_of(self, call: str) -> int:
        """Where the stages of the latest such call begin, or would."""
        rows = self._origins("start", "call = ? AND stage < ?", call, self.end)
        return max((start for (start,) in rows), default=self.end)

    def sizes(self, before: int) -> dict[int, int]:
        """How many rows each earlier stage has, in order."""
        query = f"SELECT stage, SUM(size) FROM blocks WHERE run = {_RUN} AND stage < ?"
        return dict(self.store.select(f"{query} GROUP BY stage ORDER BY stage", self._part, before))

    def stage(self, number: int) -> list[Outcome]:
        return self._read(f"run = {_RUN} AND stage = ? ORDER BY id", self._part, number)

    def recall(self, wanted: Task) -> tuple[list[Outcome], list[Task]]:
        """The units that are stored, and those that are not."""
        if not self.end or wanted.stage >= self.end:
            return [], [wanted]
        missing, found, passed_over = np.ones(wanted.units, dtype=bool), [], False
        noise = _PARAMETER_NOISE * np.ptp(wanted.theta, axis=0)
        if len(wanted.theta) == 1:  # It has no range, so only its last digits may differ.
            noise = 1e-13 * np.abs(wanted.theta[0])
        for block in self.stage(wanted.stage):
            shift = block.task.first - wanted.first
            low, high = max(shift, 0), min(shift + block.task.units, wanted.units)
            if low < high:
                block = block.part(low - shift, high - shift)
                same, differ = _same_units(block.task, wanted.part(low, high), noise)
                same, passed_over = same & missing[low:high], passed_over or differ
                found += [block.part(*ends) for ends in _true_ranges(same)]
                missing[low:high] &= ~same
        if missing.any() and (passed_over or 0 <= wanted.stage < self.end - 1):
            self.parted(wanted.stage)
        return found, [wanted.part(*ends) for ends in _true_ranges(missing)]

    def numbers(self) -> list[int]:
        """Those of the run's blocks."""
        rows = self.store.select(
            f"SELECT id FROM blocks WHERE run = {_RUN} ORDER BY id", self._part
        )
        return [number for (number,) in rows]

    def block(self, number: int) -> Outcome:
        return self._read("id = ?", number)[0]

    def _write_progress(self, database: "Connection") -> None:
        text = json.dumps(self._progress | {"updated": time.time()}, default=str)
        database.execute("UPDATE runs SET progress = ? WHERE part = ?", (text, self._part))

    def _origins(self, columns: str, condition: str, *values: Any) -> list[Any]:
        query = f"SELECT {columns} FROM origins WHERE run = {_RUN} AND {condition}"
        return self.store.select(query, self._part, *values) if self.store.has_origins else []

    def _as_observed(self, block: Outcome) -> Outcome:
        """Whole data sets are stored, so that they still serve once a gap has been filled."""
        if self.seen is None or block.values.shape[1] != len(self.seen):
            return block
        values = block.values if self.seen.all() else block.values[:, self.seen]
        values[failed := ~np.isfinite(values).all(axis=1)] = np.nan
        return replace(block, values=values, failures=int(failed.sum()))

    def _read(self, condition: str, *values: Any) -> list[Outcome]:
        query = f"SELECT stage, size, checksum, notes, theta, results FROM blocks WHERE {condition}"
        with self.store.reading():
            rows = self.store.select(query, *values)
            if any(checksum != _checksum(*contents) for _, _, checksum, *contents in rows):
                raise self.store.damaged("a block of simulations fails its checksum")
            blocks = (_unpacked(stage, size, *contents) for stage, size, _, *contents in rows)
            return [*map(self._as_observed, blocks)]


def _same_units(stored: Task, wanted: Task, noise: Array) -> tuple[Array, bool]:
    """For each unit of two tasks at one place, whether it has the same rows and parameters.

    With that comes whether any parameters differ.
    """
    edges, rows = np.asarray(wanted.edges), min(len(stored.theta), len(wanted.theta))
    differ = (np.abs(stored.theta[:rows] - wanted.theta[:rows]) > noise).any(axis=1)
    so_far = np.append(0, np.cumsum(differ))[np.minimum(edges - edges[0], rows)]
    same = np.logical_and.accumulate(edges == stored.edges)[1:] & (np.diff(so_far) == 0)
    return same, bool(differ.any())


def _true_ranges(mask: Array) -> list[list[int]]:
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2).tolist()


def _packed(outcome: Outcome) -> tuple[Any, ...]:
    task, (unseeded, *evidence) = outcome.task, astuple(outcome.evidence)
    notes = {
        "first": task.first,
        "edges": task.edges[0] if task.units == len(task.theta) else list(task.edges),
        "seconds": outcome.seconds,
        "failures": outcome.failures,
        "cause": outcome.cause,
        "data_shapes": [found.shapes for found in outcome.data],
        "summary_shapes": [found.shapes for found in outcome.summaries],
        "outputs": outcome.outputs and vars(outcome.outputs),
        "words": list(outcome.words.items()),
        "example": encode(outcome.example, _labels_of),
        "used_global_random": unseeded,
        "evidence": evidence,
    }
    values = outcome.values if outcome.whole is None else outcome.whole
    theta, results = (array.astype("<f8").tobytes() for array in (task.theta, values))
    contents = json.dumps(notes), theta, results
    return task.stage, len(task.theta), _checksum(*contents), *contents


def _unpacked(stage: int, size: int, text: str, parameters: bytes, results: bytes) -> Outcome:
    notes = json.loads(text)
    theta, values = (
        np.frombuffer(blob, "<f8").astype(float).reshape(size, len(blob) // (8 * size))
        for blob in (parameters, results)
    )
    edges, outputs = notes["edges"], notes.get("outputs")
    edges = edges if isinstance(edges, list) else range(edges, edges + size + 1)
    return Outcome(
        Task(stage, notes["first"], edges, theta),
        values,
        notes["failures"],
        notes["seconds"],
        [Description.of_shapes(_tuples(shapes)) for shapes in notes["data_shapes"]],
        [Description.of_shapes(_tuples(shapes)) for shapes in notes["summary_shapes"]],
        decode(notes["example"], from_list),
        notes["cause"] and tuple(notes["cause"]),
        Evidence(notes["used_global_random"], *notes.get("evidence", (BEFORE_SEEDING, "own"))),
        Outputs.from_plain(outputs) if outputs else None,
        dict(notes.get("words", ())),
    )


def _labels_of(array: Array) -> Any:
    """Of an example's numbers, only the shape and type are used."""
    return as_list(array) if array.dtype.kind in "UM" else None


def _tuples(lists: list[list[Any]]) -> Any:
    return tuple(map(tuple, lists))


def _checksum(notes: str, *blobs: bytes | bytearray) -> int:
    return reduce(lambda total, blob: zlib.crc32(blob, total), blobs, zlib.crc32(notes.encode()))
