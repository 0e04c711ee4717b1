"""The local hours of the week in which a campaign runs."""

import re
from functools import lru_cache

import numpy as np

from autobid.core.base.arrays import Bools
from autobid.errors import InputError

QUARTERS_A_DAY = 96
QUARTERS_A_WEEK = 7 * QUARTERS_A_DAY
MAX_SCHEDULE_CHARACTERS = 10_000

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAY_GROUPS = {"daily": range(7), "weekdays": range(5), "weekends": range(5, 7)}
_CLOCK = r"(\d{1,2})(?::(\d\d)(?::00)?)?(am|pm)?"
_HOURS = re.compile(f"{_CLOCK}-{_CLOCK}", re.ASCII)
_EXAMPLE = "Write it like '12:00-24:00' or 'Mon-Fri 09:00-17:00; Sat 10-14'."


@lru_cache(maxsize=4096)
def parse_schedule(text: str) -> Bools:
    """Whether the campaign runs in each quarter hour of the week, from Monday 00:00. Read-only.

    Hours without days hold for every day, and days without hours for the whole day. A range that ends
    before it starts runs overnight, into the next day.
    """
    if len(text) > MAX_SCHEDULE_CHARACTERS:
        raise InputError(
            f"a schedule can have at most {MAX_SCHEDULE_CHARACTERS:,} characters."
        )
    week = np.zeros(QUARTERS_A_WEEK, np.bool_)
    for rule in re.split(r"[;\n]", text.lower()):
        for days, hours in _clauses(rule):
            for first, last in hours or [(0, QUARTERS_A_DAY)]:
                for day in days or range(7):
                    week[
                        (day * QUARTERS_A_DAY + np.arange(first, last))
                        % QUARTERS_A_WEEK
                    ] = True
    if not week.any():
        raise InputError(f"the schedule has no hours. {_EXAMPLE}")
    week.flags.writeable = False
    return week


def _clauses(rule: str) -> list[tuple[set[int], list[tuple[int, int]]]]:
    """Each run of days, with the ranges of quarter hours that follow it."""
    joined = re.sub(r" ?(?:[-–—]|\bto\b) ?", "-", " ".join(rule.split()))
    clauses: list[tuple[set[int], list[tuple[int, int]]]] = []
    for word in re.sub(r" (?=[ap]m\b)", "", joined).replace(",", " ").split():
        if word[0].isdigit():
            clauses = clauses or [(set(), [])]
            clauses[-1][1].append(_hours(word))
            continue
        days = _days(word.removesuffix(":"))
        if clauses and not clauses[-1][0]:
            raise InputError(f"days go before their hours. {_EXAMPLE}")
        if not clauses or clauses[-1][1]:
            clauses.append((set(), []))
        clauses[-1][0].update(days)
    return clauses


def _days(word: str) -> list[int]:
    if word in _DAY_GROUPS:
        return list(_DAY_GROUPS[word])
    first, dash, last = word.partition("-")
    start = _day(first)
    length = (_day(last) - start) % 7 + 1 if dash else 1
    return [(start + step) % 7 for step in range(length)]


def _day(word: str) -> int:
    for number, name in enumerate(_DAYS):
        if len(word) >= 2 and name.startswith(word):
            return number
    raise InputError(f"{word[:40]!r} is not a day of the week. {_EXAMPLE}")


def _hours(word: str) -> tuple[int, int]:
    match = _HOURS.fullmatch(word)
    if not match or bool(match[3]) != bool(match[6]):
        raise InputError(f"{word[:40]!r} is not a range of hours. {_EXAMPLE}")
    first, last = _quarter(*match.groups()[:3]), _quarter(*match.groups()[3:])
    if first == last or first - last == QUARTERS_A_DAY:
        raise InputError(
            f"{word!r} starts when it ends. For a whole day, write 00:00-24:00."
        )
    first %= QUARTERS_A_DAY
    return first, last if last > first else last + QUARTERS_A_DAY


def _quarter(hour_text: str, minute_text: str | None, half: str | None) -> int:
    hour, minute = int(hour_text), int(minute_text or 0)
    if minute > 59 or hour * 60 + minute > 24 * 60 or (half and not 1 <= hour <= 12):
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
