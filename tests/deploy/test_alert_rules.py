"""The alert rules, against the metrics, the runbook and Prometheus's own tool."""

import json
import re
import shutil
import subprocess
from pathlib import Path

from autobid.core.base.alerts import AlertKind
from autobid.service.runtime import metrics
from tests.servers import skip_unless_ci

ROOT = Path(__file__).parents[2]
RULES = ROOT / "deploy/alerts.yml"
FAMILIES = {
    family.name
    for family in metrics.REGISTRY.collect()
    if family.name.startswith("autobid_")
}


def test_every_alert_has_a_runbook_entry_and_the_reverse():
    rules = re.findall(r"alert: (\w+)", RULES.read_text())

    assert sorted(rules) == sorted(
        re.findall(r"^### (\w+)", (ROOT / "docs/runbook.md").read_text(), re.M)
    )
    assert re.findall(r"runbook.md#(\w+)", RULES.read_text()) == [
        rule.lower() for rule in rules
    ]


def test_rules_use_metrics_that_exist_and_cover_every_condition_of_the_core():
    text = RULES.read_text()

    assert {
        name.removesuffix("_total") for name in re.findall(r"autobid_\w+", text)
    } <= FAMILIES
    assert set(AlertKind) <= set(re.findall(r'kind="(\w+)"', text))


def test_the_manual_lists_every_metric():
    listed = re.findall(
        r"`(autobid_\w+?)(?:_total)?[`{]", (ROOT / "docs/operating.md").read_text()
    )

    assert set(listed) >= FAMILIES


def test_prometheus_fires_the_rules_in_an_outage_and_none_in_health(tmp_path):
    if not shutil.which("promtool"):
        skip_unless_ci("promtool is not on PATH")
    roles = ("intake", "controller", "index-writer", "history-writer")
    healthy = {f'autobid_role{{role="{role}"}}': "1x60" for role in roles} | {
        "autobid_tick_interval_seconds": "900x60",
        'autobid_last_tick_timestamp_seconds{shard="0"}': "0x14 900x14 1800x14 2700x15",
        'autobid_alert{shard="0",kind="fleet_breaker"}': "0x60",
        'autobid_errors_total{role="intake"}': "0x49 1x10",
        "autobid_index_backlog": "0x54 500x1 0x3",
    }
    outage = healthy | {
        'autobid_role{role="intake"}': "1x10",
        'autobid_last_tick_timestamp_seconds{shard="0"}': "0x60",
        'autobid_alert{shard="0",kind="fleet_breaker"}': "0x50 1x10",
        'autobid_errors_total{role="intake"}': "0+10x60",
        "autobid_index_backlog": "500x60",
    }

    def case(series, firing):
        samples = [
            {"labels": f'{{alertname="Autobid{name}"}}', "value": 1} for name in firing
        ]
        query = {
            "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
            "eval_time": "58m",
        }
        inputs = [{"series": name, "values": values} for name, values in series.items()]
        return {
            "interval": "1m",
            "input_series": inputs,
            "promql_expr_test": [query | {"exp_samples": samples}],
        }

    firing = ["RoleDown", "TickOverdue", "FleetBreaker", "ServerErrors", "IndexBehind"]
    suite = tmp_path / "suite.yml"
    suite.write_text(
        json.dumps(
            {
                "rule_files": [str(RULES)],
                "tests": [case(healthy, []), case(outage, firing)],
            }
        )
    )
    result = subprocess.run(
        ["promtool", "test", "rules", suite], capture_output=True, text=True
    )

    assert result.returncode == 0, result.stdout + result.stderr
