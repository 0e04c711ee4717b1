"""`autobid switches`: the log of every switch so far."""

import asyncio

from autobid.cli.options import Config, Json
from autobid.cli.printing import print_json, printable
from autobid.cli.wiring import installation, open_log
from autobid.errors import Unavailable
from autobid.operations.status import read_switches
from autobid.operations.switches import as_entries
from autobid.service.runtime.switch_log import SwitchLog, ThrownSwitches
from autobid.service.runtime.topics import Topics
from autobid.service.settings.schema import Settings


def switches(config: Config = None, as_json: Json = False) -> None:
    with installation(config) as (settings, _):
        thrown = asyncio.run(switch_entries(settings))
    if thrown is None:
        raise Unavailable("The switch topic cannot be read. `autobid doctor` says why.")
    entries = as_entries(thrown.oldest_first)
    if as_json:
        print_json(entries)
    else:
        print(
            "\n".join(printable(entry.in_words) for entry in entries)
            or "No switch has been thrown."
        )


async def switch_entries(settings: Settings) -> ThrownSwitches | None:
    try:
        async with open_log(settings) as log:
            return await read_switches(SwitchLog(log, Topics(settings)))
    except Unavailable:
        return None
