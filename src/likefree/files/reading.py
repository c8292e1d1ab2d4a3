"""From a path to a `Sheet`, whatever the file's format and compression."""

import gzip
import io
import os
import re
import zipfile
import zlib
from typing import Any

import numpy as np

from likefree.arrays import require_memory
from likefree.errors import InputError
from likefree.files.cells import fold, is_value, listed, quoted
from likefree.files.layout import BYTES_PER_CELL, lay_out
from likefree.files.sheet import Request, Sheet
from likefree.files.text import read_text
from likefree.files.totals import leave_out_total_rows
from likefree.files.writing import GZIP, protect_input

SIZE_LIMIT = 500_000_000
_ZIP, _XLS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_FORMULA = re.compile(rb'<c r="(\w+)"([^>]*)><f\b[^>]*?(?:/>|>[^<]*</f>)(?:<v>([^<]*))?')


def read_sheet(path: str | os.PathLike[str], **options: Any) -> Sheet:
    """Read a text, workbook, Parquet or .npy file, perhaps zipped. `Request` has the options."""
    request = Request(os.fspath(path), **options)
    protect_input(request.source)
    try:
        content, parts = _unpacked(request)
        if parts or content.startswith(_XLS):
            sheet = _read_workbook(content, parts, request)
        elif request.sheet is not None:
            raise request.error(f"is not a workbook, so it has no sheet {quoted(request.sheet)}")
        else:
            binary = {b"\x93NUMP": _read_array, b"PAR1\x15": _read_parquet}
            sheet = binary.get(content[:5], read_text)(content, request)
    except (OSError, EOFError, RuntimeError, zlib.error, zipfile.BadZipFile) as error:
        reason = getattr(error, "strerror", None) or "it is damaged or locked"
        raise InputError(f"cannot read {request.source}: {reason}") from None
    leave_out_total_rows(sheet)
    return sheet


def _unpacked(request: Request) -> tuple[bytes, zipfile.ZipFile | None]:
    """The file's bytes, and its parts if it is a workbook in zip form."""
    with open(request.source, "rb") as raw, gzip.open(raw) as unzipped:
        content = (unzipped if raw.peek().startswith(GZIP) else raw).read(SIZE_LIMIT + 1)
    zipped = content.startswith(_ZIP) and len(content) <= SIZE_LIMIT
    archive = zipfile.ZipFile(io.BytesIO(content)) if zipped else None
    if (sum(part.file_size for part in archive.filelist) if archive else len(content)) > SIZE_LIMIT:
        raise request.error(
            f"is larger than the limit of {SIZE_LIMIT // 10**6} MB when decompressed"
        )
    if not archive or {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
        return content, archive
    names = [name for name in archive.namelist() if not re.search(r"(^|/)(\.[^/]*)?$", name)]
    if len(names) != 1 or (content := archive.read(names[0])).startswith(_ZIP):
        raise request.error(f"is an archive of {listed(names)}; unpack the file to read")
    return content, None


def _read_array(content: bytes, request: Request) -> Sheet:
    try:
        array = np.load(io.BytesIO(content), allow_pickle=False)
    except (ValueError, MemoryError):
        raise request.error("is damaged or holds Python objects, not numbers") from None
    header = list(array.dtype.names or ())
    columns = [array[name] for name in header] or list(np.atleast_2d(array.T))
    if array.size == 0 or any(c.ndim != 1 or c.dtype.kind not in "biuf" for c in columns):
        held = f"{array.dtype} of shape {array.shape}"
        raise request.error(f"holds {held}, not a vector or matrix of real numbers")
    return Sheet(request, header, columns, np.arange(len(columns[0])) + 1)


def _read_parquet(content: bytes, request: Request) -> Sheet:
    import pyarrow as pa
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(pa.BufferReader(content))
        rows, width = file.metadata.num_rows, file.metadata.num_columns
        require_memory(rows * width * 24, f"reading {request.source}")
        columns = [
            column.to_numpy()
            if pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
            else column.cast("string").fill_null("").to_pylist()
            for column in file.read().columns
        ]
    except pa.ArrowException as error:
        raise request.error(f"is damaged or is not a flat table: {error}") from None
    header = [re.sub(r"__index_level_\d+__", "", name) for name in file.schema_arrow.names]
    return Sheet(request, header, columns, np.arange(rows) + 1)


def _read_workbook(content: bytes, parts: zipfile.ZipFile | None, request: Request) -> Sheet:
    from python_calamine import CalamineError, CalamineWorkbook

    members, sheets = parts.namelist() if parts else [], {}
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        for number, name in enumerate(book.sheet_names, 1):
            if fold(request.sheet or name) == fold(name):
                if parts and (part := f"xl/worksheets/sheet{number}.xml") in members:
                    _check_xlsx(parts.read(part), parts.read("xl/workbook.xml"), request)
                sheets[name] = _rows(book, name, merged="mimetype" not in members)  # not for .ods
    except (CalamineError, KeyError):
        raise request.error("is damaged, locked, or an archive but no workbook") from None
    if not sheets:
        raise request.error(f"has no sheet {request.sheet!r}, only {listed(book.sheet_names)}")
    names = [n for n, rows in sheets.items() if any(any(map(is_value, row)) for row in rows)]
    if len(names) > 1:
        raise request.error(f"has numbers on sheets {listed(names)}; name one with --sheet")
    return lay_out(enumerate(sheets[names[0]] if names else [], 1), request)


def _check_xlsx(xml: bytes, book: bytes, request: Request) -> None:
    # A sheet is loaded as a full rectangle, which one stray cell far away makes enormous.
    if corner := re.search(rb'<dimension ref="\w+:(([A-Z]{1,3})(\d+))"', xml[:4096]):
        width = sum((c - 64) * 26**k for k, c in enumerate(reversed(corner[2])))
        what = f"reading {request.source}, which has cells as far as {corner[1].decode()},"
        require_memory(width * int(corner[3]) * BYTES_PER_CELL, what)
    # Libraries that write formulas store no result, or 0 and a request to calculate on opening.
    formulas = _FORMULA.findall(xml)
    zeros = b'fullCalcOnLoad="1"' in book and {value for *_, value in formulas} <= {b"", b"0"}
    if cells := [c.decode() for c, kind, v in formulas if zeros or not (v or b"str" in kind)]:
        fix = "recalculate it in a spreadsheet program and save it"
        raise request.error(f"has formulas that were never calculated, in {listed(cells)}; {fix}")


def _rows(book: Any, name: str, merged: bool) -> list[list[str]]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=merged)
    values = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    first = sheet.start[1] if sheet.start else 0
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if merged else ():
        # A merged label holds for each of its rows. A merged measurement is not repeated.
        for row in values[top + 1 : bottom + 1]:
            if left < len(row) and (left == first < len(row) - 1 or type(values[top][left]) is str):
                row[left] = values[top][left]
    return [list(map(_text, row[first:])) for row in values]


def _text(value: Any) -> str:
    if isinstance(value, float):  # A stored number is never in doubt, but the text 1.234 would be.
        return re.sub(r"\.\d{3}$", r"\g<0>0", repr(value).removesuffix(".0"))
    return str(getattr(value, "value", value))  # an error cell has its text in .value
