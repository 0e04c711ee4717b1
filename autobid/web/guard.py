"""What every request must pass before it reaches a route, and the headers of every answer.

An operator's browser sits inside the network, so a page of another site must be able to neither
read nor change anything through it.
"""

import hmac
import time
from base64 import b64decode
from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from autobid.service.runtime import metrics
from autobid.service.settings.operations import HttpSettings, is_loopback

# A form cannot send these, and a script must first ask leave, which is never given.
JSON = "application/json"
JSON_LINES = "application/x-ndjson"
CSV = "text/csv"

# An orchestrator's probes carry no token, and learn only yes or no.
_OPEN_PATHS = ("/health", "/ready")
# For all but tables, since such bodies are parsed on the event loop.
_SMALL_BODY_BYTES = 2**20
_CONTENT_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; img-src data:; "
    "style-src 'unsafe-inline'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _CONTENT_POLICY,
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class RequestGuard:
    def __init__(
        self, app: ASGIApp, settings: HttpSettings, table_paths: Collection[str] = ()
    ) -> None:
        self._app = app
        self._settings = settings
        self._table_paths = table_paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        started = time.perf_counter()
        try:
            limit = self._admit(scope)
        except HTTPException as refusal:
            body = {"detail": refusal.detail}
            answer = JSONResponse(body, refusal.status_code, refusal.headers)
            await answer(scope, receive, send_with_headers)
        else:
            await self._app(scope, _limited(receive, limit), send_with_headers)
        route = getattr(scope.get("route"), "path", "other")
        metrics.HTTP_SECONDS.labels(route).observe(time.perf_counter() - started)

    def _admit(self, scope: Scope) -> int:
        """Raise unless the request may go on, and return how large its body may be."""
        headers = Headers(scope=scope)
        token = self._settings.token
        reading = scope["method"] in ("GET", "HEAD")
        _require_own_site(headers, reading)
        if token is None:
            _require_loopback_name(headers)
        elif scope["path"] not in _OPEN_PATHS:
            _require_token(headers, token.get_secret_value())
        table = scope["path"] in self._table_paths
        accepted = (JSON, JSON_LINES, CSV) if table else (JSON,)
        if not reading and media_type(headers) not in accepted:
            types = " or ".join(accepted)
            raise HTTPException(415, f"Send a Content-Type header of {types}.")
        if "content-encoding" in headers:
            raise HTTPException(415, "Send the body uncompressed.")
        limit = self._settings.max_body_bytes if table else _SMALL_BODY_BYTES
        if int(headers.get("content-length", 0)) > limit:
            raise _too_large(limit)
        return limit


def media_type(headers: Headers) -> str:
    return headers.get("content-type", "").partition(";")[0].strip().lower()


def _require_own_site(headers: Headers, reading: bool) -> None:
    """A link from elsewhere, such as from an alert, may still open a page."""
    followed_link = reading and headers.get("sec-fetch-dest") == "document"
    from_elsewhere = headers.get("sec-fetch-site") in ("cross-site", "same-site")
    origin = headers.get("origin")
    own_origin = origin is None or origin.partition("://")[2] == headers.get("host")
    if (from_elsewhere and not followed_link) or not own_origin:
        raise HTTPException(403, "Requests from another site's page are refused.")


def _require_loopback_name(headers: Headers) -> None:
    """Another site can point a name of its own at 127.0.0.1, and would then count as this one."""
    try:
        name = urlsplit(f"//{headers.get('host', '')}").hostname
    except ValueError:
        name = None
    if not is_loopback(name or ""):
        raise HTTPException(
            403, "Use 127.0.0.1 or localhost as the host, or set http.token."
        )


def _require_token(headers: Headers, token: str) -> None:
    scheme, _, given = headers.get("authorization", "").partition(" ")
    try:
        if scheme.lower() == "basic":
            secret = b64decode(given).partition(b":")[2]
        else:
            secret = given.encode("latin-1")
    except ValueError:
        secret = b""
    if not hmac.compare_digest(secret, token.encode()):
        raise HTTPException(
            401,
            "Send `Authorization: Bearer TOKEN`. In a browser, give the token as the password.",
            {"WWW-Authenticate": 'Basic realm="autobid", charset="UTF-8"'},
        )


def _limited(receive: Receive, limit: int) -> Receive:
    """A chunked body states no length, so count it as it comes."""
    size = 0

    async def counting() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        if size > limit:
            raise _too_large(limit)
        return message

    return counting


def _too_large(limit: int) -> HTTPException:
    return HTTPException(
        413, f"The body is over the limit of {limit:,} bytes. Send it in parts."
    )
