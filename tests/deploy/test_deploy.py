"""The deployment files, as far as they can be checked without a container engine or a cluster."""

import shutil
import subprocess
import sys

import kubernetes_validate
import pytest
import yaml

from autobid.cli.wiring import ROLES
from autobid.service.settings.loading import load_settings
from tests.servers import SCRIPT

DEPLOY = SCRIPT.parent
TOKEN = "a-token-of-sixteen-characters"


@pytest.fixture
def settings_from(monkeypatch):
    def load(variables, path=None):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return load_settings(path)

    return load


def test_the_example_configuration_is_valid_encrypted_and_in_shadow(settings_from):
    secrets = {
        f"AUTOBID_{section}__PASSWORD": "secret"
        for section in ("KAFKA", "REDIS", "INDEX")
    }

    settings = settings_from(secrets, DEPLOY / "autobid.toml")

    assert settings.kafka.tls
    assert not settings.is_live


def test_compose_gives_valid_settings_that_name_its_own_services(settings_from):
    services = yaml.safe_load((DEPLOY / "compose.yml").read_text())["services"]

    settings = settings_from(
        services["autobid"]["environment"] | {"AUTOBID_HTTP__TOKEN": TOKEN}
    )

    addresses = [settings.kafka.servers, settings.index.url]
    addresses += [
        url.get_secret_value() for url in (settings.redis.url, settings.history.url)
    ]
    hosts = {
        address.split("//")[-1].split("@")[-1].split("/")[0].split(":")[0]
        for address in addresses
    }
    assert len(hosts) == 4
    assert hosts <= services.keys()


def test_kubernetes_runs_every_role_with_probes_and_matches_the_schemas(settings_from):
    items = yaml.safe_load((DEPLOY / "kubernetes.yml").read_text())["items"]
    for item in items:
        kubernetes_validate.validate(item, "1.33", strict=True)
    containers = [
        item["spec"]["template"]["spec"]["containers"][0] for item in items[1:]
    ]

    assert sorted(container["args"][-1] for container in containers) == sorted(ROLES)
    for container in containers:
        variables = {
            entry["name"]: entry["value"]
            for entry in container["env"]
            if "__" in entry["name"]
        }
        http = settings_from(variables | {"AUTOBID_HTTP__TOKEN": TOKEN}).http
        assert http.port == http.probe_port == container["ports"][0]["containerPort"]
        assert container["readinessProbe"]["httpGet"]["path"] == "/ready"


def test_systemd_accepts_the_unit(tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd is not installed")
    unit = tmp_path / "autobid.service"
    unit.write_text(
        (DEPLOY / unit.name)
        .read_text()
        .replace("/opt/autobid/bin/autobid", sys.executable)
    )

    result = subprocess.run(
        ["systemd-analyze", "verify", unit], capture_output=True, text=True
    )

    assert (result.returncode, unit.name in result.stderr) == (0, False), result.stderr


@pytest.mark.server
def test_the_server_script_never_signals_a_process_that_has_its_old_pid(
    private_servers,
):
    with subprocess.Popen(
        [sys.executable, "-c", "input()"], stdin=subprocess.PIPE, start_new_session=True
    ) as other:
        (private_servers.state / "redis.pid").write_text(
            f"{other.pid}\nThu Jan  1 00:00:00 1970\n"
        )
        private_servers.stop("redis")
        assert other.poll() is None
        other.communicate(b"\n")
