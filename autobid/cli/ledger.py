"""`autobid ledger`."""

import sys
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from autobid.cli.options import Config, Json
from autobid.cli.printing import print_json
from autobid.cli.wiring import installation
from autobid.operations import ledger_export as books
from autobid.operations.explain import UnknownCampaign
from autobid.operations.status import gap_warning
from autobid.tables import TableWriter

_DAY = ["%Y-%m-%d"]


def ledger(
    first: Annotated[
        datetime | None,
        typer.Option("--from", formats=_DAY, help="The first local day."),
    ] = None,
    through: Annotated[
        datetime | None,
        typer.Option(formats=_DAY, help="The last local day, included."),
    ] = None,
    campaign: Annotated[
        str | None, typer.Option(metavar="ID", help="Only this campaign.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="A .csv, .jsonl or .parquet file to write.")
    ] = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    with installation(config) as (_, history):
        if campaign is not None and history.campaign(campaign) is None:
            raise UnknownCampaign(campaign)
        if gap := history.position().gap:
            print(f"autobid: {gap_warning(gap)}", file=sys.stderr)
        days = (first.date() if first else None, through.date() if through else None)
        batches = books.ledger_table(history, *days, campaign)
        if out is None:
            sys.stdout.writelines((books.as_json if as_json else books.as_csv)(batches))
            return
        rows = 0
        with TableWriter(out) as writer:
            for batch in batches:
                writer.write(batch)
                rows += len(batch)
    if as_json:
        print_json({"out": str(out), "rows": rows})
    else:
        print(f"Wrote {rows:,} rows to {out}")
