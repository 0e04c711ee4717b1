"""Random events, refunds, edits, switches, downtime and restarts, against a plain model."""

import random
from datetime import datetime, timedelta
from itertools import count

import polars as pl
import pytest

from autobid.cli.wiring import open_history
from autobid.core.base.instants import from_us
from autobid.core.base.money import MICROS
from autobid.core.base.reasons import Reason
from tests.core.helpers import JUNE, TICK, campaign, event
from tests.service.helpers import daemon, eventually
from tests.service.ledger_model import DAY, Account, Refund

STEPS = 14
DAYS = 90
PERIOD_DAYS = {"day": 1, "rolling_30d": 30, "flight": DAYS}
FIRM_STOPS = {
    reason.text
    for reason in (
        Reason.BUDGET_SPENT,
        Reason.DAILY_CAP_REACHED,
        Reason.PAUSED,
        Reason.STOPPED,
    )
}


class Run:
    """Tells the daemon and the model the same story."""

    def __init__(self, rig, history, seed):
        self.rig = rig
        self.history = history
        self.draw = random.Random(seed)
        self.serials = count(1)
        self.accounts = {}
        self.sent = []
        self.delayed = []

    async def begin(self):
        campaigns = []
        rows = []
        for number, kind in enumerate([*PERIOD_DAYS, "day"] * 4):
            name = f"c{number}"
            carries_over = number % 4 == 3
            days = PERIOD_DAYS[kind]
            terms = self.some_terms(days) | {"status": "active"}
            self.accounts[name] = Account(JUNE, days, carries_over, [(JUNE, terms)])
            campaigns.append(
                campaign(name, period=kind, end=JUNE + DAYS * DAY, **terms)
            )
            rows += carried_days(name, terms["budget"]) * carries_over
        await self.rig.load(campaigns=campaigns, budgets=rows)
        await self.tick(JUNE)

    def some_terms(self, period_days):
        return {
            "budget": self.draw.randint(10, 80 if period_days == 1 else 500),
            "daily_cap": self.draw.choice([None, self.draw.randint(10, 60)]),
            "status": self.draw.choice(["active"] * 4 + ["paused"]),
        }

    def some_time(self, now):
        """Never between an hour's first two ticks, where the edits are. No two are equal."""
        hours = self.draw.choice([1, 1, 2, self.draw.randint(1, 100)])
        hour = max(now - timedelta(hours=hours), JUNE)
        return hour + timedelta(minutes=20, seconds=next(self.serials))

    def some_event(self, name, now):
        time = self.some_time(now)
        amount = self.draw.randint(1, 40)
        if self.draw.random() < 0.75:
            return event(time, amount, name)
        refunded = {it["event_id"] for it in self.sent if it["type"] == "refund"}
        clicks = [
            it
            for it in self.sent
            if it["campaign_id"] == name and it["event_id"] not in refunded
        ]
        if clicks and self.draw.random() < 0.5:
            return event(time, amount, name, "refund", clicks[-1]["event_id"])
        charged_at = self.draw.choice(
            [None, min(time, self.some_time(now)).isoformat()]
        )
        return event(time, amount, name, "refund", charged_at=charged_at)

    async def send_events(self, now):
        """Some come a step or more late, and some twice."""
        for name in self.draw.choices(list(self.accounts), k=30):
            self.sent.append(self.some_event(name, now))
            self.delayed.append(self.sent[-1])
        self.draw.shuffle(self.delayed)
        batch = self.delayed[8:] + self.draw.sample(self.sent[-30:], 3)
        del self.delayed[8:]
        for row in batch:
            note(self.accounts[row["campaign_id"]], row)
        await self.rig.send(batch)

    async def edit_and_switch(self):
        for name in self.draw.sample(list(self.accounts), 4):
            account = self.accounts[name]
            new = self.some_terms(account.period_days)
            column = self.draw.choice(list(new)[account.carries_over :])
            change = {column: new[column]}
            account.terms.append((self.rig.now, account.terms[-1][1] | change))
            await self.rig.edit("campaigns", {"campaign_id": name} | change)
        name = self.draw.choice(list(self.accounts)[:3])
        account = self.accounts[name]
        account.stopped = not account.stopped
        await self.rig.switch("stop" if account.stopped else "resume", campaign_id=name)

    async def step(self):
        if self.draw.random() < 0.2:
            await self.rig.driver.stop()
        hours = self.draw.choice([1, 3, 9, 20, 60, 200])
        now = self.rig.now.replace(minute=0) + timedelta(hours=hours)
        await self.tick(now)
        await self.send_events(now)
        await self.edit_and_switch()
        if self.draw.random() < 0.2:
            await self.rig.driver.stop()
        await self.tick(now + TICK)

    async def tick(self, now):
        await self.rig.tick(now)
        for name, account in self.accounts.items():
            row = self.rig.rows[name]
            assert (
                row["spent_micros"] == account.spent(account.period_of(now)) * MICROS
            ), (name, now)
            if account.may_serve(now):
                assert row["reason"] not in FIRM_STOPS, (name, now)
            else:
                assert row["bid_micros"] == 0, (name, now)

    async def check_books(self):
        log = self.rig.log
        bounds = await log.bounds(self.rig.topics.reports.name)

        async def is_written():
            return self.history.position().next_offset >= bounds[0].end

        await eventually(is_written)
        net = pl.col("delivered_micros") - pl.col("refunded_micros")
        books = pl.concat(self.history.ledger(None, None, None))
        books = books.group_by("campaign_id", "period_start_us").agg(
            net.sum() / MICROS, pl.sum("billable_micros") / MICROS
        )
        booked = {
            (name, from_us(start_us)): (spent, billable)
            for name, start_us, spent, billable in books.rows()
            if spent or billable
        }
        assert booked == {
            (name, period): (account.spent(period), account.billable(period))
            for name, account in self.accounts.items()
            for period in {account.period_of(it) for it, _ in account.clicks.values()}
            if account.spent(period)
        }


def carried_days(name, budget):
    row = {"campaign_id": name, "budget": budget, "carry_over": True}
    return [
        row | {"from": JUNE + number * DAY, "to": JUNE + (number + 1) * DAY}
        for number in range(DAYS)
    ]


def note(account, row):
    time = datetime.fromisoformat(row["time"])
    if row["type"] == "click":
        account.clicks[row["event_id"]] = (time, row["cost"])
        return
    charged_at = row.get("charged_at") and datetime.fromisoformat(row["charged_at"])
    account.refunds.add(Refund(row["event_id"], time, row["cost"], charged_at))


@pytest.mark.parametrize("seed", range(2))
async def test_spend_bills_and_stops_are_those_of_the_model(tmp_path, seed):
    async with daemon(
        tmp_path,
        roles=("intake", "controller", "history-writer"),
        rollout={"mode": "live"},
        pacing={"require_opening_spend": False},
    ) as rig:
        with open_history(rig.context.settings) as history:
            run = Run(rig, history, seed)
            await run.begin()
            for _ in range(STEPS):
                await run.step()
                await run.check_books()
