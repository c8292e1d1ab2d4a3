"""Pick from a sheet the data that a model wants: a sample, two samples or a matrix."""

import re
from collections.abc import Sequence

import numpy as np

from likefree.arrays import Array
from likefree.errors import InputError
from likefree.files.cells import is_missing, listed, quoted
from likefree.files.sheet import Sheet

_DATE_NAMES = re.compile(r"date|datum|datetime|timestamp|epoch")
_CLOCK_NAMES = re.compile(r"t|time|day|week|month|year|index")
_GROUP_NAMES = re.compile(r"(group|stratum|strata|subject|pair|block|sample|unit|site|)(id)?")
_REPLICATE_NAMES = re.compile(r"rep|replicate|repeat|trial")


def sample(sheet: Sheet, column: str | None = None) -> Array:
    """The one column of values, or the one row."""
    chosen = _chosen(sheet, [] if column is None else [column])
    if len(sheet) == 1 and column is None and (_is_bare(sheet) or _is_numbered(sheet, chosen)):
        return np.concatenate([sheet.values(j) for j in _span(sheet, chosen)])
    if len(chosen) > 1:
        raise _which(sheet, chosen, "name one with --column")
    if column is None and len(sheet.numeric) > 1:
        sheet.notes.append(f"read column {quoted(sheet.names[chosen[0]])}")
    values = sheet.values(chosen[0])
    if len(values) > 5 and values[:-1].min() > 0 and np.isclose(values[-1], values[:-1].sum()):
        sheet.notes.append(f"line {sheet.lines[-1]} is the sum of the others, but was read as data")
    return values


def pair(sheet: Sheet, columns: Sequence[str] = (), by: str | None = None) -> tuple[Array, Array]:
    """Two samples: two columns, which may differ in length, or values beside a group label."""
    chosen = _chosen(sheet, columns, by)
    if len(chosen) == 2 and by is None:
        first, second = (sheet.values(j, ragged=True) for j in chosen)
        names = [sheet.names[j] for j in chosen]
    elif len(chosen) == 1:
        groups = _groups(sheet, chosen[0], by, "two columns of numbers")
        names = list(groups)
        if len(groups) != 2:
            raise InputError(f"{sheet.source} should have two groups, but has {listed(names)}")
        first, second = groups.values()
    else:
        raise _which(sheet, chosen, "name one with --column" if by else "give --column twice")
    sheet.notes.append(f"the first sample is {quoted(names[0])}, the second {quoted(names[1])}")
    return first, second


def matrix(sheet: Sheet, columns: Sequence[str] = (), by: str | None = None) -> Array:
    """A row for each stratum: as the file stands, or gathered from values beside a label."""
    chosen = _chosen(sheet, columns, by)
    if by is None and not columns and len(chosen) == 2 and _holds_runs(sheet, chosen[0]):
        by, chosen = sheet.names[chosen[0]], chosen[1:]
    if len(chosen) > 1 and by is None:
        if not columns:
            _refuse_columns_of_damaged_numbers(sheet, chosen)
        if not columns and len(chosen) < len(sheet.numeric):
            sheet.notes.append(f"read columns {listed([sheet.names[j] for j in chosen])}")
        return np.column_stack([sheet.values(j) for j in chosen])
    if len(chosen) > 1:
        raise _which(sheet, chosen, "name one with --column")
    groups = _groups(sheet, chosen[0], by, "several columns of numbers")
    (first, size), *others = ((label, len(values)) for label, values in groups.items())
    for label, other in others:
        if other != size:
            raise InputError(
                f"the groups in {sheet.source} must be of one size, but {quoted(first)} "
                f"has {size} values and {quoted(label)} has {other}"
            )
    return np.array(list(groups.values()))


def value_columns(sheet: Sheet) -> list[int]:
    """The columns of numbers that are not row numbers, dates or codes."""
    return [j for j in sheet.numeric if not _is_label(sheet, j)]


def _chosen(sheet: Sheet, names: Sequence[str], by: str | None = None) -> list[int]:
    sheet.require_numbers()
    if names:
        return [sheet.find(name) for name in names]
    grouping = None if by is None else sheet.find(by)
    chosen = [j for j in value_columns(sheet) if j != grouping]
    if not chosen:
        raise InputError(
            f"{sheet.source} has only row numbers, dates or text in its columns "
            f"{listed(sheet.names)}; name the one with the values by --column"
        )
    return chosen


def _which(sheet: Sheet, chosen: list[int], fix: str) -> InputError:
    names = listed([sheet.names[j] for j in chosen])
    return InputError(f"{sheet.source} has numbers in columns {names}; {fix}")


def _is_bare(sheet: Sheet) -> bool:
    return sheet.header is None


def _is_numbered(sheet: Sheet, chosen: list[int]) -> bool:
    """Names such as V1, V2, V3."""
    return len({sheet.heading(j).rstrip("0123456789") for j in chosen}) == 1


def _span(sheet: Sheet, chosen: list[int]) -> range:
    """From the first number to the end of the row, so that a damaged value is not passed over."""
    first = chosen[0]
    while first and (first > 1 or is_missing(str(sheet.columns[0][0]) or "label")):
        first -= 1
    return range(first, len(sheet.columns) if _is_bare(sheet) else chosen[-1] + 1)


def _refuse_columns_of_damaged_numbers(sheet: Sheet, chosen: list[int]) -> None:
    """Text between columns of values is a bad value and not a label."""
    for j in sorted(set(range(chosen[0], chosen[-1])) - set(sheet.numeric)):
        if any(sheet.columns[j]):
            sheet.values(j)


def _is_label(sheet: Sheet, j: int) -> bool:
    if len(sheet.columns) == 1 or (len(sheet) == 1 and _is_bare(sheet)):
        return False
    name, values = sheet.heading(j), sheet.leading_values(j)
    if sheet.counts_rows(j) or _DATE_NAMES.fullmatch(name):
        return True
    steps, whole = np.diff(values), np.all(values == np.round(values))
    ordered = len(values) > 2 and (np.all(steps >= 0) or np.all(steps <= 0))
    if _CLOCK_NAMES.fullmatch(name) and ordered:
        # Sorted survival times are data; a clock ticks evenly or in whole years.
        return bool(np.allclose(steps, steps[0], rtol=0.02) or (whole and name != "time"))
    if whole and name and (_GROUP_NAMES.fullmatch(name) or _REPLICATE_NAMES.fullmatch(name)):
        return True
    return bool(ordered and whole and all(map(_is_compact_date, values)))


def _is_compact_date(value: float) -> bool:
    return bool(re.fullmatch(r"(19|20)\d\d(0[1-9]|1[012])([012]\d|3[01])", f"{value:.0f}"))


def _holds_runs(sheet: Sheet, j: int) -> bool:
    """1, 1, 2, 2, 3, 3 names strata, whatever its heading."""
    values = sheet.leading_values(j)
    starts = np.flatnonzero(np.diff(values)) + 1
    lengths = np.diff(starts, prepend=0)
    return bool(len(starts) > 1 and np.all(lengths == lengths[0]) and lengths[0] > 1)


def _groups(sheet: Sheet, j: int, by: str | None, alternative: str) -> dict[str, Array]:
    values = sheet.values(j)
    labels = sheet.text(sheet.find(by) if by else _grouping(sheet, j, alternative))
    rows: dict[str, list[int]] = {}
    for i, label in enumerate(labels):
        rows.setdefault(label, []).append(i)
    return {label: values[positions] for label, positions in rows.items()}


def _grouping(sheet: Sheet, value_column: int, alternative: str) -> int:
    """The one column whose labels repeat."""
    measures = {value_column, *value_columns(sheet)}
    repeating = [
        j
        for j, column in enumerate(sheet.columns)
        if j not in measures
        and 1 < len(set(column)) < len(sheet)
        and not _REPLICATE_NAMES.fullmatch(sheet.heading(j))
    ]
    if not repeating:
        raise InputError(
            f"{sheet.source} has one column of values, but the model needs {alternative}, "
            "or a column of group labels named by --by"
        )
    if len(repeating) > 1:
        names = listed([sheet.names[j] for j in repeating])
        raise InputError(f"{sheet.source} could be grouped by {names}; name one with --by")
    sheet.notes.append(f"grouped the values by {quoted(sheet.names[repeating[0]])}")
    return repeating[0]
