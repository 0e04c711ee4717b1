"""`autobid doctor`, as an operator runs it."""

import json
import socket
import time

import psycopg
import pytest
from redis import Redis
from typer.testing import CliRunner

from autobid.backends.kafka import KafkaLog
from autobid.cli.doctor import examine
from autobid.cli.main import app
from autobid.service.ports.log import Topic
from autobid.service.settings.schema import Settings
from tests.service.index_writer.helpers import FIELDS, Store, elasticsearch_account

THEIR_EVENTS = {
    "fields": {
        "event_id": "id",
        "campaign_id": "ad.campaign",
        "time": "ts",
        "type": "kind",
        "cost": "cents",
    },
    "types": {"CLK": "click"},
    "money_unit": "cents",
}


def said(findings, level):
    return " ".join(
        f"{found.message} {found.fix}" for found in findings if found.level == level
    )


def test_in_an_empty_folder_it_passes_and_leaves_it_empty(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("logging.disable", lambda level: None)

    result = CliRunner().invoke(app, ["doctor", "--json"])

    assert result.exit_code == 0
    assert {found["level"] for found in json.loads(result.stdout)["findings"]} == {"ok"}
    assert list(tmp_path.iterdir()) == []


def test_each_server_that_is_down_is_an_error_and_no_secret_is_shown(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("logging.disable", lambda level: None)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        (tmp_path / "autobid.toml").write_text(
            f'kafka.servers = "{address}"\nredis.url = "redis://me:hunter2@{address}"\n'
            f'history.url = "postgresql://me:hunter2@{address}/db"\n'
            'tables.campaigns = "absent.csv"\n'
            f'[index]\nurl = "http://{address}"\nname = "ads"\n'
            'username = "me"\npassword = "hunter2"\n'
        )
        result = CliRunner().invoke(
            app, ["doctor", "--config", str(tmp_path / "autobid.toml")]
        )

    assert result.exit_code == 1
    failed = {
        line.split()[1]
        for line in result.stdout.splitlines()
        if line.startswith("error")
    }
    assert failed == {"campaigns", "kafka", "redis", "history", "index"}
    assert "hunter2" not in result.output


@pytest.mark.server
async def test_it_shows_how_events_and_ads_are_read_and_changes_nothing(
    kafka_address, redis_url, postgres_url, opensearch_url, unique
):
    store = Store({"url": opensearch_url}, unique)
    await store.create(FIELDS | {"cpc": {"type": "double"}})
    await store.put({"ad": {"campaign_id": "007", "cpc": 2.75}})
    sections = {
        "kafka": {"servers": kafka_address},
        "redis": {"url": redis_url},
        "history": {"url": postgres_url},
        "index": store.section
        | {"bid_field": "cpc", "bid_unit": "currency", "stop": "remove"},
        "topics": {"prefix": unique},
    }
    log, topic = KafkaLog(Settings(**sections).kafka), f"{unique}-clicks"
    await log.ensure(Topic(topic, 2, retention_days=1))
    await log.ensure(Topic(f"{unique}.switches", retention_days=30))
    click = {
        "id": "e1",
        "ad": {"campaign": "007"},
        "ts": int(time.time()),
        "kind": "CLK",
        "cents": 250,
    }
    await log.append(topic, 1, [json.dumps(click).encode()])

    unmapped = await examine(Settings(**sections, events={"topic": topic}))
    mapped = await examine(
        Settings(**sections, events={"topic": topic, **THEIR_EVENTS})
    )

    assert "would be set aside" in said(unmapped, "error")
    assert "1 click 'e1' of campaign '007'" in said(mapped, "ok")
    assert "cost 2.5." in said(mapped, "ok")
    assert "campaign '007' with a bid of 2.75" in said(mapped, "ok")
    assert "only for 1 days" in said(mapped, "warning")
    assert [found.fix.split()[-1] for found in mapped if found.level == "error"] == [
        "retention.ms=-1"
    ]
    assert {name for name in await log.topics() if unique in name} == {
        topic,
        f"{unique}.switches",
    }
    assert await store.documents() == {"ad": {"campaign_id": "007", "cpc": 2.75}}
    with psycopg.connect(postgres_url) as database, Redis.from_url(redis_url) as redis:
        assert (
            database.execute(
                "SELECT * FROM pg_tables WHERE schemaname = 'public'"
            ).fetchall()
            == []
        )
        assert redis.keys(f"*{unique}*") == []
    await log.close()
    await store.close()


@pytest.mark.server
async def test_it_finds_a_write_block_and_a_server_without_scripting(
    servers, unique, tmp_path
):
    servers.require("elasticsearch")
    store = Store(elasticsearch_account(servers), unique)
    await store.create()
    section = store.section | {"username": "writer"}
    common = {"rollout": {"mode": "live"}, "storage": {"folder": tmp_path}}

    assert said(await examine(Settings(index=section, **common)), "error") == ""
    await store.call("PUT", f"/{unique}/_settings", {"index.blocks.write": True})
    errors = said(
        await examine(Settings(index=section | {"stop": "remove"}, **common)), "error"
    )

    assert "Writes are refused" in errors
    assert "Painless" in errors
    await store.close()


@pytest.mark.server
async def test_it_warns_of_a_redis_that_can_lose_checkpoints(private_servers, tmp_path):
    private_servers.start("redis")
    settings = Settings(
        redis={"url": private_servers.env["REDIS"]}, storage={"folder": tmp_path}
    )
    assert "appendonly" not in said(await examine(settings), "warning")
    with Redis.from_url(private_servers.env["REDIS"]) as redis:
        for name, value in {
            "appendonly": "no",
            "maxmemory": "1gb",
            "maxmemory-policy": "allkeys-lru",
        }.items():
            redis.config_set(name, value)

    warnings = said(await examine(settings), "warning")

    assert "appendonly yes" in warnings
    assert "noeviction" in warnings
