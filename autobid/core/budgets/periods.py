"""Each campaign's current period, local day and budget, kept up through edits and rollovers."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from autobid.core.base.arrays import Bools, Codes, Ints, Keys
from autobid.core.base.columns import Columns, column
from autobid.core.base.instants import HOUR_US, LONG_AGO_US, NEVER_US
from autobid.core.base.keys import stable_hash
from autobid.core.base.zones import to_local
from autobid.core.budgets.calendar import Span, local_day, prorated_micros, whole_period
from autobid.core.campaigns.roster import Coded, PeriodKind, Roster

_BUDGETS = {
    "key": pl.UInt64,
    "from_us": pl.Int64,
    "to_us": pl.Int64,
    "budget_micros": pl.Int64,
    "carry_over": pl.Boolean,
}


@dataclass
class Current(Columns):
    start_us: Ints = column(LONG_AGO_US, stored="start_us")
    end_us: Ints = column(LONG_AGO_US, stored="end_us")
    budget_micros: Ints = column(0, stored="budget_micros")
    """Before any carry-over."""
    carry_over: Bools = column(False, stored="carry_over")
    day_start_us: Ints = column(LONG_AGO_US, stored="day_start_us")
    day_end_us: Ints = column(LONG_AGO_US, stored="day_end_us")
    local_start_us: Ints = column(0, stored="local_start_us")
    local_end_us: Ints = column(0, stored="local_end_us")
    kind: Codes = column(0, np.uint8, stored="kind")
    """The kind in force, which an edit changes only with the next period."""
    since_us: Ints = column(LONG_AGO_US, stored="since_us")
    """When the kind and zone in force took over from others."""
    rolls_us: Ints = column(LONG_AGO_US, stored="rolls_us")
    """When the next period begins, if there is one."""
    closed_until_us: Ints = column(LONG_AGO_US, stored="closed_until_us")
    """The ad server has stopped the campaign, because its next charge would not fit."""


@dataclass
class Periods:
    current: Current = field(default_factory=Current)
    explicit: pl.DataFrame = field(
        default_factory=lambda: pl.DataFrame(schema=_BUDGETS)
    )
    """The `budgets` table, whose periods override a campaign's own."""

    def set_explicit(self, budgets: pl.DataFrame) -> Keys:
        """Replace the periods of the campaigns in the table. Returns the keys of those that differ."""
        keyed = budgets.with_columns(key=stable_hash(budgets["campaign_id"])).select(
            *_BUDGETS
        )
        replaced = pl.col("key").is_in(keyed["key"].implode())
        both = pl.concat([self.explicit.filter(replaced), keyed])
        self.explicit = pl.concat([self.explicit.filter(~replaced), keyed])
        return both.unique(keep="none")["key"].to_numpy()

    def place(self, rows: Ints, now_us: int, roster: Roster, prorate: bool) -> None:
        """Find the period that holds `now_us`: the first before the start, the last after the end."""
        current, terms = self.current, roster.terms
        edited = (terms.kind[rows] != current.kind[rows]) | roster.zone_is_edited(rows)
        under_way = (current.start_us[rows] > LONG_AGO_US) & (
            current.start_us[rows] <= now_us
        )
        # A budget that came with another kind waits too: a month's budget must not be spent in a day.
        self._follow_terms(
            rows[edited & under_way & (terms.kind[rows] == current.kind[rows])],
            roster,
            prorate,
        )
        over = current.end_us[rows] <= now_us
        deferred = (
            edited & under_way & (~over | (terms.end_us[rows] <= current.end_us[rows]))
        )
        self._finish_as_begun(rows[deferred], roster)

        succeeding = rows[edited & under_way & ~deferred]
        current.since_us[succeeding] = current.end_us[succeeding]
        roster.adopt_zones(rows[edited & ~deferred])
        rows = rows[~deferred]
        current.kind[rows] = terms.kind[rows]
        span, current.budget_micros[rows], current.carry_over[rows] = self.locate(
            rows, np.full(len(rows), now_us), roster, prorate
        )
        self._set_span(rows, span, roster)

    def _follow_terms(self, rows: Ints, roster: Roster, prorate: bool) -> None:
        """While a new zone waits, the period keeps its start but takes the edited budget and end."""
        current, last_us = self.current, roster.terms.end_us[rows]
        middle_us = current.start_us[rows] // 2 + current.end_us[rows] // 2
        span, current.budget_micros[rows], _ = self.locate(
            rows, middle_us, roster, prorate
        )
        # The new zone moves the campaign's end too, and those few hours must not get a budget of their own.
        end_us = np.where(
            last_us - span.end_us <= _sliver_us(current.kind[rows]),
            last_us,
            span.end_us,
        )
        same = (span.start_us < current.end_us[rows]) & (
            end_us > current.start_us[rows]
        )
        current.end_us[rows[same]] = end_us[same]

    def _finish_as_begun(self, rows: Ints, roster: Roster) -> None:
        current, terms = self.current, roster.terms
        end_us = np.clip(
            terms.end_us[rows], current.start_us[rows] + 1, current.end_us[rows]
        )
        self._set_span(rows, Span(current.start_us[rows], end_us), roster)

    def _set_span(self, rows: Ints, span: Span, roster: Roster) -> None:
        current, zone = self.current, roster.zone
        current.start_us[rows], current.end_us[rows] = span.start_us, span.end_us
        current.rolls_us[rows] = np.where(
            span.end_us < roster.terms.end_us[rows], span.end_us, NEVER_US
        )
        current.local_start_us[rows] = to_local(
            span.start_us, zone.code[rows], zone.names
        )
        current.local_end_us[rows] = to_local(span.end_us, zone.code[rows], zone.names)

    def place_days(self, rows: Ints, now_us: int, roster: Roster) -> None:
        names = roster.zone.names
        day = local_day(
            np.full(len(names), now_us), Coded(names, np.arange(len(names)))
        )
        zone = roster.zone.code[rows]
        self.current.day_start_us[rows], self.current.day_end_us[rows] = (
            day.start_us[zone],
            day.end_us[zone],
        )

    def locate(
        self, rows: Ints, at_us: Ints, roster: Roster, prorate: bool
    ) -> tuple[Span, Ints, Bools]:
        """The period around each instant, its budget, and whether it takes a carry-over."""
        terms, kind, since_us = (
            roster.terms.take(rows),
            self.current.kind[rows],
            self.current.since_us[rows],
        )
        zone = Coded(roster.zone.names, roster.zone.code[rows])
        at_us = np.clip(at_us, terms.start_us, terms.end_us - 1)
        sliver_us, succeeds = _sliver_us(kind), at_us >= since_us
        whole = whole_period(
            np.where(succeeds, np.maximum(at_us, since_us + sliver_us), at_us),
            terms.start_us,
            kind,
            zone,
        )
        start_us = np.where(
            succeeds & (whole.start_us <= since_us + sliver_us),
            since_us,
            whole.start_us,
        )
        start_us, end_us = (
            np.maximum(start_us, terms.start_us),
            np.minimum(whole.end_us, terms.end_us),
        )
        # A flight is cut short only by explicit periods, and then its pieces share its one budget.
        flight = kind == PeriodKind.FLIGHT
        whole = Span(
            np.where(flight, start_us, whole.start_us),
            np.where(flight, end_us, whole.end_us),
        )
        inside = self._apply_explicit(terms.key, at_us, start_us, end_us)
        cut = Span(start_us, end_us)
        budget = (
            prorated_micros(terms.budget_micros, cut, whole, kind, zone)
            if prorate
            else terms.budget_micros
        )
        carry_over = np.zeros(len(rows), np.bool_)
        at = inside["at"].to_numpy()
        start_us[at] = np.maximum(inside["from_us"].to_numpy(), terms.start_us[at])
        end_us[at] = np.minimum(inside["to_us"].to_numpy(), terms.end_us[at])
        budget[at], carry_over[at] = inside["budget_micros"], inside["carry_over"]
        return cut, budget, carry_over

    def _apply_explicit(
        self, keys: Keys, at_us: Ints, start_us: Ints, end_us: Ints
    ) -> pl.DataFrame:
        """Trim own periods to the explicit ones nearby. Returns the explicit ones that hold the instants."""
        if self.explicit.is_empty():
            return self.explicit.with_row_index("at")
        pairs = (
            pl.DataFrame({"key": keys, "at_us": at_us})
            .with_row_index("at")
            .join(self.explicit, on="key")
        )
        before = pairs.filter(pl.col("to_us") <= pl.col("at_us"))
        after = pairs.filter(pl.col("from_us") > pl.col("at_us"))
        np.maximum.at(start_us, before["at"].to_numpy(), before["to_us"].to_numpy())
        np.minimum.at(end_us, after["at"].to_numpy(), after["from_us"].to_numpy())
        return pairs.filter(
            pl.col("at_us").is_between("from_us", "to_us", closed="left")
        )


def _sliver_us(kind: Codes) -> Ints:
    """After a change of zone or kind, a piece this short joins a neighbour instead of getting a budget."""
    return np.where(kind == PeriodKind.DAY, 12 * HOUR_US, 26 * HOUR_US)
