"""Array types and checks that every layer shares."""

import numbers
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from likefree.errors import InputError
from likefree.resources import available_memory

Array: TypeAlias = NDArray[Any]
Seed: TypeAlias = int | np.random.Generator | np.random.SeedSequence | None


def finite_array(values: Any, what: str) -> Array:
    """`values` as floats, or an error that names the first position that is not a number."""
    try:
        if type(values) is not np.ndarray:
            values = np.ma.filled(np.ma.asarray(values, dtype=float), np.nan)
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be a rectangular array of numbers ({error})") from None
    if array.size == 0:
        raise InputError(f"{what} is empty")
    if not all_finite(array):
        where = tuple(np.argwhere(~np.isfinite(np.atleast_1d(array)))[0].tolist())
        position = where[0] if len(where) == 1 else where
        raise InputError(f"{what} has {np.atleast_1d(array)[where]} at position {position}")
    return array


def all_finite(array: Array) -> bool:
    """A byte search, because `.all()` alone costs more than a quick simulator does."""
    return 0 not in np.isfinite(array).tobytes()


def norm(values: Array, axis: int = -1) -> Array:
    """The Euclidean norm along an axis, also of values whose squares overflow or underflow."""
    values = np.asarray(values, dtype=float)
    if axis != -1:  # Moving an axis takes longer than a small norm does.
        values = np.moveaxis(values, axis, -1)
    norms = np.asarray(np.sqrt(np.einsum("...i,...i->...", values, values)))
    if (extreme := (norms < 1e-140) | (norms == np.inf)).any():
        extreme &= values.any(axis=-1)
        with np.errstate(over="ignore"):  # Far slower, but it squares nothing.
            norms[extreme] = np.hypot.reduce(values[extreme], axis=-1, initial=0.0)
    return norms[()]


def in_safe_units(rows: Array) -> tuple[Array, Array]:
    """`rows` in units in which their squares are in range, and each one's unit, nearly always 1."""
    norms = norm(rows)
    units = np.where((norms > 1e100) | ((norms > 0) & (norms < 1e-100)), norms, 1.0)
    return rows if (units == 1).all() else rows / units[..., None], units


def midranks(rows: Array) -> Array:
    """Ranks from 1 in each column, averaged over ties. SciPy's stable sort takes thrice as long."""
    columns, count = np.ascontiguousarray(rows.T), len(rows)
    order = columns.argsort() + count * np.arange(len(columns))[:, None]
    ordered, is_new = columns.take(order), np.ones(columns.shape, bool)
    is_new[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    starts, ranks = np.flatnonzero(is_new), np.empty(columns.size)
    ties = np.diff(starts, append=columns.size)
    ranks[order.ravel()] = np.repeat(starts % count + (ties + 1) / 2, ties)
    return ranks.reshape(columns.shape).T


def whole_number(value: Any, what: str, least: int = 1) -> int:
    """A count; 1e5 is as good as 100_000."""
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_number and np.isfinite(value) and value == int(value) and value >= least):
        raise InputError(f"{what} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def require_memory(size: float, what: str) -> None:
    """Refuse, before it starts, a job that needs `size` bytes and cannot have them."""
    if size < 2**28:
        return
    available = available_memory()
    if size > available:
        raise InputError(
            f"{what} needs {size / 1e9:,.1f} GB of memory, and {available / 1e9:,.1f} GB is free"
        )
