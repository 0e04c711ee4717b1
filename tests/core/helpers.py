"""A market simple enough to reason about: spend grows with the square of the bid."""

from datetime import UTC, datetime, timedelta
from itertools import count

import numpy as np
import polars as pl

from autobid import Pacer

TICK = timedelta(minutes=15)
JUNE = datetime(2026, 6, 1, tzinfo=UTC)
TICKS_IN_30_DAYS = 2880
_ids = count()


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def campaign(campaign_id="c", budget=3000, start="2026-06-01", **more):
    return {"campaign_id": campaign_id, "budget": budget, "start": start, **more}


def curve(campaign_id="c", spend_at_one=3000.0):
    """What 30 days bring, if a bid of 1 spends `spend_at_one`."""
    return [
        {
            "campaign_id": campaign_id,
            "bid": bid,
            "spend": spend_at_one * bid**2,
            "clicks": 1.5 * spend_at_one * bid,
        }
        for bid in (0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 10.0)
    ]


def event(time, cost=None, campaign_id="c", type="click", event_id=None, **more):
    event_id = event_id or f"e{next(_ids)}"
    return {
        "event_id": event_id,
        "campaign_id": campaign_id,
        "time": time.isoformat(),
        "type": type,
        "cost": cost,
        **more,
    }


def heartbeat(time):
    return event(time, campaign_id=None, type="heartbeat")


def only(bids):
    assert bids.height == 1
    return bids.row(0, named=True)


def alert_kinds(pacer):
    return {alert.kind.value for alert in pacer.alerts}


class Market:
    """Runs a Pacer. `spend_at_one` is the truth, which tests may change as they go."""

    def __init__(
        self,
        campaigns,
        curves=None,
        spend_at_one=3000.0,
        now=JUNE,
        seed=None,
        impressions=True,
        **tables,
    ):
        self.pacer = Pacer(campaigns, curves, **tables)
        self.spend_at_one, self.now, self.impressions = spend_at_one, now, impressions
        self.random = None if seed is None else np.random.default_rng(seed)
        self.pctr, self.reported_pctr_ratio, self.lowest_price, self.highest_price = (
            0.02,
            1.0,
            0.0,
            np.inf,
        )
        self.traffic = lambda now: 1.0
        self.bids = self.pacer.tick(now)
        self.history = [self.bids["bid"].to_numpy()]

    @property
    def bid(self):
        return self.bids["bid"][0]

    def events(self):
        """The next quarter hour at the present bids."""
        bid = self.bids["bid"].to_numpy()
        bid = np.minimum(bid, self.highest_price) * (bid >= self.lowest_price)
        clicks = (
            1.5 * self.spend_at_one * bid * self.traffic(self.now) / TICKS_IN_30_DAYS
        )
        price = bid * 2 / 3
        if self.random:
            shown = self.random.poisson(clicks / self.pctr)
            clicked = self.random.binomial(shown, self.pctr)
            cost = clicked * price
        else:
            shown, clicked, cost = (
                np.rint(clicks / self.pctr),
                np.ceil(clicks),
                clicks * price,
            )
        rows = pl.DataFrame({"campaign_id": self.bids["campaign_id"]}).with_columns(
            event_id=pl.lit(f"e{next(_ids)}"), time=pl.lit(self.now + TICK / 2)
        )
        parts = [
            rows.with_columns(
                type=pl.lit("click"), count=clicked.astype(int), cost=cost
            )
        ]
        if self.impressions:
            pctr = pl.lit(self.pctr * self.reported_pctr_ratio)
            parts.append(
                rows.with_columns(
                    type=pl.lit("impression"),
                    count=shown.astype(int),
                    pctr=pctr,
                    price=price,
                )
            )
        return pl.concat(parts, how="diagonal").filter(pl.col("count") > 0)

    def step(self, events=None, vouch=False):
        events = self.events() if events is None else events
        if len(events):
            assert self.pacer.observe(events).is_empty()
        self.now += TICK
        self.bids = self.pacer.tick(
            self.now, complete_through=self.now if vouch else None
        )
        self.history.append(self.bids["bid"].to_numpy())
        return self.bids

    def run(self, hours, **options):
        """Returns the bids of each tick."""
        ticks = round(hours * 4)
        for _ in range(ticks):
            self.step(**options)
        return np.array(self.history[-ticks:])


def fleet(size, budget=30_000, **options):
    ids = [f"c{number}" for number in range(size)]
    curves = [point for campaign_id in ids for point in curve(campaign_id, budget)]
    return Market(
        [campaign(campaign_id, budget) for campaign_id in ids],
        curves,
        budget,
        **options,
    )
