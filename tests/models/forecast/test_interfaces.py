import json

import polars as pl
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from autobid.errors import InputError
from autobid.tables import write_table
from autobid.web.forecast import make_router
from autobid_sim.advertisers.reports import STYLES, simulate_report
from tests.operations.site import command


async def forecast(folder, line, exits=0):
    return await command("forecast", *line.split(), cwd=folder, exits=exits)


async def test_from_a_log_to_forecasts_and_first_curves(market, tmp_path):
    for name, table in {
        "auctions": market.auctions().gather_every(10),
        "campaigns": market.campaigns(),
        "businesses": market.businesses,
        "curves": market.curves(),
    }.items():
        write_table(table, tmp_path / f"{name}.csv")
    logs = (
        "--auctions auctions.csv --campaigns campaigns.csv --businesses businesses.csv"
    )
    await forecast(tmp_path, f"features {logs} --out features.csv")
    given = "--features features.csv --model model"
    await forecast(tmp_path, f"train {given} --curves curves.csv")
    out, _ = await forecast(
        tmp_path, f"predict {given} --budgets 300,450,750 --out clicks.csv --json"
    )
    assert json.loads(out)["rows"] == 3 * len(market.month)
    written = pl.read_csv(tmp_path / "clicks.csv")
    assert written.columns == [
        "campaign_id",
        "budget",
        "clicks",
        "clicks_low",
        "clicks_high",
        "cpc",
        "spend",
    ]
    await forecast(
        tmp_path, f"bootstrap {given} --campaigns campaigns.csv --out first.csv"
    )
    assert pl.read_csv(tmp_path / "first.csv")["campaign_id"].n_unique() == len(
        market.month
    )


async def test_an_ad_consoles_report_is_evaluated_under_its_own_headers(tmp_path):
    report = (
        simulate_report(STYLES["tiny"], seed=2)
        .with_row_index("Ad")
        .with_columns(campaign_id=pl.lit("all"))
    )
    write_table(
        report.rename({"spend": "Amount", "label0": "<b>age"}), tmp_path / "report.csv"
    )
    line = (
        "evaluate --features report.csv --curves report.csv "
        "--column campaign_id=Ad --column spend=Amount"
    )
    out, _ = await forecast(tmp_path, f"{line} --out result --json")
    result = json.loads(out)
    assert (result["trained_on"], result["tested_on"], len(result["scores"])) == (
        90,
        30,
        4,
    )
    assert {row["feature"] for row in result["importance"]} == {
        "<b>age",
        "label1",
        "label2",
    }
    page = (tmp_path / "result" / "report.html").read_text()
    assert "&lt;b&gt;age" in page
    assert "<b>age" not in page


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (
            "predict --features f.csv --model absent --out o.csv",
            "Cannot read the forecast model",
        ),
        (
            "predict --features f.csv --model m --out o.csv --budgets 3;4",
            "plain numbers",
        ),
        ("train --features f.csv --curves c.csv --model f.csv", "would lose data"),
    ],
)
async def test_mistakes_exit_2(tmp_path, line, message):
    assert message in (await forecast(tmp_path, line, exits=2))[1]


@pytest.fixture
def client(model_path, newcomers, tmp_path):
    write_table(newcomers, tmp_path / "features.parquet")
    app = FastAPI()
    app.include_router(make_router(model_path, tmp_path / "features.parquet"))
    return TestClient(app)


def test_http_gives_the_same_forecast_by_id_or_by_features(
    client, forecaster, newcomers
):
    row = newcomers.row(5, named=True)
    expected = (
        forecaster.predict(newcomers[5], [300, 750]).drop("campaign_id").to_dicts()
    )
    for who in (
        {"campaign_id": row["campaign_id"]},
        {"features": {name: row[name] for name in forecaster.columns}},
    ):
        assert (
            client.post("/forecast", json={"budgets": [300, 750], **who}).json()
            == expected
        )


def test_http_takes_a_few_features_and_refuses_mistakes(client):
    def ask(**question):
        return client.post("/forecast", json={"budgets": [300], **question})

    low, high = (
        ask(features={"rating": stars, "categories": ["trade1"]}).json()[0]
        for stars in (1, 5)
    )
    assert low["clicks"] < high["clicks"]
    assert ask(campaign_id="nobody").status_code == 404
    assert ask(budgets=[-1]).status_code == ask(budgets=[1] * 101).status_code == 422
    with pytest.raises(InputError, match="no feature 'ratng'"):
        ask(features={"ratng": 5})
