"""Whole months on small fleets. The full-size figures are in docs/results.md."""

import numpy as np
import polars as pl
import pytest

from autobid.core.pacing.strategy import PidStrategy
from autobid_sim.compare import Trial, over_seeds, run_trials, score_table
from autobid_sim.market import Marketplace
from autobid_sim.run import run_month
from autobid_sim.scenarios import SCENARIOS, Setup, World
from autobid_sim.tuning import compass_search


def test_autobid_loses_less_than_the_best_peer_with_everything_going_wrong():
    trials = [
        Trial(scenario, strategy, Setup(300, 11, SCENARIOS[scenario], sizes=(1, 10)))
        for scenario in ("all", "all-clicks-only")
        for strategy in ("autobid", "dual-descent", "informed")
    ]

    means = over_seeds(score_table(trials, list(run_trials(trials, jobs=1))))

    rich, poor = means.filter(strategy="autobid").iter_rows(named=True)
    # Wider than the goals, since 300 campaigns are a noisy sample.
    assert rich["avoidable_ratio"] < 0.45
    assert poor["avoidable_ratio"] < 0.85
    for scores in (rich, poor):
        assert scores["unspent_ratio"] < 0.7
        assert scores["dark"] <= 0.03
        assert scores["changed"] <= 0.1
        assert scores["late_bid"] < 1.2


def test_bids_settle_when_every_bidder_in_the_market_is_autobid():
    setup = Setup(
        40,
        12,
        SCENARIOS["steady"],
        World(markets=1),
        (3,),
        real_auctions=True,
        outside_rivals=0,
    )
    history = []

    summary = run_month(
        Marketplace(setup),
        PidStrategy(),
        lambda market, bids, step: history.append(bids),
    )

    level = np.median(np.log(np.array(history[: 27 * 96]) / history[0]), axis=1)
    daily = level.reshape(27, 96).mean(axis=1)
    assert np.ptp(daily[8:]) < 0.15
    assert np.abs(np.diff(daily[8:])).max() < 0.06
    assert level.max() < 0.2
    assert (summary["spend"] / summary["budget"]).mean() == pytest.approx(1, abs=0.01)


def test_a_binding_target_cpc_is_met_within_five_percent():
    market = Marketplace(
        Setup(90, 13, SCENARIOS["all"], sizes=(10,), target_cpc_ratio=0.8)
    )

    summary = run_month(market, PidStrategy()).with_columns(
        target=market.campaigns["target_cpc_micros"] / 1e6
    )

    judged = summary.filter(pl.col("clicks") >= 200).with_columns(
        ratio=pl.col("spend") / pl.col("clicks") / pl.col("target")
    )
    bound = judged.filter(pl.col("spend") < 0.95 * pl.col("budget"))
    assert len(bound) > 40
    # Where clicks are cheap, the bid's own bound can hold a campaign under its target.
    assert (bound["ratio"] < 0.95).sum() <= 1
    assert judged["ratio"].max() < 1.05


def test_the_tuner_finds_gains_far_from_its_start_and_away_from_zero():
    search = compass_search({"kp": 1.0, "ki": 0.0}, from_zero={"kp": 1.0, "ki": 1.0})
    point = next(search)
    tried = []
    for _ in range(30):
        tried.append((np.log(point["kp"] / 0.05) ** 2 + (point["ki"] - 6) ** 2, point))
        point = search.send(tried[-1][0])

    assert min(tried, key=lambda pair: pair[0])[1] == pytest.approx(
        {"kp": 0.05, "ki": 6}, rel=0.25
    )
