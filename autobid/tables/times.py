"""Dates and times as people and programs write them."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from autobid.core.base.arrays import Bools, Floats, Ints
from autobid.core.base.instants import DAY_US, MINUTE_US, SECOND_US

LAST_US = 253_402_300_800 * SECOND_US  # the end of the year 9999

# A bare number is a time only in the years 2000 to 2100. Beyond them, it is some other number.
_FIRST_PLAUSIBLE_US = 946_684_800 * SECOND_US
_END_OF_PLAUSIBLE_US = 4_133_980_800 * SECOND_US
_SERIAL_DAY_OF_1970 = 25_569

_COMPACT = (
    r"^(?P<year>[0-9]{4})(?P<month>[0-9]{2})(?P<day>[0-9]{2})"
    r"(?:[T _-]?(?P<hour>[0-9]{2})(?::?(?P<minute>[0-9]{2})"
    r"(?::?(?P<second>[0-9]{2})[.,]?(?P<fraction>[0-9]*))?)?"
    r" ?(?P<zone>Z|[+-][0-9]{2}:?[0-9]{2})?)?$"
)
_ISO = re.compile(
    r"\d{4}-\d\d-\d\d(?:(?P<gap>[T ])\d\d:\d\d(?P<second>:\d\d(?:\.(?P<fraction>\d+))?)?"
    r"(?P<zone>Z|(?P<sign>[+-])(?P<hours>[01]\d)(?::?(?P<minutes>[0-5]\d))?)?)?",
    re.ASCII,
)
_FAST_FORMS = 8
_MOST = 0.9
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    name[:length]: number
    for number, name in enumerate(_MONTHS.split(), 1)
    for length in range(3, 10)
}
_WRITTEN = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+)?"
    r"(?P<a>[0-9]{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?P<gap>[-/.\s]\s*)"
    r"(?P<b>[0-9]{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[-/.,\s]+(?P<c>[0-9]{1,4})"
    r"(?:(?:t|,?\s+(?:at\s+)?)(?P<hour>[0-9]{1,2})"
    r"(?::(?P<minute>[0-5][0-9])(?::(?P<second>[0-5][0-9]|60)(?:[.,](?P<fraction>[0-9]+))?)?)?"
    r"\s*(?P<half>[ap]\.?m\.?)?\s*(?P<utc>z|utc|gmt)?"
    r"(?:(?P<sign>[+-])(?P<east_hours>[01]?[0-9])(?::?(?P<east_minutes>[0-5][0-9]))?)?)?$"
)


@dataclass(frozen=True)
class Times:
    us: Ints  # since 1970: in UTC, or on a wall clock where `local`
    valid: Bools
    local: Bools

    def take(self, rows: Bools) -> "Times":
        return Times(self.us[rows], self.valid[rows], self.local[rows])

    def put(self, positions: Ints, other: "Times") -> None:
        self.us[positions], self.valid[positions], self.local[positions] = (
            other.us,
            other.valid,
            other.local,
        )


def no_times(count: int) -> Times:
    return Times(
        np.zeros(count, np.int64), np.zeros(count, np.bool_), np.zeros(count, np.bool_)
    )


def from_temporal(column: pl.Series) -> Times:
    local = getattr(column.dtype, "time_zone", None) is None
    if getattr(column.dtype, "time_unit", None) != "us":
        column = column.cast(pl.Datetime("us", None if local else "UTC"), strict=False)
    physical = column.to_physical()
    us = (physical.fill_null(-1) if physical.has_nulls() else physical).to_numpy(
        writable=True
    )
    return Times(us, (us >= 0) & (us < LAST_US), np.full(len(us), local))


def from_iso(text: pl.Series) -> Times:
    """The fast path: ISO 8601, one form at a time. A log seldom has more than two or three."""
    times, lengths = no_times(len(text)), text.str.len_bytes().fill_null(0).to_numpy()
    untried = lengths > 0
    for _ in range(_FAST_FORMS):
        first = int(untried.argmax())
        match = _ISO.fullmatch(text[first]) if untried[first] else None
        if not match:
            break
        alike = untried & (lengths == lengths[first])
        if match["zone"] not in (None, "Z"):
            alike &= text.str.ends_with(match["zone"]).fill_null(False).to_numpy()
        if np.count_nonzero(alike) > _MOST * len(text):
            # Parsing a few cells in vain costs less than picking out all the others.
            whole = _in_one_form(text, match)
            whole.valid[:] &= alike
            done = np.flatnonzero(times.valid)
            whole.put(done, Times(times.us[done], times.valid[done], times.local[done]))
            times = whole
        else:
            rows = np.flatnonzero(alike)
            times.put(rows, _in_one_form(text.gather(rows), match))
        untried &= ~alike
    return times


def _in_one_form(text: pl.Series, example: re.Match[str]) -> Times:
    # Polars is seven times faster on fields of a fixed width, so the offset goes in as a literal.
    digits = len(example["fraction"] or "")
    fraction = "" if not digits else f".%{digits}f" if digits in (3, 6, 9) else "%.f"
    clock = (
        f"{example['gap']}%H:%M{':%S' if example['second'] else ''}{fraction}"
        if example["gap"]
        else ""
    )
    form = f"%Y-%m-%d{clock}{example['zone'] or ''}"
    times = from_temporal(
        text.str.to_datetime(form, time_unit="us", strict=False, cache=False)
    )
    east_minutes = int(example["hours"] or 0) * 60 + int(example["minutes"] or 0)
    times.us[:] += east_minutes * MINUTE_US * (1 if example["sign"] == "-" else -1)
    times.local[:] = not example["zone"]
    return times


def from_digits(column: pl.Series) -> Times:
    """A date without separators, else an epoch, else a spreadsheet's count of days."""
    numbers = column.cast(pl.Float64, strict=False).to_numpy()
    times = _from_epochs(numbers)
    with np.errstate(invalid="ignore", divide="ignore"):
        leading = numbers / 10 ** np.floor(np.log10(numbers))
    # From 2033 to 2036, an epoch starts with 20 as a year does.
    contested = times.valid & (leading >= 2.0) & (leading < 2.1)
    rest = np.flatnonzero(~times.valid | contested)
    if not len(rest):
        return times
    text = column.gather(rest).cast(pl.String).str.strip_chars()
    compact = _from_compact(text)
    taken = ~contested[rest]
    # Few epochs happen to spell a date and an hour, so most cells tell what the column holds.
    if 2 * compact.valid[~taken].sum() > (~taken).sum():
        taken[:] = True
    times.put(rest[taken], compact.take(taken))
    serial = _from_serial_days(text)
    times.put(rest[serial.valid], serial.take(serial.valid))
    return times


def _from_epochs(numbers: Floats) -> Times:
    """Seconds, milliseconds, microseconds or nanoseconds, told apart by size."""
    safe = np.where((numbers > 0) & (numbers < 1e19), numbers, 0.0)
    unit_us = np.select([safe < 1e11, safe < 1e14, safe < 1e17], [1e6, 1e3, 1.0], 1e-3)
    whole = np.floor(safe)
    us = np.rint(whole * unit_us).astype(np.int64)
    us += np.rint((safe - whole) * unit_us).astype(np.int64)
    return Times(us, _is_plausible(us), np.zeros(len(us), np.bool_))


def _from_compact(text: pl.Series) -> Times:
    """`20270315`, `2027031514`, `20270315143000250` or `20270315T143000Z`."""
    parts = text.str.strip_suffix(".0").str.extract_groups(_COMPACT).struct.unnest()
    hour, minute, second = (
        pl.col(name).fill_null("00") for name in ("hour", "minute", "second")
    )
    fraction = pl.col("fraction").fill_null("").str.slice(0, 6).str.pad_end(6, "0")
    fields = ("year", "month", "day", hour, minute, second, fraction)
    iso = pl.format("{}-{}-{}T{}:{}:{}.{}{}", *fields, pl.col("zone").fill_null(""))
    times = from_iso(parts.select(iso).to_series())
    is_date = parts["hour"].is_null().to_numpy()
    means_never = parts["year"].eq_missing("9999").to_numpy()
    times.valid[:] &= is_date | means_never | _is_plausible(times.us)
    return times


def _from_serial_days(text: pl.Series) -> Times:
    days = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    since_1970 = np.nan_to_num(days.to_numpy()).clip(0, 1e6) - _SERIAL_DAY_OF_1970
    # A fraction of a day is seldom written with the digits for less than a second.
    us = np.rint(since_1970 * (DAY_US // SECOND_US)).astype(np.int64) * SECOND_US
    return Times(us, _is_plausible(us), np.ones(len(us), np.bool_))


def _is_plausible(us: Ints) -> Bools:
    return (us >= _FIRST_PLAUSIBLE_US) & (us < _END_OF_PLAUSIBLE_US)


class WrittenTimes:
    """Text such as `15.03.2027 14:00` or `Mar 15, 2027`, taken apart before its order is known."""

    def __init__(self, text: pl.Series) -> None:
        parts = (
            text.str.strip_chars()
            .str.to_lowercase()
            .str.extract_groups(_WRITTEN)
            .struct.unnest()
        )
        self._parts = parts
        self._a, self._b, self._c = (self._field(name) for name in "abc")
        self._a_named, self._b_named = (
            self._test(pl.col(name) >= "a") for name in "ab"
        )
        self._year_first = self._test(pl.col("a").str.contains("^[0-9]{4}$"))
        self._dotted = self._test(pl.col("gap").str.starts_with("."))
        self._open = (self._a > 0) & ~(self._year_first | self._a_named | self._b_named)

    def order(self) -> str | None:
        """The order that most cells demand, if any do."""
        day_first = int((self._open & (self._a > 12) & (self._b <= 12)).sum())
        month_first = int((self._open & (self._b > 12) & (self._a <= 12)).sum())
        return (
            None
            if not day_first + month_first
            else "dmy"
            if day_first >= month_first
            else "mdy"
        )

    def ambiguous(self) -> Bools:
        """The cells that need an order. With dots, the day comes first wherever they are used."""
        either: Bools = (self._a <= 12) & (self._b <= 12) & (self._a != self._b)
        return self._open & ~self._dotted & either

    def read(self, order: str | None) -> Times:
        a, b, c = self._a, self._b, self._c
        month_first = self._a_named | (
            self._open & (order == "mdy" if order else b > 12)
        )
        year = np.where(self._year_first, a, np.where(c < 100, c + 2000, c))
        day = np.select([self._year_first, month_first], [c, b], a)
        days, real = _days(year, np.where(month_first, a, b), day)
        # 27-03-15 could start with its year, and a year of one or three digits is a slip.
        digits = pl.col("c").str.len_bytes()
        short = self._test((digits == 2) & (pl.col("gap") == "-")) & self._open
        real &= (
            ~short
            & (self._year_first | self._test(digits % 2 == 0))
            & ~(self._a_named & self._b_named)
        )
        clock_us, on_clock = self._clock()
        east = self._field("east_hours") * 60 + self._field("east_minutes")
        us = (
            days * DAY_US
            + clock_us
            - np.where(self._test(pl.col("sign") == "-"), -east, east) * MINUTE_US
        )
        local = self._test(pl.col("utc").is_null() & pl.col("sign").is_null())
        return Times(us, real & on_clock & (us >= 0) & (us <= LAST_US), local)

    def _clock(self) -> tuple[Ints, Bools]:
        hour, halved = self._field("hour"), self._test(pl.col("half").is_not_null())
        bare_hour = self._test(
            pl.col("hour").is_not_null() & pl.col("minute").is_null()
        )
        valid = np.where(halved, (hour >= 1) & (hour <= 12), ~bare_hour)
        hour = np.where(
            halved,
            hour % 12 + 12 * self._test(pl.col("half").str.starts_with("p")),
            hour,
        )
        fraction = (
            self._parts["fraction"]
            .str.slice(0, 6)
            .str.pad_end(6, "0")
            .cast(pl.Int64)
            .fill_null(0)
        )
        seconds = (hour * 60 + self._field("minute")) * 60 + self._field("second")
        us = seconds * SECOND_US + fraction.to_numpy()
        return us, valid & (us <= DAY_US)

    def _field(self, name: str) -> Ints:
        number = pl.col(name).cast(pl.Int64, strict=False)
        if name in ("a", "b"):
            number = number.fill_null(
                pl.col(name).replace_strict(_MONTH_NUMBERS, default=0)
            )
        return self._parts.select(number.fill_null(0)).to_series().to_numpy()

    def _test(self, condition: pl.Expr) -> Bools:
        return self._parts.select(condition.fill_null(False)).to_series().to_numpy()


def _days(year: Ints, month: Ints, day: Ints) -> tuple[Ints, Bools]:
    """Days since 1970, and whether the calendar has such a date."""
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    first, following = (
        start.astype("datetime64[D]").astype(np.int64) for start in (months, months + 1)
    )
    real = (
        (year >= 1970)
        & (month >= 1)
        & (month <= 12)
        & (day >= 1)
        & (day <= following - first)
    )
    return first + day - 1, real
