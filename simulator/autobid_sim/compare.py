"""Several strategies through the same simulated months, and the table that ranks them."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict, dataclass, fields
from multiprocessing import get_context
from pathlib import Path

import polars as pl

from autobid.replay.results import Run, Timeline
from autobid.reports.pacing import render_report
from autobid.reports.pages import Section
from autobid.tables import write_table
from autobid_sim.export import export_into
from autobid_sim.market import Marketplace
from autobid_sim.run import (
    INFORMED,
    record_into,
    run_month,
    strategy_for,
    without_unread_inputs,
)
from autobid_sim.scenarios import Setup
from autobid_sim.scoring import Score
from autobid_sim.strategies import PEERS

MEASURES = [field.name for field in fields(Score)]


@dataclass(frozen=True)
class Trial:
    scenario: str
    strategy: str
    setup: Setup
    export: Path | None = None  # a folder for this month's public tables


def run_trial(trial: Trial) -> Run:
    market = Marketplace(trial.setup)
    timeline = Timeline(market.campaigns)
    with ExitStack() as stack:
        watchers = [record_into(timeline)]
        if trial.export:
            watchers.append(stack.enter_context(export_into(trial.export, market)))
        summary = run_month(market, strategy_for(trial.strategy, market), *watchers)
    return Run(trial.strategy, summary, timeline)


def run_trials(trials: Sequence[Trial], jobs: int) -> Iterator[Run]:
    """Yield the runs in order. They do not depend on the number of processes."""
    needed = [
        trial
        if trial.export
        else Trial(
            "", trial.strategy, without_unread_inputs(trial.strategy, trial.setup)
        )
        for trial in trials
    ]
    distinct = list(dict.fromkeys(needed))
    done = {}
    with ExitStack() as stack:
        runs: Iterator[Run] = map(run_trial, distinct)
        if min(jobs, len(distinct)) > 1:
            pool = ProcessPoolExecutor(min(jobs, len(distinct)), get_context("spawn"))
            stack.callback(pool.shutdown, cancel_futures=True)
            runs = pool.map(run_trial, distinct)
        for trial in needed:
            if trial not in done:
                done[trial] = next(runs)
            yield done[trial]


def score_table(trials: Sequence[Trial], runs: Sequence[Run]) -> pl.DataFrame:
    """A row per scenario, seed and strategy. `avoidable` is null with no informed reference."""
    scores = pl.DataFrame(
        {
            "scenario": trial.scenario,
            "seed": trial.setup.seed,
            "strategy": trial.strategy,
        }
        | asdict(Score.of(run.summary))
        for trial, run in zip(trials, runs, strict=True)
    )
    informed = (
        pl.col("clicks_lost")
        .filter(pl.col("strategy") == INFORMED)
        .first()
        .over("scenario", "seed")
    )
    return scores.with_columns(avoidable=pl.col("clicks_lost") - informed)


def over_seeds(scores: pl.DataFrame) -> pl.DataFrame:
    """Means and standard deviations over seeds, and ratios to the peer that loses least."""
    measures = pl.col(*MEASURES, "avoidable")
    means = scores.group_by("scenario", "strategy", maintain_order=True).agg(
        measures.mean(), measures.std().name.suffix("_sd")
    )
    is_peer = pl.col("strategy").is_in(list(PEERS))

    def against_best_peer(name: str) -> pl.Expr:
        best = (
            pl.col(name)
            .filter(is_peer)
            .sort_by(pl.col("clicks_lost").filter(is_peer))
            .first()
            .over("scenario")
        )
        return pl.when(best > 0).then(pl.col(name) / best).alias(f"{name}_ratio")

    return means.with_columns(
        against_best_peer("avoidable"), against_best_peer("unspent")
    )


def readable_scores(means: pl.DataFrame) -> list[dict[str, str]]:
    """The rows of `over_seeds`, labelled and formatted for people."""
    labels = {
        "clicks_lost": "Clicks lost",
        "avoidable": "Avoidable",
        "unspent": "Unspent",
        "dark": "Dark over a day",
        "changed": "Bids changed",
    }
    rows = []
    for row in means.iter_rows(named=True):
        shown = {"Scenario": row["scenario"], "Strategy": row["strategy"]}
        for name, label in labels.items():
            digits = 1 if name in ("dark", "changed") else 2
            spread = (
                ""
                if row[f"{name}_sd"] is None
                else f" ±{100 * row[f'{name}_sd']:.{digits}f}"
            )
            shown[label] = (
                "–" if row[name] is None else f"{row[name]:.{digits}%}{spread}"
            )
        rows.append(
            shown
            | {
                "Late bid": "–"
                if row["late_bid"] is None
                else f"{row['late_bid']:.2f}×"
            }
        )
    return rows


def write_results(folder: Path, trials: Sequence[Trial], runs: Sequence[Run]) -> None:
    """Write scores.csv, summary.csv and report.html, which charts the first scenario and seed."""
    scores = score_table(trials, runs)
    first = trials[0]
    labels = scores.select("scenario", "seed", "strategy")
    summary = pl.concat(
        labels[row].join(run.summary, how="cross") for row, run in enumerate(runs)
    )
    for name, table in (("scores", scores), ("summary", summary)):
        write_table(
            table.with_columns(pl.selectors.float().round(6)), folder / f"{name}.csv"
        )
    explained = (
        "Clicks lost are measured against the best constant bid in hindsight. "
        "The avoidable part is what the informed reference, "
        "which is told the true present market, does not lose. Each campaign counts the "
        "same, and ± is the standard deviation over seeds."
    )
    html = render_report(
        "Simulated month",
        [
            run
            for trial, run in zip(trials, runs, strict=True)
            if trial.setup == first.setup
        ],
        subtitle=(
            f"{first.setup.campaigns:,} campaigns; "
            f"scenario {first.scenario}, seed {first.setup.seed}"
        ),
        notes=["All of this data is simulated."],
        sections=[
            Section("Scores", explained, rows=readable_scores(over_seeds(scores)))
        ],
    )
    (folder / "report.html").write_text(html, encoding="utf-8")
