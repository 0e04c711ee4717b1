"""`autobid ledger`, run beside a daemon."""

import csv
import io

import polars as pl

from tests.core.helpers import campaign, event, utc
from tests.operations.site import open_site


async def test_the_ledger_books_local_days_refunds_and_closed_periods(tmp_path):
    tables = {
        "campaigns": [
            campaign(
                "007", 100, period="day", timezone="America/Sao_Paulo", currency="JPY"
            )
        ]
    }
    async with open_site(tmp_path, tables) as site:
        site.now = utc("2026-06-02 01:00")
        await site.tick()
        click = event(site.now, 95.1, "007")
        await site.tick([click, click])
        site.now = utc("2026-06-02 12:00")
        await site.tick()
        await site.tick([event(site.now, 0.1, "007")])
        late = [
            event(utc("2026-06-02 02:00"), 30, "007"),
            event(site.now, 10, "007", "refund", charged_at=click["time"]),
        ]
        await site.tick(late)
        await site.status()
        await site.driver.stop()

        printed = list(csv.reader(io.StringIO((await site.run("ledger"))[0])))
        await site.run(
            "ledger", "--through", "2026-06-01", "--out", tmp_path / "june.parquet"
        )
        second_day = await site.json("ledger", "--from", "2026-06-02")
        _, error = await site.run("ledger", "--campaign", "7", exits=2)

    assert printed == [
        [
            "campaign_id",
            "day",
            "currency",
            "delivered",
            "refunded",
            "billable",
            "period_start",
        ],
        ["007", "2026-06-01", "JPY", "125.1", "10", "100", "2026-06-01T03:00:00Z"],
        ["007", "2026-06-02", "JPY", "0.1", "0", "0.1", "2026-06-02T03:00:00Z"],
    ]
    assert pl.read_parquet(tmp_path / "june.parquet")["billable"].to_list() == [100]
    assert [row["billable"] for row in second_day] == [0.1]
    assert "'7'" in error
