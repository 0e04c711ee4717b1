"""The history's tables. Teams may query them; `VERSION` rises when their meaning changes."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Date,
    Double,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

VERSION = 1

metadata = MetaData()

# Ids sort by their bytes on both databases, so that pages of campaigns agree.
_ID = Text().with_variant(Text(collation="C"), "postgresql")


def _table(name: str, *columns: Column[Any]) -> Table:
    return Table(f"autobid_{name}", metadata, *columns, sqlite_with_rowid=False)


def _key(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _decision_columns() -> list[Column[Any]]:
    whole = (
        "bid_micros",
        "bid_in_force_micros",
        "curve_bid_micros",
        "wanted_bid_micros",
    )
    books = (
        "spent_micros",
        "planned_micros",
        "budget_micros",
        "period_start_us",
        "period_end_us",
    )
    return [
        *(
            Column(name, Text)
            for name in ("market", "currency", "billing", "reason", "guards")
        ),
        Column("live", Boolean),
        *(Column(name, BigInteger) for name in whole + books),
        *(Column(name, Double) for name in ("p", "i", "d")),
    ]


schema = _table("schema", _key("version", Integer))

# Each campaign's newest decision.
campaigns = _table(
    "campaigns",
    _key("campaign_id", _ID),
    Column("time_us", BigInteger),
    Column("version", BigInteger),
    *_decision_columns(),
)

# Every change of bid.
bids = _table(
    "bids",
    _key("campaign_id", _ID),
    _key("time_us", BigInteger),
    _key("version", BigInteger),
    *_decision_columns(),
)

curves = _table(
    "curves",
    _key("campaign_id", _ID),
    Column("time_us", BigInteger),
    Column("points", Text),
)

ledger = _table(
    "ledger",
    _key("campaign_id", _ID),
    _key("period_start_us", BigInteger),
    _key("day", Date),
    Column("currency", Text),
    Column("delivered_micros", BigInteger),
    Column("refunded_micros", BigInteger),
)

# `ceiling_micros` is the most that may be billed: the budget, or what was billable when it was cut.
periods = _table(
    "periods",
    _key("campaign_id", _ID),
    _key("period_start_us", BigInteger),
    Column("net_micros", BigInteger),
    Column("ceiling_micros", BigInteger),
    Column("time_us", BigInteger),
)

# The newest report of each shard that is in the books, which makes a repeat harmless.
receipts = _table(
    "receipts",
    _key("shard", Integer),
    Column("version", BigInteger),
    Column("sequence", Integer),
)

# Each shard's newest tick, with its status and its campaigns furthest off plan as JSON.
shards = _table(
    "shards",
    _key("shard", Integer),
    Column("version", BigInteger),
    Column("time_us", BigInteger),
    Column("status", Text),
    Column("off_plan", Text),
)

ticks = _table(
    "ticks",
    _key("time_us", BigInteger),
    _key("shard", Integer),
    *(Column(name, BigInteger) for name in ("campaigns", "changed", "events")),
    *(Column(name, Double) for name in ("spent_share", "planned_share", "lag_seconds")),
)

alerts = _table(
    "alerts",
    _key("since_us", BigInteger),
    _key("shard", Integer),
    _key("kind", Text),
    Column("until_us", BigInteger, index=True),
    Column("message", Text),
    Column("campaigns", BigInteger),
    Column("examples", Text),
)

# Where the writer goes on in the report topic, and when it last found that reports had expired unread.
position = _table(
    "position",
    _key("id", Integer),
    Column("next_offset", BigInteger),
    Column("gap_us", BigInteger),
)

processes = _table(
    "processes",
    _key("name", Text),
    Column("time_us", BigInteger),
    Column("vitals", Text),
)

checkpoints = Table(
    "autobid_checkpoints",
    metadata,
    _key("shard", Integer),
    Column("version", BigInteger),
    Column("names", Text),
    Column("head", LargeBinary),
)

checkpoint_parts = Table(
    "autobid_checkpoint_parts",
    metadata,
    _key("shard", Integer),
    _key("name", Text),
    Column("content", LargeBinary),
)
