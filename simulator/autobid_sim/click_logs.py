"""Simulated click logs of different shapes, with the true probability of every row."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from autobid.core.base.arrays import Floats, Ints


@dataclass(frozen=True)
class ClickLog:
    table: pl.DataFrame
    """The `click` label, then the features."""
    truth: Floats
    amounts: tuple[str, ...]
    """The columns that hold counts or measurements rather than codes."""


class _Builder:
    """Adds columns and their effects on the log odds. A hidden segment correlates the columns."""

    def __init__(self, rows: int, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.rows = rows
        self.segment = self.random.integers(0, 40, rows)
        self.score: Floats = self.random.normal(0, 0.25, 40)[self.segment]
        self.columns: list[pl.Series] = []
        self.amounts: list[str] = []

    def _popular(self, levels: int, size: int) -> Ints:
        """Draws whose frequencies fall off as 1 / rank."""
        return ((levels + 1.0) ** self.random.random(size)).astype(np.int64) - 1

    def codes(self, levels: int, effect: float, *, text: bool = False) -> Ints:
        usual = self._popular(levels, 40)[self.segment]
        drawn = np.where(
            self.random.random(self.rows) < 0.3, usual, self._popular(levels, self.rows)
        )
        self.score += self.random.normal(0, effect, levels)[drawn]
        if text:
            names = pl.Series(
                [f"{name:08x}" for name in self.random.integers(0, 2**32, levels)]
            )
        else:
            names = pl.Series(
                self.random.permutation(levels) + self.random.choice([0, 1000, 117_000])
            )
        self.columns.append(names.gather(drawn).alias(f"c{len(self.columns)}"))
        return drawn

    def amount(self, effect: float, *, whole: bool) -> None:
        of_segment = self.random.normal(size=40)[self.segment]
        hidden = 0.5 * of_segment + 0.85 * self.random.normal(size=self.rows)
        slope, bend = self.random.normal(0, effect, 2)
        self.score += slope * hidden + 0.6 * bend * np.cos(1.5 * hidden)
        if whole:
            values = pl.Series(
                np.exp(self.random.uniform(0, 5) + 1.5 * hidden).astype(np.int64)
            )
            values = values.set(
                pl.Series(self.random.random(self.rows) < self.random.uniform(0, 0.4)),
                None,
            )
        else:
            values = pl.Series(
                (hidden + self.random.normal(0, 5))
                * 10.0 ** self.random.integers(-2, 4)
            )
        self.amounts.append(f"n{len(self.columns)}")
        self.columns.append(values.alias(self.amounts[-1]))

    def tags(self, levels: int, effect: float) -> None:
        owner = np.repeat(np.arange(self.rows), self.random.poisson(6, self.rows))
        tag = self._popular(levels, len(owner))
        self.score += np.bincount(
            owner, self.random.normal(0, effect, levels)[tag], self.rows
        )
        drawn = pl.DataFrame({"row": owner, "tags": tag + 10_000}).set_sorted("row")
        lists = drawn.group_by("row").agg(pl.col("tags").cast(pl.String).str.join(","))
        rows = pl.DataFrame({"row": np.arange(self.rows)})
        self.columns.append(
            rows.join(lists, on="row", how="left", maintain_order="left")["tags"]
        )

    def interaction(self, first: Ints, second: Ints, effect: float) -> None:
        self.score += self.random.normal(0, effect, (64, 64))[first % 64, second % 64]

    def log(self, click_rate: float) -> ClickLog:
        odds = np.exp(self.score - self.score.mean()) * click_rate
        for _ in range(8):
            odds *= click_rate / np.mean(odds / (1 + odds))
        truth = odds / (1 + odds)
        click = pl.Series("click", self.random.random(self.rows) < truth).cast(pl.Int8)
        return ClickLog(
            pl.DataFrame([click, *self.columns]), truth, tuple(self.amounts)
        )


def _display(log: _Builder) -> None:
    """Sixteen columns as in iPinYou's logs: codes, names, a price and a list of user tags."""
    first, second, *_ = [
        log.codes(levels, 0.2) for levels in (7, 24, 35, 360, 5, 20, 13, 9)
    ]
    for levels in (24, 50_000, 100_000, 11, 4, 125):
        log.codes(levels, 0.3, text=True)
    log.amount(0.2, whole=True)
    log.tags(70, 0.25)
    log.interaction(first, second, 0.2)


def _counts(log: _Builder) -> None:
    """As in Criteo's logs: 13 heavy-tailed counts with gaps, and 26 hashed names."""
    for _ in range(13):
        log.amount(0.2, whole=True)
    drawn = [
        log.codes(int(levels), 0.17, text=True)
        for levels in np.geomspace(3, 300_000, 26)
    ]
    log.interaction(drawn[3], drawn[8], 0.3)


def _codes(log: _Builder) -> None:
    """As in Avazu's logs: 22 columns of integer codes, many of which tell nothing."""
    sizes = np.geomspace(2, 200_000, 22)
    drawn = [
        log.codes(int(levels), log.random.choice([0, 0.1, 0.5])) for levels in sizes
    ]
    log.interaction(drawn[4], drawn[9], 0.3)


def _ids(log: _Builder) -> None:
    """A few integer ids with strong effects."""
    for levels in (7000, 4000, 130, 180, 450, 340, 2300, 70):
        log.codes(levels, 0.7)


def _measurements(log: _Builder) -> None:
    """Real numbers on very different scales, and a few codes."""
    for _ in range(10):
        log.amount(0.3, whole=False)
    for levels in (3, 12, 200):
        log.codes(levels, 0.2)


SHAPES: dict[str, Callable[[_Builder], None]] = {
    "display": _display,
    "counts": _counts,
    "codes": _codes,
    "ids": _ids,
    "measurements": _measurements,
}


def click_log(shape: str, rows: int, click_rate: float, seed: int) -> ClickLog:
    builder = _Builder(rows, seed)
    SHAPES[shape](builder)
    return builder.log(click_rate)
