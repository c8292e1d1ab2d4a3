"""Find what separates the cells of a text file.

General dialect detectors look for a regular table, so they split 1,5 at its comma and a date at
its spaces. A data file allows a sharper test: the separator is what lays bare its numbers.
"""

import csv
import re
from collections.abc import Iterable
from typing import Any

from likefree.errors import InputError
from likefree.files.cells import is_number, is_word, quoted

# No cell holds this control character, so splitting at it leaves each line whole.
NONE = "\x1f"
_NEVER_IN_A_NUMBER = "\t;|"
_QUOTED = re.compile(r'"[^"]*"')
_ONLY_ONE_NUMBER = re.compile(r",0\d|^-0,")
_CELLS_SAMPLED = 20


def split(lines: Iterable[str], separator: str) -> Any:
    """A `csv.reader`, whose `line_num` follows quoted line breaks."""
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _first_cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(split([line], separator), [])[:_CELLS_SAMPLED]]


def _lines_with_numbers(lines: list[str], separator: str) -> list[str]:
    return [line for line in lines if any(map(is_number, _first_cells(line, separator)))]


def find_separator(lines: list[str], source: str, decimal: str | None, several: bool) -> str:
    """The separator of a file that starts with `lines`. `several` says that columns are wanted."""
    if hint := re.fullmatch(r'(?i)"?sep=([^"\w\s]|\t)"?', lines[0].rstrip("\n")):
        return hint[1]
    lines = [line[:2000].strip(" \n") for line in lines if line.strip() and line[0] != "#"]
    bare = _QUOTED.sub("", "\n".join(lines))
    whole = len(_lines_with_numbers(lines, NONE))
    scores = {
        separator: len(_lines_with_numbers(lines, separator))
        for separator in _NEVER_IN_A_NUMBER + ", "
        if separator in bare
    }
    best = max([whole, *scores.values()])
    for separator in _NEVER_IN_A_NUMBER:
        if scores.get(separator, 0) > max(whole, best / 2):
            return separator
    # Spaces must clearly win, since titles and notes often hold a number among their words.
    rival = " " if _spaces_separate(lines, scores.get(" ", 0), whole) else NONE
    rival_score = scores.get(rival, whole)
    if scores.get(",", 0) <= rival_score / 2:
        return rival
    if scores[","] > 2 * rival_score:
        return ","
    rows = _lines_with_numbers(lines, rival)
    return "," if _commas_separate(lines, rows, source, decimal, several) else rival


def _spaces_separate(lines: list[str], score: int, whole: int) -> bool:
    with_digits = sum(any(map(str.isdigit, line)) for line in lines)
    if whole <= with_digits / 2:
        return score > with_digits / 2
    # Whole lines are numbers, but "1 234" may be two. Then every line has the same spaces.
    spaces = {line.count(" ") for line in lines if is_number(line)}
    return len(spaces) == 1 and spaces != {0} and not any("," in line for line in lines[-3:])


def _commas_separate(
    lines: list[str], rows: list[str], source: str, decimal: str | None, several: bool
) -> bool:
    """Is 1,5 two cells or one? Asked when `rows` make sense both ways."""
    if decimal == ",":
        return False
    if any(re.search(r"(?<!\d),|,(?![\d])", _QUOTED.sub("", row)) for row in rows):
        return True
    above = lines[: lines.index(rows[0])]
    if above and is_word(above[-1]):
        names = _first_cells(above[-1], ",")
        # "Weight, kg" names one column, and so does anything above 0,05.
        if len(names) == 1 or not any(map(_ONLY_ONE_NUMBER.search, rows)):
            return len(names) > 1 and any("," in _QUOTED.sub("", row) for row in rows)
    split_rows = [row for row in rows if "," in _QUOTED.sub("", row)]
    if not split_rows or any(map(_ONLY_ONE_NUMBER.search, rows)):
        return False
    if several or len(split_rows) < len(rows):
        return several
    if decimal == "." or any("." in row.partition(",")[2] for row in rows):
        return True
    if any("." in row for row in rows) and not all(map(is_number, rows)):
        return True
    raise InputError(
        f"{source} has {quoted(split_rows[0])}, which may be one number or two; "
        "pass --decimal , for one or --decimal . for two"
    )
