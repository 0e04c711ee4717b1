"""Recomputing a daemon's decisions from its journal, and comparing them with those that it reported.

It only reads, so it is safe beside a running daemon.
"""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass
from itertools import takewhile

import polars as pl

from autobid.errors import InputError
from autobid.service.controller.restoring import catch_up, starts_whole
from autobid.service.controller.shard import Shard
from autobid.service.formats.messages import split_version
from autobid.service.formats.reports import Report, decode_report
from autobid.service.journal.journal import Journal, newest, read_layouts
from autobid.service.runtime.context import Context
from autobid.service.runtime.topics import read_to_end

_COMPARED = {
    "bid_micros": pl.Int64,
    "reason": pl.String,
    "live": pl.Boolean,
    "spent_micros": pl.Int64,
}
_DECISIONS = {
    "time_us": pl.Int64,
    "version": pl.Int64,
    "campaign_id": pl.String,
    **_COMPARED,
}
_KEYS = ["time_us", "version", "campaign_id"]
_BATCH_REPORTS = 200


@dataclass(frozen=True)
class Audited:
    """Some consecutive decisions of one shard."""

    decisions: pl.DataFrame
    """As recomputed: time_us, version, campaign_id, bid_micros, reason, live, spent_micros."""
    compared: int
    """The others have no report to compare with: it has expired, or is still to come."""
    differences: pl.DataFrame
    """Those columns, and the daemon's own with `_reported` appended. A side that has no such row is null."""
    done: float
    """The share of the shard's journal that has been read."""


async def audit_starts(context: Context) -> tuple[Journal, list[Shard]]:
    """The journal in use, and each shard in the earliest state that its kept records continue."""
    layouts, seen = await read_layouts(context)
    if not layouts:
        raise InputError(
            "there is no journal, so no daemon has run with these settings. Pass its --config."
        )
    journal = Journal(context, newest(layouts), seen)
    return journal, [
        await _earliest(journal, number) for number in range(journal.layout.shards)
    ]


async def _earliest(journal: Journal, number: int) -> Shard:
    context = journal.context
    if await starts_whole(journal, number):
        return Shard(number, journal.layout)
    first = (await context.log.bounds(journal.topic))[number].first
    for store in filter(None, (context.archive, context.checkpoints)):
        if checkpoint := await store.load(number):
            generation, offset = split_version(checkpoint.version)
            if generation == journal.layout.generation and offset + 1 >= first:
                return Shard.restore(number, journal.layout, checkpoint)
    raise InputError(
        f"the start of shard {number}'s journal has expired, and no checkpoint leads into the rest. "
        "Try again after the daemon's next tick."
    )


async def audit(journal: Journal, shard: Shard) -> AsyncIterator[Audited]:
    """Bring the shard up to the journal's end."""
    log = journal.context.log
    first, end = (
        shard.memory.offset,
        (await log.bounds(journal.topic))[shard.number].end,
    )
    expired = (await log.bounds(journal.context.topics.reports.name))[0].first > 0
    async with aclosing(
        _reported(journal.context, shard.number, shard.version)
    ) as reported:
        pairing = _Pairing(reported, await anext(reported, None), expired)
        async for outcome in catch_up(journal, shard):
            await pairing.add(
                shard.version, list(takewhile(_is_decisions, outcome.reports))
            )
            if len(pairing.ours) >= _BATCH_REPORTS:
                yield pairing.take((shard.memory.offset - first) / (end - first))
        yield pairing.take(1.0)


async def _reported(
    context: Context, number: int, after_version: int
) -> AsyncGenerator[Report, None]:
    """A shard's reports in order, without those that a restart repeated."""
    latest = (after_version, 0)
    async for batch in read_to_end(context.log, context.topics.reports.name):
        for report in map(decode_report, batch.values):
            place = (report.version, report.sequence)
            if (
                report.shard == number
                and report.version > after_version
                and place > latest
            ):
                latest = place
                yield report


class _Pairing:
    """Collects recomputed and reported decisions, as far as both reach."""

    def __init__(
        self, reported: AsyncIterator[Report], first: Report | None, expired: bool
    ) -> None:
        self._reported, self._next = reported, first
        self._from_version = (
            first.version + (first.sequence > 0) if first and expired else 0
        )
        self._latest = (0, 0)
        self.ours: list[Report] = []
        self._checkable: list[Report] = []
        self._theirs: list[Report] = []

    async def add(self, version: int, ours: list[Report]) -> None:
        theirs = []
        while self._next and self._next.version <= version:
            theirs.append(self._next)
            self._latest = (self._next.version, self._next.sequence)
            self._next = await anext(self._reported, None)
        self.ours += ours
        if version >= self._from_version:
            self._theirs += filter(_is_decisions, theirs)
            self._checkable += [
                one
                for one in ours
                if self._next or (version, one.sequence) <= self._latest
            ]

    def take(self, done: float) -> Audited:
        decisions, theirs = _decisions(self.ours), _decisions(self._theirs)
        checkable = (
            decisions
            if len(self._checkable) == len(self.ours)
            else _decisions(self._checkable)
        )
        self.ours, self._checkable, self._theirs = [], [], []
        both = checkable.join(
            theirs, on=_KEYS, how="full", coalesce=True, suffix="_reported"
        )
        differs = pl.any_horizontal(
            pl.col(name).ne_missing(pl.col(f"{name}_reported")) for name in _COMPARED
        )
        return Audited(
            decisions,
            checkable.height,
            both.filter(differs).sort("version", "campaign_id"),
            done,
        )


def _is_decisions(report: Report) -> bool:
    return report.kind == "decisions"


def _decisions(reports: list[Report]) -> pl.DataFrame:
    frames = [
        report.frame()
        .lazy()
        .select(
            pl.lit(report.time_us).alias("time_us"),
            pl.lit(report.version).alias("version"),
            "campaign_id",
            *_COMPARED,
        )
        for report in reports
    ]
    return pl.concat(
        [pl.LazyFrame(schema=_DECISIONS), *frames], how="vertical_relaxed"
    ).collect()
