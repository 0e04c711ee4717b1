"""Real servers for tests, through deploy/servers.sh."""

import json
import os
import subprocess
import urllib.request
from functools import cached_property
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[1] / "deploy" / "servers.sh"


def skip_unless_ci(reason):
    """A skipped test proves nothing, so under CI whatever is missing is a failure."""
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


class Servers:
    """One set of servers: by default the one that `make test` starts."""

    def __init__(self, state=None, offset=None):
        self._options = (
            [] if state is None else ["--state", str(state), "--offset", str(offset)]
        )

    def _run(self, *arguments):
        return subprocess.run(
            [SCRIPT, *self._options, *arguments], capture_output=True, text=True
        )

    def _do(self, *arguments):
        result = self._run(*arguments)
        assert result.returncode == 0, result.stderr

    @cached_property
    def env(self):
        """KAFKA, REDIS, POSTGRES, OPENSEARCH, ELASTICSEARCH, *_TLS and their credentials."""
        return dict(line.split("=", 1) for line in self._run("env").stdout.splitlines())

    def require(self, name):
        if self._run("status", name).returncode:
            skip_unless_ci(
                f"{name} is not running; `deploy/servers.sh start {name}` starts it or says why not"
            )
        return self.env[name.upper()]

    def start(self, *names):
        if (result := self._run("install", *names)).returncode:
            skip_unless_ci(result.stderr.strip())
        self._do("start", *names)

    def stop(self, *names):
        self._do("stop", *names)

    def kill(self, *names):
        self._do("kill", *names)

    def restart(self, *names):
        self._do("restart", *names)


def call(method, url, body=None):
    """One JSON request to a test's own OpenSearch. A list is sent as a bulk body."""
    lines = [] if body is None else body if isinstance(body, list) else [body]
    data = "".join(json.dumps(line) + "\n" for line in lines).encode() or None
    request = urllib.request.Request(
        url, data, {"content-type": "application/json"}, method=method
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        request
    ) as response:
        return json.load(response)
