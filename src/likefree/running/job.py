"""What a worker does: simulate a run of rows and reduce each data set to a vector.

This module and those it imports load neither SciPy nor Numba, so that workers start quickly.
"""

import random
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from likefree.arrays import Array
from likefree.data import Shapes, arrays_in, describe_shapes, map_arrays, normal_form, squeezed
from likefree.errors import InputError, SimulationError
from likefree.prior.layout import Layout, single_draws
from likefree.running.streams import Streams


@dataclass(frozen=True)
class Task:
    """Consecutive units of one stage. A unit has one random stream: a row, or a batch of rows."""

    stage: int
    first: int
    edges: list[int]  # Unit `first + i` is theta[edges[i] : edges[i + 1]].
    theta: Array
    patience: float  # Seconds, after which the worker hands back the units it has not begun.


@dataclass
class Outcome:
    """The first `units` units of a task. `values` has a row of NaN for each failure."""

    units: int = 0
    values: Array = field(default_factory=lambda: np.empty((0, 0)))
    seconds: float = 0.0
    data_shapes: set[Shapes] = field(default_factory=set)
    summary_shapes: set[Shapes] = field(default_factory=set)
    example: Any = None  # One data set, if whole data sets are kept.
    failure: str = ""  # The last exception that counted as a failure.
    used_global_random: bool = False
    interrupted: bool = False


@dataclass(frozen=True)
class Job:
    """All that a worker needs for a whole run."""

    simulator: Callable[..., Any]
    layout: Layout
    key: Array
    batched: bool = False
    failures: tuple[type[Exception], ...] = ()
    summary: Callable[..., Any] | None = None
    discrepancy: Callable[[Array], Array] | None = None  # Replaces the summary.
    keep_data: bool = False  # The flat data set follows the summary in each row.
    watch_global_random: bool = True

    def run(self, task: Task) -> Outcome:
        outcome, streams, began = Outcome(), Streams.borrow(), time.perf_counter()
        before = _global_random_state() if self.watch_global_random else None
        pieces: list[Array | None] = []
        units = self._batches if self.batched else self._rows
        try:
            units(task, streams, outcome, pieces, began + task.patience)
        except KeyboardInterrupt:
            outcome.interrupted = True
        streams.give_back()
        outcome.units = len(pieces)
        outcome.data_shapes = set(map(squeezed, outcome.data_shapes))
        outcome.summary_shapes = set(map(squeezed, outcome.summary_shapes))
        check_one_shape(outcome.summary_shapes, "summaries" if self.summary else "data")
        if self.keep_data:
            check_one_shape(outcome.data_shapes, "data")
        outcome.values = _assemble(pieces, task.edges)
        outcome.used_global_random = self.watch_global_random and before != _global_random_state()
        outcome.seconds = time.perf_counter() - began
        return outcome

    def _rows(
        self, task: Task, streams: Streams, outcome: Outcome, rows: list[Any], deadline: float
    ) -> None:
        count = len(task.theta)
        starts = streams.starts(self.key, task.stage, task.first, count)
        draws = single_draws(self.layout.unpack(task.theta), self.layout.fixed, count)
        for start, draw in zip(starts, draws, strict=True):
            streams.jump(start)
            try:
                rows.append(self._reduce_one(self.simulator(streams.rng, **draw), outcome))
            except self.failures as error:
                outcome.failure = repr(error)
                rows.append(None)
            except Exception as error:
                raise _stopped_by(error, draw) from error
            if time.perf_counter() > deadline:
                return

    def _batches(
        self, task: Task, streams: Streams, outcome: Outcome, blocks: list[Any], deadline: float
    ) -> None:
        starts = streams.starts(self.key, task.stage, task.first, len(task.edges) - 1)
        for start, (low, high) in zip(starts, pairwise(task.edges), strict=True):
            streams.jump(start)
            blocks.append(self._batch(task.theta[low:high], streams.rng, outcome))
            if time.perf_counter() > deadline:
                return

    def _batch(self, theta: Array, rng: np.random.Generator, outcome: Outcome) -> Array | None:
        try:
            data = self.simulator(rng, **self.layout.unpack(theta), **self.layout.fixed)
            return self._reduce_batch(data, len(theta), outcome)
        except _BadOutput:
            raise
        except self.failures as error:
            outcome.failure = repr(error)
        except Exception as error:
            raise _stopped_by(error, {**self.layout.unpack(theta), **self.layout.fixed}) from error
        if len(theta) == 1:
            return None
        # An exception does not say which row caused it, so each row is tried alone.
        rows = [self._batch(row[None], rng, outcome) for row in theta]
        return (
            _assemble(rows, list(range(len(theta) + 1)))
            if any(r is not None for r in rows)
            else None
        )

    def _reduce_one(self, data: Any, outcome: Outcome) -> Array | None:
        arrays = [data] if type(data) is np.ndarray and data.dtype == float else arrays_in(data)
        if self.summary is None and self.discrepancy is None:
            # `_assemble` finds what is not finite, for many rows at once.
            return _copy_flat(arrays, data, outcome.summary_shapes, outcome, self.keep_data)
        if not all(np.isfinite(array).all() for array in arrays):
            return None
        outcome.data_shapes.add(tuple([array.shape for array in arrays]))
        if self.discrepancy is not None:
            return self.discrepancy(np.asarray(data, dtype=float)[None])
        assert self.summary is not None
        kept = _copy_flat(arrays, data, set(), outcome, True) if self.keep_data else None
        summary = self.summary(data)
        row = _copy_flat(arrays_in(summary), summary, outcome.summary_shapes, outcome, False)
        return row if kept is None or row is None else np.concatenate([row, kept])

    def _reduce_batch(self, data: Any, count: int, outcome: Outcome) -> Array | None:
        arrays = _batch_arrays(data, count, "simulator")
        outcome.data_shapes.add(tuple([array.shape[1:] for array in arrays]))
        if self.keep_data and outcome.example is None:
            outcome.example = map_arrays(lambda array: np.array(array[0]), normal_form(data))
        if self.summary is None and self.discrepancy is None:
            outcome.summary_shapes.add(tuple([array.shape[1:] for array in arrays]))
            return _join_columns(arrays, count)
        if all(np.isfinite(array).all() for array in arrays):
            return self._summarise_batch(data, arrays, count, outcome)
        finite = np.isfinite(_join_columns(arrays, count)).all(axis=1)
        if not finite.any():
            return None
        data = map_arrays(lambda array: array[finite], normal_form(data))
        rows = self._summarise_batch(data, arrays_in(data), int(finite.sum()), outcome)
        block = np.full((count, rows.shape[1]), np.nan)
        block[finite] = rows
        return block

    def _summarise_batch(
        self, data: Any, arrays: list[Array], count: int, outcome: Outcome
    ) -> Array:
        if self.discrepancy is not None:
            return self.discrepancy(np.asarray(data, dtype=float))[:, None]
        assert self.summary is not None
        kept = [_join_columns(arrays, count)] if self.keep_data else []
        summaries = _batch_arrays(self.summary(data), count, "summary")
        outcome.summary_shapes.add(tuple([array.shape[1:] for array in summaries]))
        return _join_columns(summaries + kept, count)


class _BadOutput(InputError):
    """The user's function ran, but what it returned cannot be used."""


def check_one_shape(shapes: set[Shapes], what: str) -> None:
    if len(shapes) > 1:
        first, second = map(describe_shapes, sorted(shapes)[:2])
        raise InputError(
            f"the simulated {what} vary in shape, from {first} to {second}; "
            "comparing them needs a summary that always has the same length"
        )


def _copy_flat(
    arrays: list[Array], source: Any, shapes: set[Shapes], outcome: Outcome, is_example: bool
) -> Array | None:
    """A copy, because a simulator may fill the same buffer again. None for a lone NaN."""
    if len(arrays) == 1:
        row = arrays[0].flatten()
        if len(row) == 1 and not np.isfinite(row[0]):
            return None
    elif arrays:
        row = np.concatenate(arrays, axis=None)
    else:
        raise TypeError(f"the result must be numbers, not {source!r:.80}")
    shape = tuple([array.shape for array in arrays])
    if shape not in shapes:
        if not np.isfinite(row).all():
            return None  # A failure may have any shape.
        shapes.add(shape)
        if is_example:
            outcome.example = map_arrays(np.copy, normal_form(source))
    return row


def _batch_arrays(result: Any, count: int, who: str) -> list[Array]:
    arrays = arrays_in(result)
    if not arrays or any(array.shape[:1] != (count,) for array in arrays):
        raise _BadOutput(
            f"with batched=True the {who} must return one row for each draw, but for {count} "
            f"draws it returned shape {describe_shapes(tuple(a.shape for a in arrays))}"
        )
    return arrays


def _join_columns(arrays: list[Array], count: int) -> Array:
    if len(arrays) == 1:
        return arrays[0].astype(float).reshape(count, -1)
    return np.concatenate([array.reshape(count, -1) for array in arrays], axis=1, dtype=float)


def _assemble(pieces: list[Array | None], edges: list[int]) -> Array:
    """One matrix, in which a row is finite or all NaN. It has no columns if every unit failed."""
    count = edges[len(pieces)]
    present = [piece for piece in pieces if piece is not None]
    if not present:
        return np.empty((count, 0))
    joined = present[0] if len(present) == 1 else np.concatenate(present)
    values = joined.astype(float, copy=False).reshape(-1, present[0].shape[-1])
    if len(values) < count:
        worked = np.repeat([piece is not None for piece in pieces], np.diff(edges)[: len(pieces)])
        values, rows = np.full((count, values.shape[1]), np.nan), values
        values[worked] = rows
    if not np.isfinite(values).all():
        values[~np.isfinite(values).all(axis=1)] = np.nan
    return values


def _stopped_by(error: Exception, parameters: dict[str, Any]) -> SimulationError:
    with np.printoptions(threshold=8, legacy="1.25"):
        values = ", ".join(f"{name}={value!r}" for name, value in parameters.items())
    trace = "".join(traceback.format_exception(error)).rstrip()
    return SimulationError(f"the simulation at {values} raised {error!r}\n\n{trace}", parameters)


def _global_random_state() -> Any:
    state: Any = np.random.get_state(legacy=False)  # type: ignore[call-overload]
    return (
        repr(state["state"].get("pos")),
        np.asarray(state["state"].get("key")).tobytes(),
        random.getstate(),
    )
