"""The iPinYou log of campaign 1458, with default settings and no spend curve."""

from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import pytest

from tests.replay.helpers import best_constant_clicks, read_rows, replay, won_auctions

DATA = Path(__file__).parents[3] / "shared" / "data" / "ipinyou-1458"
pytestmark = pytest.mark.skipif(
    not DATA.is_dir(), reason=f"the iPinYou data is not at {DATA}"
)


@pytest.fixture(scope="module")
def auctions():
    return read_rows(DATA / "auctions.csv.gz")


@pytest.mark.parametrize(
    ("budget", "least_spent", "least_clicks"),
    [(25, 0.99, 0.98), (6.25, 0.96, 0.96), (100, 0.96, 0.96)],
)
def test_it_spends_the_budget_for_nearly_the_most_clicks(
    tmp_path, auctions, budget, least_spent, least_clicks
):
    campaigns = pl.read_csv(DATA / "campaigns.csv").with_columns(budget=budget)

    _, summary, bids = replay(
        tmp_path,
        campaigns=campaigns,
        auctions=DATA / "auctions.csv.gz",
        traffic=DATA / "traffic.csv",
    )

    won = list(won_auctions(auctions, bids))
    spend = sum(float(row["cpm"]) for row in won) / 1000
    expected_clicks = sum(float(row["pctr"]) for row in won)
    pairs = [(float(row["cpm"]) / 1000, float(row["pctr"])) for row in auctions]
    best = best_constant_clicks(
        [(cost / pctr, cost, pctr) for cost, pctr in pairs if pctr], budget
    )
    assert least_spent * budget <= spend <= budget + 1e-9
    assert expected_clicks >= least_clicks * best
    assert summary["spend"].item() == pytest.approx(spend, abs=1e-6)
    assert summary["expected_clicks"].item() == pytest.approx(expected_clicks, abs=1e-5)
    assert summary["clicks"].item() == sum(int(row["clicked"]) for row in won)
    assert summary["best_expected_clicks"].item() == pytest.approx(best, rel=1e-5)


@pytest.mark.parametrize("change", ["dearer", "cut off"])
@pytest.mark.parametrize(
    "moment",
    [datetime(2013, 6, 6, 1, 0, tzinfo=UTC), datetime(2013, 6, 5, 16, 20, tzinfo=UTC)],
)
def test_changing_the_log_after_a_time_changes_no_bid_up_to_it(
    tmp_path, moment, change
):
    log = pl.read_csv(DATA / "auctions.csv.gz", try_parse_dates=True)
    later = pl.col("time") > moment
    changed = (
        log.with_columns(cpm=pl.col("cpm") * (1 + 2 * later))
        if change == "dearer"
        else log.filter(~later)
    )
    tables = {"campaigns": DATA / "campaigns.csv", "traffic": DATA / "traffic.csv"}

    before = replay(tmp_path, auctions=log, **tables)[2]
    after = replay(tmp_path, auctions=changed, **tables)[2]

    assert after != before
    assert [row for row in after if row["time"] <= moment] == [
        row for row in before if row["time"] <= moment
    ]
