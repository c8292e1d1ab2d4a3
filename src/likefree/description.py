"""The description of a data set: its parts, their shapes, gaps and labels, and its structure."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import compress
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from likefree.arrays import Array
from likefree.data import (
    NUMERIC,
    Shapes,
    describe_shapes,
    gaps_in,
    map_arrays,
    map_parts,
    named_arrays,
    squeezed,
)
from likefree.errors import InputError, first_few
from likefree.outputs import Outputs, is_clock

Structure: TypeAlias = Literal["sample", "series", "strata"]

_LEAST_GRID_POINTS = 8
_MOST_LISTED = 8


@dataclass(frozen=True)
class Rounding:
    """Values all lie a whole number of `step`s from `origin`."""

    origin: float
    step: float

    @classmethod
    def of(cls, values: Array) -> Self | None:
        """The grid that `values` were rounded to, if they show one that is fine beside their sd."""
        distinct = np.unique(values).astype(float)
        if not _LEAST_GRID_POINTS <= len(distinct) <= 0.98 * values.size:
            return None
        offsets, gaps = distinct - distinct[0], np.diff(distinct)
        step = offsets[-1] / np.rint(gaps / gaps.min()).sum()
        on_grid = np.abs(offsets / step - np.rint(offsets / step)).max() < 0.01
        if not (on_grid and 1 / 0.6 <= np.std(values / step) < 1e6):
            return None
        # Twelve digits give 0.1 and 1 exactly, so that counts and zeros stay as they are.
        return cls(float(distinct[np.abs(distinct).argmin()]), float(f"{step:.12g}"))

    def __call__(self, array: Array) -> Array:
        # Counts are exact, whatever the data happen to be.
        counts = (array == np.rint(array)).all() and np.abs(array).max(initial=0) < 2**53
        return array if counts else self.nearest(array)

    def nearest(self, array: Array) -> Array:
        return np.asarray(self.origin + self.step * np.rint((array - self.origin) / self.step))


@dataclass(frozen=True)
class Part:
    """One array of a data set. Its `shape` has no axes of length one.

    `values` has NaN at the gaps, and for text each value's place among the `categories`.
    `labels` name the rows.
    """

    name: str
    shape: tuple[int, ...]
    values: Array | None = field(default=None, compare=False, repr=False)
    labels: Array | None = field(default=None, compare=False, repr=False)
    categories: tuple[str, ...] = ()

    @classmethod
    def of(cls, name: str, array: Array, labels: Mapping[str, Array]) -> Self:
        shape, categories = tuple(length for length in array.shape if length != 1), ()
        if array.dtype.kind not in NUMERIC:
            categories = tuple(np.unique(array[~gaps_in(array)].astype(str)).tolist())
            array = codes(array, categories)
        return cls(name, shape, array, _row_names(labels, shape), categories)

    @cached_property
    def observed(self) -> Array:
        """For each of its values in order, whether it is there."""
        return np.ones(self.size, bool) if self.values is None else ~np.isnan(self.values).ravel()

    @cached_property
    def rounding(self) -> Rounding | None:
        if self.values is None or self.categories:
            return None
        return Rounding.of(self.values.ravel()[self.observed])

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def coded(self, array: Array) -> Array:
        """Numbers as they are, and text in this part's codes."""
        return array if array.dtype.kind in NUMERIC else codes(array, self.categories)

    def place_names(self) -> list[str]:
        if not self.shape:
            return [self.name or "value"]
        rows = range(self.shape[0]) if self.labels is None else self.labels
        others = ["".join(f", {k}" for k in place) for place in np.ndindex(self.shape[1:])]
        return [f"{self.name}[{row}{other}]" for row in rows for other in others]


@dataclass(frozen=True)
class Description:
    """A complete row of a data set holds its `parts` one after another, and a flat row only the
    values that were `observed`.

    `data` holds the arrays in the simulator's form, and `labels` the dates and text that name the
    rows. The `unused` parts of the observed data are not among those that the simulator returns.
    """

    parts: tuple[Part, ...]
    structure: Structure | None = None
    data: Any = field(default=None, compare=False, repr=False)
    labels: Mapping[str, Array] = field(default_factory=dict, compare=False, repr=False)
    unused: tuple[str, ...] = field(default=(), compare=False)
    outputs: Outputs = field(default_factory=Outputs, compare=False, repr=False)

    @classmethod
    def of(
        cls, data: Any, structure: Structure | None = None, outputs: Outputs | None = None
    ) -> Self:
        """Text is a part if it has gaps, or is among the simulator's outcomes."""
        outputs = outputs or Outputs()
        data, labels, unused = outputs.arrange(data)
        parts = tuple(
            Part.of(name, array, labels)
            for name, array in named_arrays(_sorted(data))
            if array.dtype.kind in NUMERIC
            or name in outputs.outcomes
            or (array.dtype.kind == "U" and array.ndim and gaps_in(array).any())
        )
        return cls(parts, structure, data, labels, tuple(unused), outputs)

    @staticmethod
    @lru_cache(256)
    def of_shapes(shapes: Shapes) -> "Description":
        """For data sets that are not at hand, such as a worker's or those behind a table."""
        return Description(tuple(Part("", shape) for shape in squeezed(shapes)))

    @cached_property
    def shapes(self) -> Shapes:
        return squeezed(tuple(part.shape for part in self.parts))

    @cached_property
    def full_size(self) -> int:
        return sum(part.size for part in self.parts)

    @cached_property
    def size(self) -> int:
        return int(np.count_nonzero(self.observed))

    @cached_property
    def observed(self) -> Array:
        """For each place of a complete row, whether it holds a value."""
        return np.concatenate([np.ones(0, bool), *(part.observed for part in self.parts)])

    @property
    def has_gaps(self) -> bool:
        return self.size < self.full_size

    @property
    def values(self) -> Array:
        """The complete row, with NaN at the gaps."""
        known = (np.zeros(p.size) if p.values is None else p.values for p in self.parts)
        return np.concatenate([(), *known], axis=None, dtype=float)

    @cached_property
    def tables(self) -> tuple[Array, ...]:
        """The places in a flat row, arranged as (rows, columns), with -1 at the gaps.

        Parts with no observed value are left out, and so are the rows after the last that has one.
        """
        tables = self._tables(np.where(self.observed, np.cumsum(self.observed) - 1, -1))
        return tuple(t[: np.flatnonzero(t.max(axis=1) >= 0)[-1] + 1] for t in tables)

    @property
    def whole_tables(self) -> list[Array]:
        """All the places in a complete row, arranged as (rows, columns)."""
        return self._tables(np.arange(self.full_size))

    def _tables(self, numbered: Array) -> list[Array]:
        """Vectors of one length are the columns of one table, and so are all single numbers. A
        matrix has its longer axis for rows, unless those are strata."""
        vectors: dict[int, list[Array]] = {}
        tables = []
        for part, places in zip(self.parts, self.split_complete(numbered), strict=True):
            if not (places >= 0).any():
                continue
            if len(part.shape) < 2:
                vectors.setdefault(part.size, []).append(places)
                continue
            table = places.reshape(part.shape[0], -1)
            upright = table.shape[0] >= table.shape[1] or self.structure == "strata"
            tables.append(table if upright else table.T)
        return [*map(np.column_stack, vectors.values()), *tables]

    def place_names(self) -> list[str]:
        """What each place of a complete row is called, such as "cases[2024-01-05]"."""
        return [name for part in self.parts for name in part.place_names()]

    def row_names(self, rows: int) -> Array | None:
        """The dates or labels of that many rows, if the data have any."""
        return _row_names(self.labels, (rows,))

    def account(self) -> str:
        """The parts, rows and gaps, in words."""
        parts = [
            f"{p.name} {p.shape}".strip() if p.shape else p.name or "one value" for p in self.parts
        ]
        facts = [first_few(parts, _MOST_LISTED)]
        labels = next((part.labels for part in self.parts if part.labels is not None), None)
        facts += [] if labels is None else [f"from {labels[0]} to {labels[-1]}"]
        if self.has_gaps:
            gaps = [*compress(self.place_names(), ~self.observed)]
            listed = first_few(gaps, _MOST_LISTED)
            facts.append(f"{len(gaps):,} of {self.full_size:,} values missing: {listed}")
        return "; ".join(facts)

    def warnings(self, summaries: "Description | None", whole_sample: bool) -> Iterator[str]:
        """On observed values that go unused or may be misread, given how they are compared."""
        if self.unused:
            names = ", ".join(map(repr, self.unused[:10]))
            yield f"The simulator does not return {names}, so those data are not used."
        dates = [x for x in self.labels.values() if x.dtype.kind == "M" and len(x) > 2]
        if self.structure is None and any((x[1:] < x[:-1]).all() for x in dates):
            yield (
                "The newest row of the data comes first, and rows are compared by position. Sort "
                "them by date, unless the simulator's rows run backwards too."
            )
        if not self.has_gaps:
            return
        # A difference of two values is lost twice as often as one value is.
        missing = 1 - self.size / self.full_size
        if summaries and 1 - summaries.size / summaries.full_size > 3 * missing:
            yield (
                f"The gaps in the data make {summaries.full_size - summaries.size} of the "
                f"{summaries.full_size} summaries NaN, so those are left out. Have the summary "
                "skip NaN, as np.nanmean does."
            )
        sample = self.sample() if whole_sample else np.empty(0)
        if whole_sample and (lost := np.isfinite(sample[~whole_rows(sample)]).sum()):
            yield f"A discrepancy compares whole rows, so {lost:,} values beside gaps are not used."

    def require_match(self, observed: "Description", what: str = "data") -> None:
        """Raise unless simulations like these can be compared with the `observed`."""
        if self.full_size and observed.parts and not observed.full_size:
            raise InputError(f"the observed {what} are empty, and the simulated ones are not")
        if self.shapes != observed.shapes:
            short = what == "data" and observed.full_size < self.full_size
            hint = "; write NaN for any values that were not observed" if short else ""
            raise InputError(
                f"the simulated {what} have shape {describe_shapes(self.shapes)}, "
                f"but the observed {what} have shape {describe_shapes(observed.shapes)}{hint}"
            )
        for name in self.labels.keys() & observed.labels.keys():
            own, theirs = self.labels[name], observed.labels[name]
            comparable = own.shape == theirs.shape and own.dtype.kind == theirs.dtype.kind in "UM"
            if comparable and (own != theirs).any():
                raise InputError(f"the simulated and the observed data differ in {name!r}")

    def without_hidden(self, observed: "Description") -> "Description":
        """Those of these simulated parts that the `observed` data name, or else all of them."""
        names = {part.name for part in observed.parts}
        if not names or not names < {part.name for part in self.parts}:
            return self
        return replace(self, parts=tuple(part for part in self.parts if part.name in names))

    def given(self, observed: "Description") -> "Description":
        """These simulated parts with the `observed` values and labels. Hidden ones are all gaps."""
        own = {part.name: part for part in observed.parts}
        if not own.keys() <= {part.name for part in self.parts} and self.shapes == observed.shapes:
            pairs = zip(self.parts, self.split_complete(observed.values), strict=True)
            own = {part.name: replace(part, values=values) for part, values in pairs}
        labels, parts = {**observed.labels, **self.labels}, []
        for part in self.parts:
            found = own.get(part.name)
            if found is None or found.shape != part.shape:
                found = replace(part, values=np.full(part.shape, np.nan))
            parts.append(replace(found, labels=_row_names(labels, part.shape)))
        return Description(tuple(parts), observed.structure, self.data, labels, (), self.outputs)

    def sample(self) -> Array:
        """The data as one sample for a discrepancy, with NaN at the gaps."""
        return as_sample([p.values for p in self.parts if p.values is not None], self.data)

    def split(self, rows: Array) -> list[Array]:
        """The observed values of each part, along the last axis of flat rows."""
        sizes = [np.count_nonzero(part.observed) for part in self.parts[:-1]]
        return np.split(rows, np.cumsum(sizes, dtype=int), -1)

    def split_complete(self, rows: Array) -> list[Array]:
        """The values of each part, along the last axis of complete rows."""
        return np.split(rows, np.cumsum([part.size for part in self.parts[:-1]], dtype=int), -1)

    def rebuild(self, rows: Array) -> Any:
        """Data sets with the structure and types of `data`, stacked, from their complete rows."""
        pairs = zip(self.parts, self.split_complete(rows), strict=False)
        found = {part.name: (part, columns) for part, columns in pairs}

        def stacked(name: str, array: Array) -> Array:
            if name not in found:
                return np.broadcast_to(array, (len(rows), *array.shape))
            part, columns = found[name]
            columns = columns.reshape(len(rows), *array.shape)
            if array.dtype.kind not in NUMERIC:
                last = len(part.categories)
                text = np.array([*part.categories, ""])[np.fmin(columns, last).astype(int)]
                return text if array.dtype.kind == "U" else text.astype(array.dtype)
            whole = array.dtype.kind != "f" and bool((columns == np.round(columns)).all())
            return columns.astype(array.dtype if whole else float, copy=False)

        data = map_parts(stacked, self.data)
        if isinstance(data, dict):
            own = dict(named_arrays(self.data))
            data |= {k: stacked(k, a) for k, a in self.labels.items() if k and k not in own}
        return data

    def entries(self, places: Sequence[int] | Array) -> dict[str, Any]:
        """The values or text at these places of a flat row, by their `place_names`."""
        if not len(places):
            return {}
        names, values = self.place_names(), self.values.tolist()
        parts = np.repeat(np.arange(len(self.parts)), [part.size for part in self.parts])
        found = {}
        for place in np.flatnonzero(self.observed)[list(places)]:
            words = self.parts[parts[place]].categories
            found[names[place]] = words[int(values[place])] if words else values[place]
        return found

    def values_without(self, places: Collection[str]) -> Array:
        """The complete row, with NaN too at the places that have these `place_names`."""
        named = np.isin(self.place_names(), list(places)) if places else False
        return np.where(named, np.nan, self.values)

    def without(self, places: Collection[str]) -> Any:
        """The data with those values missing. An array with labels becomes columns."""
        data = map_arrays(lambda array: array[0], self.rebuild(self.values_without(places)[None]))
        labels = self.parts[0].labels
        if not isinstance(data, np.ndarray) or labels is None or data.ndim > 2:
            return data
        # Numbers name the rows only if they rise.
        is_plain = labels.dtype.kind not in NUMERIC or is_clock("time", labels)
        columns = data.reshape(len(labels), -1).T
        names = ["value"] if len(columns) == 1 else [f"value {k}" for k in range(len(columns))]
        return {
            "time": labels if is_plain else labels.astype(str),
            **dict(zip(names, columns, strict=True)),
        }

    def rounded(self, rows: Array) -> Array:
        """Flat rows of simulated data, rounded as this data set was."""
        if not any(part.rounding for part in self.parts):
            return rows
        pairs = zip(self.parts, self.split(rows), strict=True)
        return np.hstack([part.rounding(x) if part.rounding else x for part, x in pairs])


def as_sample(arrays: list[Array], data: Any) -> Array:
    """The named parts of `data` are the columns of one sample. `arrays` may be batches."""
    if len(arrays) == 1:
        return np.asarray(arrays[0], float)
    if isinstance(data, tuple | list):
        return np.asarray(data, float)
    if len({array.shape for array in arrays}) != 1:
        raise InputError("a discrepancy compares one sample, so all its parts need one length")
    return np.stack(arrays, axis=-1, dtype=float)


def whole_rows(sample: Array) -> Array:
    return np.asarray(~np.isnan(sample).reshape(len(sample), -1).any(axis=1))


def codes(text: Array, categories: tuple[str, ...]) -> Array:
    """Each value's place among the `categories`, or their number, or NaN if it is missing."""
    places = {word: place for place, word in enumerate(categories)} | {"": np.nan}
    found = [places.get(word, len(categories)) for word in text.astype(str).ravel().tolist()]
    return np.array(found, float).reshape(text.shape)


def require_one_shape(simulated: Collection[Description], what: str) -> None:
    """Raise if there is more than one of these descriptions, whose shapes all differ."""
    if len(simulated) > 1:
        first, second = map(describe_shapes, sorted(found.shapes for found in simulated)[:2])
        raise InputError(
            f"the simulated {what} vary in shape, from {first} to {second}; "
            "comparing them needs a summary that always has the same length"
        )


def _sorted(data: Any) -> Any:
    return {key: data[key] for key in sorted(data, key=str)} if isinstance(data, dict) else data


def _row_names(labels: Mapping[str, Array], shape: tuple[int, ...]) -> Array | None:
    """One column of labels that tells the rows apart, dates if possible, or else all of them."""
    columns = [column for column in labels.values() if column.shape == shape[:1]]
    for column in sorted(columns, key=lambda column: "Mfiu".find(column.dtype.kind) % 5):
        if len(np.unique(column)) == len(column):
            return column
    joined = [" ".join(map(str, row)) for row in zip(*columns, strict=True)]
    return np.array(joined) if joined and len(set(joined)) == len(joined) else None
