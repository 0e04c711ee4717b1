"""The routes that throw switches and list them."""

from dataclasses import dataclass
from typing import Literal

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field

from autobid.operations.switches import SwitchEntry, Thrown, as_entries, throw
from autobid.service.formats.messages import SwitchMessage
from autobid.web.context import RouteContext
from autobid.web.lookups import Limit


class SwitchRequest(BaseModel):
    """With neither market nor campaign, the switch is for every campaign."""

    # A mistyped scope must never widen a switch to the whole fleet.
    model_config = ConfigDict(extra="forbid")

    action: Literal["freeze", "stop", "revert", "resume"]
    market: str | None = None
    campaign_id: str | None = None
    to: str | None = Field(
        None, description="For a revert: ISO 8601, or a time ago such as `90m`."
    )
    by: str = "http"
    note: str = ""
    all: bool = Field(
        False, description="For a resume: also end the stops of markets and campaigns."
    )


@dataclass(frozen=True)
class Switches:
    in_force: list[SwitchEntry]
    log: list[SwitchEntry]  # newest first


def switch_router(context: RouteContext) -> APIRouter:
    router = APIRouter(tags=["switches"])

    @router.get("/switches")
    async def switches(limit: Limit = 100) -> Switches:
        """The switches in force, and the log of all."""
        thrown = await context.switch_log.read()
        newest = thrown.oldest_first[::-1][:limit]
        return Switches(as_entries(thrown.in_force), as_entries(newest))

    @router.post("/switches")
    async def throw_switch(request: SwitchRequest) -> Thrown:
        """Freeze, stop, revert or resume. The switch is durable when this answers."""
        switch = SwitchMessage(
            **request.model_dump(exclude={"to", "all"}),
            ends_all=request.all,
            time=context.now(),
            to=context.time(request.to),
        )
        daemon = context.daemon
        [thrown] = await throw(daemon.log, daemon.topics, context.history, [switch])
        return thrown

    return router
