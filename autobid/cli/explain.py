"""`autobid explain`."""

import asyncio
from datetime import UTC, datetime
from typing import Annotated

import typer

from autobid.cli.options import Config, Json
from autobid.cli.printing import print_columns, print_json
from autobid.cli.switch_list import switch_entries
from autobid.cli.wiring import installation, open_index
from autobid.errors import InputError, Unavailable
from autobid.operations import explain as explaining
from autobid.operations.explain import IndexedAd, read_ads
from autobid.operations.wording import parse_time
from autobid.service.settings.schema import Settings


def explain(
    campaign: Annotated[
        str, typer.Argument(metavar="CAMPAIGN", help="The campaign's id.")
    ],
    at: Annotated[
        str | None,
        typer.Option(
            metavar="TIME", help="A past time: 2027-03-15T14:00Z, or 90m, 6h, 2d ago."
        ),
    ] = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    time = None if at is None else parse_time(at, datetime.now(UTC))
    with installation(config) as (settings, history):
        switches = asyncio.run(switch_entries(settings))
        ads = asyncio.run(_ads(settings, campaign))
        explanation = explaining.explain(history, campaign, time, switches, ads)
    if as_json:
        print_json(explanation)
    else:
        print_columns(
            [("Campaign", campaign), *explaining.in_words(explanation).items()], "<<"
        )


async def _ads(settings: Settings, campaign_id: str) -> list[IndexedAd] | None:
    try:
        async with open_index(settings) as index:
            return await read_ads(index.find, campaign_id)
    except (Unavailable, InputError):
        return None
