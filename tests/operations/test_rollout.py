"""Only a selection that says so makes everyone live."""

from autobid.cli.doctor import examine
from autobid.core.campaigns.rollout import Rollout
from autobid.service.controller.rollout import rollout_of
from autobid.service.settings.schema import Settings
from tests.core.helpers import JUNE, TICK, campaign
from tests.service.helpers import daemon, settings_for

LIVE = {"mode": "live"}


async def test_a_deleted_selection_is_kept_until_the_percentage_says_everyone(tmp_path):
    steps = [
        (LIVE | {"markets": ["n"]}, {"n"}, False),
        (LIVE, {"n"}, True),
        (LIVE | {"percent": 100}, {"n", "s"}, False),
    ]
    for number, (rollout, live, alerts) in enumerate(steps):
        findings = await examine(settings_for(tmp_path, rollout=rollout))
        async with daemon(tmp_path, JUNE + number * TICK, rollout=rollout) as rig:
            await rig.load(campaigns=[campaign(name, market=name) for name in "ns"])
            await rig.tick()

            assert {
                name for name, is_live in rig.column("live").items() if is_live
            } == live
            assert ("rollout_kept" in rig.alerts) == alerts
        (counted,) = [found for found in findings if "would be live" in found.message]
        assert (counted.level == "warning") == alerts
        assert (f"{len(live)} of 2" if number else "0 of 0") in counted.message


def after(*sections):
    rollout = Rollout()
    for section in sections:
        rollout = rollout_of(Settings(rollout=section)).after(rollout)
    return rollout


def test_a_selection_outlasts_shadow_mode_and_none_means_everyone():
    shadow = {"mode": "shadow"}

    assert after(LIVE | {"campaigns": ["a"]}, shadow, LIVE).campaigns == ("a",)
    assert after(LIVE | {"markets": []}, LIVE, LIVE).is_left_over
    assert after(shadow, LIVE).everyone
    assert not after(LIVE | {"percent": 100}, LIVE).is_left_over


async def test_doctor_counts_the_campaigns_file_before_any_daemon_has_run(tmp_path):
    path = tmp_path / "campaigns.csv"
    path.write_text(
        "campaign_id,budget,start,market\na,1,2026-06-01,n\nb,1,2026-06-01,s\n"
    )
    rollout = LIVE | {"markets": ["n"]}

    findings = await examine(
        settings_for(tmp_path, rollout=rollout, tables={"campaigns": path})
    )

    assert "1 of 2 campaigns would be live." in [found.message for found in findings]
