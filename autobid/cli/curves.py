"""`autobid curves`: spend curves and a weekly traffic shape from an auction log."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from autobid import tables
from autobid.cli.options import Columns, DateOrder, DecimalMark, Json, read_options
from autobid.cli.printing import print_result
from autobid.models.curves import CurveBuilder, CurveSummary


def curves(
    auctions: Annotated[
        list[Path], typer.Argument(help="The auction log, in one file or several.")
    ],
    out: Annotated[Path, typer.Option(help="Where to write the curves table.")],
    campaigns: Annotated[
        Path | None,
        typer.Option(
            help="A campaigns table, for markets, time zones, schedules and billing."
        ),
    ] = None,
    traffic: Annotated[
        Path | None,
        typer.Option(help="A known traffic table, to scale a log shorter than a week."),
    ] = None,
    traffic_out: Annotated[
        Path | None, typer.Option(help="Where to write the log's traffic table.")
    ] = None,
    half_life_days: Annotated[
        float,
        typer.Option(
            help="An auction this much older counts half. With inf, all count the same."
        ),
    ] = 7.0,
    columns: Columns = None,
    date_order: DateOrder = None,
    decimal: DecimalMark = None,
    as_json: Json = False,
) -> None:
    tables.require_apart([out, traffic_out], [*auctions, campaigns, traffic])
    options = read_options(columns, date_order, decimal)
    fleet = tables.read_campaigns(campaigns, options) if campaigns else None
    builder = CurveBuilder(
        fleet,
        tables.read_traffic(traffic, options) if traffic else None,
        half_life_days,
    )
    # Opened first: a wrong path fails before a long read, and a failure changes neither file.
    with ExitStack() as stack:
        curves_writer = stack.enter_context(tables.TableWriter(out))
        traffic_writer = (
            stack.enter_context(tables.TableWriter(traffic_out))
            if traffic_out
            else None
        )
        for path in auctions:
            for batch in tables.scan_auctions(path, options):
                builder.add(batch)
        summary = CurveSummary(builder.auctions, builder.days(), fleet)
        for batch in builder.curve_batches():
            curves_writer.write(batch)
            summary.add(batch)
        if traffic_writer:
            traffic_writer.write(builder.traffic())
    print_result(summary.figures(), summary.text(), as_json)
