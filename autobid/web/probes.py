"""Liveness, readiness and metrics, which any process can serve."""

import asyncio

from fastapi import APIRouter, FastAPI, HTTPException, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.types import ASGIApp

from autobid.errors import Unavailable
from autobid.service.runtime import metrics
from autobid.service.runtime.context import Context
from autobid.web.guard import RequestGuard

_READY_SECONDS = 2


def probe_router(context: Context) -> APIRouter:
    router = APIRouter(tags=["probes"])

    @router.get("/health")
    async def health() -> dict[str, bool]:
        """The process is alive. For the state of the whole installation, see `/status`."""
        return {"alive": True}

    @router.get("/ready")
    async def ready() -> dict[str, bool]:
        """The log can be reached, so events and switches are taken. The history may be down."""
        try:
            async with asyncio.timeout(_READY_SECONDS):
                await context.log.bounds(context.topics.switches.name)
        except (Unavailable, TimeoutError):
            raise HTTPException(503, "The log cannot be reached.") from None
        return {"ready": True}

    @router.get("/metrics", response_class=Response)
    async def prometheus_metrics() -> Response:
        """This process's metrics, in Prometheus's text format."""
        text = generate_latest(metrics.REGISTRY)
        return Response(text, media_type=CONTENT_TYPE_LATEST)

    return router


def probe_app(context: Context) -> ASGIApp:
    app = FastAPI(openapi_url=None)
    app.include_router(probe_router(context))
    return RequestGuard(app, context.settings.http)
