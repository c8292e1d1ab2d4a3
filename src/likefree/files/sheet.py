"""A file's table: named columns whose cells become numbers, or errors, when asked for."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import filterfalse, islice
from statistics import mode
from typing import Any, Literal

import numpy as np

from likefree.arrays import Array
from likefree.errors import InputError, first_few
from likefree.files import cells as text
from likefree.files.cells import SAMPLED, fold, is_missing, listed, quoted, readings, split_unit

_ROW_NUMBER_NAMES = re.compile(r"|#|x|i|t|n[or]?|index|idx|id|row|obs|time|day|year|unnamed0")
_NAME_THE_MARK = "name the decimal mark with --decimal . or --decimal , (in Python, decimal=)"
_is_absent = re.compile(r"|NA|N/A|#N/A|NaN|nan|<NA>").fullmatch  # "none" may be an outcome.
_is_broken = re.compile(r"(?i)inf|#(?!n/a|nv)").search  # A calculation failed, as in #DIV/0!.
_MEANINGS = {"%": "1% is read as 0.01", "true/false": "true is read as 1, and false as 0"}


@dataclass(frozen=True)
class Request:
    """A file, and the user's answers to what it may leave open. None means that it is asked."""

    source: str
    several: bool = True  # False if one column would do, so that 1,5 may be one number
    series: bool = True  # False if the rows' order does not matter, so that it is never asked
    sheet: str | None = None
    separator: str = ""  # between the cells of a text file, once it is found
    decimal: Literal[".", ","] | None = None
    header: bool | None = None  # does a first row of numbers name the columns?
    totals: bool | None = None  # are rows and columns that look like totals left out?
    comments: bool | None = None  # are rows of numbers that start with # left out?
    dates: Literal["dmy", "mdy", "ymd"] | None = None
    sort: bool | None = None  # are the rows put in time order?

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ",") or self.dates not in (None, "dmy", "mdy", "ymd"):
            raise InputError("decimal is '.' or ',', and dates is 'dmy', 'mdy' or 'ymd'")

    def error(self, problem: str) -> InputError:
        comma = "," if problem.startswith(("line", "column")) else ""
        return InputError(f"{self.source}{comma} {problem}")

    def ask(self, option: str, doubt: str, yes: str = "leave it out", no: str = "read it") -> bool:
        if getattr(self, option) is None:
            fix = f"pass --{option} to {yes} or --no-{option} to {no}"
            raise self.error(f"{doubt}; {fix} (in Python, {option}=True or False)")
        return getattr(self, option)


class Sheet:
    """The table in a file, from columns of floats or lists of text.

    `table[j]` is column j with NaN for what is no number. `notes` says what was left out or chosen.
    `times` has the column that put the rows in order, and its dates or numbers.
    """

    def __init__(self, request: Request, header: list[str], columns: Any, lines: Array) -> None:
        self.request, self.source, self.header, self.lines = request, request.source, header, lines
        header = header + [""] * (len(columns) - len(header))
        self.headings, self.notes, self._read = list(map(fold, header)), list[str](), set[int]()
        self.names = [name or str(j + 1) for j, name in enumerate(header)]
        self.times: tuple[int, Array] | None = None
        self._positions: dict[str, list[int]] = {}
        for j, name in enumerate(self.names):
            self._positions.setdefault(fold(name), []).append(j)
        self.texts = {j: cells for j, cells in enumerate(columns) if isinstance(cells, list)}
        words = {j for j, cells in self.texts.items() if not text.holds_values(cells)}
        self.numeric = [j for j in range(len(header)) if j not in words]
        self.label_columns = [j for j in sorted(words) if any(self.texts[j])]
        self.units, self.marks = [""] * len(header), ["."] * len(header)
        self.table = np.full((len(header), len(lines)), np.nan)
        usual = _proved_mark(c for j in self.numeric[:50] for c in self.texts.get(j, [])[:SAMPLED])
        for j in self.numeric:
            self.table[j] = self._parse(j, usual) if j in self.texts else columns[j]

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def measured(self) -> list[int]:
        """The columns of numbers, apart from row numbers."""
        return [j for j in self.numeric if not self._counts_rows(j)]

    @property
    def value_names(self) -> list[str]:
        return [self.names[j] for j in self.measured]

    @property
    def read_columns(self) -> list[int]:
        return sorted(self._read)

    @property
    def row_labels(self) -> list[str]:
        return self.texts[self.label_columns[0]] if self.label_columns else []

    def cell(self, i: int, j: int) -> str:
        return self.texts[j][i] if j in self.texts else f"{self.table[j, i]:.16g}"

    def cells(self, j: int) -> list[str]:
        return self.texts.get(j) or [self.cell(i, j) for i in range(len(self))]

    def row(self, i: int) -> str:
        return text.shown(self.lines[i], (self.cell(i, j) for j in range(len(self.names))[:12]))

    def account(self) -> str:
        """What has been read so far, and which columns have not."""
        read = [self.names[j] for j in self.read_columns]
        what = "values in column" if len(read) == 1 else "rows of columns"
        parts = [f"read {len(self):,} {what} {listed(read)}, from {self.row(0)} to {self.row(-1)}"]
        units = sorted({self.units[j] for j in self._read} - {""})
        parts += [_MEANINGS.get(unit, f"the unit is {quoted(unit)}") for unit in units]
        used = self._read | {*(self.times or ())[:1]}
        if unread := [name for j, name in enumerate(self.names) if j not in used]:
            parts.append(f"not read: {listed(unread)}")
        return "; ".join(parts)

    def take(self, rows: Any) -> None:
        """Keep these rows, in this order."""
        self.table, self.lines = self.table[:, rows], self.lines[rows]
        self.texts = {j: [cells[i] for i in rows] for j, cells in self.texts.items()}

    def find(self, name: str) -> int:
        """The position of a column named exactly so, or nearly so, or by its number from 1."""
        alike = self._positions.get(fold(name), [])
        found = [j for j in alike if self.names[j] == name] or alike
        if len(found) > 1:
            fix = f"rename one, or give its position, such as {found[0] + 1}"
            raise self.request.error(f"has {len(found)} columns named {quoted(name)}; {fix}")
        if found or (name.isdecimal() and 1 <= int(name) <= len(self.names)):
            return found[0] if found else int(name) - 1
        raise self.request.error(f"has no column {name!r}; its columns are {listed(self.names)}")

    def labels(self, name: str) -> Array:
        """A column as text."""
        self._read.add(j := self.find(name))
        if "" in (cells := self.cells(j)):
            raise self._bad_cell(j, cells.index(""))
        return np.array(self._tidy_cells(j), object)

    def numbers(self, names: Sequence[str] | None = None, *, missing: bool = False) -> Array:
        """A (rows, columns) matrix, by default of `value_names`. With `missing`, gaps are NaN."""
        if not (names := self.value_names if names is None else names):
            raise self.request.error("has no numbers to use")
        return self.values(list(map(self.find, names)), missing)

    def values(self, columns: list[int], missing: bool = False, end: int | None = None) -> Array:
        """As `numbers`, by position and as far as the row `end`."""
        self._read.update(columns)
        for j in {j + 1 for j in columns}.intersection(self.label_columns) - self._read:
            units = sorted(set(self.texts[j]) - {""})  # Single letters alone may be s, m and l.
            if len(units) > 1 and all(map(text.is_unit, units)) and max(map(len, units)) > 1:
                problem = f"column {quoted(self.names[j - 1])} is in the units {listed(units)}"
                raise self.request.error(f"{problem}; convert its values to one of them")
        values = self.table[columns, :end]
        for k, i in np.argwhere(~np.isfinite(values)).tolist():
            if not (missing and is_missing(self.cell(i, columns[k]))):
                raise self._bad_cell(columns[k], i)
        return np.ascontiguousarray(values.T)

    def observations(self, columns: list[int], end: int | None = None) -> Array:
        """As `values`, with NaN for each missing one, which the `notes` then name."""
        values = self.values(columns, True, end)
        places = [(i, columns[k]) for i, k in np.argwhere(~np.isfinite(values)).tolist()]
        for i, j in places:
            if _is_broken(self.cell(i, j)):
                raise self._bad_cell(j, i)
        if not values.size:
            raise self.request.error("has no numbers to use")
        if len(places) == values.size:
            raise self._bad_cell(*places[0][::-1])
        if places:
            several = len({j for _, j in places}) > 1
            shown = [
                f"line {self.lines[i]}" + (f" in {quoted(self.names[j])}" if several else "")
                for i, j in places
            ]
            count = "1 value is" if len(places) == 1 else f"{len(places):,} values are"
            self.notes.append(f"{count} missing: {first_few(shown, 12)}")
        return values

    def words(self, j: int) -> Array:
        """A column of text, with "" for a missing value."""
        cells = self._tidy_cells(j)
        if len({*cells}) < len(cells) or not self._read:  # Or else it only names the rows.
            self._read.add(j)
        return np.array(["" if _is_absent(cell) else cell for cell in cells])

    def _tidy_cells(self, j: int) -> list[str]:
        return [" ".join(unicodedata.normalize("NFC", cell).split()) for cell in self.cells(j)]

    def is_whole(self, j: int) -> bool:
        return not self.units[j] and all(map(float.is_integer, self.table[j, :SAMPLED]))

    def _counts_rows(self, j: int) -> bool:
        """Does this column number the rows, as pandas, R and people do?"""
        if len(self.names) == 1 or not self.is_whole(j):
            return False
        values, named = self.table[j], self.header and _ROW_NUMBER_NAMES.fullmatch(self.headings[j])
        if named and self.headings[j] in ("", "unnamed0"):
            return j == 0 or len(set(values)) == len(values)
        enough = 3 if named else 4 if j == 0 and values[0] in (0, 1) else 6
        return len(values) >= enough and bool(np.all(np.diff(values) == 1))

    def _parse(self, j: int, usual_mark: str) -> Array:
        """A column in its usual unit, by the decimal mark that it proves, or else the others do."""
        cells = self.texts[j]
        unit = mode(split_unit(cell)[1] for cell in islice(filterfalse(is_missing, cells), 9))
        cells = [n if u == unit else "" for n, u in map(split_unit, cells)] if unit else cells
        mark = self.request.decimal or _proved_mark(cells) or usual_mark
        values = np.array([readings(cell).get(mark or ".", np.nan) for cell in cells])
        # 1.157 beside 987, or in a file with semicolons, may well be a thousand and more.
        if not mark and (marked := [i for i, c in enumerate(cells) if "." in c or "," in c]):
            small = any(re.fullmatch(r"-?\d{1,3}", cell) for cell in cells)
            if small or self.request.separator == ";" or "," in "".join(cells):
                values[marked], mark = np.nan, "?"
        self.units[j], self.marks[j] = unit, mark or "."
        return values / 100 if unit == "%" else values

    def _bad_cell(self, j: int, i: int) -> InputError:
        number, unit = split_unit(cell := self.cell(i, j))
        problem, fix = "which is not a finite number", "correct it or remove the row"
        if readings(number) and np.isnan(self.table[j, i]):
            what = "decimal mark" if unit == self.units[j] else "unit"
            problem = f"whose {what} differs from that of the others"
            if unit == self.units[j] and self.marks[j] == "?":
                problem, fix = "whose mark may set off decimals or thousands", _NAME_THE_MARK
        column = f", column {quoted(self.names[j])}" if len(self.names) > 1 else ""
        problem = f"has {quoted(cell)}, {problem}" if cell.strip('"') else "is empty"
        return self.request.error(f"line {self.lines[i]}{column} {problem}; {fix}")


def _proved_mark(cells: Iterable[str]) -> str:
    found = (readings(split_unit(cell)[0]) for cell in cells if "." in cell or "," in cell)
    return next((mark for marks in found if len(marks) == 1 for mark in marks), "")
