"""The operating commands, run as processes beside a daemon."""

import csv
import io
import json
import re
import socket

import polars as pl
import pytest

from autobid.cli.wiring import open_context
from autobid.service.runtime.daemon import create_topics
from autobid.service.settings.loading import load_settings
from tests.core.helpers import JUNE, TICK, campaign, event, utc
from tests.operations.site import command, fleet, open_site, until, write_config


async def test_the_ledger_books_local_days_refunds_and_closed_periods(tmp_path):
    tables = {
        "campaigns": [
            campaign(
                "007", 100, period="day", timezone="America/Sao_Paulo", currency="JPY"
            )
        ]
    }
    async with open_site(tmp_path, tables) as site:
        site.now = utc("2026-06-02 01:00")
        click = event(site.now, 95.1, "007")
        await site.tick([click, click])
        site.now = utc("2026-06-02 12:00")
        await site.tick([event(site.now, 0.1, "007")])
        late = [
            event(utc("2026-06-02 02:00"), 30, "007"),
            event(site.now, 10, "007", "refund", charged_at=click["time"]),
        ]
        await site.tick(late)
        await site.status()
        await site.driver.stop()

        printed = list(csv.reader(io.StringIO((await site.run("ledger"))[0])))
        await site.run(
            "ledger", "--through", "2026-06-01", "--out", tmp_path / "june.parquet"
        )
        second_day = await site.json("ledger", "--from", "2026-06-02")
        _, error = await site.run("ledger", "--campaign", "7", exits=2)

    assert printed == [
        [
            "campaign_id",
            "day",
            "currency",
            "delivered",
            "refunded",
            "billable",
            "period_start",
        ],
        ["007", "2026-06-01", "JPY", "125.1", "10", "100", "2026-06-01T03:00:00Z"],
        ["007", "2026-06-02", "JPY", "0.1", "0", "0.1", "2026-06-02T03:00:00Z"],
    ]
    assert pl.read_parquet(tmp_path / "june.parquet")["billable"].to_list() == [100]
    assert [row["billable"] for row in second_day] == [0.1]
    assert "'7'" in error


async def test_explain_shows_each_step_and_the_index(site):
    await site.pass_hours(1, spend_at_one=1000)
    bid = site.driver.bids["a"]
    await site.bid_becomes("a", bid)

    text, _ = await site.run("explain", "a")
    past = await site.json("explain", "a", "--at", "2026-06-01T02:05+02:00")
    _, error = await site.run("explain", "a", "--at", "2026-05-01", exits=2)

    assert re.search(
        r"Spent .*Planned .*Curve's bid +\d.*P [+-]\d.*I [+-]\d.*D [+-]\d.*Guards",
        text,
        re.DOTALL,
    )
    assert f"{bid / 1e6:.4f} USD on 1 ad" in text
    assert past["decision"]["time"] == "2026-06-01T00:00:00Z"
    assert "no bid at or before 2026-05-01" in error


async def test_switches_work_and_last_with_the_controllers_down(site):
    first = dict(site.driver.bids)
    await site.pass_hours(2, spend_at_one=1000)
    await site.bid_becomes("a", site.driver.bids["a"])
    assert site.driver.bids["a"] > first["a"]
    roles = site.driver.roles
    await site.driver.stop()

    await site.run(
        "revert", "--to", JUNE.isoformat(), "--market", "north", "--note", "bad curves"
    )
    _, warning = await site.run("stop", "--campaign", "b", "--campaign", "c")
    assert "No index writer is running" in warning
    status, _ = await site.run("status")
    assert "autobid is not running" in status
    assert "revert market north to 2026-06-01 00:00:00Z (2 bids)" in status

    site.driver.roles = {name: roles[name] for name in ("index-writer", "http")}
    await site.driver.start()
    await site.status()
    for campaign_id, micros in {"a": first["a"], "b": 0, "c": 0}.items():
        await site.bid_becomes(campaign_id, micros)

    await site.driver.stop()
    site.driver.roles = roles
    await site.tick()
    await site.status()
    await site.pass_hours(1, spend_at_one=1000)
    assert site.driver.bids == {"a": first["a"], "b": 0, "c": 0}

    await site.run("resume")
    await site.pass_hours(0.25)
    assert min(site.driver.bids.values()) > 0
    assert [it["action"] for it in await site.json("switches")] == [
        "revert",
        "stop",
        "stop",
        "resume",
    ]


async def test_a_freeze_holds_bids_and_a_budget_stop_still_fires(site):
    frozen = dict(site.driver.bids)
    await site.run("freeze")
    await site.pass_hours(1, spend_at_one=500)
    assert site.driver.bids == frozen

    await site.post("/events", [event(site.now, 3000, "a")])
    await site.bid_becomes("a", 0)

    async def counted():
        return (
            'autobid_switches{action="freeze"} 1.0'
            in (await site.client.get("/metrics")).text
        )

    await until(counted)


async def test_a_mistyped_scope_is_recorded_with_a_warning(site):
    async def all_running():
        return (await site.get("/status"))["processes"]

    await until(all_running)
    _, warning = await site.run("stop", "--market", "nroth")

    assert "knows no market nroth" in warning


async def test_status_names_the_campaigns_off_plan_without_heavy_imports(tmp_path):
    async with open_site(tmp_path, fleet("calm", "\x1b[2Jloud")) as site:
        await site.tick([event(JUNE + TICK / 2, 900, "\x1b[2Jloud")])
        await site.status()

        text, imports = await site.run("status", python=["-X", "importtime"])
        document = await site.json("status")

    assert "\x1b" not in text
    assert text.index("\\x1b[2Jloud") < text.index("calm")
    assert "sqlalchemy" in imports
    assert not {"numpy", "polars", "fastapi"} & {
        line.rpartition("|")[2].strip() for line in imports.splitlines()
    }
    assert (document["campaigns"], document["money"][0]["spent_micros"]) == (
        2,
        900_000_000,
    )


async def test_in_the_wrong_folder_no_command_seems_to_work(tmp_path):
    _, error = await command("stop", cwd=tmp_path, exits=2)
    status, _ = await command("status", "--json", "--check", cwd=tmp_path, exits=1)

    assert "no installation here" in error
    assert json.loads(status)["healthy"] is False
    assert list(tmp_path.iterdir()) == []

    config = write_config(
        tmp_path / "autobid.toml", {"storage": {"folder": tmp_path / "mistyped"}}
    )
    assert (
        "Nothing was switched"
        in (await command("stop", "--config", config, exits=2))[1]
    )


async def test_with_the_history_down_a_stop_is_still_recorded(tmp_path):
    down = {
        "storage": {"folder": tmp_path},
        "history": {"url": f"postgresql://me@/books?host={tmp_path}"},
    }
    config = ("--config", write_config(tmp_path / "autobid.toml", down))

    async with open_context(load_settings(config[1])) as context:
        await create_topics(context)

    _, warning = await command("stop", "--campaign", "a", *config)
    status, _ = await command("status", *config)
    _, error = await command("ledger", *config, exits=1)

    assert "could not be checked" in warning
    assert "switch: stop campaign a" in status
    assert "cannot be used" in status and "cannot be used" in error


async def test_with_kafka_down_a_stop_fails_aloud_and_status_still_answers(tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        down = {
            "storage": {"folder": tmp_path},
            "kafka": {"servers": f"127.0.0.1:{deaf.getsockname()[1]}"},
        }
        config = ("--config", write_config(tmp_path / "autobid.toml", down))

        said, error = await command("stop", *config, exits=1)
        status, _ = await command("status", *config)

    assert (said, "may not be in force" in error) == ("", True)
    assert "switch topic cannot be read" in status


async def test_the_shadow_report_compares_our_bids_with_the_live_ones(tmp_path):
    async with open_site(
        tmp_path, fleet("high", "low", "unknown"), rollout={"mode": "shadow"}
    ) as site:
        live = {"high": 2.0, "low": 0.5}
        await site.tick(
            [
                event(JUNE + TICK / 2, 400 * bid - 200, name, bid=bid)
                for name, bid in live.items()
            ]
        )
        await site.status()

        report = await site.json("shadow", "--out", tmp_path / "shadow.csv")
        text, _ = await site.run("shadow")
        ratios = {
            name: site.driver.bids[name] / 1e6 / bid for name, bid in live.items()
        }
        assert (await site.get("/bids/high"))["bid_micros"] is None

    counts = [
        report["overall"][name]
        for name in ("campaigns", "compared", "no_live_bid", "off_plan", "corrected")
    ]
    assert counts == [3, 2, 1, 1, 1]
    assert {
        it["campaign_id"]: it["ratio"] for it in report["largest"]
    } == pytest.approx(ratios, abs=1e-4)
    assert pl.read_csv(tmp_path / "shadow.csv")["live_bid"].to_list() == [2, 0.5, None]
    assert "No live bid is known for 1 campaign." in text


async def test_an_import_names_the_campaigns_that_the_history_does_not_know(
    site, tmp_path
):
    spend = tmp_path / "spend.csv"
    spend.write_text(
        f"campaign_id,as_of,spent\na,{JUNE + TICK / 2},12\nbb,{JUNE + TICK / 2},5\n"
    )
    out, error = await site.run("import-spend", spend, "--json")
    await site.tick()
    await site.status()

    assert json.loads(out)["unknown_campaigns"] == ["bb"]
    assert "does not know 1 of these campaigns: 'bb'." in error
    assert (await site.get("/campaigns/a"))["spent_micros"] == 12_000_000


async def test_an_import_needs_no_history(site, tmp_path):
    spend, damaged = tmp_path / "spend.csv", tmp_path / "damaged.sqlite"
    spend.write_text(f"campaign_id,as_of,spent\na,{JUNE + TICK / 2},12\n")
    damaged.write_text("not a database")
    sections = {
        "storage": {"folder": tmp_path / "data"},
        "history": {"url": f"sqlite:///{damaged}"},
    }
    config = write_config(tmp_path / "other.toml", sections)
    out, error = await command("import-spend", spend, "--json", "--config", config)
    await site.tick()
    await site.status()

    assert json.loads(out)["unknown_campaigns"] is None
    assert "ids were not checked" in error
    assert (await site.get("/campaigns/a"))["spent_micros"] == 12_000_000
