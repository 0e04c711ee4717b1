from collections import Counter
from datetime import timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest

from autobid.core.strategy import Proposal
from autobid.errors import InputError
from tests.replay.helpers import (
    START,
    auction_log,
    best_constant_clicks,
    campaign,
    replay,
    won_auctions,
)

CONSTANT = ("--strategy", "tests.replay.test_auctions:Constant")


class Constant:
    def decide(self, view):
        return Proposal(view.initial_bid_micros.astype(float))


def spend_by(key, log, bids):
    spend = Counter()
    for row in won_auctions(log.iter_rows(named=True), bids):
        spend[key(row)] += row["price"] * row["clicked"]
    return spend


@pytest.mark.parametrize("delay", [0, 68, 900, 2000])
def test_bids_csv_reproduces_the_summary(tmp_path, delay):
    log = auction_log(ids=("a", "007", "7"))
    campaigns = [
        campaign("a", budget=5.0),
        campaign("007", budget=60.0),
        campaign("7", budget=9000.0),
    ]

    _, summary, bids = replay(
        tmp_path, "--delay", delay, campaigns=campaigns, auctions=log
    )

    spend = spend_by(lambda row: row["campaign_id"], log, bids)
    assert dict(summary["campaign_id", "spend"].iter_rows()) == pytest.approx(spend)
    assert (summary["spend"] <= summary["budget"]).all()
    assert spend["007"] > 55
    assert min(row["time"] for row in bids if float(row["bid"])) == START + timedelta(
        seconds=delay
    )
    assert [row["time"] for row in bids] == sorted(row["time"] for row in bids)


@pytest.mark.parametrize("delay", [0, 1000])
@pytest.mark.parametrize(
    "terms",
    [{"period": "day", "budget": 20.0}, {"daily_cap": 20.0, "end": "2026-06-05"}],
)
def test_no_local_day_passes_its_limit(tmp_path, terms, delay):
    log = auction_log(hours=72)
    greedy = campaign(
        **{
            "end": None,
            "timezone": "Asia/Kathmandu",
            "initial_bid": 3.0,
            "budget": 999.0,
            **terms,
        }
    )

    _, summary, bids = replay(
        tmp_path, *CONSTANT, "--delay", delay, campaigns=[greedy], auctions=log
    )

    daily = spend_by(
        lambda row: row["time"].astimezone(ZoneInfo("Asia/Kathmandu")).date(), log, bids
    )
    assert len(daily) == 4
    assert all(17 <= spend <= 20 + 1e-9 for spend in daily.values())
    assert summary["spend"].item() == pytest.approx(sum(daily.values()))


def test_the_charge_that_would_pass_the_budget_stops_the_campaign_for_good(tmp_path):
    times = [START + timedelta(minutes=minute) for minute in (1, 2, 3, 4, 50)]
    log = {
        "time": times,
        "campaign_id": "a",
        "pctr": 0.5,
        "price": [3.0] * 4 + [0.5],
        "clicked": 1,
    }

    _, summary, bids = replay(
        tmp_path,
        *CONSTANT,
        campaigns=[campaign(budget=10, initial_bid=4)],
        auctions=log,
    )

    assert summary["spend", "clicks"].row(0) == (9, 3)
    assert [(row["time"], row["bid"]) for row in bids] == [
        (START, "4"),
        (times[3], "0"),
    ]
    assert bids[-1]["reason"] == "budget exhausted"


def test_a_flight_runs_only_between_its_own_minutes(tmp_path):
    log = auction_log(hours=2)
    start, end = START + timedelta(minutes=7), START + timedelta(minutes=67)
    flight = campaign(
        budget=1e6, start=start.isoformat(), end=end.isoformat(), initial_bid=50
    )

    _, summary, bids = replay(
        tmp_path, *CONSTANT, campaigns=[flight, campaign("other")], auctions=log
    )

    served = log.filter(pl.col("time").is_between(START + timedelta(minutes=15), end))
    assert (
        summary["impressions"][0]
        == served.height
        == len(list(won_auctions(log.to_dicts(), bids)))
    )


@pytest.mark.parametrize(
    ("billing", "dropped", "cost"),
    [
        ("cpc", [], pl.col("price") * pl.col("clicked")),
        ("cpc", ["clicked"], pl.col("price") * pl.col("pctr")),
        ("cpm", [], pl.col("price") * pl.col("pctr")),
        ("cpa", [], pl.col("price") * pl.col("converted")),
        ("cpa", ["converted"], pl.col("price") * pl.col("pctr")),
    ],
)
@pytest.mark.parametrize("quoted", ["price", "cpm"])
def test_each_billing_charges_for_its_own_event(
    tmp_path, billing, dropped, cost, quoted
):
    log = auction_log(600, hours=2).with_columns(
        converted=pl.col("clicked") * (pl.col("pctr") > 0.1),
        cpm=pl.col("price") * pl.col("pctr") * 1000,
        weight=pl.col("price").rank("ordinal") % 3 + 0.5,
    )
    given = log.drop(*dropped, "cpm" if quoted == "price" else "price")

    summary = replay(
        tmp_path,
        *CONSTANT,
        campaigns=[campaign(budget=1e4, billing=billing)],
        auctions=given,
    )[1]

    won = log.filter(pl.col("price") <= 1)
    assert summary["spend"].item() == pytest.approx(
        won.select(cost.dot("weight")).item(), rel=1e-5
    )
    assert summary["expected_clicks"].item() == pytest.approx(
        won["pctr"].dot(won["weight"])
    )
    assert summary["clicks"].item() == pytest.approx(
        won["pctr" if "clicked" in dropped else "clicked"].dot(won["weight"])
    )


@pytest.mark.parametrize("billing", ["cpc", "cpm", "cpa"])
def test_a_sampled_log_without_outcomes_is_paced_to_its_budget(tmp_path, billing):
    log = auction_log().drop("clicked").with_columns(weight=100)

    document, summary, _ = replay(
        tmp_path, campaigns=[campaign(budget=9000, billing=billing)], auctions=log
    )

    assert 0.98 < summary["fulfillment"].item() <= 1
    assert summary["share_of_best"].item() > 0.95
    assert any("do not say whether" in note for note in document["notes"])


def test_the_best_bid_is_found_for_each_period_within_schedule_and_max_bid(tmp_path):
    log = auction_log(hours=48, ids=("a", "b"))
    daily = {"period": "day", "end": None, "schedule": "12:00-24:00"}
    campaigns = [
        campaign("a", budget=20, max_bid=99, **daily),
        campaign("b", budget=900, max_bid=1.2, **daily),
    ]

    summary = replay(tmp_path, campaigns=campaigns, auctions=log)[1]

    for terms, row in zip(campaigns, summary.iter_rows(named=True), strict=True):
        open_to_it = (pl.col("time").dt.hour() >= 12) & (
            pl.col("price") <= terms["max_bid"]
        )
        days = log.filter(open_to_it, campaign_id=terms["campaign_id"]).group_by(
            pl.col("time").dt.day()
        )
        offers = [
            day.select(
                "price", (pl.col("price") * pl.col("pctr")).alias("cost"), "pctr"
            ).rows()
            for _, day in days
        ]
        best = sum(best_constant_clicks(day, terms["budget"]) for day in offers)
        assert row["best_expected_clicks"] == pytest.approx(best, rel=1e-4)
        assert row["budget"] == row["planned"] == 2 * terms["budget"]


def test_explicit_budgets_and_seasons_shape_the_plan(tmp_path):
    log = auction_log(hours=24)
    tables = {
        "campaigns": [campaign(period="calendar_month", end=None)],
        "auctions": log,
    }
    budgets = [
        {"campaign_id": "a", "from": "2026-06-01", "to": "2026-06-03", "budget": 80}
    ]

    plain = replay(tmp_path, budgets=budgets, **tables)[1]
    document, busy, _ = replay(
        tmp_path,
        budgets=budgets,
        seasons=[{"date": "2026-06-02", "factor": 3}],
        **tables,
    )

    assert (
        plain["budget"].item(),
        plain["planned"].item(),
        busy["planned"].item(),
    ) == (80, 40, 20)
    assert busy["spend"].item() < 0.75 * plain["spend"].item()
    assert any("ends inside the budget period" in note for note in document["notes"])


def test_spending_ahead_of_plan_is_not_taken_for_beating_hindsight(tmp_path):
    greedy = campaign(initial_bid=3.0, billing="cpm")
    gone = campaign("gone", status="deleted")

    summary = replay(
        tmp_path,
        *CONSTANT,
        campaigns=[greedy | {"status": "active"}, gone],
        auctions=auction_log(300, hours=2),
    )[1]

    assert summary["spend"][0] > 2 * summary["planned"][0]
    assert summary["share_of_best"][0] == pytest.approx(1, abs=1e-4)
    assert summary["budget"].to_list() == [100, 0]


def test_strategies_side_by_side_do_what_they_do_alone(tmp_path):
    tables = {
        "campaigns": [campaign()],
        "auctions": auction_log().with_columns(bid=0.5),
    }
    names = ["logged", "autobid", "pid", "dual-descent"]

    _, together, bids = replay(
        tmp_path, *(f"--strategy={name}" for name in names), **tables
    )
    _, alone, own_bids = replay(tmp_path, **tables)

    assert together["strategy"].to_list() == names
    assert together.filter(strategy="autobid").rows() == alone.rows()
    assert [row for row in bids if row["strategy"] == "autobid"] == own_bids
    cheap = tables["auctions"].filter(pl.col("price") <= 0.5)
    assert together["spend"][0] == pytest.approx(cheap["price"].dot(cheap["clicked"]))


def test_a_log_of_wins_says_how_much_rests_on_higher_bids(tmp_path):
    log = auction_log().with_columns(
        bid=pl.when(pl.col("time").dt.hour() < 6).then(0.8).otherwise(1.5)
    )
    wins = log.filter(pl.col("price") <= pl.col("bid"))
    campaigns = [campaign(budget=1e4)]

    document, summary, _ = replay(
        tmp_path, *CONSTANT, campaigns=campaigns, auctions=wins
    )
    whole = replay(tmp_path, *CONSTANT, campaigns=campaigns, auctions=log)[1]

    early = wins.filter(bid=0.8)
    assert summary["spend_above_logged_bid"].item() == pytest.approx(
        early["price"].dot(early["clicked"])
    )
    assert any("only auctions that were won" in note for note in document["notes"])
    assert whole["spend_above_logged_bid"].item() is None


def test_rounded_prices_do_not_hide_that_a_log_holds_only_wins(tmp_path):
    log = auction_log().with_columns(bid=pl.col("price") * 0.995)

    summary = replay(
        tmp_path, *CONSTANT, campaigns=[campaign(budget=1e4)], auctions=log
    )[1]

    assert summary["spend_above_logged_bid"].item() > 0


def test_a_log_that_begins_long_after_the_campaign_starts_the_replay(tmp_path):
    old = campaign(period="day", start="2019-01-01", end=None)

    document, summary, bids = replay(tmp_path, campaigns=[old], auctions=auction_log())

    assert (bids[0]["time"], bids[0]["bid"], summary["budget"].item()) == (
        START,
        "1",
        100,
    )
    assert any("begins with the log" in note for note in document["notes"])


def test_a_click_model_scores_a_log_without_pctr(tmp_path):
    from typer.testing import CliRunner

    from autobid.cli.main import app

    random = np.random.default_rng(1)
    slot = random.choice(["top", "side"], 6000)
    log = (
        auction_log()
        .drop("pctr")
        .with_columns(
            slot=slot, clicked=random.random(6000) < np.where(slot == "top", 0.3, 0.05)
        )
    )
    log.select("slot", pl.col("clicked").cast(int)).write_csv(tmp_path / "clicks.csv")
    train = [
        "ctr",
        "train",
        f"{tmp_path}/clicks.csv",
        "--label",
        "clicked",
        "--model",
        f"{tmp_path}/model",
    ]
    assert CliRunner().invoke(app, train).exit_code == 0

    arguments = (*CONSTANT, "--ctr-model", tmp_path / "model")
    summary = replay(
        tmp_path, *arguments, campaigns=[campaign(budget=1e4)], auctions=log
    )[1]

    assert summary["expected_clicks"].item() == pytest.approx(
        summary["clicks"].item(), rel=0.15
    )


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        (lambda log: log.clear(), [], "has no rows"),
        (lambda log: log.with_columns(campaign_id=pl.lit("b")), [], "ids such as 'b'"),
        (
            lambda log: log.with_columns(pl.col("time").dt.offset_by("-1y")),
            [],
            "no auction falls between",
        ),
        (
            lambda log: log.vstack(
                log[-1].with_columns(pl.col("time").dt.offset_by("9y"))
            ),
            [],
            "longest gap",
        ),
        (lambda log: log, ["--strategy", "logged"], "needs the bid made"),
        (lambda log: log, ["--strategy", "pdi"], "pdi"),
        (lambda log: log, ["--delay", "nan"], "--delay is nan"),
        (lambda log: log, ["--journal"], "exactly one of"),
        (lambda log: log, ["--config", "a.toml"], "only with --journal"),
    ],
)
def test_a_replay_that_would_mean_nothing_is_refused(
    tmp_path, change, arguments, message
):
    campaigns = [campaign(period="day", end=None)]

    with pytest.raises(InputError, match=message):
        replay(
            tmp_path,
            *arguments,
            campaigns=campaigns,
            auctions=change(auction_log(50, hours=1)),
        )

    assert not (tmp_path / "out").exists()
