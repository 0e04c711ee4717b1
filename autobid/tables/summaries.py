"""Rows of a report that are not data: totals, subtotals, footers and repeated headers."""

import re

import numpy as np
import polars as pl

from autobid.core.base.arrays import Bools, Floats, Ints
from autobid.tables import numbers
from autobid.tables.cells import floats, matches
from autobid.tables.headers import TableSchema, squash

_WORD = (
    r"(?:grand |sub-?)?(?:totals?|totale|totaal|totalt|sum|summe|gesamt(?:summe)?"
    r"|suma|razem|toplam|итого|всего|合計|总计|합계)"
)
# Only a summary is likely to have this label, while a campaign may well have the next.
_SURE_LABEL = rf"(?i)^\s*{_WORD}\s*(?:[:：(].*)?$"
_POSSIBLE_LABEL = rf"(?i)^\s*(?:{_WORD}\b|-*\s*$)|\btotal\s*$"
_NOTE = re.compile(
    r"^(?:©|\(c\)|copyright\b)|rights reserved|\b(?:generated|exported|downloaded)\b"
    r"|^(?:source|note)s?:",
    re.IGNORECASE,
)
_LABEL_COLUMNS = 2  # a label or a note stands in one of the first
_MOST_CANDIDATES = 5000  # more of them are the data itself
_EDGE_ROWS = 10  # where the summaries of a log can be
# Among fewer rows, one could be the sum of the others by chance.
_ROWS_BEYOND_CHANCE = 5
_ROUNDING = 0.005  # of each amount that is shown in cents
_MOST_ROUNDING_SHARE = 1e-3


def summary_rows(frame: pl.DataFrame, schema: TableSchema, *, is_log: bool) -> Ints:
    """Their positions. A log is not all at hand, so only its ends are searched, and not by sums."""
    if frame.height < 2 or frame.width < 2:
        return np.arange(0)
    if is_log and frame.height > 2 * _EDGE_ROWS:
        edges = np.r_[:_EDGE_ROWS, frame.height - _EDGE_ROWS : frame.height]
        found: Ints = edges[summary_rows(frame[edges], schema, is_log=True)]
        return found
    texts = [column for column in frame if column.dtype == pl.String]
    labels = [
        column
        for position, column in enumerate(texts)
        if position < _LABEL_COLUMNS or squash(column.name) == "campaignid"
    ]
    if not labels:
        return np.arange(0)
    remarks = _remarks(frame, labels[0])
    data = np.flatnonzero(~remarks)
    kept = frame.filter(~remarks) if remarks.any() else frame
    label = pl.coalesce(pl.col(column.name).replace("--", None) for column in labels)
    totals = _totals(kept, kept.select(label.fill_null("")).to_series(), schema, is_log)
    return np.union1d(np.flatnonzero(remarks), data[totals])


def _remarks(frame: pl.DataFrame, first: pl.Series) -> Bools:
    """Notes, which hold no number, and the header again where files were joined."""
    remarks = np.zeros(frame.height, np.bool_)
    maybe = (
        matches(first, f"(?i){_NOTE.pattern}") | first.eq_missing(first.name).to_numpy()
    )
    for row in np.flatnonzero(maybe)[:_MOST_CANDIDATES]:
        cells = [str(cell).strip() for cell in frame.row(row) if cell is not None]
        is_header = cells == [name.strip() for name in frame.columns]
        is_short = len(list(filter(None, cells))) < frame.width or cells[0].startswith(
            "©"
        )
        has_number = any(re.fullmatch(r"[\d.,]+", cell) for cell in cells)
        remarks[row] = is_header or (is_short and not has_number)
    return remarks


def _totals(
    frame: pl.DataFrame, label: pl.Series, schema: TableSchema, is_log: bool
) -> Ints:
    undated = _undated(frame, schema)
    if frame.height < 2 or not undated.any():
        return np.arange(0)
    named = matches(label, _POSSIBLE_LABEL) & undated
    sure = matches(label, _SURE_LABEL) & undated
    # In a language that we do not know, a total is the first or the last row.
    edges = [
        row
        for row in (0, frame.height - 1)
        if not is_log and undated[row] and (label == label[row]).sum() == 1
    ]
    candidates = np.union1d(np.flatnonzero(named | sure), edges).astype(np.int64)
    if not 0 < len(candidates) <= _MOST_CANDIDATES:
        return np.arange(0)
    sums = _Sums(frame, named | sure)
    alone = label.gather(candidates).is_unique().to_numpy()
    found = np.zeros(frame.height, np.bool_)
    for row, is_alone in zip(candidates, alone, strict=True):
        hollow = sums.is_hollow(row)
        if sure[row]:
            found[row] = (
                hollow or sums.adds_up(row, 1) or (is_alone and sums.covers(row))
            )
        elif named[row]:
            found[row] = sums.adds_up(row, 2) or (hollow and sums.covers(row))
        elif hollow or sums.width > 1:
            found[row] = sums.is_whole_sum(row, 2 if hollow else _ROWS_BEYOND_CHANCE)
    # Totals by kind stand beside the total of all, and each is only a part of it.
    for row in (*candidates, *candidates[::-1]):
        found[row] |= sure[row] and found[max(row - 1, 0) : row + 2].any()
    return np.flatnonzero(found)


def _undated(frame: pl.DataFrame, schema: TableSchema) -> Bools:
    """A row with a date of its own is data, whatever it is called."""
    endings = ("", "date", "time", "stamp")
    names = {squash(name) + ending for name in schema.times for ending in endings}
    undated = np.ones(frame.height, np.bool_)
    for column in frame:
        if squash(column.name) not in names:
            continue
        if column.dtype == pl.String:
            undated &= ~matches(column, r"\d")
        else:
            undated &= column.is_null().to_numpy()
    return undated


class _Sums:
    """A table's numbers, against which a row can be tried as a sum of the unlabelled rows."""

    def __init__(self, frame: pl.DataFrame, labelled: Bools) -> None:
        self._labelled = np.flatnonzero(labelled)
        self._plain = ~labelled
        self._words: list[pl.Series] = []
        columns = []
        for column in frame:
            values = _amounts(column)
            is_id = squash(column.name).endswith("id")
            if values is not None and not is_id:
                columns.append(values)
            elif column.dtype == pl.String:
                self._words.append(column)
        self.width = len(columns)
        self._values = np.array(columns).reshape(self.width, frame.height).T
        self._counted = np.nan_to_num(self._values) * self._plain[:, None]
        self._total = self._counted.sum(axis=0)
        self._count = int(self._plain.sum())
        self._gaps: dict[str, tuple[Bools, int]] = {}

    def is_hollow(self, row: int) -> bool:
        """Whether it lacks a text that every row of data has."""
        for column in self._words:
            if (column[int(row)] or "").strip("- "):
                continue
            if column.name not in self._gaps:
                empty = numbers.is_empty(column)
                self._gaps[column.name] = empty, int((empty & self._plain).sum())
            if self._gaps[column.name][1] == int(self._plain[row]):
                return True
        return False

    def is_whole_sum(self, row: int, fewest: int) -> bool:
        others = self._count - int(self._plain[row])
        total = self._total - self._counted[row]
        return others >= fewest and self._equals(row, total, others)

    def adds_up(self, row: int, fewest: int) -> bool:
        """Whether it sums all the rows, or those up to the next labelled row on either side."""
        at = int(np.searchsorted(self._labelled, row))
        first = self._labelled[at - 1] + 1 if at else 0
        end = self._labelled[at + 1] if at + 1 < len(self._labelled) else None
        blocks = (self._counted[first:row], self._counted[row + 1 : end])
        return self.is_whole_sum(row, fewest) or any(
            len(block) >= fewest and self._equals(row, block.sum(axis=0), len(block))
            for block in blocks
        )

    def covers(self, row: int) -> bool:
        """An account's total also counts the campaigns that the report leaves out."""
        return self._enough(row, (self._values[row] >= self._total) & (self._total > 0))

    def _equals(self, row: int, total: Floats, count: int) -> bool:
        slack = np.minimum(_ROUNDING * (count + 1), _MOST_ROUNDING_SHARE * total)
        return self._enough(
            row, (np.abs(self._values[row] - total) <= slack) & (total > 0)
        )

    def _enough(self, row: int, fitting: Bools) -> bool:
        """Rates and averages do not add up, so two columns are enough."""
        filled = np.count_nonzero(self._values[row] > 0)
        return bool(fitting.sum() >= np.clip(filled, 1, 2))


def _amounts(column: pl.Series) -> Floats | None:
    """A column's numbers, or None if it mostly holds something else."""
    if column.dtype.is_numeric():
        return floats(column)
    if column.dtype != pl.String:
        return None
    sample = column.drop_nulls().head(numbers.SAMPLE_ROWS)
    readings = numbers.read_both_ways(sample)
    has_commas = readings.mark() == ","
    if 2 * (readings.comma if has_commas else readings.point).count() <= len(sample):
        return None
    plain = column.cast(pl.Float64, strict=False)
    if not has_commas and plain.null_count() == column.null_count():
        return plain.to_numpy()
    readings = numbers.read_both_ways(column)
    return floats(readings.comma if has_commas else readings.point)
