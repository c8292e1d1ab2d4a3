"""Cutting a data set of any structure into vectors, and finding how it was rounded."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from likefree.arrays import Array
from likefree.data import arrays_in, normal_form

_MOST_PARTS = 8
_MOST_COLUMNS = 6
_SMALL_TABLE = 40
_LEAST_GRID_POINTS = 8


@dataclass(frozen=True)
class Strand:
    """One vector of each data set in a batch. If `ordered`, neighbours mean something."""

    name: str
    values: Array
    ordered: bool = True


@dataclass(frozen=True)
class Cutter:
    """Cuts simulated data sets the way the observed one was cut."""

    names: tuple[str, ...]
    shapes: tuple[tuple[int, ...], ...]
    strata: bool

    @classmethod
    def like(cls, observed: Any, structure: str | None) -> Self:
        parts = list(_named_arrays(normal_form(observed), ""))
        shapes = tuple(tuple(n for n in array.shape if n != 1) for _, array in parts)
        names = tuple(name for name, _ in parts)
        if len(shapes) > _MOST_PARTS:
            stacked = (len(shapes), *shapes[0]) if len(set(shapes)) == 1 else None
            names, shapes = ("",), (stacked or (sum(map(math.prod, shapes)),),)
        return cls(names, shapes, structure == "strata")

    def __call__(self, arrays: list[Array]) -> list[Strand]:
        """`arrays` have a leading axis of data sets."""
        return [
            strand
            for name, array in zip(self.names, self._shaped(arrays), strict=True)
            for strand in self._strands(name, array)
        ]

    def _shaped(self, arrays: list[Array]) -> list[Array]:
        """The observed shapes. Data of another size keep only their distribution."""
        count = len(arrays[0])
        flat = [array.reshape(count, array.size // count) for array in arrays]
        sizes = [math.prod(shape) for shape in self.shapes]
        if len(flat) != len(sizes):
            joined = np.concatenate(flat, axis=1)
            ends = np.cumsum(sizes) * joined.shape[1] // sum(sizes)
            flat = np.split(joined, ends[:-1], axis=1)
        return [
            _stretched(part, shape).reshape(count, *shape)
            for part, shape in zip(flat, self.shapes, strict=True)
        ]

    def _strands(self, name: str, array: Array) -> list[Strand]:
        flat = array.reshape(len(array), -1)
        if array.ndim <= 2:
            return [Strand(name, flat)]
        table = array.reshape(*array.shape[:2], -1)
        if self.strata:
            residuals = table - table.mean(axis=2, keepdims=True)
            return [
                Strand("the residuals within strata", residuals.reshape(flat.shape), False),
                Strand("the spreads of the strata", table.std(axis=2), False),
            ]
        if flat.shape[1] < _SMALL_TABLE:
            return [Strand(name, flat)]
        within = f" of {name}" if name else ""
        for word, lines in (("column", table.swapaxes(1, 2)), ("row", table)):
            if lines.shape[1] <= _MOST_COLUMNS:
                return [Strand(f"{word} {k}{within}", lines[:, k]) for k in range(lines.shape[1])]
        return [
            Strand(name, flat),
            Strand(f"the row means{within}", table.mean(axis=2)),
            Strand(f"the column means{within}", table.mean(axis=1)),
        ]


def _named_arrays(data: Any, name: str) -> Iterator[tuple[str, Array]]:
    if isinstance(data, dict | tuple):
        named = isinstance(data, dict)
        for key, part in data.items() if named else enumerate(data):  # type: ignore[union-attr]
            yield from _named_arrays(part, f"{name} {key if named else f'part {key}'}".strip())
    else:
        yield from ((name, array) for array in arrays_in(data))


def _stretched(rows: Array, shape: tuple[int, ...]) -> Array:
    size, given = math.prod(shape), rows.shape[1]
    if given == size:
        return rows
    if not given:
        return np.zeros((len(rows), size))
    # A table that varies in length keeps its columns.
    columns = math.prod(shape[1:]) if given % math.prod(shape[1:]) == 0 else 1
    ordered = np.sort(rows.reshape(len(rows), -1, columns), axis=1)
    return ordered[:, ((np.arange(size // columns) + 0.5) * given / size).astype(int)]


@dataclass(frozen=True)
class Grid:
    """Observed values all lie a whole number of `step`s from `origin`."""

    origin: float
    step: float

    @classmethod
    def of(cls, arrays: list[Array], spread: float) -> Self | None:
        """The grid that the data were rounded to, if it is fine beside their `spread`."""
        values = np.concatenate(arrays, axis=None, dtype=float)
        distinct = np.unique(values)
        if not _LEAST_GRID_POINTS <= len(distinct) <= 0.98 * len(values):
            return None
        offsets, gaps = distinct - distinct[0], np.diff(distinct)
        step = offsets[-1] / np.rint(gaps / gaps.min()).sum()
        on_grid = np.abs(offsets / step - np.rint(offsets / step)).max() < 0.01
        if not (on_grid and 1e-6 * spread < step <= 0.6 * spread):
            return None
        # Twelve digits give 0.1 and 1 exactly, so that counts and zeros stay as they are.
        step, origin = float(f"{step:.12g}"), float(distinct[np.abs(distinct).argmin()])
        return cls(origin, step)

    def __call__(self, array: Array) -> Array:
        if array.dtype.kind != "f":
            return array
        return np.asarray(self.origin + self.step * np.rint((array - self.origin) / self.step))
