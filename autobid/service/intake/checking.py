"""What is usable of a table, however it came: as a file, an edit, a request or a command."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import polars as pl

from autobid import tables
from autobid.core.base.arrays import Bools
from autobid.core.base.instants import MINUTE_US, from_us
from autobid.errors import InputError
from autobid.service.runtime.faults import blaming_the_record
from autobid.service.settings.schema import Settings
from autobid.tables import ReadOptions, Source
from autobid.tables.catalogue import TableName

# How far another system's clock may be ahead of ours.
_CLOCK_SKEW_US = 5 * MINUTE_US


def _no_bad_rows() -> pl.DataFrame:
    return pl.DataFrame(schema={"problem": pl.String})


@dataclass(frozen=True)
class CheckedTable:
    name: TableName
    good: pl.DataFrame | None
    """Canonical rows, or None if the table as a whole is unusable."""
    bad: pl.DataFrame = field(default_factory=_no_bad_rows)
    """As given, each with its `problem`."""
    problem: str = ""
    """For the alert and the log."""
    bad_ids: list[str] = field(default_factory=list)
    """The campaigns that the bad rows name."""
    bad_absent: Mapping[str, Bools] = field(default_factory=dict)
    """By header: the bad rows that were given without it."""
    unended_id: str | None = None
    """The campaign of a last row that has no line end."""
    lost_column: str = ""
    """Says which column a new campaign would need, if the table has none."""

    @classmethod
    def unusable(cls, name: TableName, error: InputError) -> "CheckedTable":
        return cls(name, None, problem=str(error))

    @property
    def good_rows(self) -> int:
        return 0 if self.good is None else self.good.height


def table_options(settings: Settings) -> ReadOptions:
    chosen = settings.tables
    return ReadOptions(
        chosen.columns,
        chosen.date_order,
        chosen.decimal,
        section="tables",
        max_rows=chosen.max_rows,
    )


@blaming_the_record()
def check_table(
    name: TableName, source: Source, options: ReadOptions, now_us: int
) -> CheckedTable:
    """Raises InputError if the table as a whole is unusable."""
    if name == "campaigns":
        checked = tables.check_campaign_edits(source, options)
    else:
        checked = tables.check_named(name, source, options)
    if name == "balances":
        _refuse_future_balances(checked.good, now_us)
    bad = checked.bad
    problem = ""
    if bad.height:
        first = bad["problem"][0]
        problem = (
            f"{bad.height:,} of the {name} rows were set aside. The first: {first}."
        )
    return CheckedTable(
        name,
        checked.good,
        bad,
        problem,
        checked.bad_ids,
        checked.bad_absent,
        checked.unended_id,
        checked.lost_column,
    )


def _refuse_future_balances(balances: pl.DataFrame, now_us: int) -> None:
    """One would hide every charge until its time, and no earlier one could correct it."""
    ahead = balances.filter(pl.col("as_of_us") > now_us + _CLOCK_SKEW_US)
    if ahead.is_empty():
        return
    campaign_id = ahead["campaign_id"][0]
    as_of = from_us(ahead["as_of_us"][0]).isoformat()
    raise InputError(
        f"The balance of campaign {campaign_id!r} is as of {as_of}, "
        "which is in the future, so none was imported. "
        "Give the time up to which the spend was summed. A time with no offset is in UTC."
    )
