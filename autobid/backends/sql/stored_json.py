"""The JSON in the history's columns.

It is part of the schema, so a change needs a revision. Stored names are written out, so that a
Python name can change freely, and a missing or unknown field is an error.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from typing import Any

import msgspec

from autobid.backends.sql import schema
from autobid.backends.sql.rows import decision
from autobid.service.formats.reports import TickStatus
from autobid.service.ports.history import Curve, Decision, Vitals
from autobid.versioning import Format, require_names

# Each maps a stored name to a Python name. A curve's are also the columns of its report.
CURVE = {"bid": "bid", "spend": "spend", "corrected_spend": "corrected_spend"}
_VITALS = {
    "name": "name",
    "roles": "roles",
    "time": "time",
    "clock": "clock",
    "lag_records": "lag_records",
    "recent_errors": "recent_errors",
    "lost_shards": "lost_shards",
    "index_backlog": "index_backlog",
    "propagation_seconds": "propagation_seconds",
}
# A campaign that is off plan is stored as its row in `autobid_campaigns` would be.
_OFF_PLAN = schema.campaigns.c.keys()


def encode_vitals(vitals: Vitals) -> str:
    return _encode({stored: getattr(vitals, name) for stored, name in _VITALS.items()})


def decode_vitals(text: str) -> Vitals:
    with _decoding("vital signs"):
        return msgspec.convert(_by_python_name(text, _VITALS), Vitals)


def decode_curve(text: str, time: datetime) -> Curve:
    with _decoding("curve"):
        return Curve(time, **_by_python_name(text, CURVE))


def encode_status(status: TickStatus) -> str:
    """With the stored names that it has in a report."""
    return _encode(status)


def decode_status(text: str) -> TickStatus:
    with _decoding("shard status"):
        return msgspec.json.decode(text, type=TickStatus)


def encode_off_plan(rows: Iterable[Mapping[str, Any]]) -> str:
    return _encode([_only(_OFF_PLAN, row) for row in rows])


def decode_off_plan(text: str) -> list[Decision]:
    with _decoding("campaigns off plan"):
        rows = msgspec.json.decode(text, type=list[dict[str, Any]])
        for row in rows:
            require_names(row, _OFF_PLAN, "a campaign")
    return [decision(row) for row in rows]


def encode_texts(texts: Sequence[str]) -> str:
    return _encode(texts)


def decode_texts(text: str) -> list[str]:
    with _decoding("list of names"):
        return msgspec.json.decode(text, type=list[str])


def _encode(document: object) -> str:
    return msgspec.json.encode(document).decode()


def _only(names: Sequence[str], row: Mapping[str, Any]) -> dict[str, Any]:
    return {name: row[name] for name in names}


def _by_python_name(text: str, names: Mapping[str, str]) -> dict[str, Any]:
    document = msgspec.json.decode(text, type=dict[str, Any])
    require_names(document, names, "it")
    return {name: document[stored] for stored, name in names.items()}


def _decoding(what: str) -> AbstractContextManager[None]:
    return Format(f"the stored {what}").stopping_if_unreadable()
