"""Where each named parameter sits in `theta`, the float matrix with one row per draw."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import repeat, starmap
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from likefree.arrays import Array
from likefree.errors import InputError

Copiers = dict[str, Callable[[], Any]]  # For the fixed values of which each call gets a copy.

_MOST_NUMBERS_TO_COPY = 10_000
_NUMBERS_PER_ENTRY = 100  # Copying a container or an entry of a dict costs about as much.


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

    def arguments(self, theta: Array, copiers: Copiers | None = None) -> dict[str, Any]:
        """Keyword arguments for a batch of draws."""
        copiers = cheap_copiers(self.fixed) if copiers is None else copiers
        return {**self.unpack(theta), **self.fixed, **{n: copy() for n, copy in copiers.items()}}

    def one(self, row: Array) -> dict[str, Any]:
        """Keyword arguments for a single draw."""
        return next(single_draws(self.unpack(row[None]), self.fixed, 1))

    def pack(self, values: Mapping[str, Array], count: int) -> Array:
        theta = np.empty((count, self.width), order="F")
        for name, columns in self._columns.items():
            theta[:, columns] = np.asarray(values[name]).reshape(
                count, columns.stop - columns.start
            )
        return theta


def is_mutable(value: Any) -> bool:
    if isinstance(value, tuple):
        return any(map(is_mutable, value))
    has_attributes = hasattr(value, "__dict__") or hasattr(value, "__slots__")
    is_code = isinstance(value, FunctionType | type | ModuleType)
    return isinstance(value, np.ndarray | list | dict | set) or (has_attributes and not is_code)


def cheap_copiers(fixed: Mapping[str, Any]) -> Copiers:
    """For small arrays and containers, such as a starting state, which a call may overwrite."""
    copiers = {}
    for name in filter(lambda name: is_mutable(fixed[name]), fixed):
        with suppress(_TooCostly):
            copiers[name] = _copier(fixed[name], _MOST_NUMBERS_TO_COPY)[0]
    return copiers


class _TooCostly(Exception):
    pass


def _copier(value: Any, allowance: int) -> tuple[Callable[[], Any], int]:
    """A deep copy at a fraction of `deepcopy`'s cost, and what is left of the allowance."""
    kind = type(value)
    if isinstance(value, np.ndarray) and value.dtype != object and value.size <= allowance:
        return value.__copy__, allowance - max(value.size, _NUMBERS_PER_ENTRY)
    if kind not in (list, tuple, dict):
        raise _TooCostly
    allowance -= max(len(value) * (_NUMBERS_PER_ENTRY if kind is dict else 1), _NUMBERS_PER_ENTRY)
    if allowance < 0:
        raise _TooCostly
    inner = {}
    for key, item in value.items() if kind is dict else enumerate(value):
        if type(item) not in (float, int) and is_mutable(item):
            inner[key], allowance = _copier(item, allowance)

    def copy() -> Any:
        fresh = list(value) if kind is tuple else value.copy()
        for key, copy_item in inner.items():
            fresh[key] = copy_item()
        return tuple(fresh) if kind is tuple else fresh

    return copy if inner else value.copy, allowance


def single_draws(
    values: Mapping[str, Array],
    fixed: Mapping[str, Any],
    count: int,
    copiers: Copiers | None = None,
) -> Iterator[dict[str, Any]]:
    """Keyword arguments for one draw at a time."""
    rows = single_rows(values, fixed, count, copiers)
    return map(dict, map(zip, repeat((*values, *fixed)), rows))


def single_rows(
    values: Mapping[str, Array],
    fixed: Mapping[str, Any],
    count: int,
    copiers: Copiers | None = None,
) -> Iterator[tuple[Any, ...]]:
    """The random and then the fixed values of one draw at a time, scalars as Python numbers."""
    copiers = cheap_copiers(fixed) if copiers is None else copiers
    columns: list[Iterable[Any]] = [v.tolist() if v.ndim == 1 else v for v in values.values()]
    columns += [
        starmap(copiers[name], repeat((), count)) if name in copiers else repeat(value, count)
        for name, value in fixed.items()
    ]
    return zip(*columns, strict=True) if columns else repeat((), count)
