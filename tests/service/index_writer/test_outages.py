"""The index writer while its index is down, and while writers come and go."""

import asyncio
import gc
import tracemalloc

import pytest

from autobid.service.runtime.daemon import cancel
from tests.service.index_writer.helpers import Store, counted, eventually, open_rig

pytestmark = pytest.mark.server

NAMES = [f"c{number}" for number in range(2000)]


async def test_memory_levels_off_with_the_index_killed_and_the_newest_bids_arrive_after(
    private_servers, tmp_path
):
    private_servers.start("opensearch")
    store = Store({"url": private_servers.env["OPENSEARCH"]}, "ads")
    await store.create()
    await store.add_ads(NAMES)
    async with open_rig(tmp_path, index=store.section) as rig:
        rig.start()
        await rig.publish(dict.fromkeys(NAMES, 1), version=1)
        await rig.settled()
        private_servers.kill("opensearch")

        async def held_bytes_after(versions):
            for version in versions:
                await rig.publish(dict.fromkeys(NAMES, version), version)
                await asyncio.sleep(0.05)
            await asyncio.sleep(1)
            gc.collect()
            return tracemalloc.get_traced_memory()[0]

        tracemalloc.start()
        early, late = (
            await held_bytes_after(range(2, 8)),
            await held_bytes_after(range(8, 60)),
        )
        tracemalloc.stop()
        assert late < 1.5 * early  # ten times the bids have come
        assert counted("index_backlog") == len(NAMES)

        await asyncio.to_thread(private_servers.start, "opensearch")
        await rig.settled()

    await eventually(store.bids, {f"ad-{name}": 59 for name in NAMES})
    await store.client.close()


async def test_writers_join_and_leave_while_bids_flow(
    kafka_address, opensearch_url, unique, tmp_path
):
    store = Store({"url": opensearch_url}, unique)
    await store.create()
    await store.add_ads(NAMES)
    kafka, topics = (
        {"servers": kafka_address, "session_seconds": 4},
        {"prefix": unique, "bid_partitions": 3},
    )
    async with open_rig(
        tmp_path, index=store.section, kafka=kafka, topics=topics
    ) as rig:
        rig.start()
        await rig.publish({"c0": 0}, version=100)
        for version in range(1, 5):
            await rig.publish(dict.fromkeys(NAMES, version), version)
            rig.start()
            await asyncio.sleep(1)
            if version % 2 == 0:
                await cancel([rig.writers.pop(0)])
        await rig.settled()
        await eventually(store.bids, {f"ad-{name}": 4 for name in NAMES} | {"ad-c0": 0})

        await cancel([rig.writers.pop(0)])
        await rig.switch("stop")
        await eventually(store.bids, {f"ad-{name}": 0 for name in NAMES})
    await store.close()
