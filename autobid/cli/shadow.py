"""`autobid shadow`."""

from pathlib import Path
from typing import Annotated

import typer

from autobid.cli.options import Config, Json
from autobid.cli.printing import print_columns, print_json
from autobid.cli.wiring import installation
from autobid.operations import wording
from autobid.operations.shadow import Comparison, ShadowReport, shadow_table, summarize
from autobid.tables import write_table


def shadow(
    out: Annotated[
        Path | None,
        typer.Option(help="Also write a row for each campaign to this table."),
    ] = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    with installation(config) as (_, history):
        table = shadow_table(history)
    if out is not None:
        write_table(table, out)
    (print_json if as_json else _print_report)(summarize(table))


def _print_report(report: ShadowReport) -> None:
    if not report.overall.campaigns:
        print("No campaign is in shadow.")
        return
    head = (
        "Market",
        "Campaigns",
        "Compared",
        "Ours/live: p10",
        "median",
        "p90",
        "Within 10%",
        "Would stop",
    )
    print_columns(
        [
            (*head, "Off plan", "Corrected"),
            *map(_row, [report.overall, *report.markets]),
        ],
        "<>>>>>>>>>",
    )
    if unknown := report.overall.no_live_bid:
        print(
            f"\nNo live bid is known for {wording.count(unknown, 'campaign')}. "
            "Send `bid` in events, or set"
        )
        print("[index] so that autobid can read it there.")
    if report.largest:
        print()
        rows = [
            (
                it["campaign_id"],
                f"{it['bid']:.4f}",
                f"{it['live_bid']:.4f}",
                f"{it['ratio']:.2f}",
                it["reason"],
            )
            for it in report.largest
        ]
        print_columns(
            [("Furthest apart", "Ours", "Live", "Ratio", "Reason"), *rows], "<>>><"
        )


def _row(it: Comparison) -> tuple[str, ...]:
    ratios = (it.ratio_p10, it.ratio_median, it.ratio_p90)
    return (
        "(all)" if it.market is None else it.market or "(none)",
        *(f"{count:,}" for count in (it.campaigns, it.compared)),
        *(wording.NOTHING if ratio is None else f"{ratio:.2f}" for ratio in ratios),
        wording.share(it.within_10_percent),
        *(f"{count:,}" for count in (it.would_stop, it.off_plan, it.corrected)),
    )
