"""Time as microseconds since 1970. Light enough for commands that must not load numpy."""

from datetime import UTC, datetime, timedelta

# Instants are microseconds since 1970 in UTC. A "local" instant is the same count on a wall clock.
SECOND_US = 1_000_000
MINUTE_US = 60 * SECOND_US
QUARTER_HOUR_US = 15 * MINUTE_US
HOUR_US = 60 * MINUTE_US
DAY_US = 24 * HOUR_US
WEEK_US = 7 * DAY_US

# Far enough for any comparison, and near enough that a difference of the two cannot overflow.
NEVER_US = 2**61
LONG_AGO_US = -(2**61)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def to_us(instant: datetime) -> int:
    return (instant - _EPOCH) // _MICROSECOND


def from_us(instant_us: int) -> datetime:
    return _EPOCH + instant_us * _MICROSECOND
