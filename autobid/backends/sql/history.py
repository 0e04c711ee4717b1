"""The `History` port on SQL. What needs polars is imported where it is used, so that `status` starts fast."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import date, datetime, timedelta
from typing import TYPE_CHECKING, Any

import msgspec
from sqlalchemy import BigInteger, Connection, RowMapping, case, cast, func, select

from autobid.backends.sql import pruning, schema
from autobid.backends.sql.database import Database, as_upsert, insert_into
from autobid.backends.sql.rows import decision, moment, storable
from autobid.core.base.instants import from_us, to_us
from autobid.errors import Unavailable
from autobid.service.formats.reports import Report, TickStatus
from autobid.service.ports.history import (
    AlertSpell,
    Curve,
    Decision,
    FleetTick,
    Position,
    ShardStatus,
    Vitals,
)

if TYPE_CHECKING:
    import polars as pl

_KEEP_VITALS = timedelta(hours=1)
_IDS_PER_QUERY = 5000


class SqlHistory:
    def __init__(self, database: Database) -> None:
        self._database = database

    def record(
        self, reports: Sequence[Report], start: int, end: int, *, lost: bool = False
    ) -> None:
        from autobid.backends.sql.recording import record

        with self._database.writing(alone=True) as connection:
            stored = _position(connection)
            if stored.next_offset < start:
                raise Unavailable(
                    f"The history went back to report {stored.next_offset}, from {start}."
                )
            record(connection, reports)
            gap = from_us(reports[0].time_us) if lost and reports else stored.gap
            position = insert_into(connection, schema.position).values(
                id=0,
                next_offset=end if lost else max(end, stored.next_offset),
                gap_us=gap and to_us(gap),
            )
            connection.execute(as_upsert(position))

    def position(self) -> Position:
        with self._database.reading() as connection:
            return _position(connection)

    def prune(self, bids_before: datetime, ledger_before: datetime) -> None:
        pruning.prune(self._database, to_us(bids_before), to_us(ledger_before))

    def campaign(self, campaign_id: str) -> Decision | None:
        table = schema.campaigns
        rows = self._rows(
            select(table).where(table.c.campaign_id == storable(campaign_id))
        )
        return decision(rows[0]) if rows else None

    def campaigns(
        self, after: str, limit: int, market: str | None = None
    ) -> list[Decision]:
        table = schema.campaigns
        query = select(table).where(
            table.c.campaign_id > storable(after), *_within(market, None)
        )
        return list(
            map(decision, self._rows(query.order_by(table.c.campaign_id).limit(limit)))
        )

    def decisions(
        self, campaign_id: str, until: datetime | None, limit: int
    ) -> list[Decision]:
        query = _newest_first(select(schema.bids), storable(campaign_id), until)
        return list(map(decision, self._rows(query.limit(limit))))

    def bids_at(
        self, time: datetime, market: str | None, campaign_id: str | None
    ) -> dict[str, int]:
        bids, ids = schema.bids.c, schema.campaigns.c.campaign_id
        in_force = case(
            (bids.live, bids.bid_micros), else_=func.nullif(bids.bid_in_force_micros, 0)
        )
        then = _newest_first(select(in_force), ids, time).limit(1).scalar_subquery()
        with self._database.reading() as connection:
            rows = connection.execute(
                select(ids, then).where(*_within(market, campaign_id))
            )
            return {campaign: bid for campaign, bid in rows if bid is not None}

    def has_market(self, market: str) -> bool:
        return bool(
            self._rows(
                select(schema.campaigns.c.market).where(*_within(market, None)).limit(1)
            )
        )

    def unknown_campaigns(self, campaign_ids: Sequence[str]) -> list[str]:
        ids = schema.campaigns.c.campaign_id
        known: set[str] = set()
        with self._database.reading() as connection:
            for start in range(0, len(campaign_ids), _IDS_PER_QUERY):
                some = list(map(storable, campaign_ids[start : start + _IDS_PER_QUERY]))
                known.update(connection.scalars(select(ids).where(ids.in_(some))))
        return [
            campaign_id
            for campaign_id in campaign_ids
            if storable(campaign_id) not in known
        ]

    def in_shadow(self) -> pl.DataFrame:
        import polars as pl

        from autobid.backends.sql.frames import fetch

        table = schema.campaigns
        amounts = (
            "bid_micros",
            "bid_in_force_micros",
            "spent_micros",
            "planned_micros",
            "budget_micros",
        )
        columns = {
            **dict.fromkeys(("campaign_id", "market", "currency", "reason"), pl.String),
            **dict.fromkeys(amounts, pl.Int64),
        }
        query = (
            select(*(table.c[name] for name in columns))
            .where(~table.c.live)
            .order_by(table.c.campaign_id)
        )
        with self._database.reading() as connection:
            return pl.concat(fetch(connection, query, columns))

    def curve(self, campaign_id: str) -> Curve | None:
        rows = self._rows(
            select(schema.curves).where(
                schema.curves.c.campaign_id == storable(campaign_id)
            )
        )
        return (
            Curve(from_us(rows[0]["time_us"]), **msgspec.json.decode(rows[0]["points"]))
            if rows
            else None
        )

    def spent_micros(self, campaign_id: str, period_start: datetime) -> int:
        period = schema.periods.c
        key = (
            period.campaign_id == storable(campaign_id),
            period.period_start_us == to_us(period_start),
        )
        return sum(
            row["net_micros"]
            for row in self._rows(select(period.net_micros).where(*key))
        )

    def ledger(
        self, first: date | None, last: date | None, campaign_id: str | None
    ) -> Iterator[pl.DataFrame]:
        from autobid.backends.sql.ledger import read_ledger

        with self._database.reading() as connection:
            yield from read_ledger(
                connection, first, last, campaign_id and storable(campaign_id)
            )

    def shards(self) -> list[ShardStatus]:
        return [
            ShardStatus(
                row["shard"],
                from_us(row["time_us"]),
                msgspec.json.decode(row["status"], type=TickStatus),
                list(map(decision, msgspec.json.decode(row["off_plan"]))),
            )
            for row in self._rows(select(schema.shards).order_by(schema.shards.c.shard))
        ]

    def ticks(self, since: datetime) -> list[FleetTick]:
        tick = schema.ticks.c
        counts = [
            cast(func.sum(column), BigInteger) for column in (tick.changed, tick.events)
        ]
        shares = [
            func.sum(share * tick.campaigns)
            / func.nullif(cast(func.sum(tick.campaigns), BigInteger), 0)
            for share in (tick.spent_share, tick.planned_share)
        ]
        query = select(tick.time_us, *counts, *shares, func.max(tick.lag_seconds))
        query = (
            query.where(tick.time_us >= to_us(since))
            .group_by(tick.time_us)
            .order_by(tick.time_us)
        )
        with self._database.reading() as connection:
            return [
                FleetTick(from_us(time_us), *rest)
                for time_us, *rest in connection.execute(query).all()
            ]

    def alerts(self, limit: int) -> list[AlertSpell]:
        alert = schema.alerts.c
        query = select(schema.alerts).order_by(
            alert.until_us.desc().nulls_first(), alert.since_us, alert.kind
        )
        return [
            AlertSpell(
                **{
                    name: row[name]
                    for name in ("kind", "shard", "message", "campaigns")
                },
                since=from_us(row["since_us"]),
                until=moment(row["until_us"]),
                examples=msgspec.json.decode(row["examples"]),
            )
            for row in self._rows(query.limit(limit))
        ]

    def put_vitals(self, vitals: Vitals) -> None:
        table = schema.processes
        row = {
            "name": vitals.name,
            "time_us": to_us(vitals.time),
            "vitals": msgspec.json.encode(vitals).decode(),
        }
        with self._database.writing() as connection:
            connection.execute(as_upsert(insert_into(connection, table)), row)
            connection.execute(
                table.delete().where(
                    table.c.time_us < to_us(vitals.time - _KEEP_VITALS)
                )
            )

    def drop_vitals(self, name: str) -> None:
        with self._database.writing() as connection:
            connection.execute(
                schema.processes.delete().where(schema.processes.c.name == name)
            )

    def vitals(self) -> list[Vitals]:
        rows = self._rows(select(schema.processes).order_by(schema.processes.c.name))
        return [msgspec.json.decode(row["vitals"], type=Vitals) for row in rows]

    def _rows(self, query: Any) -> Sequence[RowMapping]:
        with self._database.reading() as connection:
            return connection.execute(query).mappings().all()


def _position(connection: Connection) -> Position:
    row = connection.execute(select(schema.position)).first()
    return Position(row.next_offset, moment(row.gap_us)) if row else Position()


def _within(market: str | None, campaign_id: str | None) -> list[Any]:
    wanted = {"market": market, "campaign_id": campaign_id}
    return [
        schema.campaigns.c[name] == storable(text)
        for name, text in wanted.items()
        if text is not None
    ]


def _newest_first(query: Any, campaign_id: Any, until: datetime | None) -> Any:
    bids = schema.bids.c
    query = query.where(bids.campaign_id == campaign_id).order_by(
        bids.time_us.desc(), bids.version.desc()
    )
    return query if until is None else query.where(bids.time_us <= to_us(until))
