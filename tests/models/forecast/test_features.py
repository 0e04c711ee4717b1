import math
from datetime import date

import polars as pl
import pytest

from autobid.models.forecast import build_features
from autobid.tables import InputWarning

CAMPAIGNS = [
    {"campaign_id": "a", "budget": 300, "start": "2027-01-01", "market": "north"},
    {
        "campaign_id": "b",
        "budget": 20,
        "start": "2027-01-01",
        "market": "north",
        "period": "day",
    },
    {"campaign_id": "c", "budget": 900, "start": "2027-01-01", "market": "south"},
    {"campaign_id": "new", "budget": 450, "start": "2027-02-01", "market": "north"},
]
BUSINESSES = [
    *(
        {"campaign_id": name, "categories": "pizza", "rating": 4.5}
        for name in ("a", "b", "c", "new")
    ),
    {"campaign_id": "prospect", "categories": "pizza|plumber", "market": "south"},
]
TREE = [
    {"category": child, "parent": parent}
    for child, parent in (
        ("pizza", "italian"),
        ("pizza", "takeaway"),
        ("italian", "food"),
        ("food", "pizza"),
    )
]


def auction(campaign_id, price, time="2027-01-20", **more):
    return {
        "time": time,
        "campaign_id": campaign_id,
        "pctr": 0.1,
        "price": price,
        "bid": 5,
        **more,
    }


LOG = [
    auction("a", 2, weight=10, auction_id="x"),
    auction("b", 4, weight=10, auction_id="x"),
    auction("a", 8, weight=10, auction_id="y"),
    auction("c", 0, weight=20),
]


def rows(log=LOG, businesses=BUSINESSES, **more):
    table = build_features(log, CAMPAIGNS, businesses, TREE, **more)
    return table.rows_by_key("campaign_id", named=True, unique=True)


def test_statistics_of_similar_advertisers():
    new = rows()["new"]
    expected = {
        "budget": 450,
        "rating": 4.5,
        "local_count": 2,
        "global_count": 3,
        "local_cpc_mean": 3,
        "local_cpc_stdev": 1,
        "global_cpc_mean": 2,
        "local_budget_mean": 450,
        "local_fulfillment_mean": 0.2,
        "local_log_price": math.log(4),
        "inventory_str": 0.75,
        "inventory_ctr": 0.1,
        "competed_ratio": 1,
        "average_candidates": 1.75,
        "average_bid": 5,
    }
    assert {name: new[name] for name in expected} == pytest.approx(expected, rel=1e-5)
    assert new["categories"] == "pizza|italian|takeaway|food"


def test_a_business_with_no_campaign_looks_back_from_the_end_of_the_log():
    prospect = rows()["prospect"]
    assert (prospect["local_count"], prospect["competed_ratio"], prospect["start"]) == (
        1,
        0,
        None,
    )


def test_no_feature_sees_the_future_or_the_distant_past():
    others = [
        auction("a", 0.3, time)
        for time in ("2027-02-01", "2027-03-01", "2027-01-01T23:59")
    ]
    assert rows(LOG + others)["new"] == rows(LOG + others[:1])["new"] == rows()["new"]
    assert rows()["a"]["global_count"] == 0


@pytest.mark.parametrize("as_of", [None, date(2027, 1, 25)])
def test_no_feature_sees_the_advertisers_own_outcome(as_of):
    own = rows([*LOG, auction("new", 0.123, weight=777)], as_of=as_of)
    assert own["new"] == rows(as_of=as_of)["new"]
    assert own["prospect"]["global_count"] == 4


def test_campaigns_of_one_business_are_not_neighbours():
    chain = [
        row | {"business_id": "chain" if row["campaign_id"] in ("a", "new") else None}
        for row in BUSINESSES
    ]
    assert rows(businesses=chain)["new"]["local_cpc_mean"] == 4


def test_the_least_input_still_gives_features():
    log = pl.DataFrame(LOG).select(
        "time", "campaign_id", "pctr", cpm=pl.col("price") * 100
    )
    new = build_features(log, CAMPAIGNS).row(3, named=True)
    assert (new["local_cpc_mean"], new["average_bid"], new["average_candidates"]) == (
        4.5,
        None,
        None,
    )


def test_a_log_that_follows_every_start_warns():
    with pytest.warns(InputWarning, match="as-of"):
        build_features(LOG, CAMPAIGNS[:3])
