"""Events per CPU second from Kafka to the ledger, against a loop of getone, pydantic and a dict.

Ours is the whole way: intake, the journal on Kafka, the controller, and the tick that books the
events, with its reports. Bids are pinned, since publishing them is no part of this path.

The rival keeps no journal and recognizes no repeats. The broker's CPU counts for neither.
"""

import asyncio
import gc
import time
from datetime import datetime
from statistics import median
from typing import Annotated, Literal

import typer
from aiokafka import AIOKafkaConsumer, TopicPartition
from pydantic import BaseModel

from autobid.core.base.instants import QUARTER_HOUR_US
from autobid.service.controller.role import run_controller
from autobid.service.driver import Driver, drive
from autobid.service.intake.role import run_intake
from autobid.service.intake.submit import send_table
from autobid.service.ports.log import Topic
from autobid.service.runtime.context import Context
from autobid.service.runtime.daemon import cancel
from autobid_sim.benchmarks.launcher import START_US, in_process
from autobid_sim.benchmarks.sample_rows import as_messages, campaign_rows, event_rows

_PARTITIONS = 4


class _RivalEvent(BaseModel):
    event_id: str
    campaign_id: str
    time: datetime
    type: Literal["impression", "click", "conversion", "refund", "heartbeat"]
    count: int = 1
    cost: float = 0.0
    pctr: float | None = None
    price: float | None = None


async def _rival(kafka: str, context: Context, events: int) -> tuple[float, int]:
    spend: dict[str, int] = {}
    async with AIOKafkaConsumer(
        bootstrap_servers=kafka, auto_offset_reset="earliest"
    ) as consumer:
        consumer.assign(
            [
                TopicPartition(context.topics.events.name, part)
                for part in range(_PARTITIONS)
            ]
        )
        started = time.process_time()
        for _ in range(events):
            event = _RivalEvent.model_validate_json((await consumer.getone()).value)
            spend[event.campaign_id] = spend.get(event.campaign_id, 0) + round(
                event.cost * 1e6
            )
        return time.process_time() - started, sum(spend.values())


async def through_the_daemon(driver: Driver) -> tuple[float, int]:
    """CPU seconds and micros booked, for the events that wait for a running controller."""
    started = time.process_time()
    intake = asyncio.create_task(run_intake(driver.context))
    try:
        await driver.tick(START_US + QUARTER_HOUR_US)
        return time.process_time() - started, driver.statuses[0].totals[0].spent_micros
    finally:
        await cancel([intake])


async def _round(
    kafka: str, messages: list[bytes], campaigns: int, ours_first: bool
) -> tuple[float, float]:
    async with in_process(kafka) as context:
        await context.log.ensure(Topic(context.topics.events.name, _PARTITIONS))
        async with drive(context, {"controller": run_controller}) as driver:
            await send_table(
                context,
                "campaigns",
                campaign_rows(campaigns).with_columns(min_bid=1, max_bid=1),
            )
            await driver.tick(START_US)
            for partition in range(_PARTITIONS):
                await driver.send_events(messages[partition::_PARTITIONS], partition)
            if ours_first:
                ours = await through_the_daemon(driver)
                await driver.stop()
            rival = await _rival(kafka, context, len(messages))
            if not ours_first:
                ours = await through_the_daemon(driver)
    assert ours[1] == rival[1], "both must arrive at the same spend"
    return ours[0], rival[0]


def main(
    kafka: Annotated[
        str,
        typer.Option(metavar="HOST:PORT", help="A broker without TLS or a password."),
    ],
    events: int = 1_000_000,
    campaigns: int = 75_600,
    rounds: int = 2,
) -> None:
    gc.set_threshold(50_000)  # as `autobid run` does; the loop gets the same
    print(
        "| Feed | autobid, events per CPU second | Loop | Ratio |\n| --- | --- | --- | --- |"
    )
    for name, click_share in (
        ("Clicks only", 1.0),
        ("2% clicks, 98% impressions", 0.02),
    ):
        messages = as_messages(
            event_rows(
                events, campaigns, START_US, START_US + QUARTER_HOUR_US, click_share
            )
        )
        runs = [
            asyncio.run(_round(kafka, messages, campaigns, number % 2 == 0))
            for number in range(rounds)
        ]
        ours, rival = (events / median(seconds) for seconds in zip(*runs, strict=True))
        print(
            f"| {name} | {ours:,.0f} | {rival:,.0f} | {ours / rival:.2f} |", flush=True
        )


if __name__ == "__main__":
    typer.run(main)
