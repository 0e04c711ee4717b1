"""`autobid bench latency` at a small size: its document, and that it leaves live data alone."""

import asyncio
import json
import os
import sys

import pytest

from autobid.backends.kafka import KafkaLog
from autobid.service.ports.log import Topic
from autobid.service.settings.servers import KafkaSettings
from tests.service.index_writer.helpers import Store


async def bench(folder, *arguments, **variables):
    small = ["--campaigns", "300", "--rounds", "1", "--singles", "5", "--json"]
    process = await asyncio.create_subprocess_exec(
        *[sys.executable, "-m", "autobid", "bench", "latency", *small, *arguments],
        cwd=folder,
        env=os.environ | variables,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    output, errors = await process.communicate()
    assert process.returncode == 0, errors.decode()
    document = json.loads(output)
    for key in ("all_bids_seconds", "single_bid_p99_seconds"):
        assert document[key].keys() == {"autobid", "stock", "floor"}
        assert min(document[key].values()) > 0
    stages = document["stages_seconds"]["stop"]["autobid"]
    assert 0 < stages["written"]["p50"] <= stages["searchable"]["p50"]
    return document, errors.decode()


async def test_with_no_servers_it_says_so_and_leaves_only_its_plot(tmp_path):
    document, errors = await bench(tmp_path, "--out", "latency.html")

    assert document["backend"] == "embedded"
    assert "embedded default" in errors
    assert [path.name for path in tmp_path.iterdir()] == ["latency.html"]
    assert (tmp_path / "latency.html").read_text().count("<svg") == 4


@pytest.mark.server
async def test_on_real_servers_it_touches_nothing_live_and_removes_its_own(
    tmp_path, kafka_address, opensearch_url, unique
):
    store = Store({"url": opensearch_url}, unique)
    await store.create()
    await store.add_ads(["campaign-00000001"])
    kafka_log = KafkaLog(KafkaSettings(servers=kafka_address))
    await kafka_log.ensure(Topic(f"{unique}.bids"))

    document, _ = await bench(
        tmp_path,
        AUTOBID_KAFKA__SERVERS=kafka_address,
        AUTOBID_INDEX__URL=opensearch_url,
        AUTOBID_INDEX__NAME=unique,
        AUTOBID_TOPICS__PREFIX=unique,
    )

    assert document["backend"] == "opensearch"
    assert [name for name in await kafka_log.topics() if unique in name] == [
        f"{unique}.bids"
    ]
    assert (await kafka_log.bounds(f"{unique}.bids"))[0].end == 0
    assert list(await store.call("GET", f"/{unique}*")) == [unique]
    assert await store.bids() == {"ad-campaign-00000001": None}
    await store.close()
    await kafka_log.close()
