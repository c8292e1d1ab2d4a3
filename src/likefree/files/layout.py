"""Find the table among a file's rows: what is title, header, data and footer.

Dropping a damaged value as if it were a title would change a result in silence. So a doubtful row
counts as data, where it is refused by its line, and whatever is left out is noted.
"""

import re
from dataclasses import dataclass
from itertools import pairwise

from likefree.errors import InputError
from likefree.files.cells import is_missing, is_number, is_word, mentions_number, quoted

SAMPLED_ROWS = 200
_PREAMBLE_ROWS = 50
_FOOTER_ROWS = 20
_COMMENT = re.compile(r"#|```|(?i:sep=.?$)")
_UNIT = re.compile(r"[(\[].*[)\]]|-|")
_TOTAL = re.compile(
    r"(?i)((grand )?totals?|sum|summe|gesamt|mean|average|median|std|sd|min|max|count):?"
)


@dataclass(slots=True)
class Row:
    line: int
    cells: list[str]  # stripped, without the empty cells at the end
    span: int  # the number of cells with those

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")

    def at(self, columns: list[int]) -> list[str]:
        return [self.cells[j] if j < len(self.cells) else "" for j in columns]

    def __str__(self) -> str:
        return f"line {self.line} ({quoted(' '.join(filter(None, self.cells)))})"


@dataclass
class Layout:
    header: list[str] | None
    body: list[Row]
    numeric: list[int]  # the columns that mostly hold numbers
    left_out: list[Row]


def is_total(cell: str) -> bool:
    return bool(_TOTAL.fullmatch(cell))


def _is_comment(row: Row) -> bool:
    first = row.cells[0]
    return bool(_COMMENT.match(first)) and not is_missing(first)


def find_layout(rows: list[Row], source: str, *, footer: bool) -> Layout:
    """Sort non-empty `rows` into their parts. `footer` says whether they may end in one."""
    comments = [row for row in rows if _is_comment(row)]
    rows = [row for row in rows if not _is_comment(row)]
    sampled = [row for row in rows[:SAMPLED_ROWS] if any(map(is_number, row.cells))]
    if not sampled:
        return _only_text(rows, source)
    width, numeric = _numeric_columns(sampled)
    start = _first_row_of_numbers(rows, numeric)
    header, body = _split_header(rows, start, width, numeric)
    left_out = [row for row in rows[: len(rows) - len(body)] if row is not header]
    names = header.cells if header else _commented_header(comments, body[0], width)
    left_out += [row for row in comments if body[0].line < row.line < body[-1].line]
    if footer:
        end = _end_of_data(body, width, numeric)
        body, left_out = body[:end], left_out + body[end:]
    return Layout(names, body, numeric, left_out)


def _only_text(rows: list[Row], source: str) -> Layout:
    """A list of labels, whose first row is a header unless it comes again."""
    if len(rows) < 2:
        raise InputError(f"{source} has no numbers")
    if any(row.cells == rows[0].cells for row in rows[1:]):
        return Layout(None, rows, [], [])
    return Layout(rows[0].cells, rows[1:], [], [])


def _numeric_columns(sampled: list[Row]) -> tuple[int, list[int]]:
    # Later rows are the surest to be data, and a few will do when they are long.
    sampled = sampled[-max(3, 20_000 // len(sampled[-1].cells)) :]
    width = max(len(row.cells) for row in sampled)
    numeric = []
    for j in range(width):
        cells = [row.cells[j] for row in sampled if j < len(row.cells)]
        numbers = sum(map(is_number, cells))
        if numbers and 4 * numbers >= len(cells) - sum(map(is_missing, cells)):
            numeric.append(j)
    return width, numeric


def _first_row_of_numbers(rows: list[Row], numeric: list[int]) -> int:
    start = next(i for i, row in enumerate(rows) if any(map(is_number, row.at(numeric))))
    # Settings such as "Station,17" may come before an empty line and the real header.
    for i in range(start + 1, min(len(rows) - 1, _PREAMBLE_ROWS)):
        if not is_word(rows[i - 1].cells[0]):
            break
        set_apart = rows[i].line > rows[i - 1].line + 1 or rows[i].filled > rows[i - 1].filled
        names = all(is_word(cell) and not mentions_number(cell) for cell in rows[i].at(numeric))
        if set_apart and names and any(map(is_number, rows[i + 1].at(numeric))):
            return i + 1
    return start


def _split_header(
    rows: list[Row], start: int, width: int, numeric: list[int]
) -> tuple[Row | None, list[Row]]:
    worded = [i for i in range(start) if _may_be_header(rows[i], width, numeric)]
    if not (worded and rows[worded[-1]].filled >= rows[start].filled - 1) and _is_numbered_header(
        rows[start : start + 6], numeric
    ):
        return rows[start], rows[start + 1 :]
    if not worded:
        titles = 0
        while titles < start and _is_remark(rows[titles], width):
            titles += 1
        return None, rows[titles:]
    last = worded[-1]
    if len(worded) > 1 and rows[worded[-2]].line == rows[last].line - 1:
        above, below = rows[worded[-2]], rows[last]
        if not any(map(mentions_number, below.cells)) and (
            below.filled < above.filled or all(map(_UNIT.fullmatch, below.cells))
        ):
            return above, rows[last + 1 :]  # units under the names
        if below.filled <= above.filled and (width > 1 or mentions_number(below.cells[0])):
            return above, rows[last:]
    return rows[last], rows[last + 1 :]


def _may_be_header(row: Row, width: int, numeric: list[int]) -> bool:
    if row.span == row.filled == width - 1:
        return any(map(is_word, row.cells))  # R writes no name above its row names
    return any(map(is_word, row.at(numeric)))


def _is_numbered_header(rows: list[Row], numeric: list[int]) -> bool:
    """Columns named 0, 1, 2 by pandas, or 2019, 2020, 2021 by a person."""
    cells = rows[0].at(numeric)
    numbers = [cell for cell in cells if is_number(cell)]
    if len(rows) < 2 or not all(cell.isdecimal() and len(cell) < 5 for cell in numbers):
        return False
    if any(int(b) - int(a) != 1 for a, b in pairwise(numbers)):
        return False
    if not rows[0].cells[0] and all(row.cells[0] for row in rows[1:]):
        return numbers[0] in ("0", "1") or len(numbers) > 1
    if is_word(rows[0].cells[0]) and is_number(rows[1].cells[0]):
        return True
    below = [cell for row in rows[1:] for cell in row.at(numeric)]
    fractions = sum(not cell.lstrip("-").isdecimal() for cell in below) > len(below) / 2
    return len(numbers) > 1 and (fractions or len(numbers) > 3 or int(numbers[0]) >= 1800)


def _commented_header(comments: list[Row], first: Row, width: int) -> list[str] | None:
    """The names in "# a b", as `np.savetxt` writes them."""
    for row in comments:
        if row.line == first.line - 1 and row.cells[0].startswith("#"):
            names = list(filter(None, [row.cells[0].lstrip("# "), *row.cells[1:]]))
            names = names[0].split() if len(names) == 1 and width > 1 else names
            if len(names) == width and all(map(is_word, names)):
                return names
    return None


def _is_remark(row: Row, width: int) -> bool:
    """Prose rather than a record: a title, a source, a note."""
    text = " ".join(row.cells)
    if not is_word(row.cells[0]) or row.cells[0][0].isdigit():
        return False
    return bool(re.match(r"[^\d:]+:", text)) or (
        len(text.split()) > 2 and row.filled < max(2, width)
    )


def _end_of_data(body: list[Row], width: int, numeric: list[int]) -> int:
    end = len(body)
    words_only = True
    for i in range(len(body) - 1, max(0, len(body) - _FOOTER_ROWS), -1):
        row = body[i]
        total = any(map(is_total, row.cells)) and not any(map(is_total, body[0].cells))
        if total or (_is_remark(row, width) and not all(map(is_number, row.at(numeric)))):
            if end == i + 1:
                end = i
            continue
        words_only &= is_word(row.cells[0]) and not mentions_number(row.cells[0])
        words_only &= not any(map(is_number, row.cells))
        if not words_only:
            break
        if row.line > body[i - 1].line + 1:
            end = i
    return end
