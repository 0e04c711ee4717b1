"""Real auctions through real Kafka, to a search of the real index and the history in PostgreSQL."""

import json
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest

from autobid.cli.wiring import open_history
from autobid.service.ports.log import Topic
from tests.core.helpers import TICK
from tests.servers import call
from tests.service.helpers import daemon, eventually, on_servers

DATA = Path(__file__).parents[3] / "shared" / "data" / "ipinyou-1458"
BUDGET_MICROS = 25_000_000
pytestmark = [
    pytest.mark.server,
    pytest.mark.skipif(not DATA.is_dir(), reason=f"the iPinYou data is not at {DATA}"),
]


def won(auctions, bid_micros, room_micros):
    """The impressions that the bid buys, in an ad server with a hard budget cap."""
    wins = auctions.filter(
        pl.col("pctr") * bid_micros / 1000 >= pl.col("cpm"), bid_micros > 0
    )
    return wins.filter(pl.col("micros").cum_sum() <= room_micros).select(
        "campaign_id",
        "time",
        "pctr",
        "micros",
        event_id="index",
        type=pl.lit("impression"),
        cost=pl.col("cpm") / 1000,
        price=(pl.col("cpm") / 1000 / pl.col("pctr")).fill_nan(None),
    )


async def test_the_log_is_paced_by_the_bids_that_a_search_returns(
    tmp_path, unique, kafka_address, redis_url, postgres_url, opensearch_url, ad_index
):
    auctions = pl.read_csv(
        DATA / "auctions.csv.gz", try_parse_dates=True
    ).with_row_index()
    auctions = auctions.with_columns(
        micros=(pl.col("cpm") * 1000).round().cast(pl.Int64)
    )
    call(
        "PUT",
        f"{opensearch_url}/{ad_index}/_doc/ad?refresh=true",
        {"campaign_id": "1458", "title": "Tea"},
    )
    settings = on_servers(
        unique,
        kafka_address,
        redis_url,
        events={"topic": f"{unique}-source"},
        tables={"campaigns": DATA / "campaigns.csv", "traffic": DATA / "traffic.csv"},
        index={"url": opensearch_url, "name": ad_index},
        history={"url": postgres_url},
    )

    async def searchable():
        (hit,) = call("GET", f"{opensearch_url}/{ad_index}/_search")["hits"]["hits"]
        return (
            hit["_source"].get("bid_micros") == rig.rows["1458"]["bid_micros"]
            and hit["_source"]
        )

    roles = ("intake", "controller", "index-writer", "history-writer")
    async with daemon(tmp_path, auctions["time"][0], roles, **settings) as rig:
        await rig.log.ensure(Topic(f"{unique}-source", 3))
        spent_micros, bids = 0, []
        for number in range(72):
            await rig.tick()
            ad = await eventually(searchable)
            bids.append(ad["bid_micros"])
            window = auctions.filter(
                pl.col("time").is_between(rig.now, rig.now + TICK, closed="left")
            )
            events = won(window, ad["bid_micros"], BUDGET_MICROS - spent_micros)
            spent_micros += events["micros"].sum()
            await rig.send(
                [json.loads(line) for line in events.write_ndjson().splitlines()],
                number % 3,
            )
        await rig.tick()
        assert (await eventually(searchable))["title"] == "Tea"

        assert 0.99 * BUDGET_MICROS <= spent_micros <= BUDGET_MICROS
        assert rig.booked == {"1458": spent_micros}
        with open_history(rig.context.settings) as history:

            async def booked():
                return sum(
                    rows["delivered_micros"].sum()
                    for rows in history.ledger(None, None, None)
                )

            await eventually(lambda: equals(booked(), spent_micros))
            start = auctions["time"][0] + timedelta(seconds=1)
            assert [
                history.bids_at(start + n * TICK, None, None)["1458"] for n in range(72)
            ] == bids
        assert len(set(bids)) > 10


async def equals(awaitable, wanted):
    return await awaitable == wanted
