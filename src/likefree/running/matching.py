"""Matching simulated data sets with the observed one, where they are made.

Until the simulator has been called, its `Outputs` are a guess. A simulation that contradicts the
guess raises `Revised`, and the runner then starts again from what it has learned.
"""

import zlib
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, NoReturn

import numpy as np

from likefree.arrays import Array
from likefree.calendars import regular_times
from likefree.data import (
    NUMERIC,
    Shapes,
    as_dates,
    columns_of,
    is_frame,
    named_arrays,
    normal_form,
    part_name,
)
from likefree.description import Description, Part, codes, whole_rows
from likefree.errors import InputError
from likefree.outputs import FRAMES, IRREGULAR, Outputs, as_frame, library_of

_TABULAR = ("dict", *FRAMES)
NUMBERS = frozenset({float, int, bool, np.float64, np.int64})
_PLAIN, _LISTS = NUMBERS | {np.ndarray}, (list, tuple)
_LEAST_LABELS = 4  # Fewer distinct outcomes would often be the observed ones in another order.


class BadOutput(InputError):
    """The user's function ran, but what it returned cannot be used."""


class Revised(BadOutput):
    """The simulator's `outputs` are not as was thought. The message serves if it is too late."""

    def __init__(self, message: str, outputs: Outputs) -> None:
        super().__init__(message, outputs)
        self.outputs = outputs

    def __str__(self) -> str:
        return str(self.args[0])


@dataclass(frozen=True)
class Expected:
    """What a job knows of the data.

    Attributes:
        observed: Their description, if there are any.
        given: Their form as the user gave them.
        summarised: The form in which the summary took them, if there is one.
        summaries: Which of the summaries are compared, if not all.
    """

    outputs: Outputs = field(default_factory=Outputs)
    observed: Description | None = None
    given: Outputs = field(default_factory=Outputs)
    summarised: Outputs | None = None
    summaries: Array | None = None


class Matching:
    """Picks the numbers out of simulated data sets: those of the observed parts, or if `whole`, of
    all the parts.
    """

    def __init__(self, expected: Expected, summary: bool, discrepancy: bool, whole: bool) -> None:
        self.expected, self._outputs, self._whole = expected, expected.outputs, whole
        # The summary of varying lengths is ours, so the text that it gets needs looking at.
        self._has_summary = summary and not self._outputs.varying
        self.is_ragged = whole and (
            self._outputs.ragged or bool(self._outputs.varying) or self._outputs.kind == IRREGULAR
        )
        self._summarised, self._any_size = self._has_summary and not whole, discrepancy
        observed = expected.observed if expected.observed and expected.observed.parts else None
        self._observed, self._irregular = observed, self._outputs.kind == IRREGULAR
        self._parts = {part.name: part for part in observed.parts} if observed else {}
        self._arrays = dict(named_arrays(observed.data)) if observed else {}
        self.has_gaps = bool(observed and observed.has_gaps)
        self.found: Outputs | None = None
        self.hidden: frozenset[str] = frozenset()
        self._names: tuple[str, ...] | None = None
        self._used: list[str] = []
        self._text: dict[str, Array] = {}
        self._keys: Any = None  # Those of a dict of bare numbers, or the length of such a tuple.
        self._by_name = self._batched = False
        self._shapes: Shapes | None = None  # The first simulation's.
        self.gaps = lru_cache(64)(self._gaps)

    def arrays(self, data: Any, words: dict[int, str], rows: int = 0) -> list[Array] | None:
        """None if the data are a failure, and unlike the others. `rows` is the size of a batch.

        Kept text that the observed data do not hold gets a negative code, and joins the `words`.
        """
        kind, arrays = type(data), None
        if kind is dict:
            if data.keys() == self._keys:
                arrays = [np.asarray(data[name]) for name in self._used]
        elif kind is tuple and len(data) == self._keys:
            arrays = [*map(np.asarray, data)] if {*map(type, data)} <= _PLAIN else None
        elif self._names == ("",) and (
            kind in _PLAIN or (kind in _LISTS and {*map(type, data)} <= NUMBERS)
        ):
            arrays = [np.asarray(data)]
        for array in arrays or ():
            if array.dtype.kind not in NUMERIC:
                break
        else:
            if arrays:
                return arrays
        parts = dict(named_arrays(normal_form(data)))
        if tuple(parts) != self._names or self._irregular:
            numbers = [array for array in parts.values() if array.dtype.kind in NUMERIC]
            if any(map(np.size, numbers)) and not any(np.isfinite(a).any() for a in numbers):
                return None
            if self._irregular or not self._first_look(data, parts, rows):
                return numbers
        for name, array in parts.items():
            if array.dtype.kind not in NUMERIC:
                if name in self._outputs.outcomes or name in self._parts:
                    parts[name] = self._codes(name, array, words)
                elif self._whole or not (self._summarised or name in self.hidden):
                    self._require_fixed(name, array, rows)
        return [parts[name] for name in self._used if parts[name].dtype.kind in NUMERIC]

    @property
    def is_plain(self) -> bool:
        """Whether the data are a dict or tuple of bare numbers, with no labels to look after."""
        return self._keys is not None

    @cached_property
    def whole_rows(self) -> Array:
        """Which rows of the observed sample have no gap."""
        assert self._observed is not None
        return whole_rows(self._observed.sample())

    def seen(self, shapes: Shapes) -> Array | None:
        """Which places of these parts' complete row must hold a number. None if all must."""
        if not (self.has_gaps or (self._whole and self.hidden)):
            return None
        masks = [~gaps.ravel() for gaps in self.gaps(shapes).values()]
        return np.concatenate(masks)

    def check_shapes(self, shapes: Shapes) -> None:
        """Follows a successful simulation with shapes that are new to its task."""
        first = self._shapes = self._shapes or shapes
        if self._whole and shapes != first and not self._batched:
            self._revise(_VARY, ragged=True)
        if self._whole or self._irregular:
            return
        if all(0 in shape for shape in shapes) and not (
            self._has_summary or self._outputs.varying or self._any_size
        ):
            self._revise(
                _VARY,
                varying=self._varying(shapes, tuple(tuple(n or 1 for n in s) for s in shapes)),
                rows=-1,
            )
        if observed := self._observed:
            if Description.of_shapes(shapes).shapes == observed.shapes:
                return
            if self._outputs.rows > 0:
                self._revise(_VARY, rows=-1)
            spans = (len(run) for times in observed.labels.values() for run in regular_times(times))
            own = {length for part in observed.parts for length in part.shape[:1]}
            if shapes == first and not self._outputs.rows:
                for rows in {shape[0] for shape in shapes if shape} - own & {*spans}:
                    self._revise(_VARY, rows=rows)
            first = tuple(np.asarray(part.values).shape for part in observed.parts)
        if self._has_summary or self._any_size:
            return
        try:
            Description.of_shapes(shapes).require_match(Description.of_shapes(first))
        except InputError as error:
            if self._batched or [*map(len, shapes)] != [*map(len, first)]:
                unnamed = self.found and self.found.names and not self.expected.given.names
                hint = f"; name the observed parts, among {', '.join(self._used)}"
                raise BadOutput(f"{error}{hint}" if unnamed else str(error)) from None
            if (varying := self._varying(shapes, first)) != self._outputs.varying:
                self._revise(_VARY, varying=varying, rows=-1)

    def _varying(self, shapes: Shapes, other: Shapes) -> tuple[tuple[str, int], ...]:
        """The parts that are known to vary, with those whose shapes differ here."""
        axes = dict(self._outputs.varying)
        for name, one, two in zip(self._used, shapes, other, strict=True):
            differing = [axis for axis, (a, b) in enumerate(zip(one, two, strict=True)) if a != b]
            if len({*differing, *([axes[name]] if name in axes else [])}) > 1:
                raise BadOutput(
                    f"the simulated data have shape {one}, and other data {two}; data that vary "
                    "along more than one axis need a summary that always has the same length"
                )
            axes |= dict.fromkeys([name], differing[0]) if differing else {}
        return tuple(sorted(axes.items()))

    def concealed(self, data: Any, shapes: Shapes, name: str = "") -> Any:
        """Data in their own form, with the observed data's gaps and without the hidden parts."""
        if (columns := columns_of(data)) is not None:
            names = {key: part_name(name, key) for key in columns}
            parts = {
                key: self.concealed(part, shapes, names[key])
                for key, part in columns.items()
                if names[key] not in self.hidden
            }
            if is_frame(data):
                return as_frame(
                    {k: normal_form(p) for k, p in parts.items()}, library_of(data), data
                )
            return parts
        if isinstance(data, tuple | list) and isinstance(normal_form(data), tuple):
            names = {k: part_name(name, f"part {k}") for k in range(len(data))}
            kept = (k for k in names if names[k] not in self.hidden)
            return tuple(self.concealed(data[k], shapes, names[k]) for k in kept)
        gaps = self.gaps(shapes).get(name) if self.has_gaps else None
        if gaps is None or not gaps.any():
            return data
        if hasattr(data, "iloc"):
            return data.mask(np.broadcast_to(gaps, data.shape))
        array = np.asarray(data)
        return np.where(
            gaps, np.nan, array if array.dtype.kind in NUMERIC else array.astype(object)
        )

    def _gaps(self, shapes: Shapes) -> dict[str, Array]:
        """Where each of the used parts is not observed, if it has these shapes."""
        assert self._observed is not None
        own, names = self._parts, self._used
        if len(names) != len(shapes):  # Only a failure has other parts.
            return {str(k): np.zeros(shape, bool) for k, shape in enumerate(shapes)}
        if self._by_name:
            pairs = zip(names, shapes, strict=True)
            return {name: _gaps_of(own.get(name), shape) for name, shape in pairs}
        if len(own) == len(shapes):
            return dict(zip(names, map(_gaps_of, own.values(), shapes), strict=True))
        ends = np.cumsum([np.prod(shape, dtype=int) for shape in shapes])
        flat = np.split(np.resize(~self._observed.observed, ends[-1]), ends[:-1])
        return dict(zip(names, map(np.reshape, flat, shapes), strict=True))

    def _first_look(self, data: Any, parts: dict[str, Array], rows: int) -> bool:
        """False if the parts are unlike the last ones, which only a summary can allow for."""
        found, outputs = Outputs.of(data, batched=rows > 0), self._outputs
        if self._names not in (None, tuple(parts)):
            if not self._has_summary or self.has_gaps:
                raise BadOutput(_CHANGING)
            if self.hidden or outputs.kind or self._whole:
                self._revise(_CHANGING, **vars(Outputs(IRREGULAR)))
            self._irregular, self._keys = True, None
            return False
        if self._observed and not self._is_foreseen(found, parts):
            if outputs.kind == found.kind == "dict" and self._has_summary:
                found = Outputs(IRREGULAR)
            kept = {
                name: getattr(outputs, name) for name in ("outcomes", "varying", "ragged", "rows")
            }
            self._revise(_CHANGING, **vars(found) | kept)
        by_name = bool(self._parts) and self._parts.keys() <= parts.keys()
        if self._observed and not self._has_summary:
            self._require_same_parts(found, parts)
        text = {name for name, array in parts.items() if array.dtype.kind not in NUMERIC}
        labels = text - {*outputs.outcomes, *self._parts}
        if text and labels == parts.keys() and not (self._observed or self._summarised):
            self._revise(_CHANGING, outcomes=tuple(sorted(text)))
        hidden = frozenset(parts.keys() - self._arrays.keys() if by_name else ())
        left_out = labels
        if not self._whole and by_name:
            left_out = left_out | (parts.keys() - self._parts.keys())
        self._by_name, self.hidden, self.found, self._batched = by_name, hidden, found, rows > 0
        self._used = [name for name in parts if name not in left_out]
        plain = type(data) is dict and data.keys() == parts.keys() and not text - hidden
        plain = plain and {type(data[name]) for name in self._used} <= _PLAIN
        self._keys = set(parts) if plain and not (self._whole and text) else None
        if type(data) is tuple and len(data) == len(self._used) == len(parts) > 1 and not text:
            self._keys = len(data)
        self._names = tuple(parts)  # Last, as other threads then take the rest for granted.
        return True

    def _is_foreseen(self, found: Outputs, parts: dict[str, Array]) -> bool:
        """Whether the observed data are arranged as they would be for these outputs."""
        outputs, given, taken = self._outputs, self.expected.given, self.expected.summarised
        if outputs.kind:
            order: Any = set if found.kind == "dict" else tuple
            return (outputs.kind, order(outputs.names)) == (found.kind, order(found.names))
        if taken is not None:
            in_order = tuple(name for name in found.names if name in taken.names)
            if (taken.kind, taken.names) != (found.kind, in_order):
                return False
        if found.kind in _TABULAR and given.kind in _TABULAR:
            return self._parts.keys() <= parts.keys()
        return (found.kind, found.names) == (given.kind, given.names)

    def _require_same_parts(self, found: Outputs, parts: dict[str, Array]) -> None:
        for name, array in self._arrays.items():
            simulated = parts.get(name, array)
            if (array.dtype.kind in NUMERIC) != (simulated.dtype.kind in NUMERIC):
                if "M" in (as_dates(array).dtype.kind, as_dates(simulated).dtype.kind):
                    continue  # One side numbers the days, and the other names them.
                what = f"{name!r} in the observed data" if name else "the observed data"
                kind = "numbers" if simulated.dtype.kind in NUMERIC else "text"
                raise BadOutput(f"{what} must be {kind}, as in the simulations")
        assert self._observed is not None
        try:
            found.require_match(self.expected.given, self._observed.data, self._observed.unused)
        except InputError as error:
            raise BadOutput(error) from None

    def _codes(self, name: str, text: Array, words: dict[int, str]) -> Array:
        known = self._parts.get(name)
        categories = known.categories if known else ()
        found = codes(text, categories)
        if (self._whole or not self._observed) and (new := found == len(categories)).any():
            # The same in every process, with no word between them.
            unknown = text[new].astype(str).tolist()
            found[new] = keys = [-1 - zlib.crc32(word.encode()) for word in unknown]
            words.update(zip(keys, unknown, strict=True))
        return found

    def _require_fixed(self, name: str, array: Array, rows: int) -> None:
        """Text is a label until it changes. Then it is an outcome."""
        if (first := self._text.get(name)) is None:
            by_row = rows > 0 and array.shape[:1] == (rows,)
            first, observed = (array[0, ...] if by_row else array).copy(), self._arrays.get(name)
            if observed is not None and observed.dtype.kind == first.dtype.kind == "U":
                first = observed
            elif observed is not None and first.shape == observed.shape:
                own, theirs = as_dates(first), as_dates(observed)
                if own.dtype.kind == theirs.dtype.kind and (own != theirs).any():
                    raise BadOutput(f"the simulated and the observed data differ in {name!r}")
            self._text[name] = first
        if array.ndim == first.ndim == 1 and len(array) != len(first):
            array, first = array[: len(first)], first[: len(array)]
        if array.shape[array.ndim - first.ndim :] == first.shape and (array == first).all():
            return
        if as_dates(array).dtype.kind != "U" and not (self._has_summary and self._whole):
            raise BadOutput(
                f"the simulated dates in {name!r} change, or are not the observed ones, but dates "
                "only name the rows; code them as numbers, or give the model a summary that does"
            )
        distinct = {*first.ravel().tolist()}
        shuffled = len(distinct) == first.size and distinct == {*array.ravel().tolist()}
        if shuffled and first.size >= _LEAST_LABELS and not self._has_summary:
            raise BadOutput(
                f"the labels in {name!r} change their order, so unlike rows would be compared; "
                "sort the simulated and the observed rows by them"
            )
        self._revise(
            f"the text in {name!r} changed only late in the run; code it as numbers",
            outcomes=tuple(sorted({*self._outputs.outcomes, name})),
        )

    def _revise(self, message: str, **changes: Any) -> NoReturn:
        raise Revised(message, replace(self._outputs, **changes))


_VARY = (
    "the simulated data began to vary in length only late in the run; comparing them needs a "
    "summary that always has the same length"
)
_CHANGING = (
    "the simulator's parts or labels change, or change their order, from one simulation to the "
    "next, so unlike numbers would be compared; fix the labels, as in .reindex(labels, "
    "fill_value=0), or return an array if only the positions matter"
)


def _gaps_of(part: Part | None, shape: tuple[int, ...]) -> Array:
    """Data of another length have the gaps of the rows that both have."""
    gaps = np.full(shape, part is None)
    if part is not None and part.values is not None:
        theirs = ~part.observed.reshape(part.values.shape)
        if theirs.size == gaps.size:
            return theirs.reshape(shape)
        if theirs.ndim == gaps.ndim:
            common = tuple(map(slice, np.minimum(shape, theirs.shape)))
            gaps[common] = theirs[common]
    return gaps
