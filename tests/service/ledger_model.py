"""The ledger's rules as the manual states them, for one campaign in UTC. It shares no code.

It keeps every event and edit, and works each answer out from all of them. Amounts are dollars.
"""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from math import inf

DAY = timedelta(days=1)


def midnight(time):
    return time.replace(hour=0, minute=0, second=0)


def total(amounts, until=None):
    return sum(amount for time, amount in amounts if until is None or time <= until)


@dataclass(frozen=True)
class Refund:
    event_id: str
    time: datetime
    amount: int
    charged_at: datetime | None


@dataclass
class Account:
    start: datetime
    period_days: int
    carries_over: bool
    terms: list
    """(since, {budget, daily_cap, status}), oldest first."""
    clicks: dict = field(default_factory=dict)
    """(time, amount) by id, so that a repeat counts once."""
    refunds: set = field(default_factory=set)
    stopped: bool = False

    def period_of(self, time):
        length = self.period_days * DAY
        return self.start + (time - self.start) // length * length

    def counts_at(self, refund):
        if refund.charged_at:
            return refund.charged_at
        click_time, _ = self.clicks.get(refund.event_id, (refund.time, 0))
        return min(click_time, refund.time)

    def amounts(self, period):
        """(time, amount) of the period's clicks, and of what its refunds undo."""
        clicks = [it for it in self.clicks.values() if self.period_of(it[0]) == period]
        undone = []
        for refund in sorted(self.refunds, key=lambda it: it.time):
            time = self.counts_at(refund)
            if self.period_of(time) == period:
                left = total(clicks, refund.time) + total(undone)
                undone.append((time, -min(refund.amount, left)))
        return clicks + undone

    def ceiling(self, limit_of, start, end, spent_by):
        """The last limit of a span. A cut leaves billable what was billable before it."""
        ceiling = limit_of(self.terms[0][1])
        for since, terms in self.terms[1:]:
            if since < start:
                ceiling = limit_of(terms)
            elif since < end:
                ceiling = max(limit_of(terms), min(ceiling, spent_by(since)))
        return ceiling

    def day_within_cap(self, day, amounts, until):
        of_day = [it for it in amounts if midnight(it[0]) == day]
        cap = self.ceiling(_cap, day, day + DAY, lambda time: total(of_day, time))
        so_far = total(of_day, until)
        return min(so_far, cap) if total(of_day) > cap else so_far

    def used(self, period, until=None):
        """What uses up the budget: net spend, without what lay over a daily cap."""
        amounts = self.amounts(period)
        days = {midnight(time) for time, _ in amounts}
        return max(sum(self.day_within_cap(day, amounts, until) for day in days), 0)

    def carried_into(self, period):
        if not self.carries_over or period == self.start:
            return 0
        before = period - self.period_days * DAY
        budget = self.terms[0][1]["budget"] + self.carried_into(before)
        return max(budget - self.used(before), 0)

    def spent(self, period):
        return total(self.amounts(period))

    def billable(self, period):
        carried = self.carried_into(period)
        ceiling = self.ceiling(
            lambda terms: terms["budget"] + carried,
            period,
            period + self.period_days * DAY,
            lambda time: self.used(period, time),
        )
        return min(self.used(period), ceiling)

    def may_serve(self, now):
        _, terms = self.terms[-1]
        period = self.period_of(now)
        today = [it for it in self.amounts(period) if it[0] >= midnight(now)]
        return (
            terms["status"] == "active"
            and not self.stopped
            and total(today) < _cap(terms)
            and self.used(period) < terms["budget"] + self.carried_into(period)
        )


def _cap(terms):
    return inf if terms["daily_cap"] is None else terms["daily_cap"]
