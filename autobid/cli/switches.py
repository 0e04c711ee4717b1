"""`autobid freeze`, `stop`, `revert` and `resume`."""

import asyncio
import getpass
import sys
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from autobid.cli.options import Config, Json
from autobid.cli.printing import print_json, printable
from autobid.cli.wiring import installation, open_log
from autobid.operations.switches import Thrown, throw
from autobid.operations.wording import parse_time
from autobid.service.formats.messages import SwitchMessage
from autobid.service.ports.history import History
from autobid.service.runtime.topics import Topics
from autobid.service.settings.schema import Settings

# Lists, or only the last of a repeated option would count, and the others go on unswitched.
Markets = Annotated[
    list[str] | None,
    typer.Option("--market", metavar="NAME", help="Only this market. Can be repeated."),
]
Campaigns = Annotated[
    list[str] | None,
    typer.Option(
        "--campaign", metavar="ID", help="Only this campaign. Can be repeated."
    ),
]
Note = Annotated[str, typer.Option(help="Why, for the log.")]


def _command(action: Literal["freeze", "stop"]) -> Callable[..., None]:
    def command(
        markets: Markets = None,
        campaigns: Campaigns = None,
        note: Note = "",
        config: Config = None,
        as_json: Json = False,
    ) -> None:
        _switch(config, markets, campaigns, as_json, action=action, note=note)

    return command


freeze = _command("freeze")
stop = _command("stop")


def resume(
    markets: Markets = None,
    campaigns: Campaigns = None,
    ends_all: Annotated[
        bool,
        typer.Option("--all", help="Also end the stops of markets and campaigns."),
    ] = False,
    note: Note = "",
    config: Config = None,
    as_json: Json = False,
) -> None:
    fields = {"action": "resume", "note": note, "ends_all": ends_all}
    _switch(config, markets, campaigns, as_json, **fields)


def revert(
    to: Annotated[
        str, typer.Option(metavar="TIME", help="2027-03-15T14:00Z, or 90m, 6h, 2d ago.")
    ],
    markets: Markets = None,
    campaigns: Campaigns = None,
    note: Note = "",
    config: Config = None,
    as_json: Json = False,
) -> None:
    _switch(
        config,
        markets,
        campaigns,
        as_json,
        action="revert",
        note=note,
        to=parse_time(to, datetime.now(UTC)),
    )


def _switch(
    config: Path | None,
    markets: list[str] | None,
    campaigns: list[str] | None,
    as_json: bool,
    **fields: Any,
) -> None:
    fields |= {"time": datetime.now(UTC), "by": _user()}
    scopes: list[dict[str, Any]] = [{"market": name} for name in markets or []] + [
        {"campaign_id": name} for name in campaigns or []
    ]
    with installation(config) as (settings, history):
        thrown = asyncio.run(
            _throw(
                settings,
                history,
                [SwitchMessage(**fields, **it) for it in scopes or [{}]],
            )
        )
    for warning in filter(None, (one.warning for one in thrown)):
        print(printable(f"autobid: {warning}"), file=sys.stderr)
    if as_json:
        print_json(thrown)
    else:
        print("\n".join(map(printable, _in_words(thrown))))


def _in_words(thrown: list[Thrown]) -> list[str]:
    lines = [f"Recorded: {one.switch.in_words}" for one in thrown]
    remaining = dict.fromkeys(stop for one in thrown for stop in one.remaining_stops)
    lines += [f"Still in force: {stop.in_words}" for stop in remaining]
    if remaining:
        lines.append(
            "To end one, resume its --market or --campaign. --all ends them all."
        )
    return lines


async def _throw(
    settings: Settings, history: History, messages: list[SwitchMessage]
) -> list[Thrown]:
    async with open_log(settings) as log:
        return await throw(log, Topics(settings), history, messages)


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return ""
