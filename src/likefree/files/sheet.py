"""A file's table: named columns whose cells become numbers, or errors, when asked for."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from likefree.arrays import Array
from likefree.errors import InputError
from likefree.files.cells import is_missing, is_number, listed, only_mark, quoted, to_float

# 1.234 is read as a decimal unless its whole column looks like this.
_PERHAPS_THOUSANDS = re.compile(r"-?([1-9]\d{0,2}\.\d{3}|\d{1,3})|")
_ROW_NUMBER_NAMES = re.compile(r"|#|x|i|t|n[or]?|index|idx|id|row|obs|time|day|year|unnamed0")


def fold(name: str) -> str:
    """A name without the case, spacing and Unicode forms that people vary."""
    return re.sub(r"[\s_.:-]+", "", unicodedata.normalize("NFKC", name).casefold())


@dataclass
class Sheet:
    """The table in a file. `notes` says what was left out or chosen, for the user to see."""

    source: str
    header: list[str] | None
    columns: list[Array | Sequence[str]]  # floats if the file was clean, otherwise text
    lines: Sequence[int]
    numeric: list[int]
    notes: list[str] = field(default_factory=list)
    decimal: str | None = None
    semicolons: bool = False

    def __post_init__(self) -> None:
        header = self.header or [""] * len(self.columns)
        self.names = [name or str(j + 1) for j, name in enumerate(header)]
        self._positions: dict[str, list[int]] = {}
        for j, name in enumerate(self.names):
            self._positions.setdefault(name, []).append(j)

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def value_names(self) -> list[str]:
        """The columns of numbers, apart from row numbers."""
        return [self.names[j] for j in self.numeric if not self.counts_rows(j)]

    @property
    def label_names(self) -> list[str]:
        """The columns of text."""
        numeric = set(self.numeric)
        return [
            name for j, name in enumerate(self.names) if j not in numeric and any(self.columns[j])
        ]

    def numbers(self, names: Sequence[str] | None = None, *, missing: bool = False) -> Array:
        """A (rows, columns) matrix, by default of `value_names`. With `missing`, gaps are NaN."""
        self.require_numbers()
        names = self.value_names if names is None else names
        if not names:
            raise InputError(f"{self.source} has no numbers but those of its rows")
        return np.column_stack([self.values(self.find(name), missing=missing) for name in names])

    def require_numbers(self) -> None:
        if not self.numeric:
            last = quoted(" ".join(column[-1] for column in self.columns))
            raise InputError(f"{self.source} has no numbers; line {self.lines[-1]} has {last}")

    def labels(self, name: str) -> Array:
        """A column as text."""
        return self.text(self.find(name))

    def find(self, name: str) -> int:
        """The position of a column named exactly so, or nearly so, or by its number from 1."""
        found = self._positions.get(name) or [
            j for j, other in enumerate(self.names) if fold(other) == fold(name)
        ]
        if len(found) == 1:
            return found[0]
        if found:
            raise InputError(
                f"{self.source} has {len(found)} columns named {quoted(name)}; rename one, "
                f"or give its position, such as {found[0] + 1}"
            )
        if name.isdecimal() and 1 <= int(name) <= len(self.names):
            return int(name) - 1
        raise InputError(
            f"{self.source} has no column {quoted(name)}; its columns are {listed(self.names)}"
        )

    def heading(self, j: int) -> str:
        """A column's folded name, which is empty if the file gives none."""
        return fold(self.header[j]) if self.header else ""

    def text(self, j: int) -> Array:
        column = self.columns[j]
        if isinstance(column, np.ndarray):
            return np.array([f"{value:.17g}" for value in column.tolist()], dtype=object)
        forms = {cell: " ".join(unicodedata.normalize("NFC", cell).split()) for cell in set(column)}
        if "" in forms:
            raise self._bad_cell(j, column.index(""), "is empty")
        return np.array([forms[cell] for cell in column], dtype=object)

    def values(self, j: int, *, missing: bool = False, ragged: bool = False) -> Array:
        """A column's numbers. With `ragged` it may end before the table does."""
        column = self.columns[j]
        values = column if isinstance(column, np.ndarray) else self._parse(j)
        if ragged:
            filled = ~np.isnan(values) if isinstance(column, np.ndarray) else _filled(column)
            values = values[: max(np.flatnonzero(filled), default=0) + 1]
        for i in np.flatnonzero(~np.isfinite(values)).tolist():
            cell = str(column[i])
            if not cell.strip('"') and not missing:
                raise self._bad_cell(j, i, "is empty; fill it in or remove the row")
            if is_number(cell) and np.isnan(values[i]):
                fix = "whose decimal mark differs from that of the other numbers"
                raise self._bad_cell(j, i, f"has {quoted(cell)}, {fix}")
            if not (missing and is_missing(cell)):
                fix = "not a finite number; correct it or remove the row"
                raise self._bad_cell(j, i, f"has {quoted(cell)}, which is {fix}")
        return values

    def leading_values(self, j: int) -> Array:
        """The first values of a column, NaN where unreadable: enough to tell its role."""
        cells = self.columns[j][:200]
        if isinstance(cells, np.ndarray):
            return cells
        return np.array([to_float(cell, ".") for cell in cells])

    def counts_rows(self, j: int) -> bool:
        """Does this column number the rows, as pandas, R and people do?"""
        values = self.leading_values(j)
        if len(self.numeric) == len(self.columns) == 1 or not np.all(values == np.round(values)):
            return False
        if j == 0 and self.header and self.heading(j) in ("", "unnamed0"):
            return True
        named = self.header is not None and _ROW_NUMBER_NAMES.fullmatch(self.heading(j))
        enough = 3 if named else 4 if j == 0 and values[0] in (0, 1) else 6
        return len(values) >= enough and bool(np.all(np.diff(values) == 1))

    def _bad_cell(self, j: int, i: int, problem: str) -> InputError:
        column = f", column {quoted(self.names[j])}" if len(self.columns) > 1 else ""
        return InputError(f"{self.source}, line {self.lines[i]}{column} {problem}")

    def _parse(self, j: int) -> Array:
        cells = self.columns[j]
        mark = self.decimal or self._decimal_mark(j)
        # Python's float() is quicker than our spellings, but would take 1_2 for twelve.
        joined = "\n".join(cells)
        if "_" not in joined and (mark == "." or "." not in joined):
            try:
                return np.array([cell.replace(mark, ".") or "nan" for cell in cells], dtype=float)
            except ValueError:
                pass
        return np.array([to_float(cell, mark) for cell in cells])

    @cached_property
    def _proven_marks(self) -> list[str]:
        cells = (cell for j in self.numeric for cell in self.columns[j][:200])
        return list(set(filter(None, map(only_mark, cells))))

    def _decimal_mark(self, j: int) -> str:
        """The mark that this column proves or, failing that, the first rows of the others."""
        cells = self.columns[j]
        marked = (i for i, cell in enumerate(cells) if "." in cell or "," in cell)
        doubtful = next((i for i in marked if is_number(cells[i])), None)
        if doubtful is None:
            return "."
        if mark := next(filter(None, map(only_mark, cells)), None):
            return mark
        if len(self._proven_marks) == 1:
            return self._proven_marks[0]
        if "," in cells[doubtful] or may_hold_thousands(list(cells), self.semicolons):
            raise self._bad_cell(
                j,
                doubtful,
                f"has {quoted(cells[doubtful])}, whose mark may set off decimals or thousands; "
                "name the decimal mark with --decimal . or --decimal ,",
            )
        return "."


def may_hold_thousands(cells: Sequence[str], semicolons: bool) -> bool:
    """1.157 beside 987, or in a file with semicolons, may well be a thousand and more."""
    return (
        any("." in cell for cell in cells)
        and all(map(_PERHAPS_THOUSANDS.fullmatch, cells))
        and (semicolons or any(cell and "." not in cell for cell in cells))
    )


def _filled(cells: Sequence[str]) -> Array:
    """R pads the shorter of two columns with NA."""
    return np.array([cell not in ("", "NA") for cell in cells])
