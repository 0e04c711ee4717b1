"""The bytes that a campaign, an event and a bid take in the log and in a checkpoint."""

import asyncio

from autobid.core.base.instants import QUARTER_HOUR_US
from autobid.service.controller.role import run_controller
from autobid.service.driver import Driver, drive
from autobid.service.intake.role import run_intake
from autobid.service.intake.submit import send_table
from autobid.service.runtime.context import Context
from autobid.service.runtime.topics import read_to_end
from autobid_sim.benchmarks.launcher import START_US, in_process
from autobid_sim.benchmarks.sample_rows import as_messages, campaign_rows, event_rows

_CAMPAIGNS = 20_000
_EVENTS = 200_000


async def _sizes(context: Context, topic: str) -> list[int]:
    return [
        len(value)
        async for batch in read_to_end(context.log, topic)
        for value in batch.values
    ]


async def _journal_and_checkpoint_bytes(driver: Driver, now_us: int) -> tuple[int, int]:
    context = driver.context
    await driver.tick(now_us)
    await driver.stop()
    checkpoint = await context.checkpoints.load(0)
    assert checkpoint is not None
    journal = await _sizes(context, context.topics.journal(1, 1).name)
    return sum(journal), len(checkpoint.head) + sum(map(len, checkpoint.parts.values()))


async def main() -> None:
    roles = {"intake": run_intake, "controller": run_controller}
    async with in_process() as context, drive(context, roles) as driver:
        await send_table(context, "campaigns", campaign_rows(_CAMPAIGNS))
        journal, checkpoint = await _journal_and_checkpoint_bytes(driver, START_US)
        bids, reports = [
            await _sizes(context, topic.name)
            for topic in (context.topics.bids, context.topics.reports)
        ]
        next_us = START_US + QUARTER_HOUR_US
        await driver.send_events(
            as_messages(
                event_rows(_EVENTS, _CAMPAIGNS, START_US, next_us, click_share=0.02)
            )
        )
        later = await _journal_and_checkpoint_bytes(driver, next_us)
    print(
        f"Bytes, with {_CAMPAIGNS:,} simulated campaigns without curves, "
        "and events of which 2% are clicks"
    )
    print(f"  a campaign in a checkpoint    {checkpoint / _CAMPAIGNS:7.1f}")
    print(f"  an event in a checkpoint      {(later[1] - checkpoint) / _EVENTS:7.1f}")
    print(f"  an event in the journal       {(later[0] - journal) / _EVENTS:7.1f}")
    print(f"  a bid on the bid topic        {sum(bids) / len(bids):7.1f}")
    print(f"  a decision on the report topic{sum(reports) / _CAMPAIGNS:7.1f}")


if __name__ == "__main__":
    asyncio.run(main())
