"""The one way to write a file: atomically, and never over a store or a user's data."""

import csv
import gzip
import io
import os
import re
import secrets
import shutil
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from likefree.arrays import Array
from likefree.errors import InputError
from likefree.files.cells import is_word

PathLike = str | os.PathLike[str]

GZIP = b"\x1f\x8b"
_SQLITE_HEADER = b"SQLite format 3\0"
# Files that this process has read, and those that it wrote itself and so may write again.
_inputs: set[tuple[int, ...]] = set()
_outputs: set[tuple[int, ...]] = set()


def resolved(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise InputError(f"a file's path is needed, not {path!r}")
    return Path(os.path.realpath(os.path.expanduser(path)))


def protect_input(path: PathLike, *, even_if_ours: bool = False) -> None:
    """No writer will replace this file. One that this process wrote is exempt by default."""
    with suppress(OSError):
        signature = _signature(resolved(path))
        if even_if_ours or signature not in _outputs:
            _inputs.add(signature)


def check_output(path: PathLike, *, database: bool = False) -> None:
    """Raise if `path` may not be written. With `database`, the caller vets an existing one."""
    target, problem = resolved(path), ""
    with _explained(path):
        if target.is_dir():
            problem = "it is a folder; name a file"
        elif not target.parent.is_dir():
            problem = "it is in a folder that does not exist"
        elif not all(os.access(p, os.W_OK) for p in (target, target.parent) if p.exists()):
            problem = "" if _is_stream(path) else "permission denied"
        elif target.is_file() and _signature(target) in _inputs:
            problem = "that would overwrite an input; choose another name"
        elif target.is_file() and not database and _is_database(target):
            what = "the store of a run, a saved result or another database"
            problem = f"that would overwrite {what}; choose another name"
        elif target.is_file() and not database and not _is_replaceable(target):
            problem = "likefree did not write the file there; delete it or choose another name"
    if problem:
        raise InputError(f"cannot write {os.fspath(path)}: {problem}")


@contextmanager
def replacing(path: PathLike, *, database: bool = False) -> Iterator[Path]:
    """Yield a temporary file's path. If the block succeeds, that file takes the place of `path`."""
    target = resolved(path)
    with _explained(path):
        if _is_stream(path) and not database:
            yield Path(path)
            return
        check_output(path, database=database)
        temporary = target.with_name(f".likefree-{secrets.token_hex(8)}.tmp")
        try:
            temporary.touch(exist_ok=False)
            with suppress(OSError):  # The file may be new, or its file system have no permissions.
                shutil.copymode(target, temporary)
            yield temporary
            with open(temporary, "rb+") as file:
                os.fsync(file.fileno())
            check_output(path, database=database)  # A run may have taken the name meanwhile.
            os.replace(temporary, target)
            _outputs.add(_signature(target))
        finally:
            temporary.unlink(missing_ok=True)


def write_csv(path: PathLike, names: Sequence[str], values: Array) -> None:
    """Write a (rows, columns) matrix at full precision, gzipped if the path ends in .gz."""
    # A leading apostrophe keeps =1+1 from being a formula, and 2020 or NA from being data.
    names = [n if n[:1].isalpha() and is_word(n) and "=" not in n else "'" + n for n in names]
    with replacing(path) as temporary, open(temporary, "wb") as raw:
        zipped = os.fspath(path).lower().endswith(".gz")
        stream = gzip.GzipFile(os.fspath(path), "wb", fileobj=raw) if zipped else raw
        with io.TextIOWrapper(stream, encoding="utf-8", newline="") as file:
            csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n").writerow(names)
            for block in np.array_split(values, values.size // 50_000 + 1):
                file.writelines(",".join(map(repr, r)) + "\n" for r in block.astype(float).tolist())


def _signature(path: Path) -> tuple[int, ...]:
    """The same for every name of one file, and different for a new file that reuses its inode."""
    status = path.stat()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def _is_stream(path: PathLike) -> bool:
    """A pipe or a device, such as /dev/stdout, is written to and not replaced."""
    return Path(path).is_fifo() or Path(path).is_char_device()


def _is_database(path: Path) -> bool:
    with open(path, "rb") as file:
        return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER


def _is_replaceable(path: Path) -> bool:
    """Whether it is empty, a web page, or as `write_csv` leaves one. Others may hold data."""
    with suppress(gzip.BadGzipFile, zlib.error, EOFError, ValueError):
        with open(path, "rb") as raw, gzip.open(raw) as unzipped:
            file = unzipped if raw.peek().startswith(GZIP) else raw
            first, *rows = [file.readline(2**24), *file.readlines(2**16)]
        start = first.strip() or b"".join(rows).lstrip()
        if not start or start.startswith(b"<!DOCTYPE html>"):
            return True
        cells = [cell for row in rows for cell in row.decode().removesuffix("\n").split(",")]
        quoted = re.fullmatch(rb'("[^"]*")+(,("[^"]*")+)*\n', first)
        return bool(quoted) and all(repr(float(cell)) == cell for cell in cells)
    return False


@contextmanager
def _explained(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {os.fspath(path)}: {error.strerror or error}") from None
