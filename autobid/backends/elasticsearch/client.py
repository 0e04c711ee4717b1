"""Requests to Elasticsearch or OpenSearch.

The `elasticsearch` client refuses OpenSearch, so this uses its transport, which speaks to both.
"""

import base64
from typing import Any
from urllib.parse import urlencode

import msgspec
from elastic_transport import AsyncTransport, NodeConfig, Serializer, TransportError
from elastic_transport.client_utils import url_to_node_config

from autobid.errors import InputError, Unavailable
from autobid.service.settings.servers import IndexSettings

_REQUEST_SECONDS = 30
_MEDIA_TYPES = ("application/json", "text/*", "application/*")


class NotFound(InputError):
    """The index, or whatever else the request named, does not exist."""


class _Untouched(Serializer):
    """Bodies are built and decoded by msgspec, straight to and from typed structures."""

    def loads(self, data: bytes) -> bytes:
        return data

    def dumps(self, data: bytes) -> bytes:
        return data


class SearchClient:
    def __init__(self, settings: IndexSettings) -> None:
        self._url = settings.url
        self._headers = {
            "accept": "application/json",
            "content-type": "application/json",
        }
        self._headers |= authorization(settings)
        self._transport = AsyncTransport(
            [_node(url, settings) for url in settings.nodes],
            node_class="aiohttp",
            serializers=dict.fromkeys(_MEDIA_TYPES, _Untouched()),
            # Each node once. Callers back off and try again.
            max_retries=len(settings.nodes) - 1,
            retry_on_status=(502, 503),
            meta_header=False,
        )

    async def close(self) -> None:
        await self._transport.close()

    async def json(self, method: str, path: str, body: Any = None, **query: str) -> Any:
        encoded = None if body is None else msgspec.json.encode(body)
        return self.decode(await self.send(method, path, encoded, **query), Any)

    def decode(self, answer: bytes, kind: Any) -> Any:
        try:
            return msgspec.json.decode(answer, type=kind)
        except msgspec.DecodeError as error:
            raise Unavailable(
                f"{self._url} does not answer as Elasticsearch does: {error}."
            ) from None

    async def send(
        self, method: str, path: str, body: bytes | None = None, **query: str
    ) -> bytes:
        target = f"{path}?{urlencode(query)}" if query else path
        try:
            meta, answer = await self._transport.perform_request(
                method, target, body=body, headers=self._headers
            )
        except TransportError as error:
            cause = error.errors[-1] if error.errors else error
            raise Unavailable(
                f"Cannot reach the index at {self._url}: {cause or error}"
            ) from None
        if meta.status < 300:
            return answer or b""
        message = (
            f"The index at {self._url} answered {meta.status} to {method} {path}: "
            f"{_reason(answer)}"
        )
        if meta.status == 404:
            raise NotFound(message)
        if meta.status in (401, 403):
            raise InputError(
                f"{message} Check the account in [index], and its rights in docs/deploying.md."
            )
        raise Unavailable(message)


def authorization(settings: IndexSettings) -> dict[str, str]:
    if settings.api_key:
        return {"authorization": f"ApiKey {settings.api_key.get_secret_value()}"}
    if settings.password:
        account = f"{settings.username}:{settings.password.get_secret_value()}"
        return {"authorization": f"Basic {base64.b64encode(account.encode()).decode()}"}
    return {}


def _node(url: str, settings: IndexSettings) -> NodeConfig:
    node = url_to_node_config(url, use_default_ports_for_scheme=True)
    context = settings.ssl_context() if node.scheme == "https" else None
    return node.replace(
        ssl_context=context, request_timeout=_REQUEST_SECONDS, connections_per_node=80
    )


def _reason(answer: bytes | None) -> str:
    try:
        error = msgspec.json.decode(answer or b"")["error"]
        return f"{error['root_cause'][0]['reason']}."
    except (msgspec.DecodeError, LookupError, TypeError):
        return repr((answer or b"")[:200])
