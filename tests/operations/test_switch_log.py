"""Which switches are shown as in force."""

import pytest

from autobid.operations.switches import SwitchEntry, covering, in_force
from tests.service.history_writer.reports import JUNE


def entry(text):
    action, _, scope = text.partition(" ")
    market, campaign_id = (
        scope if scope.startswith(letter) else None for letter in "mc"
    )
    return SwitchEntry(action, JUNE, market, campaign_id, None, 0, "", "")


@pytest.mark.parametrize(
    ("thrown", "shown"),
    [
        (["stop m1", "freeze c1", "resume"], []),
        (["stop m1", "freeze m2", "resume m1"], ["freeze m2"]),
        (["stop c1", "stop c2", "resume c1"], ["stop c2"]),
        (["freeze", "resume m1"], ["freeze", "resume m1"]),
        (["resume c1", "stop m1"], ["stop m1"]),
        (["stop m1", "resume c1"], ["stop m1", "resume c1"]),
        (["stop m1", "freeze"], ["stop m1", "freeze"]),
        (["freeze m1", "stop"], ["stop"]),
        (["stop", "freeze", "resume"], []),
    ],
)
def test_only_the_switches_that_still_matter_are_listed(thrown, shown):
    assert in_force(list(map(entry, thrown))) == list(map(entry, shown))


@pytest.mark.parametrize(
    ("thrown", "obeyed"),
    [
        (["stop m2", "stop c2"], None),
        (["stop", "resume c1"], None),
        (["stop m1", "freeze"], "stop m1"),
        (["freeze c1", "stop m1"], "stop m1"),
        (["stop", "resume m1", "freeze"], "freeze"),
    ],
)
def test_a_campaign_obeys_the_last_switch_that_changes_it(thrown, obeyed):
    assert covering(list(map(entry, thrown)), "c1", "m1") == (obeyed and entry(obeyed))
