"""Noticing that an ad server goes on charging a campaign that has been stopped."""

from dataclasses import dataclass

import numpy as np

from autobid.core.base.arrays import Bools, Ints
from autobid.core.base.columns import Columns, column
from autobid.core.base.instants import HOUR_US, LONG_AGO_US, MINUTE_US, NEVER_US
from autobid.core.budgets.charges import Charges

_GRACE_US = 15 * MINUTE_US  # people click on a page for a while after it was served
_ALERT_US = HOUR_US  # long enough for someone to see it


@dataclass
class Overruns(Columns):
    stopped_us: Ints = column(NEVER_US, stored="stopped_us")
    """Since when a live campaign has bid zero."""
    overrun_us: Ints = column(LONG_AGO_US, stored="overrun_us")
    """When spend was last seen well after that."""

    def note_charges(self, charges: Charges, rows: Ints, now_us: int) -> None:
        """The i-th charge is of the campaign in `rows[i]`."""
        after_stop = charges.time_us > self.stopped_us[rows] + _GRACE_US
        self.overrun_us[rows[after_stop & (charges.amount_micros > 0)]] = now_us

    def note_stops(self, stopped: Bools, now_us: int) -> None:
        since_us = np.minimum(self.stopped_us, now_us)
        self.stopped_us = np.where(stopped, since_us, NEVER_US)

    def note_starts(self, rows: Ints) -> None:
        self.stopped_us[rows] = NEVER_US

    def recent(self, now_us: int) -> Bools:
        return self.overrun_us > now_us - _ALERT_US
