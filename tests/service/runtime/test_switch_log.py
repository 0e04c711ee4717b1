"""The switch topic as it is read back, and which switches are shown as in force."""

import pytest

from autobid.backends.embedded.log import SqliteLog
from autobid.core.campaigns.switches import obeyed
from autobid.service.formats.messages import SwitchMessage
from autobid.service.runtime.switch_log import SwitchLog, ThrownSwitches
from autobid.service.runtime.topics import Topics, send_switch
from autobid.service.settings.schema import Settings
from tests.core.helpers import JUNE, TICK

TOPICS = Topics(Settings())


@pytest.fixture
async def log(tmp_path):
    log = SqliteLog(tmp_path / "log", fsync=False)
    yield log
    log.close()


def switch(text):
    """`stop m1` is for a market, `stop c1` for a campaign. A revert sets the bid of c2."""
    action, _, scope = text.removesuffix(" --all").partition(" ")
    return SwitchMessage(
        action,
        JUNE,
        market=scope if scope.startswith("m") else None,
        campaign_id=scope if scope.startswith("c") else None,
        bids={"c2": 5} if action == "revert" else {},
        ends_all=text.endswith("--all"),
    )


@pytest.mark.parametrize(
    ("thrown", "shown"),
    [
        (["stop m1", "freeze c1", "resume"], ["stop m1"]),
        (["stop m1", "stop c1", "resume --all"], []),
        (["stop m1", "freeze m2", "resume m1"], ["freeze m2"]),
        (["stop c1", "stop c2", "resume c1"], ["stop c2"]),
        (["freeze", "resume m1"], ["freeze", "resume m1"]),
        (["resume c1", "stop m1"], ["stop m1"]),
        (["stop m1", "resume c1"], ["stop m1"]),
        (["stop m1", "resume c1 --all", "resume"], ["stop m1", "resume c1 --all"]),
        (["stop c1", "stop", "resume m1", "resume"], ["stop c1"]),
        (["stop c2", "revert --all", "resume"], []),
        (["stop m1", "freeze"], ["stop m1", "freeze"]),
        (["freeze m1", "stop"], ["stop"]),
        (["stop", "freeze", "resume"], []),
        (["stop", "revert"], ["stop", "revert"]),
    ],
)
def test_only_the_switches_that_still_matter_are_listed(thrown, shown):
    in_force = ThrownSwitches(list(map(switch, thrown))).in_force

    assert in_force == list(map(switch, shown))


@pytest.mark.parametrize(
    ("thrown", "holding"),
    [
        (["stop m2", "stop c2"], None),
        (["stop", "resume c1"], None),
        (["stop m1", "freeze"], "stop m1"),
        (["stop m1", "revert"], "stop m1"),
        (["freeze c1", "stop m1"], "stop m1"),
        (["stop c1", "freeze", "resume"], "stop c1"),
        (["stop c1", "stop", "resume m1"], "stop c1"),
        (["stop m1", "stop c1", "resume c1"], "stop m1"),
        (["stop m1", "stop c1", "resume c1 --all"], None),
        (["stop", "resume m1", "freeze"], "freeze"),
    ],
)
def test_a_campaign_obeys_the_last_switch_that_changes_it(thrown, holding):
    assert obeyed(map(switch, thrown), "c1", "m1") == (holding and switch(holding))


async def test_the_pieces_of_a_large_revert_are_one_switch(log):
    bids = {f"c{number}": number for number in range(5000)}
    first = SwitchMessage("revert", JUNE, bids=bids, to=JUNE)
    second = SwitchMessage("revert", JUNE + TICK, bids=bids, to=JUNE)
    await send_switch(log, TOPICS, first)
    last_offset = await send_switch(log, TOPICS, second)

    thrown = await SwitchLog(log, TOPICS).read()

    assert last_offset > 2
    assert thrown.oldest_first == [first, second]
    assert thrown.in_force == [second]


async def test_a_piece_that_comes_after_a_read_joins_its_revert(log):
    switch_log = SwitchLog(log, TOPICS)
    await send_switch(log, TOPICS, SwitchMessage("revert", JUNE, bids={"a": 1}))
    before = await switch_log.read()
    await send_switch(log, TOPICS, SwitchMessage("revert", JUNE, bids={"b": 2}))
    after = await switch_log.read()

    assert [revert.bids for revert in before.in_force] == [{"a": 1}]
    assert [revert.bids for revert in after.in_force] == [{"a": 1, "b": 2}]


async def test_a_missing_topic_and_a_message_that_is_no_switch_add_nothing(log):
    switch_log = SwitchLog(log, TOPICS)
    assert not (await switch_log.read()).oldest_first

    await log.ensure(TOPICS.switches)
    await log.append(TOPICS.switches.name, 0, [b"\xff", b'{"action": "halt"}'])
    await send_switch(log, TOPICS, switch("stop"))

    assert (await switch_log.read()).oldest_first == [switch("stop")]
