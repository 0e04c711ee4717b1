"""Resharding, and going on after a loss: never again from zero spend."""

import asyncio
import time

import pytest
from structlog.testing import capture_logs

from autobid.errors import InputError, Unavailable
from autobid.operations import generations
from autobid.operations.generations import change_shards, recover
from autobid.service.journal.journal import open_journal
from tests.core.helpers import JUNE, TICK, campaign, event, heartbeat
from tests.service.helpers import (
    daemon,
    eventually,
    fleet,
    net_spend_micros,
    recording,
    traffic_at,
)

BATCHES = recording(30, ticks=12)


def lose(folder, *stores):
    for store in stores:
        for path in (folder / "data").glob(f"{store}.sqlite*"):
            path.unlink()


async def busy_morning(rig):
    await rig.load(**fleet(30))
    await rig.tick()
    for batch in BATCHES[:6]:
        await rig.send(batch)
        await rig.tick()
    return net_spend_micros(row for batch in BATCHES[:6] for row in batch)


async def halts(rig):
    """Whether the daemon says that its state is lost, and sends nothing."""
    before = await rig.published()
    with capture_logs() as logs:
        await rig.driver.start()
        await eventually(
            lambda: asyncio.sleep(
                0, any("state is lost" in line["event"] for line in logs)
            )
        )
        rig.driver.clock.set(rig.driver.clock.now_us() + 900_000_000)
        await asyncio.sleep(0.2)
    return await rig.published() == before


async def test_resharding_a_running_daemon_keeps_spend_bids_switches_and_remembered_ids(
    tmp_path,
):
    async with daemon(tmp_path) as rig:
        await busy_morning(rig)
        await rig.switch("stop", campaign_id="c7")
        for shards, batches in ((4, BATCHES[:9]), (2, BATCHES)):
            before = await rig.tick()
            await rig.send([row for batch in batches for row in batch])

            assert (await change_shards(rig.context, shards)).campaigns == 30
            after = await rig.tick()

            assert all(
                0.79 <= after[name] / bid <= 1.26 for name, bid in before.items() if bid
            )
            assert after["c7"] == after["c0"] == 0
            assert (
                sum(rig.driver.statuses[shard].campaigns for shard in range(shards))
                == 30
            )
            assert await rig.newest() == after
        await rig.tick(JUNE + 12 * TICK)
        assert (
            rig.column("spent_micros")
            == rig.booked
            == net_spend_micros(r for b in BATCHES for r in b)
        )


async def test_resharding_keeps_what_was_learned(tmp_path):
    async with daemon(tmp_path) as rig:
        await rig.load(**fleet(6))
        bids = await rig.tick()
        for _ in range(24):
            await rig.send(traffic_at(bids, rig.now, spend_at_one=12_000))
            bids = await rig.tick()
        assert all(bid < 600_000 for bid in bids.values())

        await change_shards(rig.context, 2)
        await rig.send(traffic_at(bids, rig.now, spend_at_one=12_000))

        assert await rig.tick() == pytest.approx(bids, rel=0.05)


async def test_an_interrupted_reshard_is_finished_by_running_it_again(
    tmp_path, monkeypatch
):
    async def die(*_):
        raise Unavailable("killed")

    async with daemon(tmp_path, controller={"shards": 2}) as rig:
        spent = await busy_morning(rig)
        with monkeypatch.context() as patch, pytest.raises(Unavailable):
            patch.setattr(generations, "start_generation", die)
            await change_shards(rig.context, 3)
        with pytest.raises(Unavailable, match="run it again"):
            await open_journal(rig.context)
        await rig.send([event(rig.now, 1, "c1")])

        await change_shards(rig.context, 3)
        await rig.tick()

        assert (
            rig.column("spent_micros")
            == rig.booked
            == spent | {"c1": spent["c1"] + 1_000_000}
        )


async def test_a_state_larger_than_one_message_is_resharded_and_found_again_without_checkpoints(
    tmp_path,
):
    async with daemon(tmp_path) as rig:
        await rig.load(
            campaigns=[campaign(f"c{number}", initial_bid=1) for number in range(6000)]
        )
        await rig.driver.tick(rig.driver.clock.now_us())
        await rig.send([event(JUNE, 3, "c5999")])
        await rig.tick()
        await rig.driver.stop()
        await change_shards(rig.context, 1)
        assert (await rig.log.bounds("autobid.journal.2"))[0].end > 1
    lose(tmp_path, "checkpoints", "history")

    async with daemon(tmp_path, JUNE + TICK) as rig:
        await rig.tick(JUNE + 2 * TICK)
        assert rig.driver.statuses[0].totals[0].spent_micros == 3_000_000


async def test_with_the_checkpoint_and_the_journals_start_gone_the_archived_copy_serves(
    tmp_path,
):
    async with daemon(tmp_path) as rig:
        await rig.load(**fleet(30))
        await rig.tick()
        await eventually(lambda: rig.context.archive.load(0))
        await rig.driver.stop()
        await rig.context.archive.save(0, await rig.context.checkpoints.load(0))
        rig.log.prune(time.time() + 15 * 86_400)
        await rig.send(BATCHES[0])
        await rig.tick()
    lose(tmp_path, "checkpoints")

    async with daemon(tmp_path, JUNE + TICK) as rig:
        await rig.tick(JUNE + 2 * TICK)
        assert +net_spend_micros(BATCHES[0]) == {
            name: s for name, s in rig.column("spent_micros").items() if s
        }
        assert "journal_gap" not in rig.alerts


async def test_with_no_state_left_it_halts_and_after_recovery_waits_for_opening_spend(
    tmp_path,
):
    pacing = {"require_opening_spend": False}
    async with daemon(tmp_path, pacing=pacing) as rig:
        await busy_morning(rig)
        await rig.switch("stop", campaign_id="c2")
        await rig.tick()
        await rig.driver.stop()
        rig.log.prune(time.time() + 15 * 86_400)
    lose(tmp_path, "checkpoints", "history")

    async with daemon(tmp_path, rig.now, pacing=pacing) as rig:
        assert await halts(rig)
        with pytest.raises(InputError, match="autobid recover"):
            await change_shards(rig.context, 2)

        assert "no checkpoint" in (await recover(rig.context)).accepted_losses[0]
        await rig.load(**fleet(30))
        await rig.tick(rig.now + TICK)
        assert await rig.published() == []
        assert "opening_spend_missing" in rig.alerts

        await rig.load(
            balances=[
                {"campaign_id": c, "as_of": rig.now, "spent": 40} for c in ("c1", "c2")
            ]
        )
        await rig.tick()
        assert await rig.newest() == {"c1": rig.rows["c1"]["bid_micros"], "c2": 0}
        assert rig.rows["c1"]["spent_micros"] == 40_000_000


@pytest.mark.parametrize("shards", [1, 2])
async def test_a_log_that_was_made_again_halts_the_daemon_until_recovery_from_the_checkpoint(
    tmp_path, shards
):
    async with daemon(tmp_path, controller={"shards": shards}) as rig:
        spent = await busy_morning(rig)
        highest = max(bid.version for bid in await rig.published())
    lose(tmp_path, "log")

    async with daemon(tmp_path, rig.now) as rig:
        for _ in range(40):  # the new journal grows past the checkpoint's offset
            await rig.load(campaigns=[campaign("c1"), campaign("c2"), campaign("c3")])
        await rig.send([*BATCHES[5], event(rig.now, 1, "c1")])
        assert await halts(rig)

        assert (await recover(rig.context)).shards == shards
        await rig.tick(rig.now + TICK)

        assert rig.column("spent_micros") == spent | {"c1": spent["c1"] + 1_000_000}
        assert min(bid.version for bid in await rig.published()) > highest


@pytest.mark.parametrize("gap", ["journal_gap", "source_gap"])
async def test_records_that_expired_unread_raise_no_bid_until_recovery(tmp_path, gap):
    async with daemon(tmp_path) as rig:
        await rig.load(**fleet(1))
        await rig.send([heartbeat(JUNE)])
        first = await rig.tick()
        await rig.driver.stop()
        if gap == "journal_gap":
            await rig.load(campaigns=[campaign("c0", 1)])
            rig.log.prune(time.time() + 15 * 86_400)
        else:
            async with rig.log.consume(
                rig.topics.events.name, rig.topics.intake_group("events")
            ) as consumer:
                await consumer.commit({0: 1000})
        await rig.load(campaigns=[campaign("c0", 30_000)])

        for _ in range(2):
            await rig.send(traffic_at(first, rig.now))
            await rig.driver.start()
            await asyncio.sleep(0.2)
            assert (await rig.tick())["c0"] <= first["c0"]
            assert "autobid recover" in rig.alerts[gap].message
            await rig.driver.stop()

        assert "expired" in (await recover(rig.context)).accepted_losses[0]
        await rig.send(traffic_at(first, rig.now))
        assert (await rig.tick())["c0"] > first["c0"]
        assert gap not in rig.alerts


async def test_quick_ticks_are_saved_and_a_store_that_refuses_us_stops_nothing(
    tmp_path, monkeypatch
):
    attempts = []

    async def refuse(shard, checkpoint):
        attempts.append(checkpoint.version)
        raise InputError("wrong password")

    async with daemon(tmp_path) as rig:
        monkeypatch.setattr(rig.context.checkpoints, "save", refuse)
        await rig.load(**fleet(1))
        for _ in range(5):
            await rig.tick()
            await asyncio.sleep(0.3)

        assert attempts
        assert (await rig.tick())["c0"] > 0
