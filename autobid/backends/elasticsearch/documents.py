"""Between autobid's bids and the fields of a team's ad documents."""

import math
from collections.abc import Mapping
from typing import Any

import msgspec

from autobid.service.settings.servers import IndexSettings

_MICROS = {"currency": 1_000_000, "cents": 10_000, "millis": 1000, "micros": 1}

# A partial document can only set a field to null. This is the one write that needs scripting.
_REMOVE = (
    "def holder = ctx._source; for (name in params.parents) { holder = holder?.get(name); } "
    "holder?.remove(params.field); ctx._source[params.version_field] = params.version;"
)


class Documents:
    def __init__(self, settings: IndexSettings, whole_bids: bool) -> None:
        self._settings = settings
        self._unit_micros = _MICROS[settings.bid_unit]
        self._whole = whole_bids or self._unit_micros == 1
        self._campaign = settings.campaign_field.split(".")
        self._bid = settings.bid_field.split(".")
        self._flag = settings.flag_field.split(".")
        self.fields = [
            settings.campaign_field,
            settings.bid_field,
            settings.version_field,
        ]
        serving = {settings.bid_field: "%a"}
        stopped = {settings.bid_field: self._zero()}
        if settings.stop == "flag":
            self.fields.append(settings.flag_field)
            serving[settings.flag_field] = "true"
            stopped = {settings.flag_field: "false"}
        self._serving = self._template(serving)
        self._stopped = self._template(stopped)

    def representable(self, bid_micros: int) -> int:
        if not (self._whole and bid_micros):
            return bid_micros
        unit = self._unit_micros
        return max(unit, bid_micros - bid_micros % unit)

    def update(self, bid_micros: int, version: int) -> bytes:
        """The line of a bulk request that writes this bid."""
        if bid_micros:
            unit = self._unit_micros
            value = bid_micros // unit if self._whole else bid_micros / unit
            return self._serving % (value, version)
        if self._settings.stop != "remove":
            return self._stopped % version
        params = {"parents": self._bid[:-1], "field": self._bid[-1], "version": version}
        params["version_field"] = self._settings.version_field
        script = {"source": _REMOVE, "params": params}
        return msgspec.json.encode({"script": script}) + b"\n"

    def campaign_id(self, document_id: str, source: Mapping[str, Any]) -> str | None:
        if self._settings.campaign_field == "_id":
            return document_id
        found = _get(source, self._campaign)
        if type(found) is list and len(found) == 1:
            found = found[0]
        return str(found) if type(found) in (str, int) else None

    def version(self, source: Mapping[str, Any]) -> int | None:
        found = source.get(self._settings.version_field)
        return found if type(found) is int else None

    def bid_micros(self, source: Mapping[str, Any]) -> int | None:
        stop = self._settings.stop
        value = _get(source, self._bid)
        if stop == "flag" and (flag := _get(source, self._flag)) is not True:
            if flag is False:
                return 0
            if self.version(source) is not None:
                return None  # another writer dropped the flag
        if value is None:
            return 0 if stop == "remove" and self.version(source) is not None else None
        try:
            micros = float(value) * self._unit_micros
        except (TypeError, ValueError):
            return None
        if micros == 0 and stop != "zero" and self.version(source) is not None:
            return None  # a zero does not stop this ad server
        return round(micros) if math.isfinite(micros) and 0 <= micros < 2**53 else None

    def _zero(self) -> str:
        # An unmapped field that first sees an integer becomes one.
        return "0" if self._whole else "0.0"

    def _template(self, values: Mapping[str, str]) -> bytes:
        """A partial document with these raw values, and then a place for the version."""
        document: dict[str, Any] = {}
        for path, value in {**values, self._settings.version_field: "%d"}.items():
            *parents, name = path.replace("%", "%%").split(".")
            holder = document
            for parent in parents:
                holder = holder.setdefault(parent, {})
            holder[name] = msgspec.Raw(value)
        return msgspec.json.encode({"doc": document}) + b"\n"


def _get(source: Any, path: list[str]) -> Any:
    for name in path:
        source = source.get(name) if type(source) is dict else None
    return source
