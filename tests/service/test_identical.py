"""One recorded input gives the same decisions through every way of running the core."""

import asyncio
from contextlib import AsyncExitStack

import polars as pl
import pytest

from autobid import Pacer
from autobid.cli.wiring import ROLES, open_context
from autobid.operations.audit import audit, audit_starts
from autobid.service.runtime.daemon import cancel, run_roles
from tests.core.helpers import JUNE, TICK
from tests.replay.helpers import replay
from tests.service.helpers import daemon, fleet, net_spend_micros, on_servers, recording

TABLES, BATCHES = fleet(12), recording(12, ticks=24)


@pytest.fixture(params=["embedded", pytest.param("kafka", marks=pytest.mark.server)])
def back_ends(request):
    if request.param == "embedded":
        return {}
    return on_servers(
        *map(request.getfixturevalue, ("unique", "kafka_address", "redis_url"))
    )


@pytest.fixture(scope="module")
def expected():
    """The Pacer's bids in micros, at each tick."""
    pacer = Pacer(**TABLES)
    ticks = [pacer.tick(JUNE)]
    for number, batch in enumerate(BATCHES, 1):
        assert pacer.observe(batch).is_empty()
        ticks.append(pacer.tick(JUNE + number * TICK))
    bids = [
        {
            name: round(bid * 1e6)
            for name, bid in tick.select("campaign_id", "bid").rows()
        }
        for tick in ticks
    ]
    assert len({bid for tick in bids for bid in tick.values()}) > 30, (
        "the input must move the bids"
    )
    assert bids[-1]["c0"] == 0
    return bids


def test_replay_decides_as_the_pacer_does(tmp_path, expected):
    events = pl.DataFrame(
        [row for batch in BATCHES for row in batch], infer_schema_length=None
    )

    _, _, rows = replay(
        tmp_path, events=events, **{name: pl.DataFrame(t) for name, t in TABLES.items()}
    )

    changes = pl.DataFrame(rows).with_columns(
        pl.col("time").cast(pl.String).str.to_datetime(time_zone="UTC")
    )
    for number, bids in enumerate(expected):
        so_far = (
            changes.filter(pl.col("time") <= JUNE + number * TICK)
            .select("campaign_id", "bid")
            .rows()
        )
        assert {name: round(float(bid) * 1e6) for name, bid in so_far} == bids, (
            f"tick {number}"
        )


async def test_the_daemon_decides_as_the_pacer_does_across_a_restart(
    tmp_path, back_ends, expected
):
    half = len(BATCHES) // 2
    async with daemon(tmp_path, **back_ends) as rig:
        await rig.load(**TABLES)
        decided = [await rig.tick()]
        for batch in BATCHES[:half]:
            await rig.send(batch)
            decided.append(await rig.tick())
        await rig.send(BATCHES[half])

    async with daemon(tmp_path, rig.now, **back_ends) as rig:
        for number in range(half, len(BATCHES)):
            await rig.send(BATCHES[number])
            decided.append(await rig.tick(JUNE + (number + 1) * TICK))

        assert decided == expected
        assert await rig.newest() == expected[-1]
        assert rig.booked == net_spend_micros(row for batch in BATCHES for row in batch)
        journal, (shard,) = await audit_starts(rig.context)
        audited = [part async for part in audit(journal, shard)]
        assert sum(part.compared for part in audited) > 30
        assert all(part.differences.is_empty() for part in audited)


async def test_workers_that_join_and_leave_decide_as_one_worker_does(
    tmp_path, back_ends
):
    batches = BATCHES[:12]

    async def run(rig, before_tick):
        await rig.load(**TABLES)
        decided = [await rig.tick()]
        for number, batch in enumerate(batches):
            await rig.send(batch)
            await before_tick(number)
            decided.append(await rig.tick())
        return decided

    async with daemon(tmp_path / "one", controller={"shards": 3}) as rig:
        alone = await run(rig, lambda number: asyncio.sleep(0))

    async with (
        daemon(tmp_path / "three", controller={"shards": 3}, **back_ends) as rig,
        AsyncExitStack() as stack,
    ):
        others = []

        async def join_and_leave(number):
            if number in (2, 4):
                context = await stack.enter_async_context(
                    open_context(rig.context.settings, rig.context.clock)
                )
                roles = {name: ROLES[name] for name in ("intake", "controller")}
                others.append(asyncio.create_task(run_roles(context, roles)))
                stack.push_async_callback(cancel, others[-1:])
                await asyncio.sleep(
                    2 if back_ends else 0.2
                )  # time for the group to take it in
            if number in (8, 10):
                await cancel([others.pop(0)])

        assert await run(rig, join_and_leave) == alone
        assert await rig.newest() == alone[-1]
