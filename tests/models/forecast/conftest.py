from dataclasses import replace

import pytest

from autobid.models.forecast import Forecaster
from autobid_sim.advertisers.cohorts import market_features
from autobid_sim.advertisers.market import LOCAL, simulate_market


@pytest.fixture(scope="package")
def market():
    return simulate_market(
        replace(LOCAL, trades=4, categories_per_trade=3, places=8), 700, seed=3
    )


@pytest.fixture(scope="package")
def features(market):
    return market_features(market)


@pytest.fixture(scope="package")
def known(market, features):
    """The training month's features and curves."""
    table = features.filter(market.month == 1)
    return table, market.curves().join(table, on="campaign_id", how="semi")


@pytest.fixture(scope="package")
def newcomers(market, features):
    return features.filter(market.month == 2)


@pytest.fixture(scope="package")
def forecaster(known):
    return Forecaster.train(*known, currency="USD")


@pytest.fixture(scope="package")
def model_path(forecaster, tmp_path_factory):
    path = tmp_path_factory.mktemp("forecast") / "model.json"
    forecaster.save(path)
    return path
