"""Starts a throwaway daemon for a benchmark, out of reach of any live installation.

`in_process` gives the daemon's roles a clock that the benchmark moves. `as_process` starts
`autobid run`, on the real clock and with its HTTP API.
"""

import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import (
    AsyncExitStack,
    asynccontextmanager,
    closing,
    contextmanager,
    suppress,
)
from datetime import UTC, datetime
from http import HTTPStatus
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from uuid import uuid4

from autobid.backends.embedded.checkpoints import open_checkpoint_file
from autobid.backends.embedded.log import SqliteLog
from autobid.backends.kafka import KafkaLog
from autobid.core.base.instants import to_us
from autobid.service.ports.log import Log
from autobid.service.runtime.clocks import ManualClock
from autobid.service.runtime.context import Context
from autobid.service.runtime.logs import configure_logging
from autobid.service.runtime.topics import Topics
from autobid.service.settings.schema import Settings
from autobid.service.settings.servers import KafkaSettings
from autobid_sim.benchmarks.processes import (
    AUTOBID,
    clean_environment,
    peak_megabytes,
)

# By section, the values of the settings that differ from their defaults.
Section = Mapping[str, Any]

START_US = to_us(datetime(2026, 6, 1, tzinfo=UTC))
CONFIG_FILE = "autobid.toml"
_LOG_FILE = "log.jsonl"
# The largest fleets take minutes to settle.
_PATIENCE_SECONDS = 300
# Short, because waits are timed.
_POLL_SECONDS = 0.01


def throwaway_settings(**sections: Any) -> Settings:
    """These sections, and the defaults of the others."""
    # Not through the constructor, which would let the environment name a live installation.
    return Settings.model_construct(**sections)


async def remove_topics(context: Context) -> None:
    topics = context.topics
    for topic in (*topics.owned, topics.journal(1, 1)):
        await context.log.delete(topic.name)


@asynccontextmanager
async def in_process(
    kafka: str | None = None, *, fsync: bool = True, **sections: Section
) -> AsyncIterator[Context]:
    """What the roles need, in a temporary folder. On Kafka it makes and removes its own topics."""
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        usual: dict[str, Section] = {
            "storage": {"folder": folder, "fsync": fsync},
            "topics": {"prefix": f"autobid-bench-{uuid4().hex[:12]}"},
            "controller": {"grace_seconds": 3600},
            "rollout": {"mode": "live"},
            "logging": {"level": "error"},
        }
        settings = throwaway_settings(**_validated(usual | sections))
        configure_logging(settings.logging)
        log: Log
        if kafka:
            log = KafkaLog(KafkaSettings(servers=kafka))
            stack.push_async_callback(log.close)
        else:
            log = stack.enter_context(closing(SqliteLog(folder / "log.sqlite", fsync)))
        checkpoints = open_checkpoint_file(folder / "checkpoints.sqlite", fsync)
        stack.callback(checkpoints.close)
        clock = ManualClock(START_US)
        context = Context(settings, Topics(settings), log, clock, checkpoints)
        if kafka:
            stack.push_async_callback(remove_topics, context)
        yield context


def _validated(sections: Mapping[str, Section]) -> dict[str, object]:
    return {
        name: type(Settings.model_fields[name].default)(**values)
        for name, values in sections.items()
    }


class RequestRefused(Exception):
    """The daemon answered with another status than 200."""


class DaemonProcess:
    """A running `autobid run`."""

    def __init__(self, process: subprocess.Popen[bytes], port: int, log: Path) -> None:
        self._process = process
        self._port = port
        self.log = log

    def connect(self) -> HTTPConnection:
        return HTTPConnection("127.0.0.1", self._port, timeout=_PATIENCE_SECONDS)

    def ask(
        self, path: str, body: bytes | None = None, kind: str = "application/json"
    ) -> bytes:
        """One request, on a connection of its own."""
        with closing(self.connect()) as connection:
            return ask_over(connection, path, body, kind)

    def wait_until(
        self, is_so: Callable[[], object], poll_seconds: float = _POLL_SECONDS
    ) -> None:
        """A request that fails counts as not yet."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline:
            if self._process.poll() is not None:
                raise RuntimeError(f"The daemon ended:\n{self.log.read_text()}")
            with suppress(ConnectionError, RequestRefused):
                if is_so():
                    return
            time.sleep(poll_seconds)
        raise TimeoutError(f"The daemon did not get there in {_PATIENCE_SECONDS} s.")

    def wait_until_ready(self) -> None:
        self.wait_until(lambda: self.ask("/ready"))

    def stop(self) -> float:
        """Send SIGTERM and wait. Returns the daemon's peak memory in megabytes."""
        self._process.terminate()
        _, status, usage = os.wait4(self._process.pid, 0)
        self._process.returncode = os.waitstatus_to_exitcode(status)
        return peak_megabytes(usage)


def ask_over(
    connection: HTTPConnection,
    path: str,
    body: bytes | None = None,
    kind: str = "application/json",
) -> bytes:
    """GET the path, or POST the body if there is one."""
    method = "GET" if body is None else "POST"
    connection.request(method, path, body, {"Content-Type": kind})
    response = connection.getresponse()
    answer = response.read()
    if response.status != HTTPStatus.OK:
        raise RequestRefused(f"{path} answered {response.status}: {answer[:300]!r}")
    return answer


@contextmanager
def as_process(folder: Path, **sections: Section) -> Iterator[DaemonProcess]:
    """Start the daemon without waiting for it. Its data and `CONFIG_FILE` stay in the folder."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    (folder / CONFIG_FILE).write_text(_as_toml(sections | {"http": {"port": port}}))
    command = [*AUTOBID, "run", "--config", CONFIG_FILE]
    log = folder / _LOG_FILE
    with log.open("w") as errors:
        process = subprocess.Popen(
            command, cwd=folder, env=clean_environment(), stderr=errors
        )
    try:
        yield DaemonProcess(process, port, log)
        process.terminate()
        process.wait(_PATIENCE_SECONDS)
    finally:
        process.kill()
        process.wait()


def _as_toml(sections: Mapping[str, Section]) -> str:
    return "".join(
        f"{section}.{key} = {json.dumps(value)}\n"
        for section, values in sections.items()
        for key, value in values.items()
    )
