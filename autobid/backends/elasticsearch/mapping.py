"""What an index's mapping means for autobid: how to query and write it, and what is wrong."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from autobid.operations.findings import Finding
from autobid.service.settings.servers import IndexSettings

_INTEGER_BITS = {"byte": 7, "short": 15, "integer": 31, "long": 63, "unsigned_long": 64}
_FRACTIONAL = {"double", "float", "half_float", "scaled_float", "rank_feature"}
_EXACT_TEXT = {"keyword", "wildcard", "constant_keyword"}
_FIELDS_SHOWN = 12


@dataclass(frozen=True)
class IndexLayout:
    indexes: frozenset[str]
    query_field: str  # matches a campaign's id exactly
    campaign_bits: int | None  # if campaign ids are mapped as integers
    whole_bids: bool
    findings: tuple[Finding, ...]


def read_layout(settings: IndexSettings, answer: Mapping[str, Any]) -> IndexLayout:
    """From the answer to `GET name/_mapping`."""
    mappings = [
        _Mapping(settings, name, found["mappings"])
        for name, found in sorted(answer.items())
    ]
    findings = [finding for mapping in mappings for finding in mapping.findings()]
    fields = sorted({field for mapping in mappings if (field := mapping.query_field())})
    if len(fields) > 1:
        message = (
            f"The indexes behind '{settings.name}' map the campaign differently: "
            f"{', '.join(fields)}."
        )
        findings.append(Finding("error", "index", message, "Give them one mapping."))
    bits = [
        _INTEGER_BITS.get(mapping.type_of(settings.campaign_field) or "")
        for mapping in mappings
    ]
    bid_types = [mapping.type_of(settings.bid_field) for mapping in mappings]
    return IndexLayout(
        indexes=frozenset(answer),
        query_field=fields[0] if fields else settings.campaign_field,
        campaign_bits=min(filter(None, bits), default=None),
        whole_bids=any(kind in _INTEGER_BITS for kind in bid_types),
        findings=tuple(findings),
    )


class _Mapping:
    def __init__(
        self, settings: IndexSettings, index: str, mapping: Mapping[str, Any]
    ) -> None:
        self._settings = settings
        self._index = index
        self._mapping = mapping

    def type_of(self, path: str) -> str | None:
        field = self._trail(path)[-1]
        return field.get("type", "object") if field else None

    def query_field(self) -> str | None:
        path = self._settings.campaign_field
        field = self._trail(path)[-1]
        if path == "_id" or self.type_of(path) in _EXACT_TEXT | _INTEGER_BITS.keys():
            return path
        exact = [
            name
            for name, variant in field.get("fields", {}).items()
            if variant["type"] == "keyword"
        ]
        return f"{path}.{exact[0]}" if exact else None

    def findings(self) -> Iterator[Finding]:
        settings = self._settings
        source = self._mapping.get("_source", {})
        is_filtered = source.get("excludes") or source.get("includes")
        if source.get("enabled") is False or is_filtered:
            yield self._error(
                "does not keep whole documents in _source, "
                "so writing a bid would drop the other fields.",
                "Reindex with the default _source, or feed your own indexer from the bid topic.",
            )
        yield from self._campaign_findings()
        yield from self._bid_findings()
        yield from self._typed(
            settings.version_field, "version_field", "long", searched=False
        )
        if settings.stop == "flag":
            yield from self._typed(settings.flag_field, "flag_field", "boolean")

    def _campaign_findings(self) -> Iterator[Finding]:
        path = self._settings.campaign_field
        field = self._trail(path)[-1]
        if path == "_id":
            return
        if not field and self._mapping.get("properties"):
            others = ", ".join(list(self._mapping["properties"])[:_FIELDS_SHOWN])
            yield self._error(
                f"has no field '{path}' (it has {others}).",
                f"Set index.campaign_field to the ad's campaign. {self._add(path, 'keyword')}",
            )
        elif field and (
            not self.query_field()
            or field.get("index") is False
            or self._is_nested(path)
        ):
            yield self._error(
                f"maps '{path}' so that a search cannot match a campaign's id exactly.",
                "Map it as an indexed keyword, outside any nested field, and reindex.",
            )

    def _bid_findings(self) -> Iterator[Finding]:
        path = self._settings.bid_field
        unit = self._settings.bid_unit
        found = self.type_of(path)
        narrow_for_unit = found == "integer" and unit == "micros"
        if found is None:
            wanted = "long" if unit == "micros" else "double"
            yield from self._unmapped(path, "bid_field", wanted, searched=True)
        elif found not in _FRACTIONAL | _INTEGER_BITS.keys() or self._is_nested(path):
            yield self._error(
                f"maps '{path}' as {found}, not as a plain number.",
                "Check index.bid_field.",
            )
        elif found in _INTEGER_BITS and unit == "currency":
            yield self._error(
                f"maps '{path}' as {found}, which would rank a bid of 2.75 as 2.",
                "Set index.bid_unit to the field's real unit, or reindex with a double.",
            )
        elif found == "rank_feature" and self._settings.stop == "zero":
            yield self._error(
                f"maps '{path}' as rank_feature, which refuses the 0 of a stop.",
                'Set index.stop to "remove" or "flag".',
            )
        elif found in ("byte", "short", "half_float") or narrow_for_unit:
            yield self._warning(
                f"maps '{path}' as {found}, so a large bid in {unit} would be refused.",
                "Reindex with a long or a double.",
            )

    def _typed(
        self, path: str, setting: str, wanted: str, searched: bool = True
    ) -> Iterator[Finding]:
        found = self.type_of(path)
        if found is None:
            yield from self._unmapped(path, setting, wanted, searched)
        elif found != wanted:
            yield self._error(
                f"maps '{path}' as {found}, not {wanted}.",
                f"Set index.{setting} to an unused name.",
            )

    def _unmapped(
        self, path: str, setting: str, wanted: str, searched: bool
    ) -> Iterator[Finding]:
        dynamic = "true"
        for level in self._trail(path)[:-1]:
            dynamic = str(level.get("dynamic", dynamic)).lower()
        fix = f"Check index.{setting}. {self._add(path, wanted)}"
        absent = f"has no field '{path}'"
        if dynamic.startswith("strict") or (dynamic != "true" and searched):
            yield self._error(f"{absent}, and does not add fields by itself.", fix)
        elif dynamic == "true":
            yield self._warning(f"{absent}, so the first bid will add it.", fix)
        else:
            yield self._warning(
                f"{absent}, so looking for new ads reads them all.", fix
            )

    def _trail(self, path: str) -> list[Mapping[str, Any]]:
        """The mapping of the document and of each field down to this one. Unmapped is empty."""
        trail = [self._mapping]
        for name in path.split("."):
            trail.append(trail[-1].get("properties", {}).get(name, {}))
        return trail

    def _is_nested(self, path: str) -> bool:
        return any(level.get("type") == "nested" for level in self._trail(path))

    def _add(self, path: str, kind: str) -> str:
        body = json.dumps({"properties": {path: {"type": kind}}})
        return f"To add it: PUT /{self._index}/_mapping {body}"

    def _warning(self, message: str, fix: str) -> Finding:
        return Finding("warning", "index", f"'{self._index}' {message}", fix)

    def _error(self, message: str, fix: str) -> Finding:
        return Finding("error", "index", f"'{self._index}' {message}", fix)
