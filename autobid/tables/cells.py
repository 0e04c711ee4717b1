"""Typed columns from a batch of rows, with a note of what is wrong with each bad row."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from autobid.core.base.arrays import Bools, Floats, Ints
from autobid.core.campaigns.schedule import MAX_SCHEDULE_CHARACTERS
from autobid.errors import InputError
from autobid.tables import numbers, times, units
from autobid.tables.headers import (
    TableSchema,
    chosen_headers,
    match_columns,
    missing_column,
    squash,
)
from autobid.tables.source import Origin, ReadOptions, Rows

MAX_AMOUNT = 1e12  # in micros, nine of these still fit in 64 bits
MAX_TEXT_CHARACTERS = 256
_MAX_CHARACTERS = {
    "schedule": MAX_SCHEDULE_CHARACTERS,
    "event_id": 2000,
    "auction_id": 2000,
}
_ORDINARY_TEXT = r"^[0-9A-Za-z][!-*,-~]{0,63}$"
# Text that a spreadsheet would run. The writer puts an apostrophe before it, and the reader
# takes it off.
FORMULA = r"'*[=+\-@\t\r]"
_FORMULA_ERROR = (
    r"^#(?:N/A|DIV/0!|NAME\?|(?:VALUE|REF|NUM|NULL|SPILL|CALC|ERROR|UNCALCULATED)!)$"
)
YES_NO = {"true": 1, "yes": 1, "y": 1, "t": 1, "false": 0, "no": 0, "n": 0, "f": 0}


@dataclass(frozen=True)
class Checked:
    """A table split into usable rows and the rest."""

    good: pl.DataFrame  # canonical
    bad: pl.DataFrame  # as given, plus `problem`
    original: pl.DataFrame  # every row as given
    bad_rows: Ints  # where the bad rows are in `original`
    bad_ids: list[str] = field(default_factory=list)  # their campaigns, sorted
    # By header: the bad rows that were given without its key.
    bad_absent: Mapping[str, Bools] = field(default_factory=dict)
    unended_id: str | None = None  # the campaign of a last row that has no line end
    lost_column: str = ""  # for edits: says which column a new campaign would need


@dataclass
class Formats:
    """What a source's earlier batches have settled."""

    marks: dict[str, str] = field(default_factory=dict)
    orders: dict[str, str] = field(default_factory=dict)


class Cells:
    """Reads columns by our names. A bad cell gives a harmless value, and its row is marked."""

    def __init__(
        self,
        rows: Rows,
        schema: TableSchema,
        options: ReadOptions,
        formats: Formats | None = None,
    ) -> None:
        self.rows, self.schema, self.options = rows, schema, options
        self.height = rows.frame.height
        self.formats = formats or Formats()
        self.headers = match_columns(rows.frame.columns, schema, options, rows.source)
        self.respelled: dict[str, pl.Series] = {}  # read in place of the given cells
        self._faults: list[tuple[Ints, str | None, str]] = []
        self.bad = np.zeros(self.height, np.bool_)
        for position, problem in rows.broken.items():
            self._faults.append((np.array([position]), None, problem))
            self.bad[position] = True
        if rows.origin is not Origin.RECORDS:
            self._check_headers()

    def _check_headers(self) -> None:
        for name in self.schema.required:
            if name not in self.headers and (
                self.height or self.rows.origin is not Origin.FRAME
            ):
                raise missing_column(
                    self.rows.source, name, self.rows.frame.columns, self.options
                )
        for name, headers in self.headers.items():
            if len(headers) > 1:
                raise InputError(
                    f"{self.rows.source} has {len(headers)} columns for '{name}': "
                    f"{', '.join(repr(header.strip()) for header in headers)}. "
                    "Remove or rename all but one."
                )

    def raw(self, name: str) -> pl.Series | None:
        """The column as given, or None if it holds nothing."""
        headers = self.headers.get(name)
        if not headers:
            return None
        if name in self.respelled:
            return self.respelled[name]
        column = self.rows.frame.get_column(headers[0])
        if len(headers) > 1:
            column = self.rows.frame.select(
                pl.coalesce(pl.nth(self._indexes(headers)))
            ).to_series()
        if name in self.schema.nan_is_empty and column.dtype.is_float():
            column = column.fill_nan(None)
        if column.null_count() == self.height:
            return None
        dtype = column.dtype
        if dtype.is_numeric() or dtype in (pl.String, pl.Datetime, pl.Date, pl.Boolean):
            return column
        if dtype in (pl.Categorical, pl.Enum):
            return column.cast(pl.String)
        return pl.Series(
            [None if cell is None else _text_of(cell) for cell in column.to_list()],
            dtype=pl.String,
        )

    def absent(self, name: str) -> Bools:
        """The rows that do not have this cell at all, not even an empty one."""
        absent = np.ones(self.height, np.bool_)
        for header in self.headers.get(name, ()):
            absent &= self.rows.absent.get(header, False)
        return absent

    def is_chosen(self, name: str) -> bool:
        """Whether the options say which of this table's headers is the column, or that none is."""
        header = chosen_headers(self.schema, self.options).get(name)
        given = map(squash, self.headers.get(name, ()))
        return header is not None and (not header or squash(header) in given)

    def unit_places(self, name: str) -> int:
        """How many decimal places below its currency a column of money is given."""
        if name not in units.MONEY or name not in self.headers:
            return 0
        return units.unit_places(self.headers[name][0])

    def _indexes(self, headers: Sequence[str]) -> list[int]:
        return [self.rows.frame.get_column_index(header) for header in headers]

    def flag(self, wrong: Bools, name: str | None, complaint: str) -> None:
        """Mark rows. The complaint follows the cell's name and value. A row keeps its first."""
        if wrong.any():
            self._faults.append((np.flatnonzero(wrong & ~self.bad), name, complaint))
            self.bad |= wrong

    def _require(self, name: str, empty: Bools) -> None:
        if name in self.schema.required:
            self.flag(empty, None, f"{name} is empty, but every row needs one")

    def text(self, name: str, default: str | None = None) -> pl.Series:
        column = self.raw(name)
        if column is None:
            self._require(name, np.ones(self.height, np.bool_))
            return pl.Series(name, [default], pl.String).new_from_index(0, self.height)
        if column.dtype.is_float():
            values = column.to_numpy()
            inexact = ~(
                np.abs(values) < 2.0 ** (np.finfo(values.dtype).nmant + 1)
            ) & present(column)
            self.flag(
                inexact,
                name,
                "is a floating-point number that has lost digits. Give it as text",
            )
            column = column.cast(pl.String).str.strip_suffix(".0")
        elif column.dtype != pl.String:
            column = column.cast(pl.String)
        else:
            column = self._tidy(name, column)
        if column.has_nulls():
            self._require(name, ~present(column))
            column = column if default is None else column.fill_null(default)
        return column.alias(name)

    def _tidy(self, name: str, column: pl.Series) -> pl.Series:
        if column.str.contains(_ORDINARY_TEXT).all():
            return column
        column = column.str.strip_chars().replace(["", "--"], None)
        if self.rows.origin in (Origin.COMMAS, Origin.OTHER_DELIMITER):
            column = column.str.replace(f"^'({FORMULA})", "${1}")
        rounded = matches(column, r"^\d(?:[.,]\d+)?[eE]\+\d\d$")
        self.flag(
            rounded,
            name,
            "was rounded by a spreadsheet. Export it again, formatted as text",
        )
        self.flag(
            matches(column, _FORMULA_ERROR),
            name,
            "is a formula's error. Correct it in the spreadsheet",
        )
        self.flag(matches(column, r"\x00"), name, "holds a NUL character")
        most = _MAX_CHARACTERS.get(name, MAX_TEXT_CHARACTERS)
        self.flag(
            column.str.len_chars().to_numpy() > most,
            name,
            f"is longer than {most:,} characters",
        )
        return column

    def lookup(
        self, name: str, default: str | None, resolve: Callable[[str], str]
    ) -> pl.Series:
        """Text with few distinct values. `resolve` spells each rightly, or raises InputError."""
        column = self.text(name, default)
        respelled, complaints = {}, {}
        for value in column.drop_nulls().unique().to_list():
            try:
                if (right := resolve(value)) != value:
                    respelled[value] = right
            except InputError as error:
                respelled[value], complaints[value] = (
                    default or "",
                    str(error).removesuffix("."),
                )
        if complaints:
            each = column.replace_strict(
                complaints, default=None, return_dtype=pl.String
            )
            rows = (
                each.to_frame("complaint")
                .with_row_index()
                .filter(present(each) & ~self.bad)
            )
            for complaint, positions in (
                rows.group_by("complaint").agg("index").iter_rows()
            ):
                self._faults.append((np.array(positions), name, complaint))
            self.bad |= present(each)
        return column.replace(respelled) if respelled else column

    def choice(
        self,
        name: str,
        choices: Sequence[str],
        default: str | None,
        others: Mapping[str, str] | None = None,
    ) -> pl.Series:
        def resolve(value: str) -> str:
            if value in choices:
                return value
            known = {squash(choice): choice for choice in choices} | dict(others or {})
            if squash(value) not in known:
                raise InputError(f"is not one of {', '.join(choices)}")
            return known[squash(value)]

        column = self.raw(name)
        if (
            column is not None
            and column.dtype == pl.String
            and set(column.unique()) <= set(choices)
        ):
            return column.alias(name)
        return self.lookup(name, default, resolve)

    def number(
        self, name: str, most: float = MAX_AMOUNT, *, least: float = 0.0
    ) -> Floats:
        """NaN where the cell is empty or bad."""
        return self._number(name, least, most)[0]

    def whole(self, name: str, least: int, most: int, default: int = 0) -> Ints:
        values = self.number(name, most, least=least)
        self.flag(values > np.floor(values), name, "is not a whole number")
        return np.where(np.isnan(values), default, values).astype(np.int64)

    def money(self, name: str, most: float = MAX_AMOUNT) -> tuple[Ints, Bools]:
        """Micros (0 where empty), and which cells hold an amount."""
        values, exact = self._number(name, 0.0, most)
        given = ~np.isnan(values)
        if exact is None:
            return np.zeros(self.height, np.int64), given
        if exact.dtype == pl.String and (text := self.raw(name)) is not None:
            self.flag(
                text.cast(pl.String).str.ends_with("%").fill_null(False).to_numpy(),
                name,
                "is not an amount of money",
            )
        return numbers.to_micros(np.where(given, values, 0.0), exact), given

    def yes_no(self, name: str) -> Floats:
        """1, 0 or NaN. A count above one is a yes."""
        column = self.raw(name)
        if column is None or column.dtype != pl.String:
            values = (
                self.number(name)
                if column is None or column.dtype != pl.Boolean
                else floats(column)
            )
            return np.minimum(values, 1.0)
        values = floats(column)
        if (np.isnan(values) & present(column)).any():
            words = (
                column.str.strip_chars()
                .str.to_lowercase()
                .replace({k: str(v) for k, v in YES_NO.items()})
            )
            values = floats(words)
            self.flag(
                np.isnan(values) & ~numbers.is_empty(column),
                name,
                "is not 1, 0, true or false",
            )
        self.flag(values < 0, name, "is not 1, 0, true or false")
        return np.minimum(values, 1.0)

    def numerals(self, name: str) -> pl.Series | None:
        """Numbers as text that any program reads: `1.200,5` is `1200.5`."""
        return self._number(name, -np.inf, np.inf)[1]

    def _number(
        self, name: str, least: float, most: float
    ) -> tuple[Floats, pl.Series | None]:
        column = self.raw(name)
        if column is None:
            self._require(name, np.ones(self.height, np.bool_))
            return np.full(self.height, np.nan), None
        given = present(column)
        if column.dtype == pl.String:
            column, values, given = self._numerals(name, column, given)
        elif column.dtype.is_numeric():
            # By way of text, a 32-bit 0.1 stays 0.1.
            values = floats(
                column.cast(pl.String) if column.dtype == pl.Float32 else column
            )
        else:
            values = np.full(self.height, np.nan)
        if places := self.unit_places(name):
            values = values / 10**places
            column = column.cast(pl.String) + f"e-{places}"
        self._require(name, ~given)
        wrong = given & ~((values >= least) & (values <= most))
        if wrong.any():
            self.flag(wrong & np.isnan(values), name, "is not a number")
            self.flag(wrong & np.isinf(values), name, "is not a finite number")
            self.flag(
                values < least, name, f"is below {least:g}" if least else "is negative"
            )
            self.flag(wrong, name, f"is above the limit of {most:,.0f}")
            values = np.where(wrong, np.nan, values)
        return values, column

    def _numerals(
        self, name: str, text: pl.Series, given: Bools
    ) -> tuple[pl.Series, Floats, Bools]:
        """A text column as plain numerals, their values, and which cells are not empty."""
        settled = self.options.decimal or self.formats.marks.get(name)
        read = numbers.read_numerals(text, self.rows.origin, settled, self._shown_mark)
        if read.mark:
            self.formats.marks[name] = read.mark
        if read.doubts:
            fix = self.options.how_to_choose("decimal", ".", ",")
            complaint = (
                f"is ambiguous: the mark could be decimal or group thousands. {fix}"
            )
            self.flag(read.doubts.ambiguous, name, complaint)
            self.flag(
                read.doubts.conflicting,
                name,
                f"does not fit this column's decimal mark, {read.mark!r}",
            )
            given = ~read.doubts.empty
        return read.text, read.values, given

    def _shown_mark(self) -> str | None:
        """The decimal mark that the table's other columns show."""
        sample = self._sample(self.schema.numbers)
        return None if sample is None else numbers.read_both_ways(sample).mark()

    def _sample(self, names: Sequence[str]) -> pl.Series | None:
        columns = [column for column in map(self.raw, names) if column is not None]
        texts = [
            column.drop_nulls().head(numbers.SAMPLE_ROWS)
            for column in columns
            if column.dtype == pl.String
        ]
        return pl.concat([text.alias("") for text in texts]) if texts else None

    def time(self, name: str, *, wall_clock: bool = False) -> times.Times:
        """With `wall_clock`, a column of aware datetimes is read as its own zone shows it."""
        column = self.raw(name)
        if column is None:
            self._require(name, np.ones(self.height, np.bool_))
            return times.no_times(self.height)
        given = present(column)
        if column.dtype.is_temporal():
            on_wall = wall_clock and column.dtype == pl.Datetime
            found = times.from_temporal(
                column.dt.replace_time_zone(None) if on_wall else column
            )
        elif column.dtype.is_numeric():
            found = times.from_digits(column)
        else:
            column = column.cast(pl.String)
            found = times.from_iso(column)
            if len(rest := np.flatnonzero(given & ~found.valid)):
                found.put(rest, times.from_digits(column.gather(rest)))
            if len(rest := np.flatnonzero(given & ~found.valid)):
                given[rest] = ~numbers.is_empty(column.gather(rest))
                found.put(rest, self._written_times(name, column.gather(rest), rest))
        self._require(name, ~given)
        complaint = (
            "is not a date or time from 1970 on, nor an epoch from 2000 to 2100. "
            "Write it like 2027-03-15 or 2027-03-15T14:00:00Z"
        )
        self.flag(given & ~found.valid, name, complaint)
        found.us[~found.valid] = 0
        return found

    def _written_times(
        self, name: str, text: pl.Series, positions: Ints
    ) -> times.Times:
        written = times.WrittenTimes(text)
        order = (
            self.options.date_order or self.formats.orders.get(name) or written.order()
        )
        if (
            not order
            and written.ambiguous().any()
            and (sample := self._sample(self.schema.times)) is not None
        ):
            order = times.WrittenTimes(sample).order()
        found = written.read(order)
        wrong = np.zeros(self.height, np.bool_)
        if order:
            self.formats.orders[name] = order
            if not found.valid.all():
                wrong[positions] = ~found.valid & written.read(None).valid
            self.flag(
                wrong, name, f"does not fit the date order ({order}) of the other dates"
            )
        else:
            wrong[positions] = written.ambiguous() & found.valid
            fix = self.options.how_to_choose("date_order", "dmy", "mdy")
            self.flag(
                wrong, name, f"is ambiguous: the day or the month could be first. {fix}"
            )
        return found

    def problems(self) -> pl.Series:
        """One sentence for each bad row, in row order."""
        described = [self._describe(*fault) for fault in self._faults]
        order = np.argsort(
            np.concatenate([positions for positions, _, _ in self._faults])
        )
        return pl.Series(
            "problem", [line for lines in described for line in lines], pl.String
        ).gather(order)

    def _describe(self, positions: Ints, name: str | None, complaint: str) -> list[str]:
        column = None if name is None else self.raw(name)
        if column is None:
            return [f"{name} {complaint}" if name else complaint] * len(positions)
        values = column.gather(positions).cast(pl.String).str.slice(0, 60).to_list()
        return [f"{name} {value!r} {complaint}" for value in values]

    def checked(self, canonical: pl.DataFrame) -> Checked:
        original = self.rows.frame
        if not self._faults:
            bad = original.clear().with_columns(pl.Series("problem", [], pl.String))
            return Checked(canonical, bad, original, np.arange(0))
        bad = original.filter(self.bad).with_columns(self.problems())
        ids = (
            canonical["campaign_id"]
            .filter(self.bad)
            .drop_nulls()
            .unique()
            .sort()
            .to_list()
        )
        return Checked(
            canonical.filter(~self.bad), bad, original, np.flatnonzero(self.bad), ids
        )

    def refuse_bad_rows(self) -> None:
        if not self._faults:
            return
        firsts = sorted(
            (
                int(self.rows.numbers[positions[0]]),
                self._describe(positions[:1], name, complaint)[0],
            )
            for positions, name, complaint in self._faults
            if len(positions)
        )
        lines = [
            f"{self.rows.source}, row {number}: {problem}."
            for number, problem in firsts[:5]
        ]
        if more := int(self.bad.sum()) - len(lines):
            lines.append(
                f"{more:,} more {'row has' if more == 1 else 'rows have'} problems too."
            )
        raise InputError("\n".join(lines))


def present(column: pl.Series) -> Bools:
    return (
        column.is_not_null().to_numpy(writable=True)
        if column.has_nulls()
        else np.ones(len(column), np.bool_)
    )


def matches(column: pl.Series, pattern: str) -> Bools:
    return column.str.contains(pattern).fill_null(False).to_numpy()


def floats(column: pl.Series) -> Floats:
    return column.cast(pl.Float64, strict=False).to_numpy()


def nullable(name: str, values: NDArray[Any], given: Bools) -> pl.Series:
    column = pl.Series(name, values)
    return column if given.all() else column.set(pl.Series(~given), None)


def _text_of(cell: object) -> str:
    return cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
