"""The daemon that benchmarks start, and the packages that only they need."""

import json

import pytest

from autobid_sim.benchmarks.extras import require
from autobid_sim.benchmarks.launcher import (
    CONFIG_FILE,
    RequestRefused,
    as_process,
    in_process,
)
from autobid_sim.benchmarks.processes import AUTOBID, measure


@pytest.fixture
def live_folder(tmp_path, monkeypatch):
    """The data folder of an installation that the environment names."""
    folder = tmp_path / "live"
    monkeypatch.setenv("AUTOBID_STORAGE__FOLDER", str(folder))
    return folder


def test_a_daemon_and_its_commands_leave_a_live_installation_alone(
    tmp_path, live_folder
):
    with as_process(tmp_path) as daemon:
        daemon.wait_until_ready()
        assert json.loads(daemon.ask("/status"))["campaigns"] == 0
        with pytest.raises(RequestRefused, match="404"):
            daemon.ask("/bids/nobody")
        measure([*AUTOBID, "freeze", "--config", CONFIG_FILE], tmp_path)
        assert 20 < daemon.stop() < 2000

    assert (tmp_path / "autobid-data").is_dir()
    assert not live_folder.exists()


async def test_roles_in_process_get_a_folder_that_is_removed(live_folder):
    async with in_process(pacing={"remember_days": 7}) as context:
        folder = context.settings.storage.folder
        assert folder.is_dir()
        assert context.settings.pacing.remember_days == 7

    assert not folder.exists()
    assert not live_folder.exists()


def test_a_daemon_that_cannot_start_says_why(tmp_path):
    with (
        as_process(tmp_path, controller={"no_such_setting": 1}) as daemon,
        pytest.raises(RuntimeError, match="no_such_setting"),
    ):
        daemon.wait_until_ready()


def test_a_missing_package_names_the_extra():
    with pytest.raises(SystemExit, match=r"no_such_rival.*\[bench\]"):
        require("no_such_rival.models")
