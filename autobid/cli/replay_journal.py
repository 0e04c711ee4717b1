"""The journal form of `autobid replay`."""

import asyncio
from collections import Counter
from pathlib import Path

import polars as pl

from autobid.cli.printing import print_result
from autobid.cli.replay_folder import results_folder
from autobid.cli.wiring import open_context
from autobid.core.base.money import in_currency
from autobid.errors import InputError
from autobid.operations.audit import audit, audit_starts
from autobid.reports.pages import Section, page
from autobid.service.runtime.logs import configure_logging
from autobid.service.settings.loading import load_settings
from autobid.service.settings.schema import Settings
from autobid.tables import TableWriter, progress_bar, write_table

_SUMMARY = (
    "campaign_id",
    "budget_micros",
    "spent_micros",
    "planned_micros",
    "bid_micros",
    "reason",
    "currency",
)
_LABELS = {
    "decisions": "Recomputed",
    "compared": "Compared",
    "differences": "Differences",
}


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
        counts, notes = asyncio.run(_write_tables(settings, draft))
        verdict = _verdict(counts)
        figures = {label: f"{counts[name]:,}" for name, label in _LABELS.items()}
        report = page(
            "Replay of a journal",
            [Section("Decisions", figures=figures)],
            verdict,
            notes,
        )
        (draft / "report.html").write_text(report, encoding="utf-8")
    document = {
        **{name: counts[name] for name in _LABELS},
        "notes": notes,
        "out": str(out),
    }
    print_result(document, "\n".join([verdict, *notes]), as_json)
    return int(counts["differences"] > 0)


async def _write_tables(
    settings: Settings, folder: Path
) -> tuple[Counter[str], list[str]]:
    counts, notes, summaries = Counter[str](), [], []
    async with open_context(settings) as context:
        journal, shards = await audit_starts(context)
        if restored := sum(shard.memory.begun for shard in shards):
            notes.append(
                f"The journal's start has expired in {restored} shards, so they began at a checkpoint."
            )
        with (
            TableWriter(folder / "bids.csv") as bids,
            TableWriter(folder / "differences.csv") as differences,
            progress_bar("Recomputing") as progress,
        ):
            while shards:
                shard = shards.pop(
                    0
                )  # so that only one shard's full state is in memory
                async for part in audit(journal, shard):
                    bids.write(
                        _public(
                            part.decisions.select(
                                "time_us",
                                "campaign_id",
                                "bid_micros",
                                "reason",
                                "live",
                                "version",
                            )
                        )
                    )
                    differences.write(_public(part.differences))
                    counts.update(
                        decisions=part.decisions.height,
                        compared=part.compared,
                        differences=part.differences.height,
                    )
                    progress((shard.number + part.done) / journal.layout.shards)
                summaries.append(shard.engine.describe().select(_SUMMARY))
    write_table(
        _public(pl.concat(summaries)).rename({"spent": "spend"}), folder / "summary.csv"
    )
    if unchecked := counts["decisions"] - counts["compared"]:
        notes.append(
            f"{unchecked:,} decisions were not compared: the daemon's report has expired or is still to come."
        )
    return counts, notes


def _verdict(counts: Counter[str]) -> str:
    if counts["differences"]:
        return (
            f"{counts['differences']:,} decisions differ from the daemon's: see differences.csv. "
            "Only the version of autobid that made them is sure to repeat them."
        )
    if not counts["compared"]:
        return "There was no decision to compare."
    return f"All {counts['compared']:,} decisions are the same as the daemon's."


def _public(frame: pl.DataFrame) -> pl.DataFrame:
    def public(column: pl.Series) -> pl.Series:
        if column.name == "time_us":
            return column.cast(pl.Datetime("us", "UTC")).alias("time")
        if "_micros" in column.name:
            return in_currency(column).alias(column.name.replace("_micros", ""))
        return column

    return pl.DataFrame([public(column) for column in frame])
