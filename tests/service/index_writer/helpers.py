"""An index with ads in it, and an index writer to run against it."""

import asyncio
import inspect
import json
import time
from contextlib import asynccontextmanager

import polars as pl

from autobid.backends.elasticsearch.client import SearchClient
from autobid.cli import wiring
from autobid.core.base.instants import from_us
from autobid.service.controller.bids import publish_bids, stamp_bids
from autobid.service.formats.messages import SwitchMessage
from autobid.service.index_writer.role import run_index_writer
from autobid.service.runtime import metrics
from autobid.service.runtime.daemon import cancel, create_topics, keep_trying
from autobid.service.runtime.topics import read_to_end, send_switch
from autobid.service.settings.schema import Settings
from autobid.service.settings.servers import IndexSettings

FIELDS = {
    "campaign_id": {"type": "keyword"},
    "bid_micros": {"type": "long"},
    "autobid_version": {"type": "long"},
}


def elasticsearch_account(servers):
    env = servers.env
    account = {
        "username": env["USERNAME"],
        "password": env["PASSWORD"],
        "ca_file": env["CA_FILE"],
    }
    return {"url": env["ELASTICSEARCH"], **account}


async def eventually(read, expected, seconds=60):
    deadline = time.monotonic() + seconds
    while True:
        found = read()
        found = await found if inspect.isawaitable(found) else found
        if found == expected or time.monotonic() > deadline:
            assert found == expected
            return
        await asyncio.sleep(0.03)


def counted(name, **labels):
    return metrics.REGISTRY.get_sample_value(f"autobid_{name}", labels) or 0


class Store:
    """The team that owns the ad index: it adds, rewrites and deletes whole documents."""

    def __init__(self, connection, name):
        self.name = name
        self.section = {**connection, "name": name}
        self.client = SearchClient(IndexSettings(**self.section))
        self.call = self.client.json
        self._created = []

    async def create(self, fields=FIELDS, name=None, shards=1, **mapping):
        name = name or self.name
        self._created.append(name)
        body = {
            "settings": {"number_of_shards": shards},
            "mappings": {"properties": fields, **mapping},
        }
        await self.call("PUT", f"/{name}", body)

    async def put(self, documents, name=None, routing=None):
        lines = []
        for key, document in documents.items():
            lines += [
                {"index": {"_id": key, **({"routing": routing} if routing else {})}},
                document,
            ]
        body = "".join(json.dumps(line) + "\n" for line in lines).encode()
        answer = await self.client.send(
            "POST", f"/{name or self.name}/_bulk", body, refresh="true"
        )
        assert not json.loads(answer)["errors"], answer[:500]

    async def add_ads(self, campaigns):
        await self.put(
            {
                f"ad-{name}": {"campaign_id": name, "title": "Plumber"}
                for name in campaigns
            }
        )

    async def delete(self, key):
        await self.call("DELETE", f"/{self.name}/_doc/{key}", refresh="true")

    async def documents(self, name=None):
        answer = await self.call(
            "POST", f"/{name or self.name}/_search", {"size": 10_000}
        )
        return {hit["_id"]: hit["_source"] for hit in answer["hits"]["hits"]}

    async def bids(self, name=None):
        return {
            key: document.get("bid_micros")
            for key, document in (await self.documents(name)).items()
        }

    async def close(self):
        for name in self._created:
            await self.call("DELETE", f"/{name}", ignore_unavailable="true")
        await self.client.close()


class Rig:
    """Plays the controllers and the operator, and starts index writers."""

    def __init__(self, context):
        self.context = context
        self.log, self.topics = context.log, context.topics
        self.writers = []

    def start(self, wrap=lambda index: index):
        async def run():
            async with wiring.open_index(self.context.settings) as index:
                await run_index_writer(self.context, wrap(index))

        self.writers.append(asyncio.create_task(keep_trying("index-writer", run)))
        return self.writers[-1]

    async def stop(self):
        failed = [
            writer
            for writer in self.writers
            if writer.done() and not writer.cancelled()
        ]
        await cancel(self.writers)
        self.writers = []
        for writer in failed:
            writer.result()

    async def publish(
        self, bids, version, market="", switches_seen=0, live=True, days_ago=0
    ):
        frame = pl.DataFrame(
            {"campaign_id": list(bids), "bid_micros": list(bids.values())}
        ).with_columns(
            currency=pl.lit("USD"),
            reason=pl.lit("test"),
            market=pl.lit(market),
            live=live,
        )
        time_us = self.context.clock.now_us() - days_ago * 86_400_000_000
        topic = self.topics.bids
        await publish_bids(
            self.log,
            topic.name,
            topic.partitions,
            stamp_bids(frame, version, time_us, switches_seen),
        )

    async def switch(self, action, **scope):
        message = SwitchMessage(action, from_us(self.context.clock.now_us()), **scope)
        await send_switch(self.log, self.topics, message)

    async def settled(self):
        """Wait until the writers say that every published bid is in the index."""
        topic = self.topics.bids.name
        ends = {
            partition: bounds.end
            for partition, bounds in (await self.log.bounds(topic)).items()
        }
        await eventually(
            lambda: self.log.committed(topic, self.topics.group("index-writer")), ends
        )

    async def dead_letters(self):
        batches = [
            batch
            async for batch in read_to_end(self.log, self.topics.dead_letters.name)
        ]
        return [json.loads(value) for batch in batches for value in batch.values]


@asynccontextmanager
async def open_rig(folder, **sections):
    defaults = {
        "storage": {"folder": folder, "fsync": False},
        "rollout": {"mode": "live"},
        "writer": {"new_ads_seconds": 0.2, "reconcile_seconds": 0.3},
    }
    async with wiring.open_context(Settings(**defaults | sections)) as context:
        await create_topics(context)
        rig = Rig(context)
        try:
            yield rig
        finally:
            await rig.stop()


class Gate:
    """A real index whose writes can be held up, as if the writer had frozen, and are recorded."""

    def __init__(self):
        self.open = asyncio.Event()
        self.open.set()
        self.held = 0
        self.sent = []

    def __call__(self, index):
        write = index.write

        async def gated(changes, refresh=False):
            self.held += 1
            await self.open.wait()
            self.held -= 1
            self.sent.append(
                [(ad.campaign_id, bid_micros) for ad, bid_micros, _ in changes]
            )
            return await write(changes, refresh)

        index.write = gated
        return index
