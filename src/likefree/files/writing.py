"""Write columns of numbers as CSV."""

import csv
import gzip
import os
from collections.abc import Sequence

from likefree.arrays import Array
from likefree.errors import InputError
from likefree.files.cells import is_word

_ROWS_AT_A_TIME = 10_000


def write_csv(path: str | os.PathLike[str], names: Sequence[str], values: Array) -> None:
    """Write a (rows, columns) matrix at full precision, gzipped if the path ends in .gz."""
    opener = gzip.open if os.fspath(path).lower().endswith(".gz") else open
    try:
        with opener(path, "wt", encoding="utf-8", newline="") as file:
            header = csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n")
            header.writerow(map(_as_text, names))
            for start in range(0, len(values), _ROWS_AT_A_TIME):
                rows = values[start : start + _ROWS_AT_A_TIME].astype(float).tolist()
                file.writelines(",".join(map(repr, row)) + "\n" for row in rows)
    except OSError as error:
        raise InputError(f"cannot write {os.fspath(path)}: {error.strerror}") from None


def _as_text(name: str) -> str:
    """A leading apostrophe keeps =1+1 from being a formula, and 2020 or NA from being data."""
    return name if name[:1].isalpha() and is_word(name) and "=" not in name else "'" + name
