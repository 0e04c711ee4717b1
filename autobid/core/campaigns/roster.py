"""The campaigns and their terms, one row each in order of first appearance."""

from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property

import numpy as np
import polars as pl

from autobid.core.base.arrays import Bools, Codes, Ints, Keys
from autobid.core.base.columns import Columns, column
from autobid.core.base.instants import NEVER_US
from autobid.core.base.keys import KeyIndex, stable_hash
from autobid.core.base.money import MICROS, UNLIMITED_MICROS


class PeriodKind(IntEnum):
    CALENDAR_MONTH = 0
    ROLLING_30D = 1
    DAY = 2
    FLIGHT = 3


class CampaignStatus(IntEnum):
    ACTIVE = 0
    PAUSED = 1
    DELETED = 2


class Billing(IntEnum):
    CPC = 0
    CPM = 1
    CPA = 2


# A campaign with neither curve nor initial_bid starts at one unit of its currency, or at these many.
_UNITS_LIKE_A_DOLLAR = {
    **dict.fromkeys(
        ("CNY", "HKD", "MXN", "NOK", "SEK", "DKK", "CZK", "THB", "TRY", "TWD", "ZAR"),
        10,
    ),
    **dict.fromkeys(("EGP", "INR", "PHP", "RUB", "UAH", "BDT", "KES"), 50),
    **dict.fromkeys(("JPY", "HUF", "ISK", "KZT", "LKR", "PKR"), 100),
    **dict.fromkeys(("ARS", "CLP", "COP", "KRW", "NGN"), 1_000),
    **dict.fromkeys(("IDR", "UZS", "VND"), 10_000),
}
_LABELS = ("campaign_id", "market", "currency", "schedule", "timezone", "zone_in_force")


@dataclass
class Terms(Columns):
    key: Keys = column(0, np.uint64, stored="key")
    budget_micros: Ints = column(0, stored="budget_micros")
    start_us: Ints = column(0, stored="start_us")
    end_us: Ints = column(NEVER_US, stored="end_us")
    min_bid_micros: Ints = column(0, stored="min_bid_micros")
    max_bid_micros: Ints = column(UNLIMITED_MICROS, stored="max_bid_micros")
    initial_bid_micros: Ints = column(MICROS, stored="initial_bid_micros")
    target_cpc_micros: Ints = column(0, stored="target_cpc_micros")
    daily_cap_micros: Ints = column(UNLIMITED_MICROS, stored="daily_cap_micros")
    kind: Codes = column(0, np.uint8, stored="kind")
    status: Codes = column(0, np.uint8, stored="status")
    billing: Codes = column(0, np.uint8, stored="billing")


@dataclass(frozen=True)
class Coded:
    """A text column as numbers: row i has `names[code[i]]`."""

    names: list[str]
    code: Ints


def coded(texts: pl.Series) -> Coded:
    names = texts.unique().sort().to_list()
    return Coded(
        names, texts.cast(pl.Enum(names)).to_physical().to_numpy().astype(np.int64)
    )


@dataclass
class Roster:
    terms: Terms = field(default_factory=Terms)
    labels: pl.DataFrame = field(
        default_factory=lambda: pl.DataFrame(schema=dict.fromkeys(_LABELS, pl.String))
    )

    def __len__(self) -> int:
        return len(self.terms.key)

    @cached_property
    def index(self) -> KeyIndex:
        return KeyIndex(self.terms.key)

    @cached_property
    def market(self) -> Coded:
        return coded(self.labels["market"])

    @cached_property
    def zone(self) -> Coded:
        """The zone of the current period. An edited zone takes over with the next one."""
        return coded(self.labels["zone_in_force"])

    def rows_of(self, campaign_ids: pl.Series) -> Ints:
        return self.index.rows(stable_hash(campaign_ids))

    def refusals(self, campaigns: pl.DataFrame) -> pl.DataFrame:
        """The edits that cannot be applied: `row` (from 0), `campaign_id` and `problem`."""
        rows = self.rows_of(campaigns["campaign_id"])
        known = campaigns.with_row_index("row").filter(rows >= 0)
        was = self.labels["currency"].gather(rows[rows >= 0]).alias("was")
        problem = pl.format(
            "currency is '{}', but its spend so far is in {}. Change it back, or use a new campaign_id.",
            "currency",
            "was",
        )
        return (
            known.with_columns(was)
            .filter(pl.col("currency") != pl.col("was"))
            .select("row", "campaign_id", problem=problem)
        )

    def update(self, campaigns: pl.DataFrame) -> Ints:
        """Add or replace campaigns. Returns the rows that are new or differ."""
        terms = _terms_of(campaigns)
        rows = self.index.rows(terms.key)
        new = rows < 0
        before = len(self)
        rows[new] = np.arange(before, before + np.count_nonzero(new))
        labels = campaigns.select(*_LABELS[:-1], zone_in_force="timezone").fill_null("")
        if new.any():
            self.terms.grow(before + int(np.count_nonzero(new)))
            self.labels = pl.concat([self.labels, labels.filter(new)], rechunk=True)
            self.__dict__.pop("index", None)
            self._forget_codes()
        differs = new | self._relabel(rows, labels.drop("zone_in_force"))
        for name, values in vars(terms).items():
            differs |= getattr(self.terms, name)[rows] != values
        self.terms.put(rows, terms)
        return rows[differs]

    def zone_is_edited(self, rows: Ints) -> Bools:
        return (
            self.labels["timezone"].gather(rows)
            != self.labels["zone_in_force"].gather(rows)
        ).to_numpy()

    def adopt_zones(self, rows: Ints) -> None:
        self._relabel(rows, self.labels[rows].select(zone_in_force="timezone"))

    def _relabel(self, rows: Ints, labels: pl.DataFrame) -> Bools:
        differs = np.zeros(len(rows), np.bool_)
        for texts in labels:
            changed = (self.labels[texts.name].gather(rows) != texts).to_numpy()
            if changed.any():
                edited = (
                    self.labels[texts.name]
                    .clone()
                    .scatter(rows[changed], texts.filter(changed))
                )
                self.labels = self.labels.with_columns(edited)
                self._forget_codes()
                differs |= changed
        return differs

    def _forget_codes(self) -> None:
        self.__dict__.pop("market", None)
        self.__dict__.pop("zone", None)


def _terms_of(campaigns: pl.DataFrame) -> Terms:
    def code(name: str, kinds: type[IntEnum]) -> pl.Expr:
        return (
            pl.col(name)
            .cast(pl.Enum([kind.name.lower() for kind in kinds]))
            .to_physical()
            .cast(pl.UInt8)
        )

    usual_bid = (
        pl.col("currency").replace_strict(
            _UNITS_LIKE_A_DOLLAR, default=1, return_dtype=pl.Int64
        )
        * MICROS
    )
    numbers = campaigns.select(
        "budget_micros",
        "start_us",
        pl.col("end_us").fill_null(NEVER_US),
        pl.col("min_bid_micros", "target_cpc_micros").fill_null(0),
        pl.col("max_bid_micros", "daily_cap_micros").fill_null(UNLIMITED_MICROS),
        pl.coalesce("initial_bid_micros", "target_cpc_micros", usual_bid),
        code("period", PeriodKind).alias("kind"),
        code("status", CampaignStatus),
        code("billing", Billing),
    )
    return Terms(
        stable_hash(campaigns["campaign_id"]),
        **{column.name: column.to_numpy() for column in numbers},
    )
