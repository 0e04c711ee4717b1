"""The routes that take tables: events, campaigns and the rest."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec
import polars as pl
from fastapi import APIRouter, HTTPException, Request, Response
from starlette.requests import ClientDisconnect

from autobid.errors import InputError
from autobid.service.formats.messages import TableName
from autobid.service.intake.submit import send_events, send_table
from autobid.service.runtime.context import Context
from autobid.tables import Source, Upload
from autobid.web.guard import CSV, JSON, JSON_LINES, media_type

_TABLES: dict[TableName, str] = {
    "campaigns": "Add campaigns, or replace them by id. Others are kept.",
    "curves": "Replace these campaigns' spend curves.",
    "traffic": "Replace these markets' weekly traffic shapes.",
    "seasons": "Give unusual days' traffic.",
    "budgets": "Replace these campaigns' explicit budget periods.",
    "balances": "Import opening spend or corrections, each as of a stated time.",
}
PATHS = frozenset(f"/{name}" for name in ("events", *_TABLES))

_MOST_SHOWN = 100
_AT_ONCE = 2  # checking takes one of asyncio's threads, which a tick in the same process needs too
_MOST_BUFFERED = 8  # bodies in memory; the others wait in their sockets
_BODY_SECONDS = 60  # or a few stalled senders would keep those places for good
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


def upload_router(context: Context) -> APIRouter:
    router = APIRouter(tags=["tables"])
    room, turn = asyncio.Semaphore(_MOST_BUFFERED), asyncio.Semaphore(_AT_ONCE)

    def add(name: str, description: str, send: Send) -> None:
        async def post(request: Request, response: Response) -> Receipt:
            async with room:
                body, kind = await _read_body(request), media_type(request.headers)
                async with turn:
                    await context.precedence.give_way()
                    bad = await send(await asyncio.to_thread(_source, name, kind, body))
            response.status_code = 207 if len(bad) else 200
            return Receipt(len(bad), bad.head(_MOST_SHOWN).to_dicts())

        router.post(
            f"/{name}",
            name=f"post_{name}",
            description=description,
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
    for table, description in _TABLES.items():
        add(table, description, partial(send_table, context, table))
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


def _source(name: str, kind: str, body: bytes) -> Source:
    if kind != JSON:
        return Upload(f"{name}.{'csv' if kind == CSV else 'jsonl'}", body)
    if body.lstrip().startswith(b"{"):
        return [body]
    try:
        # Left undecoded: one call for all the rows would hold the interpreter for as long as it took.
        return list(map(bytes, msgspec.json.decode(body, type=list[msgspec.Raw])))
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(
            f"The body must be a JSON object or an array of them: {error}."
        ) from None
