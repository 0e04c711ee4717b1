"""TLS and authentication on each real server: the right account works, and nothing else does."""

import psycopg
import pytest
from pydantic import ValidationError

from autobid.backends.redis import RedisCheckpoints
from autobid.cli import wiring
from autobid.errors import InputError, Unavailable
from autobid.service.ports.checkpoints import Checkpoint
from autobid.service.ports.log import Topic
from autobid.service.settings.schema import Settings
from tests.service.index_writer.helpers import (
    Store,
    elasticsearch_account,
    eventually,
    open_rig,
)

WRONG = "not-the-password"


async def use_kafka(env, name, password, ca_file):
    section = {"servers": env["KAFKA_TLS"], "tls": True, "username": env["USERNAME"]}
    async with wiring.open_log(
        Settings(kafka=section | {"password": password, "ca_file": ca_file})
    ) as log:
        await log.ensure(Topic(name))
        assert await log.append(name, 0, [b"bid"]) == 0
        async with log.consume(name, name) as consumer:
            while not (batches := await consumer.poll(1)):
                pass
        assert batches[0].values == [b"bid"]
        await log.delete(name)


async def use_redis(env, name, password, ca_file):
    section = {
        "url": f"rediss://{env['REDIS_TLS'].partition('@')[2]}",
        "username": env["USERNAME"],
    }
    store = RedisCheckpoints(
        Settings(redis=section | {"password": password, "ca_file": ca_file}).redis, name
    )
    try:
        assert await store.save(0, Checkpoint(1, b"head"))
        await store.delete(0)
    finally:
        await store.close()


async def use_postgres(env, name, password, ca_file):
    url = (
        env["POSTGRES_TLS"]
        .replace(env["PASSWORD"], password)
        .replace(env["CA_FILE"], ca_file or "system")
    )
    database = name.replace("-", "_")
    with psycopg.connect(env["POSTGRES"], autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {database} OWNER autobid")
        try:
            settings = Settings(
                history={"url": url.replace("/postgres?", f"/{database}?")}
            )
            with wiring.open_history(settings) as history:
                assert history.campaign("nobody") is None
        finally:
            admin.execute(f"DROP DATABASE {database} WITH (FORCE)")


async def use_elasticsearch(env, name, password, ca_file):
    account = {
        "url": env["ELASTICSEARCH"],
        "username": env["USERNAME"],
        "password": password,
        "ca_file": ca_file,
    }
    store = Store(account, name)
    try:
        assert (await store.call("GET", "/_security/_authenticate"))["username"] == env[
            "USERNAME"
        ]
    finally:
        await store.close()


USES = {
    "kafka": use_kafka,
    "redis": use_redis,
    "postgres": use_postgres,
    "elasticsearch": use_elasticsearch,
}


@pytest.mark.server
@pytest.mark.parametrize("server", USES)
async def test_only_the_right_password_and_a_trusted_certificate_connect(
    servers, unique, server
):
    servers.require(server)
    env = servers.env

    await USES[server](env, unique, env["PASSWORD"], env["CA_FILE"])

    for password, ca_file in [(WRONG, env["CA_FILE"]), (env["PASSWORD"], None)]:
        with pytest.raises((InputError, Unavailable)) as refusal:
            await USES[server](env, unique, password, ca_file)
        assert password not in str(refusal.value)


@pytest.mark.server
async def test_an_account_with_only_the_documented_rights_writes_bids(
    servers, unique, tmp_path
):
    servers.require("elasticsearch")
    store = Store(elasticsearch_account(servers), unique)
    await store.create()
    await store.add_ads([f"c{number}" for number in range(2500)])
    section = store.section | {"username": "writer"}
    expected = {f"ad-c{number}": 100 for number in range(2500)}

    async with open_rig(tmp_path, index=section) as rig:
        rig.start()
        await rig.publish(
            {name.removeprefix("ad-"): bid for name, bid in expected.items()}, version=1
        )
        await eventually(store.bids, expected)
        await store.put(
            {
                "ad-c2499": {
                    "campaign_id": "c2499",
                    "bid_micros": 1,
                    "autobid_version": 1,
                }
            }
        )
        await eventually(store.bids, expected)
    await store.close()


@pytest.mark.parametrize(
    "sections",
    [
        {"kafka": {"servers": "127.0.0.1:1", "ca_file": __file__}},
        {"redis": {"url": "redis://127.0.0.1:1", "ca_file": __file__}},
        {"index": {"url": "http://127.0.0.1:1", "name": "ads", "ca_file": __file__}},
        {"index": {"url": f"https://me:{WRONG}@127.0.0.1:1", "name": "ads"}},
    ],
)
def test_settings_that_would_expose_a_secret_are_refused(sections):
    with pytest.raises(
        ValidationError, match=r"not be encrypted|never logged"
    ) as refusal:
        Settings(**sections)
    assert WRONG not in str(refusal.value)
