"""Checks of what autobid is given: its settings, its tables and a few real events. They only read."""

import os
import shutil
from collections.abc import AsyncIterator, Iterator
from typing import Any, get_args

from autobid.core.base.instants import DAY_US, HOUR_US, from_us
from autobid.core.base.money import MICROS
from autobid.errors import InputError
from autobid.operations.findings import Finding
from autobid.service.formats.messages import TableName
from autobid.service.intake.decoding import EventDecoder
from autobid.service.intake.submit import check_table, table_options
from autobid.service.ports.log import Log
from autobid.service.runtime.topics import Topics, read_to_end
from autobid.service.settings.schema import Settings

_SAMPLE = 100
_SHOWN = 5
_LEAST_FREE_BYTES = 2**30
_DEAREST_CHARGE = (
    50_000  # in currency units; more than a click costs in dollars or in yen
)


def check_rollout(settings: Settings) -> Iterator[Finding]:
    if not settings.is_live:
        yield Finding(
            "ok",
            "rollout",
            "Shadow mode: bids are decided and recorded, and none is written.",
        )
    elif settings.kafka and not settings.index:
        fix = "Add an [index] section, unless your own indexer reads the bid topic."
        yield Finding(
            "warning",
            "rollout",
            "Live, but bids go only to the bid topic and the data folder.",
            fix,
        )
    else:
        yield Finding("ok", "rollout", "Live: bids are written to the index.")


def check_storage(settings: Settings) -> Iterator[Finding]:
    servers = {
        "log": settings.kafka,
        "checkpoints": settings.redis,
        "history": settings.history.url,
    }
    embedded = [
        name
        for name, server in (servers | {"index": settings.index}).items()
        if not server
    ]
    if not embedded:
        return
    folder = settings.storage.folder.absolute()
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        yield Finding(
            "error",
            "storage",
            f"{nearest} is not a writable folder.",
            "Set storage.folder.",
        )
    elif (free := shutil.disk_usage(nearest).free) < _LEAST_FREE_BYTES:
        yield Finding(
            "warning",
            "storage",
            f"{nearest} has only {free / 2**20:,.0f} MB free.",
            "Make room.",
        )
    else:
        yield Finding(
            "ok",
            "storage",
            f"{folder} keeps the {', '.join(embedded)}; {free / 2**30:,.0f} GB free.",
        )
    if settings.kafka and not (settings.redis and settings.history.url):
        message = "Kafka is shared, but checkpoints or history are in a folder that only this host sees."
        yield Finding(
            "warning",
            "storage",
            message,
            "Before adding a host, set [redis] and history.url.",
        )


def check_files(settings: Settings, now_us: int) -> Iterator[Finding]:
    for name in get_args(TableName):
        if (path := getattr(settings.tables, name, None)) is None:
            continue
        try:
            table = check_table(name, path, table_options(settings), now_us)
        except InputError as error:
            yield Finding(
                "error", name, str(error), f"Mend the file, or set tables.{name}."
            )
            continue
        if table.problem:
            yield Finding("warning", name, table.problem, f"Mend those rows of {path}.")
        else:
            yield Finding(
                "ok",
                name,
                f"{0 if table.good is None else table.good.height:,} rows in {path}.",
            )
    for name, path in settings.models:
        if path is not None and not path.exists():
            yield Finding(
                "error", "models", f"There is nothing at {path}.", f"Set models.{name}."
            )


async def check_events(
    settings: Settings, log: Log | None, now_us: int
) -> AsyncIterator[Finding]:
    """`log` is None if there is none yet."""
    decoder, topic = EventDecoder(settings.events), Topics(settings).events.name
    exists = log is not None and await log.partitions(topic)
    if settings.events.topic and not exists:
        fix = "Check events.topic, and that the account may describe and read it."
        yield Finding("error", "events", f"There is no topic '{topic}'.", fix)
        return
    messages = await _latest(log, topic) if log and exists else []
    if not messages and not settings.kafka:
        yield Finding(
            "ok",
            "events",
            "They are posted over HTTP, which answers with any that it cannot use.",
        )
        return
    if not messages:
        fix = "Send events, or a heartbeat. No bid rises until the feed has spoken."
        yield Finding("warning", "events", f"'{topic}' has no message yet.", fix)
        return
    decoded = decoder.decode(messages)
    events = decoded.events
    for event in (
        events.sort("cost_micros", "time_us", descending=True)
        .head(_SHOWN)
        .iter_rows(named=True)
    ):
        yield Finding("ok", "events", _in_words(event))
    if decoded.unusable:
        first = decoded.unusable[0]
        message = (
            f"{len(decoded.unusable)} events in the last {len(messages)} messages would be set aside. "
            f"The first: {first.problem.rstrip('.')}. Its message: {first.payload[:300]!r}"
        )
        fix = "Map your names and formats in [events]: fields, types, time_format, or a decoder."
        yield Finding("warning" if events.height else "error", "events", message, fix)
    if events.height:
        for finding in _implausible(events.to_dicts(), now_us):
            yield finding


async def _latest(log: Log, topic: str) -> list[bytes]:
    messages: list[bytes] = []
    filled = [
        (number, bounds)
        for number, bounds in (await log.bounds(topic)).items()
        if bounds.end > bounds.first
    ]
    for partition, bounds in filled[:_SHOWN]:
        async for batch in read_to_end(log, topic, partition, bounds.end - _SAMPLE):
            messages += batch.values
    return messages


def _in_words(event: dict[str, Any]) -> str:
    said = f"{event['count']} {event['type']} '{event['event_id']}' of campaign '{event['campaign_id']}'"
    figures = [
        f"{name} {event[f'{name}_micros'] / MICROS:,.6f}".rstrip("0").rstrip(".")
        for name in ("cost", "price", "bid")
        if event[f"{name}_micros"]
    ]
    return (
        ", ".join(
            [f"Read as {said} at {from_us(event['time_us']).isoformat()}", *figures]
        )
        + "."
    )


def _implausible(events: list[dict[str, Any]], now_us: int) -> Iterator[Finding]:
    newest_us = max(event["time_us"] for event in events)
    if not now_us - DAY_US < newest_us < now_us + HOUR_US / 4:
        message = f"The newest event is from {from_us(newest_us).isoformat()}, which is far from now."
        yield Finding(
            "warning",
            "events",
            message,
            "Check the feed, events.time_format and events.timezone.",
        )
    dearest = (
        max(event["cost_micros"] / max(event["count"], 1) for event in events) / MICROS
    )
    if dearest > _DEAREST_CHARGE:
        message = f"One event costs {dearest:,.0f} units of its currency."
        yield Finding(
            "warning",
            "events",
            message,
            "If amounts are in cents or micros, set events.money_unit.",
        )
    elif not dearest and any(event["type"] == "click" for event in events):
        fix = "Under CPC billing, name the field of the charge in events.fields.cost."
        yield Finding(
            "warning",
            "events",
            "No click has a cost, so no spend would be counted.",
            fix,
        )
