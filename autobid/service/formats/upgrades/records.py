"""Steps for journal records."""

from typing import Any

from autobid.service.formats.upgrades.events import name_raw_columns
from autobid.service.formats.upgrades.messages import add_all
from autobid.service.formats.upgrades.sources import add_source_kind


def _to_2(record: dict[str, Any]) -> dict[str, Any]:
    """Events name their columns, and a source says whether it is a file."""
    if record["type"] == "EventBatch":
        record["events"] = name_raw_columns(record["events"])
    if record["type"] in ("TableEdit", "SwitchEdit") and record["origin"] is not None:
        record["origin"] = add_source_kind(record["origin"])
    if record["type"] == "SwitchEdit":
        record["switch"] = add_all(record["switch"])
    return record


STEPS = (_to_2,)
