"""The routes that take tables: events, campaigns and the rest."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import msgspec
import polars as pl
from fastapi import APIRouter, HTTPException, Request, Response
from starlette.requests import ClientDisconnect

from autobid.errors import InputError
from autobid.service.intake.checking import table_options
from autobid.service.intake.submit import send_campaigns, send_events, send_table
from autobid.service.ports.history import History
from autobid.service.runtime.context import Context
from autobid.tables import ReadOptions, Source, Upload
from autobid.tables.catalogue import PUBLIC_TABLES
from autobid.tables.limits import count_lines, require_array_size, require_size
from autobid.tables.notes import collect_warnings
from autobid.web.guard import CSV, JSON, JSON_LINES, media_type

PATHS = frozenset(["/events", *(f"/{table.name}" for table in PUBLIC_TABLES)])

# Enough bad rows to see the fault by, while the answer stays small.
_MOST_SHOWN = 100
# Checking takes one of asyncio's threads, which a tick in the same process needs too.
_AT_ONCE = 2
# A body may have this share of a file's rows, since several are checked beside the ticks.
_BODIES_PER_FILE = 4
# Bodies in memory. The others wait in their sockets.
_MOST_BUFFERED = 8
# Or a few stalled senders would keep those places for good.
_BODY_SECONDS = 60
_BODY = {
    "required": True,
    "content": {
        JSON: {"schema": {"type": "array", "items": {"type": "object"}}},
        JSON_LINES: {"schema": {"type": "string"}},
        CSV: {"schema": {"type": "string"}},
    },
}

Send = Callable[[Source], Awaitable[pl.DataFrame]]


@dataclass(frozen=True)
class Receipt:
    """Every row but those set aside is durable."""

    set_aside: int
    rows: list[dict[str, Any]]  # the first of them, each with its `problem`
    warnings: list[str] = field(default_factory=list)  # left out if there are none


def upload_router(context: Context, history: History) -> APIRouter:
    router = APIRouter(tags=["tables"])
    room = asyncio.Semaphore(_MOST_BUFFERED)
    turn = asyncio.Semaphore(_AT_ONCE)
    options = table_options(context.settings)
    options = replace(options, max_rows=options.max_rows // _BODIES_PER_FILE)

    def add(name: str, description: str, send: Send) -> None:
        async def post(request: Request, response: Response) -> Receipt:
            async with room:
                body = await _read_body(request)
                kind = media_type(request.headers)
                async with turn:
                    await context.precedence.give_way()
                    source = await asyncio.to_thread(_source, name, kind, body, options)
                    with collect_warnings() as warnings:
                        bad = await send(source)
            response.status_code = 207 if len(bad) else 200
            return Receipt(
                len(bad), bad.head(_MOST_SHOWN).to_dicts(), warnings[:_MOST_SHOWN]
            )

        router.post(
            f"/{name}",
            name=f"post_{name}",
            description=description,
            response_model_exclude_defaults=True,
            responses={
                207: {"model": Receipt, "description": "Some rows were set aside."}
            },
            openapi_extra={"requestBody": _BODY},
        )(post)

    add(
        "events",
        "Add events. Sending one again is harmless.",
        partial(send_events, context),
    )
    for table in PUBLIC_TABLES:
        send: Send = partial(send_table, context, table.name)
        if table.name == "campaigns":
            send = partial(send_campaigns, context, history)
        add(table.name, table.purpose, send)
    return router


async def _read_body(request: Request) -> bytes:
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            return await request.body()
    except ClientDisconnect:
        raise InputError("The body ended early.") from None
    except TimeoutError:
        raise HTTPException(
            408, f"The body took over {_BODY_SECONDS} seconds. Send it in parts."
        ) from None


def _source(name: str, kind: str, body: bytes, options: ReadOptions) -> Source:
    if kind != JSON:
        require_size("The body", options, count_lines(body) - 1)
        return Upload(f"{name}.{'csv' if kind == CSV else 'jsonl'}", body)
    if body.lstrip().startswith(b"{"):
        return [body]
    require_array_size("The body", options, body)
    try:
        # Left undecoded: one call for all the rows would hold the interpreter until it was done.
        return list(map(bytes, msgspec.json.decode(body, type=list[msgspec.Raw])))
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(
            f"The body must be a JSON object or an array of them: {error}."
        ) from None
