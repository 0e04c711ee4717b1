"""Billed events that came without a cost. An estimate counts against budgets, but in no bill."""

from dataclasses import dataclass

import numpy as np

from autobid.core.base.arrays import Ints, Keys
from autobid.core.base.columns import Columns, column
from autobid.core.base.keys import KeyIndex
from autobid.core.base.resharding import by_key, per_budget
from autobid.core.base.stored import stored
from autobid.core.budgets.charges import OpenCharges, add_micros, attribute
from autobid.core.budgets.periods import CurrentPeriods
from autobid.core.events.batch import Events, Pricing


@dataclass
class EstimatedSpend(Columns):
    period_micros: Ints = column(0, stored="period_micros")
    today_micros: Ints = column(0, stored="today_micros")


@dataclass
class Estimates:
    charges: OpenCharges = stored(
        "charges", factory=OpenCharges, reshard=by_key("budget")
    )
    spend: EstimatedSpend = stored("spend", factory=EstimatedSpend, reshard=per_budget)

    def take_news(self, events: Events, budgets: Keys, now_us: int) -> None:
        """Add the estimates among these events, and drop those that they price."""
        if not (events.pricing >= np.uint8(Pricing.ESTIMATED)).any():
            return
        estimated = events.take(events.is_estimated)
        new = OpenCharges(
            budget=budgets[events.is_estimated],
            time_us=estimated.time_us,
            counts_at_us=estimated.time_us,
            amount_micros=estimated.cost_micros,
            key=estimated.key,
            booked_us=np.full(len(estimated), now_us),
        )
        both = OpenCharges.concat([self.charges, new])
        priced_keys = events.key[events.pricing == Pricing.REPLACING]
        self.charges = both.take(~np.isin(both.key, priced_keys))

    def recount(self, index: KeyIndex, current: CurrentPeriods, as_of_us: Ints) -> None:
        """One that a balance stands for is dropped."""
        self.spend.period_micros.fill(0)
        self.spend.today_micros.fill(0)
        if not len(self.charges):
            return
        rows = index.rows(self.charges.budget)
        counted = attribute(self.charges, rows, current, as_of_us)
        unstated_micros = counted.period_micros - counted.stated_micros
        add_micros(self.spend.period_micros, rows, unstated_micros)
        add_micros(self.spend.today_micros, rows, counted.today_micros)
        is_moot = (counted.stated_micros > 0) & (counted.today_micros == 0)
        self.charges = self.charges.take(~is_moot)

    def forget(self, before_us: int, index: KeyIndex, kept_from_us: Ints) -> None:
        """Drop those that can no longer be priced, and that no budget depends on."""
        charges = self.charges
        matters = charges.time_us >= kept_from_us[index.rows(charges.budget)]
        self.charges = charges.take(matters | (charges.time_us >= before_us))
