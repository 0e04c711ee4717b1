"""Upgrading a data folder, with the real command of each release."""

import os
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest

from autobid.backends.embedded import log
from tests.drills.site import ROOT, write_config
from tests.fixtures.v1 import restore
from tests.upgrades.installation import PATIENCE_SECONDS, check_continued, opened

EXPECTED = restore.expected("killed")
# The daemon starts at this tick, so it reads, decides, publishes and saves at once.
FIRST_STEP = EXPECTED["continued"][0]
RUN = ("run", "--role", "intake,controller,index-writer,history-writer")
NEVER = ("", 0)
MOMENTS = {
    "before intake commits what it has journaled": ("INTO commits", 1),
    "while the history takes the old reports": ("INTO autobid_ledger", 1),
    "while the checkpoint file is rebuilt": ("DELETE FROM autobid_checkpoints", 1),
    "between the old checkpoints and the new": ("DELETE FROM autobid_checkpoints", 2),
}


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "installation"
    restore.unpack("killed", folder)
    write_config(folder / "autobid.toml", EXPECTED["settings"])
    return folder


def launch(release, folder, *arguments, kill_at=NEVER):
    sql, count = kill_at
    launcher = Path(__file__).with_name("launcher.py")
    command = [sys.executable, launcher, FIRST_STEP["tick"], sql, str(count)]
    return subprocess.Popen(
        [*command, *arguments, "--config", "autobid.toml"],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(release)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    try:
        stdout, stderr = process.communicate(timeout=PATIENCE_SECONDS)
    finally:
        process.kill()
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


@pytest.mark.parametrize("moment", MOMENTS)
async def test_kill_9_during_the_first_start_loses_nothing(moment, folder, monkeypatch):
    # So that the killed process's share of the work is free in one second rather than ten.
    monkeypatch.setattr(log, "SqliteLog", partial(log.SqliteLog, lease_seconds=1))
    killed = finish(launch(ROOT, folder, *RUN, kill_at=MOMENTS[moment]))
    assert killed.returncode == -signal.SIGKILL, killed.stderr

    async with opened(folder, EXPECTED, now=FIRST_STEP["tick"]) as rig:
        await check_continued(rig, EXPECTED)


async def test_the_first_release_refuses_an_upgraded_folder_and_runs_on_the_copy(
    first_release, folder, tmp_path
):
    # Commands that only read must leave the folder to a daemon that is not upgraded yet.
    readers = [
        ["status"],
        ["dead-letters"],
        ["replay", "--journal", "--out", "replayed"],
    ]
    for reader in [launch(ROOT, folder, *arguments) for arguments in readers]:
        read = finish(reader)
        assert read.stdout, read.stderr
    shutil.copytree(folder / "data", tmp_path / "copy")
    async with opened(folder, EXPECTED) as rig:
        await check_continued(rig, EXPECTED)

    refused = finish(launch(first_release, folder, *RUN))

    assert refused.returncode > 0
    assert "but this autobid reads up to 1. Upgrade" in refused.stderr
    assert "Traceback" not in refused.stderr

    shutil.rmtree(folder / "data")
    shutil.copytree(tmp_path / "copy", folder / "data")
    daemon = launch(first_release, folder, *RUN)
    try:
        ledger = ledger_after_the_tick(first_release, folder)
    finally:
        daemon.terminate()
        ended = finish(daemon)

    assert ended.returncode == 0, ended.stderr
    assert ledger == FIRST_STEP["ledger"]


def ledger_after_the_tick(release, folder):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        lines = finish(launch(release, folder, "ledger")).stdout.splitlines()
        if lines == FIRST_STEP["ledger"] or time.monotonic() > deadline:
            return lines
