"""The `AdIndex` port on Elasticsearch or OpenSearch.

Each write is conditional on the document's sequence number. Unlike a version check in a script,
that needs no scripting, and it also notices an ad that has moved to another campaign.
"""

import re
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import suppress
from sys import intern
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec import field

from autobid.backends.elasticsearch.client import NotFound, SearchClient
from autobid.backends.elasticsearch.documents import Documents
from autobid.backends.elasticsearch.mapping import IndexLayout, read_layout
from autobid.errors import InputError, Unavailable
from autobid.service.ports.ad_index import Ad, Change, Failure, Fault
from autobid.service.runtime.topics import chunks
from autobid.service.settings.servers import IndexSettings

_PAGE = 2000
_BULK_ITEMS = 10_000
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,19}")
_RESULT_FIELDS = ("status", "_seq_no", "_primary_term", "error.type", "error.reason")
_BULK_ANSWER = ",".join(f"items.*.{name}" for name in _RESULT_FIELDS)


class _Hit(msgspec.Struct, gc=False):
    id: str = field(name="_id")
    index: str = field(name="_index", default="")
    routing: str | None = field(name="_routing", default=None)
    term: int = field(name="_primary_term", default=0)
    sequence: int = field(name="_seq_no", default=0)
    source: dict[str, Any] = field(name="_source", default_factory=dict)
    found: bool = True
    error: dict[str, Any] | None = None


class _Hits(msgspec.Struct):
    hits: list[_Hit] = []


class _Page(msgspec.Struct):
    hits: _Hits = field(default_factory=_Hits)
    scroll_id: str = field(name="_scroll_id", default="")


class _Documents(msgspec.Struct):
    docs: list[_Hit]


class _Target(msgspec.Struct, gc=False, omit_defaults=True):
    id: str = field(name="_id")
    index: str | None = field(name="_index", default=None)
    routing: str | None = None
    if_primary_term: int | None = None
    if_seq_no: int | None = None


class _Result(msgspec.Struct, gc=False):
    status: int
    term: int = field(name="_primary_term", default=0)
    sequence: int = field(name="_seq_no", default=0)
    error: dict[str, str | None] = {}


class _Item(msgspec.Struct, gc=False):
    update: _Result


class _Bulk(msgspec.Struct):
    items: list[_Item]


class SearchAdIndex:
    def __init__(self, settings: IndexSettings) -> None:
        self.client = SearchClient(settings)
        self.path = f"/{quote(settings.name, safe='')}"
        self._settings = settings
        self._layout: IndexLayout | None = None
        self._documents = Documents(settings, whole_bids=True)

    async def close(self) -> None:
        await self.client.close()

    async def layout(self) -> IndexLayout:
        try:
            answer = await self.client.json("GET", f"{self.path}/_mapping")
        except NotFound:
            raise InputError(
                f"There is no index or alias '{self._settings.name}' at {self._settings.url}. "
                "Check index.name: autobid never creates the ad index."
            ) from None
        self._layout = read_layout(self._settings, answer)
        self._documents = Documents(self._settings, self._layout.whole_bids)
        return self._layout

    async def check(self) -> frozenset[str]:
        layout = await self.layout()
        if errors := [found for found in layout.findings if found.level == "error"]:
            raise InputError(
                " ".join(f"The index {error.message} {error.fix}" for error in errors)
            )
        return layout.indexes

    async def find(self, campaign_ids: Sequence[str]) -> list[Ad]:
        layout = self._layout or await self.layout()
        wanted = set(campaign_ids)
        if bits := layout.campaign_bits:
            # One id that is not such a number would fail the whole search.
            wanted = {
                name
                for name in wanted
                if _INTEGER.fullmatch(name) and abs(int(name)) < 2**bits
            }
        ads = []
        for names in chunks(list(wanted), _PAGE // 2):
            query = {"terms": {layout.query_field: names}}
            hits = (await self._search(query)).hits.hits
            if len(hits) < _PAGE:
                ads += self._ads(hits)
            else:
                async for page in self._scroll(query):
                    ads += page
        return [ad for ad in ads if ad.campaign_id in wanted]

    async def scan(self, only_new: bool = False) -> AsyncIterator[list[Ad]]:
        if self._layout is None:
            await self.layout()
        unversioned = {"must_not": {"exists": {"field": self._settings.version_field}}}
        query = {"bool": unversioned} if only_new else {"match_all": {}}
        async for page in self._scroll(query):
            yield page

    async def sample(self) -> list[Ad]:
        return self._ads((await self._search({"match_all": {}})).hits.hits)

    async def reread(self, ads: Sequence[Ad]) -> list[Ad]:
        fresh = []
        for some in chunks(ads, _PAGE):
            targets = [_Target(ad.id, ad.index or None, ad.routing) for ad in some]
            body = msgspec.json.encode({"docs": targets})
            fields = ",".join(self._documents.fields)
            answer = await self.client.send(
                "POST", f"{self.path}/_mget", body, _source_includes=fields
            )
            hits = self.client.decode(answer, _Documents).docs
            for hit in hits:
                if hit.error and hit.error.get("type") != "index_not_found_exception":
                    raise Unavailable(
                        f"Cannot read the ad '{hit.id}': {hit.error.get('reason')}"
                    )
            fresh += self._ads(hit for hit in hits if hit.found and not hit.error)
        return fresh

    def representable(self, bid_micros: int) -> int:
        return self._documents.representable(bid_micros)

    async def write(
        self, changes: Sequence[Change], refresh: bool = False
    ) -> list[Failure]:
        query = {
            "filter_path": _BULK_ANSWER,
            "refresh": str(refresh).lower(),
            "timeout": "10s",
        }
        layout = self._layout or await self.layout()
        if len(layout.indexes) == 1 and self._settings.name not in layout.indexes:
            # Or a write just after the alias is removed would create an index.
            query["require_alias"] = "true"
        failures = []
        for some in chunks(changes, _BULK_ITEMS):
            answer = await self.client.send(
                "POST", f"{self.path}/_bulk", self._bulk_body(some), **query
            )
            items = self.client.decode(answer, _Bulk).items
            for (ad, bid_micros, version), item in zip(some, items, strict=True):
                result = item.update
                if result.status == 200:
                    ad.bid_micros = bid_micros
                    ad.version = version
                    ad.written = True
                    ad.revision = (result.term, result.sequence)
                else:
                    problem = ": ".join(map(str, result.error.values()))
                    failures.append(Failure(ad, _fault(result), problem))
        return failures

    async def refresh(self) -> None:
        await self.client.send("POST", f"{self.path}/_refresh")

    def _bulk_body(self, changes: Sequence[Change]) -> bytes:
        encode = msgspec.json.encode
        update = self._documents.update
        lines = []
        for ad, bid_micros, version in changes:
            target = encode(_Target(ad.id, ad.index or None, ad.routing, *ad.revision))
            lines.append(b'{"update":%b}\n%b' % (target, update(bid_micros, version)))
        return b"".join(lines)

    async def _search(self, query: dict[str, Any], **options: str) -> _Page:
        body = {
            "query": query,
            "size": _PAGE,
            "sort": "_doc",
            "seq_no_primary_term": True,
        }
        encoded = msgspec.json.encode(body | {"_source": self._documents.fields})
        options["allow_partial_search_results"] = "false"
        path = f"{self.path}/_search"
        answer = await self.client.send("POST", path, encoded, **options)
        page: _Page = self.client.decode(answer, _Page)
        return page

    async def _scroll(self, query: dict[str, Any]) -> AsyncIterator[list[Ad]]:
        page = await self._search(query, scroll="2m")
        try:
            while page.hits.hits:
                yield self._ads(page.hits.hits)
                if len(page.hits.hits) < _PAGE:
                    break
                request = {"scroll": "2m", "scroll_id": page.scroll_id}
                body = msgspec.json.encode(request)
                answer = await self.client.send("POST", "/_search/scroll", body)
                page = self.client.decode(answer, _Page)
        except NotFound as error:
            raise Unavailable(f"A scan of the index was cut short. {error}") from None
        finally:
            with suppress(Unavailable, InputError):  # it expires by itself
                await self.client.json(
                    "DELETE", "/_search/scroll", {"scroll_id": page.scroll_id}
                )

    def _ads(self, hits: Iterable[_Hit]) -> list[Ad]:
        # Writing by the configured name follows an alias at once when it is moved. An alias of
        # several indexes cannot be written to, so there each ad keeps its own.
        several = self._layout is not None and len(self._layout.indexes) > 1
        documents = self._documents
        return [
            Ad(
                campaign_id,
                hit.id,
                documents.bid_micros(hit.source),
                documents.version(hit.source),
                (hit.term, hit.sequence),
                intern(hit.index) if several else "",
                hit.routing,
            )
            for hit in hits
            if (campaign_id := documents.campaign_id(hit.id, hit.source)) is not None
        ]


def _fault(result: _Result) -> Fault:
    kind = result.error.get("type")
    if result.status == 409:
        return Fault.CHANGED
    if kind == "document_missing_exception":
        return Fault.GONE
    if result.status == 400 and kind != "index_closed_exception":
        return Fault.REFUSED
    return Fault.BUSY
