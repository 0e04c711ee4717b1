"""The history's back end, and the roles that use it. Imports are inside the functions, as in `wiring`."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from typing import TYPE_CHECKING

from autobid.service.ports.history import History
from autobid.service.runtime.context import Context, Role
from autobid.service.settings.schema import Settings

if TYPE_CHECKING:
    from autobid.backends.sql.database import Database


def open_database(settings: Settings) -> closing[Database]:
    from autobid.backends.sql.database import Database

    url = settings.history.url
    return closing(
        Database(
            url.get_secret_value()
            if url
            else settings.storage.folder / "history.sqlite"
        )
    )


@contextmanager
def open_history(settings: Settings) -> Iterator[History]:
    from autobid.backends.sql.history import SqlHistory

    with open_database(settings) as database:
        yield SqlHistory(database)


async def history_writer(context: Context) -> None:
    from autobid.service.history_writer.role import count_switches, write_history
    from autobid.service.runtime.daemon import together

    with open_history(context.settings) as history:
        await together(write_history(context, history), count_switches(context))


async def http(context: Context) -> None:
    from autobid.cli.wiring import open_index
    from autobid.web.app import make_app
    from autobid.web.context import RouteContext
    from autobid.web.server import serve

    settings = context.settings
    with open_history(settings) as history:
        async with open_index(settings) as index:
            # Loading a model takes seconds, which the other roles cannot spare.
            app = await asyncio.to_thread(
                make_app, RouteContext(context, history, index.find)
            )
            await serve(app, settings.http.host, settings.http.port)


def with_companions(roles: Mapping[str, Role]) -> dict[str, Role]:
    """Add what every process runs beside its roles: its vital signs, and probes if it has no API."""
    probes = {} if "http" in roles else {"probes": _probes}
    return {**roles, "vitals": partial(_vitals, tuple(roles)), **probes}


async def _vitals(roles: tuple[str, ...], context: Context) -> None:
    from autobid.service.runtime.vitals import report_vitals

    with open_history(context.settings) as history:
        await report_vitals(context, history, roles)


async def _probes(context: Context) -> None:
    http = context.settings.http
    if http.probe_port is not None:
        from autobid.web.probes import probe_app
        from autobid.web.server import serve

        await serve(probe_app(context), http.host, http.probe_port)
