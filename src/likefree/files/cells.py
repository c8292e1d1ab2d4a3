"""What the text of one cell is: a number in some spelling, a date, a missing value or a word."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import filterfalse, islice

from likefree.errors import first_few

SAMPLED = 200  # So many rows, or columns, show what a file is like.
_NUMBER = r"[+-]?((\d+|[1-9]\d{0,2}([ 'G])\d{3}(\3\d{3})*)([M]\d*)?|[M]\d+)(([eE][+-]?|D[+-])\d+)?"
_SPELLINGS = {m: re.compile(_NUMBER.replace("M", m).replace("G", g)) for m, g in (".,", ",.")}
_TO_PYTHON = {".": str.maketrans("D", "e", " ',"), ",": str.maketrans("D,", "e.", " '.")}
# Word processors, web pages and East Asian keyboards have their own minus, space and point.
_PLAIN = str.maketrans("−–－．，％\u00a0\u202f\u2009’", "---.,%   '")
_TRUTHS = {"true": "1", "false": "0", "yes": "1", "no": "0", "wahr": "1", "falsch": "0"}
_WITH_UNIT = re.compile(
    r"([+-]?)([A-Z]{0,2}[$€£¥₹]|USD|EUR|GBP|CHF|JPY|) ?([+-]?[\d.,' ]*\d(?:[eE][+-]?\d+)?)"
    r" ?([%‰$€£¥₹°]|°?[^\W\d_]{1,4}(?:/\w{1,3})?|)"
)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(r?uary|ch|il|e|y|ust|t|\w+ber)?\b"
is_date = re.compile(
    r"(?i)^(\d+([-./])\d\d?\2\d\d|(1[5-9]|2\d)\d\d([-/]W?\d\d?\b|[- ]?Q\d)|\d\d?/\d{4}$)"
    rf"|\d:\d\d|^{_MONTH}$|\b{_MONTH}\W+\d|\d(st|nd|rd|th)?\W*{_MONTH}"
).search
# Empty, or one of the marks that programs and people leave in place of a number.
is_missing = re.compile(
    r"(?i)[-–−.?*\"]*|n/?a|n\.?[ad]\.?|null|none|missing|<na>|[+-]?(nan|inf|infinity)"
    r"|#(n/a|nv|[a-z/0]+[!?])"
).fullmatch
is_unit = re.compile(
    r"([kcdmµμun]?(g|m|l|L|s|mol)|lbs?|oz|in|ft|mi|sec|min|hr?|°[CF])(/\w+)?"
).fullmatch
mentions_number = re.compile(r"(?<![^\s,;:=])[^\w\s]*\d").search  # "about 12", but not "F_1.2"


def readings(cell: str) -> dict[str, float]:
    """The number under each decimal mark that suits it: a comma for 1,5, but either for 1,234."""
    cell = cell if cell.isascii() else cell.translate(_PLAIN)
    return {m: float(cell.translate(_TO_PYTHON[m])) for m in ".," if _SPELLINGS[m].fullmatch(cell)}


def split_unit(cell: str) -> tuple[str, str]:
    """The number and the unit in 0.4%, -$12, 3 kg or TRUE. Other text has no unit."""
    if cell.lower() in _TRUTHS:
        return _TRUTHS[cell.lower()], "true/false"
    match = _WITH_UNIT.fullmatch(cell.translate(_PLAIN))
    return (match[1] + match[3], match[2] + match[4]) if match else (cell, "")


def is_value(cell: str) -> bool:
    """Is this meant as a number? (0.5) and <0.01 are, though they cannot be read as one."""
    bare = cell.strip("()<>≤≥~*- ")
    return bool(readings(bare) or (readings(split_unit(bare)[0]) and not is_date(cell)))


def holds_values(cells: Iterable[str]) -> bool:
    """Is this a column of numbers, however damaged, and not one of labels?"""
    sampled = list(islice(filterfalse(is_missing, cells), 40))
    return 4 * sum(map(is_value, sampled)) >= len(sampled) > 0


def is_word(cell: str) -> bool:
    """Could this name a column? A damaged number such as 12% or (0.5) could not."""
    if is_missing(cell) or readings(cell):
        return False
    return any(map(str.isalpha, cell)) or not any(map(str.isdigit, cell)) or cell[0] == "'"


def fold(name: str) -> str:
    """A name without the case, spacing and Unicode forms that people vary."""
    return re.sub(r"[\s_.:-]+", "", unicodedata.normalize("NFKC", name).casefold())


def quoted(text: str) -> str:
    """A user's text, made short and printable for a message."""
    return repr(text if len(text) <= 50 else text[:47] + "...")


def listed(names: Sequence[str]) -> str:
    return first_few([*map(quoted, names)], 12)


def shown(line: int, cells: Iterable[str]) -> str:
    return f"line {line} ({quoted(' '.join(filter(None, cells)))})"
