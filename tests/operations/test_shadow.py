"""`autobid shadow`, run beside a daemon."""

import polars as pl
import pytest

from tests.core.helpers import JUNE, TICK, event
from tests.operations.site import fleet, open_site


async def test_the_shadow_report_compares_our_bids_with_the_live_ones(tmp_path):
    async with open_site(
        tmp_path, fleet("high", "low", "unknown"), rollout={"mode": "shadow"}
    ) as site:
        live = {"high": 2.0, "low": 0.5}
        await site.tick(
            [
                event(JUNE + TICK / 2, 400 * bid - 200, name, bid=bid)
                for name, bid in live.items()
            ]
        )
        await site.status()

        report = await site.json("shadow", "--out", tmp_path / "shadow.csv")
        text, _ = await site.run("shadow")
        ratios = {
            name: site.driver.bids[name] / 1e6 / bid for name, bid in live.items()
        }
        assert (await site.get("/bids/high"))["bid_micros"] is None

    counts = [
        report["overall"][name]
        for name in ("campaigns", "compared", "no_live_bid", "off_plan", "corrected")
    ]
    assert counts == [3, 2, 1, 1, 1]
    assert {
        it["campaign_id"]: it["ratio"] for it in report["largest"]
    } == pytest.approx(ratios, abs=1e-4)
    assert pl.read_csv(tmp_path / "shadow.csv")["live_bid"].to_list() == [2, 0.5, None]
    assert "No live bid is known for 1 campaign." in text
