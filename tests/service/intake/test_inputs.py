"""Edits, switches, rollout, opening spend and dead letters, through the daemon and its commands."""

import asyncio
import json
import subprocess
import sys
from datetime import timedelta

import pytest

from autobid.core.base.instants import to_us
from autobid.errors import InputError
from autobid.operations.dead_letters import resend_events
from autobid.service.intake.submit import send_events
from autobid.service.journal.journal import open_journal
from tests.core.helpers import JUNE, TICK, campaign, curve, event, heartbeat
from tests.service.helpers import daemon, eventually, fleet


def autobid(folder, *arguments):
    (folder / "autobid.toml").touch()
    environment = {"AUTOBID_STORAGE__FOLDER": str(folder / "data")}
    command = [sys.executable, "-m", "autobid", *map(str, arguments)]
    return subprocess.run(
        command,
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
        timeout=300,
    )


async def test_edits_from_the_topic_apply_in_order_and_a_bad_one_keeps_the_last_good(
    tmp_path,
):
    async with daemon(tmp_path) as rig:
        await rig.edit("curves", *curve("a"))
        for row in (
            campaign("a", 100),
            campaign("b", 5),
            campaign("a", 3000),
            campaign("a", -1),
            campaign("c", 7),
        ):
            await rig.edit("campaigns", row)
        await rig.edit("campaigns", campaign("b", 9, currency="EUR"))
        await rig.edit("traffic", {"weekday": 9, "hour": 0, "share": 1})
        await rig.edit("pets", {})
        await rig.tick()

        assert rig.column("budget_micros") == {
            "a": 3_000_000_000,
            "b": 5_000_000,
            "c": 7_000_000,
        }
        assert rig.rows["a"]["bid_micros"] == pytest.approx(1_000_000, rel=0.05)
        assert all(
            cause in rig.alerts["bad_rows"].message for cause in ("currency", "weekday")
        )
        problems = " ".join(letter.problem for letter in await rig.dead_letters())
        assert all(cause in problems for cause in ("is negative", "weekday", "pets"))
        await rig.tick(JUNE + 5 * TICK)
        assert "bad_rows" not in rig.alerts


async def test_an_unchanged_file_does_not_undo_a_later_edit_at_a_restart(tmp_path):
    path = tmp_path / "campaigns.csv"
    path.write_text("campaign_id,budget,start,initial_bid\nc,100,2026-06-01,1\n")
    async with daemon(tmp_path, tables={"campaigns": path}) as rig:
        await rig.tick()
        await rig.edit("campaigns", campaign(status="paused"))
        await rig.tick()
        await rig.driver.stop()
        assert await rig.tick() == {"c": 0}


async def test_first_campaigns_get_their_bids_without_waiting_for_a_quarter_hour(
    tmp_path,
):
    async with daemon(tmp_path) as rig:
        await rig.tick()
        rig.driver.clock.set(rig.driver.clock.now_us() + 5_000_000)
        await rig.load(**fleet(1))

        (bid,) = await eventually(rig.published)

        assert (bid.time, bid.bid_micros > 0) == (JUNE + timedelta(seconds=5), True)


async def test_switches_act_at_once_and_a_large_revert_carries_its_bids(tmp_path):
    ids = [f"c{number}" for number in range(4500)]
    async with daemon(tmp_path, controller={"shards": 2}) as rig:
        await rig.load(
            campaigns=[
                campaign(name, initial_bid=1, market=f"m{len(name)}") for name in ids
            ]
        )
        await rig.driver.tick(rig.driver.clock.now_us())
        await rig.log.append(
            rig.topics.switches.name, 0, [b'{"action": "revert", "bids": {"c1": -1}}']
        )
        await rig.switch("revert", bids=dict.fromkeys(ids, 420_000))
        await rig.switch("stop", market="m2")
        wanted = {name: 0 if len(name) == 2 else 420_000 for name in ids}

        async def in_force():
            return await rig.newest() == wanted

        await eventually(in_force)
        await rig.driver.stop()
        await rig.driver.tick(rig.driver.clock.now_us() + 900_000_000)
        assert await in_force()
        assert (await rig.published())[-1].switches_seen == 5
        assert [letter.kind for letter in await rig.dead_letters()] == ["switch"]


async def test_shadow_publishes_nothing_and_a_rollback_withdraws_what_was_live(
    tmp_path,
):
    steps = [
        ({"mode": "shadow"}, []),
        ({"mode": "live", "markets": ["n"]}, [True]),
        ({"mode": "shadow"}, [False]),
    ]
    seen = 0
    for number, (rollout, lives) in enumerate(steps):
        async with daemon(tmp_path, JUNE + number * TICK, rollout=rollout) as rig:
            await rig.load(
                campaigns=[campaign(name, market=name, initial_bid=1) for name in "ns"]
            )
            await rig.tick()
            bids = (await rig.published())[seen:]
        assert [(bid.campaign_id, bid.live) for bid in bids[-1:]] == [
            ("n", live) for live in lives
        ]
        assert all(bid.campaign_id == "n" for bid in bids)
        assert all(bid > 0 for bid in rig.column("bid_micros").values())
        seen += len(bids)


async def test_every_live_bid_is_sent_again_within_a_day(tmp_path):
    async with daemon(tmp_path) as rig:
        await rig.load(
            campaigns=[campaign(f"c{number}", status="paused") for number in range(40)]
        )
        for hours in range(0, 25, 4):
            await rig.tick(JUNE + timedelta(hours=hours))
        later = [bid for bid in await rig.published() if bid.time > JUNE]

    assert sorted(bid.campaign_id for bid in later) == sorted(rig.rows)
    assert len({bid.time for bid in later}) > 3


async def test_a_period_that_began_earlier_goes_live_once_its_opening_spend_is_imported(
    tmp_path,
):
    start = JUNE + timedelta(days=10)
    (tmp_path / "spend.csv").write_text(
        f"Campaign,as_of,spent\nc,{start.isoformat()},1000.50\n"
    )
    async with daemon(tmp_path, start) as rig:
        await rig.load(curves=curve(), campaigns=[campaign()])
        await rig.send([event(start - TICK, 5)])
        await rig.tick()
        assert await rig.published() == []
        assert (
            "require_opening_spend = false"
            in rig.alerts["opening_spend_missing"].message
        )

        for _ in range(2):
            arguments = (
                "import-spend",
                "spend.csv",
                "--column",
                "campaign_id=Campaign",
                "--json",
            )
            result = await asyncio.to_thread(autobid, tmp_path, *arguments)
            assert json.loads(result.stdout)["rows"] == 1
        await rig.send([event(start + TICK / 2, 2)])
        await rig.tick()

        assert rig.column("spent_micros") == {"c": 1_002_500_000}
        assert (await rig.newest())["c"] > 0


async def test_a_new_marketplace_can_say_that_nothing_was_spent_before(tmp_path):
    async with daemon(
        tmp_path, JUNE + timedelta(days=10), pacing={"require_opening_spend": False}
    ) as rig:
        await rig.load(**fleet(1))
        assert await rig.tick() == await rig.newest() != {"c0": 0}


async def test_dead_letters_count_once_when_fed_in_after_the_mapping_is_mended(
    tmp_path,
):
    async with daemon(tmp_path, pacing={"max_waiting_charges": 0}) as rig:
        await rig.load(**fleet(1))
        await rig.tick()
        await rig.send(
            [event(JUNE, 3, "c0", type="tap"), event(JUNE, 4, "c1"), b"\x1b[2J"]
        )
        await rig.tick()
    listed = await asyncio.to_thread(autobid, tmp_path, "dead-letters")
    assert "3 dead letters" in listed.stdout
    assert "'tap' is not one of" in listed.stdout.replace("\\", "")
    assert "\x1b" not in listed.stdout

    async with daemon(tmp_path, rig.now, events={"types": {"tap": "click"}}) as rig:
        await rig.load(**fleet(2))
        for _ in range(2):
            resent = await resend_events(rig.context)
            assert (resent.events, resent.still_unusable.total()) == (2, 1)
        await rig.tick(rig.now + TICK)

        assert rig.column("spent_micros") == {"c0": 3_000_000, "c1": 4_000_000}


async def test_posted_events_are_answered_with_those_that_cannot_count(tmp_path):
    async with daemon(tmp_path) as rig:
        posted = [
            event(JUNE, 1),
            event(JUNE, -1),
            event(JUNE + timedelta(days=31), 1, event_id="far"),
        ]

        bad = await send_events(rig.context, posted)

        assert bad["event_id"].to_list() == [posted[1]["event_id"], "far"]


async def test_a_journal_of_a_newer_format_stops_the_controller_and_junk_is_a_loss(
    tmp_path,
):
    async with daemon(tmp_path) as rig:
        await rig.load(**fleet(1))
        journal = await open_journal(rig.context)
        await rig.log.append(journal.topic, 0, [b"junk"])
        await rig.send([heartbeat(JUNE)])
        await rig.tick()
        assert "unreadable" in rig.alerts["journal_gap"].message

        await rig.log.append(journal.topic, 0, [b"\x1f"])
        with pytest.raises(InputError, match="format 31"):
            await rig.tick()


@pytest.mark.parametrize(
    ("arguments", "config", "named"),
    [
        (["run"], "[controller]\ntick = 1", "controller.tick"),
        (["run", "--role", "janitor"], "", "janitor"),
        (
            ["run", "--role", "intake"],
            "[tables]\ncampaigns = 'nowhere.csv'",
            "nowhere.csv",
        ),
        (["run", "--role", "intake"], "[events]\ntopic = 'clikcs'", "clikcs"),
        (["reshard", "--shards", "2"], "", "No daemon has run here"),
    ],
)
def test_a_mistake_exits_2_and_is_named(tmp_path, arguments, config, named):
    (tmp_path / "autobid.toml").write_text(config)

    result = autobid(tmp_path, *arguments, "--config", "autobid.toml")

    assert (result.returncode, result.stdout) == (2, "")
    assert named in result.stderr
    assert "Traceback" not in result.stderr


async def test_switches_that_intake_reads_again_do_not_stop_a_resumed_campaign(
    tmp_path,
):
    async with daemon(tmp_path) as rig:
        await rig.load(**fleet(1))
        await rig.switch("stop")
        await rig.switch("resume")
        await rig.tick()
        await rig.driver.stop()
        async with rig.log.consume(
            rig.topics.switches.name, rig.topics.intake_group("switches")
        ) as consumer:
            await consumer.commit({0: 0})

        await rig.tick()

        assert all(bid.bid_micros > 0 for bid in await rig.published())


async def test_a_stop_overtakes_a_tick_that_is_still_being_published(
    tmp_path, monkeypatch
):
    async with daemon(tmp_path) as rig:
        append, held = rig.log.append, asyncio.Event()

        async def slow_append(topic, *rest):
            if topic == rig.topics.reports.name:
                await held.wait()
            return await append(topic, *rest)

        async def stopped():
            return await rig.newest() == {"c0": 0}

        monkeypatch.setattr(rig.log, "append", slow_append)
        await rig.load(**fleet(1))
        await rig.driver.start()
        await eventually(rig.published)
        await rig.send([event(JUNE, 5000, "c0")])

        await eventually(stopped)
        assert await rig.context.checkpoints.load(0) is None


async def test_a_tick_does_not_undo_a_stop_by_a_charge_dated_just_after_it(tmp_path):
    async with daemon(tmp_path) as rig:
        await rig.load(**fleet(1))
        await rig.tick()
        await rig.driver.stop()
        rig.driver.clock.set(to_us(JUNE + TICK * 1.9))
        await rig.send([event(rig.now, 5000, "c0")])

        await rig.driver.start()
        while rig.driver.statuses[0].events == 0:
            await rig.driver.reports(1)

        assert rig.driver.bids == await rig.newest() == {"c0": 0}


async def test_emptying_the_list_of_live_markets_withdraws_them_at_once_and_makes_nobody_live(
    tmp_path,
):
    async with daemon(tmp_path, rollout={"mode": "live", "markets": ["n"]}) as rig:
        await rig.load(
            campaigns=[campaign(name, market=name, initial_bid=1) for name in "ns"]
        )
        await rig.tick()
        seen = len(await rig.published())

    async with daemon(tmp_path, rollout={"mode": "live", "markets": []}) as rig:

        async def later():
            return [
                (bid.campaign_id, bid.live) for bid in (await rig.published())[seen:]
            ]

        await rig.driver.start()
        assert await eventually(later) == [("n", False)]
        await rig.send([event(JUNE, 5000, "n")])
        await rig.tick(JUNE + TICK)
        assert set(await later()) == {("n", False)}


async def test_a_campaign_that_moves_to_a_market_in_shadow_is_withdrawn(tmp_path):
    async with daemon(tmp_path, rollout={"mode": "live", "markets": ["n"]}) as rig:
        for market in "ns":
            await rig.load(campaigns=[campaign(market=market, initial_bid=1)])
            await rig.tick()

        assert [bid.live for bid in await rig.published()] == [True, False]
