import numpy as np
import polars as pl
import pytest

from autobid.errors import InputError
from autobid.models.forecast import Forecaster
from autobid.models.forecast.baselines import BASELINES
from autobid.models.forecast.evaluation import evaluate, hold_out
from autobid.tables import InputWarning
from autobid_sim.advertisers.rejected import REJECTED
from autobid_sim.advertisers.reports import STYLES, simulate_report
from autobid_sim.benchmarks.forecast_reports import compare
from tests.models.forecast.helpers import assert_sound, pmae, real_clicks


def ids(count):
    return pl.DataFrame({"campaign_id": [f"c{row}" for row in range(count)]})


@pytest.mark.parametrize("style", ["steady", "varied"])
def test_a_small_report_is_enough_to_beat_a_tuned_forest(style):
    found = compare(STYLES[style], seed=11)
    assert found["autobid_pmae"] < found["forest_pmae"]


@pytest.mark.parametrize("style", ["per impression", "falling", "tiny"])
def test_forecasts_from_a_report_keep_every_promise(style):
    report = simulate_report(STYLES[style], seed=12)
    assert (report["clicks"] == 0).any()
    forecaster = Forecaster.train(report, report)
    assert not {"spend", "clicks"} & set(forecaster.columns)
    assert_sound(forecaster, report.with_columns(label1=pl.lit("a new code")))


def test_spend_that_brought_no_click_counts():
    clicks = np.random.default_rng(0).poisson(0.5, 900)
    report = ids(900).with_columns(spend=1.0, clicks=clicks)
    assert Forecaster.train(report, report).predict(ids(1), [1])["cpc"][
        0
    ] == pytest.approx(2, rel=0.2)


def test_exact_costs_are_recovered_in_any_currency():
    report = ids(60).with_columns(
        kind=pl.Series(["007", "7"] * 30), clicks=pl.row_index() + 1
    )
    report = report.with_columns(spend=pl.col("clicks") * pl.Series([500, 9000] * 30))
    forecast = Forecaster.train(report, report).predict(report.head(2), [18_000])
    assert forecast["clicks"].to_list() == pytest.approx([36, 2], rel=0.01)


def test_curves_that_stop_short_of_the_markets_end_are_not_taken_for_it():
    points = pl.DataFrame({"bid": [0.0, 0.5, 1, 1.5, 2]})
    curves = (
        ids(20)
        .join(points, how="cross")
        .with_columns(spend=100 * pl.col("bid") ** 2, clicks=200 * pl.col("bid"))
    )
    for table in (curves, curves.drop("bid")):
        clicks = Forecaster.train(ids(20), table).predict(ids(1), [100, 900])["clicks"]
        assert clicks.to_list() == pytest.approx([200, 600], rel=0.2)


def test_single_rows_add_to_a_few_whole_curves(market, known, newcomers):
    table, curves = known
    whole = curves.join(table.head(40), on="campaign_id", how="semi")
    singles = curves.join(whole, on="campaign_id", how="anti").group_by(
        "campaign_id", maintain_order=True
    )
    mixed = pl.concat(
        [whole, singles.agg(pl.all().get(10)).with_columns(bid=None)],
        how="vertical_relaxed",
    )
    real = real_clicks(market, market.month == 2, [450])[:, 0]
    few, more = (
        Forecaster.train(table, rows).predict(newcomers, [450])["clicks"]
        for rows in (whole, mixed)
    )
    assert pmae(more, real) < 0.97 * pmae(few, real)


def test_training_twice_gives_the_same_file(known, model_path, tmp_path):
    Forecaster.train(*known, currency="usd").save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == model_path.read_bytes()


def test_unusable_tables_are_named():
    report = ids(20).with_columns(spend=5.0, clicks=2, kind=pl.lit("a"))
    with pytest.raises(InputError, match="Only 0 campaigns"):
        Forecaster.train(report, report.with_columns(clicks=0))
    with pytest.raises(InputError, match="same campaign_id"):
        Forecaster.train(
            report.with_columns(campaign_id="x" + pl.col("campaign_id")), report
        )
    with pytest.raises(InputError, match="differing rows for campaign 'c0'"):
        Forecaster.train(
            pl.concat([report, report.with_columns(kind=pl.lit("b"))]), report
        )
    with pytest.warns(InputWarning, match=r"'kind' is read as labels.*'#REF!'"):
        Forecaster.train(
            report.with_columns(kind=pl.Series(["#REF!", *map(str, range(19))])), report
        )
    with pytest.warns(InputWarning, match="10 rows.*'c10'"):
        Forecaster.train(report.head(10), report)


def test_evaluation_tests_on_the_last_month_and_ours_leads(market, features):
    training, testing, how = hold_out(features, market.curves())
    assert "2027-04" in how
    assert testing.table["start"].min() > training.table["start"].max()
    result = evaluate(training, testing, [60, 450, 3000], {**BASELINES, **REJECTED})
    means = result.scores.group_by("model").agg(pl.col("pmae").mean()).sort("pmae")
    assert means["model"][0] == "autobid"
    assert len(means) == 8
    # The rivals are fair ones: near the usual budgets each does far better than one figure for all.
    real = real_clicks(market, market.month == 2, [450])
    assert result.scores.filter(budget=450)["pmae"].max() < 0.7 * pmae(
        np.median(real), real
    )
    assert result.importance["pmae_rise"][0] > 0.02
