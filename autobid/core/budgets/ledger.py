"""What each campaign has spent, in integer micros and by event time."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from autobid.core.base.arrays import Bools, Ints, Keys
from autobid.core.base.columns import Columns, column
from autobid.core.base.instants import DAY_US, LONG_AGO_US
from autobid.core.base.keys import KeyIndex, stable_hash
from autobid.core.budgets.calendar import Span
from autobid.core.budgets.periods import Current
from autobid.core.events.batch import Events, EventType

_BALANCES = {"key": pl.UInt64, "as_of_us": pl.Int64, "spent_micros": pl.Int64}
_MOST_MICROS = (
    2**61
)  # above every budget, and three such totals still add up within 64 bits


@dataclass
class Charges(Columns):
    campaign: Keys = column(0, np.uint64, stored="campaign")
    time_us: Ints = column(0, stored="time_us")
    counts_at_us: Ints = column(0, stored="counts_at_us")
    """The instant that picks the period: for a refund, when the charge was made."""
    amount_micros: Ints = column(0, stored="amount_micros")
    """Negative for a refund."""


def charges_in(events: Events) -> Charges:
    rows = np.flatnonzero(events.cost_micros != 0)
    time_us, cost_micros = events.time_us[rows], events.cost_micros[rows]
    refund = events.type[rows] == EventType.REFUND
    return Charges(
        events.campaign[rows],
        time_us,
        np.where(refund, np.minimum(events.charged_at_us[rows], time_us), time_us),
        np.where(refund, -cost_micros, cost_micros),
    )


def add_micros(totals: Ints, rows: Ints, amounts: Ints) -> None:
    """Add in place. A total that wrapped round would be negative, and its campaign would serve again."""
    if (
        np.abs(amounts).sum(dtype=np.float64) + np.abs(totals[rows]).max(initial=0)
        < _MOST_MICROS
    ):
        np.add.at(totals, rows, amounts)
        return
    exact = totals.astype(object)
    np.add.at(exact, rows, amounts.astype(object))
    totals[:] = exact.clip(-_MOST_MICROS, _MOST_MICROS)


@dataclass
class Page:
    """Charges that never change once written, so a checkpoint stores each page only once."""

    charges: Charges
    first_booked_us: int
    last_booked_us: int


@dataclass
class Totals(Columns):
    charged_micros: Ints = column(0, stored="charged_micros")
    """This period's events, net of refunds."""
    today_micros: Ints = column(0, stored="today_micros")
    forgotten_micros: Ints = column(0, stored="forgotten_micros")
    """The part of `charged_micros` whose pages are gone, in a period longer than the ledger's memory."""
    as_of_us: Ints = column(LONG_AGO_US, stored="as_of_us")
    """The billing system's figure stands for all events of this period up to here."""
    adjustment_micros: Ints = column(0, stored="adjustment_micros")
    """That figure, less the events that it stands for."""
    posted_adjustment_micros: Ints = column(0, stored="posted_adjustment_micros")
    posted_as_of_us: Ints = column(LONG_AGO_US, stored="posted_as_of_us")
    posted_budget_micros: Ints = column(0, stored="posted_budget_micros")
    moved_from_us: Ints = column(LONG_AGO_US, stored="moved_from_us")
    moved_to_us: Ints = column(LONG_AGO_US, stored="moved_to_us")
    """An edit has moved the period's start like this, and the postings have not said so yet."""
    previous_start_us: Ints = column(LONG_AGO_US, stored="previous_start_us")
    previous_end_us: Ints = column(LONG_AGO_US, stored="previous_end_us")
    previous_budget_micros: Ints = column(0, stored="previous_budget_micros")
    previous_spent_micros: Ints = column(0, stored="previous_spent_micros")
    previous_as_of_us: Ints = column(LONG_AGO_US, stored="previous_as_of_us")
    previous_unposted_micros: Ints = column(0, stored="previous_unposted_micros")
    """Adjustments to the previous period that are not in the postings yet."""


@dataclass
class Ledger:
    """Running totals, and the recent charges from which an edit recounts them."""

    totals: Totals = field(default_factory=Totals)
    pages: list[Page] = field(default_factory=list)
    balances: pl.DataFrame = field(
        default_factory=lambda: pl.DataFrame(schema=_BALANCES)
    )

    def spent_micros(self, rows: Ints | slice = slice(None)) -> Ints:
        return self.totals.charged_micros[rows] + self.totals.adjustment_micros[rows]

    def budget_micros(self, current: Current, rows: Ints | slice = slice(None)) -> Ints:
        """With the carry-over, which a late charge of the period before still lowers."""
        totals, budget_micros, carries = (
            self.totals,
            current.budget_micros[rows],
            current.carry_over[rows],
        )
        if not carries.any():
            return budget_micros
        unspent = np.maximum(
            totals.previous_budget_micros[rows] - totals.previous_spent_micros[rows], 0
        )
        follows = totals.previous_end_us[rows] == current.start_us[rows]
        return np.where(carries & follows, budget_micros + unspent, budget_micros)

    def book(self, charges: Charges, rows: Ints, current: Current, now_us: int) -> None:
        self._add_up(charges, rows, current)
        totals, at_us = self.totals, charges.counts_at_us
        late = (at_us >= totals.previous_start_us[rows]) & (
            at_us < totals.previous_end_us[rows]
        )
        if late.any():
            stated = charges.time_us <= totals.previous_as_of_us[rows]
            add_micros(
                totals.previous_spent_micros,
                rows,
                charges.amount_micros * (late & ~stated),
            )
            add_micros(
                totals.previous_unposted_micros,
                rows,
                -charges.amount_micros * (late & stated),
            )
        if len(charges):
            self._add_page(Page(charges, now_us, now_us))

    def _add_page(self, page: Page) -> None:
        while self.pages:
            last = self.pages[-1]
            if (
                len(last.charges) > 2 * len(page.charges)
                or page.last_booked_us - last.first_booked_us > DAY_US
            ):
                break
            self.pages.pop()
            page = Page(
                Charges.concat([last.charges, page.charges]),
                last.first_booked_us,
                page.last_booked_us,
            )
        self.pages.append(page)

    def close(self, rows: Ints, closed: Span, budget_micros: Ints) -> None:
        """Start these campaigns on a new period."""
        totals = self.totals
        totals.previous_start_us[rows], totals.previous_end_us[rows] = (
            closed.start_us,
            closed.end_us,
        )
        totals.previous_budget_micros[rows] = budget_micros
        totals.previous_spent_micros[rows] = self.spent_micros(rows)
        totals.previous_as_of_us[rows] = totals.as_of_us[rows]
        totals.previous_unposted_micros[rows] = (
            totals.adjustment_micros[rows] - totals.posted_adjustment_micros[rows]
        )
        totals.charged_micros[rows] = totals.forgotten_micros[
            rows
        ] = totals.adjustment_micros[rows] = 0
        totals.posted_adjustment_micros[rows] = 0
        totals.as_of_us[rows] = totals.posted_as_of_us[rows] = LONG_AGO_US

    def note_move(self, rows: Ints, from_us: Ints, to_us: Ints) -> None:
        """These periods start elsewhere now, and have been recounted. The books must follow."""
        totals = self.totals
        earlier_us = totals.moved_from_us[rows]
        totals.moved_from_us[rows] = np.where(
            earlier_us > LONG_AGO_US, earlier_us, from_us
        )
        totals.moved_to_us[rows] = to_us
        totals.posted_adjustment_micros[rows] = totals.adjustment_micros[rows]

    def forfeit_carry_over(self, rows: Ints) -> None:
        """What the period before left is unknown for these campaigns, so it is taken to be nothing."""
        totals = self.totals
        totals.previous_spent_micros[rows] += totals.previous_budget_micros[rows]

    def recount(self, rows: Ints, keys: Keys, current: Current) -> None:
        """Add these campaigns' totals up again, after an edit moved their period or brought a balance."""
        totals, index = self.totals, KeyIndex(keys[rows])
        totals.charged_micros[rows] = totals.forgotten_micros[rows]
        totals.today_micros[rows] = totals.adjustment_micros[rows] = 0
        totals.as_of_us[rows] = LONG_AGO_US
        at = index.rows(self.balances["key"].to_numpy())
        stated, owner = self.balances.filter(at >= 0), rows[at[at >= 0]]
        as_of_us, spent_micros = (
            stated["as_of_us"].to_numpy(),
            stated["spent_micros"].to_numpy(),
        )
        applies = balance_applies(as_of_us, spent_micros, current.start_us[owner]) & (
            as_of_us <= current.rolls_us[owner]
        )
        owner = owner[applies]
        # A zero as of the start stands for no event, not even one at that instant.
        totals.as_of_us[owner] = as_of_us[applies] - (
            as_of_us[applies] == current.start_us[owner]
        )
        totals.adjustment_micros[owner] = (
            spent_micros[applies] - totals.forgotten_micros[owner]
        )
        for page in self.pages:
            at = index.rows(page.charges.campaign)
            self._add_up(page.charges.take(at >= 0), rows[at[at >= 0]], current)

    def _add_up(self, charges: Charges, rows: Ints, current: Current) -> None:
        totals, at_us = self.totals, charges.counts_at_us
        in_period = charges.amount_micros * (at_us >= current.start_us[rows])
        add_micros(totals.charged_micros, rows, in_period)
        add_micros(
            totals.adjustment_micros,
            rows,
            -in_period * (charges.time_us <= totals.as_of_us[rows]),
        )
        add_micros(
            totals.today_micros,
            rows,
            charges.amount_micros * (at_us >= current.day_start_us[rows]),
        )

    def set_balances(self, balances: pl.DataFrame) -> pl.DataFrame:
        """Keep each campaign's latest balance. Returns those that are news, with their `key`."""
        keyed = balances.with_columns(key=stable_hash(balances["campaign_id"]))
        news = keyed.join(
            self.balances, on=list(_BALANCES), how="anti", maintain_order="left"
        )
        both = pl.concat([self.balances, news.select(*_BALANCES)]).sort(
            "as_of_us", maintain_order=True
        )
        self.balances = both.unique("key", keep="last", maintain_order=True)
        return news.join(
            self.balances, on=list(_BALANCES), how="semi", maintain_order="left"
        )

    def forget(self, before_us: int, index: KeyIndex, current: Current) -> None:
        while self.pages and self.pages[0].last_booked_us < before_us:
            charges = self.pages.pop(0).charges
            rows = index.rows(charges.campaign)
            in_period = charges.counts_at_us >= current.start_us[rows]
            add_micros(
                self.totals.forgotten_micros, rows, charges.amount_micros * in_period
            )


def balance_applies(as_of_us: Ints, spent_micros: Ints, start_us: Ints) -> Bools:
    """A figure as of the very start of a period is the total of the one before, unless it is zero."""
    return np.where(spent_micros == 0, as_of_us >= start_us, as_of_us > start_us)
