"""The dashboard. Each page reads a bounded number of rows, so no fleet is too large for it."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from importlib.resources import files

import numpy as np
from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse
from markupsafe import Markup

from autobid.core.base.instants import to_us
from autobid.core.base.money import MICROS
from autobid.operations import wording
from autobid.operations.explain import Explanation, UnknownCampaign, in_words
from autobid.operations.status import Health
from autobid.reports.charts import GREY, PALETTE, Axis, Series, chart
from autobid.service.ports.history import Curve, Decision, FleetTick
from autobid.web.context import RouteContext
from autobid.web.pages import render

_MOST_POINTS = 3000  # a month of quarter hours
_ROWS_PER_PAGE = 50
_TIME = Axis(kind="time")
# The page shows these above the steps.
_HIDDEN_STEPS = ("Bid", "Reason", "Budget", "Spent", "Spent at last tick")


def dashboard_router(context: RouteContext) -> APIRouter:
    router = APIRouter(include_in_schema=False)
    script = files("autobid.web").joinpath("static/refresh.js").read_bytes()

    @router.get("/")
    async def fleet() -> HTMLResponse:
        return HTMLResponse(
            await context.run(_fleet_page, context, await context.health())
        )

    @router.get("/dashboard/campaigns")
    async def campaigns(after: str = "") -> HTMLResponse:
        return HTMLResponse(await context.run(_list_page, context, after, False))

    @router.get("/dashboard/campaign")
    async def campaign(id: str) -> Response:
        try:
            explanation = await context.explain(id, None)
        except UnknownCampaign:
            return HTMLResponse(await context.run(_list_page, context, id, True), 404)
        return HTMLResponse(await context.run(_campaign_page, context, explanation))

    @router.get("/dashboard/refresh.js")
    async def refresh() -> Response:
        return Response(script, media_type="text/javascript")

    return router


def _fleet_page(context: RouteContext, health: Health) -> str:
    tick_seconds = context.daemon.settings.controller.tick_seconds
    span = timedelta(seconds=_MOST_POINTS * tick_seconds)
    ticks = context.history.ticks(health.last_tick - span) if health.last_tick else []
    newest = ticks[-1] if ticks else None
    return render(
        "fleet.html",
        title="Fleet",
        w=wording,
        health=health,
        tick=newest,
        charts=_fleet_charts(ticks),
    )


def _fleet_charts(ticks: Sequence[FleetTick]) -> list[Markup]:
    times = [to_us(tick.time) for tick in ticks]

    def series(label: str, name: str, color: str) -> Series:
        values = [getattr(tick, name) for tick in ticks]
        return Series(label, times, values, dashed=color == GREY, color=color)

    lag_minutes = np.array([tick.lag_seconds for tick in ticks], np.float64) / 60
    spend = [
        series("spent", "spent_share", PALETTE[0]),
        series("planned", "planned_share", GREY),
    ]
    lag = Series("lag", times, lag_minutes, color=PALETTE[1])
    return [
        chart("Budget fulfillment", spend, _TIME, Axis(kind="percent", low=0)),
        chart("Events per tick", [series("events", "events", PALETTE[2])], _TIME),
        chart("Bids changed per tick", [series("bids", "changed", PALETTE[4])], _TIME),
        chart("Feed lag in minutes", [lag], _TIME),
    ]


def _list_page(context: RouteContext, after: str, missing: bool) -> str:
    found = context.history.campaigns(after, _ROWS_PER_PAGE)
    return render(
        "campaigns.html",
        title="Campaigns",
        w=wording,
        campaigns=found,
        following=found[-1].campaign_id if len(found) == _ROWS_PER_PAGE else None,
        missing=after if missing else None,
    )


def _campaign_page(context: RouteContext, explanation: Explanation) -> str:
    now = explanation.decision
    changes = context.history.decisions(now.campaign_id, None, _MOST_POINTS)
    path = [*reversed(changes), now]
    curve = context.history.curve(now.campaign_id)
    steps = in_words(explanation)
    for label in _HIDDEN_STEPS:
        del steps[label]
    return render(
        "campaign.html",
        title=now.campaign_id,
        w=wording,
        now=now,
        spent_micros=explanation.spent_now_micros,
        steps=steps,
        changes=changes[:_ROWS_PER_PAGE],
        charts=[_spend_chart(path), _bid_chart(path), _curve_chart(curve, now)],
    )


def _spend_chart(path: Sequence[Decision]) -> Markup:
    now = path[-1]
    period = [it for it in path if it.period_start == now.period_start]
    spent = [(it.time, it.spent_micros) for it in period]
    planned = [(it.time, it.planned_micros) for it in period]
    goal = (now.period_end, now.budget_micros)
    series = [
        Series("spent", *_points(spent)),
        Series("planned", *_points([*planned, goal]), dashed=True, color=GREY),
    ]
    return chart(f"Spend against plan, {now.currency}", series, _TIME)


def _bid_chart(path: Sequence[Decision]) -> Markup:
    ours = [(it.time, it.bid_micros) for it in path]
    theirs = [(it.time, it.bid_in_force_micros or None) for it in path if not it.live]
    series = [Series("our bid", *_points(ours), "step")]
    if theirs:
        series.append(Series("live bid, while in shadow", *_points(theirs), "step"))
    return chart(f"Bid, {path[-1].currency}", series, _TIME)


def _curve_chart(curve: Curve | None, now: Decision) -> Markup:
    series = []
    if curve is not None:
        top = max(filter(None, curve.corrected_spend), default=0)
        bid = now.bid_micros / MICROS
        series = [
            Series("corrected", curve.bid, curve.corrected_spend),
            Series("as given", curve.bid, curve.spend, dashed=True, color=GREY),
            Series("bid now", [bid, bid], [0, top], color=PALETTE[1]),
        ]
    title = f"Spend in 30 days at each bid, {now.currency}"
    return chart(title, series, Axis("bid", "log"))


def _points(
    pairs: Sequence[tuple[datetime | None, int | None]],
) -> tuple[list[int], list[float]]:
    times_us = []
    amounts = []
    for time, micros in pairs:
        if time is not None and micros is not None:
            times_us.append(to_us(time))
            amounts.append(micros / MICROS)
    return times_us, amounts
