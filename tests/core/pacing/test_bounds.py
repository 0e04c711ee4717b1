"""Where a bid starts, and how far it may go when the market cannot absorb the budget."""

from datetime import timedelta

import numpy as np
import pycountry
import pytest

from autobid import Pacer
from autobid.core.policy import Policy
from tests.core.helpers import JUNE, campaign, curve, event

HOUR = timedelta(hours=1)
# Within a factor of three, and the two codes that have no worth.
LIKE_A_DOLLAR = (
    "AUD AWG AZN BAM BBD BGN BMD BND BOV BSD BZD CAD CHE CHF CHW EUR FJD FKP GBP GIP JOD KYD "
    "MXV NZD PAB SGD SHP TOP USD USN WST XBA XBB XBC XBD XCG XDR XSU XUA XTS XXX"
)


class Auction:
    """Runs a Pacer by the hour. `sell` gives each winner's clicks and price for one."""

    def __init__(self, campaigns, sell, **tables):
        self.pacer = Pacer(campaigns, **tables)
        self.sell = sell
        self.now = JUNE
        self.named = set()
        self._tick()

    def run(self, hours):
        """Returns the bids of each tick."""
        history = []
        for _ in range(hours):
            sold = self.sell(self.bids, self.now)
            events = [
                event(self.now + HOUR / 2, clicks * price, campaign_id, count=clicks)
                for campaign_id, (clicks, price) in sold.items()
                if clicks
            ]
            if events:
                assert self.pacer.observe(events).is_empty()
            self.now += HOUR
            self._tick()
            history.append(list(self.bids.values()))
        return np.array(history)

    def _tick(self):
        bids = self.pacer.tick(self.now, self.now)
        self.bids = dict(bids.select("campaign_id", "bid").iter_rows())
        self.named = {
            campaign_id
            for alert in self.pacer.alerts
            if alert.kind.value == "at_bound"
            for campaign_id in alert.examples
        }


def above_a_reserve(bids, _now):
    """Nothing sells under 0.50. A bid of 1 spends about 3,000 a month."""
    return {
        name: (round(6 * bid), bid * 2 / 3) for name, bid in bids.items() if bid >= 0.5
    }


def niche(bids, now):
    """Two clicks a day, each for the highest bidder at the second price."""
    if now.hour % 12 != 6:
        return {}
    # Quality differs a little from click to click, so that equal bids take turns.
    luck = np.random.default_rng(int(now.timestamp())).uniform(0.9, 1.1, len(bids))
    scores = np.array(list(bids.values())) * luck
    second, first = np.argsort(scores)[-2:]
    return {list(bids)[first]: (1, round(scores[second] / luck[first], 2))}


def tug_of_war(bids, _now):
    """Ten clicks an hour, of which a higher bid takes more from its rival."""
    total = sum(bid**2 for bid in bids.values())
    price = min(bids.values())
    return {name: (round(10 * bid**2 / total), price) for name, bid in bids.items()}


def deep_market(bids, _now):
    """Clicks grow with the bid. A bid of 30 spends about 650,000 a month."""
    return {name: (round(2 * bid), bid / 2) for name, bid in bids.items()}


@pytest.mark.parametrize(("wrong", "hours"), [(0.005, 2), (0.005, 60), (80, 1)])
def test_a_corrected_initial_bid_applies(wrong, hours):
    auction = Auction([campaign(initial_bid=wrong)], sell=lambda *_: {})
    auction.run(hours)

    auction.pacer.update([{"campaign_id": "c", "initial_bid": 0.8}])

    assert auction.run(1)[0] == pytest.approx(0.8)
    auction.sell = above_a_reserve
    assert auction.run(12)[-1] == pytest.approx(1, abs=0.25)
    assert not auction.named


def test_an_edited_initial_bid_leaves_a_campaign_that_paces_well_alone():
    auction = Auction([campaign(initial_bid=1)], above_a_reserve)
    before = auction.run(24)[-1]

    auction.pacer.update([{"campaign_id": "c", "initial_bid": 5}])

    assert auction.run(2)[-1] == pytest.approx(before, rel=0.1)


@pytest.mark.parametrize(("currency", "per_dollar"), [("PYG", 7500), ("XOF", 600)])
def test_a_currency_of_small_units_spends_from_its_first_day(currency, per_dollar):
    def sell(bids, now):
        sold = above_a_reserve({"c": bids["c"] / per_dollar}, now)
        return {name: (n, price * per_dollar) for name, (n, price) in sold.items()}

    auction = Auction([campaign(budget=3000 * per_dollar, currency=currency)], sell)

    in_dollars = auction.run(24) / per_dollar

    assert in_dollars.min() > 0.5
    assert in_dollars.max() < 1.5
    assert in_dollars[-1] == pytest.approx(1, abs=0.2)


def test_only_currencies_worth_about_a_dollar_start_at_one():
    codes = [currency.alpha_3 for currency in pycountry.currencies]
    pacer = Pacer([campaign(code, currency=code) for code in codes])

    bids = dict(pacer.tick(JUNE).select("campaign_id", "bid").iter_rows())

    assert {code for code in codes if bids[code] == 1} <= set(LIKE_A_DOLLAR.split())
    assert 0 < bids["XAU"] < bids["CLF"] < bids["KWD"] < bids["USD"] < bids["JPY"]


@pytest.mark.parametrize("terms", [{}, {"max_bid": 0.02}])
def test_a_campaign_that_wins_nothing_at_its_bound_is_named(terms):
    stuck = campaign(initial_bid=0.005, **terms)
    auction = Auction([stuck, campaign("well", initial_bid=1)], above_a_reserve)

    bids = auction.run(60)

    assert bids[:, 0].max() <= 0.05
    assert auction.named == {"c"}


@pytest.mark.parametrize(
    ("sell", "budget", "days"), [(niche, 3000, 8), (tug_of_war, 300_000, 3)]
)
def test_rivals_do_not_bid_each_other_past_ten_times_their_start(sell, budget, days):
    rivals = [campaign(name, budget, initial_bid=1) for name in "ab"]
    auction = Auction(rivals, sell)

    bids = auction.run(24 * days)

    assert bids.max() <= 10
    assert auction.named == {"a", "b"}


def test_a_bound_is_lifted_where_higher_bids_win_more():
    auction = Auction([campaign(budget=650_000, initial_bid=1)], deep_market)

    bids = auction.run(48)

    assert bids[-1] == pytest.approx(30, rel=0.15)
    assert not auction.named


def test_the_fleets_ceiling_holds_in_its_currency_and_names_who_is_at_it():
    rich = {"budget": 650_000, "initial_bid": 3}
    auction = Auction(
        [
            campaign("plain", **rich),
            campaign("limits", **rich, min_bid=8, max_bid=50),
            campaign("curved", **rich),
            campaign("euros", **rich, currency="EUR"),
        ],
        deep_market,
        curves=curve("curved"),
        policy=Policy(bid_ceilings={"USD": 5}),
    )
    first_bids = list(auction.bids.values())

    bids = np.vstack([first_bids, auction.run(36)])

    assert bids[:, :3].max(axis=0).tolist() == [5, 5, 5]
    assert bids[-1, 3] > 10
    assert auction.named == {"plain", "limits", "curved"}
