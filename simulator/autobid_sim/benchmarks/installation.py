"""A throwaway daemon on a clock that a benchmark moves, and simulated input for it."""

import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import polars as pl

from autobid.backends.embedded.checkpoints import SqliteCheckpoints
from autobid.backends.embedded.log import SqliteLog
from autobid.backends.kafka import KafkaLog
from autobid.core.base.instants import to_us
from autobid.service.ports.log import Log
from autobid.service.runtime.clocks import ManualClock
from autobid.service.runtime.context import Context
from autobid.service.runtime.logs import configure_logging
from autobid.service.runtime.topics import Topics
from autobid.service.settings.schema import Settings
from autobid.service.settings.servers import KafkaSettings

START_US = to_us(datetime(2026, 6, 1, tzinfo=UTC))


@asynccontextmanager
async def installation(
    kafka: str | None = None, **sections: Any
) -> AsyncIterator[Context]:
    """On Kafka it uses topics of its own, and removes them."""
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        # Validated without the environment, which may name a live installation.
        settings = Settings.model_construct(
            **{
                name: _section(name, values)
                for name, values in {
                    "storage": {"folder": folder},
                    "topics": {"prefix": f"autobid-bench-{uuid4().hex[:12]}"},
                    "controller": {"grace_seconds": 3600},
                    "rollout": {"mode": "live"},
                    "logging": {"level": "error"},
                    **sections,
                }.items()
            }
        )
        configure_logging(settings.logging)
        topics = Topics(settings)
        log: Log
        if kafka:
            log = remote = KafkaLog(KafkaSettings(servers=kafka))
            stack.push_async_callback(remote.close)
            for topic in [*topics.owned, topics.journal(1, 1)]:
                stack.push_async_callback(log.delete, topic.name)
        else:
            log = stack.enter_context(closing(SqliteLog(folder / "log.sqlite")))
        checkpoints = stack.enter_context(
            closing(SqliteCheckpoints(folder / "checkpoints.sqlite"))
        )
        yield Context(settings, topics, log, ManualClock(START_US), checkpoints)


def _section(name: str, values: dict[str, Any]) -> Any:
    return getattr(Settings.model_validate({name: values}), name)


def campaign_rows(campaigns: int) -> pl.DataFrame:
    return pl.select(
        campaign_id=pl.format("campaign-{}", pl.int_range(campaigns)),
        budget=pl.lit(1e6),
        start=pl.lit("2026-06-01"),
        initial_bid=pl.lit(1.0),
    )


def event_rows(
    events: int, campaigns: int, start_us: int, end_us: int, click_share: float
) -> pl.DataFrame:
    """Clicks and impressions with 32-character ids, spread at random over campaigns and the interval."""
    random = np.random.default_rng([events, start_us])
    clicked, price = pl.col("clicked"), pl.col("amount")
    return pl.DataFrame(
        {
            "event_id": np.frombuffer(random.bytes(16 * events).hex().encode(), "S32"),
            "campaign": random.integers(campaigns, size=events),
            "time_us": np.sort(random.integers(start_us + 1, end_us, size=events)),
            "clicked": random.random(events) < click_share,
            "amount": random.integers(5, 300, size=events) / 100,
        }
    ).select(
        pl.col("event_id").cast(pl.String),
        campaign_id=pl.format("campaign-{}", "campaign"),
        time=pl.from_epoch("time_us", "us").dt.to_string("%Y-%m-%dT%H:%M:%S%.3fZ"),
        type=pl.when(clicked).then(pl.lit("click")).otherwise(pl.lit("impression")),
        cost=pl.when(clicked).then(price),
        pctr=pl.when(~clicked).then(0.02),
        price=pl.when(~clicked).then(price),
    )


def as_messages(rows: pl.DataFrame) -> list[bytes]:
    """One JSON object each, without its empty fields."""
    text = pl.struct(pl.all()).struct.json_encode().str.replace_all(r',"\w+":null', "")
    return rows.select(text.cast(pl.Binary)).to_series().to_list()
