"""`autobid explain`."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from autobid.cli.operating import installation
from autobid.cli.options import Config, Json
from autobid.cli.printing import print_columns, print_json
from autobid.cli.status import switch_entries
from autobid.errors import InputError
from autobid.operations.wording import parse_time

if TYPE_CHECKING:
    from autobid.operations.explain import IndexedAd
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
    """Say why a campaign has its bid: spend, plan, curve, PID terms, guards and the index."""
    import asyncio

    from autobid.operations import explain as explaining

    time = None if at is None else parse_time(at, datetime.now(UTC))
    with installation(config) as (settings, history):
        switches, ads = (
            asyncio.run(switch_entries(settings)),
            asyncio.run(_ads(settings, campaign)),
        )
        explanation = explaining.explain(history, campaign, time, switches, ads)
    if as_json:
        print_json(explanation)
    else:
        print_columns(
            [("Campaign", campaign), *explaining.in_words(explanation).items()], "<<"
        )


async def _ads(settings: Settings, campaign_id: str) -> list[IndexedAd] | None:
    from autobid.cli.wiring import open_index
    from autobid.errors import Unavailable
    from autobid.operations.explain import read_ads

    try:
        async with open_index(settings) as index:
            return await read_ads(index.find, campaign_id)
    except (Unavailable, InputError):
        return None
