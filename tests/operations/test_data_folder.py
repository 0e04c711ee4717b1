"""Who may read the embedded data, and copying it while the daemon runs."""

import asyncio
import json
from stat import S_IMODE

from tests.core.helpers import TICK, event
from tests.operations.site import command, write_config
from tests.service.helpers import daemon, fleet

LIVE = {"rollout": {"mode": "live"}, "pacing": {"require_opening_spend": False}}
ROLES = ("intake", "controller", "history-writer", "index-writer")


def config_of(folder):
    storage = {"folder": folder / "data"}
    return write_config(folder / "autobid.toml", {"storage": storage})


def open_to_others(folder):
    paths = [folder, *folder.iterdir()]
    return [path.name for path in paths if S_IMODE(path.stat().st_mode) & 0o077]


async def test_only_the_owner_reads_a_new_or_an_older_folder_and_raw_messages_are_asked_for(
    tmp_path,
):
    data = tmp_path / "data"
    async with daemon(tmp_path, roles=ROLES) as rig:
        await rig.send([event(rig.now, 1, "c0", "ann@example.com", phone="555-0100")])
        await rig.tick()
        assert not open_to_others(data)
    for path in (data, *data.iterdir()):
        path.chmod(0o755)
    listing = ("dead-letters", "--config", config_of(tmp_path), "--json")
    (plain, _), (raw, _) = await asyncio.gather(
        command(*listing), command(*listing, "--raw")
    )

    assert data.name not in open_to_others(data)
    assert "log.sqlite" not in open_to_others(data)
    assert "ann@" not in plain
    assert "555-0100" not in plain
    assert "payload" not in json.loads(plain)["letters"][0]
    assert "555-0100" in raw


async def test_a_backup_taken_under_load_restores_stops_and_exact_spend(tmp_path):
    restored = tmp_path / "restored"
    sent = []
    async with daemon(tmp_path, roles=ROLES, **LIVE) as rig:
        await rig.load(**fleet(2))
        await rig.tick()
        await rig.send([event(rig.now + TICK / 2, 5000, "c0")])
        await rig.tick()
        backup = ("backup", "--out", restored / "data", "--config", config_of(tmp_path))
        copying = asyncio.create_task(command(*backup))
        while not copying.done():
            charges = [event(rig.now + TICK / 2, 0.01, "c1") for _ in range(20)]
            sent += charges
            await rig.send(charges)
            await rig.tick()
        await copying
        now = rig.now
    assert not open_to_others(restored / "data")

    async with daemon(restored, now + TICK, roles=ROLES, **LIVE) as rig:
        await rig.send(sent)
        bids = await rig.tick(now + TICK)

        assert bids["c0"] == 0
        assert rig.booked == {"c0": 5000_000_000, "c1": len(sent) * 10_000}
        assert not {"state_lost", "journal_gap", "source_gap"} & rig.alerts.keys()
