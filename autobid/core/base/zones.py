"""Conversion between UTC and wall clocks, for arrays of instants in many IANA zones."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from autobid.core.base.arrays import Ints
from autobid.core.base.instants import QUARTER_HOUR_US, from_us, to_us

_MICROSECOND = timedelta(microseconds=1)
_FIRST_QUARTER = to_us(datetime(2, 1, 1, tzinfo=UTC)) // QUARTER_HOUR_US
_LAST_QUARTER = to_us(datetime(9998, 1, 1, tzinfo=UTC)) // QUARTER_HOUR_US


def to_local(utc_us: Ints, zone: Ints, names: Sequence[str]) -> Ints:
    """What the wall clock of `names[zone]` shows at each instant."""
    return utc_us + _offsets_us(utc_us, zone, names, datetime.astimezone)


def to_utc(local_us: Ints, zone: Ints, names: Sequence[str]) -> Ints:
    """When the wall clock first shows each time. A time that a clock change skips moves forward with it."""
    return local_us - _offsets_us(
        local_us, zone, names, lambda wall, info: wall.replace(tzinfo=info)
    )


def _offsets_us(
    instants_us: Ints,
    zone: Ints,
    names: Sequence[str],
    place: Callable[[datetime, ZoneInfo], datetime],
) -> Ints:
    # Clocks change only on quarter hours, so one look-up serves every instant in the same one.
    quarter = np.clip(instants_us // QUARTER_HOUR_US, _FIRST_QUARTER, _LAST_QUARTER)
    pairs, inverse = np.unique(quarter * len(names) + zone, return_inverse=True)
    offsets = [
        place(
            from_us(pair // len(names) * QUARTER_HOUR_US),
            ZoneInfo(names[pair % len(names)]),
        ).utcoffset()
        for pair in pairs.tolist()
    ]
    return np.array(
        [(offset or timedelta()) // _MICROSECOND for offset in offsets], np.int64
    )[inverse]
