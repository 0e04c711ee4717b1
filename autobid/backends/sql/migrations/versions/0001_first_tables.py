"""The tables of the first release."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
_DECISION = {
    "market": sa.Text,
    "currency": sa.Text,
    "billing": sa.Text,
    "reason": sa.Text,
    "guards": sa.Text,
    "live": sa.Boolean,
    "bid_micros": sa.BigInteger,
    "bid_in_force_micros": sa.BigInteger,
    "curve_bid_micros": sa.BigInteger,
    "wanted_bid_micros": sa.BigInteger,
    "spent_micros": sa.BigInteger,
    "planned_micros": sa.BigInteger,
    "budget_micros": sa.BigInteger,
    "period_start_us": sa.BigInteger,
    "period_end_us": sa.BigInteger,
    "p": sa.Double,
    "i": sa.Double,
    "d": sa.Double,
}


def upgrade() -> None:
    _create("autobid_schema", {"version": sa.Integer})
    _create_decisions()
    _create_books()
    _create_fleet()
    _create_checkpoints()


def _create_decisions() -> None:
    stamp = {"time_us": sa.BigInteger, "version": sa.BigInteger}
    _create("autobid_campaigns", {"campaign_id": _ID}, **stamp, **_DECISION)
    _create("autobid_bids", {"campaign_id": _ID, **stamp}, **_DECISION)
    _create(
        "autobid_curves", {"campaign_id": _ID}, time_us=sa.BigInteger, points=sa.Text
    )


def _create_books() -> None:
    period = {"campaign_id": _ID, "period_start_us": sa.BigInteger}
    _create(
        "autobid_ledger",
        {**period, "day": sa.Date},
        currency=sa.Text,
        delivered_micros=sa.BigInteger,
        refunded_micros=sa.BigInteger,
    )
    _create(
        "autobid_periods",
        period,
        net_micros=sa.BigInteger,
        ceiling_micros=sa.BigInteger,
        time_us=sa.BigInteger,
    )
    _create(
        "autobid_receipts",
        {"shard": sa.Integer},
        version=sa.BigInteger,
        sequence=sa.Integer,
    )
    _create(
        "autobid_position",
        {"id": sa.Integer},
        next_offset=sa.BigInteger,
        gap_us=sa.BigInteger,
    )


def _create_fleet() -> None:
    _create(
        "autobid_shards",
        {"shard": sa.Integer},
        version=sa.BigInteger,
        time_us=sa.BigInteger,
        status=sa.Text,
        off_plan=sa.Text,
    )
    _create(
        "autobid_ticks",
        {"time_us": sa.BigInteger, "shard": sa.Integer},
        campaigns=sa.BigInteger,
        changed=sa.BigInteger,
        events=sa.BigInteger,
        spent_share=sa.Double,
        planned_share=sa.Double,
        lag_seconds=sa.Double,
    )
    _create(
        "autobid_alerts",
        {"since_us": sa.BigInteger, "shard": sa.Integer, "kind": sa.Text},
        until_us=sa.BigInteger,
        message=sa.Text,
        campaigns=sa.BigInteger,
        examples=sa.Text,
    )
    op.create_index("ix_autobid_alerts_until_us", "autobid_alerts", ["until_us"])
    _create(
        "autobid_processes", {"name": sa.Text}, time_us=sa.BigInteger, vitals=sa.Text
    )


def _create_checkpoints() -> None:
    op.create_table(
        "autobid_checkpoints",
        _key("shard", sa.Integer),
        sa.Column("version", sa.BigInteger),
        sa.Column("names", sa.Text),
        sa.Column("head", sa.LargeBinary),
    )
    op.create_table(
        "autobid_checkpoint_parts",
        _key("shard", sa.Integer),
        _key("name", sa.Text),
        sa.Column("content", sa.LargeBinary),
    )


def _create(table: str, key: dict[str, Any], **others: Any) -> None:
    columns = [_key(name, kind) for name, kind in key.items()]
    columns += [sa.Column(name, kind) for name, kind in others.items()]
    op.create_table(table, *columns, sqlite_with_rowid=False)


def _key(name: str, kind: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True, autoincrement=False)
