"""Writing the status that ends each tick: the fleet's timeline, each shard's newest, and alerts."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, select

from autobid.backends.sql import schema, stored_json
from autobid.backends.sql.rows import storable
from autobid.backends.sql.statements import upsert_into
from autobid.core.base.instants import SECOND_US
from autobid.service.formats.reports import Report, TickStatus

_Tick = tuple[Report, TickStatus]
_Row = dict[str, Any]
_AlertsByShardAndKind = dict[tuple[int, str], _Row]


def record_ticks(connection: Connection, reports: Sequence[Report]) -> None:
    ticks = [(report, report.status) for report in reports if report.status is not None]
    if not ticks:
        return
    rows = [_tick_row(report, status) for report, status in ticks]
    connection.execute(upsert_into(connection, schema.ticks), rows)
    _store_shards(connection, ticks)
    _follow_alerts(connection, ticks)


def _tick_row(report: Report, status: TickStatus) -> _Row:
    funded = [totals for totals in status.totals if totals.budget_micros > 0]
    campaigns = sum(totals.campaigns for totals in funded)
    spent_share = 0.0
    planned_share = 0.0
    for totals in funded:
        # Currencies cannot be added, so each one's share counts by its number of campaigns.
        weight = totals.campaigns / max(campaigns, 1) / totals.budget_micros
        spent_share += totals.spent_micros * weight
        planned_share += totals.planned_micros * weight
    return {
        "time_us": report.time_us,
        "shard": report.shard,
        "campaigns": campaigns,
        "changed": status.changed,
        "events": status.events,
        "spent_share": spent_share,
        "planned_share": planned_share,
        "lag_seconds": _lag_seconds(report, status),
    }


def _lag_seconds(report: Report, status: TickStatus) -> float | None:
    if status.newest_event_us is None:
        return None
    return max(0, report.time_us - status.newest_event_us) / SECOND_US


def _store_shards(connection: Connection, ticks: Sequence[_Tick]) -> None:
    newest = {report.shard: (report, status) for report, status in ticks}
    rows = [_shard_row(report, status) for report, status in newest.values()]
    connection.execute(upsert_into(connection, schema.shards), rows)
    _, last_status = ticks[-1]
    resharded_away = schema.shards.c.shard >= last_status.shards
    connection.execute(schema.shards.delete().where(resharded_away))


def _shard_row(report: Report, status: TickStatus) -> _Row:
    stamp = {"time_us": report.time_us, "version": report.version}
    off_plan = [row | stamp for row in report.frame().to_dicts()]
    return {
        "shard": report.shard,
        "status": stored_json.encode_status(status),
        "off_plan": stored_json.encode_off_plan(off_plan),
        **stamp,
    }


def _follow_alerts(connection: Connection, ticks: Sequence[_Tick]) -> None:
    is_active = schema.alerts.c.until_us.is_(None)
    stored = connection.execute(select(schema.alerts).where(is_active))
    active = {(row["shard"], row["kind"]): dict(row) for row in stored.mappings()}
    ended = []
    for report, status in ticks:
        ended += _end_alerts(active, report, status)
        _raise_alerts(active, report, status)
    spells = [*ended, *active.values()]
    if spells:
        connection.execute(upsert_into(connection, schema.alerts), spells)


def _end_alerts(
    active: _AlertsByShardAndKind, report: Report, status: TickStatus
) -> list[_Row]:
    """Take out the alerts that this tick no longer has, and those of shards that are gone."""
    kinds = {alert.kind for alert in status.alerts}
    ended = []
    for shard, kind in list(active):
        has_cleared = shard == report.shard and kind not in kinds
        if has_cleared or shard >= status.shards:
            spell = active.pop((shard, kind))
            ended.append(spell | {"until_us": report.time_us})
    return ended


def _raise_alerts(
    active: _AlertsByShardAndKind, report: Report, status: TickStatus
) -> None:
    """Add this tick's new alerts, and give those that go on their newest wording."""
    for alert in status.alerts:
        new_spell = {
            "shard": report.shard,
            "kind": alert.kind,
            "since_us": report.time_us,
            "until_us": None,
        }
        spell = active.setdefault((report.shard, alert.kind), new_spell)
        spell["message"] = storable(alert.message)
        spell["campaigns"] = alert.campaigns
        spell["examples"] = stored_json.encode_texts(alert.examples)
