"""Figures as people read them, and times as people type them. Light to import."""

import re
from datetime import UTC, datetime, timedelta

from autobid.errors import InputError

NOTHING = "–"

_AGO = re.compile(r"(\d{1,5})\s*([smhd])(?: ago)?")
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


def parse_time(text: str, now: datetime) -> datetime:
    """ISO 8601, in UTC unless it has an offset, or a time ago such as `90m`."""
    if ago := _AGO.fullmatch(text.strip()):
        return now - timedelta(seconds=int(ago[1]) * _UNIT_SECONDS[ago[2]])
    try:
        moment = datetime.fromisoformat(text.strip())
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise InputError(
            f"{text!r} is not a time. Write 2027-03-15T14:00Z, or how long ago: 90m, 6h, 2d."
        ) from None


def money(micros: int | None, currency: str = "") -> str:
    return NOTHING if micros is None else f"{micros / 1e6:,.2f} {currency}".strip()


def bid(micros: int | None, currency: str = "") -> str:
    """Bids are not rounded to cents, so a small one keeps all its digits."""
    if micros is None:
        return NOTHING
    return f"{micros / 1e6:,.{6 if 0 < micros < 10_000 else 4}f} {currency}".strip()


def share(value: float | None, *, signed: bool = False) -> str:
    return NOTHING if value is None else f"{value:{'+' if signed else ''}z.1%}"


def when(moment: datetime | None) -> str:
    return NOTHING if moment is None else f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S}Z"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return NOTHING
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60), ("s", 1)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds * 1000:.0f} ms"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
