"""What each budget has spent, in integer micros and by event time.

    spent = charged + adjustment

`charged` sums the period's events. A balance from the billing system stands for all of them up to
its time, so the `adjustment` is that balance less the events that it stands for.
"""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from autobid.core.base.arrays import ALL, Bools, Ints, Keys, Rows
from autobid.core.base.columns import Columns, column
from autobid.core.base.instants import DAY_US, LONG_AGO_US
from autobid.core.base.keys import KeyIndex, stable_hash
from autobid.core.base.resharding import Share, by_key, per_budget
from autobid.core.base.stored import stored
from autobid.core.budgets.calendar import Span
from autobid.core.budgets.charges import (
    Charges,
    add_micros,
    amounts_between,
    attribute,
    carried_micros,
)
from autobid.core.budgets.periods import CurrentPeriods

_BALANCES = {"key": pl.UInt64, "as_of_us": pl.Int64, "spent_micros": pl.Int64}
# Pages of like size merge, so that there are few. One is forgotten whole, so it spans a day.
_LIKE_SIZE_RATIO = 2
_MAX_PAGE_SPAN_US = DAY_US


@dataclass
class ChargePage:
    """Charges that never change once written, so a checkpoint stores each page only once."""

    charges: Charges = stored("charges")
    first_booked_us: int = stored("first_booked_us")
    last_booked_us: int = stored("last_booked_us")


@dataclass
class PeriodSpend(Columns):
    charged_micros: Ints = column(0, stored="charged_micros")
    """This period's events, net of refunds."""
    today_micros: Ints = column(0, stored="today_micros")
    forgotten_micros: Ints = column(0, stored="forgotten_micros")
    """The part of `charged_micros` whose pages are gone, in a very long period."""
    as_of_us: Ints = column(LONG_AGO_US, stored="as_of_us")
    """A balance stands for all events of this period up to here."""
    adjustment_micros: Ints = column(0, stored="adjustment_micros")


@dataclass
class PreviousPeriods(Columns):
    """Kept for late charges, which also change what is carried over."""

    start_us: Ints = column(LONG_AGO_US, stored="start_us")
    end_us: Ints = column(LONG_AGO_US, stored="end_us")
    budget_micros: Ints = column(0, stored="budget_micros")
    spent_micros: Ints = column(0, stored="spent_micros")
    as_of_us: Ints = column(LONG_AGO_US, stored="as_of_us")
    unposted_micros: Ints = column(0, stored="unposted_micros")
    """Adjustments that the history has not been told of."""


def _own_pages(shards: list[list[ChargePage]], share: Share) -> list[ChargePage]:
    pages = []
    for of_shard in shards:
        for page in of_shard:
            charges = page.charges.take(share.owns(page.charges.budget))
            if len(charges):
                pages.append(replace(page, charges=charges))
    return sorted(pages, key=lambda page: page.last_booked_us)


@dataclass
class Ledger:
    """Running totals, and the recent charges from which an edit recounts them."""

    spend: PeriodSpend = stored("spend", factory=PeriodSpend, reshard=per_budget)
    previous: PreviousPeriods = stored(
        "previous", factory=PreviousPeriods, reshard=per_budget
    )
    pages: list[ChargePage] = stored("pages", factory=list, reshard=_own_pages)
    balances: pl.DataFrame = stored(
        "balances", factory=pl.Schema(_BALANCES).to_frame, reshard=by_key("key")
    )

    def spent_micros(self, rows: Rows = ALL) -> Ints:
        return self.spend.charged_micros[rows] + self.spend.adjustment_micros[rows]

    def budget_micros(self, current: CurrentPeriods, rows: Rows = ALL) -> Ints:
        """With the carry-over, which a late charge of the period before still lowers."""
        budget_micros = current.budget_micros[rows]
        carries = current.carry_over[rows]
        if not carries.any():
            return budget_micros
        previous = self.previous.take(rows)
        follows: Bools = previous.end_us == current.start_us[rows]
        unspent_micros = carried_micros(previous.budget_micros, previous.spent_micros)
        return budget_micros + unspent_micros * (carries & follows)

    def book(
        self, charges: Charges, rows: Ints, current: CurrentPeriods, now_us: int
    ) -> None:
        """Count new charges, the i-th of which belongs to `rows[i]`."""
        if not len(charges):
            return
        self._add_to_current(charges, rows, current)
        self._add_to_previous(charges, rows)
        self._add_page(ChargePage(charges, now_us, now_us))

    def close(
        self, rows: Ints, closed: Span, budget_micros: Ints, unposted_micros: Ints
    ) -> None:
        """Start these budgets on a new period."""
        spend = self.spend
        ended = PreviousPeriods(
            start_us=closed.start_us,
            end_us=closed.end_us,
            budget_micros=budget_micros,
            spent_micros=self.spent_micros(rows),
            as_of_us=spend.as_of_us[rows],
            unposted_micros=unposted_micros,
        )
        self.previous.put(rows, ended)
        spend.charged_micros[rows] = 0
        spend.forgotten_micros[rows] = 0
        spend.adjustment_micros[rows] = 0
        spend.as_of_us[rows] = LONG_AGO_US

    def forfeit_carry_over(self, rows: Ints) -> None:
        """What the period before left is unknown, so it is taken to be nothing."""
        self.previous.spent_micros[rows] += self.previous.budget_micros[rows]

    def recount(self, rows: Ints, keys: Keys, current: CurrentPeriods) -> None:
        """Add these budgets up again, after an edit moved their period or brought a balance."""
        if not rows.size:
            return
        spend = self.spend
        spend.charged_micros[rows] = spend.forgotten_micros[rows]
        spend.today_micros[rows] = 0
        spend.adjustment_micros[rows] = 0
        spend.as_of_us[rows] = LONG_AGO_US
        index = KeyIndex(keys[rows])
        at = index.rows(self.balances["key"].to_numpy())
        self._apply_balances(self.balances.filter(at >= 0), rows[at[at >= 0]], current)
        for page in self.pages:
            at = index.rows(page.charges.budget)
            self._add_to_current(page.charges.take(at >= 0), rows[at[at >= 0]], current)

    def set_balances(self, balances: pl.DataFrame) -> pl.DataFrame:
        """Keep each budget's latest balance. Returns those that are news, with their `key`."""
        same = list(_BALANCES)
        keyed = balances.with_columns(key=stable_hash(balances["campaign_id"]))
        news = keyed.join(self.balances, on=same, how="anti", maintain_order="left")
        both = pl.concat([self.balances, news.select(same)])
        in_order = both.sort("as_of_us", maintain_order=True)
        self.balances = in_order.unique("key", keep="last", maintain_order=True)
        return news.join(self.balances, on=same, how="semi", maintain_order="left")

    def forget(self, before_us: int, index: KeyIndex, current: CurrentPeriods) -> None:
        """Drop old pages, but keep their sum for the periods that are still running."""
        while self.pages and self.pages[0].last_booked_us < before_us:
            charges = self.pages.pop(0).charges
            rows = index.rows(charges.budget)
            counted = attribute(charges, rows, current, self.spend.as_of_us)
            add_micros(self.spend.forgotten_micros, rows, counted.period_micros)

    def _apply_balances(
        self, balances: pl.DataFrame, rows: Ints, current: CurrentPeriods
    ) -> None:
        as_of_us = balances["as_of_us"].to_numpy()
        spent_micros = balances["spent_micros"].to_numpy()
        applies = balance_applies(as_of_us, spent_micros, current.start_us[rows])
        applies &= as_of_us <= current.rolls_us[rows]
        rows = rows[applies]
        # A zero as of the start stands for no event, not even one at that instant.
        as_of_us = as_of_us[applies]
        at_start = as_of_us == current.start_us[rows]
        self.spend.as_of_us[rows] = np.where(at_start, as_of_us - 1, as_of_us)
        forgotten_micros = self.spend.forgotten_micros[rows]
        self.spend.adjustment_micros[rows] = spent_micros[applies] - forgotten_micros

    def _add_to_current(
        self, charges: Charges, rows: Ints, current: CurrentPeriods
    ) -> None:
        spend = self.spend
        counted = attribute(charges, rows, current, spend.as_of_us)
        add_micros(spend.charged_micros, rows, counted.period_micros)
        add_micros(spend.adjustment_micros, rows, -counted.stated_micros)
        add_micros(spend.today_micros, rows, counted.today_micros)

    def _add_to_previous(self, charges: Charges, rows: Ints) -> None:
        previous = self.previous
        late_micros = amounts_between(
            charges, previous.start_us[rows], previous.end_us[rows]
        )
        is_stated = charges.time_us <= previous.as_of_us[rows]
        add_micros(previous.spent_micros, rows, late_micros * ~is_stated)
        add_micros(previous.unposted_micros, rows, -late_micros * is_stated)

    def _add_page(self, page: ChargePage) -> None:
        while self.pages and _worth_merging(self.pages[-1], page):
            older = self.pages.pop()
            charges = Charges.concat([older.charges, page.charges])
            page = ChargePage(charges, older.first_booked_us, page.last_booked_us)
        self.pages.append(page)


def _worth_merging(older: ChargePage, newer: ChargePage) -> bool:
    like_size = len(older.charges) <= _LIKE_SIZE_RATIO * len(newer.charges)
    span_us = newer.last_booked_us - older.first_booked_us
    return like_size and span_us <= _MAX_PAGE_SPAN_US


def balance_applies(as_of_us: Ints, spent_micros: Ints, start_us: Ints) -> Bools:
    """A figure as of the very start of a period is the total of the one before, unless zero."""
    return np.where(spent_micros == 0, as_of_us >= start_us, as_of_us > start_us)
