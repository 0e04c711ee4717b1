"""Datetimes as microseconds since 1970, and back. Light enough for commands that must not load numpy."""

from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def to_us(instant: datetime) -> int:
    return (instant - _EPOCH) // _MICROSECOND


def from_us(instant_us: int) -> datetime:
    return _EPOCH + instant_us * _MICROSECOND
