"""Fixtures for real servers. Tests share them, so each test gets names of its own."""

import asyncio
import json
import random
import shutil
import tempfile
import uuid
from pathlib import Path

import pytest
import structlog

from tests.servers import SCRIPT, Servers, call

pytest_plugins = ["tests.operations.fixtures", "tests.service.index_writer.fixtures"]


@pytest.fixture(autouse=True)
def _default_logging():
    """A test that sets the log level must not set it for the next."""
    yield
    structlog.reset_defaults()


@pytest.fixture
def unique():
    """A prefix for this test's topics, keys and indexes, which are removed after it."""
    return f"test-{uuid.uuid4().hex[:12]}"


@pytest.fixture(scope="session")
def servers():
    return Servers()


@pytest.fixture
def private_servers():
    """A set that a test may stop, kill or wipe. None runs until it calls `start("kafka", ...)`."""
    # The servers' user cannot enter tmp_path.
    state = Path(tempfile.mkdtemp(prefix="autobid-servers-"))
    private = Servers(state, offset=10 * random.SystemRandom().randrange(100, 1000))
    private.state = state
    yield private
    private.kill()
    shutil.rmtree(state)


@pytest.fixture
def kafka_address(servers, unique):
    from aiokafka.admin import AIOKafkaAdminClient

    async def remove_topics():
        admin = AIOKafkaAdminClient(bootstrap_servers=address)
        await admin.start()
        if topics := [
            topic for topic in await admin.list_topics() if topic.startswith(unique)
        ]:
            await admin.delete_topics(topics)
        await admin.close()

    address = servers.require("kafka")
    yield address
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        runner.run(remove_topics())


@pytest.fixture
def redis_url(servers, unique):
    from redis import Redis

    url = servers.require("redis")
    yield url
    with Redis.from_url(url) as client:
        for key in client.scan_iter(f"*{unique}*"):
            client.delete(key)


@pytest.fixture
def postgres_url(servers, unique):
    """An empty database."""
    import psycopg

    url, name = servers.require("postgres"), unique.replace("-", "_")
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        yield f"{url.rpartition('/')[0]}/{name}"
        connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def opensearch_url(servers, unique):
    url = servers.require("opensearch")
    yield url
    call("DELETE", f"{url}/{unique}*")


@pytest.fixture
def ad_index(opensearch_url, unique):
    """The name of an empty index with the mapping of deploy/index-mapping.json."""
    call(
        "PUT",
        f"{opensearch_url}/{unique}",
        json.loads(SCRIPT.with_name("index-mapping.json").read_text()),
    )
    return unique
