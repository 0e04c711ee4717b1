from contextlib import closing

import pytest

from autobid.backends.kafka import KafkaLog
from autobid.backends.redis import RedisCheckpoints
from autobid.backends.sql.checkpoints import SqlCheckpoints
from autobid.backends.sql.database import Database
from autobid.service.settings.servers import KafkaSettings, RedisSettings


@pytest.fixture
async def kafka_log(kafka_address):
    log = KafkaLog(KafkaSettings(servers=kafka_address, session_seconds=3))
    yield log
    await log.close()


@pytest.fixture
async def redis_checkpoints(redis_url, unique):
    store = RedisCheckpoints(RedisSettings(url=redis_url), unique)
    yield store
    await store.close()


@pytest.fixture
def sql_checkpoints(tmp_path):
    with closing(Database(tmp_path / "history.sqlite")) as database:
        yield SqlCheckpoints(database)


@pytest.fixture
def postgres_checkpoints(postgres_url):
    with closing(Database(postgres_url)) as database:
        yield SqlCheckpoints(database)
