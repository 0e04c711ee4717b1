"""The local hours of the week in which a campaign runs."""

import re
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from autobid.core.base.arrays import Bools
from autobid.errors import InputError

QUARTERS_A_DAY = 96
QUARTERS_A_WEEK = 7 * QUARTERS_A_DAY
MAX_SCHEDULE_CHARACTERS = 10_000  # more than every quarter hour written out

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAY_GROUPS = {"daily": range(7), "weekdays": range(5), "weekends": range(5, 7)}
_SHORTEST_DAY_NAME = 2  # "T" and "S" are ambiguous
_CLOCK = r"(\d{1,2})(?::(\d\d)(?::00)?)?(am|pm)?"
_HOURS = re.compile(f"{_CLOCK}-{_CLOCK}", re.ASCII)
_EXAMPLE = "Write it like '12:00-24:00' or 'Mon-Fri 09:00-17:00; Sat 10-14'."
_QUOTED_CHARACTERS = 40
_CACHED_SCHEDULES = 4096  # a fleet has few distinct ones


@dataclass
class _Clause:
    """A run of days, with the ranges of quarter hours that follow it."""

    days: set[int] = field(default_factory=set)
    hours: list[range] = field(default_factory=list)


@lru_cache(maxsize=_CACHED_SCHEDULES)
def parse_schedule(text: str) -> Bools:
    """Whether the campaign runs in each quarter hour of the week, from Monday. Read-only.

    Hours without days hold for every day, and days without hours for the whole day. A range that
    ends before it starts runs overnight, into the next day.
    """
    if len(text) > MAX_SCHEDULE_CHARACTERS:
        raise InputError(
            f"a schedule can have at most {MAX_SCHEDULE_CHARACTERS:,} characters."
        )
    week = np.zeros(QUARTERS_A_WEEK, np.bool_)
    for rule in re.split(r"[;\n]", text.lower()):
        for clause in _clauses(rule):
            _open_hours(week, clause)
    if not week.any():
        raise InputError(f"the schedule has no hours. {_EXAMPLE}")
    week.flags.writeable = False
    return week


def _open_hours(week: Bools, clause: _Clause) -> None:
    for hours in clause.hours or [range(QUARTERS_A_DAY)]:
        for day in clause.days or _DAY_GROUPS["daily"]:
            quarters = day * QUARTERS_A_DAY + np.array(hours)
            week[quarters % QUARTERS_A_WEEK] = True


def _clauses(rule: str) -> list[_Clause]:
    clauses: list[_Clause] = []
    for word in _words(rule):
        if word[0].isdigit():
            clauses = clauses or [_Clause()]
            clauses[-1].hours.append(_hours(word))
            continue
        days = _days(word.removesuffix(":"))
        if clauses and not clauses[-1].days:
            raise InputError(f"days go before their hours. {_EXAMPLE}")
        if not clauses or clauses[-1].hours:
            clauses.append(_Clause())
        clauses[-1].days.update(days)
    return clauses


def _words(rule: str) -> list[str]:
    """Each range as one word, however it was spaced."""
    text = " ".join(rule.split())
    text = re.sub(r" ?(?:[-–—]|\bto\b) ?", "-", text)
    text = re.sub(r" (?=[ap]m\b)", "", text)
    return text.replace(",", " ").split()


def _days(word: str) -> list[int]:
    if word in _DAY_GROUPS:
        return list(_DAY_GROUPS[word])
    first, dash, last = word.partition("-")
    start = _day(first)
    length = (_day(last) - start) % 7 + 1 if dash else 1
    return [(start + step) % 7 for step in range(length)]


def _day(word: str) -> int:
    for number, name in enumerate(_DAYS):
        if len(word) >= _SHORTEST_DAY_NAME and name.startswith(word):
            return number
    quoted = word[:_QUOTED_CHARACTERS]
    raise InputError(f"{quoted!r} is not a day of the week. {_EXAMPLE}")


def _hours(word: str) -> range:
    match = _HOURS.fullmatch(word)
    if not match or bool(match[3]) != bool(match[6]):
        quoted = word[:_QUOTED_CHARACTERS]
        raise InputError(f"{quoted!r} is not a range of hours. {_EXAMPLE}")
    first = _quarter(match[1], match[2], match[3])
    last = _quarter(match[4], match[5], match[6])
    if first - last in (0, QUARTERS_A_DAY):
        raise InputError(
            f"{word!r} starts when it ends. For a whole day, write 00:00-24:00."
        )
    first %= QUARTERS_A_DAY
    overnight = last <= first
    return range(first, last + QUARTERS_A_DAY * overnight)


def _quarter(hour_text: str, minute_text: str | None, half: str | None) -> int:
    hour = int(hour_text)
    minute = int(minute_text or 0)
    valid_hour = 1 <= hour <= 12 if half else (hour, minute) <= (24, 0)
    if minute > 59 or not valid_hour:
        raise InputError(
            f"{hour}:{minute:02}{half or ''} is not a time of day. {_EXAMPLE}"
        )
    if half:
        hour = hour % 12 + (12 if half == "pm" else 0)
    if (hour, minute) == (23, 59):
        return QUARTERS_A_DAY
    if minute % 15:
        raise InputError(
            f"{hour}:{minute:02} is not on a quarter hour. Use :00, :15, :30 or :45."
        )
    return hour * 4 + minute // 15
