"""What the text of one cell is: a number in some spelling, a gap, or a word."""

import re


def _spelling(mark: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?P<gap>[ '{thousands}])\d{{3}}(?:(?P=gap)\d{{3}})*)"
    return re.compile(rf"[+-]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?")


SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}
_TO_PYTHON = {".": str.maketrans("", "", " ',"), ",": str.maketrans(",", ".", " '.")}
# Word processors, web pages and East Asian keyboards have their own minus, space and point.
_PLAIN = str.maketrans("−–－．，\u00a0\u202f\u2009’", "---.,   '")
_MISSING = re.compile(
    r"(?i)[-.?*\"]*|n/?a|n\.?[ad]\.?|null|none|missing|<na>|[+-]?(nan|inf|infinity)"
    r"|#(n/a|nv|[a-z/0]+[!?])"
)
_FREE_DIGIT = re.compile(r"(?<![\w^])\d")


def plain(cell: str) -> str:
    """The cell with typographic signs replaced by those of ASCII."""
    return cell if cell.isascii() else cell.translate(_PLAIN)


def is_number(cell: str) -> bool:
    cell = plain(cell)
    return any(spelling.fullmatch(cell) for spelling in SPELLINGS.values())


def is_missing(cell: str) -> bool:
    """Empty, or one of the marks that programs and people leave in place of a number."""
    return bool(_MISSING.fullmatch(plain(cell)))


def is_word(cell: str) -> bool:
    """Could this name a column? A damaged number such as 12% or (0.5) could not."""
    if is_missing(cell) or is_number(cell):
        return False
    return any(map(str.isalpha, cell)) or not any(map(str.isdigit, cell)) or cell[0] == "'"


def mentions_number(cell: str) -> bool:
    """True for "about 12" and "3 Jan", but not for "x1"."""
    return bool(_FREE_DIGIT.search(cell))


def only_mark(cell: str) -> str | None:
    """The decimal mark that this cell proves: 1,5 proves a comma, but 1,234 and 12 nothing."""
    cell = plain(cell)
    marks = [mark for mark, spelling in SPELLINGS.items() if spelling.fullmatch(cell)]
    return marks[0] if len(marks) == 1 else None


def to_float(cell: str, mark: str) -> float:
    """The cell's value under the given decimal mark, or NaN."""
    cell = plain(cell)
    if not SPELLINGS[mark].fullmatch(cell):
        return float("nan")
    return float(cell.translate(_TO_PYTHON[mark]))


def quoted(text: str) -> str:
    """A user's text, made short and printable for a message."""
    return repr(text if len(text) <= 40 else text[:37] + "...")


def listed(names: list[str]) -> str:
    shown = ", ".join(quoted(name) for name in names[:12])
    return shown if len(names) <= 12 else f"{shown} and {len(names) - 12} more"
