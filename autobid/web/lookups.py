"""The routes that read: campaigns, bids, their history and reasons, the fleet's state and the ledger."""

from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Generic, Literal, TypeVar

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse

from autobid.operations import ledger_export as books
from autobid.operations.explain import Explanation, UnknownCampaign
from autobid.operations.status import Health
from autobid.service.ports.history import AlertSpell, Decision
from autobid.web.context import RouteContext

T = TypeVar("T")

After = Annotated[str, Query(description="The `next` of the page before.")]
Limit = Annotated[int, Query(ge=1, le=1000)]
Time = Annotated[
    str | None, Query(description="ISO 8601, or a time ago such as `90m`.")
]


@dataclass(frozen=True)
class Page(Generic[T]):
    items: list[T]
    next: str | None


@dataclass(frozen=True)
class CurrentBid:
    """`bid_micros` is read from the ad index, so it obeys switches; the rest is from the last decision."""

    campaign_id: str
    bid_micros: int | None  # None if the index has no bid for the campaign
    decided_micros: int
    currency: str
    version: int
    reason: str
    live: bool


def campaign_router(desk: RouteContext) -> APIRouter:
    router = APIRouter(tags=["campaigns"])

    @router.get("/campaigns")
    async def campaigns(
        after: After = "", limit: Limit = 100, market: str | None = None
    ) -> Page[Decision]:
        """Each campaign's budget, spend, plan and bid, in the order of their ids."""
        found = await desk.run(desk.history.campaigns, after, limit, market)
        return Page(found, found[-1].campaign_id if len(found) == limit else None)

    @router.get("/campaigns/{campaign_id:path}")
    async def campaign(campaign_id: str) -> Decision:
        """One campaign's budget, spend, plan and bid."""
        if (found := await desk.run(desk.history.campaign, campaign_id)) is None:
            raise UnknownCampaign(campaign_id)
        return found

    @router.get("/bids")
    async def bids(
        after: After = "", limit: Limit = 100, market: str | None = None
    ) -> Page[CurrentBid]:
        """The bids to serve with, in the order of their campaigns' ids."""
        page = await campaigns(after, limit, market)
        return Page(await _current_bids(desk, page.items), page.next)

    @router.get("/bids/{campaign_id:path}")
    async def bid(campaign_id: str) -> CurrentBid:
        """The bid to serve one campaign with."""
        return (await _current_bids(desk, [await campaign(campaign_id)]))[0]

    @router.get("/history/{campaign_id:path}")
    async def history(
        campaign_id: str, until: Time = None, limit: Limit = 100
    ) -> list[Decision]:
        """A campaign's changes of bid, newest first."""
        await campaign(campaign_id)
        return await desk.run(
            desk.history.decisions, campaign_id, desk.time(until), limit
        )

    @router.get("/explain/{campaign_id:path}")
    async def explain(campaign_id: str, at: Time = None) -> Explanation:
        """Why the bid is what it is, now or at a past time."""
        return await desk.explain(campaign_id, desk.time(at))

    return router


def fleet_router(desk: RouteContext) -> APIRouter:
    router = APIRouter(tags=["fleet"])

    @router.get("/status")
    async def status() -> Health:
        """Health, lag, alerts, switches in force and the campaigns most off plan."""
        return await desk.health()

    @router.get("/alerts")
    async def alerts(limit: Limit = 100) -> list[AlertSpell]:
        """Active alerts, then the latest that ended."""
        return await desk.run(desk.history.alerts, limit)

    @router.get("/ledger", response_class=StreamingResponse)
    async def ledger(
        first: Annotated[date | None, Query(alias="from")] = None,
        through: date | None = None,
        campaign_id: str | None = None,
        format: Literal["json", "csv"] = "json",
    ) -> StreamingResponse:
        """Delivered, refunded and billable spend per campaign and local day."""
        encode, kind = (
            (books.as_csv, "text/csv")
            if format == "csv"
            else (books.as_json, "application/json")
        )
        pieces = encode(books.ledger_table(desk.history, first, through, campaign_id))
        opening = await desk.run(
            next, pieces
        )  # before the headers, so that a refusal is still one
        return StreamingResponse(_stream(desk, opening, pieces), media_type=kind)

    return router


async def _current_bids(
    desk: RouteContext, decisions: Sequence[Decision]
) -> list[CurrentBid]:
    ads = (
        await desk.find_ads([decision.campaign_id for decision in decisions])
        if decisions
        else []
    )
    newest = {
        ad.campaign_id: ad.bid_micros
        for ad in sorted(ads, key=lambda ad: ad.version or 0)
    }
    return [
        CurrentBid(
            it.campaign_id,
            newest.get(it.campaign_id),
            it.bid_micros,
            it.currency,
            it.version,
            it.reason,
            it.live,
        )
        for it in decisions
    ]


async def _stream(
    desk: RouteContext, piece: str | None, pieces: Iterator[str]
) -> AsyncIterator[str]:
    while piece is not None:
        yield piece
        piece = await desk.run(lambda: next(pieces, None))
