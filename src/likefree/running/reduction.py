"""From simulated data sets to rows of numbers, where they are made."""

import copy
import math
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from likefree.arrays import Array, all_finite
from likefree.data import (
    Shapes,
    agree,
    describe_shapes,
    is_frame,
    labels_in,
    map_arrays,
    normal_form,
    summary_arrays,
)
from likefree.description import Description, as_sample, require_one_shape
from likefree.running.encoding import as_list, digest, encode
from likefree.running.matching import NUMBERS, BadOutput, Matching

_FLOAT = np.dtype(float)
_pack_float = struct.Struct("d").pack


class Labels:
    """Numbers are compared by position, so a summary's labels or an index must never change."""

    def __init__(self, who: str, observed: Sequence[Any]) -> None:
        self._who, self._observed = who, observed
        self._first: dict[int, Any] = {}

    def check(self, result: Any, rows: int = 0) -> bool:
        """Whether a result has any labels. `rows` is the size of a batch."""
        found = list(labels_in(result, rows > 0, text=self._who == "summary"))
        for place, (kind, now) in enumerate(found):
            by_row = kind == "text" and 0 < rows == len(now)
            first = self._first.setdefault(place, now[0] if by_row else now)
            if now != first and now != [first] * len(now):
                self._refuse(kind, "from one simulation to the next")
        # The observed data may have lost their names as arrays, so only another order counts.
        for (kind, now), (_, observed) in zip(found, self._observed, strict=False):
            if now != observed and sorted(map(str, now)) == sorted(map(str, observed)):
                self._refuse(kind, "between the simulated and the observed data")
        return bool(found)

    def _refuse(self, kind: str, where: str) -> None:
        if kind == "text":
            raise BadOutput(
                f"the {self._who} returns text or dates that change {where}, but only numbers are "
                "compared; code them as numbers, or give the model a summary that does"
            )
        raise BadOutput(
            f"the {self._who} returns labels that change, or change their order, {where}, so "
            "unlike numbers would be compared; fix the labels, as in .reindex(labels, "
            "fill_value=0), or return an array if only the positions matter"
        )


class Reduction:
    """Reduces one task's data sets, and remembers their shapes and the first of them.

    A row is the discrepancy, or the summary, or else the observed parts of the data. With
    `keep_data`, all the parts follow any summary; but if their shapes vary, a row is only a key to
    the data set among the `words`. None stands for a failure.
    """

    def __init__(
        self,
        summary: Callable[..., Any] | None,
        discrepancy: Callable[[Array], Array] | None,
        keep_data: bool,
        labels: Labels,
        matching: Matching,
    ) -> None:
        self._labels, self._labelled, self._matching = labels, True, matching
        self._summary, self._discrepancy, self._keep_data = summary, discrepancy, keep_data
        self._unreduced = summary is None and discrepancy is None and not matching.is_ragged
        self._data_shapes: set[Shapes] = set()
        self._summary_shapes: set[Shapes] = set()
        self._compared = matching.expected.summaries
        self._wants_example = keep_data or matching.expected.observed is None
        self.example: Any = None
        self.words: dict[int, Any] = {}

    def descriptions(self) -> tuple[list[Description], list[Description]]:
        """Those of the data and of the summaries. Raises if the rows cannot form a matrix."""
        data, summaries = _described(self._data_shapes), _described(self._summary_shapes)
        require_one_shape(summaries, "summaries" if self._summary else "data")
        if self._keep_data:
            require_one_shape(data, "data")
        return data, summaries

    def one(self, data: Any) -> bytes | None:
        """The row as the bytes of its floats, which are quicker to copy and join than an array."""
        if self._unreduced:
            return self._known_row(data) or self._data_row(data)
        arrays = self._matching.arrays(data, self.words)
        if arrays is None:
            return None
        shapes = _shapes(arrays)
        if not (all(map(all_finite, arrays)) or self._is_finite_where_seen(arrays, shapes)):
            return None
        if self._matching.is_ragged:
            return self._key_to(data)
        if shapes not in self._data_shapes:
            self._note(data, shapes)
        if self._discrepancy is not None:
            return self._distances(as_sample(arrays, data)[None]).astype(float).tobytes()
        assert self._summary is not None
        # A copy first, as the summary may sort its argument in place.
        kept = _flat_copy(arrays, data).tobytes() if self._keep_data else b""
        if self._matching.has_gaps or self._matching.hidden:
            data = self._matching.concealed(data, shapes)
        result = self._summary(data)
        row = self._known_row(result) or self._summary_row(result)
        return None if row is None else row + kept

    def batch(self, data: Any, count: int) -> Array | None:
        if (arrays := self._matching.arrays(data, self.words, count)) is None:
            return None
        shapes = _batch_shapes(arrays, count, "simulator")
        if shapes not in self._data_shapes:
            self._note(data, shapes, count)
        if self._unreduced:
            if type(data) is not np.ndarray and not self._matching.is_plain:
                self._labels.check(data, count)
            self._summary_shapes.add(shapes)
            return _join_columns(arrays, count)
        if all(map(all_finite, arrays)):
            return self._summarise_batch(data, arrays, shapes)
        flat, seen = _join_columns(arrays, count), self._matching.seen(shapes)
        finite = np.asarray(np.isfinite(flat if seen is None else flat[:, seen]).all(axis=1))
        if not finite.any():
            return None
        data = map_arrays(lambda a: a[finite] if a.shape[:1] == (count,) else a, normal_form(data))
        rows = self._summarise_batch(data, [array[finite] for array in arrays], shapes)
        block = np.full((count, rows.shape[1]), np.nan)
        block[finite] = rows
        return block

    def finished(self, values: Array) -> tuple[Array, int]:
        """The rows without what is not compared, all NaN if they failed, and how many did."""
        needed, width = None, values.shape[1]
        if width and self._discrepancy is None:
            seen = self._matching.seen(next(iter(self._data_shapes))) if self._data_shapes else None
            kept = sum(map(math.prod, next(iter(self._data_shapes), ()))) * self._keep_data
            compared = seen if self._unreduced and not self._keep_data else self._compared
            if compared is not None and len(compared) == width - kept:
                values = values[:, np.append(compared, np.ones(kept, bool))]
            if self._keep_data and seen is not None:
                needed = np.append(np.ones(values.shape[1] - kept, bool), seen)
        checked = values if needed is None else values[:, needed]
        if width and all_finite(checked):
            return values, 0
        failed = ~np.isfinite(checked).all(axis=1) | (not width)
        values[failed] = np.nan
        return values, int(failed.sum())

    def _note(self, data: Any, shapes: Shapes, count: int = 0) -> None:
        """Follows a successful simulation whose shapes are new."""
        self._matching.check_shapes(shapes)
        if not self._data_shapes:
            if self._summary and hasattr(data, "iloc") and not (count or is_frame(data)):
                self._inspect_first(data)
            if self._wants_example:
                self.example = map_arrays(
                    lambda a: (a[0, ...] if count and a.shape[:1] == (count,) else a).copy(),
                    normal_form(data),
                )
        self._data_shapes.add(shapes)

    def _key_to(self, data: Any) -> bytes:
        form = normal_form(data)
        key = int(digest(form)[:12], 16)
        self.words[key] = encode(form, as_list)
        return _pack_float(key)

    def _is_finite_where_seen(self, arrays: list[Array], shapes: Shapes) -> bool:
        seen = self._matching.seen(shapes)
        return seen is not None and all_finite(np.concatenate(arrays, axis=None)[seen])

    def _distances(self, samples: Array) -> Array:
        """A discrepancy sees the rows that have no gap in the observed sample."""
        assert self._discrepancy is not None
        if self._matching.has_gaps:
            whole = self._matching.whole_rows
            samples = samples[:, whole] if samples.shape[1] == len(whole) else samples
        return self._discrepancy(samples)

    def _inspect_first(self, data: Any) -> None:
        """The observed data reach a summary as arrays, so a Series must not change its meaning."""
        assert self._summary is not None
        try:
            plain = _flat_copy(_arrays(self._summary(np.array(data))), data)
        except Exception:
            return  # It then got the observed data as they were given, too.
        own = _flat_copy(_arrays(self._summary(copy.deepcopy(data))), data)
        if not agree(own, plain, np.asarray(data)):
            raise BadOutput(
                "the summary gives one answer on the simulator's pandas object and another on "
                "an array of the same numbers, which is how it gets the observed data; "
                "return .to_numpy() from the simulator"
            )

    def _known_row(self, result: Any) -> bytes | None:
        """A row of a known shape may hold NaN: `finished` finds that, for many rows at once."""
        kind, known = type(result), self._summary_shapes
        if kind in NUMBERS and ((),) in known:
            return _pack_float(result)
        if kind is np.ndarray and result.dtype is _FLOAT and (result.shape,) in known:
            return result.tobytes()  # type: ignore[no-any-return]
        return None

    def _data_row(self, data: Any) -> bytes | None:
        if (arrays := self._matching.arrays(data, self.words)) is None:
            return None
        row, shapes = _flat_copy(arrays, data), _shapes(arrays)
        if shapes not in self._summary_shapes:
            if not (all_finite(row) or self._is_finite_where_seen(arrays, shapes)):
                return None  # A failure may have any shape.
            self._note(data, shapes)
            self._summary_shapes.add(shapes)
        if self._labelled and all_finite(row):
            self._labelled = not self._matching.is_plain and self._labels.check(data)
        return row.tobytes()

    def _summary_row(self, result: Any) -> bytes | None:
        arrays = _arrays(result)
        row, shapes = _flat_copy(arrays, result), _shapes(arrays)
        if shapes not in self._summary_shapes:
            partial = self._compared is not None and len(self._compared) == len(row)
            if not all_finite(row[self._compared] if partial else row):
                return None
            self._summary_shapes.add(shapes)
        if self._labelled and all_finite(row):
            self._labelled = self._labels.check(result)
        return row.tobytes()

    def _summarise_batch(self, data: Any, arrays: list[Array], shapes: Shapes) -> Array:
        if self._discrepancy is not None:
            return self._distances(as_sample(arrays, data))[:, None]
        assert self._summary is not None
        count = len(arrays[0])
        kept = [_join_columns(arrays, count)] if self._keep_data else []
        if self._matching.has_gaps or self._matching.hidden:
            data = self._matching.concealed(data, shapes)
        summaries = _arrays(result := self._summary(data))
        self._summary_shapes.add(_batch_shapes(summaries, count, "summary"))
        if type(result) is not np.ndarray:
            self._labels.check(result, count)
        return _join_columns(summaries + kept, count)


def assemble(pieces: Sequence[Any], edges: Sequence[int]) -> Array:
    """One matrix, with NaN for the units that failed. It has no columns if they all did."""
    count = edges[len(pieces)] - edges[0]
    present = [piece for piece in pieces if piece is not None]
    if not present:
        return np.empty((count, 0))
    if isinstance(present[0], bytes):
        values = np.frombuffer(bytearray().join(present)).reshape(len(present), -1)
    else:
        values = np.asarray(present[0] if len(present) == 1 else np.concatenate(present), float)
    if len(values) < count:
        sizes = np.diff(edges[: len(pieces) + 1])
        worked = np.repeat([piece is not None for piece in pieces], sizes)
        values, rows = np.full((count, values.shape[1]), np.nan), values
        values[worked] = rows
    return values


def _described(seen: set[Shapes]) -> list[Description]:
    found = [*map(Description.of_shapes, seen)]
    return found if len(found) < 2 else [*set(found)][:2]


def _arrays(result: Any) -> list[Array]:
    """`summary_arrays`, with short cuts for what summaries nearly always return."""
    kind = type(result)
    if kind is np.ndarray and result.dtype.kind in "fi":
        return [result]
    if kind in NUMBERS or (kind in (list, tuple) and {*map(type, result)} <= NUMBERS):
        array = np.array(result)
        return [array] if array.dtype.kind != "O" else []
    return summary_arrays(result)


def _shapes(arrays: list[Array]) -> Shapes:
    return (arrays[0].shape,) if len(arrays) == 1 else tuple([array.shape for array in arrays])


def _flat_copy(arrays: list[Array], source: Any) -> Array:
    """A copy, because a simulator may fill the same buffer again."""
    if not arrays:
        raise TypeError(f"the result must be numbers, not {source!r:.80}")
    return np.concatenate(arrays, axis=None, dtype=float)


def _batch_shapes(arrays: list[Array], count: int, who: str) -> Shapes:
    if {array.shape[:1] for array in arrays} != {(count,)}:
        raise BadOutput(
            f"with batched=True the {who} must return one row for each draw, but for {count} "
            f"draws it returned shape {describe_shapes(_shapes(arrays))}"
        )
    return tuple([array.shape[1:] for array in arrays])


def _join_columns(arrays: list[Array], count: int) -> Array:
    if len(arrays) == 1:
        return arrays[0].astype(float).reshape(count, -1)
    return np.concatenate([array.reshape(count, -1) for array in arrays], axis=1, dtype=float)
