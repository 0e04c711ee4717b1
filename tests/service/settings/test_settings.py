import json
import logging
import re
import warnings
from pathlib import Path
from typing import get_args

import pytest
import structlog

from autobid.core.policy import Policy
from autobid.errors import InputError
from autobid.service.intake.checking import table_options
from autobid.service.runtime.logs import configure_logging
from autobid.service.settings.loading import load_settings
from autobid.service.settings.schema import LoggingSettings, Settings
from autobid.tables import Upload, read_campaigns

SECRET = "hunter2-hunter2"


def load(tmp_path, text):
    (tmp_path / "autobid.toml").write_text(text)
    return load_settings(tmp_path / "autobid.toml")


def test_the_environment_wins_over_the_file_key_by_key(tmp_path, monkeypatch):
    monkeypatch.setenv("AUTOBID_CONTROLLER__SHARDS", "4")
    monkeypatch.setenv("AUTOBID_ROLLOUT__MARKETS", '["north"]')
    monkeypatch.setenv("AUTOBID_PORT", "tcp://as Kubernetes sets it")

    settings = load(
        tmp_path,
        "[controller]\nshards = 2\ntick_seconds = 60\n[rollout]\nmode = 'live'",
    )

    assert (settings.controller.shards, settings.controller.tick_seconds) == (4, 60)
    assert settings.rollout.markets == ("north",)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("tick = 3", "'tick'"),
        ("[kafak]", "'kafak'"),
        ("[controller]\ntick_secs = 3", "'controller.tick_secs'"),
        ("[controller]\ntick_seconds = 0", "'controller.tick_seconds'"),
        ("[events.fields]\ncots = 'x'", "cots"),
        ("[pacing]\nstep_ratio = 0.5", "step_ratio"),
        ("[pacing]\nstep_ratio = inf", "'pacing.step_ratio'"),
        ("[pacing]\nstep = 2", "unknown setting 'pacing.step'"),
        ("[events]\ntimezone = 'Europe/Vienna'", "time_format"),
        ("[rollout]\npercent = 5", "mode"),
        ("[controller", "not valid TOML"),
        (f"[kafka]\nservers = 'a:1'\npasword = '{SECRET}'", "'kafka.pasword'"),
        (f"[redis]\nurl = 'http://me:{SECRET}@host'", "'redis'"),
    ],
)
def test_a_mistake_is_named_and_no_secret_is_shown(tmp_path, text, named):
    with pytest.raises(InputError, match=re.escape(named)) as raised:
        load(tmp_path, text)
    assert SECRET not in str(raised.value)


@pytest.mark.parametrize(
    "variable", ["AUTOBID_CONTROLER__SHARDS", "AUTOBID_CONTROLLER__SHRDS"]
)
def test_an_unknown_variable_is_named(monkeypatch, variable):
    monkeypatch.setenv(variable, "2")
    with pytest.raises(InputError, match=r"(?i)controler|shrds"):
        load_settings()


def test_pacing_is_the_policy_but_waits_for_opening_spend(tmp_path, monkeypatch):
    assert load(tmp_path, "").pacing == Policy(require_opening_spend=True)

    monkeypatch.setenv("AUTOBID_PACING__PRORATE", "false")
    chosen = load(tmp_path, "[pacing]\nstep_ratio = 2").pacing
    assert chosen == Policy(step_ratio=2, prorate=False, require_opening_spend=True)


def test_files_are_found_beside_the_configuration_wherever_the_command_runs(tmp_path):
    settings = load(
        tmp_path,
        "[storage]\nfolder = 'state'\n[tables]\ncampaigns = 'c.csv'\ncurves = '/k.csv'",
    )

    assert settings.storage.folder == tmp_path / "state"
    assert (settings.tables.campaigns, settings.tables.curves) == (
        tmp_path / "c.csv",
        Path("/k.csv"),
    )


@pytest.mark.parametrize(
    ("text", "live"),
    [
        ("", True),
        ("[rollout]\nmode = 'shadow'", False),
        ("[index]\nurl = 'http://127.0.0.1:9200'\nname = 'ads'", False),
        ("[kafka]\nservers = '127.0.0.1:9092'", False),
        ("[kafka]\nservers = '127.0.0.1:9092'\n[rollout]\nmode = 'live'", True),
    ],
)
def test_only_the_embedded_default_is_live_unless_told(tmp_path, text, live):
    assert load(tmp_path, text).is_live == live


def test_logs_are_json_lines_without_passwords(capsys):
    handlers = logging.root.handlers[:]
    configure_logging(LoggingSettings())
    try:
        structlog.get_logger().warning("ours", cause=f"redis://:{SECRET}@host refused")
        logging.getLogger("library").warning(
            "postgresql://me:%s@host/db is down", SECRET
        )
        warnings.showwarning("no column 'Region'", UserWarning, "", 0)
    finally:
        structlog.reset_defaults()
        logging.root.handlers = handlers

    ours, theirs, warned = map(json.loads, capsys.readouterr().err.splitlines())
    assert ours["cause"] == "redis://:***@host refused"
    assert warned["event"] == "no column 'Region'"
    assert theirs["event"] == "postgresql://me:***@host/db is down"


def test_the_manual_lists_every_setting():
    manual = (Path(__file__).parents[3] / "docs" / "configuration.md").read_text()
    parts = {
        part.split("`")[1].strip("[]"): part
        for part in re.split(r"\n## (?=`)", manual)[1:]
    }

    for name, section in Settings.model_fields.items():
        model = (get_args(section.annotation) or [section.annotation])[0]
        listed = re.findall(r"^\| `(\w+)` \|", parts[name], re.MULTILINE)
        declared = vars(Policy()) if model is Policy else model.model_fields
        assert set(listed) == set(declared), name


@pytest.mark.parametrize(
    ("text", "advice", "setting"),
    [
        (
            "campaign_id,budget,start\na,5,03/04/2027",
            'Set tables.date_order to "dmy"',
            "date_order = 'dmy'",
        ),
        (
            "campaign_id;budget;start\na;1,200;2027-03-01",
            'Set tables.decimal to "."',
            "decimal = '.'",
        ),
        (
            "Name,budget,start\na,5,2027-03-01",
            "set tables.columns.campaign_id = 'YOUR_COLUMN'",
            "columns.campaign_id = 'Name'",
        ),
        (
            "campaign_id,budget,start,max_bdi\na,5,2027-03-01,2",
            "set tables.columns.max_bid = 'max_bdi'. If not, set tables.columns.max_bid = ''",
            "columns.max_bid = ''",
        ),
    ],
)
def test_a_table_that_the_daemon_cannot_read_names_the_setting_that_mends_it(
    tmp_path, text, advice, setting
):
    file = Upload("campaigns.csv", text.encode())
    with pytest.raises(InputError, match=re.escape(advice)):
        read_campaigns(file, table_options(load(tmp_path, "")))

    assert (
        read_campaigns(file, table_options(load(tmp_path, f"tables.{setting}"))).height
        == 1
    )
