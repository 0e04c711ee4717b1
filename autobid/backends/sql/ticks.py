"""Writing the status that ends each tick: the fleet's timeline, each shard's newest, and alerts."""

from collections.abc import Sequence
from typing import Any

import msgspec
from sqlalchemy import Connection, select

from autobid.backends.sql import schema
from autobid.backends.sql.database import as_upsert, insert_into
from autobid.backends.sql.rows import storable
from autobid.service.formats.reports import Report, TickStatus


def record_ticks(connection: Connection, reports: Sequence[Report]) -> None:
    ticks = [(report, report.status) for report in reports if report.status is not None]
    if not ticks:
        return
    connection.execute(
        as_upsert(insert_into(connection, schema.ticks)),
        [_tick(*tick) for tick in ticks],
    )
    newest = {report.shard: report for report, _ in ticks}
    connection.execute(
        as_upsert(insert_into(connection, schema.shards)),
        list(map(_shard, newest.values())),
    )
    connection.execute(
        schema.shards.delete().where(schema.shards.c.shard >= ticks[-1][1].shards)
    )
    _follow_alerts(connection, ticks)


def _tick(report: Report, status: TickStatus) -> dict[str, Any]:
    # Currencies cannot be added, so each one's share of its budget counts by its number of campaigns.
    funded = [totals for totals in status.totals if totals.budget_micros > 0]
    campaigns = sum(totals.campaigns for totals in funded)
    weighted = [
        (totals, totals.campaigns / max(campaigns, 1) / totals.budget_micros)
        for totals in funded
    ]
    return {
        "time_us": report.time_us,
        "shard": report.shard,
        "campaigns": campaigns,
        "changed": status.changed,
        "events": status.events,
        "spent_share": sum(totals.spent_micros * weight for totals, weight in weighted),
        "planned_share": sum(
            totals.planned_micros * weight for totals, weight in weighted
        ),
        "lag_seconds": (
            None
            if status.newest_event_us is None
            else max(0, report.time_us - status.newest_event_us) / 1e6
        ),
    }


def _shard(report: Report) -> dict[str, Any]:
    stamp = {"time_us": report.time_us, "version": report.version}
    off_plan = [row | stamp for row in report.frame().to_dicts()]
    return {
        "shard": report.shard,
        "status": _json(report.status),
        "off_plan": _json(off_plan),
        **stamp,
    }


def _follow_alerts(
    connection: Connection, ticks: Sequence[tuple[Report, TickStatus]]
) -> None:
    stored = connection.execute(
        select(schema.alerts).where(schema.alerts.c.until_us.is_(None))
    )
    active = {(row["shard"], row["kind"]): dict(row) for row in stored.mappings()}
    ended = []
    for report, status in ticks:
        present = {(report.shard, alert.kind): alert for alert in status.alerts}
        for shard, kind in active.keys() - present.keys():
            if shard == report.shard or shard >= status.shards:
                ended.append(active.pop((shard, kind)) | {"until_us": report.time_us})
        for key, alert in present.items():
            first = {
                "shard": report.shard,
                "kind": alert.kind,
                "since_us": report.time_us,
                "until_us": None,
            }
            active[key] = active.get(key, first) | {
                "message": storable(alert.message),
                "campaigns": alert.campaigns,
                "examples": _json(alert.examples),
            }
    if spells := [*ended, *active.values()]:
        connection.execute(as_upsert(insert_into(connection, schema.alerts)), spells)


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
