"""Conversion between UTC and wall clocks, for arrays of instants in many IANA zones."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from autobid.core.base.arrays import Ints
from autobid.core.base.instants import QUARTER_HOUR_US, from_us, to_us

_MICROSECOND = timedelta(microseconds=1)
# Within these, a datetime can be moved to any zone.
_FIRST_QUARTER = to_us(datetime(2, 1, 1, tzinfo=UTC)) // QUARTER_HOUR_US
_LAST_QUARTER = to_us(datetime(9998, 1, 1, tzinfo=UTC)) // QUARTER_HOUR_US

_Place = Callable[[datetime, ZoneInfo], datetime]


def to_local(utc_us: Ints, zone: Ints, names: Sequence[str]) -> Ints:
    """What the wall clock of `names[zone]` shows at each instant."""
    return utc_us + _offsets_us(utc_us, zone, names, datetime.astimezone)


def to_utc(local_us: Ints, zone: Ints, names: Sequence[str]) -> Ints:
    """When the wall clock first shows each time. A skipped time moves on with the clock."""
    return local_us - _offsets_us(local_us, zone, names, _as_wall_clock)


def _as_wall_clock(wall: datetime, zone: ZoneInfo) -> datetime:
    return wall.replace(tzinfo=zone)


def _offsets_us(
    instants_us: Ints, zone: Ints, names: Sequence[str], place: _Place
) -> Ints:
    # Clocks change only on quarter hours, so one look-up serves every instant in the same one.
    quarters = np.clip(instants_us // QUARTER_HOUR_US, _FIRST_QUARTER, _LAST_QUARTER)
    pairs, inverse = np.unique(quarters * len(names) + zone, return_inverse=True)
    offsets_us = []
    for pair in pairs.tolist():
        quarter, code = divmod(pair, len(names))
        moment = place(from_us(quarter * QUARTER_HOUR_US), ZoneInfo(names[code]))
        offset = moment.utcoffset() or timedelta()
        offsets_us.append(offset // _MICROSECOND)
    return np.array(offsets_us, np.int64)[inverse]
