"""The journal form of `autobid replay`."""

import asyncio
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from autobid.cli.printing import print_result
from autobid.cli.replay_folder import results_folder
from autobid.cli.wiring import open_context
from autobid.core.base.money import in_currency
from autobid.errors import InputError
from autobid.operations.audit import Audited, audit, audit_starts
from autobid.reports.pages import Section, page
from autobid.service.runtime.logs import configure_logging
from autobid.service.settings.loading import load_settings
from autobid.service.settings.schema import Settings
from autobid.tables import TableWriter, progress_bar, write_table
from autobid.versioning import DECISION_RULES, RULE_CHANGES

_BIDS = ("time_us", "campaign_id", "bid_micros", "reason", "live", "version")
_SUMMARY = (
    "campaign_id",
    "budget_micros",
    "spent_micros",
    "planned_micros",
    "bid_micros",
    "reason",
    "currency",
)


@dataclass
class _AuditTotals:
    shards_from_checkpoints: int = 0
    decisions: int = 0
    compared: int = 0
    differences: int = 0
    reported_rules: set[int] = field(default_factory=set)

    def add(self, part: Audited) -> None:
        self.decisions += part.decisions.height
        self.compared += part.compared
        self.differences += part.differences.height
        self.reported_rules |= part.reported_rules

    @property
    def other_rules(self) -> list[int]:
        return sorted(self.reported_rules - {DECISION_RULES})


def check_journal(config: Path | None, out: Path, as_json: bool) -> int:
    """Returns the exit code: 1 if any decision differs."""
    settings = load_settings(config)
    configure_logging(settings.logging)
    if not settings.kafka and not settings.storage.folder.is_dir():
        raise InputError(
            f"there is no data folder {settings.storage.folder}. "
            "Run this where the daemon runs, with its --config."
        )
    with results_folder(out) as draft:
        totals = asyncio.run(_write_tables(settings, draft))
        verdict = _verdict(totals)
        notes = _notes(totals)
        sections = [Section("Decisions", figures=_figures(totals))]
        report = page("Replay of a journal", sections, verdict, notes)
        (draft / "report.html").write_text(report, encoding="utf-8")
    document = {
        "decisions": totals.decisions,
        "compared": totals.compared,
        "differences": totals.differences,
        "rules": DECISION_RULES,
        "reported_rules": sorted(totals.reported_rules),
        "notes": notes,
        "out": str(out),
    }
    print_result(document, "\n".join([verdict, *notes]), as_json)
    return int(totals.differences > 0)


async def _write_tables(settings: Settings, folder: Path) -> _AuditTotals:
    totals = _AuditTotals()
    summaries = []
    async with open_context(settings) as context:
        journal, shards = await audit_starts(context)
        totals.shards_from_checkpoints = sum(shard.memory.begun for shard in shards)
        with (
            TableWriter(folder / "bids.csv") as bids,
            TableWriter(folder / "differences.csv") as differences,
            progress_bar("Recomputing") as progress,
        ):
            while shards:
                # Taken off the list, so that only one shard's full state is in memory.
                shard = shards.pop(0)
                async for part in audit(journal, shard):
                    bids.write(_public(part.decisions.select(_BIDS)))
                    differences.write(_public(part.differences))
                    totals.add(part)
                    progress((shard.number + part.done) / journal.layout.shards)
                summaries.append(shard.engine.describe().select(_SUMMARY))
    summary = _public(pl.concat(summaries)).rename({"spent": "spend"})
    write_table(summary, folder / "summary.csv")
    return totals


def _figures(totals: _AuditTotals) -> dict[str, str]:
    return {
        "Recomputed": f"{totals.decisions:,}",
        "Compared": f"{totals.compared:,}",
        "Differences": f"{totals.differences:,}",
    }


def _verdict(totals: _AuditTotals) -> str:
    if totals.differences:
        verdict = f"{totals.differences:,} decisions differ from the daemon's: see differences.csv."
    elif totals.compared:
        verdict = f"All {totals.compared:,} decisions are the same as the daemon's."
    else:
        verdict = "There was no decision to compare."
    if totals.other_rules:
        others = " and ".join(map(str, totals.other_rules))
        return (
            f"{verdict} Records come from a release that decided differently: "
            f"by rules {others}, where this one has rules {DECISION_RULES}."
        )
    if totals.differences:
        return f"{verdict} Only the version of autobid that made them is sure to repeat them."
    return verdict


def _notes(totals: _AuditTotals) -> list[str]:
    notes = []
    if totals.shards_from_checkpoints:
        notes.append(
            f"The journal's start has expired in {totals.shards_from_checkpoints} shards, "
            "so they began at a checkpoint."
        )
    unchecked = totals.decisions - totals.compared
    if unchecked:
        notes.append(
            f"{unchecked:,} decisions were not compared: "
            "the daemon's report has expired or is still to come."
        )
    oldest_rules = min(totals.reported_rules, default=DECISION_RULES)
    for rules, change in RULE_CHANGES.items():
        if rules > oldest_rules:
            notes.append(f"From rules {rules} on, {change}.")
    return notes


def _public(frame: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame([_public_column(column) for column in frame])


def _public_column(column: pl.Series) -> pl.Series:
    if column.name == "time_us":
        return column.cast(pl.Datetime("us", "UTC")).alias("time")
    if "_micros" in column.name:
        return in_currency(column).alias(column.name.replace("_micros", ""))
    return column
