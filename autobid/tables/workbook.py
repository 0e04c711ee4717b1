"""Spreadsheet workbooks."""

import io
import re
import zipfile
from typing import IO

import numpy as np
import polars as pl

from autobid.errors import InputError
from autobid.tables.headers import (
    HEADER_SEARCH_ROWS,
    TableSchema,
    find_header,
    likeness,
    name_columns,
)
from autobid.tables.limits import require_size
from autobid.tables.source import Origin, ReadOptions, Rows

_XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
_ERROR_CELL = re.compile(rb'(<(?:\w+:)?c\s[^<>]*?\bt=)"e"')
_UNCALCULATED_CELL = re.compile(
    rb'(<c r="\w+"(?: s="\d+")?)(?: t="n")?><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>'
)
# The places of cells that hold something, past column Z or row 999.
_FAR_COLUMN = re.compile(rb'c r="([A-Z]{2,3})\d+"[^<>/]*>')
_FAR_ROW = re.compile(rb'c r="[A-Z]+(\d{4,})"[^<>/]*>')
_LETTERS = 26
_NEAR_ROWS = 999


def read_workbook(
    file: IO[bytes], source: str, schema: TableSchema, options: ReadOptions
) -> Rows:
    """The visible sheet that looks most like the table, with each cell as text."""
    import fastexcel

    try:
        _require_bounded(file, source, options)
        data = file.read()
        book = fastexcel.read_excel(_with_errors_as_text(data))
        sheets = [
            book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            for name in book.sheet_names
        ]
        texts = {
            sheet.name: pl.DataFrame(sheet)
            for sheet in sheets
            if sheet.visible == "visible" and sheet.width
        }
        heads = {
            name: cells.head(HEADER_SEARCH_ROWS).rows()
            for name, cells in texts.items()
            if cells.height
        }
        if not heads:
            raise InputError(f"{source} is empty. It needs at least a header row.")
        best = max(heads, key=lambda name: max(likeness(heads[name], schema, options)))
        # Read as booleans, only the cells that hold a number have a value.
        numeric = pl.DataFrame(
            book.load_sheet(best, header_row=None, skip_rows=0, dtypes="boolean")
        )
    except (fastexcel.FastExcelError, zipfile.BadZipFile, RuntimeError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"cannot read {source} as a workbook: {cause}. Save it again, or as CSV."
        ) from None
    position = find_header(heads[best], schema, options)
    frame = pl.DataFrame(list(map(_unmistakable, texts[best], numeric)))
    if data.startswith(_XLS_SIGNATURE):
        frame = _with_xls_errors(frame, data, best, source)
    frame = frame.slice(position + 1)
    frame.columns = name_columns(heads[best][position], source)
    return Rows(frame, np.arange(frame.height) + position + 2, source, Origin.WORKBOOK)


def _require_bounded(file: IO[bytes], source: str, options: ReadOptions) -> None:
    """A sheet is held as a full grid, so one far cell can ask for more memory than there is."""
    require_size(source, options, size=file.seek(0, io.SEEK_END))
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as book:
            unpacked = sum(part.file_size for part in book.infolist())
            require_size(source, options, size=unpacked)
            for name in book.namelist():
                if name.startswith("xl/worksheets/"):
                    require_size(source, options, *_grid_size(book.read(name)))
    file.seek(0)


def _grid_size(sheet: bytes) -> tuple[int, int]:
    """At least the rows and the columns up to its last cell."""
    rows = max(map(int, set(_FAR_ROW.findall(sheet))), default=_NEAR_ROWS)
    columns = map(_column_number, set(_FAR_COLUMN.findall(sheet)))
    return rows, max(columns, default=_LETTERS)


def _column_number(letters: bytes) -> int:
    number = 0
    for letter in letters:
        number = number * _LETTERS + letter - ord("A") + 1
    return number


def _with_errors_as_text(data: bytes) -> bytes:
    """Fastexcel reads a formula with an error or no result as empty, which could lift a limit."""
    if not data.startswith(b"PK"):
        return data
    with zipfile.ZipFile(io.BytesIO(data)) as book:
        parts = {name: book.read(name) for name in book.namelist()}
    copy = io.BytesIO()
    with zipfile.ZipFile(copy, "w") as book:
        for name, part in parts.items():
            book.writestr(
                name, _retyped(part) if name.startswith("xl/worksheets/") else part
            )
    return copy.getvalue()


def _with_xls_errors(
    frame: pl.DataFrame, data: bytes, name: str, source: str
) -> pl.DataFrame:
    """The same for the old format, whose errors only xlrd tells from empty cells."""
    import xlrd

    try:
        book = xlrd.open_workbook(file_contents=data, logfile=io.StringIO())
    except (xlrd.XLRDError, xlrd.compdoc.CompDocError) as error:
        raise InputError(f"cannot read {source}: {error}. Save it as .xlsx.") from None
    sheet = book.sheet_by_name(name)
    kinds = np.array([sheet.row_types(row) for row in range(sheet.nrows)])
    # The frame starts at the first column that holds anything.
    first = int((kinds != xlrd.XL_CELL_EMPTY).any(axis=0).argmax())
    for row, column in np.argwhere(kinds == xlrd.XL_CELL_ERROR).tolist():
        frame[row, column - first] = xlrd.error_text_from_code[
            sheet.cell_value(row, column)
        ]
    return frame


def _retyped(sheet: bytes) -> bytes:
    if b't="e"' in sheet:
        sheet = _ERROR_CELL.sub(rb'\1"str"', sheet)
    if b"<f" in sheet:
        sheet = _UNCALCULATED_CELL.sub(rb'\1 t="str"><v>#UNCALCULATED!</v></c>', sheet)
    return sheet


def _unmistakable(text: pl.Series, numeric: pl.Series) -> pl.Series:
    """Write numbers so that 1.234 is not taken for thousands, nor a rounded id for an exact one."""
    clear = text.str.replace(r"^(-?\d{1,3}\.\d{3})$", "${1}0")
    huge = np.flatnonzero(text.str.contains(r"^\d{16,}$").fill_null(False))
    if len(huge):
        clear = clear.scatter(
            huge, [f"{float(cell):.14E}" for cell in text.gather(huge)]
        )
    return clear.zip_with(numeric.is_not_null(), text)
