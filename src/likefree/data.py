"""Data sets as users give them: an array, a frame, a tuple or dict of those, or any object."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from numbers import Number, Real
from typing import Any, TypeAlias

import numpy as np

from likefree.arrays import Array
from likefree.errors import InputError

# The shape of each numeric array in a data set, without axes of length one.
Shapes: TypeAlias = tuple[tuple[int, ...], ...]
NUMERIC = "fiub"  # As kinds of dtype.
_NUMBERS = (Real, Decimal, np.bool_)
_TEXT = (str, bytes, date, time, timedelta, np.datetime64, np.timedelta64)


def normal_form(data: Any) -> Any:
    """Lists become arrays, a frame a dict of its columns, and a sequence of unlike arrays a tuple.

    A missing value becomes NaN among numbers, "" among text and NaT among dates.
    """
    if type(data) is np.ndarray and data.dtype.kind in NUMERIC:
        return data
    if (columns := columns_of(data)) is not None:
        return {key: normal_form(columns[key]) for key in sorted(columns, key=str)}
    if isinstance(data, tuple) and not all(isinstance(item, Number | np.bool_) for item in data):
        if not all(isinstance(item, Number) or _is_missing(item) for item in data):
            return tuple(map(normal_form, data))
    elif isinstance(data, np.ma.MaskedArray) and data.mask.any():
        data = np.where(data.mask, np.array(None), data.data)
    if isinstance(data, Number | np.generic | list | tuple | range) or hasattr(data, "__array__"):
        try:
            array = np.asarray(data)
        except ValueError:
            return tuple(map(normal_form, data))
        if array.dtype.kind == "U" and isinstance(data, list):  # NaN must not become "nan".
            array = np.array(data, object)
        return _of_one_kind(array.astype(object)) if array.dtype.kind in "OT" else array
    return data


def is_frame(data: Any) -> bool:
    return hasattr(data, "columns") and hasattr(data, "dtypes")


def columns_of(data: Any) -> Mapping[Any, Any] | None:
    """The named parts of a mapping, a frame or records, in their own order."""
    if isinstance(data, Mapping):
        return data
    if isinstance(data, np.ndarray):
        return {name: data[name] for name in data.dtype.names} if data.dtype.names else None
    if not (is_frame(data) and all(isinstance(name, str) for name in data.columns)):
        return None
    import narwhals as nw

    try:
        frame = nw.from_native(data, eager_only=True)
    except (TypeError, ValueError) as error:
        raise InputError(f"the frame cannot be read: {error}") from None
    return {column.name: column.to_numpy() for column in frame.iter_columns()}


def _is_missing(item: Any) -> bool:
    if item is None or item is np.ma.masked or type(item).__name__ in ("NAType", "NaTType"):
        return True
    return isinstance(item, float | np.floating) and math.isnan(item)


def _of_one_kind(array: Array) -> Array:
    """An array of objects as numbers, text or dates, if all its values are."""
    items: list[Any] = [None if _is_missing(item) else item for item in array.flat]
    kinds = {type(item) for item in items} - {type(None)}
    if all(issubclass(kind, _NUMBERS) for kind in kinds):
        return np.array(items, float).reshape(array.shape)
    if all(issubclass(kind, (str, *_NUMBERS)) for kind in kinds):
        if array.ndim == 1 or all(issubclass(kind, str) for kind in kinds):
            return np.array(["" if i is None else str(i) for i in items]).reshape(array.shape)
    elif all(issubclass(kind, date) or hasattr(kind, "to_timestamp") for kind in kinds):
        items = [i.to_timestamp() if hasattr(i, "to_timestamp") else i for i in items]
        items = [i.replace(tzinfo=None) if isinstance(i, datetime) else i for i in items]
        return np.array(items, "M8").reshape(array.shape)
    return array


def part_name(whole: str, key: Any) -> str:
    return f"{whole} {key}".strip()


def named_arrays(data: Any, name: str = "") -> Iterator[tuple[str, Array]]:
    """The numbers, text and dates of a data set in normal form, in a fixed order."""
    if isinstance(data, dict):
        for key, part in data.items():
            yield from named_arrays(part, part_name(name, key))
    elif isinstance(data, tuple):
        for place, part in enumerate(data):
            yield from named_arrays(part, part_name(name, f"part {place}"))
    elif isinstance(data, str):
        yield name, np.array(data)
    elif isinstance(data, np.ndarray):
        if data.dtype.kind in "SUMm":
            yield name, data.astype(str) if data.dtype.kind == "S" else data
        elif (numbers := _numbers_of(data)) is not None:
            yield name, numbers


def map_parts(function: Callable[[str, Array], Any], data: Any, name: str = "") -> Any:
    """The data set with `function` of each of its `named_arrays`. None leaves a dict's part out."""
    if (columns := columns_of(data)) is not None:
        found = {k: map_parts(function, part, part_name(name, k)) for k, part in columns.items()}
        return {key: part for key, part in found.items() if part is not None}
    if isinstance(form := normal_form(data), tuple):
        parts = [map_parts(function, p, part_name(name, f"part {k}")) for k, p in enumerate(data)]
        return tuple(parts)
    return next((function(name, array) for _, array in named_arrays(form)), data)


def arrays_in(data: Any) -> list[Array]:
    """The numeric arrays of a data set, in a fixed order."""
    return [array for _, array in named_arrays(normal_form(data)) if array.dtype.kind in NUMERIC]


def summary_arrays(summary: Any) -> list[Array]:
    """As `arrays_in`, but a frame of summaries keeps its order, which `summary_names` follow."""
    return arrays_in(np.asarray(summary) if is_frame(summary) else summary)


def _numbers_of(array: Array) -> Array | None:
    """The array if it is numeric, or else its numeric columns."""
    if array.dtype.kind in NUMERIC:
        return array
    if array.dtype != object or array.ndim < 2:
        return None
    columns = [_of_one_kind(column) for column in np.moveaxis(array, -1, 0)]
    columns = [column for column in columns if column.dtype.kind == "f"]
    return np.stack(columns, axis=-1) if columns else None


def gaps_in(array: Array) -> Array:
    return np.asarray(array == "" if array.dtype.kind == "U" else np.isnan(array))


def as_dates(labels: Array) -> Array:
    """Text such as 2024-01-31 as dates, and dates at midnight as days. Other labels stay."""
    if labels.dtype.kind == "U" and labels.size and labels.flat[0][4:8:3] in ("-", "--"):
        with suppress(ValueError):
            labels = np.strings.rstrip(labels, "Z").astype("M8")
    if labels.dtype.kind == "M" and np.datetime_data(labels.dtype)[0] not in "YMD":
        days = labels.astype("M8[D]")
        return days if (days == labels).all() else labels.astype("M8[s]")
    return labels


def indexes_in(data: Any) -> Iterator[tuple[str, Array]]:
    """The pandas indexes that say more than the number of each row."""
    if isinstance(data, Mapping | tuple):
        for part in data.values() if isinstance(data, Mapping) else data:
            yield from indexes_in(part)
    elif hasattr(data, "iloc"):
        for level in map(data.index.get_level_values, range(data.index.nlevels)):
            labels = normal_form(level)
            if labels.dtype != object and (level.name or labels.dtype.kind not in "iu"):
                yield str(level.name or ("date" if labels.dtype.kind == "M" else "index")), labels


def with_labels(data: Any, names: tuple[str, ...] = ()) -> Any:
    """The data set as plain arrays, with its columns in order and any pandas index among them.

    A Series keeps its name, or those of its values, if they are among the simulator's `names`.
    """
    form, labels = normal_form(data), dict(indexes_in(data))
    if isinstance(form, dict):
        return labels | {key: form[key] for key in columns_of(data) or ()}
    if {*names_of(data)} & {*names}:
        return dict(zip(names_of(data), map(np.asarray, form), strict=True))
    name = getattr(data, "name", None)
    if isinstance(form, np.ndarray) and (labels or name in names):
        return labels | {str(name or "value"): form}
    return form


def map_arrays(function: Callable[[Array], Any], data: Any) -> Any:
    """A data set of the same structure, from one in normal form."""
    if isinstance(data, dict):
        return {key: map_arrays(function, part) for key, part in data.items()}
    if isinstance(data, tuple):
        return tuple(map_arrays(function, part) for part in data)
    return function(data) if isinstance(data, np.ndarray) else data


def squeezed(shapes: Shapes) -> Shapes:
    """A tuple of equal arrays counts as their stack, since users write either."""
    shapes = tuple(tuple(length for length in shape if length != 1) for shape in shapes)
    return ((len(shapes), *shapes[0]),) if len(shapes) > 1 and len(set(shapes)) == 1 else shapes


def rows_in(data: Any) -> int:
    """The length of the longest numeric part."""
    return max((len(array) for array in arrays_in(data) if array.ndim), default=0)


def size_of(data: Any) -> int:
    return sum(array.size for array in arrays_in(data))


def describe_shapes(shapes: Shapes) -> str:
    return " and ".join(map(str, shapes)) or "no numbers"


def names_of(data: Any) -> tuple[str, ...]:
    """What the parts of a mapping or frame are called, or the values of a pandas Series."""
    if isinstance(data, Mapping):
        return tuple(map(str, data))
    if isinstance(data, np.ndarray):
        return data.dtype.names or ()
    keys = data.columns if is_frame(data) else data.index if hasattr(data, "iloc") else ()
    return tuple(keys) if all(isinstance(key, str) for key in keys) else ()


def labels_in(data: Any, batched: bool = False, text: bool = True) -> Iterator[tuple[str, Any]]:
    """What `arrays_in` leaves out: the "keys" of mappings and pandas objects, and any "text"."""
    if isinstance(data, Mapping):
        keys = sorted(data, key=str)
        yield "keys", list(map(str, keys))
        data = [data[key] for key in keys]
    if isinstance(data, list | tuple):
        for part in data:
            yield from labels_in(part, batched, text)
    elif isinstance(data, _TEXT) or hasattr(data, "__array__"):
        for axis in data.axes[int(batched) :] if hasattr(data, "iloc") else ():
            # Unnamed integers number the rows, unless they are the values of `value_counts`.
            counted = data.ndim == 1 and data.name in ("count", "proportion")
            if axis.dtype.kind not in "iu" or axis.name is not None or counted:
                yield "keys", list(map(str, axis))
        if text and (array := np.atleast_1d(data)).dtype.kind in "OSTUMm":
            words = np.frompyfunc(lambda x: str(x) if isinstance(x, _TEXT) else "", 1, 1)
            yield "text", (words(array) if array.dtype == object else array).tolist()


def agree(first: Array, second: Array, data: Any) -> bool:
    """Whether two summaries of `data` differ by no more than rounding, even in single precision."""
    sizes = (np.nanmax(np.abs(array, dtype=float), initial=0) for array in arrays_in(data))
    margin = 1e-6 * min(max(sizes, default=0), 1)
    return first.shape == second.shape and np.allclose(first, second, 1e-4, margin, equal_nan=True)
