import json

import numpy as np
import polars as pl
import pytest

from autobid.errors import InputError
from autobid.models.forecast import Forecaster
from tests.models.forecast.helpers import BUDGETS, assert_sound, grid, pmae, real_clicks

SIGN_UP = [300, 450, 750]


def test_clicks_and_cpc_never_fall_at_any_budget(forecaster, newcomers):
    assert_sound(forecaster, newcomers)


def test_the_interval_holds_about_four_in_five_of_next_months_advertisers(
    forecaster, market, newcomers
):
    forecast = forecaster.predict(newcomers, SIGN_UP)
    real = real_clicks(market, market.month == 2, SIGN_UP).ravel()
    assert (
        0.75
        <= ((forecast["clicks_low"] <= real) & (forecast["clicks_high"] >= real)).mean()
        <= 0.85
    )
    assert pmae(forecast["clicks"], real) < 0.26


def test_clicks_level_off_where_the_market_runs_out(forecaster, market, newcomers):
    forecast = forecaster.predict(newcomers, [1e6])
    assert pmae(forecast["clicks"], market.clicks[market.month == 2, -1]) < 0.35
    assert pmae(forecast["spend"], market.spend[market.month == 2, -1]) < 0.4


def test_a_budget_column_gives_the_same_as_a_list(forecaster, newcomers):
    own = forecaster.predict(newcomers)
    listed = forecaster.predict(newcomers, newcomers["budget"].unique().to_list())
    assert own["campaign_id"].equals(newcomers["campaign_id"])
    assert own.equals(
        own.select("campaign_id", "budget").join(
            listed, on=["campaign_id", "budget"], maintain_order="left"
        )
    )


def test_unseen_categories_and_gaps_widen_the_interval(forecaster, newcomers):
    strangers = newcomers.with_columns(
        pl.col(pl.Float64) * float("nan"),
        market=pl.lit("Atlantis"),
        categories=pl.lit("dragons|"),
    )
    assert_sound(forecaster, strangers)
    usual, wide = (forecaster.predict(table, [300]) for table in (newcomers, strangers))
    assert (wide["clicks_high"] / wide["clicks_low"]).min() > (
        usual["clicks_high"] / usual["clicks_low"]
    ).median()


def test_absurd_numbers_stay_within_reason(forecaster, newcomers):
    for value in (float("inf"), -1e300, 1e20, 0.0):
        assert_sound(
            forecaster,
            newcomers.head(3).with_columns(review_count=value, local_cpc_mean=value),
        )


def test_order_case_and_type_of_columns_do_not_matter(forecaster, newcomers):
    retyped = newcomers.with_columns(
        pl.col("market").str.to_uppercase().cast(pl.Categorical),
        pl.col("categories").str.split("|"),
        pl.col("review_count").cast(pl.String),
    ).rename({"review_count": "Review Count"})
    shuffled = retyped.select(reversed(retyped.columns))
    assert forecaster.predict(shuffled, SIGN_UP).equals(
        forecaster.predict(newcomers, SIGN_UP)
    )


def test_one_row_or_none(forecaster, newcomers):
    assert forecaster.predict(newcomers.clear(), SIGN_UP).is_empty()
    alone, together = (
        forecaster.predict(table, BUDGETS) for table in (newcomers.head(1), newcomers)
    )
    np.testing.assert_allclose(
        grid(alone, "clicks")[0], grid(together, "clicks")[0], rtol=1e-4, atol=1e-6
    )


@pytest.mark.parametrize(
    ("change", "budgets", "message"),
    [
        (lambda table: table.drop("rating"), SIGN_UP, "lacks columns.*rating"),
        (
            lambda table: table.with_columns(rating=pl.lit("good")),
            SIGN_UP,
            "'rating' must be a number.*'good'",
        ),
        (lambda table: table.drop("budget"), None, "no 'budget' column"),
        (lambda table: table.with_columns(budget=-5), None, "has the budget -5"),
        (lambda table: table.with_columns(budget=None), None, "has the budget None"),
        (lambda table: table, [300, float("nan")], "amounts of 0 or more"),
    ],
)
def test_bad_input_is_named(forecaster, newcomers, change, budgets, message):
    with pytest.raises(InputError, match=message):
        forecaster.predict(change(newcomers), budgets)


def test_a_saved_model_is_plain_data_and_predicts_the_same(
    forecaster, model_path, newcomers
):
    assert json.loads(model_path.read_text())["columns"] == forecaster.columns
    assert (
        Forecaster.load(model_path)
        .predict(newcomers)
        .equals(forecaster.predict(newcomers))
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda data: data.replace(b'"version":1', b'"version":2', 1),
            "format 2.*Run the release",
        ),
        (lambda data: data.replace(b'"markup":', b'"markup":-', 1), "checksum"),
        (lambda data: data.replace(b'"currency":', b'"money":', 1), "field `money`"),
        (lambda data: data[: len(data) // 2], "damaged"),
        (lambda data: b"\x80\x04pickled", "not a forecast model"),
        (lambda data: b'{"format": "other", "version": 7}', "not a forecast model"),
    ],
)
def test_a_newer_damaged_or_foreign_file_is_refused(
    model_path, tmp_path, change, message
):
    (tmp_path / "model").write_bytes(change(model_path.read_bytes()))
    with pytest.raises(InputError, match=message):
        Forecaster.load(tmp_path / "model")
