"""Checks of the servers, for `autobid doctor`. None creates or changes anything."""

import secrets
from collections.abc import AsyncIterator, Iterator
from contextlib import closing, suppress
from typing import Any

from sqlalchemy import func, select

from autobid.backends.elasticsearch.index import SearchAdIndex
from autobid.backends.kafka import DAY_MS, KafkaLog
from autobid.backends.redis import RedisCheckpoints
from autobid.backends.sql import schema
from autobid.backends.sql.database import Database
from autobid.backends.sql.upgrading import HISTORY
from autobid.core.base.money import MICROS
from autobid.errors import InputError, Unavailable
from autobid.operations.findings import Finding
from autobid.service.ports.ad_index import Ad, Change
from autobid.service.ports.log import MAX_MESSAGE_BYTES, Topic
from autobid.service.runtime.topics import Topics
from autobid.service.settings.servers import IndexSettings, RedisSettings

# A long weekend's outage.
_LEAST_EVENT_DAYS = 3
# The archived checkpoint is up to a day old, and so is an unchanged bid.
_LEAST_DAYS = 2
_ADVISED_DAYS = 14
# Room for a message's key and framing.
_OVERHEAD_BYTES = 1000
# The first with script flags and `acl_check_cmd`.
_LEAST_REDIS = 7


async def check_kafka(log: KafkaLog, topics: Topics) -> AsyncIterator[Finding]:
    existing = await log.topics()
    yield Finding("ok", "kafka", "Connected.")
    journal_prefix = topics.journal(1, 1).name.removesuffix("1")
    journals = [
        Topic(name, retention_days=_LEAST_DAYS)
        for name in existing
        if name.startswith(journal_prefix)
    ]
    if absent := [topic for topic in topics.owned if topic.name not in existing]:
        await log.create(absent[0], only_validate=True)
        message = (
            f"{len(absent)} of autobid's topics do not exist yet; it may create them."
        )
        yield Finding("ok", "kafka", message)
    single = []
    for topic in dict.fromkeys([topics.events, *topics.owned, *journals]):
        if topic.name not in existing:
            continue
        config = await log.topic_settings(topic.name)
        for finding in _topic_findings(topic, config, topic == topics.events):
            yield finding
        if await log.replicas(topic.name) == 1:
            single.append(topic.name)
    if single:
        message = (
            f"{len(single)} topics, such as '{single[0]}', have one replica: "
            "a lost disk loses charges."
        )
        fix = "Use three brokers, and a replication factor of 3."
        yield Finding("warning", "kafka", message, fix)
    if topics.events.name in existing:
        # It raises if groups are forbidden.
        await log.committed(topics.events.name, topics.intake_group("events"))


def _topic_findings(
    topic: Topic, config: dict[str, str], is_source: bool
) -> Iterator[Finding]:
    def found(level: Any, problem: str, setting: str) -> Finding:
        fix = f"kafka-configs.sh --alter --topic {topic.name} --add-config {setting}"
        return Finding(level, "kafka", f"'{topic.name}' {problem}", fix)

    retention_ms = int(config["retention.ms"])
    kept = "for ever" if retention_ms < 0 else f"for {retention_ms / DAY_MS:.3g} days"
    least_days = _LEAST_EVENT_DAYS if is_source else _LEAST_DAYS
    level = "warning" if is_source else "error"
    if topic.retention_days is None and retention_ms >= 0:
        yield found("error", f"keeps records {kept}, not for ever.", "retention.ms=-1")
    elif 0 <= retention_ms < least_days * DAY_MS:
        problem = f"keeps records only {kept}, so an outage could lose them."
        yield found(level, problem, f"retention.ms={_ADVISED_DAYS * DAY_MS}")
    else:
        yield Finding("ok", "kafka", f"'{topic.name}' keeps records {kept}.")
    if "compact" in config["cleanup.policy"]:
        problem = "is compacted, which drops all but one record of each key."
        yield found(level, problem, "cleanup.policy=delete")
    if is_source:
        return
    if int(config["retention.bytes"]) >= 0:
        yield found("warning", "is also trimmed by size.", "retention.bytes=-1")
    if int(config["max.message.bytes"]) < MAX_MESSAGE_BYTES + _OVERHEAD_BYTES:
        yield found("error", "refuses messages of 1 MB.", "max.message.bytes=1048588")


async def check_redis(settings: RedisSettings, prefix: str) -> AsyncIterator[Finding]:
    store = RedisCheckpoints(settings, prefix)
    try:
        info = await store.server_info()
        version = str(info["redis_version"])
        yield Finding("ok", "redis", f"Connected to Redis {version}.")
        too_old = int(version.partition(".")[0]) < _LEAST_REDIS
        if too_old or info.get("cluster_enabled") or info["role"] != "master":
            message = "This is a replica, a cluster, or too old."
            fix = f"Use a primary of Redis {_LEAST_REDIS} or later."
            yield Finding("error", "redis", message, fix)
        elif not await store.may_save():
            fix = f"Grant it ~{prefix}:* +@hash +@scripting."
            yield Finding("error", "redis", "The account may not write.", fix)
    finally:
        await store.close()
    if not info["aof_enabled"]:
        message = (
            "The append-only file is off. "
            "After a restart of Redis, up to a day of journal is replayed."
        )
        yield Finding("warning", "redis", message, "Set `appendonly yes`.")
    if info["maxmemory"] and info["maxmemory_policy"].startswith("allkeys"):
        fix = "Set `maxmemory-policy noeviction`."
        yield Finding("warning", "redis", "Checkpoints can be evicted.", fix)


def check_history(url: str) -> Iterator[Finding]:
    with closing(Database(url)) as database:
        if database.address.startswith("sqlite"):
            yield Finding("ok", "history", f"It is kept in {database.address}.")
            return
        with database.connection() as connection:
            absent = HISTORY.is_absent(connection)
            version = 0 if absent else HISTORY.stored_version(connection)
            may_create = func.has_schema_privilege(func.current_schema(), "CREATE")
            may_insert = func.has_table_privilege(schema.schema.name, "INSERT")
            allowed = connection.scalar(select(may_create if absent else may_insert))
    if version > HISTORY.version:
        message = f"Its schema has version {version}, not {HISTORY.version}."
        yield Finding("error", "history", message, "Upgrade autobid.")
    elif not allowed:
        message = "The account may not write its tables."
        yield Finding("error", "history", message, "Make it the database's owner.")
    else:
        yield Finding("ok", "history", f"Connected to {database.address}.")


async def check_index(settings: IndexSettings, live: bool) -> AsyncIterator[Finding]:
    index = SearchAdIndex(settings)
    try:
        layout = await index.layout()
        indexes = ", ".join(sorted(layout.indexes))
        yield Finding("ok", "index", f"Connected; '{settings.name}' is {indexes}.")
        for finding in layout.findings:
            yield finding
        yield _sample_finding(await index.sample(), settings)
        if problem := await _why_not_writable(index, min(layout.indexes)):
            when = "" if live else " before going live"
            fix = f"Grant the rights in docs/deploying.md{when}."
            yield Finding("error" if live else "warning", "index", problem, fix)
        if settings.stop == "remove" and not await _runs_scripts(index):
            message = "The server runs no inline Painless script, which removing a field needs."
            fix = 'Allow them, or set index.stop to "flag" or "zero".'
            yield Finding("error", "index", message, fix)
    finally:
        await index.close()


def _sample_finding(ads: list[Ad], settings: IndexSettings) -> Finding:
    if not ads:
        message = f"No ad has a campaign in '{settings.campaign_field}'."
        fix = "Check index.name and index.campaign_field."
        return Finding("warning", "index", message, fix)
    ad = max(ads, key=lambda ad: ad.bid_micros is not None)
    bid = "no bid" if ad.bid_micros is None else f"a bid of {ad.bid_micros / MICROS:g}"
    message = f"The ad '{ad.id}' is read as campaign '{ad.campaign_id}' with {bid}."
    return Finding("ok", "index", message)


async def _why_not_writable(index: SearchAdIndex, name: str) -> str | None:
    """Rights are checked before the document is looked for, so an update of none shows them."""
    absent = Ad(
        campaign_id="",
        id=f"autobid-doctor-{secrets.token_hex(16)}",
        bid_micros=None,
        version=None,
        revision=(1, 0),
        index=name,
        routing="any",
    )
    try:
        await index.refresh()
        (failure,) = await index.write([Change(absent, 1, 0)])
    except InputError as error:
        return str(error)
    if "security" in failure.problem or "block" in failure.problem:
        return f"Writes are refused: {failure.problem}"
    return None


async def _runs_scripts(index: SearchAdIndex) -> bool:
    with suppress(Unavailable, InputError):
        body = {
            "size": 0,
            "terminate_after": 1,
            "query": {"script": {"script": "true"}},
        }
        await index.client.json("POST", f"{index.path}/_search", body)
        return True
    return False
