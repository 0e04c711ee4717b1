import json
import subprocess
import sys

import polars as pl
import pytest
from typer.testing import CliRunner

from autobid.cli.main import app
from autobid.errors import InputError
from autobid_sim.strategies import PEERS

PLUG_IN = """
from autobid.core.strategy import Proposal

class Idle:
    def decide(self, view):
        return Proposal(view.initial_bid_micros * 0.0)
"""


def autobid(folder, *arguments):
    command = [sys.executable, "-P", "-m", "autobid", *arguments, "--json"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_an_exported_month_replays_under_every_peer_and_a_plug_in_is_scored(tmp_path):
    (tmp_path / "mine.py").write_text(PLUG_IN)
    options = (
        "--scenario steady --campaigns 6 --sizes 10 "
        "--strategy autobid --strategy mine:Idle --jobs 2"
    )

    ours, idle = autobid(
        tmp_path, "simulate", *options.split(), "--export", "--out", "out"
    )["means"]

    assert ours["unspent"] < 0.01
    assert (idle["strategy"], idle["unspent"], idle["dark"], idle["clicks_lost"]) == (
        "mine:Idle",
        1,
        1,
        1,
    )
    out = tmp_path / "out"
    assert "mine:Idle" in (out / "report.html").read_text()
    spend = pl.read_csv(out / "summary.csv").filter(strategy="autobid")["spend"].sum()
    assert pl.read_parquet(out / "events.parquet")["cost"].sum() == pytest.approx(spend)

    tables = (
        "--campaigns campaigns.csv --curves curves.csv "
        "--traffic traffic.csv --auctions auctions.parquet"
    )
    strategies = [word for name in PEERS for word in ("--strategy", name)]
    autobid(out, "replay", *tables.split(), *strategies, "--out", "replayed")
    replayed = pl.read_csv(out / "replayed" / "summary.csv").group_by("strategy")
    replayed = replayed.agg(pl.sum("spend", "budget"))
    assert set(replayed["strategy"]) == set(PEERS)
    assert (replayed["spend"] / replayed["budget"]).min() > 0.95


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--scenario storm", "no scenario 'storm'"),
        ("--world mars", "no world 'mars'"),
        ("--strategy magic", "daily-batch"),
        ("--strategy missing_module:Thing", "No module named"),
        ("--strategy json:JSONDecoder", "needs a method decide"),
        ("--sizes 1,ten", "whole numbers"),
        ("--real-auctions --campaigns 50000", "at most 2,702"),
        ("--real-auctions --strategy informed", "informed reference"),
        ("--target-cpc-ratio nan", "from 0.01"),
        ("--export", "--out"),
    ],
)
def test_bad_options_are_refused_before_any_run(options, words):
    with pytest.raises(InputError, match=words):
        CliRunner().invoke(app, ["simulate", *options.split()], catch_exceptions=False)
