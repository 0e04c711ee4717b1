"""A simulated marketplace for one month: step it with bids, and it answers with events."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from autobid.core.base.arrays import Floats, Ints
from autobid.core.base.instants import QUARTER_HOUR_US
from autobid.core.base.keys import stable_hash
from autobid.core.base.money import MICROS
from autobid.core.events.batch import Events, EventType
from autobid.tables import read_campaigns, read_traffic
from autobid_sim.conditions import hourly_conditions
from autobid_sim.drawn import DrawnVenue, supply_by_law
from autobid_sim.exchange import Exchange
from autobid_sim.feed import Feed
from autobid_sim.fleet import draw_fleet
from autobid_sim.rhythm import WEEK_HOURS, as_forecast
from autobid_sim.scenarios import DAYS, END_US, START_US, Setup
from autobid_sim.venue import Venue

CURVE_MEMORY = 0.8  # a day's weight in the nightly curves, against the day after it


@dataclass(frozen=True)
class Step:
    """What reached the bidder during a step. The tables are canonical frames."""

    events: Events
    campaigns: pl.DataFrame | None  # those that were edited
    curves: pl.DataFrame | None  # fresh ones, after midnight


@dataclass
class TrueTotals:
    """What has really happened so far, whatever the feed has told."""

    spend_micros: Ints
    clicks: Ints
    expected_clicks: Floats
    expected_spend: Floats


class Marketplace:
    """`campaigns`, `first_curves` and `traffic` are what a bidder is told at the start."""

    def __init__(self, setup: Setup) -> None:
        fleet_rng, venue_rng, weather_rng, feed_rng, error_rng = np.random.default_rng(
            setup.seed
        ).spawn(5)
        self.setup = setup
        self.fleet = fleet = draw_fleet(setup, fleet_rng)
        self.venue: Venue = (
            Exchange(setup, fleet, venue_rng)
            if setup.real_auctions
            else DrawnVenue(supply_by_law(setup, fleet, venue_rng), fleet, venue_rng)
        )
        self.ticks = 0
        self.budget = fleet.budget.copy()
        self.books = TrueTotals(
            *np.zeros((2, len(fleet)), np.int64), *np.zeros((2, len(fleet)))
        )
        self._hours = hourly_conditions(setup, fleet, weather_rng)
        self.conditions = next(self._hours)

        self.campaigns = self._campaign_table()
        self.traffic = _traffic_table(as_forecast(fleet.weekly_shapes, error_rng))
        self._keys = stable_hash(self.campaigns["campaign_id"])
        # Billed by the impression, a campaign pays for predicted clicks, so a bias cannot mislead
        # its pacing.
        self.pctr_bias = (
            np.ones(len(fleet)) if setup.billing == "cpm" else fleet.pctr_bias
        )
        self._feed = Feed(setup, self._keys, self.pctr_bias, feed_rng)

        self._curve_bids = self.venue.supply.curve_bids(fleet)
        volume_error, price_error = (
            setup.scenario.prior_error * error_rng.standard_normal((2, len(fleet)))
        )
        offered = self.venue.supply.totals(self._curve_bids, price_error / 2)
        self._logged = offered * np.exp(volume_error)
        self._logged_traffic = np.ones(len(fleet))
        self.first_curves = self._curve_table()
        self._logged /= DAYS * (1 - CURVE_MEMORY)
        self._logged_traffic /= DAYS * (1 - CURVE_MEMORY)

    @property
    def now_us(self) -> int:
        return START_US + self.ticks * QUARTER_HOUR_US

    def step(self, until_us: int, bid_micros: Ints) -> Step:
        """Hold these bids, in the order of `campaigns`, for one or more whole quarter hours."""
        assert self.now_us + QUARTER_HOUR_US <= until_us <= END_US, (
            "step by quarter hours, within the month"
        )
        bids = bid_micros / MICROS
        budget_before = self.budget
        curves = None
        batches: list[Events] = []
        while self.now_us + QUARTER_HOUR_US <= until_us:
            batches += self._sell(bids)
            if self.ticks % 4 == 0 and self.now_us < END_US:
                self._next_hour()
                if self.ticks % 96 == 0 and self.setup.scenario.nightly_curves:
                    curves = self._nightly_curves()
        edited = None
        if self.budget is not budget_before:
            budget_micros = pl.Series(
                "budget_micros", np.rint(self.budget * MICROS).astype(np.int64)
            )
            edited = self.campaigns.with_columns(budget_micros).filter(
                self.budget != budget_before
            )
        return Step(Events.concat(batches), edited, curves)

    def event_frame(self, events: Events) -> pl.DataFrame:
        """Events as a canonical frame."""
        order = np.argsort(self._keys)
        rows = order[np.searchsorted(self._keys, events.campaign, sorter=order)]
        names = {int(kind): kind.name.lower() for kind in EventType}
        types = pl.Series(events.type).replace_strict(names, return_dtype=pl.String)
        return pl.DataFrame(
            {
                "event_id": pl.Series(events.key).cast(pl.String),
                "campaign_id": self.campaigns["campaign_id"].gather(rows),
                "time_us": events.time_us,
                "type": types,
                "count": events.count,
                "cost_micros": events.cost_micros,
                "pctr": pl.Series(events.pctr, nan_to_null=True),
                "price_micros": pl.Series(events.price_micros).replace(0, None),
            }
        ).with_columns(
            bid_micros=pl.lit(None, pl.Int64),
            charged_at_us=pl.lit(None, pl.Int64),
            clicked_at_us=pl.lit(None, pl.Int64),
        )

    def _sell(self, bids: Floats) -> list[Events]:
        sales = self.venue.sell(self.ticks, self.conditions, bids)
        books = self.books
        np.add.at(books.spend_micros, *self._feed.charges(sales))
        np.add.at(books.clicks, sales.click_campaign, 1)
        books.expected_clicks += sales.expected_clicks
        books.expected_spend += sales.expected_spend
        self.ticks += 1
        return self._feed.deliver(self.ticks - 1, sales)

    def _next_hour(self) -> None:
        self.conditions = next(self._hours)
        edited = self.fleet.edit_hour == self.ticks // 4
        if edited.any():
            self.budget = np.where(edited, self.fleet.final_budget, self.budget)

    def _nightly_curves(self) -> pl.DataFrame:
        """Add the day's auction log to a fading history, whose past is the first curve."""
        hour = self.ticks // 4
        planned = self.fleet.hourly_traffic[:, hour - 24 : hour].sum(axis=1)[
            self.fleet.market
        ]
        self._logged = CURVE_MEMORY * self._logged + self.venue.close_day()
        self._logged_traffic = CURVE_MEMORY * self._logged_traffic + planned
        return self._curve_table()

    def _curve_table(self) -> pl.DataFrame:
        impressions, clicks, spend = self._logged / self._logged_traffic
        rows = np.repeat(np.arange(len(self.fleet)), len(self._curve_bids))
        return pl.DataFrame(
            {
                "campaign_id": self.campaigns["campaign_id"].gather(rows),
                "bid": np.exp(self._curve_bids).T.ravel(),
                "spend": (spend * self.pctr_bias).T.ravel(),
                "clicks": (clicks * self.pctr_bias).T.ravel(),
                "impressions": impressions.T.ravel(),
            }
        ).with_columns(uncertainty=pl.lit(None, pl.Float64))

    def _campaign_table(self) -> pl.DataFrame:
        fleet = self.fleet
        ratio = self.setup.target_cpc_ratio
        table = pl.DataFrame(
            {
                "campaign_id": [f"c{number:06d}" for number in range(len(fleet))],
                "budget": fleet.budget,
                "market": [_market_name(number) for number in fleet.market],
            }
        ).with_columns(
            start=pl.lit(START_US).cast(pl.Datetime("us", "UTC")),
            billing=pl.lit(self.setup.billing),
        )
        return read_campaigns(
            table if ratio is None else table.with_columns(target_cpc=ratio * fleet.cpc)
        )


def _market_name(number: int) -> str:
    return f"market-{number + 1:02d}"


def _traffic_table(shapes: Floats) -> pl.DataFrame:
    market, hour = np.divmod(np.arange(shapes.size), WEEK_HOURS)
    columns = {"weekday": hour // 24 + 1, "hour": hour % 24, "share": shapes.ravel()}
    return read_traffic(
        pl.DataFrame({"market": [_market_name(number) for number in market], **columns})
    )
