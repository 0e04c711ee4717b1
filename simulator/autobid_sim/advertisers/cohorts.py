"""A simulated marketplace as forecasting examples: one month to train on, the next to test on."""

import polars as pl

from autobid.models.forecast import build_features
from autobid.models.forecast.inputs import Examples, read_examples
from autobid_sim.advertisers.market import Market


def market_features(market: Market) -> pl.DataFrame:
    """Every advertiser's features, from the log of the month before its own."""
    tables = (
        market.auctions(),
        market.campaigns(),
        market.businesses,
        market.category_tree,
    )
    return build_features(*tables, reserve=market.shape.reserve)


def cohorts(market: Market) -> tuple[Examples, Examples]:
    everyone = read_examples(market_features(market), market.curves())
    training, testing = (
        Examples.join(everyone.table.filter(market.month == month), everyone.outcomes)
        for month in (1, 2)
    )
    return training, testing
