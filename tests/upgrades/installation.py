"""Opening an installation of tests/fixtures/v1, and checking it against what its release found.

The control law may change, so a bid that it decides is only held to within a step of the last.
"""

import csv
from contextlib import asynccontextmanager, chdir
from datetime import datetime

import msgspec

from autobid.cli.wiring import ROLES, open_context, open_history, open_index
from autobid.core.base.instants import to_us
from autobid.operations import ledger_export
from autobid.operations.dead_letters import resend_events
from autobid.service.driver import drive
from autobid.service.runtime.clocks import ManualClock
from autobid.service.runtime.switch_log import SwitchLog
from autobid.service.settings.schema import Settings
from tests.service.helpers import Rig, eventually, published

PATIENCE_SECONDS = 60
WORKING_ROLES = {name: role for name, role in ROLES.items() if name != "http"}
# Columns of a decision that no control law may change.
FACTS = (
    "market",
    "currency",
    "billing",
    "live",
    "spent_micros",
    "budget_micros",
    "period_start_us",
    "period_end_us",
)
HELD = ("frozen by an operator", "reverted by an operator")
# Alerts about what was stored. The others depend on the control law.
STORED_ALERTS = (
    "unknown_campaign",
    "opening_spend_missing",
    "bad_rows",
    "source_gap",
    "journal_gap",
)


@asynccontextmanager
async def opened(folder, expected, now=None, **servers):
    """The installation with no role running yet."""
    settings = Settings(**expected["settings"] | servers)
    clock = ManualClock(to_us(datetime.fromisoformat(now or expected["clock"])))
    with chdir(folder):
        async with (
            open_context(settings, clock) as context,
            drive(context, WORKING_ROLES) as driver,
        ):
            yield Rig(driver)


async def check_as_stored(rig, expected):
    """What can be read before any role runs."""
    check_ledger(ledger_lines(rig), expected["ledger"])
    await check_switches(rig, expected)
    check_rows(await newest_messages(rig), expected["bids"])
    assert await index_micros(rig, expected) == expected["index_micros"]
    letters = [(letter.kind, letter.problem) for letter in await rig.dead_letters()]
    assert letters == [(it["kind"], it["problem"]) for it in expected["dead_letters"]]


async def check_continued(rig, expected):
    """Take the four further ticks, in which each kind of pending event must count once."""
    await rig.driver.start()
    earlier = expected["decisions"]
    for number, step in enumerate(expected["continued"]):
        if number == 2:
            # From here on, the state has been through this release's checkpoints too.
            await rig.driver.stop()
            await rig.driver.start()
        await take_step(rig, step)
        assert rig.column("spent_micros") == step["spent_micros"]
        check_ledger(ledger_lines(rig), step["ledger"])
        check_decisions(rig, step["decisions"], earlier)
        check_alerts(rig, step["alerts"])
        earlier = list(rig.rows.values())
    await check_switches(rig, expected)
    await check_index(rig, expected)


async def take_step(rig, step):
    clock_us = to_us(datetime.fromisoformat(step["clock"]))
    rig.driver.clock.set(max(clock_us, rig.driver.clock.now_us()))
    await wait_for_intake(rig)
    if step["campaigns"]:
        await rig.edit("campaigns", *step["campaigns"])
        await wait_for_intake(rig)
    for partition in (0, 1):
        await rig.send(step["events"][partition::2], partition)
    await wait_for_intake(rig)
    if step["resend_dead_letters"]:
        await resend_events(rig.context)
    await rig.tick(datetime.fromisoformat(step["tick"]))
    await wait_for_history(rig)


async def wait_for_intake(rig):
    async def has_read_everything():
        for source in ("events", "edits", "switches"):
            topic = getattr(rig.topics, source).name
            committed = await rig.log.committed(topic, rig.topics.intake_group(source))
            bounds = await rig.log.bounds(topic)
            if any(committed.get(part, 0) < bounds[part].end for part in bounds):
                return False
        return True

    await eventually(has_read_everything, PATIENCE_SECONDS)


async def wait_for_history(rig):
    bounds = await rig.log.bounds(rig.topics.reports.name)
    with open_history(rig.context.settings) as history:

        async def has_stored_everything():
            return history.position().next_offset >= bounds[0].end

        await eventually(has_stored_everything, PATIENCE_SECONDS)


def check_rows(found, stored):
    """A later release may add fields."""
    fields = stored[0].keys()
    assert [{name: row[name] for name in fields} for row in found] == stored


def ledger_lines(rig):
    with open_history(rig.context.settings) as history:
        table = ledger_export.ledger_table(history, None, None, None)
        return "".join(ledger_export.as_csv(table)).splitlines()


def check_ledger(lines, stored_lines):
    check_rows(csv.DictReader(lines), list(csv.DictReader(stored_lines)))


async def check_switches(rig, expected):
    def described(switches):
        rows = msgspec.to_builtins(switches)
        return [row | {"bids": len(row["bids"])} for row in rows]

    thrown = await SwitchLog(rig.log, rig.topics).read()
    check_rows(described(thrown.oldest_first), expected["switches"])
    check_rows(described(thrown.in_force), expected["switches_in_force"])


def check_decisions(rig, stored_rows, earlier_rows):
    step_ratio = rig.context.settings.pacing.step_ratio
    earlier = {row["campaign_id"]: row for row in earlier_rows}
    for stored in stored_rows:
        name = stored["campaign_id"]
        found = rig.rows[name]
        before = earlier.get(name, found)
        is_stopped = stored["bid_micros"] == 0
        is_held = stored["reason"] in HELD
        pinned = (*FACTS, "reason") if is_stopped or is_held else FACTS
        for column in pinned:
            assert found[column] == stored[column], (name, column)
        if is_stopped:
            assert found["bid_micros"] == 0, name
        elif is_held and before["reason"] in HELD:
            assert found["bid_micros"] == before["bid_micros"], name
        else:
            last = before["bid_micros"] or found["bid_micros"]
            assert 0 < last / step_ratio <= found["bid_micros"], name
            assert found["bid_micros"] <= last * step_ratio, name


def check_alerts(rig, stored):
    statuses = rig.driver.statuses.values()
    found = {alert.kind for status in statuses for alert in status.alerts}
    wanted = {alert["kind"] for alert in stored}
    assert found.intersection(STORED_ALERTS) == wanted.intersection(STORED_ALERTS)


async def newest_messages(rig):
    bids = sorted(await published(rig.context), key=lambda bid: bid.version)
    newest = {bid.campaign_id: bid for bid in bids}
    return msgspec.to_builtins([newest[name] for name in sorted(newest)])


async def index_micros(rig, expected):
    async with open_index(rig.context.settings) as index:
        ads = await index.find(list(expected["index_micros"]))
    return {ad.campaign_id: ad.bid_micros for ad in ads}


async def check_index(rig, expected):
    """Live campaigns get their new bids, and the others keep those of the system before ours."""
    wanted = {
        name: rig.rows[name]["bid_micros"] if rig.rows[name]["live"] else micros
        for name, micros in expected["index_micros"].items()
    }

    async def is_written():
        return await index_micros(rig, expected) == wanted

    await eventually(is_written, PATIENCE_SECONDS)
