"""Tables whose columns are the user's own, such as features and click logs."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from autobid.tables import numbers
from autobid.tables.cells import Cells
from autobid.tables.headers import Layout
from autobid.tables.source import Origin, ReadOptions

_ID_HEADER = re.compile(r"(?:^|[\W_])(?i:id)$|[a-z]I[dD]$")
_CODE = r"^\s*(?:0\d|\d{16,}\s*$)"  # digits that a number would not keep
_UNNAMED = re.compile(r"column_\d+")
_SAMPLE_ROWS = 200


def as_given(cells: Cells, numeric: Sequence[str] = ()) -> pl.DataFrame:
    """The rows under our names where we have one, with `campaign_id` as text."""
    ours = {headers[0]: name for name, headers in cells.headers.items()}
    shadowed = [name for name in ours.values() if name in cells.rows.frame and name not in ours]
    frame = cells.rows.frame.drop(shadowed).rename(ours)
    for name in cells.layout.required:
        if name not in frame:
            frame = frame.with_columns(cells.text(name))
    if "campaign_id" in frame:
        frame = frame.with_columns(cells.text("campaign_id"))
    for name in numeric:
        frame = frame.with_columns(
            pl.Series(name, cells.number(name, np.inf, least=-np.inf), nan_to_null=True)
        )
    cells.refuse_bad_rows()
    return frame


def with_numbers(cells: Cells) -> pl.DataFrame:
    """The rows, with each text column that holds only numbers as floats."""
    frame = as_given(cells).with_columns(pl.col(pl.String).str.strip_chars())
    # A delimiter at the end of each line leaves a column with no header and no cells.
    frame = frame.drop(
        name for name in frame.columns if _UNNAMED.fullmatch(name) and frame[name].count() == 0
    )
    numerals = _numerals(cells, frame, _texts(frame))
    return frame.with_columns(column.cast(pl.Float64, strict=False) for column in numerals)


def with_points(cells: Cells, frame: pl.DataFrame) -> pl.DataFrame:
    """The frame with its decimal commas as points, where its source may have any. Text stays text."""
    if cells.rows.origin is not Origin.OTHER_DELIMITER and cells.options.decimal != ",":
        return frame
    marked = [name for name in _texts(frame) if frame[name].str.contains("[.,]").any()]
    return frame.with_columns(_numerals(cells, frame, marked))


def _texts(frame: pl.DataFrame) -> list[str]:
    return [name for name, dtype in frame.schema.items() if dtype == pl.String]


def _numerals(cells: Cells, frame: pl.DataFrame, names: list[str]) -> list[pl.Series]:
    numeric = tuple(name for name in names if not _ID_HEADER.search(name) and _holds_numbers(frame[name]))
    # Numpy and polars write a missing feature so.
    frame = frame.with_columns(frame[name].replace(["NaN", "nan"], None) for name in numeric)
    options = ReadOptions({name: name for name in numeric}, decimal=cells.options.decimal)
    layout = Layout("table", optional=numeric, numbers=numeric, open_ended=True)
    typed = Cells(replace(cells.rows, frame=frame), layout, options, cells.formats)
    columns = [column.alias(name) for name in numeric if (column := typed.numerals(name)) is not None]
    typed.refuse_bad_rows()
    return columns


def _holds_numbers(text: pl.Series) -> bool:
    if not (_fits_one_mark(text.head(_SAMPLE_ROWS)) and _fits_one_mark(text)):
        return False
    return text.str.contains(r"\d").any() and not text.str.contains(_CODE).any()


def _fits_one_mark(text: pl.Series) -> bool:
    odd = text.filter(text.cast(pl.Float64, strict=False).is_null()).drop_nulls()
    if odd.is_empty():
        return True
    readings, empty = numbers.read_both_ways(odd), numbers.is_empty(odd)
    return any(
        (reading.is_not_null().to_numpy() | empty).all() for reading in (readings.point, readings.comma)
    )
