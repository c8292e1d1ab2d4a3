"""Where each named parameter sits in `theta`, the float matrix with one row per draw."""

import copy
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from likefree.arrays import Array
from likefree.errors import InputError

_MOST_NUMBERS_TO_COPY = 10_000


@dataclass(frozen=True)
class Parameter:
    name: str
    shape: tuple[int, ...] = ()
    discrete: bool = False
    integer: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def labels(self) -> list[str]:
        if not self.shape:
            return [self.name]
        return [f"{self.name}[{','.join(map(str, index))}]" for index in np.ndindex(self.shape)]


def consecutive_slices(sizes: Mapping[str, int]) -> dict[str, slice]:
    slices, start = {}, 0
    for name, size in sizes.items():
        slices[name] = slice(start, start + size)
        start += size
    return slices


@dataclass(frozen=True)
class Layout:
    """The random parameters in column order, and the values of the fixed ones."""

    parameters: tuple[Parameter, ...]
    fixed: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.parameters)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """A name for each column, such as `sigma` or `means[3]`."""
        return tuple(label for parameter in self.parameters for label in parameter.labels)

    @cached_property
    def width(self) -> int:
        return sum(parameter.size for parameter in self.parameters)

    @cached_property
    def discrete(self) -> Array:
        return np.array([p.discrete for p in self.parameters for _ in range(p.size)], dtype=bool)

    @cached_property
    def _columns(self) -> dict[str, slice]:
        return consecutive_slices({p.name: p.size for p in self.parameters})

    def columns(self, name: str) -> slice:
        if name not in self._columns:
            problem = "is fixed" if name in self.fixed else "is not a parameter"
            raise InputError(f"{name!r} {problem}; the random ones are {', '.join(self.names)}")
        return self._columns[name]

    def subset(self, names: Iterable[str]) -> tuple["Layout", Array]:
        """The layout of the named parameters alone, and their columns in this one."""
        chosen = np.zeros(self.width, dtype=bool)
        for name in names:
            chosen[self.columns(name)] = True
        kept = tuple(p for p in self.parameters if chosen[self.columns(p.name)].any())
        return Layout(kept, self.fixed), np.flatnonzero(chosen)

    def unpack(self, theta: Array) -> dict[str, Array]:
        """A fresh array for each random parameter, which its receiver may overwrite."""
        return {
            p.name: theta[:, columns]
            .astype(np.int64 if p.integer else float, order="C")
            .reshape(len(theta), *p.shape)
            for p, columns in zip(self.parameters, self._columns.values(), strict=True)
        }

    def arguments(self, theta: Array) -> dict[str, Any]:
        """Keyword arguments for a batch of draws."""
        fixed = {name: copy.copy(v) if _is_state(v) else v for name, v in self.fixed.items()}
        return self.unpack(theta) | fixed

    def one(self, row: Array) -> dict[str, Any]:
        """Keyword arguments for a single draw."""
        return next(single_draws(self.unpack(row[None]), self.fixed, 1))

    def pack(self, values: Mapping[str, Array], count: int) -> Array:
        theta = np.empty((count, self.width), order="F")
        for name, columns in self._columns.items():
            theta[:, columns] = np.reshape(values[name], (count, columns.stop - columns.start))
        return theta


def _is_state(value: Any) -> bool:
    """A small array or list, such as a starting state, which its receiver may overwrite."""
    size = value.size if isinstance(value, np.ndarray) else len(value) if type(value) is list else 0
    return 0 < size <= _MOST_NUMBERS_TO_COPY


def single_draws(
    values: Mapping[str, Array], fixed: Mapping[str, Any], count: int
) -> Iterator[dict[str, Any]]:
    """Keyword arguments for one draw at a time."""
    return map(dict, map(zip, repeat((*values, *fixed)), single_rows(values, fixed, count)))


def single_rows(
    values: Mapping[str, Array], fixed: Mapping[str, Any], count: int
) -> Iterator[tuple[Any, ...]]:
    """The random and then the fixed values of one draw at a time, scalars as Python numbers."""
    columns: list[Iterable[Any]] = [v.tolist() if v.ndim == 1 else v for v in values.values()]
    columns += [
        map(copy.copy, repeat(value, count)) if _is_state(value) else repeat(value, count)
        for value in fixed.values()
    ]
    return zip(*columns, strict=True) if columns else repeat((), count)
