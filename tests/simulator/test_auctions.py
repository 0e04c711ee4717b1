import numpy as np
import pytest

from autobid_sim.auctions import Rules, run_auctions
from autobid_sim.conditions import Conditions
from autobid_sim.drawn import DrawnVenue
from autobid_sim.exchange import Exchange
from autobid_sim.fleet import draw_fleet
from autobid_sim.scenarios import SCENARIOS, Setup, World

BIDS = np.array([[4.0, 3.0, 10.0, 0.5, 2.0]])
# Scores 0.12, 0.15, 0.10, under the reserve, 0.04.
QUALITY = np.array([[0.03, 0.05, 0.01, 0.9, 0.02]])


def test_a_winner_pays_the_next_score_over_its_own_quality():
    outcome = run_auctions(BIDS, QUALITY, 1.0, Rules())

    assert outcome.slot.tolist() == [[1, 0, 2, -1, -1]]
    assert outcome.attention.tolist() == [[0.7, 1.0, 0.5, 0, 0]]
    assert outcome.price[0] == pytest.approx(
        [0.10 / 0.03, 0.12 / 0.05, 0.04 / 0.01, 0, 0]
    )


def test_under_first_price_a_winner_pays_its_bid():
    assert run_auctions(BIDS, QUALITY, 1.0, Rules(first_price=True)).price.tolist() == [
        [4, 3, 10, 0, 0]
    ]


def test_a_lone_bidder_pays_the_reserve():
    outcome = run_auctions(np.array([[5.0, 0.0]]), np.ones((1, 2)), 0.25, Rules())

    assert outcome.price.tolist() == [[0.25, 0]]


@pytest.mark.parametrize("slot", [0, 1, 2])
def test_a_threshold_is_the_bid_that_just_takes_the_slot(slot):
    rng = np.random.default_rng(3)
    bids, quality = rng.lognormal(0, 1, (2, 500, 5))
    threshold = run_auctions(bids, quality, 0.4, Rules()).thresholds[slot, :, 2]

    for factor, takes in ((1.001, True), (0.999, False)):
        bids[:, 2] = threshold * factor
        taken = run_auctions(bids, quality, 0.4, Rules()).slot[:, 2]
        assert (((taken >= 0) & (taken <= slot)) == takes).all()


@pytest.mark.parametrize("first_price", [False, True])
def test_the_fast_mode_agrees_with_real_auctions_at_low_middle_and_high_bids(
    first_price,
):
    setup = Setup(
        600,
        7,
        SCENARIOS["steady"],
        World(markets=1),
        sizes=(3,),
        first_price=first_price,
    )
    rng = np.random.default_rng(setup.seed)
    fleet = draw_fleet(setup, rng)
    real = Exchange(setup, fleet, rng)
    fast = DrawnVenue(real.supply, fleet, rng)
    level = rng.normal(0, 0.15, len(fleet))
    bids = np.exp(real.supply.log_scale + level)
    band = np.digitize(level, [-0.07, 0.07])
    calm = Conditions(
        np.zeros(len(fleet)), np.zeros(len(fleet)), np.full(len(fleet), 1 / 720)
    )

    def totals(venue):
        sums = np.zeros((4, 3))
        for tick in range(200):
            sales = venue.sell(tick, calm, bids)
            clicked = band[sales.click_campaign]
            sums[0] += np.bincount(band, sales.impressions)
            sums[1] += np.bincount(band, sales.click_chances * sales.price)
            sums[2] += np.bincount(clicked, minlength=3)
            sums[3] += np.bincount(clicked, sales.click_price, 3)
        return sums

    ratio = totals(fast) / totals(real)

    assert ratio[:2] == pytest.approx(1, abs=0.03)  # impressions and expected spend
    # About 4,000 drawn clicks in each band.
    assert ratio[2:] == pytest.approx(1, abs=0.09)
