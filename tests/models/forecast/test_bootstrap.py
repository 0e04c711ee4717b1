from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from autobid import Pacer
from autobid.errors import InputError
from autobid.models.forecast import Forecaster
from autobid.tables import InputWarning, write_table
from autobid_sim.advertisers.reports import STYLES, simulate_report
from tests.core.helpers import JUNE, campaign, curve
from tests.service.helpers import daemon


def first_bids(campaigns, curves):
    return Pacer(campaigns, curves).tick(JUNE)["bid"].to_numpy()


@pytest.mark.parametrize(("first_price", "right_bid"), [(False, 2.0), (True, 1.0)])
def test_the_bid_is_the_cost_of_the_last_click_only_at_second_price(
    first_price, right_bid
):
    # 400 buys 400 clicks in both markets, and clicks grow as the root of spend.
    names = pl.DataFrame({"campaign_id": [f"c{row}" for row in range(20)]})
    clicks = pl.DataFrame({"clicks": np.geomspace(10, 4000, 60)})
    curves = names.join(clicks, how="cross").with_columns(
        spend=pl.col("clicks") ** 2 / 400,
        bid=pl.col("clicks") / (400 if first_price else 200),
    )
    campaigns = [campaign("c0", 400)]
    bids = first_bids(
        campaigns, Forecaster.train(names, curves).bootstrap(campaigns, names)
    )
    assert bids[0] == pytest.approx(right_bid, rel=0.06)


def test_first_bids_are_near_the_right_ones_and_know_how_near(
    forecaster, market, newcomers
):
    rows = (market.month == 2) & (market.spend[:, -1] > market.budget)
    campaigns = market.campaigns().filter(rows).with_columns(start=JUNE)
    curves = forecaster.bootstrap(campaigns, newcomers)
    spend = market.spend[rows]
    price = market.price[rows]
    budget = market.budget[rows]

    def misses(bids):
        spent = [np.interp(*one) for one in zip(bids, price, spend, strict=True)]
        return np.abs(np.log(spent / budget))

    ours = misses(first_bids(campaigns, curves))
    assert ours.mean() < 0.6 * min(
        misses(np.full(len(budget), bid)).mean() for bid in (1, 2, 3, 4, 6, 9)
    )
    stated = (
        curves.group_by("campaign_id", maintain_order=True)
        .first()["uncertainty"]
        .to_numpy()
    )
    assert 0.58 < (ours < stated).mean() < 0.78


def test_a_daily_budget_gets_the_curve_of_thirty_days(forecaster, newcomers):
    name = newcomers["campaign_id"][0]
    monthly, daily, flight = (
        forecaster.bootstrap([terms], newcomers)
        for terms in (
            campaign(name, 300),
            campaign(name, 10, period="day"),
            campaign(name, 100, period="flight", end="2026-06-11"),
        )
    )
    assert monthly.equals(daily)
    assert monthly.equals(flight)


def test_a_report_gives_rising_and_doubtful_curves():
    report = simulate_report(STYLES["tiny"], seed=1)
    for budget in (0, 50, 1e7):
        curves = Forecaster.train(report, report).bootstrap(
            [campaign("ad0", budget)], report
        )
        assert (curves["bid"].diff().drop_nulls() > 0).all()
        assert curves["uncertainty"].min() >= 0.6


def test_other_currencies_and_conversion_bids_get_no_curve(forecaster, newcomers):
    usd, yen, cpa = newcomers["campaign_id"].head(3)
    campaigns = [
        campaign(usd),
        campaign(yen, currency="JPY"),
        campaign(cpa, billing="cpa"),
        campaign("other"),
    ]
    with pytest.warns(InputWarning, match="3 campaigns"):
        assert set(forecaster.bootstrap(campaigns, newcomers)["campaign_id"]) == {usd}
    with pytest.raises(InputError, match=r"JPY, USD.*Name its currency"):
        replace(forecaster, currency=None).bootstrap(campaigns, newcomers)


async def test_the_daemon_forecasts_only_for_campaigns_with_no_curve(
    forecaster, model_path, newcomers, tmp_path
):
    new, old, later = newcomers["campaign_id"].head(3)
    path = tmp_path / "features.csv"
    write_table(newcomers.head(2), path)
    campaigns = [
        campaign(new, 300),
        campaign(old, 3000),
        campaign("told", initial_bid=7),
        campaign("bare", 300),
    ]
    async with daemon(
        tmp_path, models={"forecast_model": model_path, "forecast_features": path}
    ) as rig:
        await rig.load(curves=curve(old), campaigns=campaigns)
        bids = await rig.tick()
        expected = first_bids(
            campaigns[:1], forecaster.bootstrap(campaigns[:1], newcomers)
        )[0]
        assert bids[new] == pytest.approx(expected * 1e6, rel=1e-3)
        assert bids[old] == pytest.approx(1e6, rel=0.03)
        assert bids["told"] == 7e6
        assert bids["bare"] not in (0, 1e6)

        path.write_text("campaign_id\nnothing else\n")
        await rig.load(
            campaigns=[campaign(new, 300, status="paused"), campaign(later, 300)]
        )
        bids = await rig.tick()
        assert (bids[new], bids[later]) == (0, 1e6)
        assert "no forecast curve" in rig.alerts["bad_rows"].message
