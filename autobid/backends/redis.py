"""Checkpoints in Redis: a hash for each shard, changed only by a script that checks the version."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from redis import exceptions
from redis.asyncio import Redis

from autobid.errors import InputError, Unavailable
from autobid.service.ports.checkpoints import Checkpoint
from autobid.service.settings.servers import RedisSettings

_PART = b"part:"
_CONNECT_SECONDS = 5
# A large shard's checkpoint goes in one request.
_REQUEST_SECONDS = 60

# ARGV: version, head, the names as JSON, then the name and bytes of each part that is given.
# The first line makes Redis refuse the whole script, rather than half of it, when memory is full.
_SAVE = """#!lua
local stored = redis.call('HGET', KEYS[1], 'version')
if stored and tonumber(stored) >= tonumber(ARGV[1]) then return 0 end
local given, needed = {}, {}
for i = 4, #ARGV, 2 do given['part:' .. ARGV[i]] = ARGV[i + 1] end
for _, name in ipairs(cjson.decode(ARGV[3])) do
    local field = 'part:' .. name
    if not given[field] and redis.call('HEXISTS', KEYS[1], field) == 0 then return 0 end
    needed[field] = true
end
for _, field in ipairs(redis.call('HKEYS', KEYS[1])) do
    if not needed[field] then redis.call('HDEL', KEYS[1], field) end
end
for field, bytes in pairs(given) do
    if needed[field] then redis.call('HSET', KEYS[1], field, bytes) end
end
redis.call('HSET', KEYS[1], 'version', ARGV[1], 'head', ARGV[2], 'names', ARGV[3])
return 1
"""
_MAY_SAVE = "return redis.acl_check_cmd('HSET', KEYS[1], 'a', 'b')"


class RedisCheckpoints:
    def __init__(self, settings: RedisSettings, prefix: str) -> None:
        self._prefix = prefix
        self._redis = _connect(settings)
        self._save = self._redis.register_script(_SAVE)

    async def close(self) -> None:
        await self._redis.aclose()

    async def load(self, shard: int) -> Checkpoint | None:
        with _translated():
            fields: Any = await self._redis.hgetall(self._key(shard))
        if not {b"version", b"head", b"names"} <= fields.keys():
            return None
        names = msgspec.json.decode(fields[b"names"], type=frozenset[str])
        parts = {
            key.removeprefix(_PART).decode(): data
            for key, data in fields.items()
            if key.startswith(_PART)
        }
        if not names <= parts.keys():
            return None
        return Checkpoint(int(fields[b"version"]), fields[b"head"], names, parts)

    async def save(self, shard: int, checkpoint: Checkpoint) -> bool:
        names = msgspec.json.encode(checkpoint.names)
        arguments: list[Any] = [checkpoint.version, checkpoint.head, names]
        for name, data in checkpoint.parts.items():
            arguments += [name, data]
        with _translated():
            return bool(await self._save([self._key(shard)], arguments))

    async def delete(self, shard: int) -> None:
        with _translated():
            await self._redis.delete(self._key(shard))

    async def server_info(self) -> dict[str, Any]:
        with _translated():
            return dict(await self._redis.info())

    async def may_save(self) -> bool:
        """Whether this account may run scripts on its keys. Writes nothing."""
        with _translated():
            return bool(await self._redis.eval(_MAY_SAVE, 1, self._key(0)))

    def _key(self, shard: int) -> str:
        return f"{self._prefix}:checkpoint:{shard}"


def _connect(settings: RedisSettings) -> Redis:
    url = settings.url.get_secret_value()
    options: dict[str, Any] = {
        "socket_connect_timeout": _CONNECT_SECONDS,
        "socket_timeout": _REQUEST_SECONDS,
        "username": settings.username,
    }
    if settings.password:
        options["password"] = settings.password.get_secret_value()
    if url.startswith("rediss:"):
        # redis-py loads the files only when it connects, and reports them poorly.
        settings.ssl_context()
        options["ssl_ca_certs"] = settings.ca_file
        options["ssl_certfile"] = settings.cert_file
        options["ssl_keyfile"] = settings.key_file
        options["ssl_check_hostname"] = True
    try:
        return Redis.from_url(url, **options)
    except ValueError:
        raise InputError(
            "Setting 'redis.url' must look like redis://host:6379/0."
        ) from None


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except (exceptions.AuthenticationError, exceptions.NoPermissionError) as error:
        raise InputError(
            f"Redis refused the account: {error} Check [redis] and the account's rights."
        ) from None
    except (exceptions.RedisError, OSError) as error:
        raise Unavailable(f"Redis failed: {error}") from error
