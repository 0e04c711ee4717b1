"""`autobid import-spend`: opening spend and corrections from the billing system."""

import json
from pathlib import Path
from typing import Annotated

import typer

from autobid.cli.options import Columns, Config, DateOrder, DecimalMark, Json, read_options


def import_spend(
    table: Annotated[Path, typer.Argument(help="A table of campaign_id, as_of and spent.")],
    config: Config = None,
    columns: Columns = None,
    date_order: DateOrder = None,
    decimal: DecimalMark = None,
    as_json: Json = False,
) -> None:
    """State what each campaign had spent in its period as of a time. Importing twice counts nothing twice."""
    from autobid.cli.wiring import run_command
    from autobid.service.clocks import SystemClock
    from autobid.service.context import Context
    from autobid.service.submit import check_table, journal_table

    options = read_options(columns, date_order, decimal)
    balances = check_table("balances", table, options, SystemClock().now_us())
    rows = 0 if balances.good is None else balances.good.height

    async def send(context: Context) -> str:
        await journal_table(context, balances)
        return "Kafka" if context.settings.kafka else str(context.settings.storage.folder.resolve())

    place = run_command(config, send)
    text = f"Wrote {rows:,} balances to the journal in {place}. They count from the next tick."
    print(json.dumps({"rows": rows, "journal": place}) if as_json else text)
