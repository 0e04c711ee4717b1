"""`target_cpc` under CPM billing, where only real clicks can show what a click costs."""

import polars as pl
import pytest

from tests.replay.helpers import auction_log, campaign, replay

TARGET = 0.5  # the budget's own bid would pay about twice this


@pytest.mark.parametrize("pctr_bias", [0.5, 1, 2, 4])
def test_the_real_cost_per_click_meets_the_target_whatever_the_bias_of_pctr(
    tmp_path, pctr_bias
):
    auctions = auction_log(rows=12_000).select(
        "time",
        "campaign_id",
        "clicked",
        cpm=1000 * pl.col("price") * pl.col("pctr"),
        pctr=pl.col("pctr") * pctr_bias,
    )
    terms = campaign(budget=1200.0, billing="cpm", target_cpc=TARGET)

    _, summary, _ = replay(tmp_path, campaigns=[terms], auctions=auctions)

    spend, clicks = summary.select("spend", "clicks").row(0)
    assert clicks > 200
    assert spend / clicks == pytest.approx(TARGET, rel=0.05)
