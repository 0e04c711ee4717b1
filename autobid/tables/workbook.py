"""Spreadsheet workbooks."""

from typing import IO

import numpy as np
import polars as pl

from autobid.errors import InputError
from autobid.tables.headers import HEADER_SEARCH_ROWS, Layout, find_header, likeness, name_columns
from autobid.tables.source import Origin, ReadOptions, Rows


def read_workbook(file: IO[bytes], source: str, layout: Layout, options: ReadOptions) -> Rows:
    """The visible sheet that looks most like the table, with each cell as text."""
    import fastexcel

    try:
        book = fastexcel.read_excel(file.read())
        sheets = [
            book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in book.sheet_names
        ]
        texts = {
            sheet.name: pl.DataFrame(sheet) for sheet in sheets if sheet.visible == "visible" and sheet.width
        }
        heads = {name: cells.head(HEADER_SEARCH_ROWS).rows() for name, cells in texts.items() if cells.height}
        if not heads:
            raise InputError(f"{source} is empty. It needs at least a header row.")
        best = max(heads, key=lambda name: max(likeness(heads[name], layout, options)))
        # Read as booleans, only the cells that hold a number have a value.
        numeric = pl.DataFrame(book.load_sheet(best, header_row=None, skip_rows=0, dtypes="boolean"))
    except fastexcel.FastExcelError as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"cannot read {source} as a workbook: {cause}. Save it again, or as CSV.") from None
    position = find_header(heads[best], layout, options)
    frame = pl.DataFrame(list(map(_unmistakable, texts[best], numeric))).slice(position + 1)
    frame.columns = name_columns(heads[best][position], source)
    return Rows(frame, np.arange(frame.height) + position + 2, source, Origin.WORKBOOK)


def _unmistakable(text: pl.Series, numeric: pl.Series) -> pl.Series:
    """Write numbers so that 1.234 cannot be taken for thousands, nor a rounded id for an exact one."""
    clear = text.str.replace(r"^(-?\d{1,3}\.\d{3})$", "${1}0")
    huge = np.flatnonzero(text.str.contains(r"^\d{16,}$").fill_null(False))
    if len(huge):
        clear = clear.scatter(huge, [f"{float(cell):.14E}" for cell in text.gather(huge)])
    return clear.zip_with(numeric.is_not_null(), text)
